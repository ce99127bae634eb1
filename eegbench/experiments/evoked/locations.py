"""The answer: one method's places, and how far off each may be by a rehearsal on planted cases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from eegbench.core.records import Array, Place
from eegbench.core.seeds import derive_seed, generator
from eegbench.electrodes.alignment import UNCONFIRMED
from eegbench.experiments.calls import in_order, require
from eegbench.experiments.config import Chosen
from eegbench.experiments.evoked.config import FEWEST_PLANTED
from eegbench.experiments.evoked.fits import MOST_PEAKS, locate
from eegbench.experiments.evoked.inversion import Inversion, ResponseFitter, with_draws
from eegbench.experiments.evoked.planting import plant
from eegbench.experiments.evoked.results import POSITION
from eegbench.inverse.posterior.places import COVERAGE, SAME_PLACE_MM, place_among

_CASES_PER_STEP = 5
# What an estimate without a peak is taken to miss by: more than a random guess does.
_NO_PEAK_MM = 100.0
_PLANTED_DRAWS = 200
# How far a cap may be turned from its model, in degrees, on a person's own head and on a template.
_OWN_TURN, _TEMPLATE_TURN = 2.0, 5.0
# The deviation of its pitch, if neither names nor landmarks say how it sat.
_UNCONFIRMED_PITCH = 15.0


@dataclass(frozen=True, eq=False)
class Answer:
    """rehearsal: `method error_mm radius_mm`, best first.
    locations: `x_mm y_mm z_mm radius_mm stability pair method`, the clearest first.
    """

    rehearsal: pd.DataFrame = field(default_factory=pd.DataFrame)
    locations: pd.DataFrame = field(default_factory=pd.DataFrame)


def answer(
    fitter: ResponseFitter,
    methods: Sequence[Chosen],
    real: dict[str, Inversion],
    n_cases: int,
    planted: dict[str, Any] | None = None,
) -> Answer:
    """The places of the first method that gives any, or else the first method's peaks.

    real: each method's estimate of the response itself, which has a peak.
    planted: `n_cases` or more, or none if they have yet to be planted.
    """
    eligible = [entry for entry in methods if not entry.method.control]
    if not eligible:
        return Answer()
    lead = max(eligible, key=lambda entry: bool(real[entry.label].places))
    places, peaks_mm = real[lead.label].places, real[lead.label].peaks_mm[:MOST_PEAKS]
    if not n_cases:
        return Answer(locations=_rows(places or [Place(it, np.nan) for it in peaks_mm], lead))

    planted = planted or planted_cases(fitter, n_cases)
    truth, half = planted["positions_mm"][:n_cases], max(n_cases // 2, FEWEST_PLANTED)
    counts = {entry.label: n_cases if entry is lead else half for entry in methods}
    signals = planted["fields"] @ planted["courses"]
    found = _located(fitter, methods, signals, counts)
    errors = {label: mean_error_mm(it[:half], truth[:half]) for label, it in found.items()}
    radii = [_radius(_misses(it, truth[: len(it)])[:, 0]) for it in found.values()]
    table = pd.DataFrame({"method": [*errors], "error_mm": [*errors.values()], "radius_mm": radii})
    places = places or [place_among(planted["draws_mm"], peak) for peak in peaks_mm]
    if lead.label in found:
        places = [calibrated(place, truth, found[lead.label]) for place in places]
    table = table.sort_values("error_mm", kind="stable", ignore_index=True)
    return Answer(table, _rows(places, lead))


def calibrated(place: Place, truth_mm: Array, found_mm: Array) -> Place:
    """Widen a radius, and lower the stability, to the errors on its source in planted cases.

    Both arrays are (case, n, 3). In each case its source is the nearest one planted, and it counts
    even if it was merged with another or lost.
    """
    nearest = np.nanargmin(np.linalg.norm(truth_mm - place.position_mm, axis=2), axis=1)
    sources = truth_mm[np.arange(len(truth_mm)), nearest, None]
    misses = _misses(sources, found_mm)
    return place._replace(
        radius_mm=max(place.radius_mm, _radius(misses)),
        stability=place.stability and min(place.stability, float(np.mean(misses <= SAME_PLACE_MM))),
    )


def mean_error_mm(peaks_mm: Array, truth_mm: Array) -> float:
    """From peaks to sources and from sources to peaks, so that ghosts and omissions both cost."""
    ghosts, omissions = _misses(peaks_mm, truth_mm), _misses(truth_mm, peaks_mm)
    return float(np.mean(np.nanmean(ghosts, axis=1) + np.nanmean(omissions, axis=1)) / 2)


def _rows(places: Sequence[Place], entry: Chosen) -> pd.DataFrame:
    rows = pd.DataFrame(
        [(*position, *rest) for position, *rest in places], columns=[*POSITION, *Place._fields[1:]]
    )
    rows = rows.astype({"stability": float, "pair": "Int64"}).assign(method=entry.label)
    return rows.round(dict.fromkeys([*POSITION, "radius_mm"], 1) | {"stability": 3})


def planted_cases(fitter: ResponseFitter, n_cases: int) -> dict[str, Any]:
    head, response = fitter.head, fitter.response
    unconfirmed = head.on_template and any(it.text == UNCONFIRMED for it in response.trials.notes)
    return require(
        fitter.run,
        "Planting sources",
        plant,
        head=head,
        problem=response.problem(temporal=True),
        n_cases=n_cases,
        turn_deg=_TEMPLATE_TURN if head.on_template else _OWN_TURN,
        pitch_deg=_UNCONFIRMED_PITCH * unconfirmed,
        seed=derive_seed(fitter.seed, "rehearsal"),
    )


def _located(
    fitter: ResponseFitter, methods: Sequence[Chosen], signals: Array, counts: dict[str, int]
) -> dict[str, Array]:
    """The places (case, place, 3) of each method that got through its `counts` of the cases."""
    means, samples = fitter.response.noisy(signals, generator(fitter.seed, "noise"))
    found = {label: np.empty((count, MOST_PEAKS, 3)) for label, count in counts.items()}

    def solve(task: tuple[Chosen, int]) -> None:
        entry, start = task
        if (places := found.get(entry.label)) is None:  # It has failed on other cases.
            return
        step = slice(start, min(start + _CASES_PER_STEP, len(places)))
        problem = fitter.response.problem(temporal=entry.method.temporal)
        some = problem.projection @ (means if problem.times_s is None else samples)[step]
        rough = with_draws(entry, _PLANTED_DRAWS)
        outcome = fitter.call(rough, "rehearsal", locate, problem=problem, cases=some)
        if outcome.status == "ok":
            places[step] = outcome.values["peaks_mm"]
        else:
            found.pop(entry.label, None)

    tasks = [(it, start) for it in methods for start in range(0, counts[it.label], _CASES_PER_STEP)]
    in_order(fitter.run, solve, sorted(tasks, key=lambda task: task[1]))
    return found


def _misses(places_mm: Array, others_mm: Array) -> Array:
    """From each place (case, place, 3) to the nearest other; NaN for an absent later place."""
    apart = np.linalg.norm(places_mm[:, :, None] - others_mm[:, None], axis=-1)
    misses = np.fmin.reduce(apart, axis=2)
    misses[:, 0] = np.nan_to_num(misses[:, 0], nan=_NO_PEAK_MM)
    return misses


def _radius(misses: Array) -> float:
    """The quantile within which one more such case falls 9 times in 10."""
    return float(np.quantile(misses, COVERAGE, method="weibull").round(1))
