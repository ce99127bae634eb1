"""Small tables as people type them or spreadsheets save them."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from eegbench.core.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(^|[\s;,|])"[^"]*$')
_COMMENT = re.compile(r"""\s*"?(#|//|%)""")


@dataclass(frozen=True)
class Row:
    """The cells of one line, stripped, and the line's number from 1."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_rows(path: Path, *, opening_comments: bool = False, header: str = "") -> list[Row]:
    """The rows that are neither empty nor comments, split where that reveals the most numbers.

    opening_comments: keep the comments above the table, where NumPy writes a header.
    header: a heading that the table must have. The split is then the one that sets it apart.
    """
    lines = []
    for line, text in enumerate(read_text(path).splitlines(), start=1):
        if not (mark := _COMMENT.match(text)):
            if text.count('"') % 2 and _OPEN_QUOTE.search(text):
                raise InputError(f"{path}, line {line}: a quoted cell does not end. Close it.")
            lines.append((line, text))
            opening_comments &= not re.search(r"\d[.,]\d", text)
        elif opening_comments:
            lines.append((line, text[mark.end() :]))
    try:
        splits = [
            [Row(line, _split(text, separator)) for line, text in lines] for separator in "\t;|, "
        ]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Check the file.") from None
    headed = [rows for rows in splits if any(header in map(str.lower, row.filled) for row in rows)]
    splits = headed[:1] or splits
    counts = [sum(count_numbers(row.cells) for row in rows) for rows in splits]
    # Names with spaces, or decimal commas, let a wrong separator find a few more numbers.
    best = next(i for i, count in enumerate(counts) if count >= 0.7 * max(counts))
    return [row for row in splits[best] if row.filled]


def number(cell: str) -> float | None:
    """A cell's value, with a decimal point or comma; None if it is no number."""
    cell = cell.replace("−", "-")
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def count_numbers(cells: Sequence[str]) -> int:
    return sum(number(cell) is not None for cell in cells)


def _split(text: str, separator: str) -> list[str]:
    if separator == " ":
        text = " ".join(text.split())
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    # An apostrophe in front is a quote, or a spreadsheet's mark of text. One behind may be a prime.
    return [re.sub(r"^'+(.*?)'?$", r"\1", cell.replace("\0", "").strip()) for cell in cells]
