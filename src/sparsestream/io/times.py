"""Dates and times as people write them.

A cell is split into a date and a clock. Clocks need no format. Dates have one for the whole table,
in which every separator is a hyphen, so that a short list covers the usual spellings.
"""

import re
from collections.abc import Iterable
from datetime import datetime

import polars as pl

from sparsestream.io.source import CellError, quoted

NUMBER = "number"

_DATE = (
    r"\d{1,4}[-/. ]+(?:\d{1,2}|[a-z]{3,9})[-/., ]+\d{1,4}|[a-z]{3,9}[-/. ]+\d{1,2}[-/, ]+\d{4}"
    r"|\d{8}|\d{4}[-/ :]?[qm]?\d{1,2}|(?:[a-z]{3,9}|q\d)[-/ ]\d{2,4}|\d{1,2}[-/]\d{4}"
    r"|\d{4}[- ][a-z]{3}|\d{4}-?w\d\d|\d\d[a-z]{3}\d{4}"
)
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])(?:[:.]?(?P<minute>[0-5]\d)(?:[:.]?(?P<second>[0-5]\d(?:\.\d+)?))?)?"
    r"\s*(?P<half>[ap]m)?\s*(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MOMENT = rf"^{_WEEKDAY}(?P<date>{_DATE})(?:(?:t|,? +){_CLOCK})?$"
_SEPARATORS = r"[-/.,: ]+"
_WEEK = "%G-w%V-%u"
_FORMATS = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%Y-%b-%d"),
    *("%Y-%m", "%m-%Y", "%b-%Y", "%b-%y", "%Y-%b", "%Y%m", "%Y%m%d", _WEEK),
)
_COMPACT = r"^(1[89]|2[01])\d\d(0[1-9]|1[0-2])(\d\d)?$"
_LAST_SHORT_YEAR = 2039  # 1/1/47 is in 1947.
_FIX = "Correct it, or give --date-format, or --drop-lines if the row is not data."


def looks_like_time(cells: pl.Series) -> pl.Series:
    """Whether each cell is a date or a clock. Codes such as "ABC-12" are not."""
    cells = cells.str.to_lowercase()
    return pl.Series(
        [bool(date and _formats_of(date)) for date in _split(cells)["date"]], dtype=pl.Boolean
    ) | cells.str.contains(r"^\d\d?(:\d\d(:\d\d(\.\d+)?)?|\.\d\d\.\d\d)\s*([ap]m)?$")


def choose_format(batches: Iterable[pl.Series]) -> tuple[str, str]:
    """The one format that fits, and a note on it. Reads only as many batches as that takes."""
    formats: list[str] = []
    seen = pl.Series(dtype=pl.String)
    for cells in batches:
        if not formats:
            name, first = cells.name, cells[0]
            if cells.head(1).cast(pl.Float64, strict=False).count() and not _are_compact(cells):
                return NUMBER, ""
            formats = _formats_of(_split(cells.head(1))["date"][0] or "")
            if re.match(r"\d\d?\.\d", first):  # Nobody writes the month first with points.
                formats = [form for form in formats if not form.startswith("%m")]
            if not formats:
                raise CellError(0, name, f"{quoted(first)} is not a date or a number. {_FIX}")
        if len(formats) > 1:
            seen = pl.concat([seen, _split(cells.unique())["date"]]).drop_nulls().unique()
            fits = {form: _dates(seen, form).count() for form in formats}
            formats = [form for form in formats if fits[form] == max(fits.values())]
            formats = _without_unlikely_years(formats, seen)
        if len(formats) == 1:
            break
    if len(formats) > 1:
        formats = _monthly(formats, seen) or formats
    separator = (re.findall(_SEPARATORS, first) or ["-"])[0]
    spelled = [form.replace("-", separator) for form in formats]
    if len(formats) > 1:
        options = " or ".join(f"--date-format {form!r}" for form in spelled)
        raise CellError(0, name, f"dates such as {quoted(first)} are ambiguous. Give {options}.")
    moment = parse_times(pl.Series(name, [first]), formats[0])[0]
    note = f"Read {name!r} as dates: {quoted(first)} is {moment.day} {moment:%B %Y}."
    return formats[0], "" if formats[0] == _FORMATS[0] else note


def parse_times(cells: pl.Series, form: str) -> pl.Series:
    """Cells of text as Datetime, in UTC if they carry offsets; as Float64 if `form` is "number"."""
    if form == NUMBER:
        times = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
        times = times.set(~times.is_finite().fill_null(False), None)
    else:
        times = _whole(cells, form)
        if times.has_nulls() and not re.search("%[HIMTRs]", form):
            times = _by_parts(cells, re.sub(_SEPARATORS, "-", form).replace("%B", "%b"))
    if times.has_nulls():
        row = times.is_null().arg_max() or 0
        kind = "a number, as the other times are" if form == NUMBER else f"a date like {form!r}"
        raise CellError(row, cells.name, f"{quoted(cells[row])} is not {kind}. {_FIX}")
    return times.alias(cells.name)


def _are_compact(cells: pl.Series) -> bool:
    """Whether the numbers among the cells are all YYYYMM or YYYYMMDD."""
    return cells.filter(cells.str.contains(r"^[-\d.]+$")).str.contains(_COMPACT).all()


def _formats_of(date: str) -> list[str]:
    def fits(form: str) -> bool:
        try:
            datetime.strptime(date, form)
        except ValueError:
            return False
        return "-" in form or len(date) == len(form) + 2

    return list(filter(fits, _FORMATS))


def _without_unlikely_years(formats: list[str], dates: pl.Series) -> list[str]:
    """13/03/04 is not a day of 2013 if, read so, the table would jump about the years."""
    if "%y-%m-%d" not in formats:
        return formats
    years = {form: _dates(dates, form).dt.year().n_unique() for form in formats}
    return [f for f in formats if f != "%y-%m-%d" or years[f] == min(years.values())]


def _monthly(formats: list[str], dates: pl.Series) -> list[str]:
    """Firsts of the month over several years are not the first twelve days of each January."""
    read = {form: _dates(dates, form).dt for form in formats}
    return [f for f in formats if (read[f].day() == 1).all() and read[f].year().n_unique() > 1][:1]


def _split(cells: pl.Series) -> pl.DataFrame:
    """The parts of each cell, with hyphens in the date and months in place of quarters."""
    parts = cells.str.to_lowercase().str.extract_groups(_MOMENT).struct.unnest()
    return parts.with_columns(
        pl.col("date")
        .str.replace_all(_SEPARATORS, "-")
        .str.replace(r"([a-z]{3})[a-z]+", "${1}")
        .str.replace(r"(\d)([a-z]{3})(\d)", "${1}-${2}-${3}")
        .str.replace(r"^(q\d)-(\d{4})$", "${2}${1}")
        .str.replace(r"^(\d{4})-?([qm]\d+)$", "${1}-${2}")
        .str.replace_many(["q1", "q2", "q3", "q4"], ["01", "04", "07", "10"])
        .str.replace(r"-m(\d)", "-${1}")
        .str.replace(r"^(\d{4})-?(w\d\d)$", "${1}-${2}-1")
    )


def _whole(cells: pl.Series, form: str) -> pl.Series:
    if "%H" in form and "%M" not in form:  # Polars wants minutes with hours.
        return _whole(cells + ":00", form + ":%M")
    try:
        times = cells.str.to_datetime(form.replace(".%f", "%.f"), time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise CellError(0, cells.name, f"--date-format {form!r} is not a usable format.") from error
    if "%y" in form:
        times = times.dt.offset_by("-100y").zip_with(times.dt.year() > _LAST_SHORT_YEAR, times)
    return times.set((times.dt.year() < 1000).fill_null(False), None)  # %Y also takes "24".


def _dates(dates: pl.Series, form: str) -> pl.Series:
    has_day = "%d" in form or form == _WEEK
    return _whole(dates, form) if has_day else _whole(dates + "-01", form + "-%d")


def _by_parts(cells: pl.Series, form: str) -> pl.Series:
    parts = _split(cells)
    hour, half, zone = pl.col("hour").cast(pl.Int64), pl.col("half"), pl.col("zone")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    digits = zone.str.replace_all(r"\D", "").str.pad_end(4, "0").cast(pl.Int64)
    offset = (digits // 100 * 60 + digits % 100) * (
        1 - 2 * zone.str.starts_with("-").cast(pl.Int64)
    )
    minutes = pl.sum_horizontal(hour * 60, pl.col("minute").cast(pl.Int64), -offset)
    micros = (pl.col("second").cast(pl.Float64).fill_null(0) * 1e6).round().cast(pl.Int64)
    clocks = parts.select(pl.duration(minutes=minutes, microseconds=micros, time_unit="us"))
    times = _dates(parts["date"].alias(cells.name), form) + clocks.to_series()
    if not parts["zone"].count():
        return times
    if (local := parts["zone"].is_null() & times.is_not_null()).any():
        row = local.arg_max() or 0
        raise CellError(row, cells.name, f"{quoted(cells[row])} has no UTC offset, but others do.")
    return times.dt.replace_time_zone("UTC")
