"""Locate the sources of evoked responses: in each person and condition, and in the group."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import chain
from operator import call
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from eegbench.core.checksums import checksums
from eegbench.core.errors import InputError
from eegbench.core.seeds import derive_seed
from eegbench.engine.run import Run
from eegbench.experiments.calls import in_order
from eegbench.experiments.config import Chosen, blind_methods
from eegbench.experiments.evoked.analysis import Analysis, AnalysisPlan, analyse
from eegbench.experiments.evoked.conditions import EvokedData, contrasted, read_trials, subject_of
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.group import Member, distinct, group_of, member_of
from eegbench.experiments.evoked.people import find_people
from eegbench.experiments.evoked.response import Moment, largest_peak, power_peaks
from eegbench.experiments.evoked.results import write_table
from eegbench.experiments.provenance import Failure, Provenance
from eegbench.recordings.records import Trials
from eegbench.recordings.study import Runs

Result = TypeVar("Result")

_PEOPLE_AT_ONCE = 3
_LISTED_PEAKS = 5


def run(config: EvokedConfig, run: Run, folder: Path) -> Provenance:
    methods = _methods(config)
    seeds = {entry.label: derive_seed(config.seed, entry.method.name) for entry in methods}
    provenance = Provenance(seeds=seeds)
    lead, members = _lead(config, run, provenance)
    moment = _moment(config, lead, folder)
    plan = AnalysisPlan(run, config, methods, moment, folder, lead)
    answering = Future[list[str | None]]()

    def analyse_lead() -> list[Analysis]:
        try:
            found = analyse(plan, lead)
        except BaseException as error:
            answering.set_exception(error)
            raise
        answering.set_result([it.method for it in found])
        return found

    def analyse_member(person: Runs) -> list[Analysis]:
        cut = members[person] or read_trials(person, config, [])
        conditions = contrasted(cut, config)
        if not config.between:  # Where no event is named, each file calls its only one as it likes.
            conditions = dict(zip(lead.conditions, conditions.values(), strict=True))
        return analyse(plan, subject_of(person.name, conditions, config, group=lead), answering)

    # Members need not wait for the group until they need its method.
    people = partial(_each_person, run, analyse_member, list(members), "People", provenance)
    tasks: list[Callable[[], Any]] = [analyse_lead, people]
    analyses, of_members = in_order(run, call, tasks)
    analyses += chain(*of_members.values())
    for stem in analyses[0].tables:
        parts = [it.tables[stem] for it in analyses if stem in it.tables]
        write_table(stem, pd.concat(parts, ignore_index=True), folder)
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


def _lead(
    config: EvokedConfig, run: Run, provenance: Provenance
) -> tuple[EvokedData, dict[Runs, dict[str, Trials]]]:
    """The one person; or the group, and its members with their data if those are only averages."""
    people = find_people(config, provenance)

    def read(person: Runs) -> tuple[Member, dict[str, Trials], list[Failure]]:
        failures: list[Failure] = []
        cut = read_trials(person, config, failures)
        is_kept = len(people) == 1 or all(len(trials.data) == 1 for trials in cut.values())
        return member_of(person.name, cut, people[person]), cut if is_kept else {}, failures

    if len(people) == 1:
        done = {person: read(person) for person in people}
    elif not (done := _each_person(run, read, list(people), "Reading", provenance)):
        first, n_files = provenance.failures[0].message, sum(len(it.files) for it in people)
        raise InputError(f"None of the {n_files} recordings can be used. {first}")
    for member, _, failures in done.values():
        average = next(iter(member.averages.values()))
        provenance.inputs |= average.checksums
        provenance.notes += average.notes
        provenance.failures += failures
    members, notes = distinct([member for member, *_ in done.values()], config)
    provenance.notes += notes
    kept = {it: done[it][1] for it in done if it.name in {member.name for member in members}}
    if len(kept) > 1 or config.between:
        return group_of(members, config), kept
    ((person, cut),) = kept.items()
    cut = cut or read_trials(person, config, [])
    return subject_of(person.name, contrasted(cut, config), config), {}


def _each_person(
    run: Run,
    task: Callable[[Runs], Result],
    people: Sequence[Runs],
    title: str,
    provenance: Provenance,
) -> dict[Runs, Result]:
    """In the order of `people`. One who is refused becomes a failure, and the others go on."""

    def attempt(person: Runs) -> Result | Failure:
        try:
            return task(person)
        except InputError as error:
            return Failure(person.name, "error", str(error))

    done = in_order(run, attempt, people, title, _PEOPLE_AT_ONCE) if people else []
    provenance.failures += [it for it in done if isinstance(it, Failure)]
    return {key: it for key, it in zip(people, done, strict=True) if not isinstance(it, Failure)}


def _moment(config: EvokedConfig, lead: EvokedData, folder: Path) -> Moment:
    if config.span_s or config.band:
        return Moment(config.span_s or (0.0, 0.0))
    times_s, rms_uv = power_peaks(lead.lead, lead.sensors)
    peaks = pd.DataFrame({"time_s": times_s, "rms_uv": rms_uv})
    write_table("latencies", peaks.head(_LISTED_PEAKS), folder)
    return largest_peak(lead.lead, lead.sensors)
