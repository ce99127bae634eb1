"""Fixed-point iterations on a rotation of white data."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

import numpy as np
import scipy
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition
from eegbench.ica.numerics import nonlinearities
from eegbench.ica.numerics.blocks import Blocks
from eegbench.ica.numerics.cumulants import Cumulants
from eegbench.ica.numerics.diagonaliser import Rotation
from eegbench.ica.numerics.lagged import Lags, lag_values, lagged_covariances
from eegbench.ica.numerics.products import add_products
from eegbench.ica.numerics.whitening import nearest_rotation, principal_whitening, random_rotation

_FASTICA = (
    "Hyvärinen A, Oja E (2000). Independent component analysis: algorithms and applications. "
    "Neural Networks 13:411-430."
)
_PEARSON = (
    "Karvanen J, Koivunen V (2002). Blind separation methods based on Pearson system and its "
    "extensions. Signal Processing 82:663-673."
)

# Rows u of an orthogonal matrix -> the directions to which they move.
Step = Callable[[Array], Array]


@decomposition("fastica", citation=_FASTICA)
def fastica(
    recording: Recording,
    rng: np.random.Generator,
    *,
    approach: Literal["deflation", "symmetric"] = "deflation",
    contrast: Literal["cube", "tanh", "gauss"] = "cube",
    tolerance: PositiveFloat = 1e-4,
    max_iterations: PositiveInt = 1000,
    restarts: NonNegativeInt = 5,
) -> Unmixing:
    """Maximise the non-Gaussianity of one output after another, with the MATLAB defaults.

    Under deflation, a row has converged when it moves by less than `tolerance`; after
    `max_iterations` it starts afresh, up to `restarts` times. The symmetric approach moves all
    rows at once, until every cosine with the previous row is within `tolerance` of 1.
    """
    whitening = principal_whitening(recording.data)
    white = Blocks(whitening, recording.data)
    step: Step
    if contrast == "cube":
        cumulants = Cumulants(white)
        step, project = cumulants.cubic, cumulants.project
    else:
        score = nonlinearities.tanh_score if contrast == "tanh" else nonlinearities.gauss_score
        step, project = lambda rows: _newton(white.outputs(rows, 1), rows, score), white.project

    if approach == "symmetric":
        start = random_rotation(len(whitening), rng)
        return _iterate(step, start, _cosine_change, tolerance, max_iterations).after(whitening)

    # Found rows are projected out of the data, which therefore shrink as the search goes on.
    rows, remaining = [], whitening
    converged, iterations = True, 0
    while len(remaining) > 1:
        for _ in range(restarts + 1):
            start = nearest_rotation(rng.standard_normal((1, len(remaining))))
            found = _iterate(step, start, _distance, tolerance, max_iterations)
            iterations += found.iterations
            if found.converged:
                break
        converged &= found.converged
        rows.append(found.matrix @ remaining)
        others = scipy.linalg.null_space(found.matrix).T
        project(others)
        remaining = others @ remaining
    return Unmixing(np.vstack([*rows, remaining]), converged, iterations)


@decomposition("pearson", citation=_PEARSON)
def pearson(
    recording: Recording,
    rng: np.random.Generator,
    *,
    tolerance: PositiveFloat = 5e-4,
    max_iterations: PositiveInt = 1000,
) -> Unmixing:
    """Symmetric FastICA with a Pearson density fitted to each source's skewness and kurtosis.

    Sources far from Gaussian get tanh in place of the fitted score. It stops when every row's
    cosine with its previous value is within `tolerance` of 1.
    """
    whitening = principal_whitening(recording.data)
    white = _Outputs(whitening, recording.data)

    def step(rows: Array) -> Array:
        score = nonlinearities.pearson_score(*white.turn_to(rows))
        products, slopes = white.scored(score)
        return products - slopes[:, None] * white.rows

    start = random_rotation(len(whitening), rng)
    return _iterate(step, start, _cosine_change, tolerance, max_iterations).after(whitening)


@decomposition(
    "tica",
    citation="Cichocki A, Amari S, Siwek K, Tanaka T, Phan AH, Zdunek R (2007). ICALAB: MATLAB "
    "toolbox version 3 for signal processing.",
    inferred="This is ThinICA with the weights of its 2004 release. The settings of the earlier "
    "one in ICALAB 1.5.2 are unknown.",
)
def thin_ica(
    recording: Recording,
    rng: np.random.Generator,
    *,
    lags: Lags = 1,
    tolerance: PositiveFloat = 1e-4,
    max_iterations: PositiveInt = 200,
) -> Unmixing:
    """ThinICA: maximise squared autocorrelations, skewness and kurtosis together.

    It starts from the principal components and stops when no entry of the rotation changes by
    more than `tolerance`.
    """
    whitening = principal_whitening(recording.data)
    white = _Outputs(whitening, recording.data)
    R = whitening @ lagged_covariances(recording, lag_values(recording, lags)) @ whitening.T
    R = (R + R.mT) / 2

    def step(rows: Array) -> Array:
        # Each statistic's gradient counts by the statistic itself, times a weight for its order.
        skewness, kurtosis = white.turn_to(rows)
        third, fourth = 2.25 * skewness, kurtosis - 3
        products = white.scored(partial(nonlinearities.cubic_score, third, fourth))[0]
        lagged = rows @ R
        second = np.einsum("kr,kri->ri", 1.5 * np.vecdot(lagged, rows), lagged)
        return second + products / white.n_times - 3 * fourth[:, None] * rows

    start, largest = np.eye(len(whitening)), partial(_distance, order=np.inf)
    return _iterate(step, start, largest, tolerance, max_iterations).after(whitening)


class _Outputs(Blocks):
    """For a score that depends on the outputs' moments. The outputs take the place of the data,
    so as to be computed once and held once. They are `rows` times the white data.
    """

    def __init__(self, whitening: Array, data: Array) -> None:
        super().__init__(whitening, data)
        self.rows = np.eye(len(whitening))

    def turn_to(self, rows: Array) -> Array:
        """Returns the new outputs' third and fourth moments."""
        turn, sums = (rows @ np.linalg.inv(self.rows)).astype(np.float32), np.zeros((2, len(rows)))
        self.project(turn, lambda y: nonlinearities.add_moments(y, sums))
        self.rows = turn @ self.rows
        return sums / self.n_times

    def scored(self, score: nonlinearities.Score) -> tuple[Array, Array]:
        """The sums of g(y) z' and of g'(y), for the white data z."""
        products, slopes = np.zeros(self.rows.shape), np.zeros(self.n_rows)
        first, *later = self
        for (y, scores), upcoming in zip(
            self.with_room(1, self.n_rows), [*later, first], strict=True
        ):
            slopes += score(y, scores)
            add_products(scores, y, products, upcoming=upcoming)
        return products @ self.rows, slopes


def _iterate(
    step: Step,
    rows: Array,
    change: Callable[[Array, Array], float],
    tolerance: float,
    max_iterations: int,
) -> Rotation:
    """Step and make the rows orthonormal again, until they `change` by less than `tolerance`."""
    for done in range(1, max_iterations + 1):
        previous, rows = rows, nearest_rotation(step(rows))
        # A sub-Gaussian row flips its sign at every step.
        rows *= np.copysign(1, np.vecdot(rows, previous))[:, None]
        if change(rows, previous) < tolerance:
            return Rotation(rows, True, done)
    return Rotation(rows, False, max_iterations)


def _newton(blocks: Iterable[list[Array]], rows: Array, score: nonlinearities.Score) -> Array:
    """The sum of g(y) z' - g'(y) u for each row u, from blocks z, outputs y and room for g."""
    products, slopes = np.zeros(rows.shape), np.zeros(len(rows))
    for z, y, scores in blocks:
        slopes += score(y, scores)
        add_products(scores, z, products)
    return products - slopes[:, None] * rows


def _distance(rows: Array, previous: Array, order: float = 2) -> float:
    return float(np.linalg.norm((rows - previous).ravel(), order))


def _cosine_change(rows: Array, previous: Array) -> float:
    return float(1 - np.vecdot(rows, previous).min())
