"""A table that is read in batches, each column under one kind."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import chain

import numpy as np
import polars as pl

from sparsestream.errors import InputError, option
from sparsestream.io.columns import Converter, as_seconds, as_text
from sparsestream.io.dates import Times
from sparsestream.io.files import Input, reading
from sparsestream.io.names import Names, unnamed
from sparsestream.io.options import Decisions, ReadOptions
from sparsestream.io.source import Batch, CellError, no_rows, quoted
from sparsestream.io.times import NUMBER, choose_format, joined, parse_times

_is_total = re.compile(r"(?i)\s*((grand )?totals?|summe|sum|gesamt|average|mean):?\s*").fullmatch


def read_table(
    source: object, options: ReadOptions | None = None, decisions: Decisions | None = None
) -> "Table":
    """Open a path, "-" for standard input, or a pandas, Polars or Arrow frame.

    Parameters
    ----------
    decisions
        An earlier table's `Table.decisions`, to read this one the same way. They are copied.
        Columns then take their earlier spelling, and those that `options` names as ignored,
        numeric or categorical may be absent.

    Examples
    --------
    >>> table = read_table({"Month": [202401], "y": ["1,5"]}, ReadOptions(time="month"))
    >>> table.collect().frame.rows()
    [(datetime.date(2024, 1, 1), 1.5)]
    """
    return Table(Input(source), options or ReadOptions(), deepcopy(decisions) or Decisions())


class Table:
    """Iterate over it for its batches, in the file's order. Each iteration starts anew.

    A batch's frame has the time first, if there is one. It is never null, and is as it was given:
    Date without a clock, Datetime with one, Int64 for whole numbers and Float64 for others. A later
    batch may need the wider type. Times with offsets but no named zone are in UTC, beside
    `Batch.offsets`.

    The other columns are Float64 or String, finite, with null for a missing value.
    A column that has had no value yet is all-null Float64 and is not in ``decisions.kinds``; in a
    later batch it may be String, or be left out as dates.

    Attributes
    ----------
    name : str
        What messages call the table.
    paths : list of Path
        The files that it is read from, if any.
    columns : list of str
        All its columns, also those that batches leave out.
    time : str or None
        The time column's name in batches. Of several columns it is the first one's.
    key_types : dict
        The Polars type that each key had, if the source has types. Batches give keys as text.
    decisions : Decisions
        What the rows read so far have settled.
    """

    def __init__(self, given: Input, options: ReadOptions, decisions: Decisions) -> None:
        decisions.decimal = options.decimal or decisions.decimal
        decisions.date_format = options.date_format or decisions.date_format
        source = given.open(options, decisions)
        self._input, self.paths = given, given.paths
        self._source, self._options, self.decisions = source, options, decisions
        self.name = source.name
        met = {*decisions.kinds, *options.spellings}
        absent = Names(met.difference(source.columns))
        new = [name for name in source.columns if met and name not in met]
        respelled = {earlier: name for name in new if (earlier := absent.find(name))}
        self._renamed = {name: earlier for earlier, name in respelled.items()}
        self.columns = [self._renamed.get(name, name) for name in source.columns]
        self._names = Names(self.columns, source.name)

        def present(names: Sequence[str]) -> list[str]:
            found = map(self.find if met else self.resolve, self.expand(names))
            return [name for name in found if name is not None]

        self._time = list(map(self.resolve, self.expand(options.time)))
        self._keys = set(map(self.resolve, self.expand(options.text)))
        self._numeric = set(present(options.numeric))
        self._categorical = set(present(options.categorical))
        self.time = self._time[0] if self._time else None
        self._unread = dict.fromkeys(present(options.ignore), "ignored on request")
        if self.columns[:1] == [unnamed(0)] and unnamed(0) not in self._categorical:
            self._unread[unnamed(0)] = "it has no name, so it is taken to label the rows"
        for name in (*self._time, *self._keys, *self._numeric):
            self._unread.pop(name, None)
        if both := self._numeric & {*self._time, *self._keys, *self._categorical}:
            raise InputError(
                f"Column {min(both)!r} cannot be both a number to learn from "
                "and a time, a key or text."
            )
        types = {self._renamed.get(name, name): kind for name, kind in source.types.items()}
        self.key_types = {name: kind for name, kind in types.items() if name in self._keys}
        self._offsets = {self._renamed.get(name, name): s for name, s in source.offsets.items()}
        self._notes = list(source.notes)
        self._counts: Counter[str] = Counter()
        self._blank = 0

    def under(self, options: ReadOptions) -> "Table":
        """The same table, even from standard input, under other options, with nothing settled."""
        return Table(self._input, options, Decisions())

    def resolve(self, name: object) -> str:
        """A column's own spelling. An unknown name is refused with the nearest one."""
        return self._names.resolve(name)

    def expand(self, given: Sequence[str]) -> list[str]:
        """The names that lists and patterns stand for."""
        return self._names.expand(given)

    def find(self, name: object) -> str | None:
        """A column's own spelling, or None."""
        return self._names.find(name)

    def place(self, line: int, column: str | None = None) -> str:
        """The start of a message, such as "a.csv, line 7, column 'y'"."""
        place = f"{self.name}, {self._source.unit} {line}"
        return place if column is None else f"{place}, column {column!r}"

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that batches do not have, each with the reason."""
        return dict.fromkeys(self.dates, "it holds dates or times") | self._unread

    @property
    def dates(self) -> list[str]:
        """The columns left out because they hold dates or times, by the rows read so far."""
        return [name for name in self.columns if self.decisions.kinds.get(name) == "date"]

    @property
    def notes(self) -> list[str]:
        """What was done to the rows read so far, in sentences."""
        notes, unit = list(self._notes), self._source.unit
        if self.decisions.decimal == ",":
            notes.append("Read the comma as the decimal mark.")
        notes += [
            f"Read {what} in {_count(n, 'cell')}." for what, n in sorted((+self._counts).items())
        ]
        if self._blank:
            notes.append(f"Skipped {_count(self._blank, 'blank ' + unit)}.")
        if self._options.drop_lines:
            notes.append(f"Dropped on request: {unit} {', '.join(self._options.drop_lines)}.")
        return notes

    def collect(self) -> Batch:
        """All rows as one batch."""
        return _joined(list(self))

    def chunks(self, cells: float) -> Iterator[Batch]:
        """Batches joined until they have at least so many cells."""
        batches, size = [], 0
        for batch in self:
            batches.append(batch)
            size += len(batch.lines) * batch.frame.width
            size += 0 if batch.sparse is None else 2 * batch.sparse.nnz
            if size >= cells:
                chunk, batches, size = _joined(batches), [], 0
                yield chunk
        if batches:
            yield _joined(batches)

    def __iter__(self) -> Iterator[Batch]:
        converter = Converter(
            self.decisions,
            self._numeric,
            self._categorical,
            self._keys,
            self._options.missing,
            self._source.point_is_usual,
            self._options.mark_unusable,
        )
        self._counts, self._blank, rows = converter.counts, 0, 0
        zones: set[str | None] = set()
        wanted = set(self.columns).difference(self._unread, set(self._time) - self._keys)
        for batch in self._raw():
            self._blank += batch.blank
            if not len(batch.lines):
                continue
            rows += len(batch.lines)
            try:
                self._refuse_totals(batch)
                time = []
                if self.time:
                    values, offsets = self._times(batch)
                    time, batch = [values], batch._replace(offsets=offsets)
                    zones.add(getattr(values.dtype, "time_zone", None))
                    if len(zones) > 1:
                        problem = "the time has another zone or kind of offset than those above."
                        raise CellError(0, self.time, problem)
                columns = [c for c in batch.frame if c.name in wanted and c.name != self.time]
                frame = pl.DataFrame(time + converter.convert(columns))
            except CellError as error:
                place = self.place(batch.lines[error.row], error.column)
                raise InputError(f"{place}: {error}") from None
            yield batch._replace(frame=frame)
        if not rows:
            raise no_rows(self.name)

    def _raw(self) -> Iterator[Batch]:
        """The source's batches, under the table's names and without the dropped lines."""
        spelled = {*self._time, *self._keys, *self._categorical, *self._unread}
        spelled.update(name for name, kind in self.decisions.kinds.items() if kind != "number")
        spelled.update(name for name, earlier in self._renamed.items() if earlier in spelled)
        with reading(self.name):
            for batch in self._source.batches(spelled):
                if self._renamed:
                    batch = batch._replace(frame=batch.frame.rename(self._renamed))
                for dropped in self._options.dropped_ranges():
                    keep = (batch.lines < dropped.start) | (batch.lines >= dropped.stop)
                    sparse = None if batch.sparse is None else batch.sparse[keep]
                    batch = Batch(batch.frame.filter(keep), batch.lines[keep], sparse, *batch[3:])
                yield batch

    def _refuse_totals(self, batch: Batch) -> None:
        if not self._source.typed_by_hand or batch.progress < 1 or len(batch.lines) < 3:
            return
        for name, cell in batch.frame.row(-1, named=True).items():
            declared = name in self._keys or name in self._categorical
            is_total = isinstance(cell, str) and _is_total(cell)
            if is_total and not declared and (batch.frame[name] == cell).sum() == 1:
                raise CellError(
                    -1,
                    name,
                    f"{quoted(cell)} marks a summary, not data. Give "
                    f"{option('drop_lines', int(batch.lines[-1]))}, or "
                    f"{option('categorical', name)} if it is an ordinary value.",
                )

    def _times(self, batch: Batch) -> Times:
        first = batch.frame[self._time[0]]
        for name in self._time:
            part = batch.frame[name]
            empty = (
                part.is_null() if part.dtype.is_temporal() else as_text(part).fill_null("") == ""
            )
            if empty.any():
                problem = f"the time is missing. Fill it in, or give {option('drop_lines')}."
                raise CellError(empty.arg_max() or 0, name, problem)
        if len(self._time) == 1 and first.dtype in (pl.Date, pl.Datetime):
            if self.decisions.date_format == NUMBER:
                raise CellError(0, first.name, "the time is a date, but was a plain number.")
            if self._source.typed_by_hand and (first == first.dt.truncate("1d")).all():
                return Times(first.dt.date())  # A sheet stores a date as its midnight.
            offset = self._offsets.get(first.name)
            return Times(first, None if offset is None else np.full(len(first), offset, np.int32))
        if len(self._time) == 1 and first.dtype == pl.Duration:
            batch = batch._replace(frame=as_seconds(first).to_frame())
            self.decisions.date_format = NUMBER
        cells = self._time_text(batch)
        if self.decisions.date_format is None:
            later = (b for b in self._raw() if len(b.lines) and b.lines[0] > batch.lines[0])
            texts = chain([cells], map(self._time_text, later))
            self.decisions.date_format, note = choose_format(texts, self._time)
            self._notes += filter(None, [note])
        return parse_times(cells, self.decisions.date_format)

    def _time_text(self, batch: Batch) -> pl.Series:
        return joined([batch.frame[name] for name in self._time])


def _joined(batches: list[Batch]) -> Batch:
    last = batches[-1]
    if len(batches) == 1:
        return last
    frames = [batch.frame[last.frame.columns] for batch in batches]
    sparse = None
    if last.sparse is not None:
        from scipy.sparse import vstack

        parts = [batch.sparse for batch in batches if batch.sparse is not None]
        for part in parts:
            part.resize((part.shape[0], last.sparse.shape[1]))  # type: ignore[arg-type]
        sparse = vstack(parts, format="csr")
    lines = np.concatenate([batch.lines for batch in batches])
    zoned = [batch.offsets for batch in batches if batch.offsets is not None]
    frame = pl.concat(frames, how="vertical_relaxed")
    offsets = np.concatenate(zoned) if len(zoned) == len(batches) else None
    return Batch(frame, lines, sparse, last.progress, offsets=offsets)


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
