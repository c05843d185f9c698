"""CSV and its relatives, a block at a time.

Polars parses a regular block. Python's `csv` takes the others, because it can say which line is
at fault and counts the lines inside quotes.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np
import polars as pl

from sparsestream.errors import InputError, option
from sparsestream.io import source
from sparsestream.io.header import HEAD_ROWS, Row, find_header, is_blank
from sparsestream.io.numbers import is_code
from sparsestream.io.options import Decisions, ReadOptions
from sparsestream.io.source import Batch, Source

MAX_LINE = 1 << 24  # characters

_WINDOWS = "cp1252"
_SEPARATORS = "\t;,|"  # By preference: commas between semicolons are decimal marks.
_SAMPLE_BYTES = 1 << 22
_HEAD_CHARACTERS = 1 << 18
_CELLS_IN_PYTHON = 1 << 19  # As objects, cells take many times their size in the file.
_LINES_IN_A_CELL = 1000
_may_be_plain = re.compile(r" *(-?[\d.]+([eE][-+]?\d+)?|NA|NaN|nan|)$").match


def delimited_source(path: Path, name: str, options: ReadOptions, decisions: Decisions) -> Source:
    file = _Delimited(path, name, options, decisions)
    columns = [column for column in file.header.names if column not in file.header.spare]
    notes = file.header.notes
    if not options.encoding and file.encoding == _WINDOWS:
        notes.append(
            f"Read the text as {_WINDOWS}; if letters look wrong, give {option('encoding')}."
        )
    return Source(
        name,
        "line",
        columns,
        file.batches,
        notes,
        point_is_usual=file.separator != ";",
        typed_by_hand=True,
    )


def _encoding(path: Path, name: str) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES) + file.readline(MAX_LINE)
        sample += b"\0" * file.peek(1).startswith(b"\0")  # The rest of a line end in UTF-16.
    # Digits say nothing of a language, so its statistics are off: the first that decodes wins.
    match = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", _WINDOWS], steps=1, chunk_size=1, threshold=100.0
    ).best()
    if match is None:
        raise InputError(
            f"{name} is not a table in UTF-8 or Windows-1252 text. Give {option('encoding')}."
        )
    return match.encoding


def _separator(head: list[str]) -> str:
    # The later lines are clear of titles. Quoted cells are masked: they can stall the sniffer.
    sample = re.sub(r""""[^"]*"|'""", "_", "".join(head)).strip().split("\n")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    later = "\n".join(sample[len(sample) // 2 - 1 :])
    try:
        return sniffer.sniff(later, _SEPARATORS).delimiter
    except csv.Error:  # Spaces, one column, or ragged rows, which are refused by their line.
        is_spaced = all(len(line.split()) != 1 for line in [sample[0], *later.split("\n")])
        return " " if is_spaced and not set(later) & set(_SEPARATORS) else csv.excel.delimiter


class _Delimited:
    def __init__(self, path: Path, name: str, options: ReadOptions, decisions: Decisions) -> None:
        self.path, self.name, self.options, self.decisions = path, name, options, decisions
        self.encoding = options.encoding or _encoding(path, name)
        self.dropped = options.dropped_ranges()
        skipped = options.skip_rows or 0
        with self._open(skipped) as file:
            head, size = [self._line(file).removeprefix("\ufeff")], 0
            while len(head) < 8 or (len(head) < HEAD_ROWS and size < _HEAD_CHARACTERS):
                head.append(self._line(file))
                size += len(head[-1])
            head += self._rest_of_cell(file, "".join(head))
        if "\0" in head[0]:
            advice = option("encoding", "utf-16-le")
            raise InputError(f"{name} is not a text table. If it is UTF-16, give {advice}.")
        self.separator = options.separator or _separator(head)
        rows = list(self._rows(head, skipped + 1, strict=False))
        self.header = find_header(rows, options, name, "line", self.separator)
        cells = zip(self.header.names, *(row.cells for row in self.header.body), strict=False)
        self.padded = {name for name, *column in cells if any(map(is_code, column))}

    @contextmanager
    def _open(self, skipped: int) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding) as file:
                next(islice(file, skipped, skipped), None)
                yield file
        except UnicodeError as error:
            line = 1
            with (
                suppress(UnicodeError),
                self.path.open(encoding=self.encoding, errors="replace") as file,
            ):
                line = next((i for i, text in enumerate(file, 1) if "\ufffd" in text), 1)
            raise InputError(
                f"{self.name}, line {line}: the text is not {self.encoding}. "
                f"Give its encoding, such as {option('encoding', _WINDOWS)}."
            ) from error

    def _line(self, file: TextIO) -> str:
        if len(line := file.readline(MAX_LINE)) == MAX_LINE:
            raise InputError(f"{self.name} has a line over the limit of {MAX_LINE:,} characters.")
        return line

    def _rest_of_cell(self, file: TextIO, text: str) -> list[str]:
        """The lines that close a quote which `text` leaves open."""
        lines: list[str] = []
        quotes = text.count('"') if '"' in text else 0
        while quotes % 2 and len(lines) < _LINES_IN_A_CELL and (line := self._line(file)):
            lines.append(line)
            quotes += line.count('"')
        return lines

    def _rows(self, lines: Iterable[str], first: int, strict: bool = True) -> Iterator[Row]:
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)
        line = first
        try:
            for cells in reader:
                yield Row(line, cells)
                line = first + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line}: a quote is not closed where its cell ends, "
                f"or the cell is too long ({error})."
            ) from error

    def batches(self, as_text: Collection[str]) -> Iterator[Batch]:
        line, size = self.header.body[0].line, self.path.stat().st_size
        with self._open(line - 1) as file:
            while block := file.read(source.BATCH_BYTES):
                block += self._line(file)
                block += "".join(self._rest_of_cell(file, block))
                progress = file.buffer.tell() / size
                if batch := self._regular(block, line, as_text):
                    yield batch._replace(progress=progress)
                    line += len(batch.lines) + batch.blank
                else:
                    for batch in self._irregular(block, line):
                        yield batch._replace(progress=progress)
                    line += block.count("\n")

    def _schemas(self, block: str, as_text: Collection[str]) -> Iterator[dict[str, pl.DataType]]:
        """Numbers where they are likely and could mean nothing else; failing that, all text."""
        text, number = pl.String(), pl.Float64()
        names = self.header.names[: max(self.header.least, len(self.header.body[0].cells))]
        schema: dict[str, pl.DataType] = dict.fromkeys(names, text)
        no_commas = self.separator == "," or (self.separator != ";" and "," not in block)
        if self.decisions.decimal == "." or (self.decisions.decimal is None and no_commas):
            first = zip(self.header.names, self.header.body[0].cells, strict=False)
            words = {name for name, kind in self.decisions.kinds.items() if kind != "number"}
            words.update(as_text, self.header.spare, self.padded)
            yield schema | {
                n: number for n, cell in first if _may_be_plain(cell) and n not in words
            }
        yield schema

    def _regular(self, block: str, first: int, as_text: Collection[str]) -> Batch | None:
        """Parse a block in which each line is a row of the header's width."""
        has_quotes = '"' in block
        if self.separator == " " or (has_quotes and self.separator + ' "' in block):
            return None
        data, frame = block.encode(), None
        for schema in self._schemas(block, as_text):
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(data, has_header=False, separator=self.separator, schema=schema)
                break
        if frame is None or (has_quotes and len(frame) != block.count("\n", 0, -1) + 1):
            return None
        # Polars pads short and blank lines with nulls, so look again at rows that end in one.
        absent = self.header.names[frame.width :]
        if absent:
            frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        last, spare = self.header.names[self.header.least - 1], self.header.spare
        suspect = frame[last].is_null()
        for name in (last, *spare):
            if frame[name].dtype == pl.String:
                filled = frame[name].str.contains(r"[^\s,;]").fill_null(False)
                suspect |= filled if name in spare else ~filled
        keep = np.ones(len(frame), dtype=bool)
        if suspect.any():
            lines = block.split("\n")
            for i in suspect.arg_true():
                keep[i] = all(map(self._is_data, self._rows([lines[i]], first + i)))
        if self.decisions.decimal is None and _has_fraction(frame):
            self.decisions.decimal = "."
        kept = frame if keep.all() else frame.filter(keep)
        return Batch(kept, first + np.flatnonzero(keep), blank=len(frame) - len(kept))

    def _irregular(self, block: str, first: int) -> Iterator[Batch]:
        rows, names = self._rows(io.StringIO(block), first), self.header.names
        while some := list(islice(rows, _CELLS_IN_PYTHON // len(names) + 1)):
            data = list(filter(self._is_data, some))
            columns = islice(zip_longest(names, *(row.cells for row in data)), len(names))
            frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, *cells in columns])
            lines = np.array([row.line for row in data], dtype=np.int64)
            yield Batch(frame, lines, blank=len(some) - len(data))

    def _is_data(self, row: Row) -> bool:
        """False for a blank or dropped row. A row of the wrong width is refused."""
        line, cells = row
        if is_blank(cells) or any(line in dropped for dropped in self.dropped):
            return False
        names = self.header.names
        unnamed = [cells[j] for j in map(names.index, self.header.spare) if j < len(cells)]
        if len(cells) < self.header.least or not is_blank([*cells[len(names) :], *unnamed]):
            raise InputError(
                f"{self.name}, line {line}: the row has {len(cells)} cell(s), but the header names "
                f"{len(names) - len(self.header.spare)} column(s). Correct the row or the header, "
                f"or give {option('drop_lines', line)} if it is not data "
                f"({option('drop_lines', f'{line}-')} also drops all later lines), "
                f"or {option('separator')} if that is not {self.separator!r}."
            )
        return True


def _has_fraction(frame: pl.DataFrame) -> bool:
    """Whether the first rows show a decimal point."""
    numbers = [column for column in frame.head(100) if isinstance(column.dtype, pl.Float64)]
    return any((np.nan_to_num(column.to_numpy()) % 1).any() for column in numbers)
