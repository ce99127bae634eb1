"""Our Picard and AMICA, against python-picard and jamica and against their own definitions."""

import numpy as np
import pytest
from scipy import stats

from eegbench.core.records import Recording
from eegbench.ica.methods import amica
from eegbench.ica.numerics import mixtures
from eegbench.ica.numerics.blocks import Blocks
from eegbench.ica.numerics.subgaussian import subgaussian_start
from eegbench.ica.numerics.whitening import random_rotation, sphering
from eegbench.testing.examples import small_recording
from tests.ica.mixtures import distance, fit, mixture

PICARDS = [
    ("picard", "tanh", False),
    ("picard", "tanh", True),
    ("picard", "cube", False),
    ("picard-o", "tanh", True),
    ("picard-o", "tanh", False),
    ("picard-o", "exp", True),
    ("picard-o", "cube", True),
]


def short(kind, n_times=5000):
    recording, truth = mixture(kind)
    data = recording.data[:, :n_times]
    return Recording(data - data.mean(axis=1, keepdims=True)), truth


@pytest.mark.filterwarnings("ignore:Picard did not converge")
@pytest.mark.parametrize(("name", "density", "extended"), PICARDS)
@pytest.mark.parametrize("steps", [4, 500])
def test_picard_takes_python_picards_steps_to_its_solution(name, density, extended, steps):
    from picard import picard

    recording, _ = short("varied")
    sphere, start = sphering(recording.data), random_rotation(5, np.random.default_rng(0))
    start = subgaussian_start(start, sphere, recording.data) if extended else start
    options = {"ortho": name == "picard-o", "fun": density, "extended": extended}
    theirs = picard(sphere @ recording.data, whiten=False, w_init=start, max_iter=steps, **options)

    ours = fit(name, recording, density=density, extended=extended, max_iterations=steps)

    np.testing.assert_allclose(ours.matrix @ np.linalg.inv(sphere), theirs[1], atol=1e-4)
    assert ours.converged == (steps == 500)


def test_picard_goes_on_in_double_precision():
    recording, _ = short("laplace")
    assert fit("picard", recording, tolerance=1e-12).converged


def log_likelihood(point, white):
    """Without the grid."""
    model = point.mixtures
    y = (point.rows @ white)[:, None]
    parts = stats.gennorm.pdf(y, model.shapes, model.centres, 1 / model.sharpness)
    densities = (model.shares * parts).sum(axis=1)
    return np.log(densities).mean(axis=1).sum() + np.linalg.slogdet(point.rows)[1]


def test_amicas_loss_and_gradient_are_those_of_its_model():
    data, rng = short("varied")[0].data, np.random.default_rng(0)
    point = amica._start(Blocks(sphering(data), data), 3, rng)
    point = point.moved(0.2 * rng.standard_normal(len(point.gradient)))
    assert -point.loss == pytest.approx(log_likelihood(point, sphering(data) @ data), abs=2e-3)
    for step in 0.003 * np.eye(len(point.gradient))[[1, 7, 23, *range(25, 37)]]:
        rise = (point.moved(step).loss - point.moved(-step).loss) / 0.006
        assert rise == pytest.approx(point.gradient @ step / 0.003, abs=1e-3)


def test_amica_reaches_the_likelihood_and_the_sources_of_jamica(monkeypatch):
    import jamica

    recording = small_recording(n_channels=4, n_times=3000)
    white = sphering(recording.data) @ recording.data
    settings = jamica.AmicaConfig(max_iter=300, do_sphere=False, do_mean=False, update_c=False)
    theirs = jamica.Amica(settings, random_state=0).fit(white)
    path, descend = [], amica.descend
    monkeypatch.setattr(amica, "descend", lambda *a: (path.append(p) or p for p in descend(*a)))

    ours = fit("amica", recording)

    assert log_likelihood(path[-1], white) / 4 > theirs.log_likelihood[-1] - 2e-4
    their_matrix = theirs.unmixing_matrix_white_ @ sphering(recording.data)
    assert distance(ours.matrix, their_matrix, recording) < 0.02


@pytest.mark.parametrize("name", ["picard", "picard-o", "amica"])
def test_a_huge_glitch_and_a_flat_stretch_do_not_stop_the_separation(name):
    recording, truth = short("laplace", 20_000)
    sources = truth @ recording.data
    sources[0, 100], sources[:, 5000:5300] = 3000, 0
    spoilt = Recording(np.linalg.solve(truth, sources - sources.mean(axis=1, keepdims=True)))

    gains = np.abs(fit(name, spoilt).matrix @ np.linalg.inv(truth)) * sources.std(axis=1)

    assert (gains.max(axis=1) > 0.98 * np.linalg.norm(gains, axis=1)).all()


def test_values_beyond_the_grid_land_in_its_last_bins():
    nodes = mixtures.grid(100)
    y = np.array([[np.inf, -np.inf, np.nan, 1e30, 0.3, -0.0]], dtype=np.float32)
    scores, tallies = nodes[None, :-1].copy(), np.zeros((1, len(nodes) - 1), dtype=np.int64)

    mixtures.look_up(y, scores, tallies)

    assert list(y[0, [0, 1, 3]]) == [nodes[-2], nodes[0], nodes[-2]]
    assert y[0, 4] == nodes[nodes <= 0.3].max()
    assert mixtures.node_counts(tallies).sum() == pytest.approx(6)
