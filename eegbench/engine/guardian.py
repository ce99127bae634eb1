"""The engine's calls that differ by system, above all those that end a worker with its driver.

loky's workers outlive a killed driver, and a crashed one leaves its children behind. Nor can a
worker see to that itself, as a loop in C holds its interpreter. So each forks once: the child does
the work, and the parent only waits to end it and all that it started.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_M_ARENA_MAX = -8
# At the lowest priority, a busy machine would hardly run it at all.
_NICER = 10
_POLL_SECONDS = 0.05

if sys.platform == "win32":
    import msvcrt
    import threading

    def guard(link: Connection) -> None:
        """Without `fork` a thread stands in, which C code that holds the interpreter delays."""

        def wait() -> None:
            with suppress(OSError):
                link.poll(None)
            _kill_children()
            os._exit(1)

        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=wait, daemon=True).start()

    @contextmanager
    def sheltered_from_ctrl_c() -> Iterator[None]:
        yield

    def start_python_tracker() -> None:
        """Windows has none."""

    def put_last(process: int) -> None:
        """Not worth a call there."""

    def descriptor(pipe: Connection) -> int:
        return msvcrt.open_osfhandle(pipe.fileno(), os.O_WRONLY)

    def read_some(pipe: Connection) -> bytes:
        return pipe.recv_bytes()

    def flush_c_streams() -> None:
        ctypes.CDLL("ucrtbase").fflush(None)

    def cause_of_death(status: int | None) -> str:
        return "The worker crashed."

    def memory_cap() -> int | None:
        return None

    def spare_address_space() -> None:
        """There is no cap to stay under."""

else:
    import resource

    def start_python_tracker() -> None:
        from multiprocessing.resource_tracker import ensure_running

        ensure_running()

    def put_last(process: int) -> None:
        """Let our other processes go first."""
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process, os.nice(0) + _NICER)

    def guard(link: Connection) -> None:
        """Return in the worker, which ends when the driver writes to `link` or closes it.

        The guardian's last act is to send the worker's exit status there.
        """
        # Ctrl-C is for the driver, and one that came during start-up is dropped. A session of
        # our own would do too, but Linux would then share out the cores regardless of `nice`.
        os.setpgid(0, 0)
        for stop in (signal.SIGTTIN, signal.SIGTTOU):  # Using the terminal must not halt a method.
            signal.signal(stop, signal.SIG_IGN)
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        signal.signal(signal.SIGINT, handler)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        guardian = os.getpid()
        if worker := os.fork():
            try:
                link.send(_watch(worker, link))
                # Until loky kills us. It would take an exit of our own for a crash, and pause.
                time.sleep(_POLL_SECONDS)
            finally:
                os._exit(0)
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != guardian:
            os._exit(0)
        with suppress(OSError):
            # Short of memory, Linux should take a worker and not the driver.
            Path("/proc/self/oom_score_adj").write_text("1000")

    def _watch(worker: int, link: Connection) -> int:
        signal.signal(signal.SIGTERM, lambda *_: os.kill(worker, signal.SIGKILL))
        waiting = os.WNOHANG
        while (ended := os.waitpid(-1, waiting))[0] != worker:  # Or an orphan that we adopted.
            if waiting and link.poll(_POLL_SECONDS):
                os.kill(worker, signal.SIGKILL)
                waiting = 0
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)
        # On Linux, those that left the worker's group have become our children.
        with suppress(ChildProcessError):
            while True:
                if os.waitpid(-1, os.WNOHANG)[0] == 0:
                    _kill_children()
                    os.wait()
        return os.waitstatus_to_exitcode(ended[1])

    def _prctl(option: int, value: int) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)

    @contextmanager
    def sheltered_from_ctrl_c() -> Iterator[None]:
        """A process started here holds Ctrl-C back until `guard`, and so prints no traceback."""
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier)

    def descriptor(pipe: Connection) -> int:
        return pipe.fileno()

    def read_some(pipe: Connection) -> bytes:
        return os.read(pipe.fileno(), 1 << 16)

    def flush_c_streams() -> None:
        ctypes.pythonapi.fflush(None)

    def cause_of_death(status: int | None) -> str:
        """status: None if the guardian was killed too."""
        if status is None or status == -signal.SIGKILL:
            return "The worker was killed, most likely for lack of memory. Try a lower --jobs."
        if status < 0:
            return f"The worker crashed: {signal.strsignal(-status)}."
        return f"The worker exited with status {status}."

    def memory_cap() -> int | None:
        """The bytes of address space that `ulimit -v` leaves each process."""
        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        return None if cap == resource.RLIM_INFINITY else cap

    def spare_address_space() -> None:
        """Each thread reserves tens of megabytes that it never uses, in glibc and in BLAS."""
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        with suppress(AttributeError):
            ctypes.pythonapi.mallopt(_M_ARENA_MAX, 1)


def _kill_children() -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
