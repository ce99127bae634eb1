"""The noise of a case: drawn with a covariance and a spectrum, or cut from a recording.

Both kinds give an `instant` (channel,) or a `stretch` (channel, time), average-referenced.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.electrodes.names import rows_of
from eegbench.inverse.noise import shrunk
from eegbench.recordings.records import Prepared
from eegbench.simulation.courses import with_slope

NoiseColour = Literal["white", "correlated", "brain"]

_CORRELATION_MM = 60.0
_SENSOR_SHARE = 0.1
# A recording may lack some directions, in which whitening would divide by zero.
_LEAST_WHITE = 0.02


@dataclass(frozen=True, eq=False)
class Coloured:
    """covariance: (channel, channel), with a mean variance of 1. slope: the spectrum's default."""

    covariance: Array
    slope: float

    def instant(self, rng: np.random.Generator) -> Array:
        return self._mixed(rng.standard_normal(len(self.covariance)))

    def stretch(
        self, n_samples: int, sfreq: float, slope: float | None, rng: np.random.Generator
    ) -> Array:
        slope = self.slope if slope is None else slope
        return self._mixed(with_slope(len(self.covariance), n_samples, sfreq, slope, rng))

    def _mixed(self, independent: Array) -> Array:
        noise = self._root @ independent
        return noise - noise.mean(axis=0)

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(self.covariance)


@dataclass(frozen=True, eq=False)
class Recorded:
    """data: (channel, time), high-passed, of which only `segments` (n, 2) are drawn from."""

    name: str
    data: Array
    sfreq: float
    segments: Array

    @cached_property
    def covariance(self) -> Array:
        return shrunk(self.data @ self.data.T, _LEAST_WHITE)

    def instant(self, rng: np.random.Generator) -> Array:
        return self.stretch(1, self.sfreq, None, rng)[:, 0]

    def stretch(
        self, n_samples: int, sfreq: float, slope: float | None, rng: np.random.Generator
    ) -> Array:
        """From a random place, resampled to `sfreq`. The spectrum is the recording's own."""
        speed = Fraction(self.sfreq / sfreq).limit_denominator(1000)
        length = math.ceil(n_samples * speed)
        room = np.maximum(np.diff(self.segments).ravel() - length + 1, 0)
        if not room.any():
            raise InputError(
                f"noise: A case and its baseline last {n_samples / sfreq:g} s, and one half of "
                f"{self.name} has no unbroken stretch that long. Shorten `time`, or give a longer "
                "recording."
            )
        segment = rng.choice(len(room), p=room / room.sum())
        start = self.segments[segment, 0] + rng.integers(room[segment])
        cut = self.data[:, start : start + length].astype(float)
        if speed != 1:
            from scipy.signal import resample_poly

            cut = resample_poly(cut, speed.denominator, speed.numerator, axis=1, padtype="line")
        return cut[:, :n_samples]


NoiseSource = Coloured | Recorded


def coloured_noise(colour: NoiseColour, electrodes_mm: Array, lead_field: Array) -> Coloured:
    """`correlated` falls by 1/e every 60 mm between electrodes, and `brain` comes from independent
    currents at every source point. In both, a tenth of the power is white across the channels.
    """
    if colour == "white":
        return Coloured(np.eye(len(electrodes_mm)), 0.0)
    if colour == "correlated":
        apart = np.linalg.norm(electrodes_mm[:, None] - electrodes_mm, axis=2)
        shape = np.exp(-apart / _CORRELATION_MM)
    else:
        gain = lead_field.reshape(len(lead_field), -1)
        shape = gain @ gain.T
    return Coloured(shrunk(shape, _SENSOR_SHARE), 1.0)


def load_noise(path: Path) -> Prepared:
    from eegbench.recordings.finding import find_recordings
    from eegbench.recordings.load import load
    from eegbench.recordings.preprocess import preprocess
    from eegbench.recordings.settings import Loading, Steps

    if len(files := find_recordings([path])) > 1:
        raise InputError(f"noise: {path} holds {len(files)} recordings. Give one.")
    return preprocess(load(files[0], Loading(), eyes=False), Steps())


def recorded_noise(name: str, found: Prepared, channels: Sequence[str], *, late: bool) -> Recorded:
    """A recording's first half or its `late` one, so that scored and held-out cases share none."""
    try:
        data = found.data[rows_of(channels, found.channels, f"usable channel of {name}")]
    except InputError as error:
        advice = "Leave out `montage` and `channels` to use its own."
        raise InputError(f"noise: {error} {advice}") from None
    middle = data.shape[1] // 2
    segments = found.segments.clip(middle, None) if late else found.segments.clip(0, middle)
    return Recorded(name, data - data.mean(axis=0), found.sfreq, segments)


def noise_scale(noise: Array, signal: Array, snr: float, used: Array) -> float:
    """The factor on `noise` that makes signal RMS over noise RMS `snr`.

    The ratio holds over the `used` channels (a mask), referenced to their own average.
    """
    return float(np.sqrt(signal[used].var(axis=0).mean() / noise[used].var(axis=0).mean()) / snr)
