"""The figures of an inverted recording's sources."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from eegbench.core.records import Array
from eegbench.experiments.evoked.results import POSITION, T2_POSITION, EvokedResults, position_text
from eegbench.heads.atlas import in_words
from eegbench.report.maps import Panel, Style, map_figure
from eegbench.report.style import Figure

# Colours start at this share of the map's height near a location: smooth maps fill the head below.
_SHOWN_SHARE, _NEAR_MM = 0.8, 10.0

Drawing = Callable[[], Figure]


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


def _marks(position: pd.Series) -> Array:
    """(1, 3), or (0, 3) for a map without a peak."""
    return position.dropna().to_numpy(float).reshape(-1, 3)
