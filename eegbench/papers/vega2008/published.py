"""The paper's methods and its summaries of scores. `table1.csv` holds its authors' numbers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from eegbench.core.records import MethodFacts
from eegbench.inverse.measures.maps import normalised_ratio
from eegbench.simulation.patches import PAPER_REGIONS

MEASURES = ("en", "bn", "vn")
REGIONS = tuple(PAPER_REGIONS)
EIGHT = {
    "mn": "MN",
    "loreta": "LORETA",
    "rfused": "RFused",
    "lasso": "LASSO",
    "lfusion": "LFusion",
    "lfused": "LFused",
    "scad": "SCAD L",
    "enet": "ENET L",
}
NAMES = {**EIGHT, "lfusion-l": "LFusion L"}
"""The paper's name for each method. The last is ours, for LFusion as its Discussion uses it."""
PAPER_SHARE = 0.5


def published_table() -> pd.DataFrame:
    """`mean` and `sd` by region, method and measure."""
    with files(__package__).joinpath("table1.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, index_col=["region", "method", "measure"])


@dataclass(frozen=True)
class Lineup:
    """names: the paper's name by label, in its order. sweep: ENET L's labels by rising share."""

    names: dict[str, str]
    sweep: dict[float, str]


def lineup(methods: Sequence[MethodFacts], finished: Collection[str]) -> Lineup:
    """A method that failed, was tuned with the truth or borrows a label cannot test a claim."""
    usable = [entry for entry in methods if entry.label in finished and not entry.oracle]
    as_published = {
        entry.label
        for entry in usable
        if entry.label == entry.name and entry.parameters.get("share", PAPER_SHARE) == PAPER_SHARE
    }
    sweep = {e.parameters["share"]: e.label for e in usable if e.name == "enet"}
    names = {label: name for label, name in NAMES.items() if label in as_published}
    return Lineup(names, dict(sorted(sweep.items())))


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """From a row per method and case, the same `mean` and `sd` as in `published_table`."""
    long = scores.melt(["region", "method"], list(MEASURES), var_name="measure")
    return long.groupby(["region", "method", "measure"])["value"].agg(mean="mean", sd="std")


def by_width(scores: pd.DataFrame) -> pd.DataFrame:
    """The scores with `bn_width` in the place of `bn`. Older runs stored only the blur."""
    return scores.assign(bn=scores["blur"].pow(1 / 3).map(normalised_ratio))


def places(summary: pd.DataFrame) -> pd.Series:
    """The place of each of the eight in each column of Table 1. Ties share the better place."""
    means = _of_the_eight(summary)["mean"]
    # Means that differ only by the order of a sum are a tie.
    rounded = means.map(lambda mean: float(f"{mean:.10g}"))
    return rounded.groupby(["region", "measure"]).rank(method="min", ascending=False)


def variation(summary: pd.DataFrame) -> pd.Series:
    """The coefficient of variation by region and method, averaged over the three measures.

    A measure that is zero in every case has none, and is left out.
    """
    return (summary["sd"] / summary["mean"]).groupby(["region", "method"]).mean()


def steadiness(summary: pd.DataFrame) -> pd.Series:
    """The place of each of the eight in each region, from the lowest coefficient of variation."""
    return variation(_of_the_eight(summary)).groupby("region").rank(method="min")


def _of_the_eight(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[summary.index.isin(EIGHT, level="method")]
