"""Results on the terminal: the table to standard output, all else to standard error."""

import re
from collections.abc import Iterable, Sequence

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from eegbench.api.reporting import Results
from eegbench.core.records import Note
from eegbench.report.methods import grouped

_MOST_LINES, _MOST_CHANGES = 20, 5


def show_results(results: Results) -> None:
    # Routine notes are in the report alone. A change, such as a dropped channel, is not routine.
    tell_some(_note_lines(results.notes, "changed"), "", _MOST_CHANGES)
    tell_some(_note_lines(results.notes, "warning"), "yellow")
    failures = [f"{f.subject} ({f.status}): {f.message}" for f in results.failures]
    tell_some([f"Failed: {line}" for line in failures], "red")
    table = results.page.table
    show_table(table.headings, [[e.text for e in row] for row in table.rows()], table.numeric)
    if table.caption:
        tell(table.caption, "dim")
    tell(results.headline, "bold")
    tell_some(results.page.caveats, "")
    steps = f"Steps: {results.computed} computed, {results.reused} from the cache. "
    report = f"Report: {results.folder / 'report.html'}"
    tell(steps + report if results.computed or results.reused else report)


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[bool] = ()
) -> None:
    table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        right = position < len(numeric) and numeric[position]
        table.add_column(_plain(heading), justify="right" if right else "left", no_wrap=right)
    for row in rows:
        table.add_row(*map(_plain, row))
    # As wide as the table needs: squeezed to the terminal, it would lose digits.
    Console(width=10_000).print(table)


def tell(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(_plain(message), style=style)


def tell_some(lines: Sequence[str], style: str, most: int = _MOST_LINES) -> None:
    for line in lines[:most]:
        tell(line, style)
    if len(lines) > most:
        tell(f"The report lists {len(lines) - most} more.", style)


def _note_lines(notes: Iterable[Note], level: str) -> list[str]:
    """One line for a note that many recordings share."""
    return [
        ": ".join(filter(None, [level.capitalize(), note.subject, note.text]))
        for note in grouped(notes, most=3)
        if note.level == level
    ]


def _plain(text: str) -> Text:
    """A user's name is neither rich's markup nor the terminal's control codes."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text))
