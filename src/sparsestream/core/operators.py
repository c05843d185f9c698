"""Small operators that kernels share.

`exp` and `log` are plain arithmetic, so a loop over them is vectorised; the C library's are not.
"""

from __future__ import annotations

import math

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.core.kernel import inlined, kernel, vectorised

_LN2_HIGH = 0.6931471803691238  # ln 2 to 32 bits, so that its integer multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(21, 0, -2))
# For `exp` and `log` to about six digits, in half the time.
SHORT_EXP, SHORT_LOG = _EXP_SERIES[-7:], _ATANH_SERIES[-4:]


@vectorised
def dot(a: Array, b: Array) -> float:
    """The inner product over the length of ``a``."""
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@vectorised
def total(values: Array) -> float:
    result = 0.0
    for j in range(values.size):
        result += values[j]
    return result


@kernel
def largest_size(values: Array) -> float:
    # Sizes sort as their bits do, and only a maximum of integers is vectorised.
    bits = np.int64(0)
    for j in range(values.size):
        bits = max(bits, np.float64(abs(values[j])).view(np.int64))
    return np.int64(bits).view(np.float64)


@vectorised
def add_scaled(target: Array, scale: float, source: Array) -> None:
    """``target += scale * source`` over the length of ``target``."""
    for j in range(target.size):
        target[j] += scale * source[j]


@inlined
def set_scaled(target: Array, scale: float, source: Array) -> None:
    """``target = scale * source`` over the length of ``target``."""
    for j in range(target.size):
        target[j] = scale * source[j]


@inlined
def fill(target: Array, value: float) -> None:
    for j in range(target.size):
        target[j] = value


@inlined
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@inlined
def soft_threshold(value: float, threshold: float) -> float:
    return value - clip(value, -threshold, threshold)


@vectorised
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    result = 0.0
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


@inlined
def exp(x: float, series: tuple[float, ...] = _EXP_SERIES) -> float:
    """e^x to a few units of rounding; 0 below -700, and e^700 above 700."""
    bounded = clip(x, -700.0, 700.0)
    twos = np.floor(bounded * (1 / math.log(2)) + 0.5)
    rest = bounded - twos * _LN2_HIGH - twos * _LN2_LOW
    power = np.int64((np.int64(twos) + 1023) << 52).view(np.float64)
    return 0.0 if x < -700.0 else _polynomial(series, rest) * power


@inlined
def log(x: float, series: tuple[float, ...] = _ATANH_SERIES) -> float:
    """ln x to a few units of rounding, for finite x > 1e-300; about -709 at 0."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _SQRT_HALF_BITS) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return twos * math.log(2) + ratio * _polynomial(series, ratio * ratio)
