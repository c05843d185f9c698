"""Named numbers that a kernel can change in place."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# In a kernel, an entry has the attributes of the dataclass that it was made from. In Python, the
# same names are keys.
Fields = NDArray[Any]


def fields(template: object, count: int = 1) -> Fields:
    """A structured array of ``count`` copies of a dataclass of numbers and fixed-size arrays.

    A kernel takes it as one argument, which costs far less than an array for each number.
    """
    values = {name: np.asarray(value) for name, value in vars(template).items()}
    dtype = np.dtype([(name, v.dtype, v.shape) for name, v in values.items()], align=True)
    result = np.zeros(count, dtype)
    result[:] = tuple(values.values())
    return result


def zeros(size: int, dtype: type = float) -> Any:
    """A dataclass's field that starts as an array of zeros."""
    return field(default_factory=lambda: np.zeros(size, dtype))
