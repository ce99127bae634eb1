"""Every method on every real case, into the leaderboard. The subject is the unit."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegbench.comparison.criteria import criteria_of, write_criteria
from eegbench.comparison.leaderboard import by_unit, comparisons, leaderboard, penalised
from eegbench.core.checksums import checksums
from eegbench.core.records import Estimate, MethodFacts, Note, Problem
from eegbench.core.registry import Measure, Method, inverse_methods, localisation_measures
from eegbench.core.seeds import derive_seed
from eegbench.core.tables import write_csv
from eegbench.engine.run import Run
from eegbench.experiments.calls import attempt, in_order
from eegbench.experiments.config import Chosen, blind_methods, method_facts
from eegbench.experiments.fit import fit
from eegbench.experiments.known.cases import KnownCase, table_cases
from eegbench.experiments.known.config import KnownConfig
from eegbench.experiments.known.seizures import seizure_cases
from eegbench.experiments.map_scores import Trial, add_scores
from eegbench.experiments.provenance import Failure, Provenance
from eegbench.inverse.measures.maps import chance_error_mm
from eegbench.inverse.selection import check_parameters
from eegbench.inverse.source_maps import SourceMap, source_map

AXES = ["x_mm", "y_mm", "z_mm"]
# The other built-in measures need the true amplitudes or peaks, which no real source gives.
_MEASURES = ("error_mm", "dispersion_mm", "auc_close", "auc_far", "dice")
_CASES_AT_ONCE = 2

Row = dict[str, Any]


def run(config: KnownConfig, run: Run, folder: Path) -> Provenance:
    methods, provenance = blind_methods(config.methods, config.rule), Provenance()
    measures = [localisation_measures[name] for name in _MEASURES]
    measures += [it for it in localisation_measures.values() if not (it.built_in or it.temporal)]
    if isinstance(table := config.known_sources, Path):
        readers, provenance.inputs = table_cases(table, config), checksums([table])
    else:
        readers = seizure_cases(config.model_error)

    def score_case(
        numbered: tuple[int, Callable[[], KnownCase]],
    ) -> tuple[Row, list[Row], Provenance]:
        number, case = numbered[0], numbered[1]()
        own = Provenance(list(case.notes), case.inputs)
        names = {"case": number, "recording": case.recording, "subject": case.subject}
        for chosen in methods:
            check_parameters(chosen.parameters, case.problem)
        rows = in_order(
            run, lambda it: _trial(run, it, number, case, measures, config.seed, own), methods
        )
        return names | _described(case), [names | row for row in rows], own

    cases, scores = [], []
    done = in_order(run, score_case, enumerate(readers), "Known sources", _CASES_AT_ONCE)
    for described, rows, own in done:
        cases.append(described)
        scores += rows
        provenance.inputs |= own.inputs
        provenance.notes += [note for note in own.notes if note not in provenance.notes]
        provenance.failures += sorted(own.failures, key=lambda failure: failure.subject)
    write_csv(pd.DataFrame(cases), folder / "cases.csv")
    entries = [choice.model_dump(mode="json") for choice in config.methods]
    facts = [method_facts(entry, inverse_methods, config.rule) for entry in entries]
    _write_scores(scores, measures, facts, folder)
    return provenance


def _described(case: KnownCase) -> Row:
    true = case.truth.positions_mm[case.truth.active]
    return {
        **dict(zip(AXES, true.mean(axis=0), strict=True)),
        "true_points": len(true),
        "sensors": len(case.problem.gain),
        "on_template": case.on_template,
        "chance_error_mm": chance_error_mm(case.problem.positions_mm, case.truth),
    }


def _trial(
    run: Run,
    chosen: Chosen,
    number: int,
    case: KnownCase,
    measures: Sequence[Measure],
    seed: int,
    provenance: Provenance,
) -> Row:
    label, method = f"{case.recording}: {chosen.label}", chosen.method
    problem = case.over_time if method.temporal else case.problem
    given: dict[str, Any] = {"method": method, "parameters": chosen.parameters, "problem": problem}
    given |= {"seed": derive_seed(seed, "fit", case.recording), "deadline": True}
    fitted = attempt(run, provenance.failures, label, _fit, **given)
    trial = Trial(
        number, case.truth, {"method": chosen.label, "status": fitted.status} | fitted.values
    )
    if fitted.status == "skipped":
        provenance.notes.append(Note(chosen.label, f"Skipped: {fitted.message}", "warning"))
    if np.any(amplitude := trial.values.pop("amplitude", 0)):
        estimate = SourceMap(problem.positions_mm, amplitude, case.truth.cell_mm3)
        trial.values.update(zip(AXES, estimate.maximum_mm, strict=True))
        applicable = [it for it in measures if not (it.of_currents and method.standardised)]
        add_scores(run, label, applicable, {trial: estimate})
        provenance.failures += [Failure.of(it) for it in trial.errors.values() if it.failed]
    return trial.values


def _fit(
    method: Method[Problem, Estimate], parameters: Mapping[str, Any], problem: Problem, seed: int
) -> Row:
    """Solve a case in a worker. Its `amplitude` is the RMS over time at each point."""
    fitted = fit(method, parameters, problem, seed)
    found = source_map(problem.positions_mm, fitted.result.sources, 1.0)
    return {
        "amplitude": found.amplitude / np.sqrt(problem.data.shape[1]),
        "status": "ok" if fitted.result.converged else "not-converged",
        "seconds": fitted.seconds,
    }


def _write_scores(
    rows: list[Row], measures: Sequence[Measure], methods: Sequence[MethodFacts], folder: Path
) -> None:
    criteria = criteria_of(measures)
    names = ["method", "case", "recording", "subject"]
    scores = pd.DataFrame(rows).reindex(columns=[*names, *criteria, *AXES, "seconds", "status"])
    counted = penalised(scores, criteria.values(), methods)
    board = leaderboard(counted, criteria.values(), "subject", ["error_mm"], methods)
    # A subject with many recordings counts once in the means too.
    tables = {it: by_unit(counted, it.name, "subject") for it in criteria.values()}
    for criterion, table in tables.items():
        board[criterion.name] = board["method"].map(table.mean())
    board = board.iloc[np.lexsort([board["error_mm"], board["skipped"] > 0])]
    tests = comparisons({it: table.filter(board["method"]) for it, table in tables.items()})
    for name, frame in {"scores": scores, "leaderboard": board, "comparisons": tests}.items():
        write_csv(frame, folder / f"{name}.csv")
    write_criteria(criteria.values(), folder)
