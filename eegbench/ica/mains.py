"""Find the lines of the mains in a recording, and subtract those narrow bands alone."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.signal.windows import dpss, hann

from eegbench.core.records import Array
from eegbench.ica.spectra import density
from eegbench.recordings.filtering import windows

_WINDOW_SECONDS, _MOST_WINDOWS = 8, 60
_MOST_HARMONICS = 20
_TOLERANCE_HZ, _LEAST_REACH_HZ = 0.3, 0.4
_LOWEST_MAINS_HZ = 25
_LOCKED = 0.25
_NOTCH_HZ = (2, 5)  # So far from its centre, a notch filter has let the EEG through again.


class Line(NamedTuple):
    """A band from `hertz - reach` to `hertz + reach`."""

    hertz: float
    reach: float


def find_lines(data: Array, segments: Array, sfreq: float) -> list[Line]:
    """The harmonics of 50 and 60 Hz that stand out in any channel, each as wide as it drifts."""
    samples = windows(segments, round(_WINDOW_SECONDS * sfreq), _MOST_WINDOWS)
    hertz, power = density(data, samples, sfreq, padding=2)
    resolution = sfreq / samples.shape[1]
    lines: list[Line] = []
    # Chance raises a mean of few windows further.
    needed = 1 + 8 / len(samples) ** 0.5 + 12 / len(samples)
    for nominal in (50.0, 60.0):
        locked = cache(partial(_locked_harmonics, data, segments, sfreq, nominal))
        for harmonic in range(1, _MOST_HARMONICS + 1):
            centre = abs((harmonic * nominal + sfreq / 2) % sfreq - sfreq / 2)
            offset, drift = hertz - centre, min(harmonic * _TOLERANCE_HZ, 1.5)
            near = np.abs(offset) <= drift + resolution / 2
            ratio = power[:, near] / _floor(power, offset, drift + 2 * resolution)[:, None]
            # An alias may fall on a rhythm of the brain, which does not keep the mains' phase.
            sure = harmonic * nominal < sfreq / 2 or (harmonic == 1 and centre > _LOWEST_MAINS_HZ)
            if ratio.max() < needed or not (sure or harmonic in locked()):
                continue
            own = ratio[ratio.max(axis=1).argmax()]
            low, high = hertz[near][own >= max(needed, own.max() / 1000)][[0, -1]]
            # Short windows blur a line, and a band that is too wide would cost the EEG beside it.
            least = _LEAST_REACH_HZ / (2 - sure) if resolution < _LEAST_REACH_HZ else 0.0
            line = Line((low + high) / 2, max((high - low) / 2 - 2 * resolution, least))
            if all(abs(line.hertz - it.hertz) > it.reach + resolution for it in lines):
                lines.append(line)
    return lines


def line_power(data: Array, segments: Array, sfreq: float, lines: Sequence[Line]) -> float:
    """The power in the lines above the spectrum beside them, as a mean over the channels."""
    samples = windows(segments, round(_WINDOW_SECONDS * sfreq), _MOST_WINDOWS)
    (hertz, power), total = density(data, samples, sfreq), 0.0
    for line in lines:
        offset, reach = hertz - line.hertz, line.reach + 2 * hertz[1] + _TOLERANCE_HZ
        excess = power[:, np.abs(offset) <= reach] - _floor(power, offset, reach)[:, None]
        total += hertz[1] * excess.mean(axis=0).clip(0).sum()
    return total


def remove_mains(
    data: Array, pieces: Array, sfreq: float, lines: Sequence[Line] | None = None
) -> None:
    """Take the lines, by default those found, from each piece of (n_channels, n_times), in place.

    In overlapping windows, each line is fitted by a sinusoid whose amplitude and phase vary as
    Slepian sequences do. Unlike a notch filter, this does not ring at the ends of an epoch.
    """
    lines = find_lines(data, pieces, sfreq) if lines is None else lines
    for first, last in pieces if lines else ():
        n_times = last - first
        if (length := min(round(_WINDOW_SECONDS * sfreq), n_times)) < sfreq / 8:
            continue
        fit, basis = _sinusoids(tuple(lines), length, sfreq)
        # Each window's estimate fades into the next.
        starts = sorted({*range(0, n_times - length, length // 2), n_times - length})
        taper, weight = hann(length + 2)[1:-1], np.zeros(n_times)
        for start in starts:
            weight[start : start + length] += taper
        piece = data[:, first:last]
        amplitudes = [piece[:, start : start + length] @ fit for start in starts]
        for start, own in zip(starts, amplitudes, strict=True):
            part = slice(start, start + length)
            piece[:, part] -= own @ basis * (taper / weight[part])


@lru_cache(2)
def _sinusoids(lines: tuple[Line, ...], length: int, sfreq: float) -> tuple[Array, Array]:
    """The least-squares fit (length, n_waves), and the waves (n_waves, length)."""
    waves = []
    for line in lines:
        cycles = max(line.reach * length / sfreq, 0.01)
        carrier = np.exp(2j * np.pi * line.hertz * np.arange(length) / sfreq)
        own = dpss(length, cycles, int(2 * cycles) + 2) * carrier
        waves += [*own.real, *own.imag]
    # Offset and drift are fitted too, so that they do not leak into the lines, but they stay.
    drift = np.polynomial.legendre.legvander(np.linspace(-1, 1, length), 3).T / length**0.5
    return np.linalg.pinv(np.vstack([waves, drift]), rtol=1e-4)[:, : len(waves)], np.array(waves)


def _floor(power: Array, offset: Array, gap: float) -> Array:
    """The highest level on either side of a line, next to it and some way off.

    So neither a filter's edge is a line, nor what is left at the bottom of a notch.
    """
    limits = ((gap, 2 * gap + 0.5), (gap + _NOTCH_HZ[0], gap + _NOTCH_HZ[1]))
    sides = [(near < side) & (side <= far) for near, far in limits for side in (offset, -offset)]
    levels = [np.median(power[:, side], axis=1) for side in sides if side.any()]
    # Where a low-pass has left next to nothing, a line matters to nobody.
    return np.max([*levels, 1e-6 * np.median(power[:, 1:6], axis=1) + 1e-300], axis=0)


def _locked_harmonics(data: Array, segments: Array, sfreq: float, nominal: float) -> Array:
    """The multiples of the mains' frequency at which some channel follows their phase."""
    samples, harmonics = windows(segments, round(sfreq / 2), 400), np.arange(_MOST_HARMONICS) + 1
    phase = 2j * np.pi * nominal * np.arange(samples.shape[1]) / sfreq
    waves = np.exp(np.outer(phase, harmonics)) * hann(len(phase))[:, None]
    waves -= waves.mean(axis=0)
    parts = np.array([row[samples] @ waves.view(float) for row in data]).view(complex)
    clock = np.angle(np.linalg.svd(parts[..., 0], full_matrices=False)[2][0])
    shared = np.abs((parts * np.exp(-1j * np.outer(clock, harmonics))).sum(axis=1)) ** 2
    chance = (_LOCKED * len(clock) + 15) * (np.abs(parts) ** 2).sum(axis=1)
    return harmonics[1:][(shared > chance).any(axis=0)[1:]]
