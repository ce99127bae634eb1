"""How often `invert`'s answer is right, on real responses and on dipoles planted in real EEG.

    python -m benchmarks.locations [planted|pairs|background|blinks|currents] [CASES] [SEED]
    python -m benchmarks.locations real [SEEDS]

The background is the tutorial recording at 80 random times; `eegbench fetch` gets it. `real` takes
the folders `generators` and `n400` from `samples/` beside the data folder.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mne
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from eegbench.core.folders import data_folder
from eegbench.core.records import Array
from eegbench.core.registry import inverse_methods
from eegbench.core.schema import validate
from eegbench.electrodes.caps import unit_vectors
from eegbench.engine.run import Run
from eegbench.experiments.config import choose_methods
from eegbench.experiments.evoked.conditions import read_subject
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.inversion import Inversion, ResponseFitter, invert
from eegbench.experiments.evoked.locations import answer
from eegbench.experiments.evoked.response import Moment, response_of
from eegbench.experiments.evoked.results import POSITION
from eegbench.experiments.evoked.run import run as run_experiment
from eegbench.experiments.heads import HeadSettings, load_head
from eegbench.heads.head import Head
from eegbench.inverse.sensors import Sensors, sensors_of
from eegbench.recordings.epochs import cut_conditions
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.load import load
from eegbench.recordings.records import Marker, Trials

LATENCY_S = 0.281
TUTORIAL = data_folder() / "eeglab" / "eeglab_data.set"
ONLY_THE_ANSWER = {"methods": ["dipole-auto"], "t2": False}
COMPARED = ["dipole-auto", "enet-auto", "eloreta", "sloreta"]
KINDS = ("one", "mirrored", "unrelated")


def both(x: float, y: float, z: float) -> list[list[float]]:
    return [[-x, y, z], [x, y, z]]


# The places are model-labelled: recalled from the literature, or MEG dipoles of the same trials.
REAL: dict[str, tuple[str, dict[str, Any], list[list[float]]]] = {
    "auditory N1": ("tones-ave.fif", {"latency": 0.1, "baseline": [0, 0.04]}, both(48, -24, 10)),
    "N170": (
        "faces-ave.fif",
        {"contrast": ["faces", "nonfaces"], "latency": 0.16},
        both(42, -62, -15),
    ),
    "visual N1": ("visual", {"event": "c1", "window": [0.16, 0.2]}, both(42, -72, -4)),
    "N20": ("sep-ave.fif", {"latency": 0.02}, [[-40, -26, 54]]),
    "P30": ("sep-ave.fif", {"latency": 0.03}, [[-40, -26, 54]]),
    "P14": ("sep-ave.fif", {"latency": 0.0145}, [[0, -32, -38]]),
    "right visual": (
        "sample-ave.fif.gz",
        {"event": "Right visual", "window": [0.08, 0.1]},
        [[-13, -95, -6]],
    ),
    "N400": ("../n400", {"contrast": ["Violation", "Control"], "window": [0.4, 0.6]}, []),
    "tutorial": (str(TUTORIAL), {"event": "square", "latency": LATENCY_S}, []),
}


class Tutorial:
    """The tutorial's EEG as a background, and a head of another shape to make sources in."""

    def __init__(self, run: Run) -> None:
        self.settings = {"recording": TUTORIAL, "latency": LATENCY_S, "event": "square"}
        self.run, self.config = run, validate(EvokedConfig, self.settings | ONLY_THE_ANSWER)
        (file,) = find_recordings(self.config.recording)
        self.subject = read_subject(file, self.config)
        self.loaded = load(file, self.config, eyes=False)
        self.true_head = load_head(HeadSettings(model="bem"), self.subject.head.cap)

    def trials(self, starts: Array, voltages: Array) -> Trials:
        """Trials from these samples on, with a response of these voltages (channel,) added."""
        marked = replace(self.loaded, markers=tuple(Marker("any", float(it)) for it in starts))
        cut = cut_conditions(marked, self.config, {"": ()}, None, self.config.baseline)[""]
        course = np.exp(-(((cut.times_s - LATENCY_S) / 0.03) ** 2))
        return replace(cut, data=cut.data + np.outer(voltages, course))

    def anywhere(self, rng: np.random.Generator) -> Array:
        return rng.choice(np.arange(200, self.loaded.data.shape[1] - 200), 80, replace=False)

    def fitter(self, trials: Trials, sensors: Sensors) -> ResponseFitter | None:
        """None if the response cannot be told from noise."""
        error = self.config.model_error_for(len(trials.cap.names))
        moment = Moment((LATENCY_S, LATENCY_S))
        response = response_of(trials, sensors, moment, whiten=True, model_error=error)
        fitter = ResponseFitter(self.run, self.subject.head, response, self.config.seed)
        return fitter if response.stands_out(self.config.alpha) else None

    def inversions(self, fitter: ResponseFitter, names: list[str]) -> dict[str, Inversion]:
        config = validate(EvokedConfig, self.settings | {"methods": names})
        methods = choose_methods(config.methods, inverse_methods, {"rule": config.rule})
        return {entry.label: invert(fitter, entry) for entry in methods}

    def locations(self, trials: Trials) -> pd.DataFrame:
        if not (fitter := self.fitter(trials, self.subject.sensors)):
            return pd.DataFrame(columns=["radius_mm"])
        methods = choose_methods(self.config.methods, inverse_methods)
        real = self.inversions(fitter, ["dipole-auto"])
        return answer(fitter, methods, real, self.config.rehearsal).locations


def first_mm(found: Inversion) -> Array:
    return found.places[0].position_mm if found.places else found.peaks_mm[0]


def sources(head: Head, kind: str, rng: np.random.Generator) -> tuple[Array, Array]:
    """Positions (source, 3), and their map of 3 to 9 µV RMS with gains that err by 5%."""
    grid, moments = head.grid.points_mm, rng.normal(size=(2, 3))
    points = [rng.choice(np.flatnonzero((grid[:, 0] > 20) | (kind != "mirrored")))]
    if kind == "mirrored":
        near = grid[points[0]] * [-1, 1, 1] + rng.normal(0, 4, 3)
        points.append(np.linalg.norm(grid - near, axis=1).argmin())
        moments[1] = moments[0] * [-1, 1, 1] + 0.4 * moments[1]
    if kind == "unrelated":
        points.append(rng.choice(np.flatnonzero(cdist(grid[points], grid)[0] > 40)))
    voltages = np.tensordot(head.lead_field[:, points], unit_vectors(moments[: len(points)]))
    voltages *= rng.normal(1, 0.05, len(voltages))
    return grid[points], rng.uniform(3, 9) * voltages / voltages.std()


def scores(rows: pd.DataFrame, truth_mm: Array) -> dict[str, float]:
    apart, radii = cdist(truth_mm, rows[POSITION]), rows["radius_mm"].to_numpy()
    return {
        "error": apart.min(axis=1).mean(),
        "first row's error": apart[:, 0].min(),
        "its radius": radii[0],
        "sources held": (apart <= radii).any(axis=1).mean(),
        "rows": len(rows),
        "pair": rows["pair"].notna().any(),
    }


def planted(run: Run, n_cases: int = 100, seed: int = 0) -> None:
    tutorial, table = Tutorial(run), []
    for case in range(n_cases):
        rng = np.random.default_rng([seed, case])
        for kind in KINDS:
            truth, voltages = sources(tutorial.true_head, kind, rng)
            trials = tutorial.trials(tutorial.anywhere(rng), voltages)
            rows = tutorial.locations(trials)
            table.append({"kind": kind, "located": len(rows) > 0})
            table[-1] |= scores(rows, truth) if len(rows) else {}
    print(pd.DataFrame(table).groupby("kind", sort=False).mean().to_string(float_format="%.2f"))


def pairs(run: Run, n_cases: int = 200, seed: int = 0) -> None:
    """How often one dipole is listed as a pair. Without a rehearsal, many cases are quick."""
    tutorial, paired = Tutorial(run), []
    for case in range(n_cases):
        rng = np.random.default_rng([seed, case])
        voltages = sources(tutorial.true_head, "one", rng)[1]
        trials = tutorial.trials(tutorial.anywhere(rng), voltages)
        if fitter := tutorial.fitter(trials, tutorial.subject.sensors):
            (found,) = tutorial.inversions(fitter, ["dipole-auto"]).values()
            paired.append(any(np.isfinite(place.pair) for place in found.places))
    print(f"{sum(paired)} of {len(paired)} single dipoles are listed as a pair.")


def background(run: Run, n_cases: int = 1000, seed: int = 0) -> None:
    tutorial, rng = Tutorial(run), np.random.default_rng(seed)
    nothing, radii = np.zeros(len(tutorial.subject.head.cap.names)), []
    for _ in range(n_cases):
        radii.append(
            tutorial.locations(tutorial.trials(tutorial.anywhere(rng), nothing))["radius_mm"].min()
        )
    listed, located = np.mean(np.isfinite(radii)), np.mean(np.less_equal(radii, 40))
    print(f"{listed:.1%} have a row, and {located:.1%} one with a radius of at most 40 mm.")


def currents(run: Run, n_cases: int = 100, seed: int = 0) -> None:
    """Each method's error for one dipole, and its summed current over the true one."""
    tutorial, rows = Tutorial(run), []
    for case in range(n_cases):
        rng = np.random.default_rng([seed, case])
        truth, voltages = sources(tutorial.true_head, "one", rng)
        trials = tutorial.trials(tutorial.anywhere(rng), voltages)
        if not (fitter := tutorial.fitter(trials, tutorial.subject.sensors)):
            continue
        head = fitter.head
        field = head.lead_field[:, cdist(truth, head.grid.points_mm).argmin()]
        moment = np.linalg.norm(np.linalg.lstsq(field, voltages)[0])
        for name, found in tutorial.inversions(fitter, COMPARED).items():
            error = np.linalg.norm(first_mm(found) - truth[0])
            share = np.nan if found.maps.standardised else found.maps.strength.sum() / moment
            rows.append(
                {"method": name, "error": error, "over 24 mm": error > 24, "current": share}
            )
    table = pd.DataFrame(rows).groupby("method")
    print(table.agg({"error": "mean", "over 24 mm": "mean", "current": "median"}).round(2))


def blinks(run: Run, n_cases: int = 100, seed: int = 0) -> None:
    """Of 80 trials, none or a third hold one of the recording's blinks at the inverted time.

    The blinks' component is then removed. `none, removed` shows what the removal alone costs.
    """
    tutorial, errors = Tutorial(run), []
    head, loaded = tutorial.subject.head, tutorial.loaded
    info = mne.create_info(list(head.cap.names), loaded.sfreq, "eeg")
    raw = mne.io.RawArray(1e-6 * loaded.data, info, verbose="error").filter(
        1, None, verbose="error"
    )
    ica = mne.preprocessing.ICA(method="picard", rng=0).fit(raw, verbose="error")
    maps = ica.get_components()
    blink = np.abs(unit_vectors(maps.T)[:, head.cap.names.index("Fpz")]).argmax()
    course = np.abs(ica.get_sources(raw).get_data()[blink])
    cleaned = sensors_of(head.gain, head.grid, removed=maps[None, :, blink], cap=head.cap)
    lag, times = round(LATENCY_S * loaded.sfreq), np.arange(200, len(course) - 200)
    blinking = times[course[times + lag] > 8]
    quiet = times[np.convolve(course > 3, np.ones(4 * lag), "same")[times] == 0]
    for case in range(n_cases):
        rng = np.random.default_rng([seed, case])
        truth, voltages = sources(tutorial.true_head, "one", rng)
        starts = rng.choice(quiet, 80, replace=False)
        kinds = {
            "none": (starts, tutorial.subject.sensors),
            "none, removed": (starts, cleaned),
            "a third": (np.r_[starts[27:], rng.choice(blinking, 27, replace=False)], cleaned),
        }
        fitters = [tutorial.fitter(tutorial.trials(at, voltages), it) for at, it in kinds.values()]
        for kind, fitter in zip(kinds, fitters, strict=True) if all(fitters) else ():
            for name, found in tutorial.inversions(fitter, COMPARED).items():
                errors.append((kind, name, np.linalg.norm(first_mm(found) - truth[0])))
    table = pd.DataFrame(errors, columns=["blinks", "method", "mm"])
    print(len(table) // len(kinds) // len(COMPARED), "cases stood out in all three.")
    print(table.pivot_table("mm", "method", "blinks", sort=False).round(1))


def real(run: Run, n_seeds: int = 1) -> None:
    table = {}
    for name, (file, settings, truth) in REAL.items():
        recording, found = data_folder().parent / "samples/generators" / file, []
        for seed in range(n_seeds):
            # The rehearsal moves no place, so the further seeds do without it.
            more = {"recording": recording, "seed": seed} | ({"rehearsal": 0} if seed else {})
            with TemporaryDirectory() as folder:
                config = validate(EvokedConfig, settings | ONLY_THE_ANSWER | more)
                run_experiment(config, run, Path(folder))
                rows = pd.read_csv(Path(folder, "locations.csv"))
                p_value = pd.read_csv(Path(folder, "responses.csv"))["p_value"][0]
            found.append(rows[rows["recording"] == rows["recording"][0]])
        print(f"{name} (p = {p_value:.2g})", found[0].iloc[:, 2:].to_string(index=False), sep="\n")
        moves = [cdist(a[POSITION], b[POSITION]).min(axis=1).max() for a in found for b in found]
        table[name] = (scores(found[0], np.array(truth)) if truth else {}) | {"moved": max(moves)}
    frame = pd.DataFrame(table).T.astype(float)
    print(frame.round(1).to_string(), f"\nMean error: {frame['error'].mean():.1f} mm")


if __name__ == "__main__":
    with Run(jobs=1) as runner:
        modes: dict[str, Any] = {
            it.__name__: it for it in (planted, pairs, background, currents, blinks, real)
        }
        modes[sys.argv[1]](runner, *map(int, sys.argv[2:]))
