"""Figures that compare inverse methods on simulated sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from eegbench.comparison.criteria import Criterion
from eegbench.comparison.standings import BEST, TIE, UNTESTED
from eegbench.core.records import Array
from eegbench.experiments.localise.fits import Space
from eegbench.inverse.measures.over_time import strongest_courses
from eegbench.inverse.source_maps import SourceMap, TrueCourses
from eegbench.report import brain, cortex
from eegbench.report.style import (
    BLUE,
    COLOURS,
    COLUMN_INCHES,
    GREY,
    MARKERS,
    ORANGE,
    PAGE_INCHES,
    new_figure,
)

FACTORS = {
    "snr": "SNR",
    "channels": "Channels",
    "depth_mm": "Depth, mm",
    "extent_mm": "Extent, mm",
    "n_sources": "Sources",
    "noise": "Noise",
    "correlation": "Correlation",
}

_ROW_INCHES = 0.19
_FAINT = 0.1


def factor_title(factor: str) -> str:
    return " × ".join(FACTORS.get(name, name.capitalize()) for name in factor.split(", "))


def ranking_figure(board: pd.DataFrame, measures: Sequence[Criterion], chance_mm: float) -> Figure:
    figure, panels = _rows_figure(board["method"].tolist(), len(measures))
    for axes, measure in zip(panels, measures, strict=True):
        _intervals(axes, *(board[measure.name + end] for end in ("", "_low", "_high")))
        axes.set_xlabel(measure.title)
        if measure.name == "error_mm":
            axes.axvline(chance_mm, color=GREY, linestyle="--", linewidth=0.8)
            axes.text(
                chance_mm,
                1,
                "chance",
                transform=axes.get_xaxis_transform(),
                ha="center",
                va="bottom",
                color=GREY,
            )
        axes.set_xlim(left=0 if board[measure.name].min() >= 0 else None)
    return figure


def crime_figure(
    cost: pd.DataFrame, methods: Sequence[str], measures: Sequence[Criterion]
) -> Figure:
    figure, panels = _rows_figure(methods, len(measures))
    for axes, measure in zip(panels, measures, strict=True):
        rows = cost[cost["measure"] == measure.name].set_index("method").reindex(methods)
        axes.axvline(0, color=GREY, linewidth=0.8)
        _intervals(axes, rows["difference"], rows["low"], rows["high"])
        axes.set_xlabel(f"{measure.title}: without the crime minus with it")
    return figure


def verdict_figure(
    tests: pd.DataFrame, ranking: Sequence[str], measures: Sequence[Criterion]
) -> Figure:
    """Whether the row's method beats the column's."""
    side = min(PAGE_INCHES / len(measures), 1.3 + 0.2 * len(ranking))
    figure = new_figure(max(side * len(measures), COLUMN_INCHES), side + 0.5)
    colours = ListedColormap([ORANGE, "0.88", BLUE])
    for axes, measure in zip(
        figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True
    ):
        tested = tests[tests["measure"] == measure.name]
        methods = [method for method in ranking if method in {*tested["first"], *tested["second"]}]
        signs = np.full((len(methods), len(methods)), np.nan)
        for test in tested.itertuples():
            row, column = methods.index(test.first), methods.index(test.second)
            signs[row, column] = {"better": 1, "tie": 0, "worse": -1}[test.verdict]
            signs[column, row] = -signs[row, column]
        axes.pcolormesh(signs, cmap=colours, vmin=-1, vmax=1, edgecolors="white", linewidth=0.5)
        middles = np.arange(len(methods)) + 0.5
        axes.set_xticks(middles, methods, rotation=90, size=7)
        axes.set_yticks(middles, methods, size=7)
        axes.set(ylim=(len(methods), 0), title=measure.title, aspect="equal")
        _bare(axes)
    words = {2: "row is better", 1: "tie", 0: "row is worse"}
    keys = [Patch(color=colours(index), label=word) for index, word in words.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=3)
    return figure


def strata_figure(strata: pd.DataFrame, methods: Sequence[str], measure: Criterion) -> Figure:
    """Each method's mean in each part of the cases, with the leader and its ties marked."""
    strata = strata[strata["measure"] == measure.name]
    methods = [method for method in methods if method in set(strata["method"])]
    factors = list(strata.groupby("factor", sort=False))
    widths = [part["level"].nunique() for _, part in factors]
    figure = new_figure(
        float(np.clip(1.2 + 0.3 * sum(widths), PAGE_INCHES, 30)), 1.0 + _ROW_INCHES * len(methods)
    )
    panels = figure.subplots(1, len(factors), sharey=True, width_ratios=widths, squeeze=False)[0]
    # The worst tenth, such as a random guess, would take up most of the colour scale.
    low, high = strata["mean"].quantile([0.1, 1.0] if measure.higher_is_better else [0.0, 0.9])
    for axes, (factor, part) in zip(panels, factors, strict=True):
        levels = part["level"].unique().tolist()
        means = part.pivot(index="method", columns="level", values="mean").reindex(methods)[levels]
        untested = set(part.loc[part["standing"] == UNTESTED, "level"])
        goodness = ((means - low) / ((high - low) or 1)).clip(0, 1)
        shade = goodness if measure.higher_is_better else 1 - goodness
        axes.imshow(shade, cmap="Blues", vmin=0, vmax=1.9, aspect="auto")
        for cell in part.itertuples():
            x, y = levels.index(cell.level), methods.index(cell.method)
            text = (
                f"{cell.mean:.0f}"
                if measure.name.endswith("_mm") or abs(cell.mean) >= 10
                else f"{cell.mean:.2f}"
            )
            leading = cell.standing in (BEST, TIE) and cell.level not in untested
            weight = "bold" if leading else "normal"
            axes.text(
                x, y, text, ha="center", va="center", size=6.5, weight=weight, in_layout=False
            )
            if leading and cell.standing == BEST:
                axes.add_artist(Rectangle((x - 0.47, y - 0.47), 0.94, 0.94, fill=False, lw=0.9))
        labels = _level_labels(levels)
        crowded = sum(widths) > 10 and max(map(len, labels)) > 4
        axes.set_xticks(range(len(levels)), labels, size=7, rotation=90 * crowded)
        axes.set_title(factor_title(str(factor)), size=8)
        _bare(axes)
    panels[0].set_yticks(range(len(methods)), methods)
    figure.suptitle(measure.title, size=9)
    return figure


def sweep_figure(strata: pd.DataFrame, methods: Sequence[str], measure: Criterion) -> Figure:
    """A panel for each factor of a sweep, with a line for each method."""
    factors = list(strata[strata["measure"] == measure.name].groupby("factor", sort=False))
    columns = min(3, len(factors))
    rows = -(-len(factors) // columns)
    figure = new_figure(height=2.1 * rows + 0.4 + 0.15 * (len(methods) // 5))
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    keys = {}
    for axes, (factor, part) in zip(panels.flat, factors, strict=False):
        levels = part["level"].unique().tolist()
        line = "" if factor == "noise" else "-"
        for method, means in part.groupby("method"):
            index = methods.index(method)
            colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
            # Levels are evenly spaced, and methods a little apart, so that the bars do not overlap.
            x = means["level"].map(levels.index) + 0.4 * ((index + 0.5) / len(methods) - 0.5)
            axes.vlines(x, means["low"], means["high"], color=colour, linewidth=0.7)
            (keys[method],) = axes.plot(x, means["mean"], line + marker, color=colour, markersize=3)
        axes.set_xticks(range(len(levels)), _level_labels(levels))
        axes.set_xlabel(factor_title(str(factor)))
    for axes in panels.flat[len(factors) :]:
        axes.set_axis_off()
    for axes in panels[:, 0]:
        axes.set_ylabel(measure.title)
    order = [method for method in methods if method in keys]
    figure.legend([keys[m] for m in order], order, loc="outside lower center", ncols=5)
    return figure


def winners_figure(cases: pd.DataFrame, winners: Mapping[str, pd.Series]) -> Figure:
    """Each case at its depth and extent, marked by its best method on each measure."""
    figure = new_figure(height=3.3)
    panels = figure.subplots(1, len(winners), sharey=True, squeeze=False)[0]
    named = (
        pd.concat(winners.values())
        .value_counts()
        .drop("tie", errors="ignore")
        .index[: len(MARKERS)]
    )
    styles = dict(zip(named, zip(COLOURS, MARKERS, strict=False), strict=False))
    keys = {}
    for axes, (title, winner) in zip(panels, winners.items(), strict=True):
        winner = winner.where(winner.isin(named), "another, or a tie")
        for method, part in cases.groupby(winner):
            colour, marker = styles.get(method, ("0.7", "."))
            (keys[method],) = axes.plot(
                part["depth_mm"], part["extent_mm"], marker, color=colour, markersize=3.5
            )
        axes.set(xlabel=FACTORS["depth_mm"], title=title)
    panels[0].set_ylabel(FACTORS["extent_mm"])
    order = sorted(keys, key=lambda method: [*named, method].index(method))
    figure.legend([keys[m] for m in order], order, loc="outside lower center", ncols=4)
    return figure


def sources_figure(source: SourceMap, centres_mm: Array, on_template: bool) -> Figure:
    """One case's map in three views, with the centres of many."""
    figure = new_figure(height=2.4, layout=False)
    figure.subplots_adjust(0.01, 0.02, 0.99, 0.98, wspace=0.08)
    panels = figure.subplots(1, 3, width_ratios=[brain.aspect(view) for view in brain.VIEWS])
    for axes, view in zip(panels, brain.VIEWS, strict=True):
        shown = _draw_view(axes, source, view, on_template)
        axes.plot(*centres_mm[:, shown].T, "o", color=BLUE, markersize=2)
    return figure


def maps_figure(maps: Mapping[str, SourceMap], truth: SourceMap, on_template: bool) -> Figure:
    """Each map from the side and from above, with rings at the true peaks."""
    columns = min(4, len(maps))
    rows = -(-len(maps) // columns)
    figure = new_figure(height=rows * 0.66 * PAGE_INCHES / columns, layout=False)
    for index, (title, source) in enumerate(maps.items()):
        left, bottom = index % columns / columns, 1 - (index // columns + 1) / rows
        figure.text(left + 0.5 / columns, bottom + 0.87 / rows, title, ha="center")
        views: tuple[tuple[brain.View, float, float], ...] = (
            ("sagittal", 0.02, 0.53),
            ("axial", 0.56, 0.4),
        )
        for view, start, width in views:
            axes = figure.add_axes((left + start / columns, bottom, width / columns, 0.85 / rows))
            _draw_view(axes, source, view, on_template)
            brain.mark_point(axes, view, truth.peaks_mm, size=7)
    return figure


def cortex_figure(maps: Mapping[str, SourceMap], truth: SourceMap) -> Figure:
    """Each map on the outer and inner faces of both hemispheres, with rings at the true peaks."""
    columns = min(4, len(maps))
    rows = -(-len(maps) // columns)
    figure = new_figure(height=rows * 0.76 * PAGE_INCHES / columns, layout=False)
    views: tuple[cortex.View, ...] = ("left", "right", "left medial", "right medial")
    for index, (title, source) in enumerate(maps.items()):
        left, bottom = index % columns / columns, 1 - (index // columns + 1) / rows
        figure.text(left + 0.5 / columns, bottom + 0.89 / rows, title, ha="center")
        for place, view in enumerate(views):
            across, up = 0.04 + 0.47 * (place % 2), 0.45 - 0.42 * (place // 2)
            box = (left + across / columns, bottom + up / rows, 0.45 / columns, 0.41 / rows)
            axes = figure.add_axes(box)
            cortex.draw_cortex(
                axes, source.positions_mm, source.amplitude, view, marks_mm=truth.peaks_mm
            )
    return figure


def courses_figure(
    times_s: Array, sources: TrueCourses, space: Space, found: Mapping[str, Array]
) -> Figure:
    """Each method's course near each true source, from what estimates.h5 keeps of a case."""
    truth = sources.map()
    true = strongest_courses(truth, truth)
    columns = min(4, len(found))
    rows = -(-len(found) // columns)
    figure = new_figure(height=0.4 + rows * (0.3 + 0.3 * len(true)))
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    offsets = -2 * np.abs(true).max() * np.arange(len(true))
    for axes in panels.flat[len(found) :]:
        axes.set_axis_off()
    for axes, (title, whole) in zip(panels.flat, found.items(), strict=False):
        kept_in = space if whole.ndim == 2 else Space(space.grid)
        courses = strongest_courses(kept_in.map_of(whole.reshape(-1, len(times_s))), truth)
        courses *= np.sign((courses * true).sum(axis=1, keepdims=True))
        axes.plot(1e3 * times_s, true.T + offsets, color="0.7", linewidth=1.8)
        axes.plot(1e3 * times_s, courses.T + offsets, color=BLUE, linewidth=0.7)
        axes.set(title=title, yticks=[])
        axes.spines["left"].set_visible(False)
    figure.supxlabel("Time, ms", size=8)
    return figure


def _draw_view(axes: Axes, source: SourceMap, view: brain.View, on_template: bool) -> list[int]:
    """A maximum projection, in the template's outline where that fits. Returns the axes shown."""
    shown = brain.shown_axes(view)
    if on_template:
        brain.draw_projection(axes, source.positions_mm, source.amplitude, view)
    else:
        order = np.argsort(source.amplitude)
        levels = source.amplitude[order] / (source.highest or 1)
        u, v = source.positions_mm[order][:, shown].T
        colours = np.where(levels[:, None] > _FAINT, brain.colours(levels), (0.8, 0.8, 0.8, 1.0))
        axes.scatter(u, v, s=6, c=colours, linewidths=0)
        axes.set_aspect("equal")
        axes.set_axis_off()
    if view != "sagittal":
        brain.mark_sides(axes)
    return shown


def _level_labels(levels: Sequence[str]) -> list[str]:
    """Numbers to three digits: 10 dB is a ratio of 3.16."""
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    return list(levels) if numbers.isna().any() else [f"{float(f'{x:.3g}'):g}" for x in numbers]


def _rows_figure(methods: Sequence[str], n_panels: int) -> tuple[Figure, Sequence[Axes]]:
    figure = new_figure(height=0.85 + _ROW_INCHES * len(methods))
    panels = figure.subplots(1, n_panels, sharey=True, squeeze=False)[0]
    panels[0].set_yticks(range(len(methods)), methods)
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    for axes in panels:
        axes.grid(axis="y", color="0.92", linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, panels


def _intervals(axes: Axes, middle: pd.Series, low: pd.Series, high: pd.Series) -> None:
    rows = np.arange(len(middle))
    axes.hlines(rows, low, high, color=BLUE)
    axes.plot(middle.to_numpy(), rows, "o", color=BLUE)


def _bare(axes: Axes) -> None:
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
