"""Preconditioned L-BFGS in relative coordinates (Ablin, Cardoso and Gramfort, 2018).

A step E moves the unmixing matrix from W to (I + E) W. Near independence the Hessian in E falls
into 2 x 2 blocks, one for each pair of outputs, and L-BFGS need only learn the rest.
"""

from collections.abc import Iterator
from typing import Protocol, Self, TypeVar

import numpy as np

from eegbench.core.records import Array
from eegbench.ica.numerics.bfgs import InverseHessian

_HALVINGS = 10


class Point(Protocol):
    """A place on a loss. Gradients and steps are flat.

    noise: the rounding error of the loss.
    """

    loss: float
    noise: float

    @property
    def gradient(self) -> Array: ...

    def solve(self, vector: Array) -> Array:
        """Divide by an approximate Hessian."""

    def moved(self, step: Array) -> Self: ...


Here = TypeVar("Here", bound=Point)


def descend(point: Here, memory: int, growth: float = np.inf) -> Iterator[Here]:
    """Each lower point in turn, until none can be found.

    growth: a search starts at this multiple of the share of its step that the last one took.
    """
    inverse, share = InverseHessian(len(point.gradient), memory), 1.0
    while True:
        found = _backtrack(point, step := -inverse.times(point.gradient, point.solve), share)
        if found is None:
            inverse.count = 0
            if (found := _backtrack(point, step := -point.gradient, 1.0)) is None:
                return
        inverse.update(found[1] * step, found[0].gradient - point.gradient)
        point, share = found[0], min(growth * found[1], 1.0)
        yield point


def _backtrack(point: Here, step: Array, most: float) -> tuple[Here, float] | None:
    for share in most / 2 ** np.arange(_HALVINGS):
        with np.errstate(all="ignore"):  # A wild step has no finite loss, and is halved.
            trial = point.moved(share * step)
        change = trial.loss - point.loss
        if abs(change) < point.noise:
            # The slopes at both ends still tell a change that is lost in the loss's rounding.
            change = share * (point.gradient + trial.gradient) @ step / 2
        if -np.inf < change < 0:
            return trial, share
    return None


class PairHessian:
    """The blocks [[h_ij, 1], [1, h_ji]], and h_ii + 1, raised to a `least` curvature."""

    def __init__(self, h: Array, least: float) -> None:
        lowest = (h + h.T) / 2 - np.hypot((h - h.T) / 2, 1)
        np.fill_diagonal(lowest, np.diag(h) + 1)
        self._h = h + np.maximum(least - lowest, 0)

    def solve(self, G: Array) -> Array:
        h = self._h
        determinants = h * h.T - 1
        np.fill_diagonal(determinants, 1)
        E = (h.T * G - G.T) / determinants
        np.fill_diagonal(E, np.diag(G) / (np.diag(h) + 1))
        return E
