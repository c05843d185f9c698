import csv
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import sparsestream as ss
from sparsestream.errors import InputError
from sparsestream.io import read_table
from sparsestream.io.writing import atomic_write, check_distinct, table_writer, write_table


def test_an_error_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")

    def fill_the_disk():
        with atomic_write(path) as file:
            file.write(b"new")
            raise OSError(28, "No space left on device")

    with pytest.raises(InputError, match="No space left"):
        fill_the_disk()
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_and_links_are_kept(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.write_bytes(b"old")
    path.chmod(0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert link.is_symlink()


@pytest.mark.parametrize(
    ("name", "cause"), [("no/out.csv", "No such file"), ("out.xlsx", "must end in")]
)
def test_a_bad_path_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / name)


@pytest.mark.parametrize("name", ["out.csv", "out[1].parquet"])
def test_batches_add_up_to_the_frame(tmp_path, name):
    times = [datetime(2024, 1, 1, hour) for hour in range(12)]
    frame = pl.DataFrame({"t": times, "g": list("ab") * 6, "x": [-1 / 3, None] * 6})
    with table_writer(tmp_path / name) as write:
        for batch in frame.iter_slices(1):
            write(batch)
    data = (tmp_path / name).read_bytes()
    read = pl.read_csv(data, try_parse_dates=True) if "csv" in name else pl.read_parquet(data)
    assert read.equals(frame)
    assert len(list(tmp_path.iterdir())) == 1


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    frame = pl.DataFrame({"=name": ["=1+1", "@a", "-5", "-a", "a,b"], "x": [-1.0] * 5})
    write_table(frame, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "'@a", "-5", "'-a", "a,b"]
    assert rows[1][1] == "-1.0"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (1, 1.5, ["1.0", "1.5"]),
        (date(2024, 1, 1), datetime(2024, 1, 1, 6), ["2024-01-01 00:00:00", "2024-01-01 06:00:00"]),
        (
            datetime(2024, 10, 27, 2, tzinfo=ZoneInfo("Europe/Paris")),
            datetime(2024, 10, 27, 1, tzinfo=UTC),
            ["2024-10-27 02:00:00+02:00", "2024-10-27 02:00:00+01:00"],
        ),
    ],
)
def test_batches_of_differing_types_make_one_file(tmp_path, name, first, second, expected):
    with table_writer(tmp_path / name) as write:
        for time in (first, second):
            column = pl.Series("t", [time])
            zone = getattr(time, "tzinfo", None)
            write((column.dt.convert_time_zone(str(zone)) if zone else column).to_frame())
    if name == "out.parquet":
        write_table(pl.read_parquet(tmp_path / name), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == ["t", *expected]


def test_the_home_folder_can_be_a_tilde(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write_table(pl.DataFrame({"y": [1.0]}), "~/a.parquet")
    assert read_table("~/*.parquet").paths == [tmp_path / "a.parquet"]


def test_only_a_state_replaces_a_state(tmp_path):
    ss.save(ss.SequentialRidge(), learner := tmp_path / "learner.csv")
    with closing(sqlite3.connect(job := tmp_path / "job")) as database:
        database.execute("create table t (x)")
    for path in (learner, job):
        before = path.read_bytes()
        with pytest.raises(InputError, match="is a state file"):
            write_table(pl.DataFrame({"a": [1]}), path)
        with pytest.raises(InputError, match="is a state file"), atomic_write(path) as file:
            file.write(b"<html>")
        assert path.read_bytes() == before
    with pytest.raises(InputError, match="is a state file"):
        ss.save(ss.SequentialRidge(), job)
    ss.save(ss.OnlineLasso(), learner)
    assert isinstance(ss.load(learner), ss.OnlineLasso)


def test_an_output_cannot_be_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    Path("parts/a.parquet").touch()
    Path("hard").hardlink_to("parts/a.parquet")
    for table, output in [
        ("new.csv", "parts/../new.csv"),
        ("parts/a.parquet", "hard"),
        ("parts", "hard"),
        ("parts", "parts/b.parquet"),
        ("parts/*.parquet", "parts/b.parquet"),
        ("**/*.parquet", "b.parquet"),
    ]:
        with pytest.raises(InputError, match=r"cannot be (both|among)"):
            check_distinct(input=table, predictions=output)
    check_distinct(input="*.parquet", predictions="b.csv", state="parts/b.parquet", report=None)
