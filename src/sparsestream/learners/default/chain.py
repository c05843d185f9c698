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
from sparsestream.core.operators import (
    SHORT_EXP,
    SHORT_LOG,
    add_scaled,
    clip,
    dot,
    exp,
    fill,
    log,
    set_scaled,
    total,
)
from sparsestream.core.random import Seed, below, uniform
from sparsestream.learners.default.memory import Correlations, column

_EMPTYING = 0.6  # the share of moves that empty a place
_LARGEST_SUPPORT = 160
_VECTORS = 13  # of working space, beside the loadings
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


@dataclass
class Chain:
    """Where the chain stopped, from which the next refit goes on, and its estimates so far."""

    support: Indices
    estimates: Array  # (2, m) each feature's inclusion probability, and E[w_j^2]
    signal_to_noise: float = 0.3  # the slab's variance over the noise's
    noise: float = 1.0  # the share of the target's variance that is left unexplained
    doubt: float = 1.0  # the share of the support that is not sure
    likeness: float = 0.0  # the share of the other features' variance that the support explains

    @classmethod
    def empty(cls, m: int) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros((2, m)))

    @property
    def inclusion(self) -> Array:
        return self.estimates[0]  # type: ignore[no-any-return]

    def sample(
        self, problem: Correlations, prior: Array, moves: int, freshness: float, seed: Seed,
        tunings: Fields, out: Array,
    ) -> None:  # fmt: skip
        """Update the posterior mean in ``out``. Old estimates count by their ``freshness``.

        ``prior`` multiplies each feature's prior odds, and is infinite where one must be in.
        """
        m, rows = len(prior), problem.rows
        room = int(min(max(40, rows / 4), _LARGEST_SUPPORT, rows / 2))
        most = min(room + int(np.count_nonzero(np.isinf(prior))), m)
        support = np.empty(most, np.int64)
        size, self.signal_to_noise, self.noise, self.doubt, self.likeness = _sample(
            problem, prior, self.support, self.signal_to_noise, moves, freshness, seed, tunings,
            self.estimates, out, support, np.empty((most, most)), np.empty((most + _VECTORS, m)),
        )  # fmt: skip
        self.support = support[:size]

    def select(self, kept: Indices, extra: int) -> None:
        self.support = np.flatnonzero(np.isin(kept, self.support))
        self.estimates = padded(self.estimates[:, kept], extra)


@inlined
def _add(
    problem: Correlations, sweep: Sweep, k: int, j: int, penalty: float, correlation: Array,
    outside: Array,
) -> float:  # fmt: skip
    """Put feature j in place k, and return the fall in the residual sum of squares."""
    support, inverse, loadings, beta, residual, unexplained = sweep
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
    support[k], inverse[k, k], beta[k] = j, pivot, slope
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
def _remove(sweep: Sweep, k: int, a: int, vacancy: Vacancy) -> None:
    """Empty place a, and move the last feature into it."""
    support, inverse, loadings, beta, residual, unexplained = sweep
    for i in range(residual.size):
        residual[i], unexplained[i] = vacancy.residual[i], vacancy.unexplained[i]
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
    for b in range(k):
        inverse[a, b] = inverse[last, b]
    for b in range(k):
        inverse[b, a] = inverse[b, last]


@vectorised
def _largest(values: Array) -> float:
    """The largest value, or 0."""
    # Non-negative floats are ordered as their bits are, and a maximum of integers is vectorised.
    top = np.int64(0)
    for j in range(values.size):
        top = max(top, np.float64(values[j]).view(np.int64))
    return np.int64(top).view(np.float64)


class Vacancy(NamedTuple):
    """The fit once a place is emptied, or as it is if a new place is offered."""

    residual: Array
    unexplained: Array
    rss: float


class Offers(NamedTuple):
    """What would come of each feature's filling a vacancy."""

    chance: Array  # its probability, up to a factor
    slope: Array  # its coefficient
    pivot: Array  # one over its unexplained length


@inlined
def _write_offers(
    vacancy: Vacancy, odds: Array, none: float, penalty: float, rows: float, offers: Offers
) -> float:
    """Return the probability that no feature fills the place, up to the same factor."""
    (residual, unexplained, rss), (chance, slope, pivot) = vacancy, offers
    for j in range(chance.size):
        pivot[j] = 1.0 / max(unexplained[j], penalty)
        slope[j] = residual[j] * pivot[j]
    for j in range(chance.size):
        left = max(1.0 - residual[j] * slope[j] * (1.0 / rss), _SMALLEST_RESIDUAL / rss)
        may_enter = (pivot[j] < 1.0 / _LEAST_NEW) & (odds[j] > 0.0)
        chance[j] = -0.5 * rows * log(left, SHORT_LOG) if may_enter else -math.inf
    top = _largest(chance)
    for j in range(chance.size):
        chance[j] = exp(chance[j] - top, SHORT_EXP) * odds[j] * math.sqrt(pivot[j])
    return none * exp(-top, SHORT_EXP) / math.sqrt(penalty)


@inlined
def _add_estimates(
    sums: Posterior, sweep: Sweep, k: int, a: int, offers: Offers, share: float, variance: float
) -> None:
    """Average over the successors of place a. ``share`` makes their chances probabilities."""
    (support, inverse, loadings, beta), (chance, slopes, pivot) = sweep[:4], offers
    for j in range(chance.size):
        probability = share * chance[j]
        sums.square[j] += probability * (slopes[j] * slopes[j] + variance * pivot[j])
        slopes[j] *= probability
    add_scaled(sums.inclusion, share, chance)
    add_scaled(sums.mean, 1.0, slopes)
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
def _draw(chance: Array, left: float) -> int:
    """The feature at which the chances add up to ``left``, or -1 for none."""
    for start in range(0, chance.size if left > 0.0 else 0, 64):
        block = chance[start : start + 64]
        mass = total(block)
        for j in range(block.size if left <= mass else 0):
            left -= block[j]
            if left <= 0.0:
                return start + j
        left -= mass
    return -1


@kernel
def _sample(
    problem: Correlations, given: Array, start: Indices, signal_to_noise: float, moves: int,
    freshness: float, seed: Seed, tunings: Fields, estimates: Array, out: Array, support: Indices,
    inverse: Array, work: Array,
) -> tuple[int, float, float, float, float]:  # fmt: skip
    """Return the support's size, and the chain's new `signal_to_noise` and the fields after it."""
    tuning, rows, wanted, candidates = tunings[0], problem.rows, 0, 0
    penalty = clip(1.0 / (rows * signal_to_noise), _SMALLEST_PENALTY, tuning.largest_penalty)
    sums, offers = Posterior(work[0], work[1], work[2]), Offers(work[3], work[4], work[5])
    prior, odds, beta, residual, unexplained = work[6], work[7], work[8], work[9], work[10]
    sweep = Sweep(support, inverse, work[_VECTORS:], beta, work[11], work[12])
    for j in range(given.size):
        is_usable, is_forced = problem.scale[j] > 0.0, given[j] == math.inf
        prior[j] = odds[j] = given[j] if is_usable and not is_forced else 0.0
        sums.inclusion[j] = sums.mean[j] = sums.square[j] = 0.0
        sweep.residual[j], sweep.unexplained[j] = problem.target[j], 1.0 + penalty
        candidates += prior[j] > 0.0
        if is_usable and is_forced:
            support[wanted], wanted = j, wanted + 1
    forced, k, rss, noise = wanted, 0, 1.0, 0.0
    for a in range(start.size):
        if prior[start[a]] and wanted < support.size:
            support[wanted], wanted = start[a], wanted + 1

    for move in range(-wanted, moves):
        if move < 0:  # these rebuild the last fit on the new rows
            successor = support[wanted + move]
            if k >= forced and sweep.unexplained[successor] <= _LEAST_NEW:
                continue
        else:
            a = forced + below(seed, k - forced) if k > forced and uniform(seed) < _EMPTYING else -1
            vacancy, rest = Vacancy(sweep.residual, sweep.unexplained, rss), k - forced
            if a >= 0:
                _without(sweep, a, residual, unexplained)
                vacancy = Vacancy(residual, unexplained, rss + beta[a] * residual[support[a]])
                odds[support[a]], rest = prior[support[a]], rest - 1
            # The prior's ratio, and that of the chances of proposing this move from either side.
            proposal = (1.0 - _EMPTYING if rest else 1.0) / _EMPTYING
            none = max(candidates - rest, 1) * proposal / tuning.size_prior
            none = _write_offers(vacancy, odds, none, penalty, rows - 1.0, offers)
            if rest + forced == support.size:
                none = 1.0
                fill(offers.chance, 0.0)
            mass, noise = none + total(offers.chance), noise + rss / moves
            _add_estimates(sums, sweep, k, a, offers, 1.0 / mass, rss / rows)
            successor = _draw(offers.chance, uniform(seed) * mass - none)
            if a >= 0 and successor == support[a]:
                odds[successor] = 0.0
                continue
            if a >= 0:
                _remove(sweep, k, a, vacancy)
                k, rss = k - 1, vacancy.rss
        if successor >= 0:
            fall = _add(problem, sweep, k, successor, penalty, residual, unexplained)
            k, rss, odds[successor] = k + 1, max(rss - fall, _SMALLEST_RESIDUAL), 0.0

    carried, inclusion, power = tuning.carried * freshness, estimates[0], estimates[1]
    for j in range(out.size):
        inclusion[j] += (1.0 - carried) * (sums.inclusion[j] / moves - inclusion[j])
        power[j] += (1.0 - carried) * (sums.square[j] / moves - power[j])
        # The mean is carried in the user's units, since one large cell changes a column's scale.
        mean = sums.mean[j] / moves * problem.scale[j] * problem.length
        out[j] = mean + carried * (out[j] - mean) if carried else mean
    slab = (tuning.slab + total(sums.square) / moves) / (1.0 + total(sums.inclusion) / moves)
    doubt = 1.0 - dot(inclusion, inclusion) / (0.5 + total(inclusion))
    likeness = 1.0 + penalty - total(sweep.unexplained) / out.size - k / rows - k / out.size
    return k, slab / noise, noise, doubt, max(likeness, 0.0)
