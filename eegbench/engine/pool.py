"""The worker processes of one machine, each watched by the thread that gave it a job."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegbench.core.records import Array
from eegbench.engine import shortages
from eegbench.engine.jobs import Arrays, Job, Outcome
from eegbench.engine.mapped import LARGE_ARGUMENT_BYTES, ArrayFile, Shared, file_behind, write_array
from eegbench.engine.process import POLL_SECONDS, WorkerProcess, start_python
from eegbench.engine.resources import DRIVER_SHARE, WORKER_BYTES, available_memory
from eegbench.engine.tasks import Cancelled

# Where a call states no need: its arrays, and a few working copies.
_COPIES = 4
# Its input ends when the driver closes it or dies, so the folder goes even after `kill -9`.
_REMOVE_AT_THE_END = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


class Pool:
    """Runs as many jobs at once as it has workers, and as fit in memory. Any thread may call."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._free_bytes = (1 - DRIVER_SHARE) * available_memory()
        self._idle: list[WorkerProcess] = []
        self._running = 0
        self._closed = False
        self._turnstile, self._changed = threading.Lock(), threading.Condition()
        self._files = Shared(self._write)
        with shortages.writing_temporary_files():
            self._folder = Path(tempfile.mkdtemp(prefix="eegbench-"))
        self._cleaner = start_python("-I", "-S", "-c", _REMOVE_AT_THE_END, str(self._folder))

    def run(self, job: Job, arrays: Arrays, cancelled: Callable[[], bool]) -> Outcome:
        """Block until the job has ended, in whatever way."""

        def unwanted() -> bool:
            return self._closed or cancelled()

        need = job.memory_bytes or _COPIES * sum(array.nbytes for array in arrays.values())
        with self._turn(max(need, WORKER_BYTES // 2), unwanted):
            outcome = self._run(job, arrays, unwanted)
        values = {
            name: value.temporary().open() if isinstance(value, ArrayFile) else value
            for name, value in outcome.values.items()
        }
        return replace(outcome, values=values)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._running)
        for worker in self._idle:  # They free their memory side by side.
            worker.terminate()
        while self._idle:
            self._idle.pop().stop()
        self._cleaner.communicate()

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
            with self._changed:
                self._running -= 1
                self._free_bytes += need
                self._changed.notify_all()

    def _run(self, job: Job, arrays: Arrays, unwanted: Callable[[], bool]) -> Outcome:
        portable = {digest: self._portable(digest, array) for digest, array in arrays.items()}
        while True:
            with self._changed:
                is_new = not self._idle
                worker = WorkerProcess(self._folder) if is_new else self._idle.pop()
            try:
                outcome = worker.run(job, portable, unwanted)
            except BaseException:
                worker.stop()
                raise
            if outcome.status not in ("crashed", "timeout"):
                self._idle.append(worker)
            # A worker that died while it was idle is no fault of this job.
            if worker.accepted or is_new:
                return outcome

    def _portable(self, digest: bytes, array: Array) -> Array | ArrayFile:
        if array.nbytes < LARGE_ARGUMENT_BYTES:
            return np.asarray(array, order="C")
        return file_behind(array) or self._files(digest, array)

    def _write(self, array: Array) -> ArrayFile:
        with shortages.writing_temporary_files():
            return write_array(array, self._folder).temporary()
