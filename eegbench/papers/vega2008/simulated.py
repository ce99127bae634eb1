"""The paper's Table 1, Figures 1 and 2 and first six claims, on its 20 simulated sources."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eegbench.core.status import SCORED
from eegbench.experiments.estimates import open_estimates
from eegbench.experiments.localise.conclusions import read_table
from eegbench.experiments.localise.config import InvertConfig
from eegbench.experiments.localise.files import open_simulation
from eegbench.experiments.provenance import read_methods
from eegbench.inverse.source_maps import SourceMap
from eegbench.papers.claims import ClaimVerdict, verdict_table
from eegbench.papers.vega2008 import claims, figures, tables
from eegbench.papers.vega2008.published import (
    CITATION,
    EIGHT,
    REGIONS,
    Lineup,
    by_width,
    lineup,
    published_table,
    summarise,
)
from eegbench.report.page import Block, Picture, Section, Text

_CASES_PER_REGION = 5


def verdicts(folder: Path) -> list[ClaimVerdict]:
    """The claims that a stored run can test, of the paper's first six."""
    scores, cases = read_table(folder, "scores"), read_table(folder, "cases")
    paper = _lineup(folder, scores, cases)
    return _verdicts(scores, paper, _read_maps(folder, paper)[1]) if paper else []


def sections(config: InvertConfig, folder: Path) -> list[Section]:
    scores, cases = read_table(folder, "scores"), read_table(folder, "cases")
    if not (paper := _lineup(folder, scores, cases)):
        text = "A comparison with the paper needs its 20 cases and one of its methods at least."
        return [Section("The 2008 paper", [Text(text, "warning")])]

    own = scores[scores["method"].isin(paper.names)]
    swept = scores[scores["method"].isin([*paper.names, *paper.sweep.values()])]
    truths, estimates = _read_maps(folder, paper)
    found = _verdicts(scores, paper, estimates)
    caption = "On simulated data. docs/reference/papers.md gives each rule."
    judged = [verdict_table("claims-simulated", found, caption)] if found else []
    # A region's first case is its central one.
    central = {region: int(np.argmax(cases["region"] == region)) for region in REGIONS}
    chance = cases.groupby("region")["chance_en"].mean()
    blocks: dict[str, list[Block]] = {
        "The 2008 paper's claims about its simulations": [*judged, *_sweep(swept, paper, chance)],
        "Table 1: ours beside the published one": [
            *_about_table_1(own, chance),
            *tables.table_1(own, paper.names, chance),
        ],
        "Figure 1: the central sources and their estimates": [
            _figure_1(truths, estimates, central, paper)
        ],
        "Figure 2: position, extent and strength": [_figure_2(own, central, paper)],
        "Stability, and the choice of lambda": [
            tables.variation_table(own, paper.names),
            tables.lambda_table(own, paper.names),
        ],
    }
    return [Section(title, content) for title, content in blocks.items() if content]


def _lineup(folder: Path, scores: pd.DataFrame, cases: pd.DataFrame) -> Lineup | None:
    """None unless the run has the paper's cases and one of its methods."""
    finished = scores["status"].isin(SCORED).groupby(scores["method"]).all()
    paper = lineup(read_methods(folder), finished.index[finished])
    counts = cases["region"].value_counts().to_dict()
    return paper if paper.names and counts == dict.fromkeys(REGIONS, _CASES_PER_REGION) else None


def _verdicts(
    scores: pd.DataFrame, paper: Lineup, estimates: dict[str, list[SourceMap]]
) -> list[ClaimVerdict]:
    own = scores[scores["method"].isin(paper.names)]
    peaks_mm = {
        label: np.array([m.maximum_mm if m.highest else np.full(3, np.nan) for m in maps])
        for label, maps in estimates.items()
    }
    return [
        *claims.ridge_methods_blur(own),
        *claims.sparse_methods_overshoot(own),
        *claims.sparse_methods_follow_ridge(peaks_mm),
        *(claims.enet_is_best(scores, paper.sweep) if set(EIGHT) <= set(paper.names) else []),
    ]


def _read_maps(folder: Path, paper: Lineup) -> tuple[list[SourceMap], dict[str, list[SourceMap]]]:
    """The truth, and each method's estimate, by case."""
    with (
        open_simulation(folder / "simulation.h5") as simulation,
        open_estimates(folder) as file,
    ):
        return [simulation.truth(case) for case in range(len(simulation))], {
            label: [
                simulation.map_of(sources) for sources in np.asarray(file.array(f"{label}/sources"))
            ]
            for label in paper.names
        }


def _about_table_1(scores: pd.DataFrame, chance: pd.Series) -> Iterator[Text]:
    yield Text(
        "EN, BN and VN score an estimate's position, extent and strength, and 1 is perfect. The "
        "data are simulated. The paper's grid, source positions and operators are in a supplement "
        "that we do not have, so ours differ, and nothing was tuned toward its numbers. "
        "LFusion L is LFusion on the Laplacian, as the paper's Discussion uses the name. The "
        f"published numbers are those of {CITATION}"
    )
    if (ours := scores[scores["method"].isin(EIGHT)]).empty:
        return
    published = published_table()["mean"]
    published = published[published.index.isin(ours["method"], level="method")]
    volume, width = (
        (summarise(it)["mean"] - published).xs("bn", level="measure").abs().mean()
        for it in (ours, by_width(ours))
    )
    yield Text(
        f"The mean EN is {published.xs('en', level='measure').mean():.2f} in the paper and "
        f"{ours['en'].mean():.2f} here; a random grid point scores {chance.mean():.2f}. Our BN "
        f"differs from the paper's by {volume:.2f} on average with blur as a ratio of volumes, as "
        f"the paper defines it, and by {width:.2f} with blur as one of widths, as it names it. "
        "This second reading was tried after seeing the table, and decides no verdict."
    )


def _sweep(scores: pd.DataFrame, paper: Lineup, chance: pd.Series) -> list[Block]:
    if len(paper.sweep) < 2:
        return []
    caption = (
        "ENET L by the share of its l1 term, on simulated data; the paper uses 0.5. A share needs "
        "a scale for each term, which the paper does not state. Ours was picked from four as the "
        "one under which these shares run from LORETA to LFusion L, so claims 4 to 6 depend on it."
    )
    draw = partial(figures.share_sweep, scores, paper.sweep, chance.mean())
    return [
        Picture("enet-sweep", draw, caption),
        tables.sweep_table(scores, paper.sweep, ranked=set(EIGHT) <= set(paper.names)),
    ]


def _figure_1(
    truths: list[SourceMap],
    estimates: dict[str, list[SourceMap]],
    central: dict[str, int],
    paper: Lineup,
) -> Picture:
    maps = {
        region: {"Truth": truths[case]}
        | {name: estimates[label][case] for label, name in paper.names.items()}
        for region, case in central.items()
    }
    caption = (
        "Four simulated sources and their estimates, on the MNI template. Each is a sagittal slice "
        "through its own maximum, at the x shown (mm). The ring projects the true maximum onto the "
        "slice, and the distance between the two maxima is given below."
    )
    return Picture("figure-1", partial(figures.sagittal_views, maps), caption, dpi=300)


def _figure_2(scores: pd.DataFrame, central: dict[str, int], paper: Lineup) -> Picture:
    by_region = {
        region: scores[scores["case"] == case].set_index("method").loc[list(paper.names)]
        for region, case in central.items()
    }
    caption = "Each method's scores on the four central simulated sources. The star is perfect."
    return Picture("figure-2", partial(figures.quality_space, by_region), caption)
