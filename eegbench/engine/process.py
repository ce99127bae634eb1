"""One worker process, as the driver sees it.

Each is a loky executor of its own, because one executor breaks as a whole when any worker dies.
"""

import math
import multiprocessing
import os
import secrets
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend import get_context, resource_tracker

from eegbench.core.records import Array
from eegbench.engine import guardian, shortages, worker
from eegbench.engine.jobs import Job, Reply
from eegbench.engine.mapped import ArrayFile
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
POLL_SECONDS = 0.02
_LOG_END_BYTES = 32 << 10

_launching = threading.Lock()


class WorkerProcess:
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
            done = wait([future], 0 if printing else POLL_SECONDS).done
            while not self._ended and self._link.poll():
                self._listen()
            if done or self._ended:
                return False
            if unwanted():
                raise Cancelled
            if monotonic() > self._deadline:
                return True
            printing = self._log.read(POLL_SECONDS if printing else 0)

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


def start_trackers() -> None:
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
