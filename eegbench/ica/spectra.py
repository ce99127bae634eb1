"""Spectra of recordings that come in pieces, from a bounded number of windows."""

import numpy as np
from scipy import fft
from scipy.signal.windows import hann

from eegbench.core.records import Array

_MOST_SECONDS, _PIECE_SECONDS = 600, 30


def excerpt(segments: Array, sfreq: float) -> Array:
    """The segments, or of a long recording ten minutes in pieces spread over all of it."""
    if (total := np.diff(segments).sum()) <= (most := _MOST_SECONDS * sfreq):
        return segments
    step = round(_PIECE_SECONDS * sfreq)
    pieces = np.array([(at, min(at + step, b)) for a, b in segments for at in range(a, b, step)])
    kept = np.linspace(0, len(pieces) - 1, int(np.ceil(len(pieces) * most / total)))
    return pieces[kept.astype(int)]


def density(data: Array, samples: Array, sfreq: float, padding: int = 1) -> tuple[Array, Array]:
    """Frequencies, and Welch's power density (n_rows, n_frequencies) over these windows."""
    taper, size = hann(samples.shape[1], sym=False), padding * samples.shape[1]
    pieces = (row[samples] - row[samples].mean(axis=1, keepdims=True) for row in data)
    power = np.array([(np.abs(fft.rfft(it * taper, size)) ** 2).mean(axis=0) for it in pieces])
    return fft.rfftfreq(size, 1 / sfreq), 2 * power / (sfreq * taper @ taper)
