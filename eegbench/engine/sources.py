"""The modules that code can reach, found and read without importing them."""

import hashlib
import inspect
import re
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import machinery, metadata, util
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import eegbench
from eegbench.engine.outline import Outline, Part, outline

# What supplies methods is followed and shipped as a user's own code, even if it is installed.
plugin_packages: set[str] = set()

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
# These find, run and store things, and compute nothing: no key depends on them or their imports.
_PLUMBING = ("eegbench.core.registry.", "eegbench.core.folders.", "eegbench.engine.")


@dataclass(frozen=True)
class ModuleText:
    """A module of eegbench or of the user, as it was on disk when a run first needed it.

    path: its file; None for a package without `__init__.py`.
    folders: where its submodules are; None unless it is a package.
    """

    name: str
    path: Path | None
    folders: tuple[str, ...] | None
    content: bytes

    @cached_property
    def first_party(self) -> bool:
        return is_first_party(self.name)

    @property
    def is_python(self) -> bool:
        return self.path is None or self.path.suffix.lower() == ".py"

    @cached_property
    def digest(self) -> str:
        """Of its every byte, by which a worker knows that it has the same."""
        return hashlib.sha256(self.content + self._data.encode()).hexdigest()

    @cached_property
    def outline(self) -> Outline:
        package = self.name if self.folders is not None else self.name.rpartition(".")[0]
        return outline(self.content if self.is_python else b"", package)

    @cached_property
    def imports(self) -> set[str]:
        found = set(self.outline["imports"])
        names = self.outline["names"]
        if "eegbench" not in names and "eegbench.*" not in found:
            names = [name.removeprefix("eegbench.") for name in found]
        return found | exported_from(names)

    def parts(self, entry: str | None = None) -> list[Part]:
        """Its code: with every registered function, or with only those that `entry` can call."""
        entries = [part for name, part in self.outline["entries"].items() if entry in (None, name)]
        other = Part(digest=self._data if self.is_python else self.digest, strings=[])
        return [self.outline["rest"], *entries, other]

    @cached_property
    def _data(self) -> str:
        """A digest of the data files in one of eegbench's packages."""
        files = _data_files(Path(self.folders[0])) if self.first_party and self.folders else ()
        return "".join(hashlib.sha256(path.read_bytes()).hexdigest() for path in files)


class ModuleTexts:
    """Reads each file once, so that one run sees one version of it."""

    def __init__(self) -> None:
        self._found: dict[str, ModuleText | None] = {}
        self._closures = cache(self._closure)

    def find(self, name: str) -> ModuleText | None:
        """None for a library, and for a name that is no module."""
        if name not in self._found:
            self._found[name] = self._read(name)
        return self._found[name]

    def closure(self, names: Iterable[str]) -> tuple[dict[str, ModuleText], set[str]]:
        """The sources that importing `names` can reach, and the libraries that those import."""
        return self._closures(frozenset(names))

    def _closure(self, names: frozenset[str]) -> tuple[dict[str, ModuleText], set[str]]:
        sources: dict[str, ModuleText] = {}
        libraries = set()
        waiting, seen = list(names), {"", "__main__", "eegbench"}
        while waiting:
            if (name := waiting.pop()) in seen or f"{name}.".startswith(_PLUMBING):
                continue
            seen.add(name)
            waiting.append(parent := name.rpartition(".")[0])
            if source := self.find(name):
                sources[name] = source
                waiting += source.imports
            elif not parent and name not in sys.stdlib_module_names:
                libraries.add(name)
        return dict(sorted(sources.items())), libraries

    def _read(self, name: str) -> ModuleText | None:
        spec = self._spec(name)
        if spec is None:
            return None
        path = Path(spec.origin) if spec.has_location and spec.origin else None
        locations = spec.submodule_search_locations
        folders = None if locations is None else tuple(locations)
        place = path or (Path(folders[0]) if folders else None)
        if place is None or not place.exists() or _is_library(name, place):
            return None
        return ModuleText(name, path, folders, path.read_bytes() if path else b"")

    def _spec(self, name: str) -> machinery.ModuleSpec | None:
        if name == "__main__" or not name:
            return None
        if name in sys.modules:
            return getattr(sys.modules[name], "__spec__", None)
        parent_name = name.rpartition(".")[0]
        if not parent_name:
            return util.find_spec(name)
        parent = self.find(parent_name)
        if parent is None or not parent.folders:
            return None
        # By its last part alone: a package without `__init__.py` would need its parent imported.
        return machinery.PathFinder.find_spec(name.rpartition(".")[2], parent.folders)


def is_first_party(module: str) -> bool:
    return module.partition(".")[0] == "eegbench"


def exported_from(names: Iterable[str]) -> set[str]:
    """The modules behind those of `names` that `eegbench` exports on first use."""
    return {_exports()[name] for name in names if name in _exports()}


@cache
def _exports() -> dict[str, str]:
    imports = outline(Path(f"{eegbench.__file__}i").read_bytes(), "eegbench")["imports"]
    homes = (name.rpartition(".") for name in imports)
    return {name: home for home, _, name in homes if home in imports}


def note_import(module: ModuleType) -> None:
    """Record that a module has just been run from its file as it now is."""
    if (path := _source_file(module)) is not None:
        vars(module.__spec__)["eegbench_text"] = path.read_bytes()


def is_outdated(source: ModuleText) -> bool:
    """Whether this process has imported the module, and from another text than the present one."""
    module = sys.modules.get(source.name)
    if module is None or (path := _source_file(module)) is None:
        return False
    # On the spec, because a reload keeps the module and replaces that.
    notes = vars(module.__spec__)
    if "eegbench_text" not in notes:
        if _has_other_code(module, source) or _bytecode_is_older(path):
            return True
        notes["eegbench_text"] = source.content
    return notes["eegbench_text"] != source.content


def edited_since_start(sources: Iterable[ModuleText]) -> bool:
    """Whether this process may have imported older code than these files now hold."""
    return any(_written_since_start(source.path) for source in sources if source.path)


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _source_file(module: ModuleType) -> Path | None:
    loader = getattr(getattr(module, "__spec__", None), "loader", None)
    return Path(loader.path) if type(loader) is machinery.SourceFileLoader else None


def _has_other_code(module: ModuleType, source: ModuleText) -> bool:
    try:
        present = set(nested(compile(source.content, "", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return True
    held = list(vars(module).values())
    held += [member for kind in held if isinstance(kind, type) for member in vars(kind).values()]
    held += [inspect.getattr_static(value, "__wrapped__", None) for value in held]
    codes = [value.__code__ for value in held if isinstance(value, FunctionType)]
    return any(code.co_filename == module.__file__ and code not in present for code in codes)


def _bytecode_is_older(path: Path) -> bool:
    """An import leaves bytecode whose header holds the time and size of the file that it read."""
    with suppress(OSError):
        if not sys.dont_write_bytecode and _written_since_start(path):
            header, status = Path(util.cache_from_source(path)).read_bytes()[8:16], path.stat()
            now = (int(status.st_mtime), status.st_size)
            return header != b"".join(number.to_bytes(4, "little") for number in now)
    return False


def _written_since_start(path: Path) -> bool:
    return not path.exists() or _start_time() < path.stat().st_mtime <= time.time()


@cache
def _start_time() -> float:
    import psutil

    start = psutil.Process().create_time()
    if sys.platform == "linux":  # It counts from a boot time that is cut to whole seconds.
        start += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return start + 0.02  # It is cut to a tick, and Python imports nothing of ours so soon.


def is_installed(path: Path) -> bool:
    return path.is_relative_to(_STANDARD_LIBRARY) or not _INSTALL_FOLDERS.isdisjoint(path.parts)


@cache
def library_version(name: str) -> str:
    """The version of whatever provides the top-level module `name`."""
    loaded = sys.modules.get(name)  # Cython makes up modules that have no spec.
    if not (getattr(loaded, "__spec__", None) if loaded else util.find_spec(name)):
        return "absent"
    return installed_version(name) or ", ".join(
        sorted({_version(d) for d in metadata.distributions() if _provides(d, name)})
    )


def installed_version(distribution: str) -> str:
    """Empty if it is not installed."""
    return next(map(_version, metadata.distributions(name=distribution)), "")


def _version(distribution: metadata.Distribution) -> str:
    """Its `version` parses the whole file, with the licences and the README."""
    line = re.search(r"^Version: *(\S+)", distribution.read_text("METADATA") or "", re.MULTILINE)
    return line[1] if line else distribution.version


def _provides(distribution: metadata.Distribution, module: str) -> bool:
    """Ten times faster than `packages_distributions`, which parses every list of files."""
    listing = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
    return any(f"\n{module}{end}" in f"\n{listing}\n" for end in "/.\n")


def _is_library(name: str, place: Path) -> bool:
    top = name.partition(".")[0]
    if is_first_party(top) or top in plugin_packages:
        return False
    if is_installed(place):
        return True
    # Installed in a folder of any name, as by `pip install --target`.
    beside = [folder.parent for folder in place.parents if folder.name == top]
    return any(any(folder.glob("*.dist-info")) for folder in beside) and bool(library_version(top))


def _data_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__")) or ".py" in path.name:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / "__init__.py").exists():
            yield from _data_files(path)
