"""Simulated cases: what the methods get, and what they are scored against."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pandas as pd

from eegbench.core.records import Array, Note, Problem
from eegbench.electrodes.caps import Cap, unit_vectors
from eegbench.experiments.localise.fits import Measurement, Space
from eegbench.heads.arrays import guessed_electrodes
from eegbench.heads.grid import Grid
from eegbench.heads.head import Head, gain_matrix
from eegbench.inverse.sensors import Sensors, sensors_of
from eegbench.inverse.source_maps import SourceMap, TrueCourses, source_map


@dataclass(frozen=True, eq=False)
class ByCase:
    """An array whose cases are made or read one at a time: a sweep's would fill the memory."""

    make: Callable[[int], Array]

    def __getitem__(self, case: int) -> Array:
        return self.make(case)


@dataclass(frozen=True, eq=False)
class Truth:
    """Sources on points of their own, each of which stands for `cell_mm3` of tissue."""

    points_mm: Array
    cell_mm3: float
    sources: ByCase
    patches: ByCase | None = None


@dataclass(frozen=True, eq=False)
class Data:
    """Of one case. voltages: (channel,) or (channel, time). baseline: (channel, time)."""

    voltages: Array
    baseline: Array | None = None


@dataclass(frozen=True, eq=False)
class Simulation:
    """The content of a simulation.h5.

    lead_field: (channel, point, 3), the one that the methods get. normals, loose: as in `Head`.
    sources: (case, point, 3) on `grid`, and the truth unless there is `true`. With time they are
        each component's RMS, and `patches` (case, source, point, 3) times `courses` (case, source,
        time) are the currents.
    voltages, baseline: by case, as in `Data`. used_channels: (case, channel), what methods see.
    cases: a row per case: `region draw factor level snr noise extent_mm n_sources`. Cases with
        one `draw` share their random numbers, so they are not independent.
    covariances: of the noise (channel, channel), by its name.
    paired: by case, for some: the data if `sources` and `lead_field` had made them.
    inverse_crime: whether `lead_field` made the data; None for a file made elsewhere.
    n_trials: of a rhythm, as in `Measurement`; otherwise 0. Its `times_s` only count the columns.
    design: the settings that made the cases, as JSON. inputs: checksums of noise recordings.
    """

    grid: Grid
    channels: tuple[str, ...]
    lead_field: Array
    sources: ByCase
    voltages: Array
    used_channels: Array
    cases: pd.DataFrame
    true: Truth | None = None
    normals: Array | None = None
    loose: float = 0.0
    on_template: bool = True
    electrodes_mm: Array | None = None
    covariances: dict[str, Array] = field(default_factory=dict)
    paired: dict[int, Data] = field(default_factory=dict)
    times_s: Array | None = None
    baseline: Array | None = None
    patches: ByCase | None = None
    courses: Array | None = None
    inverse_crime: bool | None = None
    design: str = ""
    n_trials: int = 0
    notes: tuple[Note, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)
    _latest: dict[bytes, Sensors] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.voltages)

    @property
    def space(self) -> Space:
        return Space(self.grid, self.normals, self.loose)

    @property
    def head(self) -> Head:
        """The methods' head. A file without electrodes gets rough ones."""
        electrodes = self.electrodes_mm
        if electrodes is None:
            electrodes = guessed_electrodes(self.lead_field, self.grid)
        cap = self._cap(electrodes, np.ones(len(electrodes), dtype=bool))
        return Head(self.grid, cap, self.lead_field, self.normals, self.on_template, (), self.loose)

    def measurement(self, case: int, *, crime: bool = False, whiten: bool = False) -> Measurement:
        """Without a baseline, the noise variance follows from the SNR and the voltages' own power.

        So it follows their unit, and tells nothing of the noise that was drawn.
        """
        used, colour = self.used_channels[case], self.cases["noise"].iat[case]
        own = Data(self.voltages[case], None if self.baseline is None else self.baseline[case])
        data = self.paired[case] if crime else own
        voltages = data.voltages[used]
        variance = voltages.var(axis=0, ddof=1).mean() / (1 + self.cases["snr"].iat[case] ** 2)
        known = whiten and data.baseline is None and colour != "white"
        return Measurement(
            self._sensors(used),
            voltages,
            float(variance) if np.isfinite(variance) and data.baseline is None else None,
            whiten,
            self.covariances[colour][np.ix_(used, used)] if known else None,
            None if data.baseline is None else data.baseline[used],
            self.times_s,
            self.n_trials,
        )

    def problem(self, case: int, *, whiten: bool = False, model_error: float = 0.0) -> Problem:
        """A method's input, with the reference projected out."""
        return self.measurement(case, whiten=whiten).problem(model_error)

    def truth(self, case: int, *, crime: bool = False) -> SourceMap:
        true = self._truth(crime)
        return source_map(true.points_mm, true.sources[case], true.cell_mm3)

    def true_courses(self, case: int, *, crime: bool = False) -> TrueCourses | None:
        if (true := self._truth(crime)).patches is None or self.courses is None:
            return None
        patches = true.patches[case]
        present = patches.any(axis=(1, 2))
        return TrueCourses(
            true.points_mm, true.cell_mm3, patches[present], self.courses[case][present]
        )

    def map_of(self, sources: Array) -> SourceMap:
        """Currents (point, 3) on `grid`, or a method's sources, as measures take them."""
        return source_map(self.grid.points_mm, self.space.vectors(sources), self.grid.cell_mm3)

    def _truth(self, crime: bool) -> Truth:
        on_grid = Truth(self.grid.points_mm, self.grid.cell_mm3, self.sources, self.patches)
        return on_grid if crime or self.true is None else self.true

    def _sensors(self, used: Array) -> Sensors:
        if (sensors := self._latest.get(used.tobytes())) is None:
            self._latest.clear()  # Cases come cap by cap, and gains are large.
            gain = gain_matrix(self.lead_field[used], self.normals, self.loose)
            cap = None if self.electrodes_mm is None else self._cap(self.electrodes_mm, used)
            sensors = self._latest[used.tobytes()] = sensors_of(gain, self.grid, cap=cap)
        return sensors

    def _cap(self, electrodes_mm: Array, used: Array) -> Cap:
        names, positions = tuple(compress(self.channels, used)), electrodes_mm[used]
        return Cap(names, positions, unit_vectors(positions - self.grid.points_mm.mean(axis=0)))
