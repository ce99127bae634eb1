"""A run's report, from its stored files alone."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from eegbench.api.migration import migrated_config, migrated_folder
from eegbench.api.planning import EXPERIMENTS, Experiment
from eegbench.api.results import Results
from eegbench.core.errors import InputError
from eegbench.core.folders import expanded
from eegbench.core.schema import validate
from eegbench.engine.outputs import amended
from eegbench.engine.run import Run
from eegbench.engine.shortages import shortages_named
from eegbench.experiments.provenance import Failure, read_provenance
from eegbench.report.notes import note_section
from eegbench.report.page import Section, Table
from eegbench.report.render import write_report


def failure_sections(failures: Sequence[Failure]) -> list[Section]:
    if not failures:
        return []
    rows = [(failure.subject, failure.status, failure.message) for failure in failures]
    table = Table(
        "failures",
        pd.DataFrame(rows, columns=["subject", "status", "message"]),
        "The same command tries these again. provenance.json has their logs.",
        headers={"subject": "What", "status": "Status", "message": "Message"},
    )
    return [Section("Failures", [table])]


def draw(experiment: Experiment, config: Any, folder: Path, into: Path, run: Run) -> Results:
    """Read the run in `folder`, and write `report.html`, `figures/` and `tables/`."""
    provenance = read_provenance(folder)
    page = experiment.part("page")(config, folder)
    paper: list[Section] = []
    if config.paper:
        paper = import_module(f"eegbench.papers.{config.paper}").sections(config, folder)
    first, *rest = page.sections
    notes = note_section(provenance.notes)
    sections = [first, *failure_sections(provenance.failures), *paper, *rest, notes]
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
    config = validate(experiment.part("config"), settings, folder=folder)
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
