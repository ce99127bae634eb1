"""The exceptions that are outcomes, not bugs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MOST_LISTED = 30


class InputError(Exception):
    """The input is bad, or the machine lacks memory or disk space.

    The message names the cause and what to do. A command that meets it exits with status 2.
    """


class RunError(Exception):
    """The run cannot go on, as on a full disk. It is never blamed on one method or recording."""


class Skipped(Exception):
    """Raised by a method that does not apply to its input, with the reason as the message.

    The fit gets the status `skipped`, which is not a failure of the run.
    """


@contextmanager
def refusing(problem: str, remedy: str, kind: type[Exception] = Exception) -> Iterator[None]:
    """Around a library's reader, which may raise an error of any type on a wrong file."""
    try:
        yield
    except MemoryError:
        raise
    except kind as error:
        raise InputError(f"{problem} ({error}). {remedy}") from None


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a name that does not exist, with the nearest one that does."""
    spelling = {option.casefold(): option for option in known}
    message = f"Unknown {kind} {name!r}."
    if nearest := get_close_matches(name.casefold(), spelling, n=1):
        return InputError(f"{message} Did you mean {spelling[nearest[0]]!r}?")
    if not spelling:
        return InputError(f"{message} There are none to choose from.")
    options = sorted(spelling.values())
    more = ", ..." if len(options) > _MOST_LISTED else "."
    return InputError(f"{message} Choose from: {', '.join(options[:_MOST_LISTED])}{more}")
