"""The worker processes of one machine, each watched by the thread that gave it a job.

Each is a loky executor of its own, because one executor breaks as a whole when any worker dies.
"""

import math
import multiprocessing
import os
import secrets
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend import get_context, resource_tracker

from eegbench.core.records import Array
from eegbench.engine import guardian, shortages, worker
from eegbench.engine.jobs import Arrays, Job, Reply
from eegbench.engine.mapped import LARGE_ARGUMENT_BYTES, ArrayFile, Shared, file_behind, write_array
from eegbench.engine.resources import (
    DRIVER_SHARE,
    WORKER_BYTES,
    available_memory,
)
from eegbench.engine.tasks import Cancelled

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# Where a cell states no need: its arrays, and a few working copies.
_COPIES = 4
_POLL_SECONDS = 0.02
_LOG_END_BYTES = 32 << 10

_launching = threading.Lock()


class Pool:
    """Runs as many jobs at once as it has workers, and as fit in memory. Any thread may call."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._free_bytes = (1 - DRIVER_SHARE) * available_memory()
        self._idle: list[_Worker] = []
        self._running = self._seeking = 0
        self._closed = False
        self._turnstile, self._changed = threading.Lock(), threading.Condition()
        self._files = Shared(self._write)
        _start_trackers()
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
            try:
                with suppress(Exception):  # It only prepares; what fails here fails again in use.
                    chore()
            finally:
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
                if not self._changed.wait(_POLL_SECONDS) and unwanted():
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

    def _first_ready(self, modules: Sequence[str], unwanted: Callable[[], bool]) -> "_Worker":
        """A busy worker may well be free before a new one has started."""
        with self._changed:
            self._seeking += 1
            try:
                while not (ready := [idle for idle in self._idle if idle.ready]):
                    if unwanted():
                        raise Cancelled
                    if len(self._idle) < self._seeking:
                        self._start(modules)
                    self._changed.wait(_POLL_SECONDS)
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

        self._idle.append(_Worker(self._folder, modules))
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


class _Worker:
    """accepted: whether it began its last job."""

    def __init__(self, folder: Path, modules: Sequence[str]) -> None:
        self.accepted = self._used = False
        self._link, far_link = multiprocessing.Pipe()
        output, far_output = multiprocessing.Pipe(duplex=False)
        self._log = _Log(output)
        self._deadline = math.inf
        self._exit_status: int | None = None
        self._ended = False
        with _launching, far_link, far_output, _as_a_parent(), guardian.sheltered_from_ctrl_c():
            self._executor = ProcessPoolExecutor(
                max_workers=1,
                context=get_context("loky"),
                initializer=worker.start,
                initargs=(far_link, far_output, folder / secrets.token_hex(8)),
                env=_environment(),
            )
            self.started = self._executor.submit(worker.preload, modules)
        # With the worker's ends of its pipes open here too, loky would wait for ever for the rest
        # of a message that the worker was killed in the middle of.
        self._executor._result_queue._writer.close()
        self._executor._call_queue._reader.close()

    @property
    def ready(self) -> bool:
        """Whether its start is over, for better or worse."""
        self._log.read()  # Lest a full pipe hold it up.
        return self.started.done()

    def run(
        self, job: Job, arrays: Mapping[bytes, Array | ArrayFile], unwanted: Callable[[], bool]
    ) -> Reply:
        """After a crash or a timeout, the worker is stopped."""
        self.accepted, self._used, self._deadline = False, True, math.inf
        reply, late = None, False
        with suppress(BrokenExecutor):
            future = self._executor.submit(worker.run_job, job, arrays)
            late = self._outlasts_deadline(future, unwanted)
            reply = future.result() if future.done() else None
        if reply is not None:
            return replace(reply, log=self._log.take() + reply.log)
        self._end()
        log = self._log.take()
        self.stop()
        if late:
            message = f"Stopped after {job.timeout:g} s. Raise --timeout to give it longer."
            return Reply("timeout", message=message, log=log)
        if not job.shipment.users_code and shortages.met_the_cap(log):
            raise shortages.too_little_memory()
        return Reply("crashed", message=guardian.cause_of_death(self._exit_status), log=log)

    def dismiss(self) -> None:
        with suppress(OSError):
            self._link.send(None)

    def stop(self) -> None:
        if self._used:  # Or else it has no children, and may still be starting up.
            self._end()
        self._executor.shutdown(kill_workers=True)
        self._link.close()
        self._log.pipe.close()

    def _outlasts_deadline(self, future: Future[Reply], unwanted: Callable[[], bool]) -> bool:
        printing = False
        while True:
            done = wait([future], 0 if printing else _POLL_SECONDS).done
            while not self._ended and self._link.poll():
                self._listen()
            if done or self._ended:
                return False
            if unwanted():
                raise Cancelled
            if monotonic() > self._deadline:
                return True
            printing = self._log.read(_POLL_SECONDS if printing else 0)

    def _end(self) -> None:
        """Return once the worker and all that it started are gone."""
        self.dismiss()
        while not self._ended:
            self._listen()

    def _listen(self) -> None:
        """The worker sends deadlines, and its guardian the exit status."""
        try:
            message = self._link.recv()
        except (EOFError, OSError):
            message = None
        if isinstance(message, float):
            self.accepted, self._deadline = True, message
        else:
            self._ended, self._exit_status = True, message


class _Log:
    """The start and the end of what a worker prints, however much that is."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe
        self._kept = bytearray()
        self._dropped = 0

    def read(self, seconds: float = 0) -> bool:
        """Whether there was anything to read."""
        printed = b""
        with suppress(EOFError, OSError):
            printed = guardian.read_some(self.pipe) if self.pipe.poll(seconds) else b""
        self._kept += printed
        if (excess := len(self._kept) - 2 * _LOG_END_BYTES) > 0:
            del self._kept[_LOG_END_BYTES : _LOG_END_BYTES + excess]
            self._dropped += excess
        return bool(printed)

    def take(self) -> str:
        limit = monotonic() + 1  # A process that the cell left behind may print for ever.
        while self.read() and monotonic() < limit:
            pass
        if self._dropped:
            gap = f"\n[{self._dropped:,} bytes left out]\n"
            self._kept[_LOG_END_BYTES:_LOG_END_BYTES] = gap.encode()
        text = self._kept.decode(errors="replace")
        self._kept, self._dropped = bytearray(), 0
        return text


def _import_path() -> dict[str, str]:
    """The driver's, so that a stray `random.py` in the working folder hides nothing."""
    folders = os.pathsep.join(str(folder) or "." for folder in sys.path)
    return {"PYTHONPATH": folders, "PYTHONSAFEPATH": "1"}


def _environment() -> dict[str, str]:
    return {
        **_import_path(),
        # Results must not depend on the number of cores, and cells fill the cores already.
        **dict.fromkeys(_THREAD_VARIABLES, "1"),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "PYTHONUNBUFFERED": "1",
        "PYTHONHASHSEED": "0",
        "MPLBACKEND": "Agg",
    }


def _start_trackers() -> None:
    """These tidy up after a killed driver, and should do so quietly. They take no `env`."""
    changes = _import_path() | {"PYTHONWARNINGS": "ignore"}
    with _launching:
        earlier = {name: os.environ[name] for name in changes.keys() & os.environ.keys()}
        os.environ.update(changes)
        try:
            resource_tracker.ensure_running()
            # It imports NumPy as it starts, and would hold up the first worker.
            if tracker := resource_tracker._resource_tracker._pid:
                guardian.put_last(tracker)
            guardian.start_python_tracker()
        finally:
            for name in changes.keys() - earlier.keys():
                del os.environ[name]
            os.environ.update(earlier)


@contextmanager
def _as_a_parent() -> Iterator[None]:
    """A daemon, such as a Dask worker, may have no children lest they outlive it. Ours cannot."""
    process = multiprocessing.current_process()
    earlier, process.daemon = process.daemon, False
    try:
        yield
    finally:
        process.daemon = earlier
