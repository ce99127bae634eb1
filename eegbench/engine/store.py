"""The cache: one immutable HDF5 file a cell, which appears whole or not at all.

A file holds a seal, the HDF5 image, and then any large arrays as they lie in memory, to be mapped.
The image's dataset `contents` is JSON that holds the scalars and says where each array lies, so
reading needs no HDF5 library, which would take several times as long as all the rest.
"""

import errno
import hashlib
import io
import json
import logging
import math
import os
import re
import secrets
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.folders import cache_folder
from eegbench.core.records import Array
from eegbench.engine.cells import Values, plain_values
from eegbench.engine.digests import array_digest
from eegbench.engine.keys import Keys
from eegbench.engine.mapped import ArrayFile, file_behind, is_large_result
from eegbench.engine.shortages import RESUMING, Shortage

logger = logging.getLogger(__name__)

_FORMAT = "eegbench cell 2"
# HDF5 skips a first block of this size. Ours holds the key and a checksum.
_SEAL_BYTES = 512
_CELL = re.compile(r"[0-9a-f]{64}\.h5")
_PARTIAL = re.compile(r"[0-9a-f]{64}\.[0-9a-f]{16}\.part")
_ATTEMPTS = 5
_ALIGNMENT = 64


# Called before `cached` computes. An open run starts its workers then, as it will soon need them.
on_miss: list[Callable[[], None]] = []
# This process computes one thing at a time. Threads would gain little, matplotlib's settings are
# shared by all, and two that import parts of one library can meet each other's unfinished modules.
computing_here = threading.RLock()


class _Encoded(NamedTuple):
    """contents: where in the image the dataset of that name lies."""

    image: bytes
    contents: slice
    tail: list[Array]


class Store:
    """The cells in the cache folder. Any number of threads and runs may share it."""

    def __init__(self) -> None:
        self.folder = cache_folder()
        self._cells = self.folder / "cells"
        self._partial = self._cells / "partial"

    def path(self, key: str) -> Path:
        return self._cells / key[:2] / f"{key}.h5"

    def read(self, key: str, label: str) -> tuple[Values, str] | None:
        """A cell's values and log, or None for a miss."""
        try:
            with self.path(key).open("rb") as file:
                return _load(file, self.path(key), key)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) in (errno.ENOMEM, errno.EMFILE):
                raise
        logger.warning("The cached result of %s is damaged; computing it again.", label)
        return None

    def write(self, key: str, values: Values, log: str = "") -> None:
        encoded = _encode(values, log)
        for remaining in reversed(range(_ATTEMPTS)):
            try:
                return self._place(key, encoded)
            except OSError as error:
                # Another run may have swept or cleared the cache under us.
                if not (remaining and isinstance(error, FileNotFoundError)):
                    raise Shortage(
                        f"Cannot write to the cache in {self.folder}: {error.strerror}. Make room "
                        f"there or set EEGBENCH_CACHE to another folder, {RESUMING}"
                    ) from None
        return None

    def sweep(self) -> None:
        """Remove what killed runs left half written. A live writer just writes again."""
        for path in self._partial.glob("*.part"):
            if _PARTIAL.fullmatch(path.name):
                with suppress(OSError):
                    path.unlink()

    def files(self) -> Iterator[tuple[Path, int]]:
        """Each cell's file and its size."""
        for path in self._cells.glob("??/*.h5"):
            if _CELL.fullmatch(path.name) and path == self.path(path.stem):
                with suppress(FileNotFoundError):
                    yield path, path.stat().st_size

    def clear(self) -> None:
        self.sweep()
        paths = [path for path, _ in self.files()]
        for path in paths:
            path.unlink(missing_ok=True)
        for folder in (*{path.parent for path in paths}, self._partial, self._cells):
            with suppress(OSError):  # It holds someone else's files.
                folder.rmdir()

    def _place(self, key: str, encoded: _Encoded) -> None:
        partial = self._partial / f"{key}.{secrets.token_hex(8)}.part"
        for folder in (self._partial, self.path(key).parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(_seal(key, encoded.image, encoded.contents))
                file.write(encoded.image)
                for array in encoded.tail:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    file.writelines(_chunks(array))
            partial.replace(self.path(key))
        finally:
            partial.unlink(missing_ok=True)


def cached(
    function: Callable[..., Mapping[str, Any]], keys: Keys | None = None, /, **arguments: Any
) -> Values:
    """`function(**arguments)` from the cache, or else computed in this process. See `Run`."""
    from threadpoolctl import threadpool_limits

    store = Store()
    fingerprint = (keys or Keys()).fingerprint(function, arguments)
    if not fingerprint.doubt and (found := store.read(fingerprint.key, function.__name__)):
        return found[0]
    for notify in list(on_miss):
        notify()
    with computing_here, threadpool_limits(1):
        values = plain_values(function(**arguments))
    if fingerprint.holds_here():
        store.write(fingerprint.key, values)
        # As maps, large arrays take no memory of their own and reach a worker without a copy.
        if any(map(is_large_result, values.values())):
            return (store.read(fingerprint.key, function.__name__) or (values, ""))[0]
    return values


def cache_info() -> tuple[Path, int, int]:
    """The cache's folder, its number of cells and their bytes."""
    store = Store()
    sizes = [size for _, size in store.files()]
    return store.folder, len(sizes), sum(sizes)


def clear_cache() -> None:
    """Remove every cell, and nothing else that the folder holds."""
    store = Store()
    try:
        store.clear()
    except OSError as error:
        raise InputError(
            f"Cannot remove {error.filename}: {error.strerror}. Check its permissions."
        ) from None


def _seal(key: str, image: bytes, index: slice) -> bytes:
    layout = f"{index.start} {index.stop} {len(image)}"
    (checksum := hashlib.sha256(layout.encode())).update(image)
    text = f"{_FORMAT}\nkey {key}\nsha256 {checksum.hexdigest()}\nlayout {layout}\n"
    return text.encode().ljust(_SEAL_BYTES)


def _chunks(array: Array) -> Iterator[bytes | memoryview]:
    if mapped := file_behind(array):
        with mapped.path.open("rb") as file:
            yield from mapped.chunks(file)
    else:
        yield array.data


def _crc(chunks: Iterable[bytes | memoryview]) -> int:
    crc = 0
    for chunk in chunks:
        crc = zlib.crc32(chunk, crc)
    return crc


def _encode(values: Values, log: str) -> _Encoded:
    import h5py

    # Before HDF5 is opened, as its lock holds up every other thread.
    entries = {name: _listing(value) for name, value in values.items()}
    tail = [values[name] for name, entry in entries.items() if "crc" in entry]
    with h5py.File(image := io.BytesIO(), "w", libver=("v110", "v110")) as hdf5:
        for name, entry in entries.items():
            if "offset" in entry:
                dataset = hdf5.create_dataset(f"values/_{quote(name, safe='')}", data=values[name])
                entry["offset"] = dataset.id.get_offset() or 0
        index = json.dumps({"values": entries, "log": log}).encode()
        start = hdf5.create_dataset("contents", data=np.bytes_(index)).id.get_offset()
    return _Encoded(image.getvalue(), slice(start, start + len(index)), tail)


def _listing(value: Any) -> dict[str, Any]:
    if not isinstance(value, np.ndarray):
        return {"value": value}
    layout = {"dtype": value.dtype.str, "shape": value.shape}
    if is_large_result(value):
        known = (mapped := file_behind(value)) and mapped.digest
        return layout | {
            "crc": _crc(_chunks(value)),
            "digest": (known or array_digest(value)).hex(),
        }
    return layout | ({"text": value.ravel().tolist()} if value.dtype.kind == "U" else {"offset": 0})


def _load(file: BinaryIO, path: Path, key: str) -> tuple[Values, str]:
    """Raises `ValueError` unless the whole file is as it was written."""
    size = os.fstat(file.fileno()).st_size
    seal = file.read(_SEAL_BYTES)
    start, stop, length = map(int, seal.rpartition(b"layout")[2].split())
    image = file.read(min(length, size))
    if seal != _seal(key, image, slice(start, stop)):
        raise ValueError
    contents = json.loads(image[start:stop])
    values, end = {}, file.tell()
    for name, entry in contents["values"].items():
        dtype, shape = entry.get("dtype"), tuple(entry.get("shape", ()))
        if "offset" in entry:
            flat = np.frombuffer(image, dtype, math.prod(shape), entry["offset"])
            values[name] = flat.reshape(shape).copy()
        elif "text" in entry:
            values[name] = np.array(entry["text"], dtype).reshape(shape)
        elif "crc" in entry:
            digest = bytes.fromhex(entry["digest"])
            array = ArrayFile(path, end + -end % _ALIGNMENT, dtype, shape, digest)
            if (end := array.offset + array.nbytes) > size or _crc(array.chunks(file)) != entry[
                "crc"
            ]:
                raise ValueError
            values[name] = array.map(file)
        else:
            values[name] = entry["value"]
    if end != size:
        raise ValueError
    return values, contents["log"]
