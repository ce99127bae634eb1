"""Picard beside python-picard and AMICA beside jamica, on two sizes of simulated subject."""

import time
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import jamica
import numpy as np
from picard import picard
from scipy import special, stats

from benchmarks.harness import Row, cpu_seconds
from eegbench.core.records import Array, Recording
from eegbench.core.registry import decompositions
from eegbench.ica.methods import amica
from eegbench.ica.numerics.subgaussian import subgaussian_start
from eegbench.ica.numerics.whitening import random_rotation, sphering
from eegbench.simulation.subjects import simulate_subject
from eegbench.testing.examples import small_recording

# Channels, samples, Picard's starts, and the caps on Picard's and on jamica's iterations.
# At the larger size the peers' own caps would take ten minutes and forty.
_CASES = ((32, 30_000, 5, 500, 2000), (71, 250_000, 1, 150, 150))
_MARGIN = 2e-4
_GAUSSIAN_LOG_COSH = 0.374567


def speed() -> Iterator[Row]:
    return measure([(32, 30_000, 3, 500, 300)])


def measure(cases: Iterable[tuple[int, ...]] = _CASES) -> Iterator[Row]:
    for name in ("picard", "picard-o", "amica"):  # Compiles the kernels.
        decompositions[name](small_recording(n_channels=16), np.random.default_rng(0))
    for n, n_times, starts, picard_cap, jamica_cap in cases:
        data = simulate_subject(np.random.default_rng(1), n, n_times).data
        yield _picard("picard", data, starts, picard_cap)
        yield _picard("picard-o", data, starts, picard_cap)
        yield _amica(data, jamica_cap)


def _picard(name: str, data: Array, starts: int, cap: int) -> Row:
    """Whole fits from the same starts, to the same tolerance. Only ours include the sphering."""
    sphere, ortho = sphering(data), name == "picard-o"
    white, ours, theirs, excess = sphere @ data, 0.0, 0.0, []
    for seed in range(starts):
        start = random_rotation(len(data), np.random.default_rng(seed))
        start = subgaussian_start(start, sphere, data) if ortho else start
        peer = partial(picard, white, ortho=ortho, whiten=False, w_init=start, max_iter=cap)
        with warnings.catch_warnings(action="ignore"):
            seconds, (_, matrix, _) = cpu_seconds(peer)
        theirs += seconds
        fit = partial(decompositions[name], Recording(data), np.random.default_rng(seed))
        seconds, result = cpu_seconds(partial(fit, max_iterations=cap))
        ours += seconds
        excess.append(_loss(result.matrix, data, ortho) - _loss(matrix @ sphere, data, ortho))
    note = f"our loss less theirs, a channel: {min(excess):.0e} to {max(excess):.0e}"
    what = f"`{name}`, {len(data)} × {data.shape[1]:,}, {starts} × at most {cap} steps"
    return Row(what, ours, "python-picard", theirs, at_least=4, note=note)


def _loss(matrix: Array, data: Array, ortho: bool) -> float:
    energies = np.array([np.logaddexp(y, -y).mean() - np.log(2) for y in matrix @ data])
    if ortho:
        return -np.abs(energies - _GAUSSIAN_LOG_COSH).mean()
    return energies.mean() - np.linalg.slogdet(matrix)[1] / len(data)


def _amica(data: Array, cap: int) -> Row:
    """Our time to jamica's last likelihood, less the margin, along a fit with the defaults."""
    white = sphering(data) @ data
    settings = jamica.AmicaConfig(max_iter=cap, do_sphere=False, do_mean=False, update_c=False)
    theirs, peer = cpu_seconds(partial(jamica.Amica(settings, random_state=0).fit, white))
    goal = peer.log_likelihood[-1] - _MARGIN
    arrivals, descend = {}, amica.descend

    def watched(*arguments: Any) -> Iterator[Any]:
        for point in descend(*arguments):
            arrivals["last"] = time.process_time() - start, point
            if -point.loss / len(data) >= goal:
                arrivals.setdefault("first", arrivals["last"])
            yield point

    with mock.patch.object(amica, "descend", watched):
        start = time.process_time()
        amica.amica(Recording(data), np.random.default_rng(0))
    whole, last = arrivals["last"]
    ours, first = arrivals.get("first", (np.inf, last))
    if _log_likelihood(first, white) < goal:
        ours = np.inf
    note = (
        f"jamica is within the margin after {np.argmax(peer.log_likelihood >= goal) + 1} steps; "
        f"our whole fit takes {whole:.2f} s and ends "
        f"{_log_likelihood(last, white) - peer.log_likelihood[-1]:+.1e} a channel from it"
    )
    what = f"`amica`, {len(data)} × {data.shape[1]:,}, to the likelihood of {peer.n_iter} steps"
    return Row(what, ours, "jamica", theirs, at_least=20, note=note)


def _log_likelihood(point: Any, white: Array) -> float:
    """Of a sample and channel, by the formula and not by the method's table."""
    model, total = point.mixtures, np.linalg.slogdet(point.rows)[1]
    for i, y in enumerate(point.rows @ white):
        parts = stats.gennorm.logpdf(y, model.shapes[i], model.centres[i], 1 / model.sharpness[i])
        total += special.logsumexp(parts, axis=0, b=model.shares[i]).mean()
    return total / len(white)
