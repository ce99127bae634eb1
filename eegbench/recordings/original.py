"""A recording as it came, as an MNE object, for exports that must lose nothing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import mne
import numpy as np

from eegbench.core.records import Array
from eegbench.electrodes.caps import MNE_HEAD_M
from eegbench.recordings.formats.reading import parsing, read_contents
from eegbench.recordings.formats.triggers import codes_of, is_trigger
from eegbench.recordings.load import load
from eegbench.recordings.records import Contents, Loaded, Marker, NoteLog, RecordingFile, about
from eegbench.recordings.repairs.channels import Channels, sort_channels
from eegbench.recordings.repairs.positions import place_channels
from eegbench.recordings.repairs.spans import is_event
from eegbench.recordings.settings import Loading

_KEPT_TYPES = ("ecg", "emg", "resp", "bio", "gsr", "temperature")


def as_it_came(file: RecordingFile, settings: Loading) -> Any:
    """An MNE `Raw` or `Epochs` with every channel, unfiltered, under the names that MNE reads.

    EEG and eye channels are in true volts, and those that `load` leaves out are in `bads`. Events,
    trigger codes, boundaries and bad spans are annotations. Epochs that `load` leaves out are
    dropped, since MNE cannot mark them. It holds no subject's details and no date.
    """
    loaded, log = load(file, settings), NoteLog(file.name)
    with about(file.path.name), parsing(file.path):
        contents = read_contents(file.path, settings, log)
        channels = sort_channels(contents, settings, log)
        info = _info(contents, channels, loaded, settings)
        volts = _volts(contents, channels, loaded)
        if contents.epoch_length:
            return _epochs(volts, info, loaded, contents.mne_object)
        # The lab's own event files count from the file's first sample.
        raw = mne.io.RawArray(volts, info, getattr(contents.mne_object, "first_samp", 0))
        return raw.set_annotations(_annotations(contents.markers, info))


def _info(contents: Contents, channels: Channels, loaded: Loaded, settings: Loading) -> Any:
    names, used = contents.layout.names, channels.is_scalp | channels.is_eye
    if contents.mne_object is not None:  # It has projectors, and the coils of any MEG.
        info = contents.mne_object.info.copy().anonymize().set_meas_date(None)
    else:
        # A voltage that is no EEG, such as BioSemi's EXG1, must stay one for its unit's sake.
        is_voltage = (np.array(contents.types) == "eeg") & np.isclose(contents.mne_scale, 1e-6)
        kinds = {
            "eeg": channels.is_scalp,
            "eog": channels.is_eye,
            "ecg": channels.is_heart,
            "stim": is_trigger(contents),
            "bio": is_voltage,
        }
        others = [kind if kind in _KEPT_TYPES else "misc" for kind in contents.types]
        types = np.select(list(kinds.values()), list(kinds), others)
        info = mne.create_info(list(names), contents.sfreq, types.tolist())
    # Bad channels get a position too, so that they can be interpolated.
    rows = np.flatnonzero(used)
    cap, _ = place_channels(contents.layout, channels, rows, settings.montage, NoteLog(""))
    if cap and (settings.montage or not info["dig"]):
        in_file = dict(zip(channels.names, names, strict=True))
        places = dict(zip(map(in_file.get, cap.names), MNE_HEAD_M * cap.directions, strict=True))
        info.set_montage(
            mne.channels.make_dig_montage(places, coord_frame="head"), on_missing="ignore"
        )
    left_out = {names[row] for row in rows} - set(loaded.file_channels)
    info["bads"] = [name for name in names if name in left_out | contents.marked_bad]
    return info


def _volts(contents: Contents, channels: Channels, loaded: Loaded) -> Array:
    """Voltages in the unit that `load` settled on, whole codes, and the rest as MNE reads it."""
    rows = [contents.layout.names.index(name) for name in loaded.file_channels]
    factors = contents.mne_scale[rows] / loaded.mne_scale
    scales = np.where(
        channels.is_scalp | channels.is_eye, 1e-6 * np.median(factors), contents.mne_scale
    )
    scales[rows] = 1e-6 * factors
    volts = contents.data * scales[:, None]
    for row in np.flatnonzero(is_trigger(contents)).tolist():
        codes = codes_of(contents, row)
        volts[row] = volts[row] if codes is None else codes
    return volts


def _epochs(volts: Array, info: Any, loaded: Loaded, fif: Any) -> Any:
    conditions = defaultdict(list)
    for marker in filter(is_event, loaded.markers):
        conditions[round(marker.start)].append(marker.name)
    starts = loaded.segments[:, 0]
    names = ["/".join(dict.fromkeys(conditions[start])) or "epoch" for start in starts]
    codes = {name: code for code, name in enumerate(dict.fromkeys(names), start=1)}
    if fif is not None and codes.keys() <= fif.event_id.keys():
        codes = {name: fif.event_id[name] for name in codes}
    # MNE counts an epoch from its event, which may lie before the first sample.
    lead = round(-loaded.first_time_s * loaded.sfreq)
    origin = max(0, -lead)
    events = np.column_stack([origin + starts + lead, 0 * starts, [codes[name] for name in names]])
    data = np.array([volts[:, start:stop] for start, stop in loaded.segments])
    epochs = mne.EpochsArray(data, info, events, loaded.first_time_s, codes, proj=False)
    if fif is not None:
        epochs.baseline = fif.baseline
        if fif.metadata is not None:
            epochs.metadata = fif.metadata.iloc[starts // loaded.epoch_length]
    return epochs.set_annotations(_annotations(loaded.inner_events, info, origin))


def _annotations(markers: Sequence[Marker], info: Any, origin: int = 0) -> Any:
    return mne.Annotations(
        [(origin + marker.start) / info["sfreq"] for marker in markers],
        [marker.length / info["sfreq"] for marker in markers],
        # MNE knows a bad span by the start of its name.
        ["BAD_" * (it.bad and not it.name.lower().startswith("bad")) + it.name for it in markers],
        ch_names=[[it for it in marker.channels if it in info["ch_names"]] for marker in markers],
    )
