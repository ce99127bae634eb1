"""The figures of an inverted recording: the response at the scalp, and its sources."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from eegbench.core.records import Array
from eegbench.experiments.evoked.results import (
    POSITION,
    T2_POSITION,
    EvokedResults,
    Facts,
    position_text,
)
from eegbench.heads.atlas import in_words
from eegbench.report.maps import Panel, Style, map_figure
from eegbench.report.scalp import draw_maps
from eegbench.report.style import (
    BLACK,
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    PAGE_INCHES,
    RED,
    Axes,
    Figure,
    draw_lines,
    new_figure,
)

# Colours start at this share of the map's height near a location: smooth maps fill the head below.
_SHOWN_SHARE, _NEAR_MM = 0.8, 10.0

Drawing = Callable[[], Figure]


def response_figure(facts: Facts, average: pd.DataFrame, peaks: pd.DataFrame | None) -> Figure:
    """Every channel's average over time, and the map that was inverted. peaks: latencies.csv."""
    figure = new_figure(height=2.3)
    course, scalp = figure.subplots(1, 2, width_ratios=[2.4, 1])
    times_ms, voltages = 1e3 * average.iloc[:, 0].to_numpy(), average.iloc[:, 1:].to_numpy()
    draw_lines(course, (np.column_stack([times_ms, it]) for it in voltages.T), GREY, 0.4)
    course.update_datalim([(times_ms[0], voltages.min()), (times_ms[-1], voltages.max())])
    for channel, colour in ((np.argmax(facts.map_uv), RED), (np.argmin(facts.map_uv), BLUE)):
        course.plot(times_ms, voltages[:, channel], color=colour, label=facts.channels[channel])
    if peaks is not None:
        course.plot(times_ms, voltages.std(axis=1), color=BLACK, label="RMS")
        course.plot(1e3 * peaks["time_s"], peaks["rms_uv"], "v", color=BLACK, mfc="white")
    _shade(course, facts.baseline_s, facts.sfreq, GREY, "baseline")
    _shade(course, facts.span_s, facts.sfreq, ORANGE, "inverted")
    course.set(xlabel="Time after the event (ms)", ylabel="Voltage (µV)")
    course.margins(x=0)
    course.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0)
    _draw_map(scalp, facts)
    return figure


def power_figure(facts: Facts, power: pd.DataFrame) -> Figure:
    """The spectrum and the band's course where the leading pattern peaks, and that pattern."""
    figure, channel = new_figure(PAGE_INCHES, 2.3), facts.channels[np.argmax(facts.map_uv)]
    spectrum, course, scalp = figure.subplots(1, 3, width_ratios=[1.5, 1.5, 1])
    for colour, (name, rows) in zip(COLOURS, power.groupby("condition", sort=False), strict=False):
        values = rows[channel].where(rows[channel] > 0)
        spectrum.semilogy(rows["hz"], values, color=colour, label=name)
        if not str(name).endswith("baseline"):  # Its course is the window's.
            course.plot(rows["time_s"], values, color=colour)
    for axes, span, colour in (
        (spectrum, facts.band, ORANGE),
        (course, facts.baseline_s, GREY),
        (course, facts.baseline_s and facts.span_s, ORANGE),
    ):
        if span:
            axes.axvspan(*span, color=colour, alpha=0.2, linewidth=0)
    spectrum.yaxis.set_major_formatter("{x:g}")
    spectrum.tick_params(which="minor", labelleft=False)
    spectrum.set(xlabel="Frequency (Hz)", ylabel=f"{channel} (µV²/Hz)", xmargin=0)
    course.set(xlabel="Time (s)", ylabel=f"{channel}, in the band (µV²)", xmargin=0, ylim=(0, None))
    figure.legend(loc="outside upper left", ncols=4)
    _draw_map(scalp, facts)
    return figure


def _draw_map(scalp: Axes, facts: Facts) -> None:
    draw_maps(scalp, np.array([facts.map_uv]), np.array(facts.directions), np.zeros((1, 2), int))
    extremes = f"{min(facts.map_uv):.3g} (blue) to {max(facts.map_uv):.3g} µV (red)"
    scalp.text(0.5, 0, extremes.replace("-", "−"), transform=scalp.transAxes, ha="center", va="top")


def regions_figure(facts: Facts, courses: pd.DataFrame) -> Figure:
    """A panel for each region and a line for each condition, within `low` and `high` if given."""
    regions = courses.groupby("region", sort=False)
    figure = new_figure(PAGE_INCHES, 1.9)
    panels = figure.subplots(1, len(regions), sharey=True, squeeze=False)[0]
    for axes, (region, rows) in zip(panels, regions, strict=True):
        for index, (name, line) in enumerate(rows.groupby("condition", sort=False)):
            times_ms, colour = 1e3 * line["time_s"], COLOURS[index % len(COLOURS)]
            axes.plot(times_ms, line["value"], color=colour, label=name)
            if "low" in line:
                interval = line["low"], line["high"]
                axes.fill_between(times_ms, *interval, color=colour, alpha=0.2, linewidth=0)
        _shade(axes, facts.span_s, facts.sfreq, ORANGE, "")
        axes.set_title(in_words(str(region)), size=8)
        axes.set(xlabel="Time (ms)", xmargin=0)
    panels[0].set(ylabel="Current density (nA/mm²)", ylim=(0, None))
    if courses["condition"].nunique() > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=6)
    return figure


def answer_drawing(results: EvokedResults, locations: pd.DataFrame) -> Drawing:
    """Each location and its 90% region, on the map of the method that gave it."""
    maps, panels = results.maps[locations["method"].iloc[0]], []
    for number, (_, row) in enumerate(locations.iterrows(), 1):
        place, radius = row[POSITION].to_numpy(float), row["radius_mm"]
        apart = np.linalg.norm(results.points_mm - place, axis=1)
        threshold = _SHOWN_SHARE * maps.strength[apart <= apart.min() + _NEAR_MM].max()
        title = f"{number}. {in_words(row['region']) if pd.notna(row['region']) else ''}"
        remark, radii = f"{position_text(place)} mm", [radius] if pd.notna(radius) else []
        panels.append(
            Panel(title, remark, maps.strength, threshold, None, maps.unit, place[None], radii)
        )
    return partial(map_figure, results.points_mm, panels, _style(results, "slices"))


def current_drawing(
    results: EvokedResults, titles: Mapping[str, str], threshold: float | None = None
) -> Drawing:
    """Maximum projections of the methods in `titles`, by label, each on its own scale.

    threshold: by default, half the maximum.
    """
    peaks = results.peaks.set_index("method")
    panels = []
    for label, title in titles.items():
        maps, peak = results.maps[label], _marks(peaks.loc[label, POSITION])
        remark = f"maximum at {position_text(peak[0])}" if len(peak) else "zero everywhere"
        panels.append(Panel(title, remark, maps.strength, threshold, unit=maps.unit, marks_mm=peak))
    return partial(map_figure, results.points_mm, panels, _style(results, "glass"))


def t2_drawing(results: EvokedResults, titles: Mapping[str, str]) -> Drawing:
    """Maximum projections of T² where it is significant, all on one scale."""
    peaks = results.peaks.set_index("method")
    scale = results.facts.t2_threshold, peaks.loc[list(titles), "t2"].max()
    panels = []
    for label, title in titles.items():
        values, peak = results.maps[label].significant_t2, _marks(peaks.loc[label, T2_POSITION])
        assert values is not None
        if values.any():
            remark = f"T² = {values.max():.0f} at {position_text(peak[0])}"
            panels.append(Panel(title, remark, values, *scale, "T²", peak))
        else:
            panels.append(Panel(title, "nothing significant", values))
    return partial(map_figure, results.points_mm, panels, _style(results, "glass"))


def cluster_drawing(results: EvokedResults, significant: pd.DataFrame) -> Drawing:
    """The mean current within the `significant` rows of clusters.csv, and their F."""
    assert results.clusters
    clusters, marks = results.clusters, significant[POSITION].to_numpy()
    within = np.isin(clusters.number, significant["cluster"])
    title, unit = _group_map(results)
    panels = [
        Panel(title, "", clusters.strength * within, unit=unit, marks_mm=marks),
        Panel("Test statistic", "", clusters.f * within, clusters.f[within].min(), unit="F"),
    ]
    return partial(map_figure, results.points_mm, panels, "cortex")


def members_drawing(results: EvokedResults, places_mm: Array) -> Drawing:
    """Each member's first location, over the group's mean current."""
    assert results.clusters
    strength, unit = results.clusters.strength, _group_map(results)[1]
    panel = Panel("Each recording's location", "", strength, unit=unit, marks_mm=places_mm)
    return partial(map_figure, results.points_mm, [panel], "glass")


def _group_map(results: EvokedResults) -> tuple[str, str]:
    return ("Size of the mean change", "dB") if results.facts.band else ("Mean current", "nA/mm²")


def _style(results: EvokedResults, on_template: Style) -> Style:
    return on_template if results.facts.on_template else "silhouette"


def _shade(axes: Axes, span_s: list[float] | None, sfreq: float, colour: str, label: str) -> None:
    if span_s:
        start, stop = 1e3 * (np.array(span_s) + np.array([-0.5, 0.5]) / sfreq)
        axes.axvspan(start, stop, color=colour, alpha=0.25, linewidth=0.5, label=label)


def _marks(position: pd.Series) -> Array:
    """(1, 3), or (0, 3) for a map without a peak."""
    return position.dropna().to_numpy(float).reshape(-1, 3)
