"""Matrices that make data white, and the small linear algebra that every family shares."""

from collections.abc import Iterator

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.ica.numerics.products import add_products


def sphering(data: Array) -> Array:
    """Return the symmetric matrix that gives the data unit covariance.

    Of all whitening matrices, it keeps each output nearest to its own channel.

    Parameters
    ----------
    data : ndarray, shape (n_channels, n_times)
        Centred samples.

    Returns
    -------
    ndarray, shape (n_channels, n_channels)
        The inverse square root of the covariance.

    Raises
    ------
    InputError
        If the channels are linearly dependent.
    """
    variances, axes = principal_axes(data)
    return (axes.T / np.sqrt(variances)) @ axes


def principal_whitening(data: Array) -> Array:
    """The matrix whose outputs are the principal components at unit variance, largest first."""
    variances, axes = principal_axes(data)
    return axes / np.sqrt(variances)[:, None]


def principal_axes(data: Array) -> tuple[Array, Array]:
    """The variances of centred `data` in falling order, and their axes as rows."""
    variances, axes = eigenvectors(_scatter(data) / data.shape[1])
    if variances[-1] <= np.finfo(float).eps * variances[0]:
        raise InputError(
            f"These {len(data)} channels are linearly dependent, so they cannot be whitened. "
            "Project the data onto their rank first, or set a lower rank."
        )
    return variances, axes


def _scatter(data: Array) -> Array:
    """data @ data.T, in double precision."""
    total = np.zeros((len(data), len(data)))
    whole = data.dtype == np.float64 and data.flags.c_contiguous
    for stretch in [data] if whole else map(np.ascontiguousarray, stretches(data)):
        add_products(stretch, stretch, total, lower=True)
    return np.tril(total) + np.tril(total, -1).T


def stretches(data: Array, width: int = 4096) -> Iterator[Array]:
    """Consecutive columns in double precision, so that float32 data are never converted whole."""
    for start in range(0, data.shape[1], width):
        yield np.asarray(data[:, start : start + width], dtype=np.float64)


def eigenvectors(matrix: Array) -> tuple[Array, Array]:
    """The falling eigenvalues of the symmetric part of `matrix`, and its eigenvectors as rows.

    Each vector's largest entry is positive, so that the sign is not LAPACK's choice.
    """
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    rows = vectors.T[::-1]
    largest = rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)]
    return values[::-1], rows * np.sign(largest)[:, None]


def nearest_rotation(matrix: Array) -> Array:
    """The matrix with orthonormal rows that is nearest to `matrix`: its polar factor."""
    if len(matrix) == 1:
        return matrix / np.linalg.norm(matrix)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def random_rotation(n: int, rng: np.random.Generator) -> Array:
    return nearest_rotation(rng.standard_normal((n, n)))
