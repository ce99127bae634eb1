"""EDF and BDF. MNE reads the samples; units, rates and gaps need the header itself."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.electrodes.names import channel_role, listed, parse_labels, without_shared_ends
from eegbench.recordings.formats.common import check_line_ends, check_size, from_raw, type_by_unit
from eegbench.recordings.formats.files import start_of
from eegbench.recordings.formats.mne_internals import open_edf
from eegbench.recordings.formats.triggers import TRIGGER, trigger_markers
from eegbench.recordings.records import Contents, Marker, NoteLog
from eegbench.recordings.repairs.units import MICROVOLTS, unit_symbol

_ANNOTATIONS = ("EDF Annotations", "BDF Annotations")
# One entry of an annotation signal: onset, duration, and texts that each end in byte 20.
_ENTRY = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]+))?\x14([^\x00]*)")


@dataclass(frozen=True)
class _Header:
    sample_bytes: int
    discontinuous: bool
    n_records: int
    record_s: float
    labels: list[str]
    units: list[str]
    samples_per_record: list[int]

    @property
    def edges(self) -> Array:
        """The byte at which each signal starts within a record, and the record's length."""
        return self.sample_bytes * np.cumsum([0, *self.samples_per_record])

    @property
    def n_bytes(self) -> int:
        return 256 * (len(self.labels) + 1)


def read_edf(path: Path, trigger_mask: int | None, log: NoteLog) -> Contents:
    header = _read_header(path)
    _check_length(path, header, log)
    left_out = _at_other_rates(header, log)
    contents = _read_signals(path, header, left_out, log)
    if header.discontinuous:
        contents.markers = _markers_across_gaps(path, header, contents.sfreq)
    # EDF+ annotations are UTF-8. MNE would refuse the whole file for one byte that is not.
    contents.markers = [
        replace(marker, name=marker.name.encode("latin-1").decode(errors="backslashreplace"))
        for marker in contents.markers
    ]
    for label in filter(TRIGGER.fullmatch, left_out):
        others = [other for other in header.labels if other not in (label, *_ANNOTATIONS)]
        alone = _read_signals(path, header, others, log)
        ratio = contents.data.shape[1] / alone.data.shape[1]
        contents.markers += [
            replace(it, start=ratio * it.start) for it in trigger_markers(alone, trigger_mask)
        ]
    return contents


def _read_signals(path: Path, header: _Header, left_out: list[str], log: NoteLog) -> Contents:
    rows = [i for i, label in enumerate(header.labels) if label not in (*left_out, *_ANNOTATIONS)]
    rates = [header.samples_per_record[i] for i in rows]
    check_size(
        len(rows), (path.stat().st_size - header.n_bytes) // int(header.edges[-1]) * max(rates)
    )
    with warnings.catch_warnings():
        if header.discontinuous:  # MNE leaves events on the clock, and finds them past the end.
            warnings.filterwarnings("ignore", ".*outside.* data range")
        raw, to_volts = open_edf(path, header.sample_bytes, left_out)
    contents = from_raw(raw, [path], [row for row, rate in enumerate(rates) if rate < max(rates)])
    _apply_units(contents, [header.units[i] for i in rows], to_volts, log)
    return contents


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        fixed = file.read(256)
        if len(fixed) < 256 or not fixed[252:].strip(b" \0").isdigit():
            raise InputError("It does not start with an EDF or BDF header. Check the file.")
        n_signals = int(fixed[252:].strip(b" \0"))
        block = file.read(256 * n_signals)
        if not file.read(1):
            raise InputError("It is truncated, and holds no samples. Copy it again.")

    def column(offset: int, width: int) -> list[str]:
        starts = range(offset * n_signals, (offset + width) * n_signals, width)
        return [block[start : start + width].strip().decode("latin-1") for start in starts]

    return _Header(
        sample_bytes=3 if fixed[0] == 0xFF else 2,
        discontinuous=fixed[195:197] == b"+D",
        n_records=int(fixed[236:244].strip(b" \0") or -1),
        record_s=float(fixed[244:252].strip(b" \0")),
        labels=column(0, 16),
        units=[unit.strip("\0") for unit in column(96, 8)],
        samples_per_record=[int(count.partition("\0")[0]) for count in column(216, 8)],
    )


def _check_length(path: Path, header: _Header, log: NoteLog) -> None:
    """Bytes that were added or lost on the way shift every later sample to another channel."""
    check_line_ends(path)
    size, record = path.stat().st_size - header.n_bytes, int(header.edges[-1])
    held, rest = divmod(size, record)
    # A recorder that was cut off leaves -1 for the number of records.
    excess = size - header.n_records * record if header.n_records > 0 else 0
    if rest and excess and (excess > 0 or _is_shifted(path, header, held, -excess)):
        raise InputError(
            f"It is damaged: it is {abs(excess):,} bytes {'longer' if excess > 0 else 'shorter'} "
            "than its header says, as after a conversion of line ends. Copy it again as binary."
        )
    if excess or rest:
        state = "was not closed properly" if excess >= 0 else "is truncated"
        log.warning(f"The file {state}. The {held * header.record_s:g} s that it holds were used.")


def _is_shifted(path: Path, header: _Header, held: int, lacking: int) -> bool:
    """Whether a file of `held` records has lost bytes from within, and not from its end."""
    record = int(header.edges[-1])
    timed = [i for i, label in enumerate(header.labels) if label in _ANNOTATIONS]
    if not timed or not held:  # One pair of bytes in 65,536 is a line end by chance.
        return lacking < 1e-3 * held * record and b"\r\n" not in start_of(path, 1 << 22)
    with path.open("rb") as file:  # Each record's annotations start with its time.
        file.seek(header.n_bytes + (held - 1) * record + header.edges[timed[0]])
        return not _ENTRY.match(file.read(32))


def _at_other_rates(header: _Header, log: NoteLog) -> list[str]:
    """The signals not to read with the EEG, or MNE would resample all to the fastest."""
    signals = list(zip(header.labels, header.samples_per_record, strict=True))
    roles = dict(
        zip(header.labels, map(channel_role, without_shared_ends(header.labels)), strict=True)
    )
    parsed = parse_labels(header.labels)
    rates = [rate for (_, rate), label in zip(signals, parsed, strict=True) if label.standard]
    rates = rates or [rate for label, rate in signals if roles[label] == "eeg"]
    if not rates:
        raise InputError(f"It has no EEG channel, only {listed(header.labels)}. Check the file.")
    usual = Counter(rates).most_common(1)[0][0]
    left_out = [
        label
        for label, rate in signals
        if rate != usual
        and label not in _ANNOTATIONS
        and not (rate < usual and roles[label] == "eye")
    ]
    if left_out:
        log.changed(f"Left out, as their sampling rate is not the EEG's: {listed(left_out)}.")
    return left_out


def _apply_units(contents: Contents, units: list[str], mne_factors: Array, log: NoteLog) -> None:
    """MNE takes every unit but uV and mV, a blank or `UV` included, for volts."""
    names = contents.layout.names
    eeg_units = {u for u, label in zip(units, parse_labels(names), strict=True) if label.standard}
    eeg_units = eeg_units or {Counter(units).most_common(1)[0][0]}
    assumed = []
    for row, (name, unit) in enumerate(zip(names, units, strict=True)):
        symbol = unit_symbol(unit)
        contents.stored_unit[row] = MICROVOLTS[symbol or "uV"]
        contents.mne_scale[row] = mne_factors[row] / contents.stored_unit[row]
        if not np.isclose(factor := 1e-6 / contents.mne_scale[row], 1):
            contents.data[row] *= factor
        if symbol is None and contents.types[row] == "eeg":
            if type_by_unit(unit) == "csd" or (unit and unit not in eeg_units):
                contents.types[row] = type_by_unit(unit)
            elif channel_role(name) != "other":
                assumed.append(name)
    if assumed:
        log.changed(
            f"The header gives no unit of voltage for {listed(assumed, 4)}. Unless --unit says "
            "otherwise, µV was assumed."
        )


def _markers_across_gaps(path: Path, header: _Header, sfreq: float) -> list[Marker]:
    """Events and pauses of an EDF+D file. MNE joins its records and leaves events on the clock."""
    edges = header.edges
    stored = np.memmap(path, np.uint8, "r", offset=header.n_bytes)
    records = stored[: len(stored) // edges[-1] * edges[-1]].reshape(-1, edges[-1])
    signals = [i for i, label in enumerate(header.labels) if label in _ANNOTATIONS]
    entries = [
        _ENTRY.findall(b"".join(record[edges[i] : edges[i + 1]].tobytes() for i in signals))
        for record in records
    ]
    starts = np.array([float(record[0][0]) for record in entries])
    per_record = header.record_s * sfreq

    def sample(time_s: float) -> float:
        """A time within a pause goes to the pause's place in the samples."""
        record = max(0, int(np.searchsorted(starts, time_s, side="right")) - 1)
        return record * per_record + min((time_s - starts[record]) * sfreq, per_record)

    pauses = np.flatnonzero(np.abs(np.diff(starts) - header.record_s) * sfreq > 0.5) + 1
    markers = [Marker("boundary", record * per_record) for record in pauses]
    for onset, duration, texts in (entry for record in entries for entry in record):
        start, stop = sample(float(onset)), sample(float(onset) + float(duration or 0))
        names = filter(None, texts.decode("latin-1").split("\x14"))
        for name, *on in (text.split("@@") for text in names):  # MNE's mark on one channel.
            markers.append(Marker(name, start, stop - start, tuple(on)))
    return markers
