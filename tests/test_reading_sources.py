"""Workbooks, Parquet, svmlight files and data frames."""

from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from sklearn.datasets import dump_svmlight_file

from sparsestream.errors import InputError
from sparsestream.io import ReadOptions, read_table, source

COLUMNS = {
    "t": [date(2024, 1, 1), date(2024, 1, 2), date(2024, 1, 3)],
    "k": ["a", None, "b"],
    "flag": [True, False, True],
    "n": [1, None, 3],
    "seen": [datetime(2020, 5, 5, 12)] * 3,
    "y": [0.1234567890123, -2.0, 1e-12],
}
ROWS = [
    (date(2024, 1, 1), "a", 1, 1, 0.1234567890123),
    (date(2024, 1, 2), None, 0, None, -2),
    (date(2024, 1, 3), "b", 1, 3, 1e-12),
]


def rows(table, **options):
    return read_table(table, ReadOptions(**options)).collect().frame.rows()


def workbook(path, top=0, left=0, **sheets):
    with xlsxwriter.Workbook(path) as book:
        styles = {datetime: "yyyy-mm-dd", time: "hh:mm"}
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for i, line in enumerate(lines):
                for j, cell in enumerate(line):
                    style = book.add_format({"num_format": styles.get(type(cell), "General")})
                    sheet.write(top + i, left + j, cell, style)
    return path


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns).astype(object),
        lambda columns: pd.DataFrame(columns).astype({"k": "category"}).set_index("t"),
        lambda columns: pd.DataFrame(columns, columns["t"]).drop(columns="t"),
    ],
)
def test_frames_agree(make):
    assert rows(make(COLUMNS), time="t") == ROWS


@pytest.mark.parametrize("kind", ["csv", "parquet", "ipc", "excel"])
def test_files_agree_whatever_their_name(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(source, "BATCH_BYTES", 24)
    getattr(pl.DataFrame(COLUMNS), f"write_{kind}")(tmp_path / "a.xlsx")
    assert rows((tmp_path / "a.xlsx").rename(tmp_path / "[a]*"), time="t") == ROWS


@pytest.mark.parametrize("kind", ["parquet", "ipc", "excel"])
def test_a_truncated_file_is_refused(tmp_path, kind):
    getattr(pl.DataFrame(COLUMNS), f"write_{kind}")(path := tmp_path / "a.xlsx")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"Cannot read|is damaged"):
        rows(path)


def test_reading_leaves_a_frame_as_it_was():
    frames = [make({" y ": [1.0, -9.0, np.nan]}) for make in (pd.DataFrame, pl.DataFrame)]
    for frame in frames:
        assert rows(frame, missing=-9) == [(1,), (None,), (None,)]
        np.testing.assert_array_equal(frame[" y "].to_numpy(), [1, -9, np.nan])


def test_rarer_types():
    frame = pd.DataFrame(
        {
            0: pd.period_range("2024-01", periods=1, freq="M"),
            1: [Decimal("1.25")],
            2: pd.to_timedelta(["90s"]),
            3: pd.Categorical([7]),
            4: np.ones(1, np.float16),
        }
    )
    assert rows(frame, time=0) == [(date(2024, 1, 1), 1.25, 90, "7", 1)]


def test_a_time_zone_is_kept():
    moments = pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz="Europe/Paris")
    assert [t.hour for (t,) in rows(pd.DataFrame({"t": moments}), time="t")] == [1, 2, 2]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones((2, 2)), "not a ndarray"),
        (pd.DataFrame(), "is empty"),
        (pd.DataFrame({"y": []}), "is empty"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "2 columns named 'y'"),
        (pd.DataFrame({"y": [1, "oops"]}), "row 2, column 'y': 'oops' is not a number"),
        ({"y": [1.0, np.inf]}, "row 2, column 'y': the value is infinite"),
        ({"y": [[1], [2]]}, "column 'y': cells of type List"),
        ({"x": [1], "y": [1, 2, 3], "z": [1, 2]}, "cannot be read"),
    ],
)
def test_a_bad_frame_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        rows(table)


def test_an_untidy_sheet(tmp_path, capfd):
    data = [
        ["Readings"],
        [],
        ["Day", "Clock", None, "Y"],
        [datetime(2024, 1, 1), time(6), None, 0.1234567890123],
        [],
        [datetime(2024, 1, 1), time(18, 30), None, "n/a"],
        ["2024-01-02", time(0), None, " 2.5 "],
    ]
    path = workbook(tmp_path / "a.xlsx", 2, 1, notes=[["See"], ["next"]], data=data)
    table = read_table(path, ReadOptions(time=["day", "clock"], numeric="y"))
    batch = table.collect()
    assert batch.frame.rows() == [
        (datetime(2024, 1, 1, 6), 0.1234567890123),
        (datetime(2024, 1, 1, 18, 30), None),
        (datetime(2024, 1, 2), 2.5),
    ]
    assert batch.lines.tolist() == [6, 8, 9]
    assert "Read the sheet 'data'; sheet= chooses another." in table.notes
    assert not capfd.readouterr().err


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path / "a.xlsx", empty=[], north=[["y"], [1]], south=[["y"], [2]])
    assert rows(path) == [(1,)]
    assert rows(path, sheet="South") == rows(path, sheet=3) == [(2,)]
    with pytest.raises(InputError, match="Did you mean 'south'"):
        rows(path, sheet="sout")
    with pytest.raises(InputError, match="is empty"):
        rows(path, sheet="empty")


@pytest.mark.parametrize("stray", ["oops", datetime(2024, 1, 1)])
def test_a_stray_cell_in_a_sheet_is_refused_by_its_row(tmp_path, stray):
    path = workbook(tmp_path / "a.xlsx", data=[["x", "y"], *[[1, 2]] * 1200, [1, stray]])
    with pytest.raises(InputError, match=r"row 1202, column 'y': .* is not a number"):
        rows(path)


@pytest.mark.parametrize("batch_bytes", [100, source.BATCH_BYTES])
@pytest.mark.parametrize("name", ["a.svm", "a.txt"])
def test_svmlight_rows_come_back(tmp_path, monkeypatch, batch_bytes, name):
    monkeypatch.setattr(source, "BATCH_BYTES", batch_bytes)
    rng = np.random.default_rng(0)
    X = np.tril(rng.integers(-9, 9, (40, 30)) / 4 * (rng.random((40, 30)) < 0.2))
    X[0, 0], X[5], X[-1, -1], y = 1, 0, 1, np.arange(40) / 2
    dump_svmlight_file(X, y, str(tmp_path / name), comment="made for a test")
    table = read_table(tmp_path / name, ReadOptions(numeric="y"))
    batch, indices = table.collect(), table.decisions.indices
    assert sorted(indices) == np.flatnonzero(X.any(axis=0)).tolist()
    np.testing.assert_array_equal(batch.sparse.toarray(), X[:, indices])
    np.testing.assert_array_equal(batch.frame["y"], y)


@pytest.mark.parametrize("row", ["1 2:x", "1 2", "x 1:1", "1 3:1 2:1", "1 2:inf", "1 9999999999:1"])
def test_a_bad_svmlight_row_is_refused_by_its_line(tmp_path, row):
    (path := tmp_path / "a.svm").write_text("# note\n" + "1 1:2\n" * 7 + f"{row}\n1 1:2\n")
    with pytest.raises(InputError, match="line 9: not a valid svmlight row"):
        rows(path)


def test_a_large_svmlight_index_costs_nothing_and_keeps_its_column(tmp_path):
    (path := tmp_path / "a.svm").write_text("1 2000000000:3\n2 7:4\n")
    first = read_table(path)
    assert first.collect().sparse.toarray().tolist() == [[3, 0], [0, 4]]
    path.write_text("1 1:6 7:5\n")
    later = read_table(path, decisions=first.decisions)
    assert later.collect().sparse.toarray().tolist() == [[0, 5, 6]]
    assert later.decisions.indices == [2000000000, 7, 1]


@pytest.fixture(params=["frame", "arrow", "parquet", "feather"])
def saved(request, tmp_path):
    def save(frame):
        if request.param in ("frame", "arrow"):
            return frame if request.param == "frame" else pa.Table.from_pandas(frame)
        getattr(frame, f"to_{request.param}")(tmp_path / "a")
        return tmp_path / "a"

    return save


@pytest.mark.parametrize("index", [[7, 3], ["a", "b"], pd.MultiIndex.from_arrays([[1, 5], [3, 4]])])
def test_an_index_without_a_name_is_no_column(saved, index):
    assert rows(saved(pd.DataFrame({"y": [1, 2]}, index))) == [(1,), (2,)]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(2000, 2010, 5, name="t"), [2000, 2005]),
        (pd.period_range("2024Q1", periods=2, freq="Q"), [date(2024, 1, 1), date(2024, 4, 1)]),
        (pd.period_range("2024-01-03", periods=2, freq="W"), [date(2024, 1, d) for d in (1, 8)]),
        (pd.period_range("2024", periods=2, freq="h"), [datetime(2024, 1, 1, h) for h in (0, 1)]),
        (pd.to_timedelta(["1s", "1min"]), [1, 60]),
    ],
)
def test_an_index_can_be_the_time(saved, monkeypatch, index, expected):
    monkeypatch.setattr(source, "BATCH_BYTES", 1)
    frame = pd.DataFrame({"y": [1, 2]}, index)
    assert rows(saved(frame), time="t") == list(zip(expected, [1, 2], strict=True))


def test_pandas_types_are_read_alike_wherever_they_are_stored(saved):
    moments = pd.date_range("2024-01-01T00:00-03:30", periods=2, freq="h", unit="ns")
    frame = pd.DataFrame(
        {
            "t": moments,
            "seen": moments,
            "shop": np.array([4, 5], np.int16),
            "code": pd.Categorical([10, None]),
            "wait": pd.to_timedelta(["90s", None]),
            "flag": pd.array([True, None]),
        }
    )
    table = read_table(saved(frame), ReadOptions(time="t", text="shop"))
    batch = table.collect()
    assert batch.frame.drop("t").rows() == [("4", "10", 90, 1), ("5", None, None, None)]
    assert batch.frame["t"].dtype == pl.Datetime("ns", "UTC")
    assert batch.frame["t"].to_list() == list(moments)
    assert batch.offsets.tolist() == [-12600] * 2
    assert (table.key_types, table.dates) == ({"shop": pl.Int16}, ["seen"])


def test_intervals_and_sparse_columns():
    frame = pd.DataFrame({"k": pd.cut([1, 9, 2], 2), "x": pd.arrays.SparseArray([0, 0, 4])})
    (low, high, again), x = zip(*rows(frame), strict=True)
    assert (low == again != high, x) == (True, (0, 0, 4))


def test_a_series_is_a_table():
    days = [date(2024, 1, 1), date(2024, 1, 2)]
    assert rows(pd.Series([1, 2], days), time="t", numeric="y") == [(days[0], 1), (days[1], 2)]
    assert rows(pd.Series([1, 2], [1999, 2001]), time="index") == [(1999, 1), (2001, 2)]
    assert rows(pl.Series("y", [1, 2]), numeric="y") == [(1,), (2,)]


def test_a_folder_or_a_pattern_of_files_is_one_table(tmp_path):
    for shop, part in [("a", 2), ("a", 10), ("b", 1)]:
        (folder := tmp_path / f"shop={shop}").mkdir(exist_ok=True)
        pl.DataFrame({"y": [part]}).write_parquet(folder / f"part-{part}.parquet")
    for other in ("_SUCCESS", "README.md"):
        (tmp_path / other).touch()
    assert rows(tmp_path) == rows(tmp_path / "*" / "*.parquet") == [(2, "a"), (10, "a"), (1, "b")]
    pl.DataFrame({"y": [1], "z": [1]}).write_parquet(folder / "part-3.parquet")
    with pytest.raises(InputError, match=r"part-3.parquet has a column 'z'"):
        rows(tmp_path)
    (folder / "part-3.parquet").write_bytes(b"")
    with pytest.raises(InputError, match=r"part-3.parquet is damaged"):
        rows(tmp_path)


@pytest.mark.parametrize("batch_bytes", [1, source.BATCH_BYTES])
def test_json_records(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(source, "BATCH_BYTES", batch_bytes)
    records = ['{"y": 1, "t": "2024-01-01"}', '{"t": "2024-01-02", "k": "a", "y": 2.5}']
    for text in ("\n\n".join(records), f"[{','.join(records)}]"):
        (path := tmp_path / "a").write_text(text)
        assert rows(path, time="t") == [(date(2024, 1, 1), 1, None), (date(2024, 1, 2), 2.5, "a")]
    path.write_text("\n".join([*records, '{"y": oops}']))
    with pytest.raises(InputError, match="line 3: not a valid JSON row"):
        rows(path)


def test_error_cells_are_missing_and_hidden_sheets_are_read_only_on_request(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        old, new = book.add_worksheet("old"), book.add_worksheet("new")
        for sheet in (old, new):
            sheet.write_row(0, 0, ["t", "y"])
            days = [date(2024, 1, 1), date(2024, 1, 2)]
            sheet.write_column(1, 0, days, book.add_format({"num_format": "yyyy-mm-dd"}))
            sheet.write_column(1, 1, [0.1234567890123, 2])
        new.write_formula("B3", "=nosuch()", None, "#NAME?")
        new.activate()
        old.hide()
    assert rows(path, time="t") == [(days[0], 0.1234567890123), (days[1], None)]
    assert rows(path, time="t", sheet="old")[1] == (days[1], 2)


def test_a_masked_cell_is_missing():
    assert rows({"y": np.ma.masked_equal([1, -9], -9)}) == [(1,), (None,)]
