"""The cores and memory at hand, within the limits of a container or a batch job."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

import joblib
import psutil
from threadpoolctl import threadpool_limits

# An idle worker with NumPy, SciPy, Numba and MNE loaded, and room for a small call.
WORKER_BYTES = 400 << 20
# Of the free memory, the part for the data that the driver holds. The rest is for the workers.
DRIVER_SHARE = 0.25

# By cgroup version: the folder, the limit, the use, and the part of it that can be reclaimed.
_V1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_V2 = ("", "memory.max", "memory.current", "inactive_file")

_limiting, _limits, _limited = threading.Lock(), ExitStack(), 0


def available_memory(root: Path = Path("/")) -> int:
    """Bytes that this process and its children can still take."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups(root)]))


def default_jobs(memory_bytes: int) -> int:
    return max(1, min(joblib.cpu_count(), memory_bytes // WORKER_BYTES))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """More threads would fight the workers, and change the last bits that make cache keys.

    The limit is the whole process's, so it is lifted when the last of overlapping users leaves.
    """
    global _limited
    with _limiting:
        _limits.enter_context(threadpool_limits(1))
        _limited += 1
    try:
        yield
    finally:
        with _limiting:
            _limited -= 1
            if not _limited:
                _limits.close()


def _room_in_cgroups(root: Path) -> Iterator[int]:
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, usage, reclaimable = _V1 if controllers else _V2
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / mount / level
            with suppress(OSError, ValueError):  # Not visible from here, or "max".
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(counts.get(reclaimable, 0))
