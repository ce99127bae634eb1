"""The field's methods beside MNE, scikit-learn, celer and skglm.

The sources are the template cortex's, within spheres, under 64 electrodes. A time covers the whole
way from lead field and data to sources, with nothing remembered from an earlier call. The lasso
libraries alone get the depth weights for free.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import mne
import numpy as np

from benchmarks.harness import Row, cpu_seconds
from eegbench.core.parameters import bind_parameters
from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_methods
from eegbench.experiments.fit import fit
from eegbench.heads.templates import template_cortex
from eegbench.inverse.methods.blocks import sensitivities
from tests.inverse.methods.peers import PAIRS, Peer, difference, peer_at

_TEMPORAL = ("lcmv", "rap-music", "mxne", "irmxne", "gamma-map")
_LINEAR = ("eloreta", "sloreta", "dspm", "wmne")
_GAP = 1e-6
_REPEATS = 30  # for times of a few milliseconds
_CALLS = count(1)


def measure() -> Iterator[Row]:
    mne.set_log_level("error")
    grid, normals = template_cortex()
    points = grid.points_mm - grid.points_mm.mean(axis=0)
    offsets = 0.075 * points / np.linalg.norm(points, axis=1).max()
    cortex = partial(peer_at, offsets, normals, "biosemi64", sources=(700, 2100, 4000))
    for fixed in (True, False):
        peer = cortex(n_samples=100, fixed=fixed)
        for name in (*_TEMPORAL, *_LINEAR):
            yield _against_mne(name, peer, "fixed" if fixed else "free")
    for n_samples in (1, 100):
        yield _against_lassos(cortex(n_samples=n_samples, fixed=True).problem)


def _afresh(name: str, problem: Problem, repeats: int, **parameters: Any) -> tuple[float, Estimate]:
    """A gain that differs by rounding defeats every memo."""
    method = inverse_methods[name]
    bound = bind_parameters(method.function, parameters)
    runs = []
    for _ in range(repeats):
        fresh = replace(problem, gain=problem.gain * (1 + 1e-13 * next(_CALLS)))
        runs.append(cpu_seconds(partial(fit, method, bound, fresh, 0)))
    return min(seconds for seconds, _ in runs), runs[-1][1].result


def _against_mne(name: str, peer: Peer, orientations: str) -> Row:
    theirs, parameters = PAIRS[name]
    slow = name == "gamma-map"
    seconds, expected = cpu_seconds(partial(theirs, peer))
    if seconds < 1:  # The first call imports.
        seconds, _ = cpu_seconds(partial(theirs, peer), 2)
    ours, estimate = _afresh(name, peer.problem, 1 if slow else 3, **parameters)
    note = f"sources differ by {difference(estimate.sources, expected):.0e}"
    if name in ("mxne", "irmxne", "gamma-map"):
        fields = (peer.problem.gain @ sources for sources in (estimate.sources, expected))
        note += f", their fields by {difference(*fields):.0e}"
    if name == "sloreta" and orientations == "free":
        note = "ours standardises by blocks, MNE by numbers"
    what = f"`{name}`, 100 samples, {orientations}"
    return Row(what, ours, "MNE", seconds, at_least=3 if name in _TEMPORAL else 2, note=note)


def _against_lassos(problem: Problem) -> Row:
    """Each peer runs at the loosest tolerance at which it comes within `_GAP` of our objective."""
    import celer
    import skglm
    from sklearn import linear_model

    ours, estimate = _afresh("mxne", problem, _REPEATS, lam=0.2, debias=False)
    weights = sensitivities(problem.gain, 1) ** 0.8
    design = np.asfortranarray(problem.gain / weights)
    gain_unit, data_unit = design.std(), problem.data.std()
    design, data = design / gain_unit, problem.data / data_unit
    alpha = estimate.weights[0] / (2 * len(data) * gain_unit * data_unit)

    def objective(x: Array) -> float:
        misfit = np.sum((data - design @ x) ** 2) / (2 * len(data))
        return float(misfit + alpha * np.linalg.norm(x, axis=1).sum())

    goal = (1 + _GAP) * objective(estimate.sources * weights[:, None] * gain_unit / data_unit)
    kind, target = ("Lasso", data[:, 0]) if data.shape[1] == 1 else ("MultiTaskLasso", data)

    def solve(library: Any, tolerance: float) -> Array:
        if library is celer and kind != "Lasso":  # Its estimator fails on today's scikit-learn.
            return celer.homotopy.mtl_path(design, target, alphas=[alpha], tol=tolerance)[1]
        model = getattr(library, kind)(alpha, fit_intercept=False, tol=tolerance, max_iter=5000)
        return model.fit(design, target).coef_

    times = {}
    for library in (linear_model, celer, skglm):
        for tolerance in np.logspace(-2, -9, 8):
            seconds, x = cpu_seconds(partial(solve, library, tolerance))
            if objective(x.T.reshape(len(weights), -1)) <= goal:
                if seconds < 1 or library is skglm:  # The first call may have compiled.
                    repeats = _REPEATS if seconds < 0.1 else 3
                    seconds = cpu_seconds(partial(solve, library, tolerance), repeats)[0]
                times[library.__name__.partition(".")[0]] = seconds
                break
    fastest = min(times, key=times.__getitem__)
    note = ", ".join(f"{name} {seconds:.3g} s" for name, seconds in times.items())
    what = f"`mxne`, {data.shape[1]} sample{'s' * (data.shape[1] > 1)}, fixed"
    return Row(what, ours, fastest, times[fastest], at_least=2, note=note)
