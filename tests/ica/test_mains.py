"""Methods that allow for sub-Gaussian sources, or use spectra, isolate mains hum."""

import numpy as np
import pytest

from eegbench.core.records import Recording
from eegbench.ica.numerics.subgaussian import subgaussian_start
from eegbench.ica.numerics.whitening import random_rotation, sphering
from eegbench.simulation.subjects import simulate_subject
from tests.ica.mixtures import fit


@pytest.fixture(scope="module")
def eeg(tutorial):
    """100 s of the scalp channels, less their drift."""
    data = np.fromfile(tutorial.with_suffix(".fdt"), "<f4").reshape(-1, 32).T.astype(float)
    spectrum = np.fft.rfft(np.delete(data, [1, 5], axis=0)[:, :12_800])
    spectrum[:, :100] = 0
    return np.fft.irfft(spectrum)


def with_hum(data, microvolts, n_phases, seed):
    """The data with hum at 50 of 128 Hz, and the hum's sine and cosine at unit variance."""
    phase = 2 * np.pi * 50 / 128 * np.arange(data.shape[1])
    waves = np.sqrt(2) * np.array([np.sin(phase), np.cos(phase)])
    maps = microvolts * np.random.default_rng(seed).normal(size=(len(data), n_phases))
    return data + maps @ waves[:n_phases], waves


def hum_shares(sources, waves):
    """The share of each source's variance that is hum, largest first."""
    correlations = sources @ waves.T / sources.shape[1] / sources.std(axis=1, keepdims=True)
    return np.sort((correlations**2).sum(axis=1))[::-1]


@pytest.mark.parametrize(("microvolts", "n_phases"), [(20, 1), (3, 1), (10, 2)])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("extended-infomax", {}), ("picard-o", {}), ("picard", {"extended": True}), ("ica-auto", {})],
)
def test_hum_takes_one_component_for_each_phase(eeg, name, parameters, microvolts, n_phases):
    data, waves = with_hum(eeg, microvolts, n_phases, seed=microvolts)
    matrix = fit(name, Recording(data, 128.0), **parameters).matrix

    shares = hum_shares(matrix @ data, waves)
    assert shares[n_phases - 1] > 0.95
    assert shares[n_phases] < 0.02


def test_the_start_turns_only_for_a_subgaussian_source():
    data = simulate_subject(np.random.default_rng(0), 16, 8000, 128.0, "spikes").data
    rotation = random_rotation(16, np.random.default_rng(1))
    np.testing.assert_array_equal(subgaussian_start(rotation, sphering(data), data), rotation)

    data, waves = with_hum(data, 5, 1, seed=2)
    turned = subgaussian_start(rotation, sphering(data), data)
    np.testing.assert_allclose(turned @ turned.T, np.eye(16), atol=1e-10)
    assert hum_shares(turned @ sphering(data) @ data, waves)[0] > 0.95
    assert np.sort(np.abs(np.vecdot(turned, rotation)))[1] > 0.8
