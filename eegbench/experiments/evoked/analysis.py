"""One condition of one subject, from its trials to its answer and its files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from eegbench.core.records import Array, Note
from eegbench.engine.run import Run
from eegbench.experiments.calls import in_order
from eegbench.experiments.config import Chosen
from eegbench.experiments.evoked.conditions import EvokedData, read_covariance
from eegbench.experiments.evoked.config import DEFAULT_METHODS, FEWEST_PLANTED, EvokedConfig
from eegbench.experiments.evoked.currents import clusters_of, filter_of, region_courses
from eegbench.experiments.evoked.exports import export_maps
from eegbench.experiments.evoked.inversion import Inversion, ResponseFitter, invert, with_t2
from eegbench.experiments.evoked.locations import Answer, answer
from eegbench.experiments.evoked.response import (
    Moment,
    Response,
    response_notes,
    response_of,
    weakness_notes,
)
from eegbench.experiments.evoked.results import (
    POSITION,
    EvokedResults,
    Facts,
    peak_table,
    write_results,
    write_table,
)
from eegbench.experiments.evoked.rhythm import BandResponse, band_response, power_table
from eegbench.experiments.provenance import Failure
from eegbench.heads.atlas import supported_name
from eegbench.inverse.hotelling import bonferroni_threshold
from eegbench.inverse.selection import check_parameters
from eegbench.recordings.records import Trials

_FEWEST_ELECTRODES = 16
# To keep a group's run short, its members keep their method's own radii or, if it has none, meet
# this part of the planted cases.
_MEMBERS_PART = 1 / 3


@dataclass(frozen=True)
class AnalysisPlan:
    """What all analyses of a run share. folder: the run's; `lead` names what goes at its top."""

    run: Run
    config: EvokedConfig
    methods: Sequence[Chosen]
    moment: Moment
    folder: Path
    lead: tuple[str, str]


@dataclass(frozen=True, eq=False)
class Analysis:
    """Rows for the run's tables, by their stems, and its remarks."""

    tables: dict[str, pd.DataFrame]
    notes: list[Note]
    failures: list[Failure]


def analyse(
    plan: AnalysisPlan, subject: EvokedData, condition: str, folder: Path, method: str | None = None
) -> Analysis:
    """Write into `folder`. method: the one that answers for the group, if this is a member."""
    config, trials, head = plan.config, subject.conditions[condition], subject.head
    is_lead = (subject.name, condition) == plan.lead
    response = measured(plan, subject, trials)
    for entry in plan.methods:
        check_parameters(entry.parameters, response.problem())
    facts = _facts(plan, subject, trials, response)
    prefix = "" if is_lead else f"{subject.name}, {condition}: "
    fitter = ResponseFitter(plan.run, head, response, config.seed, prefix)
    is_member = subject.name != plan.lead[0]
    found, located = _solve(plan, fitter, facts, method, is_member=is_member, shown=is_lead)

    currents = filter_of(plan.run, subject)
    clusters = None
    if subject.is_group and (response.noise or not config.band):
        clusters = clusters_of(plan.run, config, response, currents, head, plan.moment)
    peaks = peak_table([each.row for each in found.values()], tested=bool(facts.t2_threshold))
    maps = {label: each.maps for label, each in found.items() if each.maps}
    band = response if isinstance(response, BandResponse) else None
    average = power_table(band, config) if band else _average(trials)
    results = EvokedResults(facts, average, peaks, head.grid.points_mm, maps, clusters)
    folder.mkdir(parents=True, exist_ok=True)
    write_results(results, response.sensors.matrix, folder)
    if config.all_maps or not is_member:
        write_table("rehearsal", located.rehearsal, folder)
        export_maps(results, head, config.head.file, folder, with_space=is_lead)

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
    tables = {
        "locations": locations,
        "regions": pd.DataFrame(columns=["value"])
        if band
        else region_courses(trials, currents, float(np.mean(facts.span_s))),
        "responses": pd.DataFrame([summary]),
    }
    notes = [*_limits(config, facts, name, subject.is_group), *_peak_notes(peaks, prefix and name)]
    notes += band.notes(name) if band else response_notes(response, name, whiten=config.whiten)
    if not is_member:  # The table of responses says this of each member.
        notes += weakness_notes(response.noise, name, config.alpha)
    return Analysis(
        {
            stem: it.assign(recording=subject.name, condition=condition)
            for stem, it in tables.items()
        },
        notes,
        sorted(fitter.failures, key=lambda failure: failure.subject),
    )


def measured(plan: AnalysisPlan, subject: EvokedData, trials: Trials) -> Response:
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


def _solve(
    plan: AnalysisPlan,
    fitter: ResponseFitter,
    facts: Facts,
    method: str | None,
    *,
    is_member: bool,
    shown: bool,
) -> tuple[dict[str, Inversion], Answer]:
    """Every method's maps, by label, and the answer."""
    methods, stands_out = plan.methods, fitter.response.stands_out(plan.config.alpha)
    found = _each(plan, lambda entry: invert(fitter, entry), "Inverting" if shown else "")
    rivals = [entry for entry in methods if len(found[entry.label].peaks_mm)]
    rivals = [entry for entry in rivals if entry.label == method] or rivals
    if tuple(found) == DEFAULT_METHODS:  # Nobody asked for a comparison.
        rivals = rivals[:1]
    n_cases = plan.config.rehearsal
    if is_member and n_cases:
        has_radii = any(found[entry.label].places for entry in rivals)
        n_cases = 0 if has_radii else max(round(_MEMBERS_PART * n_cases), FEWEST_PLANTED)
    located = answer(fitter, rivals, found, n_cases) if stands_out else Answer()
    if facts.t2_threshold:
        # A method that shapes its filter to the average can make noise look consistent over
        # the trials. A test at the sensors owes nothing to the method, so it comes first.
        threshold = facts.t2_threshold if stands_out else np.inf
        found = _each(
            plan,
            lambda entry: with_t2(fitter, entry, found[entry.label], threshold),
            "Testing the trials" if shown else "",
        )
    return found, located


def _each(
    plan: AnalysisPlan, task: Callable[[Chosen], Inversion], title: str
) -> dict[str, Inversion]:
    return {it.row["method"]: it for it in in_order(plan.run, task, plan.methods, title)}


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
    columns = np.vstack([trials.times_s, (average - average.mean(axis=0)).round(6)])
    return pd.DataFrame(columns.T, columns=["time_s", *trials.cap.names])


def _limits(config: EvokedConfig, facts: Facts, name: str, is_group: bool) -> Iterator[Note]:
    if config.t2 and facts.t2_threshold is None and facts.n_trials > 1 and not config.band:
        units = "people" if is_group else "trials"
        yield Note(name, f"{facts.n_trials} {units} are too few for a T² test.")
    if len(facts.channels) < _FEWEST_ELECTRODES:
        text = f"With {len(facts.channels)} electrodes, a peak may be many centimetres off."
        yield Note(name, text, "warning")


def _peak_notes(peaks: pd.DataFrame, name: str) -> Iterator[Note]:
    def listed(rows: pd.Series) -> str:
        return ", ".join(peaks["method"][rows])

    if names := listed(peaks["edge"] == "lowest"):
        text = f"Lambda lies at the low end of its grid for {names}: these estimates fit the noise."
        yield Note(name, text, "warning")
    if names := listed(peaks["peak"] == 0):
        yield Note(name, f"The estimate of {names} is zero everywhere, and has no peak.", "warning")
    for row in peaks[peaks["status"] == "skipped"].itertuples():
        yield Note(name, f"{row.method} was skipped: {row.message}")
