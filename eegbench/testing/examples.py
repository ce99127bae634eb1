"""Inputs small enough to run any method on within a test."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from eegbench.core.records import Array, Problem, Recording
from eegbench.heads.dipoles import spiral
from eegbench.heads.sphere import Spheres, sphere_lead_field

_SPHERES = Spheres((80.0, 85.0, 92.0), (0.33, 0.0042, 0.33))
_SPACING_MM = 25.0
_SNR = 30.0
RESPONSE_POINTS = (5, 68)
"""The points of the two dipoles of `small_response`."""


def small_problem(seed: int = 0, *, n_electrodes: int = 13, n_columns: int = 1) -> Problem:
    """Simulate one blurred source among 81 points in a spherical head.

    Parameters
    ----------
    seed : int
        The seed of the source and the noise.
    n_electrodes : int
        The number of electrodes. The average reference leaves one sensor fewer.
    n_columns : int
        The number of trials. They share the source, and each has its own noise.

    Returns
    -------
    Problem
        It has free orientations and a known noise variance.
    """
    rng = np.random.default_rng(seed)
    lattice = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    lattice = lattice[np.linalg.norm(lattice, axis=1) < 2.5]
    positions = _SPACING_MM * lattice
    steps = np.abs(lattice[:, None] - lattice).sum(axis=2)
    neighbours = np.argwhere(np.triu(steps == 1))

    field = sphere_lead_field(_SPHERES, spiral(n_electrodes, lowest=-0.3), positions)
    # The rows after the first are an orthonormal basis of the potentials that sum to zero.
    referenced = np.linalg.svd(np.ones((1, n_electrodes)))[2][1:]
    gain = referenced @ field.reshape(n_electrodes, -1)

    distances = np.linalg.norm(positions - rng.choice(positions), axis=1)
    sources = np.outer(10 * np.exp(-((distances / _SPACING_MM) ** 2)), rng.normal(size=3))
    signal = gain @ sources.reshape(-1, 1)
    deviation = float(np.sqrt(np.mean(signal**2))) / _SNR
    data = signal + deviation * rng.normal(size=(len(gain), n_columns))
    return Problem(gain, data, positions, neighbours, noise_variance=deviation**2)


def small_response(
    seed: int = 0, *, n_electrodes: int = 13, n_samples: int = 40, correlation: float = 0.0
) -> Problem:
    """Two dipoles in the head of `small_problem`, with time courses of zero mean and a baseline."""
    rng = np.random.default_rng(seed)
    head = small_problem(n_electrodes=n_electrodes)
    fields = head.gain.reshape(len(head.gain), -1, 3)[:, RESPONSE_POINTS]
    fields = np.einsum("spo,po->sp", fields, rng.normal(size=(2, 3)))
    phases = np.linspace(0, 2 * np.pi, n_samples, endpoint=False)
    first, other = np.sin(phases), np.sin(2 * phases)
    courses = np.array([first, correlation * first + np.sqrt(1 - correlation**2) * other])
    signal = fields / np.linalg.norm(fields, axis=0) @ courses
    deviation = float(np.sqrt(np.mean(signal**2))) / _SNR
    return replace(
        head,
        data=signal + deviation * rng.normal(size=signal.shape),
        noise_variance=deviation**2,
        times_s=np.arange(n_samples) / 250,
        baseline=deviation * rng.normal(size=(len(signal), 100)),
    )


def small_mixture(
    seed: int = 0, *, n_channels: int = 4, n_times: int = 6000
) -> tuple[Array, Array]:
    """Simulate a mixture of independent sources.

    The sources differ in kurtosis, in spectrum and in how their power changes over time, so that
    every family of methods can separate them.

    Parameters
    ----------
    seed : int
        The seed of the sources and their mixing.
    n_channels, n_times : int
        The shape of the data. There are as many sources as channels.

    Returns
    -------
    data : ndarray, shape (n_channels, n_times)
        The mixture, in µV.
    mixing : ndarray, shape (n_channels, n_channels)
        The true mixing matrix, with a column for each source.
    """
    rng = np.random.default_rng(seed)
    poles = np.linspace(0.1, 0.9, n_channels)
    sources = np.array([lfilter([1], [1, -pole], rng.laplace(size=n_times)) for pole in poles])
    spreads = np.linspace(0.3, 0.7, n_channels)[:, None]
    gains = np.exp(spreads * rng.normal(size=(n_channels, -(-n_times // 200))))
    sources *= np.repeat(gains, 200, axis=1)[:, :n_times]
    sources = (sources - sources.mean(axis=1, keepdims=True)) / sources.std(axis=1, keepdims=True)
    left, _, right = np.linalg.svd(rng.normal(size=(n_channels, n_channels)))
    mixing = left * np.geomspace(20, 5, n_channels) @ right
    return mixing @ sources, mixing


def small_recording(seed: int = 0, *, n_channels: int = 4, n_times: int = 6000) -> Recording:
    """Simulate the data of `small_mixture` as the input of a decomposition.

    Parameters
    ----------
    seed : int
        The seed of the sources and their mixing.
    n_channels, n_times : int
        The shape of the data. There are as many sources as channels.

    Returns
    -------
    Recording
        One continuous piece at 128 Hz.
    """
    return Recording(small_mixture(seed, n_channels=n_channels, n_times=n_times)[0], 128.0)
