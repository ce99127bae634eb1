"""Write a decomposition for MNE and for EEGLAB.

Both files are built from the prepared recording alone, so nothing of the original's header
(subject, dates, comments, digitised head shape) can reach them. The .set has its events.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Note
from eegbench.electrodes.names import listed
from eegbench.ica.exchange.eeglab import EeglabDataset, locking_event, write_dataset
from eegbench.recordings.original import montage_of
from eegbench.recordings.records import Marker, Prepared


def export_ica(
    prepared: Prepared,
    unmixing: Array,
    folder: Path,
    stem: str,
    exclude: Sequence[int] = (),
    urevents: Sequence[dict[str, Any]] = (),
) -> list[Note]:
    """Write `<stem>-ica.fif` and `<stem>.set`, never over a file.

    With eye or unplaced channels, `<stem>_scalp_ica.fif` has the components without those.

    unmixing: (n_components, n_channels), acting on µV over `prepared.channels`.
    exclude: the components that both files mark for removal.
    """
    endings = ("-ica.fif", "_scalp_ica.fif", ".set", ".fdt")
    fif, scalp_fif, dataset, _ = free_paths(folder, stem, endings)
    weights, maps = prepared.in_file_reference(unmixing)
    files = {fif: (weights, np.arange(len(maps)))}
    if prepared.cap and len(prepared.placed) < len(maps):
        # mne-icalabel takes placed EEG channels only. With sources of one variance, the
        # pseudo-inverse of their maps is the best estimate of them from those channels.
        sizes = np.sqrt(np.diag(unmixing @ prepared.covariance @ unmixing.T))
        scalp = maps[prepared.placed] * sizes
        files[scalp_fif] = np.linalg.pinv(scalp / scalp.std()), prepared.placed
    with mne.use_log_level("error"):
        for path, (matrix, rows) in files.items():
            ica = _mne_ica(prepared, matrix, rows)
            ica.exclude = [int(index) for index in exclude]
            ica.save(path)
    write_dataset(replace(_dataset(prepared), urevents=urevents), dataset, unmixing, exclude)
    renamed = [f"{it} to {fif_name(it)}" for it in prepared.file_channels if fif_name(it) != it]
    text = (
        "MNE's ICA files hold only ASCII names without a colon, so channels are renamed in the "
        f"-ica.fif files: {listed(renamed, 8)}. Rename yours likewise before you apply one."
    )
    return [Note(prepared.name, text, "changed")] if renamed else []


def free_paths(folder: Path, stem: str, endings: Sequence[str]) -> list[Path]:
    """Make the folder, and refuse if any of the files is there."""
    paths = [folder / f"{stem}{ending}" for ending in endings]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(
            f"{taken[0]} exists, and an export replaces no file. Choose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return paths


def fif_name(channel: str) -> str:
    """A channel's name as an -ica.fif can hold it."""
    return channel.replace(":", "-").encode("ascii", "backslashreplace").decode()


def _directions(prepared: Prepared, names: Sequence[str]) -> dict[str, Array]:
    placed = [names[row] for row in prepared.placed]
    return dict(zip(placed, prepared.cap.directions, strict=True)) if prepared.cap else {}


def _mne_ica(prepared: Prepared, unmixing: Array, rows: Array) -> Any:
    names = [fif_name(name) for name in prepared.file_channels]
    directions = _directions(prepared, names)
    # MNE draws no scalp map if an EEG channel lacks a position.
    types = ["eeg" if name in directions or not directions else "misc" for name in names]
    info = mne.create_info(names, prepared.sfreq, np.where(prepared.is_eye, "eog", types).tolist())
    if directions:
        info.set_montage(montage_of(directions))

    # With axes for the whole of channel space, MNE leaves alone what the components do not span.
    axes = np.linalg.svd(unmixing)[2]
    axes = np.pad(axes, ((0, max(0, len(unmixing) - len(axes))), (0, 0)))
    ica = mne.preprocessing.ICA(n_components=len(unmixing), method="infomax")
    ica.method, ica.fit_params = "eegbench", {}
    ica.info, ica.ch_names = mne.pick_info(info, rows), [names[row] for row in rows]
    ica.current_fit = "epochs" if prepared.epoched else "raw"
    ica.n_components_, ica.n_samples_, ica.reject_ = len(unmixing), prepared.data.shape[1], None
    ica.pre_whitener_ = prepared.mne_scale[rows, None]
    ica.pca_mean_, ica.pca_components_ = np.zeros(len(rows)), axes
    variances = np.diag(axes @ prepared.covariance[np.ix_(rows, rows)] @ axes.T)
    ica.pca_explained_variance_ = variances.clip(1e-12)
    ica.unmixing_matrix_ = unmixing @ axes[: len(unmixing)].T
    return ica


def _dataset(prepared: Prepared) -> EeglabDataset:
    events = list(prepared.events)
    length = int(np.diff(prepared.segments[0])[0]) if prepared.epoched else 0
    if length:
        timing = length, prepared.first_time_s, prepared.sfreq
        events = [locking_event(it, *timing) for it in events]
        named = {it.start // length for it in events}
        unnamed = [start for start in prepared.segments[:, 0] if start // length not in named]
        events += [locking_event(Marker("epoch", start), *timing) for start in unnamed]
        events += prepared.inner_events
    else:
        events += [Marker("boundary", join) for join in prepared.segments[1:, 0].tolist()]
    return EeglabDataset(
        prepared.file_channels,
        np.where(prepared.is_eye, "eog", "eeg").tolist(),
        _directions(prepared, prepared.file_channels),
        prepared.data,
        prepared.sfreq,
        events,
        length,
        prepared.first_time_s,
        "A decomposition, with the data as eegbench prepared them for it.",
    )
