"""A learner's lasting statistics as they come from a file: each is checked as it is read."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.errors import InputError

Value = TypeVar("Value")


class Lasting:
    """Named values. Kernels do not check bounds, so no array is given out unless its shape fits.

    In a shape, None stands for any length. Every array is a new one, in C order.
    """

    def __init__(self, values: object, place: str) -> None:
        if not isinstance(values, dict):
            raise InputError(f"{place} is not a set of named values")
        self._values, self._place = values, place

    def __contains__(self, name: str) -> bool:
        """Whether the value is there and is not None."""
        return self._values.get(name) is not None

    def array(self, name: str, *shape: int | None) -> Array:
        return self._array(name, shape, np.float64)

    def flags(self, name: str, *shape: int | None) -> Flags:
        return self._array(name, shape, np.bool_)

    def indices(self, name: str, *shape: int | None, below: int, lowest: int = 0) -> Indices:
        found = self._array(name, shape, np.int64)
        self.require(name, bool(np.all((lowest <= found) & (found < below))), "is out of range")
        return found

    def number(self, name: str) -> float:
        return float(self.value(name, float, int, np.number))

    def count(self, name: str) -> int:
        """A whole number that is not negative."""
        found = int(self.value(name, int, np.integer))
        self.require(name, found >= 0, "is negative")
        return found

    def value(self, name: str, *kinds: type[Any]) -> Any:
        """A value of one of the types ``kinds``, such as text or a learner."""
        self.require(name, name in self._values, "is missing")
        self.require(name, isinstance(self._values[name], kinds), "has the wrong type")
        return self._values[name]

    def values(self, name: str, kind: type[Value]) -> list[Value]:
        found = list(self.value(name, list))
        self.require(name, all(isinstance(item, kind) for item in found), "has the wrong type")
        return found

    def part(self, name: str) -> Lasting:
        """The statistics in a nested dict."""
        return Lasting(self.value(name, dict), f"{self._place}.{name}")

    def parts(self, name: str) -> list[Lasting]:
        """The statistics in each of a list of dicts."""
        found = self.value(name, list)
        return [Lasting(item, f"{self._place}.{name}[{i}]") for i, item in enumerate(found)]

    def require(self, name: str, holds: bool, fault: str) -> None:
        if not holds:
            raise self.fault(name, fault)

    def fault(self, name: str, what: str) -> InputError:
        return InputError(f"{self._place}.{name} {what}")

    def _array(self, name: str, shape: tuple[int | None, ...], dtype: type) -> NDArray[Any]:
        found = self.value(name, np.ndarray)
        self.require(name, found.dtype.kind == np.dtype(dtype).kind, f"holds {found.dtype}")
        fits = found.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, found.shape, strict=True)
        )
        self.require(name, fits, f"has the shape {found.shape}, not {shape}")
        return np.array(found, dtype, order="C")
