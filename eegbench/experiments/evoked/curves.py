"""The figures of a response over time and frequency. They take arrays: workers draw them."""

import numpy as np

from eegbench.core.records import Array
from eegbench.experiments.evoked.facts import Facts
from eegbench.report.scalp import draw_maps
from eegbench.report.style import (
    BLACK,
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    RED,
    Axes,
    Figure,
    draw_lines,
    new_figure,
)


def response_figure(facts: Facts, average: Array, peaks: Array | None) -> Figure:
    """The rows of average.csv, with those of latencies.csv marked, and the inverted map."""
    figure = new_figure(height=2.3)
    course, scalp = figure.subplots(1, 2, width_ratios=[2.4, 1])
    times_ms, voltages = 1e3 * average[:, 0], average[:, 1:]
    draw_lines(course, (np.column_stack([times_ms, it]) for it in voltages.T), GREY, 0.4)
    course.update_datalim([(times_ms[0], voltages.min()), (times_ms[-1], voltages.max())])
    for channel, colour in ((np.argmax(facts.map_uv), RED), (np.argmin(facts.map_uv), BLUE)):
        course.plot(times_ms, voltages[:, channel], color=colour, label=facts.channels[channel])
    if peaks is not None:
        course.plot(times_ms, voltages.std(axis=1), color=BLACK, label="RMS")
        course.plot(1e3 * peaks[:, 0], peaks[:, 1], "v", color=BLACK, mfc="white")
    _shade(course, facts.baseline_s, facts.sfreq, GREY, "baseline")
    _shade(course, facts.span_s, facts.sfreq, ORANGE, "inverted")
    course.set(xlabel="Time after the event (ms)", ylabel="Voltage (µV)")
    course.margins(x=0)
    course.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0)
    _draw_map(scalp, facts)
    return figure


def power_figure(facts: Facts, channel: str, powers: dict[str, Array]) -> Figure:
    """Each condition's `hz`, `time_s` and power (3, n) at a channel, and the leading pattern."""
    figure = new_figure(height=2.3)
    spectrum, course, scalp = figure.subplots(1, 3, width_ratios=[1.5, 1.5, 1])
    for colour, (name, (hertz, times_s, values)) in zip(COLOURS, powers.items(), strict=False):
        values = np.where(values > 0, values, np.nan)
        spectrum.semilogy(hertz, values, color=colour, label=name)
        if not name.endswith("baseline"):  # Its course is the window's.
            course.plot(times_s, values, color=colour)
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


def regions_figure(facts: Facts, regions: dict[str, dict[str, Array]]) -> Figure:
    """A panel for each region, with each condition's times, values and any interval's two ends."""
    figure = new_figure(height=1.9)
    panels = figure.subplots(1, len(regions), sharey=True, squeeze=False)[0]
    for axes, (title, conditions) in zip(panels, regions.items(), strict=True):
        for index, (name, (times_s, values, *interval)) in enumerate(conditions.items()):
            times_ms, colour = 1e3 * times_s, COLOURS[index % len(COLOURS)]
            axes.plot(times_ms, values, color=colour, label=name)
            if interval:
                axes.fill_between(times_ms, *interval, color=colour, alpha=0.2, linewidth=0)
        _shade(axes, facts.span_s, facts.sfreq, ORANGE, "")
        axes.set_title(title, size=8)
        axes.set(xlabel="Time (ms)", xmargin=0)
    panels[0].set(ylabel="Current density (nA/mm²)", ylim=(0, None))
    if len(conditions) > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=6)
    return figure


def _shade(axes: Axes, span_s: list[float] | None, sfreq: float, colour: str, label: str) -> None:
    if span_s:
        start, stop = 1e3 * (np.array(span_s) + np.array([-0.5, 0.5]) / sfreq)
        axes.axvspan(start, stop, color=colour, alpha=0.25, linewidth=0.5, label=label)
