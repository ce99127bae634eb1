"""Whose recordings a run of `invert` uses, and in which group each person is."""

from dataclasses import replace

from eegbench.core.checksums import checksums
from eegbench.core.errors import InputError
from eegbench.core.records import Note
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.results import GROUP
from eegbench.experiments.provenance import Provenance
from eegbench.recordings import study
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.formats.bids import participants_file
from eegbench.recordings.records import RecordingFile
from eegbench.report.words import in_prose


def find_people(config: EvokedConfig, provenance: Provenance) -> dict[study.Runs, str]:
    """Each person's files, and their group of `between` if it is set."""
    files = find_recordings(config.recording, config.person, averages=True)
    files = _of_conditions(study.of_tasks(files, config.task), config, provenance)
    files, notes = study.without_repeats(files)
    provenance.notes += notes
    if len(files) > 1 and config.noise_covariance:
        raise InputError(
            f"noise_covariance: It is that of one recording, and {len(files)} were given. "
            "Leave it out, and each is whitened by its own baseline."
        )
    if config.between:
        people = _in_groups(files, config, provenance)
    else:
        people = dict.fromkeys(study.people_of(files), "")
        if groups := study.apparent_groups(list(people)):
            text = (
                f"The people of {in_prose(groups, 6)} were pooled into one group. To compare two, "
                f"give `--between {groups[0]} {groups[1]}`."
            )
            provenance.notes.append(Note(GROUP, text, "warning"))
    for clash in (it for it in people if it.name.lower() == GROUP and len(people) > 1):
        raise InputError(
            f"{clash.files[0].path} has the name of the group's results. Rename or omit it."
        )
    return people


def _of_conditions(
    files: list[RecordingFile], config: EvokedConfig, provenance: Provenance
) -> list[RecordingFile]:
    """The files that some condition takes. No condition may span tasks unasked."""
    taken = {}
    for name, condition in config.all_conditions.items():
        if not (own := [file for file in files if condition.takes(file.path)]):
            raise InputError(
                f"conditions.{name}.files: No recording matches {in_prose(condition.files)}. "
                f"There are {in_prose([file.path.name for file in files], 4)}."
            )
        if len(tasks := sorted({*map(study.task_of, own)} - {""})) > 1 and not config.task:
            raise InputError(
                f"The recordings are of the tasks {in_prose(tasks)}. Choose one, as in `--task "
                f"{tasks[0]}`, or list under the key `task` those that are to be pooled."
            )
        taken[name] = own
    files = [file for file in files if any(file in own for own in taken.values())]
    if set.intersection(*({file.person for file in own} for own in taken.values())):
        return files
    if any(len(own) > 1 for own in taken.values()) or files[0].person.startswith("sub-"):
        raise InputError(
            "conditions: Nobody has a file for every condition. Say which files are one person's "
            "with `person`, as in `--set person=folder`; or compare people with `--between`."
        )
    text = f"{in_prose(file.name for file in files)} were taken to be one person's."
    provenance.notes.append(Note("", text, "changed"))
    return [replace(file, person=files[0].name) for file in files]


def _in_groups(
    files: list[RecordingFile], config: EvokedConfig, provenance: Provenance
) -> dict[study.Runs, str]:
    assert config.between
    groups = study.groups_of(files, config.between, config.group_column)
    provenance.inputs |= checksums({*filter(None, (participants_file(it.path) for it in files))})
    first, second, neither = (
        study.people_of(file for file, group in zip(files, groups, strict=True) if group == name)
        for name in (*config.between, "")
    )
    if neither:
        text = f"In neither group, and so left out: {in_prose([it.name for it in neither], 10)}."
        provenance.notes.append(Note(GROUP, text, "changed"))
    if both := {it.person for it in first} & {it.person for it in second}:
        text = (
            f"Both groups have {in_prose(sorted(both), 4)}, who were taken to be different "
            "people. If they are the same, contrast `conditions` that are chosen by their `files`."
        )
        provenance.notes.append(Note(GROUP, text, "warning"))
    return {
        replace(it, name=f"{group}_{it.name}") if it.name in both else it: group
        for group, people in zip(config.between, (first, second), strict=True)
        for it in people
    }
