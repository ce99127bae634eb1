"""Our own decomposition, against its definition and against sources that are known."""

import numpy as np
import pytest

from eegbench.core.records import Recording
from eegbench.ica.measures.recovery import RECOVERED, recovery
from eegbench.ica.methods import auto
from eegbench.ica.numerics import denoising
from eegbench.ica.numerics.innovations import ORDER, WINDOW, framed
from eegbench.ica.numerics.whitening import random_rotation, sphering
from eegbench.simulation.subjects import simulate_subject
from tests.ica.mixtures import distance, fit, mixture
from tests.ica.test_lags import pieces
from tests.ica.test_mains import hum_shares

LENGTHS = np.array([900, 1, 3, 60, 2000, 2, 34])


def plain_loss(rows, filters, white, segments, factor):
    """Segment by segment, in double precision."""
    total = count = 0
    for start, stop in segments:
        length = (stop - start) // factor
        means = white[:, start : start + length * factor].reshape(len(white), -1, factor).mean(2)
        scored = -(-(stop - start) // (2 * WINDOW * factor)) * 2 * WINDOW
        for y, taps in zip(np.pad(rows @ means, ((0, 0), (0, scored))), filters, strict=True):
            squares = np.convolve(y, taps)[:scored].reshape(-1, WINDOW) ** 2
            total += 2.5 * np.log1p((squares + squares.mean(axis=1, keepdims=True)) / 8).sum()
        count += length
    return total / count + auto._RIDGE / 2 * np.sum(rows**2) - np.linalg.slogdet(rows)[1]


@pytest.mark.parametrize("factor", [1, 3])
def test_the_loss_and_gradient_are_those_of_the_model(factor):
    recording, rng = pieces(LENGTHS), np.random.default_rng(0)
    sphere, rows = sphering(recording.data), random_rotation(4, rng)
    fitted = auto._fit_filters(*framed(sphere, recording, factor), rows)
    filters = (rng.normal(size=(4, ORDER + 1)) / 4).astype(np.float32)
    model = auto._Autoregression(fitted.blocks, fitted.count, filters, fitted.variances)
    point = auto._AutoPoint(model, rows)

    def loss(step):
        moved = rows + step.reshape(4, 4) @ rows
        return plain_loss(moved, filters, sphere @ recording.data, recording.segments, factor)

    assert point.loss == pytest.approx(loss(np.zeros(16)), rel=1e-5)
    slopes = [(loss(step) - loss(-step)) / 2e-5 for step in 1e-5 * np.eye(16)]
    np.testing.assert_allclose(point.gradient, slopes, atol=1e-4)


def test_the_filters_solve_the_yule_walker_equations_above_the_floor():
    recording, truth = mixture("coloured")
    filters = auto._fit_filters(*framed(truth, recording, 1), np.eye(5)).filters
    for pole, taps in zip((0.3, 0.5, 0.7, 0.8, 0.95), filters, strict=True):
        expected = np.linalg.inv(pole**auto._LAGS + 10 * np.eye(ORDER + 1))[0]
        np.testing.assert_allclose(taps / taps[0], expected / expected[0], atol=0.004)


def test_pieces_of_any_length_may_come_in_any_order():
    recording = pieces(LENGTHS)
    parts = np.split(recording.data, np.cumsum(LENGTHS)[:-1], axis=1)
    reordered = pieces(LENGTHS[::-1], np.hstack(parts[::-1]))
    matrices = [fit("ica-auto", it).matrix for it in (recording, reordered)]
    assert distance(*matrices, recording) < 1e-4


@pytest.mark.parametrize(
    ("kind", "rival"), [("mixed", "infomax"), ("rhythms", "sobi"), ("spikes", "jade")]
)
def test_it_keeps_up_with_the_specialist_of_each_kind(kind, rival):
    found = {"ica-auto": 0, rival: 0}
    for seed in range(3):
        subject = simulate_subject(np.random.default_rng(seed), 16, 10_000, 125.0, kind)
        for name in found:
            maps = np.linalg.inv(fit(name, Recording(subject.data, subject.sfreq)).matrix)
            found[name] += np.sum(recovery(subject.maps, maps) > RECOVERED) / 3
    assert found["ica-auto"] >= found[rival] - 1 > 5


@pytest.mark.parametrize("kind", ["rhythms", "spikes"])
def test_denoising_brings_the_maps_nearer_to_the_truth(kind, monkeypatch):
    subject = simulate_subject(np.random.default_rng(0), 16, 10_000, 125.0, kind)

    def error():
        maps = np.linalg.inv(fit("ica-auto", Recording(subject.data, subject.sfreq)).matrix)
        return np.mean(1 - recovery(subject.maps, maps))

    denoised = error()
    monkeypatch.setattr(denoising, "_SHARE", 0)
    assert denoised < 0.9 * error()


@pytest.mark.parametrize("sfreq", [200.0, 240.0, 500.0, 1200.0])
@pytest.mark.parametrize("hertz", [50, 60])
def test_averaging_keeps_the_mains(sfreq, hertz):
    rng = np.random.default_rng(0)
    data = simulate_subject(rng, 12, int(40 * sfreq), sfreq, "spikes").data
    wave = np.sqrt(2) * np.sin(2 * np.pi * hertz * np.arange(data.shape[1]) / sfreq)
    data += np.outer(rng.normal(0, 5, 12), wave)
    sources = fit("ica-auto", Recording(data, sfreq)).matrix @ data
    first, second = hum_shares(sources, wave[None])[:2]
    assert first > 0.9
    assert second < 0.02


def test_a_source_that_is_mostly_zero_is_found():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(4, 8000))
    sources[0, 200:] = 0
    sources[0, :200] -= sources[0, :200].mean()
    sources[1:] -= sources[1:].mean(axis=1, keepdims=True)
    mixing = rng.normal(size=(4, 4))
    recording = Recording(mixing @ sources, 128.0)
    assert distance(fit("ica-auto", recording).matrix, np.linalg.inv(mixing), recording) < 0.03


def test_the_cap_on_steps_is_reported():
    result = fit("ica-auto", mixture("laplace")[0], max_iterations=3)
    assert (result.converged, result.iterations) == (False, 3)
