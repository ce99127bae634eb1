"""Infomax beside MNE, FastICA and PCA beside scikit-learn, and growth with length."""

import math
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from mne.preprocessing import infomax as mne_infomax
from scipy.integrate import quad
from sklearn.decomposition import PCA
from sklearn.decomposition import fastica as sklearn_fastica
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import Row, cpu_seconds
from eegbench.core.parameters import parameter_model
from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decompositions
from eegbench.ica import PAPER_METHODS
from eegbench.ica.numerics.whitening import sphering
from eegbench.simulation.subjects import simulate_subject
from eegbench.testing.examples import small_recording

_EPOCHS = 20
# Both programs look at the kurtosis this seldom, so that an epoch is the same work in each.
_KURTOSIS_INTERVAL = 100
_NEVER = 1e-300


def measure() -> Iterator[Row]:
    yield from speed()
    yield from _growth()


def speed(n_channels: int = 71, n_times: int = 250_000) -> Iterator[Row]:
    for name in ("infomax", "extended-infomax", "fastica", "pca"):  # Compiles the kernels.
        _fit(name, small_recording(n_channels=16))
    _fit("fastica", small_recording(n_channels=16), approach="symmetric", contrast="tanh")
    recording = _subject(n_channels, n_times)
    yield from _infomax(recording, extended=False)
    yield from _infomax(recording, extended=True)
    yield _fastica(recording, "deflation", "cube", iterations=5)
    yield _fastica(recording, "symmetric", "tanh", iterations=50)
    yield _pca(recording)


def _subject(n_channels: int, n_times: int) -> Recording:
    return Recording(simulate_subject(np.random.default_rng(0), n_channels, n_times).data)


def _fit(name: str, recording: Recording, **parameters: Any) -> Unmixing:
    return decompositions[name](recording, np.random.default_rng(0), **parameters)


def _infomax(recording: Recording, extended: bool) -> Iterator[Row]:
    """MNE is handed sphered data. Our time to the likelihood includes sphering; an epoch's is
    the mean after the first, in both programs, which leaves all set-up out."""
    n, n_times = recording.data.shape
    name = "extended-infomax" if extended else "infomax"
    sphere = 2 * sphering(recording.data)
    peer = partial(
        mne_infomax,
        np.ascontiguousarray((sphere @ recording.data).T),
        l_rate=0.00065 / math.log(n) if extended else 0.001,
        block=math.ceil(5 * math.log(n_times)),
        anneal_step=0.98 if extended else 0.9,
        extended=extended,
        ext_blocks=_KURTOSIS_INTERVAL,
        n_small_angle=None,
        max_iter=_EPOCHS,
        rng=0,
        verbose=False,
    )
    theirs, weights = cpu_seconds(peer)
    goal = _loss(weights @ sphere, recording.data, extended)

    options = {"kurtosis_interval": _KURTOSIS_INTERVAL} if extended else {}
    for epochs in range(_EPOCHS, 3 * _EPOCHS, 4):
        ours, result = cpu_seconds(partial(_fit, name, recording, max_iterations=epochs, **options))
        if epochs == _EPOCHS:
            first = cpu_seconds(partial(_fit, name, recording, max_iterations=1, **options))[0]
            their_first = cpu_seconds(partial(peer, max_iter=1))[0]
            each, their_each = (ours - first) / (epochs - 1), (theirs - their_first) / (epochs - 1)
            yield Row(f"`{name}`, one epoch", each, "MNE", their_each, at_least=4)
        if _loss(result.matrix, recording.data, extended) <= goal:
            break
    else:
        ours = math.inf
    note = f"the likelihood of MNE's {_EPOCHS} epochs, which took us {epochs}"
    yield Row(f"`{name}`, to the same likelihood", ours, "MNE", theirs, at_least=2, note=note)


def _loss(matrix: Array, data: Array, extended: bool) -> float:
    """The negative log likelihood of a sample, under the densities that the variant assumes."""

    def energy(y: Any, sign: int) -> Any:
        return y * y / 2 + sign * np.logaddexp(y, -y)

    def source_loss(y: Array) -> float:
        if not extended:
            return 2 * np.logaddexp(y / 2, -y / 2).mean()
        return min(energy(y, sign).mean() + log_area for sign, log_area in log_areas.items())

    log_areas = {
        sign: math.log(quad(lambda y, s: np.exp(-energy(y, s)), -20, 20, args=(sign,))[0])
        for sign in (1, -1)
    }
    return sum(source_loss(y) for y in matrix @ data) - np.linalg.slogdet(matrix)[1]


def _fastica(recording: Recording, approach: str, contrast: str, iterations: int) -> Row:
    """The same number of iterations. Our time includes whitening. scikit-learn is handed white
    data in single precision, on which it is fastest.
    """
    peer = partial(
        sklearn_fastica,
        (sphering(recording.data) @ recording.data).astype(np.float32).T,
        algorithm="parallel" if approach == "symmetric" else approach,
        fun="logcosh" if contrast == "tanh" else contrast,
        whiten=False,
        max_iter=iterations,
        tol=_NEVER,
        compute_sources=False,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs, _ = cpu_seconds(peer)
    settings = {"max_iterations": iterations, "tolerance": _NEVER, "restarts": 0}
    ours, _ = cpu_seconds(
        partial(_fit, "fastica", recording, approach=approach, contrast=contrast, **settings)
    )
    what = f"`fastica` ({approach}, {contrast}), {iterations} iterations"
    return Row(what, ours, "scikit-learn", theirs, at_least=2)


def _pca(recording: Recording) -> Row:
    theirs, _ = cpu_seconds(partial(PCA(svd_solver="covariance_eigh").fit, recording.data.T), 5)
    ours, _ = cpu_seconds(partial(_fit, "pca", recording), 5)
    return Row("`pca`", ours, "scikit-learn", theirs, at_least=2)


def _growth() -> Iterator[Row]:
    """All 23 on 32 channels, at 25,000 and 250,000 samples, for five iterations each."""
    for name in PAPER_METHODS:
        _fit(name, small_recording())
    short, long = (_costs(_subject(32, n_times)) for n_times in (25_000, 250_000))
    for column, (what, unit) in enumerate([("time", "s"), ("peak memory", "MB")]):
        ratios = long[:, column] / short[:, column]
        yield Row(
            f"{what} of the 23 at ten times the samples",
            long[:, column].sum(),
            "25,000 samples",
            short[:, column].sum(),
            unit,
            growth=True,
            at_most=10,
            note=f"steepest: {PAPER_METHODS[ratios.argmax()]}, {ratios.max():.1f} times",
        )


def _costs(recording: Recording) -> Array:
    costs = []
    for name in PAPER_METHODS:
        iterates = "max_iterations" in parameter_model(decompositions[name].function).model_fields
        work = partial(_fit, name, recording, **({"max_iterations": 5} if iterates else {}))
        costs.append((cpu_seconds(work)[0], _peak_megabytes(work)))
    return np.array(costs)


def _peak_megabytes(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
