"""The elastic net, by Newton's method on its dual, which has one unknown per sensor."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from eegbench.core.records import Array
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.penalties import Penalty, group_norms
from eegbench.inverse.solvers.shrinkage import line_search, shrink
from eegbench.inverse.solvers.solution import LONGEST_STRIDE, Solution, lower_bound, strides

_MOST_STEPS = 2000
_GAP = 1e-14
# For the strides on the way to a lambda, which only supply its start.
_ROUGH_GAP = 1e-2
# Newton's method sees only the groups that were this near to their threshold at the last scan.
_WATCHED = 0.9
# Beyond this share, copying the watched groups costs more than it saves.
_MOST_COPIED = 0.3


class ElasticNet:
    """Minimise |v - A b|² + w1 sum of |b_g| + w2 |b|², over single entries or groups g.

    The residual u determines b = shrink(A'u, w1 / 2) / w2, and minimises a smooth convex function
    whose gradient is u + A b - v. The squared norm of that gradient is the duality gap.
    """

    def __init__(self, form: Formulation) -> None:
        self.form = form
        self._data = np.empty(0)
        self._history: list[tuple[float, Array]] = []
        self._identity = np.eye(len(form.gain))

    def solve(self, data: Array, penalties: Sequence[Penalty]) -> Solution:
        ridge = sum(p.weight for p in penalties if p.kind == "l2")
        threshold = sum(p.weight for p in penalties if p.kind != "l2") / 2
        size = max(p.size for p in penalties)
        near = (
            self._history and 1 / LONGEST_STRIDE < threshold / self._history[-1][0] < LONGEST_STRIDE
        )
        if not (near and np.array_equal(data, self._data)):
            self._data, self._history = data, []
            self._curvature = _Curvature(self.form.atoms, size)
            norms = group_norms(data @ self.form.gain, size)
            self._watched = np.flatnonzero(norms >= _WATCHED * norms.max())
            # Far from its start, Newton's method gains few atoms a step: come down in strides.
            for higher in strides(norms.max(), threshold)[:-1]:
                self._minimise(higher, ridge * higher / threshold, size, _ROUGH_GAP)
        u, residual, places, b = self._minimise(threshold, ridge, size, _GAP)
        conjugate = ridge * float(b @ b)
        penalty = 2 * threshold * group_norms(b, size).sum() + conjugate
        factor = dpotrf(self._hessian(places, b, threshold, ridge))[0]
        df = len(data) - (dtrtri(factor)[0] ** 2).sum()
        bound = lower_bound(data, u, conjugate=conjugate)
        support = places, len(self.form.atoms)
        return Solution.certified(
            b, float(residual @ residual), penalty, df, bound, support=support
        )

    def _start(self, threshold: float) -> Array:
        """Continue the path of u, linearly in lambda."""
        if len(self._history) < 2 or self._history[-1][0] == self._history[-2][0]:
            return self._history[-1][1] if self._history else self._data
        (older, u_older), (newer, u_newer) = self._history[-2:]
        return u_newer + (u_newer - u_older) * (threshold - newer) / (newer - older)

    def _minimise(
        self, threshold: float, ridge: float, size: int, gap: float
    ) -> tuple[Array, Array, Array, Array]:
        """u, the residual, and the places and values of the watched coefficients."""
        gain, watched = self.form.gain, self._watched
        u = self._start(threshold)
        while True:
            if size * len(watched) > _MOST_COPIED * gain.shape[1]:
                watched = np.arange(gain.shape[1] // size)
            places = (size * watched[:, None] + np.arange(size)).ravel()
            whole = len(places) == gain.shape[1]
            some = gain if whole else self.form.atoms.take(places, axis=0).T
            u, residual, b, correlations = self._newton(some, places, u, threshold, ridge, gap)
            norms = group_norms(correlations if whole else u @ gain, size)
            self._watched = np.flatnonzero(norms > _WATCHED * threshold)
            beyond = norms > threshold
            if whole or np.count_nonzero(beyond) == np.count_nonzero(beyond[watched]):
                break
            watched = np.flatnonzero(np.bincount(np.concatenate([watched, self._watched])))
        self._history = [*self._history[-1:], (threshold, u)]
        return u, residual, places, b

    def _newton(
        self, gain: Array, places: Array, u: Array, threshold: float, ridge: float, gap: float
    ) -> tuple[Array, Array, Array, Array]:
        """The best u for some columns of the gain, with its residual, b and A'u."""
        size = self._curvature.size if self._curvature.size > 1 else None
        data, correlations = self._data, u @ gain
        b = np.empty(len(places))
        for remaining in range(_MOST_STEPS, -1, -1):
            penalty = shrink(correlations, size, threshold, ridge, b)
            residual = data - gain @ b
            descent = residual - u
            if descent @ descent <= gap * (u @ u + penalty) or not remaining:
                break
            move = dposv(self._hessian(places, b, threshold, ridge), descent, overwrite_a=True)[1]
            change = move @ gain
            step = line_search(
                correlations, change, size, threshold, ridge, move, u - data, descent
            )
            if step**2 * (move @ move) <= 1e-30 * (u @ u):
                break
            u = u + step * move
            correlations += step * change
        return u, residual, b, correlations

    def _hessian(self, places: Array, b: Array, threshold: float, ridge: float) -> Array:
        return (self._identity + self._curvature(places, b, threshold / ridge) / ridge).T


class _Curvature:
    """A J A', where the shrinkage J is 1 along an active group and less across it."""

    def __init__(self, atoms: Array, size: int) -> None:
        self.size, self._atoms = size, atoms
        self._sum = np.zeros((atoms.shape[1],) * 2)
        self._active, self._changes = np.zeros(len(atoms), dtype=bool), 0

    def __call__(self, places: Array, b: Array, shrunk_by: float) -> Array:
        if self.size == 1:
            return self._of_entries(places, b)
        norms = group_norms(b, self.size)
        active = np.flatnonzero(norms)
        A = self._atoms[places.reshape(-1, self.size)[active]]
        kept = norms[active] / (norms[active] + shrunk_by)
        directions = b.reshape(-1, self.size)[active] * (np.sqrt(1 - kept) / norms[active])[:, None]
        along = np.einsum("gk,gks->gs", directions, A)
        across = (A * np.sqrt(kept)[:, None, None]).reshape(-1, A.shape[2])
        return across.T @ across + along.T @ along

    def _of_entries(self, places: Array, b: Array) -> Array:
        """It depends only on which are active, and few come or go in a step."""
        before, self._active = self._active, np.zeros(len(self._atoms), dtype=bool)
        self._active[places if len(b) < len(before) else ...] = b != 0
        changed = (self._active != before).nonzero()[0]
        self._changes += len(changed)
        if self._changes >= np.count_nonzero(self._active):  # Afresh, before rounding builds up.
            A = self._atoms.compress(self._active, axis=0)
            self._sum, self._changes = A.T @ A, 0
        elif len(changed):
            A = self._atoms.take(changed, axis=0)
            self._sum += A.T * np.where(before[changed], -1.0, 1.0) @ A
        return self._sum
