"""Write an EEGLAB dataset. MNE's exporter stores no ICA, and its boundaries do not survive."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from eegbench.core.records import Array
from eegbench.recordings.records import Marker
from eegbench.recordings.repairs.spans import is_boundary

_HEAD_MM = 85.0
_MOST_EMBEDDED_BYTES = 2**31 - 2**20  # MATLAB reads no larger variable from a version 5 file.
_EMPTY = np.empty((0, 0))
_UNUSED_FIELDS = (
    *("times", "icaact", "urchanlocs", "urevent", "epoch", "reject", "stats", "specdata"),
    *("specicaact", "dipfit", "etc", "icaweights", "icasphere", "icawinv", "icachansind"),
)
_UNUSED_TEXTS = ("filepath", "subject", "group", "condition", "session", "history", "splinefile")


@dataclass(frozen=True, eq=False)
class EeglabDataset:
    """Samples, with their channels and events.

    directions: (n_channels, 3) unit vectors, NaN for a channel without a position.
    data: (n_channels, n_times), in µV. Epochs follow one another.
    events: at the samples where they happened. Each epoch has at least one.
    epoch_length, first_time_s: of an epoch; 0 in continuous data.
    """

    channels: Sequence[str]
    types: Sequence[str]
    directions: Array
    data: Array
    sfreq: float
    events: Sequence[Marker]
    epoch_length: int
    first_time_s: float
    comments: str


def locking_event(condition: Marker, length: int, first_time_s: float, sfreq: float) -> Marker:
    """An epoch's condition, given at its first sample, moved to its time zero or nearest edge."""
    zero = min(max(round(-first_time_s * sfreq), 0), length - 1)
    return Marker(condition.name, condition.start + zero)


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
        "ref": "common",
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
    savemat(path, fields, appendmat=False)


def _event(marker: Marker) -> dict[str, Any]:
    """EEGLAB counts samples from 1, and puts a boundary halfway between two."""
    if is_boundary(marker):
        # It deletes a first boundary whose duration is 0. NaN says that the gap is unknown.
        latency = np.ceil(round(2 * marker.start) / 2) + 0.5
        return {"type": "boundary", "latency": latency, "duration": np.nan}
    return {"type": marker.name, "latency": marker.start + 1.0, "duration": float(marker.length)}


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
        epochs.append(
            {
                "event": np.array(own) + 1.0,
                "eventtype": np.array([events[index]["type"] for index in own], dtype=object),
                "eventlatency": (1e3 * (samples / dataset.sfreq + dataset.first_time_s)).astype(
                    "O"
                ),
                "eventduration": (1e3 * durations / dataset.sfreq).astype("O"),
            }
        )
    return epochs


def _channel_locations(dataset: EeglabDataset) -> list[dict[str, Any]]:
    locations = []
    channels = zip(dataset.channels, dataset.types, dataset.directions, strict=True)
    for name, kind, (right, front, up) in channels:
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
        locations.append({"labels": name, "type": kind.upper(), **place})
    return locations


def _struct_array(elements: list[dict[str, Any]]) -> Array:
    if not elements:
        return _EMPTY
    fields = [(key, object) for key in elements[0]]
    return np.array([tuple(element.values()) for element in elements], dtype=fields)
