"""The `simulate` experiment, with which `invert` also begins."""

from pathlib import Path

import pandas as pd

from eegbench.core.checksums import checksums
from eegbench.core.tables import write_csv
from eegbench.electrodes.montages import is_montage_name
from eegbench.engine.run import Run
from eegbench.experiments.localise.cases import simulate_cases
from eegbench.experiments.localise.config import SimulateConfig
from eegbench.experiments.localise.files import open_simulation, write_simulation
from eegbench.experiments.localise.simulation import Simulation
from eegbench.experiments.provenance import Provenance
from eegbench.inverse.measures.maps import describe_truths

_AT_ONCE = 100


def run(config: SimulateConfig, run: Run, folder: Path) -> Provenance:
    """Write simulation.h5 and cases.csv."""
    provenance = write_simulated(config, folder)
    with open_simulation(folder / "simulation.h5") as stored:
        write_csv(described(stored), folder / "cases.csv")
    return provenance


def write_simulated(config: SimulateConfig, folder: Path) -> Provenance:
    simulation = simulate_cases(config, config.seed)
    write_simulation(simulation, folder / "simulation.h5")
    inputs = [head.file for head in (config.head, config.mismatch.head) if head and head.file]
    if config.montage and not is_montage_name(config.montage):
        inputs.append(Path(config.montage))
    return Provenance(list(simulation.notes), checksums(inputs) | simulation.inputs)


def described(simulation: Simulation) -> pd.DataFrame:
    """Describe each case. Position, depth and chance level come from the true sources as stored."""
    rows = []
    for start in range(0, len(simulation), _AT_ONCE):
        truths = [
            simulation.truth(case) for case in simulation.cases.index[start : start + _AT_ONCE]
        ]
        rows += describe_truths(simulation.grid.points_mm, truths)["rows"].tolist()
    columns = ["peaks", "x_mm", "y_mm", "z_mm", "depth_mm", "chance_error_mm", "chance_en"]
    cases = simulation.cases.assign(channels=simulation.used_channels.sum(axis=1))
    cases = cases.join(pd.DataFrame(rows, columns=columns).astype({"peaks": int}))
    return cases.reset_index(names="case")
