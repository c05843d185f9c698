"""State files: a checked preamble, a JSON header and raw arrays. See ``docs/state-format.md``."""

from __future__ import annotations

import json
import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sparsestream.errors import InputError
from sparsestream.io.writing import atomic_write
from sparsestream.state import state_tree

FORMAT_VERSION = 1
_MAGIC = b"\x89sparsestream\r\n\n"
# The magic, the version, then the size and the checksum of the header and of the arrays.
_PREAMBLE = struct.Struct("<16sIQIQI")
_CHECKSUM = struct.Struct("<I")
_HEADER_START = _PREAMBLE.size + _CHECKSUM.size


def save(obj: object, path: str | os.PathLike[str]) -> None:
    """Write a learner, or a table job, to one file from which `load` resumes it exactly.

    Whatever stops the write, ``path`` holds the old file or the new one. Lists, tuples and dicts
    of learners, arrays and plain values can be saved too; functions and other classes cannot.
    """
    description, arrays = state_tree.flatten(obj)
    header = json.dumps(description, separators=(",", ":"), allow_nan=False).encode()
    chunks = [_bytes_of(array) for array in arrays]
    sizes_and_sums = len(header), zlib.crc32(header), sum(map(len, chunks)), _checksum(chunks)
    preamble = _PREAMBLE.pack(_MAGIC, FORMAT_VERSION, *sizes_and_sums)
    with atomic_write(path) as file:
        file.writelines([preamble, _CHECKSUM.pack(zlib.crc32(preamble)), header, *chunks])


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code comes from the file, and the file is never changed.

    Raises
    ------
    InputError
        If the file is unreadable, truncated, corrupted, foreign or newer; the message says which.
    """
    try:
        with Path(path).open("rb") as file:
            return _read(file)
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except InputError as error:
        problem = str(error)
    except state_tree.UnknownClassError as error:
        problem = f"was written by another version of sparsestream: it holds {error}, unknown here"
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        problem = f"is corrupted: its header is not valid ({error!r})"
    raise InputError(f"{path} {problem}.")


def _read(file: BinaryIO) -> Any:
    header_size, header_sum, arrays_size, arrays_sum = _read_preamble(file)
    size, expected = os.fstat(file.fileno()).st_size, _HEADER_START + header_size + arrays_size
    if size < expected:
        raise InputError(f"is truncated: it has {size:,} of its {expected:,} bytes")
    if size > expected:
        raise InputError(f"is corrupted: it has {size:,} bytes where {expected:,} were written")
    header = file.read(header_size)
    if zlib.crc32(header) != header_sum:
        raise InputError("is corrupted: its header does not match its checksum")
    description = json.loads(header)
    arrays = [state_tree.blank(layout) for layout in description["arrays"]]
    chunks = [_bytes_of(array) for array in arrays]
    if sum(map(file.readinto, chunks)) != arrays_size or _checksum(chunks) != arrays_sum:  # type: ignore[attr-defined]
        raise InputError("is corrupted: its arrays do not match their checksum")
    return state_tree.rebuild(description, arrays)


def _read_preamble(file: BinaryIO) -> list[int]:
    start = file.read(_HEADER_START)
    if not _MAGIC.startswith(start[: len(_MAGIC)]):
        raise InputError("is not a sparsestream state file")
    if len(start) < _HEADER_START:
        raise InputError(f"is truncated: it has only {len(start)} bytes")
    preamble, checksum = start[: _PREAMBLE.size], start[_PREAMBLE.size :]
    if checksum != _CHECKSUM.pack(zlib.crc32(preamble)):
        raise InputError("is corrupted: its first bytes do not match their checksum")
    _, version, *sizes_and_sums = _PREAMBLE.unpack(preamble)
    if version > FORMAT_VERSION:
        raise InputError(
            f"was written by a newer sparsestream: its format is version {version}, and this "
            f"release reads version {FORMAT_VERSION}. Upgrade sparsestream to read it"
        )
    return sizes_and_sums


def _bytes_of(array: NDArray[Any]) -> memoryview:
    """The array's memory, copied only if it is strided."""
    return array.ravel("F" if array.flags.fnc else "C").view(np.uint8).data


def _checksum(chunks: Iterable[memoryview]) -> int:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return checksum
