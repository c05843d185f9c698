"""Open a path or standard input as the source that its content calls for."""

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
from tempfile import mkstemp
from typing import IO, Any

import polars as pl

from sparsestream.errors import InputError
from sparsestream.io.options import Decisions, ReadOptions
from sparsestream.io.source import Source

_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pl.exceptions.ComputeError)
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


def file_source(given: str, options: ReadOptions, decisions: Decisions) -> Source:
    name = "Standard input" if given == "-" else given
    path = Path(given).expanduser()
    with reading(name):
        if given != "-" and path.is_file() and path.suffix.lower() not in _DECOMPRESS:
            return _by_content(path, path, name, options, decisions)
        # A stream is copied to disk, because a table may be read more than once.
        descriptor, copy = mkstemp(prefix="sparsestream-")
        try:
            opener = _DECOMPRESS.get(path.suffix.lower(), open)
            with (
                os.fdopen(descriptor, "wb") as file,
                nullcontext(sys.stdin.buffer) if given == "-" else opener(path, "rb") as stream,
            ):
                shutil.copyfileobj(stream, file)
            source = _by_content(Path(copy), path, name, options, decisions)
        except BaseException:
            Path(copy).unlink()
            raise
        weakref.finalize(source, Path(copy).unlink, missing_ok=True)
        return source


def _by_content(
    path: Path, original: Path, name: str, options: ReadOptions, decisions: Decisions
) -> Source:
    # Each reader is imported only for its own files.
    with path.open("rb") as file:
        start = file.read(1 << 12)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from sparsestream.io.excel import excel_source

        return excel_source(path, name, options)
    if start.startswith((b"PAR1\x15", b"ARROW1\0")) or original.suffix.lower() == ".parquet":
        from sparsestream.io.frames import columnar_source

        return columnar_source(path, name, is_parquet=not start.startswith(b"ARROW1"))
    if _SVMLIGHT_SUFFIXES.intersection(map(str.lower, original.suffixes)) or _is_svmlight(start):
        from sparsestream.io.svmlight import svmlight_source

        return svmlight_source(path, name, options)
    from sparsestream.io.delimited import delimited_source

    return delimited_source(path, name, options, decisions)
