"""Both papers from an empty cache, beside version 0.1.0. Run `commands` first, for the kernels."""

from collections.abc import Iterator

from benchmarks.commands import compared
from benchmarks.harness import Row


def measure() -> Iterator[Row]:
    yield compared("reproduce", at_least=2)
