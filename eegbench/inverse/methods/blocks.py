"""Algebra on each point's block of the gain."""

from functools import reduce

import numpy as np

from eegbench.core.records import Array

# A direction that the sensors see this much more weakly (in power) than the strongest of any
# point is silent: dividing by its gain would only amplify rounding errors.
_SILENT = 1e-12
# The closed form of a 3 x 3 root is trusted while its determinant is this part of its trace cubed.
_WELL_CONDITIONED = 1e-5


def point_blocks(gain: Array, n_orient: int) -> Array:
    """Each point's columns as rows: (n_points, n_orient, n_sensors), contiguous."""
    return np.ascontiguousarray(gain.T, dtype=float).reshape(-1, n_orient, len(gain))


def flat(blocks: Array) -> Array:
    """(n_points, n_orient, k) as (n_points * n_orient, k)."""
    return blocks.reshape(len(blocks) * blocks.shape[1], blocks.shape[2])


def transformed(blocks: Array, matrix: Array) -> Array:
    """`blocks @ matrix` as one matrix product, which is much faster than one for each point."""
    return (flat(blocks) @ matrix).reshape(*blocks.shape[:2], *matrix.shape[1:])


def squared_norms(blocks: Array) -> Array:
    """Of each point's block, (n_points,)."""
    if blocks.size == len(blocks):
        return np.square(blocks.ravel())
    return np.einsum("pos,pos->p", blocks, blocks)


def sensitivities(gain: Array, n_orient: int) -> Array:
    """The norm of each point's gain over the largest such norm, and never quite zero."""
    powers = np.einsum("sc,sc->c", gain, gain, dtype=float)
    powers = reduce(np.add, powers.reshape(-1, n_orient).T)  # Faster than a sum along short rows.
    return np.sqrt(np.maximum(powers / powers.max(), _SILENT))


def first_best(scores: Array) -> int:
    """With three sensors every point fits exactly, and rounding must not choose among them."""
    return int(np.argmax(scores >= (1 - 1e-10) * scores.max()))


def principal_axes(squares: Array) -> tuple[Array, Array]:
    """Singular values (n_points, n_orient) of each block from its `grams`, and its axes as the
    columns of (n_points, n_orient, n_orient). A silent direction gets exactly zero.
    """
    powers, axes = np.linalg.eigh(squares)
    return np.sqrt(np.where(powers > _SILENT * powers.max(), powers, 0.0)), axes


def reciprocal(values: Array) -> Array:
    """1 / values, and zero where they are zero."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def grams(blocks: Array) -> Array:
    """B B' of each block."""
    return squared_norms(blocks)[:, None, None] if blocks.shape[1] == 1 else blocks @ blocks.mT


def gram_roots(grams: Array, strongest: float | None = None) -> Array:
    """The inverse square roots, with zero in directions that are silent beside `strongest`."""
    traces = np.einsum("poo->p", grams)
    floor = _SILENT * (strongest or traces.max())
    if grams.shape[1] == 1:
        return reciprocal(np.sqrt(grams * (grams > floor)))
    roots, rest = np.empty_like(grams), np.ones(len(grams), dtype=bool)
    if grams.shape[1] == 3:
        with np.errstate(all="ignore"):
            roots, determinants = _inverse_roots_3(grams / traces[:, None, None])
            roots /= np.sqrt(traces)[:, None, None]
        rest = ~((determinants > _WELL_CONDITIONED) & (determinants * traces > floor))
    powers, axes = np.linalg.eigh(grams[rest])
    roots[rest] = axes * reciprocal(np.sqrt(powers * (powers > floor)))[:, None, :] @ axes.mT
    return roots


def _inverse_roots_3(C: Array) -> tuple[Array, Array]:
    """C^(-1/2) and det C of symmetric (n, 3, 3) of trace 1, in closed form.

    Cardano's formula gives the largest eigenvalue, and with it the invariants of U = C^(1/2). The
    Cayley-Hamilton theorem then gives U and its inverse as polynomials in C (Franca, 1989).
    """
    (a, b, c), (_, d, e), (_, _, f) = C.transpose(1, 2, 0)
    minors = a * d + a * f + d * f - b * b - c * c - e * e
    determinant = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
    radius = np.sqrt(np.maximum(1 - 3 * minors, 1e-30))
    cosine = np.clip((2 - 9 * minors + 27 * determinant) / (2 * radius**3), -1, 1)
    largest = (1 + 2 * radius * np.cos(np.arccos(cosine) / 3)) / 3
    third = np.sqrt(determinant)
    first = np.sqrt(largest) + np.sqrt(1 - largest + 2 * third / np.sqrt(largest))
    second = (first**2 - 1) / 2
    ratio = first / (first * second - third)
    factors = np.array([ratio, 1 - ratio * (first**2 - second), second - ratio * first * third])
    square, linear, constant = (factors / third)[:, :, None, None]
    return square * (C @ C) + linear * C + constant * np.eye(3), determinant
