"""The time column: join its parts, choose the one format that fits it, and read it."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from sparsestream.errors import option
from sparsestream.io import dates
from sparsestream.io.columns import as_text
from sparsestream.io.dates import Times
from sparsestream.io.source import CellError, quoted

NUMBER = "number"
# Times that count units: a spreadsheet's days, or the milliseconds that pandas writes to JSON.
# Each has its origin and its unit, in seconds.
_COUNTS = {"serial": (-25_569 * 86_400, 86_400), "epoch-ms": (0, 1e-3)}

# What a column's name can say of its cells, from the largest unit down.
_UNITS = {
    "%Y": "year|yr|jahr|ann[ée]e|año",
    "%q": "quarter|qtr|quartal|trimestre|q",
    "%m": "month|mo|mon|monat|mois|mes",
    "%V": "week|wk|woche|kw|semaine|semana",
    "%j": "doy|yday|day.?of.?year",
    "%d": "day|date|tag|datum|jour|d[ií]a",
    "%H": "hour|hr|time|stunde|zeit|uhrzeit|heure|hora",
    "%M": "minute|min",
    "%S": "second|sec",
}


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    """The time as one column of text, under the first part's name."""
    if len(parts) == 1:
        return as_text(parts[0])
    units = {part.name: _unit(part.name) for part in parts}
    ordered = parts
    if all(units.values()):
        ordered = sorted(parts, key=lambda part: list(_UNITS).index(units[part.name]))
    text = _part(ordered[0])
    for part in ordered[1:]:
        of_clock = units[part.name] in ("%M", "%S")
        text += ":" + _part(part).str.zfill(2) if of_clock else " " + _part(part)
    return text.alias(parts[0].name)


def _part(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column.dt.total_nanoseconds().cast(pl.Time, strict=False)
    # A sheet stores a date at midnight, and a clock in 1899.
    text = as_text(column).str.replace(r"^1899-12-3. (.*)$|(.*) 00:00:00[.0]*$", "${1}${2}")
    return text.str.replace(r"^(\d\d?:\d\d)-\d\d?:\d\d$", "${1}")


def _unit(name: str) -> str:
    """The smallest unit that a name such as "YearWeek" speaks of."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|(?i:(?<=^year))", " ", name).lower()
    found = (unit for unit, names in _UNITS.items() if re.search(rf"\b({names})s?\b", words))
    return "%j" if re.search(_UNITS["%j"], words) else ["", *found][-1]


def choose_format(batches: Iterable[pl.Series], names: Sequence[str]) -> tuple[str, str]:
    """The one format that fits, and a note on it. Reads only as many batches as that takes."""
    formats: list[str] = []
    seen = pl.Series(dtype=pl.String)
    for cells in batches:
        if not formats:
            name, first = cells.name, cells[0]
            is_number = bool(_numbers(cells.head(1)).count())
            formats = dates.formats_of(dates.split(cells.head(1))["date"][0] or "")
            if re.match(r"\d\d?\.\d+\.", first):  # Nobody writes the month first with points.
                formats = [form for form in formats if not form.startswith("%m")]
            formats = [f for f in formats if ("-%j" if is_number else "%0") not in f]
            if "%Y-%m" in formats and re.search("[A-Za-z]", first):  # 2024Q2 is April.
                formats = ["%Y-%m"]
        if len(formats) > 1 or (formats and (is_number or formats[0] in ("%m-%y", "%m-%Y"))):
            distinct = cells.unique(maintain_order=True)
            written = dates.split(distinct)["date"].fill_null(distinct)
            seen = pl.concat([seen, written]).unique(maintain_order=True)
            formats = _narrowed(formats, seen, is_number, set(map(_unit, names)))
        if len(formats) <= 1:
            break
    if not formats and is_number:
        numbers = _numbers(cells).drop_nulls()
        if re.search("(?i)dat(e|um)", name) and numbers.is_between(20_000, 60_000).all():
            formats = ["serial"]
        elif (numbers % 60_000 == 0).all() and 1e11 < numbers.abs().sort()[-1] < 5e12:
            formats = ["epoch-ms"]
        elif numbers.is_between(5e8, 4e9).all():
            advice = f"for seconds since 1970 give {option('date_format', '%s')}"
            return NUMBER, f"Read {name!r} as plain numbers; {advice}."
        else:
            return NUMBER, ""
    if not formats:
        raise CellError(0, name, f"{quoted(first)} is not a date or a number. {_advice()}")
    if len(formats) > 1:
        formats = _most_usual(formats, seen)
    if len(formats) > 1:
        separator = (re.findall(dates.SEPARATORS, first) or ["-"])[0]
        spelled = [form.replace("-", separator) for form in formats] + [NUMBER] * is_number
        choices = " or ".join(option("date_format", form) for form in spelled)
        raise CellError(0, name, f"dates such as {quoted(first)} are ambiguous. Give {choices}.")
    moment = parse_times(pl.Series(name, [first]), formats[0]).values[0]
    note = f"Read {name!r} as dates: {quoted(first)} is {moment.day} {moment:%B %Y}."
    return formats[0], "" if formats[0] == dates.FORMATS[0] else note


def _narrowed(formats: list[str], seen: pl.Series, is_number: bool, units: set[str]) -> list[str]:
    """The formats that read most of the distinct dates, and read them plausibly."""
    shaped = {form: seen.filter(seen.str.contains(dates.shape(form))) for form in formats}
    read = {form: dates.read(cells, form).drop_nulls() for form, cells in shaped.items()}
    read = {form: days for form, days in read.items() if _is_plausible(form, days, seen, is_number)}
    # A column's name outweighs the rest, so that a fifth quarter is refused and is not May.
    for unit in units & {"%q", "%V", "%j"}:
        read = {form: days for form, days in read.items() if unit[1] in form} or read
    most = max((days.n_unique() for days in read.values()), default=0)
    read = {form: days for form, days in read.items() if days.n_unique() == most}
    years = {form: days.dt.year().n_unique() for form, days in read.items()}
    if dates.SEASON in read and most > 1:
        return [dates.SEASON]
    for form, days in read.items():
        if "m" in form and "%d" not in form and years[form] > 1 and 12 in days.dt.month():
            return [form]  # Weeks would not end with the twelfth.
    # 13/03/04 is not a day of 2013 if, read so, the table would jump about the years.
    fewest = min(years.values(), default=0)
    return [f for f in read if not (re.fullmatch("%y.*|%.%.%y", f) and years[f] > fewest)]


def _is_plausible(form: str, days: pl.Series, seen: pl.Series, is_number: bool) -> bool:
    if form == "%m-%y":  # 01/24 may be a day, and 1.24 a number, unless month follows month.
        steps = (days.dt.year() * 12 + days.dt.month()).diff().drop_nulls()
        if len(steps) < 2 or steps.abs().median() != 1:
            return False
    if form[-1] in "VjG" and days.dt.iso_year().n_unique() > 1 and days.dt.week().le(13).all():
        return False  # These are months, perhaps with a thirteenth for the year's total.
    if form[1] not in "YG" and (is_number or form.count("%") == 2) and "%b" not in form:
        # Only a number loses zeros, and not in every row. A count would run through the years.
        width = len(form) + 2 * (form[-1] in "YG") - ("-" in form)
        one_day = days.dt.ordinal_day().n_unique() == 1 and seen.str.contains("^[1-9]").all()
        is_count = one_day and len(days) > 1 and width == 6 and "-" not in form
        if is_count or seen.str.len_chars().lt(width).all():
            return False
    if not is_number:
        return True
    misfits = len(seen) - len(days)  # A few are mistakes, to be refused. Many are numbers.
    return misfits <= max(len(seen) // 20, len(days) > 2)


def _most_usual(formats: list[str], seen: pl.Series) -> list[str]:
    """Choose among formats that fit the whole table, where one of them is far more usual."""
    read = {form: dates.read(seen, form).drop_nulls().dt for form in formats}
    first = read[formats[0]]
    if "V" in formats[0] and "%y%m%d" in formats and first.iso_year().n_unique() > 1:
        return [formats[0], "%y%m%d"]  # After 200131 comes 200201: a new year, or February 2020.
    if "%d" not in formats[0]:
        quarters = [form for form in formats if "%q" in form][:1]
        if quarters and first.year().n_unique() > 1 and first.month().n_unique() > 1:
            return quarters if first.month().n_unique() == 4 else [formats[0], *quarters]
        return formats[:1]
    if formats[0] == "%Y%m%d":
        return formats[:1]
    # Firsts of the month over several years are not the first twelve days of each January.
    monthly = [f for f in formats if (read[f].day() == 1).all() and read[f].year().n_unique() > 1]
    return monthly[:1] or formats


def parse_times(cells: pl.Series, form: str) -> Times:
    """Cells of text under a format, or as plain numbers if it is "number"."""
    if form in _COUNTS:
        origin, unit = _COUNTS[form]
        seconds = (_numbers(cells) * float(unit)).round(0 if form == "serial" else 3)
        micros = ((seconds + origin) * 1e6).round().cast(pl.Int64, strict=False)
        moments = micros.cast(pl.Datetime("us"))
        times = Times(moments.dt.date() if (seconds % 86_400 == 0).all() else moments)
    else:
        times = Times(_numbers(cells)) if form == NUMBER else dates.parse(cells, form)
    if times.values.has_nulls():
        row = times.values.is_null().arg_max() or 0
        kind = "a number, as the other times are" if form == NUMBER else f"a date like {form!r}"
        advice = _advice(
            NUMBER if form != NUMBER and _numbers(cells[[0, row]]).count() == 2 else None
        )
        raise CellError(row, cells.name, f"{quoted(cells[row])} is not {kind}. {advice}")
    return times._replace(values=times.values.alias(cells.name))


def _numbers(cells: pl.Series) -> pl.Series:
    if not (whole := cells.cast(pl.Int64, strict=False)).has_nulls():
        return whole
    values = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
    values = values.set(~values.is_finite().fill_null(False), None)
    return values.cast(pl.Int64) if ((values % 1 == 0) & (values.abs() < 2**53)).all() else values


def _advice(form: str | None = None) -> str:
    return (
        f"Correct it, or give {option('date_format', form)}, "
        f"or {option('drop_lines')} if the row is not data."
    )
