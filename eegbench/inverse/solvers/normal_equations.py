"""The linear system of a Newton or MM step: sparse in the sources, plus a term of rank n."""

import threading
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgetrf, dgetrs

from eegbench.core.records import Array
from eegbench.inverse.solvers.cholesky import SparseFactor
from eegbench.inverse.solvers.panels import fill_reducing_order
from eegbench.inverse.solvers.tiles import aligned, step_for


class _Workspace(threading.local):
    """For the two large arrays of the system in use. Fresh memory for each of a search's many
    systems would cost as much as their arithmetic.
    """

    atoms = half = np.empty(0)
    places: Array | None = None


_workspace = _Workspace()


class NormalEquations:
    """Solve  H' Theta H x - 2 K'u = a,  K x + u = b  through an n x n system in u.

    H is the terms' operators stacked. Theta is block diagonal, with a block per group of rows.
    The unknowns are taken in `order`: `H`, `atoms`, `a` and `x` all follow it.
    A `solve` needs the thread's last `update` to have been this system's.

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
        self.H, self.Ht, self._all_atoms = self._factor.H, self._factor.Ht, atoms
        self._places = self.order if places is None else places[self.order]

    @property
    def atoms(self) -> Array:
        """Good until another system is used."""
        n_unknowns, n = len(self._places), self._all_atoms.shape[1]
        if len(_workspace.atoms) < (size := len(self._all_atoms) * step_for(n)):
            _workspace.atoms, _workspace.half, _workspace.places = (
                aligned(size),
                aligned(size),
                None,
            )
        atoms = _workspace.atoms[: n_unknowns * n].reshape(-1, n)
        if _workspace.places is not self._places:
            self._all_atoms.take(self._places, axis=0, out=atoms, mode="clip")
            _workspace.places = self._places
        return atoms

    def update(self, blocks: Sequence[Array]) -> None:
        """Take Theta from each term's blocks: (n_groups, size, size), or (n_rows,) at size one."""
        self._factor.update(np.concatenate([block.ravel() for block in blocks]))
        self._half, gram = self._factor.gram(self.atoms, _workspace.half)
        self._lu = dgetrf(2 * gram + np.eye(len(gram)))[:2]

    def solve(self, a: Array, b: Array) -> tuple[Array, Array]:
        assert _workspace.places is self._places
        y = self._factor.forward(a)
        u = dgetrs(*self._lu, b - (y / self._factor.pivots) @ self._half)[0]
        return self._factor.backward((y + self._half @ (2 * u)) / self._factor.pivots), u

    def fitted_shares(self) -> Array:
        """The eigenvalues of the fit's Jacobian, if Theta is the penalty's Hessian."""
        return 1 - np.linalg.eigvalsh(dgetrs(*self._lu, np.eye(len(self._lu[1])))[0])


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
