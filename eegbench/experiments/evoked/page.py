"""The report on an inverted recording."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eegbench.experiments.evoked import curves, figures
from eegbench.experiments.evoked import methods_text as text
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.results import (
    FIT_COLUMNS,
    GROUP,
    POSITION,
    T2_POSITION,
    EvokedResults,
    position_text,
    read_results,
    read_table,
)
from eegbench.heads.atlas import in_words
from eegbench.inverse.posterior.places import SAME_PLACE_MM, WIDEST_USEFUL_MM
from eegbench.report.page import Block, Page, Picture, Section, Table, Text
from eegbench.report.words import count

_MAPS_PER_FIGURE = 12
_SHOWN_REGIONS = 4
_SHOWN_CLUSTERS = 5
# A cluster that covers more of the source points than this says little of a place.
_WIDE = 0.25
_HEADERS = {
    "place": "Position (mm)",
    "radius_mm": "90% radius (mm)",
    "change_db": "Change (dB)",
    "error_mm": "Mean error (mm)",
    "n_averaged": "Trials",
    "power_ratio": "Power over noise",
    "p_value": "p",
    "time_ms": "Time (ms)",
    "rms_uv": "RMS (µV)",
    "peak_mm": "Peak (mm)",
    "t2": "Max. T²",
    "t2_mm": "T² peak (mm)",
    "significant_points": "Significant",
    "peak": "Strength",
    "half_maximum_points": "Points above half",
    "local_maxima": "Peaks above half",
    "explained_percent": "Explained (%)",
    "edge": "Grid's edge",
    "gcv": "GCV",
    "gap": "Duality gap",
}
_FORMATS = (
    dict.fromkeys(
        ["t2", "explained_percent", "error_mm", "power_ratio", "time_ms", "change_db"], ".1f"
    )
    | dict.fromkeys(["significant_points", "half_maximum_points", "local_maxima"], ".0f")
    | {"radius_mm": ".0f", "pair": ".0f", "stability": ".0%", "p_value": ".2g", "p": ".2g"}
)


def page(config: EvokedConfig, folder: Path) -> Page:
    results = read_results(folder)
    # A folder of version 0.1 has neither table, and so no answer.
    responses, locations = (read_table(folder, stem) for stem in ("responses", "locations"))
    answer, table, sections = None, _peak_table(results), []
    views = [] if config.paper else _brain_views(results)  # A paper's figures show the same maps.
    each_method = Section("Each method", [table, *views, _fit_table(results)])
    if responses is not None and locations is not None:
        own = locations[locations["recording"] == results.facts.recording]
        answer = own[own["condition"] == responses["condition"][0]]
        if own["radius_mm"].notna().any():
            table = _location_table(results, own)
            sections.append(Section("Location", [table, *_answer_blocks(results, answer, folder)]))
        if results.clusters:
            sections.append(Section("The group", _group_blocks(results, config.alpha)))
        if len(responses) > 1:
            blocks = _response_blocks(results, responses, locations)
            sections.append(Section("Every response", blocks))
    blocks = [*_scalp_blocks(results, folder, config), *_region_blocks(results, answer, folder)]
    response = Section("The response", blocks)
    sections += [response, each_method] if sections else [each_method, response]
    sections.append(text.section(config, results, answer, folder))
    caveats = [] if answer is None else list(_caveats(results, answer, config))
    where = "the group" if results.facts.recording == GROUP else results.facts.recording
    what = "a rhythm" if config.band else "an evoked response"
    headline = f"{_cluster_sentence(results, config.alpha)} {_headline(results, answer, config)}"
    return Page(f"Sources of {what} in {where}", headline.strip(), table, sections, caveats)


def _headline(results: EvokedResults, answer: pd.DataFrame | None, config: EvokedConfig) -> str:
    facts, size = results.facts, text.size_text(results)
    what = "difference" if config.contrast else "response to"
    largest = "" if config.span_s else "its largest peak; "
    subject = f"The {what} {facts.event!r} {text.moment_text(facts)} ({largest}{size})"
    if config.band:
        subject = f"The {text.power_text(config, facts)} ({size})"
    if (p_value := facts.p_value) is not None and p_value >= config.alpha:
        return f"{subject} cannot be told from noise (p = {p_value:.2g}). No peak is reliable."
    if answer is None or (len(answer) and answer["radius_mm"].isna().all()):
        return f"{subject} peaks where the table says. Its accuracy was not estimated."
    if answer.empty:
        return f"{subject} was not located: no method gave an estimate with a peak."
    if (located := _located(answer)).empty:
        return (
            f"{subject} is an effect that cannot be located: no source is known to within "
            f"{WIDEST_USEFUL_MM:g} mm. The maps show where it may come from."
        )
    sources = []
    for _, sides in located.groupby(_source_numbers(located), sort=False):
        places = [
            f"within {it.radius_mm:.0f} mm of {_place_text(it)}" for _, it in sides.iterrows()
        ]
        kind = "a source on each side," if len(sides) > 1 else "a source"
        sources.append(f"{kind} {', and '.join(places)}")
    return (
        f"{subject} has {'; and '.join(sources)}. Positions are in {facts.frame} coordinates, and "
        "such a radius holds 9 times in 10."
    )


def _cluster_sentence(results: EvokedResults, alpha: float) -> str:
    if not results.clusters:
        return ""
    table = results.clusters.table
    whom = "between the groups" if results.facts.groups else "over people"
    if (significant := table[table["p"] < alpha]).empty:
        return f"The test {whom} finds no significant cluster."
    best, share = significant.iloc[0], significant["points"].sum() / len(results.points_mm)
    extent = (
        f"{'It covers' if len(significant) == 1 else 'They cover'} {share:.{int(share < 0.1)}%}"
    )
    return (
        f"The test {whom} finds {count(len(significant), 'cluster')} (p = {best['p']:.2g}), "
        f"strongest at {_place_text(best)}. {extent} of the "
        f"brain{', so the test shows an effect but not its place' * bool(share > _WIDE)}."
    )


def _caveats(results: EvokedResults, answer: pd.DataFrame, config: EvokedConfig) -> Iterator[str]:
    if (located := _located(answer)).empty:
        return
    if vague := len(answer) - len(located):
        yield f"The table also lists {count(vague, 'possible source')} that cannot be located."
    if not config.rehearsal:
        yield "Without the rehearsal, the radii are the method's own and may be too small."
    if results.facts.n_trials == 1:
        yield "From an average alone, stability and radius are rough."


def _located(answer: pd.DataFrame) -> pd.DataFrame:
    """The rows whose radius says more than a side of the head, with both sides of a pair."""
    narrowest = answer["radius_mm"].groupby(_source_numbers(answer)).transform("min")
    return answer[narrowest <= WIDEST_USEFUL_MM]


def _source_numbers(rows: pd.DataFrame) -> pd.Series:
    """A number for each row, which only the sides of a pair share."""
    alone = pd.Series(-1 - np.arange(len(rows)), rows.index)
    return rows["pair"].fillna(alone) if "pair" in rows else alone


def _place_text(row: pd.Series) -> str:
    region = f" ({in_words(row['region'])})" if pd.notna(row["region"]) else ""
    if pd.notna(change := row.get("change_db")):
        region += f", where it {'rises' if change > 0 else 'falls'} by {abs(change):.1f} dB"
    return f"{position_text(row[POSITION].to_numpy(float))} mm{region}"


def _shown(name: str, rows: pd.DataFrame, columns: list[str], caption: str) -> Table:
    """With positions and regions in words. Columns that are empty are left out."""
    regions = rows["region"].map(in_words, na_action="ignore")
    shown = rows.assign(place=_positions(rows, POSITION), region=regions).reindex(columns=columns)
    return Table(name, shown.dropna(axis=1, how="all"), caption, _HEADERS, _FORMATS)


def _location_table(results: EvokedResults, rows: pd.DataFrame) -> Table:
    columns = ["condition"] if rows["condition"].nunique() > 1 else []
    columns += ["place", "region", "change_db", "radius_mm", "stability", "pair", "method"]
    caption = (
        f"Sources, the clearest first, in {results.facts.frame} coordinates. A region is named "
        "only if the source probably lies in it. Stability is the probability of a source within "
        f"{SAME_PLACE_MM:g} mm. The two sides of a mirrored source share a pair's number."
    )
    return _shown("locations", rows, columns, caption)


def _answer_blocks(results: EvokedResults, answer: pd.DataFrame, folder: Path) -> list[Block]:
    blocks: list[Block] = []
    if len(answer):
        caption = (
            f"Each source and its 90% region (dashed), on the map of {answer['method'].iloc[0]}."
        )
        drawing = figures.answer_drawing(results, answer)
        blocks.append(Picture("location", drawing, caption))
    if (rehearsal := read_table(folder, "rehearsal")) is not None and len(rehearsal):
        caption = (
            "Errors on simulated sources, drawn from the posterior and planted in this recording's "
            "noise through heads that are wrong by a plausible amount. The error counts false and "
            "missed sources alike; the radius is that of a method's first place. The posterior is "
            "that of dipole-auto, so these cases favour it."
        )
        blocks.append(Table("rehearsal", rehearsal, caption, _HEADERS, _FORMATS))
    return blocks


def _group_blocks(results: EvokedResults, alpha: float) -> list[Block]:
    assert results.clusters
    if (table := results.clusters.table).empty:
        return [Text("The statistic passes the threshold for a cluster at no point.")]
    caption = (
        "Clusters of points on which the people agree, each at its strongest point. A "
        "small p says that there is an effect. It does not say that each point of the cluster has "
        "one, since every estimate spreads."
    )
    columns = ["cluster", "p", "points", "place", "region"]
    is_significant = table["p"] < alpha
    listed = table[(table.index < _SHOWN_CLUSTERS) | is_significant]
    blocks: list[Block] = [_shown("clusters", listed, columns, caption)]
    if results.facts.on_template and len(significant := table[is_significant]):
        caption = (
            "Within the significant clusters: eLORETA's mean effect above half its maximum, and F."
        )
        blocks.append(Picture("clusters", figures.cluster_drawing(results, significant), caption))
    return blocks


def _response_blocks(
    results: EvokedResults, responses: pd.DataFrame, locations: pd.DataFrame
) -> list[Block]:
    keys = ["recording", "condition"]
    rows = responses.merge(locations.drop_duplicates(keys), "left", keys)
    columns = [key for key in keys if rows[key].nunique() > 1]
    columns += ["n_averaged", "power_ratio", "p_value", "place", "region", "radius_mm", "stability"]
    caption = (
        "Each response's first location, if it can be told from noise. Its maps are in "
        "each/<recording>/<condition>/."
    )
    blocks: list[Block] = [_shown("responses", rows, columns, caption)]
    members = rows[(rows["recording"] != GROUP) & (rows["condition"] == rows["condition"][0])]
    places = members[POSITION].dropna().to_numpy(float)
    if results.clusters and results.facts.on_template and len(places) > 1:
        caption = f"{len(places)} of {len(members)} recordings, over the group's mean effect."
        blocks.append(Picture("recordings", figures.members_drawing(results, places), caption))
    return blocks


def _scalp_blocks(results: EvokedResults, folder: Path, config: EvokedConfig) -> list[Block]:
    facts, peaks = results.facts, read_table(folder, "latencies")
    if facts.band:
        caption = "The band's leading pattern (right), and the power at the electrode of its peak."
        channel = facts.channels[np.argmax(facts.map_uv)]
        powers = _by_condition(results.average, ["hz", "time_s", channel])
        return [Picture("response", partial(curves.power_figure, facts, channel, powers), caption)]
    caption = "The average at each channel, average-referenced, and the map that was inverted."
    if facts.power_ratio is not None:
        caption += f" It has {facts.power_ratio:.1f} times the power of noise alone."
    if config.ica:
        caption += " The removed components' maps are projected out, so a cleaned file's differs."
    marks = None if peaks is None else peaks.to_numpy(float)
    drawing = partial(curves.response_figure, facts, results.average.to_numpy(float), marks)
    picture = Picture("response", drawing, caption)
    if peaks is None:
        return [picture]
    shown = peaks.assign(time_ms=1e3 * peaks["time_s"])[["time_ms", "rms_uv"]]
    advice = "The response's peaks. The largest was inverted; give `--latency` for another."
    return [picture, Table("latencies", shown, advice, _HEADERS, _FORMATS)]


def _region_blocks(
    results: EvokedResults, answer: pd.DataFrame | None, folder: Path
) -> list[Block]:
    facts, errors = results.facts, read_table(folder, "region-errors")
    if answer is None or (courses := read_table(folder, "regions")) is None or courses.empty:
        return []
    courses = courses[courses["recording"] == facts.recording]
    lead = courses[courses["condition"] == courses["condition"].iloc[0]]
    away = (lead["time_s"] - lead["time_s"].clip(*facts.span_s)).abs()
    strongest = lead[away <= away.min() + 1e-5].groupby("region")["value"].mean()
    named = answer["region"][answer["region"].isin(strongest.index)]
    regions = [*named, *strongest.nlargest(_SHOWN_REGIONS).index]
    columns = ["time_s", "value"]
    caption = (
        "The RMS current density by eLORETA, in the locations' regions and then in those where it "
        "is strongest at the inverted time. Neighbouring regions share much of it."
    )
    if errors is not None and "low" in errors:
        courses, columns = courses.merge(errors), [*columns, "low", "high"]
        caption += " Bands are 95% intervals over the people."
    shown = {
        in_words(region): _by_condition(courses[courses["region"] == region], columns)
        for region in [*dict.fromkeys(regions)][:_SHOWN_REGIONS]
    }
    return [Picture("regions", partial(curves.regions_figure, facts, shown), caption)]


def _by_condition(table: pd.DataFrame, columns: list[str]) -> dict[str, np.ndarray]:
    groups = table.groupby("condition", sort=False)
    return {str(name): rows[columns].to_numpy(float).T for name, rows in groups}


def _positions(peaks: pd.DataFrame, columns: list[str]) -> list[str]:
    return [
        position_text(p) if np.isfinite(p).all() else "" for p in peaks[columns].to_numpy(float)
    ]


def _peak_table(results: EvokedResults) -> Table:
    peaks, facts = results.peaks, results.facts
    shown = peaks[["method"]].assign(peak_mm=_positions(peaks, POSITION))
    caption = f"Positions are in {facts.frame} coordinates: x right, y front, z up."
    status = peaks["status"]
    if facts.t2_threshold:
        shown = shown.assign(t2=peaks["t2"], t2_mm=_positions(peaks, T2_POSITION))
        shown["significant_points"] = peaks["significant_points"]
        of_t2 = peaks["t2_status"].fillna("ok")
        status = status.where((of_t2 == "ok") | (of_t2 == status), status + ", T² " + of_t2)
        caption += (
            f" Significant: how many of the {len(results.points_mm):,} points have a T² above "
            f"{facts.t2_threshold:.1f}. Every estimate spreads, so a point can be significant "
            "without holding a source."
        )
    return Table("peaks", shown.assign(status=status), caption, _HEADERS, _FORMATS)


def _fit_table(results: EvokedResults) -> Table:
    caption = (
        "How each method fitted its data. Strength is the largest current density in nA/mm², "
        "or a standardised method's score. Explained is the share of the inverted map's power."
    )
    return Table("fits", results.peaks[["method", *FIT_COLUMNS]], caption, _HEADERS, _FORMATS)


def _brain_views(results: EvokedResults) -> list[Block]:
    kinds = {
        "sources": (
            figures.current_drawing,
            list(results.maps),
            "The strength of the sources, above half of each method's maximum.",
        ),
        "t2": (
            figures.t2_drawing,
            [label for label, maps in results.maps.items() if np.any(maps.significant)],
            "Hotelling's T² over the trials, where it is significant.",
        ),
    }
    projections = " Maximum projections; the ring marks the peak."
    pictures: list[Block] = []
    for name, (drawing, labels, caption) in kinds.items():
        for number, start in enumerate(range(0, len(labels), _MAPS_PER_FIGURE), 1):
            titles = {label: label for label in labels[start : start + _MAPS_PER_FIGURE]}
            stem = f"{name}-{number}" if start else name
            pictures.append(Picture(stem, drawing(results, titles), caption + projections))
    return pictures or [Text("No method gave an estimate.")]
