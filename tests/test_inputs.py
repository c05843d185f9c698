"""What a learner accepts as rows and labels, and what it says about the rest."""

import datetime as dt
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sparsestream as ss

ROWS = np.array([[1.0, 0.0], [2.0, 3.0], [0.0, 1.0]])
LABELS = [1.0, 2.0, 4.0]


@pytest.fixture(params=[ss.GradientDescent, ss.ExponentiatedGradient])
def model(request):
    """One learner that takes sparse rows and one that does not, both with the features a and b."""
    return request.param().fit(pl.DataFrame(ROWS, ["a", "b"]), LABELS)


def read_only(X):
    return np.broadcast_to(X, X.shape)


def unsorted_with_repeats(X):
    return sparse.csr_array(([1.0, 1.0, 2.0, 2.0, 1.0], [0, 1, 0, 1, 1], [0, 1, 4, 5]), X.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.float32,
        np.int8,
        read_only,
        sparse.csc_matrix,
        sparse.coo_array,
        unsorted_with_repeats,
        pd.DataFrame,
        lambda X: pd.DataFrame(X, columns=["a", "b"]).convert_dtypes()[["b", "a"]],
        lambda X: pl.DataFrame(X, ["a", "b"]).to_arrow(),
    ],
)
def test_every_form_of_rows_reads_alike(model, form):
    assert_allclose(model.predict(form(ROWS)), model.predict(ROWS))


@pytest.mark.parametrize(
    "x",
    [
        [2, 3],
        np.array([2, 0, 3])[::2],
        np.array([[2.0, 3.0]]),
        sparse.csr_array([[2.0, 3.0]]),
        pd.Series({"b": 3.0, "a": 2.0}),
        {"b": np.float32(3), "a": Decimal(2)},
        {"a": 2, "never learnt": 7, "b": 3},
        MappingProxyType({"a": 2, "b": 3}),
    ],
    ids=lambda x: type(x).__name__,
)
def test_every_form_of_one_row_reads_alike(model, x):
    assert model.predict_one(x) == pytest.approx(model.predict(ROWS)[1])


def test_a_dict_that_is_changed_in_place_is_read_again(model):
    x = {"a": 2.0, "b": 3.0}
    model.predict_one(x)
    x["a"] = x.pop("a") - 2
    x["b"] = 1.0
    assert model.predict_one(x) == pytest.approx(model.predict(ROWS)[2])
    model.fit(pl.DataFrame(ROWS, ["b", "a"]), LABELS)
    assert model.predict_one(x) == pytest.approx(model.predict(ROWS)[0])


def with_cell(value, dtype=float):
    X = ROWS.astype(dtype)
    X[2, 1] = value
    return X


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (with_cell(np.nan), r"Row 2, column 'b': the value is missing \(NaN\)\. Only SparseReg"),
        (with_cell(-np.inf), r"Row 2, column 'b': the value is infinite \(-inf\)"),
        (with_cell(1e101), r"Row 2, column 'b': the value is 1e\+101, past the limit of 1e\+100"),
        (sparse.csr_array(with_cell(np.inf)), "Row 2, column 'b': the value is infinite"),
        (sparse.csr_array(([1.0], [2], [0, 0, 0, 1]), (3, 2)), "outside its 2 columns"),
        (with_cell("high", object), "Row 2, column 1: 'high' is not a number"),
        (pl.DataFrame({"a": [1, 2, 3], "b": [1, None, 3]}), "Row 1, column 'b': .* missing"),
        (pd.DataFrame({"a": [1, 2, 3], "b": ["1", "x", "3"]}), "Row 1, column 'b': 'x' is not"),
        (pl.DataFrame({"a": [1] * 3, "b": [dt.date(2026, 1, 1)] * 3}), "'b' holds dates or times"),
        (pd.DataFrame(ROWS, columns=["a", "B"]), "'b' is absent from X. Did you mean 'B'"),
        (pd.DataFrame(ROWS, columns=["a", "a"]), "'a' appears more than once"),
        (ROWS[:, :1], "X has 1 features, but .* is expecting 2"),
        (ROWS[:, 0], "Expected 2D array"),
        ([[1, 2], [3], [4, 5]], "inhomogeneous"),
        (ROWS * 1j, "Complex data not supported"),
        (ROWS[:2], r"X has 2 rows, which need one label each, not shape \(3,\)"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_rows_are_named_and_teach_nothing(model, X, message):
    before = model.coef_
    with pytest.raises(ss.InputError, match=message):
        model.partial_fit(X, LABELS)
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"a": 1.0, "b": None}, "column 'b': the value is missing"),
        ({"b": np.inf}, "column 'b': the value is infinite"),
        ({"c": np.nan, "a": 1.0}, "column 'c': the value is missing"),
        ({"a": 1.0, "c": "red"}, "column 'c': 'red' is not a number"),
        ({"a": dt.date(2026, 1, 1)}, r"column 'a': datetime\.date.* is not a number"),
        ({"a": [1.0, 2.0]}, r"column 'a': \[1.0, 2.0\] is not a number"),
        ({"a": 10**400}, "column 'a': 1000.* is not a number"),
        (np.array([1.0, np.nan]), "column 'b': the value is missing"),
        (np.ones(3), "X has 3 features"),
        (ROWS, "x must be one row, not 3"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_one_bad_row_is_named_and_teaches_nothing(model, x, message):
    before = model.coef_
    with pytest.raises(ss.InputError, match=message):
        model.predict_one(x)
    with pytest.raises(ss.InputError, match=message):
        model.learn_one(x, 1.0)
    assert_array_equal(model.coef_, before)
    assert list(model.feature_names_in_) == ["a", "b"]


@pytest.mark.parametrize(
    ("label", "weight", "message"),
    [
        (np.nan, 1, "the label is missing"),
        (None, 1, "the label is missing"),
        (np.inf, 1, "the label is infinite"),
        ("high", 1, "'high' is not a number"),
        (dt.date(2026, 1, 1), 1, "datetime.date.* is not a number"),
        (1, -2, r"the sample_weight is negative \(-2\)"),
        (1, np.nan, "the sample_weight is missing"),
    ],
)
def test_bad_labels_and_weights_are_named(model, label, weight, message):
    with pytest.raises(ss.InputError, match=f"Row 1: {message}"):
        model.partial_fit(ROWS, [1, label, 1], [1, weight, 1])
    with pytest.raises(ss.InputError, match=f"Row 0: {message}"):
        model.learn_one(ROWS[0], label, weight)


def test_calls_that_make_no_sense_are_refused(model):
    with pytest.raises(ss.InputError, match="delay must be a whole number at least 0, not -1"):
        model.predict_then_learn(ROWS, LABELS, delay=-1)
    with pytest.raises(ss.InputError, match=r"X has 0 row\(s\)"):
        model.fit(ROWS[:0], [])
    with pytest.raises(ss.InputError, match="already has a feature 'a'"):
        model.add_features({"a": True})
    with pytest.raises(ss.InputError, match="learnt rows without names, so it cannot take a dict"):
        model.fit(ROWS, LABELS).predict_one({"a": 1.0})


def test_columns_are_matched_by_names_of_any_type():
    for names in ([0, 1], [("a", 1), 2.5]):
        frame = pd.DataFrame(ROWS, columns=pd.Index(names, tupleize_cols=False))
        model = ss.GradientDescent().fit(frame, LABELS)
        assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(ROWS))


def test_a_frame_without_names_is_matched_by_position(model):
    assert_array_equal(model.predict(pd.DataFrame(ROWS)), model.predict(ROWS))


def test_a_masked_cell_is_missing(model):
    with pytest.raises(ss.InputError, match="Row 1, column 'b': the value is missing"):
        model.predict(np.ma.masked_equal(ROWS, 3))
