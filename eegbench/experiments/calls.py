"""What an experiment does when a call in a worker fails: record it and go on, or refuse."""

from collections.abc import Callable, Mapping
from typing import Any

from eegbench.core.errors import InputError
from eegbench.engine.cells import Outcome
from eegbench.engine.run import Run
from eegbench.experiments.provenance import Failure

Function = Callable[..., Mapping[str, Any]]


def attempt(
    run: Run, failures: list[Failure], label: str, function: Function, /, **arguments: Any
) -> Outcome:
    """Run a call, and add it to `failures` if it fails."""
    outcome = run(label, function, **arguments)
    if outcome.failed:
        failures.append(Failure.of(outcome))
    return outcome


def require(run: Run, label: str, function: Function, /, **arguments: Any) -> dict[str, Any]:
    """Return the values of a call without which a recording cannot be used."""
    outcome = run(label, function, **arguments)
    if outcome.status != "ok":
        raise InputError(f"{label} failed: {outcome.message}")
    return outcome.values
