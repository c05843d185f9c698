import csv
from datetime import datetime

import polars as pl
import pytest

from sparsestream.errors import InputError
from sparsestream.io.writing import atomic_write, table_writer, write_table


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
