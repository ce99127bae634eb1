"""Which coefficients may be non-zero, where one term is a norm of the sources themselves.

A coefficient is zero if that term's dual, 2 K'u less what the other terms' duals carry, is inside
its limit. The ratio of the two is the coefficient's pressure.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.penalties import Penalty, group_max, group_norms
from eegbench.inverse.solvers.active_set import ActiveSet
from eegbench.inverse.solvers.cholesky import Csr, csr_arrays
from eegbench.inverse.solvers.interior_point import Iterate

_MARGIN = 0.97
_PRESSED = 0.98
_NEWCOMERS = 600
_RELIEF_STEPS = 30


class Screen:
    """The screening term `index` of a model, and the other norms, whose duals can relieve it.

    The weights may change later, but only all by one factor.
    """

    def __init__(self, form: Formulation, penalties: Sequence[Penalty], index: int) -> None:
        self._form, self.index, self.size = form, index, penalties[index].size
        self._diagonal = form.full_operators[index].diagonal()
        self._others = [m for m in range(len(penalties)) if m != index]
        self._norms = [m for m in self._others if penalties[m].kind != "l2"]
        self._transposes = {m: form.full_operators[m].T for m in self._others}
        if self._norms:
            blocks = [penalties[m].weight * form.full_operators[m] for m in self._norms]
            B = sparse.vstack(blocks, format="csr") @ sparse.diags_array(
                1 / self._limits(penalties)
            )
            stops = np.cumsum([H.shape[0] for H in blocks])
            sizes = [penalties[m].size for m in self._norms]
            self._terms = np.column_stack([[0, *stops[:-1]], stops, sizes])
            # Each row's step is one over a bound on its sum in the Hessian.
            sums = np.split(abs(B) @ abs(B).sum(axis=0), stops[:-1])
            steps = 1 / np.concatenate(list(map(group_max, sums, sizes)))
            self._relief = csr_arrays(B), csr_arrays(B.T.tocsr()), steps

    @classmethod
    def of(cls, form: Formulation, penalties: Sequence[Penalty]) -> "Screen | None":
        """The heaviest norm with a diagonal operator, if the model has one."""
        candidates = [
            m
            for m, H in enumerate(form.operators)
            if penalties[m].kind != "l2" and H.nnz == H.shape[1] == np.count_nonzero(H.diagonal())
        ]
        index = max(candidates, key=lambda m: penalties[m].weight, default=None)
        return None if index is None else cls(form, penalties, index)

    def _limits(self, penalties: Sequence[Penalty]) -> Array:
        return penalties[self.index].weight * self._diagonal

    def dual(self, u: Array, duals: Sequence[Array], penalties: Sequence[Penalty]) -> Array:
        """The screening term's dual over its weight that makes the sum of H'z equal 2 K'u."""
        carried = sum(penalties[m].weight * (self._transposes[m] @ duals[m]) for m in self._others)
        return (2 * u @ self._form.gain - carried) / self._limits(penalties)

    def pressure(self, duals: Sequence[Array]) -> Array:
        return np.repeat(group_norms(duals[self.index], self.size), self.size)

    def pressed(self, duals: Sequence[Array], known: Array) -> Array:
        """The coefficients near or past their limit; at least one.

        A wrong set gives a residual that presses everywhere, so only the worst newcomers count.
        """
        pressure = self.pressure(duals)
        pressed = pressure >= min(_PRESSED, pressure.max())
        newcomers = np.sort(pressure[pressed & ~known])[-max(_NEWCOMERS, known.sum() // 4) :]
        return pressed & (known | (pressure >= newcomers.min(initial=np.inf)))

    def first_point(self, data: Array, penalties: Sequence[Penalty]) -> Iterate:
        """A cold start, with the residual of a lasso with all the norms' weight."""
        costs = self._limits(penalties) + sum(penalties[m].weight for m in self._norms)
        active = ActiveSet(len(data))
        active.solve(self._form.lasso_atoms, costs / 2, data)
        return Iterate.cold(self._form, active.residual)

    def relieved(
        self, u: Array, duals: Sequence[Array], penalties: Sequence[Penalty]
    ) -> list[Array]:
        """Duals whose norm terms hold the pressure down to a margin wherever they can."""
        relief = list(duals)
        if self._norms:
            z = np.concatenate([duals[m] for m in self._norms])
            rest = [z_m * (m not in self._norms) for m, z_m in enumerate(duals)]
            unrelieved = self.dual(u, rest, penalties)
            _relieve(*self._relief, self._terms, unrelieved, self.size, z)
            for m, (start, stop, _) in zip(self._norms, self._terms, strict=True):
                relief[m] = z[start:stop]
        relief[self.index] = self.dual(u, relief, penalties)
        return relief

    def widened(self, chosen: Array, rings: int = 1) -> Array:
        """The chosen coefficients with rings of their neighbours, in whole groups."""
        for _ in range(rings):
            chosen = self._form.adjacency @ chosen > 0
        return group_max(chosen, self.size)


@kernel(error_model="numpy")
def _confine(z: Array, start: int, stop: int, size: int, radius: float) -> None:
    """Project each group of `z[start:stop]` on a ball."""
    if size == 1:
        for i in range(np.uint64(start), np.uint64(stop)):
            z[i] = min(max(z[i], -radius), radius)
        return
    for first in range(start, stop, size):
        square = 0.0
        for i in range(first, first + size):
            square += z[i] * z[i]
        for i in range(first, first + size):
            z[i] *= radius / max(square**0.5, radius)


@kernel(fastmath={"contract"})
def _add_rows(matrix: Csr, factors: Array, total: Array) -> None:
    """total += factors @ a sparse matrix, where most factors are zero."""
    starts, columns, values = matrix
    for row in range(len(factors)):
        factor = factors[row]
        if factor != 0:
            for entry in range(starts[row], starts[row + 1]):
                total[columns[entry]] += factor * values[entry]


@kernel()
def _relieve(B: Csr, Bt: Csr, steps: Array, terms: Array, dual: Array, size: int, z: Array) -> None:
    """Accelerated projected gradient in z, on the squared excess of `dual` - B'z; both change."""
    ahead, move, excess = z.copy(), -z, dual.copy()
    for count in range(_RELIEF_STEPS):
        _add_rows(B, move, dual)
        for i in range(len(dual)):
            excess[i] = dual[i]
        _confine(excess, 0, len(dual), size, _MARGIN)
        for i in range(len(dual)):
            excess[i] = dual[i] - excess[i]
        for r in range(len(z)):
            move[r] = 0.0
        _add_rows(Bt, excess, move)
        for r in range(len(z)):
            move[r] = ahead[r] + steps[r] * move[r]
        for m in range(len(terms)):
            _confine(move, terms[m, 0], terms[m, 1], terms[m, 2], 1.0)
        momentum = count / (count + 3)
        for r in range(len(z)):
            further = move[r] + momentum * (move[r] - z[r])
            z[r], move[r], ahead[r] = move[r], ahead[r] - further, further
