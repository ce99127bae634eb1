"""A study's people, with their sessions, tasks and runs. `invert` and `rank-ica` both use it."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from eegbench.core.errors import InputError, unknown
from eegbench.core.records import Note
from eegbench.electrodes.names import listed
from eegbench.recordings.finding import labels_by
from eegbench.recordings.formats.bids import participant_groups, participants_file, sidecars
from eegbench.recordings.formats.files import files_of, start_of, stem_of
from eegbench.recordings.records import RecordingFile
from eegbench.recordings.repairs.spans import folded

_GRAND_AVERAGE = re.compile(r"(?i)^sub-(average|avg|mean|group)(?![a-z\d+])|grand[-_ ]?(av|mean)")
_RUN = re.compile(r"(?i)_run-[a-z\d]+")
# Of one recording's files, the furthest processed is taken.
_PREFERRED = (r"[-_]clean", r"[-_]epo\.", r"\.fif")


@dataclass(frozen=True)
class Runs:
    """Files that are analysed as one: a person's for `invert`, a session's for `rank-ica`."""

    name: str
    files: tuple[RecordingFile, ...]

    @property
    def person(self) -> str:
        return self.files[0].person


def task_of(file: RecordingFile) -> str:
    """The BIDS task in its name, or nothing."""
    return "".join(re.findall(r"(?i)(?:^|_)task-([a-z\d+]+)", file.path.name)[:1]).casefold()


def of_tasks(files: list[RecordingFile], tasks: Sequence[str]) -> list[RecordingFile]:
    """The files of these tasks; all if none is named."""
    wanted = [task.casefold().removeprefix("task-") for task in tasks]
    held = sorted({task_of(file) for file in files} - {""})
    for task in (task for task in wanted if task not in held):
        why = unknown("task", task, held) if held else "No file's name holds a `task-`. Remove it."
        raise InputError(f"task: {why}")
    return [file for file in files if not wanted or task_of(file) in wanted]


def without_repeats(files: list[RecordingFile]) -> tuple[list[RecordingFile], list[Note]]:
    """One file for each recording, and no grand average, as far as their names show."""
    kept, notes = [], []
    grand = [file for file in files if _GRAND_AVERAGE.search(file.path.name)]
    if len(grand) < len(files):
        files = [file for file in files if file not in grand]
        notes += [
            Note(it.name, "It was passed over as a grand average.", "changed") for it in grand
        ]
    for versions in _by(lambda file: file.origin, files):
        versions.sort(key=lambda it: [not re.search(mark, it.path.name) for mark in _PREFERRED])
        kept.append(versions[0])
        if others := [it.path.name for it in versions[1:]]:
            text = f"Other files of this recording were passed over: {listed(others)}."
            notes.append(Note(versions[0].name, text, "changed"))
    return kept, notes


def people_of(files: Iterable[RecordingFile]) -> list[Runs]:
    """A person with one file goes by that file's name."""
    return [_named(runs[0].person, runs) for runs in _by(lambda file: file.person, files)]


def sessions_of(files: list[RecordingFile], rule: str | None, person: str | None) -> list[Runs]:
    """By default, BIDS files whose names differ only in `run`. rule, person: the settings."""
    if rule is None:

        def less_run(file: RecordingFile) -> Path:
            is_bids = file.path.name.startswith("sub-")
            return file.path.with_name(_RUN.sub("", file.path.name)) if is_bids else file.path

        return [_named(_RUN.sub("", runs[0].name), runs) for runs in _by(less_run, files)]
    if rule.casefold() == "file":
        return [Runs(file.name, (file,)) for file in files]
    names = {}
    for file, label in zip(files, labels_by(files, rule, "session"), strict=True):
        is_known = person or file.person.startswith("sub-")
        names[file] = f"{file.person}_{label}" if is_known and label != file.person else label
    return [_named(names[runs[0]], runs) for runs in _by(names.get, files)]


def with_copies_as_one_person(files: list[RecordingFile]) -> list[RecordingFile]:
    """A file whose samples and sidecars repeat an earlier one's belongs to that one's person."""
    seen: dict[Hashable, list[tuple[Path, str]]] = defaultdict(list)
    people = {}
    for file in files:
        parts = [it for it in files_of(file.path) if start_of(it)]
        if samples := max(parts, key=os.path.getsize, default=None):
            tables = (start_of(it, 1 << 20) for it in sidecars(file.path))
            alike = seen[samples.stat().st_size, *tables]
            for _, owner in (it for it in alike if filecmp.cmp(it[0], samples, shallow=False)):
                people[file.person] = owner
            alike.append((samples, people.get(file.person, file.person)))
    return [replace(file, person=people.get(file.person, file.person)) for file in files]


def groups_of(
    files: Sequence[RecordingFile], names: Sequence[str], column: str | None
) -> list[str]:
    """Which of `names` each file is in, if any: by its folders, or else by participants.tsv."""
    spelled = {folded(name.rstrip("/\\")): name for name in names}

    def first_named(values: Iterable[str]) -> str:
        return next(filter(None, (spelled.get(folded(value)) for value in values)), "")

    by_folder = [first_named(reversed(file.origin.parent.parts)) for file in files]
    if not column and set(names) <= set(by_folder):
        return by_folder
    stated = _stated_groups(files, column or "group")
    by_table = [first_named([value]) for value in stated]
    for name in (name for name in names if name not in by_table):
        name = next((it for it in names if it not in by_table + by_folder), name)
        held = sorted(set(stated) - {""}) or sorted(set(_top_folders(files)) - {""})
        raise InputError(
            f"between: No recording is in a group {name!r}. Give two folders' names, or two "
            f"values of `{column or 'group'}` in participants.tsv. "
            + f"There are {listed(held)}."
            * bool(held)
        )
    return by_table


def apparent_groups(people: Sequence[Runs]) -> list[str]:
    """The folders, or the groups in participants.tsv, into which the people fall, if several."""
    files = [person.files[0] for person in people]
    try:
        stated = _stated_groups(files, "group")
    except InputError:  # Nobody asked for groups, so the table need not hold any.
        stated = []
    for labels in (stated, _top_folders(files)):
        sizes = Counter(filter(None, labels))
        if len(sizes) > 1 and max(sizes.values()) > 1:
            return list(sizes)
    return []


def _stated_groups(files: Sequence[RecordingFile], column: str) -> list[str]:
    paths = [participants_file(file.path) or participants_file(file.origin) for file in files]
    tables = {path: participant_groups(path, column) for path in set(paths) if path}
    groups = []
    for file, path in zip(files, paths, strict=True):
        labels = re.sub(r" \(\d+\)$", "", file.person), stem_of(file.path), file.origin.name
        keys = [folded(label).removeprefix("sub-") for label in labels]
        groups.append(next((tables[path][it] for it in keys if path and it in tables[path]), ""))
    return groups


def _top_folders(files: Sequence[RecordingFile]) -> list[str]:
    """Each file's first folder below those that all share."""
    shared = os.path.commonpath([file.origin.parent for file in files])
    return ["".join(file.origin.parent.relative_to(shared).parts[:1]) for file in files]


def _named(name: str, files: Sequence[RecordingFile]) -> Runs:
    return Runs(name if len(files) > 1 else files[0].name, tuple(files))


def _by(
    key: Callable[[RecordingFile], Hashable], files: Iterable[RecordingFile]
) -> list[list[RecordingFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())
