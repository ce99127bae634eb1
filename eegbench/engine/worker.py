"""What runs inside a worker process: one call after another."""

import ctypes
import gc
import math
import os
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO

import numpy as np

from eegbench.core.errors import InputError, RunError, Skipped
from eegbench.core.records import Array
from eegbench.engine import shortages
from eegbench.engine.digests import array_digest
from eegbench.engine.installation import difference, installation
from eegbench.engine.jobs import Job, Outcome, describe, plain_values, unpack
from eegbench.engine.mapped import ArrayFile, is_large_result, write_array
from eegbench.engine.timing import Stopwatch, importing
from eegbench.engine.user_code import SourceFinder

END_OF_LOG = b"\0the call has ended\n"
# Imports and compilation do not count toward a timeout, but may not last for ever either.
_SET_UP_SECONDS = 300.0

# Whether this process is a worker that is importing a call's modules.
unpacking = False


def serve(calls: BinaryIO, replies: BinaryIO, log: int, scratch: Path) -> None:
    """For each call, send its deadline whenever that moves, then its outcome or a `RunError`."""
    process = os.getpid()

    def send(message: float | Outcome | RunError) -> None:
        if os.getpid() == process:  # Not a fork that a method made.
            pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()

    installation()
    shortages.prepare_for_cap()
    sys.meta_path.insert(0, finder := SourceFinder(scratch))
    with suppress(EOFError):
        while True:
            job, arrays = pickle.load(calls)
            finder.sources |= job.sources
            try:
                outcome: Outcome | RunError = _run(job, arrays, send, scratch)
            except RunError as error:
                outcome = error
            if os.getpid() != process:
                os._exit(0)
            # What C code printed belongs to this call's log.
            ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
            os.write(log, b"\n" + END_OF_LOG)
            send(outcome)
            del job, arrays, outcome
            gc.collect(0)  # What the call left in cycles, such as a figure.


def _run(
    job: Job, given: Mapping[bytes, Array | ArrayFile], send: Callable[[float], None], scratch: Path
) -> Outcome:
    def set_deadline(used: float, running: bool) -> None:
        left = job.timeout - used
        send(monotonic() + left + (0 if running or left < 0 else _SET_UP_SECONDS))

    set_deadline(0.0, running=False)
    arrays = {d: it.open() if isinstance(it, ArrayFile) else it for d, it in given.items()}
    for array in arrays.values():
        array.flags.writeable = False
    outcome = _call(job, arrays, Stopwatch(set_deadline if job.timeout < math.inf else None))
    large = {name: it for name, it in outcome.values.items() if is_large_result(it)}
    with shortages.writing_temporary_files():
        files = {name: write_array(it, scratch, array_digest(it)) for name, it in large.items()}
    return replace(outcome, values=outcome.values | files, mismatch=difference(job.installation))


def _call(job: Job, arrays: dict[bytes, Array], watch: Stopwatch) -> Outcome:
    try:
        # What one call sets must not reach the next, or results would depend on the order.
        with (
            warnings.catch_warnings(),
            np.errstate(**np.geterr()),
            chdir("."),
            redirect_stdout(sys.stdout),
            redirect_stderr(sys.stderr),
        ):
            function, arguments = _unpacked(job, arrays)
            with watch:
                result = function(**arguments)
            return Outcome(job.label, "ok", plain_values(result))
    except Skipped as reason:
        return Outcome(job.label, "skipped", message=str(reason))
    except BaseException as error:  # A method may call `sys.exit`.
        return _failure(job, error)


def _unpacked(job: Job, arrays: dict[bytes, Array]) -> tuple[Any, dict[str, Any]]:
    global unpacking
    unpacking = True
    try:
        with importing():
            return unpack(job, arrays)
    finally:
        unpacking = False


def _failure(job: Job, error: BaseException) -> Outcome:
    """A limit that stops our own code would stop its other calls too, so that ends the run."""
    if isinstance(error, RunError):
        raise error
    ours, short = not job.has_user_code, shortages.lacked_memory(error)
    if ours and short and shortages.memory_cap() is not None:
        raise shortages.too_little_memory()
    if ours and (reason := shortages.lack_of_room(error)):
        raise shortages.full_scratch_folder(reason) or shortages.full_temporary_folder(reason)
    if isinstance(error, InputError):
        cause = shortages.too_little_memory() if short else error
        return Outcome(job.label, "error", message=str(cause))
    return Outcome(job.label, "error", message=describe(error), log=traceback.format_exc())
