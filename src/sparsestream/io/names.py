"""Column names: tidy them, and find the one that a user means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from sparsestream.errors import InputError, option, suggestion

MAX_COLUMNS = 100_000

# A name such as 2020, X2020, 2020Q1, Jan-20 or 1/22/20.
_is_period = re.compile(r"(?i)(.*\D)?(19|20)\d\d(\D.*|\d\d)?|[a-z]{3}-\d\d|\d+/\d+/\d\d").fullmatch


def tidy(name: object) -> str:
    """A name without padding. What is only stray separators is no name."""
    text = " ".join(unicodedata.normalize("NFC", str(name)).split())
    return text if text.strip(",;") else ""


def folded(name: object) -> str:
    return tidy(name).casefold()


def unnamed(position: int) -> str:
    """What a column without a name is called."""
    return f"column {position + 1}"


def check_width(n_columns: int, place: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{place} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Wider data can come as an svmlight file."
        )


def column_names(header: Sequence[object], place: str) -> list[str]:
    """Tidy, distinct names for a header's cells."""
    check_width(len(header), place)
    names = [tidy(cell) or unnamed(position) for position, cell in enumerate(header)]
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{place} has {count} columns named {name!r}. Rename all but one.")
    return names


class Names:
    """Finds a column by its name, whatever the letter case and the padding.

    >>> Names(["Date", "Price"], "a.csv").resolve(" price")
    'Price'
    """

    def __init__(self, columns: Iterable[str], owner: str = "The table") -> None:
        self._owner = owner
        self._columns = dict.fromkeys(columns)
        self._by_folded: dict[str, list[str]] = {}
        for column in self._columns:
            self._by_folded.setdefault(folded(column), []).append(column)

    def find(self, name: object) -> str | None:
        """The column's own spelling, or None if there is no such column."""
        if tidy(name) in self._columns:
            return tidy(name)
        key = folded(name)
        if key not in self._by_folded and key in ("", "1", "column_1", "unnamed: 0"):
            key = unnamed(0)
        matches = self._by_folded.get(key, [])
        if len(matches) > 1:
            raise InputError(f"{name!r} could be column {matches[0]!r} or {matches[1]!r}.")
        return matches[0] if matches else None

    def expand(self, given: Iterable[str]) -> list[str]:
        """Spell out lists such as "a,b" and patterns such as "h*". Unknown names are kept.

        >>> Names(["h1", "H2", "a,b", "c"]).expand(["a,b", "C,h*", "x"])
        ['a,b', 'c', 'h1', 'H2', 'x']
        """
        names = []
        for text in given:
            for part in [text] if self.find(text) else filter(None, text.split(",")):
                if column := self.find(part):
                    names.append(column)
                else:
                    pattern = folded(part)
                    names += [c for c in self._columns if fnmatchcase(folded(c), pattern)] or [part]
        return list(dict.fromkeys(names))

    def resolve(self, name: object) -> str:
        """The column's own spelling. An unknown name is refused with the nearest one."""
        if (column := self.find(name)) is not None:
            return column
        columns = list(self._columns)
        shown = ", ".join(repr(column[:60]) for column in columns[:8])
        more = f" and {len(columns) - 8:,} more" if len(columns) > 8 else ""
        hint = suggestion(name, columns) or f" Its columns are {shown}{more}."
        if len(columns) == 1 and re.search(r"[,;| ]", columns[0]):
            advice = f"{option('separator')}, or {option('skip_rows')}"
            hint = f" Its only column is {shown}: give {advice}."
        elif len(times := list(filter(_is_period, columns))) > max(2, len(columns) / 3):
            labels = [column for column in columns if not _is_period(column)]
            hint += (
                f" Its columns {times[0]!r} to {times[-1]!r} are times, but each time needs a row. "
                f"Turn it in pandas: table.melt({labels}, var_name='time', value_name='value')."
            )
        elif not (str(name).isascii() or all(map(str.isascii, columns))):
            hint += f" If a file's letters look wrong, give {option('encoding')}."
        elif unnamed(0) in self._columns:
            hint += f" The first column has no name, and is called {unnamed(0)!r}."
        raise InputError(f"{self._owner} has no column {name!r}.{hint}")
