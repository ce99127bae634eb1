"""The paper's summaries of a table of scores, which has a row per method and case."""

import pandas as pd

from eegbench.inverse.measures.maps import normalised_ratio
from eegbench.papers.vega2008.published import EIGHT, MEASURES


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """`mean` and `sd` by region, method and measure, as in the published table."""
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
