"""`eegbench reproduce` on the terminal."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import click

from eegbench.api.reproduction import (
    CHOICES_STUDY,
    reproduce_choices,
    reproduce_longer,
    reproduce_papers,
)
from eegbench.api.results import Results
from eegbench.cli.experiment import settings_from
from eegbench.cli.terminal import show_results, tell
from eegbench.core.errors import InputError


def reproduce(study: str | None, assignments: tuple[str, ...], jobs: str | None) -> None:
    if assignments and study in (None, CHOICES_STUDY):
        raise InputError("--set needs a study of one config. To vary a paper's, run its config.")
    settings = settings_from(assignments, jobs=jobs)
    flags = [f"--set {shlex.quote(assignment)}" for assignment in assignments]
    outcomes: Iterable[Results | str]
    page, failed = "README", False
    if study == CHOICES_STUDY:
        outcomes = reproduce_choices(Path.cwd(), settings)
    elif study:
        outcomes = [reproduce_longer(study, Path.cwd(), settings, flags)]
        page = f"published/{study}"
    else:
        outcomes = reproduce_papers(Path.cwd(), settings)
    for outcome in outcomes:
        if isinstance(outcome, Results):
            show_results(outcome)
            failed |= bool(outcome.failures)
        else:
            tell(outcome, "yellow")
    tell(f"Summary: results/{page}.md")
    if failed:
        raise click.exceptions.Exit(1)
