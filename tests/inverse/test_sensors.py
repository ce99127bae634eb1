import numpy as np
import pytest

from eegbench.heads.grid import Grid
from eegbench.inverse.sensors import sensors_of

N_CHANNELS, N_POINTS = 12, 30
GRID = Grid(np.zeros((N_POINTS, 3)), np.empty((0, 2), int), 10.0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gain(rng):
    return rng.standard_normal((N_CHANNELS, 3 * N_POINTS))


def test_data_and_gain_agree_in_any_reference(gain, rng):
    sources = rng.standard_normal(gain.shape[1])
    voltages = gain @ sources
    problem = sensors_of(gain, GRID).problem(voltages - voltages[3], None)
    assert problem.data.shape == (N_CHANNELS - 1, 1)
    assert problem.n_orient == 3
    np.testing.assert_allclose(problem.data[:, 0], problem.gain @ sources)
    assert np.sum(problem.data**2) == pytest.approx(N_CHANNELS * voltages.var())


def test_two_electrodes_in_one_place_are_one_sensor(gain):
    gain[1] = gain[0]
    sensors = sensors_of(gain, GRID)
    assert len(sensors.gain) == np.linalg.matrix_rank(sensors.gain) == N_CHANNELS - 2


def test_a_flat_reference_channel_costs_no_sensor(gain):
    assert len(sensors_of(gain, GRID, np.eye(N_CHANNELS)[1:]).matrix) == N_CHANNELS - 1


def test_whitening_keeps_the_mean_variance(gain, rng):
    covariance = np.cov(rng.standard_normal((N_CHANNELS, 40)))
    plain = sensors_of(gain, GRID)
    seen = plain.matrix @ covariance @ plain.matrix.T
    white = plain.whitened(seen)
    expected = np.trace(seen) / len(seen) * np.eye(len(seen))
    np.testing.assert_allclose(white.matrix @ covariance @ white.matrix.T, expected, atol=1e-12)
    np.testing.assert_allclose(white.gain, white.matrix @ gain, atol=1e-12)


@pytest.mark.parametrize("average_first", [False, True])
def test_a_projector_reaches_the_gain_in_any_reference(gain, rng, average_first):
    sources, blink = rng.standard_normal(gain.shape[1]), rng.standard_normal(N_CHANNELS) + 1
    voltages = gain @ sources + 50 * blink
    if average_first:
        voltages, blink = voltages - voltages.mean(), blink - blink.mean()
    voltages -= blink * (blink @ voltages) / (blink @ blink)
    removed = np.array([blink, np.ones(N_CHANNELS)][: 1 + average_first])
    span = np.linalg.svd(removed)[2][len(removed) :]
    problem = sensors_of(gain, GRID, span, removed).problem(voltages, None)
    assert len(problem.data) == N_CHANNELS - 2
    np.testing.assert_allclose(problem.data[:, 0], problem.gain @ sources)


def test_model_error_joins_the_noise_before_whitening(gain, rng):
    plain, voltages = sensors_of(gain, GRID), 10 * rng.standard_normal(N_CHANNELS)
    noise = np.cov(rng.standard_normal((N_CHANNELS - 1, 40)))
    level = noise.diagonal().mean()
    white, variance = plain.allowing_for(voltages, level, 0.05, 7 * noise)
    total = noise + 0.05 * (voltages.var(ddof=1) - level) * np.eye(len(noise))
    weights = white.matrix @ plain.matrix.T
    np.testing.assert_allclose(weights @ total @ weights.T, variance * np.eye(11), atol=1e-9)
    np.testing.assert_allclose(white.noise_share * variance, weights @ noise @ weights.T, atol=1e-9)
    same, raised = plain.allowing_for(voltages, level, 0.05)
    assert same.gain is plain.gain
    assert (raised, same.problem(voltages, raised).model_error) == (pytest.approx(variance), 0.05)
    assert plain.allowing_for(voltages, level, 0.0)[1] == level
    assert plain.allowing_for(voltages, None, 0.0)[1] is None


def test_the_hidden_gain_completes_the_lead_field(gain, rng):
    voltages, whole = rng.standard_normal(N_CHANNELS), sensors_of(gain, GRID)
    removed = rng.standard_normal((2, N_CHANNELS))
    problem = sensors_of(gain, GRID, None, removed).problem(voltages, None)
    stacked = np.vstack([problem.gain, problem.hidden_gain])
    np.testing.assert_allclose(stacked.T @ stacked, whole.gain.T @ whole.gain, atol=1e-9)
    assert whole.problem(voltages, None).hidden_gain is None


def test_what_no_source_explains_is_counted_as_error(rng):
    smooth = rng.standard_normal((200, 20)) @ rng.standard_normal((20, 3 * N_POINTS))
    sensors = sensors_of(smooth + 1e-2 * rng.standard_normal(smooth.shape), GRID)
    voltages = smooth[:, 0] / smooth[:, 0].std() + 0.5 * rng.standard_normal(200)
    assert sensors.allowing_for(voltages, 1e-4, 0.001)[1] == pytest.approx(0.25, rel=0.4)
