"""What a worker computes for one method."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import Method
from eegbench.experiments.fit import fit
from eegbench.inverse.hotelling import hotelling_t2
from eegbench.inverse.source_maps import source_map

MOST_PEAKS = 5

InverseMethod = Method[Problem, Estimate]


def invert_average(
    method: InverseMethod, parameters: Mapping[str, Any], problem: Problem, seed: int
) -> dict[str, Any]:
    fitted = fit(method, parameters, problem, seed)
    estimate = fitted.result
    currents = estimate.sources.reshape(-1, problem.n_orient, problem.data.shape[1])
    residual = problem.data - problem.gain @ estimate.sources
    spread = source_map(problem.positions_mm, estimate.sources, 1.0)
    return {
        "sources": _rms_vectors(currents).ravel(),
        "courses": np.linalg.norm(currents, axis=1).astype(np.float32),
        "peaks_mm": _peaks_mm(problem, estimate.sources),
        "places": np.array([[*position, *rest] for position, *rest in estimate.places], float),
        "half_maximum_points": spread.active.sum(),
        "explained_percent": 100 * (1 - np.sum(residual**2) / np.sum(problem.data**2)),
        "weights": np.array(estimate.weights, dtype=float),
        "lambda": estimate.lam,
        "edge": estimate.edge,
        "gcv": estimate.gcv,
        "gap": estimate.gap,
        "converged": estimate.converged,
        "seconds": fitted.seconds,
    }


def invert_trials(
    method: InverseMethod, parameters: Mapping[str, Any], problem: Problem, seed: int
) -> dict[str, Any]:
    """A method tunes itself on the columns' mean, so every trial gets the average's weights."""
    estimate = fit(method, parameters, problem, seed).result
    currents = estimate.sources.reshape(-1, problem.n_orient, problem.data.shape[1])
    t2 = hotelling_t2(currents)
    return {"t2": t2, "peaks_mm": _peaks_mm(problem, t2), "converged": estimate.converged}


def locate(
    method: InverseMethod, parameters: Mapping[str, Any], problem: Problem, cases: Array, seed: int
) -> dict[str, Any]:
    """Solve each of `cases` (case, sensor, column) afresh, in place of the problem's data.

    Returns `peaks_mm` (case, peak, 3), padded with NaN: the method's places, or else its peaks.
    """
    peaks = np.full((len(cases), MOST_PEAKS, 3), np.nan)
    for row, data in zip(peaks, cases, strict=True):
        estimate = fit(method, parameters, replace(problem, data=data), seed).result
        places = [place.position_mm for place in estimate.places]
        found = np.array(places or _peaks_mm(problem, estimate.sources))[:MOST_PEAKS]
        row[: len(found)] = found
    return {"peaks_mm": peaks}


def linear_filter(
    method: InverseMethod, parameters: Mapping[str, Any], problem: Problem
) -> dict[str, Any]:
    """Of a linear method at a fixed lambda, where the columns are unit voltages."""
    return {"filter": fit(method, parameters, problem, 0).result.sources}


def _rms_vectors(currents: Array) -> Array:
    """From (point, orientation, time): each point's strongest sample, at its RMS length."""
    lengths = np.linalg.norm(currents, axis=1)
    strongest = currents[np.arange(len(currents)), :, lengths.argmax(axis=1)]
    highest = lengths.max(axis=1, keepdims=True)
    shares = np.divide(lengths, highest, out=np.zeros_like(lengths), where=highest > 0)
    return strongest * np.sqrt(np.mean(shares**2, axis=1, keepdims=True))


def _peaks_mm(problem: Problem, sources: Array) -> Array:
    """(peak, 3), highest first; none in a map of zeros."""
    estimate = source_map(problem.positions_mm, sources, 1.0)
    return estimate.peaks_mm if estimate.highest else np.empty((0, 3))
