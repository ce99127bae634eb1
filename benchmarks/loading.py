"""Loading and preparing a recording of 128 channels at 1 kHz, against MNE; and ranking on it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

from benchmarks.harness import Row, cpu_seconds

_CHANNELS, _SFREQ, _BLOCK_S = 128, 1000, 20
# Each prints its processor time, imports included, and its peak memory.
_REPORT = "from benchmarks.harness import peak_bytes; print(time.process_time(), peak_bytes())"
_OURS = """
from eegbench.recordings import finding, load, preprocess, settings
steps = settings.Preparation()
preprocess.preprocess(load.load(finding.find_recordings(sys.argv[1:])[0], steps), steps)
"""
_MNE = """
import mne
mne.set_log_level("error")
mne.io.read_raw(sys.argv[1], preload=True).filter(1, None)
"""
_RANKING = "--method infomax --set methods.infomax.max_iterations=2 --repeats 1 --rounds 1"


def speed() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        write_noise(path := Path(folder, "long.edf"), minutes=10)
        # In turn, since the first to run waits longer for the system's fresh memory.
        runs = [[_cost(script, path)[0] for script in (_OURS, _MNE)] for _ in range(3)]
    ours, theirs = map(min, zip(*runs, strict=True))
    yield Row("Load and prepare 10 minutes", ours, "MNE, read and filter", theirs, at_least=2)
    yield from formats()


def measure() -> Iterator[Row]:
    yield from speed()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.edf")
        write_noise(path, minutes=60)
        seconds, peak = _cost(_OURS, path)
        per_value = peak / (_CHANNELS * _SFREQ * 3600)
        note = f"{seconds:.0f} s"
        yield Row("The same, an hour", per_value, unit="bytes a value", at_most=10, note=note)
        seconds, peak = peak_cost("rank-ica", path, _RANKING)
        per_value, note = peak / (_CHANNELS * _SFREQ * 3600), f"{seconds:.0f} s; {_RANKING}"
        yield Row("Ranking the hour", per_value, unit="bytes a value", at_most=10, note=note)


def formats() -> Iterator[Row]:
    """Within one process, on a motor run's 64 channels: as it is, and repeated to 10 minutes."""
    import mne
    import numpy as np

    from benchmarks.artefacts import motor_run
    from eegbench.recordings import finding, load, preprocess, settings

    def ours() -> None:
        steps = settings.Preparation()
        preprocess.preprocess(load.load(finding.find_recordings([path])[0], steps), steps)

    def theirs() -> None:
        mne.io.read_raw(path, preload=True).filter(1, None)

    mne.set_log_level("error")
    short = motor_run(7).copy().set_montage("colin27_1005")
    long = mne.io.RawArray(
        np.tile(short.get_data(), 16)[:, :300_000], mne.create_info(short.ch_names, 500, "eeg")
    )
    for raw, ending in product((short, long), ("_raw.fif", ".edf", ".bdf", ".vhdr", ".set")):
        with tempfile.TemporaryDirectory() as folder:
            (raw.save if ending == "_raw.fif" else raw.export)(path := Path(folder, f"a{ending}"))
            own, peer = (cpu_seconds(it, repeats=3)[0] for it in (ours, theirs))
        what = f"Load and prepare {raw.times[-1] / 60:.0f} min of {path.suffix}"
        yield Row(what, own, "MNE, read and filter", peer, at_least=2)


def peak_cost(name: str, path: Path, flags: str) -> tuple[float, int]:
    """Wall time, and the peak of all processes' memory, in which a shared page counts once."""
    command = [sys.executable, "-m", "eegbench", name, path, "--montage", "biosemi128"]
    command += ["--out", path.with_name("out"), *flags.split()]
    environment = os.environ | {"EEGBENCH_CACHE": str(path.with_name("cache"))}
    start, peak, quiet = time.perf_counter(), 0, subprocess.DEVNULL
    driver = psutil.Popen(command, env=environment, stdout=quiet, stderr=quiet)
    while driver.poll() is None:
        with suppress(psutil.Error):
            sizes = [it.memory_full_info() for it in (driver, *driver.children(recursive=True))]
            peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
        time.sleep(0.2)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, command)
    return time.perf_counter() - start, peak


def _cost(script: str, path: Path) -> list[float]:
    command = [sys.executable, "-c", f"import sys, time\n{script}\n{_REPORT}", path]
    return [*map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())]


def write_noise(path: Path, minutes: int) -> None:
    """One block of noise, repeated."""
    import edfio
    import numpy as np

    noise = np.random.default_rng(0).laplace(0, 10, (_CHANNELS, _BLOCK_S * _SFREQ))
    signals = [
        edfio.EdfSignal(
            row, _SFREQ, label=f"{'ABCD'[number // 32]}{number % 32 + 1}", physical_dimension="uV"
        )
        for number, row in enumerate(noise)
    ]
    edfio.Edf(signals).write(path)
    content, header = path.read_bytes(), 256 * (_CHANNELS + 1)
    with path.open("wb") as file:
        file.write(content[:236] + b"%-8d" % (60 * minutes) + content[244:header])
        file.writelines([content[header:]] * (60 * minutes // _BLOCK_S))
