"""Six seizures of two patients, with the regions that surgery removed (Sun et al., 2024)."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from eegbench.core.arrays import read_arrays
from eegbench.core.checksums import checksums
from eegbench.core.errors import InputError
from eegbench.core.folders import data_folder
from eegbench.core.records import Array
from eegbench.experiments.known.cases import KnownCase, TrueRegion
from eegbench.experiments.known.config import KnownConfig
from eegbench.heads.grid import grid_of, mesh_edges
from eegbench.inverse.sensors import Sensors, sensors_of

CITATION = (
    "Sun, R., Sohrabpour, A., Joseph, B., Worrell, G. and He, B. (2024). Seizure sources can be "
    "imaged from scalp EEG by means of biophysically constrained deep neural networks. Advanced "
    "Science, doi:10.1002/advs.202405246."
)
_PATIENTS = ("P2", "P3")
_SFREQ = 500.0
_HEAD_FILES = ("leadfield_75_20k", "fs_cortex_20k", "fs_cortex_20k_region_mapping")


def seizure_cases(config: KnownConfig) -> list[Callable[[], KnownCase]]:
    folder = data_folder() / "deepsif"
    files = [folder / "anatomy" / f"{name}.mat" for name in _HEAD_FILES]
    if not all(path.is_file() for path in files):
        raise InputError(f"{folder} lacks the seizures. Run `eegbench fetch`.")
    arrays = {name: array for path in files for name, array in read_arrays(path).items()}
    sensors = _sensors(arrays["fwd"], arrays["pos"], arrays["tri"] - 1, arrays["rm"].astype(int))
    model_error = config.model_error_for(len(arrays["fwd"]))
    return [
        partial(_case, folder / "ictal" / "examples" / patient, number, sensors, model_error, files)
        for patient in _PATIENTS
        for number in (1, 2, 3)
    ]


def _sensors(gain: Array, vertices_mm: Array, triangles: Array, region: Array) -> Sensors:
    """The authors' lead field has a column for each of 994 regions, which lie at their centres."""
    sums = np.column_stack([np.bincount(region, axis) for axis in vertices_mm.T])
    centres = sums / np.bincount(region)[:, None]
    return sensors_of(gain, grid_of(centres, mesh_edges(region[triangles])))


def _case(
    patient: Path, number: int, sensors: Sensors, model_error: float, head_files: list[Path]
) -> KnownCase:
    """A second of the seizure, in arbitrary units. With no baseline, noise is unknown."""
    samples = patient / "sz_data" / f"data{number}.mat"
    resection = patient / "anatomy" / "projected_resection_to_fs_cortex.mat"
    voltages, grid = read_arrays(samples)["data"].T, sensors.grid
    removed = np.isin(np.arange(len(grid.points_mm)), read_arrays(resection)["resection_region"])
    allowing, variance = sensors.allowing_for(voltages, None, model_error)
    problem = allowing.problem(voltages, variance, np.arange(voltages.shape[1]) / _SFREQ)
    name, inputs = f"{patient.name}-seizure-{number}", checksums([samples, resection, *head_files])
    truth = TrueRegion(grid.points_mm, 1.0 * removed, grid.cell_mm3)
    return KnownCase(name, patient.name, problem, problem, truth, on_template=True, inputs=inputs)
