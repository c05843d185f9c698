"""The errors that a user's mistake raises, and the wording that their messages share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

_flags = ContextVar("flags", default=False)


class InputError(ValueError):
    """Data, a file or a parameter cannot be used. The message names the cause and the place."""


class RowError(InputError):
    """One row of a call cannot be used. Rows count from 0, and a column is a name or a position."""

    def __init__(self, row: int, column: object, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column!r}"
        return f"Row {self.row}{column}: {self.problem}"


def option(name: str, value: object = None) -> str:
    """An option as its user would type it: a keyword argument, or a flag of the command.

    >>> option("date_format"), option("date_format", "%d/%m/%Y")
    ('date_format=', "date_format='%d/%m/%Y'")
    >>> with spelling(flags=True):
    ...     option("date_format", "%d %m"), option("lags", [1, 2]), option("standardise", True)
    ('--date-format "%d %m"', '--lags 1,2', '--standardise')
    """
    if not _flags.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return flag
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not re.fullmatch(r"[\w%+,./:=@-]+", text):
        # Windows knows only double quotes, in which other shells still expand these characters.
        text = repr(text) if re.search(r'[$`!"]', text) else f'"{text}"'
    return f"{flag}={text}" if text.lstrip("\"'").startswith("-") else f"{flag} {text}"


@contextmanager
def spelling(flags: bool) -> Iterator[None]:
    """Spell options as flags, or not. A worker starts without, and is told `spells_flags`."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def spells_flags() -> bool:
    return _flags.get()


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    by_folded = {str(option).casefold(): option for option in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
