"""What each component is: ICLabel's class, checked against the signals themselves."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from eegbench.core.records import Array
from eegbench.ica import iclabel
from eegbench.ica.measures.dipolarity import component_maps
from eegbench.ica.spectra import density, excerpt
from eegbench.recordings.filtering import joined, windows
from eegbench.recordings.records import Prepared
from eegbench.recordings.settings import Steps

LABELS = ("brain", "muscle", "eye", "heart", "line", "channel", "other")
METHODS_SENTENCE = (
    "Components were labelled by ICLabel (Pion-Tonachini et al., 2019; weights from "
    "mne-icalabel), from average-referenced maps and the band from 1 to 100 Hz; one that closely "
    "followed an eye or heart channel, swung with the blinks, or had a rising spectrum was "
    "labelled eye, heart or muscle accordingly."
)
CITATION = (
    "Pion-Tonachini L, Kreutz-Delgado K, Makeig S (2019). ICLabel: An automated "
    "electroencephalographic independent component classifier, dataset, and website. "
    "NeuroImage 198:181-197."
)

# ICLabel's word alone is good evidence from this probability on.
SURE = 0.8

# Eye channels also carry brain activity, so they must agree more closely than the heart's.
_EYE_CORRELATION, _HEART_CORRELATION = 0.7, 0.5
# Beats are spikes. A loose lead carries only noise or mains, whose kurtosis is 3 or less.
_BEATING_KURTOSIS = 5.0
# An electrode on the forehead lies at least this far to the front, as a share of the radius.
_FOREHEAD = 0.75
# In standard deviations of the background: a blink, and a component's size during blinks.
_BLINK_SIZE, _SWING = 4.0, 3.0
_OVER_OTHER_TIMES = 2.0  # Bursts that meet blinks by chance are as large between them.
_BLINK_MICROVOLTS = 50.0
# The eyes lie outside the skull, so their field falls steeply: away from them, its standard
# deviation is below this share of its peak. A frontal slow wave of the brain's is broader.
_BLINK_SPREAD = 0.25
# The density from 20 to 45 Hz over that from 2 to 12 Hz. The brain's is far below 1.
_RISING = 2.0
_SURELY_BRAIN = 0.99
_COURSE_SECONDS, _COURSE_POINTS = 6.0, 400


def steps_for_labels(steps: Steps) -> Steps:
    """The same samples and channels, in the band on which ICLabel was trained."""
    return steps.model_copy(update={"highpass": 1.0, "lowpass": None, "notch": Steps().notch})


def label_components(prepared: Prepared, unmixing: Array) -> dict[str, Array]:
    """Arrays with an entry for each row of `unmixing` (n_components, n_channels), at any scale.

    `prepared` is the recording after `steps_for_labels`.

    label: one of `LABELS`. Without electrode positions, it is empty unless a channel tells.
    label_probability: ICLabel's, of that label.
    label_source: `iclabel`, or the check that overruled it or settled its doubt: `eye channel`,
        `heart channel`, `blinks` or `spectrum`.
    variance_percent: its share of the variance of the scalp channels, average-referenced.
    eye_correlation, heart_correlation: the largest magnitude, or NaN without such a channel.
    """
    basis, scalp = prepared.basis, ~prepared.is_eye
    covariance = prepared.covariance
    maps = component_maps(unmixing @ basis.T, basis @ covariance @ basis.T).T @ basis
    maps -= maps[:, prepared.placed if prepared.cap else scalp].mean(axis=1, keepdims=True)
    # ICLabel reads a component's size from its spectrum, and knows it at EEGLAB's scale.
    sizes = np.sqrt((maps[:, prepared.placed if prepared.cap else scalp] ** 2).mean(axis=1))
    sizes = np.maximum(sizes, 1e-12 * np.abs(maps).max(axis=1) + 1e-300)[:, None]
    maps, unmixing = maps / sizes, unmixing * sizes

    sources, eyes, hearts, segments = _excerpt(prepared, unmixing)
    near = near_the_eyes(prepared)
    probabilities = np.full((len(maps), len(LABELS)), np.nan)
    labels = np.full(len(maps), "", dtype="U7")
    if prepared.cap:
        placed = maps[:, prepared.placed], prepared.cap.directions
        probabilities = iclabel.class_probabilities(
            *placed, sources, prepared.sfreq, segments, prepared.epoched
        )
        labels[:] = np.array(LABELS)[probabilities.argmax(axis=1)]

    with_eye, with_heart = _correlation(sources, eyes), _correlation(sources, beating(hearts))
    swings = _swings_in_blinks(sources, maps, near, prepared.sfreq)
    rises = _rise(sources, segments, prepared.sfreq) >= _RISING
    maybe = probabilities[:, 0] < _SURELY_BRAIN
    checks = {
        "heart channel": ("heart", (with_heart >= _HEART_CORRELATION) & (labels != "eye")),
        "eye channel": ("eye", (with_eye >= _EYE_CORRELATION) & near[np.abs(maps).argmax(axis=1)]),
        "spectrum": ("muscle", rises & maybe & (labels != "heart")),
        "blinks": ("eye", swings & maybe),
    }
    kinds, passed = zip(*checks.values(), strict=True)
    checked = np.select(passed, kinds, labels)
    own = probabilities[np.arange(len(maps)), [LABELS.index(it or "other") for it in checked]]
    source = np.where(own >= SURE, "iclabel", np.select(passed, list(checks), "iclabel"))
    return {
        "label": checked,
        "label_probability": own,
        "label_source": np.where(checked == "", "", source),
        "variance_percent": _variance_percent(maps[:, scalp], unmixing, covariance, scalp),
        "eye_correlation": with_eye,
        "heart_correlation": with_heart,
    }


def time_courses(prepared: Prepared, unmixing: Array) -> tuple[Array, float]:
    """A stretch of every component, (n_components, n_points), and its length in seconds.

    It lies around the eyes' or else the scalp's ninth decile of power, so that it shows an
    ordinary blink rather than a quiet spell or the worst artefact.
    """
    length = min(round(_COURSE_SECONDS * prepared.sfreq), prepared.data.shape[1])
    watched = prepared.is_eye if prepared.is_eye.any() else ~prepared.is_eye
    starts = np.linspace(0, prepared.data.shape[1] - length, 100).astype(int)
    power = [prepared.data[watched, start : start + length].var(axis=1).sum() for start in starts]
    start = starts[np.argsort(power)[90]]
    courses = unmixing @ prepared.data[:, start : start + length]
    if (step := 2 * length // _COURSE_POINTS) > 2:
        # The extremes of each step, since plain decimation would hide spikes and muscle.
        steps = courses[:, : length - length % step].reshape(len(courses), -1, step)
        courses = np.stack([steps.min(axis=2), steps.max(axis=2)], 2).reshape(len(courses), -1)
    return courses.astype(np.float32), length / prepared.sfreq


def _excerpt(prepared: Prepared, unmixing: Array) -> tuple[Array, Array, Array, Array]:
    """Sources, eye channels and heart channels, and the segments that they are in."""
    pieces = excerpt(prepared.segments, prepared.sfreq)
    segments = joined(pieces)
    weights = np.vstack([unmixing, np.eye(len(prepared.channels))[prepared.is_eye]])
    signals = np.empty((len(weights) + len(prepared.heart), segments[-1, 1]), dtype=np.float32)
    for (start, stop), (first, last) in zip(pieces, segments, strict=True):
        signals[: len(weights), first:last] = weights @ prepared.data[:, start:stop]
        if len(prepared.heart):
            signals[len(weights) :, first:last] = prepared.heart[:, start:stop]
    sources, eyes, hearts = np.split(signals, [len(unmixing), len(weights)])
    return sources, eyes, hearts, segments


def beating(hearts: Array) -> Array:
    """The ECG channels that show beats."""
    centred = hearts - hearts.mean(axis=1, keepdims=True, dtype=float)
    return hearts[(centred**4).mean(axis=1) > _BEATING_KURTOSIS * centred.var(axis=1) ** 2]


def _correlation(sources: Array, channels: Array) -> Array:
    if len(channels) == 0:
        return np.full(len(sources), np.nan)
    centred = channels - channels.mean(axis=1, keepdims=True)
    spreads = np.outer([row.std(dtype=float) for row in sources], centred.std(axis=1, dtype=float))
    return (np.abs(sources @ centred.T) / sources.shape[1] / np.maximum(spreads, 1e-300)).max(1)


def near_the_eyes(prepared: Prepared) -> Array:
    """Which channels blinks peak at. Through the reference, rhythms reach them too."""
    near = prepared.is_eye.copy()
    if prepared.cap:
        near[prepared.placed] = prepared.cap.directions[:, 1] > _FOREHEAD
    return near


def _swings_in_blinks(sources: Array, maps: Array, near: Array, sfreq: float) -> Array:
    """Which sources are large while a large, slow wave is confined to the eyes."""
    if near.all() or not near.any():
        return np.zeros(len(sources), bool)
    slow = gaussian_filter1d(sources, 0.02 * sfreq)[:, :: max(1, int(sfreq / 25))]
    channels = maps.T @ slow
    frontal = np.abs(channels[near] - channels[~near].mean(axis=0))
    least = np.maximum(_BLINK_SIZE * np.median(frontal, axis=1) / 0.6745, _BLINK_MICROVOLTS)
    steep = _BLINK_SPREAD * frontal > channels[~near].std(axis=0)
    blinking = (steep & (frontal > least[:, None])).any(axis=0)
    if blinking.mean() < 0.002:
        return np.zeros(len(sources), bool)
    during, between = (np.sqrt((slow[:, it] ** 2).mean(axis=1)) for it in (blinking, ~blinking))
    background = np.median(np.abs(slow), axis=1) / 0.6745
    return (during > _SWING * background) & (during > _OVER_OTHER_TIMES * between)


def _rise(sources: Array, segments: Array, sfreq: float) -> Array:
    """Medians, so that neither the mains nor a rhythm counts."""
    hertz, power = density(sources, windows(segments, round(sfreq), 200), sfreq)
    slow, fast = (power[:, (low <= hertz) & (hertz <= high)] for low, high in ((2, 12), (20, 45)))
    if not (slow.size and fast.size):
        return np.zeros(len(sources))
    return np.median(fast, axis=1) / (np.median(slow, axis=1) + 1e-30)


def _variance_percent(maps: Array, unmixing: Array, covariance: Array, scalp: Array) -> Array:
    own = covariance[np.ix_(scalp, scalp)]
    total = np.trace(own) / len(own) - own.mean()
    return 100 * maps.var(axis=1) * np.einsum("kc,kc->k", unmixing @ covariance, unmixing) / total
