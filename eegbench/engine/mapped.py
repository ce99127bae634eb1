"""Large arrays pass between processes as files, which each one maps read-only and none copies."""

import math
import mmap
import os
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

import numpy as np

from eegbench.core.records import Array

Handle = TypeVar("Handle")

LARGE_ARGUMENT_BYTES = 256 << 10
# Higher, as the driver may keep many results, and each map holds a file open.
_LARGE_RESULT_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class ArrayFile:
    """Where an array lies, in C order.

    digest: the array's in cache keys, where it is known.
    """

    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]
    digest: bytes = b""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def open(self) -> Array:
        with self.path.open("rb") as file:
            return self.map(file)

    def map(self, file: BinaryIO) -> Array:
        pages = _Pages(file.fileno(), 0, access=mmap.ACCESS_READ)
        pages.file, pages.status = self, os.fstat(file.fileno())
        return np.ndarray(self.shape, self.dtype, pages, self.offset)

    def chunks(self, file: BinaryIO) -> Iterator[bytes]:
        """Its bytes, without the memory that reading them through a map would take."""
        file.seek(self.offset)
        for done in range(0, self.nbytes, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, self.nbytes - done))

    def temporary(self) -> "ArrayFile":
        """Remove the file once this record, and every map that it made, is gone."""
        weakref.finalize(self, _remove, self.path)
        return self


class _Pages(mmap.mmap):
    file: ArrayFile
    status: os.stat_result


def is_large_result(value: Any) -> bool:
    return getattr(value, "nbytes", 0) >= _LARGE_RESULT_BYTES


def write_array(array: Array, folder: Path, digest: bytes = b"") -> ArrayFile:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / secrets.token_hex(8)
    # In pieces, so that an array in another order is not copied whole.
    size = _CHUNK_BYTES // array.itemsize + 1
    with path.open("xb") as file:
        for piece in np.nditer(array, ["external_loop", "buffered"], order="C", buffersize=size):
            file.write(np.ascontiguousarray(piece).data)
    return ArrayFile(path, 0, array.dtype.str, array.shape, digest)


def file_behind(array: Any) -> ArrayFile | None:
    """Where a mapped array or a contiguous part of one lies, if that file is still in place."""
    if not isinstance(array, np.ndarray) or not array.flags.c_contiguous:
        return None
    if not isinstance(pages := (owner := owner_of(array)).base, _Pages):
        return None
    with suppress(OSError):  # The cache may have been cleared, or the call written anew.
        if os.path.samestat(pages.status, pages.file.path.stat()):
            offset = pages.file.offset + array.ctypes.data - owner.ctypes.data
            part = replace(pages.file, offset=offset, dtype=array.dtype.str, shape=array.shape)
            return part if part == pages.file else replace(part, digest=b"")
    return None


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    handle: Any = None


class Shared(Generic[Handle]):
    """Hands an array over once for all its calls, and drops the handle when the array is gone."""

    def __init__(self, hand_over: Callable[[Array], Handle]) -> None:
        self._hand_over = hand_over
        self._lock = threading.Lock()
        self._entries: weakref.WeakValueDictionary[bytes, _Entry] = weakref.WeakValueDictionary()
        self._holders: dict[tuple[int, bytes], tuple[_Entry, weakref.ref[Array]]] = {}

    def __call__(self, digest: bytes, array: Array) -> Handle:
        holder = id(owner := owner_of(array)), digest
        forget = weakref.ref(owner, lambda _: self._holders.pop(holder, None))
        with self._lock:
            entry = self._entries.setdefault(digest, _Entry())
            self._holders[holder] = entry, forget
        with entry.lock:
            if entry.handle is None:
                entry.handle = self._hand_over(array)
        return entry.handle


def owner_of(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a mapped file. It goes with its folder.
        path.unlink()
