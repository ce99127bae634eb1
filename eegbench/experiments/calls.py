"""How experiments call their workers: what a failure costs, and the order of the results."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from eegbench.core.errors import InputError
from eegbench.engine.jobs import Outcome
from eegbench.engine.run import Run
from eegbench.engine.tasks import Item, Result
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


def in_order(
    run: Run,
    task: Callable[[Item], Result],
    items: Iterable[Item],
    description: str = "",
    at_once: int | None = None,
) -> list[Result]:
    """Run the tasks as `Run.each` does, and return their results in the order of the items."""
    numbered = list(enumerate(items))
    done = run.each(lambda it: (it[0], task(it[1])), numbered, description, at_once=at_once)
    return [result for _, result in sorted(done, key=lambda it: it[0])]
