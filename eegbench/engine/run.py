"""Cached, isolated calls for pipelines that read top to bottom."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from eegbench.core.errors import InputError
from eegbench.engine import worker
from eegbench.engine.installation import installation
from eegbench.engine.jobs import Job, Outcome, describe, pickled
from eegbench.engine.keys import Fingerprint, Keys
from eegbench.engine.pool import Pool
from eegbench.engine.progress import Bars
from eegbench.engine.resources import DRIVER_SHARE, available_memory, default_jobs
from eegbench.engine.store import Store
from eegbench.engine.tasks import Batch, Cancelled, Item, Result, cancelled
from eegbench.engine.user_code import SourceFile

if TYPE_CHECKING:
    from eegbench.engine.cluster import Cluster

logger = logging.getLogger(__name__)

# A cluster may grow while a batch of tasks is under way, and the batch's threads cannot.
_CLUSTER_THREADS = 256
# A plug-in that has taken this long is worth caching.
_SLOW_SECONDS = 30.0
_NO_DASK = "--scheduler needs Dask. Install it: pip install distributed."


class Run:
    """A context manager; leaving it stops every worker.

    jobs: worker processes on this machine; by default, as many as cores and memory allow.
    timeout: seconds for each call that has a deadline.
    scheduler: the address of a Dask scheduler, to run there instead.
    cache: whether to read and write the cache.

    identity: the keys of the calls that succeeded, which a true repeat of the run shares.
    files: the files and folders that the calls name.
    sources: the user's modules that the calls ran.
    """

    def __init__(
        self,
        jobs: int | None = None,
        timeout: float | None = None,
        scheduler: str | None = None,
        *,
        cache: bool = True,
    ) -> None:
        if worker.unpacking:
            raise InputError(
                "Its module starts a run as it is imported, so each worker would start another. "
                'Put that call under `if __name__ == "__main__":`, or in a function.'
            )
        self.identity: set[str] = set()
        self.files: set[Path] = set()
        self.sources: dict[str, SourceFile] = {}
        self._memory_bytes = available_memory()
        self._jobs = jobs or default_jobs(self._memory_bytes)
        self._timeout, self._scheduler = timeout or math.inf, scheduler
        self._keys, self._store = Keys(), Store() if cache else None
        self._bars = Bars()
        self._pool: Pool | None = None
        self._cluster: Cluster | None = None
        self._closed = False
        self._lock = threading.Lock()
        self._under_way: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._counts: Counter[str] = Counter()
        self._uncached_seconds = 0.0
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        if self._store:
            self._store.sweep()
        if self._scheduler:  # Now, so that a wrong address is refused before any work.
            try:
                from eegbench.engine.cluster import Cluster
            except ImportError:
                raise InputError(_NO_DASK) from None
            self._cluster = Cluster(self._scheduler)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        self._bars.close()
        if workers := self._cluster or self._pool:
            workers.close()

    @property
    def size(self) -> int:
        """How many calls can run at once."""
        return max(1, self._cluster.size) if self._cluster else self._jobs

    @property
    def computed(self) -> int:
        """How many calls ran, skipped ones aside."""
        return self._counts["computed"] + self._counts["failed"]

    @property
    def reused(self) -> int:
        """How many calls the cache answered."""
        return self._counts["cached"]

    def __call__(
        self,
        label: str,
        function: Callable[..., Mapping[str, Any]],
        /,
        *,
        deadline: bool = False,
        memory_bytes: int = 0,
        **arguments: Any,
    ) -> Outcome:
        """`function(**arguments)` from the cache or from a worker. A failure is an outcome too.

        The function returns a flat dict of arrays, numbers, strings, bools and None. It must
        depend on nothing but its arguments and eegbench's code, which make its key: so pass a
        `Method`, not its name. Arrays arrive read-only and in C order. Any thread may call.

        label: names the call in messages.
        deadline: whether the run's timeout applies, as it does to a method's fit.
        memory_bytes: the expected peak. Calls wait rather than together exceed the memory at hand.
        """
        if self._unwanted():
            raise Cancelled
        try:
            fingerprint = self._keys.fingerprint(function, arguments)
            call = pickled((function, arguments), fingerprint.arrays, fingerprint.sources)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            message = (
                f"It cannot be sent to a worker ({describe(error)}). Create that object inside "
                "the function, or move the function to a plug-in file."
            )
            return self._recorded(Outcome(label, "error", message=message), Fingerprint())
        sources, timeout = fingerprint.sources, self._timeout if deadline else math.inf
        has_user_code = bool(sources or fingerprint.plugins)
        job = Job(label, call, sources, has_user_code, installation(), timeout, memory_bytes)
        with self._lock:
            # A second call with this key waits, and then finds the first one's result.
            turn = self._under_way.setdefault(fingerprint.key, threading.Lock())
        with turn:
            outcome = self._answer(job, fingerprint)
        fingerprint.arrays.clear()  # Or a reference cycle would keep the data for a while.
        return self._recorded(outcome, fingerprint)

    def each(
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        description: str = "",
        total: int | None = None,
        at_once: int | None = None,
    ) -> Iterator[Result]:
        """Yield `task(item)` for every item, in no fixed order. A task may call `each` again.

        Tasks are plain functions in threads of this process, and call `run(...)` for real work.
        An item is taken only when its task starts, so a generator can make them one by one. An
        exception in one task stops the others, and is raised here.

        description, total: for a progress bar; without a description there is none.
        at_once: the most tasks under way, where each holds much memory (see `room_for`). By
            default one for each worker, so that the first items go first, and later a few more.
        """
        if total is None and isinstance(items, Sized):
            total = len(items)
        threads = at_once or max(self._enough(), _CLUSTER_THREADS if self._scheduler else 0)
        batch = Batch(task, items, lambda ended: at_once or self._enough(spare=ended > 0))
        results = batch.results(threads)
        with self._bars.track(description, total) as count, closing(results):
            for result in results:
                count()
                yield result

    def room_for(self, task_bytes: int) -> int:
        """How many tasks to run at once, if each holds so much memory in this process."""
        fitting = int(DRIVER_SHARE * self._memory_bytes) // max(task_bytes, 1)
        return max(1, min(fitting, self._enough()))

    def _enough(self, *, spare: bool = True) -> int:
        """Spare tasks have the next calls ready while others store their results."""
        return self.size + spare * (1 + self.size // 2)

    def _unwanted(self) -> bool:
        return self._closed or cancelled()

    def _answer(self, job: Job, fingerprint: Fingerprint) -> Outcome:
        store = None if fingerprint.uncached else self._store
        if store and (found := store.read(fingerprint.key, job.label)):
            return Outcome(job.label, "ok", found[0], log=found[1], cached=True)
        workers, start = self._cluster or self._local(), monotonic()
        outcome = workers.run(job, dict(fingerprint.arrays.values()), self._unwanted)
        if fingerprint.uncached:
            self._advise_caching(fingerprint.uncached[0].name, monotonic() - start)
        if store and outcome.status == "ok" and self._matches_its_key(outcome, fingerprint):
            store.write(fingerprint.key, outcome.values, outcome.log)
        return outcome

    def _matches_its_key(self, outcome: Outcome, fingerprint: Fingerprint) -> bool:
        changed = [path.name for path in fingerprint.changed_files]
        if outcome.mismatch:
            changed.append(f"The installation (a worker has {outcome.mismatch})")
        for what in changed:
            self._warn_once(what, f"{what} changed during this run, so its results are not cached.")
        return not changed

    def _advise_caching(self, name: str, seconds: float) -> None:
        self._uncached_seconds += seconds
        if self._uncached_seconds > _SLOW_SECONDS:
            self._warn_once(
                "slow",
                f"{name} is not cached, so a stopped run starts it afresh. If its result depends "
                "only on its source and arguments, add cache=True to its decorator; if it reads "
                'files too, list them, as in cache=["weights.npy"].',
            )

    def _warn_once(self, topic: str, message: str) -> None:
        with self._lock:
            if topic not in self._warned:
                self._warned.add(topic)
                logger.warning("%s", message)

    def _local(self) -> Pool:
        with self._lock:
            if self._closed:
                raise Cancelled
            self._pool = self._pool or Pool(self._jobs)
            return self._pool

    def _recorded(self, outcome: Outcome, fingerprint: Fingerprint) -> Outcome:
        with self._lock:
            self.files.update(path.absolute() for path in fingerprint.files)
            self.sources |= fingerprint.sources
            if outcome.status == "ok":
                self._counts["cached" if outcome.cached else "computed"] += 1
                self.identity.add(fingerprint.key)
            elif outcome.failed:
                self._counts["failed"] += 1
            counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._counts.items()))
        self._bars.note(counts)
        return outcome
