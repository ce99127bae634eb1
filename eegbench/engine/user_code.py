"""A user's code: which files it consists of, and how a worker imports them.

A function of a notebook or script is pickled by cloudpickle. One of a plug-in file is imported by
the worker, since a file may hold what cannot be pickled, such as a C library or a network. The
files' text goes with each call, so that all workers run one version, with or without a shared disk.
"""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib import abc, machinery, util
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


class SourceFile(NamedTuple):
    path: Path
    text: bytes


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "eegbench"


def sources_of(function: Callable[..., Any], *, plugin: bool) -> dict[str, SourceFile]:
    """The function's module and the user's other modules that it imports, by name.

    plugin: whether its own package counts even if it is installed.
    """
    function = inspect.unwrap(function)
    home = str(function.__module__)
    if home != "__main__" or not inspect.isfunction(function):
        return module_sources([home], home if plugin else "")
    held = map(inspect.getmodule, list(function.__globals__.values()))
    return module_sources([*(it.__name__ for it in held if it), *function.__code__.co_names])


def module_sources(names: Iterable[str], plugin: str = "") -> dict[str, SourceFile]:
    """The files of these modules' packages and of all that they import, but for libraries."""
    found, waiting, seen = {}, list(names), {"eegbench", "__main__"}
    while waiting:
        if (top := waiting.pop().partition(".")[0]) in seen:
            continue
        seen.add(top)
        for name, path in _files(top, installed_too=top == plugin.partition(".")[0]):
            found[name] = SourceFile(path, text := path.read_bytes())
            waiting += imported_names(text)
    return dict(sorted(found.items()))


@lru_cache(1024)
def imported_names(text: bytes) -> tuple[str, ...]:
    """The top-level modules that a file imports anywhere, also inside its functions."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return tuple(sorted({name.partition(".")[0] for name in names}))


def _files(top: str, *, installed_too: bool) -> Iterator[tuple[str, Path]]:
    imported = top in sys.modules
    spec = getattr(sys.modules[top], "__spec__", None) if imported else util.find_spec(top)
    if spec is None:
        return
    for place in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
        installed = place.is_relative_to(_STANDARD_LIBRARY) or _INSTALL_FOLDERS & {*place.parts}
        if installed and not installed_too:
            continue
        if place.suffix.lower() == ".py" and place.is_file():
            yield top, place
        elif spec.submodule_search_locations:
            for path in place.rglob("*.py"):
                parts = (top, *path.relative_to(place).with_suffix("").parts)
                if all(map(str.isidentifier, parts)) and path.is_file():
                    yield ".".join(parts).removesuffix(".__init__"), path


class SourceFinder(abc.MetaPathFinder):
    """In a worker, imports the user's modules from the text that came with the call.

    scratch: a folder of this process's own, which need not exist yet.
    """

    def __init__(self, scratch: Path) -> None:
        self.sources: dict[str, SourceFile] = {}
        self._scratch = scratch

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if source := self.sources.get(name):
            loader = _TextLoader(name, source, self._readable(name, source))
            return util.spec_from_file_location(name, source.path, loader=loader)
        # A package without `__init__.py`, on a machine that lacks its folder.
        is_parent = any(other.startswith(f"{name}.") for other in self.sources)
        if is_parent and not machinery.PathFinder.find_spec(name, path):
            return machinery.ModuleSpec(name, None, is_package=True)
        return None

    def _readable(self, name: str, source: SourceFile) -> Path:
        """The file, or a copy where it is missing: tracebacks and Numba read it."""
        if source.path.is_file():
            return source.path
        self._scratch.mkdir(exist_ok=True)
        (copy := self._scratch / f"{name}.py").write_bytes(source.text)
        return copy


class _TextLoader(machinery.SourceFileLoader):
    def __init__(self, name: str, source: SourceFile, readable: Path) -> None:
        super().__init__(name, str(source.path))
        self._text, self._readable = source.text, readable

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._text, self._readable, "exec", dont_inherit=True)
