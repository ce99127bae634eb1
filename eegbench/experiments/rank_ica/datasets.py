"""Recordings, simulated subjects and published matrices in one form, read one at a time."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eegbench.core.checksums import checksums
from eegbench.core.errors import InputError
from eegbench.core.records import Array, Note, Recording
from eegbench.core.registry import decompositions
from eegbench.core.seeds import derive_seed
from eegbench.electrodes.caps import Cap
from eegbench.engine.run import Run
from eegbench.experiments.calls import require
from eegbench.experiments.config import Chosen, choose_methods, named
from eegbench.experiments.provenance import Failure, Provenance
from eegbench.experiments.rank_ica.config import Group, RankConfig
from eegbench.heads.dipoles import SCALP_MM
from eegbench.ica.exchange import published
from eegbench.ica.exchange.reading import read_unmixing
from eegbench.ica.labels import steps_for_labels
from eegbench.ica.mains import remove_mains
from eegbench.ica.measures.described import Described
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.formats.files import files_of
from eegbench.recordings.joining import join_runs, split_runs
from eegbench.recordings.load import load
from eegbench.recordings.preprocess import preprocess
from eegbench.recordings.records import Loaded, Prepared, RecordingFile, RecordingInfo
from eegbench.recordings.settings import Steps
from eegbench.recordings.study import Runs, of_tasks, sessions_of, with_copies_as_one_person
from eegbench.simulation.subjects import simulate_subject

# In the path of an `unmixing` file, this stands for each recording's name.
PLACEHOLDER = "{recording}"


@dataclass(frozen=True, eq=False)
class IcaInput:
    """What the methods are compared on.

    recording: the signal on which all are scored.
    prepared: the same over the channels; None for matrices that come without their data.
    for_labels: the same in the band that the labelling expects.
    refiltered: the signal under the other filters that pipelines ask for, in the same basis.
    given: finished matrices by label, (n_components, n_channels), or why one cannot be used.
    runs: a lab's files, each with its own part of `prepared`.
    loaded: each of those files as it was read, without its samples.
    kind: of a simulated subject.
    """

    name: str
    channels: Sequence[str]
    recording: Described
    prepared: Prepared | None = None
    for_labels: Prepared | None = None
    refiltered: dict[Steps, Recording] = field(default_factory=dict)
    given: dict[str, Array | str] = field(default_factory=dict)
    runs: tuple[tuple[RecordingFile, Prepared], ...] = ()
    loaded: Mapping[RecordingFile, Loaded] = field(default_factory=dict)
    kind: str = ""


class PendingInput(NamedTuple):
    """A data set that is not yet read."""

    person: str
    load: Callable[[Run, Provenance], IcaInput]
    file_bytes: int = 0


def sources_of(config: RankConfig, methods: Sequence[Chosen]) -> dict[str, PendingInput]:
    """By name, in the order of the tables."""
    if folder := config.published:
        _refuse_parameters(methods)
        numbers = {f"subject-{number:02}": number for number in published.SUBJECTS}
        return {
            it: PendingInput(it, partial(_published, it, folder, n, methods))
            for it, n in numbers.items()
        }
    filters = {filters_of(chosen, config) for chosen in methods} - {config.common_steps}
    if not config.recordings:
        groups = (config.simulated, *config.simulated.also)
        subjects = [group for group in groups for _ in range(group.subjects)]
        return {
            (it := f"simulated-{n:02}"): PendingInput(
                it, partial(_simulated, it, group, config.seed, filters)
            )
            for n, group in enumerate(subjects, start=1)
        }
    for label, path in config.unmixing.items():
        if PLACEHOLDER not in str(path) and not path.is_file():
            raise InputError(f"unmixing.{label}: {path} does not exist. Check the path.")
    files = of_tasks(find_recordings(config.recordings, config.person), config.task)
    # Matrices that were made for each file cannot be scored on several.
    by_file = any(PLACEHOLDER in str(path) for path in config.unmixing.values())
    rule = config.session or ("file" if by_file else None)
    sessions = sessions_of(files, rule, config.person)
    people = {it.name: it.person for it in with_copies_as_one_person(files)}
    return {
        it.name: PendingInput(
            people[it.files[0].name],
            partial(_recorded, it, config, filters, len(sessions) == 1),
            sum(_size(file.path) for file in it.files),
        )
        for it in sessions
    }


def filters_of(chosen: Chosen, config: RankConfig) -> Steps:
    """The run's steps with an entry's own filters. Its rank and length act within its fit."""
    own = {key: it for key, it in chosen.preparation.items() if key not in ("rank", "minutes")}
    return config.common_steps.model_copy(update=own)


def _size(path: Path) -> int:
    return sum(os.path.getsize(it) for it in files_of(path) if os.path.isfile(it))  # noqa: PTH113, PTH202


def _list_as_inputs(paths: Iterable[Path], provenance: Provenance) -> None:
    """Refused files too: an earlier run's export that is not listed goes with that run."""
    provenance.inputs |= checksums([it for it in paths if it.is_file() and os.access(it, os.R_OK)])


def _load_runs(
    session: Runs, config: RankConfig, provenance: Provenance
) -> dict[RecordingFile, Loaded]:
    """A run that is refused costs only itself, unless all are."""
    runs, refused = {}, []
    for file in session.files:
        try:
            runs[file] = load(file, config)
        except InputError as error:
            refused.append(Failure(file.name, "error", str(error)))
            _list_as_inputs(files_of(file.path), provenance)
    if not runs:
        raise InputError(refused[0].message)
    provenance.failures += refused
    return runs


def _recorded(
    session: Runs,
    config: RankConfig,
    filters: Collection[Steps],
    alone: bool,
    _: Run,
    provenance: Provenance,
) -> IcaInput:
    matrices = {
        label: Path(str(pattern).replace(PLACEHOLDER, session.name))
        for label, pattern in config.unmixing.items()
    }
    _list_as_inputs(matrices.values(), provenance)
    runs = _load_runs(session, config, provenance)
    try:
        loaded = join_runs(session.name, list(runs.values()))
        # The joined recording has its own copy of the samples.
        runs = {file: replace(it, data=np.empty((0, 0))) for file, it in runs.items()}
        if "line" in config.remove and len(set(config.remove)) > 1:  # Hum would spoil the fit.
            remove_mains(loaded.data, loaded.segments, loaded.sfreq)
        prepared = for_labels = preprocess(loaded, config.steps)
        if (band := steps_for_labels(config.steps)) != config.steps:
            for_labels = preprocess(loaded, band)
        dataset = _dataset(loaded, prepared, filters)
    except InputError:
        _list_as_inputs([it for file in runs for it in files_of(file.path)], provenance)
        raise
    provenance.notes += prepared.notes
    provenance.inputs |= prepared.checksums
    given: dict[str, Array | str] = {}
    for label, path in matrices.items():
        try:
            given[label], notes = read_unmixing(path, prepared)
            provenance.notes += notes
        except InputError as error:
            if alone:
                raise
            # It reaches the report, and a folder may name a patient.
            given[label] = str(error).replace(f"{path.parent}{os.sep}", "")
    # No label depends on these, and every fit's key would have to digest them.
    for_labels = replace(for_labels, events=(), inner_events=(), notes=(), checksums={})
    parts = tuple(zip(runs, split_runs(prepared, list(runs.values())), strict=True))
    return replace(dataset, for_labels=for_labels, given=given, runs=parts, loaded=runs)


def _simulated(
    name: str, group: Group, seed: int, filters: Collection[Steps], run: Run, provenance: Provenance
) -> IcaInput:
    seed = provenance.seeds[name] = derive_seed(seed, name)
    size = {"n_channels": group.channels, "n_times": group.samples, "sfreq": group.sfreq}
    made = require(run, name, _simulate, seed=seed, kind=group.kind, **size)
    channels, is_eye = tuple(made["channels"].tolist()), made["is_eye"]
    placed = np.flatnonzero(~is_eye)
    directions = made["directions"][placed]
    cap = Cap(tuple(channels[row] for row in placed), SCALP_MM * directions, directions)
    info = RecordingInfo(name=name, channels=channels, is_eye=is_eye, cap=cap, placed=placed).info
    samples = made["data"], group.sfreq, np.array([[0, group.samples]])
    covariance, basis = made["covariance"], np.eye(group.channels)
    loaded = Loaded(*samples, amplitudes=np.sqrt(np.diag(covariance)), **info)
    prepared = Prepared(*samples, epoched=False, basis=basis, covariance=covariance, **info)
    dataset = _dataset(loaded, prepared, filters)
    known = replace(dataset.recording, true_maps=made["maps"], with_sources=made["with_sources"])
    return replace(dataset, recording=known, for_labels=prepared, kind=group.kind)


def _simulate(seed: int, **design: Any) -> dict[str, Any]:
    subject = simulate_subject(np.random.default_rng(seed), **design)
    data = subject.data
    stored = ("channels", "is_eye", "directions", "data", "maps")
    return {name: getattr(subject, name) for name in stored} | {
        "covariance": data @ data.T / data.shape[1],
        "with_sources": data @ subject.courses.T / data.shape[1],
    }


def _dataset(loaded: Loaded, prepared: Prepared, filters: Collection[Steps]) -> IcaInput:
    basis = prepared.basis
    recording = Described(
        _in_basis(prepared, prepared),
        prepared.sfreq,
        prepared.segments,
        basis=basis,
        covariance=basis @ prepared.covariance @ basis.T,
        placed=prepared.placed,
        directions=prepared.cap.directions if prepared.cap else np.empty((0, 3)),
        projections=None if loaded.projections is None else loaded.projections[:, loaded.placed],
    )
    refiltered = {
        steps: replace(recording.bare, data=_in_basis(preprocess(loaded, steps), prepared))
        for steps in filters
    }
    return IcaInput(prepared.name, prepared.channels, recording, prepared, refiltered=refiltered)


def _in_basis(prepared: Prepared, common: Prepared) -> Array:
    if common.rank == len(common.channels):
        return prepared.data
    return common.basis.astype(prepared.data.dtype) @ prepared.data


def _published(
    name: str, folder: Path, number: int, methods: Sequence[Chosen], _: Run, provenance: Provenance
) -> IcaInput:
    paths = {
        method: published.published_file(folder, number, method)
        for method in (*(chosen.method.name for chosen in methods), "sphering")
    }
    unmixings = {method: published.read_matrix(path) for method, path in paths.items()}
    provenance.inputs |= checksums(paths.values())
    if number == 10:
        text = (
            "The authors' sphering and PCA matrices imply different covariances. Amari distances "
            "use the first."
        )
        provenance.notes.append(Note(name, text))
    channels = [str(channel + 1) for channel in range(published.N_CHANNELS)]
    given: dict[str, Array | str] = {it.label: unmixings[it.method.name] for it in methods}
    return IcaInput(name, channels, published.described(number, unmixings["sphering"]), given=given)


def _refuse_parameters(methods: Sequence[Chosen]) -> None:
    for chosen in methods:
        (plain,) = choose_methods(named([chosen.method.name]), decompositions)
        if chosen.parameters != plain.parameters or chosen.preparation:
            raise InputError(
                f"methods.{chosen.label}: Published matrices are read, not computed, so they "
                "take no parameters. Give the name alone."
            )
