"""Trees of values to bytes and back: as data that lasts, or as a cache for this code alone.

Nothing that is read is run as code. An object that occurs twice comes back as two copies.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from sparsestream.core.estimator import OnlineRegressor
from sparsestream.errors import InputError
from sparsestream.learners.sparse_model import SparseModel
from sparsestream.state import container, learners
from sparsestream.state.cache import CacheReader, CacheWriter
from sparsestream.state.values import ArrayTable, Reader, UnsavableError, Writer


class StaleCacheError(Exception):
    """A cache was written by other code, or is damaged. Rebuild it from the data."""


def pack(tree: object) -> bytes:
    """Plain values, collections, arrays and learners, in a form that every later release reads."""
    return b"".join(pieces(tree))


def unpack(data: bytes) -> Any:
    """The inverse of `pack`. Learners resume exactly under the same code, and else are refitted.

    Raises
    ------
    InputError
        If the bytes are damaged, or come from a newer release.
    """
    with blaming("The stored data"):
        return rebuild(container.read(BytesIO(data)))


def pack_cache(obj: object) -> bytes:
    """Any tree of values and of the package's dataclasses, named tuples, enums and learners."""
    writer = CacheWriter(ArrayTable())
    root = _root_node(writer, obj)
    header = {"classes": writer.classes, "cache": root}
    return b"".join(container.write(header, writer.table.arrays))


def unpack_cache(data: bytes) -> Any:
    """The inverse of `pack_cache`, exact but for scratch arrays, which come back as zeros.

    Raises
    ------
    StaleCacheError
        If the bytes are damaged, or other code wrote them.
    """
    try:
        with blaming("The cache"):
            contents = container.read(BytesIO(data))
            if not contents.is_current:
                raise InputError("was written by another revision of sparsestream")
            return CacheReader(contents).value(contents.header["cache"])
    except InputError as error:
        raise StaleCacheError(str(error)) from None


def pieces(tree: object) -> list[bytes | memoryview]:
    """`pack`'s bytes in parts, which spares a copy of large arrays."""
    table = ArrayTable()
    cache = CacheWriter(table)
    root = _root_node(_LastingWriter(table, cache), tree)
    return container.write({"classes": cache.classes, "root": root}, table.arrays)


def rebuild(contents: container.Contents) -> Any:
    return _LastingReader(contents).value(contents.header["root"])


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Turn whatever goes wrong in reading into an `InputError` that names the source."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{source} {str(error).removesuffix('.')}.") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{source} is corrupted: its header is not valid ({error!r}).") from None


class _LastingWriter(Writer):
    """The outermost learner's cache holds those inside it, so they are written without one."""

    def __init__(self, table: ArrayTable, cache: CacheWriter | None) -> None:
        super().__init__(table)
        self._cache = cache

    def other(self, value: Any) -> Any:
        if type(value) is SparseModel:
            return {"sparse_model": self.node(learners.describe_sparse_model(value))}
        is_ours = type(value).__module__.startswith("sparsestream.learners.")
        if not (is_ours and isinstance(value, OnlineRegressor)):
            return super().other(value)
        # The cache comes first, so that what cannot be saved is named by its attribute.
        body = {"cache": self._cache.node(value)} if self._cache else {}
        inner = _LastingWriter(self.table, None)
        for name, part in learners.describe(value).items():
            body[name] = inner.node(part)
        return {"learner": body}


class _LastingReader(Reader):
    def __init__(self, contents: container.Contents) -> None:
        super().__init__(contents.arrays)
        self._cache = CacheReader(contents) if contents.is_current else None

    def other(self, tag: str, body: Any) -> Any:
        if tag == "sparse_model":
            return learners.restore_sparse_model(self.value(body))
        if tag != "learner":
            return super().other(tag, body)
        if self._cache:
            return self._cache.value(body["cache"])
        return learners.restore({k: self.value(v) for k, v in body.items() if k != "cache"})


def _root_node(writer: Writer, root: object) -> Any:
    try:
        return writer.node(root)
    except UnsavableError as error:
        place = ".".join([type(root).__name__, *reversed(error.fields)])
        kind = type(error.value)
        if callable(error.value):
            raise InputError(
                f"Cannot save {place}: it holds a function, and a state file stores no code. "
                "Use one of the built-in choices in its place."
            ) from None
        raise InputError(
            f"Cannot save {place}: it holds a {kind.__module__}.{kind.__qualname__}, and a state "
            "file stores only arrays, plain values and sparsestream's own learners."
        ) from None
