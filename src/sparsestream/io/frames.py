"""pandas frames, Arrow tables, and Parquet and Feather files.

What pandas notes in a file is applied as it is to the frame itself. Those notes, and an offset
such as +05:30, come from Arrow: Polars knows neither.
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


class _Column(NamedTuple):
    name: object  # None for an index without one
    cells: pl.Series
    pandas_type: str = ""  # where Polars' type does not say it: "category" or "period[M]"
    is_index: bool = False
    offset: int | None = None


def pandas_source(table: Any, options: ReadOptions) -> Source:
    index = table.index
    levels = [(index.names[j], index.get_level_values(j)) for j in range(index.nlevels)]
    columns = [_from_pandas(*level)._replace(is_index=True) for level in levels]
    columns += [_from_pandas(*item) for item in table.items()]
    return sliced(*_assembled(columns, options, FRAME))


def arrow_source(table: Any, options: ReadOptions) -> Source:
    table = pa.table(table)
    column_names(table.schema.names, FRAME)
    return sliced(*_assembled(_columns(_in_utc(table), table.schema, 0), options, FRAME))


def columnar_source(paths: Sequence[Path], root: Path, name: str, options: ReadOptions) -> Source:
    """Files with the same columns. A folder under ``root`` such as shop=3 adds that column."""

    def typed(path: Path, rows: pl.DataFrame, start: int) -> tuple[pl.DataFrame, dict[str, int]]:
        if path in plain_names:  # nothing to restore, column by column
            frame, offsets = rows.clone(), dict[str, int]()
            frame.columns = plain_names[path]
        else:
            frame, offsets = _assembled(_columns(rows, schemas[path], start), options, name)
        folders = [part.partition("=") for part in path.relative_to(root).parts[:-1]]
        keys = {key: pl.lit(unquote(v)) for key, _, v in folders if v and key not in frame}
        return frame.with_columns(**keys) if keys else frame, offsets

    def batches(as_text: Collection[str]) -> Iterator[Batch]:
        done = 0
        for i, path in enumerate(paths):
            file = _scan(path, schemas[path])
            # A slice of a file decodes whole row groups, so slices are large.
            height, step = file.select(pl.len()).collect().item(), batch_rows(first.width)
            for start in range(0, height, step):
                frame, _ = typed(path, file.slice(start, step).collect(), start)
                for odd in set(frame.columns) ^ set(first.columns):
                    raise InputError(f"Only one of {paths[0]} and {path} has a column {odd!r}.")
                progress = (i + (start + len(frame)) / height) / len(paths)
                yield Batch(frame, done + 1 + np.arange(len(frame)), progress=progress)
                done += len(frame)

    schemas = {path: _schema(path) for path in paths}
    plain_names = {
        path: column_names(schema.names, name)
        for path, schema in schemas.items()
        if not schema.pandas_metadata
        and not any(
            pa.types.is_dictionary(kind) or _offset(kind) is not None for kind in schema.types
        )
    }
    first, offsets = typed(paths[0], _in_utc(pa.Table.from_batches([], schemas[paths[0]])), 0)
    return Source(name, "row", first.columns, batches, types=first.schema, offsets=offsets)


def _is_feather(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"ARROW1"


def _schema(path: Path) -> Any:
    try:
        with pa.OSFile(str(path)) as file:
            return pa.ipc.open_file(file).schema if _is_feather(path) else pq.read_schema(file)
    except (pa.ArrowException, TypeError) as error:  # pandas cannot restore all that it writes.
        raise OSError(
            f"{path.name} is damaged, or is not Parquet or Feather that Arrow reads"
        ) from error


def _scan(path: Path, schema: Any) -> pl.LazyFrame:
    if all(_offset(kind) is None for kind in schema.types):
        return (pl.scan_ipc if _is_feather(path) else pl.scan_parquet)(path, glob=False)
    with pa.OSFile(str(path)) as file:
        table = (
            pa.ipc.open_file(file).read_all() if _is_feather(path) else pq.ParquetFile(file).read()
        )
    return _in_utc(table).lazy()


def _offset(kind: Any) -> int | None:
    """Seconds east of UTC, if an Arrow type has a fixed offset."""
    match = re.fullmatch(r"([-+])(\d\d):?(\d\d)", kind.tz) if getattr(kind, "tz", None) else None
    return int(match[1] + "60") * (60 * int(match[2]) + int(match[3])) if match else None


def _in_utc(table: Any) -> pl.DataFrame:
    for j, kind in enumerate(table.schema.types):
        if _offset(kind) is not None:
            utc = table[j].cast(pa.timestamp(kind.unit, "UTC"))
            table = table.set_column(j, table.field(j).name, utc)
    return pl.DataFrame(table)


def _from_pandas(name: object, cells: Any) -> _Column:
    kind = cells.dtype
    if kind.kind in "biuf" and (isinstance(kind, np.dtype) or kind.name.startswith("Sparse")):
        return _Column(name, pl.Series(str(name), cells.to_numpy()))
    if kind == "category" and kind.categories.dtype.name.startswith("period"):
        return _from_pandas(name, cells.astype(kind.categories.dtype))
    if kind.name == "object" and not all(type(cell) is date for cell in cells):
        cells = cells.infer_objects()
        kind = cells.dtype
        if kind.name == "object":  # Arrow refuses a column of mixed types.
            cells = cells.astype("string")
    elif kind == "category" and kind.categories.dtype == object:
        cells = cells.astype("string")
    array = pa.array(cells, from_pandas=True)
    series = _in_utc(pa.table({"cells": array})).to_series()
    return _Column(name, series, str(kind), offset=_offset(array.type))


def _columns(frame: pl.DataFrame, schema: Any, start: int) -> list[_Column]:
    """A frame's columns with what Arrow's schema says of them. Its first row is ``start``."""
    noted = schema.pandas_metadata or {}
    notes = {note.get("field_name"): note for note in noted.get("columns", ())}
    levels, columns = noted.get("index_columns", ()), []
    for level in levels:
        if isinstance(level, dict):  # A range is stored as its ends.
            steps = level["start"] + level["step"] * (start + np.arange(len(frame)))
            columns.append(_Column(level["name"], pl.Series(steps), is_index=True))
    for name, kind, cells in zip(schema.names, schema.types, frame.get_columns(), strict=True):
        note, is_index = notes.get(name, {}), name in levels
        is_coded = note.get("pandas_type") == "categorical" or pa.types.is_dictionary(kind)
        pandas_type = "category" if is_coded else note.get("numpy_type") or ""
        own_name = note.get("name", name) if is_index else name
        if is_index and str(own_name).startswith("__"):  # pandas' or Dask's stand-in for no name
            own_name = None
        columns.append(_Column(own_name, cells, pandas_type, is_index, _offset(kind)))
    return columns


def _assembled(
    columns: list[_Column], options: ReadOptions, place: str
) -> tuple[pl.DataFrame, dict[str, int]]:
    """A frame and its offsets. An index is a column if it has a name of its own, or holds times."""
    kept = [column for column in columns if not column.is_index]
    for level in reversed([column for column in columns if column.is_index]):
        holds_times = level.cells.dtype.is_temporal() or level.pandas_type.startswith("period[")
        time_names = (options.time or ["index"]) if holds_times else {"index"} & {*options.time}
        wanted = time_names if level.name is None else [level.name]
        taken = {folded(column.name) for column in kept} if wanted else set()
        if len(absent := [name for name in wanted if folded(name) not in taken]) == 1:
            kept.insert(0, level._replace(name=absent[0]))
    names = column_names([column.name for column in kept], place)
    named = dict(zip(names, kept, strict=True))
    frame = pl.DataFrame([_restored(column, name, place) for name, column in named.items()])
    return frame, {name: c.offset for name, c in named.items() if c.offset is not None}


def _restored(column: _Column, name: str, place: str) -> pl.Series:
    cells = column.cells
    if column.pandas_type.startswith("period["):
        try:
            import pandas as pd
        except ImportError:
            raise InputError(
                f"{place}, column {name!r}: periods need pandas. Install it."
            ) from None
        ordinals = cells.to_physical().fill_null(pd.NaT.value).to_numpy(writable=True)
        periods = pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(column.pandas_type))
        cells = pl.Series(periods.start_time.to_numpy())
        cells = cells.dt.date() if re.search(r"\[\d*[YQMWBD]", column.pandas_type) else cells
    elif column.pandas_type == "category":
        cells = as_text(cells).cast(pl.Categorical)
    return cells if cells.name == name else cells.alias(name)
