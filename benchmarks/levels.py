"""The level of every test and the coverage of every interval that eegbench prints.

The background is real EEG at random times: the tutorial, and the `motor` and `rest` recordings in
`samples/` beside the data folder. People are the `n400` averages there. For one group their
conditions are swapped at random, and for two they are dealt out at random. The radius of a
location is measured by `locations.py`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from benchmarks.levels_scores import score_levels
from benchmarks.rhythms import backgrounds, baseline_level, swapped
from eegbench.core.folders import data_folder
from eegbench.core.records import Array
from eegbench.core.schema import validate
from eegbench.engine.run import Run
from eegbench.experiments.evoked.conditions import (
    Difference,
    EvokedData,
    difference,
    read_trials,
    subject_of,
    without_outliers,
)
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.currents import Filter, cluster_inputs, filter_of, region_courses
from eegbench.experiments.evoked.group import distinct, group_of, member_of
from eegbench.experiments.evoked.pooling import averaged
from eegbench.experiments.evoked.response import Moment, Response, largest_peak, response_of
from eegbench.heads.head import Head
from eegbench.inverse.clusters import cluster_test
from eegbench.inverse.hotelling import bonferroni_threshold, hotelling_t2
from eegbench.recordings.epochs import cut_conditions
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.load import load
from eegbench.recordings.records import Marker, Trials
from eegbench.recordings.study import people_of

ALPHA, PERMUTATIONS = 0.05, 128
HEAD = {"spacing_mm": 20}
LATENCY, WINDOW = (0.3, 0.3), (0.1, 0.5)
_STARTS = 400

Span = tuple[float, float] | None
Draw = Callable[[np.random.Generator], Trials]


@dataclass(frozen=True, eq=False)
class Background:
    """subject: its trials, or people, are the stock from which null cases are drawn."""

    subject: EvokedData
    currents: Filter

    def draw(self, n: int, rng: np.random.Generator, scale: float = 1.0) -> Trials:
        """Random signs make the mean zero, and keep overlapping stretches from agreeing."""
        stock = self.subject.lead
        rows = rng.choice(len(stock.data), n, replace=n > len(stock.data))
        data = stock.data[rows] * scale * rng.choice([-1, 1], (n, 1, 1))
        return replace(stock, data=data, numbers=np.arange(1, n + 1), n_averaged=n)

    def trials(self, n: int, rng: np.random.Generator) -> Trials:
        return without_outliers(self.draw(n, rng), 5, None)

    def average(self, n: int, rng: np.random.Generator) -> Trials:
        return averaged(self.draw(n, rng))

    def taken_for(self, *, people: bool) -> "Background":
        return replace(self, subject=replace(self.subject, is_group=people))

    def contrast(self, sizes: tuple[int, int], scale: float, rng: np.random.Generator) -> Trials:
        return difference(self.draw(sizes[0], rng, scale), self.draw(sizes[1], rng), "a-b")

    def groups(self, sizes: tuple[int, int], scale: float, rng: np.random.Generator) -> Trials:
        """Both keep the people's real response. The first's departures from it are scaled."""
        stock = self.subject.lead
        mean, order = stock.data.mean(axis=0), rng.permutation(len(stock.data))
        parts = np.split(stock.data[order] - mean, np.cumsum(sizes))[:2]
        first, second = (
            replace(stock, data=mean + factor * part, numbers=np.arange(1, len(part) + 1))
            for factor, part in zip((scale, 1), parts, strict=True)
        )
        return difference(first, second, "a-b")


def background(run: Run, path: Path, **settings: object) -> Background:
    config = validate(EvokedConfig, {"recording": path, "head": HEAD, "lowpass": 40} | settings)
    loaded = load(find_recordings([path])[0], config, eyes=False)
    starts = np.linspace(loaded.sfreq, loaded.data.shape[1] - 2 * loaded.sfreq, _STARTS).round()
    marked = replace(loaded, markers=tuple(Marker("any", float(start)) for start in starts))
    subject = subject_of(
        "", cut_conditions(marked, config, {"": ()}, None, config.baseline), config
    )
    return Background(subject, filter_of(run, subject))


def people(run: Run, folder: Path, **settings: object) -> Background:
    config = validate(EvokedConfig, {"recording": folder, "head": HEAD} | settings)
    everyone = people_of(find_recordings([folder], averages=True))
    members = [member_of(it.name, read_trials(it, config, [])) for it in everyone]
    group = group_of(distinct(members, config)[0], config)
    # Every fifth sample is 100 Hz, which is enough for these averages and five times as quick.
    lead = group.lead
    thin = {key: getattr(lead, key)[..., ::5] for key in ("data", "times_s", "baseline")}
    group = replace(group, conditions={"": replace(lead, **thin, sfreq=lead.sfreq / 5)})
    return Background(group, filter_of(run, group))


def has_cluster(
    response: Response, currents: Filter, head: Head, moment: Moment, seed: int
) -> bool:
    inputs = cluster_inputs(response, currents, head, moment)
    return bool((cluster_test(**inputs, permutations=PERMUTATIONS, seed=seed)["p"] < ALPHA).any())


def rejections(
    source: Background, draw: Draw, span_s: Span, cases: int, seed: int
) -> dict[str, float]:
    """The percentage of null cases that each test rejects, and the median power over noise."""
    subject, operator, rows = source.subject, source.currents.matrix, []
    for case in range(cases):
        trials = draw(np.random.default_rng([seed, case]))
        moment = Moment(span_s) if span_s else largest_peak(trials, subject.sensors)
        response = response_of(trials, subject.sensors, moment, whiten=True, model_error=0)
        assert response.noise
        row = {"map": response.stands_out(ALPHA), "power": response.noise.power_ratio}
        if response.dof >= 3:  # Without the test of the map, which has to pass too.
            level = ALPHA / moment.n_tests
            threshold = bonferroni_threshold(level, len(operator), response.dof + 1)
            row["T²"] = hotelling_t2(operator @ response.maps).max() > threshold
        if subject.is_group:
            row["clusters"] = has_cluster(response, source.currents, subject.head, moment, case)
        rows.append(row)
    tests = [name for name in ("map", "T²", "clusters") if any(name in row for row in rows)]
    found = {name: 100 * np.mean([row.get(name, False) for row in rows]) for name in tests}
    return found | {"power": np.median([row["power"] for row in rows])}


def band_coverage(source: Background, draw: Draw, size: float, cases: int, seed: int) -> float:
    """The percentage of regions' bands that hold the truth: `size` times the real response."""
    stock = source.subject.lead
    at = np.abs(stock.times_s - 0.45).argmin()

    def courses(trials: Trials, shift: Array, columns: list[str]) -> Array:
        one = replace(trials, data=trials.data[..., [at]] + shift, times_s=np.zeros(1))
        if isinstance(one, Difference):
            one = replace(one, parts=tuple(part[..., [at]] for part in one.parts))
        return region_courses(one, source.currents, 0)[columns].to_numpy().T

    response = stock.data[..., [at]].mean(axis=0)
    truth, covered = size * courses(averaged(stock), 0 * response, ["value"])[0], []
    for case in range(cases):
        drawn = draw(np.random.default_rng([seed, case]))
        low, high = courses(drawn, size * response, ["low", "high"])
        covered.append((low <= truth) & (truth <= high))
    return float(100 * np.mean(covered))


def situations(run: Run, samples: Path) -> Iterator[tuple[str, Background, Draw, Span]]:
    tutorial = data_folder() / "eeglab" / "eeglab_data.set"
    times = {"at 300 ms": LATENCY, "100 to 500 ms": WINDOW, "no time": None}
    paths = {
        "tutorial": tutorial,
        "motor": samples / "motor" / "S001R03.edf",
        "rest": samples / "rest" / "Subject00_1.edf",
    }
    for name, path in paths.items():
        source = background(run, path)
        for when, span in times.items():
            yield f"{name}, 30 trials, {when}", source, partial(source.trials, 30), span
            yield f"{name}, their average, {when}", source, partial(source.average, 30), span
    source = background(run, tutorial)
    for scale in (1, 3):
        draw = partial(source.contrast, (10, 190), scale)
        yield f"tutorial, 10 against 190 trials, spread {scale}:1", source, draw, LATENCY
    bare = background(run, tutorial, highpass=1, baseline=None)
    for when, span in times.items():
        yield f"tutorial at 1 Hz, no baseline, {when}", bare, partial(bare.trials, 30), span
    as_people = bare.taken_for(people=True)
    yield "the same as 12 people, 100 to 500 ms", as_people, partial(bare.draw, 12), WINDOW

    source = people(run, samples / "n400", contrast=["Violation", "Control"])
    for when, span in times.items():
        alone = source.taken_for(people=False)
        yield f"n400, the average of 5, {when}", alone, partial(source.average, 5), span
    for n in (2, 3, 6, 10, 30):
        yield f"n400, {n} people, 100 to 500 ms", source, partial(source.draw, n), WINDOW
    for n in (8, 26):
        yield f"n400, {n} people, no time", source, partial(source.draw, n), None
    source = people(run, samples / "n400", event="Violation")
    for sizes, scale, when in [
        ((7, 7), 1, "100 to 500 ms"),
        ((7, 7), 3, "no time"),
        ((3, 12), 3, "at 300 ms"),
        ((6, 20), 3, "100 to 500 ms"),
        ((6, 20), 1 / 3, "100 to 500 ms"),
        ((6, 20), 3, "no time"),
    ]:
        what = "n400, {} against {} people, spread {:.2g}:1, {}".format(*sizes, scale, when)
        yield what, source, partial(source.groups, sizes, scale), times[when]


def evoked_levels(cases: int = 400, seed: int = 0) -> Iterator[Row]:
    samples = data_folder().parent / "samples"
    with Run(jobs=1) as run:
        for what, source, draw, span_s in situations(run, samples):
            found = rejections(source, draw, span_s, cases, seed)
            notes = {"map": f"median power over noise {found.pop('power'):.2f}"}
            for test, level in found.items():
                note = notes.get(test, "")
                yield Row(f"{what}: {test}", level, unit="%", at_most=7.5, note=note)
        source = people(run, samples / "n400", contrast=["Violation", "Control"])
    draws = {f"{n} people": partial(source.draw, n) for n in (2, 3, 6, 10, 30)}
    draws["6 against 20 people"] = partial(source.groups, (6, 20), 3)
    for whom, draw in draws.items():
        for size in (0, 1, 10):
            what = f"regions' bands, {whom}, {size} times the N400"
            yield Row(what, band_coverage(source, draw, size, cases, seed), unit="%", at_least=92)


def band_levels(cases: int = 400, seed: int = 0) -> Iterator[Row]:
    situations = {"30 against 30 trials": (30, 30), "8 against 50": (8, 50), "12 pairs": (12,)}
    for source in backgrounds(head=HEAD, permutations=100):
        with Run(jobs=1) as run:
            currents, head = filter_of(run, source.subject), source.subject.head
        for what, sizes in situations.items():
            rejected = []
            for case, response in enumerate(swapped(source, cases, seed, sizes)):
                clustered = has_cluster(response, currents, head, Moment((0, 0)), case)
                rejected.append([response.stands_out(ALPHA), clustered])
            for test, level in zip(("map", "clusters"), 100 * np.mean(rejected, 0), strict=True):
                name = f"a band in {source.subject.name}, {what}, {test}"
                yield Row(name, level, unit="%", at_most=7.5)
        what = f"a band in {source.subject.name}, windows against shorter baselines"
        yield Row(what, baseline_level(source, cases, seed), unit="%", at_most=7.5)


def measure() -> Iterator[Row]:
    yield from evoked_levels()
    yield from band_levels()
    yield from score_levels()
