"""Remove components from a recording, and read back which ones an ICA file removes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Note
from eegbench.electrodes.caps import unit_vectors
from eegbench.electrodes.names import listed
from eegbench.ica.exchange.eeglab import EeglabDataset, locking_event, write_dataset
from eegbench.ica.exchange.export import free_paths
from eegbench.ica.exchange.reading import match_channels
from eegbench.recordings.formats.reading import parsing
from eegbench.recordings.original import as_it_came
from eegbench.recordings.records import Loaded, Marker, NoteLog, Prepared, RecordingFile, about
from eegbench.recordings.settings import Loading

_BLOCK_SAMPLES = 20_000
_VOLTS = ("eeg", "eog", "ecg", "emg", "bio", "seeg", "ecog", "dbs")
_ICA_ENDINGS = ("-ica.fif", "_ica.fif", "-ica.fif.gz", "_ica.fif.gz")


@dataclass(frozen=True, eq=False)
class Removal:
    """patterns: (n_removed, n_channels), the removed components' maps in a recording."""

    patterns: Array
    notes: tuple[Note, ...]


def write_cleaned(
    source: RecordingFile,
    settings: Loading,
    prepared: Prepared,
    unmixing: Array,
    removed: Sequence[int],
    folder: Path,
    stem: str,
) -> list[Note]:
    """Write the recording as it came, less the `removed` components, for MNE and EEGLAB.

    `unmixing` acts on `prepared`. Channels that were not decomposed stay as they are, and no file
    is replaced.
    """
    ending = "-epo.fif" if prepared.epoched else "_raw.fif"
    fif, dataset, _ = free_paths(folder, f"{stem}_clean", (ending, ".set", ".fdt"))
    recording, log = as_it_came(source, settings), NoteLog(prepared.name)
    rows = [recording.ch_names.index(name) for name in prepared.file_channels]
    removed = list(removed)
    weights, maps = prepared.in_file_reference(unmixing)
    if gaps := _subtract(recording, rows, maps[:, removed], weights[removed]):
        log.warning(f"{gaps:,} samples at which a channel has no value were not cleaned.")
    others = [name for name in recording.info["bads"] if name not in prepared.file_channels]
    comments = f"Less components {removed} (counted from 0) of {stem}, by eegbench."
    if others:
        comments += f" Not cleaned: {', '.join(others)}."
        log.warning(
            f"The cleaned files hold {listed(others)} unchanged, since the decomposition left "
            "them out. The FIF file marks them as bad: interpolate or drop them."
        )
    recording.info["description"] = comments
    recording.save(fif, verbose="error")
    write_dataset(_dataset(recording, prepared, rows, comments), dataset)
    return log.notes


def find_ica(path: Path, recording: str) -> Path:
    """`path` if it is a file, or else the recording's one ICA file in it or in its export/."""
    if not path.is_dir():
        return path
    files = [it for folder in (path, path / "export") for it in sorted(folder.glob("*ica.fif*"))]
    stems = {
        file: file.name.removesuffix(ending)
        for file in files
        for ending in _ICA_ENDINGS
        if file.name.endswith(ending)
    }
    found = [file for file, stem in stems.items() if stem == recording]
    # A method's label may hold underscores, but then s01_b_jade could as well be s01_b's.
    found = found or [file for file, stem in stems.items() if stem.rpartition("_")[0] == recording]
    if len(found) != 1:
        which = f"several: {listed([it.name for it in found])}" if found else "none"
        raise InputError(
            f"The ICA folder must hold one {recording}-ica.fif or {recording}_METHOD-ica.fif, "
            f"and has {which}. Run `eegbench rank-ica` with one --method and --remove."
        )
    return found[0]


def read_removal(path: Path, recording: Loaded) -> Removal:
    """What an MNE ICA file excludes.

    Any removal subtracts multiples of these patterns, so projecting them out of both the data and
    the lead field is exact, whatever the reference and whether or not the eyes were decomposed.
    """
    import mne

    log = NoteLog(recording.name)
    with about(path):
        if not path.is_file() or not path.name.lower().endswith((".fif", ".fif.gz")):
            raise InputError("Give --ica an -ica.fif file that exists, or a folder of them.")
        with parsing(path):
            ica = mne.preprocessing.read_ica(path, verbose="error")
        rows = match_channels(ica.ch_names, recording)
        if lacking := [recording.channels[row] for row in recording.placed if row not in rows]:
            raise InputError(
                f"It has no weights for {listed(lacking)} of {recording.name}, which would stay "
                "uncleaned. List these under bad_channels, or give this recording's own ICA."
            )
    components = tuple(sorted({int(index) for index in ica.exclude}))
    maps = ica.get_components()[:, list(components)]
    whitener = ica.pre_whitener_
    maps = whitener * maps if whitener.shape[1] == 1 else np.linalg.pinv(whitener) @ maps
    patterns = np.zeros((len(components), len(recording.channels)))
    for column, row in enumerate(rows):
        if row is not None:
            patterns[:, row] = maps[column] / recording.mne_scale[row]
    if components:
        numbers = ", ".join(map(str, components))
        log.changed(f"Removed from data and lead field: components {numbers} of {path.name}.")
    else:
        log.warning(f"{path.name} excludes no component, so nothing was removed.")
    return Removal(unit_vectors(patterns), tuple(log.notes))


def _subtract(recording: Any, rows: list[int], maps: Array, weights: Array) -> int:
    """Clean an MNE Raw or Epochs in place. Returns the number of samples that had a gap."""
    gaps = 0

    def cleaned(data: Array) -> Array:
        nonlocal gaps
        whole = np.isfinite(data).all(axis=-2, keepdims=True)
        gaps += int((~whole).sum())
        return data - maps @ (weights @ np.where(whole, data, 0))

    if hasattr(recording, "event_id"):
        recording.apply_function(cleaned, picks=rows, channel_wise=False, verbose="error")
    else:
        for start in range(0, recording.n_times, _BLOCK_SAMPLES):
            block = slice(start, min(start + _BLOCK_SAMPLES, recording.n_times))
            recording[rows, block] = cleaned(recording[rows, block][0])
    return gaps


def _dataset(recording: Any, prepared: Prepared, rows: list[int], comments: str) -> Any:
    types, length = recording.get_channel_types(), len(recording.times) * prepared.epoched
    total = length * len(recording) if length else recording.n_times
    data = np.empty((len(types), total), dtype="<f4", order="F")
    scale = np.where(np.isin(types, _VOLTS), 1e6, 1.0)[:, None]
    scale[rows] = 1e6
    for start in range(0, total, step := length or _BLOCK_SAMPLES):
        if length:
            block = recording.get_data(item=start // length, verbose="error")[0]
        else:
            block = recording.get_data(start=start, stop=min(start + step, total))
        data[:, start : start + step] = scale * block
    return EeglabDataset(
        recording.ch_names,
        types,
        _directions(recording, prepared, rows),
        data,
        recording.info["sfreq"],
        _epoch_events(recording) if length else _events(recording),
        length,
        prepared.first_time_s,
        comments,
    )


def _events(raw: Any) -> list[Marker]:
    notes, sfreq = raw.annotations, raw.info["sfreq"]
    # MNE keeps onsets to the microsecond, which is not quite on the sample.
    starts = ((notes.onset - raw.first_time) * sfreq).round(2)
    spans = zip(notes.description, starts, (notes.duration * sfreq).round(2), strict=True)
    return [Marker(str(name), start, length) for name, start, length in spans]


def _epoch_events(epochs: Any) -> list[Marker]:
    names = {code: name for name, code in epochs.event_id.items()}
    length, sfreq, events = len(epochs.times), epochs.info["sfreq"], []
    for index, within in enumerate(epochs.get_annotations_per_epoch()):
        condition = Marker(names[epochs.events[index, 2]], index * length)
        events.append(locking := locking_event(condition, length, epochs.tmin, sfreq))
        for onset, seconds, name in within:
            start = index * length + round((onset - epochs.tmin) * sfreq, 2)
            repeats = name in locking.name.split("/") and abs(start - locking.start) < 1
            if index * length <= start <= (index + 1) * length - 1 and not repeats:
                events.append(Marker(str(name), start, round(seconds * sfreq, 2)))
    return events


def _directions(recording: Any, prepared: Prepared, rows: list[int]) -> Array:
    """The cap's, and in its frame those of other placed channels, which EEGLAB can interpolate."""
    places = np.array([[*channel["loc"][:3], 1.0] for channel in recording.info["chs"]])
    known = np.isfinite(places).all(axis=1) & places[:, :3].any(axis=1)
    directions = np.full((len(places), 3), np.nan)
    if prepared.cap:
        cap = np.array(rows)[prepared.placed]
        if known[cap].all():
            affine = np.linalg.lstsq(places[cap], prepared.cap.directions)[0]
            directions[known] = unit_vectors(places[known] @ affine)
        directions[cap] = prepared.cap.directions
    return directions
