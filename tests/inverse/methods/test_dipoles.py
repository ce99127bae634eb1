"""Fits of a few dipoles, against plain least squares."""

import numpy as np
import pytest

from eegbench.inverse.methods.blocks import flat, squared_norms
from eegbench.inverse.methods.gains import gain_blocks
from eegbench.inverse.methods.scans import Scan
from eegbench.testing import small_problem

PROBLEM = small_problem(n_electrodes=40)
FIELDS = PROBLEM.gain.reshape(len(PROBLEM.gain), -1, 3)


@pytest.mark.parametrize("others", [[], [7], [7, 60]])
def test_residuals_are_those_of_least_squares(others):
    maps = np.random.default_rng(0).normal(size=(len(FIELDS), 2))
    designs = [FIELDS[:, [*others, point]].reshape(len(maps), -1) for point in range(81)]
    expected = [np.sum((maps - it @ np.linalg.lstsq(it, maps)[0]) ** 2) for it in designs]
    rest = Scan(gain := gain_blocks(PROBLEM), maps, PROBLEM).beside(flat(gain[others]))
    left = np.sum(rest.maps**2) - squared_norms(rest.overlaps)
    np.testing.assert_allclose(left, expected, rtol=1e-6)
