"""Plain values, collections and arrays, to and from JSON nodes that refer to a list of arrays."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sparsestream.state.triangles import Triangle, as_matrix, as_triangle

_JSON_TYPES = {type(None), bool, int, str}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def _write_datetime(moment: dt.datetime) -> list[str | None]:
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None)]


def _read_datetime(written: list[str]) -> dt.datetime:
    moment, zone = dt.datetime.fromisoformat(written[0]), written[1]
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


# For each tag: its type, how to write it and how to read it. A subclass comes before its base.
# Released files hold these tags, so an entry may be added but never changed.
_LEAVES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "range": (range, lambda r: [r.start, r.stop, r.step], lambda ends: range(*ends)),
    "datetime": (dt.datetime, _write_datetime, _read_datetime),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (
        dt.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
}


class UnsavableError(Exception):
    def __init__(self, value: object) -> None:
        self.value = value
        self.fields: list[str] = []  # filled on the way up, so that success pays nothing for it


class ArrayTable:
    """The arrays of one file. One that is met again is not stored again."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        # The array is held beside its node, so that no other one can take its id.
        self._met: dict[int, tuple[object, dict[str, Any]]] = {}

    def node(self, array: NDArray[Any]) -> dict[str, Any]:
        if id(array) not in self._met:
            if triangle := as_triangle(array):
                kind, size, cells = triangle
                self._met[id(array)] = array, {"triangle": [kind, size, self.add(cells)]}
            else:
                self._met[id(array)] = array, {"array": self.add(array)}
        return self._met[id(array)][1]

    def add(self, array: NDArray[Any]) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1


class Writer:
    """A subclass adds kinds of value in `other`."""

    def __init__(self, table: ArrayTable) -> None:
        self.table = table

    def node(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON_TYPES or (kind is float and math.isfinite(value)):
            return value
        if kind is np.ndarray and not value.dtype.hasobject:
            return self.array(value)
        if kind is np.ndarray and value.dtype == object:
            return {"objects": [value.shape, self.nodes(value.ravel().tolist())]}
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return {"scalar": self.table.add(np.asarray(value))}
        if kind is list:
            return self.nodes(value)
        if kind is dict:
            return {"dict": [self.nodes(value), self.nodes(value.values())]}
        if kind in _COLLECTIONS.values():
            return {kind.__name__: self.nodes(value)}
        return self.other(value)

    def nodes(self, values: Iterable[Any]) -> list[Any]:
        return [v if type(v) in _JSON_TYPES else self.node(v) for v in values]

    def field(self, name: str, value: Any) -> Any:
        """Like `node`, with the name noted if the value cannot be saved."""
        try:
            return self.node(value)
        except UnsavableError as error:
            error.fields.append(name)
            raise

    def array(self, array: NDArray[Any]) -> Any:
        return self.table.node(array)

    def other(self, value: Any) -> Any:
        for tag, (leaf_type, write, _) in _LEAVES.items():
            if isinstance(value, leaf_type):
                return {tag: write(value)}
        raise UnsavableError(value)


class Reader:
    """The inverse of `Writer`. No two arrays that it returns share memory."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._arrays = arrays
        self._taken: set[int] = set()

    def value(self, node: Any) -> Any:
        if type(node) is list:
            return [item if type(item) in _JSON_TYPES else self.value(item) for item in node]
        if type(node) is not dict:
            return node
        ((tag, body),) = node.items()
        match tag:
            case "array":
                array = self._arrays[body]
                is_taken = id(array) in self._taken
                self._taken.add(id(array))
                return array.copy("K") if is_taken else array
            case "triangle":
                return as_matrix(Triangle(body[0], body[1], self._arrays[body[2]]))
            case "scalar":
                return self._arrays[body][()]
            case "objects":
                return np.fromiter(self.value(body[1]), object).reshape(body[0])
            case "dict":
                return dict(zip(*self.value(body), strict=True))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.value(body))
        return self.other(tag, body)

    def other(self, tag: str, body: Any) -> Any:
        return _LEAVES[tag][2](body)
