import pickle

import numpy as np
import pytest

import sparsestream as ss
from sparsestream.errors import RowError, option, spelling


def test_a_bad_row_has_named_fields_that_survive_a_worker():
    with pytest.raises(RowError) as caught:
        ss.SparseRegressor().fit([[1.0, 2.0], [3.0, np.inf]], [1.0, 2.0])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.row, error.column, error.problem) == (1, 1, "the value is infinite (inf).")
    assert str(error) == "Row 1, column 1: the value is infinite (inf)."


@pytest.mark.parametrize(
    ("value", "flag", "keyword"),
    [
        ("#N/A", '--a-b "#N/A"', "a_b='#N/A'"),
        ("#DIV/0!", "--a-b '#DIV/0!'", "a_b='#DIV/0!'"),
        (-999, "--a-b=-999", "a_b=-999"),
        (0, "--a-b 0", "a_b=0"),
    ],
)
def test_an_option_is_spelled_as_its_user_would_type_it(value, flag, keyword):
    with spelling(flags=True):
        assert option("a_b", value) == flag
    assert option("a_b", value) == keyword
