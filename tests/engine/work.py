"""Cell functions. Workers import this file, so it stays light."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def square(x):
    print(f"squaring {x}")
    return {"y": x * x}


def total(data, offset=0):
    return {"total": data.sum() + offset, "writeable": data.flags.writeable, "pid": os.getpid()}


def ramp(rows):
    return {"before": 1, "ramp": np.arange(rows * 1e6).reshape(rows, -1), "after": np.ones(2)}


def echo(**values):
    return values


def apply(method, given, **parameters):
    return {"matrix": method(given, np.random.default_rng(0), **parameters).matrix}


def call(function):
    return {"result": function()}


def nap(seconds, mark=None, index=0):
    start = time.time()
    if mark:
        Path(mark).write_text(str(os.getpid()))
    time.sleep(seconds)
    return {"start": start, "stop": time.time(), "index": index}


def meet(folder, index, company):
    """Return only once `company` cells run at the same time."""
    Path(folder, str(index)).touch()
    while len(list(Path(folder).iterdir())) < company:
        time.sleep(0.01)
    return {"index": index}


def wait_for(gate, mark, data):
    Path(mark).write_text(str(os.getpid()))
    while not Path(gate).exists():
        time.sleep(0.01)
    return {"total": data.sum()}


def blas_threads():
    from threadpoolctl import threadpool_info

    return {"threads": [library["num_threads"] for library in threadpool_info()]}


def in_two_processes():
    import multiprocessing

    with multiprocessing.Pool(2) as processes:
        return {"absolute": processes.map(abs, [-1, -2])}


def die_while_replying():
    """Killed with the reply half sent."""
    import pickle

    def send_half(message, pipe, protocol):
        pipe.write(pickle.dumps(message, protocol)[:100_000])
        pipe.flush()
        os.kill(os.getpid(), signal.SIGKILL)

    pickle.dump = send_half
    return {"data": np.ones(100_000)}


def crash_with_a_child(mark):
    if (child := os.fork()) == 0:  # It holds every pipe that the worker does.
        time.sleep(600)
    Path(mark).write_text(str(child))
    misbehave("segfault")


def leave_a_mess():
    np.seterr(all="raise")
    os.chdir("/")
    sys.stdout = None
    return {}


def look_around():
    print("seen")
    return {"divide": np.geterr()["divide"], "folder": str(Path.cwd())}


def misbehave(how, mark=None):
    from eegbench import InputError, Skipped

    print("about to misbehave")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    match how:
        case "raise":
            raise ValueError("no\ngood")
        case "refuse":
            raise InputError("The lag is too long.")
        case "skip":
            raise Skipped("Too many channels.")
        case "exit":
            sys.exit(3)
        case "vanish":
            os._exit(3)
        case "segfault":
            ctypes.string_at(0)
        case "memory error":
            np.empty(1 << 60, np.uint8)
        case "out of memory":
            os.kill(os.getpid(), signal.SIGKILL)  # As the kernel does it.
        case "read input":
            input()
        case "chatter":
            while True:
                print("x" * 1000)
        case "loop in C":
            if mark:
                sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
                escapes = sys.platform == "linux"
                child = subprocess.Popen(sleeper, start_new_session=escapes)
                Path(mark).write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
            sum(range(1 << 62))  # Holds the interpreter, and never looks for signals.
    return {"value": object()}
