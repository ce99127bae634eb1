"""The stored results of an inversion, as its report reads them."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eegbench.comparison.criteria import Criterion, read_criteria
from eegbench.core.records import MethodFacts
from eegbench.experiments.localise.conclusions import (
    VERDICT,
    Criteria,
    InverseVerdict,
    read_table,
)
from eegbench.experiments.provenance import read_methods


@dataclass(frozen=True, eq=False)
class InverseResults:
    """A finished inversion, as its report reads it."""

    folder: Path
    methods: list[MethodFacts]
    criteria: Criteria
    verdict: InverseVerdict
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


def read_results(folder: Path) -> InverseResults:
    methods, criteria = read_methods(folder), read_criteria(folder)
    cases, board, tests = (read_table(folder, n) for n in ("cases", "leaderboard", "comparisons"))
    verdict = InverseVerdict(**json.loads((folder / VERDICT).read_bytes()))
    return InverseResults(folder, methods, criteria, verdict, cases, board, tests)
