"""A tree of learners, arrays and plain values, to and from JSON with a list of arrays."""

from __future__ import annotations

import dataclasses
import datetime as dt
import math
import pkgutil
from collections.abc import Callable, Iterator
from decimal import Decimal
from importlib import import_module
from types import ModuleType
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from sparsestream.core.estimator import OnlineRegressor
from sparsestream.errors import InputError

_PACKAGES = ("core", "learners", "io", "timeline", "features", "engine", "tables", "jobs")
_FOLDERS = tuple(f"sparsestream.{name}." for name in _PACKAGES)
_JSON_TYPES = {type(None), bool, int, str}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def _write_datetime(moment: dt.datetime) -> list[str | None]:
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None)]


def _read_datetime(written: list[str]) -> dt.datetime:
    moment, zone = dt.datetime.fromisoformat(written[0]), written[1]
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


# For each tag: its type, how to write it and how to read it. A subclass comes before its base.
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


class UnknownClassError(LookupError):
    """A file names a class, or a set of fields, that this version does not have."""


class _UnsavableError(Exception):
    def __init__(self, value: object) -> None:
        self.value = value
        self.fields: list[str] = []  # filled on the way up, so that success pays nothing for it


def flatten(root: object) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    """The JSON header that describes ``root``, and the arrays that it refers to by number."""
    writer = _Writer()
    try:
        tree = writer.node(root, scratch=False)
    except _UnsavableError as error:
        place = ".".join([type(root).__name__, *reversed(error.fields)])
        kind = type(error.value)
        if callable(error.value):
            raise InputError(
                f"Cannot save {place}: it holds a function, and a state file stores no code. "
                "Use one of the built-in choices in its place."
            ) from None
        raise InputError(
            f"Cannot save {place}: it holds a {kind.__module__}.{kind.__qualname__}, and a state "
            "file stores only arrays, plain values and sparsestream's own classes."
        ) from None
    classes = [
        {"name": cls.__name__, "module": cls.__module__, "fields": fields}
        for cls, fields in writer.classes
    ]
    layouts = [_layout(array) for array in writer.arrays]
    return {"classes": classes, "arrays": layouts, "root": tree}, writer.arrays


def blank(layout: list[Any]) -> NDArray[Any]:
    """Zeros with the type, shape and order that the header gives for an array."""
    description, shape, order = layout
    dtype = descr_to_dtype(description)  # type: ignore[no-untyped-call, unused-ignore]
    if dtype.hasobject:
        raise ValueError("an array of pointers")
    return np.zeros(shape, dtype, order)


def rebuild(header: dict[str, Any], arrays: list[NDArray[Any]]) -> Any:
    """The inverse of `flatten`."""
    classes = [(_find_class(**entry), entry["fields"]) for entry in header["classes"]]

    def read(node: Any) -> Any:
        if type(node) is list:
            return [item if type(item) in _JSON_TYPES else read(item) for item in node]
        if type(node) is not dict:
            return node
        ((tag, body),) = node.items()
        match tag:
            case "array":
                return arrays[body]
            case "scalar":
                return arrays[body][()]
            case "scratch":
                return blank(body)
            case "objects":
                return np.fromiter(read(body[1]), object).reshape(body[0])
            case "dict":
                return dict(zip(*read(body), strict=True))
            case "instance":
                cls, fields = classes[body[0]]
                return _instance(cls, dict(zip(fields, read(body[1:]), strict=True)))
        return _COLLECTIONS[tag](read(body)) if tag in _COLLECTIONS else _LEAVES[tag][2](body)

    return read(header["root"])


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.classes: dict[tuple[type, tuple[str, ...]], int] = {}

    def node(self, value: Any, scratch: bool) -> Any:
        kind = type(value)
        if kind in _JSON_TYPES or (kind is float and math.isfinite(value)):
            return value
        if kind is np.ndarray and value.dtype == object:
            return {"objects": [value.shape, self.nodes(value.flat, scratch)]}
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            if scratch and kind is np.ndarray:
                return {"scratch": _layout(value)}
            self.arrays.append(np.asarray(value))
            return {"array" if kind is np.ndarray else "scalar": len(self.arrays) - 1}
        if kind is list:
            return self.nodes(value, scratch)
        if kind is dict:
            return {"dict": [self.nodes(value, scratch), self.nodes(value.values(), scratch)]}
        if kind in _COLLECTIONS.values():
            return {kind.__name__: self.nodes(value, scratch)}
        if _is_state_class(kind):
            return {"instance": self.instance(value, scratch)}
        for tag, (leaf_type, write, _) in _LEAVES.items():
            if isinstance(value, leaf_type):
                return {tag: write(value)}
        raise _UnsavableError(value)

    def nodes(self, values: Any, scratch: bool) -> list[Any]:
        return [v if type(v) in _JSON_TYPES else self.node(v, scratch) for v in values]

    def instance(self, value: Any, scratch: bool) -> list[Any]:
        fields = _declared_fields(type(value))
        fields = tuple(value.__getstate__()) if fields is None else fields
        written = [self.classes.setdefault((type(value), fields), len(self.classes))]
        for field in fields:
            unkept = scratch or field.lstrip("_").startswith("scratch")
            try:
                written.append(self.node(getattr(value, field), unkept))
            except _UnsavableError as error:
                error.fields.append(field)
                raise
        return written


def _layout(array: NDArray[Any]) -> list[Any]:
    description = dtype_to_descr(array.dtype)  # type: ignore[no-untyped-call, unused-ignore]
    return [description, array.shape, "F" if array.flags.fnc else "C"]


def _is_state_class(cls: object) -> bool:
    return (
        isinstance(cls, type)
        and cls.__module__.startswith(_FOLDERS)
        and (issubclass(cls, OnlineRegressor) or _declared_fields(cls) is not None)
    )


def _declared_fields(cls: type) -> tuple[str, ...] | None:
    """None for a learner, whose attributes depend on what it has learnt."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return getattr(cls, "_fields", None)


def _instance(cls: type[Any], fields: dict[str, Any]) -> Any:
    if issubclass(cls, tuple):
        return cls(**fields)
    instance = object.__new__(cls)
    if issubclass(cls, OnlineRegressor):
        vars(instance).update(fields)
    else:
        for name, value in fields.items():
            object.__setattr__(instance, name, value)  # also for frozen classes and slots
    return instance


def _find_class(name: str, module: str, fields: list[str]) -> type:
    """A class is its name and its fields. The module only orders the search among our own."""
    for candidate in _modules_nearest(module):
        cls = vars(candidate).get(name)
        if isinstance(cls, type) and _is_state_class(cls):
            declared = _declared_fields(cls)
            if declared is None or set(declared) == set(fields):
                return cls
    raise UnknownClassError(f"a {name} with the fields {', '.join(fields)}")


def _modules_nearest(hint: str) -> Iterator[ModuleType]:
    """Our modules, imported as they are asked for, from the place that ``hint`` names outwards."""

    def is_elsewhere(name: str) -> bool:
        return not f"{hint}.".startswith(f"{name}.")

    def walk(names: list[str]) -> Iterator[ModuleType]:
        for name in sorted(names, key=is_elsewhere):
            module = import_module(name)
            yield module
            paths = getattr(module, "__path__", [])
            yield from walk([found.name for found in pkgutil.iter_modules(paths, f"{name}.")])

    return walk([folder.rstrip(".") for folder in _FOLDERS])
