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

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a plain number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+\-]?[0-9]+(\.[0-9]+)?$"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` only if the block ends without an error.

    An existing file keeps its permissions, and a symbolic link keeps pointing at the file.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as device:  # A pipe or a device must not be replaced.
                yield device
            return
        target = Path(path).resolve()
        temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
        try:
            with temporary.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        _sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on the systems that can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def table_writer(path: str | os.PathLike[str]) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends a batch to a CSV or Parquet file, chosen by extension.

    The file appears when the block ends. Memory holds one batch at a time.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in ("", ".csv", ".tsv", ".parquet", ".pq"):
        raise InputError(f"Cannot write {path}: the name must end in .csv, .tsv or .parquet.")
    with atomic_write(path) as file:
        if suffix in (".parquet", ".pq"):
            with _parquet_writer(file, Path(path).resolve().parent) as write:
                yield write
        else:
            yield _csv_writer(file, "\t" if suffix == ".tsv" else ",")


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a whole frame as CSV or Parquet, chosen by extension."""
    with table_writer(path) as write:
        write(frame)


@contextmanager
def _parquet_writer(file: BinaryIO, folder: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    # Polars cannot append to a Parquet file, so batches wait on disk and are joined in a stream.
    with TemporaryDirectory(prefix=".batches-", dir=folder) as waiting:
        parts: list[Path] = []

        def write(batch: pl.DataFrame) -> None:
            parts.append(Path(waiting, f"{len(parts)}.parquet"))
            with _as_os_error():
                batch.write_parquet(parts[-1], compression="lz4")

        yield write
        with _as_os_error():
            (pl.scan_parquet(parts, glob=False) if parts else pl.LazyFrame()).sink_parquet(file)


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Polars reports a full disk under Parquet as an error of its own."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        raise OSError(str(error)) from error


def _csv_writer(file: BinaryIO, separator: str) -> Callable[[pl.DataFrame], None]:
    started = False

    def write(batch: pl.DataFrame) -> None:
        nonlocal started
        if not started:
            header = pl.DataFrame({"name": batch.columns}).select(_as_text(pl.col("name")))
            file.write(
                header.transpose().write_csv(include_header=False, separator=separator).encode()
            )
            started = True
        text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
        rows = batch.with_columns(_as_text(text).name.keep()).write_csv(
            include_header=False, separator=separator, datetime_format="%Y-%m-%d %H:%M:%S%.f"
        )
        file.write(rows.encode())

    return write


def _as_text(cells: pl.Expr) -> pl.Expr:
    """Put an apostrophe before what a spreadsheet would run."""
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_PLAIN_NUMBER)
    return pl.when(runs).then(cells.str.replace("^", "'")).otherwise(cells)
