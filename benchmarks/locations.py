"""How often `invert`'s answer on a recording is right, for dipoles planted in real EEG.

    python benchmarks/locations.py [planted|bem|averaged|null|group] [CASES] [SEED]

The background is the tutorial recording at 80 random times; `eegbench fetch` gets it. `group`
takes a folder of the n400 averages from $EEGBENCH_SAMPLES, and swaps conditions within people.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from eegbench.core.folders import data_folder
from eegbench.core.records import Array
from eegbench.core.registry import inverse_methods
from eegbench.core.schema import validate
from eegbench.electrodes.caps import unit_vectors
from eegbench.engine.run import Run
from eegbench.experiments.config import choose_methods
from eegbench.experiments.evoked.conditions import EvokedData, read_subject, without_outliers
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.currents import clusters_of, filter_of
from eegbench.experiments.evoked.group import group_of, member_of
from eegbench.experiments.evoked.inversion import ResponseFitter, invert
from eegbench.experiments.evoked.locations import answer
from eegbench.experiments.evoked.response import Moment, Response, largest_peak, response_of
from eegbench.experiments.evoked.results import POSITION
from eegbench.experiments.heads import HeadSettings, load_head
from eegbench.heads.grid import CENTRE_MM, CONDUCTIVITIES, RADII_MM
from eegbench.heads.head import Head
from eegbench.heads.sphere import Spheres, sphere_lead_field
from eegbench.recordings.epochs import cut_conditions
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.load import load
from eegbench.recordings.records import Loaded, Marker, Trials

LATENCY_S = 0.281
AT_LATENCY = Moment((LATENCY_S, LATENCY_S))


def background(loaded: Loaded, config: EvokedConfig, rng: np.random.Generator) -> Trials:
    starts = rng.choice(np.arange(200, loaded.data.shape[1] - 200), 80, replace=False)
    marked = replace(loaded, markers=tuple(Marker("any", float(start)) for start in starts))
    return cut_conditions(marked, config, {"": ()}, None, config.baseline)[""]


def dipole(head: Head, rng: np.random.Generator, *, spheres: bool) -> tuple[Array, Array]:
    """A position and its map. In spheres, the skull conducts 0.5 to 4 times as well as assumed,
    the electrodes are 5 mm off and the source is off the grid. Gains always err by 5%.
    """
    point = rng.integers(len(head.grid.points_mm))
    at, field = head.grid.points_mm[point] - CENTRE_MM, head.lead_field[:, point]
    if spheres:
        at = at + rng.uniform(-3.5, 3.5, 3)
        at *= min(1, (RADII_MM[0] - 1) / np.linalg.norm(at))
        electrodes = RADII_MM[0] * unit_vectors(head.cap.positions_mm - CENTRE_MM)
        electrodes = unit_vectors(electrodes + rng.normal(0, 5 / np.sqrt(2), electrodes.shape))
        brain, skull, scalp = CONDUCTIVITIES
        wrong = Spheres(RADII_MM, (brain, skull * 2 ** rng.uniform(-1, 2), scalp))
        field = sphere_lead_field(wrong, electrodes, at[None])[:, 0]
    voltages = field @ rng.normal(size=3) * rng.normal(1, 0.05, len(field))
    return at + CENTRE_MM, voltages / voltages.std()


def measured(trials: Trials, subject: EvokedData, config: EvokedConfig, moment: Moment) -> Response:
    error = config.model_error_for(len(trials.cap.names))
    return response_of(trials, subject.sensors, moment, whiten=True, model_error=error)


def as_stored(trials: Trials, config: EvokedConfig, *, averaged: bool) -> Trials:
    if averaged:
        return replace(trials, data=trials.data.mean(axis=0)[None])
    return without_outliers(trials, config.outliers or np.inf, config.span_s)


def on_the_tutorial(kind: str, n_cases: int, seed: int, run: Run) -> None:
    settings = {"recording": data_folder() / "eeglab" / "eeglab_data.set", "latency": LATENCY_S}
    config = validate(EvokedConfig, settings | {"event": "square"})
    (file,) = find_recordings(config.recording)
    subject, loaded = read_subject(file, config), load(file, config, eyes=False)
    truth = (
        load_head(HeadSettings(model="bem"), subject.head.cap) if kind == "bem" else subject.head
    )
    methods = choose_methods(config.methods, inverse_methods, {"rule": config.rule})
    rows = []
    for case in range(n_cases):
        rng = np.random.default_rng([seed, case])
        trials = background(loaded, config, rng)
        if kind == "null":
            for averaged in (False, True):
                stored = as_stored(trials, config, averaged=averaged)
                moments = [AT_LATENCY, Moment((0.4, 0.6)), largest_peak(stored, subject.sensors)]
                passed = [measured(stored, subject, config, it).stands_out(0.05) for it in moments]
                rows.append([averaged, *passed])
            continue
        at, voltages = dipole(truth, rng, spheres=kind != "bem")
        course = rng.uniform(3, 9) * np.exp(-(((trials.times_s - LATENCY_S) / 0.03) ** 2))
        trials = replace(trials, data=trials.data + np.outer(voltages, course))
        trials = as_stored(trials, config, averaged=kind == "averaged")
        if (response := measured(trials, subject, config, AT_LATENCY)).stands_out(0.05):
            fitter = ResponseFitter(run, subject.head, response, config.seed)
            real = {entry.label: invert(fitter, entry) for entry in methods}
            first = answer(fitter, methods, real, config.rehearsal).locations.iloc[0]
            error = np.linalg.norm(first[POSITION].to_numpy(float) - at)
            rows.append([at[2] > 0, error, first["radius_mm"], first["method"]])
    if kind == "null":
        table = pd.DataFrame(rows, columns=["averaged", "latency", "window", "largest peak"])
        print("Share of pure background that is located:\n", table.groupby("averaged").mean())
        return
    table = pd.DataFrame(rows, columns=["upper", "error", "radius", "method"])
    for name, some in (("anywhere", table), ("above z = 0", table[table["upper"]])):
        print(
            f"{name}: {len(some)} located, mean error {some['error'].mean():.1f} mm, "
            f"{np.mean(some['error'] <= some['radius']):.0%} within the radius, "
            f"median radius {some['radius'].median():.1f} mm"
        )
    print(f"Of {n_cases} cases, answered by", table["method"].value_counts().to_dict())


def on_the_group(n_cases: int, seed: int, run: Run) -> None:
    settings = {"recording": Path(os.environ["EEGBENCH_SAMPLES"], "n400"), "window": [0.4, 0.6]}
    config = validate(EvokedConfig, settings | {"contrast": ["Violation", "Control"]})
    files = find_recordings(config.recording, averages=True)
    members = [member_of(read_subject(file, config), file.person) for file in files]
    group, moment = group_of(members, ["difference"], config.head), Moment((0.4, 0.6))
    response, currents = measured(group.lead, group, config, moment), filter_of(run, group)
    rng, significant = np.random.default_rng(seed), 0
    for case in range(n_cases):
        swapped = replace(response, maps=response.maps * rng.choice([-1, 1], len(members)))
        quick = config.model_copy(update={"permutations": 200, "seed": case})
        found = clusters_of(run, quick, swapped, currents, group.head, moment)
        significant += (found.table["p"] < config.alpha).any()
    print(f"A cluster is significant in {significant} of {n_cases} runs with swapped conditions.")


def main(kind: str = "planted", n_cases: str = "100", seed: str = "0") -> None:
    with Run(jobs=1) as run:
        if kind == "group":
            on_the_group(int(n_cases), int(seed), run)
        else:
            on_the_tutorial(kind, int(n_cases), int(seed), run)


if __name__ == "__main__":
    main(*sys.argv[1:])
