"""Picard: maximum likelihood for a fixed density, by preconditioned L-BFGS."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy
from pydantic import PositiveFloat, PositiveInt

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition
from eegbench.ica.numerics.blocks import Blocks
from eegbench.ica.numerics.descent import PairHessian, descend
from eegbench.ica.numerics.nonlinearities import (
    Density,
    bell_density,
    log_cosh_density,
    quartic_density,
)
from eegbench.ica.numerics.products import add_products
from eegbench.ica.numerics.subgaussian import subgaussian_start
from eegbench.ica.numerics.whitening import random_rotation, sphering

PICARD_CITATION = (
    "Ablin P, Cardoso JF, Gramfort A (2018). Faster independent component analysis by "
    "preconditioning with Hessian approximations. IEEE Transactions on Signal Processing "
    "66:4040-4049."
)
_PICARD_O = (
    "Ablin P, Cardoso JF, Gramfort A (2018). Faster ICA under orthogonal constraint. "
    "Proceedings of ICASSP."
)

_DENSITIES = {"tanh": log_cosh_density, "exp": bell_density, "cube": quartic_density}
_MEMORY = 7
_LEAST_CURVATURE = 0.01
# The size of the gradient's rounding error in single precision.
_SINGLE_FLOOR = 5e-8


@decomposition("picard", citation=PICARD_CITATION)
def picard(
    recording: Recording,
    rng: np.random.Generator,
    *,
    density: Literal["tanh", "exp", "cube"] = "tanh",
    extended: bool = False,
    tolerance: PositiveFloat = 1e-7,
    max_iterations: PositiveInt = 500,
) -> Unmixing:
    """Maximum likelihood by preconditioned L-BFGS, with the defaults of python-picard.

    Separates super-Gaussian sources, and with `extended` sub-Gaussian ones too. It starts at a
    random rotation and stops when no entry of the relative gradient exceeds `tolerance`. With
    `extended`, each clearly sub-Gaussian source has an output from the start.
    """
    return _fit(recording, rng, False, density, extended, tolerance, max_iterations)


@decomposition("picard-o", citation=_PICARD_O)
def orthogonal_picard(
    recording: Recording,
    rng: np.random.Generator,
    *,
    density: Literal["tanh", "exp", "cube"] = "tanh",
    extended: bool = True,
    tolerance: PositiveFloat = 1e-7,
    max_iterations: PositiveInt = 500,
) -> Unmixing:
    """Picard with white outputs, which seeks the same solutions as FastICA."""
    return _fit(recording, rng, True, density, extended, tolerance, max_iterations)


@dataclass(frozen=True)
class _Model:
    white: Blocks
    density: Density
    orthogonal: bool
    extended: bool
    dtype: type = np.float32


class _PicardPoint:
    """The loss at `rows`, with each output's energy taken with its sign.

    Without `signs`, or in `wanted_signs`, those that make the outputs a stable solution.
    """

    def __init__(self, model: _Model, rows: Array, signs: Array | None = None) -> None:
        self.model, self.rows, n = model, rows, len(rows)
        energies, slopes, G, H = _moments(model, rows)
        C = rows @ rows.T
        stable = np.where(slopes * np.diag(C) < np.diag(G), -1.0, 1.0)
        self.wanted_signs = stable if model.extended else np.ones(n)
        self.signs = signs = self.wanted_signs if signs is None else signs
        self.loss = float(signs @ energies)
        self.noise = float(np.finfo(model.dtype).eps * np.abs(energies).sum())
        G *= signs[:, None]
        if model.orthogonal:
            own = signs * slopes - np.diag(G)
            self._curvatures = np.maximum((own[:, None] + own) / 2, _LEAST_CURVATURE)
            self.gradient = (G - G.T).ravel() / 2
            return
        H *= signs[:, None]
        if model.extended:  # The energy gains y^2 / 2, so that either sign gives a density.
            self.loss, G, H = self.loss + np.trace(C) / 2, G + C, H + np.diag(C)
        self.loss -= np.linalg.slogdet(rows)[1]
        self._hessian = PairHessian(H, _LEAST_CURVATURE)
        self.gradient = (G - np.eye(n)).ravel()

    def solve(self, vector: Array) -> Array:
        G = vector.reshape(self.rows.shape)
        if self.model.orthogonal:
            return ((G - G.T) / 2 / self._curvatures).ravel()
        return self._hessian.solve(G).ravel()

    def moved(self, step: Array) -> "_PicardPoint":
        E = step.reshape(self.rows.shape)
        turn = scipy.linalg.expm(E) if self.model.orthogonal else np.eye(len(E)) + E
        return _PicardPoint(self.model, turn @ self.rows, self.signs)


def _fit(
    recording: Recording,
    rng: np.random.Generator,
    orthogonal: bool,
    density: str,
    extended: bool,
    tolerance: float,
    max_iterations: int,
) -> Unmixing:
    sphere = sphering(recording.data)
    model = _Model(Blocks(sphere, recording.data), _DENSITIES[density], orthogonal, extended)
    start = random_rotation(len(sphere), rng)
    if extended:
        start = subgaussian_start(start, sphere, recording.data)
    point, done = _PicardPoint(model, start), 0
    path = descend(point, _MEMORY)
    while (size := np.abs(point.gradient).max()) >= tolerance and done < max_iterations:
        single = model.dtype is np.float32
        if not (single and size < _SINGLE_FLOOR) and (lower := next(path, None)):
            point, done = lower, done + 1
            if np.array_equal(point.signs, point.wanted_signs):
                continue
        elif single:
            model = replace(model, dtype=np.float64)
        else:
            break
        # Other signs or another precision make another loss, of which nothing is known yet.
        point = _PicardPoint(model, point.rows)
        path = descend(point, _MEMORY)
    return Unmixing(point.rows @ sphere, bool(size < tolerance), done)


def _moments(model: _Model, rows: Array) -> tuple[Array, Array, Array, Array]:
    """The means of the energy and of g'(y) for each output, of g(y_i) y_j and of g'(y_i) y_j^2."""
    n, white = len(rows), model.white
    (energies, slopes), (G, H) = np.zeros((2, n)), np.zeros((2, n, n))
    for z, y, derivatives, squares in white.outputs(rows, 2, model.dtype):
        if not model.orthogonal:
            np.square(y, out=squares)
        energies += model.density(y, derivatives)
        add_products(y, z, G)
        if model.orthogonal or model.extended:
            slopes += derivatives.sum(axis=1)
        if not model.orthogonal:
            add_products(derivatives, squares, H)
    n_times = white.n_times
    return energies / n_times, slopes / n_times, G @ rows.T / n_times, H / n_times
