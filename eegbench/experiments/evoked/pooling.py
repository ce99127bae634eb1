"""Trials of several runs or people on one cap and one clock, each recording counted once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Note
from eegbench.experiments.evoked.powers import Powers, mixed
from eegbench.experiments.heads import HeadSettings, load_head
from eegbench.inverse.sensors import sensors_of
from eegbench.recordings.records import Trials
from eegbench.report.words import count, in_prose

# Of the lead field's mean power: little enough to leave the measured channels as they are.
_INTERPOLATION_RIDGE = 1e-3
# Two averages that differ by less than this share of their size hold the same noise.
_SAME = 0.01


def aligned(parts: Sequence[Trials], settings: HeadSettings) -> tuple[list[Trials], list[Note]]:
    """All on the fullest cap and the shared times, average-referenced."""
    model = max(parts, key=lambda it: (len(it.cap.names), it.rank))
    times_s, moved, found = _shared_times(parts), [], []
    orders = [_order(part, model, settings) for part in parts]
    if not all(_removes_alike(*pair, model) for pair in zip(parts, orders, strict=True)):
        size = len(model.cap.names)
        model = replace(model, projections=np.empty((0, size)), basis=np.eye(size))
    baseline = np.interp(times_s, model.times_s, model.baseline) > 0.999
    sfreq = max(part.sfreq for part in parts)
    for part, order in zip(parts, orders, strict=True):
        if order is not None and _removes_alike(part, order, model):
            matrix = np.eye(len(order))[order]
        else:
            matrix = _to_cap(part, model, settings)
            moved.append(part.name)
        data = mixed(matrix - matrix.mean(axis=0), part)
        data = data if isinstance(part, Powers) else _resampled(data, part.times_s, times_s)
        shared = {key: getattr(model, key) for key in ("cap", "basis", "projections")}
        found.append(
            replace(part, data=data, times_s=times_s, sfreq=sfreq, baseline=baseline, **shared)
        )
    names = [*dict.fromkeys(moved)]
    text = (
        f"To be pooled, {count(len(names), 'recording')} had the fullest cap's electrodes and any "
        f"removed directions filled in, through minimum-norm sources: {in_prose(names, 6)}."
    )
    return found, [Note("", text, "changed")] * bool(names)


def averaged(trials: Trials) -> Trials:
    return replace(trials, data=trials.data.mean(axis=0)[None], numbers=trials.numbers[:1])


def pooled(name: str, runs: Sequence[Trials]) -> Trials:
    """Aligned runs as one. If any is only an average, so is the result."""
    counts, starts = [it.n_averaged for it in runs], np.cumsum([it.numbers.max() for it in runs])
    data = np.concatenate([it.data for it in runs])
    numbers = np.concatenate([it.numbers + at for it, at in zip(runs, [0, *starts], strict=False)])
    if len(data) < sum(counts) and not isinstance(runs[0], Powers):
        data = np.average([it.data.mean(axis=0) for it in runs], axis=0, weights=counts)[None]
    events = ", ".join(dict.fromkeys(event for it in runs for event in it.event.split(", ")))
    numbers, total = numbers[: len(data)], sum(counts)
    return replace(runs[0], name=name, event=events, data=data, numbers=numbers, n_averaged=total)


def repeats(
    names: Sequence[str], averages: Sequence[Array], band: object = None
) -> dict[int, Note]:
    """The averages that are a copy or a weighted mean of others, by their places in the list.

    Every recording has noise of its own, which no other can explain.
    """
    same = _SAME**2 if band else _SAME  # Noise is a smaller part of a covariance.
    columns = np.asarray(np.linalg.qr(np.array([it.ravel() for it in averages]).T, mode="r"))
    found: dict[int, Note] = {}
    for at in reversed(range(len(names))):
        if others := [it for it in range(len(names)) if it != at and it not in found]:
            weights, rest = nnls(columns[:, others], columns[:, at])
            if rest < same * np.linalg.norm(columns[:, at]) and abs(weights.sum() - 1) < _SAME:
                sources = [names[others[it]] for it in np.flatnonzero(weights > weights.max() / 20)]
                text = f"It was passed over as a copy or the mean of {in_prose(sources, 4)}."
                found[at] = Note(names[at], text, "changed")
    return found


def _shared_times(parts: Sequence[Trials]) -> Array:
    """The most finely sampled recording's times, as far as all reach."""
    finest = max(parts, key=lambda it: it.sfreq)
    start = max(it.times_s[0] - 0.5 / it.sfreq for it in parts)
    stop = min(it.times_s[-1] + 0.5 / it.sfreq for it in parts)
    times_s = finest.times_s[(start <= finest.times_s) & (finest.times_s <= stop)]
    if not len(times_s):
        raise InputError("The recordings' epochs have no time in common. Leave out the odd ones.")
    return times_s


def _resampled(data: Array, own_s: Array, times_s: Array) -> Array:
    """Interpolate the last axis linearly."""
    at = np.interp(times_s, own_s, np.arange(len(own_s)))
    before, after = np.floor(at).astype(int), np.ceil(at).astype(int)
    return data[..., before] + (at - before) * (data[..., after] - data[..., before])


def _order(part: Trials, model: Trials, settings: HeadSettings) -> list[int] | None:
    """The row of each of the model's electrodes; None if the caps differ in more than order."""
    if set(part.cap.names) != set(model.cap.names):
        return None
    order = [part.cap.names.index(name) for name in model.cap.names]
    same = np.allclose(part.cap.positions_mm[order], model.cap.positions_mm, atol=0.1)
    return order if same or settings.file else None


def _removes_alike(part: Trials, order: list[int] | None, model: Trials) -> bool:
    """Whether the same patterns, if any, were projected out of both. The reference is none."""
    own, other = (
        rows - rows.mean(axis=1, keepdims=True) for rows in (part.projections, model.projections)
    )
    if order is None:
        return np.allclose(own, 0, atol=1e-6) and np.allclose(other, 0, atol=1e-6)
    return np.allclose(own[:, order].T @ own[:, order], other.T @ other, atol=1e-6)


def _to_cap(part: Trials, model: Trials, settings: HeadSettings) -> Array:
    """(model's channel, own channel), by way of minimum-norm sources."""
    own = load_head(settings, part.cap)
    sensors = sensors_of(own.gain, own.grid, part.basis, part.projections)
    gram = sensors.gain @ sensors.gain.T
    gram += _INTERPOLATION_RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    gain = load_head(settings, model.cap).gain
    return gain @ sensors.gain.T @ np.linalg.solve(gram, sensors.matrix)
