"""What runs inside a worker process: its set-up, and then one cell after another."""

import math
import multiprocessing
import os
import sys
import traceback
import warnings
from collections.abc import Mapping, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic

import numpy as np
from joblib.externals.loky import process_executor

from eegbench.core.errors import InputError, Skipped
from eegbench.core.records import Array
from eegbench.engine import guardian, shortages
from eegbench.engine.cells import Values, plain_values
from eegbench.engine.digests import array_digest
from eegbench.engine.jobs import Job, Reply, describe, unpack
from eegbench.engine.kernels import load_numba
from eegbench.engine.mapped import ArrayFile, is_large_result, write_array
from eegbench.engine.shipped import ShippedModules
from eegbench.engine.timing import Stopwatch, importing

# Imports and compilation do not count toward a timeout, but may not last for ever either.
_SET_UP_SECONDS = 300.0

_worker: "_Worker"


def start(link: Connection, output: Connection, scratch: Path) -> None:
    """link: carries the deadline of the cell at hand. output: takes all that is printed."""
    global _worker
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(guardian.descriptor(output), 1)
    os.dup2(1, 2)
    guardian.guard(link)
    # A method's own scripts and processes start as they would anywhere else.
    del os.environ["PYTHONSAFEPATH"]
    multiprocessing.set_start_method(None, force=True)
    # loky would take the libraries and arrays that later cells load for a leak, and restart us.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    shortages.prepare_for_cap()
    _worker = _Worker(link, scratch)


def preload(modules: Sequence[str]) -> None:
    """With what nearly every cell needs."""
    with importing():
        for module in ("scipy.sparse.csgraph", "scipy.spatial", *modules):
            __import__(module)
        load_numba()


def run_job(job: Job, arrays: Mapping[bytes, Array | ArrayFile]) -> Reply:
    return _worker.run(job, arrays)


class _Worker:
    def __init__(self, link: Connection, scratch: Path) -> None:
        self._link, self._scratch, self._process = link, scratch, os.getpid()
        self._shipped = ShippedModules(scratch)
        sys.meta_path.insert(0, self._shipped)

    def run(self, job: Job, given: Mapping[bytes, Array | ArrayFile]) -> Reply:
        def set_deadline(used: float, running: bool) -> None:
            left = job.timeout - used
            if os.getpid() == self._process:  # Not a fork that a method made.
                self._link.send(
                    monotonic() + left + (0 if running or left < 0 else _SET_UP_SECONDS)
                )

        set_deadline(0.0, running=False)
        watch = Stopwatch(set_deadline if job.timeout < math.inf else None)
        arrays = {d: it.open() if isinstance(it, ArrayFile) else it for d, it in given.items()}
        for array in arrays.values():
            array.flags.writeable = False
        with self._shipped.running(job.shipment) as check:
            reply = _call(job, arrays, watch)
        if os.getpid() != self._process:
            os._exit(0)
        guardian.flush_c_streams()  # What C code printed belongs to this cell's log.
        values = self._large_ones_in_files(reply.values)
        return replace(reply, values=values, mismatch=check.mismatch, doubt=check.doubt)

    def _large_ones_in_files(self, values: Values) -> Values:
        try:
            return {
                name: write_array(value, self._scratch, array_digest(value))
                if is_large_result(value)
                else value
                for name, value in values.items()
            }
        except OSError as error:
            raise shortages.full_temporary_folder(error.strerror) from None


def _call(job: Job, arrays: dict[bytes, Array], watch: Stopwatch) -> Reply:
    try:
        # What one cell sets must not reach the next, or results would depend on the order.
        with (
            warnings.catch_warnings(),
            np.errstate(**np.geterr()),
            chdir("."),
            redirect_stdout(sys.stdout),
            redirect_stderr(sys.stderr),
        ):
            with importing():
                function, arguments = unpack(job, arrays)
            with watch:
                result = function(**arguments)
            return Reply("ok", plain_values(result))
    except Skipped as reason:
        return Reply("skipped", message=str(reason))
    except BaseException as error:  # A method may call `sys.exit`.
        return _failure(error, ours=not job.shipment.users_code)


def _failure(error: BaseException, *, ours: bool) -> Reply:
    """A limit that stops our own code would stop its other cells too, so that ends the run."""
    if isinstance(error, shortages.Shortage):
        raise error
    short = shortages.lacked_memory(error)
    if ours and short and guardian.memory_cap() is not None:
        raise shortages.too_little_memory()
    if ours and (reason := shortages.lack_of_room(error)):
        raise shortages.full_temporary_folder(reason)
    if isinstance(error, InputError):
        return Reply("error", message=str(shortages.too_little_memory() if short else error))
    return Reply("error", message=describe(error), log=traceback.format_exc())
