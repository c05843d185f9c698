"""The time column."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from sparsestream.errors import InputError
from sparsestream.io import ReadOptions, read_table, source


def times(*columns, **options):
    parts = {f"t{j}": cells for j, cells in enumerate(columns)}
    table = read_table(parts, ReadOptions(time=list(parts), **options))
    column = table.collect().frame["t0"]
    return (column.cast(pl.Datetime) if column.dtype == pl.Date else column).to_list()


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
        *("%d-%m-%Y", "%d.%m.%y", "%m/%d/%y", "%d/%m/%y", "%d %b %Y", "%d-%b-%y", "%d %B %Y"),
        *("%b %d, %Y", "%B %d, %Y", "%A, %B %d, %Y", "%a %d %b %Y", "%d%b%Y"),
        *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%d/%m/%Y %H.%M.%S"),
        *("%m/%d/%Y %I:%M %p", "%m/%d/%Y %I:%M:%S %p", "%Y%m%dT%H%M%S", "%Y%m%d %H%M"),
    ],
)
def test_usual_spellings(form):
    moments = [datetime(2023, 12, 20) + timedelta(hours=12.5 * i) for i in range(70)]
    cells = [moment.strftime(form) for moment in moments]
    assert times(cells) == [datetime.strptime(cell, form) for cell in cells]


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        *[(cell, (2024, 4, 1)) for cell in ("2024-04", "202404", "Apr 2024", "Apr-24", "4/2024")],
        *[(cell, (2024, 4, 1)) for cell in ("2024Q2", "2024-Q2", "Q2 2024", "2024M04", "2024 APR")],
        ("2024-W14", (2024, 4, 1)),
        ("2020W53", (2020, 12, 28)),
        ("1/31/59", (1959, 1, 31)),
        ("1/31/39", (2039, 1, 31)),
    ],
)
def test_periods_and_short_years(cell, day):
    assert times([cell]) == [datetime(*day)]


@pytest.mark.parametrize(
    "columns",
    [
        (["13/03/2004"], ["18.00.00"]),
        (["2004-03-13"], [18]),
        ([2004], [3], [13], [18]),
        ([datetime(2004, 3, 13)], [timedelta(hours=18)]),
        ([datetime(2004, 3, 13).date()], [datetime(2004, 3, 13, 18).time()]),
    ],
)
def test_a_time_over_several_columns(columns):
    assert times(*columns) == [datetime(2004, 3, 13, 18)]


def test_hour_24_is_the_next_midnight():
    assert times(["2024-01-31"], [24]) == times([2024013124]) == [datetime(2024, 2, 1)]


def test_offsets_give_utc_across_a_change_of_clocks():
    cells = ["2024-10-27T02:30:00+02:00", "2024-10-27 02:30:00+01:00", "2024-10-27T02:30:00Z"]
    assert times(cells) == [datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in range(3)]


def test_plain_numbers_stay_numbers():
    assert times([1999, 2000]) == [1999, 2000]
    assert times(["0.5", "1e9"]) == [0.5, 1e9]
    assert times([200001, 200002], date_format="number") == [200001, 200002]


def test_a_later_batch_settles_day_and_month(monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 8)
    expected = [datetime(2024, 2, day) for day in range(1, 14)]
    assert times([f"{day:02}/02/2024" for day in range(1, 14)]) == expected
    assert times([f"02/{day:02}/2024" for day in range(1, 14)]) == expected


def test_firsts_of_the_month_over_years_are_monthly():
    expected = [datetime(year, month, 1) for year in (1959, 1960) for month in range(1, 13)]
    assert times([f"{t.month}/1/{t.year}" for t in expected]) == expected
    assert times([f"1/{t.month}/{t.year}" for t in expected]) == expected


@pytest.mark.parametrize(
    ("cell", "form", "expected"),
    [
        ("01/02/2024", "%d/%m/%Y", datetime(2024, 2, 1)),
        ("01/02/2024 10:30", "%m/%d/%Y", datetime(2024, 1, 2, 10, 30)),
        ("2024_032", "%Y_%j", datetime(2024, 2, 1)),
        ("2024020110", "%Y%m%d%H", datetime(2024, 2, 1, 10)),
        ("Q3 2024", "Q%q %Y", datetime(2024, 7, 1)),
        ("2024-05", "%Y-%V", datetime(2024, 1, 29)),
        ("2024", "%Y", datetime(2024, 1, 1)),
        ("86400", "%s", datetime(1970, 1, 2)),
    ],
)
def test_a_given_format(cell, form, expected):
    assert times([cell], date_format=form) == [expected]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["01/02/2024", "02/02/2024"], {}, "ambiguous.*'%d/%m/%Y' or date_format='%m/%d/%Y'"),
        (["13/01/2024", "01/14/2024"], {}, "row 2.*'01/14/2024' is not a date"),
        (["2024-02-28", "2024-02-30"], {}, "row 2.*'2024-02-30' is not a date"),
        (["2024-02-28", "2024-02-29 25:00"], {}, "row 2.* is not a date"),
        (["2024-02-28", None], {}, "row 2.*the time is missing"),
        (["soon"], {}, "row 1.*'soon' is not a date or a number"),
        (["1", "soon"], {}, "row 2.*'soon' is not a number"),
        (["2024-01-01T00:00Z", "2024-01-01T01:00"], {}, "row 2.*has no UTC offset"),
        (["2024-01-13"], {"date_format": "%Y-%d-%m"}, "is not a date like"),
        (["2024-5"], {"date_format": "%Y-%q"}, "is not a date like"),
        (["2024-01-13"], {"date_format": "%Q"}, "date_format="),
    ],
)
def test_a_doubtful_time_is_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        times(cells, **options)


@pytest.mark.parametrize(
    ("cells", "kind", "offsets"),
    [
        (["2024-01-13", "2024-01-14"], pl.Date, None),
        (["2024-01-13", "2024-01-13 06:00"], pl.Datetime("us"), None),
        (["2024-10-27 02:00", "2024-10-27 02:00"], pl.Datetime("us"), None),
        (["2024-01-13T06:00+05:30", "2024-01-13 07:00Z"], pl.Datetime("us", "UTC"), [19800, 0]),
        (["7", "8.0"], pl.Int64, None),
        (["7", "8.5"], pl.Float64, None),
    ],
)
@pytest.mark.parametrize("batch_bytes", [1, source.BATCH_BYTES])
def test_a_time_comes_as_it_was_given(monkeypatch, batch_bytes, cells, kind, offsets):
    monkeypatch.setattr(source, "BATCH_BYTES", batch_bytes)
    batch = read_table({"t": cells}).under(ReadOptions(time="t")).collect()
    assert batch.frame["t"].dtype == kind
    assert (batch.offsets if offsets is None else batch.offsets.tolist()) == offsets


MONTHS = [datetime(year, month, 1) for year in (2009, 2010, 2011) for month in range(1, 13)]
WEEKS = [datetime(2019, 12, 30) + timedelta(weeks=i) for i in range(120)]
DAYS = [datetime(2023, 12, 20) + timedelta(days=i) for i in range(70)]
HOURS = [datetime(2023, 12, 30) + timedelta(hours=i) for i in range(70)]
PERIODS = {
    **dict.fromkeys(
        ["%m.%Y", "%m,%Y", "%Y.%m", "%Y%m", "%m%Y", "%m.%y", "%m/%y", "%Y %B", "%b%y"], MONTHS
    ),
    **dict.fromkeys(["%G%V", "%G.%V", "%V.%G", "%G-%V", "%G W%V", "KW %V/%G", "%G-W%V-1"], WEEKS),
    **dict.fromkeys(["%Y%q", "%Y.%q", "%q/%Y", "%Y Q%q", "%qQ%y", "Q%q-%y", "Q%q/%Y"], MONTHS[::3]),
    **dict.fromkeys(["%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%Y%j", "%Y-%j"], DAYS),
    **dict.fromkeys(
        ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%d.%m.%Y - %H.%M", "%Y/%m/%d-%H:%M"], HOURS
    ),
}


def written(moments, form):
    return [t.strftime(form.replace("%q", str(t.month // 3 + 1))) for t in moments]


@pytest.mark.parametrize("form", PERIODS)
def test_compact_and_dotted_forms_are_dates_even_once_read_as_numbers(form):
    cells = written(PERIODS[form], form)
    assert times(cells) == times(cells[::-1])[::-1] == PERIODS[form]
    numbers = pl.Series(cells).cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        assert times(numbers) == PERIODS[form]
    first = read_table({"t": cells}, ReadOptions(time="t"))
    first.collect()
    later = read_table({"t": cells[1:2]}, ReadOptions(time="t"), first.decisions)
    assert later.collect().frame["t"].cast(pl.Datetime).item() == PERIODS[form][1]


@pytest.mark.parametrize(
    "numbers",
    [
        *(range(start, start + 400) for start in (0, 1900, 9990, 41900, 42001, 100000, 200001)),
        range(1_700_000_000, 1_700_900_000, 3600),
        [i / 4 for i in range(4, 50)],
        [i / 100 for i in range(101, 1200)],
        [round(2000 + i / 12, 2) for i in range(1, 60)],
        [2000 + i / 4 for i in range(1, 60)],
        [1.07, 1.93, 2.41, 2.5],
        [1.2, 2.2, 3.2],
    ],
    ids=lambda numbers: str(numbers[0]),
)
def test_counts_and_fractions_stay_numbers(numbers):
    assert times(list(numbers)) == list(numbers)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"year": "%Y", "quarter": "%q"}, MONTHS[:12:3]),
        ({"Qtr": "Q%q", "Year": "%Y"}, MONTHS[::3]),
        ({"a": "%Y", "b": "%q"}, MONTHS[::3]),
        ({"year": "%G", "week": "%V"}, WEEKS[:9]),
        ({"YearWeek": "%G%V"}, WEEKS[:9]),
        ({"a": "%G", "b": "%V"}, WEEKS),
        ({"year": "%Y", "month": "%m"}, MONTHS[:4]),
        ({"year": "%Y", "day_of_year": "%j"}, DAYS[12:20]),
        ({"day": "%d", "month": "%m", "year": "%Y"}, DAYS[12:20]),
        ({"hour": "%H", "minute": "%M", "date": "%Y%m%d"}, HOURS),
    ],
)
def test_names_and_values_say_what_the_parts_are(parts, expected):
    columns = {
        name: [cell.removeprefix("0") for cell in written(expected, form)]
        for name, form in parts.items()
    }
    frame = read_table(columns, ReadOptions(time=list(parts))).collect().frame
    assert frame.to_series().cast(pl.Datetime).to_list() == expected


@pytest.mark.parametrize(
    ("cells", "start"),
    [
        (["13.01.2022 23:00 - 14.01.2022 00:00"], (2022, 1, 13, 23)),
        (["13/01/2022 23:00:00 - 14/01/2022 00:00:00 (CET)"], (2022, 1, 13, 23)),
        (["2022-01-13 10:00 - 11:00"], (2022, 1, 13, 10)),
        (["2022-01-13 10:00-10:15"], (2022, 1, 13, 10)),
        (["2024-01-01/2024-01-07"], (2024, 1, 1)),
        (["2024-01-01 to 2024-01-07"], (2024, 1, 1)),
        (["13.01.24 - 19.01.24", "20.01.24 - 26.01.24"], (2024, 1, 13)),
        (["Apr-Jun 2024"], (2024, 4, 1)),
        (["2010/11", "2011/12"], (2010, 1, 1)),
        (["2019-2020"], (2019, 1, 1)),
        (["2024H2"], (2024, 7, 1)),
    ],
)
def test_a_range_gives_its_start(cells, start):
    assert times(cells)[0] == datetime(*start)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([20240227, 20240228, 20240229, 20240230], "row 4.*date_format='number'"),
        ([*range(202101, 202154), 202201], "row 53.*'202153' is not a date"),
        (["2001-1", "2001-2", "2002-1"], "ambiguous.*'%Y-%m' or date_format='%Y-%q'"),
        (["2023-12", "2023-13", "2024-01"], "row 2.*'2023-13' is not a date"),
        ([200130, 200131, 200201], "ambiguous.*'%G%V' or date_format='%y%m%d'"),
        (["01022024", "02022024"], "ambiguous.*'%d%m%Y'"),
        (["01/24", "01/25", "01/26"], "is not a date or a number"),
    ],
)
def test_a_doubt_about_a_period_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        times(cells)


def test_a_spreadsheets_days_and_pandas_milliseconds_are_dates():
    sheet = read_table({"Date": [45292, 45292.333333]}, ReadOptions(time="date")).collect()
    assert sheet.frame["Date"].to_list() == [datetime(2024, 1, 1), datetime(2024, 1, 1, 8)]
    assert times([45292], date_format="serial") == [datetime(2024, 1, 1)]
    assert times([0, 1_704_067_200_000]) == [datetime(1970, 1, 1), datetime(2024, 1, 1)]
