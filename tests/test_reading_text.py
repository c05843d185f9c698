"""Text files as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import tempfile
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from sparsestream.errors import InputError
from sparsestream.io import ReadOptions, delimited, read_table, source

CLEAN = "date,région,x,y\n2024-01-13,Süd,1.5,1200\n2024-01-14,Île,-2.25,7\n2024-01-15,Süd,,8.5\n"
ROWS = [
    (date(2024, 1, 13), "Süd", 1.5, 1200),
    (date(2024, 1, 14), "Île", -2.25, 7),
    (date(2024, 1, 15), "Süd", None, 8.5),
]
SEMICOLONS = CLEAN.replace(",", ";")
SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "aligned": " " + CLEAN.replace(",,", ",NA,").replace(",", "   ").replace("\n", " \n "),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "BOM before a quote": CLEAN.replace("date", '"date"').encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "titles": "Prices, daily\nSource: a meter\n\n" + CLEAN,
    "comments": "# one\n# two\n" * 20 + CLEAN,
    "titles over semicolons": "Prices, daily\nsep=;\n\n" + SEMICOLONS,
    "titles as wide as the table": "Prices,,,\nExported,today,by,me\n" + CLEAN,
    "blank rows": CLEAN.replace("7\n", "7\n\n  \n,,,\n") + "\n,,,\n",
    "padding": CLEAN.replace(",", " ,  "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators in rows only": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "all quoted": '"' + CLEAN[:-1].replace(",", '","').replace("\n", '"\n"') + '"\n',
    "capitals": CLEAN.replace("date", "DATE").replace("y", "Y "),
    "units": CLEAN.replace("y\n", "y\n,,kg,EUR\n"),
    "one unit": CLEAN.replace("y\n", "y\n,,,EUR\n"),
    "one unit among dashes": CLEAN.replace("y\n", "y\n,,-,$\n"),
    "codes under the header": CLEAN.replace("y\n", "y\nTransform:,1,5,5\n"),
    "row labels": "," + CLEAN[:-1].replace("\n", "\n0,"),
    "row labels without a name": CLEAN.replace("\n2024-01-1", "\n#2024-01-1")
    .replace("#", "{},")
    .format(1, 2, 3),
    "the time named below": CLEAN.replace("date", "Price").replace(
        "y\n", "y\nTicker,A,A,A\ndate,,,\n"
    ),
    "the time named above": "date,,Readings,\n" + CLEAN.removeprefix("date"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
}


@pytest.fixture
def opened(tmp_path):
    def open_table(content, name="a.csv", decisions=None, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options), decisions)

    return open_table


@pytest.mark.parametrize("batch_bytes", [1, source.BATCH_BYTES])
@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_every_way_of_saving_gives_the_same_rows(opened, monkeypatch, content, batch_bytes):
    monkeypatch.setattr(source, "BATCH_BYTES", batch_bytes)
    assert opened(content, time="date", numeric="y").collect().frame.rows() == ROWS


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(cell, None) for cell in ("NA", "n/a", ".", "#DIV/0!", "NaN", "null", "-", " ", "?")],
        *[(cell, -3.5) for cell in ("(3.5)", "3.5-", "\N{MINUS SIGN}3.5", "-$3.50", "-35E-1")],
        ("12.5%", 0.125),
        ("1'234.5", 1234.5),
        ("1\xa0234 €", 1234),
        ("+.5", 0.5),
        ("TRUE", 1),
        ("false", 0),
    ],
)
@pytest.mark.parametrize("row", [0, 1])
def test_spellings_of_a_number(opened, cell, value, row):
    lines, expected = ["0.25,1"], [0.25]
    lines.insert(row, f"{cell},2")
    expected.insert(row, value)
    assert opened("\n".join(["x,y", *lines])).collect().frame["x"].to_list() == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("x,y\n", {}, "is empty"),
        ("x,y\n\n,\n", {}, "is empty"),
        ("1,2\n3,4\n", {}, "line 1: found numbers, not a header"),
        ("x,y\n1,2\n3\n4,5\n", {}, "line 3: the row has 1 cell.*drop_lines=3"),
        ("x,y\n1,2\n\n3,4,5\n", {}, "line 4: the row has 3 cell"),
        ("x,y\n1,2,3\n4,5\n6,7\n", {}, "line 2: the row has 3 cell"),
        ("x;y\n1;2\n3;4;5\n6;7\n", {"numeric": "y"}, "separator="),
        ("y\n1,5\n2,5\n", {"numeric": "y"}, "line 2: .*separator="),
        ("x,y\n1,2\n3,4\nSource: a meter\n", {}, "line 4: .*drop_lines=4"),
        ("k,y\na,2\nb,4\nTotal,6\n", {}, "line 4, column 'k': 'Total' marks a summary"),
        ('x,y\n1,2\n"3,4\n5,6\n', {}, "line 3: a quote is not closed"),
        ("x,y\n1,2\n\n3,oops\n", {}, "line 4, column 'y': 'oops' is not a number.*missing="),
        ('k,y\n"a\nb",2\nc,12abc\n', {}, "line 4, column 'y': '12abc' is not a number"),
        ("x,y\n1,2\n3,4e\n", {}, "'4e' is not a number"),
        ("x,y\n1,2\n3,4 5\n", {}, "'4 5' is not a number"),
        ("x,y\noops,2\n3,4\n5,6\n", {}, "line 2, column 'x': the column looks numeric"),
        ("x,y\n1 kg,2\n3 kg,4\n", {}, "column 'x': the column looks numeric"),
        ("x,y\n<0.5,2\n3,4\n", {}, "column 'x': the column looks numeric"),
        ("x,y\n1,a\n2,b\n", {"numeric": "y"}, "line 2, column 'y': 'a' is not a number"),
        ("x,y\n1,2\n-inf,4\n", {}, "line 3, column 'x': the value is infinite"),
        ("x,y\n1,2\n3,1e999\n", {}, "line 3, column 'y': the value is infinite"),
        ("x;y\n1.234;2\n5.678;3\n", {}, "line 2, column 'x': '1.234' may be .*decimal="),
        ("x\ty\n1,234\t2\n5,678\t3\n", {}, "'1,234' may be .*decimal="),
        ("x;y\n1,5;2,5\n1.5;3\n", {}, "line 3, column 'x': '1.5' does not have the table's"),
        ("t,y\n2024-01-01,2,5\n2024-01-02,3,5\n", {"time": "t"}, "line 2: the row has 3 cell"),
        ("k,y\na,2,5\nb,3,5\n", {}, "line 2: the row has 3 cell"),
        ("zip,y\n10001,2\n02134,3\n", {}, "line 3.*'02134' is a code.*categorical='zip'"),
        ("x,x\n1,2\n", {}, "2 columns named 'x'"),
        ("x,price\n1,2\n", {"numeric": "prise"}, "no column 'prise'. Did you mean 'price'"),
        ("ab,AB\n1,2\n", {"numeric": "Ab"}, "could be column 'ab' or 'AB'"),
        ("x,y\n1,2\n", {"numeric": "x", "time": "x"}, "cannot be both"),
        ("x,цена\n1,2\n".encode("cp1251"), {"numeric": "цена"}, "encoding="),
        ("x,y\n1,2\n".encode("utf-16-le"), {}, "encoding="),
        ("x,y\n1,2\n".encode("utf-16-le"), {"encoding": "utf-16"}, "encoding="),
        ("x,y\na,2\né,3\n".encode("cp1252"), {"encoding": "utf-8"}, "line 3: the text is not"),
        (bytes(range(256)) * 9, {}, "is not a"),
        ("x" + ",x" * 100_000 + "\n1\n", {}, "100,001 columns, and the limit is 100,000"),
        ("x,y\n1,2\n", {"skip_rows": 5}, "is empty"),
        ("x,y\n1,2\n", {"skip_rows": -1}, "skip_rows= must be"),
        ("x,y\n1,2\n", {"drop_lines": "last"}, "drop_lines= must be"),
        ("x,y\n1,2\n", {"separator": ";;"}, "separator= must be"),
        ("x,y\n1,2\n", {"decimal": "x"}, "decimal= must be"),
        ("x,y\n1,2\n", {"encoding": "klingon"}, "must be a known encoding"),
        ("x,y\n1,2\n", {"encoding": "hex"}, "must be a known encoding"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_file_gets_its_cause_and_place(opened, content, options, message):
    with pytest.raises(InputError, match=message):
        opened(content, **options).collect()


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("x;y\n-200,0;2,5\n1;-200\n", {"missing": -200}, [(None, 2.5), (1, None)]),
        ("x,y\noops,2\n3,inf\n", {"missing": ["OOPS", "inf"]}, [(None, 2), (3, None)]),
        ("x;y\n1.234;2\n", {"decimal": ","}, [(1234, 2)]),
        ("x;y\n1.234;2\n", {"decimal": "."}, [(1.234, 2)]),
        ("a,b\nx,y\n1,2\n", {"skip_rows": 1}, [(1, 2)]),
        ("x,y\n1,2\n3\n4,5\n\nAnnual\n6,7\n", {"drop_lines": [3, "6-"]}, [(1, 2), (4, 5)]),
        ("x,y\n007,2\nA1,3\n", {"categorical": "x"}, [("007", 2), ("A1", 3)]),
        ("x,y\nNA,2\n01,3\n", {"text": "x"}, [("NA", 2), ("01", 3)]),
        ("x,y\n1,2\noops,3\n", {"ignore": "X"}, [(2,), (3,)]),
        ("x   y\n 1  2\n10 20\n", {"separator": " "}, [(1, 2), (10, 20)]),
        ("y\n1,5\n2\n", {"separator": ";"}, [(1.5,), (2,)]),
        ("x,y\nя,2\n".encode("cp1251"), {"encoding": "cp1251"}, [("я", 2)]),
        ("x,y,z\n1,2\n3,4\n", {}, [(1, 2, None), (3, 4, None)]),
        ("x\ty\nFord\t1\t2\nFiat\t3\t4\n", {"separator": "tab"}, [(1, 2), (3, 4)]),
        ("t,y\n2024-01-01,2.5,ok\n", {"time": "t"}, [(date(2024, 1, 1), 2.5, "ok")]),
        ("p,p\na,b\n1,2\n3,4\n", {"ignore": "p a"}, [(2,), (4,)]),
        ("x,y\n0100,02\n2000,03\n", {"numeric": "y"}, [("0100", 2), ("2000", 3)]),
        ("x,y\n12,0\n01,0.5\n", {}, [(12, 0), (1, 0.5)]),
        ("y\n1 200\n2 400\n", {}, [(1200,), (2400,)]),
        ("net sales\n12\n24\n", {}, [(12,), (24,)]),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n"3" 9 0\n', {}, [(5, 6), (7, 8), (9, 0)]),
        ("y\n1.5\n2\n", {}, [(1.5,), (2,)]),
        ("900,902,y\n1,2,3\n", {"numeric": "y"}, [(1, 2, 3)]),
        ("x,y\n1st,2\n2nd,3\n", {}, [("1st", 2), ("2nd", 3)]),
        ("x,y\n18-24,2\n65+,3\n", {}, [("18-24", 2), ("65+", 3)]),
        ("x,y\n5\" pipe,2\nit's; ok,3\n", {"text": "x"}, [('5" pipe', 2), ("it's; ok", 3)]),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_options_and_odd_but_clear_files(opened, content, options, rows):
    assert opened(content, **options).collect().frame.rows() == rows


def test_notes_tell_what_was_done(opened):
    content = "Title\nday;é;y\nunit;kg;m\n1.1.2024;-9;2,5\n\n2.1.2024;n/a;3\n"
    table = opened(content.encode("cp1252"), missing=-9)
    assert table.collect().lines.tolist() == [4, 6]
    assert table.left_out == {"day": "it holds dates or times"}
    assert table.notes == [
        "The header is line 2; what is above it was skipped.",
        "Skipped line 3 ('unit'): it describes the columns and is not data.",
        "Read the text as cp1252; if letters look wrong, give encoding=.",
        "Read the comma as the decimal mark.",
        "Read '-9' as missing in 1 cell.",
        "Read 'n/a' as missing in 1 cell.",
        "Skipped 1 blank line.",
    ]


def test_a_late_fraction_and_a_late_first_value_are_kept(opened, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 4000)
    frame = opened("x,k,d,y\n" + "1,,,2\n" * 3000 + "1.5,a,2024-01-01,2\n").collect().frame
    assert frame[-2:].rows() == [(1, None, 2), (1.5, "a", 2)]


def test_a_letter_past_the_sample_is_refused_by_its_line(opened, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 100)
    with pytest.raises(InputError, match=r"line 502: .*encoding='cp1252'"):
        opened(("k,y\n" + "a,1\n" * 500 + "é,2\n").encode("cp1252")).collect()


def test_a_later_file_of_one_row_is_read_as_the_first_was(opened):
    first = opened("t;k;Y\n13/01/2024;a;1,5\n", time="t")
    first.collect()
    later = opened("T;K;y\n01/02/2024;7;1.234\n", decisions=first.decisions, time="t")
    assert later.collect().frame.to_dicts() == [{"T": date(2024, 2, 1), "k": "7", "Y": 1234}]


@pytest.mark.parametrize("batch_bytes", [300, 5000, source.BATCH_BYTES])
def test_values_equal_those_of_pandas_whatever_the_batches(opened, monkeypatch, batch_bytes):
    monkeypatch.setattr(source, "BATCH_BYTES", batch_bytes)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 5)) * 10.0 ** rng.integers(-12, 12, (200, 5))
    values[rng.random(values.shape) < 0.02] = np.nan
    for saved in ({}, {"sep": ";", "decimal": ",", "na_rep": "NA"}):
        content = pd.DataFrame(values, columns=list("abcde")).to_csv(index=False, **saved)
        batches = list(opened(content))
        assert (len(batches) > 1) == (batch_bytes < len(content))
        assert batches[-1].progress == 1
        np.testing.assert_array_equal(np.vstack([b.frame.to_numpy() for b in batches]), values)
        assert np.concatenate([b.lines for b in batches]).tolist() == list(range(2, 202))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.text('ab,;"\n\t é', max_size=5), st.floats(-1e9, 1e9)), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([1, 30, 1000]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator, batch_bytes):
    rows = [(f"k{text}k", number) for text, number in rows]
    path = tmp_path_factory.mktemp("written") / "a.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("k", "y"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BATCH_BYTES", batch_bytes)
        table = read_table(path, ReadOptions(separator=separator, decimal="."))
        assert table.collect().frame.rows() == rows


def zipped(content, names=("a.csv",)):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)],
)
def test_compressed_files(opened, suffix, compress):
    packed = compress(CLEAN.encode())
    assert opened(packed, f"a.csv.{suffix}", time="date").collect().frame.rows() == ROWS
    with pytest.raises(InputError, match="Cannot read"):
        opened(packed[:-20], f"a.csv.{suffix}")


def test_an_archive_of_several_files_is_refused(opened):
    with pytest.raises(InputError, match="holds 2 files"):
        opened(zipped(CLEAN, ["a.csv", "b.csv"]), "a.zip")


def test_standard_input_can_be_read_twice_and_leaves_no_copy(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("cp1252"))))
    table = read_table("-", ReadOptions(time="date"))
    assert_frame_equal(table.collect().frame, table.collect().frame)
    assert table.collect().frame.rows() == ROWS
    del table
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file(tmp_path, name):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / name)


def test_codes_stay_codes_in_a_later_file(opened):
    first = opened("k,y\n007,1\n")
    first.collect()
    later = opened(
        "k,y\n" + "".join(f"{k},1\n" for k in range(100, 150)), decisions=first.decisions
    )
    assert later.collect().frame["k"].to_list() == [str(k) for k in range(100, 150)]


def test_a_row_may_fill_the_columns_that_the_first_rows_lack(opened):
    frame = opened("x,y,z\n" + "1,2\n" * 300 + "3,4,5\n").collect().frame
    assert frame[-2:].rows() == [(1, 2, None), (3, 4, 5)]


def test_the_advice_for_years_as_columns_works(opened):
    content = "land,2000,2001,2002\nA,1,2,3\nB,4,5,6\n"
    with pytest.raises(InputError, match="'2000' to '2002' are times") as caught:
        opened(content, time="year", numeric="gdp")
    advice = str(caught.value).partition("pandas: ")[2].rstrip(".")
    turned = eval(advice, {"table": pd.read_csv(io.StringIO(content))})
    rows = read_table(turned, ReadOptions(time="time", numeric="value")).collect().frame.rows()
    assert rows[:3] == [(2000, "A", 1), (2000, "B", 4), (2001, "A", 2)]
