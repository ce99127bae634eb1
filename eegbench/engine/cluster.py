"""Jobs on a Dask cluster: each Dask thread watches a worker process, as a local thread does."""

import logging
import secrets
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
from distributed import Client, KilledWorker, Reschedule, WorkerPlugin, get_worker

from eegbench.core.errors import InputError, RunError
from eegbench.core.records import Array
from eegbench.engine.jobs import Arrays, Job, Outcome, describe
from eegbench.engine.mapped import LARGE_ARGUMENT_BYTES, Shared
from eegbench.engine.pool import Pool
from eegbench.engine.tasks import Cancelled

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2.0
_POLL_SECONDS = 0.2
# After this long without a job, a run's worker processes end: its driver may have been killed.
_IDLE_SECONDS = 30.0


class Cluster:
    """Submits jobs to a scheduler. Dask runs a job again if the machine under it is lost."""

    def __init__(self, address: str) -> None:
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({describe(error)}). Give the address "
                "that `dask scheduler` prints, as in tcp://host:8786, or leave out --scheduler."
            ) from None
        self._address = address
        # Runs do not share processes, as their plug-ins may differ.
        self._name = f"eegbench-{secrets.token_hex(8)}"
        # As tasks, since scattered data die with their node.
        self._shared = Shared(lambda array: self._submit(_new_key(), partial(np.asarray, array)))
        self._submitting = threading.Lock()
        self._threads = 0
        self._counted_at = -_RECOUNT_SECONDS
        try:
            self._client.register_plugin(_Node(), self._name)
        except Exception as error:
            self.close()
            raise _unusable(error) from None
        if not self.size:
            logger.warning("The scheduler at %s has no workers yet; waiting for one.", address)

    @property
    def size(self) -> int:
        """The cluster's threads, as workers come and go."""
        if monotonic() - self._counted_at >= _RECOUNT_SECONDS:
            self._counted_at = monotonic()
            try:
                self._threads = sum(self._client.nthreads().values())
            except Exception as error:
                raise self._lost(error) from None
        return self._threads

    def run(self, job: Job, arrays: Arrays, cancelled: Callable[[], bool]) -> Outcome:
        """Block until the job has ended, in whatever way."""
        small = {d: array for d, array in arrays.items() if array.nbytes < LARGE_ARGUMENT_BYTES}
        large = {d: self._shared(d, array) for d, array in arrays.items() if d not in small}
        call = partial(_run_on_node, self._name, key := _new_key(), job, small, list(large))
        future = self._submit(key, call, *large.values())
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(_POLL_SECONDS):
            if cancelled():
                future.release()
                raise Cancelled
        try:
            outcome: Outcome = future.result()
        except KilledWorker:
            cause = "Each Dask worker that ran it died, or was killed."
            return Outcome(job.label, "crashed", message=cause)
        except RunError as error:
            raise RunError(f"On a Dask worker: {error}") from None
        except Exception as error:
            raise (_unusable(error) if future.status == "error" else self._lost(error)) from None
        if outcome.mismatch:
            raise RunError(
                f"A Dask worker has {outcome.mismatch}, so its results could differ. "
                "Install the same versions on the workers as here."
            )
        return outcome

    def close(self) -> None:
        with suppress(Exception):  # The scheduler may be gone; its workers then tidy up alone.
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._name)
        self._client.close()

    def _submit(self, key: str, call: Callable[..., Any], *futures: Any) -> Any:
        try:
            with self._submitting, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                return self._client.submit(call, *futures, key=key)
        except Exception as error:
            raise self._lost(error) from None

    def _lost(self, error: BaseException) -> RunError:
        return RunError(
            f"Lost the Dask scheduler at {self._address} ({describe(error)}). Start it and run "
            "the command again: it resumes from what is cached."
        )


def _new_key() -> str:
    return f"eegbench-{secrets.token_hex(16)}"


def _unusable(error: BaseException) -> RunError:
    return RunError(
        f"The Dask workers cannot run eegbench ({describe(error)}). "
        "Install the same version of eegbench on them as here."
    )


# What follows runs on the cluster.


class _Node(WorkerPlugin):
    """One run's worker processes on one Dask worker, and which of its tasks are unwanted."""

    def setup(self, worker: Any) -> None:
        self.cancelled: set[str] = set()
        self._pool: Pool | None = None
        self._users = 0
        self._expiry: threading.Timer | None = None
        self._lock = threading.Lock()

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if start == "executing" and finish in ("released", "cancelled"):
            self.cancelled.add(key)
        elif finish == "executing":
            self.cancelled.discard(key)

    def teardown(self, worker: Any = None) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.close()

    @contextmanager
    def pool(self) -> Iterator[Pool]:
        with self._lock:
            pool = self._pool = self._pool or Pool(sys.maxsize)  # Dask's threads set the limit.
            self._users += 1
            if self._expiry:
                self._expiry.cancel()
        try:
            yield pool
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._expiry = threading.Timer(_IDLE_SECONDS, self.teardown)
                    self._expiry.daemon = True
                    self._expiry.start()


def _run_on_node(
    name: str, key: str, job: Job, small: Arrays, digests: list[bytes], *large: Array
) -> Outcome:
    node: Any = get_worker().plugins[name]
    with node.pool() as pool:
        try:
            arrays = small | dict(zip(digests, large, strict=True))
            return pool.run(job, arrays, lambda: key in node.cancelled)
        except Cancelled:
            raise Reschedule from None
