"""What the user says about a table, and what reading it has settled."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sparsestream.errors import InputError, option

_LISTS = ("time", "ignore", "numeric", "categorical", "text", "missing", "drop_lines", "spellings")


@dataclass(frozen=True)
class ReadOptions:
    """What only the user can know. A single value may stand for a list of one.

    Attributes
    ----------
    time
        The column that holds the time, or its parts in order: date and clock, year and month.
    ignore
        Columns to leave unread.
    numeric
        Columns that must hold numbers, such as targets and weights.
    categorical
        Columns to read as text even if they look like numbers.
    text
        Keys, such as a group or an id: read as text, and only an empty cell is missing.
    missing
        More spellings of a missing value. A number matches by value: -200 also means -200.0.
    skip_rows
        The number of lines above the header. By default the header is looked for.
    drop_lines
        Lines that are not data, such as ``7``, ``"7-9"`` or ``"1150-"``.
    date_format
        A ``strftime`` format for the time, or ``"number"`` for plain numbers.
    decimal
        The decimal mark, ``"."`` or ``","``.
    separator, encoding
        Those of a text file, where the ones found are wrong.
    sheet
        A workbook's sheet, by name or by position from 1.
    spellings
        Names that the columns keep, in whatever letter case the table has them.
    mark_unusable
        Read an infinite value, or a word among numbers, as infinity, for the caller to refuse.
    """

    time: Sequence[str] = ()
    ignore: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    missing: Sequence[str] = ()
    skip_rows: int | None = None
    drop_lines: Sequence[str] = ()
    date_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    spellings: Sequence[str] = ()
    mark_unusable: bool = False

    def __post_init__(self) -> None:
        for name in _LISTS:
            given = getattr(self, name)
            if isinstance(given, str) or not isinstance(given, Iterable):
                given = () if given is None else (given,)
            object.__setattr__(self, name, tuple(map(str, given)))
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", self.separator):
            raise _refusal("separator", "one character or 'tab'", self.separator)
        if self.decimal not in (None, ".", ","):
            raise _refusal("decimal", "'.' or ','", self.decimal)
        if self.skip_rows is not None and not str(self.skip_rows).isdecimal():
            raise _refusal("skip_rows", "0 or more", self.skip_rows)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise _refusal("encoding", "a known encoding", self.encoding) from None
        self.dropped_ranges()

    def dropped_ranges(self) -> list[range]:
        """The line numbers that `drop_lines` names."""
        ranges = []
        for part in filter(None, ",".join(self.drop_lines).replace(" ", "").split(",")):
            if not (match := re.fullmatch(r"(\d{1,15})(-(\d{0,15}))?", part)):
                raise _refusal("drop_lines", "lines such as 7, 7-9 or 7-", part)
            last = (match[3] or sys.maxsize - 1) if match[2] else match[1]
            ranges.append(range(int(match[1]), int(last) + 1))
        return ranges


def _refusal(name: str, wanted: str, given: object) -> InputError:
    return InputError(f"{option(name)} must be {wanted}, not {given!r}.")


@dataclass
class Decisions:
    """What a table's cells have settled, so that a later file of one row is read the same way.

    It holds plain values only: ``Decisions(**dataclasses.asdict(decisions))`` is a copy.

    Attributes
    ----------
    kinds
        For each column that has had a value: "number", "text" or "date".
    date_format
        The format of the time, or "number".
    decimal
        The decimal mark, once a cell has shown it.
    codes
        The text columns that hold codes with leading zeros.
    indices
        For each column of `Batch.sparse`, its index in the svmlight file. The list only grows.
    """

    kinds: dict[str, str] = field(default_factory=dict)
    date_format: str | None = None
    decimal: str | None = None
    codes: list[str] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
