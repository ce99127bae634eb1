"""The linearly constrained minimum-variance beamformer."""

from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import PositiveFloat

from eegbench.core.errors import Skipped
from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.blocks import (
    flat,
    gram_roots,
    grams,
    no_sources,
    point_blocks,
    reciprocal,
    transformed,
    with_hidden,
)

Orientation = Literal["max-power", "vector"]

_MARGIN = 2.0


@inverse_method(
    "lcmv",
    citation="Van Veen, B. D., van Drongelen, W., Yuchtman, M. and Suzuki, A. (1997). Localization "
    "of brain electrical activity via linearly constrained minimum variance spatial filtering. "
    "IEEE Transactions on Biomedical Engineering, 44, 867-880.",
    standardised=True,
    temporal=True,
    tuning={"loading": (0.005, 0.05, 0.5, 5.0)},
)
def lcmv(
    problem: Problem,
    rng: Generator,
    *,
    loading: PositiveFloat = 0.05,
    orientation: Orientation = "max-power",
) -> Estimate:
    """LCMV: at each point, the filter that passes its field and least else (Van Veen et al., 1997).

    Filters have unit noise gain. `loading` times the data's mean power is added to the diagonal of
    their covariance, as MNE's `reg` is, and more for the head's error. `max-power` takes each
    point's strongest direction, and `vector` all three. Correlated sources cancel each other.
    """
    if problem.times_s is None or problem.data.shape[1] < 2:
        raise Skipped("A beamformer needs a covariance over time, and this is one instant.")
    if not problem.data.any():
        return Estimate(no_sources(problem))
    data = np.asarray(problem.data, dtype=float)
    filters, lam = beamformer_filters(problem, data @ data.T, loading, orientation)
    return Estimate(flat(filters) @ (data / np.sqrt(problem.noise_variance or 1.0)), lam=lam)


def beamformer_filters(
    problem: Problem, covariance: Array, loading: float, orientation: Orientation
) -> tuple[Array, float]:
    """Filters (n_points, n_orient, n_sensors) of unit noise gain, and the whole loading."""
    covariance = covariance / covariance.diagonal().mean()
    # A filter cancels a source whose field it misjudges by more than the loading covers. The
    # head's error is one pattern for all samples, so all of its power lies in one direction.
    lam = loading + _MARGIN * len(covariance) * problem.model_error
    blocks = point_blocks(problem.gain, problem.n_orient)
    passed = transformed(blocks, np.linalg.inv(covariance + lam * np.eye(len(covariance))))
    roots = gram_roots(with_hidden(grams(passed), problem))
    filters = roots @ passed
    if orientation == "max-power" and problem.n_orient > 1:
        best = np.linalg.eigh(filters @ blocks.mT @ roots)[1][:, :, -1:]
        directions = roots @ best
        directions *= reciprocal(np.linalg.norm(directions, axis=1, keepdims=True))
        filters = directions @ best.mT @ filters
    return filters, lam
