"""What a benchmark reports, and how it reads time and memory."""

import io
import resource
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).parents[1]
RELEASED, LAST_VERSION = "c093fde", "0.2.0"


@dataclass(frozen=True)
class Row:
    """One measurement, in `unit`.

    With a `peer`, the figure is a ratio: `theirs / ours` (times faster) unless `growth` is set,
    when it is `ours / theirs` (times the cost of the smaller run that `peer` names).
    Without one, the figure is `ours`. `at_least` and `at_most` are targets for the figure.
    """

    what: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"
    growth: bool = False
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def figure(self) -> float:
        if self.theirs is None:
            return self.ours
        return self.ours / self.theirs if self.growth else self.theirs / self.ours

    @property
    def met(self) -> bool:
        above = self.at_least is None or self.figure >= self.at_least
        return above and (self.at_most is None or self.figure <= self.at_most)


def cpu_seconds(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least processor time of `repeats` calls, and the last result. Warm `work` up first."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's `ru_maxrss` starts at the parent's size.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def released_tree() -> Path:
    """The last release, from this clone's history."""
    from eegbench.core.folders import user_folder

    if not (folder := user_folder() / f"eegbench-{RELEASED}").is_dir():
        command = ["git", "-C", str(PROJECT), "archive", "--format=zip", RELEASED]
        zipfile.ZipFile(io.BytesIO(subprocess.check_output(command))).extractall(folder)
    return folder
