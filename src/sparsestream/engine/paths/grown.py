"""A curve of grown terms, which finds the knots and interactions that a fixed dictionary lacks."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.paths.cases import Cases
from sparsestream.engine.paths.curves import MOST_CURVED, Curve, curve_of, curve_rows
from sparsestream.engine.paths.history import History
from sparsestream.learners.terms.batch import fit_terms
from sparsestream.learners.terms.search import Search

LARGEST_CROWD = 4  # a search costs several times what all the other sources do
FEWEST_LABELS = 200
GROWTH = 1.2  # of a series' labels, between searches
MOST_TERMS = 60
MEMORY = 60  # the half-life of the level that is taken out first, in seasons


def grown_curves(history: History, cases: Cases) -> list[Curve]:
    """One curve, where a few series have known columns; otherwise none."""
    pool = history.pool
    if not history.known or history.events or pool.crowd > LARGEST_CROWD:
        return []
    X, level = _inputs(history), history.faded(history.values, MEMORY * pool.span)
    rows = curve_rows(history, cases)
    fitted, y = np.full(rows.shape, np.nan), pool.labels - level
    for first, stop in pairwise(pool.starts):
        labelled = first + np.flatnonzero(np.isfinite(y[first:stop]))
        search, counts = Search(seed=0), _counts(len(labelled))
        edges = np.searchsorted(cases.rows, [*labelled[counts - 1], stop])
        for count, seen, (a, b) in zip(counts, [0, *counts], pairwise(edges), strict=False):
            past = labelled[:count]
            fit = fit_terms(X[past], y[past], search=search, n_seen=seen, most_terms=MOST_TERMS)
            if a < b:
                start = rows[a].min()
                fitted[a:b] = fit.predict(X[start : rows[b - 1, -1] + 1])[rows[a:b] - start]
    fitted += cases.now(level)
    return [curve_of(history, cases, pool.labels, fitted)]


def _counts(labels: int) -> Indices:
    """The numbers of labels at which terms are searched for."""
    counts = (FEWEST_LABELS * GROWTH ** np.arange(64)).astype(int)
    return np.compress(counts <= labels, counts)


def _inputs(history: History) -> Array:
    pool = history.pool
    columns = [*history.known, pool.ticks % pool.season]
    if len(history.known) <= MOST_CURVED:
        columns += [history.faded(x, life) for x in history.known for life in (3, 12, 48)]
    if pool.is_dense:
        columns.append(pool.day_of_week)
    return np.column_stack(columns)
