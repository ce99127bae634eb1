"""The results of an inverted recording: writing them, and reading them back for the report."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegbench.core.records import Array
from eegbench.core.tables import read_csv, write_csv, write_samples
from eegbench.experiments.estimates import create_estimates, open_estimates
from eegbench.experiments.evoked.facts import Facts

GROUP = "group"
POSITION = ["x_mm", "y_mm", "z_mm"]
T2_POSITION = [f"t2_{column}" for column in POSITION]
_WHOSE = ["recording", "condition"]
COLUMNS = {
    "locations": [*_WHOSE, *POSITION, "region", "method", "stability", "radius_mm", "pair"],
    "rehearsal": ["method", "error_mm", "radius_mm"],
    "regions": [*_WHOSE, "region", "time_s", "value"],
    "region-errors": ["condition", "region", "time_s", "error", "low", "high"],
    "responses": [*_WHOSE, "n_trials", "n_averaged", "power_ratio", "p_value", "folder"],
    "latencies": ["time_s", "rms_uv"],
}
"""Of the tables that a run may write, by their stems. `docs/reference/files.md` explains them."""

SOLVER_COLUMNS = ["lambda", "edge", "gcv", "gap", "seconds"]
FIT_COLUMNS = ["peak", "half_maximum_points", "local_maxima", "explained_percent", *SOLVER_COLUMNS]
_OPTIONAL_MAPS = ("t2", "significant", "courses")
_CLUSTER_MAPS = ("number", "f", "strength")
_UNITS = "sources: nA/mm², or a statistic where `standardised`; grid_mm: mm; to_sensors acts on µV"


@dataclass(frozen=True, eq=False)
class Maps:
    """One method's result. sources: (n_points, 3). t2, significant: (n_points,), with trials.

    courses: (n_points, n_times), the lengths of a temporal method's currents within a window. Then
        `sources` has their RMS.
    """

    sources: Array
    weights: Array
    standardised: bool
    t2: Array | None = None
    significant: Array | None = None
    courses: Array | None = None

    @property
    def strength(self) -> Array:
        return np.linalg.norm(self.sources, axis=1)

    @property
    def unit(self) -> str:
        return "score" if self.standardised else "nA/mm²"

    @property
    def significant_t2(self) -> Array | None:
        return None if self.t2 is None else self.t2 * self.significant


@dataclass(frozen=True, eq=False)
class Clusters:
    """A group's test. table: clusters.csv. The rest is (n_points,): the number of each point's
    cluster, or 0; the F statistic; and the length of the mean current density.
    """

    table: pd.DataFrame
    number: Array
    f: Array
    strength: Array


@dataclass(frozen=True, eq=False)
class EvokedResults:
    """One recording's, or the group's, results in one condition.

    average: a row per sample, `time_s` and then each channel; with a band, power.csv.
    maps: of the methods that ran.
    """

    facts: Facts
    average: pd.DataFrame
    peaks: pd.DataFrame
    points_mm: Array
    maps: dict[str, Maps]
    clusters: Clusters | None = None


def position_text(point_mm: Array) -> str:
    return "({}, {}, {})".format(*(round(value) for value in point_mm)).replace("-", "−")


def peak_table(rows: list[dict[str, Any]], *, tested: bool) -> pd.DataFrame:
    t2 = ["t2", *T2_POSITION, "significant_points", "t2_status"] if tested else []
    columns = ["method", *POSITION, *t2, *FIT_COLUMNS, "status", "message"]
    counts = {name: "Int64" for name in columns if name.endswith(("_points", "_maxima"))}
    return pd.DataFrame(rows, columns=columns).astype(counts)


def write_results(results: EvokedResults, to_sensors: Array, folder: Path) -> None:
    facts = json.dumps(asdict(results.facts))
    (folder / "response.json").write_text(facts + "\n", encoding="utf-8")
    if results.facts.band:
        write_csv(results.average, folder / "power.csv")
    else:
        write_samples(results.average, folder / "average.csv")
    write_csv(results.peaks, folder / "peaks.csv")
    with create_estimates(folder, 1, _UNITS) as file:
        file.add_array("grid_mm", results.points_mm)
        file.add_array("to_sensors", to_sensors)
        for label, maps in results.maps.items():
            file.add_method(label, standardised=maps.standardised)
            file.write(label, 0, maps.sources, maps.weights)
            for name in _OPTIONAL_MAPS:
                if (values := getattr(maps, name)) is not None:
                    file.add_array(f"{label}/{name}", values)
        if clusters := results.clusters:
            write_csv(clusters.table, folder / "clusters.csv")
            for name in _CLUSTER_MAPS:
                file.add_array(f"clusters/{name}", getattr(clusters, name))


def write_table(stem: str, frame: pd.DataFrame, folder: Path) -> None:
    columns = COLUMNS[stem] + ["change_db"] * ("change_db" in frame)
    write_csv(frame.reindex(columns=columns), folder / f"{stem}.csv")


def read_table(folder: Path, stem: str) -> pd.DataFrame | None:
    """None if the run had no such table."""
    path = folder / f"{stem}.csv"
    return read_csv(path, text=["condition", "folder"]) if path.exists() else None


def read_results(folder: Path) -> EvokedResults:
    with open_estimates(folder) as file:
        points_mm = file.array("grid_mm")
        maps = {
            label: Maps(
                sources,
                file.weights(label),
                file.standardised(label),
                *(file.array(f"{label}/{name}") for name in _OPTIONAL_MAPS),
            )
            for label in file.labels
            if (sources := file.sources(label)) is not None
        }
        tested = [file.array(f"clusters/{name}") for name in _CLUSTER_MAPS]
    assert points_mm is not None
    arrays = [values for values in tested if values is not None]
    facts = Facts(**json.loads((folder / "response.json").read_bytes()))
    return EvokedResults(
        facts,
        read_csv(folder / ("power.csv" if facts.band else "average.csv"), text=["condition"]),
        read_csv(folder / "peaks.csv", text=["edge", "t2_status"]),
        points_mm,
        maps,
        Clusters(read_csv(folder / "clusters.csv"), *arrays) if arrays else None,
    )
