"""Write files so that a reader finds the old content or the new, never a part."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from sparsestream.errors import InputError
from sparsestream.io.paths import FilePath, full_path
from sparsestream.io.paths import check_distinct as check_distinct

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a plain number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+\-]?[0-9]+(\.[0-9]+)?$"
_MOMENT = "%Y-%m-%d %H:%M:%S%.f"
_JOB, _LEARNER = b"SQLite format 3\0", b"\x89sparsestream\r\n\n"  # How state files start.


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` only if the block ends without an error.

    An existing file keeps its permissions, and a symbolic link keeps pointing at the file. Only
    a state replaces a state, and only a job replaces a job.
    """
    try:
        if _is_device(full_path(path)):
            with full_path(path).open("wb") as device:
                yield device
            return
        target = full_path(path).resolve()
        temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
        try:
            with temporary.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            _protect_state(target, _start(temporary))
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        _sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _is_device(path: Path) -> bool:
    """A pipe or a device is written to, and not replaced."""
    return path.exists() and not path.is_file()


def _start(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_JOB))
    return b""


def _protect_state(path: Path, new_start: bytes = b"") -> None:
    if (old_start := _start(path)) in (_JOB, _LEARNER) and new_start not in (_JOB, old_start):
        raise InputError(f"Cannot write {path}: it is a state file. Choose another name.")


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on the systems that can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def table_writer(path: FilePath) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends a batch to a CSV or Parquet file, chosen by extension.

    The file appears when the block ends. Until then batches wait on disk, so that memory holds
    one at a time, and each column can take the type that suits them all.
    """
    target, suffix = full_path(path), Path(path).suffix.lower()
    _protect_state(target)
    if suffix not in ("", ".csv", ".tsv", ".parquet", ".pq"):
        raise InputError(f"Cannot write {path}: the name must end in .csv, .tsv or .parquet.")
    folder = None if _is_device(target) else target.resolve().parent
    with atomic_write(path) as file, TemporaryDirectory(prefix=".batches-", dir=folder) as waiting:
        parts: list[Path] = []
        shapes: list[pl.DataFrame] = []
        zones: dict[str, str] = {}  # Each column's first.

        def write(batch: pl.DataFrame) -> None:
            batch = batch.with_columns(
                batch[name].dt.convert_time_zone(zones.setdefault(name, zone))
                for name, kind in batch.schema.items()
                if (zone := getattr(kind, "time_zone", None))
            )
            parts.append(Path(waiting, str(len(parts))))
            shapes.append(batch.clear())
            with _as_os_error():
                batch.write_ipc(parts[-1], compression="lz4")

        yield write
        shape = pl.concat(shapes or [pl.DataFrame()], how="diagonal_relaxed").lazy()
        batches = [
            pl.concat([shape, pl.scan_ipc(part, glob=False)], how="diagonal_relaxed")
            for part in parts
        ]
        with _as_os_error():
            if suffix in (".parquet", ".pq"):
                pl.concat([shape, *batches], parallel=False).sink_parquet(file)
            elif batches:
                _write_csv(batches, file, "\t" if suffix == ".tsv" else ",")


def write_table(frame: pl.DataFrame, path: FilePath) -> None:
    """Write a whole frame as CSV or Parquet, chosen by extension."""
    with table_writer(path) as write:
        write(frame)


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Polars reports a full disk under Parquet as an error of its own."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        raise OSError(str(error)) from error


def _write_csv(batches: list[pl.LazyFrame], file: BinaryIO, separator: str) -> None:
    header = pl.DataFrame({"name": batches[0].collect_schema().names()})
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    zoned = pl.selectors.datetime(time_zone="*").dt.to_string(_MOMENT + "%:z")
    for batch in [header.transpose().lazy(), *batches]:
        rows = batch.with_columns(_as_text(text).name.keep()).with_columns(zoned).collect()
        lines = rows.write_csv(include_header=False, separator=separator, datetime_format=_MOMENT)
        file.write(lines.encode())


def _as_text(cells: pl.Expr) -> pl.Expr:
    """Put an apostrophe before what a spreadsheet would run."""
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_PLAIN_NUMBER)
    return pl.when(runs).then(cells.str.replace("^", "'")).otherwise(cells)
