"""The elastic net, by Newton's method on its dual, which has one unknown per sensor."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.penalties import Penalty, group_norms
from eegbench.inverse.solvers.shrinkage import line_search, scan, shrunk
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
            correlations = correlations if whole else u @ gain
            self._watched, missed = scan(
                correlations, size, threshold, _WATCHED * threshold, watched
            )
            if not missed:
                break
            watched = np.flatnonzero(np.bincount(np.concatenate([watched, self._watched])))
        self._history = [*self._history[-1:], (threshold, u)]
        return u, residual, places, b

    def _newton(
        self, gain: Array, places: Array, u: Array, threshold: float, ridge: float, gap: float
    ) -> tuple[Array, Array, Array, Array]:
        """The best u for some columns of the gain, with its residual, b and A'u."""
        data, size, correlations = self._data, self._curvature.size, u @ gain
        for remaining in range(_MOST_STEPS, -1, -1):
            b, penalty = shrunk(correlations, size, threshold, ridge)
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
        self._members, self._changes = np.empty(0, np.int64), 0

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
        self._members, entered, left = _turnover(self._members, places, b)
        self._changes += len(entered) + len(left)
        if self._changes >= len(self._members):  # Afresh, before rounding errors build up.
            self._sum[:], self._changes, entered, left = 0, 0, self._members, left[:0]
        for changed, combine in ((entered, np.add), (left, np.subtract)):
            if len(changed):
                A = self._atoms.take(changed, axis=0)
                combine(self._sum, A.T @ A, out=self._sum)
        return self._sum


@kernel()
def _turnover(before: Array, places: Array, b: Array) -> tuple[Array, Array, Array]:
    """The places where b is not zero, those new among them, and those gone. All are sorted."""
    now, entered, left = np.empty_like(places), np.empty_like(places), np.empty_like(before)
    n_now = n_entered = n_left = old = 0
    for index in range(len(places)):
        if b[index] != 0:
            while old < len(before) and before[old] < places[index]:
                left[n_left] = before[old]
                n_left, old = n_left + 1, old + 1
            if old < len(before) and before[old] == places[index]:
                old += 1
            else:
                entered[n_entered] = places[index]
                n_entered += 1
            now[n_now] = places[index]
            n_now += 1
    return now[:n_now], entered[:n_entered], np.concatenate((left[:n_left], before[old:]))
