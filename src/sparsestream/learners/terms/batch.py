"""The search on plain arrays."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.core.threads import one_blas_thread
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.search import Search, Table
from sparsestream.learners.terms.tuning import TUNING


def fit_terms(
    X: Array,
    y: Array,
    weights: Array | None = None,
    *,
    search: Search | None = None,
    n_seen: int = 0,
    most_terms: int | None = None,
) -> TermFit:
    """Grow terms on the rows, and fit them together with the columns.

    To go on after more rows have come, pass the same ``search``, and as ``n_seen`` how many of the
    first rows it has had. That takes one round, unless the rows have grown by much.
    """
    search, fit = search or Search(seed=0), TermFit.empty()
    weights = np.ones(len(y)) if weights is None else weights
    new = n_seen + np.random.default_rng(search.seed).permutation(len(y) - n_seen)
    order, features = np.append(np.arange(n_seen), new), np.arange(X.shape[1])
    with one_blas_thread():
        for n in _sizes(n_seen, len(y)):
            rows = order[:n]
            cells = np.ascontiguousarray(X[rows].T, dtype=np.float64)
            table = Table(features, cells, y[rows], weights[rows], np.zeros(n), n_seen)
            fit, n_seen = search.improve(table, most_terms), n
    return fit


def _sizes(n_seen: int, n_rows: int) -> Iterator[int]:
    """Counts of rows that grow to ``n_rows``. A new search has two rounds on all of them."""
    size = max(n_seen, TUNING.first_round // 2)
    while (size := int(size * (1 + TUNING.batch_growth))) < n_rows:
        yield size
    yield from [n_rows] * (1 if n_seen else 2) * (n_rows > 1)
