"""The key of a call: a digest of its arguments, eegbench's files and its dependencies' versions.

A user's method, measure or simulator is cached only if its decorator says `cache=`. Its source and
the files that it declares then join the key.
"""

import inspect
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from eegbench.core.checksums import checksum
from eegbench.core.errors import InputError
from eegbench.core.folders import expanded
from eegbench.core.records import Array
from eegbench.core.registry import Registered
from eegbench.engine import digests
from eegbench.engine.digests import join
from eegbench.engine.installation import installation
from eegbench.engine.jobs import pickled
from eegbench.engine.user_code import SourceFile, is_ours, module_sources, sources_of

# The size, times and number of each file, which change when it is written to.
Stamps = tuple[tuple[Path, int, int, int, int], ...]


@dataclass(eq=False)
class Fingerprint:
    """A call's key, and what was met among its arguments.

    arrays: by `id`, each with its digest.
    files: the files and folders that are arguments, or that a decorator declares.
    sources: the user's modules. plugins: the user's registered functions.
    """

    key: str = ""
    arrays: dict[int, tuple[bytes, Array]] = field(default_factory=dict)
    files: dict[Path, Stamps] = field(default_factory=dict)
    sources: dict[str, SourceFile] = field(default_factory=dict)
    plugins: list[Registered] = field(default_factory=list)

    @property
    def uncached(self) -> list[Registered]:
        """The plug-ins that keep this call out of the cache."""
        return [entry for entry in self.plugins if entry.cache is False]

    @property
    def changed_files(self) -> list[Path]:
        return [path for path, stamps in self.files.items() if _stamps(path) != stamps]


class Keys:
    """Makes the keys of one run, in any thread. It reads each file and large array once."""

    def __init__(self) -> None:
        self._installation = repr(installation()).encode()
        self._arrays = digests.ArrayDigests()
        self._contents, self._is_versioned = cache(_contents), cache(_is_versioned)
        self._code: dict[int, tuple[Any, bytes, dict[str, SourceFile]]] = {}
        self._lock = threading.Lock()

    def fingerprint(
        self, function: Callable[..., Any], arguments: Mapping[str, Any]
    ) -> Fingerprint:
        found = Fingerprint()
        call = self._digest(found, (function, sorted(arguments.items())))
        found.key = join("call", self._installation, call).hex()
        return found

    def _digest(self, found: Fingerprint, value: Any) -> bytes:
        if scalar := digests.scalar_digest(value):
            return scalar
        if digests.is_plain_array(value):
            found.arrays[id(value)] = self._arrays(value), value
            return found.arrays[id(value)][0]
        if isinstance(value, Path) and os.path.exists(value):  # noqa: PTH110
            found.files[value] = _stamps(value)
            return self._contents(value, found.files[value])
        if isinstance(value, Registered) and not value.built_in:
            found.plugins.append(value)
            code = self._user_code(found, value, value.function)
            return join("plug-in", code, self._digest(found, declared_files(value)))
        if inspect.isfunction(value) or inspect.isclass(value) or hasattr(value, "__wrapped__"):
            # In the type of Cython's functions, `__module__` is a slot for theirs.
            home = value.__module__ if isinstance(value.__module__, str) else "builtins"
            name = f"{home}:{getattr(value, '__qualname__', '<>')}"
            if self._is_versioned(home) and "<" not in name:  # Not a lambda or a closure.
                return join("code", name.encode())
            return self._user_code(found, value, value)
        return digests.compound_digest(value, partial(self._digest, found))

    def _user_code(self, found: Fingerprint, value: Any, function: Any) -> bytes:
        """Of what a worker gets: the pickle, which holds a notebook's code, and the files."""
        with self._lock:
            if id(value) not in self._code:
                sources = sources_of(function, plugin=isinstance(value, Registered))
                texts = [source.text for source in sources.values()]
                digest = join("user code", pickled(value, {}, sources), *texts)
                self._code[id(value)] = value, digest, sources
        _, digest, sources = self._code[id(value)]
        found.sources |= sources
        return digest


def declared_files(entry: Registered) -> list[Path]:
    """The files of `cache=[...]`, from the plug-in's folder and from the working folder."""
    home = Path(getattr(inspect.getmodule(entry.function), "__file__", None) or "").parent
    found = []
    for name in () if isinstance(entry.cache, bool) else entry.cache:
        places = dict.fromkeys(it.absolute() / expanded(Path(name)) for it in (home, Path()))
        if not (existing := [place for place in places if place.exists()]):
            raise InputError(
                f"{entry.name}: `cache` lists {name}, which is neither beside the plug-in nor in "
                "the working folder. Correct that name."
            )
        found += existing
    return found


def _is_versioned(module: str) -> bool:
    """Whether the module is eegbench's or a library's, and not the user's."""
    return is_ours(module) or (module != "__main__" and not module_sources([module]))


def _contents(path: Path, stamps: Stamps) -> bytes:
    """Of a file or a folder, whatever it is called."""
    files = [file for file, *_ in stamps if os.access(file, os.R_OK)]
    return join("files", *(os.fsencode(f"{it.relative_to(path)} {checksum(it)}") for it in files))


def _stamps(path: Path) -> Stamps:
    statuses = ((file, file.stat()) for file in _files(path, set()))
    return tuple((file, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for file, s in statuses)


def _files(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__" and path.resolve() not in seen:
        seen.add(path.resolve())  # Links may form a loop.
        for inner in sorted(path.glob("*")):
            yield from _files(inner, seen)
