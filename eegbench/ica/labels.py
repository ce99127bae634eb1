"""What each component is: ICLabel's class, checked against the eye and heart channels."""

import numpy as np

from eegbench.core.records import Array
from eegbench.ica.measures.dipolarity import component_maps
from eegbench.recordings.filtering import joined
from eegbench.recordings.records import Prepared
from eegbench.recordings.settings import Steps

LABELS = ("brain", "muscle", "eye", "heart", "line", "channel", "other")
METHODS_SENTENCE = (
    "Components were labelled by ICLabel (Pion-Tonachini et al., 2019; weights from "
    "mne-icalabel), from average-referenced maps and the band from 1 to 100 Hz; one that closely "
    "followed an eye or heart channel was labelled after that channel."
)
CITATION = (
    "Pion-Tonachini L, Kreutz-Delgado K, Makeig S (2019). ICLabel: An automated "
    "electroencephalographic independent component classifier, dataset, and website. "
    "NeuroImage 198:181-197."
)

# Of a longer recording, this much is taken, in pieces spread over all of it.
_MOST_SECONDS, _PIECE_SECONDS = 600, 30
# Eye channels also carry brain activity, so they must agree more closely than the heart's.
_EYE_CORRELATION, _HEART_CORRELATION = 0.7, 0.5
# Beats are spikes. A loose lead carries only noise or mains, whose kurtosis is 3 or less.
_BEATING_KURTOSIS = 5.0
# An electrode on the forehead lies at least this far to the front, as a share of the radius.
_FOREHEAD = 0.75
_COURSE_SECONDS, _COURSE_POINTS = 6.0, 400


def steps_for_labels(steps: Steps) -> Steps:
    """The same samples and channels, in the band on which ICLabel was trained."""
    return steps.model_copy(update={"highpass": 1.0, "lowpass": None, "notch": Steps().notch})


def label_components(prepared: Prepared, unmixing: Array) -> dict[str, Array]:
    """Arrays with an entry for each row of `unmixing` (n_components, n_channels), at any scale.

    `prepared` is the recording after `steps_for_labels`.

    label: one of `LABELS`. Without electrode positions, it is empty unless a channel tells.
    label_probability: ICLabel's, of that label.
    label_source: `iclabel`, or the `eye channel` or `heart channel` that overruled it.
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
    probabilities = np.full((len(maps), len(LABELS)), np.nan)
    labels = np.full(len(maps), "", dtype="U7")
    if prepared.cap:
        from eegbench.ica.iclabel import class_probabilities

        placed = maps[:, prepared.placed], prepared.cap.directions
        probabilities = class_probabilities(
            *placed, sources, prepared.sfreq, segments, prepared.epoched
        )
        labels[:] = np.array(LABELS)[probabilities.argmax(axis=1)]

    with_eye, with_heart = _correlation(sources, eyes), _correlation(sources, _beating(hearts))
    is_eye = (with_eye >= _EYE_CORRELATION) & _peaks_at_the_eyes(maps, prepared)
    is_heart = (with_heart >= _HEART_CORRELATION) & (labels != "eye")
    checked = np.select([is_heart, is_eye], ["heart", "eye"], labels)
    source = np.where(checked == labels, "iclabel", np.char.add(checked, " channel"))
    own = [LABELS.index(label or "other") for label in checked]
    return {
        "label": checked,
        "label_probability": probabilities[np.arange(len(own)), own],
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
    pieces = prepared.segments
    if (total := np.diff(pieces).sum()) > (most := _MOST_SECONDS * prepared.sfreq):
        step = round(_PIECE_SECONDS * prepared.sfreq)
        pieces = np.array([(at, min(at + step, b)) for a, b in pieces for at in range(a, b, step)])
        kept = np.linspace(0, len(pieces) - 1, int(np.ceil(len(pieces) * most / total)))
        pieces = pieces[kept.astype(int)]
    segments = joined(pieces)
    weights = np.vstack([unmixing, np.eye(len(prepared.channels))[prepared.is_eye]])
    signals = np.empty((len(weights) + len(prepared.heart), segments[-1, 1]), dtype=np.float32)
    for (start, stop), (first, last) in zip(pieces, segments, strict=True):
        signals[: len(weights), first:last] = weights @ prepared.data[:, start:stop]
        if len(prepared.heart):
            signals[len(weights) :, first:last] = prepared.heart[:, start:stop]
    sources, eyes, hearts = np.split(signals, [len(unmixing), len(weights)])
    return sources, eyes, hearts, segments


def _beating(hearts: Array) -> Array:
    centred = hearts - hearts.mean(axis=1, keepdims=True, dtype=float)
    return hearts[(centred**4).mean(axis=1) > _BEATING_KURTOSIS * centred.var(axis=1) ** 2]


def _correlation(sources: Array, channels: Array) -> Array:
    if len(channels) == 0:
        return np.full(len(sources), np.nan)
    centred = channels - channels.mean(axis=1, keepdims=True)
    spreads = np.outer([row.std(dtype=float) for row in sources], centred.std(axis=1, dtype=float))
    return (np.abs(sources @ centred.T) / sources.shape[1] / np.maximum(spreads, 1e-300)).max(1)


def _peaks_at_the_eyes(maps: Array, prepared: Prepared) -> Array:
    """Through the reference, a strong rhythm reaches the eye channels too, but peaks elsewhere."""
    near = prepared.is_eye.copy()
    if prepared.cap:
        near[prepared.placed] = prepared.cap.directions[:, 1] > _FOREHEAD
    return near[np.abs(maps).argmax(axis=1)]


def _variance_percent(maps: Array, unmixing: Array, covariance: Array, scalp: Array) -> Array:
    own = covariance[np.ix_(scalp, scalp)]
    total = np.trace(own) / len(own) - own.mean()
    return 100 * maps.var(axis=1) * np.einsum("kc,kc->k", unmixing @ covariance, unmixing) / total
