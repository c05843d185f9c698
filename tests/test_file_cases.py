"""Files and frames as people really have them. Each must read as its clean form does."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sparsestream as ss


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def same_rmse(untidy, clean, **options):
    got, want = (ss.backtest(table, "y", **options).rmse for table in (untidy, clean))
    assert got == pytest.approx(want, rel=1e-6)


def walk(n):
    return np.random.default_rng(0).standard_normal(n).cumsum().round(3)


def same_series(times, clean_times):
    y = walk(len(clean_times))
    pd.DataFrame({"t": times, "y": y}).to_csv("in.csv", index=False)
    same_rmse("in.csv", pd.DataFrame({"t": clean_times, "y": y}), time="t", lags="1-2")


def first_time(text, **options):
    Path("in.csv").write_text(text)
    return str(ss.backtest("in.csv", **options).predictions.row(0)[0])


def test_a_pandas_index_is_no_feature():
    """The index of a sorted and shuffled frame gives the label away."""
    table = pd.DataFrame({"x": walk(500), "y": np.sort(np.random.default_rng(1).normal(size=500))})
    table = table.sample(frac=1, random_state=0)
    table.to_parquet("in.parquet")
    same_rmse("in.parquet", table)


def test_pandas_types_survive_parquet():
    """Codes stay categories, and a period index and an offset of +05:30 are read."""
    codes = np.random.default_rng(2).integers(0, 5, 300)
    times = pd.date_range("2024-01-01T00:00+05:30", periods=300, freq="h")
    table = pd.DataFrame(
        {"t": times, "code": pd.Categorical(codes), "y": codes % 2 + walk(300) / 9}
    )
    table.set_index(pd.period_range("2000-01", periods=300, freq="M")).to_parquet("in.parquet")
    same_rmse("in.parquet", table, time="t")


def test_month_point_year():
    """01.2000 is a month, not the number 1.2."""
    months = pd.date_range("2000-01-01", periods=120, freq="MS")
    same_series(months.strftime("%m.%Y"), months)


def test_year_and_week():
    weeks = pd.date_range("2020-01-06", periods=120, freq="W-MON")
    for form in ("%G%V", "%G W%V"):
        same_series(weeks.strftime(form), weeks)


def test_year_and_quarter_columns():
    text = "year,quarter,y\n" + "".join(f"{2001 + t // 4},{t % 4 + 1},{t}\n" for t in range(1, 30))
    assert first_time(text, target="y", time="year,quarter").startswith("2001-04-01")


def test_time_ranges_under_a_longer_header():
    """A market operator's export: each row is an hour's range, and the header has a spare name."""
    rows = "".join(
        f'"13.01.2022 0{h}:00 - 13.01.2022 0{h + 1}:00","{h}.5","EUR"\n' for h in range(8)
    )
    text = '"Period","Price","Currency","Zone"\n' + rows
    assert first_time(text, target="Price", time="Period").startswith("2022-01-13 00:00")


def test_the_time_is_named_in_a_later_header_row():
    rows = "".join(f"2024-01-0{day},{10 + day},{day % 3}\n" for day in range(1, 9))
    text = "Price,Close,Volume\nTicker,ZZZ,ZZZ\nDate,,\n" + rows
    assert first_time(text, target="Close", time="Date").startswith("2024-01-01")


def test_codes_with_leading_zeros():
    codes = np.random.default_rng(3).integers(1, 7, 400)
    table = pd.DataFrame({"code": [f"0{code}00" for code in codes], "y": codes % 2 * 9 + walk(400)})
    table.to_csv("in.csv", index=False)
    same_rmse("in.csv", table.assign(code="c" + table["code"]))


def test_json_lines_and_parquet_folders():
    table = pd.DataFrame({"t": range(200), "x": walk(200)[::-1], "y": walk(200)})
    table.to_json("in.jsonl", orient="records", lines=True)
    Path("parts").mkdir()
    for start in (0, 100):
        table[start : start + 100].to_parquet(f"parts/{start}.parquet", index=False)
    for source in ("in.jsonl", "parts"):
        same_rmse(source, table, time="t")


def test_an_error_cell_and_a_hidden_sheet():
    """The visible sheet is read, and an error in an ignored column does no harm."""
    table = pd.DataFrame({"x": walk(60)[::-1], "y": walk(60)})
    with pd.ExcelWriter("in.xlsx", engine="xlsxwriter") as book:
        table[::-1].assign(note=1).to_excel(book, sheet_name="old", index=False)
        table.assign(note=1).to_excel(book, sheet_name="new", index=False)
        book.sheets["new"].write_formula("C5", "=nosuch()", None, "#NAME?")
        book.sheets["new"].activate()
        book.sheets["old"].hide()
    same_rmse("in.xlsx", table.assign(note=1), ignore="note")


def test_column_names_that_are_not_text():
    """They are matched by name too."""
    X = pd.DataFrame(np.random.default_rng(4).normal(size=(200, 3)), columns=["a", "b", 0])
    model = ss.SparseRegressor().fit(X, 3 * X["a"])
    assert_allclose(model.predict(X[[0, "b", "a"]]), model.predict(X), rtol=0, atol=1e-9)


def test_masked_cells_are_missing():
    X, y = walk(200)[:, None], np.where(np.arange(200) % 5 == 4, -9999, walk(200))
    got, want = (
        ss.SparseRegressor().predict_then_learn(X, labels)
        for labels in (np.ma.masked_equal(y, -9999), np.where(y == -9999, np.nan, y))
    )
    assert_allclose(got, want, rtol=0, atol=1e-9, equal_nan=False)


def test_output_to_a_western_code_page():
    """Redirected output on Windows cannot spell every name. That is no reason to fail."""
    pd.DataFrame({"Δtemp": walk(80), "y": walk(80)}).to_csv("in.csv", index=False)
    command = [sys.executable, "-m", "sparsestream", "backtest", "in.csv", "--target", "y"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert done.returncode == 0, done.stderr[-80:]
