"""`enet-auto` on balls and rods, at any depth, several at once, weak and in noise."""

from dataclasses import replace

import numpy as np
import pytest

from eegbench.core.records import Problem
from eegbench.core.registry import inverse_methods
from eegbench.heads.grid import lattice_neighbours
from eegbench.heads.sphere import Spheres, sphere_lead_field

SPACING_MM = 10.0
LATTICE = SPACING_MM * (np.indices((15, 15, 10)).reshape(3, -1).T - [7, 7, 2])
POINTS = LATTICE[np.linalg.norm(LATTICE, axis=1) < 72]
NEIGHBOURS = lattice_neighbours(POINTS, SPACING_MM)


def head(n_electrodes):
    height = np.linspace(0.99, -0.4, n_electrodes)
    around = np.sqrt(1 - height**2) * np.exp(2.39996j * np.arange(n_electrodes))
    cap = np.column_stack([around.real, around.imag, height])
    field = sphere_lead_field(Spheres((80.0, 85.0, 92.0), (0.33, 0.0042, 0.33)), cap, POINTS)
    return np.linalg.svd(np.ones((1, n_electrodes)))[2][1:] @ field.reshape(n_electrodes, -1)


@pytest.fixture(scope="module")
def gain():
    return head(48)


def patch(centre, radii_mm, direction):
    inside = np.linalg.norm((POINTS - centre) / radii_mm, axis=1) <= 1
    return np.outer(inside, direction)


def measured(gain, currents, snr, seed=0, model_error=0.0):
    signal = gain @ currents.reshape(-1, 1)
    deviation = np.sqrt(np.mean(signal**2)) / snr
    data = signal + deviation * np.random.default_rng(seed).normal(size=signal.shape)
    noise = deviation**2 + model_error * np.mean(signal**2)
    return Problem(gain, data, POINTS, NEIGHBOURS, 3, noise, model_error)


def amplitudes(problem, name="enet-auto", **parameters):
    sources = inverse_methods[name](problem, None, **parameters).sources
    return np.linalg.norm(sources.reshape(-1, 3), axis=1)


def width(values):
    return np.sum(values > values.max() / 2)


def error_mm(values, centre):
    return np.linalg.norm(POINTS[values.argmax()] - centre)


def test_the_share_sets_the_width(gain):
    problem = measured(gain, patch([20, 0, 40], 15, [1, 0, 1]), snr=30)
    widths = [width(amplitudes(problem, share=share)) for share in (0.5, 0.9, 0.99, 0.999)]
    assert widths == sorted(set(widths), reverse=True)


def test_the_chosen_share_follows_the_extent_where_the_data_can_tell(gain):
    """Half a ball has a field that no dipole has. A whole one would not."""
    sizes, widths = [], []
    for radius in (1, 25, 40):
        currents = patch([0, 0, 70], radius, [1, 0, 0])
        sizes.append(currents.any(axis=1).sum())
        widths.append(width(amplitudes(measured(gain, currents, snr=1000))))
    assert widths[0] <= 3
    assert widths[0] < widths[1] < widths[2]
    np.testing.assert_allclose(np.log(widths), np.log(sizes), atol=np.log(3))


def test_a_grid_twice_as_dense_gives_the_same_map(gain):
    problem = measured(gain, patch([20, 0, 40], 15, [1, 0, 1]), snr=30)
    doubled = replace(problem, gain=np.tile(gain, 2), positions_mm=np.tile(POINTS, (2, 1)))
    doubled = replace(doubled, neighbours=np.vstack([NEIGHBOURS, NEIGHBOURS + len(POINTS)]))
    expected = amplitudes(problem)
    found = amplitudes(doubled).reshape(2, -1).sum(axis=0)
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def test_it_allows_for_no_error_of_the_head_but_the_experiments(gain):
    problem = measured(gain, patch([20, 0, 40], 15, [1, 0, 1]), snr=100)
    np.testing.assert_allclose(amplitudes(problem), amplitudes(problem, model_error=1e-12))
    wary = replace(problem, model_error=0.02)
    np.testing.assert_allclose(amplitudes(wary), amplitudes(problem, model_error=0.02))


def test_the_reported_lambda_gives_back_the_share(gain):
    problem = measured(gain, patch([20, 0, 40], 15, [1, 0, 1]), snr=30)
    share = 0.3 / inverse_methods["enet-auto"](problem, None).lam
    np.testing.assert_allclose(amplitudes(problem, share=share), amplitudes(problem), atol=1e-4)


@pytest.mark.parametrize("height", [0, 20, 40, 60])
@pytest.mark.parametrize("radii_mm", [(12, 12, 12), (25, 8, 8)], ids=["ball", "rod"])
def test_a_patch_is_found_at_any_depth_with_its_whole_current(gain, height, radii_mm):
    centre = [0, 10, height]
    currents = patch(centre, radii_mm, [0, 0.6, 0.8])
    problem = measured(gain, currents, snr=30, seed=height, model_error=0.03)
    found = amplitudes(problem)
    assert error_mm(found, centre) <= SPACING_MM
    assert 0.85 < found.sum() / np.linalg.norm(currents, axis=1).sum() < 1.2
    assert amplitudes(problem, refit=False).sum() < 0.7 * found.sum()
    assert width(found) < width(amplitudes(problem, "eloreta")) / 3


@pytest.mark.parametrize("weakest", [1.0, 0.4])
def test_three_sources_are_kept_apart(gain, weakest):
    centres = np.array([[-40, 20, 30], [40, 20, 30], [0, -50, 20]])
    directions = np.array([[0, 0, 1], [0, 0, 1], [weakest, 0, 0]])
    currents = sum(map(patch, centres, [12] * 3, directions))
    found = amplitudes(measured(gain, currents, snr=30))
    distances = np.linalg.norm(POINTS[:, None] - centres, axis=2)
    for index, centre in enumerate(centres):
        nearest = found * (distances.argmin(axis=1) == index)
        assert error_mm(nearest, centre) <= SPACING_MM
        assert nearest.max() > 0.15 * found.max()
    assert found[distances.min(axis=1) > 30].sum() < 0.05 * found.sum()


@pytest.mark.parametrize(("n_electrodes", "snr"), [(19, 10), (48, 3), (128, 3)])
@pytest.mark.parametrize("known", [True, False], ids=["known noise", "unknown noise"])
def test_noise_is_not_fitted(n_electrodes, snr, known):
    """The dipole scan, which is told that there is one source, shows what the noise allows."""
    gain, centre, errors = head(n_electrodes), [30, -20, 40], []
    for seed in range(4):
        problem = measured(gain, patch(centre, 12, [1, 0, 0]), snr, seed)
        problem = problem if known else replace(problem, noise_variance=None)
        errors.append(
            [error_mm(amplitudes(problem, name), centre) for name in ("enet-auto", "dipole-scan")]
        )
    ours, scan = np.mean(errors, axis=0)
    assert ours <= scan + SPACING_MM
