"""The paper's tables, Figures 1 and 2 and first six claims, on its 20 simulated sources."""

from collections.abc import Iterator, Mapping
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
from eegbench.inverse.methods.presets import PAPER
from eegbench.inverse.source_maps import SourceMap
from eegbench.papers.claims import ClaimVerdict, verdict_table
from eegbench.papers.vega2008 import claims, figures, published
from eegbench.papers.vega2008.published import EIGHT, MEASURES, REGIONS, Lineup, by_width, summarise
from eegbench.report.page import Block, Picture, Section, Table, Text

_CASES_PER_REGION = 5
_TRUTH = "Truth"

Maps = dict[str, list[SourceMap]]
"""The truth, and then each method's estimate under its label, by case."""


def verdicts(folder: Path) -> list[ClaimVerdict]:
    """The claims that a stored run can test, of the paper's first six."""
    scores, cases = read_table(folder, "scores"), read_table(folder, "cases")
    paper = _lineup(folder, scores, cases)
    return _verdicts(scores, paper, _read_maps(folder, paper)) if paper else []


def sections(config: InvertConfig, folder: Path) -> list[Section]:
    scores, cases = read_table(folder, "scores"), read_table(folder, "cases")
    if not (paper := _lineup(folder, scores, cases)):
        text = "A comparison with the paper needs its 20 cases and one of its methods at least."
        return [Section("The 2008 paper", [Text(text, "warning")])]

    own = scores[scores["method"].isin(paper.names)]
    swept = scores[scores["method"].isin([*paper.names, *paper.sweep.values()])]
    maps = _read_maps(folder, paper)
    found = _verdicts(scores, paper, maps)
    caption = "On simulated data. docs/reference/papers.md gives each rule."
    judged = verdict_table("claims-simulated", found, caption)
    # A region's first case is its central one.
    central = {region: int(np.argmax(cases["region"] == region)) for region in REGIONS}
    chance = cases.groupby("region")["chance_en"].mean()
    blocks: dict[str, list[Block]] = {
        "The 2008 paper's claims about its simulations": [*judged, *_sweep(swept, paper, chance)],
        "Table 1: ours beside the published one": [
            *_about_table_1(own, chance),
            *table_1(own, paper.names, chance),
        ],
        "Figure 1: the central sources and their estimates": [_figure_1(maps, central, paper)],
        "Figure 2: position, extent and strength": [_figure_2(own, central, paper)],
        "Stability, and the choice of lambda": [
            variation_table(own, paper.names),
            lambda_table(own, paper.names),
        ],
    }
    return [Section(*it) for it in blocks.items()]


def _lineup(folder: Path, scores: pd.DataFrame, cases: pd.DataFrame) -> Lineup | None:
    """None unless the run has the paper's cases and one of its methods."""
    finished = scores["status"].isin(SCORED).groupby(scores["method"]).all()
    paper = published.lineup(read_methods(folder), finished.index[finished])
    counts = cases["region"].value_counts().to_dict()
    return paper if paper.names and counts == dict.fromkeys(REGIONS, _CASES_PER_REGION) else None


def _verdicts(scores: pd.DataFrame, paper: Lineup, maps: Maps) -> list[ClaimVerdict]:
    own = scores[scores["method"].isin(paper.names)]
    peaks_mm = {
        label: np.array([m.maximum_mm if m.highest else np.full(3, np.nan) for m in maps[label]])
        for label in paper.names
    }
    return [
        *claims.ridge_methods_blur(own),
        *claims.sparse_methods_overshoot(own),
        *claims.sparse_methods_follow_ridge(peaks_mm),
        *(claims.enet_is_best(scores, paper.sweep) if set(EIGHT) <= set(paper.names) else []),
    ]


def _read_maps(folder: Path, paper: Lineup) -> Maps:
    with open_simulation(folder / "simulation.h5") as cases, open_estimates(folder) as file:
        maps = {_TRUTH: [cases.truth(case) for case in range(len(cases))]}
        for label in paper.names:
            maps[label] = [*map(cases.map_of, np.asarray(file.array(f"{label}/sources")))]
    return maps


def _about_table_1(scores: pd.DataFrame, chance: pd.Series) -> Iterator[Text]:
    yield Text(
        "EN, BN and VN score an estimate's position, extent and strength, and 1 is perfect. The "
        "data are simulated. The paper's grid, source positions and operators are in a supplement "
        "that we do not have, so ours differ, and nothing was tuned toward its numbers. "
        "LFusion L is LFusion on the Laplacian, as the paper's Discussion uses the name. The "
        f"published numbers are those of {PAPER}"
    )
    if (ours := scores[scores["method"].isin(EIGHT)]).empty:
        return
    printed = published.published_table()["mean"]
    printed = printed[printed.index.isin(ours["method"], level="method")]
    volume, width = (
        (summarise(it)["mean"] - printed).xs("bn", level="measure").abs().mean()
        for it in (ours, by_width(ours))
    )
    yield Text(
        f"The mean EN is {printed.xs('en', level='measure').mean():.2f} in the paper and "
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
        sweep_table(scores, paper.sweep, ranked=set(EIGHT) <= set(paper.names)),
    ]


def _figure_1(maps: Maps, central: dict[str, int], paper: Lineup) -> Picture:
    shown = {
        region: {paper.names.get(label, label): by_case[case] for label, by_case in maps.items()}
        for region, case in central.items()
    }
    caption = (
        "Four simulated sources and their estimates, on the MNI template. Each is a sagittal slice "
        "through its own maximum, at the x shown (mm). The ring projects the true maximum onto the "
        "slice, and the distance between the two maxima is given below."
    )
    return Picture("figure-1", partial(figures.sagittal_views, shown), caption, dpi=300)


def _figure_2(scores: pd.DataFrame, central: dict[str, int], paper: Lineup) -> Picture:
    by_region = {
        region: scores[scores["case"] == case].set_index("method").loc[list(paper.names)]
        for region, case in central.items()
    }
    caption = "Each method's scores on the four central simulated sources. The star is perfect."
    return Picture("figure-2", partial(figures.quality_space, by_region), caption)


def table_1(scores: pd.DataFrame, names: Mapping[str, str], chance: pd.Series) -> Iterator[Table]:
    """One table per region. `chance`: the mean EN of a random grid point, by region."""
    widths = summarise(by_width(scores)).query("measure == 'bn'")
    printed = published.published_table()
    summaries = {"ours": summarise(scores), "ours of width": widths, "paper": printed}
    ranked = {origin: published.places(summary) for origin, summary in summaries.items()}
    for region in REGIONS:
        columns, marked = {region.capitalize(): [*names.values(), "A random point"]}, set()
        for measure in MEASURES:
            for origin, summary in summaries.items():
                if summary is widths and measure != "bn":
                    continue
                heading = f"{measure.upper()}, {origin}"
                keys = [(region, label, measure) for label in names]
                cells = [_spread(*summary.loc[key]) if key in summary.index else "" for key in keys]
                floor = f"{chance[region]:.2f}" if heading == "EN, ours" else ""
                columns[heading] = [*cells, floor]
                best = [row for row, key in enumerate(keys) if ranked[origin].get(key, 3) <= 2]
                marked |= {(row, heading) for row in best}
        caption = (
            f"{region.capitalize()} sources: mean ± sd of the five cases. Bold marks the best two "
            "of the paper's eight methods, and ties with them. BN of width was tried after "
            "seeing the paper's table."
        )
        yield Table(f"table-1-{region}", pd.DataFrame(columns), caption, marked=marked)


def sweep_table(scores: pd.DataFrame, sweep: Mapping[float, str], *, ranked: bool) -> Table:
    """`ranked`: the other seven methods ran, so that each share can be ranked among them."""
    rows = []
    for share, label in sweep.items():
        own = scores[scores["method"] == label]
        means = own[["error_mm", "blur", "visibility", *MEASURES]].mean()
        counts = claims.enet_counts(scores, label) if ranked else {}
        rows.append({"share": share, **means, **{f"claim_{n}": v for n, v in counts.items()}})
    headers = {"share": "Share f", "error_mm": "Error (mm)"} | {it: it.upper() for it in MEASURES}
    headers |= {"claim_4": "Best BN", "claim_5": "First or second", "claim_6": "Steadiest"}
    caption = "ENET L at each share of its l1 term: means over all cases."
    if ranked:
        caption += (
            " The last three columns are what claims 4 to 6 count; the paper has 4 regions, "
            "10 columns and 3 regions."
        )
    formats = {"share": "g", "error_mm": ".1f"} | dict.fromkeys(MEASURES, ".2f")
    return Table("enet-sweep", pd.DataFrame(rows), caption, headers, formats)


def variation_table(scores: pd.DataFrame, names: Mapping[str, str]) -> Table:
    summaries = {"ours": summarise(scores), "paper": published.published_table()}
    spread = {origin: published.variation(summary) for origin, summary in summaries.items()}
    ranked = {origin: published.steadiness(summary) for origin, summary in summaries.items()}
    frame, marked = pd.DataFrame({"Method": list(names.values())}), set()
    for region in REGIONS:
        for origin in summaries:
            heading = f"{region.capitalize()}, {origin}"
            keys = [(region, label) for label in names]
            frame[heading] = spread[origin].reindex(keys).to_numpy()
            marked |= {
                (row, heading) for row, key in enumerate(keys) if ranked[origin].get(key) == 1
            }
    caption = (
        "The coefficient of variation over a region's five cases, averaged over EN, BN and VN; the "
        "lowest of the paper's eight is bold. The paper's are computed from its Table 1."
    )
    formats = dict.fromkeys(frame.columns[1:], ".2f")
    return Table("variation", frame, caption, formats=formats, marked=marked)


def lambda_table(scores: pd.DataFrame, names: Mapping[str, str]) -> Table:
    by_method = scores.groupby("method")
    frame = pd.DataFrame(
        {
            "Method": pd.Series(names),
            "Error (mm)": by_method["error_mm"].mean(),
            "Mean lambda": by_method["lambda"].mean(),
            "Least": by_method["lambda"].min(),
            "Greatest": by_method["lambda"].max(),
            "Mean GCV (µV²)": by_method["gcv"].mean(),
            "At the low edge": (scores["edge"] == "lowest").groupby(scores["method"]).sum(),
            "At the high edge": (scores["edge"] == "highest").groupby(scores["method"]).sum(),
        }
    )
    caption = (
        f"Over all {scores['case'].nunique()} cases. Lambda has no unit, and its scale is our own. "
        "The last two columns count the cases in which the rule chose an end of the grid; at the "
        "low end, the estimate fits the noise."
    )
    return Table("lambda", frame.loc[list(names)], caption, formats={"Error (mm)": ".1f"})


def _spread(mean: float, sd: float) -> str:
    if 0 < mean < 0.005:
        return f"{mean:.1e} ± {sd:.1e}".replace("e-0", "e-")
    return f"{mean:.2f} ± {sd:.2f}"
