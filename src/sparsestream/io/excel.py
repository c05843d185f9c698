"""Workbooks. A sheet is read whole: the format limits it to about a million rows."""

import logging
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from sparsestream.errors import InputError, option, suggestion
from sparsestream.io.header import HEAD_ROWS, Row, find_header
from sparsestream.io.names import folded
from sparsestream.io.options import ReadOptions
from sparsestream.io.source import Batch, Source

# It warns of each empty column, on standard error unless it has a handler.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def excel_source(path: Path, name: str, options: ReadOptions) -> Source:
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheet, head = _choose_sheet(book, name, options)
        header = find_header(head, options, name, "row")
        first = header.body[0].line
        frame = _body(book, sheet, first - 1)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name} is damaged or is not a workbook: {cause.rstrip('.')}.") from error
    frame.columns = header.names
    filled = frame.select(pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != ""))
    keep = filled.to_series().fill_null(False).to_numpy()
    batch = Batch(frame.filter(keep), first + np.flatnonzero(keep), blank=int((~keep).sum()))
    columns = [n for n in header.names if n not in header.spare or frame[n].count()]
    if len(book.sheet_names) > 1 and options.sheet is None:
        header.notes.insert(0, f"Read the sheet {sheet!r}; {option('sheet')} chooses another.")
    return Source(name, "row", columns, lambda _: iter([batch]), header.notes, typed_by_hand=True)


def _choose_sheet(
    book: fastexcel.ExcelReader, name: str, options: ReadOptions
) -> tuple[str, list[Row]]:
    """The sheet asked for, or the first visible one with the user's columns, and its head."""
    sheets = book.sheet_names
    if options.sheet is not None:
        known = {str(i): s for i, s in enumerate(sheets, 1)} | {folded(s): s for s in sheets}
        if folded(options.sheet) not in known:
            hint = suggestion(options.sheet, sheets) or f" Its sheets are {sheets}."
            raise InputError(f"{name} has no sheet {options.sheet!r}.{hint}")
        sheets = [known[folded(options.sheet)]]
    wanted = {folded(column) for column in (*options.time, *options.numeric)}
    heads = {}
    for sheet in sheets:
        n_rows = HEAD_ROWS + (options.skip_rows or 0)
        cells = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=n_rows, dtypes="string")
        if cells.visible != "visible" and options.sheet is None:
            continue
        rows = cells.to_polars().fill_null("").rows()
        heads[sheet] = [Row(line, row) for line, row in enumerate(rows, 1)]
        if len(rows) > 1 and wanted <= {folded(cell) for row in rows for cell in row}:
            return sheet, heads[sheet]
    return max(heads.items(), key=lambda item: len(item[1]), default=("", []))


def _body(book: fastexcel.ExcelReader, sheet: str, skipped: int) -> pl.DataFrame:
    def load(dtype: fastexcel.DType | None) -> pl.DataFrame:
        return book.load_sheet(
            sheet, header_row=None, skip_rows=skipped, schema_sample_rows=None, dtypes=dtype
        ).to_polars()

    try:
        frame = load(None)
    except fastexcel.CalamineCellError:  # An error such as #NAME? has no type. As text it is null.
        frame = load("string").select(pl.all().str.strip_suffix(" 00:00:00"))
    texts = [column for column in frame if column.dtype == pl.String]
    mixed = [column.name for column in texts if column.cast(pl.Float64, strict=False).count()]
    if not mixed:
        return frame
    # In a column that also holds text, fastexcel rounds numbers to nine decimals.
    exact = load("float")
    return frame.with_columns(
        pl.when(pl.col(name).cast(pl.Float64, strict=False) != exact[name])
        .then(exact[name].cast(pl.String))
        .otherwise(name)
        .alias(name)
        for name in mixed
    )
