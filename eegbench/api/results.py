"""What a run hands back."""

from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path

import pandas as pd

from eegbench.core.records import Note
from eegbench.core.tables import read_csv
from eegbench.experiments.provenance import Failure
from eegbench.report.page import Page, Section


@dataclass(frozen=True, eq=False)
class Results:
    """A finished run.

    Attributes
    ----------
    folder : Path
        Where its files are.
    headline : str
        Its answer, in a sentence.
    tables : dict of str to pandas.DataFrame
        Its CSV files by stem, such as ``scores`` or ``leaderboard``.
    notes : list of Note
        What was changed in the inputs, and any warnings.
    failures : list of Failure
        The fits and inputs that failed. The other results stand.
    computed, reused : int
        How many steps, such as a fit or its scoring, ran, and how many came from the cache.
    """

    folder: Path
    notes: list[Note] = field(repr=False)
    failures: list[Failure]
    computed: int
    reused: int
    page: Page = field(repr=False)
    paper_sections: list[Section] = field(repr=False)
    # Held here, since the next run may replace the folder's files.
    csv_by_stem: dict[str, bytes] = field(repr=False)

    @property
    def headline(self) -> str:
        return self.page.headline

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {stem: read_csv(BytesIO(content)) for stem, content in self.csv_by_stem.items()}
