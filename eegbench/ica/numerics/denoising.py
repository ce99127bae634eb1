"""Maps from the frequencies and times at which their sources stand out."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import uniform_filter1d

from eegbench.core.records import Array, Recording
from eegbench.ica.numerics.innovations import DEGREES_OF_FREEDOM
from eegbench.recordings.filtering import windows

# How far each map moves. Further costs more of the time courses.
_SHARE = 0.5
_WINDOW_S, _BURST_S = 2.0, 0.25
_BATCH_SAMPLES = 8192


def with_denoised_maps(unmixing: Array, recording: Recording, floor: float) -> Array:
    """Move each map toward the data's covariance with its source's peaks and bursts.

    A likelihood without a term for noise biases the maps of weak sources. Noise has the least say
    at the frequencies and times at which a source is strongest.

    floor: the density of the noise that a source's Wiener filter assumes, over its own mean.
    """
    n, n_times = recording.data.shape
    length = max(round(_WINDOW_S * recording.sfreq), 2)
    samples = windows(recording.segments, length, n_times, overlap=False)

    def outputs() -> Iterator[Array]:
        for some in np.array_split(samples, min(samples.size // _BATCH_SAMPLES + 1, len(samples))):
            yield np.tensordot(unmixing, recording.data[:, some], 1).astype(np.float32)

    powers = np.sum([np.sum(np.abs(rfft(y)) ** 2, axis=1) for y in outputs()], axis=0, dtype=float)
    gains = powers / (powers + floor * powers.mean(axis=1, keepdims=True))
    gains /= np.sqrt(np.mean(gains**2 * powers, axis=1, keepdims=True) / samples.size)
    maps, burst = np.zeros((n, n)), max(round(_BURST_S * recording.sfreq), 1)
    for y in outputs():
        peaks = irfft(rfft(y) * gains[:, None].astype(np.float32), y.shape[2])
        variances = (peaks**2 + uniform_filter1d(peaks**2, burst)) / 2
        peaks *= variances / (variances + DEGREES_OF_FREEDOM)
        maps += y.reshape(n, -1) @ peaks.reshape(n, -1).T
    return np.linalg.solve(_SHARE * maps / maps.diagonal() + (1 - _SHARE) * np.eye(n), unmixing)
