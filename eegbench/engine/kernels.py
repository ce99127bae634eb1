"""Numba kernels, in Numba's own cache.

That cache notices an edit to a kernel's file, but not to a function or constant of another file.
So it lies in a folder that is named by a digest of all the files that use Numba.
"""

import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

from eegbench.core.folders import can_write, kernel_folder
from eegbench.engine.digests import join

_configuring = threading.Lock()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(cache=True, **options)`, for a function at the top level of a module.

    It may use the functions and constants of those files in its subpackage that use Numba too.
    """

    def compiled(function: Callable[..., Any]) -> Any:
        depth = max(function.__module__.count(".") - 2, 0)
        folder = kernel_folder() / _digest(Path(function.__code__.co_filename).parents[depth])
        # The setting is read as the function is decorated, and is put back for the user's kernels.
        with _configuring:
            config: Any = numba.config
            earlier, config.CACHE_DIR = config.CACHE_DIR, str(folder)
            try:
                return numba.njit(cache=can_write(folder), **options)(function)
            finally:
                config.CACHE_DIR = earlier

    return compiled


# For the steps of a tight loop: a call passes every array's shape, and counts references to it.
inlined = partial(kernel, error_model="numpy", forceinline=True)


def uses_numba(text: bytes) -> bool:
    return b"numba" in text or b"engine.kernels" in text


@cache
def _digest(subpackage: Path) -> str:
    texts = (path.read_bytes() for path in sorted(subpackage.rglob("*.py")))
    return join("kernels", *filter(uses_numba, texts)).hex()[:16]
