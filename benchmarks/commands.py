"""The long commands beside the last release, from an empty cache. Keep two cores idle."""

import math
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import LAST_VERSION, PROJECT, Row, released_tree
from eegbench.core.folders import data_folder
from eegbench.core.records import Array

FIRST = "invert --method enet --method eloreta"
# Each command, with its target.
COMMANDS = {
    "invert": 2,
    "invert {samples}/generators/sep-ave.fif --latency 30ms": 3,
    "invert {samples}/n400 --contrast Violation Control --window 400ms 600ms": 2,
    "rank-ica {samples}/motor/S001R03.edf": 2,
}
# The last release lacks this method, and is timed without it.
WITH_OURS = " --method default --method ica-auto"
# These compile the same kernels in a fraction of the time.
WARM_UPS = (
    "invert --set sources.cases=1 --set inverse_crime=true",
    "invert {samples}/generators/faces-ave.fif --event faces --latency 160ms --set rehearsal=0",
    "rank-ica {samples}/rest/Subject01_1.edf --rounds 1 --repeats 1 --set minutes=1",
)


def measure() -> Iterator[Row]:
    trees = (PROJECT, released_tree())
    for tree in trees:
        for command in WARM_UPS:
            seconds(command, tree)
    seconds(WARM_UPS[-1] + WITH_OURS, PROJECT)
    for command, target in COMMANDS.items():
        ours, theirs = least(command, trees, 1 if command.startswith("rank-ica") else 3)
        what = f"`eegbench {command.replace('{samples}/', '')}`"
        yield Row(what, ours, LAST_VERSION, theirs, at_least=target)
        if command.startswith("rank-ica"):
            ours = seconds(command + WITH_OURS, PROJECT)
            yield Row("The same, with `ica-auto`", ours, LAST_VERSION, theirs, at_least=target)
    ours, theirs = least(FIRST, trees, 3, compiled=False)
    yield Row(f"The first `eegbench {FIRST}`", ours, LAST_VERSION, theirs, at_least=2)


def least(command: str, trees: Sequence[Path], repeats: int, **how: bool) -> Array:
    """Each tree's least time. They take turns, so that a slow spell of the machine hits both."""
    return np.min([[seconds(command, tree, **how) for tree in trees] for _ in range(repeats)], 0)


def seconds(command: str, tree: Path, *, compiled: bool = True) -> float:
    """The wall time of one run, or NaN. compiled: whether it finds the kernels of earlier runs."""
    samples = data_folder().parent / "samples"
    arguments = [word.format(samples=samples) for word in shlex.split(command)]
    with TemporaryDirectory() as scratch:
        environment = os.environ | {
            "PYTHONPATH": str(tree),
            "EEGBENCH_CACHE": f"{scratch}/cache",
            "PYTHONDONTWRITEBYTECODE": "",  # Installed programs have their bytecode.
            "ORT_DISABLE_TELEMETRY": "1",
            **({} if compiled else {"XDG_CACHE_HOME": f"{scratch}/user"}),
        }
        start = time.perf_counter()
        line = [sys.executable, "-m", "eegbench", *arguments]
        ended = subprocess.run(line, cwd=scratch, env=environment, capture_output=True, text=True)
        if ended.returncode:
            print(f"eegbench {command} failed in {tree}:\n{ended.stderr}", file=sys.stderr)
            return math.nan
        return time.perf_counter() - start
