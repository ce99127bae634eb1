"""The stored results of an inversion: into its folder, and back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eegbench.comparison.criteria import Criterion, criteria_of, read_criteria, write_criteria
from eegbench.core.records import MethodFacts
from eegbench.core.registry import localisation_measures
from eegbench.core.tables import write_csv
from eegbench.experiments.localise.conclusions import (
    VERDICT,
    Criteria,
    Verdict,
    conclude,
    read_table,
    verdict_afresh,
)
from eegbench.experiments.provenance import read_methods


@dataclass(frozen=True, eq=False)
class Stored:
    """A finished inversion, as its report reads it."""

    folder: Path
    methods: list[MethodFacts]
    criteria: Criteria
    verdict: Verdict
    cases: pd.DataFrame
    board: pd.DataFrame
    tests: pd.DataFrame

    @property
    def shown(self) -> list[Criterion]:
        """The measures of the verdict that some method has."""
        return [
            self.criteria[name] for name in self.verdict.shown if self.board[name].notna().any()
        ]

    @property
    def ranking(self) -> list[str]:
        return self.board["method"].tolist()

    @property
    def chance_mm(self) -> float:
        return float(self.cases["chance_error_mm"].mean())

    def standing(self, measure: str, *kinds: str) -> list[str]:
        """The methods of these standings, kind by kind."""
        stands = self.verdict.standings[measure]
        return [method for kind in kinds for method in self.ranking if stands.get(method) == kind]


def read_results(folder: Path, measure: str) -> Stored:
    methods, criteria = read_methods(folder), read_criteria(folder)
    cases, board, tests = (read_table(folder, n) for n in ("cases", "leaderboard", "comparisons"))
    if criteria:
        verdict = Verdict(**json.loads((folder / VERDICT).read_bytes()))
    else:  # Format 1 has only built-in measures, and stores neither their facts nor a verdict.
        criteria = criteria_of(m for m in localisation_measures.values() if m.name in board)
        verdict = verdict_afresh(
            read_table(folder, "scores"), cases, board, criteria, measure, methods
        )
    return Stored(folder, methods, criteria, verdict, cases, board, tests)


def write_results(
    scores: pd.DataFrame,
    with_crime: pd.DataFrame,
    criteria: Criteria,
    measure: str,
    methods: Sequence[MethodFacts],
    model_error: float,
    folder: Path,
) -> pd.DataFrame:
    """Write the scores and all that follows from them. Returns the leaderboard."""
    write_csv(scores, folder / "scores.csv")
    if len(with_crime):
        write_csv(with_crime, folder / "crime_scores.csv")
    write_criteria(criteria.values(), folder)
    conclude(folder, criteria, measure, methods, model_error)
    return read_table(folder, "leaderboard")
