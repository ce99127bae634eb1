"""A quick version of benchmarks/levels.py, in the situations that are hardest on each test."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.levels import LATENCY, WINDOW, background, band_coverage, people, rejections
from eegbench.engine.run import Run
from eegbench.experiments.evoked.currents import region_courses

CASES = 100
# A test at 5% rejects more than this percentage one time in a hundred.
MOST = 100 * binom.isf(0.01, CASES, 0.05) / CASES


@pytest.fixture(scope="module")
def bare(tutorial):
    with Run(jobs=1) as run:
        return background(run, tutorial, highpass=1, baseline=None)


@pytest.fixture(scope="module")
def n400(samples):
    with Run(jobs=1) as run:
        return people(run, samples / "n400", contrast=["Violation", "Control"])


def levels(source, draw, span_s):
    found = rejections(source, draw, span_s, CASES, seed=1)
    del found["power"]
    return found


@pytest.mark.parametrize("span_s", [WINDOW, None])
@pytest.mark.parametrize("as_people", [False, True])
def test_filtered_noise_without_a_baseline_stays_noise(bare, span_s, as_people):
    found = levels(bare.taken_for(people=as_people), partial(bare.draw, 8), span_s)
    assert len(found) == 2 + as_people
    assert max(found.values()) <= MOST


def test_ten_trials_against_190_stay_noise(bare):
    assert max(levels(bare, partial(bare.contrast, (10, 190), 3), LATENCY).values()) <= MOST


def test_a_small_group_that_varies_more_is_no_different(n400):
    assert max(levels(n400, partial(n400.groups, (6, 20), 3), WINDOW).values()) <= MOST


def test_real_averages_without_a_response_have_the_power_of_noise(n400):
    alone = n400.taken_for(people=False)
    found = rejections(alone, partial(n400.average, 26), (0.4, 0.6), CASES, seed=1)
    assert found["power"] == pytest.approx(1, abs=0.2)


def test_a_regions_value_is_the_rms_of_its_currents_and_its_error_the_jackknifes(n400):
    trials, currents = n400.subject.lead, n400.currents
    trials = replace(trials, data=trials.data + 20 * trials.data.mean(axis=0))
    rows = region_courses(trials, currents, 0.5).query("region == 'precuneus-lh'")
    row = rows.loc[rows["value"].idxmax()]
    maps = trials.data[..., np.abs(trials.times_s - row.time_s).argmin()]

    def rms(people):
        vectors = currents.matrix[currents.regions == "precuneus-lh"] @ people.mean(axis=0)
        return np.sqrt(np.mean(np.sum(vectors**2, axis=1)))

    without_each = [rms(np.delete(maps, it, axis=0)) for it in range(len(maps))]
    assert row.value == pytest.approx(rms(maps), rel=1e-3)
    assert row.error == pytest.approx(np.std(without_each) * np.sqrt(len(maps) - 1), rel=0.01)


@pytest.mark.parametrize("n_people", [2, 3, 10])
@pytest.mark.parametrize("size", [0, 10])
def test_the_regions_bands_hold_the_truth(n400, n_people, size):
    assert band_coverage(n400, partial(n400.draw, n_people), size, 50, seed=1) >= 93
