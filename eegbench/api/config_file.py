"""YAML as people type it."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from eegbench.core.errors import InputError

MOST_BYTES = 4_000_000
MOST_VALUES = 200_000
MOST_DEPTH = 32

_STORED = "# To repeat this run: eegbench"
_TAG = "tag:yaml.org,2002:"
_MERGE = f"{_TAG}merge"
# YAML 1.1 reads 1e-3 as text, 010 as 8, 1:30 as 90 and `no` as false. Here only what is plainly
# a number or a truth value is one; the rest stays text, for its key's own type to read.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + tag, re.compile(rf"({pattern})\Z")) for tag, pattern in _SCALARS.items()]
    }


def read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is larger than {MOST_BYTES:,} bytes, which no config needs.")
    settings = parse_yaml(content, str(path))
    if settings is None:
        raise InputError(f"{path} holds no settings. Fill it in, or leave it out for the defaults.")
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return settings


def parse_yaml(content: str | bytes, origin: str) -> Any:
    try:
        loader = _Loader(content)
        node = loader.get_single_node()
        if node is None:
            return None
        _check_nodes(node)
        return loader.construct_document(node)
    except (InputError, ValueError) as error:
        raise InputError(f"{origin}: {error}") from None
    except RecursionError:
        raise InputError(
            f"{origin} is nested more than {MOST_DEPTH} deep. Check its brackets."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{origin}{_syntax_error(error)}") from None
    except yaml.YAMLError:
        raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from None


def write_config(settings: Mapping[str, Any], command: str, path: Path) -> None:
    # Text is quoted wherever either dialect would read it as something else.
    class Dumper(yaml.SafeDumper):
        yaml_implicit_resolvers = (
            yaml.SafeDumper.yaml_implicit_resolvers | _Loader.yaml_implicit_resolvers
        )

    body = yaml.dump(dict(settings), Dumper=Dumper, sort_keys=False, allow_unicode=True)
    path.write_text(f"{_STORED} {command} {path.name}\n{body}", "utf-8")


def is_stored(path: Path) -> bool:
    """Tell whether a config is one that a run wrote, by its first line."""
    return _STORED.encode() in path.read_bytes().partition(b"\n")[0]


def _check_nodes(root: yaml.Node) -> None:
    """Refuse repeated keys, and aliases that expand past any real config."""
    pending, count = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MOST_VALUES or depth > MOST_DEPTH:
            raise InputError(
                f"With its aliases expanded, it has more than {MOST_VALUES:,} values or "
                f"{MOST_DEPTH} levels. Split it into several configs."
            )
        if isinstance(node, yaml.MappingNode):
            _refuse_repeats([key for key, _ in node.value])
            pending += [(child, depth + 1) for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]


def _refuse_repeats(keys: list[yaml.Node]) -> None:
    lines: dict[Hashable, int] = {}
    for key in keys:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"The key on line {line} must be a plain name.")
        if key.value in lines and key.tag != _MERGE:
            raise InputError(
                f"The key {key.value!r} is given twice, on lines {lines[key.value]} and {line}. "
                "Keep one."
            )
        lines[key.value] = line


def _syntax_error(error: yaml.MarkedYAMLError) -> str:
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    problem = error.problem or "not valid YAML"
    if "'\\t'" in problem:
        return f"{line}: YAML allows no tab here. Use spaces."
    if "'`'" in problem:
        return f"{line}: backticks are Markdown, not YAML. Remove them."
    if "escape" in f"{problem} {error.context}":
        return f"{line}: a backslash within double quotes is an escape. Use single quotes."
    return (
        f"{line}: {problem}. Check the indentation, brackets and quotes here and just above. "
        "A colon needs an ordinary space after it, and a title or comment starts with #."
    )
