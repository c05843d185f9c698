"""What each learner is proved to achieve, evaluated on a stream. See ``docs/theory.md``."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from sparsestream.core.arrays import Array
from sparsestream.core.estimator import OnlineRegressor, check_learner
from sparsestream.core.parameters import check_number
from sparsestream.errors import InputError
from sparsestream.learners.exponentiated_gradient import ExponentiatedGradient
from sparsestream.learners.mixture import Mixture, prior_weights
from sparsestream.learners.mixture.mixing import REACH
from sparsestream.learners.priming import PrimedLeastSquares
from sparsestream.learners.scale_free import SMALLEST_TEMPERATURE, ScaleFreeGradient
from sparsestream.learners.seqsew import SeqSEW
from sparsestream.learners.sequential_ridge import SequentialRidge
from sparsestream.theory.comparators import Comparator, read_comparator, read_stream
from sparsestream.theory.seqsew_bounds import seqsew_bound, seqsew_star_bound

_SLACK = 1 + 1e-12  # a condition may fail by this factor, for rounding


class _Game(NamedTuple):
    X: Array
    y: Array
    u: Array
    loss: float  # of u
    largest_label: float


def regret_bound(
    learner: OnlineRegressor[Any], X: Any, y: Any, comparator: Comparator | ArrayLike
) -> float:
    """The most that a fresh ``learner`` can lose on the stream beyond what ``comparator`` loses.

    It is infinite where no theorem applies, as when the comparator lies outside the learner's
    ball. The theorems take every label as known before the next row, and every weight as 1.

    >>> guard = ExponentiatedGradient(radius=1, feature_bound=1)
    >>> round(regret_bound(guard, [[1, -1], [1, 1]], [1, 1], [1, 0]), 3)  # 2 ln(2d)
    2.773
    """
    check_learner(learner)
    clone(learner)._begin(1, ())  # checks its parameters
    X, y = read_stream(X, y)
    u, intercept = read_comparator(comparator, X.shape[1])
    if intercept:
        raise InputError("The bounds hold against comparators without an intercept.")
    return _bound(learner, _Game(X, y, u, float(((y - X @ u) ** 2).sum()), float(np.abs(y).max())))


def sparsity_benchmark(k: int, d: int) -> float:
    """k ln(d / k), the order of the regret that the open problem asks for with k of d features.

    >>> round(sparsity_benchmark(2, 1000), 1)
    12.4
    """
    check_number("k", k, at_least=1, whole=True)
    check_number("d", d, at_least=k, whole=True)
    return k * math.log(d / k)


def _bound(learner: OnlineRegressor[Any], game: _Game) -> float:
    if game.largest_label > (getattr(learner, "bound", None) or math.inf):
        return math.inf
    match learner:
        case Mixture():
            return _mixture(learner, game)
        case ExponentiatedGradient():
            return _exponentiated_gradient(learner, game)
        case ScaleFreeGradient():
            return _scale_free(game)
        case SequentialRidge(alpha=alpha):
            log_det = np.log1p(np.linalg.svdvals(game.X) ** 2 / alpha).sum()
            return float(alpha * game.u @ game.u + game.largest_label**2 * log_det)
        case PrimedLeastSquares():
            return _priming(learner, game)
        case SeqSEW(eta="auto"):
            return _mixture(learner._ladder(), game)
        case SeqSEW(eta="theory"):
            return _seqsew(learner, game)
    return math.inf


def _mixture(mixture: Mixture, game: _Game) -> float:
    nats = -np.log(prior_weights(mixture.prior, len(mixture.learners)))
    bound, largest = mixture.bound, game.largest_label
    if mixture.rule == "mean":
        error = (bound or REACH * largest) + largest
        costs = (2 * nats + 1) * error**2 + (0 if bound else largest**2)
    else:
        costs = 2 * bound**2 * nats if bound else (4 * nats + 2) * largest**2
    return float((costs + [_bound(member, game) for member in mixture.learners]).min())


def _exponentiated_gradient(learner: ExponentiatedGradient, game: _Game) -> float:
    radius, largest, nats = learner.radius, float(np.abs(game.X).max()), math.log(2 * len(game.u))
    if radius is None or np.abs(game.u).sum() > radius * _SLACK:
        return math.inf
    if learner.feature_bound is None:
        reach = 4 * radius * largest * math.sqrt(nats + 4)
        return reach**2 + reach * math.sqrt(game.loss)
    if largest > learner.feature_bound:
        return math.inf
    base = 2 * (radius * learner.feature_bound) ** 2 * nats
    return base + game.loss + 2 * math.sqrt(game.loss * (game.loss + base))


def _scale_free(game: _Game) -> float:
    (n_rows, d), sizes, largest = game.X.shape, np.abs(game.u), game.largest_label
    if not largest:
        return 0.0
    first, cells = abs(game.y[game.y != 0][0]), np.abs(game.X)
    reach = float(sizes @ cells.max(axis=0))
    known = np.maximum.accumulate(np.abs(np.append(0.0, game.y[:-1])))
    # Each temperature, from its first value to a bound on its last, as logarithms.
    used = (sizes > 0) & cells.any(axis=0)
    hints = 4 * known[:, None] * cells[:, used]
    starts = hints[(hints > 0).argmax(axis=0), np.arange(used.sum())]
    ends = np.log(2 * largest * math.sqrt(n_rows + 4) * cells[:, used].max(axis=0))
    growth = np.where(starts > 0, ends - np.log(np.maximum(starts, SMALLEST_TEMPERATURE)), 0.0)
    nats = np.logaddexp(
        0, np.log(2 * d * sizes[used] / first) - math.log(first) + ends + 2 * growth
    )
    slope = 2 * float(sizes[used] * cells[:, used].max(axis=0) @ nats)
    fixed = 2 * first**2 + 2 * largest * (reach + largest)
    return float(fixed + slope**2 + slope * math.sqrt(game.loss + fixed + 16 * largest**2))


def _priming(learner: PrimedLeastSquares, game: _Game) -> float:
    """A learner that fits a noise-free past exactly errs only on rows outside its span."""
    one_feature = np.count_nonzero(game.u) <= 1 and not callable(learner.rule)
    interpolates = not learner.ridge and (one_feature or learner.rule in ("multivariate", "none"))
    noise_free = game.loss <= len(game.X) * ((_SLACK - 1) * game.largest_label) ** 2
    if not (interpolates and noise_free and learner.clip and game.largest_label <= learner.clip):
        return math.inf
    return float((learner.clip + game.largest_label) ** 2 * np.linalg.matrix_rank(game.X))


def _seqsew(learner: SeqSEW, game: _Game) -> float:
    squares, doubling = float((game.X**2).sum()) or 1.0, learner.tau is None
    if learner.tau is not None:
        tuned_for = ((4 * learner.bound if learner.bound else 1.0) / learner.tau) ** 2
        if squares > tuned_for * _SLACK:
            return math.inf
        squares = tuned_for
    if learner.bound:
        return seqsew_bound(game.u, bound=learner.bound, feature_squares=squares, doubling=doubling)
    return seqsew_star_bound(
        game.u,
        largest_label=game.largest_label,
        feature_squares=squares,
        doubling=doubling,
        variant=learner.variant,
    )
