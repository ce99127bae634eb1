"""Running one decomposition in a worker, on all or part of a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import Method
from eegbench.experiments.fit import fit
from eegbench.recordings.filtering import joined
from eegbench.recordings.rank import covariance_of, nearest_channel_axes

_BLOCKS = 10
_BLOCK_SAMPLES = 16_384


@dataclass(frozen=True, eq=False)
class Plants:
    """A planted recording is `kept @ data + maps @ courses`.

    kept: (rank, rank). maps: (rank, n_added). courses: (n_added, n_times).
    """

    kept: Array
    maps: Array
    courses: Array


@dataclass(frozen=True, eq=False)
class RankReduction:
    """Keep `rank` principal components of data that are in `basis` (n, n_channels)."""

    rank: int
    basis: Array
    channels: Sequence[str]


def decompose(
    method: Method[Recording, Unmixing],
    parameters: Mapping[str, Any],
    recording: Recording,
    seed: int,
    pieces: Array | None = None,
    plants: Plants | None = None,
    reduction: RankReduction | None = None,
) -> dict[str, Any]:
    """Fit on the `pieces` of a recording, with any plants. The matrix acts on `recording.data`."""
    if pieces is not None or plants:
        recording = taken(recording, recording.segments if pieces is None else pieces, plants)
    axes = np.eye(len(recording.data))
    if reduction:
        leading = np.linalg.eigh(covariance_of(recording.data)).eigenvectors[:, -reduction.rank :]
        basis = reduction.basis
        axes = nearest_channel_axes(basis.T @ leading, reduction.channels) @ basis.T
        reduced = axes.astype(recording.data.dtype) @ recording.data
        recording = Recording(reduced, recording.sfreq, recording.segments)
    fitted = fit(method, parameters, recording, seed)
    facts = {"seconds": fitted.seconds, "stochastic": fitted.stochastic}
    return vars(fitted.result) | {"matrix": fitted.result.matrix @ axes} | facts


def taken(recording: Recording, pieces: Array, plants: Plants | None = None) -> Recording:
    """A copy of the `pieces` (n_pieces, 2), with any plants added, joined and centred."""
    segments = joined(pieces)
    data = np.empty((len(recording.data), segments[-1, 1]), recording.data.dtype)
    for (start, stop), place in zip(pieces, segments[:, 0], strict=True):
        for at in range(start, stop, _BLOCK_SAMPLES):
            span = slice(at, min(at + _BLOCK_SAMPLES, stop))
            block = recording.data[:, span]
            if plants:
                block = plants.kept @ block + plants.maps @ plants.courses[:, span]
            data[:, place + at - start : place + span.stop - start] = block
    data -= data.mean(axis=1, keepdims=True, dtype=float).astype(data.dtype)
    return Recording(data, recording.sfreq, segments)


def half(segments: Array, which: int) -> Array:
    """The pieces in every second of ten long blocks, from block 0 or block 1.

    Long blocks keep the halves nearly independent, and alternation gives both the same drift
    of state. A cut moves to the nearest start of an epoch or piece, if that is close.
    """
    n_times, starts = segments[-1, 1], segments[:, 0]
    cuts = np.linspace(0, n_times, _BLOCKS + 1).astype(int)
    nearest = starts[np.abs(starts - cuts[1:-1, None]).argmin(axis=1)]
    cuts[1:-1] = np.where(np.abs(nearest - cuts[1:-1]) < n_times / _BLOCKS / 3, nearest, cuts[1:-1])
    return _within(segments, list(pairwise(cuts))[which::2])


def spread(segments: Array, n_samples: int) -> Array:
    """The pieces in ten blocks of `n_samples` in all, evenly spaced."""
    length = n_samples // _BLOCKS
    starts = np.linspace(0, segments[-1, 1] - length, _BLOCKS).astype(int)
    return _within(segments, [(start, start + length) for start in starts])


def first(pieces: Array, n_samples: int) -> Array:
    """The pieces that hold the first `n_samples`."""
    beyond = np.maximum(np.diff(pieces).cumsum() - n_samples, 0)
    pieces = pieces - np.outer(beyond, [0, 1])
    return pieces[pieces[:, 1] > pieces[:, 0]]


def _within(segments: Array, blocks: Sequence[tuple[int, int]]) -> Array:
    pieces = np.concatenate([np.clip(segments, *limits) for limits in blocks])
    return pieces[pieces[:, 1] > pieces[:, 0]]
