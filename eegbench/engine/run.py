"""Cached, isolated calls for pipelines that read top to bottom."""

import logging
import math
import secrets
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from eegbench.core.errors import InputError
from eegbench.engine.cells import Outcome, Values
from eegbench.engine.digests import join
from eegbench.engine.jobs import Reply, describe, pack
from eegbench.engine.keys import Fingerprint, Keys
from eegbench.engine.progress import Bars
from eegbench.engine.resources import DRIVER_SHARE, available_memory, default_jobs
from eegbench.engine.store import Store, cached, on_miss
from eegbench.engine.tasks import Batch, Cancelled, Item, Result, cancelled

if TYPE_CHECKING:
    from eegbench.engine.cluster import Cluster
    from eegbench.engine.pool import Pool

logger = logging.getLogger(__name__)

# A cluster may grow while a batch of tasks is under way, and the batch's threads cannot.
_CLUSTER_THREADS = 256


class Run:
    """A context manager; leaving it stops every worker.

    jobs: worker processes on this machine; by default, as many as cores and memory allow.
    timeout: seconds for each cell that has a deadline.
    scheduler: the address of a Dask scheduler, to run there instead.
    host: an open run that lends its workers, so that several runs can go on side by side.

    identity: the keys of the cells that succeeded, which a true repeat of the run shares.
    files: the files and folders that the cells name.
    """

    def __init__(
        self,
        jobs: int | None = None,
        timeout: float | None = None,
        scheduler: str | None = None,
        host: "Run | None" = None,
    ) -> None:
        self._importing = _modules_being_imported()
        self.identity: set[str] = set()
        self.files: set[Path] = set()
        self._memory_bytes = available_memory()
        self._host = host
        self._jobs: int = host._jobs if host else jobs or default_jobs(self._memory_bytes)
        self._timeout, self._scheduler = timeout or math.inf, scheduler
        self._keys, self._store = Keys(), Store()
        self._bars: Bars = host._bars if host else Bars()
        self._chores: list[Callable[[], None]] = []
        self._pool: Pool | None = None
        self._cluster: Cluster | None = None
        self._closed = False
        self._lock = threading.Lock()
        self._under_way: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._counts: Counter[str] = Counter()
        self._warnings: set[str] = set()

    def __enter__(self) -> Self:
        self._store.sweep()
        if self._scheduler:
            from eegbench.engine.cluster import Cluster

            # Now, so that a wrong address is refused before any work.
            self._cluster = Cluster(self._scheduler)
        on_miss.append(self._start_early)
        return self

    def __exit__(self, *_: object) -> None:
        on_miss.remove(self._start_early)
        with self._lock:
            self._closed = True
        if not self._host:
            self._bars.close()
        if workers := self._cluster or self._pool:
            workers.close()

    @property
    def size(self) -> int:
        """How many cells can run at once."""
        return max(1, self._cluster.size) if self._cluster else self._jobs

    @property
    def computed(self) -> int:
        """How many cells ran, skipped ones aside."""
        return self._counts["computed"] + self._counts["failed"]

    @property
    def reused(self) -> int:
        """How many cells the cache answered."""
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
        depend on nothing but its arguments and its code, which together make its key: so pass a
        `Method`, not its name. Arrays arrive read-only and in C order. Any thread may call.

        label: names the cell in messages.
        deadline: whether the run's timeout applies, as it does to a method's fit.
        memory_bytes: the expected peak. Cells wait rather than together exceed the memory at hand.
        """
        if self._unwanted():
            raise Cancelled
        fingerprint = self._keys.fingerprint(function, arguments)
        if unfinished := self._importing & fingerprint.needs.sources.keys():
            raise _endless(min(unfinished))
        with self._lock:
            # A second call with this key waits, and then finds the first one's result.
            turn = self._under_way.setdefault(fingerprint.key, threading.Lock())
        with turn:
            doubt = fingerprint.doubt
            if not doubt and (found := self._store.read(fingerprint.key, label)):
                outcome = Outcome(label, "ok", found[0], log=found[1], cached=True)
            else:
                timeout = self._timeout if deadline else math.inf
                reply = self._compute(function, arguments, fingerprint, timeout, memory_bytes)
                doubt = doubt or reply.doubt or _changed_installation(reply.mismatch)
                if reply.status == "ok" and not doubt:
                    self._store.write(fingerprint.key, reply.values, reply.log)
                outcome = Outcome(label, reply.status, reply.values, reply.message, reply.log)
        self._record(outcome, fingerprint, doubt)
        fingerprint.arrays.clear()  # Or a reference cycle would keep the data for a while.
        return outcome

    def here(self, function: Callable[..., Mapping[str, Any]], /, **arguments: Any) -> Values:
        """`cached`, with all that this run has already read of the code."""
        return cached(function, self._keys, **arguments)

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
            default, enough to keep every worker busy.
        """
        if total is None and isinstance(items, Sized):
            total = len(items)
        threads = at_once or max(self._enough(), _CLUSTER_THREADS if self._scheduler else 0)
        results = Batch(task, items, lambda: at_once or self._enough()).results(threads)
        with self._bars.track(description, total) as count, closing(results):
            for result in results:
                count()
                yield result

    def expect(self, settings: str) -> None:
        """Start a worker at once, unless a run with these settings has used this cache before."""
        key = join("settings", settings.encode(errors="surrogatepass")).hex()
        if not self._store.path(key).exists():
            self._start_early()
            self._store.write(key, {})

    def meanwhile(self, chore: Callable[[], None]) -> None:
        """Prepare this process for later work, if and when it first has to wait for a cell."""
        self._chores.append(chore)

    def room_for(self, task_bytes: int) -> int:
        """How many tasks to run at once, if each holds so much memory in this process."""
        fitting = int(DRIVER_SHARE * self._memory_bytes) // max(task_bytes, 1)
        return max(1, min(fitting, self._enough()))

    def _enough(self) -> int:
        """Spare tasks have the next cells ready while others store their results."""
        return self.size + 1 + self.size // 2

    def _unwanted(self) -> bool:
        return self._closed or cancelled()

    def _compute(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        fingerprint: Fingerprint,
        timeout: float,
        memory_bytes: int,
    ) -> Reply:
        try:
            job = pack(function, arguments, fingerprint, timeout, memory_bytes)
        except Exception as error:
            message = (
                f"It cannot be sent to a worker ({describe(error)}). Create that object inside "
                "the function, or move the function to a plug-in file."
            )
            return Reply("error", message=message)
        workers: Cluster | Pool | None = self._cluster
        if workers is None:
            workers = self._local()
            with self._lock:  # Or another thread's cell might take the core first.
                while self._chores:
                    workers.lend_a_core(self._chores.pop())
        return workers.run(job, dict(fingerprint.arrays.values()), self._unwanted)

    def _start_early(self) -> None:
        if not self._cluster:
            self._local().start_spare()

    def _local(self) -> "Pool":
        if self._host:
            return self._host._local()
        with self._lock:
            if self._closed:
                raise Cancelled
            if self._pool is None:
                from eegbench.engine.pool import Pool

                self._pool = Pool(self._jobs)
            return self._pool

    def _record(self, outcome: Outcome, fingerprint: Fingerprint, doubt: str) -> None:
        with self._lock:
            self.files.update(path.absolute() for path in fingerprint.files)
            if outcome.status == "ok":
                self._counts["cached" if outcome.cached else "computed"] += 1
                self.identity.add(secrets.token_hex() if doubt else fingerprint.key)
            elif outcome.failed:
                self._counts["failed"] += 1
            counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._counts.items()))
            is_new = doubt not in self._warnings
            self._warnings.add(doubt)
        if not self._host:
            self._bars.note(counts)
        if doubt and is_new:
            logger.warning("%s", doubt)


def _modules_being_imported() -> set[str]:
    """The user's modules whose top level has led to this call."""
    stack = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    names = [(frame.f_globals.get("__name__", ""), frame.f_code.co_name) for frame in stack]
    modules = [name for name, code in names if code == "<module>" and name != "__main__"]
    if modules and ("eegbench.engine.worker", "run_job") in names:
        raise _endless(modules[0])
    return set(modules)


def _endless(module: str) -> InputError:
    return InputError(
        f"The module {module} starts a run as it is imported, and each worker would import it and "
        'start another. Put that call under `if __name__ == "__main__":`, or in a function.'
    )


def _changed_installation(mismatch: str) -> str:
    return mismatch and (
        f"The installation changed during this run: a worker has {mismatch}. "
        "The results that depend on it are not cached."
    )
