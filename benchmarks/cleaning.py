"""`rank-ica --remove` beside MNE's extended Infomax with mne-icalabel, and on the motor runs.

The rule of removal was chosen on other recordings, donors and seeds, and on motor runs R03 and R04.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from scipy.signal import welch

from benchmarks.artefacts import KINDS, SAMPLES, SFREQ, artefact, clean_eeg, motor_run
from benchmarks.harness import Row, cpu_seconds
from benchmarks.mne_cleaning import theirs
from eegbench.core.records import Array, Recording
from eegbench.core.registry import decompositions
from eegbench.ica.artefacts import choose, heartbeats
from eegbench.ica.cleaning import clean
from eegbench.ica.exchange.cleaned import write_cleaned
from eegbench.ica.labels import label_components
from eegbench.ica.mains import remove_mains
from eegbench.recordings.load import load
from eegbench.recordings.original import as_it_came
from eegbench.recordings.preprocess import preprocess
from eegbench.recordings.records import RecordingFile
from eegbench.recordings.settings import Preparation

_CASES = (("Subject02", 11), ("Subject03", 7), ("closed", 11))
_REMOVED = ("eye", "muscle", "heart", "line")
_PEER = "MNE and mne-icalabel"


def measure() -> Iterator[Row]:
    mne.set_log_level("error")
    yield from _added_artefacts()
    yield from _motor_runs()
    raw, rng = clean_eeg("Subject02"), np.random.default_rng(100)
    added = sum(artefact(it, 7, raw, rng) for it in KINDS)
    yield _whole_commands(mne.io.RawArray(raw.get_data() + added, raw.info))
    yield _whole_commands(motor_run(7).copy().set_montage("colin27_1005"))


def _added_artefacts() -> Iterator[Row]:
    seconds = []
    for kinds in [*zip(KINDS), KINDS]:
        errors = []
        for seed, (name, donor) in enumerate(_CASES, start=200):
            raw, rng = clean_eeg(name), np.random.default_rng(seed)
            truth, added = raw.get_data(), sum(artefact(it, donor, raw, rng) for it in kinds)
            with TemporaryDirectory() as folder:
                mne.io.RawArray(truth + added, raw.info).save(path := Path(folder, "a_raw.fif"))
                if not seconds:
                    ours(path)  # So that no timed call compiles a kernel.
                timed = [cpu_seconds(lambda: it(path)) for it in (ours, theirs)]  # noqa: B023
            seconds.append([it for it, _ in timed])
            left = [data - truth for _, data in timed]
            errors.append([100 * _power(it) / _power(truth) for it in (*left, added)])
        own, peer, before = np.mean(errors, axis=0)
        note = f"uncleaned {before:.0f}%; each: {np.round(errors, 1)[:, :2].tolist()}"
        yield Row(f"Error, {' + '.join(kinds)}", own, _PEER, peer, "%", True, at_most=1, note=note)
    own, peer = np.mean(seconds, axis=0)
    yield Row("Read, fit, label, clean and write", own, _PEER, peer, at_least=2)


def _power(data: Array) -> float:
    """In the average reference, which is the one that MNE's result is in."""
    return (data - data.mean(axis=0)).var(axis=1).sum()


def ours(path: Path) -> Array:
    """The command's steps, without its ranking and its report."""
    file, settings = RecordingFile("a", path), Preparation()
    loaded = load(file, settings)
    remove_mains(loaded.data, loaded.segments, loaded.sfreq)
    prepared = preprocess(loaded, settings)
    recording = Recording(prepared.basis @ prepared.data, prepared.sfreq, prepared.segments)
    fit = decompositions["infomax"].function(recording, np.random.default_rng(0))
    labels = label_components(prepared, unmixing := fit.matrix @ prepared.basis)
    removed = {number: labels["label"][number] for number in choose(labels, _REMOVED)[0]}
    clean(original := as_it_came(file, settings), prepared, unmixing, removed, True)
    with TemporaryDirectory() as folder:
        write_cleaned(original, prepared, Path(folder), "a", "")
    return original.volts


def _motor_runs() -> Iterator[Row]:
    """Heartbeats have power at 8 to 13 Hz too, so the rhythm is also measured without them."""
    for number in (3, 4, 7, 11):
        path = SAMPLES / "motor" / f"S001R{number:02}.edf"
        raw = mne.io.read_raw_edf(path)
        both = np.array([raw.get_data(), ours(path)])[..., :-SFREQ]
        central = both[:, [raw.ch_names.index(it) for it in ("C3..", "C4..")]]
        # Without ICA: beats are timed at the back of the head, and each channel's mean one goes.
        beats = heartbeats(both[0, -18:].mean(axis=0), SFREQ)[1:-1]
        around, beatless = beats[:, None] + np.arange(-32, 64), central.copy()
        mean = central[..., around].mean(axis=-2)
        for samples in around:
            beatless[..., samples] -= mean - np.linspace(mean[..., 0], mean[..., -1], 96, axis=-1)
        for what, data in (("8 to 13 Hz", central), ("the same without heartbeats", beatless)):
            hertz, density = welch(data, SFREQ, nperseg=2 * SFREQ)
            power = density[..., (hertz >= 8) & (hertz <= 13)].sum(axis=-1)
            kept = 100 * power[1] / power[0]
            note = f"C3 {kept[0]:.1f}%, C4 {kept[1]:.1f}%"
            yield Row(f"R{number:02}, {what}", kept.min(), unit="% kept", at_least=95, note=note)
        hertz, density = welch(both, SFREQ, nperseg=4 * SFREQ)
        mains = density[..., np.abs(hertz - 60) <= 0.25].sum(axis=(1, 2))
        yield Row(f"R{number:02}, at 60 Hz", 100 * mains[1] / mains[0], unit="% left", at_most=10)


def _whole_commands(raw: mne.io.BaseRaw) -> Row:
    """With start-up, and for eegbench with its scores, exports and report."""
    with TemporaryDirectory() as folder:
        raw.save(path := f"{folder}/a_raw.fif")
        flags = f"--method infomax --remove {','.join(_REMOVED)} --jobs 1 --out"
        seconds = []
        for words in (
            ["eegbench", "rank-ica", path, *flags.split(), f"{folder}/out"],
            ["benchmarks.mne_cleaning", path],
        ):
            start = sum(os.times()[2:4])
            empty = os.environ | {"EEGBENCH_CACHE": f"{folder}/cache"}
            subprocess.run(
                [sys.executable, "-m", *words], check=True, capture_output=True, env=empty
            )
            seconds.append(sum(os.times()[2:4]) - start)
    return Row(
        f"The whole command, {len(raw.ch_names)} channels",
        seconds[0],
        _PEER,
        seconds[1],
        at_least=2,
    )
