"""Primed ridge at a whole ladder of penalties, from one Lanczos run.

Shifting a matrix leaves its Krylov spaces as they are, so one basis serves every penalty. Where the
run is cut short, the small penalties give partial least squares, which is itself a sound estimator.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.core.fields import Fields
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import add_scaled, dot, exp, fill, log, set_scaled, total
from sparsestream.learners.default.memory import Correlations, multiply
from sparsestream.learners.default.tuning import Tuning

PENALTIES = 4.0 ** np.arange(2, -11, -1)  # over the rows, for prior variances that sum to 1
_LIKELIEST = 2  # the rung at which the signal is as large as the noise
_MOST_STEPS = 48
_FREE = 10.0  # the prior variance of a feature that must be in


@dataclass
class Ladder:
    """Ridge at every penalty, weighed by how each has forecast the rows that followed its fits."""

    coefs: Array  # (penalties, m), in the user's units
    losses: Array  # (penalties,)

    @classmethod
    def empty(cls, m: int, tuning: Tuning) -> Self:
        distance = np.abs(np.arange(len(PENALTIES)) - _LIKELIEST)
        return cls(np.zeros((len(PENALTIES), m)), tuning.ladder_prior * distance)

    def score(self, cells: Array, targets: Array, noise: float, tuning: Fields) -> None:
        """Add the losses on rows that it was not fitted on, given as Welford increments."""
        _add_losses(cells, targets, self.coefs, self.losses, noise, tuning)

    def refit(
        self, problem: Correlations, power: Array, floor: float, prior: Array, kept: float,
        tuning: Fields, out: Array,
    ) -> None:  # fmt: skip
        """Write the rungs' weighted mean, and keep the share ``kept`` of their losses.

        A feature's prior variance is in proportion to its ``power``, plus ``floor`` times the mean
        power. Where ``prior`` is infinite, it is hardly penalised.
        """
        m = len(power)
        steps = min(_MOST_STEPS, m, len(problem.matrix))
        work = np.empty((steps + 4, m)), np.empty((4, max(steps, len(PENALTIES))))
        _refit(problem, power, floor, prior, kept, tuning, self.losses, self.coefs, out, *work)


@kernel
def _add_losses(
    cells: Array, targets: Array, coefs: Array, losses: Array, noise: float, tunings: Fields
) -> None:
    freedom = tunings[0].freedom
    for r in range(losses.size):
        product = 1.0  # a logarithm for each row would cost more than its forecast
        for t in range(len(cells)):
            error = targets[t] - dot(cells[t], coefs[r])
            product *= min(1.0 + error * error / (freedom * noise), 1e30)
            if product > 1e200 or t == len(cells) - 1:
                losses[r] += 0.5 * (freedom + 1.0) * log(product)
                product = 1.0


@inlined
def _solve(
    diagonal: Array, beside: Array, shift: float, first: float, out: Array, pivots: Array
) -> None:
    """Solve (T + shift I) out = first e_1 for the tridiagonal T, eliminating from the bottom up."""
    last = out.size - 1
    pivots[last] = diagonal[last] + shift
    for i in range(last - 1, -1, -1):
        pivots[i] = max(diagonal[i] + shift - beside[i] ** 2 / pivots[i + 1], shift)
    out[0] = first / pivots[0]
    for i in range(last):
        out[i + 1] = -beside[i] * out[i] / pivots[i + 1]


@inlined
def _lanczos(
    problem: Correlations, scale: Array, penalty: float, tolerance: float, basis: Array,
    small: Array, scratch: Array,
) -> tuple[int, float]:  # fmt: skip
    """Extend ``basis[0]`` until ridge at this penalty is solved; return the size and its length."""
    diagonal, beside, solution, pivots = small[0], small[1], small[2], small[3]
    first = length = math.sqrt(dot(basis[0], basis[0]))
    size = 0
    while size < len(basis) - 1 and length > 1e-13 * first:
        current, following = basis[size], basis[size + 1]
        set_scaled(current, 1.0 / length, current)
        for j in range(scale.size):
            scratch[j] = current[j] * scale[j]
        multiply(problem, scratch, following)
        for j in range(scale.size):
            following[j] *= scale[j]
        diagonal[size] = dot(current, following)
        for i in range(size, -1, -1):
            add_scaled(following, -dot(basis[i], following), basis[i])
        beside[size] = length = math.sqrt(dot(following, following))
        size += 1
        _solve(diagonal, beside, penalty, first, solution[:size], pivots)
        gain = (length * solution[size - 1]) ** 2 / penalty
        if gain * problem.rows < tolerance * (1.0 - first * solution[0]):
            break
    return size, first


@inlined
def _weigh(losses: Array, heat: float, weights: Array) -> int:
    """Write the rungs' weights, and return the rung below nine tenths of their sum."""
    least = math.inf
    for r in range(losses.size):
        least = min(least, losses[r])
    for r in range(losses.size):
        weights[r] = exp(heat * (least - losses[r]))
    set_scaled(weights, 1.0 / total(weights), weights)
    rung, passed = 0, 0.0
    while passed < 0.9 and rung < losses.size - 1:
        rung, passed = rung + 1, passed + weights[rung]
    return rung


@kernel
def _refit(
    problem: Correlations, power: Array, floor: float, prior: Array, kept: float, tunings: Fields,
    losses: Array, coefs: Array, out: Array, work: Array, small: Array,
) -> None:  # fmt: skip
    """Row r of ``coefs`` minimises ``|y - Z w|^2 + PENALTIES[r] / rows * |w / primes|^2``."""
    tuning, m = tunings[0], power.size
    scale, units, scratch, basis = work[0], work[1], work[2], work[3:]
    mean_power = total(power) / m + 1e-300
    for j in range(m):
        variance = 1.0 if floor == math.inf else (power[j] / mean_power + floor) / (1.0 + floor)
        prime = math.sqrt(_FREE if prior[j] == math.inf else variance / m)
        scale[j], basis[0, j] = prime * problem.scale[j], prime * problem.target[j]
        units[j] = scale[j] * problem.length
    set_scaled(losses, kept, losses)
    weights = small[3, : losses.size]
    penalty = PENALTIES[_weigh(losses, tuning.ladder_heat, weights)] / problem.rows
    size, first = _lanczos(problem, scale, penalty, tuning.tolerance, basis, small, scratch)
    for r in range(losses.size):
        rung, solution = coefs[r], small[2, :size]
        fill(rung, 0.0)
        if size:
            _solve(small[0], small[1], PENALTIES[r] / problem.rows, first, solution, small[3])
        for i in range(size):
            add_scaled(rung, solution[i], basis[i])
        for j in range(m):
            rung[j] *= units[j]
    _weigh(losses, tuning.ladder_heat, weights)
    fill(out, 0.0)
    for r in range(losses.size):
        add_scaled(out, weights[r], coefs[r])
