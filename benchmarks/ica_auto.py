"""`ica-auto` beside its rivals: true maps, real recordings, mains hum, time and memory.

The real recordings are the tutorial and those in `samples/`, beside the data folder.
"""

import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import mne
import numpy as np
import pandas as pd

import eegbench
from benchmarks.harness import Row, cpu_seconds
from eegbench.core.folders import data_folder
from eegbench.core.records import Array, Recording
from eegbench.core.registry import decompositions
from eegbench.experiments.rank_ica.fitting import half, taken
from eegbench.ica import PAPER_METHODS
from eegbench.ica.measures.recovery import RECOVERED, recovery, seed_agreement
from eegbench.ica.numerics.whitening import principal_whitening
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.load import load
from eegbench.recordings.preprocess import preprocess
from eegbench.recordings.settings import Preparation
from eegbench.simulation.subjects import simulate_subject

OURS = "ica-auto"
_RIVALS = (*PAPER_METHODS, "picard", "picard-o", "amica")
_REAL_RIVALS = ("infomax", "picard", "amica", "sobi", "sons")
_KINDS = ("mixed", "rhythms", "spikes")
# The sizes of the judges' record, in its proportions. No constant was set on this seed.
_SIZES, _SEED = [(24, 12_000)] * 5 + [(32, 22_000)] * 3, 31_415
_PASSES = 10
_USED_FOR_CONSTANTS = ("S001R02", "S001R04", "Subject00_1", "Subject01_1")


def measure() -> Iterator[Row]:
    for part in (simulated, real, mains, cost):
        yield from part()


def simulated() -> Iterator[Row]:
    rows = []
    for number, (kind, size) in enumerate(product(_KINDS, _SIZES)):
        subject = simulate_subject(np.random.default_rng([_SEED, number]), *size, 125.0, kind)
        for name in (OURS, *_RIVALS):
            maps = np.linalg.pinv(_fit(name, Recording(subject.data, subject.sfreq)))
            rows.append((name, kind, np.sum(recovery(subject.maps, maps) > RECOVERED)))
        rows.append(("sources", kind, len(subject.kinds)))
    table = pd.DataFrame(rows).pivot_table(2, 0, 1)
    table["all kinds"] = table.mean(axis=1)
    for kind, found in table.items():
        best = found[list(_RIVALS)].nlargest(3)
        least = 1.2 * best.max() if kind == "all kinds" else best.max() - 1
        note = ", ".join(f"{name} {found[name]:.2f}" for name in [*best.index, "infomax"])
        what = f"True maps found, of {found['sources']:.1f}: {kind}"
        yield Row(what, found[OURS], unit="maps", at_least=least, note=note)


def real() -> Iterator[Row]:
    samples = data_folder().parent / "samples"
    paths = [_tutorial(), *sorted(samples.glob("motor/*.edf")), *sorted(samples.glob("rest/*.edf"))]
    scores = pd.concat(map(_real_scores, paths))
    seen = scores["recording"].isin(_USED_FOR_CONSTANTS)
    for title, part in {"new": scores[~seen], "used for constants": scores[seen]}.items():
        for column in ("planted", "brain_components", "halves"):
            table = part.pivot_table(column, "recording", "method")
            means = table.mean()
            rivals = table[list(_REAL_RIVALS) if column == "planted" else ["infomax"]]
            note = ", ".join(f"{name} {mean:.3g}" for name, mean in means.drop(OURS).items())
            note += f"; level or ahead on {sum(table[OURS] >= rivals.max(axis=1))}"
            what = f"{column}, {len(table)} recordings, {title}"
            yield Row(what, means[OURS], unit="", at_least=rivals.mean().max(), note=note)
    people = scores[~scores["recording"].str.match("S001R(?!03)")]
    means = people.groupby("method")["brain_components"].mean()
    yield Row(
        "brain_components, a recording of each person",
        means[OURS],
        unit="",
        at_least=means["infomax"],
    )


def mains() -> Iterator[Row]:
    eeg = _prepared(_tutorial())
    hum = np.sqrt(2) * np.sin(2 * np.pi * 50 * np.arange(eeg.data.shape[1]) / eeg.sfreq)
    for microvolts in (20, 2):
        pattern = np.random.default_rng(microvolts).normal(0, microvolts, len(eeg.data))
        recording = Recording(eeg.data + np.outer(pattern, hum), eeg.sfreq)
        shares = {
            name: np.max(np.corrcoef(hum, _fit(name, recording) @ recording.data)[0, 1:] ** 2)
            for name in (OURS, "extended-infomax", "infomax")
        }
        note = ", ".join(f"{name} {share:.2f}" for name, share in shares.items() if name != OURS)
        what = f"Hum of {microvolts} µV, its share of one component"
        yield Row(what, shares[OURS], unit="", at_least=0.9, note=note)


def cost() -> Iterator[Row]:
    """MNE is handed white data and stopped early, so each ratio is a lower bound."""
    data = simulate_subject(np.random.default_rng(_SEED), 71, 250_000).data
    short, long = Recording(data[:, :62_500].copy(), 250.0), Recording(data, 250.0)
    _fit(OURS, short)  # Compiles the kernels.
    white = np.ascontiguousarray((principal_whitening(data) @ data).T)
    peer = partial(mne.preprocessing.infomax, white, extended=True, max_iter=_PASSES, verbose=False)
    theirs = cpu_seconds(partial(peer, rng=0))[0]
    # At 125 Hz no samples are averaged.
    for recording in (long, Recording(data, 125.0)):
        ours = cpu_seconds(partial(_fit, OURS, recording))[0]
        what = f"71 × 250,000 at {recording.sfreq:g} Hz"
        yield Row(what, ours, f"{_PASSES} passes of MNE's extended Infomax", theirs, at_least=2)
    few, many = _megabytes(short), _megabytes(long)
    yield Row("Peak memory", many, "a quarter of the samples", few, "MB", growth=True, at_most=4.2)


def _fit(name: str, recording: Recording) -> Array:
    return decompositions[name](recording, np.random.default_rng(0)).matrix


def _tutorial() -> Path:
    return data_folder() / "eeglab" / "eeglab_data.set"


def _prepared(path: Path) -> Recording:
    """As `rank-ica` prepares it."""
    settings = Preparation()
    (file,) = find_recordings([path], settings.person)
    prepared = preprocess(load(file, settings), settings.steps)
    full = prepared.rank == len(prepared.channels)
    data = prepared.data if full else prepared.basis @ prepared.data
    return Recording(data, prepared.sfreq, prepared.segments)


def _real_scores(path: Path) -> pd.DataFrame:
    """A ranking's scores, and how well the components of two halves of the recording agree."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"repeats": 1, "held_out": False, "jobs": 1, "out": Path(folder) / "run"}
        scores = eegbench.rank_ica(path, methods=[OURS, *_REAL_RIVALS], **settings).tables["scores"]
    recording = _prepared(path)
    halves = [taken(recording, half(recording.segments, which)) for which in (0, 1)]
    agreement = {
        name: seed_agreement([_fit(name, it) for it in halves], np.cov(recording.data))
        for name in (OURS, "infomax")
    }
    return scores.assign(halves=scores["method"].map(agreement))


def _megabytes(recording: Recording) -> float:
    tracemalloc.start()
    _fit(OURS, recording)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
