import datetime as dt
import json
import math
import pickle
import struct
import sys
import zlib
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import sparsestream as ss
from sparsestream.learners import all_learners
from sparsestream.state import container

EXAMPLES = [model for cls in all_learners().values() for model in cls._examples()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.state"


def through_file(value, path):
    ss.save(value, path)
    return ss.load(path)


def edit_header(path, old, new):
    """Rewrite a file as docs/state-format.md describes it, without the package's writer."""
    content = path.read_bytes()
    magic, version, size, _, *arrays = struct.unpack("<16sIQIQI", content[:44])
    header = json.dumps(json.loads(content[48 : 48 + size]))
    assert old in header
    header = header.replace(old, new).encode()
    start = struct.pack("<16sIQIQI", magic, version, len(header), zlib.crc32(header), *arrays)
    path.write_bytes(start + struct.pack("<I", zlib.crc32(start)) + header + content[48 + size :])


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("model", EXAMPLES, ids=lambda model: " ".join(repr(model).split())[:70])
def test_every_learner_resumes_exactly(model, stream, path, delay):
    X, y = stream
    X = pd.DataFrame(X, columns=list("abcdef"))
    whole = clone(model).predict_then_learn(X, y, delay=delay)
    model = clone(model)
    for start, stop in [(0, 1), (1, 5), (5, 41), (41, 120)]:
        model = through_file(model, path)
        part = model.predict_then_learn(X[start:stop], y[start:stop], delay=delay)
        assert_array_equal(part, whole[start:stop])
    assert list(model.feature_names_in_) == list("abcdef")


def test_plain_values_keep_their_types(path):
    berlin = dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    values = [
        *(None, True, 2**70, -0.0, 0.1 + 0.2, math.nan, math.inf, -math.inf, "é\udc80", b"\0\xff"),
        *(dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3), berlin, berlin.astimezone(dt.UTC)),
        *(dt.time(3, 4), dt.timedelta(-1, 5, 7), Decimal("1.10"), range(1, 9, 2)),
        *(np.float32(1.5), np.int64(3), np.True_, np.str_("a"), np.datetime64("2026-01-02")),
        {("a", 1): [()], 2: {3}, "2": frozenset([4]), dt.date(2026, 1, 1): {}, None: 0},
        {"array": 0},
    ]
    assert repr(through_file(values, path)) == repr(values)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12.0).reshape(3, 4),
        np.asfortranarray(np.arange(12).reshape(3, 4)),
        np.arange(24, dtype=np.uint8).reshape(4, 6)[::2, ::-3],
        np.arange(8.0)[::2],
        np.zeros((0, 3)),
        np.array(True),
        np.array(["a", "bc"]),
        np.array([["a", None, (1, 2)]], dtype=object),
        np.array(["2026-01-01"], dtype="datetime64[us]"),
        np.array([(1, 2.5)], dtype=[("key", "<u8"), ("label", ">f4")]),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays_come_back_alike_and_writable(array, path):
    loaded = through_file(array, path)
    assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.fnc == array.flags.fnc
    assert loaded.flags.writeable


def test_an_aligned_record_keeps_the_type_that_kernels_were_compiled_for(path):
    kind = np.dtype([("flag", "?"), ("pair", "f8", (2,))], align=True)
    loaded = through_file(np.ones(1, kind), path)
    assert (loaded.dtype, loaded.dtype.isalignedstruct) == (kind, True)


def test_an_array_in_both_the_cache_and_the_lasting_part_is_stored_once_as_a_triangle(path):
    ss.save(ss.SequentialRidge().fit(np.ones((1, 200)), [1.0]), path)
    assert path.stat().st_size < 0.53 * 8 * 200**2


def test_an_edited_cache_is_not_used(path):
    ss.save(ss.SequentialRidge().fit([[1.0]], [2.0]), path)
    edit_header(path, "sparsestream.core.triangular", "colorsys")
    sys.modules.pop("colorsys", None)
    assert ss.load(path).coef_ == 1.0
    assert "colorsys" not in sys.modules


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"name": "SequentialRidge"', '"name": "Path"', "'Path' is not a learner"),
        ('"n_features": 1', '"n_features": 9', r"upper has the shape \(1, 1\), not \(9, 9\)"),
        ("<f8", "|O", "is corrupted: its header is not valid"),
        ("[1, 1]", "[1, 10000000000]", "is corrupted: its header is not valid"),
        ('"learner"', '"call"', "is corrupted: its header is not valid"),
    ],
)
def test_unknown_contents_are_refused(path, old, new, message):
    ss.save(ss.SequentialRidge().fit([[1.0]], [2.0]), path)
    edit_header(path, old, new)
    with pytest.raises(ss.InputError, match=message):
        ss.load(path)


def test_every_cut_and_every_changed_byte_is_named(path):
    ss.save({"a": np.arange(3.0)}, path)
    good = path.read_bytes()
    damaged = [(good + b"\n", "corrupted")]
    for i in range(len(good)):
        changed = good[:i] + bytes([good[i] ^ 2]) + good[i + 1 :]
        damaged += [(good[:i], "truncated" if i else "empty")]
        damaged += [(changed, "corrupted" if i >= 16 else "not a spars")]
    for content, message in damaged:
        path.write_bytes(content)
        with pytest.raises(ss.InputError, match=rf"model\.state is {message}"):
            ss.load(path)
        assert path.read_bytes() == content


def test_absent_foreign_and_newer_files_are_named(path, monkeypatch):
    with pytest.raises(ss.InputError, match="cannot be read: No such file"):
        ss.load(path)
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(ss.InputError, match="is not a sparsestream state file"):
        ss.load(path)
    with monkeypatch.context() as later_release:
        later_release.setattr(container, "FORMAT_VERSION", 3)
        ss.save(1, path)
    with pytest.raises(ss.InputError, match="newer sparsestream: its format is version 3"):
        ss.load(path)


@pytest.mark.parametrize(
    ("value", "message"),
    [(lambda: 0, "holds a function"), (np.random.default_rng(0), r"holds a numpy\.random")],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(path, value, message):
    ss.save("old", path)
    with pytest.raises(ss.InputError, match=rf"PrimedLeastSquares\.rule: it {message}"):
        ss.save(ss.PrimedLeastSquares(value), path)
    assert ss.load(path) == "old"


def test_a_write_that_runs_out_of_room_leaves_the_old_file(path):
    resource = pytest.importorskip("resource")
    ss.save("old", path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(ss.InputError, match=r"Cannot write .* too large"):
            ss.save(np.ones(200_000), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ss.load(path) == "old"
    assert list(path.parent.iterdir()) == [path]
