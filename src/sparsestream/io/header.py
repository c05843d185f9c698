"""Find the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from sparsestream.errors import InputError
from sparsestream.io.names import check_width, column_names, folded, tidy, unnamed
from sparsestream.io.numbers import MISSING
from sparsestream.io.options import ReadOptions
from sparsestream.io.source import no_rows, quoted

HEAD_ROWS = 200

# A number or a date, roughly: enough to tell a row of data from a row of words.
_is_value = re.compile(r"\s*[-+−(]?[$€£]?[.,]?\d[-+\d.,:/ eETZ%)]*$").match  # noqa: RUF001


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class Header(NamedTuple):
    names: list[str]  # One for each cell of a full row.
    spare: list[str]  # Columns with neither a name nor a value so far.
    least: int  # The fewest cells that a row may have.
    body: list[Row]  # The first rows of data.
    notes: list[str]


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(tidy, cells))


def find_header(
    head: list[Row], options: ReadOptions, name: str, unit: str, separator: str = ""
) -> Header:
    """Split the first rows into titles, the header, rows that describe the columns, and data."""
    dropped = [range((options.skip_rows or 0) + 1), *options.dropped_ranges()]
    rows = [r for r in head if not is_blank(r.cells) and not any(r.line in d for d in dropped)]
    if len(rows) < 2:
        raise no_rows(name)
    check_width(max(len(row.cells) for row in rows), name)
    position = _header_position(rows, options) if options.skip_rows is None else 0
    header, body = rows[position], rows[position + 1 :]
    if not body:
        raise no_rows(name)
    notes = []
    if position:
        notes.append(f"The header is {unit} {header.line}; what is above it was skipped.")
    described = []
    while len(body) > 1 and _describes_columns(body[0].cells, body[1:4], options):
        described.append(row := body.pop(0))
        label = quoted(next(filter(None, map(tidy, row.cells))))
        notes.append(
            f"Skipped {unit} {row.line} ({label}): it describes the columns and is not data."
        )
    if all(map(_is_value, header.cells)) and not _matches(header, _wanted(options)):
        raise InputError(f"{name}, {unit} {header.line}: found numbers, not a header of names.")
    cells = _completed(header, rows[position - 1 : position], described, _wanted(options))
    least, widths = _width(cells), {len(row.cells) for row in body}
    # Rows that all differ from the header in one way are an export's habit, and not damage.
    if len(widths) == 1 and least / 2 < min(widths) < least:
        least = min(widths)
        notes.append(f"The rows end before {quoted(cells[least])}, which is taken to be empty.")
    elif len(widths) == 1 and (j := _nameless(cells, body, options, separator)) is not None:
        cells.insert(j, "")
        least = len(cells)
        notes.append(f"The header is one name short: {unnamed(j)} is taken to have none.")
    names = column_names(cells, name)
    spare = [
        names[j]
        for j, cell in enumerate(cells)
        if not tidy(cell) and all(is_blank(row.cells[j : j + 1]) for row in body)
    ]
    return Header(names, spare, least, body, notes)


def _completed(header: Row, above: list[Row], below: list[Row], wanted: set[str]) -> list[str]:
    """The names of a header of several rows, such as pandas writes for columns with levels."""
    cells, counts = list(header.cells), Counter(map(tidy, header.cells))
    absent = wanted.difference(map(folded, cells))
    for j, own in enumerate(header.cells):
        others = [tidy(row.cells[j]) for row in below + above if j < len(row.cells)]
        if named := [cell for cell in others if folded(cell) in absent]:
            cells[j] = named[0]
        elif below and others and tidy(own) and counts[tidy(own)] > 1:
            cells[j] = f"{own} {others[0]}"
    return cells


def _nameless(
    names: list[str], body: list[Row], options: ReadOptions, separator: str
) -> int | None:
    """Which cell has no name, if the rows have one too many and it is clear which."""
    columns = list(zip(*(row.cells for row in body), strict=True))
    if len(columns) != len(names) + 1 or is_blank(columns[-1]):
        return None
    first, second, *_ = columns
    for pair in pairwise(columns if separator == "," else ()):
        if all(re.fullmatch(r"-?\d+,\d+", ",".join(cells)) for cells in zip(*pair, strict=True)):
            return None  # It may be the part after a decimal comma.
    is_time = folded(names[0]) in map(folded, options.time)
    if is_time and all(_is_value(cell) and not cell.isdecimal() for cell in first):
        return len(names)
    # R writes no name over its row labels, which are distinct words or a count.
    is_count = len(first) > 2 and first == tuple(str(i + 1) for i in range(len(first)))
    are_words = len(set(first)) == len(first) and not any(map(_is_value, first))
    return 0 if (is_count or are_words) and not (is_time and second[0].isdecimal()) else None


def _wanted(options: ReadOptions) -> set[str]:
    return {folded(name) for name in (*options.time, *options.numeric, *options.text)} - {""}


def _matches(row: Row, wanted: set[str]) -> int:
    return len(wanted.intersection(map(folded, row.cells)))


def _header_position(rows: list[Row], options: ReadOptions) -> int:
    """The row of words with most of the user's names, or else the first as wide as the table."""
    width = median_high(_width(row.cells) for row in rows[len(rows) // 2 :])
    first = next(i for i, row in enumerate(rows) if _width(row.cells) > width / 2)
    worded = [i for i, row in enumerate(rows) if not any(map(_is_value, row.cells))]
    wanted = _wanted(options)
    return max(
        sorted({first, *worded}),
        key=lambda i: (
            _matches(rows[i], wanted),
            # A header stands right above the data: details of the export do not.
            i in worded and _width(rows[i].cells) >= width and _only_titles(rows[:i], width),
            i == first,
        ),
    )


def _only_titles(rows: list[Row], width: int) -> bool:
    return all(_width(row.cells) < width for row in rows)


def _width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return next((j for j in range(len(cells), 0, -1) if tidy(cells[j - 1])), 0)


def _describes_columns(cells: Sequence[str], below: list[Row], options: ReadOptions) -> bool:
    """Whether a row holds units, or a label such as "Transform:", where the next hold values."""
    if cells[0].strip().endswith(":"):
        return all(_is_value(row.cells[0]) for row in below)
    if any(map(_is_value, cells)):
        return False
    missing = MISSING.union(value.lower() for value in options.missing)
    over_values = [
        cell
        for cell, *under in zip(cells, *(row.cells for row in below), strict=False)
        if any(map(_is_value, under))
    ]
    units = sum(cell.strip().lower() not in missing for cell in over_values)
    # A single word is a unit only if it is alone in a row of several cells.
    words = sum(cell.strip().lower() not in missing for cell in cells)
    return units >= 2 or units == words == 1 < len(cells)
