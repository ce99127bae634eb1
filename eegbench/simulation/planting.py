"""A known truth within a real recording: its own components, planted back into it.

A copy that is moved in time, changed in speed and given a new map is a source as lifelike as the
recording's own, and independent of them. Which method finds such plants tells which finds the rest.
The procedure is our own; `docs/reference/ranking.md` has its record against the truth.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.ndimage import map_coordinates

from eegbench.core.records import Array, Recording
from eegbench.ica.measures.described import Described
from eegbench.ica.measures.dipolarity import FEWEST_ELECTRODES, component_maps
from eegbench.ica.measures.recovery import explained
from eegbench.simulation.subjects import patch_maps

# One separates by moments and one by spectra. A single donor would flatter its own kind.
DONORS = ("infomax", "sobi")
# Methods that find this nearly as much as the best are shortlisted with it.
MARGIN = 0.05
_DIMENSIONS_PER_PLANT = 8
# Methods that use spectra cannot part two sources of one spectrum.
_LOG_SPEED = 0.15
# A plant's variance over that of the recording, at the output of the best filter for it.
_STRENGTHS = (2.0, 20.0)
_FEWEST_EPOCHS = 5


def draw_courses(rng: np.random.Generator, recording: Described, donors: Sequence[Array]) -> Array:
    """(n_plants, n_times) in float32, from the stronger half of each donor's components.

    donors: unmixing matrices of the recording.
    """
    rank, covariance = len(recording.data), recording.covariance
    filters = []
    for unmixing in donors:
        maps = component_maps(unmixing, covariance)
        variances = ((unmixing @ covariance) * unmixing).sum(axis=1) * (maps**2).sum(axis=0)
        signs = np.sign(maps[np.abs(maps).argmax(axis=0), np.arange(rank)])
        stronger = np.argsort(-variances)[: rank // 2]
        for row in rng.choice(stronger, max(1, rank // _DIMENSIONS_PER_PLANT), replace=False):
            filters.append(signs[row] * unmixing[row])
    sources = np.array(filters, dtype=recording.data.dtype) @ recording.data
    return np.array([_displaced(rng, source, recording) for source in sources], dtype=np.float32)


def draw_maps(rng: np.random.Generator, recording: Described, count: int) -> Array:
    """(rank, count), in the recording's basis, for courses of unit variance.

    They are maps of cortical patches. A channel without a position takes its regression on those
    with one. Without enough positions, maps are random ones as smooth as the recording.
    """
    basis, covariance, placed = recording.basis, recording.covariance, recording.placed
    if len(placed) >= max(FEWEST_ELECTRODES, basis.shape[1] / 2):
        patches = patch_maps(rng, recording.directions, count)
        patches -= patches.mean(axis=0)
        with_placed = basis.T @ covariance @ basis[:, placed]
        maps = with_placed @ np.linalg.pinv(with_placed[placed], 1e-10, hermitian=True) @ patches
        maps = basis @ maps
    else:
        maps = np.linalg.cholesky(covariance) @ rng.standard_normal((len(covariance), count))
    strengths = rng.permutation(np.geomspace(*_STRENGTHS, count))
    return maps * np.sqrt(strengths / (maps * np.linalg.solve(covariance, maps)).sum(axis=0))


def found(unmixing: Array, covariance: Array, with_plants: Array) -> Array:
    """Each plant's r² with its own component, over the most that any linear filter reaches.

    No filter reaches 1, since there are now more sources than channels.
    covariance: of the planted data. with_plants: (rank, n_plants), theirs with the plants.
    """
    ceilings = (with_plants * np.linalg.solve(covariance, with_plants)).sum(axis=0)
    return np.minimum(explained(unmixing, covariance, with_plants) / ceilings, 1.0)


def contenders(shares: Mapping[str, Array], controls: Collection[str]) -> list[str]:
    """Those worth another round: all but those behind by two margins and two standard errors.

    The error understates the uncertainty, since the sources planted in a round share one fit.

    shares: by method, (n_rounds, n_plants) of `found`. Controls stay, as the rest's yardstick.
    """
    methods = [label for label in shares if label not in controls]
    best = max((shares[label] for label in methods), key=np.mean, default=None)
    if best is None:
        return list(shares)
    return [
        label
        for label, own in shares.items()
        if label in controls or (best - own).mean() <= 2 * (MARGIN + paired_error(best, own))
    ]


def mean_shares(shares: Mapping[str, Array]) -> dict[str, float]:
    """Each method's mean share, over rounds and plants.

    Rounds differ in how hard they are. So the mean of a method that was dropped is scaled by how
    those that stayed did in all rounds, over how they did in its rounds.
    """
    most = max(map(len, shares.values()), default=0)
    stayed = [own.mean(axis=1) for own in shares.values() if len(own) == most]
    ease = np.sum(stayed, axis=0)
    return {
        label: min(1.0, float(own.mean() * ease.mean() / ease[: len(own)].mean()))
        for label, own in shares.items()
    }


def paired_error(first: Array, second: Array) -> float:
    """The standard error of the difference of two mean shares, on the rounds that both had."""
    differences = (first[: len(second)] - second[: len(first)]).ravel()
    return float(differences.std(ddof=1) / np.sqrt(len(differences))) if differences.size > 1 else 1


def _displaced(rng: np.random.Generator, source: Array, recording: Recording) -> Array:
    """The source from another moment on, and at another speed."""
    shift, speed = rng.uniform(0.1, 0.9), np.exp(rng.uniform(-_LOG_SPEED, _LOG_SPEED))
    starts, lengths = recording.segments[:, 0], np.diff(recording.segments).ravel()
    if len(starts) >= _FEWEST_EPOCHS and np.ptp(lengths) == 0 and (last := lengths[0] - 1):
        # Each epoch is read from another, to and fro, so that no join falls within one. It is
        # entered at a random time, or the plant would share the response to the event.
        along = rng.uniform(0, 2 * last, (len(starts), 1)) + speed * np.arange(last + 1)
        within = np.abs(along % (2 * last) - last)
        times = (np.roll(starts, max(1, int(shift * len(starts))))[:, None] + within).ravel()
    else:
        times = shift * len(source) + speed * np.arange(len(source))
    course = map_coordinates(source, [times], mode="grid-wrap")
    return (course - course.mean()) / course.std()
