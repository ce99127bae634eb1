"""The linear system of a Newton or MM step: sparse in the sources, plus a term of rank n."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgetrf, dgetrs

from eegbench.core.records import Array
from eegbench.inverse.solvers.cholesky import SparseFactor
from eegbench.inverse.solvers.panels import fill_reducing_order


class NormalEquations:
    """Solve  H' Theta H x - 2 K'u = a,  K x + u = b  through an n x n system in u.

    H is the terms' operators stacked. Theta is block diagonal, with a block per group of rows.
    The unknowns are taken in `order`: `H`, `atoms`, `a` and `x` all follow it.

    places: the rows of `atoms` that the unknowns stand for, if not all.
    """

    def __init__(
        self,
        atoms: Array,
        operators: Sequence[sparse.csr_array],
        sizes: Sequence[int],
        places: Array | None = None,
    ) -> None:
        counts = [H.shape[0] for H in operators]
        self.rows = [
            slice(stop - n, stop) for n, stop in zip(counts, np.cumsum(counts), strict=True)
        ]
        pattern = _block_pattern(np.repeat(sizes, np.floor_divide(counts, sizes)))
        stacked = sparse.vstack(operators, format="csr")
        order = fill_reducing_order(abs(stacked).T @ pattern @ abs(stacked))
        self._factor = SparseFactor(stacked[:, order], pattern)
        self.order = order[self._factor.order]
        self.H, self.Ht = self._factor.H, self._factor.Ht
        self.atoms = atoms.take(self.order if places is None else places[self.order], axis=0)

    def update(self, blocks: Sequence[Array]) -> None:
        """Take Theta from each term's blocks: (n_groups, size, size), or (n_rows,) at size one."""
        self._factor.update(np.concatenate([block.ravel() for block in blocks]))
        self._half, gram = self._factor.gram(self.atoms)
        self._lu = dgetrf(2 * gram + np.eye(len(gram)))[:2]

    def solve(self, a: Array, b: Array) -> tuple[Array, Array]:
        y = self._factor.forward(a)
        u = dgetrs(*self._lu, b - (y / self._factor.pivots) @ self._half)[0]
        return self._factor.backward((y + self._half @ (2 * u)) / self._factor.pivots), u

    def degrees_of_freedom(self) -> float:
        """The trace of the fit's Jacobian, if Theta is the penalty's Hessian."""
        n = len(self._lu[1])
        return float(n - dgetrs(*self._lu, np.eye(n))[0].trace())


def radial_blocks(across: Array, along: Array, directions: Array) -> Array:
    """Blocks with eigenvalue `along` in `directions`, (n_groups, size), and `across` otherwise."""
    outer = directions[:, :, None] * directions[:, None, :]
    rest = np.eye(directions.shape[1]) - outer
    return across[:, None, None] * rest + along[:, None, None] * outer


def _block_pattern(sizes: Array) -> sparse.csr_array:
    """Ones in square blocks along the diagonal."""
    widths = np.repeat(sizes, sizes)
    starts = np.concatenate([[0], np.cumsum(widths)])
    first_columns = np.repeat(np.cumsum(sizes) - sizes, sizes)
    columns = np.arange(starts[-1]) + np.repeat(first_columns - starts[:-1], widths)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(widths),) * 2)
