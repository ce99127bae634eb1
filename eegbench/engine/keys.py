"""The key of a call: a digest of its arguments, its code, the files it names and its libraries."""

import _ctypes
import ctypes
import dis
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache, cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from eegbench.core import registry
from eegbench.core.records import Array
from eegbench.core.registry import Registered, Registry
from eegbench.engine.digests import (
    ArrayDigests,
    array_digest,
    compound_digest,
    is_plain_array,
    join,
    scalar_digest,
)
from eegbench.engine.named_files import Version, Versions, named_files, stamps
from eegbench.engine.outline import WORDING
from eegbench.engine.shipped import Shipment
from eegbench.engine.sources import (
    ModuleText,
    ModuleTexts,
    edited_since_start,
    exported_from,
    is_first_party,
    is_outdated,
    library_version,
    nested,
)

# Libraries call these in turn, so they count even where no source names them.
_ALWAYS = ("numpy", "scipy")
# What Python, dataclasses and pydantic derive from the rest of a class.
_DERIVED = ("_abc_", "__pydantic", "__dataclass", "__class_vars", "__signature", "__slotnames")
_BOOKKEEPING = ("__dict__", "__weakref__", "__firstlineno__", "__annotations__", "__doc__")


@dataclass(eq=False)
class Needs:
    """What code draws on.

    variables: by module, the user's globals that it can read.
    texts: the strings that the user's code holds, any of which may name a file.
    homes: the folders of the user's code. Empty if all the code is eegbench's or a library's.
    outdated: the user's modules that were edited after this process imported them.
    """

    sources: dict[str, ModuleText] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    texts: set[str] = field(default_factory=set)
    homes: set[Path] = field(default_factory=set)
    outdated: set[str] = field(default_factory=set)

    def add(self, other: "Needs") -> None:
        self.sources |= other.sources
        self.libraries |= other.libraries
        for module, variables in other.variables.items():
            self.variables[module] = self.variables.get(module, {}) | variables
        self.texts |= other.texts
        self.homes |= other.homes
        self.outdated |= other.outdated


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """arrays: those among the arguments, by `id`, each with its digest.
    files: the files and folders that the call names.
    """

    key: str
    needs: Needs
    arrays: dict[int, tuple[bytes, Array]]
    files: dict[Path, Version]

    @property
    def doubt(self) -> str:
        """Why the key may not stand for the call, which must then pass the cache by."""
        if not self.needs.outdated:
            return ""
        return (
            f"The module {min(self.needs.outdated)} was edited after this session imported it. "
            "Its new code runs, but is not cached until you reload it or restart Python."
        )

    @cached_property
    def shipment(self) -> Shipment:
        needs = self.needs
        old = set(needs.outdated)
        for _ in needs.outdated and needs.sources:  # What imports them may hold their old values.
            old |= {name for name, source in needs.sources.items() if source.imports & old}
        constants = {
            module: {name: value for name, value in variables.items() if _is_constant(value)}
            for module, variables in needs.variables.items()
            if module in sys.modules and module not in old
        }
        ours = {name: source.digest for name, source in needs.sources.items() if source.first_party}
        theirs = {
            # A new record leaves behind what the old one has cached.
            name: ModuleText(name, source.path, source.folders, source.content)
            for name, source in needs.sources.items()
            if source.is_python and not source.first_party
        }
        versions = needs.libraries | ours
        return Shipment(theirs, pickle.dumps(constants), versions, self.files, bool(needs.homes))

    def holds_here(self) -> bool:
        """Whether a call just made in this process ran on the code and the files in the key."""
        same_files = all(stamps(path) == version.stamps for path, version in self.files.items())
        return same_files and not edited_since_start(self.needs.sources.values())


@dataclass
class _Arguments:
    """What has been met among a call's arguments."""

    arrays: dict[int, tuple[bytes, Array]] = field(default_factory=dict)
    files: dict[Path, Version] = field(default_factory=dict)
    code: set[Needs] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


class Keys:
    """Makes the keys of one run, in any thread. It looks at each method and large array once."""

    def __init__(self) -> None:
        self._sources = ModuleTexts()
        self._arrays = ArrayDigests()
        self._versions = Versions()
        self._code: dict[Any, tuple[bytes, Needs]] = {}
        self._entries: dict[int, tuple[Registered, bytes, _Arguments]] = {}
        self._lock = threading.RLock()
        self._together = cache(_together)
        self._named = cache(_named)

    def fingerprint(
        self, function: Callable[..., Any], arguments: Mapping[str, Any]
    ) -> Fingerprint:
        found = _Arguments()
        call = self._digest(found, (function, sorted(arguments.items())))
        needs, libraries = self._together(frozenset(found.code))
        texts = found.texts if needs.homes else filter(os.path.isabs, found.texts)
        named = self._named(needs, frozenset(texts))
        files = found.files | {path: self._versions.of(path) for _, path in named}
        contents = [join("named", os.fsencode(name), files[path].digest) for name, path in named]
        key = join("cell", call, libraries, *contents).hex()
        return Fingerprint(key, needs, found.arrays, files)

    def _digest(self, found: _Arguments, value: Any) -> bytes:
        if isinstance(value, Path) and os.path.exists(value):  # noqa: PTH110
            found.files[value] = self._versions.of(value)
            return found.files[value].digest
        if isinstance(value, str | Path):
            found.texts.add(str(value))
        if scalar := scalar_digest(value):
            return scalar
        if is_plain_array(value):
            found.arrays[id(value)] = self._arrays(value), value
            return found.arrays[id(value)][0]
        if isinstance(value, Registered):
            return self._entry(found, value)
        if isinstance(value, FunctionType | type) or hasattr(value, "__wrapped__"):
            digest, needs = self._code.get(value) or self._walk(value)
            found.code.add(needs)
            return digest
        return compound_digest(value, partial(self._digest, found))

    def _entry(self, found: _Arguments, entry: Registered) -> bytes:
        if id(entry) not in self._entries:
            own = _Arguments()
            self._entries[id(entry)] = entry, join("entry", self._digest(own, _facts(entry))), own
        _, digest, own = self._entries[id(entry)]
        for name, met in vars(own).items():
            getattr(found, name).update(met)
        return digest

    def _walk(self, code: Any) -> tuple[bytes, Needs]:
        with self._lock:
            if code not in self._code:
                walk = _CodeWalk(self._sources)
                self._code[code] = walk.digest(code), walk.needs
            return self._code[code]


def _together(code: frozenset[Needs]) -> tuple[Needs, bytes]:
    """All that a call's code draws on, and a digest of the versions of its libraries."""
    needs = Needs(libraries={name: library_version(name) for name in _ALWAYS})
    for part in code:
        needs.add(part)
    versions = (sys.version_info[:2], sorted(needs.libraries.items()))
    return needs, join("libraries", repr(versions).encode())


def _named(needs: Needs, arguments: frozenset[str]) -> list[tuple[str, Path]]:
    modules = {source.path for source in needs.sources.values()}  # These count as code.
    found = named_files(arguments | needs.texts if needs.homes else arguments, sorted(needs.homes))
    return [(name, path) for name, path in found if path.absolute() not in modules]


class _CodeWalk:
    """Follows a function or class to all that can change what it does.

    Code in a file stands for that file and all that it imports. A user's code also counts with
    the values that it holds now, which may have come from a data file or a notebook.
    """

    def __init__(self, sources: ModuleTexts) -> None:
        self.needs = Needs()
        self._sources = sources
        self._open: list[int] = []
        self._done: dict[int, tuple[Any, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        if isinstance(value, str | PurePath):
            self.needs.texts.add(str(value))
        if scalar := scalar_digest(value):
            return scalar
        if id(value) in self._open:
            return join("cycle", self._open.index(id(value)).to_bytes(4))
        if id(value) in self._done:
            return self._done[id(value)][1]
        self._open.append(id(value))
        try:
            digest = self._compound(value)
        finally:
            self._open.pop()
        if callable(value):
            self._done[id(value)] = value, digest
        return digest

    def _compound(self, value: Any) -> bytes:
        if is_plain_array(value):
            return array_digest(value)
        if isinstance(value, PurePath):
            return self._of("path", str(value))
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return self._modules([value.__name__])
        if isinstance(value, Registered):
            return self._of("entry", _facts(value))
        if isinstance(value, Registry):  # Its order is that of the imports.
            return self._of("registry", sorted(value.items()))
        if isinstance(value, CodeType):
            shape = (value.co_argcount, value.co_kwonlyargcount, value.co_exceptiontable)
            names = repr((value.co_names, value.co_varnames, value.co_freevars)).encode()
            return self._of("code", value.co_code, value.co_consts, shape, names)
        if isinstance(value, MethodType):
            # A decorator that registers does not depend on what else is registered.
            owner = None if isinstance(value.__self__, Registry) else value.__self__
            return self._of("bound", value.__func__, owner)
        if isinstance(value, property):
            return self._of("property", value.fget, value.fset)
        if isinstance(value, ctypes.CDLL):
            return self._of("library", value._name)
        if isinstance(value, _ctypes.CFuncPtr):
            return self._of("foreign", value._objects)
        try:
            if hasattr(value, "__wrapped__"):
                options = getattr(value, "targetoptions", None)  # Numba's, such as fastmath.
                return self._of("wrapper", type(value), value.__wrapped__, options)
            return compound_digest(value, self.digest)
        except Exception:
            # A lock or an open file has no content. The source that made it counts.
            return self._of("opaque", type(value))

    def _of(self, kind: str, *parts: Any) -> bytes:
        return join(kind, *map(self.digest, parts))

    def _function(self, function: FunctionType) -> bytes:
        home = function.__globals__.get("__name__", "")
        name = f"{function.__module__}:{function.__qualname__}".encode(errors="surrogatepass")
        in_module = _is_module(home) and vars(sys.modules[home]) is function.__globals__
        source = self._sources.find(home) if in_module else None
        by_name = in_module and _has_own_name(function)
        if by_name and (source is None or source.first_party):
            return join("named", self._modules({home, function.__module__}, function), name)
        code = name if by_name else function.__code__
        held = (code, function.__defaults__, function.__kwdefaults__, list(_enclosed(function)))
        if in_module:
            return self._of("in file", self._modules([home], function), held)
        # From a notebook or a script: it travels with the globals that it names.
        if not is_first_party(home):
            self.needs.homes.add(Path(function.__code__.co_filename).parent)
        names = {name for code in nested(function.__code__) for name in code.co_names}
        variables = _read(function.__globals__, names)
        modules = set(_imported(function.__code__))
        modules |= {value.__name__ for _, value in variables if isinstance(value, ModuleType)}
        modules |= {f"{module}.{name}" for module in modules for name in names}
        if "eegbench" in modules:
            modules |= exported_from(names)
        return self._of("loose", held, variables, self._modules(modules, names=names))

    def _class(self, kind: type) -> bytes:
        # In the type of Cython's functions, `__module__` is a slot for theirs.
        home = kind.__module__ if isinstance(kind.__module__, str) else "builtins"
        if _is_module(home) and "<locals>" not in kind.__qualname__:
            source = self._sources.find(home)
            if source is None or source.first_party:
                return join("named", self._modules([home]), kind.__qualname__.encode())
        body = _read(vars(kind), {n for n in vars(kind) if not n.startswith(_DERIVED)})
        return self._of("class", self._modules([home], kind), kind.__bases__, body)

    def _modules(self, roots: Iterable[str], entry: Any = None, names: Iterable[str] = ()) -> bytes:
        """Of all that `roots` import, but for the registered functions that stand beside `entry`.

        names: globals that are read by code from elsewhere.
        """
        roots = sorted(roots)
        sources, libraries = self._sources.closure(roots)
        users = {name: source for name, source in sources.items() if not source.first_party}
        read = set(names).union(*(source.outline["read_later"] for source in users.values()))
        needs = Needs(sources, {name: library_version(name) for name in libraries})
        only = {entry.__module__: entry.__qualname__.partition(".")[0]} if entry else {}
        if any(source.imports & only.keys() for source in sources.values()):
            only = {}
        code = []
        for name, source in sources.items():
            parts = source.parts(only.get(name))
            code.append((name, [part["digest"] for part in parts]))
            if name in users:
                needs.texts.update(*(part["strings"] for part in parts))
                needs.homes.add(source.path.parent if source.path else Path())
                if name not in self.needs.sources and is_outdated(source):
                    needs.outdated.add(name)
                known = self.needs.variables.get(name, {}).keys()
                space = getattr(sys.modules.get(name), "__dict__", {})
                unread = {variable for variable in read - known if not variable.startswith("__")}
                needs.variables[name] = {n: space[n] for n in sorted(unread & space.keys())}
        self.needs.add(needs)
        variables = [_read(space, set(space)) for space in needs.variables.values()]
        # Code that looks an entry up by name may call any.
        looked_up = [v for _, v in _read(vars(registry), read) if isinstance(v, Registry)]
        return self._of("modules", repr((roots, code)).encode(), variables, looked_up)


def _facts(entry: Registered) -> list[Any]:
    return [getattr(entry, fact.name) for fact in fields(entry) if fact.name not in WORDING]


def _read(space: Mapping[str, Any], names: set[str]) -> list[tuple[bytes, Any]]:
    """Some values of a namespace. Their names are bytes, so as not to be taken for files."""
    wanted = sorted(names.intersection(space).difference(_BOOKKEEPING))
    return [(name.encode(), space[name]) for name in wanted]


def _is_constant(value: Any, depth: int = 0) -> bool:
    """Whether it is plain data. Anything else is rebuilt by the module's own code."""
    if type(value) in (list, tuple, set, frozenset, dict):
        parts = value.items() if isinstance(value, dict) else value
        return depth < 8 and all(_is_constant(part, depth + 1) for part in parts)
    plain = type(value) in (bool, int, float, complex, str, bytes, type(None))
    return plain or isinstance(value, np.generic | PurePath) or is_plain_array(value)


def _is_module(name: str) -> bool:
    """Whether a worker would import `name`, as it cannot a notebook or the running script."""
    return name != "__main__" and getattr(sys.modules.get(name), "__spec__", None) is not None


def _has_own_name(function: FunctionType) -> bool:
    """Whether its module holds it under its name, unlike a lambda or the product of a factory."""
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    return function.__module__ != "__main__" and function in (
        found,
        getattr(found, "__wrapped__", None),
    )


def _enclosed(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not yet assigned.
            yield cell.cell_contents


def _imported(code: CodeType) -> Iterator[str]:
    for inner in nested(code):
        for instruction in dis.get_instructions(inner):
            if instruction.opname == "IMPORT_NAME" and instruction.argval:
                yield instruction.argval
