"""BrainVision: a header, a marker file and the samples, as Recorder and Analyzer write them.

MNE's reader refuses repeated labels and text with a row per channel, and ignores byte order,
segments, averages and the channel of a marker. Names and scales here are the ones that it gives.
"""

import filecmp
import re
from pathlib import Path, PureWindowsPath

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.electrodes.caps import Layout
from eegbench.electrodes.files import from_angles
from eegbench.recordings.formats.common import (
    ambiguous,
    check_line_ends,
    check_size,
    numbered_repeats,
    read_binary,
    require,
    set_epochs,
    type_by_unit,
)
from eegbench.recordings.formats.files import beside, places, suffix_of
from eegbench.recordings.records import Contents, Marker, NoteLog
from eegbench.recordings.repairs.spans import is_boundary
from eegbench.recordings.repairs.units import MICROVOLTS, unit_symbol

Entries = dict[str, str]

_MOST_SPACES = 2  # In a channel's label.
_NUMBER_TYPES = {"INT_16": "i2", "UINT_16": "u2", "INT_32": "i4", "IEEE_FLOAT_32": "f4"}
# What MNE multiplies a stored number by. It leaves other units as they are.
_MNE_FACTORS = {"µV": 1e-6, "uV": 1e-6, "mV": 1e-3, "nV": 1e-9, "µS": 1e-6, "uS": 1e-6}


def read_brainvision(path: Path, log: NoteLog) -> Contents:
    sections = _sections(path)
    common = sections.get("common infos", {})
    if not {"numberofchannels", "samplinginterval"} <= set(common):
        raise InputError("It is no BrainVision header with channels and a sampling interval.")
    if (kind := common.get("datatype", "TIMEDOMAIN")).upper() != "TIMEDOMAIN":
        raise InputError(f"It holds {kind} data. Export the EEG in the time domain.")
    samples, marker_file = _companions(path, common, log)

    n_channels = int(common["numberofchannels"])
    entries = [sections.get("channel infos", {}).get(f"ch{i + 1}") for i in range(n_channels)]
    if None in entries:
        raise InputError(
            f"Its header lacks Ch{entries.index(None) + 1} of {n_channels}. Correct it."
        )
    labels, _, resolutions, units = zip(
        *(_fields(entry or "", 4) for entry in entries), strict=True
    )
    # An old header has no unit. The micro sign comes in every encoding.
    units = tuple(re.sub(r"^Â?[µ\ufffd]", "µ", unit.strip()) or "µV" for unit in units)
    stored_unit = np.array([MICROVOLTS[unit_symbol(unit) or "V"] for unit in units])
    # An .ahdr has one more channel than it lists.
    data = _read_samples(samples, sections, n_channels + (suffix_of(path) == ".ahdr"), log)
    data = data[:n_channels]
    data *= (stored_unit * [float(it.strip() or 1) for it in resolutions])[:, None]

    names = numbered_repeats(labels)
    contents = Contents(
        Layout(names, _positions(sections.get("coordinates", {}), n_channels)),
        [type_by_unit(unit) for unit in units],
        data,
        1e6 / float(common["samplinginterval"]),
        stored_unit=stored_unit,
        mne_scale=np.array([_MNE_FACTORS.get(unit, 1.0) for unit in units]) / stored_unit,
        files=[path, samples, *filter(None, [marker_file])],
        markers=_markers(marker_file, names) if marker_file else [],
    )
    _apply_segmentation(contents, common, log)
    return contents


def _sections(path: Path) -> dict[str, Entries]:
    """By section and key, both in lower case. Comments, which are free text, are passed over."""
    content = path.read_bytes()
    encoding = "utf-8-sig" if re.search(rb"(?i)Codepage=\s*UTF-8", content) else "cp1252"
    sections: dict[str, Entries] = {}
    entries: Entries = {}
    for line in re.split(r"[\r\n]+", content.decode(encoding, "replace")):
        if title := re.fullmatch(r"\[(.*)\]", line.strip()):
            entries = sections.setdefault(title[1].casefold(), {})
        elif "=" in line and not line.startswith(";"):
            key, _, value = line.partition("=")
            key = key.strip().casefold()
            # Markers that were pasted together may share a number.
            entries[f"{key} {len(entries)}" if key in entries else key] = value.strip()
    return sections


def _fields(entry: str, count: int) -> list[str]:
    return [field.replace(r"\1", ",") for field in (entry + "," * count).split(",")[:count]]


def _companions(path: Path, common: Entries, log: NoteLog) -> tuple[Path, Path | None]:
    """The samples and the markers. A renamed recording still names its old files."""
    stem = places(path)[-1].stem
    wanted = [common.get("datafile") or f"{stem}.eeg", common.get("markerfile", "")]
    wanted = [PureWindowsPath(name).name for name in wanted]
    named, named_markers = (beside(path, name) for name in wanted)
    own = beside(path, stem + Path(wanted[0]).suffix) or (
        None if named else beside(path, f"{stem}.eeg")
    )
    own_markers = beside(path, stem + (Path(wanted[1]).suffix or ".vmrk"))
    if own and named and not filecmp.cmp(own, named, shallow=False):
        # The markers of a renamed copy name the old samples too. Another recording's name its own.
        marked = _sections(own_markers).get("common infos", {}) if own_markers else {}
        if marked.get("datafile") != common.get("datafile"):
            raise ambiguous(named, own)
        log.warning(
            f"It names {named.name}, but is a renamed copy, so {own.name} beside it was read."
        )
    markers = (own_markers or named_markers) if own else (named_markers or own_markers)
    if markers is None and wanted[1]:
        log.warning(
            f"The marker file {wanted[1]} is missing, so events, pauses and bad spans are unknown."
        )
    if not (samples := own or named):
        raise InputError(
            f"Its samples are in {wanted[0]}, which is missing. Put it beside the header."
        )
    return require(samples), markers and require(markers)


def _read_samples(path: Path, sections: dict[str, Entries], n_channels: int, log: NoteLog) -> Array:
    """(n_channels, n_times), the stored numbers."""
    common, binary = sections["common infos"], sections.get("binary infos", {})
    by_channel = common.get("dataorientation", "").upper() == "VECTORIZED"
    promised = int(common.get("datapoints") or 0)
    if common.get("dataformat", "").upper() == "ASCII":
        check_size(n_channels, promised)
        data = _read_text(path, sections.get("ascii infos", {}), by_channel)
        if len(data) != n_channels:
            raise InputError(
                f"{path.name} holds {len(data)} of {n_channels} channels. Export it again."
            )
        n_samples, rest = data.shape[1], 0
    else:
        kind = binary.get("binaryformat", "INT_16").upper()
        if kind not in _NUMBER_TYPES:
            raise InputError(f"Its samples are {kind}, which is not read. Export IEEE_FLOAT_32.")
        big_endian = binary.get("usebigendianorder", common.get("usebigendianorder", "")).upper()
        dtype = np.dtype((">" if big_endian == "YES" else "<") + _NUMBER_TYPES[kind])
        check_line_ends(path)
        n_samples, rest = divmod(path.stat().st_size, dtype.itemsize * n_channels)
        if by_channel and promised and promised != n_samples:  # Each channel would be shifted.
            raise InputError(
                f"{path.name} holds {n_samples} of {promised} samples: it is truncated, or "
                "belongs to another recording. Copy it again."
            )
        data = read_binary(path, dtype, n_channels, n_samples, by_channel)
    if promised > n_samples:
        log.warning(f"{path.name} is truncated: it holds {n_samples} of {promised} samples.")
    elif rest:
        log.warning(f"{path.name} is truncated: it ends within a sample.")
    return data


def _read_text(path: Path, layout: Entries, by_channel: bool) -> Array:
    lines = path.read_text("latin-1").splitlines()[int(layout.get("skiplines", 0)) :]
    comma = "." if layout.get("decimalsymbol") == "," else " "
    rows = [line.replace(",", comma).split() for line in lines if line.strip()]
    skipped = int(layout.get("skipcolumns", 0))
    # Counted from the end, since a label in front may hold spaces.
    lengths = [len(row) for row in rows] or [0]
    width = min(lengths) - skipped
    if width < 1 or np.ptp(lengths) > _MOST_SPACES * skipped:
        raise InputError(
            f"The rows of {path.name} differ in length: it is truncated. Copy it again."
        )
    table = np.array([row[-width:] for row in rows], dtype=float)
    return table if by_channel else np.ascontiguousarray(table.T)


def _positions(coordinates: Entries, n_channels: int) -> Array:
    """From radius, angle from the vertex and azimuth. A radius of 0 means none, and 1 a sphere."""
    fields = [_fields(coordinates.get(f"ch{i + 1}", ""), 3) for i in range(n_channels)]
    radius, polar, azimuth = np.array([[it.strip() or 0 for it in row] for row in fields], float).T
    radius = np.select([radius == 0, radius == 1], [np.nan, 85.0], radius)
    return (radius * from_angles(polar, azimuth)).T


def _markers(path: Path, names: tuple[str, ...]) -> list[Marker]:
    markers = []
    for entry in _sections(path).get("marker infos", {}).values():
        kind, text, position, length, channel = _fields(entry, 5)
        if not position.strip().removeprefix("-").isdecimal():
            raise InputError(f"The marker {entry!r} of {path.name} has no position. Correct it.")
        on = int(channel) if channel.strip().isdecimal() else 0
        span = float(length) if length.strip().isdecimal() else 0.0
        start = (int(position) or 1) - 1  # Positions count from 1, but some writers start at 0.
        markers.append(Marker(f"{kind}/{text}", start, span, names[on - 1 : on] if on else ()))
    return [it for it in markers if it.start or not is_boundary(it)]


def _apply_segmentation(contents: Contents, common: Entries, log: NoteLog) -> None:
    """Analyzer's segments around a marker are epochs, and `Time 0` is that marker's place."""
    n_samples, averaged = contents.data.shape[1], common.get("averaged", "").upper() == "YES"
    length = int(common.get("segmentdatapoints") or 0) or n_samples
    zeros = {it.start % max(length, 1) for it in contents.markers if it.name.startswith("Time 0/")}
    segmented = common.get("segmentationtype", "").upper() == "MARKERBASED" and len(zeros) == 1
    if not (averaged or segmented) or not n_samples or n_samples % length:
        return
    if not zeros:
        log.warning("It has no `Time 0` marker, so times count from its first sample.")
    marks = [
        it for it in contents.markers if not is_boundary(it) and not it.name.startswith("Time 0/")
    ]
    events = [it for it in marks if not it.name.startswith("Bad Interval/")]
    set_epochs(contents, length, -min(zeros, default=0) / contents.sfreq, events)
    contents.markers += [it for it in marks if it.name.startswith("Bad Interval/")]
    if averaged:
        count = int(common.get("averagedsegments") or 0) or 1
        contents.form, contents.n_averaged = "averaged", (count,) * (n_samples // length)
