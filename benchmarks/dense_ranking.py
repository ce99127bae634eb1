"""`rank-ica` with all its default methods on 128 simulated channels at 250 Hz.

The topic fits each method once, on a minute. A whole default run takes hours of processor time,
and so is asked for by its minutes: `python -m benchmarks.dense_ranking 60`.
"""

import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.harness import Row
from eegbench.core.status import FAILED
from tests.experiments.rank_ica.files import subject_raw

_ONE_FIT = "--rounds 0 --repeats 1 --set held_out=false"


def measure(minutes: float = 1, flags: str = _ONE_FIT) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        raw = subject_raw(n_channels=128, n_times=round(15_000 * minutes), sfreq=250.0)
        raw.save(path := f"{folder}/dense_raw.fif", verbose="error")
        words = ["eegbench", "rank-ica", path, "--jobs", "1", "--out", f"{folder}/out"]
        empty = os.environ | {"EEGBENCH_CACHE": f"{folder}/cache"}
        start = sum(os.times()[2:4])
        command = [sys.executable, "-m", *words, *flags.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=empty)
        seconds = sum(os.times()[2:4]) - start
        board = pd.read_csv(f"{folder}/out/leaderboard.csv", index_col="method")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20  # Linux counts in KiB.
    slowest = ", ".join(f"{it} {s:.0f} s" for it, s in board["seconds"].nlargest(5).items())
    yield Row(f"128 channels, {minutes:g} min", seconds, note=f"{flags}; {slowest}")
    yield Row("The largest process so far", peak, unit="GiB")
    yield Row("Methods that failed", board["status"].isin(FAILED).sum(), unit="", at_most=0)


if __name__ == "__main__":
    print(*measure(float(sys.argv[1]), flags=""), sep="\n")
