"""Reuse of set-up work, such as a factorisation, between calls with equal arrays."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import xxhash

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_KEPT = 4


def memoised(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Remember the last few results. Arguments are arrays, compared by content, or hashable.

    Callers share the result and must not change it.
    """
    results: OrderedDict[Hashable, Result] = OrderedDict()

    @wraps(function)
    def remembering(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (*map(_identity, args), *((name, _identity(v)) for name, v in kwargs.items()))
        if key not in results:
            results[key] = function(*args, **kwargs)
            if len(results) > _KEPT:
                results.popitem(last=False)
        results.move_to_end(key)
        return results[key]

    return remembering


def _identity(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        content = xxhash.xxh3_128_digest(np.ascontiguousarray(value).data)
        return value.shape, value.dtype.str, content
    return value
