import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.levels_scores import score_levels
from eegbench.comparison.criteria import Criterion
from eegbench.comparison.leaderboard import against
from eegbench.comparison.standings import standings
from eegbench.comparison.statistics import (
    fewest_units,
    holm,
    intervals,
    mean_p,
    mean_ranks,
    paired_comparisons,
)


def test_tests_and_intervals_keep_their_levels_on_skewed_bounded_and_tied_scores():
    rows = list(score_levels(100, sizes=(3, 10)))
    assert len(rows) == 7
    assert [row for row in rows if not row.met] == []


def test_many_units_get_students_test_and_interval():
    values = np.random.default_rng(0).normal(0.03, 1, 5000)
    student = stats.ttest_1samp(values, 0)
    assert mean_p(values) == pytest.approx(student.pvalue, rel=0.03)
    ends = intervals(pd.DataFrame(values)).loc[0].tolist()
    assert ends == pytest.approx(list(student.confidence_interval()), abs=1e-4)


@pytest.mark.parametrize("n", [1, 2, 3, 6, 9])
def test_few_units_get_no_interval(n):
    assert intervals(pd.DataFrame(np.arange(float(n)))).isna().all(axis=None)


def test_a_significant_difference_has_an_interval_without_zero():
    gaps = np.random.default_rng(0).exponential(size=(15, 300)) - 0.5
    significant = [mean_p(column) < 0.05 for column in gaps.T]
    assert 50 < sum(significant) < 250
    assert significant == list(intervals(pd.DataFrame(gaps)).prod(axis=1) > 0)


def test_one_huge_win_does_not_hide_the_many_small_ones():
    assert mean_p(np.append(np.linspace(1, 2, 13), 190)) < 0.001


def test_holm_steps_down_and_never_falls():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_intervals_are_those_of_each_column_alone_in_any_order():
    scores = pd.DataFrame(np.random.default_rng(0).exponential(size=(60, 3)))
    scores.loc[:9, 1] = scores.loc[1:, 2] = np.nan
    ends = intervals(scores)
    for column in (0, 1):
        assert ends.loc[[column]].equals(intervals(scores[[column]].dropna()))
    assert ends.loc[2].isna().all()
    assert intervals(scores[::-1]).equals(ends)


def test_comparisons_find_a_small_paired_gain_and_let_copies_tie():
    base = np.random.default_rng(0).uniform(10, 100, 30)
    scores = pd.DataFrame({"a": base, "copy": base * (1 + 1e-14), "b": base + 1})
    scores.loc[0, "b"] = np.nan
    table = paired_comparisons(scores, higher_is_better=False).set_index(["first", "second"])
    assert table.loc[("a", "copy"), ["verdict", "ties", "p"]].tolist() == ["tie", 30, 1]
    assert table.loc[("a", "b"), ["verdict", "n", "wins"]].tolist() == ["better", 29, 29]
    assert table.loc[("a", "b"), "difference"] == pytest.approx(-1)


@pytest.mark.parametrize(("win", "verdict"), [(0.05, "tie"), (0.5, "better")])
def test_the_verdict_is_about_the_mean_whoever_wins_more_cases(win, verdict):
    scores = pd.DataFrame({"a": [win] * 21 + [-0.01] * 99, "b": 0.0})
    row = paired_comparisons(scores, higher_is_better=True).iloc[0]
    assert (row.wins, row.losses, row.verdict) == (21, 99, verdict)
    assert (row.p_holm < 0.05) == (row.low > 0) == (verdict == "better")


@pytest.mark.parametrize("n_comparisons", [1, 3, 22])
def test_fewest_units_is_the_first_that_can_reach_significance(n_comparisons):
    n = fewest_units(n_comparisons)
    best, short = (mean_p(np.ones(k)) * n_comparisons for k in (n, n - 1))
    assert best < 0.05 <= short


def test_a_missing_score_ranks_last():
    scores = pd.DataFrame({"a": [3, np.nan], "b": [2, 2], "c": [2, 1]})
    assert mean_ranks(scores, higher_is_better=True).tolist() == [2, 1.75, 2.25]


def test_standings_never_contradict_the_table_of_pairs():
    rng, criterion = np.random.default_rng(0), Criterion("error", "Error", "low")
    for _ in range(20):
        scores = pd.DataFrame(rng.normal(np.linspace(0, 3, 8), size=(20, 8)), columns=[*"abcdefgh"])
        found = standings(scores, criterion, rivals=[*"abcdefg"])["standing"]
        (leader,) = found.index[found == "best"]
        tests = against(paired_comparisons(scores, higher_is_better=False), leader)
        beaten = set(tests.loc[tests["verdict"] == "better", "second"]) - {"h"}
        assert set(found.index[found == "behind"]) == beaten
