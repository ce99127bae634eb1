"""What defines each of the field's methods, and the inputs that all of them must survive."""

from dataclasses import replace

import numpy as np
import pytest

from eegbench.core.errors import InputError
from eegbench.core.registry import inverse_methods
from eegbench.heads.sphere import Spheres, sphere_lead_field
from eegbench.inverse.methods.kernels import eloreta_kernel
from eegbench.testing import small_problem

RULED = ["wmne", "dspm", "sloreta", "eloreta", "mxne", "gamma-map"]
NEW = ["irmxne", "champagne", "rap-music", "flex-music", "dynamic-loreta", "csmeg", "bma"]
NEW += ["flex-champagne", "msp"]
ALL = [*RULED, "dipole-scan", "dipole-auto", "random", "enet-auto", *NEW]
STANDARDISED = {"dspm", "sloreta"}
CURRENTS = [name for name in RULED if name not in STANDARDISED]


def solve(name, problem, **parameters):
    return inverse_methods[name](problem, np.random.default_rng(0), **parameters)


def amplitudes(estimate):
    return np.linalg.norm(estimate.sources.reshape(-1, 3), axis=1)


def test_registered_facts():
    for name in {*ALL, "lcmv"} - {"random", "dipole-auto"}:
        assert {len(values) for values in inverse_methods[name].tuning.values()} == {4}
    assert {name for name in ALL if inverse_methods[name].standardised} == STANDARDISED
    assert {name for name in ALL if inverse_methods[name].control} == {"random"}


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("sloreta", {"lam": 0.1}),
        ("sloreta", {"lam": 1e-4}),
        ("eloreta", {"lam": 1e-2}),
        ("dipole-scan", {}),
    ],
)
def test_every_noiseless_dipole_is_found_at_its_place(name, parameters):
    problem = small_problem()
    moments = np.random.default_rng(0).normal(size=(81, 3))
    for point, moment in enumerate(moments):
        field = problem.gain[:, 3 * point : 3 * point + 3] @ moment
        estimate = solve(name, replace(problem, data=field[:, None]), **parameters)
        assert amplitudes(estimate).argmax() == point


@pytest.mark.parametrize("lam", [1e-5, 1 / 9, 2.0, 300.0])
def test_eloreta_is_at_its_fixed_point_on_a_dense_cap(lam):
    """Most of its modes are too faint to be iterated. R K' M K R is the same at every point."""
    rng, problem = np.random.default_rng(0), small_problem()
    electrodes, points = (rng.normal(size=(n, 3)) for n in (160, 300))
    electrodes[:, 2] = np.abs(electrodes[:, 2])
    electrodes /= np.linalg.norm(electrodes, axis=1, keepdims=True)
    points *= rng.uniform(10, 74, (300, 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    spheres = Spheres((80, 85, 92), (0.33, 0.0042, 0.33))
    gain = sphere_lead_field(spheres, electrodes, points).reshape(160, -1)
    kernel = eloreta_kernel(replace(problem, gain=gain, positions_mm=points), lam)
    assert kernel.converged
    assert np.mean(kernel.variances < 1e-3) > 0.2
    covariance = gain @ kernel.weighted.reshape(-1, 160)
    blocks = kernel.weighted @ np.linalg.inv(covariance + lam * np.eye(160)) @ kernel.weighted.mT
    np.testing.assert_allclose(blocks / blocks[:, 0, 0].mean() - np.eye(3), 0, atol=2e-3)


def test_dipole_scan_leaves_the_least_residual_of_any_point():
    problem = small_problem(3)
    blocks = np.split(problem.gain, 81, axis=1)
    least = min(np.linalg.lstsq(block, problem.data)[1][0] for block in blocks)
    estimate = solve("dipole-scan", problem)
    assert np.count_nonzero(amplitudes(estimate)) == 1
    assert np.sum((problem.data - problem.gain @ estimate.sources) ** 2) == pytest.approx(least)


def test_the_random_guess_is_uniform_and_blind_to_the_data():
    def places(problem):
        rngs = map(np.random.default_rng, range(800))
        return [amplitudes(inverse_methods["random"](problem, rng)).argmax() for rng in rngs]

    assert places(small_problem(0)) == places(small_problem(1))
    assert len(set(places(small_problem(0)))) == 81


def test_dspm_of_noise_has_unit_variance_at_each_point():
    noise = 3 * np.random.default_rng(0).normal(size=(12, 4000))
    maps = solve("dspm", replace(small_problem(), data=noise, noise_variance=9.0), lam=0.1).sources
    np.testing.assert_allclose(maps.reshape(81, 3, -1).var(axis=2).sum(axis=1), 1, atol=0.1)


@pytest.mark.parametrize("name", CURRENTS)
def test_discrepancy_takes_the_largest_lambda_that_fits_to_within_the_noise(name):
    problem = small_problem(n_electrodes=20)
    extra = {"debias": False} if name == "mxne" else {}

    def rss_over_noise(**parameters):
        estimate = solve(name, problem, **parameters, **extra)
        residual = problem.data - problem.gain @ estimate.sources
        return np.mean(residual**2) / problem.noise_variance, estimate.lam

    chosen, lam = rss_over_noise(rule="discrepancy")
    assert chosen < 1.1 < rss_over_noise(lam=8 * lam)[0]


@pytest.mark.parametrize("name", ["wmne", "eloreta", "mxne"])
def test_df_is_the_trace_of_the_jacobian(name):
    problem = small_problem()
    extra = {"debias": False} if name == "mxne" else {}
    step = 1e-5 * np.abs(problem.data).max()
    # Columns in opposite pairs leave the mean, and so the weights, as they are.
    columns = problem.data + step * np.hstack([np.eye(12), -np.eye(12)])
    fits = problem.gain @ solve(name, replace(problem, data=columns), lam=0.02, **extra).sources
    trace = np.trace(fits[:, :12] - fits[:, 12:]) / (2 * step)
    assert solve(name, problem, lam=0.02).df == pytest.approx(trace, abs=0.05)


@pytest.mark.parametrize("name", RULED)
def test_rules(name):
    problem = small_problem()
    for rule in ("gcv", "l-curve", "discrepancy"):
        chosen = solve(name, problem, rule=rule)
        again = solve(name, problem, rule="fixed", lam=chosen.lam)
        np.testing.assert_allclose(again.sources, chosen.sources)
        assert chosen.converged
    assert solve(name, replace(problem, noise_variance=1e9), rule="discrepancy").edge == "highest"
    with pytest.raises(InputError, match="needs a value"):
        solve(name, problem, rule="fixed")
    with pytest.raises(InputError, match="noise variance"):
        solve(name, replace(problem, noise_variance=None), rule="discrepancy")


def test_gamma_map_says_when_it_stops_at_its_cap():
    assert not solve("gamma-map", small_problem(), max_iterations=2).converged


@pytest.mark.parametrize("name", [name for name in ALL if name not in STANDARDISED])
def test_trials_are_tuned_once_on_their_mean(name):
    trials = small_problem(n_columns=4)
    mean = trials.data.mean(axis=1, keepdims=True)
    alone = solve(name, replace(trials, data=mean, noise_variance=trials.noise_variance / 4))
    # The mean as a fifth column changes neither the mean nor, at this variance, its noise.
    both = replace(
        trials, data=np.hstack([trials.data, mean]), noise_variance=trials.noise_variance * 5 / 4
    )
    last = solve(name, both).sources[:, -1:]
    assert np.linalg.norm(last - alone.sources) < 1e-4 * np.linalg.norm(last)


# The mirrored pairs of these two tell left and right from the other axes.
@pytest.mark.parametrize("name", [name for name in ALL if name not in ("dipole-auto", "msp")])
def test_turning_the_axes_turns_the_currents(name):
    problem = small_problem(2)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    turned = replace(problem, gain=(problem.gain.reshape(12, -1, 3) @ turn).reshape(12, -1))
    expected = solve(name, problem).sources.reshape(-1, 3) @ turn
    found = solve(name, turned).sources.reshape(-1, 3)
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


def awkward_problems():
    problem = small_problem()
    v = problem.data
    blind = problem.gain.copy()
    blind[:, :3] = blind[:, 5] = 0
    noise = np.random.default_rng(0).normal(size=v.shape)
    return {
        "zero data": replace(problem, data=0 * v),
        "columns that cancel": replace(problem, data=np.hstack([v, -v])),
        "a zero column": replace(problem, data=np.hstack([v, 0 * v])),
        "noise alone": replace(problem, data=noise, noise_variance=1.0),
        "less than the noise": replace(problem, data=noise, noise_variance=1e6),
        "no noise": replace(problem, noise_variance=0.0),
        "a silent point and direction": replace(problem, gain=blind),
        "single precision": replace(problem, gain=problem.gain.astype("f4"), data=v.astype("f4")),
        "three electrodes": small_problem(n_electrodes=3),
        "a dense cap": small_problem(n_electrodes=70),
        "fixed orientations": replace(problem, gain=problem.gain[:, 2::3], n_orient=1),
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("kind", awkward_problems())
def test_awkward_input(name, kind):
    problem = awkward_problems()[kind]
    estimate = solve(name, problem)
    assert estimate.sources.shape == (problem.gain.shape[1], problem.data.shape[1])
    assert np.isfinite(estimate.sources).all()
    assert not estimate.sources[:, ~problem.data.any(axis=0)].any()
    assert estimate.converged
