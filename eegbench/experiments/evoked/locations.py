"""The answer: the best method on planted cases, its peaks, and how far each can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import chdtri

from eegbench.core.records import Array, Problem
from eegbench.core.seeds import derive_seed, generator
from eegbench.experiments.config import Chosen
from eegbench.experiments.evoked.config import FEWEST_PLANTED
from eegbench.experiments.evoked.fits import MOST_PEAKS, locate
from eegbench.experiments.evoked.inversion import Inversion, ResponseFitter
from eegbench.experiments.evoked.planting import DRAWN_PER_KEPT, plant
from eegbench.experiments.evoked.response import Response
from eegbench.experiments.evoked.results import POSITION, SAME_PLACE_MM
from eegbench.inverse.methods.blocks import fields_at

_COVERAGE = 0.9
_CASES_PER_CELL = 10
# What an estimate without a peak is taken to miss by: more than a random guess does.
_NO_PEAK_MM = 100.0
# A place other than the highest peak is listed if it recurs in this share of the resamples.
_OFTEN = 0.2
_LIKE_HEIGHT = 0.85
_HOLDS_ITS_PLACE = 2 / 3
_CLEARLY_STEADIER = 0.1
_MISFIT_LEVEL = 0.001


@dataclass(frozen=True, eq=False)
class Answer:
    """rehearsal: `method error_mm radius_mm`, best first.
    locations: `x_mm y_mm z_mm method stability radius_mm`, likeliest first.
    unfit: the methods that were left out, as their few dipoles do not explain the response.
    """

    rehearsal: pd.DataFrame = field(default_factory=pd.DataFrame)
    locations: pd.DataFrame = field(default_factory=pd.DataFrame)
    unfit: Sequence[str] = ()


class PlantedCase(NamedTuple):
    """Voltages like the response's: `mean` (channel, 1), and `samples` (channel, time)."""

    mean: Array
    samples: Array


def answer(
    fitter: ResponseFitter, rivals: Sequence[Chosen], real: dict[str, Inversion], n_cases: int
) -> Answer:
    """real: each rival's estimate of the response itself, which has a peak."""
    problem = fitter.response.problem()
    eligible = [entry.label for entry in rivals if not entry.method.control]
    if not eligible:
        return Answer()
    unfit = [label for label in eligible if _too_few_dipoles(problem, real[label])]
    unfit = unfit if unfit != eligible else []
    fit = [entry for entry in rivals if entry.label not in unfit]
    return replace(_best_answer(fitter, fit, real, n_cases), unfit=unfit)


def _too_few_dipoles(problem: Problem, real: Inversion) -> bool:
    """Whether an estimate of a few points leaves more than noise would, at its best moments.

    Such a fit merges many sources into a deep one that is none of them. A rehearsal cannot show
    that, since its cases do have few sources.
    """
    assert real.maps
    points = np.flatnonzero(real.maps.strength)
    # Each dipole has used three numbers for its place, and more for its moment.
    spare = len(problem.gain) - (3 + problem.n_orient) * len(points)
    if not problem.noise_variance or spare < 1:
        return False
    design = fields_at(points, problem).reshape(len(problem.gain), -1)
    left = problem.data - design @ np.linalg.lstsq(design, problem.data)[0]
    return bool(np.sum(left**2) > problem.noise_variance * chdtri(spare, _MISFIT_LEVEL))


def _best_answer(
    fitter: ResponseFitter, rivals: Sequence[Chosen], real: dict[str, Inversion], n_cases: int
) -> Answer:
    """Run each method on the planted cases most like the response, and the best on the rest."""
    eligible = [entry for entry in rivals if not entry.method.control]
    if not n_cases:
        label = eligible[0].label
        return Answer(
            locations=pd.DataFrame(real[label].peaks_mm, columns=POSITION).assign(method=label)
        )

    response = fitter.response
    planted = plant(
        head=fitter.head,
        to_sensors=response.sensors.matrix,
        problem=response.problem(),
        noise=response.noise_draws(DRAWN_PER_KEPT * n_cases, generator(fitter.seed, "noise")),
        seed=derive_seed(fitter.seed, "rehearsal"),
    )
    cases, truth = _planted_cases(fitter, planted), planted["positions_mm"]
    half = max(n_cases // 2, FEWEST_PLANTED) if len(rivals) > 1 else n_cases
    found = _located(fitter, rivals, cases[:half], "rehearsal")
    rows = [
        (label, mean_error_mm(it, truth[:half]), _radii(it, truth[:half])[0])
        for label, it in found.items()
    ]
    table = pd.DataFrame(rows, columns=["method", "error_mm", "radius_mm"])
    table = table.sort_values("error_mm", kind="stable", ignore_index=True)
    errors = dict(zip(table["method"], table["error_mm"], strict=True))
    best = min(eligible, key=lambda entry: errors.get(entry.label, np.inf))

    on_planted, resampled = found.get(best.label), None
    if on_planted is not None:
        more = [*cases[half:], *_resamples(fitter, max(n_cases // 4, FEWEST_PLANTED // 2))]
        if (rest := _located(fitter, [best], more, "resamples").get(best.label)) is not None:
            on_planted = np.concatenate([on_planted, rest[: n_cases - half]])
            resampled = rest[n_cases - half :]
    peaks_mm, n_high = _likeliest_first(fitter.response.problem(), real[best.label])
    locations = candidates(peaks_mm, n_high, resampled).assign(method=best.label)
    if on_planted is not None:
        radii = _radii(on_planted, truth[: len(on_planted)])
        locations["radius_mm"] = np.where(locations["high"], *radii)
    return Answer(table, locations)


def _likeliest_first(problem: Problem, real: Inversion) -> tuple[Array, int]:
    """The peaks, and how many are about as high as the highest.

    A trial more or less would decide among those by height, so the one leads that explains most
    of the response by itself.
    """
    assert real.maps
    peaks_mm, strength = real.peaks_mm[:MOST_PEAKS], real.maps.strength
    points = _apart(peaks_mm, problem.positions_mm).argmin(axis=1)
    n_high = max(int(np.sum(strength[points] >= _LIKE_HEIGHT * strength.max())), 1)
    fields = fields_at(points[:n_high], problem)
    fits = [it @ np.linalg.lstsq(it, problem.data)[0] for it in fields.swapaxes(0, 1)]
    order = np.argsort(-np.linalg.norm(fits, axis=(1, 2)), kind="stable")
    return np.vstack([peaks_mm[order], peaks_mm[n_high:]]), n_high


def candidates(peaks_mm: Array, n_high: int, resampled: Array | None) -> pd.DataFrame:
    """The average's peaks and the places that often lead in `resampled` (resample, peak, 3).

    Each moves to the mean of the resamples' peaks about it, which frees it from the grid's steps.
    The first `n_high` peaks are `high` and keep their order. The others follow by stability, and
    come first only if the highest is unsteady and they recur clearly more often.
    """
    places = peaks_mm
    if resampled is None or not len(resampled):
        return pd.DataFrame(places, columns=POSITION).assign(high=np.arange(len(places)) < n_high)
    leaders = resampled[:, 0]
    while len(leaders := leaders[(_apart(leaders, places) > SAME_PLACE_MM).all(axis=1)]):
        company = np.sum(_apart(leaders, leaders) <= SAME_PLACE_MM, axis=1)
        places = np.vstack([places, leaders[company.argmax()]])
    rows: list[Array] = []
    for number, place in enumerate(places):
        # A peak that wanders along a ridge is best met in the middle, which takes a wider look.
        nears = [_nearest(resampled, place, reach * SAME_PLACE_MM) for reach in (1, 1.5)]
        centres = [np.vstack([place, near]).mean(axis=0).round(1) for near in nears]
        shares = [len(_nearest(resampled, it, SAME_PLACE_MM)) / len(resampled) for it in centres]
        centre, stability = centres[np.argmax(shares)], max(shares)
        is_new = all(np.linalg.norm(row[:3] - centre) > SAME_PLACE_MM for row in rows)
        if not rows or (is_new and stability >= _OFTEN):
            rows.append(np.r_[centre, round(stability, 3), number < n_high])
    to_beat = np.inf if rows[0][3] >= _HOLDS_ITS_PLACE else rows[0][3] + _CLEARLY_STEADIER
    rows.sort(key=lambda row: -to_beat if row[4] else -row[3])
    return pd.DataFrame(rows, columns=[*POSITION, "stability", "high"])


def misses_mm(peaks_mm: Array, truth_mm: Array) -> Array:
    """From each peak (case, peak, 3) to the nearest true source; NaN for an absent later peak."""
    misses = np.fmin.reduce(_apart(peaks_mm, truth_mm), axis=2)
    misses[:, 0] = np.nan_to_num(misses[:, 0], nan=_NO_PEAK_MM)
    return misses


def mean_error_mm(peaks_mm: Array, truth_mm: Array) -> float:
    """From peaks to sources and from sources to peaks, so that ghosts and omissions both cost."""
    ghosts, omissions = misses_mm(peaks_mm, truth_mm), misses_mm(truth_mm, peaks_mm)
    return float(np.mean(np.nanmean(ghosts, axis=1) + np.nanmean(omissions, axis=1)) / 2)


def _located(
    fitter: ResponseFitter, methods: Sequence[Chosen], cases: Sequence[PlantedCase], what: str
) -> dict[str, Array]:
    """The peaks (case, peak, 3) of each method that got through all of `cases`."""
    starts = range(0, len(cases), _CASES_PER_CELL)
    lost: set[str] = set()

    def solve(task: tuple[Chosen, int]) -> tuple[tuple[str, int], Array | None]:
        entry, start = task
        if entry.label not in lost:
            problem = fitter.response.problem(temporal=entry.method.temporal)
            some = np.array(
                [
                    problem.projection @ (case.mean if problem.times_s is None else case.samples)
                    for case in cases[start : start + _CASES_PER_CELL]
                ]
            )
            outcome = fitter.call(entry, what, locate, problem=problem, cases=some)
            if outcome.status == "ok":
                return (entry.label, start), outcome.values["peaks_mm"]
            lost.add(entry.label)
        return (entry.label, start), None

    done = dict(fitter.run.each(solve, [(entry, start) for start in starts for entry in methods]))
    return {
        entry.label: np.concatenate([done[entry.label, start] for start in starts])
        for entry in methods
        if starts and entry.label not in lost
    }


def _planted_cases(fitter: ResponseFitter, planted: dict[str, Array]) -> list[PlantedCase]:
    """Within a window, each source follows the response's course, all but the first with a lag."""
    response, rng = fitter.response, generator(fitter.seed, "courses")
    course = np.ones(1)
    if response.window:
        seen = response.sensors.matrix @ response.average
        course = seen @ response.sensors.matrix @ response.window.voltages / (seen @ seen)
    cases = []
    for fields, noise in zip(planted["fields"], planted["noise"], strict=True):
        lags = [0, *rng.integers(len(course) // 4 + 1, size=len(fields) - 1)]
        samples = fields.T @ np.array([np.roll(course, lag) for lag in lags])
        cases.append(_case(response, fields.sum(axis=0), samples, noise, rng))
    return cases


def _resamples(fitter: ResponseFitter, n_pairs: int) -> list[PlantedCase]:
    """In pairs of opposite noise, which cancels in their mean. None if the noise is unknown."""
    response, rng = fitter.response, generator(fitter.seed, "courses")
    draws = response.noise_draws(
        n_pairs * bool(response.noise), generator(fitter.seed, "resamples")
    )
    samples = response.window.voltages if response.window else response.average[:, None]
    return [_case(response, response.average, samples, noise, rng) for noise in (*draws, *-draws)]


def _case(
    response: Response, mean: Array, samples: Array, noise: Array, rng: Generator
) -> PlantedCase:
    """`noise` is that of the window's mean. About it, samples vary as a piece of baseline does."""
    if response.window and (baseline := response.window.baseline) is not None:
        at = rng.integers(baseline.shape[1]) + np.arange(samples.shape[1])
        piece = baseline.take(at, axis=1, mode="wrap")
        samples = samples + piece - piece.mean(axis=1, keepdims=True)
    return PlantedCase((mean + noise)[:, None], samples + noise[:, None])


def _nearest(resampled: Array, place: Array, reach_mm: float) -> Array:
    """(n, 3): of each resample that has a peak within reach of `place`, the nearest."""
    apart = np.nan_to_num(np.linalg.norm(resampled - place, axis=2), nan=np.inf)
    nearest = resampled[np.arange(len(resampled)), apart.argmin(axis=1)]
    return nearest[apart.min(axis=1) <= reach_mm]


def _radii(peaks_mm: Array, truth_mm: Array) -> tuple[float, float]:
    """The radius of a highest peak, and of a lesser one.

    A radius is about a source of its own. So cases in which sources merged into fewer peaks do not
    count, unless they are the rule.
    """
    n_peaks, n_sources = (np.isfinite(it[..., 0]).sum(axis=1) for it in (peaks_mm, truth_mm))
    misses, apart = misses_mm(peaks_mm, truth_mm), (n_peaks >= n_sources) | (n_peaks == 0)
    misses = misses[apart] if 2 * apart.sum() >= max(len(apart), 2 * FEWEST_PLANTED) else misses
    first, later = _radius(misses[:, 0]), misses[:, 1:][np.isfinite(misses[:, 1:])]
    others = _radius(later) if len(later) >= FEWEST_PLANTED else np.nanmax(misses)
    return first, max(first, others)


def _radius(misses: Array) -> float:
    """The quantile within which one more such case falls 9 times in 10."""
    return float(np.quantile(misses, _COVERAGE, method="weibull").round(1))


def _apart(first: Array, second: Array) -> Array:
    """Distances (..., m, n) between (..., m, 3) and (..., n, 3)."""
    return np.linalg.norm(first[..., :, None, :] - second[..., None, :, :], axis=-1)
