"""Dates and times as people write them.

A cell is split into a date and a clock. Clocks need no format. Dates have one for the whole table,
in which every separator is a hyphen, so that a short list covers the usual spellings.
"""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sparsestream.errors import option
from sparsestream.io.source import CellError, quoted

SEPARATORS = r"[-/.,: ]+"
SEASON = "%Y-%y"  # 2019/20
# By preference. %q is the quarter. %0m has lost its last zero as a number: 1871.1 is October.
FORMATS = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%Y-%b-%d", "%b-%Y", "%b-%y", "%Y-%b", "%G-w%V-%u"),
    *("%Y-%m", "%Y-%0m", "%m-%Y", "%m-%y", "%Y%m", "%m%Y", "%Y-%q", "%q-%Y", "%Y%q"),
    *("%G-%V", "%G-%0V", "%V-%G", "%G%V", "%Y-%j", "%Y%j", SEASON),
    *("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y"),
)
# The width of the last field, where a number may have dropped its zeros: 1.2 is January 2000.
_LOSE_ZEROS = {"%m-%Y": 4, "%V-%G": 4, "%m-%y": 2, "%Y-%0m": 2, "%G-%0V": 2}
_LAST_SHORT_YEAR = 2039  # 1/1/47 is in 1947.

_WEEK = r"(?:[ck]?w|wk|week) ?"
_DATE = (
    r"[0-9]{1,4}[-/. ]+(?:[0-9]{1,2}|[a-z]{3,9})[-/., ]+[0-9]{1,4}|[0-9]{8}"
    r"|[a-z]{3,9}[-/. ]+[0-9]{1,2}[-/, ]+[0-9]{4}"
    r"|[0-9]{4}[-/.,: ][0-9]{1,4}|[0-9]{1,2}[-/., ][0-9]{4}"
    rf"|[0-9]{{4}}[-/. :]*(?:[qhsm]|{_WEEK})[0-9]{{1,2}}(?:-[1-7])?|[0-9]{{4}}[-/ ][a-z]{{3,9}}"
    r"|(?:[a-z]{3,9}(?: ?- ?[a-z]{3,9})?|[qh][1-4]|[1-4]q)[-/.,' ]*[0-9]{2,4}"
    rf"|{_WEEK}[0-9]{{1,2}}[-/., ]+[0-9]{{4}}|[0-9]{{2}}[a-z]{{3}}[0-9]{{2,4}}"
)
_CLOCK = (
    r"(?P<hour>[01]?[0-9]|2[0-4])(?:[:.h]?(?P<minute>[0-5][0-9])"
    r"(?:[:.]?(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[-+][0-9]{1,2}(?::?[0-9]{2})?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TO = r" ?(?:[-/~\x{2013}\x{2014}]|to) ?"
_DAY_END = rf"{_TO}(?:{_DATE})"
_CLOCK_END = rf"{_DAY_END}[t ][0-9].*|{_TO}[0-9]{{1,2}}(?::[0-9:]+)?(?: ?[ap]m)?"
_SHORT = r"[0-9]{5,7}|[0-9]{1,2}[-/., ][0-9]{1,3}"  # After a dash, these would be a clock.
_ZONE_NAME = r" \([a-z/]+\)| [a-z]{1,3}t"  # CET or (EST): such a time is local.
_MOMENT = (
    rf"^{_WEEKDAY}(?P<date>{_DATE}|{_SHORT})"
    rf"(?:{_DAY_END}|(?:[t_]|,? +| ?- ?){_CLOCK}(?:{_CLOCK_END})?)?(?:{_ZONE_NAME})?$"
)
_FIELDS = {
    **dict.fromkeys("YG", r"(?:1[6-9]|2[01])\d\d"),
    **{"m": "(?:0?[1-9]|1[0-2])", "d": r"(?:0?[1-9]|[12]\d|3[01])", "V": r"(?:0?\d|[1-5]\d)"},
    **{"q": "0?[1-4]", "u": "[1-7]", "j": r"\d{1,3}", "y": r"(?:0?\d|[1-9]\d)"},
    "b": "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
}


class Times(NamedTuple):
    values: pl.Series
    offsets: NDArray[np.int32] | None = None


def looks_like_time(cells: pl.Series) -> pl.Series:
    """Whether each cell is a date or a clock. Codes such as "ABC-12" and "18-24" are not."""
    sure = {form for form in FORMATS if form.count("%") > 2 or "%b" in form or "Y-%m" in form}
    sure |= {"%m-%Y"}
    dated = [bool(date and sure.intersection(formats_of(date))) for date in split(cells)["date"]]
    clock = r"(?i)^\d\d?(:\d\d(:\d\d(\.\d+)?)?|\.\d\d\.\d\d)\s*([ap]m)?$"
    return pl.Series(dated, dtype=pl.Boolean) | cells.str.contains(clock)


def formats_of(date: str) -> list[str]:
    """The formats that have the shape of a date from `split`."""
    return [form for form in FORMATS if re.match(shape(form), date)]


@cache
def shape(form: str) -> str:
    """A pattern for the dates from `split` that are in one of `FORMATS`."""
    fields = dict(_FIELDS)
    if "-" not in form:  # Fields have their full width, but a number drops its leading zero.
        fields = {key: pattern.replace("0?", "0") for key, pattern in fields.items()}
        fields |= {"j": r"\d{3}", "q": "[1-4]"}
        return f"^{_FIELDS[form[1]]}{_filled(form[2:], fields)}$"
    if form.count("%") > 2:
        fields |= {"Y": r"[12]\d{3}", "y": r"\d\d"}
    elif form in ("%m-%Y", "%V-%G"):
        fields |= dict.fromkeys("YG", r"(?:(?:19|20)\d{0,2}|2)")
    elif form == SEASON:
        fields["y"] = r"\d\d(?:\d\d)?"
    return f"^{_filled(form, fields)}$"


def _filled(form: str, fields: dict[str, str]) -> str:
    return re.sub("%0?(.)", lambda match: fields[match[1]], form)


def split(cells: pl.Series) -> pl.DataFrame:
    """The parts of each cell, or of a range's start. A date has hyphens, and no named quarters."""
    cells = cells.str.to_lowercase().str.replace(r"^([0-9]{8})((?:[0-9]{2})+)$", "${1} ${2}")
    parts = cells.str.extract_groups(_MOMENT).struct.unnest()
    date = pl.col("date").str.replace_all("[-/.,:' ]+", "-")
    if parts["date"].str.contains("[a-z]").any():
        date = (
            date.str.replace(r"(?:[ck]w|wk|week)-?|w-", "w")
            .str.replace(r"([a-z]{3})[a-z]*(-[a-z]{3,})?-?", "${1}-")
            .str.replace(r"(\d)([a-z]{3})", "${1}-${2}")
            .str.replace(r"^(\d)q", "q${1}")
            .str.replace(r"^(\d{4})-?([qhs]\d|m\d+)$", "${1}-${2}")
            .str.replace(r"^([qh]\d)-?", "${1}-")
            .str.replace(r"^(w\d+)-(\d{4})$", "${2}${1}")
            .str.replace(r"^(\d{4})-?(w\d+)$", "${1}-${2}-1")
            .str.replace(r"^(\d{4})w", "${1}-w")
            .str.replace(r"^([qh]\d)-(\d{4})$", "${2}-${1}")
            .str.replace_many(["q1-", "q2-", "q3-", "q4-"], ["jan-", "apr-", "jul-", "oct-"])
            .str.replace_many(["q1", "q2", "q3", "q4"], ["01", "04", "07", "10"])
            .str.replace_many(["h1", "h2", "s1", "s2"], ["01", "07", "01", "07"])
            .str.replace(r"-m(\d)", "-${1}")
            .str.strip_suffix("-")
        )
    return parts.with_columns(date)


def parse(cells: pl.Series, form: str) -> Times:
    """Date, or Datetime if there are clocks, in UTC if they have offsets. Null where none fits."""
    if re.search("%[HIMTRXcs+]", form):
        times = read(cells, form)
        if times.dtype == pl.Datetime(time_zone=None):
            return Times(times)
        zones = cells.str.extract(r"([-+]\d\d(?::?\d\d)?)$")
        return Times(times, _seconds(zones).fill_null(0).to_numpy())
    for clock in ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M"):  # Far quicker than by parts.
        if read(cells.head(1), form + clock).count():
            times = read(cells, form + clock)
            if not times.has_nulls():
                return Times(times if clock else times.dt.date())
    return _by_parts(cells, re.sub(SEPARATORS, "-", form).replace("%B", "%b"))


def read(cells: pl.Series, form: str) -> pl.Series:
    """Cells that are in just this format, as Datetime. A period gives its start."""
    given = form
    if form == SEASON:
        years = cells.str.extract_groups(r"^(\d{4})-(?:\d\d)?(\d\d)$").struct.unnest()
        first, last = years.cast(pl.Int64)
        cells, form = first.set(((last - first) % 100 != 1).fill_null(True), None), "%Y"
        cells = cells.cast(pl.String)
    if form in _LOSE_ZEROS:
        number = cells.str.extract(r"^(\d+-)")
        cells = number + cells.str.extract(r"^\d+-(\d+)$").str.pad_end(_LOSE_ZEROS[form], "0")
    elif re.fullmatch("%[dmy](%[dmyY])+", form):
        cells = cells.str.zfill(len(form) + 2 * ("Y" in form))
    if "%q" in form:
        before = r"\D*" if form.index("%q") < form.find("%Y") else r"\D*\d{4}\D*"
        cells = cells.str.replace(rf"^({before})0?(\d+?)(\D|\d{{4}}$|$)", "${1}<${2}>${3}")
        cells = cells.str.replace_many(["<1>", "<2>", "<3>", "<4>"], ["01", "04", "07", "10"])
        form = form.replace("%q", "%m")
    if "V" in form:
        form = form.replace("%Y", "%G")
    if re.search("%0?[UVW]", form) and not re.search("%[aAuw]", form):
        cells, form = cells + " 1", form + " %u"
    elif re.search("%0?[bBm]", form) and not re.search("%-?[de]", form):
        cells, form = cells + " 01", form + " %d"
    if "%H" in form and "%M" not in form:  # Polars wants minutes with hours.
        cells, form = cells + ":00", form + ":%M"
    try:
        times = cells.str.to_datetime(form.replace(".%f", "%.f"), time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        problem = f"{option('date_format', given)} is not a usable format."
        raise CellError(0, cells.name, problem) from error
    if "%y" in form:
        times = times.dt.offset_by("-100y").zip_with(times.dt.year() > _LAST_SHORT_YEAR, times)
    return times.set((times.dt.year() < 1000).fill_null(False), None)  # %Y also takes "24".


def _seconds(zones: pl.Series) -> pl.Series:
    """East of UTC."""
    parts = zones.str.extract_groups(r"([-+])(\d\d?):?(\d\d)?$").struct.unnest()
    sign, hours, minutes = parts
    size = hours.cast(pl.Int32) * 3600 + minutes.cast(pl.Int32).fill_null(0) * 60
    return (size * (sign + "1").cast(pl.Int32)).fill_null(0)


def _by_parts(cells: pl.Series, form: str) -> Times:
    parts = split(cells)
    days = read(parts["date"].alias(cells.name), form)
    if not parts["hour"].count():
        return Times(days.dt.date())
    hour, half = pl.col("hour").cast(pl.Int64), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64)
    seconds = pl.sum_horizontal(hour * 3600, pl.col("minute").cast(pl.Int64) * 60, second)
    clocks = parts.select(seconds).to_series()
    times = days + (clocks * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    if not parts["zone"].count():
        return Times(times)
    offsets = _seconds(parts["zone"])
    length = (-offsets - clocks) % 86400
    if cells.str.contains(r" [\d:]{1,5}-[\d:]+$").all() and length.is_between(1, 3600).all():
        return Times(times)  # 10:00-11:00 is an hour, not a time eleven hours west of UTC.
    if (local := parts["zone"].is_null() & times.is_not_null()).any():
        row = local.arg_max() or 0
        raise CellError(row, cells.name, f"{quoted(cells[row])} has no UTC offset, but others do.")
    utc = times - (offsets.cast(pl.Int64) * 1_000_000).cast(pl.Duration("us"))
    return Times(utc.dt.replace_time_zone("UTC"), offsets.to_numpy())
