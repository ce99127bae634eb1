"""One head and response as MNE's objects and as a `Problem`, and MNE's side of each comparison."""

from dataclasses import dataclass
from functools import partial

import mne
import numpy as np
from mne import beamformer, inverse_sparse, minimum_norm

from eegbench.core.records import Problem

# Our depth weights are MNE's with the Frobenius norm of each point's whitened gain, no limit.
DEPTH = {"exp": 0.8, "limit": None, "limit_depth_chs": "whiten", "combine_xyz": "fro"}
SNR = 5


@dataclass
class Peer:
    evoked: mne.Evoked
    forward: mne.Forward
    covariance: mne.Covariance
    problem: Problem

    @property
    def fixed(self):
        return self.problem.n_orient == 1

    @property
    def options(self):
        """For MNE's sparse solvers."""
        orientations = {"loose": 0.0} if self.fixed else {"loose": 1.0, "pick_ori": "vector"}
        return orientations | {"depth": DEPTH | {"allow_fixed_depth": True}}

    def dense(self, estimate):
        """(point * n_orient, time)."""
        currents = np.zeros((len(self.problem.positions_mm), *estimate.data.shape[1:]))
        currents[estimate.vertices[0]] = estimate.data
        return currents.reshape(self.problem.gain.shape[1], -1)


def peer_at(offsets, normals, montage, *, sources, n_samples, fixed):
    """Dipoles at the points `sources` of `offsets`, in metres from the centre of a sphere."""
    rng = np.random.default_rng(0)
    montage = mne.channels.make_standard_montage(montage)
    info = mne.create_info(montage.ch_names, 100.0, "eeg").set_montage(montage)
    with mne.use_log_level("error"):
        sphere = mne.make_sphere_model("auto", "auto", info)
        space = mne.setup_volume_source_space(pos={"rr": sphere["r0"] + offsets, "nn": normals})
        forward = mne.make_forward_solution(info, None, space, sphere)
        if fixed:
            forward = mne.convert_forward_solution(forward, surf_ori=True, force_fixed=True)
        gain = forward["sol"]["data"].astype(float)
        blocks = gain.reshape(len(gain), len(offsets), -1)[:, sources]
        fields = np.einsum("spo,po->sp", blocks, rng.normal(size=blocks.shape[1:]))
        signal = 1e-5 * fields / fields.std(axis=0) @ rng.normal(size=(len(sources), n_samples))
        deviation = signal.std() / SNR
        volts = signal + deviation * rng.normal(size=signal.shape)
        evoked = mne.EvokedArray(volts, info).set_eeg_reference(projection=True)
        covariance = mne.make_ad_hoc_cov(evoked.info, std=deviation)
    basis = np.linalg.svd(np.ones((1, len(gain))))[2][1:]
    problem = Problem(
        basis @ gain,
        basis @ volts,
        1e3 * offsets,
        np.empty((0, 2), dtype=int),
        blocks.shape[2],
        deviation**2,
        times_s=evoked.times,
    )
    return Peer(evoked, forward, covariance, problem)


def linear(method, peer, lam=1 / 9):
    depth = None if method == "sLORETA" else peer.options["depth"]
    operator = minimum_norm.make_inverse_operator(
        peer.evoked.info, peer.forward, peer.covariance, loose=peer.options["loose"], depth=depth
    )
    orientation = peer.options.get("pick_ori")
    return peer.dense(minimum_norm.apply_inverse(peer.evoked, operator, lam, method, orientation))


def mixed_norm(peer, **options):
    arguments = (peer.evoked, peer.forward, peer.covariance)
    options = {"alpha": 20, "tol": 1e-6, "debias": False} | peer.options | options
    return peer.dense(inverse_sparse.mixed_norm(*arguments, **options))


def gamma_map(peer, noise=3.0):
    """MNE's update divides by the orientations, which is the same as multiplying the noise."""
    arguments = (peer.evoked, peer.forward, peer.covariance, noise / peer.problem.n_orient)
    return peer.dense(inverse_sparse.gamma_map(*arguments, tol=1e-5, **peer.options))


def lcmv(peer, orientation="vector"):
    data, names = peer.evoked.data, peer.evoked.ch_names
    covariance = mne.Covariance(data @ data.T / data.shape[1], names, [], [], data.shape[1])
    filters = beamformer.make_lcmv(
        peer.evoked.info,
        peer.forward,
        covariance,
        # MNE's mean power counts the direction that the reference removed.
        reg=0.05 * len(names) / (len(names) - 1),
        noise_cov=peer.covariance,
        pick_ori=None if peer.fixed else orientation,
        rank={"eeg": len(names) - 1},
    )
    return beamformer.apply_lcmv(peer.evoked, filters).data.reshape(-1, data.shape[1])


def dics(conditions, forward, band, orientation="max-power"):
    """From two `Epochs` to the ratio of their powers, through common filters."""
    first, second = (mne.time_frequency.csd_fourier(it, *band).mean() for it in conditions)
    common, n_channels = first.copy(), len(first.ch_names)
    common._data = first._data + second._data
    filters = beamformer.make_dics(
        conditions[0].info,
        forward,
        common,
        reg=0.05 * n_channels / (n_channels - 1),
        pick_ori=orientation,
        weight_norm="unit-noise-gain-invariant",
        depth=None,
        rank={"eeg": n_channels - 1},
    )
    first, second = (beamformer.apply_dics_csd(it, filters)[0].data[:, 0] for it in (first, second))
    return first / second


def rap_music(peer, n_sources=3):
    n_samples, places = len(peer.evoked.times), peer.forward["source_rr"]
    currents = np.zeros((len(places), peer.problem.n_orient, n_samples))
    for dipole in beamformer.rap_music(peer.evoked, peer.forward, peer.covariance, n_sources):
        point = np.linalg.norm(places - dipole.pos[0], axis=1).argmin()
        axes = peer.forward["source_nn"][[point]] if peer.fixed else np.eye(3)
        currents[point] += axes @ dipole.ori.T * dipole.amplitude
    return currents.reshape(-1, n_samples)


def difference(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


# By our name: MNE's estimate, and our parameters for the same.
PAIRS = {
    "wmne": (partial(linear, "MNE"), {"lam": 1 / 9}),
    "dspm": (partial(linear, "dSPM"), {"lam": 1 / 9}),
    "sloreta": (partial(linear, "sLORETA"), {"lam": 1 / 9}),
    "eloreta": (partial(linear, "eLORETA"), {"lam": 1 / 9}),
    "mxne": (mixed_norm, {"lam": 0.2, "debias": False}),
    "irmxne": (partial(mixed_norm, n_mxne_iter=10), {"lam": 0.2, "debias": False}),
    "gamma-map": (gamma_map, {"lam": 3 / (1 + SNR**2)}),
    "lcmv": (lcmv, {"orientation": "vector"}),
    "rap-music": (rap_music, {"n_sources": 3}),
}
