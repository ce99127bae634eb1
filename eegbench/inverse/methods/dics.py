"""Dynamic imaging of coherent sources: a beamformer for the power in a band."""

import numpy as np
from numpy.random import Generator
from pydantic import PositiveFloat

from eegbench.core.records import Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.beamformer import Orientation, beamformer_filters, lcmv
from eegbench.inverse.methods.blocks import flat, reciprocal, transformed


@inverse_method(
    "dics",
    citation="Gross, J., Kujala, J., Hämäläinen, M., Timmermann, L., Schnitzler, A. and Salmelin, "
    "R. (2001). Dynamic imaging of coherent sources: studying neural interactions in the human "
    "brain. Proceedings of the National Academy of Sciences, 98, 694-699.",
    standardised=True,
    temporal=True,
    tuning={"loading": (0.005, 0.05, 0.5, 5.0)},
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
    filters, lam = beamformer_filters(problem, own + control, loading, orientation)
    powers = np.einsum("pos,pos->p", transformed(filters, control), filters)
    filters *= np.sqrt(reciprocal(powers))[:, None, None]
    return Estimate(flat(filters) @ problem.data, lam=lam)
