"""FieldTrip's raw and timelock structures. MNE must be told which, and the channels' types."""

from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.electrodes.caps import Layout
from eegbench.electrodes.files import stated_axes
from eegbench.electrodes.names import landmark, listed
from eegbench.recordings.formats.common import empty_samples, numbered_repeats
from eegbench.recordings.formats.eeglab import Struct
from eegbench.recordings.records import Contents, Marker

_NOT_VOLTAGES = {"freq": "spectra", "topo": "components", "individual": "several people's averages"}


def read_fieldtrip(path: Path) -> Contents:
    """Trials on one time axis are epochs, and any others the pieces of a continuous recording."""
    struct = _structure(path)
    names, averaged = _texts(struct["label"]), "trial" not in struct
    stored = struct["avg" if averaged else "trial"]
    trials = [stored] if np.ndim(stored[0]) < 2 else list(stored)
    times = [struct["time"]] * len(trials) if np.ndim(struct["time"][0]) == 0 else struct["time"]
    if [np.shape(it) for it in trials] != [(len(names), len(it)) for it in times]:
        raise InputError("Its samples are not channels by times, as `label` and `time` list them.")
    sfreq = float(np.ravel(struct.get("fsample", 1 / np.diff(times[0]).mean()))[0].round(6))
    *starts, n_samples = np.cumsum([0, *map(len, times)]).tolist()
    data = np.concatenate(trials, axis=1, out=empty_samples(len(names), n_samples))
    data *= 1e6  # FieldTrip has no fixed unit. As in MNE, it is volts until the amplitude objects.
    volts = np.full(len(names), 1e6)
    contents = Contents(
        _layout(struct, names), _types(struct, names), data, sfreq, volts, 1 / volts, [path]
    )

    conditions = ["average" if averaged else "epoch"] * len(trials)
    codes = np.asarray(struct.get("trialinfo", []))
    if codes.size and codes.dtype.kind in "iuf" and not averaged:
        conditions = [f"{code:.15g}" for code in codes.reshape(len(trials), -1)[:, 0]]
    zeros = [-time[0] * sfreq for time in times]
    alike = np.ptp(zeros) < 0.5 and len(set(map(len, times))) == 1
    if averaged or (alike and len(trials) > 1):
        contents.form = "averaged" if averaged else "epoched"
        contents.epoch_length, contents.first_time_s = len(times[0]), float(times[0][0])
        contents.n_averaged = (int(np.max(struct.get("dof", 1))),) * averaged
        contents.markers = list(map(Marker, conditions, starts))
    else:
        contents.markers = [Marker("boundary", start) for start in starts[1:]] + [
            Marker(name, start + zero)
            for name, start, zero, time in zip(conditions, starts, zeros, times, strict=True)
            if time[0] < 0 <= time[-1]
        ]
    return contents


def _structure(path: Path) -> Struct:
    variables = read_mat(path, ignore_fields=["previous"])
    found = {
        name: it
        for name, it in (variables | {"": variables}).items()  # `save -struct` has no name.
        if isinstance(it, dict) and "label" in it and it.keys() & {"trial", "avg", *_NOT_VOLTAGES}
    }
    if len(found) != 1 and "data" not in found:
        held = f"several ({listed(list(found))})" if found else "none"
        raise InputError(
            f"A .mat file must hold one FieldTrip structure, with `label`, `time`, and `trial` or "
            f"`avg`, and it holds {held}. Save one alone, outside any cell array."
        )
    struct = found.get("data") or found.popitem()[1]
    for field, content in _NOT_VOLTAGES.items():
        if field in struct:
            raise InputError(f"It holds {content}. Give one person's voltages over time.")
    return struct


def _texts(cells: Any) -> list[str]:
    return [str(cell) for cell in np.ravel(cells)]


def _by_label(struct: Struct, part: str, field: str) -> dict[str, Any]:
    """A field of the header or of the sensors, which list channels that the data may lack."""
    given = struct.get(part)
    if not isinstance(given, dict) or not {"label", field} <= set(given):
        return {}
    return dict(zip(_texts(given["label"]), given[field], strict=False))


def _types(struct: Struct, names: list[str]) -> list[str]:
    types = dict.fromkeys(_by_label(struct, "opto", "label"), "nirs")
    types |= dict.fromkeys(_by_label(struct, "grad", "label"), "meg")
    for part in ("elec", "hdr"):
        stated = _by_label(struct, part, "chantype")
        types |= {name: str(it).casefold() for name, it in stated.items() if it != "unknown"}
    return [types.get(name, "eeg") for name in names]


def _layout(struct: Struct, names: list[str]) -> Layout:
    places: dict[str, Array] = {}
    for field in ("pnt", "elecpos", "chanpos"):  # From FieldTrip's oldest name to its newest.
        places |= _by_label(struct, "elec", field)
    axes = stated_axes({"EEGCoordinateSystem": places and struct["elec"].get("coordsys")})
    places = {name.casefold(): axes @ xyz for name, xyz in places.items()}
    positions = np.array([places.get(name.casefold(), np.full(3, np.nan)) for name in names])
    marks = {key: xyz for name, xyz in places.items() if (key := landmark(name))}
    return Layout(numbered_repeats(names), positions, marks)
