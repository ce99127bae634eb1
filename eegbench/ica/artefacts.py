"""Which components go, and how much of each: ICA leaves some of the brain in every component."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter
from scipy.signal import find_peaks, istft, stft

from eegbench.core.records import Array
from eegbench.ica.labels import SURE

_WINDOW_SECONDS, _DRIFT_SECONDS = 0.5, 0.15
_MUSCLE_HZ = 15
# The brain's part is taken to reach this many times a component's power in its quiet moments.
_QUIET_QUANTILE, _BACKGROUND = 0.3, 6.0
# A heartbeat reaches from this long before its R wave to this long after it.
_BEAT_SECONDS = (-0.2, 0.4)


def choose(labels: Mapping[str, Array], kinds: Sequence[str]) -> tuple[list[int], list[int]]:
    """The components to remove, and the doubtful ones, from the arrays of `label_components`.

    No component goes for the mains: their lines are subtracted from the channels.
    """
    named = np.isin(labels["label"], [kind for kind in kinds if kind != "line"])
    sure = (labels["label_probability"] >= SURE) | (labels["label_source"] != "iclabel")
    return np.flatnonzero(named & sure).tolist(), np.flatnonzero(named & ~sure).tolist()


def artefact_in(source: Array, kind: str, pieces: Array, sfreq: float) -> Array:
    """The part of a component's time course that is artefact; 0 outside the pieces.

    For eyes and muscles it is what rises above the component's own background at each time and
    frequency, by a Wiener gain. For the heart it is the mean beat. Any other kind goes whole.
    """
    length = 4 * max(1, round(_WINDOW_SECONDS * sfreq / 4))
    # Each piece is mirrored at its ends, so that no window spans two.
    samples = np.concatenate([np.pad(np.arange(*it), length, "reflect") for it in pieces])
    inside = np.concatenate([np.pad(np.ones(b - a, bool), length) for a, b in pieces])
    course = source[samples] - np.median(source[samples])
    if kind in ("eye", "muscle"):
        # Left in, an amplifier's drift would leak into the lowest frequencies of every window.
        slow = gaussian_filter1d(course, _DRIFT_SECONDS * sfreq)
        framing = {"nperseg": length, "noverlap": 3 * length // 4}
        hertz, _, spectra = stft(course - slow, sfreq, **framing)
        power = uniform_filter(np.abs(spectra) ** 2, 3).clip(1e-100)
        gain = 1 - _BACKGROUND * np.quantile(power, _QUIET_QUANTILE, axis=1)[:, None] / power
        # Gaze and a tense muscle are steady, so no background shows below them: they go whole.
        gain[hertz >= _MUSCLE_HZ if kind == "muscle" else []] = 1
        course = istft(spectra * gain.clip(0), sfreq, **framing)[1][: len(course)]
        course += slow * (kind == "eye")
    elif kind == "heart":
        beats = heartbeats(course, sfreq)
        course = mean_beats(course, beats[inside[beats]], sfreq)
    artefact = np.zeros_like(source)
    artefact[samples[inside]] = course[inside]
    return artefact


def mean_beats(signal: Array, beats: Array, sfreq: float) -> Array:
    """The signal's mean course around the R waves `beats`, repeated at each; 0 between them."""
    around = beats[:, None] + np.arange(*(round(it * sfreq) for it in _BEAT_SECONDS))
    around = around[(around[:, 0] >= 0) & (around[:, -1] < len(signal))]
    if not len(around):
        return np.zeros_like(signal)
    mean = signal[around].mean(axis=0)
    mean -= np.linspace(mean[0], mean[-1], len(mean))
    return np.bincount(around.ravel(), np.tile(mean, len(around)), len(signal))


def heartbeats(signal: Array, sfreq: float) -> Array:
    """The samples of the R waves, whichever their sign."""
    sharp = gaussian_filter1d(signal, 0.006 * sfreq) - gaussian_filter1d(signal, 0.05 * sfreq)
    low, high = np.quantile(sharp, [0.005, 0.995])
    sign, height = (1, high) if high > -low else (-1, -low)
    return find_peaks(sign * sharp, height / 2, distance=0.4 * sfreq)[0]
