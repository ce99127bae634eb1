"""Errors that name a lack of memory or disk space as the cause.

Importing this loads no numerical library, since loading one is often what fails.
"""

import ctypes
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eegbench.core.errors import InputError, RunError
from eegbench.core.folders import kernel_folder

RESUMING = "then run the command again: it resumes from what is cached."

# Under less, the libraries do not load, and some of them then hang or abort with no exception.
_LEAST_ADDRESS_BYTES = 700_000_000
_M_ARENA_MAX = -8
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FULL_BELOW_BYTES = 1 << 20


@contextmanager
def shortages_named() -> Iterator[None]:
    """Around a whole command: turn a `RunError` or a lack of memory into an `InputError`."""
    try:
        prepare_for_cap()
        yield
    except RunError as error:
        raise InputError(str(error)) from None
    except Exception as error:
        if lacked_memory(error):
            raise InputError(str(too_little_memory())) from None
        raise


def memory_cap() -> int | None:
    """The bytes of address space that `ulimit -v` leaves each process."""
    if sys.platform == "win32":
        return None
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else cap


def prepare_for_cap() -> None:
    if (cap := memory_cap()) is None:
        return
    if cap < _LEAST_ADDRESS_BYTES:
        raise too_little_memory()
    # Each thread reserves tens of megabytes that it never uses, in glibc and in BLAS.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with suppress(AttributeError):
        ctypes.pythonapi.mallopt(_M_ARENA_MAX, 1)
    import numpy as np
    from scipy.linalg import blas

    # Each BLAS takes its buffer now: one that finds no room for it later tries for ever.
    square = np.ones((256, 256))
    blas.dgemm(1.0, square @ square, square)


def lacked_memory(error: BaseException) -> bool:
    """Also if a reader has since blamed its file."""
    return any(
        isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM
        for cause in _causes(error)
    )


def too_little_memory() -> RunError:
    if (cap := memory_cap()) is None:
        return RunError(f"There is too little memory. Free some or lower --jobs, {RESUMING}")
    return RunError(
        f"There is too little memory: each process may use {cap / 1e6:,.0f} MB (ulimit -v). "
        f"Raise that limit, {RESUMING}"
    )


def lack_of_room(error: BaseException) -> str:
    """The system's words for it, if a full disk led to `error`. HDF5 gives only the words."""
    for cause in _causes(error):
        for number in _NO_ROOM:
            if getattr(cause, "errno", None) == number or os.strerror(number) in str(cause):
                return os.strerror(number)
    return ""


def is_full(folder: Path) -> bool:
    return folder.is_dir() and shutil.disk_usage(folder).free < _FULL_BELOW_BYTES


def full_scratch_folder(reason: str) -> RunError | None:
    """The error for whichever is full, of the two folders that libraries write to."""
    if is_full(Path(tempfile.gettempdir())):
        return full_temporary_folder(reason)
    return full_cache(kernel_folder(), reason) if is_full(kernel_folder()) else None


def full_cache(folder: Path, reason: str | None) -> RunError:
    return RunError(
        f"Cannot write to the cache in {folder}: {reason}. Make room there or set EEGBENCH_CACHE "
        f"to another folder, {RESUMING}"
    )


def full_temporary_folder(reason: str | None) -> RunError:
    # Not `gettempdir`, which passes over a full folder and may find none.
    folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
    return RunError(
        f"Cannot write to the temporary folder {folder}: {reason}. Make room there or set TMPDIR "
        f"to another folder, {RESUMING}"
    )


@contextmanager
def writing_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise full_temporary_folder(error.strerror) from None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """It and those that it was raised over, even by `from None`."""
    while error is not None:
        yield error
        error = error.__context__
