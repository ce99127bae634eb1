"""Numba kernels that are compiled once for each version of their sources.

Numba's own cache looks only at a kernel's file, so it serves old code after an edit to a function
or a constant of another file. It also needs a writable folder, and is tied to one install path.
"""

import os
import pickle
import sys
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any

from eegbench.engine.digests import join
from eegbench.engine.keepsakes import keep, recall
from eegbench.engine.sources import ModuleTexts, edited_since_start, library_version, nested

_TEXTS = ModuleTexts()


class Deferred:
    """Stands for what `make` returns, until its first use. A kernel may have it as a global."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._get = cache(make)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._get()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._get(), name)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(**options)` with a cache, for a function at the top level of a module.

    Numba is imported at the first call, so a run whose cells are all cached never loads it.
    """
    return lambda function: update_wrapper(Deferred(lambda: _jit(function, options)), function)


def load_numba() -> None:
    """All that compiled kernels need. Numba's own cache also loads what only compiling needs."""
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    rtsys.initialize(cpu_target.target_context)


def _jit(function: Any, options: dict[str, Any]) -> Any:
    import numba
    from numba.core.compiler_lock import global_compiler_lock

    with global_compiler_lock:  # Like compiling, this is left out of a fit's time.
        dispatcher = numba.njit(**options)(function)
        if function.__closure__ is None and (sources := _sources_digest(function.__module__)):
            dispatcher._cache = _Compiled(sources, function.__qualname__)
        # Numba must see the real things in the globals that the kernel uses.
        space = function.__globals__
        space[function.__name__] = dispatcher
        for name in {name for code in nested(function.__code__) for name in code.co_names}:
            if isinstance(space.get(name), Deferred):
                space[name] = space[name]._get()
    return dispatcher


@cache
def _sources_digest(module: str) -> bytes | None:
    """Of a module and all that it imports. None if this process may hold other code than that."""
    sources = _TEXTS.closure([module])[0]
    if module not in sources or edited_since_start(sources.values()):
        return None
    parts = [(name, [part["digest"] for part in text.parts()]) for name, text in sources.items()]
    compiler = [sys.version, *map(library_version, ("numba", "llvmlite", "numpy"))]
    return join("sources", repr((module, parts, compiler)).encode())


class _Compiled:
    """What a dispatcher asks of its cache."""

    cache_path = None

    def __init__(self, sources: bytes, function: str) -> None:
        self._sources = sources
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        from numba.core.compiler import CompileResult

        if (content := recall(self._name(sig, target_context))) is None:
            return None
        load_numba()
        return CompileResult._rebuild(target_context, *pickle.loads(content))

    def save_overload(self, sig: Any, cres: Any) -> None:
        from numba.core import serialize

        # Such code holds addresses in this process.
        if not (cres.library.has_dynamic_globals or cres.lifted):
            keep(self._name(sig, cres.target_context), serialize.dumps(cres._reduce()))

    def _name(self, signature: Any, context: Any) -> bytes:
        machine = (context.codegen().magic_tuple(), os.environ.get("NUMBA_BOUNDSCHECK"))
        return join("kernel", self._sources, repr((self._function, signature, machine)).encode())
