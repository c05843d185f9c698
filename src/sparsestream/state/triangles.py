"""Square matrices of which one triangle says everything, bit for bit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import bandwidth, issymmetric
from scipy.linalg.lapack import get_lapack_funcs

_SMALLEST = 8  # a smaller matrix would save less than its note in the header costs
_BITS: dict[np.dtype[Any], str] = {np.dtype(np.float64): "i8", np.dtype(np.float32): "i4"}
# LAPACK sees the transpose, so the lower triangle row by row is its upper one column by column.
_LAPACK_SIDE = {"lower": "U", "symmetric": "U", "upper": "L"}


class Triangle(NamedTuple):
    kind: str  # "lower", "upper" or "symmetric"
    size: int
    cells: NDArray[Any]  # row by row; of a symmetric matrix, the lower triangle's


def as_triangle(matrix: NDArray[Any]) -> Triangle | None:
    """The triangle that restores a matrix in C order, if there is one."""
    is_square = matrix.ndim == 2 and _SMALLEST <= matrix.shape[0] == matrix.shape[1]
    if not (is_square and matrix.dtype in _BITS and matrix.flags.c_contiguous):
        return None
    bits = matrix.view(_BITS[matrix.dtype])  # so that -0.0 and NaN are kept too
    below, above = bandwidth(bits)
    if below and above and not issymmetric(bits):
        return None
    kind = "symmetric" if below and above else "upper" if above else "lower"
    shorten: Any = get_lapack_funcs("trttp", dtype=matrix.dtype)
    return Triangle(kind, len(matrix), shorten(matrix.T, uplo=_LAPACK_SIDE[kind])[0])


def as_matrix(triangle: Triangle) -> NDArray[Any]:
    kind, size, cells = triangle
    if size < 0 or cells.shape != (size * (size + 1) // 2,):
        raise ValueError("a triangle of the wrong size")
    lengthen: Any = get_lapack_funcs("tpttr", dtype=cells.dtype)
    matrix: NDArray[Any] = lengthen(size, cells, uplo=_LAPACK_SIDE[kind])[0].T
    if kind == "symmetric":
        bits = matrix.view(_BITS[matrix.dtype])
        bits |= bits.T.copy()
    return matrix
