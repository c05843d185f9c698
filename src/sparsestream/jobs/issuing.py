"""Which lines of a replay enter a daily job's stored log, and how that log is read.

A line is *issued* when its forecast is given out: for a new row, and again when a row that waits
for its label comes back and its forecast has changed. Other lines only carry a later label, or a
later forecast that nobody has asked for yet.
"""

from __future__ import annotations

import polars as pl

from sparsestream.engine.log import ForecastLog, forecast_columns, line_key, row_key


def to_store(
    stored: ForecastLog | None, fresh: ForecastLog | None, asked: pl.DataFrame, refresh: bool
) -> ForecastLog | None:
    """``asked`` has the keys of the rows, or of the paths' lines, that this update gives out."""
    if stored is None:
        return None if fresh is None else _latest(fresh).with_columns(issued=True)
    stored = stored.drop("update")
    both = pl.concat([stored, *([] if fresh is None else [fresh])], how="diagonal_relaxed")
    key, made = line_key(both), pl.struct(forecast_columns(both))
    was = both[: len(stored)].with_columns(made=made)
    last = _latest(was).select(*key, stored_actual="actual", stored="made")
    issued = _latest(was.filter("issued")).select(*key, given="made", was_issued=True)
    lines = _latest(both).with_columns(made=made)
    for part, on in ((last, key), (issued, key), (asked.with_columns(asked=True), asked.columns)):
        lines = lines.join(part, on, "left", maintain_order="left")
    is_open = pl.col("actual").is_null()
    changed = pl.col("made").ne_missing(pl.col("given")) | refresh
    issue = pl.col("was_issued").is_null() | (is_open & pl.col("asked").is_not_null() & changed)
    differs = pl.col("actual").ne_missing(pl.col("stored_actual"))
    differs |= is_open & pl.col("made").ne_missing(pl.col("stored"))
    return lines.with_columns(issued=issue).filter(pl.col("issued") | differs).select(both.columns)


def issued_lines(stored: ForecastLog) -> ForecastLog:
    """Every forecast that was given out, beside its label as last revised."""
    actual = pl.col("actual").last().over(*row_key(stored), "target")
    return stored.with_columns(actual).filter("issued")


def standing(stored: ForecastLog) -> ForecastLog:
    """The last forecast that was given out for each row, or for each origin and step."""
    return _latest(issued_lines(stored))


def _latest(log: ForecastLog) -> ForecastLog:
    return log.unique(line_key(log), keep="last", maintain_order=True)
