"""Write a cleaned recording for MNE and for EEGLAB."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eegbench.core.records import Note
from eegbench.electrodes.names import listed
from eegbench.ica.exchange.eeglab import EeglabDataset, locking_event, write_dataset
from eegbench.ica.exchange.export import free_paths
from eegbench.recordings.original import Original, marked_name
from eegbench.recordings.records import Marker, NoteLog, Prepared

_VOLTS = ("eeg", "eog", "ecg", "emg", "bio", "seeg", "ecog", "dbs")


def write_cleaned(
    original: Original,
    prepared: Prepared,
    folder: Path,
    stem: str,
    comments: str,
    urevents: Sequence[dict[str, Any]] = (),
) -> list[Note]:
    """Write `<stem>_clean` as a FIF file and a .set, never over a file."""
    ending = "-epo.fif" if prepared.epoched else "_raw.fif"
    fif, path, _ = free_paths(folder, f"{stem}_clean", (ending, ".set", ".fdt"))
    info, loaded, log = original.info, original.loaded, NoteLog(prepared.name)
    rows = [info.ch_names.index(name) for name in prepared.file_channels]
    # Of joined runs, one may have a good channel that the others lack.
    unused = {*info["bads"], *loaded.file_channels} - {*prepared.file_channels}
    if others := [name for name in info.ch_names if name in unused]:
        info["bads"], comments = others, f"{comments} Not cleaned: {', '.join(others)}."
        log.warning(
            f"The cleaned files hold {listed(others)} unchanged and marked as bad, since the "
            "decomposition left them out. Interpolate or drop them."
        )
    info["description"] = comments
    original.to_mne().save(fif)

    types, length = info.get_channel_types(), loaded.epoch_length
    scale = np.where(np.isin(types, _VOLTS), 1e6, 1.0)[:, None]
    scale[rows] = 1e6
    kept = (loaded.segments[:, :1] + np.arange(length)).ravel() if length else slice(None)
    volts = original.volts[:, kept]
    data = np.multiply(volts, scale, out=np.empty(volts.shape, "<f4", order="F"))
    events = [replace(it, name=marked_name(it)) for it in original.markers]
    dataset = EeglabDataset(
        info.ch_names,
        types,
        original.directions,
        data,
        loaded.sfreq,
        _epoch_events(original) if length else events,
        length,
        loaded.first_time_s,
        comments,
        others,
        urevents,
    )
    write_dataset(dataset, path)
    return log.notes


def _epoch_events(original: Original) -> list[Marker]:
    """The events of the epochs that are kept, once these follow one another."""
    loaded, length = original.loaded, original.loaded.epoch_length
    shifts = {start // length: start - n * length for n, start in enumerate(loaded.segments[:, 0])}
    events = [
        locking_event(it, length, loaded.first_time_s, loaded.sfreq) for it in original.markers
    ]
    # MNE's epochs may also hold the annotation that they were cut around.
    locking = {(tag, it.start) for it in events for tag in (it.name, *it.name.split("/"))}
    events += [it for it in loaded.inner_events if (it.name, round(it.start)) not in locking]
    kept = [it for it in events if it.start // length in shifts]
    return [replace(it, start=it.start - shifts[it.start // length]) for it in kept]
