"""The bytes of every format: a checked preamble, a JSON header and raw arrays.

See ``docs/state-format.md``. Messages here complete a sentence that starts with the file's name.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from sparsestream.errors import InputError

FORMAT_VERSION = 2
MAGIC = b"\x89sparsestream\r\n\n"
# The magic, the version, then the size and the checksum of the header and of the body.
_PREAMBLE = struct.Struct("<16sIQIQI")
_CHECKSUM = struct.Struct("<I")
_HEADER_START = _PREAMBLE.size + _CHECKSUM.size
_SEAL_SIZE = 32

CACHED_PACKAGES = ("core", "learners", "io", "timeline", "features", "engine")


def _digest_sources() -> bytes:
    root = Path(__file__).parent.parent
    paths = sorted(p for name in (*CACHED_PACKAGES, "state") for p in (root / name).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


# No one has to remember to raise it. It is taken now, since an upgrade may replace the files later.
REVISION = _digest_sources()


class Contents(NamedTuple):
    version: int
    header: dict[str, Any]
    arrays: list[NDArray[Any]]
    is_current: bool  # this very code wrote these very bytes


def write(header: dict[str, Any], arrays: list[NDArray[Any]]) -> list[bytes | memoryview]:
    """The pieces of a file, in order. They share memory with ``arrays``."""
    described = header | {"arrays": [layout(array) for array in arrays]}
    text = json.dumps(described, separators=(",", ":"), allow_nan=False).encode()
    chunks = [_bytes_of(array) for array in arrays]
    arrays_sum = _checksum(chunks)
    seal = _seal(text, arrays_sum)
    body = sum(map(len, chunks)) + len(seal), zlib.crc32(seal, arrays_sum)
    preamble = _PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(text), zlib.crc32(text), *body)
    return [preamble, _CHECKSUM.pack(zlib.crc32(preamble)), text, *chunks, seal]


def read(file: BinaryIO) -> Contents:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    version, header_size, header_sum, body_size, body_sum = _read_preamble(file)
    expected = _HEADER_START + header_size + body_size
    if size < expected:
        raise InputError(f"is truncated: it has {size:,} of its {expected:,} bytes")
    if size > expected:
        raise InputError(f"is corrupted: it has {size:,} bytes where {expected:,} were written")
    text = file.read(header_size)
    if zlib.crc32(text) != header_sum:
        raise InputError("is corrupted: its header does not match its checksum")
    header = json.loads(text)
    seal_size = _SEAL_SIZE if version > 1 else 0
    sizes = (_dtype(kind).itemsize * math.prod(shape) for kind, shape, _ in header["arrays"])
    if sum(sizes) + seal_size != body_size:
        raise ValueError("arrays that do not fill the file")
    arrays = [blank(entry) for entry in header["arrays"]]
    chunks = [_bytes_of(array) for array in arrays]
    for chunk in chunks:
        file.readinto(chunk)  # type: ignore[attr-defined]
    arrays_sum, seal = _checksum(chunks), file.read()
    if zlib.crc32(seal, arrays_sum) != body_sum:
        raise InputError("is corrupted: its arrays do not match their checksum")
    return Contents(version, header, arrays, seal == _seal(text, arrays_sum))


def version(file: BinaryIO) -> int:
    return _read_preamble(file)[0]


def layout(array: NDArray[Any]) -> list[Any]:
    """The type, shape and order of an array, for the header."""
    dtype = array.dtype
    kind: Any = dtype_to_descr(dtype) if dtype.names else dtype.str  # type: ignore[no-untyped-call, unused-ignore]
    if dtype.isalignedstruct:  # to numba this is another type, for which it would compile again
        kind = {"aligned": kind}
    return [kind, array.shape, "F" if array.flags.fnc else "C"]


def blank(entry: list[Any]) -> NDArray[Any]:
    """Zeros with the given `layout`."""
    kind, shape, order = entry
    return np.zeros(shape, _dtype(kind), order)


def _dtype(kind: Any) -> np.dtype[Any]:
    if isinstance(kind, dict):
        packed = _dtype(kind["aligned"])
        return np.dtype([(name, packed[name]) for name in packed.names or ()], align=True)
    dtype: np.dtype[Any] = descr_to_dtype(kind)  # type: ignore[no-untyped-call, unused-ignore]
    if dtype.hasobject:
        raise ValueError("an array of pointers")
    return dtype


def _read_preamble(file: BinaryIO) -> list[int]:
    start = file.read(_HEADER_START)
    if not MAGIC.startswith(start[: len(MAGIC)]):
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
            f"release reads up to version {FORMAT_VERSION}. Upgrade sparsestream to read it"
        )
    return [version, *sizes_and_sums]


def _seal(header: bytes, arrays_sum: int) -> bytes:
    return hashlib.sha256(REVISION + _CHECKSUM.pack(arrays_sum) + header).digest()


def _bytes_of(array: NDArray[Any]) -> memoryview:
    """The array's memory, copied only if it is strided."""
    return array.ravel("F" if array.flags.fnc else "C").view(np.uint8).data


def _checksum(chunks: Iterable[memoryview]) -> int:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return checksum
