"""Tables whose columns already have types: data frames, Parquet and Arrow files."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from sparsestream.errors import InputError
from sparsestream.io import source
from sparsestream.io.names import column_names
from sparsestream.io.options import ReadOptions
from sparsestream.io.source import Batch, Source

_NAME = "The table"


def frame_source(table: Any, options: ReadOptions) -> Source:
    if is_pandas_dataframe(table):
        table = _from_pandas(table, options)
    elif isinstance(table, dict) or hasattr(table, "__arrow_c_stream__"):
        try:
            table = pl.DataFrame(table)
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise InputError(f"{_NAME} cannot be read: {str(error).splitlines()[0]}") from error
    elif isinstance(table, pl.LazyFrame):
        table = table.collect()
    else:
        kind = type(table).__name__
        raise InputError(f"A table is a path or a pandas, Polars or Arrow frame, not a {kind}.")
    return _sliced(table, _NAME, len(table))


def columnar_source(path: Path, name: str, is_parquet: bool) -> Source:
    frame = (pl.scan_parquet if is_parquet else pl.scan_ipc)(path, glob=False)
    return _sliced(frame, name, frame.select(pl.len()).collect().item())


def _sliced(frame: pl.DataFrame | pl.LazyFrame, name: str, height: int) -> Source:
    columns = column_names(frame.collect_schema().names(), name)

    def batches(as_text: Collection[str]) -> Iterator[Batch]:
        # A slice of a file decodes whole row groups, so slices are large.
        step = max(1, source.BATCH_BYTES // (2 * len(columns) or 1))
        for start in range(0, height, step):
            rows = frame.slice(start, step)
            rows = rows.collect() if isinstance(rows, pl.LazyFrame) else rows
            rows.columns = columns
            end = start + len(rows)
            yield Batch(rows, np.arange(start + 1, end + 1), progress=end / height)

    return Source(name, "row", columns, batches)


def _from_pandas(table: Any, options: ReadOptions) -> pl.DataFrame:
    """Convert without PyArrow, which pandas does not require. A named index becomes columns."""
    index = table.index
    if index.name is None and index.dtype.kind in "MO" and index.nlevels == 1:
        absent = [name for name in options.time if name not in table.columns]
        if len(absent) == 1 and index.inferred_type in ("datetime64", "date", "period"):
            table = table.rename_axis(absent[0])
    if named := [n for n in table.index.names if n is not None and n not in table.columns]:
        table = table.reset_index(named)
    names = column_names(list(table.columns), _NAME)
    columns = zip(names, table.items(), strict=True)
    return pl.DataFrame([_series(column).alias(name) for name, (_, column) in columns])


def _series(column: Any) -> pl.Series:
    dtype = column.dtype
    if dtype.name.startswith("period"):
        return _series(column.dt.start_time)
    if zone := getattr(dtype, "tz", None):
        utc = _series(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        return utc.dt.convert_time_zone(getattr(zone, "key", "UTC"))
    if isinstance(dtype, np.dtype) and dtype.kind in "biufMm":
        unit = f"{dtype.kind}8[us]" if dtype.kind in "Mm" else dtype
        return pl.Series(column.to_numpy(unit))
    if dtype.kind in "bf":
        return pl.Series(column.to_numpy(float, na_value=np.nan))
    text = pl.Series(
        column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String
    )
    return text.cast(pl.Categorical) if dtype.name == "category" else text
