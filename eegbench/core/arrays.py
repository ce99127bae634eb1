"""Arrays that another program saved."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pymatreader import read_mat

from eegbench.core.errors import InputError, refusing
from eegbench.core.records import Array

ARRAY_FILES = (".npy", ".npz", ".mat", ".h5", ".hdf5")


def read_arrays(path: Path) -> dict[str, Array]:
    """Each array by its name in lower case; one within a struct or a group, by the last part.

    The one array of an .npy file is named by the file.
    """
    if path.suffix.lower() not in ARRAY_FILES:
        raise InputError(f"{path} is not a file of arrays. Give one of {', '.join(ARRAY_FILES)}.")
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    with refusing(f"{path} cannot be read", "Save it again."):
        return dict(_read(path))


def _read(path: Path) -> Iterator[tuple[str, Array]]:
    match path.suffix.lower():
        case ".npy":
            yield path.stem.lower(), np.load(path, mmap_mode="r")
        case ".npz":
            with np.load(path) as file:
                yield from _leaves(file)
        case ".mat":
            with warnings.catch_warnings(action="ignore"):
                yield from _leaves(read_mat(str(path)))
        case _:
            with h5py.File(path) as file:
                yield from _leaves(file)


def _leaves(tree: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value)
        elif isinstance(value, h5py.Dataset):
            text = h5py.check_string_dtype(value.dtype)
            yield name.lower(), np.array(value.asstr()[()], str) if text else np.asarray(value)
        elif not name.startswith("__"):
            ragged = isinstance(value, list) and len({np.shape(item) for item in value}) > 1
            yield name.lower(), np.empty(0) if ragged else np.asarray(value)
