"""One subject's conditions, each from its trials to its answer and its files."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegbench.core.records import Array, Note
from eegbench.engine.run import Run
from eegbench.experiments.calls import in_order
from eegbench.experiments.config import Chosen
from eegbench.experiments.evoked.conditions import EvokedData, read_covariance
from eegbench.experiments.evoked.config import DEFAULT_METHODS, FEWEST_PLANTED, EvokedConfig
from eegbench.experiments.evoked.currents import Filter, clusters_of, filter_of, region_courses
from eegbench.experiments.evoked.exports import export_maps
from eegbench.experiments.evoked.facts import Facts
from eegbench.experiments.evoked.inversion import Inversion, ResponseFitter, invert, with_t2
from eegbench.experiments.evoked.locations import Answer, answer, planted_cases
from eegbench.experiments.evoked.pooling import averaged
from eegbench.experiments.evoked.response import (
    Moment,
    Response,
    response_notes,
    response_of,
    weakness_notes,
)
from eegbench.experiments.evoked.results import (
    POSITION,
    Clusters,
    EvokedResults,
    peak_table,
    write_results,
    write_table,
)
from eegbench.experiments.evoked.rhythm import BandResponse, band_response, power_table
from eegbench.experiments.provenance import Failure
from eegbench.heads.atlas import supported_name
from eegbench.heads.head import Head
from eegbench.inverse.hotelling import bonferroni_threshold
from eegbench.inverse.posterior.places import WIDEST_USEFUL_MM
from eegbench.inverse.selection import check_parameters
from eegbench.recordings.records import Trials

_FEWEST_ELECTRODES = 16


@dataclass(frozen=True)
class AnalysisPlan:
    """What all analyses of a run share.

    folder: the run's, at whose top the first condition of `lead` goes.
    """

    run: Run
    config: EvokedConfig
    methods: Sequence[Chosen]
    moment: Moment
    folder: Path
    lead: EvokedData
    filters: dict[Head, Filter] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def filter_for(self, subject: EvokedData) -> Filter:
        """The lead's filter is kept, since it serves all who share its head and projections."""
        removed = subject.lead.projections, self.lead.lead.projections
        if subject.head is not self.lead.head or not np.array_equal(*removed):
            return filter_of(self.run, subject)
        with self.lock:
            if subject.head not in self.filters:
                self.filters[subject.head] = filter_of(self.run, subject)
        return self.filters[subject.head]


@dataclass(frozen=True, eq=False)
class Analysis:
    """Rows for the run's tables, by their stems, and its remarks. method: the one that answered."""

    tables: dict[str, pd.DataFrame]
    notes: list[Note]
    failures: list[Failure]
    method: str | None


def analyse(
    plan: AnalysisPlan, subject: EvokedData, answering: Future[list[str | None]] | None = None
) -> list[Analysis]:
    """Each condition in turn. answering: for a member, the group's method in each."""
    responses = [_measured(plan, subject, trials) for trials in subject.conditions.values()]
    plan, methods = _for_member(plan, responses, answering) if answering else (plan, [])
    analyses, taken = list[Analysis](), set[str]()
    for condition, response, method in zip_longest(subject.conditions, responses, methods):
        name = re.sub(r"[^\w+-]+", "_", condition)[:80]
        name = f"{name}_{len(analyses) + 1}" if name.casefold() in taken else name
        taken.add(name.casefold())
        is_lead = subject is plan.lead and not analyses
        folder = plan.folder if is_lead else plan.folder / "each" / subject.name / name
        analyses.append(_analyse(plan, subject, condition, response, folder, method))
    return analyses


def _for_member(
    plan: AnalysisPlan, responses: Sequence[Response], answering: Future[list[str | None]]
) -> tuple[AnalysisPlan, list[str | None]]:
    """Unless all maps are wanted: the method that answers, or a quick one if nothing stands out."""
    config = plan.config
    is_clear = config.band or any(it.stands_out(config.alpha) for it in responses)
    wanted = answering.result() if is_clear else []
    if config.wants_all_maps:
        return replace(plan, config=config.model_copy(update={"all_maps": True})), wanted
    labels = wanted or ["sloreta"]
    methods = [entry for entry in plan.methods if entry.label in labels] or plan.methods[:1]
    return replace(plan, methods=methods, config=config.model_copy(update={"t2": False})), wanted


def _analyse(
    plan: AnalysisPlan,
    subject: EvokedData,
    condition: str,
    response: Response,
    folder: Path,
    method: str | None,
) -> Analysis:
    """Write into `folder`. method: the one that answers for the group, if this is a member."""
    config, trials, head = plan.config, subject.conditions[condition], subject.head
    is_lead, is_member = folder == plan.folder, subject is not plan.lead
    is_whole = config.all_maps or not is_member
    at_once = None if is_whole else 1  # Threads would cost more than so little work.
    for entry in plan.methods:
        check_parameters(entry.parameters, response.problem())
    facts = _facts(plan, subject, trials, response)
    prefix = "" if is_lead else f"{subject.name}, {condition}: "
    fitter = ResponseFitter(plan.run, head, response, config.seed, prefix)

    tasks: list[Callable[[], Any]] = [partial(invert, fitter, it) for it in plan.methods]
    if is_rehearsed := config.rehearsal and not is_member and response.stands_out(config.alpha):
        tasks.append(partial(planted_cases, fitter, config.rehearsal))
    tasks.append(partial(plan.filter_for, subject))
    *inversions, currents = in_order(plan.run, call, tasks, "Inverting" * is_lead, at_once)
    planted = inversions.pop() if is_rehearsed else None
    found = {it.row["method"]: it for it in inversions}
    band = response if isinstance(response, BandResponse) else None

    def cluster() -> Clusters | None:
        if not subject.is_group or (band and not band.noise):
            return None
        return clusters_of(fitter, currents, plan.moment, config.permutations)

    def test_and_write() -> tuple[pd.DataFrame, pd.DataFrame]:
        # A method that shapes its filter to the average can make noise look consistent over
        # the trials. A test at the sensors owes nothing to the method, so it comes first.
        if (threshold := facts.t2_threshold) and not response.stands_out(config.alpha):
            threshold = np.inf
        t2_tests = [partial(with_t2, fitter, it, found[it.label], threshold) for it in plan.methods]
        tasks: list[Callable[[], Any]] = [cluster, *t2_tests]
        clusters, *tested = in_order(plan.run, call, tasks, "Testing" * is_lead, at_once)
        peaks = peak_table([it.row for it in tested], tested=bool(facts.t2_threshold))
        maps = {it.row["method"]: it.maps for it in tested if it.maps}
        average = power_table(band, config) if band else _average(trials)
        results = EvokedResults(facts, average, peaks, head.grid.points_mm, maps, clusters)
        folder.mkdir(parents=True, exist_ok=True)
        write_results(results, response.sensors.matrix, folder)
        if is_whole:
            export_maps(results, head, config.head.file, folder, with_space=is_lead)
        if band:
            return peaks, pd.DataFrame()
        over = trials if subject.is_group else averaged(trials)  # Only a group's has intervals.
        return peaks, region_courses(over, currents, float(np.mean(facts.span_s)))

    tasks = [partial(_answer, plan, fitter, found, method, planted, is_member), test_and_write]
    located, (peaks, regions) = in_order(plan.run, call, tasks, at_once=at_once)
    if is_whole:
        write_table("rehearsal", located.rehearsal, folder)

    name = subject.name if len(subject.conditions) == 1 else f"{subject.name}, {condition}"
    locations = located.locations
    if len(locations) and head.on_template:
        balls = zip(locations[POSITION].to_numpy(), locations["radius_mm"], strict=True)
        names = [supported_name(head.grid.points_mm, currents.regions, *ball) for ball in balls]
        locations = locations.assign(region=names)
    if band:
        places = locations.reindex(columns=POSITION).to_numpy(float)
        locations = locations.assign(change_db=[*map(band.change_db, places)])
    summary = vars(facts) | {"folder": folder.relative_to(plan.folder).as_posix()}
    tables = {"locations": locations, "regions": regions, "responses": pd.DataFrame([summary])}
    if subject.is_group:
        tables["region-errors"] = regions
    notes = [*_limits(config, facts, name, subject.is_group), *_peak_notes(peaks, prefix and name)]
    notes += band.notes(name) if band else response_notes(response, name, whiten=config.whiten)
    if not is_member:  # The table of responses says this of each member.
        notes += weakness_notes(response.noise, name, config.alpha)
    whose = {"recording": subject.name, "condition": condition}
    tables = {stem: table.assign(**whose) for stem, table in tables.items()}
    failures = sorted(fitter.failures, key=lambda failure: failure.subject)
    return Analysis(tables, notes, failures, next(iter(locations.get("method", [])), None))


def _measured(plan: AnalysisPlan, subject: EvokedData, trials: Trials) -> Response:
    config, own = plan.config, plan.config.noise_covariance
    if config.band:
        return band_response(trials, subject, config)
    return response_of(
        trials,
        subject.sensors,
        plan.moment,
        whiten=config.whiten,
        model_error=config.model_error_for(len(trials.cap.names)),
        covariance=read_covariance(own, trials.cap.names) if own else None,
    )


def _answer(
    plan: AnalysisPlan,
    fitter: ResponseFitter,
    found: dict[str, Inversion],
    method: str | None,
    planted: dict[str, Any] | None,
    is_member: bool,
) -> Answer:
    if not fitter.response.stands_out(plan.config.alpha):
        return Answer()
    rivals = [entry for entry in plan.methods if len(found[entry.label].peaks_mm)]
    rivals = [entry for entry in rivals if entry.label == method] or rivals
    if tuple(found) == DEFAULT_METHODS:  # Nobody asked for a comparison.
        rivals = rivals[:1]
    n_cases = plan.config.rehearsal
    radii = [place.radius_mm for entry in rivals for place in found[entry.label].places]
    # A rehearsal only widens, so it cannot locate what the method itself does not.
    is_vague = len(rivals) == 1 and min(radii, default=0) > WIDEST_USEFUL_MM
    if n_cases and (is_vague or is_member):
        n_cases = 0 if radii and is_member else max(n_cases // 3, FEWEST_PLANTED)
    return answer(fitter, rivals, found, n_cases, planted)


def _facts(plan: AnalysisPlan, subject: EvokedData, trials: Trials, response: Response) -> Facts:
    def ends(mask: Array) -> list[float]:
        return trials.times_s[mask][[0, -1]].tolist()

    head, noise, threshold = subject.head, response.noise, None
    if plan.config.t2 and response.dof >= head.n_orient:
        alpha, n_points = plan.config.alpha / plan.moment.n_tests, len(head.grid.points_mm)
        threshold = bonferroni_threshold(alpha, n_points, response.dof + 1, head.n_orient)
    return Facts(
        recording=subject.name,
        event=trials.event,
        n_trials=response.n_trials,
        n_averaged=trials.n_averaged,
        n_sensors=len(response.sensors.matrix),
        sfreq=trials.sfreq,
        span_s=ends(response.weights != 0),
        baseline_s=ends(trials.baseline) if trials.baseline.any() else None,
        channels=list(trials.cap.names),
        directions=trials.cap.directions.tolist(),
        map_uv=(response.average - response.average.mean()).tolist(),
        shrinkage=noise.shrinkage if noise else None,
        power_ratio=noise.power_ratio if noise else None,
        p_value=noise.p_value if noise else None,
        t2_threshold=threshold,
        highpass=trials.highpass,
        on_template=head.on_template,
        groups=subject.groups,
        band=plan.config.band,
    )


def _average(trials: Trials) -> pd.DataFrame:
    average = trials.data.mean(axis=0)
    columns = np.vstack([trials.times_s, average - average.mean(axis=0)])
    return pd.DataFrame(columns.T, columns=["time_s", *trials.cap.names])


def _limits(config: EvokedConfig, facts: Facts, name: str, is_group: bool) -> Iterator[Note]:
    if config.t2 and facts.t2_threshold is None and facts.n_trials > 1 and not config.band:
        units = "people" if is_group else "trials"
        yield Note(name, f"{facts.n_trials} {units} are too few for a T² test.")
    if len(facts.channels) < _FEWEST_ELECTRODES:
        text = f"With {len(facts.channels)} electrodes, a peak may be many centimetres off."
        yield Note(name, text, "warning")


def _peak_notes(peaks: pd.DataFrame, name: str) -> Iterator[Note]:
    if names := ", ".join(peaks["method"][peaks["edge"] == "lowest"]):
        text = f"Lambda lies at the low end of its grid for {names}: these estimates fit the noise."
        yield Note(name, text, "warning")
    if names := ", ".join(peaks["method"][peaks["peak"] == 0]):
        yield Note(name, f"The estimate of {names} is zero everywhere, and has no peak.", "warning")
    for row in peaks[peaks["status"] == "skipped"].itertuples():
        yield Note(name, f"{row.method} was skipped: {row.message}")
