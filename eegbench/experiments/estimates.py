"""estimates.h5: each method's sources, case by case. A recording's response is one case.

<label>                  attributes `standardised` and `oracle`
<label>/sources          (case, point, 3); NaN where a fit failed, absent if all did
<label>/weights          (case, term), of penalised methods, padded with NaN
<label>/<name>           whatever else a method has, such as a recording's `t2`
<name>                   what all methods share, such as a recording's `grid_mm`
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eegbench.core.hdf5 import create_result, open_result
from eegbench.core.records import Array

_NAME = "estimates.h5"
_NAN: dict[str, Any] = {"dtype": float, "fillvalue": np.nan}


@dataclass(frozen=True)
class Estimates:
    """Writes cases in any order, and reads one at a time. Whatever was not stored is None."""

    _file: h5py.File
    _n_cases: int = 0

    def add_method(self, label: str, *, standardised: bool, oracle: bool = False) -> None:
        """Call this before `write`, in the order in which methods are to be listed."""
        self._file.create_group(label).attrs.update(oracle=oracle, standardised=standardised)

    def add_array(self, name: str, values: Array) -> None:
        """`name` for what all methods share, or `<label>/name`."""
        self._file.create_dataset(name, data=values, compression=_packing(values))

    def write(self, label: str, case: int, sources: Array, weights: Array) -> None:
        """sources: (point, 3). weights: (term,), which may be empty."""
        group = self._file[label]
        if "sources" not in group:
            storage = {"chunks": (1, *sources.shape), "compression": _packing(sources)}
            group.create_dataset("sources", (self._n_cases, *sources.shape), **storage, **_NAN)
        group["sources"][case] = sources
        if len(weights):
            if (stored := group.get("weights")) is None:
                shape, most = (self._n_cases, 1), (self._n_cases, None)
                stored = group.create_dataset("weights", shape, maxshape=most, **_NAN)
            stored.resize(max(len(weights), stored.shape[1]), axis=1)
            stored[case, : len(weights)] = weights

    @property
    def labels(self) -> list[str]:
        return [name for name, entry in self._file.items() if "standardised" in entry.attrs]

    def standardised(self, label: str) -> bool:
        return bool(self._file[label].attrs["standardised"])

    def array(self, name: str) -> Array | None:
        return self._file[name][()] if name in self._file else None

    def sources(self, label: str, case: int = 0) -> Array | None:
        """(point, 3)."""
        if (stored := self._file.get(f"{label}/sources")) is None:
            return None
        sources = stored[case]
        return sources if np.isfinite(sources).all() else None

    def weights(self, label: str, case: int = 0) -> Array:
        """(term,), empty for a method without penalty terms."""
        stored = self._file.get(f"{label}/weights")
        weights = np.empty(0) if stored is None else stored[case]
        return weights[~np.isnan(weights)]


def _packing(values: Array) -> int | None:
    """Compressing a dense map takes time and saves nothing."""
    return 1 if np.count_nonzero(values) < values.size / 2 else None


@contextmanager
def create_estimates(folder: Path, n_cases: int, units: str) -> Iterator[Estimates]:
    with create_result(folder / _NAME, "estimates", units) as file:
        yield Estimates(file, n_cases)


@contextmanager
def open_estimates(folder: Path) -> Iterator[Estimates]:
    with open_result(folder / _NAME, "estimates") as file:
        yield Estimates(file)
