"""Result files that state what they are: kind, format version and units."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import h5py

from eegbench.core.errors import InputError, refusing

Kind = Literal["simulation", "estimates", "decompositions"]
FORMAT_VERSIONS: dict[Kind, int] = {"simulation": 1, "estimates": 1, "decompositions": 1}
_IN_ORDER = h5py.h5p.CRT_ORDER_TRACKED | h5py.h5p.CRT_ORDER_INDEXED


def create_file(path: Path, *, checksummed: bool = False) -> h5py.File:
    """Open a new HDF5 file for writing, such that a full disk raises an ordinary error.

    checksummed: whether its structure has checksums, which readers before HDF5 1.10 do not know.
    """
    # Unbuffered: HDF5 would flush in a destructor, where a full disk ends in a segfault.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0.0)
    oldest = h5py.h5f.LIBVER_V110 if checksummed else h5py.h5f.LIBVER_EARLIEST
    access.set_libver_bounds(oldest, h5py.h5f.LIBVER_LATEST)
    access.set_alignment(1 << 20, 64)  # For arrays that are mapped into memory.
    access.set_file_locking(False, True)  # Nobody reads it yet, and some disks have no locks.
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_link_creation_order(_IN_ORDER)
    creation.set_attr_creation_order(_IN_ORDER)
    creation.set_obj_track_times(False)
    return h5py.File(h5py.h5f.create(bytes(path), h5py.h5f.ACC_TRUNC, fapl=access, fcpl=creation))


def create_result(path: Path, kind: Kind, units: str) -> h5py.File:
    """Open a new result file for writing."""
    file = create_file(path)
    file.attrs.update(format=f"eegbench {kind}", format_version=FORMAT_VERSIONS[kind], units=units)
    return file


@contextmanager
def open_result(path: Path, kind: Kind) -> Iterator[h5py.File]:
    """Open a result file for reading, or say why it is not one."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    with refusing(f"{path} cannot be read as HDF5", "Write it again.", OSError):
        file = h5py.File(path, "r")
    with file:
        if file.attrs.get("format") != f"eegbench {kind}":
            raise InputError(f"{path} is not an eegbench {kind} file. Give a {kind}.h5.")
        if (version := file.attrs.get("format_version")) != FORMAT_VERSIONS[kind]:
            raise InputError(
                f"{path} has format version {version}, and this eegbench reads version "
                f"{FORMAT_VERSIONS[kind]}. Upgrade eegbench."
            )
        yield file
