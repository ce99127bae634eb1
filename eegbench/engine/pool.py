"""The worker processes of one machine, each watched by the thread that gave it a job."""

import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib.externals.loky.backend import resource_tracker

from eegbench.core.records import Array
from eegbench.engine import shortages
from eegbench.engine.jobs import Arrays, Job, Reply
from eegbench.engine.mapped import LARGE_ARGUMENT_BYTES, ArrayFile, Shared, file_behind, write_array
from eegbench.engine.process import POLL_SECONDS, WorkerProcess, start_trackers
from eegbench.engine.resources import (
    DRIVER_SHARE,
    WORKER_BYTES,
    available_memory,
)
from eegbench.engine.tasks import Cancelled

# Where a cell states no need: its arrays, and a few working copies.
_COPIES = 4
_SWITCH_SECONDS = 0.0002


class Pool:
    """Runs as many jobs at once as it has workers, and as fit in memory. Any thread may call."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._free_bytes = (1 - DRIVER_SHARE) * available_memory()
        self._idle: list[WorkerProcess] = []
        self._running = self._seeking = 0
        self._closed = False
        self._turnstile, self._changed = threading.Lock(), threading.Condition()
        self._files = Shared(self._write)
        start_trackers()
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="eegbench-"))
        except OSError as error:
            raise shortages.full_temporary_folder(error.strerror) from None
        resource_tracker.register(str(self._folder), "folder")

    def run(self, job: Job, arrays: Arrays, cancelled: Callable[[], bool]) -> Reply:
        """Block until the job has ended, in whatever way."""

        def unwanted() -> bool:
            return self._closed or cancelled()

        need = job.memory_bytes or _COPIES * sum(array.nbytes for array in arrays.values())
        with self._turn(max(need, WORKER_BYTES // 2), unwanted):
            reply = self._run(job, arrays, unwanted)
        values = {
            name: value.temporary().open() if isinstance(value, ArrayFile) else value
            for name, value in reply.values.items()
        }
        return replace(reply, values=values)

    def start_spare(self, modules: Sequence[str] = ()) -> None:
        """Let a worker start up and import `modules` before a job needs it, if there is room."""
        with self._changed:
            if not self._closed and not self._idle and self._running < self.size:
                self._start(modules)

    def lend_a_core(self, chore: Callable[[], None]) -> None:
        """Run `chore` in a thread of this process, in the place of a worker that is not busy."""

        def do() -> None:
            usual = sys.getswitchinterval()
            # A job passes through several threads, and each would wait 5 ms for this one.
            sys.setswitchinterval(_SWITCH_SECONDS)
            try:
                with suppress(Exception):  # It only prepares; what fails here fails again in use.
                    chore()
            finally:
                if usual > 2 * _SWITCH_SECONDS:  # Or another chore set it, and puts it back.
                    sys.setswitchinterval(usual)
                self._release(0)

        with self._changed:
            if not self._closed and self._running + 1 < self.size:
                self._running += 1
                threading.Thread(target=do).start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._running)
        for idle in self._idle:
            idle.dismiss()
        while self._idle:
            self._idle.pop().stop()
        shutil.rmtree(self._folder, ignore_errors=True)
        resource_tracker.unregister(str(self._folder), "folder")

    @contextmanager
    def _turn(self, need: int, unwanted: Callable[[], bool]) -> Iterator[None]:
        """Only the first in line waits for room, so that small jobs cannot starve a large one."""
        with self._turnstile, self._changed:
            while self._running and (self._running >= self.size or need > self._free_bytes):
                if not self._changed.wait(POLL_SECONDS) and unwanted():
                    break
            if unwanted():
                raise Cancelled
            self._running += 1
            self._free_bytes -= need
        try:
            yield
        finally:
            self._release(need)

    def _release(self, need: int) -> None:
        with self._changed:
            self._running -= 1
            self._free_bytes += need
            self._changed.notify_all()

    def _run(self, job: Job, arrays: Arrays, unwanted: Callable[[], bool]) -> Reply:
        # A worker that died while it was idle is no fault of this job.
        for _ in range(self.size + 1):
            chosen = self._first_ready(job.modules, unwanted)
            try:
                self.start_spare(job.modules)
                portable = {digest: self._portable(digest, it) for digest, it in arrays.items()}
                reply = chosen.run(job, portable, unwanted)
            except BaseException:
                chosen.stop()
                raise
            if reply.status not in ("crashed", "timeout"):
                with self._changed:
                    self._idle.append(chosen)
                    self._changed.notify_all()
                break
            if chosen.accepted:
                break
        return reply

    def _first_ready(self, modules: Sequence[str], unwanted: Callable[[], bool]) -> WorkerProcess:
        """A busy worker may well be free before a new one has started."""
        with self._changed:
            self._seeking += 1
            try:
                while not (ready := [idle for idle in self._idle if idle.ready]):
                    if unwanted():
                        raise Cancelled
                    if len(self._idle) < self._seeking:
                        self._start(modules)
                    self._changed.wait(POLL_SECONDS)
                self._idle.remove(ready[-1])
                return ready[-1]
            finally:
                self._seeking -= 1

    def _start(self, modules: Sequence[str]) -> None:
        def wake(_: object) -> None:
            # Not by waiting for the lock: its holder may be waiting for loky's thread.
            if self._changed.acquire(blocking=False):
                self._changed.notify_all()
                self._changed.release()

        self._idle.append(WorkerProcess(self._folder, modules))
        self._idle[-1].started.add_done_callback(wake)

    def _portable(self, digest: bytes, array: Array) -> Array | ArrayFile:
        if array.nbytes < LARGE_ARGUMENT_BYTES:
            return np.asarray(array, order="C")
        return file_behind(array) or self._files(digest, array)

    def _write(self, array: Array) -> ArrayFile:
        try:
            return write_array(array, self._folder).temporary()
        except OSError as error:
            raise shortages.full_temporary_folder(error.strerror) from None
