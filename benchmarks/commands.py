"""Whole commands beside version 0.1.0, in the same environment. Wall times: keep two cores idle."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import PROJECT, Row, released_tree

TUTORIAL = "{data}/eeglab/eeglab_data.set"
# A command, and how many times as fast it should be: from an empty cache, and repeated.
COMMANDS = (
    ("invert --method enet", 2, 3),
    (f"invert {TUTORIAL} --event square --latency 0.281", 2, 3),
    (f"rank-ica {TUTORIAL}", 0.5, 3),
    ("invert --method enett", 4, None),
    ("rank-ica --set repets=1", 4, None),
)
_MOST_TRIES, _PATIENCE_SECONDS = 5, 50


def measure() -> Iterator[Row]:
    for command, cold, cached in COMMANDS:
        for tree in (PROJECT, released_tree()):
            seconds(command, tree, runs=1)  # So that no timed run compiles a kernel.
        yield from compared(command, cold, cached)


def compared(command: str, cold: float, cached: float | None) -> Iterator[Row]:
    ours, theirs = least_seconds(command, runs=4 if cached else 1)
    what = f"`eegbench {command.replace('{data}/eeglab/', '')}`"
    yield Row(what, ours[0], "0.1.0", theirs[0], at_least=cold)
    if cached:
        yield Row(f"{what}, repeated", min(ours[1:]), "0.1.0", min(theirs[1:]), at_least=cached)


def least_seconds(command: str, runs: int) -> list[list[float]]:
    """Ours and 0.1.0's. Short commands are timed by turns, since a machine's speed drifts."""
    tries, deadline = [], time.perf_counter() + _PATIENCE_SECONDS
    while len(tries) < _MOST_TRIES and time.perf_counter() < deadline:
        tries.append([seconds(command, tree, runs) for tree in (PROJECT, released_tree())])
    return np.min(tries, axis=0).tolist()


def seconds(command: str, tree: Path, runs: int) -> list[float]:
    """Of each run, the first from an empty cache."""
    from eegbench.core.folders import data_folder

    arguments = [word.format(data=data_folder()) for word in shlex.split(command)]
    times = []
    with TemporaryDirectory() as scratch:
        shutil.copytree(tree / "configs", f"{scratch}/configs")
        own = {"PYTHONPATH": str(tree), "EEGBENCH_CACHE": f"{scratch}/cache"}
        # Installed programs have their bytecode.
        environment = os.environ | own | {"PYTHONDONTWRITEBYTECODE": ""}
        for _ in range(runs):
            start = time.perf_counter()
            line = [sys.executable, "-m", "eegbench", *arguments]
            ended = subprocess.run(
                line, cwd=scratch, env=environment, capture_output=True, text=True
            )
            times.append(time.perf_counter() - start)
            if ended.returncode and "Did you mean" not in ended.stderr:
                sys.exit(f"eegbench {command} failed in {tree}:\n{ended.stderr}")
    return times
