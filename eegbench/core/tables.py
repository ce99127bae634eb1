"""CSV files in which a user's text stays text when a spreadsheet opens them."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from packaging.version import Version

from eegbench.core.privacy import without_folders

# A spreadsheet runs a cell that starts with one of the first six. The apostrophe that stops it
# is guarded too, so that reading can always take one off.
_GUARDED = ("=", "+", "-", "@", "\t", "\r", "'")
# From 3.1 on, pandas always reads floats exactly, and warns of this option.
_OLD_PANDAS = Version(pd.__version__).release < (3, 1)
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_MANY_ROWS = 5000
_NAME_COLUMNS = (
    "method",
    "condition",
    "subject",
    "recording",
    "channel",
    "region",
    "status",
    "message",
    "first",
    "second",
)


def write_csv(frame: pd.DataFrame, path: Path | BinaryIO) -> None:
    """Write the columns of `frame`, without its index. Missing values are empty cells."""
    if "message" in frame:
        frame = frame.assign(message=frame["message"].map(without_folders))
    frame = _map_text(frame, _guard)
    for column in frame.select_dtypes(float) if len(frame) > _MANY_ROWS else ():
        # Formatting is most of the work, and a long table repeats its numbers.
        codes, distinct = pd.factorize(frame[column])
        frame[column] = pd.Categorical.from_codes(codes, np.asarray(distinct).astype(str))
    frame.to_csv(path, index=False, lineterminator="\n")


def write_samples(frame: pd.DataFrame, path: Path) -> None:
    """`write_csv` for a column of times and then many of voltages, which get six decimals."""
    with path.open("wb") as file:
        write_csv(frame[:0], file)
        np.savetxt(file, frame.to_numpy(), ["%s", *["%.6f"] * (frame.shape[1] - 1)], ",")


def read_csv(path: Path | BinaryIO, text: Collection[str] = ()) -> pd.DataFrame:
    """Read what `write_csv` wrote. Names, and the `text` columns, stay text even if `001`."""
    kinds = dict.fromkeys([*_NAME_COLUMNS, *text], str)
    frame = pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values=[""], **_EXACT_FLOATS)
    return _map_text(frame, lambda cell: cell.removeprefix("'"))


def _guard(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_GUARDED) or cell.lstrip().startswith(_GUARDED) else cell


def _map_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """A copy with `change` applied to every heading and every cell that holds text."""

    def changed(cell: Any) -> Any:
        return change(cell) if isinstance(cell, str) else cell

    result = frame.copy(deep=False)
    for column in frame.columns[[kind.kind == "O" for kind in frame.dtypes]]:
        # A long table repeats a few names, and mostly none of them changes.
        if any(changed(cell) is not cell for cell in set(np.asarray(frame[column]))):
            result[column] = frame[column].map(changed)
    return result.rename(columns=changed)
