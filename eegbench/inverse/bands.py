"""A band's power as columns that any method can invert.

The band's covariance is compared between two conditions. The few patterns whose power differs most
(Koles, 1991) become the columns, and the power that stays becomes the baseline. Whitening by that
baseline makes every method's map one of relative change, in which a strong steady rhythm is noise.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.fft import rfft, rfftfreq

from eegbench.core.records import Array, Problem
from eegbench.inverse.sensors import Sensors

MOST_PATTERNS = 4
MAINS_HZ, MAINS_REACH_HZ = (50.0, 60.0, 100.0, 120.0), 3.0

_RAMP_S = 0.3
# Of the mean power. Patterns are sought where the band has power, and not in each faint direction.
_SEARCH_LOADING, _NOISE_LOADING = 0.1, 0.02
# A trial with more than this many times the usual power is scaled down to that.
_LOUD = 1.5
# Without a control, a pattern is kept if it has this share of the first one's power.
_OWN_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Change:
    """How a band's covariance differs between two conditions.

    columns: (sensor, k), the patterns. Their mean square is the power that comes or goes.
    baseline: (sensor, sensor), columns of the power that stays, scaled to the patterns' error.
    covariances: (condition, sensor, sensor). p_value: None without a control.
    left_out: the artefacts that were found among the patterns.
    """

    columns: Array
    baseline: Array
    covariances: Array
    p_value: float | None
    left_out: tuple[str, ...]

    def problem(self, sensors: Sensors, model_error: float, *, whiten: bool = True) -> Problem:
        """`sensors` are those of the covariances. The columns' times only count them."""
        # Each column comes with both signs, as a rhythm swings about zero.
        voltages, quiet = (
            np.kron(sensors.matrix.T @ it, [1, -1]) for it in (self.columns, self.baseline)
        )
        pattern = self.baseline @ self.baseline.T if whiten else None
        noise = float(np.mean(self.baseline**2))
        sensors, variance = sensors.allowing_for(voltages, noise, model_error, pattern)
        return sensors.problem(voltages, variance, np.arange(voltages.shape[1], dtype=float), quiet)


def spectra(epochs: Array, sfreq: float) -> tuple[Array, Array]:
    """The frequencies and Fourier coefficients of (..., time), whose squares sum to the variance.

    The taper is Tukey's with ramps of 0.3 s, and so Hann's for 0.6 s or less.
    """
    length = epochs.shape[-1]
    taper = scipy.signal.windows.tukey(length, 2 * _RAMP_S * sfreq / (length - 1))
    taper *= np.sqrt(2 / length / np.sum(taper**2))
    centred = epochs - epochs.mean(axis=-1, keepdims=True)
    return rfftfreq(length, 1 / sfreq), rfft(centred * taper)


def in_band(hertz: Array, band: tuple[float, ...]) -> Array:
    """The mask of a band's frequencies, less those of the mains."""
    clear = np.abs(hertz[:, None] - MAINS_HZ).min(axis=1) > MAINS_REACH_HZ
    return clear & (band[0] - 1e-6 <= hertz) & (hertz <= band[1] + 1e-6)


def band_columns(hertz: Array, coefficients: Array, band: tuple[float, ...]) -> Array:
    """(..., column): real X, with X X' the real part of the band's summed cross-spectra."""
    return np.ascontiguousarray(coefficients[..., in_band(hertz, band)]).view(float)


def change_of(
    sets: list[Array],
    *,
    paired: bool = False,
    alpha: float = 0.05,
    permutations: int = 200,
    seed: int = 0,
    artefact: Callable[[Array, Array], str] | None = None,
) -> Change:
    """The patterns that beat the largest change under permutations of the trials, or else the best.

    sets: the covariances (trial, sensor, sensor) of a condition and, if there is one, its control.
    artefact: names the artefact, if any, from a pattern and its filter. It is left out.
    """
    sets = _tempered(sets, paired)
    means = np.array([it.mean(axis=0) for it in sets])
    pooled, signs = means.mean(axis=0), np.array([1, -1])[: len(sets)]
    metric = _loaded(pooled, _SEARCH_LOADING) if len(sets) > 1 else np.eye(len(pooled))
    changes, filters = scipy.linalg.eigh(np.tensordot(signs, means, 1), metric)
    order, patterns = np.argsort(-np.abs(changes)), metric @ filters
    kinds = {at: artefact(patterns[:, at], filters[:, at]) if artefact else "" for at in order}
    kept = np.array([at for at in order if not kinds[at]][:MOST_PATTERNS] or order[-1:])
    sizes, p_value = np.abs(changes[kept]), None
    is_clear = sizes >= _OWN_SHARE * sizes[0]
    if len(sets) > 1:
        whitened = [filters.T @ it @ filters for it in sets]
        null = _largest_changes(whitened, paired, permutations, np.random.default_rng(seed))
        p_values = (1 + np.sum(null[:, None] >= sizes * (1 - 1e-6), axis=0)) / (1 + len(null))
        is_clear, p_value = p_values < alpha, float(p_values[0])
    kept = kept[: max(is_clear.sum(), 1)]
    sizes = np.abs(changes[kept])
    columns = patterns[:, kept] * np.sqrt(sizes * len(kept))

    # A pattern is the mean of the trials' covariances with its own signal, so they give its error.
    maps = [filters.T @ it @ filters[:, kept] * np.sqrt(len(kept) / sizes) for it in sets]
    errors = np.sum([it.var(axis=0, ddof=1) / len(it) for it in _independent(maps, paired)], axis=0)
    steady = pooled - columns @ columns.T / len(kept) / len(sets)
    powers, axes = np.linalg.eigh(steady)
    powers = np.maximum(powers, 0) + _NOISE_LOADING * powers.mean()
    baseline, others = axes * np.sqrt(powers), np.delete(np.arange(len(pooled)), kept)
    level = np.mean(errors[others]) / np.mean((filters[:, others].T @ baseline) ** 2)
    left_out = dict.fromkeys(
        kinds[at] for at in order if abs(changes[at]) > sizes[-1] and kinds[at]
    )
    return Change(columns, baseline * np.sqrt(level), means, p_value, tuple(left_out))


def _loaded(covariance: Array, share: float) -> Array:
    return covariance + share * covariance.diagonal().mean() * np.eye(len(covariance))


def _independent(sets: list[Array], paired: bool) -> list[Array]:
    return [sets[0] - sets[1]] if paired and len(sets) > 1 else sets


def _tempered(sets: list[Array], paired: bool) -> list[Array]:
    """Scale down loud trials, as Huber's estimate of a covariance does. It is blind to labels."""
    trials = np.sum(sets, axis=0) if paired else np.concatenate(sets)
    weights = np.ones(len(trials))
    for _ in range(3):
        metric = _loaded(np.tensordot(weights, trials, 1), _SEARCH_LOADING)
        sizes = np.tensordot(trials, np.linalg.inv(metric))
        weights = 1 / np.maximum(sizes / np.median(sizes) / _LOUD, 1)
    shares = [weights] * len(sets) if paired else np.split(weights, [len(sets[0])])
    return [it * share[:, None, None] for it, share in zip(sets, shares, strict=False)]


def _largest_changes(
    sets: list[Array], paired: bool, count: int, rng: np.random.Generator
) -> Array:
    """(count,), with each pair's conditions swapped at random, or all trials' labels permuted."""
    trials = np.concatenate(_independent(sets, paired))
    if paired:
        weights = rng.choice([-1, 1], (count, len(trials))) / len(trials)
    else:
        own = np.repeat([1 / len(sets[0]), -1 / len(sets[1])], [len(it) for it in sets])
        weights = rng.permuted(np.tile(own, (count, 1)), axis=1)
    batches = np.array_split(weights, -(-count // 50))
    changes = [np.linalg.eigvalsh(np.tensordot(batch, trials, 1)) for batch in batches]
    return np.abs(np.concatenate(changes)).max(axis=1)
