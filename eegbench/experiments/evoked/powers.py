"""Trials of a band's power. They are covariances, so they pool and average as voltages do."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.results import GROUP
from eegbench.inverse.bands import band_columns, in_band, spectra
from eegbench.recordings.records import Loaded, Marker, Trials

WHOLE, LONGEST_PIECE_S = "whole recording", 2.0

_POINTS = 60
# Beyond this many, consecutive trials are averaged: an hour's covariances would fill the memory.
_MOST_TRIALS = 100
_CYCLES = 2
# Of the median density from 4 to 30 Hz. Only a filter leaves less.
_FILTERED_OUT = 1e-4


@dataclass(frozen=True, eq=False)
class Powers(Trials):
    """data: (trial, side, channel, column). The sides are the window and its control, if any.

    Side by side stand three covariances: in the band, where blinks are strong, and where muscles
    are. Each is a mean density times the band's width. The spectrum and the band's course follow.
    parts: the data of two independent sets of trials or people, if these are their difference.
    """

    parts: tuple[Array, ...] = ()


def unpacked(data: Array) -> tuple[Array, Array]:
    """Covariances (3, ..., channel, channel), and the curves (..., channel, 2 * point)."""
    return np.array(np.split(data[..., : -2 * _POINTS], 3, -1)), data[..., -2 * _POINTS :]


def mixed(matrix: Array, trials: Trials) -> Array:
    """The data of `matrix @ voltages`. Curves of power are those of each row's main channel."""
    if not isinstance(trials, Powers):
        return matrix @ trials.data
    covariances, curves = unpacked(trials.data)
    main = matrix.argmax(axis=1)
    return np.concatenate([*(matrix @ covariances @ matrix.T), curves[..., main, :]], axis=-1)


def compared(first: Powers, second: Trials, name: str) -> Powers:
    """Two conditions' windows, or two groups. A person's two averages become one trial's sides."""
    both = replace(first, event=name, n_averaged=first.n_averaged + second.n_averaged)
    parts = tuple(it.data if it.name == GROUP else it.data[:, :1] for it in (first, second))
    if len(first.data) == len(second.data) == 1:
        return replace(both, data=np.concatenate(parts, axis=1))
    return replace(both, parts=parts)


def with_pieces(recording: Loaded, config: EvokedConfig) -> Loaded:
    """With an event `WHOLE` for each epoch, or for each piece that the recording can be cut in."""
    first, last = (round(it * recording.sfreq) for it in config.window or (0, LONGEST_PIECE_S))
    starts = [np.arange(a - first, b - last, max(last - first, 1)) for a, b in recording.segments]
    onsets = recording.segments[:, 0] if recording.epoch_length else np.concatenate(starts)
    pieces = [Marker(WHOLE, float(onset)) for onset in onsets] * config.takes_whole_files
    return replace(recording, markers=(*recording.markers, *pieces))


def curve_axes(config: EvokedConfig) -> tuple[Array, Array]:
    """The frequencies of the spectrum, and the times of the course."""
    assert config.band
    ends = [*(config.window or (0, LONGEST_PIECE_S)), *(config.baseline or ())]
    hertz = np.linspace(0, max(30, 1.5 * config.band[1]), _POINTS + 1)[1:]
    return hertz, np.linspace(min(ends), max(ends), _POINTS)


def check_band(recording: Loaded, config: EvokedConfig) -> None:
    assert config.band
    (low, high), band = config.band, "The band, {:g} to {:g} Hz,".format(*config.band)
    if recording.form == "averaged":
        raise InputError("It holds averages, in which rhythms cancel. Give --band single trials.")
    bottom = max(recording.passband[0], config.highpass)
    top = min(recording.passband[1], config.lowpass or high)
    for is_beyond, cause in (
        (high > recording.sfreq / 2, f"Nyquist frequency, {recording.sfreq / 2:g} Hz"),
        (low < bottom, f"high-pass at {bottom:g} Hz"),
        (high > top, f"low-pass at {top:g} Hz"),
    ):
        if is_beyond:
            raise InputError(f"{band} reaches beyond its {cause}. Choose another band.")


def band_powers(
    config: EvokedConfig, sfreq: float, epochs: Iterable[Array], count: int, times_s: Array
) -> Array:
    """`Powers.data`, from `count` epochs (channel, time), by Welch's method.

    Window and baseline must be alike in their noise, or swapping them is no valid test. So of
    the longer one, each trial gives a stretch as long as the shorter, at a place of its own.
    """
    assert config.band
    band, spans = config.band, [config.window or (max(times_s[0], 0), times_s[-1])]
    spans += [config.baseline] if config.baseline else []
    ends = np.searchsorted(times_s, np.array(spans) + np.array([-0.5, 0.5]) / sfreq)
    length = min(stretch := np.diff(ends).min(), round(LONGEST_PIECE_S * sfreq))
    if length < (needed := max(_CYCLES / band[0], 1 / (band[1] - band[0]))) * sfreq - 1:
        short = "baseline" if np.diff(ends).argmin() else "window"
        raise InputError(
            f"The {short} is too short for {band[0]:g} to {band[1]:g} Hz: that takes {needed:.2g} "
            f"s, and its pieces last {length / sfreq:.2g} s. Lengthen it, or widen the band."
        )
    offsets = np.linspace(0, stretch - length, int(np.ceil(2 * stretch / length - 1.1)))
    starts = np.linspace(ends[:, 0], ends[:, 1] - stretch, count)
    hertz, above = np.fft.rfftfreq(length, 1 / sfreq), max(band[1], 27) + 3
    bands = band, (0.4, 4.5), (above, above + 15)
    if not (width := in_band(hertz, band).sum()):
        raise InputError("The band holds nothing but the mains' frequencies. Choose another.")
    shown_hz, shown_s = curve_axes(config)
    to_hertz = _smoother(shown_hz, hertz) * length / sfreq
    to_course = _analytic_filter(band, sfreq, times_s, shown_s)

    def side(epoch: Array, own: Array) -> Array:
        pieces = np.stack([epoch[:, at : at + length] for at in own.astype(int)], axis=1)
        found = spectra(pieces, sfreq)[1]
        columns = [band_columns(hertz, found, it).reshape(len(epoch), -1) for it in bands]
        covariances = [it @ it.T * width / max(it.shape[1] / 2, 1) for it in columns]
        return np.hstack([*covariances, np.mean(np.abs(found) ** 2, axis=1) @ to_hertz.T])

    sums: dict[np.integer, Array] = {}
    blocks = np.arange(count) * min(count, _MOST_TRIALS) // count
    for block, epoch, firsts in zip(blocks, epochs, starts, strict=True):
        referenced = epoch - epoch.mean(axis=0, dtype=float)
        course = 2 * np.abs((referenced @ to_course).view(complex)) ** 2
        sides = np.array([np.hstack([side(referenced, at + offsets), course]) for at in firsts])
        sums[block] = sums.get(block, 0) + sides / np.sum(blocks == block)
    data = np.array([*sums.values()])
    density = unpacked(data.mean(axis=(0, 1)))[1].mean(axis=0)[:_POINTS]
    usual = np.median(density[in_band(shown_hz, (4, 30))])
    for gone in shown_hz[in_band(shown_hz, band) & (density <= _FILTERED_OUT * usual)]:
        raise InputError(f"A filter has removed {gone:.3g} Hz from it. Choose another band.")
    return data


def _analytic_filter(band: tuple[float, float], sfreq: float, times_s: Array, at_s: Array) -> Array:
    """(time, 2 * point): from an epoch to the band's analytic signal at `at_s`; 0 near the ends."""
    hertz = np.fft.fftfreq(len(times_s), 1 / sfreq)
    phases = np.exp(2j * np.pi * np.outer(hertz, at_s - times_s[0])) * in_band(hertz, band)[:, None]
    matrix = np.fft.fft(phases, axis=0) / len(hertz)
    # The transform joins the epoch's ends, so the line through them is taken out first.
    slope = np.linspace(0, 1, len(hertz)) @ matrix
    matrix[[0, -1]] += [slope, -slope]
    edge = min(0.75 / (band[1] - band[0]), np.ptp(times_s) / 4)
    is_covered = (times_s[0] + edge <= at_s) & (at_s <= times_s[-1] - edge)
    return np.ascontiguousarray(matrix * is_covered).view(float)


def _smoother(wanted: Array, given: Array) -> Array:
    """(wanted, given): a triangular mean about each point, on the scale of the coarser axis."""
    width = max(wanted[1] - wanted[0], given[1] - given[0])
    weights = np.maximum(1 - np.abs(wanted[:, None] - given) / width, 0)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
