"""A call as it travels to a worker, which needs none of the driver's files, and its outcome."""

import ctypes
import inspect
import io
import pickle
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np

from eegbench.core.parameters import parameter_types
from eegbench.core.records import Array
from eegbench.core.registry import Method
from eegbench.core.status import FAILED, Status
from eegbench.engine.user_code import SourceFile

Arrays = dict[bytes, Array]
Values = dict[str, Any]

# The modules that came from `--plugin`. Each run reads them anew, so they hold just their text.
plugin_modules: set[str] = set()

_SCALARS = (bool, int, float, str)
_MEMOISED: Any = type(lru_cache(print))
_registering = threading.Lock()


@dataclass(frozen=True, eq=False)
class Job:
    """call: the pickled function and arguments, whose arrays travel apart, by digest.
    sources: the user's modules that it needs.
    has_user_code: whether any of its code is not eegbench's.
    installation: the driver's, which the worker's must equal.
    timeout: seconds, or infinity.
    memory_bytes: the expected peak, or 0 if it is not known.
    """

    label: str
    call: bytes
    sources: dict[str, SourceFile]
    has_user_code: bool
    installation: dict[str, str]
    timeout: float
    memory_bytes: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a call ended.

    values: what its function returned; empty unless the status is `ok`. Large arrays are
        read-only memory maps.
    message: the reason for any other status, on one line.
    log: what the call wrote to standard output and error, with the traceback if it failed.
    mismatch: how the worker's installation differs from the driver's, if it does.
    """

    label: str
    status: Status
    values: Values = field(default_factory=dict)
    message: str = ""
    log: str = ""
    cached: bool = False
    mismatch: str = ""

    @property
    def failed(self) -> bool:
        return self.status in FAILED


def pickled(value: Any, arrays: Mapping[int, tuple[bytes, Array]], modules: Iterable[str]) -> bytes:
    """`value` without its `arrays`.

    Of the user's `modules`, a single file that a notebook has imported is pickled by value, since
    the notebook may have changed its variables. If it cannot be, the worker imports it.
    """
    imported = [sys.modules.get(name) for name in modules if name not in plugin_modules]
    if by_value := [module for module in imported if module and not module.__package__]:
        with _registering, ExitStack() as registered, suppress(Exception):
            for module in by_value:
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return pickled(value, arrays, ())
    _Pickler(file := io.BytesIO(), arrays).dump(value)
    return file.getvalue()


def unpack(job: Job, arrays: Arrays) -> tuple[Any, dict[str, Any]]:
    """The function and its arguments."""
    return _Unpickler(io.BytesIO(job.call), arrays).load()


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


def describe(error: BaseException) -> str:
    """An unexpected exception, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")[:1000]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, arrays: Arrays) -> None:
        super().__init__(file)
        self._arrays = arrays

    def persistent_load(self, digest: bytes) -> Array:
        return self._arrays[digest].view()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, arrays: Mapping[int, tuple[bytes, Array]]) -> None:
        super().__init__(file)
        self._arrays = arrays

    def persistent_id(self, value: Any) -> bytes | None:
        return self._arrays[id(value)][0] if id(value) in self._arrays else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Method) and inspect.isfunction(value.function) and not value.built_in:
            # A notebook's function travels without the names that its quoted annotations use.
            value.function.__annotations__ = parameter_types(value.function)
        if isinstance(value, ctypes.CDLL):  # cloudpickle would write what it cannot read.
            raise pickle.PicklingError("cannot pickle a C library")
        if isinstance(value, _MEMOISED) and value.__module__ == "__main__":
            return _memoise, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _memoise(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
