"""The shared parts and the fast routes, against their definitions written out plainly."""

import numpy as np
import pytest
from scipy import stats

from eegbench.ica.numerics.bfgs import InverseHessian
from eegbench.ica.numerics.blocks import Blocks
from eegbench.ica.numerics.cumulants import Cumulants, cumulant_tensor
from eegbench.ica.numerics.diagonaliser import diagonalise, pack, pair_rows
from eegbench.ica.numerics.nonlinearities import log_cosh_density, pearson_score
from eegbench.ica.numerics.products import add_products, multiply
from eegbench.ica.numerics.whitening import principal_axes, random_rotation, sphering
from eegbench.testing.examples import small_recording
from tests.ica.mixtures import distance, fit, mixture


def white_blocks(n):
    data = small_recording(n_channels=n, n_times=9000).data
    return Blocks(sphering(data), data), sphering(data) @ data


def full_tensor(z):
    """Fourth cumulants of any centred data."""
    products = (z[:, None] * z).reshape(-1, z.shape[1])
    C = z @ z.T / z.shape[1]
    moments = (products @ products.T / z.shape[1]).reshape((len(z),) * 4)
    return moments - sum(np.einsum(f"{pairs}->ijkl", C, C) for pairs in ("ij,kl", "ik,jl", "il,jk"))


def test_sphering_is_symmetric_and_whitens():
    data = small_recording().data
    sphere = sphering(data)
    np.testing.assert_allclose(sphere, sphere.T, atol=1e-15)
    np.testing.assert_allclose(np.cov(sphere @ data, bias=True), np.eye(4), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "deviation"), [("sphering", 2), ("pca", 5999**-0.5), ("sobi", 5999**-0.5)]
)
def test_native_scale(name, deviation):
    recording = small_recording()
    sources = fit(name, recording).matrix @ recording.data
    np.testing.assert_allclose(sources.std(axis=1, ddof=1), deviation)


@pytest.mark.parametrize("n", [2, 4, 11])
def test_cumulant_tensor(n):
    blocks, z = white_blocks(n)
    unpacked = cumulant_tensor(blocks)[pair_rows(n)][..., pair_rows(n)]
    np.testing.assert_allclose(unpacked, full_tensor(z), atol=2e-5)


def test_passes_and_the_tensor_give_the_same_cumulants():
    blocks, z = white_blocks(16)
    rng = np.random.default_rng(0)
    cumulants = Cumulants(blocks)
    for n in (15, 14, 13, 9, 8, 5):
        axes = random_rotation(len(z), rng)[:n]
        cumulants.project(axes)
        z = axes @ z
        rows = rng.standard_normal((3, n)) / 4
        expected = full_tensor(rows @ z)
        for _ in range(4):
            cubes, squares = cumulants.pairwise(rows)
            np.testing.assert_allclose(cubes, np.einsum("iiij->ij", expected), atol=1e-4)
            np.testing.assert_allclose(squares, np.einsum("iijj->ij", expected), atol=1e-4)
            np.testing.assert_allclose(cumulants.cubic(rows) @ rows.T, cubes, atol=1e-4)
    assert blocks.n_rows == 14  # The later projections went to the tensor.


def test_joint_diagonalisation_finds_a_common_basis():
    rng = np.random.default_rng(0)
    axes = random_rotation(7, rng)
    matrices = axes.T * rng.standard_normal((20, 1, 7)) @ axes

    found = diagonalise(pack(matrices), 10**6, 0.01, 100)

    assert found.converged
    np.testing.assert_allclose(np.abs(found.matrix @ axes.T).max(axis=1), 1, atol=1e-8)


@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1), (5, 9, 40), (9, 4, 15), (12, 3, 16), (13, 5, 40), (63, 72, 71), (30, 7, 150)],
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_small_products_fill_their_output_and_nothing_else(shape, order):
    rows, depth, columns = shape
    rng = np.random.default_rng(0)
    a = np.asarray(rng.standard_normal((rows, depth), np.float32), order=order)
    b = rng.standard_normal((depth, columns), np.float32)
    framed = np.full((rows + 2, columns), np.nan, np.float32)

    multiply(a, b, framed[1:-1])

    np.testing.assert_allclose(framed[1:-1], a @ b, atol=2e-5)
    assert np.isnan(framed[[0, -1]]).all()


@pytest.mark.parametrize("shape", [(1, 3, 50), (4, 1, 15), (5, 7, 16), (101, 13, 2100)])
def test_products_with_a_transpose_are_added(shape):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((rows, shape[2]), np.float32) for rows in shape[:2])
    add_products(a, b, total := np.ones(shape[:2]))
    np.testing.assert_allclose(total, 1 + a.astype(float) @ b.T, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 40), (13, 1031), (101, 700)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_principal_axes_are_those_of_the_covariance(shape, order):
    data = np.asarray(np.random.default_rng(0).standard_normal(shape), order=order)
    variances, axes = principal_axes(data)
    np.testing.assert_allclose(axes.T * variances @ axes, data @ data.T / shape[1], atol=1e-13)


def test_infomax_takes_the_steps_of_its_definition():
    """Three passes, written out in double precision."""
    recording = small_recording(n_channels=19, n_times=1000)
    rng, sphere = np.random.default_rng(0), 2 * sphering(recording.data)
    B, bias = np.eye(19), np.zeros((19, 1))
    for _ in range(3):
        for chosen in rng.permutation(1000).reshape(-1, 40):
            u = B @ sphere @ recording.data[:, chosen] + bias
            B += 0.001 * (40 * np.eye(19) - np.tanh(u / 2) @ u.T) @ B
            bias -= 0.001 * np.tanh(u / 2).sum(axis=1, keepdims=True)
    found = fit("infomax", recording, block=40, max_iterations=3).matrix
    np.testing.assert_allclose(found @ np.linalg.inv(sphere), B, atol=1e-5)


def test_inverse_hessian_equals_dense_bfgs():
    rng = np.random.default_rng(0)
    curvature = np.cov(rng.standard_normal((12, 30)))
    held, dense = InverseHessian(12, 20), np.eye(12)
    for step in rng.standard_normal((20, 12)):
        change = curvature @ step
        held.update(step, change)
        held.update(step, -change)  # Downward curvature teaches nothing.
        turn = np.eye(12) - np.outer(step, change) / (step @ change)
        dense = turn @ dense @ turn.T + np.outer(step, step) / (step @ change)
        np.testing.assert_allclose(held.times(np.ones(12)), dense.sum(axis=1), atol=1e-9)


def test_a_short_memory_keeps_the_last_updates():
    rng = np.random.default_rng(0)
    steps = rng.standard_normal((9, 12))
    short, fresh = InverseHessian(12, 4), InverseHessian(12, 4)
    for held, seen in ((short, steps), (fresh, steps[-4:])):
        for step in seen:
            held.update(step, step * np.arange(1, 13))
    np.testing.assert_allclose(short.times(np.ones(12)), fresh.times(np.ones(12)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_cosh(dtype):
    y = (np.random.default_rng(0).standard_cauchy((3, 1500))).astype(dtype)
    exact, slopes = y.astype(float), np.empty_like(y)
    energies = np.sum(np.logaddexp(exact, -exact) - np.log(2), axis=1)
    tolerance = 10 * np.finfo(dtype).eps
    np.testing.assert_allclose(log_cosh_density(y, slopes), energies, rtol=10 * tolerance)
    np.testing.assert_allclose(
        [y, slopes], [np.tanh(exact), 1 - np.tanh(exact) ** 2], atol=tolerance
    )


@pytest.mark.parametrize("density", [stats.norm(), stats.gamma(9), stats.t(12), stats.beta(9, 30)])
def test_pearson_score_is_that_of_a_pearson_density(density):
    _, _, skewness, excess = density.stats("mvsk")
    grid = np.linspace(-2, 3, 501)

    def slope(function, h=1e-4):
        return lambda y: (function(y + h) - function(y - h)) / (2 * h)

    exact = slope(lambda y: -density.logpdf(density.mean() + density.std() * y))
    y = grid[None].astype(np.float32)
    total = pearson_score(np.array([skewness]), np.array([excess + 3]))(y, y)
    np.testing.assert_allclose(y[0], exact(grid), atol=1e-4)
    np.testing.assert_allclose(total, slope(exact)(grid).sum(), rtol=1e-4)


def test_pearson_score_is_clipped_at_a_boundary_and_is_tanh_far_from_the_gaussian():
    grid = np.linspace(-30, 30, 60_001)
    y = np.array([grid, grid], dtype=np.float32)
    # A gamma density of shape 9, which ends at -3, and the Laplace density.
    pearson_score(np.array([2 / 3, 0]), np.array([3 + 2 / 3, 6]))(y, y)
    np.testing.assert_allclose(y[0, grid < -3], -20, rtol=1e-4)
    np.testing.assert_allclose(y[1], np.tanh(grid), atol=5e-7)


@pytest.mark.parametrize(
    ("name", "score", "tolerance"),
    [
        ("infomax", lambda y: np.tanh(y / 2), 5e-3),
        ("extended-infomax", lambda y: y + np.tanh(y), 5e-3),
        ("icaml", np.tanh, 1e-6),
        ("picard", np.tanh, 1e-6),
    ],
)
def test_likelihood_is_stationary(name, score, tolerance):
    recording, _ = mixture("laplace")
    y = fit(name, recording).matrix @ recording.data
    np.testing.assert_allclose(score(y) @ y.T / y.shape[1], np.eye(5), atol=tolerance)


def test_erica_solves_its_equations():
    recording, _ = mixture("varied")
    cross = np.einsum("ijjj->ij", full_tensor(fit("erica", recording).matrix @ recording.data))
    np.testing.assert_allclose(np.abs(cross), np.eye(5), atol=2e-4)


def test_fastica_agrees_with_scikit_learn():
    from sklearn.decomposition import FastICA

    recording, _ = mixture("varied")
    theirs = FastICA(tol=1e-10, random_state=0).fit(recording.data.T).components_
    ours = fit("fastica", recording, approach="symmetric", contrast="tanh", tolerance=1e-10)
    assert distance(ours.matrix, theirs, recording) < 1e-4


@pytest.mark.parametrize("name", ["infomax", "extended-infomax"])
def test_infomax_starts_again_when_its_weights_blow_up(name):
    recording, truth = mixture("laplace")
    result = fit(name, recording, learning_rate=0.5, annealing=0.8)
    assert distance(result.matrix, truth, recording) < 0.03
