"""Tables whose columns already have types: data frames, and Parquet and Feather files.

All but Polars' own frames come through Arrow, so that what pandas puts in a file is read as the
frame itself is. Polars alone knows neither pandas' indexes nor an offset such as +05:30.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from sparsestream.errors import InputError
from sparsestream.io.columns import as_text
from sparsestream.io.names import column_names, folded
from sparsestream.io.options import ReadOptions
from sparsestream.io.source import FRAME, Batch, Source, batch_rows, sliced


class _Typed(NamedTuple):
    frame: pl.DataFrame
    offsets: dict[str, int]


class _Column(NamedTuple):
    name: object  # None for an index without one
    cells: Any  # an Arrow array
    pandas_type: str = ""  # where Arrow's type does not say it: "category" or "period[M]"
    is_index: bool = False


def pandas_source(table: Any, options: ReadOptions) -> Source:
    index = table.index
    levels = [(index.names[j], index.get_level_values(j), True) for j in range(index.nlevels)]
    columns = [
        _Column(name, _arrow_array(cells), str(cells.dtype), is_index)
        for name, cells, is_index in levels
        + [(name, cells, False) for name, cells in table.items()]
    ]
    return sliced(*_polars_frame(columns, options, FRAME))


def arrow_source(table: Any, options: ReadOptions) -> Source:
    return sliced(*_polars_frame(_columns(pa.table(table), 0), options, FRAME))


def columnar_source(paths: Sequence[Path], root: Path, name: str, options: ReadOptions) -> Source:
    """Files with the same columns. A folder under ``root`` such as shop=3 adds that column."""

    def frames(path: Path, n_rows: int | None) -> Iterator[tuple[_Typed, float]]:
        folders = [part.partition("=") for part in path.relative_to(root).parts[:-1]]
        start = 0
        for table, share in _tables(path, n_rows):
            frame, offsets = _polars_frame(_columns(table, start), options, name)
            keys = {k: pl.lit(unquote(v)) for k, _, v in folders if v and k not in frame}
            yield _Typed(frame.with_columns(**keys) if keys else frame, offsets), share
            start += len(frame)

    def batches(as_text: Collection[str]) -> Iterator[Batch]:
        done = 0
        for i, path in enumerate(paths):
            for (frame, _), share in frames(path, batch_rows(first.width)):
                for odd in set(frame.columns) ^ set(first.columns):
                    raise InputError(f"Only one of {paths[0]} and {path} has a column {odd!r}.")
                lines = done + 1 + np.arange(len(frame))
                yield Batch(frame, lines, progress=(i + share) / len(paths))
                done += len(frame)

    (first, offsets), _ = next(frames(paths[0], None))
    return Source(name, "row", first.columns, batches, types=first.schema, offsets=offsets)


def _tables(path: Path, n_rows: int | None) -> Iterator[tuple[Any, float]]:
    """A file's batches, each with the share read so far. Without ``n_rows``, one that is empty."""
    try:
        with pa.OSFile(str(path)) as file:
            is_feather = file.read(6) == b"ARROW1"
            reader = pa.ipc.open_file(file) if is_feather else pq.ParquetFile(file)
            if n_rows is None:
                schema = reader.schema if is_feather else reader.schema_arrow
                yield pa.Table.from_batches([], schema), 0
            elif is_feather:
                for i in range(reader.num_record_batches):
                    yield reader.get_batch(i), (i + 1) / reader.num_record_batches
            else:
                done = 0
                for batch in reader.iter_batches(n_rows):
                    done += len(batch)
                    yield batch, done / reader.metadata.num_rows
    except pa.ArrowException as error:
        raise OSError(f"{path.name} is not a whole Parquet or Feather file") from error


def _arrow_array(cells: Any) -> Any:
    if str(cells.dtype).startswith("Sparse"):
        return pa.array(np.asarray(cells), from_pandas=True)
    if cells.dtype == object:
        if all(type(cell) is date for cell in cells):
            return pa.array(cells, pa.date32())
        cells = cells.infer_objects()
    is_mixed = cells.dtype == "category" and cells.dtype.categories.dtype == object
    if is_mixed or cells.dtype in (object, complex):
        cells = cells.astype("string")  # Arrow refuses a column of mixed types.
    return pa.array(cells, from_pandas=True)


def _columns(table: Any, start: int) -> list[_Column]:
    """An Arrow table's columns with what pandas noted of them. Its first row is ``start``."""
    noted = table.schema.pandas_metadata or {}
    notes = {note.get("field_name"): note for note in noted.get("columns", ())}
    levels, columns = noted.get("index_columns", ()), []
    for level in levels:
        if isinstance(level, dict) and level["name"] is not None:  # A range is stored as its ends.
            cells = level["start"] + level["step"] * (start + np.arange(len(table)))
            columns.append(_Column(level["name"], pa.array(cells), is_index=True))
    for name, cells in zip(table.schema.names, table.columns, strict=True):
        note, is_index = notes.get(name, {}), name in levels
        kind = "category" if note.get("pandas_type") == "categorical" else note.get("numpy_type")
        is_unnamed = is_index and name.startswith("__") and note.get("name") in (None, name)
        own_name = None if is_unnamed else note.get("name", name) if is_index else name
        columns.append(_Column(own_name, cells, kind or "", is_index))
    return sorted(columns, key=lambda column: not column.is_index)


def _polars_frame(columns: list[_Column], options: ReadOptions, place: str) -> _Typed:
    """An index is a column if it has a name of its own, or if it holds times."""
    taken = {folded(column.name) for column in columns if not column.is_index}
    kept = [c for c in columns if not c.is_index or (c.name and folded(c.name) not in taken)]
    taken |= {folded(column.name) for column in kept}
    absent = [name for name in options.time or ["index"] if folded(name) not in taken]
    for column in columns:
        if column.is_index and column.name is None and len(absent) == 1 and _holds_times(column):
            kept.insert(0, column._replace(name=absent.pop()))
    names, offsets = column_names([column.name for column in kept], place), {}
    arrays, categories = [], []
    for name, (_, cells, pandas_type, _) in zip(names, kept, strict=True):
        if pandas_type == "category" or pa.types.is_dictionary(cells.type):
            categories.append(name)
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if isinstance(cells.type, pa.BaseExtensionType):
            cells = cells.cast(cells.type.storage_type)
        if pandas_type.startswith("period["):
            cells = _period_starts(cells, pandas_type, f"{place}, column {name!r}")
        if match := re.fullmatch(r"([-+])(\d\d):?(\d\d)", getattr(cells.type, "tz", None) or ""):
            offsets[name] = int(match[1] + "60") * (60 * int(match[2]) + int(match[3]))
            cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
        arrays.append(cells)
    frame = pl.DataFrame(pa.table(arrays, names=names))
    coded = [as_text(frame[name]).cast(pl.Categorical) for name in categories]
    return _Typed(frame.with_columns(coded) if coded else frame, offsets)


def _holds_times(column: _Column) -> bool:
    return pa.types.is_temporal(column.cells.type) or column.pandas_type.startswith("period[")


def _period_starts(ordinals: Any, pandas_type: str, place: str) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise InputError(f"{place} holds pandas' periods. Install pandas to read it.") from None
    dtype = pd.PeriodDtype(pandas_type)
    numbers = np.array(ordinals.fill_null(pd.NaT.value))
    starts = pa.array(pd.arrays.PeriodArray(numbers, dtype=dtype).start_time, from_pandas=True)
    return starts.cast(pa.date32()) if re.search(r"\[\d*[YQMWBD]", pandas_type) else starts
