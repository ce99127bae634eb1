"""Results are shared, and a path may name the user, the project or a patient."""

import os
import re
from typing import Any

# The root of a path. A slash within a word or an address starts none.
_ROOT = re.compile(r"(?<![\w/\\.~)\]*<])(?:[A-Za-z]:[/\\]+|/|\\{2,})(?=[\w.~])")
_SEPARATOR = re.compile(r"[/\\]+")
_FOLDERS = re.compile(r"""(?:[^\s/\\'",;]+[/\\]+)*""")


def without_folders(value: Any) -> Any:
    """A text, or plain data that hold texts, with each full path cut down to its last name."""
    if isinstance(value, dict):
        return {key: without_folders(it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return [without_folders(it) for it in value]
    if isinstance(value, str):
        position = 0
        while root := _ROOT.search(value, position):
            if (end := _end_of_folders(value, root)) > root.end():
                value = value[: root.start()] + value[end:]
            position = root.start() + 1
    return value


def _end_of_folders(text: str, root: re.Match[str]) -> int:
    """A name may hold spaces, so the disk says how far it goes. Failing that, the first space."""
    end = root.end()
    for separator in _SEPARATOR.finditer(text, end, end + 4096):
        if not os.path.isdir(text[root.start() : separator.end()]):  # noqa: PTH112 (never raises)
            break
        end = separator.end()
    return folders.end() if (folders := _FOLDERS.match(text, end)) else end
