"""Our solvers give what MNE's public functions give on the same data."""

from dataclasses import replace
from functools import cache

import mne
import numpy as np
import pytest

from eegbench.core.registry import inverse_methods
from eegbench.inverse.bands import band_columns, spectra
from tests.inverse.methods import peers
from tests.inverse.methods.peers import PAIRS, difference

EVERY_WAY = pytest.mark.parametrize("n_samples", [1, 40])
BOTH = pytest.mark.parametrize("fixed", [True, False], ids=["fixed", "free"])


@pytest.fixture(autouse=True)
def quiet():
    with mne.use_log_level("error"):
        yield


@cache
def small(n_samples, fixed):
    lattice = np.indices((5, 5, 5)).reshape(3, -1).T - 2.1
    offsets = 0.025 * lattice[np.linalg.norm(lattice, axis=1) < 2.6]
    normals = np.random.default_rng(0).normal(size=offsets.shape)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return peers.peer_at(
        offsets, normals, "biosemi32", sources=(12, 35, 60), n_samples=n_samples, fixed=fixed
    )


def ours(name, peer, **parameters):
    return inverse_methods[name](peer.problem, None, **parameters).sources


@pytest.mark.parametrize("lam", [1 / 9, 1e-3])
@pytest.mark.parametrize(
    ("name", "fixed", "tolerance"),
    # MNE's sLORETA divides by a number, which is the block only at fixed orientations.
    [
        ("wmne", False, 1e-5),
        ("dspm", False, 1e-5),
        ("eloreta", False, 1e-3),
        ("sloreta", True, 1e-5),
    ],
)
def test_linear_method(name, fixed, tolerance, lam):
    peer = small(1, fixed)
    assert difference(ours(name, peer, lam=lam), PAIRS[name][0](peer, lam)) < tolerance


@BOTH
@EVERY_WAY
@pytest.mark.parametrize(("name", "passes"), [("mxne", 1), ("irmxne", 10)])
def test_mixed_norm(name, passes, n_samples, fixed):
    peer = small(n_samples, fixed)
    expected = peers.mixed_norm(peer, tol=1e-12, n_mxne_iter=passes)
    assert difference(ours(name, peer, lam=0.2, debias=False), expected) < 1e-3


@BOTH
@EVERY_WAY
def test_debiasing(n_samples, fixed):
    """MNE's stops short of the least residual where neighbouring points are active."""
    peer = small(n_samples, fixed)
    found, expected = ours("mxne", peer, lam=0.2), peers.mixed_norm(peer, tol=1e-12, debias=True)
    misfits = [difference(peer.problem.gain @ j, peer.problem.data) for j in (found, expected)]
    assert 0.99 < misfits[0] / misfits[1] < 1 + 1e-6
    assert n_samples > 1 or difference(found, expected) < 1e-3


@BOTH
@EVERY_WAY
def test_gamma_map(n_samples, fixed):
    peer = small(n_samples, fixed)
    lam = 3 * peer.problem.noise_variance / np.mean(peer.problem.data**2)
    assert difference(ours("gamma-map", peer, lam=lam), peers.gamma_map(peer)) < 1e-3


@BOTH
def test_rap_music(fixed):
    peer = small(40, fixed)
    assert difference(ours("rap-music", peer), peers.rap_music(peer)) < 1e-5


@BOTH
def test_lcmv(fixed):
    peer = small(40, fixed)
    assert difference(ours("lcmv", peer, orientation="vector"), peers.lcmv(peer)) < 1e-5


@pytest.mark.parametrize("orientation", ["vector", "max-power"])
def test_dics_from_epochs_to_the_ratio_of_powers(orientation):
    peer = small(1200, False)
    epochs = peer.evoked.data.reshape(-1, 2, 10, 60).transpose(1, 2, 0, 3)
    epochs = epochs - epochs.mean(axis=2, keepdims=True)
    epochs -= epochs.mean(axis=3, keepdims=True)
    conditions = [mne.EpochsArray(it, peer.evoked.info) for it in epochs]
    expected = peers.dics(
        conditions, peer.forward, (8, 21), orientation.replace("vector", "") or None
    )
    basis = np.linalg.svd(np.ones((1, epochs.shape[2])))[2][1:]
    columns = basis @ band_columns(*spectra(epochs, 100), (8, 21))
    data, baseline = (np.hstack(list(it)) for it in columns)
    problem = replace(peer.problem, data=data, baseline=baseline, times_s=np.arange(len(data.T)))
    found = inverse_methods["dics"](problem, None, orientation=orientation).sources
    assert difference(np.mean(found**2, axis=1).reshape(-1, 3).sum(axis=1), expected) < 1e-5


def test_lcmv_along_the_strongest_direction():
    peer = small(40, False)
    found = np.linalg.norm(ours("lcmv", peer).reshape(-1, 3, 40), axis=1)
    assert difference(found, np.abs(peers.lcmv(peer, "max-power"))) < 1e-5
