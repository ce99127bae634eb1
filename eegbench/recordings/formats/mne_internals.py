"""All that the readers need of MNE beyond its public interface. Each has a test of its own."""

from pathlib import Path
from typing import Any

from mne.io.edf.edf import RawBDF, RawEDF

from eegbench.core.records import Array


def later_parts(epochs: Any) -> list[Path]:
    """The files after the first of split epochs that were opened without `preload`."""
    return [Path(part.fid.name) for part in epochs._raw[1:]]


def open_edf(path: Path, sample_bytes: int, exclude: list[str]) -> tuple[Any, Array]:
    """An EDF or BDF file, and the factor by which MNE turns each of its channels into volts."""
    # Unlike MNE's functions, its classes read either format whatever the extension.
    raw = (RawBDF if sample_bytes == 3 else RawEDF)(path, exclude=exclude, encoding="latin1")
    return raw, raw._raw_extras[0]["units"]
