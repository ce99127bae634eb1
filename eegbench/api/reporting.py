"""A run's report and the results that it hands back, from its stored files alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from eegbench.api.migration import migrated_config, migrated_folder
from eegbench.api.planning import EXPERIMENTS, Experiment
from eegbench.core.errors import InputError
from eegbench.core.folders import expanded
from eegbench.core.records import Note
from eegbench.core.schema import validate
from eegbench.core.tables import read_csv
from eegbench.engine.outputs import amended
from eegbench.engine.run import Run
from eegbench.engine.shortages import shortages_named
from eegbench.experiments.provenance import Failure, read_provenance
from eegbench.report.methods import note_section
from eegbench.report.page import Page, Section, Table
from eegbench.report.render import write_report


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


def draw(experiment: Experiment, config: Any, folder: Path, into: Path, run: Run) -> Results:
    """Read the run in `folder`, and write `report.html`, `figures/` and `tables/`."""
    provenance = read_provenance(folder)
    page, paper = experiment.part(experiment.page)(config, folder), []
    if config.paper:
        study = import_module(f"eegbench.papers.{experiment.study}")
        paper = [section for section in study.sections(config, folder) if section.blocks]
    first, *rest = page.sections
    failures, notes = _failures(provenance.failures), note_section(provenance.notes)
    sections = [section for section in (first, failures, *paper, *rest, notes) if section.blocks]
    page = replace(page, title=config.title or page.title, sections=sections)
    write_report(page, into, run)
    tables = {path.stem: path.read_bytes() for path in sorted(folder.glob("*.csv"))}
    return Results(folder, provenance.notes, provenance.failures, 0, 0, page, paper, tables)


@shortages_named()
def redraw(folder: str | Path) -> Results:
    """Draw a finished run's report again, without its inputs, plug-ins or cache.

    Parameters
    ----------
    folder : str or Path
        The output folder of a run, by this version of eegbench or an earlier one.

    Returns
    -------
    Results
        The run's headline, tables, notes and failures.
    """
    folder = expanded(Path(folder)).absolute()
    if folder.name == "report.html":
        folder = folder.parent
    for name in ("config.yaml", "provenance.json"):
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}. Give the output folder of a finished run.")
    settings = migrated_config(folder / "config.yaml")
    # A stored config has every key, so the experiment is the one that knows most of them.
    experiment = min(EXPERIMENTS, key=lambda it: len(settings.keys() - it.keys))
    config = validate(experiment.config, settings, folder=folder)
    try:
        with (
            amended(folder) as staging,
            migrated_folder(folder) as current,
            Run(cache=False) as run,
        ):
            return replace(draw(experiment, config, current, staging, run), folder=folder)
    except FileNotFoundError as error:
        raise InputError(
            f"The run in {folder} lacks {Path(error.filename).name}. Put that file back, or repeat "
            f"the run: eegbench {experiment.command} {folder / 'config.yaml'}"
        ) from None


def _failures(failures: Sequence[Failure]) -> Section:
    rows = [(failure.subject, failure.status, failure.message) for failure in failures]
    frame = pd.DataFrame(rows, columns=["subject", "status", "message"])
    caption = "The same command tries these again. provenance.json has their logs."
    table = Table("failures", frame, caption, {"subject": "What"})
    return Section("Failures", [table] if failures else [])
