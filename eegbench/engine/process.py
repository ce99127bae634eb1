"""One worker process, as the driver sees it. Unlike a pool's, its death harms no other."""

import math
import os
import pickle
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import IO, Any

from eegbench.core.errors import RunError
from eegbench.core.records import Array
from eegbench.engine import guardian
from eegbench.engine.jobs import Job, Outcome
from eegbench.engine.mapped import ArrayFile
from eegbench.engine.tasks import Cancelled
from eegbench.engine.worker import END_OF_LOG

POLL_SECONDS = 0.02
_THREADED = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
_LOG_END_BYTES = 32 << 10
_LOG_PATIENCE_SECONDS = 5.0


def start_python(*arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """In a process group of its own, since Ctrl-C is for the driver."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options["process_group"] = 0
    return subprocess.Popen([sys.executable, *arguments], stdin=subprocess.PIPE, **options)


class WorkerProcess:
    """accepted: whether it began its last job."""

    def __init__(self, folder: Path) -> None:
        self.accepted = False
        scratch = folder / secrets.token_hex(8)
        self._process: Any = start_python(
            *("-P", "-m", guardian.__name__, str(os.getpid()), str(scratch)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_environment(folder),
        )
        self._messages: SimpleQueue[float | Outcome | RunError | None] = SimpleQueue()
        self._logs: SimpleQueue[str] = SimpleQueue()
        for read, pipe, queue in (
            (_read_messages, self._process.stdout, self._messages),
            (_read_logs, self._process.stderr, self._logs),
        ):
            threading.Thread(target=read, args=(pipe, queue), daemon=True).start()

    def run(
        self, job: Job, arrays: Mapping[bytes, Array | ArrayFile], unwanted: Callable[[], bool]
    ) -> Outcome:
        """After a crash or a timeout, the worker is stopped."""
        self.accepted, deadline = False, math.inf
        with suppress(BrokenPipeError):  # Its death is reported below.
            pickle.dump((job, arrays), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
        while monotonic() <= deadline or not self._messages.empty():
            if unwanted():
                raise Cancelled
            try:
                message = self._messages.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            if isinstance(message, Outcome):
                return replace(message, log=self._log() + message.log)
            if isinstance(message, RunError):
                raise message
            if message is None:
                cause = guardian.cause_of_death(self.stop())
                return Outcome(job.label, "crashed", message=cause, log=self._log())
            self.accepted, deadline = True, message
        self.stop()
        cause = f"Stopped after {job.timeout:g} s. Raise --timeout to give it longer."
        return Outcome(job.label, "timeout", message=cause, log=self._log())

    def terminate(self) -> None:
        if sys.platform == "win32":
            guardian.kill_children(self._process.pid)
        self._process.terminate()

    def stop(self) -> int:
        """Return its exit status, once it and all that it started are gone."""
        self.terminate()
        status: int = self._process.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        return status

    def _log(self) -> str:
        with suppress(Empty):  # A process that escaped the guardian may hold the pipe open.
            return self._logs.get(timeout=_LOG_PATIENCE_SECONDS)
        return ""


def _read_messages(pipe: IO[bytes], messages: SimpleQueue[Any]) -> None:
    """None follows the last whole message."""
    try:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(pipe))
    finally:
        messages.put(None)


def _read_logs(pipe: IO[bytes], logs: SimpleQueue[str]) -> None:
    """Keep the start and the end of what each call prints, however much that is."""
    with pipe:
        line = END_OF_LOG
        while line:
            kept, dropped = bytearray(), 0
            while (line := pipe.readline(_LOG_END_BYTES)) not in (b"", END_OF_LOG):
                kept += line
                if (excess := len(kept) - 2 * _LOG_END_BYTES) > 0:
                    del kept[_LOG_END_BYTES : _LOG_END_BYTES + excess]
                    dropped += excess
            if dropped:
                kept[_LOG_END_BYTES:_LOG_END_BYTES] = f"\n[{dropped:,} bytes left out]\n".encode()
            # The end mark comes after a line break of its own.
            logs.put((kept[:-1] if line else kept).decode(errors="replace"))


def _environment(folder: Path) -> dict[str, str]:
    return {
        **os.environ,
        # The driver's path, so that a stray `random.py` in the working folder hides nothing.
        "PYTHONPATH": os.pathsep.join(str(entry) or "." for entry in sys.path),
        # Results must not depend on the number of cores, and the workers fill the cores already.
        **{f"{library}_NUM_THREADS": "1" for library in _THREADED},
        "VECLIB_MAXIMUM_THREADS": "1",
        # Kept any longer, a plug-in's kernels could outlive an edit to a file that they use.
        "NUMBA_CACHE_DIR": str(folder / "kernels"),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "PYTHONUNBUFFERED": "1",
        "PYTHONHASHSEED": "0",
        "MPLBACKEND": "Agg",
    }
