"""The rules that choose lambda from a path of solutions, blind to the truth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Problem
from eegbench.inverse.methods.gains import gain_modes

Rule = Literal["gcv", "l-curve", "discrepancy", "fixed"]
Lambda = PositiveFloat | None
Edge = Literal["", "lowest", "highest"]

N_LAMBDAS = 60
_DECADES = 6
# Scores this close are one score, so that rounding (and with it the unit) cannot break a tie.
_TIE = 1e-7
# Points of an L-curve nearer than this, in natural logarithms, make kinks and no corner.
_SHORTEST_CHORD = 0.2
# RSS grows about as this power of lambda. It only guides a search.
_TYPICAL_POWER = 1.5
# The candidates for the signal's power over the data's.
_STRENGTHS = np.geomspace(1e-4, 1e2, 61)


@dataclass(frozen=True, eq=False)
class Path:
    """What the rules need of each solution, from the largest lambda to the smallest.

    rss: (n_lambdas,), the residual sum of squares of the mean column.
    df: (n_lambdas,), the trace of the Jacobian of the fit.
    penalty: (n_lambdas,), the value of the penalty without its factor lambda.
    """

    rss: Array
    df: Array
    penalty: Array


def lambda_grid(highest: float, lowest: float = np.inf) -> Array:
    """The values that a rule chooses among: falling over six decades, or on to `lowest`."""
    return np.geomspace(highest, min(highest * 10.0**-_DECADES, lowest), N_LAMBDAS)


def check_rule(rule: Rule, lam: float | None, problem: Problem) -> None:
    """Refuse a rule that lacks what it needs, before any work is done."""
    if rule == "fixed" and lam is None:
        raise InputError("The rule `fixed` needs a value. Set `lam`, as in `lam: 0.01`.")
    if rule == "discrepancy" and lam is None and problem.noise_variance is None:
        raise InputError(
            "The rule `discrepancy` needs the noise variance, which is unknown for these data. "
            "Choose `gcv`, `l-curve` or `fixed`."
        )


def check_parameters(parameters: Mapping[str, Any], problem: Problem) -> None:
    """`check_rule` for a method's parameters, if it has those of a rule."""
    if {"rule", "lam"} <= parameters.keys():
        check_rule(parameters["rule"], parameters["lam"], problem)


def choose(rule: Rule, path: Path, problem: Problem) -> tuple[int, Edge]:
    """Apply a rule: the index into the path, and the end of the grid if it lies at one."""
    match rule:
        case "gcv":
            index = least(gcv(path.rss, path.df, len(problem.data)))
        case "l-curve":
            index = _corner(path)
        case "discrepancy":
            index = _first_within(path, noise_rss(problem))
        case _:
            raise ValueError(f"The rule {rule!r} cannot choose from this path.")
    index = min(index, _first_within(path, closest_rss(problem)))
    return index, edge_of(index, len(path.rss))


def least(scores: Array) -> int:
    return int(np.argmax(scores <= scores.min() * (1 + _TIE)))


def closest_rss(problem: Problem) -> float:
    """Where the problem allows for the head model's error, no rule may fit closer than
    `discrepancy`: that error is smooth and no noise to GCV or the L-curve, which would fit it.
    """
    limited = problem.model_error and problem.noise_variance is not None
    return noise_rss(problem) if limited else -np.inf


def search_discrepancy(
    rss_at: Callable[[int], float], lambdas: Array, problem: Problem
) -> tuple[int, Edge]:
    """The choice of `discrepancy` from a few solves, where RSS rises with lambda (if convex).

    rss_at: solves at an index into `lambdas`. The index returned is one that it was called with.
    """
    noise = max(noise_rss(problem), np.finfo(float).tiny)
    fall = _TYPICAL_POWER * np.log(lambdas[0] / lambdas[1])
    above, within, index = -1, len(lambdas), len(lambdas) // 3
    while within - above > 1:
        rss = rss_at(index)
        above, within = (above, index) if rss <= noise else (index, within)
        guess = index + (np.log(rss) - np.log(noise)) / fall
        index = int(np.clip(np.round(guess), above + 1, within - 1))
    index = min(within, len(lambdas) - 1)
    return index, edge_of(index, len(lambdas))


def _first_within(path: Path, rss: float) -> int:
    within = path.rss <= rss
    return int(np.argmax(within)) if within.any() else len(path.rss) - 1


def noise_rss(problem: Problem) -> float:
    """The expected squared norm of the noise in the mean column, or in a sample, given the data.

    Sources reach only a few of a dense cap's directions. The rest hold noise alone, so they count
    for what they hold: at n times the variance, any shortfall there would excuse a misfit of the
    signal. Each direction lies between the two by its Wiener weight, under the minimum norm's
    prior at its likeliest strength.
    """
    check_rule("discrepancy", None, problem)
    data, variance = np.asarray(problem.data, dtype=float), problem.noise_variance or 0.0
    if problem.times_s is None:
        data, variance = data.mean(axis=1, keepdims=True), variance / data.shape[1]
    if not variance:
        return 0.0
    reach, modes = gain_modes(problem.gain)
    powers = np.mean((modes.T @ data) ** 2, axis=1) / variance
    spreads = 1 + np.outer(_STRENGTHS * powers.mean(), np.maximum(reach / reach.mean(), 0))
    left = 1 / spreads[np.argmin(np.sum(np.log(spreads) + powers / spreads, axis=1))]
    return float(variance * min(np.sum(left**2 * powers + 1 - left), len(left)))


def edge_of(index: int, n_lambdas: int) -> Edge:
    return "highest" if index == 0 else "lowest" if index == n_lambdas - 1 else ""


def gcv(rss: Array | float, df: Array | float, n_sensors: int) -> Array:
    """Generalised cross-validation, n RSS / (n - df)²; infinite where df >= n."""
    left = n_sensors - np.asarray(df, dtype=float)
    return np.divide(n_sensors * rss, left**2, out=np.full(left.shape, np.inf), where=left > 0)


def reported_gcv(rss: float, df: float, n_sensors: int) -> float | None:
    """For an `Estimate`, which has None in place of infinity."""
    return float(gcv(rss, df, n_sensors)) if df < n_sensors else None


def _corner(path: Path) -> int:
    """The sharpest convex bend of log penalty against log RSS (Hansen, 1992).

    A curve without one never meets a noise floor, and gets the smallest lambda.
    """
    usable = np.flatnonzero((path.rss > 0) & (path.penalty > 0))
    points = np.log(path.rss[usable]) + 1j * np.log(path.penalty[usable])
    kept: list[int] = []
    for index, point in enumerate(points):
        if not kept or abs(point - points[kept[-1]]) >= _SHORTEST_CHORD:
            kept.append(index)
    chords = np.diff(points[kept])
    # As lambda falls the curve runs left, and at the corner turns up: clockwise.
    curvature = -np.angle(chords[1:] / chords[:-1]) / (abs(chords[1:]) + abs(chords[:-1]))
    if not (curvature > _TIE).any():
        return len(path.rss) - 1
    return int(usable[kept[1 + int(np.argmax(curvature))]])
