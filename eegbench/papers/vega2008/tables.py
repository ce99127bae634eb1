"""The paper's tables for the simulations, from our scores."""

from collections.abc import Iterator, Mapping

import pandas as pd

from eegbench.papers.vega2008.claims import enet_counts
from eegbench.papers.vega2008.published import (
    MEASURES,
    REGIONS,
    by_width,
    places,
    published_table,
    steadiness,
    summarise,
    variation,
)
from eegbench.report.page import Table


def table_1(scores: pd.DataFrame, names: Mapping[str, str], chance: pd.Series) -> Iterator[Table]:
    """One table per region. `chance`: the mean EN of a random grid point, by region."""
    widths = summarise(by_width(scores)).query("measure == 'bn'")
    summaries = {"ours": summarise(scores), "ours of width": widths, "paper": published_table()}
    ranked = {origin: places(summary) for origin, summary in summaries.items()}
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
        counts = enet_counts(scores, label) if ranked else {}
        rows.append({"share": share, **means, **{f"claim_{n}": v for n, v in counts.items()}})
    headers = {"share": "Share f", "error_mm": "Error (mm)", "blur": "Blur"}
    headers |= {"visibility": "Visibility", **{measure: measure.upper() for measure in MEASURES}}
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
    summaries = {"ours": summarise(scores), "paper": published_table()}
    spread = {origin: variation(summary) for origin, summary in summaries.items()}
    ranked = {origin: steadiness(summary) for origin, summary in summaries.items()}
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
