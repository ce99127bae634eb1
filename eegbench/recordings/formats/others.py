"""The formats that MNE reads for us: Neuroscan, ANT, EGI, Curry, GDF, Nihon Kohden and the rest."""

import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import mne
import numpy as np

from eegbench.core.errors import InputError
from eegbench.recordings.formats.common import (
    from_averages,
    from_epochs,
    from_raw,
    numbered_repeats,
)
from eegbench.recordings.formats.files import files_of, places, start_of, suffix_of
from eegbench.recordings.records import Contents, Marker
from eegbench.recordings.repairs.spans import runs
from eegbench.recordings.repairs.units import MICROVOLTS, unit_symbol
from eegbench.recordings.settings import Loading

_PACKAGES = {".mff": "mffpy", ".cnt": "antio", ".nedf": "defusedxml"}
_PACKAGES |= dict.fromkeys((".cdt", ".dat"), "curryreader")
_NOISE_MICROVOLTS = 1000.0


def read_other(path: Path, settings: Loading) -> Contents:
    files, suffix = files_of(path), suffix_of(path)
    path = places(path)[-1]  # MNE looks for the other files beside this one.
    if suffix == ".cnt" and not start_of(path).startswith((b"RIFF", b"RF64")):
        return _read_neuroscan(path, settings.data_format, files)
    if suffix == ".dat" and not path.with_suffix(".dap").exists():
        return _read_bci2000(path, files)
    if suffix in _PACKAGES and find_spec(_PACKAGES[suffix]) is None:
        raise InputError(
            f"This format needs the package {_PACKAGES[suffix]}, which is in the extra `formats`. "
            "Run `pip install 'eegbench[formats]'`."
        )
    if suffix == ".mff":
        return _read_mff(path, files)
    if suffix in (".raw", ".egi"):
        return _read_egi(path, files)
    read = _open(path, suffix)
    if isinstance(read, mne.BaseEpochs):
        return _curry_epochs(read, files)
    parts = [Path(part) for part in read.filenames if part and Path(part).is_file()]
    return from_raw(read, files + [it for it in parts if not any(map(it.samefile, files))])


def _open(path: Path, suffix: str) -> Any:
    """By `read_raw`, unless it fails on a format or, trying two readers, hides the cause."""
    if suffix == ".cnt":
        return mne.io.read_raw_ant(path, impedance_annotation="BAD_impedance")
    if suffix == ".dat":
        return mne.io.read_raw_curry(path)
    return mne.io.read_raw(path, **({"ch_type": "eeg"} if suffix == ".data" else {}))


def _read_egi(path: Path, files: list[Path]) -> Contents:
    """Each kind of event is a channel. MNE also annotates every sample of its pulses."""
    contents = from_raw(mne.io.read_raw_egi(path), files)
    contents.events_are_complete = True
    contents.markers = [
        Marker(contents.layout.names[row], start)
        for row in np.flatnonzero(np.array(contents.types) == "stim")
        for start in runs(contents.data[row] != 0)[:, 0].tolist()
    ]
    return contents


def _read_bci2000(path: Path, files: list[Path]) -> Contents:
    """MNE leaves the samples in the amplifier's steps, and the channels without their names."""
    if not (length := re.search(rb"HeaderLen=\s*(\d+)", start_of(path, 128))):
        raise InputError("It is not BCI2000's, and has no header beside it. Give the header file.")
    header, raw = start_of(path, int(length[1])), mne.io.read_raw_bci2k(path, preload=True)
    n = raw.get_channel_types().count("eeg")

    def listed(key: str, default: list[str]) -> list[str]:
        """A list starts with its length, or with labels in braces. Its defaults follow it."""
        found = re.search(rf" {key}= *(?:(\d+)|\{{.*?\}})(.*?)(?://|\n)", header.decode("latin-1"))
        values = found[2].split()[: int(found[1] or n)][:n] if found else []
        given = [unquote(it) if it not in ("%", "auto") else "" for it in values] + [""] * n
        return [value or other for value, other in zip(given, default, strict=False)]

    def microvolts(text: str) -> float:
        value, unit = re.split(r"(?=[a-zµ]*V$)|$", text.replace("muV", "uV"), maxsplit=1)
        return float(value) * MICROVOLTS[unit_symbol(unit) or "uV"]

    gains = np.array([microvolts(it) for it in listed("SourceChGain", ["1"] * n)])
    offsets = np.array(listed("SourceChOffset", ["0"] * n), float)[:, None]
    raw.apply_function(lambda it: 1e-6 * gains[:, None] * (it - offsets), "eeg", channel_wise=False)
    names = numbered_repeats(listed("ChannelNames", raw.ch_names[:n]))
    contents = from_raw(raw.rename_channels(dict(zip(raw.ch_names, names, strict=False))), files)
    contents.stored_unit[:n] = gains
    return contents


def _curry_epochs(epochs: Any, files: list[Path]) -> Contents:
    """MNE starts each at time zero, and keeps those that were rejected."""
    contents = from_epochs(epochs.drop_bad(), files)
    headers = b"".join(it.read_bytes() for it in files if suffix_of(it) in (".dpa", ".dpo", ".dap"))
    if not (offset := re.search(rb"(?i)Trigger_?Offset_?Usec\s*=\s*(\S+)", headers)):
        raise InputError("Its header lacks TriggerOffsetUsec, the time of an epoch's first sample.")
    contents.first_time_s, length = 1e-6 * float(offset[1]), contents.epoch_length
    accepted = epochs.metadata["accept"].to_numpy() != 0
    rejected = np.flatnonzero(~accepted & accepted.any()).tolist()
    contents.markers += [
        Marker("BAD_epoch", index * length, length, bad=True) for index in rejected
    ]
    return contents


def _read_neuroscan(path: Path, data_format: str | None, files: list[Path]) -> Contents:
    try:
        raw = mne.io.read_raw_cnt(path, data_format=data_format or "auto")
    except RuntimeError as error:
        if data_format or "data_format" not in str(error):
            raise
        raise InputError(
            "Its header does not show whether the samples have 16 or 32 bits. Say which, with "
            "`--set data_format=int16` or `--set data_format=int32`."
        ) from None
    contents = from_raw(raw, files)
    # Read at the wrong width, the samples are noise that spans the whole range of the integers.
    if data_format and np.median(np.abs(np.diff(contents.data[:, :1000]))) > _NOISE_MICROVOLTS:
        raise InputError(f"Read as {data_format}, it is noise. Correct the key data_format.")
    # The header has only each channel's place on the screen, which MNE wraps around a sphere.
    unknown = np.full_like(contents.layout.positions, np.nan)
    contents.layout = replace(contents.layout, positions=unknown, landmarks={})
    return contents


def _read_mff(path: Path, files: list[Path]) -> Contents:
    """MNE joins Net Station's segments without a mark, and starts each average at time zero."""
    from mffpy import Reader

    categories = {}
    if (path / "categories.xml").is_file():
        categories = Reader(str(path)).categories.categories
    segments = [(name, segment) for name, held in categories.items() for segment in held]
    if any(it.get("name") == "Average" or "#seg" in (it.get("keys") or ()) for _, it in segments):
        if len(segments) > len(categories):
            raise InputError("It holds several people's averages. Export a file for each.")
        averages = mne.read_evokeds_mff(path)
        for average, (_, segment) in zip(averages, segments, strict=True):
            zero = round(
                1e-6 * (segment["evtBegin"] - segment["beginTime"]) * average.info["sfreq"]
            )
            average.shift_time(-zero / average.info["sfreq"])
        return from_averages(averages, files)

    contents = from_raw(mne.io.read_raw(path), files)
    contents.events_are_complete = True  # MNE repeats each kind of event as a trigger channel.
    for name, segment in segments:
        start, zero, stop = (
            1e-6 * contents.sfreq * segment[key] for key in ("beginTime", "evtBegin", "endTime")
        )
        contents.markers += [Marker("boundary", start), Marker(name, zero)]
        if segment["status"] == "bad":
            contents.markers.append(Marker("BAD_segment", start, stop - start, bad=True))
    return contents
