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
from eegbench.core.folders import data_folder

TUTORIAL = "{data}/eeglab/eeglab_data.set"
COMMANDS = (
    "invert --method enet",
    f"invert {TUTORIAL} --event square --latency 0.281",
    f"rank-ica {TUTORIAL}",
)
_MOST_TRIES, _PATIENCE_SECONDS = 5, 50


def measure() -> Iterator[Row]:
    for command in COMMANDS:
        for tree in (PROJECT, released_tree()):
            seconds(command, tree)  # So that no timed run compiles a kernel.
        yield compared(command)


def compared(command: str, at_least: float | None = None) -> Row:
    """Short commands are timed by turns, since a machine's speed drifts."""
    tries, deadline = [], time.perf_counter() + _PATIENCE_SECONDS
    while len(tries) < _MOST_TRIES and time.perf_counter() < deadline:
        tries.append([seconds(command, tree) for tree in (PROJECT, released_tree())])
    ours, theirs = np.min(tries, axis=0).tolist()
    what = f"`eegbench {command.replace('{data}/eeglab/', '')}`"
    return Row(what, ours, "0.1.0", theirs, at_least=at_least)


def seconds(command: str, tree: Path) -> float:
    """The wall time of one run from an empty cache."""
    arguments = [word.format(data=data_folder()) for word in shlex.split(command)]
    with TemporaryDirectory() as scratch:
        shutil.copytree(tree / "configs", f"{scratch}/configs")
        own = {"PYTHONPATH": str(tree), "EEGBENCH_CACHE": f"{scratch}/cache"}
        # Installed programs have their bytecode.
        environment = os.environ | own | {"PYTHONDONTWRITEBYTECODE": ""}
        start = time.perf_counter()
        line = [sys.executable, "-m", "eegbench", *arguments]
        ended = subprocess.run(line, cwd=scratch, env=environment, capture_output=True, text=True)
        if ended.returncode:
            sys.exit(f"eegbench {command} failed in {tree}:\n{ended.stderr}")
        return time.perf_counter() - start
