"""The paper's Figures 3 and 4, and its last two claims, on the real N1."""

from pathlib import Path

import pandas as pd

from eegbench.experiments.evoked import results as evoked
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.figures import current_drawing, t2_drawing
from eegbench.experiments.evoked.methods_text import moment_text
from eegbench.experiments.evoked.results import EvokedResults
from eegbench.experiments.provenance import read_methods
from eegbench.papers.claims import ClaimVerdict, verdict_table
from eegbench.papers.vega2008 import claims
from eegbench.papers.vega2008.published import Lineup, lineup
from eegbench.report.page import Block, Picture, Section, Table, Text


def verdicts(folder: Path) -> list[ClaimVerdict]:
    """Claims 7 and 8, as far as the run's methods can test them."""
    results = evoked.read_results(folder)
    paper = lineup(read_methods(folder), results.maps)
    maps = {label: results.maps[label] for label in _titles(paper)}
    strengths = {label: it.strength for label, it in maps.items()}
    tested = {label: t2 for label, it in maps.items() if (t2 := it.significant_t2) is not None}
    return [
        *claims.share_spans_the_extremes(strengths, paper.sweep),
        *claims.sources_are_occipital(results.points_mm, tested),
    ]


def sections(config: EvokedConfig, folder: Path) -> list[Section]:
    results = evoked.read_results(folder)
    if not results.maps or not results.facts.on_template:
        return [Section("The N1", [Text("The paper's figures need estimates on the template.")])]
    titles, found = _titles(lineup(read_methods(folder), results.maps)), verdicts(folder)
    titles |= {label: label for label in results.maps if label not in titles}
    caption = (
        "docs/reference/papers.md has each rule. Claim 7 is a weak test, since our scale for the "
        "shares was picked to span those two methods on simulated data."
    )
    return [
        Section("The 2008 paper's claims about the N1", verdict_table("claims-n1", found, caption)),
        Section("Figure 3: sources of the N1", [_figure_3(results, titles)]),
        Section(
            "Figure 4: significant sources of the N1", _figure_4(results, titles, config.alpha)
        ),
    ]


def _titles(paper: Lineup) -> dict[str, str]:
    titles = {label: name for label, name in paper.names.items() if label != "enet"}
    return titles | {label: f"ENET L, f = {share:g}" for share, label in paper.sweep.items()}


def _figure_3(results: EvokedResults, titles: dict[str, str]) -> Picture:
    facts, peaks = results.facts, results.peaks
    caption = (
        f"Maximum projections of the current density {moment_text(facts)} in the average of "
        f"{facts.n_averaged} trials of {facts.recording}, each on its own scale; MNI coordinates "
        "in mm. f is the share of ENET L's l1 term, and LFusion L is LFusion on the Laplacian."
    )
    if lowest := int((peaks["edge"] == "lowest").sum()):
        caption += (
            f" For {lowest} of these {len(titles)} the smallest lambda of the grid was chosen, so "
            "they fit the noise too."
        )
    return Picture("figure-3", current_drawing(results, titles, 0.0), caption)


def _figure_4(results: EvokedResults, titles: dict[str, str], alpha: float) -> list[Block]:
    titles = {label: title for label, title in titles.items() if results.maps[label].t2 is not None}
    if not titles:
        return []
    caption = (
        f"Hotelling's T² over {results.facts.n_trials} trials, each inverted at the weights chosen "
        f"on the average. Colours start at {results.facts.t2_threshold:.1f}, the Bonferroni "
        f"threshold for {len(results.points_mm):,} points at {alpha:g}. The ring marks the maximum."
    )
    figure = Picture("figure-4", t2_drawing(results, titles), caption)
    return [figure, _t2_table(results, titles)]


def _t2_table(results: EvokedResults, titles: dict[str, str]) -> Table:
    peaks, occipital = results.peaks.set_index("method"), claims.is_occipital(results.points_mm)
    rows = []
    for label, title in titles.items():
        peak, significant = peaks.loc[label], results.maps[label].significant
        row = {"Method": title, "Max. T²": peak["t2"], "Significant": peak["significant_points"]}
        if significant is not None and significant.any():
            position = peak[evoked.T2_POSITION].to_numpy(float)
            row["Occipital (%)"] = 100 * occipital[significant].mean()
            row["Maximum (MNI, mm)"] = evoked.position_text(position)
            row["From the gyrus (mm)"] = claims.distance_to_gyrus_mm(position)
        rows.append(row)
    return Table(
        "n1-peaks",
        pd.DataFrame(rows),
        "The number of significant points, the share of them that is occipital, and the distance "
        "from the maximum to the lateral occipitotemporal gyrus. The regions are those of the "
        "Desikan-Killiany atlas.",
        formats={"Max. T²": ".1f"}
        | dict.fromkeys(["Significant", "Occipital (%)", "From the gyrus (mm)"], ".0f"),
    )
