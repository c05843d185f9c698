"""Sparse regressions of many targets on one set of features, refitted as the cases settle.

All targets share one Gram matrix. At each refit a weight's ridge penalty is set inversely to its
last size, which is one step of the lasso's majorisation, and conjugate gradients solve all the
targets at once, from their last weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import kernel
from sparsestream.core.operators import add_scaled, fill

FEWEST_CASES = 20
STRENGTH = 0.22  # of the penalty, over the norm of the residuals
SMALL_WEIGHT = 0.015  # below this the penalty is a ridge's
ITERATIONS = 8


class Lessons(NamedTuple):
    cases: Indices  # in the order that their labels are complete
    ready: Indices  # for each case, how many of those came before it
    clock: Array  # for each case, its time in half-lives
    overlap: float  # how many cases it takes to tell as much as an independent one


def running_lasso(X: Array, Y: Array, lessons: Lessons) -> Array:
    """Forecasts of each row of ``Y``, or NaN before there is a fit. ``X[:, 0]`` is 1."""
    d, width = X.shape[1], Y.shape[1]
    gram, cross, squares = np.zeros((d, d)), np.zeros((d, width)), np.zeros(width)
    weights, forecasts = np.zeros((d, width)), np.full(Y.shape, np.nan)
    order = np.argsort(lessons.ready, kind="stable")
    done, count, now, typical = 0, FEWEST_CASES, -np.inf, 0.0
    while count <= len(lessons.cases):
        new = lessons.cases[done:count]
        x, y = X[new], Y[new]
        sizes = np.abs(y - x @ weights).mean(axis=1)
        typical += (np.median(sizes) - typical) * (min(1, len(new) / 100) if done else 1)
        # Huber's weights, by whole cases, since the targets share the Gram matrix.
        roots = np.maximum(sizes / (1.5 * typical + 1e-9), 1)[:, None] ** -0.5
        x, y = roots * x, roots * y
        decay, now = 0.5 ** max(lessons.clock[new[-1]] - now, 0), lessons.clock[new[-1]]
        gram, cross = decay * gram + x.T @ x, decay * cross + x.T @ y
        squares = decay * squares + (y * y).sum(axis=0)
        for _ in range(1 if done else 3):
            weights = _refit(gram, cross, squares, weights, lessons.overlap)
        done, count = count, count + _gap(count, lessons.overlap)
        first, stop = np.searchsorted(lessons.ready, [done, count], sorter=order)
        _multiply(X, order[first:stop], weights, forecasts)
    return forecasts


def _gap(count: int, overlap: float) -> int:
    """The cases until the next refit: 15% at first, then 20 or more, and 10% in the end."""
    return max(3, min(int(0.15 * count), int(20 * overlap**0.5)), (count - 2500) // 10)


def _refit(gram: Array, cross: Array, squares: Array, weights: Array, overlap: float) -> Array:
    fitted, n = gram @ weights, gram[0, 0]
    residual_squares = np.maximum(squares - (weights * (2 * cross - fitted)).sum(axis=0), 1e-9 * n)
    strength = STRENGTH * np.sqrt(residual_squares * overlap) * (1 + 0.5 * len(weights) / n)
    penalties = strength / (np.abs(weights) + SMALL_WEIGHT)
    penalties[0] = 1e-3
    scaling = 1 / (0.2 * gram.diagonal()[:, None] + penalties)
    residual = cross - fitted - penalties * weights
    direction = scaling * residual
    progress = (residual * direction).sum(axis=0)
    for _ in range(ITERATIONS):
        image = gram @ direction + penalties * direction
        length = progress / ((direction * image).sum(axis=0) + 1e-200)
        weights = weights + length * direction
        residual -= length * image
        scaled = scaling * residual
        before, progress = progress, (residual * scaled).sum(axis=0)
        direction = scaled + progress / (before + 1e-200) * direction
    return weights


@kernel
def _multiply(X: Array, rows: Indices, weights: Array, products: Array) -> None:
    """Row by row: BLAS would round a row differently according to how many came with it."""
    for row in rows:
        fill(products[row], 0.0)
        for j in range(len(weights)):
            add_scaled(products[row], X[row, j], weights[j])
