"""A problem's gain by point, its depth weights, and what removed components hide of it."""

from typing import Annotated

import numpy as np
from pydantic import Field

from eegbench.core.memo import memoised
from eegbench.core.records import Array, Problem
from eegbench.inverse.methods import blocks

Depth = Annotated[float, Field(ge=0, le=1)]
DEPTHS = {"depth": (0.0, 0.5, 0.8, 1.0)}

# Beyond the lead field's strongest directions, the head's error hides what sources put there.
MOST_DIRECTIONS = 64
# The weight of a point's hidden field, where it is standardised.
_HIDDEN_WEIGHT = 0.03


def gain_blocks(problem: Problem) -> Array:
    """(n_points, n_orient, n_sensors)."""
    return blocks.point_blocks(problem.gain, problem.n_orient)


@memoised
def gain_modes(gain: Array) -> tuple[Array, Array]:
    """The eigenvalues of G G', rising, and its eigenvectors as columns."""
    gain = np.asarray(gain, dtype=float)
    return np.linalg.eigh(gain @ gain.T)


def fields_at(points: Array | list[int], problem: Problem) -> Array:
    """The gain of these points: (n_sensors, len(points), n_orient)."""
    return problem.gain.reshape(len(problem.gain), -1, problem.n_orient)[:, points]


def whole_gain(problem: Problem) -> Array:
    """The lead field from before any component was removed, with the seen sensors first.

    Priors rest on it: a removal makes no source near the eyes likelier or stronger.
    """
    hidden = problem.hidden_gain
    return problem.gain if hidden is None else np.vstack([problem.gain, hidden])


def depth_weights(problem: Problem, depth: float) -> Array:
    """(n_points,): each point's sensitivity in the `whole_gain`, to the power `depth`."""
    return blocks.sensitivities(whole_gain(problem), problem.n_orient) ** depth


def with_hidden(squares: Array, problem: Problem) -> Array:
    """Add a little of each point's hidden field to its `grams`, in any metric of the sensors.

    Standardised by what a removal leaves of its field, a point near the eyes fits almost anything,
    by a huge current. This charges for that current. `squares` may hold the grid several times.
    """
    if problem.hidden_gain is None:
        return squares
    seen = blocks.squared_norms(gain_blocks(problem))
    hidden = blocks.grams(blocks.point_blocks(problem.hidden_gain, problem.n_orient))
    shares = np.resize(hidden * blocks.reciprocal(seen)[:, None, None], squares.shape)
    return squares + _HIDDEN_WEIGHT * np.einsum("poo->p", squares)[:, None, None] * shares
