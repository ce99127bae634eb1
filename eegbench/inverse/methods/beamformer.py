"""Beamformers: LCMV for samples in time, and DICS for the power in a band."""

from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import PositiveFloat

from eegbench.core.errors import Skipped
from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.blocks import flat, gram_roots, grams, reciprocal, transformed
from eegbench.inverse.methods.gains import gain_blocks, with_hidden
from eegbench.inverse.methods.signals import no_sources

Orientation = Literal["max-power", "vector"]

_LOADINGS = {"loading": (0.005, 0.05, 0.5, 5.0)}
_MARGIN = 2.0


@inverse_method(
    "lcmv",
    citation="Van Veen, B. D., van Drongelen, W., Yuchtman, M. and Suzuki, A. (1997). Localization "
    "of brain electrical activity via linearly constrained minimum variance spatial filtering. "
    "IEEE Transactions on Biomedical Engineering, 44, 867-880.",
    standardised=True,
    temporal=True,
    tuning=_LOADINGS,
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
    filters, lam = _filters(problem, data @ data.T, loading, orientation)
    return Estimate(flat(filters) @ (data / np.sqrt(problem.noise_variance or 1.0)), lam=lam)


@inverse_method(
    "dics",
    citation="Gross, J., Kujala, J., Hämäläinen, M., Timmermann, L., Schnitzler, A. and Salmelin, "
    "R. (2001). Dynamic imaging of coherent sources: studying neural interactions in the human "
    "brain. Proceedings of the National Academy of Sciences, 98, 694-699.",
    standardised=True,
    temporal=True,
    tuning=_LOADINGS,
)
def dics(
    problem: Problem,
    rng: Generator,
    *,
    loading: PositiveFloat = 0.05,
    orientation: Orientation = "max-power",
) -> Estimate:
    """DICS: a beamformer's power in a band, over its power in the control (Gross et al., 2001).

    The filters are real, and common to the data and the baseline. `band` makes these the band's;
    without it all frequencies count. With no baseline it is `lcmv`, whose parameters it shares.
    """
    if (baseline := problem.baseline) is None or not baseline.any():
        return lcmv(problem, rng, loading=loading, orientation=orientation)
    own, control = (it @ it.T / it.shape[1] for it in (problem.data, baseline))
    filters, lam = _filters(problem, own + control, loading, orientation)
    powers = np.einsum("pos,pos->p", transformed(filters, control), filters)
    filters *= np.sqrt(reciprocal(powers))[:, None, None]
    return Estimate(flat(filters) @ problem.data, lam=lam)


def _filters(
    problem: Problem, covariance: Array, loading: float, orientation: Orientation
) -> tuple[Array, float]:
    """Filters (n_points, n_orient, n_sensors) of unit noise gain, and the whole loading."""
    covariance = covariance / covariance.diagonal().mean()
    # A filter cancels a source whose field it misjudges by more than the loading covers. The
    # head's error is one pattern for all samples, so all of its power lies in one direction.
    lam = loading + _MARGIN * len(covariance) * problem.model_error
    blocks = gain_blocks(problem)
    passed = transformed(blocks, np.linalg.inv(covariance + lam * np.eye(len(covariance))))
    roots = gram_roots(with_hidden(grams(passed), problem))
    filters = roots @ passed
    if orientation == "max-power" and problem.n_orient > 1:
        best = np.linalg.eigh(filters @ blocks.mT @ roots)[1][:, :, -1:]
        directions = roots @ best
        directions *= reciprocal(np.linalg.norm(directions, axis=1, keepdims=True))
        filters = directions @ best.mT @ filters
    return filters, lam
