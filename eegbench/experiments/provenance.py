"""What a run says about itself, beside its results."""

import json
import platform
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from eegbench.core.privacy import without_folders
from eegbench.core.records import MethodFacts, Note
from eegbench.engine.installation import versions
from eegbench.engine.jobs import Outcome


@dataclass(frozen=True)
class Failure:
    """A step that ended in `error`, `crashed` or `timeout`, or an input that was refused."""

    subject: str
    status: str
    message: str
    log: str = ""

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        return cls(outcome.label, outcome.status, outcome.message, outcome.log)


@dataclass
class Provenance:
    """Filled in by an experiment as it runs. Any failure makes the exit status 1.

    inputs: the SHA-256 of each file read, by path. It is stored by name alone.
    plugins: the SHA-256 of each of the user's modules, by name.
    seeds: each seed that was derived from the run's, by what it seeds.
    methods: those of the config, unless the experiment lists others.
    """

    notes: list[Note] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    seeds: dict[str, int] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    methods: list[MethodFacts] = field(default_factory=list)
    plugins: dict[str, str] = field(default_factory=dict)


def write_provenance(provenance: Provenance, seed: int, cells: dict[str, int], path: Path) -> None:
    content = {
        "versions": versions(),
        "platform": platform.platform(),
        "seed": seed,
        "cells": cells,
        **without_folders(asdict(provenance)),
        "inputs": _by_name(provenance.inputs),
    }
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _by_name(checksums: dict[str, str]) -> dict[str, str]:
    """Files of one name from several folders are `a.edf`, `a.edf (2)`, and so on."""
    named, seen = {}, Counter[str]()
    for path, checksum in checksums.items():
        seen[name := Path(path).name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = checksum
    return named


def read_provenance(folder: Path) -> Provenance:
    return TypeAdapter(Provenance).validate_python(_content(folder))


def read_methods(folder: Path) -> list[MethodFacts]:
    """The methods of a finished run, in the order of its config."""
    return read_provenance(folder).methods


def read_version(folder: Path) -> str:
    """The version of eegbench that computed a run, which may not be the one that draws it."""
    return str(_content(folder)["versions"].get("eegbench", ""))


def _content(folder: Path) -> dict[str, Any]:
    return dict(without_folders(json.loads((folder / "provenance.json").read_bytes())))
