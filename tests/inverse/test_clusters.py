import numpy as np
import pytest
from mne.stats import permutation_cluster_1samp_test
from scipy.stats import ttest_ind

from eegbench.inverse.clusters import FORMING_P, cluster_test, smallest_p

LINE = np.arange(40)
NEIGHBOURS = np.c_[LINE[:-1], LINE[1:]]
BLUR = np.exp(-((LINE[:, None] - LINE) ** 2) / 20)
BUMP = BLUR[12, :, None]


def run_test(*groups, at=0):
    return cluster_test(groups, at, BLUR[:, None], NEIGHBOURS, 1024, 0)


def test_one_group_gets_the_clusters_and_p_values_of_mne():
    from scipy.stats import t

    maps = np.random.default_rng(0).normal(size=(9, 40, 1)) + 0.8 * BUMP + 0.6 * np.roll(BUMP, 20)
    found = run_test(maps)
    statistic, clusters, p_values, _ = permutation_cluster_1samp_test(
        maps[..., 0] @ BLUR, t.isf(FORMING_P / 2, 8), "all", t_power=2, verbose="error"
    )
    assert found["f"] == pytest.approx(statistic**2)
    assert len(clusters) == len(found["p"]) > 1
    for points, p_value in zip(clusters, p_values, strict=True):
        (number,) = set(found["cluster"][points])
        assert found["p"][number - 1] == pytest.approx(p_value, abs=1.01 / 256)


def test_two_groups_get_welchs_statistic():
    rng = np.random.default_rng(1)
    first, second = rng.normal(0, 3, (4, 40, 1)), rng.normal(size=(11, 40, 1))
    welch = ttest_ind(first[..., 0] @ BLUR, second[..., 0] @ BLUR, equal_var=False)
    assert run_test(first, second)["f"] == pytest.approx(welch.statistic**2)


@pytest.mark.parametrize(("sizes", "floor"), [((5,), 1 / 16), ((3, 3), 0.1), ((3, 4), 1 / 35)])
def test_a_strong_effect_reaches_the_exact_floor_and_no_lower(sizes, floor):
    assert smallest_p(sizes) == pytest.approx(floor)
    for seed in range(20):
        groups = [np.random.default_rng([seed, n]).normal(size=(n, 40, 1)) for n in sizes]
        groups[-1] = np.roll(groups[-1], 7, axis=1) + 50 * BUMP
        assert floor * (1 - 1e-9) <= run_test(*groups)["p"][0] < 2 * floor


def test_a_search_over_time_costs_a_strong_effect_nothing():
    maps = np.random.default_rng(2).normal(size=(8, 40, 60))
    maps[..., 30:31] += 10 * BUMP
    assert run_test(maps, at=30)["p"][0] == 1 / 128
