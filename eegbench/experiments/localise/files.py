"""simulation.h5. The arrays that define the problem are required; the rest describes them."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
import pandas as pd

from eegbench.core.errors import InputError, refusing
from eegbench.core.hdf5 import create_result, open_result
from eegbench.core.records import Array, Note
from eegbench.electrodes.caps import unit_vectors
from eegbench.experiments.heads import check_size
from eegbench.experiments.localise.config import MOST_CASES
from eegbench.experiments.localise.simulation import ByCase, Data, Simulation, Truth
from eegbench.heads.grid import Grid, grid_of, typical_spacing, unique_pairs

UNITS = "positions: mm; sources: nA/mm²; voltages: µV; lead field: µV per nA/mm²"

# In typical spacings: pairs further apart than this on the whole are not neighbours.
_LONGEST_EDGE = 3.0
_WHOLE_ARRAYS = ("grid_mm", "lead_field", "voltages", "true_grid_mm")
_UNKNOWN_CASE: dict[str, Any] = {
    "region": "unknown",
    "factor": "",
    "level": "",
    "snr": np.nan,
    "noise": "white",
    "extent_mm": np.nan,
    "n_sources": np.nan,
}


def write_simulation(simulation: Simulation, path: Path) -> None:
    grid, true, paired = simulation.grid, simulation.true, simulation.paired
    arrays = {
        "neighbours": grid.neighbours,
        "vertices": grid.vertices,
        "triangles": grid.triangles,
        "normals": simulation.normals,
        "channels": list(simulation.channels),
        "electrodes_mm": simulation.electrodes_mm,
        "lead_field": simulation.lead_field,
        "used_channels": simulation.used_channels,
        "voltages": simulation.voltages,
        "baseline": simulation.baseline,
        "times_s": simulation.times_s,
        "courses": simulation.courses,
        "crime/cases": list(paired) or None,
        "crime/voltages": [data.voltages for data in paired.values()] or None,
        "crime/baseline": [d.baseline for d in paired.values() if d.baseline is not None] or None,
        **{f"noise_covariance/{name}": matrix for name, matrix in simulation.covariances.items()},
        **{f"cases/{name}": column.tolist() for name, column in simulation.cases.items()},
    }
    maps = {"sources": simulation.sources, "patches": simulation.patches}
    maps |= {"true_sources": true.sources, "true_patches": true.patches} if true else {}
    with create_result(path, "simulation", UNITS) as file:
        facts = {"spacing_mm": grid.spacing_mm, "surface": grid.surface}
        _write_points(file, "grid_mm", grid.points_mm, **facts)
        if true:
            _write_points(file, "true_grid_mm", true.points_mm, cell_mm3=true.cell_mm3)
        file.update({name: array for name, array in arrays.items() if array is not None})
        for name, by_case in maps.items():
            if by_case is not None:
                _write_maps(file, name, by_case, len(simulation))
        file.attrs.update(
            on_template=simulation.on_template,
            loose=simulation.loose,
            design=simulation.design,
            n_trials=simulation.n_trials,
            checksum=_checksum(file),
            crime_signature=np.nan if true else _signature(simulation),
        )


@contextmanager
def open_simulation(path: Path) -> Iterator[Simulation]:
    """The file's simulation, whose sources can be read for as long as it is open."""
    with _open(path) as file:
        with _undamaged(path):
            simulation = _Reader(file, path).simulation()
        yield simulation


def was_edited(path: Path) -> bool:
    """Read all of a user's file, to refuse it if it cannot be scored and to see if it changed."""
    with open_simulation(path) as simulation, h5py.File(path) as file, _undamaged(path):
        prefix = "true_" if simulation.true else ""
        names = [f"{prefix}sources", *([] if simulation.courses is None else [f"{prefix}patches"])]
        for name, case in product(names, range(len(simulation))):
            values = file[name][case]
            if not np.isfinite(values).all() or not values.any():
                fault = "is all zero" if not values.any() else "holds NaN or infinity"
                raise InputError(f"{path}: `{name}` {fault} in case {case}. Correct that case.")
        return "checksum" in file.attrs and _checksum(file) != file.attrs["checksum"]


def _checksum(file: h5py.File) -> str:
    """Of the arrays that define the problem. Sources are read a case at a time."""
    whole = [file[name] for name in _WHOLE_ARRAYS if name in file]
    return _digest(chain(whole, file["sources"], file.get("true_sources", ())))


class _Reader:
    """Reads a file that a user may have made or edited, and notes what it had to leave out."""

    def __init__(self, file: h5py.File, path: Path) -> None:
        self.file, self.path = file, path
        self.is_ours = "checksum" in file.attrs
        self.notes: list[Note] = []

    def simulation(self) -> Simulation:
        n_points = len(self._required("grid_mm", "point", 3))
        grid = self._grid()
        lead_field, normals = self._lead_field(n_points)
        n_channels = len(lead_field)
        timed = ["time"] if self._ndim("voltages") == 3 else []
        n_cases = len(self._required("voltages", "case", n_channels, *timed))
        if n_channels < 3 or not 0 < n_cases <= MOST_CASES:
            raise InputError(
                f"{self.path} has {n_channels} channels and {n_cases} cases. It needs at least 3 "
                f"channels, and 1 to {MOST_CASES:,} cases."
            )
        voltages, cases = self._finite("voltages"), self._cases(n_cases)
        used = self._optional("used_channels", np.ones((n_cases, n_channels), dtype=bool))
        if (used.sum(axis=1) < 3).any():
            raise InputError(f"{self.path}: `used_channels` must keep 3 or more in every case.")
        baseline = courses = None
        if timed and "baseline" in self.file:
            baseline = self._finite("baseline", n_cases, n_channels, "time")
        if timed and "courses" in self.file:
            courses = self._finite("courses", n_cases, "source", voltages.shape[2])
        if n_trials := int(self.file.attrs.get("n_trials", 0)):
            self._required("baseline", *voltages.shape)
            if voltages.shape[-1] % n_trials:
                raise InputError(f"{self.path}: `n_trials` must divide the length of `voltages`.")
        own = self._truth("", grid.points_mm, grid.cell_mm3, n_cases, courses, normals)
        true = self._other_truth(grid, n_cases, courses)
        electrodes = self._optional("electrodes_mm", np.zeros((n_channels, 3)))
        simulation = Simulation(
            grid,
            tuple(self._optional("channels", np.arange(1, n_channels + 1).astype(str))),
            lead_field,
            own.sources,
            voltages,
            used,
            cases,
            true,
            normals,
            float(self.file.attrs.get("loose", 0.0)),
            bool(self.file.attrs.get("on_template", False)),
            electrodes if electrodes.any() else None,
            {
                colour: self._optional(f"noise_covariance/{colour}", np.eye(n_channels))
                for colour in cases["noise"].unique()
            },
            self._paired(voltages, baseline) if true else {},
            self._times(voltages.shape[2]) if timed else None,
            baseline,
            own.patches,
            courses,
            design=str(self.file.attrs.get("design", "")),
            n_trials=n_trials,
            notes=tuple(dict.fromkeys(self.notes)),
        )
        return replace(simulation, inverse_crime=self._crime(simulation))

    def _lead_field(self, n_points: int) -> tuple[Array, Array | None]:
        """With its normals. One column for each point is a head with fixed orientations."""
        fixed = self._ndim("lead_field") == 2 and self.file["lead_field"].shape[1] == n_points
        shape = ("channel", n_points) if fixed else ("channel", n_points, 3)
        check_size(len(self._required("lead_field", *shape)), n_points)
        field = self._finite("lead_field")
        normals = self._optional("normals", np.zeros((n_points, 3)))
        if not np.ptp(field, axis=0).any():
            raise InputError(f"{self.path}: `lead_field` is the same in every channel. Correct it.")
        if not (normals.any(axis=1) & np.isfinite(normals).all(axis=1)).all():
            if not fixed:
                return field, None
            normals = np.tile([0.0, 0.0, 1.0], (n_points, 1))
        normals = normals if self.is_ours else unit_vectors(normals)
        return field[..., None] * normals if fixed else field, normals

    def _grid(self) -> Grid:
        points = self._finite("grid_mm")
        distinct = len(points) > 1 and np.diff(points[np.lexsort(points.T)], axis=0).any(1).all()
        if not distinct or not 1 <= np.ptp(points, axis=0).max() < 1e3:
            raise InputError(f"{self.path}: `grid_mm` must hold distinct points, in millimetres.")
        facts = self._facts("grid_mm", points)
        pairs = self._neighbours(points, may_be_stale=self.is_ours and not facts)
        if not facts or pairs is None:
            grid = grid_of(points, pairs)
            kind = "surface" if grid.surface else "lattice"
            text = f"The grid is taken as a {kind}, of {grid.cell_mm3:.3g} mm³ a point."
            self._note(text, "info")
            return grid
        mesh = (self.file[n][()] if n in self.file else None for n in ("vertices", "triangles"))
        return Grid(points, pairs, float(facts["spacing_mm"]), bool(facts["surface"]), *mesh)

    def _neighbours(self, points: Array, may_be_stale: bool) -> Array | None:
        """may_be_stale: the points were edited, perhaps without a thought for these."""
        if "neighbours" not in self.file:
            return None
        given = self._finite("neighbours", "pair", 2)
        pairs = unique_pairs(given - (not self.is_ours and given.max(initial=0) == len(points)))
        fitting = (given % 1 == 0).all() and ((pairs >= 0) & (pairs < len(points))).all()
        if fitting and may_be_stale and len(pairs):
            lengths = np.linalg.norm(np.diff(points[pairs], axis=1), axis=2)
            fitting = np.median(lengths) < _LONGEST_EDGE * typical_spacing(points)
        if fitting:
            return pairs
        if not may_be_stale:
            raise InputError(f"{self.path}: `neighbours` must hold indices into `grid_mm`.")
        self._note("`neighbours` does not fit the other arrays, and was ignored.")
        return None

    def _cases(self, n_cases: int) -> pd.DataFrame:
        columns = {name: np.full(n_cases, value) for name, value in _UNKNOWN_CASE.items()}
        columns = {"region": columns["region"], "draw": np.arange(n_cases)} | columns
        further = {"head": np.zeros(n_cases, int), "correlation": np.full(n_cases, np.nan)}
        columns |= {name: v for name, v in further.items() if f"cases/{name}" in self.file}
        cases = pd.DataFrame({k: self._optional(f"cases/{k}", v) for k, v in columns.items()})
        return cases.assign(snr=cases["snr"].where(cases["snr"] > 0))

    def _times(self, n_samples: int) -> Array:
        times = self._finite("times_s", n_samples)
        if n_samples < 2 or (np.diff(times) <= 0).any():
            raise InputError(f"{self.path}: `times_s` must hold two or more rising times.")
        return times

    def _truth(
        self,
        prefix: str,
        points: Array,
        cell_mm3: float,
        n_cases: int,
        courses: Array | None,
        normals: Array | None = None,
    ) -> Truth:
        def maps(name: str, *leading: int) -> ByCase:
            if normals is not None and self._ndim(name) == len(leading) + 1:
                along = self._required(name, *leading, len(points))
                return ByCase(lambda case: along[case][..., None] * normals)
            return self._required(name, *leading, len(points), 3)

        patches = None if courses is None else maps(f"{prefix}patches", *courses.shape[:2])
        return Truth(points, cell_mm3, maps(f"{prefix}sources", n_cases), patches)

    def _other_truth(self, grid: Grid, n_cases: int, courses: Array | None) -> Truth | None:
        if "true_sources" not in self.file:
            return None
        points, cell_mm3 = self._finite("true_grid_mm", "point", 3), grid.cell_mm3
        if facts := self._facts("true_grid_mm", points):
            cell_mm3 = float(facts["cell_mm3"])
        elif len(points) > len(grid.points_mm):
            cell_mm3 *= (typical_spacing(points) / grid.spacing_mm) ** (2 if grid.surface else 3)
        if not facts:
            self._note(f"Each point of `true_grid_mm` is taken to stand for {cell_mm3:.3g} mm³.")
        return self._truth("true_", points, cell_mm3, n_cases, courses)

    def _paired(self, voltages: Array, baseline: Array | None) -> dict[int, Data]:
        if "crime/cases" not in self.file:
            return {}
        cases = self._required("crime/cases", "pair")[()]

        def like(name: str, array: Array) -> Array:
            return self._optional(f"crime/{name}", np.full((len(cases), *array.shape[1:]), np.nan))

        loud = like("voltages", voltages)
        quiet = None if baseline is None else like("baseline", baseline)
        if not np.isfinite(loud).all() or (quiet is not None and not np.isfinite(quiet).all()):
            return {}
        return {
            int(case): Data(loud[index], None if quiet is None else quiet[index])
            for index, case in enumerate(cases)
            if 0 <= case < len(voltages)
        }

    def _crime(self, simulation: Simulation) -> bool | None:
        """Only of data that we made, and that have changed in no more than their unit."""
        if not self.is_ours or simulation.true:
            return False if self.is_ours else None
        if "crime_signature" not in self.file.attrs:
            return _checksum(self.file) == self.file.attrs["checksum"] or None
        signatures = _signature(simulation), self.file.attrs["crime_signature"]
        return math.isclose(*signatures, rel_tol=1e-7) or None

    def _ndim(self, name: str) -> int:
        return getattr(self.file.get(name), "ndim", 0)

    def _required(self, name: str, *shape: int | str) -> h5py.Dataset:
        """A dataset of numbers. A word in `shape` stands for any length."""
        dataset = self.file.get(name)
        wanted = f"({', '.join(map(str, shape))})"
        if not isinstance(dataset, h5py.Dataset) or dataset.dtype.kind not in "fiu":
            raise InputError(f"{self.path} needs `{name}`, an array of numbers of shape {wanted}.")
        sizes = zip(shape, dataset.shape or (), strict=False)
        if dataset.ndim != len(shape) or any(n != m for n, m in sizes if isinstance(n, int)):
            raise InputError(
                f"{self.path}: `{name}` has shape {dataset.shape}, and to match the other arrays "
                f"it must have {wanted}."
            )
        return dataset

    def _finite(self, name: str, *shape: int | str) -> Array:
        values = (self._required(name, *shape) if shape else self.file[name])[()].astype(float)
        if not np.isfinite(values).all():
            raise InputError(f"{self.path}: `{name}` holds NaN or infinity. Correct it.")
        return values

    def _optional(self, name: str, default: Array) -> Array:
        """A description, if it still fits the arrays that it describes."""
        dataset = self.file.get(name)
        if dataset is None:
            return default
        text = default.dtype.kind == "U"
        if isinstance(dataset, h5py.Dataset) and dataset.shape == default.shape:
            if text and h5py.check_string_dtype(dataset.dtype):
                return dataset.asstr("utf-8", "replace")[()]
            if not text and dataset.dtype.kind in "fiub":
                return dataset[()].astype(default.dtype)
        self._note(f"`{name}` does not fit the other arrays, and was ignored.")
        return default

    def _facts(self, name: str, points: Array) -> dict[str, Any]:
        """A grid's attributes, unless its points have changed since they were written."""
        facts = dict(self.file[name].attrs)
        return facts if facts.get("checksum") == _digest([points]) else {}

    def _note(self, text: str, level: Literal["info", "changed"] = "changed") -> None:
        self.notes.append(Note(self.path.name, text, level))


def _open(path: Path) -> AbstractContextManager[h5py.File]:
    """A file made elsewhere need not say what it is."""
    with suppress(OSError):
        file = h5py.File(path)
        if not str(file.attrs.get("format")).startswith("eegbench"):
            return file
        file.close()
    return open_result(path, "simulation")


def _signature(simulation: Simulation) -> float:
    """A number that any change to the data moves, unless it is of unit, reference or order."""
    n_channels = len(simulation.lead_field)
    pair = simulation.lead_field, np.moveaxis(simulation.voltages, 1, 0)
    centred = ((array - array.mean(axis=0)).reshape(n_channels, -1) for array in pair)
    field, data = (rows @ rows.T for rows in centred)
    return float(np.sum(field * data) / (np.trace(field) * np.trace(data) or np.nan))


def _write_points(file: h5py.File, name: str, points_mm: Array, **facts: float) -> None:
    file[name] = points_mm
    file[name].attrs.update(facts, checksum=_digest([points_mm]))


def _write_maps(file: h5py.File, name: str, maps: ByCase, n_cases: int) -> None:
    shape = maps[0].shape
    dataset = file.create_dataset(name, (n_cases, *shape), float, chunks=(1, *shape), compression=1)
    for case in range(n_cases):
        dataset[case] = maps[case]


def _digest(arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.asarray(array, dtype="<f8").tobytes())
    return digest.hexdigest()


def _undamaged(path: Path) -> AbstractContextManager[None]:
    return refusing(f"{path} is damaged", "Write it again with `eegbench simulate`.", OSError)
