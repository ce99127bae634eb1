"""Tasks on joblib's threads: drawn one at a time, and stopped together when one fails."""

import multiprocessing
import threading
from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import suppress
from itertools import islice
from typing import Any, Generic, TypeVar

from joblib import Parallel, delayed

Item = TypeVar("Item")
Result = TypeVar("Result")

# A task stops at its next call. Ctrl-C does not wait long for one that is busy with something else.
_PATIENCE_SECONDS = 3.0
_END: Any = object()
_starting = threading.RLock()


class Cancelled(BaseException):
    """The work that this task is part of has ended."""


class _Enclosing(threading.local):
    batches: tuple["Batch[Any, Any]", ...] = ()


_enclosing = _Enclosing()


def cancelled() -> bool:
    """Whether the calling thread's task is no longer wanted."""
    return any(batch.stopped for batch in _enclosing.batches)


class Batch(Generic[Item, Result]):
    """at_once: how many tasks may be under way now, given how many have ended."""

    def __init__(
        self, task: Callable[[Item], Result], items: Iterable[Item], at_once: Callable[[int], int]
    ) -> None:
        self.stopped = self._exhausted = False
        self._task, self._items, self._at_once = task, iter(items), at_once
        self._count = len(items) if isinstance(items, Sized) else None
        self._batches = (*_enclosing.batches, self)
        self._active = self._ended = 0
        self._drawing, self._changed = threading.Lock(), threading.Condition()

    def results(self, threads: int) -> Generator[Result, None, None]:
        if self._count is not None:
            threads = max(1, min(threads, self._count))
        # Each task draws its own item: joblib would draw a whole round of them ahead.
        turns = islice(iter(lambda: self._exhausted, True), self._count)
        with _starting:
            # joblib fixes the start method, which the user may yet want to choose.
            chosen = multiprocessing.get_start_method(allow_none=True)
            one_by_one = {"batch_size": 1, "pre_dispatch": "n_jobs", "verbose": 0}
            parallel = Parallel(threads, "threading", "generator_unordered", **one_by_one)
            results = parallel(delayed(self._next_task)() for _ in turns)
            multiprocessing.set_start_method(chosen, force=True)
        try:
            for result in results:
                if result is not _END:
                    yield result
        finally:
            self.stopped = True
            with suppress(Cancelled):
                results.throw(Cancelled())  # Closing it instead would warn of unused results.
            with self._changed:
                if self._changed.wait_for(lambda: not self._active, _PATIENCE_SECONDS):
                    del self._task, self._items  # Or reference cycles would keep their data.

    def _next_task(self) -> Any:
        outer, _enclosing.batches = _enclosing.batches, self._batches
        admitted = False
        try:
            with self._drawing:
                admitted = self._admit()
                item = next(self._items, _END)
            if item is _END:
                self._exhausted = True
                return _END
            return self._task(item)
        finally:
            _enclosing.batches = outer
            with self._changed:
                self._active, self._ended = self._active - admitted, self._ended + admitted
                self._changed.notify_all()

    def _admit(self) -> bool:
        with self._changed:
            while not cancelled():
                if self._active < self._at_once(self._ended):
                    self._active += 1
                    return True
                self._changed.wait(1)
        raise Cancelled
