"""A search for sub-Gaussian sources, such as mains hum, before a method starts.

A method that gives each output the density of its own kurtosis can miss them. Shared among many
super-Gaussian outputs, such a source changes the sign of none, and each output's density then
pushes to keep it shared.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from eegbench.core.records import Array
from eegbench.ica.numerics.nonlinearities import tanh_score
from eegbench.ica.numerics.whitening import nearest_rotation, principal_axes

_STEPS = 40
_MOST_STRETCHES, _STRETCH = 80, 250
# E[y tanh y] - E[tanh' y] for a sine of unit variance, near which the steps are then Newton's.
_CURVATURE = 0.2
# Half the excess kurtosis of a sine.
_KURTOSIS = -0.75


def subgaussian_start(rotation: Array, sphere: Array, data: Array) -> Array:
    """Turn a `rotation` of `sphere @ data` to give each clearly sub-Gaussian source an output.

    It turns no further than it must, and not at all if there is no such source.
    """
    n, n_times = data.shape
    length = min(_STRETCH, n_times)
    starts = np.linspace(0, n_times - length, min(_MOST_STRETCHES, n_times // length), dtype=int)
    white = (sphere @ data[:, (starts[:, None] + np.arange(length)).ravel()]).astype(np.float32)
    rows = _ascend(principal_axes(data)[1], white)
    # Slow drift has few independent values, so some mixture of it has light tails by chance.
    # Each stretch loses its mean, and only what is left counts.
    outputs = (rows @ white).reshape(n, -1, length)
    squares = np.square(outputs - outputs.mean(axis=2, keepdims=True)).reshape(n, -1)
    kurtoses = np.vecdot(squares, squares) / squares.sum(axis=1) / squares.mean(axis=1) - 3

    found = np.empty((0, n))
    for index in np.argsort(kurtoses)[: np.sum(kurtoses < _KURTOSIS)]:
        new = rows[index] - found @ rows[index] @ found
        if new @ new > 0.5:  # Many starts end at the same source.
            found = np.vstack([found, new / np.linalg.norm(new)])
    if not len(found):
        return rotation
    places = linear_sum_assignment(np.abs(found @ rotation.T), maximize=True)[1]
    turned = rotation - rotation @ found.T @ found
    turned[places] = found
    return nearest_rotation(turned)


def _ascend(rows: Array, white: Array) -> Array:
    """Move each unit row, on its own, up the mean of ln cosh y, which is high for light tails."""
    scores = np.empty_like(white)
    for _ in range(_STEPS):
        tanh_score(rows.astype(np.float32) @ white, scores)
        gradients = scores @ white.T / white.shape[1]
        rows = gradients + (_CURVATURE - np.vecdot(gradients, rows))[:, None] * rows
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows
