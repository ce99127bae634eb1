"""CSV files in which a user's text stays text when a spreadsheet opens them."""

import io
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from eegbench.core.records import Array

# A spreadsheet runs a cell that starts with one of the first six. The apostrophe that stops it
# is guarded too, so that reading can always take one off.
_GUARDED = ("=", "+", "-", "@", "\t", "\r", "'")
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
    _map_text(frame, _guard).to_csv(path, index=False, lineterminator="\n")


def csv_files(frames: Mapping[str, pd.DataFrame]) -> dict[str, Array]:
    """The bytes of each `<name>.csv`, as a cell returns them. See `write_files`."""
    files = {f"{name}.csv": io.BytesIO() for name in frames}
    for frame, file in zip(frames.values(), files.values(), strict=True):
        write_csv(frame, file)
    return {name: np.frombuffer(file.getvalue(), np.uint8) for name, file in files.items()}


def write_files(files: Mapping[str, Array], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content.tobytes())


def read_csv(path: Path | BinaryIO, text: Collection[str] = ()) -> pd.DataFrame:
    """Read what `write_csv` wrote. Names, and the `text` columns, stay text even if `001`."""
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys([*_NAME_COLUMNS, *text], str),
        keep_default_na=False,
        na_values=[""],
        float_precision="round_trip",
    )
    return _map_text(frame, lambda cell: cell.removeprefix("'"))


def _guard(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_GUARDED) or cell.lstrip().startswith(_GUARDED) else cell


def _map_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """The frame itself if no cell changes, as is usual: a run writes dozens of small tables."""

    def changed(cell: Any) -> Any:
        return change(cell) if isinstance(cell, str) else cell

    texts = frame.iloc[:, [kind.kind == "O" for kind in frame.dtypes]]
    cells = {it for it in (*frame.columns, *texts.to_numpy().flat) if isinstance(it, str)}
    if all(change(cell) == cell for cell in cells):
        return frame
    result = frame.copy()
    for column in texts:
        result[column] = frame[column].map(changed)
    return result.rename(columns=changed)
