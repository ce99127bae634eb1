"""Time courses of sources."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from eegbench.core.records import Array

Waveform = Literal["evoked", "oscillation", "pink", "mixed"]

_RHYTHMS_HZ = (4.0, 30.0)
# The standard deviation of the logarithm of a rhythm's amplitude, from trial to trial.
_WAXING = 0.2
# Noise is flat below this, as after the usual high-pass.
_KNEE_HZ = 1.0


def source_courses(
    waveform: Waveform,
    n_samples: int,
    sfreq: float,
    correlation: float,
    streams: Sequence[np.random.Generator],
) -> Array:
    """(source, time), each of mean 0 and RMS 1, and every pair with exactly this correlation.

    streams: one for the part that the sources share, then one for each source.
    """
    raw = [np.ones(n_samples), *(_wave(waveform, n_samples, sfreq, rng) for rng in streams)]
    axes, triangle = np.linalg.qr(np.transpose(raw))
    _, shared, *own = np.sqrt(n_samples) * np.copysign(1, triangle.diagonal())[:, None] * axes.T
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * np.array(own)


def rhythm_courses(shape: tuple[int, int, int], rng: np.random.Generator) -> Array:
    """(trial, source, column): Fourier coefficients of rhythms that wax and wane over trials."""
    sizes = rng.lognormal(-(_WAXING**2), _WAXING, (*shape[:2], 1))
    return sizes * rng.standard_normal(shape)


def with_slope(
    n_rows: int, n_samples: int, sfreq: float, slope: float, rng: np.random.Generator
) -> Array:
    """Independent rows whose power falls as 1/f to the `slope`."""
    # Twice as long, so that the end does not lead back to the start.
    white = np.fft.rfft(rng.standard_normal((n_rows, 2 * n_samples)))
    hertz = np.maximum(np.fft.rfftfreq(2 * n_samples, 1 / sfreq), _KNEE_HZ)
    return np.fft.irfft(white * hertz ** (-slope / 2))[:, :n_samples]


def _wave(waveform: str, n_samples: int, sfreq: float, rng: np.random.Generator) -> Array:
    if waveform == "mixed":
        waveform = rng.choice(["evoked", "oscillation", "pink"])
    if waveform == "pink":
        return with_slope(1, n_samples, sfreq, 1.0, rng)[0]
    phase = rng.uniform(0, 2 * np.pi)
    if waveform == "oscillation":
        hertz = np.exp(rng.uniform(*np.log(_RHYTHMS_HZ))) * min(1, sfreq / (3 * _RHYTHMS_HZ[1]))
        return np.cos(2 * np.pi * hertz * np.arange(n_samples) / sfreq + phase)
    # Two or three deflections under a Gaussian, somewhere in the middle of the window.
    lag = (np.linspace(0, 1, n_samples) - rng.uniform(0.25, 0.75)) / rng.uniform(0.06, 0.15)
    return np.exp(-(lag**2) / 2) * np.cos(rng.uniform(1, 2.5) * lag + phase)
