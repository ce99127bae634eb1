"""From a file to the trials of each condition: pooled, cleaned, contrasted, and with their head."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from eegbench.core.checksums import checksums
from eegbench.core.errors import InputError, unknown
from eegbench.core.records import Array, Note
from eegbench.electrodes.names import listed, parse_labels
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.heads import load_head
from eegbench.heads.head import Head
from eegbench.ica.cleaning import find_ica, read_removal
from eegbench.inverse.sensors import Sensors, sensors_of
from eegbench.recordings.epochs import cut_conditions
from eegbench.recordings.load import load
from eegbench.recordings.records import Loaded, RecordingFile, Trials
from eegbench.report.words import count

_SHOWN_AFTER_S = 0.2
_FEWEST_TO_COMPARE = 5


@dataclass(frozen=True, eq=False)
class EvokedData:
    """One recording, or the group, whose trials are its people's averages.

    conditions: by name, the one that the report is about first. They share cap and times.
    sensors: not yet whitened.
    """

    name: str
    conditions: dict[str, Trials]
    head: Head
    sensors: Sensors
    notes: tuple[Note, ...] = ()
    is_group: bool = False

    @property
    def lead(self) -> Trials:
        return next(iter(self.conditions.values()))


def read_subject(file: RecordingFile, config: EvokedConfig) -> EvokedData:
    loaded = load(file, config, eyes=False)
    if loaded.cap is None and config.head.file and ".fif" in config.head.file.suffixes:
        loaded = load(
            file, config.model_copy(update={"montage": str(config.head.file)}), eyes=False
        )
    cut = cut_conditions(
        loaded,
        config,
        config.events_by_condition,
        config.span_s,
        config.baseline,
        _SHOWN_AFTER_S,
    )
    cut = {name or trials.event: trials for name, trials in cut.items()}
    if config.ica:
        cut = _without_components(cut, loaded, find_ica(config.ica, file.name))
    if factor := config.outliers:
        cut = {name: without_outliers(it, factor, config.span_s) for name, it in cut.items()}
    notes = dict.fromkeys(note for trials in cut.values() for note in trials.notes)
    conditions = {}
    if config.contrast:
        name = "-".join(config.contrast)
        conditions[name] = difference(cut[config.contrast[0]], cut[config.contrast[1]], name)
    if config.conditions or not config.contrast:
        conditions |= {name: cut[name] for name in config.conditions or cut}
    lead = next(iter(conditions.values()))
    head = load_head(config.head, lead.cap)
    sensors = sensors_of(head.gain, head.grid, lead.basis, lead.projections, head.cap)
    return EvokedData(file.name, conditions, head, sensors, (*notes, *head.notes))


def without_outliers(trials: Trials, factor: float, span_s: tuple[float, float] | None) -> Trials:
    """Leave out the trials that stray `factor` times as far from the median trial as is usual.

    A trial is judged by its worst channel, and only at the samples that enter the result.
    """
    if len(trials.data) < _FEWEST_TO_COMPARE:
        return trials
    judged = trials.baseline | samples_of(trials.times_s, span_s)
    data = trials.data[..., judged]
    data = data - np.median(data, axis=1, keepdims=True)
    strays = np.abs(data - np.median(data, axis=0)).max(axis=2)
    worst = strays.max(axis=1)
    # Trials that differ by no more than a file's rounding have no outliers.
    usual = max(np.median(worst), 1e-4 * np.abs(data).max())
    if not (odd := worst > factor * usual).any():
        return trials
    names = trials.cap.names
    which = [
        f"trial {trials.numbers[at]} ({worst[at]:.0f} µV at {names[strays[at].argmax()]})"
        for at in np.flatnonzero(odd)
    ]
    text = (
        f"Of {count(len(odd), 'trial')} of {trials.event!r}, {odd.sum()} left out as outlying, "
        f"where {usual:.0f} µV is usual: {listed(which, 20)}. `outliers: null` keeps them."
    )
    return replace(
        trials,
        data=trials.data[~odd],
        numbers=trials.numbers[~odd],
        n_averaged=int(np.sum(~odd)),
        notes=(*trials.notes, Note(trials.name, text, "changed")),
    )


def difference(first: Trials, second: Trials, name: str) -> Trials:
    """The first less the second, as trials whose mean and standard error are the difference's.

    These are the jackknife's pseudo-values, so each condition keeps its own noise and count.
    """
    mean = first.data.mean(axis=0) - second.data.mean(axis=0)
    data, total = mean[None], len(first.data) + len(second.data)
    if min(len(first.data), len(second.data)) > 1:
        parts = []
        for sign, trials in ((1, first.data), (-1, second.data)):
            scale = np.sqrt(total * (total - 1) / (len(trials) * (len(trials) - 1)))
            parts.append(mean + sign * scale * (trials - trials.mean(axis=0)))
        data = np.concatenate(parts)
    numbers = np.r_[2 * first.numbers - 1, 2 * second.numbers][: len(data)]
    n_averaged = first.n_averaged + second.n_averaged
    return replace(first, event=name, data=data, numbers=numbers, n_averaged=n_averaged)


def samples_of(times_s: Array, span_s: tuple[float, float] | None) -> Array:
    """The mask from the sample nearest the span's start to that nearest its stop, or of all."""
    first, last = (np.abs(times_s - time).argmin() for time in span_s or times_s[[0, -1]])
    indices = np.arange(len(times_s))
    return (first <= indices) & (indices <= last)


def read_covariance(path: Path, channels: tuple[str, ...]) -> Array:
    """An MNE covariance over `channels`, in µV²."""
    import mne

    try:
        stored = mne.read_cov(path, verbose="error")
    except Exception as error:  # MNE's readers raise errors of many types on a wrong file.
        raise InputError(
            f"noise_covariance: {path} cannot be read as an MNE covariance ({error}). "
            "Give a file from mne.write_cov."
        ) from None
    names = stored.ch_names
    by_key = {label.key: row for row, label in enumerate(parse_labels(names))}
    rows = []
    for name, label in zip(channels, parse_labels(channels), strict=True):
        if name not in names and label.key not in by_key:
            raise unknown(f"channel of {path.name}", name, names)
        rows.append(names.index(name) if name in names else by_key[label.key])
    matrix = 1e12 * (np.diag(stored.data) if stored["diag"] else stored.data)[np.ix_(rows, rows)]
    if not (np.isfinite(matrix).all() and matrix.trace() > 0):
        raise InputError(f"noise_covariance: {path} is zero or NaN on these channels.")
    return matrix


def _without_components(cut: dict[str, Trials], loaded: Loaded, path: Path) -> dict[str, Trials]:
    """Project out the components' maps; `projections` then takes them from the lead field too."""
    removal, first = read_removal(path, loaded), next(iter(cut.values()))
    patterns = removal.patterns[:, loaded.placed]
    removed = np.vstack([first.projections, patterns, np.ones(len(loaded.placed))])
    removed /= np.linalg.norm(removed, axis=1, keepdims=True) + 1e-300
    projector = np.eye(len(loaded.placed)) - np.linalg.pinv(removed, rtol=1e-6) @ removed
    notes, inputs = (*first.notes, *removal.notes), first.checksums | checksums([path])
    return {
        name: replace(
            it, data=projector @ it.data, projections=removed, notes=notes, checksums=inputs
        )
        for name, it in cut.items()
    }
