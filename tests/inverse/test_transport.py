import numpy as np
import ot
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from eegbench.inverse.measures.transport import cheapest_moves


@pytest.mark.parametrize("kind", ["random", "lattice", "lopsided"])
def test_the_cost_is_that_of_pot(kind):
    rng = np.random.default_rng(0)
    for n, m in [(1, 1), (1, 9), (9, 1), (400, 300), *rng.integers(1, 60, (100, 2))]:
        points, masses = 80 * rng.random((n + m, 3)), rng.random(n + m)
        if kind == "lattice":  # Ties in both costs and flows, where the method could go round.
            points, masses = points // 27, np.ones(n + m)
        elif kind == "lopsided":
            masses **= 12
        supply, demand = (part / part.sum() for part in np.split(masses, [n]))
        costs = cdist(points[:n], points[n:])
        prices, moved = cheapest_moves(supply, demand, costs)
        assert moved.sum() == pytest.approx(1, abs=1e-12)
        assert prices @ moved == pytest.approx(ot.emd2(supply, demand, costs), abs=1e-9)


def test_unit_masses_are_paired_as_scipy_pairs_them():
    rng = np.random.default_rng(1)
    for n, m in rng.integers(1, 12, (300, 2)):
        costs = np.where(rng.random((n, m)) < 0.5, 1e6, rng.integers(0, 30, (n, m)))
        prices, moved = cheapest_moves(np.ones(n), np.ones(m), costs)
        assert moved.tolist() == [1] * min(n, m)
        assert prices.sum() == costs[linear_sum_assignment(costs)].sum()
