"""Flags and keyword arguments, laid over a config file's settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from eegbench.core.errors import InputError
from eegbench.core.schema import Argument, canonical_key, spelled
from eegbench.experiments.config import SWITCHES, split_names

# Setting one of these takes the place of the file's other.
_RIVALS = {"latency": "window", "window": "latency"}


# A word that stands for a mapping, so that `--set head=bem --set head.spacing_mm=10` can follow it.
_SHORT_FORMS: dict[str, Callable[[str], Any]] = {
    "head": lambda word: {"model": word},
    "sources": lambda word: {} if canonical_key(word) == "random" else word,
}


def overridden(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `key.path: value` pairs. A step into a list is an index, or a method's label."""
    result = dict(settings)
    for key, value in overrides.items():
        name = canonical_key(key)
        before = result.get(spelled(key, result) or key)
        value = _as_argument(value)
        if name == "methods":
            value = [_entry_for(entry, _as_list(before)) for entry in _as_list(value)]
        elif name == "plugins" and before and value:
            value = [*_as_list(before, split=False), *_as_list(value, split=False)]
        elif name in _RIVALS and _RIVALS[name] not in overrides:
            result = {k: v for k, v in result.items() if canonical_key(k) != _RIVALS[name]}
        if name.startswith("methods.") and (listed := spelled("methods", result)):
            result[listed] = _as_list(result[listed])
        result = _with(result, key.split("."), value, key)
    return result


def _as_list(value: Any, split: bool = True) -> list[Any]:
    value = split_names(value) if split else value
    return value if isinstance(value, list) else [] if value is None else [value]


def _entry_for(asked: Any, entries: list[Any]) -> Any:
    """A method that the file lists keeps the parameters that it has there."""
    if not isinstance(asked, str):
        return asked
    return next((entry for entry in entries if _label(entry) == asked.lower()), asked)


def _with(holder: Any, steps: list[str], value: Any, key: str) -> Any:
    if not steps:
        if isinstance(holder, Mapping) and value is True and canonical_key(key) in SWITCHES:
            # It is on already, with its settings.
            return holder
        if isinstance(holder, Mapping) and isinstance(value, Mapping):
            for inner, item in value.items():
                holder = _with(holder, [str(inner)], item, key)
            return holder
        return value
    if isinstance(holder, list):
        index, rest = _position(holder, steps, key)
        entry = holder[index]
        entry = {"name": entry} if rest and isinstance(entry, str) else entry
        return [*holder[:index], _with(entry, rest, value, key), *holder[index + 1 :]]
    owner = canonical_key(key.split(".")[-len(steps) - 1]) if len(steps) <= key.count(".") else ""
    if isinstance(holder, str) and owner in _SHORT_FORMS:
        holder = _SHORT_FORMS[owner](holder)
    holder = {} if holder is True else holder
    if not isinstance(holder, Mapping | None):
        raise InputError(f"{key}: {holder!r} has no setting {steps[0]!r}.")
    holder = holder or {}
    step = spelled(steps[0], holder) or steps[0]
    return {**holder, step: _with(holder.get(step), steps[1:], value, key)}


def _position(entries: list[Any], steps: list[str], key: str) -> tuple[int, list[str]]:
    """The entry that the first steps name (a label may hold dots), and the steps left."""
    if steps[0].isdecimal() and int(steps[0]) < len(entries):
        return int(steps[0]), steps[1:]
    labels = [_label(entry) for entry in entries]
    for taken in range(len(steps), 0, -1):
        if (label := ".".join(steps[:taken]).lower()) in labels:
            return labels.index(label), steps[taken:]
    raise InputError(f"{key}: The list has no entry {steps[0]!r}, only {', '.join(labels)}.")


def _label(entry: Any) -> str:
    if isinstance(entry, Mapping):
        keys = {canonical_key(key): value for key, value in entry.items()}
        entry = keys.get("label") or keys.get("name", "")
    return str(entry).lower()


def _as_argument(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_argument(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _as_argument(value.tolist())
    if isinstance(value, list | tuple | range):
        return [_as_argument(item) for item in value]
    return Argument(value) if isinstance(value, str | Path) else value
