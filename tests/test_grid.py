"""Grids against pandas' calendars."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import sparsestream as ss
from sparsestream.timeline.clock import Clock
from sparsestream.timeline.inference import infer_grid

FREQUENCIES = {
    "10s": "10 seconds",
    "15min": "15 minutes",
    "h": "1 hour",
    "D": "1 day",
    "B": "1 working day (not Saturday or Sunday)",
    "W-THU": "1 week",
    "4W": "4 weeks",
    "MS": "1 month",
    "ME": "1 month",
    "BME": "1 month",
    "BMS": "1 month",
    "QE": "1 quarter",
    "QS-FEB": "1 quarter",
    "YS": "1 year",
    pd.offsets.CustomBusinessDay(weekmask="1111001"): "1 working day (not Friday or Saturday)",
}


def read(times, frequency=None):
    clock, series = Clock(), np.zeros(len(times), np.int64)
    moments, offsets = clock.read(pl.Series("t", times), None, series)
    return clock, infer_grid(series, moments, offsets, clock, frequency), moments, offsets


@pytest.mark.parametrize("zone", [None, ZoneInfo("Europe/London")], ids=str)
@pytest.mark.parametrize("frequency", FREQUENCIES, ids=str)
def test_steps_and_later_times_are_the_calendars(frequency, zone):
    times = pd.date_range("1999-03-20", periods=230, freq=frequency, tz=zone, unit="us")
    (kept,) = (np.random.default_rng(0).random(200) > 0.15).nonzero()
    clock, grid, moments, offsets = read(times[kept])
    assert str(grid) == FREQUENCIES[frequency]
    assert_array_equal(grid.steps(moments, offsets), kept - kept[0])
    ahead = np.arange(1, 31)
    later = grid.after(np.full(30, moments[-1]), np.full(30, offsets[-1]), ahead, clock)
    assert clock.write(*later).to_list() == list(times[kept[-1] + ahead])


def test_a_loggers_wandering_times_keep_their_steps():
    rng = np.random.default_rng(1)
    steps = np.delete(np.arange(5000), [40, 700, 701])
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(600 * steps + rng.normal(0, 8, 4997), "s")
    _, grid, moments, offsets = read(times)
    assert str(grid) == "10 minutes"
    assert_array_equal(grid.steps(moments, offsets), steps)


@pytest.mark.parametrize("times", [(2000 + np.arange(600) / 12).round(2), 5 * np.arange(600)])
def test_plain_numbers_have_a_step_too(times):
    _, grid, moments, offsets = read(np.delete(times, 300))
    assert_array_equal(grid.steps(moments, offsets), np.delete(np.arange(600), 300))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("15min", "15 minutes"),
        ("H", "1 hour"),
        ("2 weeks", "2 weeks"),
        ("M", "1 month"),
        ("monthly", "1 month"),
        ("working-day", "1 working day (not Saturday or Sunday)"),
        ("rows", "1 row"),
    ],
)
def test_a_frequency_by_name(text, expected):
    assert str(read(pd.date_range("2024-01-01", periods=9), text)[1]) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequency": "fortnite"}, "frequency= takes 15min"),
        ({"timezone": "Europe/Pariss"}, "Did you mean 'Europe/Paris'"),
        ({"holidays": "DE-BYY"}, "Did you mean 'DE-BY'"),
        ({"timezone": "Europe/Paris"}, "row 3, column 't': the clocks of Europe/Paris skipped"),
    ],
)
def test_a_bad_option_of_time_is_named(options, message):
    table = pd.DataFrame({"t": pd.date_range("2024-03-31", periods=9, freq="h"), "y": 1.0})
    with pytest.raises(ss.InputError, match=message):
        ss.backtest(table, "y", time="t", lags=1, **options)


def test_a_markets_sessions_count_rows_but_one_outage_does_not():
    minutes = pd.date_range("2024-01-01", periods=20_000, freq="min")
    assert str(read(minutes[(minutes.hour >= 9) & (minutes.hour < 16)])[1]) == "1 row"
    assert str(read(minutes.delete(range(100, 11_000)))[1]) == "1 minute"


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (pd.date_range("2020-01-01", periods=66, freq="SMS"), {}),
        (pd.date_range("2020-01-01", periods=66, freq="SME"), {}),
        (pd.date_range("2020-01-01", periods=9, freq="SMS-16"), {"frequency": "half-month"}),
        (pd.date_range("2020-01-01", periods=66, freq="15D"), {}),
        ([pd.Timestamp(2020, 1, 30) + pd.DateOffset(months=k) for k in range(44)], {}),
        (pd.date_range(end="2024-10-28", periods=66, freq="6h", tz="UTC"), {"timezone": "CET"}),
        (
            pd.date_range(end="2024-10-28", periods=66, tz="CET").tz_convert("UTC"),
            {"timezone": "CET"},
        ),
        (pd.date_range("2024-03-30", "2024-10-27 06:00", freq="2h", tz="Europe/Paris"), {}),
    ],
)
def test_a_path_has_the_times_that_then_come(times, options):
    table = pd.DataFrame({"t": times, "y": 1.0})
    made = ss.forecast(table[:-6], "y", time="t", steps=6, **options)
    # As text, since Python never finds a repeated hour equal across two libraries' zones.
    assert [t.isoformat() for t in made.forecasts["t"]] == [t.isoformat() for t in table["t"][-6:]]
    assert not [note for note in made.notes if "Absent" in note or "off the grid" in note]
