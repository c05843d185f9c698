"""Open a frame, a path or standard input as the source that its content calls for."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import sys
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from sparsestream.errors import InputError
from sparsestream.io.options import Decisions, ReadOptions
from sparsestream.io.paths import full_path, is_many, members, root_of
from sparsestream.io.records import json_source, svmlight_source
from sparsestream.io.source import FRAME, Source, sliced

_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pl.exceptions.ComputeError)
_COLUMNAR = b"PAR1\x15", b"ARROW1\0"
_is_json = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"').match
_SVMLIGHT_SUFFIXES = {".svm", ".svmlight", ".libsvm"}
_is_svmlight = re.compile(
    rb"(#.*\n|\s)*[-+]?[\d.][-+\d.eE]*( +(qid|\d+):[-+\d.eE]+)+ *([#\r\n]|[\d:]*$)"
).match


def _only_member(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files. Unpack it, and give one.")
        try:
            return archive.open(members[0])
        except RuntimeError as error:  # A password, or a compression that Python lacks.
            raise InputError(f"{path} cannot be unpacked here. Unpack it first.") from error


_DECOMPRESS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a file that is absent, forbidden or damaged as the user's mistake."""
    try:
        yield
    except (OSError, *_DAMAGED) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name}: {cause}.") from error


class Input:
    """What a user gave as a table. It can be opened again, under other options."""

    def __init__(self, given: Any) -> None:
        self._given = given
        self.paths: list[Path] = []
        if not isinstance(given, str | os.PathLike):
            return
        is_piped = given == "-"
        self._name = "Standard input" if is_piped else os.fspath(given)
        self._path = self._content = path = full_path(given)
        if not given:
            raise InputError("The table's path is empty.")
        with reading(self._name):
            self._is_many = not is_piped and is_many(path)
            self.paths = [] if is_piped else _columnar_members(path) if self._is_many else [path]
            unpack = _DECOMPRESS.get(path.suffix.lower())
            if self._is_many or (not is_piped and path.is_file() and not unpack):
                return
            # A stream is copied to disk, because a table may be read more than once.
            opened = nullcontext(sys.stdin.buffer) if is_piped else (unpack or open)(path, "rb")
            with opened as stream, NamedTemporaryFile(prefix="sparsestream-", delete=False) as copy:
                self._content = Path(copy.name)
                weakref.finalize(self, self._content.unlink, missing_ok=True)
                shutil.copyfileobj(stream, copy)

    def open(self, options: ReadOptions, decisions: Decisions) -> Source:
        # Each reader is imported only for its own tables.
        if not isinstance(self._given, str | os.PathLike):
            return _frame_source(self._given, options)
        with reading(self._name):
            if self._is_many:
                from sparsestream.io.frames import columnar_source

                return columnar_source(self.paths, root_of(self._path), self._name, options)
            return _by_content(self._content, self._path, self._name, options, decisions)


def _frame_source(table: Any, options: ReadOptions) -> Source:
    if is_pandas_series(table) or isinstance(table, pl.Series):
        unnamed = table.name is None or table.name == ""
        table = table.to_frame([*options.numeric, "value"][0] if unnamed else table.name)
    try:
        if isinstance(table, dict):
            columns = {str(k): v.tolist() if np.ma.isMA(v) else v for k, v in table.items()}
            table = pl.DataFrame(columns, strict=False)
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return sliced(table if isinstance(table, pl.DataFrame) else table.collect())
        if hasattr(table, "__arrow_c_stream__") or is_pandas_dataframe(table):
            from sparsestream.io.frames import arrow_source, pandas_source

            return (pandas_source if is_pandas_dataframe(table) else arrow_source)(table, options)
    except InputError:
        raise
    except (pl.exceptions.PolarsError, TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"{FRAME} cannot be read: {str(error).splitlines()[0]}") from error
    kind = type(table).__name__
    raise InputError(f"A table is a path or a pandas, Polars or Arrow frame, not a {kind}.")


def _columnar_members(path: Path) -> list[Path]:
    """A README among them is passed over, but a part that is damaged is not."""
    files = members(path)
    suffixes = {file.suffix for file in files if _start(file).startswith(_COLUMNAR)}
    if not suffixes:
        raise OSError("a folder or a pattern must hold Parquet or Feather files")
    return [file for file in files if file.suffix in suffixes]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 12)


def _by_content(
    path: Path, original: Path, name: str, options: ReadOptions, decisions: Decisions
) -> Source:
    start = _start(path)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from sparsestream.io.excel import excel_source

        return excel_source(path, name, options)
    if start.startswith(_COLUMNAR) or original.suffix.lower() == ".parquet":
        from sparsestream.io.frames import columnar_source

        return columnar_source([path], path.parent, name, options)
    if match := _is_json(start):
        return json_source(path, name, is_array=bool(match[2]))
    if _SVMLIGHT_SUFFIXES.intersection(map(str.lower, original.suffixes)) or _is_svmlight(start):
        return svmlight_source(path, name, options, decisions)
    from sparsestream.io.delimited import delimited_source

    return delimited_source(path, name, options, decisions)
