"""Hotelling's T² of the current at each point, across trials (Carbonell et al., 2004)."""

import numpy as np
from scipy import special

from eegbench.core.records import Array

# A solver leaves rounding errors where the exact solution is zero; they are no direction to test.
_NEGLIGIBLE = 1e-9
_LARGEST_EXPLAINED = 1 - 1e-12


def hotelling_t2(currents: Array) -> Array:
    """Test a zero mean at each point: (n_points, n_orient, n_trials) to (n_points,).

    This is n m' S⁻¹ m, for mean m and covariance S, written as (n - 1) h / (1 - h), where h is the
    share of a constant that the point's currents explain in a regression over the trials. That
    form needs no inverse, so it also covers a singular S, which sparse estimates give: only the
    directions in which a point has any current count, a point that is never active gets 0, and
    one that is active in k trials gets at most (n - 1) k / (n - k).
    """
    n_trials = currents.shape[2]
    _, strengths, courses = np.linalg.svd(currents, full_matrices=False)
    present = strengths > _NEGLIGIBLE * strengths.max()
    explained = np.sum(present * courses.sum(axis=2) ** 2, axis=1) / n_trials
    # Identical trials would give infinity, which neither a volume nor a colour scale can hold.
    explained = np.minimum(explained, _LARGEST_EXPLAINED)
    return (n_trials - 1) * explained / (1 - explained)


def bonferroni_threshold(alpha: float, n_points: int, n_trials: float, n_orient: int = 3) -> float:
    """The T² that Gaussian noise exceeds at any of the points with probability at most `alpha`.

    It needs more trials than orientations. Where fewer directions are present, it is conservative.
    For a difference, `n_trials` is one more than Welch's degrees of freedom.
    """
    # Under the null hypothesis, 1 - h has a beta distribution.
    rest = special.betaincinv((n_trials - n_orient) / 2, n_orient / 2, alpha / n_points)
    return float((n_trials - 1) * (1 - rest) / rest)
