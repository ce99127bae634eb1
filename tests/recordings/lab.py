"""Small simulated recordings, saved in each format as other programs save them."""

import edfio
import mne
import numpy as np
import pybv
from scipy.io import loadmat, savemat

from eegbench.electrodes.caps import template_cap
from eegbench.recordings.epochs import cut_conditions
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.load import load
from eegbench.recordings.preprocess import preprocess
from eegbench.recordings.settings import Preparation

SFREQ = 100.0
NAMES = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()  # noqa: SIM905
FORMATS = [".set", ".edf", ".bdf", ".vhdr", ".fif"]


def eeg(directions=None, seconds=30, seed=0):
    """Microvolts that vary smoothly over the scalp, plus sensor noise."""
    directions = template_cap(NAMES).directions if directions is None else directions
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(3, 60))
    maps = np.exp(4 * (directions @ (centres / np.linalg.norm(centres, axis=0)) - 1))
    n_times = int(seconds * SFREQ)
    return 6 * maps @ rng.laplace(size=(60, n_times)) + rng.normal(0, 2, (len(maps), n_times))


def as_raw(microvolts, names=NAMES, notes=(), positions=None, types="eeg"):
    """`notes` are (onset, duration, text)."""
    raw = mne.io.RawArray(1e-6 * microvolts, mne.create_info(list(names), SFREQ, types))
    if positions is not None:
        places = dict(zip(names, positions, strict=True))
        raw.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"))
    return raw.set_annotations(mne.Annotations(*zip(*notes, strict=True))) if notes else raw


def save(path, microvolts, names=NAMES, notes=(), positions=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".edf", ".bdf"):
        return save_edf(path, microvolts, names, notes)
    if path.suffix == ".vhdr":
        events = [
            {"onset": round(onset * SFREQ), "duration": max(1, round(duration * SFREQ))}
            | {"description": text, "type": "Comment"}
            for onset, duration, text in notes
        ]
        where = {"fname_base": path.stem, "folder_out": path.parent}
        pybv.write_brainvision(
            data=1e-6 * microvolts,
            sfreq=SFREQ,
            ch_names=list(names),
            events=events or None,
            **where,
        )
        markers = path.with_suffix(".vmrk")
        text = markers.read_text(encoding="utf-8").replace("Comment,BAD", "Bad Interval,")
        markers.write_text(text.replace("Comment,boundary", "New Segment,"), encoding="utf-8")
    elif path.suffix == ".set":
        as_raw(microvolts, names, notes, positions).export(path)
    else:
        as_raw(microvolts, names, notes, positions).save(path, verbose="error")
    return path


def save_edf(path, signals, names=NAMES, notes=(), units=None, rates=None):
    file, signal = (
        (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    )
    units, rates = units or {}, rates or {}
    written = [
        signal(
            values,
            rates.get(name, SFREQ),
            label=name,
            physical_dimension=units.get(name, "uV"),
            physical_range=(-(2**23), 2**23 - 1) if name == "Status" else None,
        )
        for name, values in zip(names, signals, strict=True)
    ]
    file(written, annotations=[edfio.EdfAnnotation(*note) for note in notes]).write(path)
    return path


def edit_set(path, **fields):
    stored = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    savemat(path, stored | fields)


def loaded(path, eyes=True, **settings):
    return load(find_recordings([path])[0], Preparation(**settings), eyes=eyes)


def prepared(path, **settings):
    return preprocess(loaded(path, **settings), Preparation(**settings))


def trials(path, event, span=(0, 0.5), baseline=(-0.2, 0), margin=0, **settings):
    steps = Preparation(**{"highpass": 0} | settings)
    recording = loaded(path, eyes=False, **settings)
    return cut_conditions(recording, steps, {"": event}, span, baseline, margin)[""]


def told(result):
    """All that the user is told was changed or is in doubt."""
    return " ".join(note.text for note in result.notes if note.level != "info")


def noted(result):
    """The routine notes too."""
    return " ".join(note.text for note in result.notes)


def centred(microvolts):
    return microvolts - microvolts.mean(axis=1, keepdims=True)
