"""What is installed: eegbench's own files, and the versions of all that it depends on."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from eegbench.core.checksums import checksum
from eegbench.engine.digests import join

PACKAGE = Path(__file__).parents[1]


@cache
def versions() -> dict[str, str]:
    """The version of Python, of eegbench and of each dependency that is always installed."""
    found = {"python": platform.python_version(), "eegbench": ""}
    try:
        declared = map(Requirement, metadata.requires("eegbench") or ())
        names = ["eegbench", *(it.name for it in declared if it.marker is None)]
    except metadata.PackageNotFoundError:  # A source tree declares nothing, so everything counts.
        names = sorted(it.name for it in metadata.distributions())
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            found[name.lower()] = metadata.version(name)
    return found


@cache
def installation() -> dict[str, str]:
    """All that a result of eegbench's own code depends on, as this process first found it."""
    # Another process may be writing bytecode just now, under a temporary name.
    files = sorted(it for it in PACKAGE.rglob("[!.]*") if it.is_file() and ".pyc" not in it.name)
    listing = [f"{path.relative_to(PACKAGE).as_posix()} {checksum(path)}" for path in files]
    digest = join("files", *map(str.encode, listing)).hex()
    found = versions()
    python = found["python"].rpartition(".")[0]
    return found | {"python": python, "eegbench": f"{found['eegbench']}+{digest[:16]}"}


def difference(expected: dict[str, str]) -> str:
    """How this process's installation differs from another's; empty if it does not."""
    for name, version in expected.items():
        if (found := installation().get(name)) != version:
            return f"{name} {found} and not {version}"
    return ""
