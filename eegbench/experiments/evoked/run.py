"""Locate the sources of evoked responses: in each recording and condition, and in the group."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from eegbench.core.checksums import checksums
from eegbench.core.errors import InputError
from eegbench.core.seeds import derive_seed
from eegbench.engine.run import Run
from eegbench.experiments.calls import in_order
from eegbench.experiments.config import Chosen, blind_methods
from eegbench.experiments.evoked.analysis import Analysis, AnalysisPlan, analyse
from eegbench.experiments.evoked.conditions import EvokedData, read_subject
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.group import Member, group_of, member_of
from eegbench.experiments.evoked.response import Moment, largest_peak, power_peaks
from eegbench.experiments.evoked.results import GROUP, write_table
from eegbench.experiments.provenance import Failure, Provenance
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.records import RecordingFile

Result = TypeVar("Result")

_RECORDINGS_AT_ONCE = 3
_LISTED_PEAKS = 5


def run(config: EvokedConfig, run: Run, folder: Path) -> Provenance:
    methods, files = _methods(config), _files(config)
    provenance = Provenance(
        seeds={entry.label: derive_seed(config.seed, entry.method.name) for entry in methods},
    )
    lead, members = _lead(config, run, files, provenance)
    moment = _moment(config, lead, folder)
    plan = AnalysisPlan(
        run, config, methods, moment, folder, (lead.name, next(iter(lead.conditions)))
    )
    analyses = _analyse(plan, lead)
    answering = [next(iter(it.tables["locations"].get("method", [])), None) for it in analyses]

    def analyse_member(file: RecordingFile) -> list[Analysis]:
        subject = read_subject(file, config)
        named = dict(zip(lead.conditions, subject.conditions.values(), strict=True))
        return _analyse(plan, replace(subject, conditions=named), answering)

    for found in _each_file(run, analyse_member, members, "Recordings", provenance).values():
        analyses += found
    _write_tables(analyses, folder, lead.is_group)
    provenance.inputs |= checksums(filter(None, [config.head.file, config.noise_covariance]))
    notes = [*provenance.notes, *lead.notes, *(note for it in analyses for note in it.notes)]
    provenance.notes = list(dict.fromkeys(notes))
    provenance.failures += [failure for it in analyses for failure in it.failures]
    return provenance


def _methods(config: EvokedConfig) -> list[Chosen]:
    methods = blind_methods(config.methods, config.rule)
    taken = {"grid_mm", "to_sensors", "clusters", *(f"{entry.label}_t2" for entry in methods)}
    for entry in methods:
        if entry.label in taken:
            raise InputError(f"methods: {entry.label!r} names another result. Change the label.")
    return methods


def _files(config: EvokedConfig) -> list[RecordingFile]:
    files = find_recordings(config.recording, config.person, averages=True)
    if len(files) > 1 and config.noise_covariance:
        raise InputError(
            f"noise_covariance: It is that of one recording, and {len(files)} were given. "
            "Leave it out, and each is whitened by its own baseline."
        )
    if len(files) > 1 and (clash := [it.path for it in files if it.name.lower() == GROUP]):
        raise InputError(f"{clash[0]} has the name of the group's results. Rename or omit it.")
    return files


def _lead(
    config: EvokedConfig, run: Run, files: Sequence[RecordingFile], provenance: Provenance
) -> tuple[EvokedData, list[RecordingFile]]:
    """The one recording; or the group, and its members. Of those, only averages stay in memory."""

    def read(file: RecordingFile) -> tuple[Member, list[str]]:
        subject = read_subject(file, config)
        return member_of(subject, file.person), list(subject.conditions)

    if len(files) > 1:
        done = _each_file(run, read, files, "Reading", provenance)
        if not done:
            first = provenance.failures[0].message
            raise InputError(f"None of the {len(files)} recordings can be used. {first}")
        files = list(done)
    if len(files) == 1:
        subject = read_subject(files[0], config)
        provenance.inputs |= subject.lead.checksums
        return subject, []
    members = [member for member, _ in done.values()]
    for member in members:
        provenance.inputs |= member.averages[0].checksums
        provenance.notes += member.notes
    return group_of(members, done[files[0]][1], config.head), list(files)


def _each_file(
    run: Run,
    task: Callable[[RecordingFile], Result],
    files: Sequence[RecordingFile],
    title: str,
    provenance: Provenance,
) -> dict[RecordingFile, Result]:
    """In the order of `files`. One that is refused becomes a failure, and the others go on."""

    def attempt(file: RecordingFile) -> Result | Failure:
        try:
            return task(file)
        except InputError as error:
            return Failure(file.name, "error", str(error))

    done = in_order(run, attempt, files, title, _RECORDINGS_AT_ONCE) if files else []
    provenance.failures += [it for it in done if isinstance(it, Failure)]
    return {file: it for file, it in zip(files, done, strict=True) if not isinstance(it, Failure)}


def _moment(config: EvokedConfig, lead: EvokedData, folder: Path) -> Moment:
    if config.span_s:
        return Moment(config.span_s)
    times_s, rms_uv = power_peaks(lead.lead, lead.sensors)
    peaks = pd.DataFrame({"time_s": times_s, "rms_uv": rms_uv})
    write_table("latencies", peaks.head(_LISTED_PEAKS), folder)
    return largest_peak(lead.lead, lead.sensors)


def _analyse(
    plan: AnalysisPlan, subject: EvokedData, methods: Sequence[str | None] = ()
) -> list[Analysis]:
    """Each condition in turn. methods: the one that answers for the group, in each."""
    analyses, taken = [], set[str]()
    for number, condition in enumerate(subject.conditions):
        name = re.sub(r"[^\w+-]+", "_", condition)[:80]
        name = f"{name}_{number + 1}" if name.casefold() in taken else name
        taken.add(name.casefold())
        folder = plan.folder
        if (subject.name, condition) != plan.lead:
            folder = folder / "each" / subject.name / name
        analyses.append(analyse(plan, subject, condition, folder, *methods[number : number + 1]))
    return analyses


def _write_tables(analyses: Sequence[Analysis], folder: Path, is_group: bool) -> None:
    tables = {
        stem: pd.concat([it.tables[stem] for it in analyses], ignore_index=True)
        for stem in analyses[0].tables
    }
    regions = tables["regions"]
    # Four digits are more than an inverse solution has, and halve the largest table.
    digits = 3 - int(np.floor(np.log10(regions["value"].max()))) if len(regions) else 0
    tables["regions"] = regions = regions.round(
        {"time_s": 6, "value": digits + 1, "error": digits + 1}
    )
    if is_group:
        tables["region-errors"] = regions[regions["recording"] == GROUP]
    for stem, table in tables.items():
        write_table(stem, table, folder)
