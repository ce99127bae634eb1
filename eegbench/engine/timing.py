"""Timing that leaves out one-off costs: imports, and Numba's compiling or loading of kernels."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec
from time import perf_counter
from types import ModuleType
from typing import Any, Self

import psutil


class _Clocks(threading.local):
    def __init__(self) -> None:
        self.running: list[Stopwatch] = []
        self.depth = 0


_clocks = _Clocks()


class Stopwatch:
    """`with Stopwatch() as watch: ...`, then `watch.seconds` by its `clock`.

    on_change: called with the seconds so far and whether the watch now runs, each time that it
        starts, pauses or resumes.
    """

    def __init__(
        self,
        on_change: Callable[[float, bool], None] | None = None,
        clock: Callable[[], float] = perf_counter,
    ) -> None:
        self.seconds, self._clock = 0.0, clock
        self._since: float | None = None
        self._on_change = on_change

    def __enter__(self) -> Self:
        _watch_imports()
        _watch_numba_once_loaded()
        _clocks.running.append(self)
        self._switch(running=True)
        return self

    def __exit__(self, *_: object) -> None:
        _clocks.running.remove(self)
        self._switch(running=False)

    def _switch(self, *, running: bool) -> None:
        if self._since is not None:
            self.seconds += self._clock() - self._since
        if self._on_change:
            self._on_change(self.seconds, running)
        self._since = self._clock() if running else None


def children_seconds() -> float:
    """Return the processor time of all that this process has started, whether ended or running."""
    own = psutil.Process()
    seconds = own.cpu_times().children_user + own.cpu_times().children_system
    for child in own.children(recursive=True):
        with suppress(psutil.Error):
            times = child.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return float(seconds)


def _pause() -> None:
    _clocks.depth += 1
    if _clocks.depth == 1:
        for watch in _clocks.running:
            watch._switch(running=False)


def _resume() -> None:
    if _clocks.depth == 1:
        for watch in _clocks.running:
            watch._switch(running=True)
    _clocks.depth = max(_clocks.depth - 1, 0)


@contextmanager
def importing() -> Iterator[None]:
    """Stop the clocks meanwhile."""
    _pause()
    try:
        yield
    finally:
        if _clocks.depth == 1:
            _watch_numba_once_loaded()
        _resume()


class _UntimedFinder:
    """An import hook that lets the other finders answer, and stops the clocks meanwhile."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not _clocks.running or _clocks.depth:
            return None
        with importing():
            others = sys.meta_path[sys.meta_path.index(self) + 1 :]
            finders = (finder for finder in others if hasattr(finder, "find_spec"))
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _UntimedLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _UntimedLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        with importing():
            return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and module.__spec__.loader is self:
            module.__spec__.loader = module.__loader__ = self._loader
        with importing():
            self._loader.exec_module(module)


@cache
def _watch_imports() -> None:
    sys.meta_path.insert(0, _UntimedFinder())


def _watch_numba_once_loaded() -> None:
    if hasattr(sys.modules.get("numba"), "njit"):
        _watch_numba()


@cache
def _watch_numba() -> None:
    from numba.core import event

    class Untimed(event.Listener):
        def on_start(self, event: Any) -> None:
            _pause()

        def on_end(self, event: Any) -> None:
            _resume()

    # The lock is held both to compile a kernel and to load one from Numba's cache.
    event.register("numba:compiler_lock", Untimed())
