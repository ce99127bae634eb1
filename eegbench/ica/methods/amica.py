"""AMICA's model: independent sources, each with a density that is fitted along with the matrix."""

from collections import deque
from functools import cached_property

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition
from eegbench.ica.numerics import mixtures
from eegbench.ica.numerics.blocks import Blocks
from eegbench.ica.numerics.descent import PairHessian, descend
from eegbench.ica.numerics.products import add_products
from eegbench.ica.numerics.whitening import sphering

# As the densities sharpen, whole steps overshoot time after time.
_MEMORY, _GROWTH = 10, 1.15
_LEAST_CURVATURE = 0.05
_STEPS_AVERAGED = 20


@decomposition(
    "amica",
    citation="Palmer JA, Makeig S, Kreutz-Delgado K, Rao BD (2008). Newton method for the ICA "
    "mixture model. Proceedings of ICASSP.",
    inferred="The model and its start are AMICA's, with one mixing matrix. The optimiser is ours: "
    "preconditioned L-BFGS on tabulated densities, where AMICA alternates EM and Newton steps.",
)
def amica(
    recording: Recording,
    rng: np.random.Generator,
    *,
    n_densities: PositiveInt = 3,
    tolerance: PositiveFloat = 1e-6,
    max_iterations: PositiveInt = 2000,
) -> Unmixing:
    """Maximum likelihood with a mixture of generalised Gaussians for each source.

    There are `n_densities` in each mixture. It starts near the sphered channels, and stops when
    20 steps have gained a mean of under `tolerance`, in log likelihood per sample and channel.
    """
    sphere = sphering(recording.data)
    point = _start(Blocks(sphere, recording.data), n_densities, rng)
    losses, done = deque([point.loss], maxlen=_STEPS_AVERAGED + 1), 0
    for point in descend(point, _MEMORY, _GROWTH):  # noqa: B020
        losses.append(point.loss)
        done += 1
        gain = (losses[0] - point.loss) / len(sphere) / _STEPS_AVERAGED
        if done >= _STEPS_AVERAGED and gain < tolerance:
            break
        if done == max_iterations:
            return Unmixing(point.rows @ sphere, False, done)
    return Unmixing(point.rows @ sphere, True, done)


def _start(white: Blocks, n_densities: int, rng: np.random.Generator) -> "_AmicaPoint":
    n = white.n_rows
    rows = np.eye(n) + rng.uniform(-0.005, 0.005, (n, n))
    parameters = mixtures.first_parameters(n, n_densities, rng)
    return _AmicaPoint(white, mixtures.grid(white.n_times), rows, parameters)


class _AmicaPoint:
    """The negative log likelihood of a sample. A step moves the rows, then the mixtures.

    It leaves each output's scale alone, since the mixture's widths can do the same.
    """

    def __init__(self, white: Blocks, nodes: Array, rows: Array, parameters: Array) -> None:
        self._white, self._nodes, self.rows = white, nodes, rows
        self.mixtures = mixtures.Mixtures(parameters, nodes)
        self._scores = np.diff(self.mixtures.energies) / np.diff(nodes)
        self._tallies = np.zeros(self._scores.shape, dtype=np.int64)
        self._products = np.zeros(rows.shape)
        for z, y in white.outputs(rows):
            mixtures.look_up(y, self._scores, self._tallies)
            add_products(y, z, self._products)
        self._weights = mixtures.node_counts(self._tallies) / white.n_times
        energy = np.vdot(self._weights, self.mixtures.energies)
        self.loss = float(energy - np.linalg.slogdet(rows)[1])
        self.noise = 0.0

    @cached_property
    def gradient(self) -> Array:
        G = self._products @ self.rows.T / self._white.n_times
        np.fill_diagonal(G, 0)
        by_parameters = self._derivatives @ self._weights[..., None].astype(np.float32)
        return np.concatenate([G.ravel(), by_parameters.ravel()])

    def solve(self, vector: Array) -> Array:
        G, by_parameters = self._split(vector)
        counts = mixtures.bin_counts(self._tallies)
        curvatures = np.vecdot(counts, self._scores**2) / self._white.n_times
        h = np.outer(curvatures, np.vecdot(self.rows, self.rows))
        E = PairHessian(h, _LEAST_CURVATURE).solve(G)
        hessians = mixtures.curvature(self._derivatives, self._weights)
        rest = np.linalg.solve(hessians, by_parameters.reshape(len(G), -1, 1))
        return np.concatenate([E.ravel(), rest.ravel()])

    def moved(self, step: Array) -> "_AmicaPoint":
        E, change = self._split(step)
        rows, parameters = self.rows + E @ self.rows, self.mixtures.parameters + change
        return _AmicaPoint(self._white, self._nodes, rows, parameters)

    @cached_property
    def _derivatives(self) -> Array:
        return self.mixtures.derivatives()

    def _split(self, vector: Array) -> tuple[Array, Array]:
        first, second = np.split(vector, [self.rows.size])
        return first.reshape(self.rows.shape), second.reshape(self.mixtures.parameters.shape)
