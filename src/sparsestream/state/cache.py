"""The package's own objects, field by field. Only the code that wrote them may read them."""

from __future__ import annotations

import dataclasses
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from sparsestream.core.estimator import OnlineRegressor
from sparsestream.state import container
from sparsestream.state.values import ArrayTable, Reader, Writer

_PREFIXES = tuple(f"sparsestream.{name}." for name in container.CACHED_PACKAGES)


class CacheWriter(Writer):
    def __init__(self, table: ArrayTable) -> None:
        super().__init__(table)
        self._classes: dict[tuple[type, tuple[str, ...]], int] = {}
        self._in_scratch = False

    @property
    def classes(self) -> list[Any]:
        """The module, name and fields of each class met, for the header."""
        return [[cls.__module__, cls.__name__, fields] for cls, fields in self._classes]

    def array(self, array: NDArray[Any]) -> Any:
        return {"scratch": container.layout(array)} if self._in_scratch else super().array(array)

    def other(self, value: Any) -> Any:
        cls: Any = type(value)
        if not _is_ours(cls):
            return super().other(value)
        fields = _declared_fields(cls)
        fields = tuple(value.__getstate__()) if fields is None else fields
        written = [self._classes.setdefault((cls, fields), len(self._classes))]
        outside = self._in_scratch
        for name in fields:
            self._in_scratch = outside or name.lstrip("_").startswith("scratch")
            written.append(self.field(name, getattr(value, name)))
        self._in_scratch = outside
        return {"instance": written}


class CacheReader(Reader):
    def __init__(self, contents: container.Contents) -> None:
        super().__init__(contents.arrays)
        self._classes = contents.header["classes"]

    def other(self, tag: str, body: Any) -> Any:
        if tag == "scratch":
            return container.blank(body)
        if tag != "instance":
            return super().other(tag, body)
        module, name, fields = self._classes[body[0]]
        cls, values = _find_class(module, name), self.value(body[1:])
        if issubclass(cls, tuple | Enum):
            return cls(*values)
        instance = object.__new__(cls)
        for field, value in zip(fields, values, strict=True):
            object.__setattr__(instance, field, value)  # also for frozen classes and slots
        return instance


def _is_ours(cls: Any) -> bool:
    return f"{cls.__module__}.".startswith(_PREFIXES) and (
        issubclass(cls, OnlineRegressor) or _declared_fields(cls) is not None
    )


@cache
def _declared_fields(cls: type) -> tuple[str, ...] | None:
    """None for a learner, whose attributes depend on what it has learnt."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return ("value",) if issubclass(cls, Enum) else getattr(cls, "_fields", None)


@cache
def _find_class(module: str, name: str) -> type[Any]:
    is_inside = f"{module}.".startswith(_PREFIXES)
    cls = vars(import_module(module))[name] if is_inside else None
    if not (isinstance(cls, type) and _is_ours(cls)):
        raise LookupError(f"{module}.{name}")
    return cls
