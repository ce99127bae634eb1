"""The sparse operators H, with a column per point. They act on each orientation alike."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu

from eegbench.core.records import Array
from eegbench.inverse.methods.blocks import sensitivities

_LATTICE_DEGREE = 6
_LEAK = 0.01
_EVEN_LEAK = 0.07
_EVEN_DEPTH = 0.8
_EVEN_RIDGE = 0.1


def gradient(neighbours: Array, n_points: int) -> sparse.csr_array:
    """D: a row of +1 and -1 for each pair of neighbours."""
    n_pairs = len(neighbours)
    entries = np.tile([1.0, -1.0], n_pairs)
    rows = np.repeat(np.arange(n_pairs), 2)
    return sparse.csr_array((entries, (rows, neighbours.ravel())), shape=(n_pairs, n_points))


def even_laplacian(gain: Array, neighbours: Array, n_orient: int) -> sparse.csr_array:
    """W ((1 + leak) I - mean of the neighbours): a Laplacian without favourite places.

    A point is compared with the neighbours that it has, so the thick parts of a ragged grid gain
    nothing. Each row is weighted by the norm of the field of the bump that it alone penalises, so
    shallow bumps gain little either. That norm discounts the few broad patterns that all bumps
    share. The constants are our own, chosen by the spread and error of peaks for random sources.
    """
    n_points = gain.shape[1] // n_orient
    L = (1 + _EVEN_LEAK) * sparse.eye_array(n_points) - local_means(neighbours, n_points)
    bumps = factorise(L).solve(by_point(np.ascontiguousarray(gain.T), n_orient), "T")
    fields = bumps.reshape(-1, len(gain))
    powers, axes = np.linalg.eigh(fields.T @ fields)
    discounted = fields @ (axes / np.sqrt(powers + _EVEN_RIDGE * powers.sum()))
    return sparse.csr_array(depth_weights(discounted.T, n_orient, _EVEN_DEPTH) @ L)


def local_means(neighbours: Array, n_points: int, own: float = 0.0) -> sparse.csr_array:
    """Row i takes the mean over point i's neighbours and, with the weight `own`, itself."""
    links = sparse.coo_array((np.ones(len(neighbours)), neighbours.T), shape=(n_points, n_points))
    links = sparse.csr_array(links + links.T + own * sparse.eye_array(n_points))
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(links.sum(axis=1), 1)) @ links)


def laplacian(neighbours: Array, n_points: int) -> sparse.csr_array:
    """L = I - adjacency / 6 on a lattice: sources are zero outside the grid, so L is invertible.

    On other graphs, a point with more than six neighbours has degree / 6 on the diagonal, and a
    piece in which no point lacks a neighbour leaks a little everywhere instead.
    """
    D = gradient(neighbours, n_points)
    lacking = np.maximum(_LATTICE_DEGREE - np.bincount(neighbours.ravel(), minlength=n_points), 0)
    piece = pieces(neighbours, n_points)
    closed = np.bincount(piece, weights=lacking)[piece] == 0
    diagonal = sparse.diags_array(lacking / _LATTICE_DEGREE + _LEAK * closed)
    return sparse.csr_array(D.T @ D / _LATTICE_DEGREE + diagonal)


def depth_weights(gain: Array, n_orient: int, exponent: float) -> sparse.csr_array:
    """The norm of each point's gain over the largest such norm, to a power, on the diagonal."""
    return sparse.diags_array(sensitivities(gain, n_orient) ** exponent, format="csr")


def pieces(neighbours: Array, n_points: int) -> Array:
    """The label of the connected piece that each point belongs to."""
    links = sparse.coo_array((np.ones(len(neighbours)), neighbours.T), shape=(n_points, n_points))
    return connected_components(links, directed=False)[1]


def factorise(matrix: sparse.sparray) -> SuperLU:
    """Factor a positive definite matrix or a Laplacian, in minimum-degree order, unpivoted."""
    columns, options = sparse.csc_array(matrix), {"SymmetricMode": True}
    return splu(columns, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def by_point(columns: Array, n_orient: int) -> Array:
    """(n_points * n_orient, k) as (n_points, n_orient * k), the shape that operators act on."""
    return columns.reshape(len(columns) // n_orient, -1)
