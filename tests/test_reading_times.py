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
    assert times(["2024-01-31"], [24]) == [datetime(2024, 2, 1)]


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
