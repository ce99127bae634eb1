"""A cell as it travels to a worker, which needs none of the driver's files, and its reply."""

import inspect
import io
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import cloudpickle

from eegbench.core.parameters import parameter_types
from eegbench.core.records import Array
from eegbench.core.registry import Method
from eegbench.core.status import Status
from eegbench.engine.cells import Values
from eegbench.engine.shipped import Shipment
from eegbench.engine.sources import is_first_party

if TYPE_CHECKING:
    from eegbench.engine.keys import Fingerprint

Arrays = dict[bytes, Array]

_MEMOISED: Any = type(lru_cache(print))


@dataclass(frozen=True, eq=False)
class Job:
    """call: the pickled function and arguments, whose arrays travel apart, by digest.
    modules: those of eegbench that it names, for a new worker to import while it waits.
    timeout: seconds, or infinity.
    memory_bytes: the expected peak, or 0 if it is not known.
    """

    call: bytes
    shipment: Shipment
    modules: tuple[str, ...]
    timeout: float
    memory_bytes: int


@dataclass(frozen=True, eq=False)
class Reply:
    """mismatch, doubt: why the result may not be the one that its key stands for; see `Check`."""

    status: Status
    values: Values = field(default_factory=dict)
    message: str = ""
    log: str = ""
    mismatch: str = ""
    doubt: str = ""


def pack(
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    fingerprint: "Fingerprint",
    timeout: float,
    memory_bytes: int,
) -> Job:
    pickler = _Pickler(call := io.BytesIO(), fingerprint.arrays)
    pickler.dump((function, dict(arguments)))
    modules = tuple(sorted(filter(is_first_party, pickler.modules)))
    return Job(call.getvalue(), fingerprint.shipment, modules, timeout, memory_bytes)


def unpack(job: Job, arrays: Arrays) -> tuple[Any, dict[str, Any]]:
    """The function and its arguments."""
    return _Unpickler(io.BytesIO(job.call), arrays).load()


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
    def __init__(self, file: io.BytesIO, arrays: dict[int, tuple[bytes, Array]]) -> None:
        super().__init__(file)
        self._arrays = arrays
        self.modules: set[str] = set()

    def persistent_id(self, value: Any) -> bytes | None:
        return self._arrays[id(value)][0] if id(value) in self._arrays else None

    def reducer_override(self, value: Any) -> Any:
        if inspect.isfunction(value):
            self.modules.add(str(value.__module__))
        if isinstance(value, Method) and inspect.isfunction(value.function):
            # A notebook's function travels without the names that its quoted annotations use.
            value.function.__annotations__ = parameter_types(value.function)
        if isinstance(value, _MEMOISED) and value.__module__ == "__main__":
            return _memoise, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _memoise(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
