"""l1 on the gradient (total variation), by column generation with minimum cuts.

A solution is a sum of flat patches, each in one orientation, and a patch costs the number of edges
around it. So the model is a lasso over all patches, of which at most one per sensor is active.
The lasso is solved over the patches found so far. Its residual u is optimal if 2 K'u / w can flow
through edges of capacity one; where it cannot, the minimum cut encloses the patches to add.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from eegbench.core.records import Array
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.penalties import Penalty
from eegbench.inverse.solvers.active_set import ActiveSet, Atoms
from eegbench.inverse.solvers.cuts import Graph
from eegbench.inverse.solvers.solution import Solution, lower_bound

_STUCK = 1e-7
_MOST_ROUNDS = 5000
_PATCHES_KEPT = 2000


class Fusion:
    """Minimise |v - K j|² + w |D j|₁ exactly, once the unpenalised constants are projected out."""

    def __init__(self, form: Formulation) -> None:
        self.form = form
        self._graph, self._gains, self._least_flows = _network(form)
        n_sensors = len(form.gain)
        self._flows = np.zeros((form.n_orient, len(self._graph.ends)))
        # For each orientation: the dual that its flow was made for, and what could not flow.
        self._set_up, self._stuck = np.zeros((form.n_orient, n_sensors)), np.zeros(form.n_orient)
        self._patches: list[tuple[int, Array]] = []
        self._fields = np.empty((0, n_sensors))
        self._perimeters = np.empty(0)
        self._active = ActiveSet(n_sensors)

    def solve(self, data: Array, penalties: Sequence[Penalty]) -> Solution:
        weight = sum(penalty.weight for penalty in penalties)
        active = self._active
        for _ in range(_MOST_ROUNDS):
            active.solve(
                Atoms.of(self._fields, lasting=False), self._perimeters * (weight / 2), data
            )
            dual = active.residual * (2 / weight)
            # Once every sensor has its patch, the dual stays put as lambda falls.
            stale = np.linalg.norm(dual - self._set_up, axis=1) > 1e-13 * np.linalg.norm(dual)
            if not stale.any():
                break
            self._forget(dual)
            # An orientation that had no patch to add seldom has one until the others are done.
            failing = stale & (self._stuck > _STUCK)
            self._add_patches(dual, np.flatnonzero(failing if failing.any() else stale))
        levels = np.zeros((self._graph.n_nodes, self.form.n_orient))
        for member, value in zip(active.members, active.values, strict=True):
            orientation, inside = self._patches[member]
            levels[inside, orientation] += value
        x = levels[:-1] - levels[-1]
        residual = data - self.form.gain @ x.ravel()
        penalty = weight * np.abs(self.form.operators[0] @ x).sum()
        if stale.any():
            self._add_patches(dual, np.flatnonzero(stale))
        # What is stuck could be sent along a spanning tree, adding at most that much to an edge.
        bound = lower_bound(data, dual * (weight / 2), 1 + self._stuck.max())
        df = len(active.members)
        return Solution.certified(x.ravel(), residual @ residual, penalty, df, bound)

    def _add_patches(self, dual: Array, orientations: Array) -> None:
        fields, perimeters = [self._fields], [self._perimeters]
        for k in orientations:
            gain, flow = self._gains[k], self._flows[k]
            # The change in supply is smooth. Its least-squares flow leaves only local repairs.
            flow += (dual - self._set_up[k]) @ self._least_flows[k]
            self._stuck[k], regions, stuck, around = self._graph.setup(gain @ dual, flow)
            self._set_up[k] = dual
            if self._stuck[k] <= _STUCK:
                continue
            found = np.flatnonzero((np.abs(stuck) > 1e-3 * _STUCK) & (around > 0))
            if len(stuck) == 2:  # One region is the other's complement: the same patch.
                found = found[:1]
            for inside in regions == found[:, None]:
                # A patch and its complement differ only in sign.
                inside = ~inside if inside.mean() > 0.5 else inside
                self._patches.append((k, inside))
                fields.append(inside @ gain)
            perimeters.append(around[found])
        if len(fields) > 1:
            self._fields, self._perimeters = np.vstack(fields), np.concatenate(perimeters)

    def _forget(self, dual: Array) -> None:
        """Drop the patches that are furthest from being worth their cost, when there are many."""
        if len(self._patches) < 2 * _PATCHES_KEPT:
            return
        worth = np.abs(self._fields @ dual) / self._perimeters
        kept = np.union1d(np.argsort(worth)[-_PATCHES_KEPT:], self._active.members)
        self._active.members[:] = np.searchsorted(kept, self._active.members)
        self._patches = [self._patches[k] for k in kept]
        self._fields, self._perimeters = self._fields[kept], self._perimeters[kept]


@lru_cache(maxsize=1)
def _network(form: Formulation) -> tuple[Graph, Array, Array]:
    """The graph, and for each orientation its nodes' gains and each sensor's least flow."""
    D = form.operators[0].tocoo()
    (n_edges, n_free), n_sensors = D.shape, len(form.gain)
    # The points that the formulation holds at zero become one last node, which balances the rest.
    ends = np.full((n_edges, 2), n_free)
    ends[D.row, (D.data < 0).astype(int)] = D.col
    gains = form.atoms.reshape(n_free, -1, n_sensors).transpose(1, 0, 2)
    gains = np.ascontiguousarray(np.hstack([gains, -gains.sum(axis=1, keepdims=True)]))
    least = form.least_duals.reshape(n_edges, -1, n_sensors).transpose(1, 2, 0)
    return Graph(ends, n_free + 1), gains, np.ascontiguousarray(least)
