"""Exponential weights over supports, by a collapsed Gibbs chain.

On standardised features the prior is spike and slab: a support of k features has prior mass
proportional to rho^k / C(d, k), its coefficients are normal, and they and the noise variance are
integrated out. A move empties one place in the support (or takes a vacant one) and draws its
successor from all features and "none". Estimates average over that draw, not just its outcome.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sparsestream.core.arrays import Array, Indices, padded
from sparsestream.core.fields import Fields
from sparsestream.core.kernel import inlined, kernel, vectorised
from sparsestream.core.operators import add_scaled, clip, dot, exp, fill, log, set_scaled, total
from sparsestream.core.random import Seed, below, uniform
from sparsestream.learners.default.memory import Correlations, column

_ROUNDS = 2  # the slab's variance is estimated anew after each
_EMPTYING = 0.6  # the share of moves that empty a place
_LARGEST_SUPPORT = 160
_VECTORS = 12  # of working space, beside the loadings
_SMALLEST_PENALTY = 1e-9
_LEAST_NEW = 1e-6  # a feature with less outside the support cannot enter: rounding would take over
_SMALLEST_RESIDUAL = 1e-11  # of the target's variance: rounding must not look like signal


class Posterior(NamedTuple):
    inclusion: Array
    mean: Array
    square: Array  # E[w_j^2]


class Sweep(NamedTuple):
    """The ridge fit on a support S, with A = C[S, S] + penalty I for the correlations C."""

    support: Indices
    inverse: Array  # A^-1
    loadings: Array  # A^-1 C[S, :]
    beta: Array  # the coefficients on S
    residual: Array  # (d,) each feature's product with the residual
    unexplained: Array  # (d,) its squared length outside S, plus the penalty
    odds: Array  # (d,) its prior odds of entering; 0 inside S
    scratch: Array  # (4, d)


@dataclass
class Chain:
    """Where the chain stopped, from which the next refit goes on, and its estimates so far."""

    support: Indices
    estimates: Array  # (3, m) the fields of a `Posterior`
    signal_to_noise: float = 0.3  # the slab's variance over the noise's
    noise: float = 1.0  # the share of the target's variance that is left unexplained

    @classmethod
    def empty(cls, m: int) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros((3, m)))

    @property
    def posterior(self) -> Posterior:
        return Posterior(self.estimates[0], self.estimates[1], self.estimates[2])

    def sample(
        self, problem: Correlations, prior: Array, moves: int, carried: float, seed: Seed,
        tuning: Fields,
    ) -> None:  # fmt: skip
        """``prior`` multiplies each feature's prior odds, and is infinite where one must be in.

        The share ``carried`` of the last estimates is kept, which evens out the sampling.
        """
        m, rows = len(prior), problem.rows
        room = int(min(max(40, rows / 4), _LARGEST_SUPPORT, rows / 2))
        most = min(room + int(np.count_nonzero(prior == math.inf)), m)
        support = np.empty(most, np.int64)
        work = np.empty((most, most)), np.empty((most + _VECTORS, m))
        size, self.signal_to_noise, self.noise = _sample(
            problem, prior, self.support, self.signal_to_noise, moves, carried, seed, tuning,
            self.estimates, support, *work,
        )  # fmt: skip
        self.support = support[:size]

    def select(self, kept: Indices, extra: int) -> None:
        self.support = np.flatnonzero(np.isin(kept, self.support))
        self.estimates = padded(self.estimates[:, kept], extra)


@inlined
def _add(problem: Correlations, sweep: Sweep, k: int, j: int, penalty: float) -> float:
    """Put feature j in place k, and return the fall in the residual sum of squares."""
    support, inverse, loadings, beta, residual, unexplained, odds, scratch = sweep
    correlation, outside = scratch[0], scratch[1]
    column(problem, j, correlation)
    set_scaled(outside, 1.0, correlation)
    for a in range(k):
        add_scaled(outside, -correlation[support[a]], loadings[a])
    pivot = 1.0 / max(unexplained[j], penalty)
    slope = residual[j] * pivot
    fall: float = residual[j] * slope
    new = loadings[k]
    set_scaled(new, pivot, outside)
    for a in range(k):
        for b in range(k):
            inverse[a, b] += loadings[a, j] * loadings[b, j] * pivot
        inverse[a, k] = inverse[k, a] = -loadings[a, j] * pivot
    for a in range(k):
        beta[a] -= loadings[a, j] * slope
        add_scaled(loadings[a], -loadings[a, j], new)
    for i in range(new.size):
        residual[i] -= outside[i] * slope
        unexplained[i] -= outside[i] * new[i]
    support[k], inverse[k, k], beta[k], odds[j] = j, pivot, slope, 0.0
    return fall


@inlined
def _without(sweep: Sweep, a: int, residual: Array, unexplained: Array) -> None:
    """Write what the residual products and unexplained lengths are once place a is emptied."""
    pivot = 1.0 / sweep.inverse[a, a]
    loading, shift = sweep.loadings[a], sweep.beta[a] * pivot
    for i in range(loading.size):
        residual[i] = sweep.residual[i] + shift * loading[i]
        unexplained[i] = sweep.unexplained[i] + pivot * loading[i] * loading[i]
    residual[sweep.support[a]], unexplained[sweep.support[a]] = shift, pivot


@inlined
def _remove(sweep: Sweep, k: int, a: int, residual: Array, unexplained: Array) -> None:
    """Empty place a, given the results of `_without`, and move the last feature into it."""
    support, inverse, loadings, beta = sweep[:4]
    set_scaled(sweep.residual, 1.0, residual)
    set_scaled(sweep.unexplained, 1.0, unexplained)
    for b in range(k):
        if b != a:
            share = inverse[b, a] / inverse[a, a]
            add_scaled(loadings[b], -share, loadings[a])
            add_scaled(inverse[b, :k], -share, inverse[a])
            beta[b] -= share * beta[a]
            loadings[b, support[a]] = -share
    last = k - 1
    support[a], beta[a] = support[last], beta[last]
    set_scaled(loadings[a], 1.0, loadings[last])
    set_scaled(inverse[a], 1.0, inverse[last])
    for b in range(k):
        inverse[b, a] = inverse[b, last]


@vectorised
def _largest(values: Array, floor: float) -> float:
    # Non-negative floats are ordered as their bits are, and a maximum of integers is vectorised.
    top = np.int64(0)
    for j in range(values.size):
        top = max(top, np.float64(values[j] - floor).view(np.int64))
    return floor + np.int64(top).view(np.float64)


class Vacancy(NamedTuple):
    """The fit once a place is emptied."""

    place: int  # -1 if none was, and a new place is offered
    residual: Array
    unexplained: Array
    rss: float


@inlined
def _successor_chances(
    vacancy: Vacancy, odds: Array, none: float, penalty: float, rows: float, out: Array
) -> float:
    """Write each feature's probability of filling the place; return that of none doing so."""
    _, residual, unexplained, rss = vacancy
    for j in range(out.size):
        left = max(rss - residual[j] * residual[j] / unexplained[j], _SMALLEST_RESIDUAL)
        may_enter = (unexplained[j] > _LEAST_NEW) & (odds[j] > 0.0)
        out[j] = -0.5 * rows * log(left) if may_enter else -math.inf
    empty = -0.5 * rows * log(rss)
    top = _largest(out, empty)
    for j in range(out.size):
        out[j] = exp(out[j] - top) * odds[j] / math.sqrt(max(unexplained[j], penalty))
    none *= exp(empty - top) / math.sqrt(penalty)
    share = 1.0 / (total(out) + none)
    for j in range(out.size):
        out[j] *= share
    return none * share


@inlined
def _add_estimates(
    sums: Posterior, sweep: Sweep, k: int, vacancy: Vacancy, penalty: float, variance: float
) -> None:
    """Average over the successors, whose chances are in the sweep's first scratch row."""
    support, inverse, loadings, beta = sweep[:4]
    a, residual, unexplained, _ = vacancy
    chance, slopes = sweep.scratch[0], sweep.scratch[1]
    for j in range(chance.size):
        pivot = 1.0 / max(unexplained[j], penalty)
        slope = residual[j] * pivot
        slopes[j] = chance[j] * slope
        sums.inclusion[j] += chance[j]
        sums.mean[j] += slopes[j]
        sums.square[j] += slopes[j] * slope + chance[j] * variance * pivot
    freed = 0.0
    if a >= 0:
        freed = beta[a] - slopes[support[a]]
        slopes[support[a]] = 0.0
        freed -= dot(slopes, loadings[a])
    for b in range(k):
        if b != a:
            mean = beta[b] - dot(slopes, loadings[b])
            if a >= 0:
                mean -= inverse[b, a] / inverse[a, a] * freed
            sums.inclusion[support[b]] += 1.0
            sums.mean[support[b]] += mean
            sums.square[support[b]] += mean * mean + variance * inverse[b, b]


@inlined
def _draw(chance: Array, none: float, seed: Seed) -> int:
    """A feature, or -1 for none."""
    left = uniform(seed) - none
    for j in range(chance.size if left > 0.0 else 0):
        left -= chance[j]
        if left <= 0.0:
            return j
    return -1


@inlined
def _walk(
    problem: Correlations, sweep: Sweep, prior: Array, k: int, forced: int, penalty: float,
    moves: int, size_prior: float, seed: Seed, sums: Posterior,
) -> tuple[int, float]:  # fmt: skip
    """Add each move's estimates to ``sums``; return the support's size and the noise variance."""
    support, beta, odds, chance = sweep.support, sweep.beta, sweep.odds, sweep.scratch[0]
    set_scaled(sweep.residual, 1.0, problem.target)
    set_scaled(odds, 1.0, prior)
    fill(sweep.unexplained, 1.0 + penalty)
    rss, noise, candidates = 1.0, 0.0, 0
    for j in range(prior.size):
        candidates += prior[j] > 0.0
    wanted, k = k, 0
    for move in range(-wanted, moves):
        if move < 0:  # these rebuild the fit at this penalty
            successor = support[wanted + move]
            if k >= forced and sweep.unexplained[successor] <= _LEAST_NEW:
                continue
        else:
            a = forced + below(seed, k - forced) if k > forced and uniform(seed) < _EMPTYING else -1
            vacancy, rest = Vacancy(a, sweep.residual, sweep.unexplained, rss), k - forced
            if a >= 0:
                residual, unexplained = sweep.scratch[2], sweep.scratch[3]
                _without(sweep, a, residual, unexplained)
                vacancy = Vacancy(a, residual, unexplained, rss + beta[a] * residual[support[a]])
                odds[support[a]] = prior[support[a]]
                rest -= 1
            if rest + forced < support.size:
                # The prior's ratio, and that of the chances of proposing the move from either side.
                proposal = (1.0 - _EMPTYING if rest else 1.0) / _EMPTYING
                none = max(candidates - rest, 1) * proposal / size_prior
                none = _successor_chances(vacancy, odds, none, penalty, problem.rows - 1.0, chance)
            else:
                none = 1.0
                fill(chance, 0.0)
            _add_estimates(sums, sweep, k, vacancy, penalty, rss / problem.rows)
            noise += rss / moves
            successor = _draw(chance, none, seed)
            if a >= 0 and successor == support[a]:
                odds[successor] = 0.0
                continue
            if a >= 0:
                _remove(sweep, k, a, vacancy.residual, vacancy.unexplained)
                k, rss = k - 1, vacancy.rss
        if successor >= 0:
            rss = max(rss - _add(problem, sweep, k, successor, penalty), _SMALLEST_RESIDUAL)
            k += 1
    return k, noise


@kernel
def _sample(
    problem: Correlations, prior: Array, start: Indices, signal_to_noise: float, moves: int,
    carried: float, seed: Seed, tunings: Fields, estimates: Array, support: Indices,
    inverse: Array, work: Array,
) -> tuple[int, float, float]:  # fmt: skip
    tuning, noise, size = tunings[0], 1.0, 0
    sums, odds = Posterior(work[0], work[1], work[2]), work[3]
    sweep = Sweep(
        support, inverse, work[_VECTORS:], work[4], work[5], work[6], work[7], work[8:_VECTORS]
    )
    for j in range(prior.size):
        is_usable, is_forced = problem.scale[j] > 0.0, prior[j] == math.inf
        odds[j] = prior[j] if is_usable and not is_forced else 0.0
        sums.inclusion[j] = sums.mean[j] = sums.square[j] = 0.0
        if is_usable and is_forced:
            support[size], size = j, size + 1
    forced = size
    for a in range(start.size):
        if odds[start[a]] and size < support.size:
            support[size], size = start[a], size + 1
    for stage in range(1, _ROUNDS + 1):
        penalty = 1.0 / (problem.rows * signal_to_noise)
        penalty = clip(penalty, _SMALLEST_PENALTY, tuning.largest_penalty)
        size, noise = _walk(
            problem, sweep, odds, size, forced, penalty, moves, tuning.size_prior, seed, sums
        )
        count = stage * moves
        slab = (tuning.slab + total(sums.square) / count) / (1.0 + total(sums.inclusion) / count)
        signal_to_noise = slab / noise
    for row in range(len(estimates)):
        set_scaled(estimates[row], carried, estimates[row])
        add_scaled(estimates[row], (1.0 - carried) / (_ROUNDS * moves), work[row])
    return size, signal_to_noise, noise
