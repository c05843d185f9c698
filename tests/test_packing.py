import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparsestream as ss
from sparsestream.core.arrays import SparseRow, leaves
from sparsestream.core.predictor import LinearPredictor
from sparsestream.state import container
from sparsestream.state.packing import StaleCacheError, pack, pack_cache, unpack, unpack_cache

SQUARE = np.random.default_rng(0).standard_normal((100, 100))


def with_cell(matrix, place, value):
    matrix[place] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "is_halved"),
    [
        (np.tril(SQUARE), True),
        (np.triu(SQUARE), True),
        (SQUARE + SQUARE.T, True),
        (np.eye(100), True),
        ((SQUARE + SQUARE.T).astype(np.float32), True),
        (with_cell(SQUARE + SQUARE.T, (3, 3), np.nan), True),
        (with_cell(np.tril(SQUARE), (0, 99), -0.0), False),
        (with_cell(SQUARE + SQUARE.T, (98, 99), 1.0), False),
        (SQUARE, False),
    ],
)
def test_a_triangle_is_stored_only_where_it_restores_every_bit(matrix, is_halved):
    data = pack_cache(matrix)
    loaded = unpack_cache(data)
    assert loaded.tobytes() == matrix.tobytes()
    assert loaded.flags.c_contiguous
    assert loaded.flags.writeable
    assert (len(data) < 0.52 * matrix.nbytes) == is_halved


def test_a_cache_keeps_the_packages_own_classes():
    tree = {"a": [SparseRow(np.array([1]), np.array([2.0])), LinearPredictor(np.ones(2), 3.0)]}
    assert repr(unpack_cache(pack_cache(tree))) == repr(tree)


def test_a_cached_learner_resumes_exactly_and_shares_no_array_with_its_twin(stream):
    X, y = stream
    model = ss.SequentialRidge().fit(X[:50], y[:50])
    first, second = unpack_cache(pack_cache([model, model]))
    assert not any(map(np.shares_memory, leaves(first._state), leaves(second._state)))
    expected = model.predict_then_learn(X[50:], y[50:])
    assert_array_equal(first.predict_then_learn(X[50:], y[50:]), expected)


def test_a_cache_from_other_code_is_stale(monkeypatch):
    data = pack_cache([1.0])
    monkeypatch.setattr(container, "REVISION", b"other")
    with pytest.raises(StaleCacheError, match="another revision"):
        unpack_cache(data)


def test_every_damage_is_noticed():
    for write, read, error in [
        (pack_cache, unpack_cache, StaleCacheError),
        (pack, unpack, ss.InputError),
    ]:
        good = write({"a": np.arange(3.0)})
        for i in range(len(good)):
            for data in (good[:i], good[:i] + bytes([good[i] ^ 2]) + good[i + 1 :]):
                with pytest.raises(error):
                    read(data)


def test_lasting_data_outlives_the_code(monkeypatch):
    tree = {"text": np.array(["é", None], object), "model": ss.SequentialRidge(), "x": [0.5]}
    data = pack(tree)
    monkeypatch.setattr(container, "REVISION", b"other")
    assert repr(unpack(data)) == repr(tree)


def test_an_internal_class_is_not_lasting_data():
    with pytest.raises(ss.InputError, match=r"holds a sparsestream\.core\.predictor"):
        pack([LinearPredictor(np.ones(1))])
