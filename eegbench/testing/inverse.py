"""The contract of an inverse method, as checks that an author can call from a test."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from eegbench.core.checks import BrokenContract
from eegbench.core.errors import InputError, Skipped
from eegbench.core.parameters import bind_parameters
from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_methods
from eegbench.inverse.samples import apply_method
from eegbench.testing.examples import small_problem, small_response

_TOLERANCE = 1e-4
_ARRAYS = ("gain", "data", "positions_mm", "neighbours", "times_s", "baseline")


def check_inverse_method(method: str | Callable[..., Estimate], /, **parameters: Any) -> None:
    """Check that an inverse method keeps the contract that a benchmark relies on.

    Its sources must be finite, of the right shape and not all zero; repeat with the seed; follow
    the units of data and gain; and not depend on the order of sensors or columns. It must leave
    its input as it was. It may refuse fixed orientations and an unknown noise variance, by
    raising `Skipped` or `InputError`. A standardised map is compared up to a factor.

    A temporal method is checked on samples in time, whose order may matter. It may also refuse a
    single instant and a missing baseline.

    Parameters
    ----------
    method : str or callable
        A registered name, or a function `(problem, rng, *, parameters...)`.
    **parameters
        The values of the method's parameters.

    Raises
    ------
    BrokenContract
        If a check fails. The message names the cause.
    """
    found = inverse_methods.resolve(method)
    bound = bind_parameters(found.function, parameters)

    def solve(problem: Problem) -> Array:
        before = {name: np.copy(getattr(problem, name)) for name in _ARRAYS}
        sources = apply_method(found, problem, np.random.default_rng(0), bound).sources
        for name, values in before.items():
            if not np.array_equal(getattr(problem, name), values):
                raise BrokenContract(f"The method changed `problem.{name}`. Work on a copy.")
        if not sources.any():
            raise BrokenContract("The sources are all zero, though the data hold a clear signal.")
        return sources / np.linalg.norm(sources) if found.standardised else sources.copy()

    problem = small_response() if found.temporal else small_problem()
    sources = solve(problem)
    _expect(solve(problem), sources, "differ between two runs with one seed. Draw only from `rng`")
    identity = np.eye(len(problem.data))
    for factor in (1e-6, 1e6):
        undo = 1.0 if found.standardised else factor
        assert problem.noise_variance is not None
        noise = factor**2 * problem.noise_variance
        _expect(
            solve(replace(_measured(problem, factor * identity), noise_variance=noise)) / undo,
            sources,
            f"do not follow the unit of the data (times {factor:g}). Make constants relative",
        )
        _expect(
            solve(replace(problem, gain=factor * problem.gain)) * undo,
            sources,
            f"do not follow the unit of the gain (times {factor:g}). Make constants relative",
        )
    order = np.random.default_rng(0).permutation(len(problem.data))
    shuffled = replace(_measured(problem, identity[order]), gain=problem.gain[order])
    _expect(solve(shuffled), sources, "depend on the order of the sensors")

    harder = [_fixed_orientations(problem), replace(problem, noise_variance=None)]
    if found.temporal:
        harder += [replace(problem, baseline=None), small_problem()]
    else:
        trials = small_problem(n_columns=3)
        _expect(
            solve(replace(trials, data=trials.data[:, ::-1]))[:, ::-1],
            solve(trials),
            "depend on the order of the columns. Tune once, on their mean",
        )
    for each in harder:
        with suppress(Skipped, InputError):
            solve(each)


def _measured(problem: Problem, matrix: Array) -> Problem:
    """The problem with `matrix` applied to its data and baseline."""
    baseline = None if problem.baseline is None else matrix @ problem.baseline
    return replace(problem, data=matrix @ problem.data, baseline=baseline)


def _expect(found: Array, expected: Array, fault: str) -> None:
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not difference < _TOLERANCE:
        raise BrokenContract(f"The sources {fault}. The relative difference is {difference:.2g}.")


def _fixed_orientations(problem: Problem) -> Problem:
    return replace(problem, gain=problem.gain[:, 2::3], n_orient=1)
