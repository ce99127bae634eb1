"""What one cached and isolated call gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eegbench.core.status import FAILED, Status

Values = dict[str, Any]

_SCALARS = (bool, int, float, str)


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a call ended.

    values: what its function returned; empty unless the status is `ok`. Large arrays are
        read-only memory maps.
    message: the reason for any other status, on one line.
    log: what the call wrote to standard output and error, with the traceback if it failed.
    """

    label: str
    status: Status
    values: Values = field(default_factory=dict)
    message: str = ""
    log: str = ""
    cached: bool = False

    @property
    def failed(self) -> bool:
        return self.status in FAILED


def plain_values(result: Any) -> Values:
    """Python scalars and C-ordered arrays by name, so that fresh and cached values are alike."""
    if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
        raise TypeError(f"A call must return a dict by name, not {type(result).__name__}.")
    return {str(name): _plain(name, value) for name, value in result.items()}


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in _SCALARS:
        return value
    array = np.asarray(value, order="C")
    if array.dtype.kind not in "biufcU":
        raise TypeError(f"{name!r} is a {type(value).__name__}, not an array, number or string.")
    return array
