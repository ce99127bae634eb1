"""The start of a worker process, and the guardian that ends it with its driver.

A worker would outlive a killed driver, and a crashed one would leave its children behind. It cannot
see to that itself, as a loop in C holds its interpreter. So it forks once: the child does the work,
and the parent only waits to end it and all that it started.
"""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.1


def main(driver: int, scratch: Path) -> None:
    """Calls come on standard input and replies go to standard output; all else is the log."""
    if sys.platform == "win32":
        threading.Thread(target=_end_with, args=[driver], daemon=True).start()
    else:
        _guard(driver)
    calls, replies, log = (os.dup(stream) for stream in (0, 1, 2))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    # The libraries' many objects are no garbage, so it is seldom sought while they load.
    gc.set_threshold(200_000)
    from eegbench.engine.worker import serve

    serve(os.fdopen(calls, "rb"), os.fdopen(replies, "wb"), log, scratch)


def cause_of_death(status: int) -> str:
    """From the guardian's exit status, which like a shell's is 128 plus the worker's signal."""
    number = -status if status < 0 else status - 128
    if sys.platform == "win32" or number not in signal.valid_signals():
        return f"The worker exited with status {status}."
    if number == signal.SIGKILL:
        return "The worker was killed, most likely for lack of memory. Try a lower --jobs."
    return f"The worker crashed: {signal.strsignal(number)}."


def kill_children(parent: int | None = None) -> None:
    with suppress(psutil.Error):
        for process in psutil.Process(parent).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def _end_with(driver: int) -> None:
    """Without `fork` a thread stands in, which C code that holds the interpreter delays."""
    with suppress(psutil.Error):
        psutil.Process(driver).wait()
    kill_children()
    os._exit(1)


def _guard(driver: int) -> None:
    """Return in the worker, which ends when the driver does or sends SIGTERM."""
    for stop in (signal.SIGTTIN, signal.SIGTTOU):  # Using the terminal must not halt a method.
        signal.signal(stop, signal.SIG_IGN)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    guardian = os.getpid()
    if worker := os.fork():
        os.close(0)  # Or the driver could wait for ever to write to a dead worker.
        status = _watch(worker, driver)
        os._exit(status if status >= 0 else 128 - status)
    os.setpgid(0, 0)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != guardian:
        os._exit(0)
    with suppress(OSError):
        # Short of memory, Linux should take a worker and not the driver.
        Path("/proc/self/oom_score_adj").write_text("1000")


def _watch(worker: int, driver: int) -> int:
    def end_if_unwanted(number: int, _: object) -> None:
        if number == signal.SIGTERM or os.getppid() != driver:
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)

    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, end_if_unwanted)
    signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS, _POLL_SECONDS)
    while (ended := os.wait())[0] != worker:  # Or an orphan that we adopted.
        pass
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)
    # On Linux, those that left the worker's group have become our children.
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                kill_children()
                os.wait()
    return os.waitstatus_to_exitcode(ended[1])


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
