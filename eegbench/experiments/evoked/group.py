"""People as one subject, whose trials are their averages. So all that serves trials serves them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Note
from eegbench.experiments.evoked.conditions import EvokedData
from eegbench.experiments.evoked.results import GROUP
from eegbench.experiments.heads import HeadSettings, load_head
from eegbench.heads.head import Head
from eegbench.inverse.sensors import sensors_of
from eegbench.recordings.records import Trials
from eegbench.report.words import count, in_prose

# Of the lead field's mean power: little enough to leave the measured channels as they are.
_INTERPOLATION_RIDGE = 1e-3
_LARGEST_SIZE = 5.0


@dataclass(frozen=True, eq=False)
class Member:
    """What the group keeps of a recording. averages: by condition, each a single trial."""

    person: str
    averages: list[Trials]
    notes: tuple[Note, ...]


def member_of(subject: EvokedData, person: str) -> Member:
    averages = [replace(it, data=it.data.mean(axis=0)[None]) for it in subject.conditions.values()]
    return Member(person, averages, subject.notes)


def group_of(members: Sequence[Member], names: Sequence[str], settings: HeadSettings) -> EvokedData:
    """Everyone on the fullest cap and the shared times; a person's recordings are averaged first.

    names: of the conditions.
    """
    model = max((member.averages[0] for member in members), key=lambda it: len(it.cap.names))
    head = load_head(settings, model.cap)
    times_s = _shared_times([member.averages[0] for member in members])
    maps = [_to_cap(member.averages[0], head, settings) for member in members]
    people = [member.person for member in members]
    notes = []
    if len(set(people)) == 1:
        people = [member.averages[0].name for member in members]
        text = "All recordings are of one person, so the group's tests are over recordings."
        notes.append(Note(GROUP, text, "warning"))
    if moved := [
        it.averages[0].name for it, way in zip(members, maps, strict=True) if way is not None
    ]:
        text = (
            f"To be averaged, {count(len(moved), 'recording')} had missing electrodes and removed "
            f"directions filled in, through minimum-norm sources: {in_prose(moved, 6)}."
        )
        notes.append(Note(GROUP, text, "changed"))

    conditions = {}
    for index, name in enumerate(names):
        averages = [member.averages[index] for member in members]
        data = np.array([_aligned(*pair, times_s) for pair in zip(averages, maps, strict=True)])
        shares = np.equal.outer([*dict.fromkeys(people)], people) * [
            it.n_averaged for it in averages
        ]
        conditions[name] = replace(
            model,
            name=GROUP,
            event=averages[0].event,
            data=np.tensordot(shares / shares.sum(axis=1, keepdims=True), data, 1),
            numbers=np.arange(1, len(shares) + 1),
            times_s=times_s,
            sfreq=max(it.sfreq for it in averages),
            baseline=np.interp(times_s, model.times_s, model.baseline) > 0.999,
            n_averaged=sum(it.n_averaged for it in averages),
        )
    sizes = np.array([it.averages[0].data.std(axis=1).mean() for it in members])
    for at in np.flatnonzero(sizes > _LARGEST_SIZE * np.median(sizes)).tolist():
        text = (
            f"Its average is {sizes[at] / np.median(sizes):.0f} times the usual size, and may "
            "dominate the group's. Check its unit and its artefacts, or leave it out."
        )
        notes.append(Note(members[at].averages[0].name, text, "warning"))
    sensors = sensors_of(head.gain, head.grid, cap=head.cap)
    return EvokedData(GROUP, conditions, head, sensors, (*notes, *head.notes), is_group=True)


def _shared_times(averages: Sequence[Trials]) -> Array:
    """The most finely sampled recording's times, as far as all reach."""
    finest = max(averages, key=lambda it: it.sfreq)
    start = max(it.times_s[0] - 0.5 / it.sfreq for it in averages)
    stop = min(it.times_s[-1] + 0.5 / it.sfreq for it in averages)
    times_s = finest.times_s[(start <= finest.times_s) & (finest.times_s <= stop)]
    if not len(times_s):
        raise InputError("The recordings' epochs have no time in common. Leave out the odd ones.")
    return times_s


def _to_cap(average: Trials, head: Head, settings: HeadSettings) -> Array | None:
    """(group's channel, own channel), by way of minimum-norm sources; None if none is needed."""
    same = average.cap.names == head.cap.names and (
        settings.file or np.allclose(average.cap.positions_mm, head.cap.positions_mm, atol=0.1)
    )
    # A projector distorts every map, and the average reference is the only one that all share.
    if same and np.allclose(np.ptp(average.projections, axis=1), 0, atol=1e-6):
        return None
    own = head if same else load_head(settings, average.cap)
    sensors = sensors_of(own.gain, own.grid, average.basis, average.projections)
    gram = sensors.gain @ sensors.gain.T
    gram += _INTERPOLATION_RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    return head.gain @ sensors.gain.T @ np.linalg.solve(gram, sensors.matrix)


def _aligned(average: Trials, to_cap: Array | None, times_s: Array) -> Array:
    data = average.data[0] if to_cap is None else to_cap @ average.data[0]
    return np.array([np.interp(times_s, average.times_s, row) for row in data - data.mean(axis=0)])
