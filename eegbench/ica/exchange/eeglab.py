"""Write an EEGLAB dataset. MNE's exporter stores no ICA, and its boundaries do not survive."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from eegbench.core.records import Array
from eegbench.recordings.formats.eeglab import read_dataset, structs
from eegbench.recordings.records import Marker, NoteLog
from eegbench.recordings.repairs.spans import is_boundary

_HEAD_MM = 85.0
_MOST_EMBEDDED_BYTES = 2**31 - 2**20  # MATLAB reads no larger variable from a version 5 file.
_EMPTY = np.empty((0, 0))
_UNUSED_FIELDS = (
    *("times", "icaact", "urchanlocs", "epoch", "reject", "stats", "specdata"),
    *("specicaact", "dipfit", "etc", "icaweights", "icasphere", "icawinv", "icachansind"),
)
_UNUSED_TEXTS = ("filepath", "subject", "group", "condition", "session", "history", "splinefile")


@dataclass(frozen=True, eq=False)
class EeglabDataset:
    """Samples, with their channels and events.

    directions: by name, the unit vector of each channel that has a position.
    data: (n_channels, n_times), in µV. Epochs follow one another.
    events: at the samples where they happened. Each epoch has at least one.
    epoch_length, first_time_s: of an epoch; 0 in continuous data.
    bad: the channels to mark as bad.
    urevents: the table of the events as first imported, into which their `urevent` points.
    """

    channels: Sequence[str]
    types: Sequence[str]
    directions: Mapping[str, Array]
    data: Array
    sfreq: float
    events: Sequence[Marker]
    epoch_length: int
    first_time_s: float
    comments: str
    bad: Collection[str] = ()
    urevents: Sequence[dict[str, Any]] = ()


def read_urevents(path: Path, log: NoteLog) -> list[dict[str, Any]]:
    """EEG.urevent of a dataset, or nothing for another kind of file."""
    dataset = read_dataset(path) if path.suffix.lower() == ".set" else {}
    events = structs(dataset.get("event"))
    if nested := sorted({key for it in events for key in it if isinstance(it[key], dict)}):
        log.warning(f"The exports lack the events' {', '.join(nested)}: structures are not copied.")
    return [it for it in structs(dataset.get("urevent")) if it]


def locking_event(condition: Marker, length: int, first_time_s: float, sfreq: float) -> Marker:
    """An epoch's condition, given at its first sample, moved to its time zero or nearest edge."""
    zero = min(max(round(-first_time_s * sfreq), 0), length - 1)
    return replace(condition, start=condition.start + zero, length=0.0)


def write_dataset(
    dataset: EeglabDataset, path: Path, unmixing: Array | None = None, rejected: Sequence[int] = ()
) -> None:
    """`rejected` are the components that EEGLAB will offer to remove."""
    n_channels, n_samples = dataset.data.shape
    length = dataset.epoch_length or n_samples
    n_epochs = n_samples // length
    samples = np.asfortranarray(dataset.data, dtype="<f4")
    stored: Array | str = samples
    if samples.nbytes > _MOST_EMBEDDED_BYTES:
        samples.T.tofile(path.with_suffix(".fdt"))
        stored = path.with_suffix(".fdt").name
    elif n_epochs > 1:
        stored = samples.reshape((n_channels, length, n_epochs), order="F")
    events = sorted(map(_event, dataset.events), key=lambda event: event["latency"])
    fields: dict[str, Any] = {
        **dict.fromkeys(_UNUSED_FIELDS, _EMPTY),
        **dict.fromkeys(_UNUSED_TEXTS, ""),
        "setname": path.stem,
        "filename": path.name,
        "comments": dataset.comments,
        "nbchan": float(n_channels),
        "trials": float(n_epochs),
        "pnts": float(length),
        "srate": float(dataset.sfreq),
        "xmin": float(dataset.first_time_s),
        "xmax": dataset.first_time_s + (length - 1) / dataset.sfreq,
        "data": stored,
        "ref": "average" if _is_average_referenced(dataset) else "common",
        "urevent": _struct_array(dataset.urevents),
        "chanlocs": _struct_array(_channel_locations(dataset)),
        "chaninfo": {"nosedir": "+X"},
    }
    if n_epochs > 1:
        events = [it | {"epoch": (it["latency"] - 0.5) // length + 1} for it in events]
        fields["epoch"] = _struct_array(_epochs(events, dataset, n_epochs))
    fields["event"] = _struct_array(events)
    if unmixing is not None:
        fields |= {
            "icaweights": np.asarray(unmixing, dtype=float),
            "icasphere": np.eye(n_channels),
            "icawinv": np.linalg.pinv(np.asarray(unmixing, dtype=float)),
            "icachansind": np.arange(1.0, n_channels + 1),
            "reject": {"gcompreject": np.isin(np.arange(len(unmixing)), rejected).astype(float)},
        }
    savemat(path, fields, appendmat=False, long_field_names=True)


def _is_average_referenced(dataset: EeglabDataset) -> bool:
    """The average may have been taken with or without the bad channels and the eyes."""
    some = np.nan_to_num(dataset.data[:, :: -(-dataset.data.shape[1] // 1000)])
    some -= some.mean(axis=1, keepdims=True)
    eeg, good = np.isin(dataset.types, "eeg"), ~np.isin(dataset.channels, list(dataset.bad))
    return any(
        rows.any() and some[rows].mean(axis=0).std() < 0.01 * np.median(some[rows].std(axis=1))
        for rows in (eeg, eeg & good, np.isin(dataset.types, ("eeg", "eog")))
    )


def _event(marker: Marker) -> dict[str, Any]:
    """EEGLAB counts samples from 1, and puts a boundary halfway between two."""
    event = {"type": marker.name, "latency": marker.start + 1.0, "duration": float(marker.length)}
    if is_boundary(marker):
        # It deletes a first boundary whose duration is 0. NaN says that the gap is unknown.
        latency = np.ceil(round(2 * marker.start) / 2) + 0.5
        event = {"type": "boundary", "latency": latency, "duration": np.nan}
    for key, value in marker.fields:
        # MATLAB's names are ASCII words that start with a letter.
        name = re.sub(r"^(?![a-zA-Z])", "x", re.sub(r"\W", "_", str(key), flags=re.ASCII))[:62]
        plain = value if isinstance(value, int | float | list | np.number) else str(value or "")
        event[name + "_" * (name in (*event, "epoch"))] = plain
    return event


def _epochs(
    events: list[dict[str, Any]], dataset: EeglabDataset, count: int
) -> list[dict[str, Any]]:
    """Each epoch's own list of its events, with times in milliseconds from its zero."""
    members: list[list[int]] = [[] for _ in range(count)]
    for index, event in enumerate(events):
        members[int(event["epoch"]) - 1].append(index)
    epochs = []
    for number, own in enumerate(members):
        samples = np.array([events[i]["latency"] - 1 - number * dataset.epoch_length for i in own])
        durations = np.array([events[index]["duration"] for index in own])
        times_s = samples / dataset.sfreq + dataset.first_time_s
        epochs.append(
            {
                "event": np.array(own) + 1.0,
                "eventtype": np.array([events[index]["type"] for index in own], dtype=object),
                "eventlatency": (1e3 * times_s).astype("O"),
                "eventduration": (1e3 * durations / dataset.sfreq).astype("O"),
            }
        )
    return epochs


def _channel_locations(dataset: EeglabDataset) -> list[dict[str, Any]]:
    locations = []
    for name, kind in zip(dataset.channels, dataset.types, strict=True):
        right, front, up = dataset.directions.get(name, np.full(3, np.nan))
        azimuth, elevation = np.degrees([np.arctan2(-right, front), np.arcsin(up.clip(-1, 1))])
        place = {
            "X": _HEAD_MM * front,
            "Y": _HEAD_MM * -right,
            "Z": _HEAD_MM * up,
            "theta": -azimuth,
            "radius": 0.5 - elevation / 180,
            "sph_theta": azimuth,
            "sph_phi": elevation,
            "sph_radius": _HEAD_MM,
        }
        if np.isnan(up):
            place = dict.fromkeys(place, _EMPTY)
        status = "bad" if name in dataset.bad else "good"
        locations.append({"labels": name, "type": kind.upper(), **place, "status": status})
    return locations


def _struct_array(elements: Sequence[dict[str, Any]]) -> Array:
    if not elements:
        return _EMPTY
    keys = dict.fromkeys(key for element in elements for key in element)
    rows = [tuple(element.get(key, _EMPTY) for key in keys) for element in elements]
    return np.array(rows, dtype=[(key, object) for key in keys])
