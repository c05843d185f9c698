"""Grown terms against LightGBM, against the linear learner, and against themselves at a tenth."""

from collections.abc import Iterator
from functools import partial

import narrow_tables
import streams
from harness import Case, Job, whole
from sklearn.datasets import make_friedman1

import sparsestream as ss


def ten_times(job: Job) -> Job:
    return lambda: [job() for _ in range(10)]


def cases() -> Iterator[Case]:
    for name, table in narrow_tables.load().items():
        ours, trees = partial(narrow_tables.ours, table), partial(narrow_tables.trees, table)
        yield Case(name, ours, "LightGBM's defaults, by table", trees)
    grown, linear = ss.SparseRegressor(), ss.SparseRegressor(terms=None)
    for name in streams.names():
        X, y, _ = streams.load(name)
        yield Case(name, whole(grown, X, y), "terms=None, by stream", whole(linear, X, y))

    def friedman(n: int, d: int) -> Job:
        return whole(grown, *make_friedman1(n, d, noise=1.0, random_state=0))

    for n, d in ((20_000, 10), (200_000, 10), (2_000_000, 10)):
        tenth = ten_times(friedman(n // 10, d))
        yield Case(
            f"Friedman, {n:,} x {d}", friedman(n, d), "ten runs on a tenth of the rows", tenth
        )
    for n, d in ((5000, 100), (5000, 1000)):
        tenth = ten_times(friedman(n, d // 10))
        yield Case(
            f"Friedman, {n:,} x {d}", friedman(n, d), "ten runs on a tenth of the columns", tenth
        )
