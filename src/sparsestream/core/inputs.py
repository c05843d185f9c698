"""What users pass (arrays, sparse matrices, data frames, dicts) as checked rows and labels."""

from __future__ import annotations

import reprlib
import struct
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, cast

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d

from sparsestream.core.arrays import Array, Rows, SparseRows
from sparsestream.core.kernel import kernel
from sparsestream.errors import InputError, RowError, suggestion

LARGEST_VALUE = 1e100  # sums of squares stay finite
_SPARSE_DICT_WIDTH = 2000  # from here on, a dict is cheaper as a sparse row

Names = dict[Hashable, int]  # each feature's column, in column order


class Features(NamedTuple):
    """Rows in the model's column order, with any features that it has not seen at the end."""

    X: Rows
    new_names: Sequence[Hashable] = ()


class Layout(NamedTuple):
    """Where the values of a dict with these keys go."""

    keys: list[Hashable]
    columns: NDArray[Any] | None  # None if the keys are the model's features, in their order
    new_names: Sequence[Hashable]
    packer: struct.Struct  # twice as quick as NumPy at reading Python's numbers


def read_rows(X: Any, names: Names | None) -> Features:
    """A 2-D input. A data frame's columns are matched by name if the model has names."""
    if is_numeric_array(X) and X.ndim == 2:
        return Features(plain(X))
    if issparse(X):
        return Features(_compressed(X))
    frame = _as_frame(X)
    if frame is None:
        return Features(_numbers(X, None, ensure_2d=True))
    columns: list[Hashable] = list(frame.columns)
    # pandas numbers the columns that it was given no names for.
    if names is None or (names and 0 not in names and columns == list(range(len(columns)))):
        return Features(_frame_values(frame))
    for name in names.keys() - set(columns):
        raise InputError(
            f"Column {name!r} is absent from X.{suggestion(name, set(columns) - names.keys())}"
        )
    new_names = [column for column in columns if column not in names]
    values, order = _frame_values(frame), [*names, *new_names]
    if order != columns:
        position: Names = {column: j for j, column in enumerate(columns)}
        values = values.take([position[name] for name in order], axis=1)
    return Features(values, new_names)


def read_row(x: Any, names: Names | None) -> Features:
    """One row that is not a dict."""
    if isinstance(x, np.ndarray) and x.ndim == 1:
        return read_rows(x[None], names)
    if nw.dependencies.is_pandas_series(x):
        return read_rows(x.to_frame().T, names)
    features = read_rows([x] if np.ndim(x) == 1 and not issparse(x) else x, names)
    if features.X.shape[0] != 1:
        raise InputError(f"x must be one row, not {features.X.shape[0]}.")
    return features


def locate(keys: list[Hashable], names: Names | None) -> Layout:
    if names is None:
        raise InputError("This model learnt rows without names, so it cannot take a dict.")
    packer = struct.Struct(f"{len(keys)}d")
    if len(keys) == len(names) and keys == list(names):
        return Layout(keys, None, (), packer)
    places, new_names = list(map(names.get, keys)), []
    columns = np.empty(len(keys), np.int32)
    try:
        struct.pack_into(f"{len(keys)}i", columns.data, 0, *places)
    except struct.error:
        new_names = [key for key, j in zip(keys, places, strict=True) if j is None]
        fresh = count(len(names))
        columns[:] = [next(fresh) if j is None else j for j in places]
    return Layout(keys, columns, new_names, packer)


def dict_values(x: Mapping[Hashable, Any], layout: Layout) -> Array:
    """The values in their order. None is missing."""
    values = np.empty(len(x))
    try:
        layout.packer.pack_into(cast(Any, values), 0, *x.values())
    except struct.error:
        cells = np.fromiter(x.values(), object, len(x))
        values[:] = _numbers(cells[None], layout.keys, ensure_2d=True)
    return values


def read_dict(x: Mapping[Hashable, Any], layout: Layout, n_known: int, sparse: bool) -> Features:
    """One row, in which an absent key is 0."""
    values, columns, new_names = dict_values(x, layout), layout.columns, layout.new_names
    if columns is None:
        return Features(values[None])
    width = n_known + len(new_names)
    if sparse and width >= _SPARSE_DICT_WIDTH:
        order = columns.argsort()
        row = SparseRows(np.array([0, len(x)]), columns[order], values[order], width)
        return Features(row, new_names)
    full = np.zeros(width)
    full[columns] = values
    return Features(full[None], new_names)


def first_columns(X: Rows, width: int) -> Rows:
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X[:, :width])
    (kept,) = (X.columns < width).nonzero()
    return SparseRows(kept.searchsorted(X.starts), X.columns[kept], X.values[kept], width)


def _as_frame(X: Any) -> nw.DataFrame[Any] | None:
    if not nw.dependencies.is_into_dataframe(X):
        return None
    try:
        frame: nw.DataFrame[Any] = nw.from_native(X, eager_only=True)
    except nw.exceptions.DuplicateError:
        name, _ = Counter(X.columns).most_common(1)[0]
        raise InputError(f"Column {name!r} appears more than once in X.") from None
    return frame


def _frame_values(frame: nw.DataFrame[Any]) -> Array:
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            raise InputError(f"Column {name!r} holds dates or times, not numbers.")
    values = frame.to_numpy()
    if values.dtype == object:  # each library has its own null
        values = np.where(frame.select(nw.all().is_null()).to_numpy(), np.nan, values)
    return _numbers(values, frame.columns, ensure_2d=True)


def is_numeric_array(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "fiub"


def plain(values: Any) -> Array:
    # Strided and read-only arrays would each cost another compilation.
    array: Array = np.ascontiguousarray(values, dtype=np.float64)
    return array if array.flags.writeable else array.copy()


def _compressed(matrix: Any) -> SparseRows:
    if matrix.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    rows = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    # Columns stay in SciPy's integer type: a wider copy would cost a third of what learning does.
    columns, width = np.require(rows.indices, None, ["C", "W"]), int(rows.shape[1])
    if columns.size and not 0 <= columns.min() <= columns.max() < width:
        raise InputError(f"X stores a cell outside its {width} columns, which count from 0.")
    return SparseRows(
        np.require(rows.indptr, np.int64, ["C", "W"]), columns, plain(rows.data), width
    )


def _numbers(values: Any, names: Sequence[Hashable] | None, ensure_2d: bool) -> Array:
    anything = {"ensure_all_finite": False, "ensure_min_samples": 0, "ensure_min_features": 0}
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    try:
        return plain(check_array(values, dtype=np.float64, ensure_2d=ensure_2d, **anything))
    except (ValueError, TypeError, OverflowError) as error:
        if isinstance(error, TypeError) and ensure_2d and names is None:
            raise  # what scikit-learn promises for an array of other objects
        cells = np.asarray(values, dtype=object)
        if cells.ndim == 1 + ensure_2d:
            for place, cell in np.ndenumerate(cells):
                if not _is_number(cell):
                    column = _column(place[1], names) if ensure_2d else None
                    problem = f"{reprlib.repr(cell)} is not a number."
                    raise RowError(place[0], column, problem) from None
        raise InputError(str(error)) from None


def _is_number(cell: Any) -> bool:
    try:
        return cell is None or np.ndim(np.complex128(cell)) == 0
    except (ValueError, TypeError, OverflowError):
        return False


def _column(j: int, names: Sequence[Hashable] | None) -> Hashable:
    return names[j] if names else j


@kernel
def count_unusable(values: Array, missing_ok: bool) -> int:
    total = 0
    for i in range(values.size):
        size = abs(values[i])
        total += size > LARGEST_VALUE if missing_ok else not size <= LARGEST_VALUE
    return total


def _first_unusable(values: Array, missing_ok: bool) -> tuple[int, str]:
    unusable = np.abs(values) > LARGEST_VALUE if missing_ok else ~(np.abs(values) <= LARGEST_VALUE)
    i = int(np.argmax(unusable))
    if np.isnan(values[i]):
        return i, "is missing (NaN)"
    if np.isinf(values[i]):
        return i, f"is infinite ({values[i]})"
    return i, f"is {values[i]:g}, past the limit of {LARGEST_VALUE:g}"


def check_cells(features: Features, names: Names | None, missing_ok: bool) -> None:
    X = features.X
    values = X.ravel() if isinstance(X, np.ndarray) else X.values
    if not count_unusable(values, missing_ok):
        return
    i, problem = _first_unusable(values, missing_ok)
    if isinstance(X, np.ndarray):
        row, j = divmod(i, X.shape[1])
    else:
        row, j = int(np.searchsorted(X.starts, i, side="right")) - 1, int(X.columns[i])
    hint = " Only SparseRegressor takes missing cells." if np.isnan(values[i]) else ""
    column = _column(j, [*(names or ()), *features.new_names])
    raise RowError(row, column, f"the value {problem}.{hint}")


def read_labels(y: Any, n_rows: int, missing_ok: bool) -> Array:
    if y is None:
        raise InputError("Learning requires y to be passed, but the target y is None.")
    return _read_per_row(y, n_rows, "label", missing_ok)


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _read_per_row(sample_weight, n_rows, "sample_weight", missing_ok=False)
    for row in np.flatnonzero(weights < 0):
        raise RowError(int(row), None, f"the sample_weight is negative ({weights[row]:g}).")
    return weights


def _read_per_row(values: Any, n_rows: int, what: str, missing_ok: bool) -> Array:
    array = plain(values) if is_numeric_array(values) else _numbers(values, None, ensure_2d=False)
    if array.shape == (n_rows, 1) and what == "label":
        array = column_or_1d(array, warn=True)
    if array.shape != (n_rows,):
        raise InputError(
            f"X has {n_rows} rows, which need one {what} each, not shape {array.shape}."
        )
    if count_unusable(array, missing_ok):
        row, problem = _first_unusable(array, missing_ok)
        raise RowError(row, None, f"the {what} {problem}.")
    return array
