"""Primed ridge at a whole ladder of penalties, from one Lanczos run.

Shifting a matrix leaves its Krylov spaces as they are, so one basis serves every penalty. Where the
run is cut short, the small penalties give partial least squares, which is itself a sound estimator.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices, padded
from sparsestream.core.fields import Fields
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import SHORT_LOG, add_scaled, dot, fill, log, set_scaled, total
from sparsestream.learners.default.memory import Correlations, multiply
from sparsestream.learners.default.mixing import FREEDOM
from sparsestream.learners.default.tuning import Tuning

PENALTIES = 4.0 ** np.arange(2, -11, -1)  # over the rows, for prior variances that sum to 1
_LIKELIEST = 2  # the rung at which the signal is as large as the noise
_MOST_STEPS = 48
_FREE = 10.0  # the prior variance of a feature that must be in


class Ladders(NamedTuple):
    """Primed ridge, and perhaps plain ridge, at every penalty: the *rungs*.

    Rungs are weighed by how each has forecast the rows that followed its fits.
    """

    rungs: NDArray[Any]  # (ladders, penalties, m); they only judge, so float32 will do
    units: Array  # (ladders, m) take the rungs' coefficients to the user's units
    losses: Array  # (ladders, penalties)

    @classmethod
    def empty(cls, count: int, m: int, tuning: Tuning) -> Self:
        losses = tuning.ladder_prior * np.abs(np.arange(len(PENALTIES)) - _LIKELIEST)
        rungs = np.zeros((count, len(PENALTIES), m), np.float32)
        return cls(rungs, np.zeros((count, m)), np.array([losses] * count))

    def score(self, cells: Array, targets: Array, noise: float) -> None:
        """Add the losses on rows that they were not fitted on, given as Welford increments."""
        _add_losses(*self, cells, targets, noise, np.empty(cells.shape[1]))

    def refit(
        self, problem: Correlations, power: Array, prior: Array, stale: float, awake: list[bool],
        tunings: Fields, out: Array,
    ) -> None:  # fmt: skip
        """Write the weighted mean of ladder c's rungs to ``out[1 + c]``, if it is ``awake``.

        The first ladder's prior variances grow with ``power``. Where ``prior`` is infinite, a
        feature is hardly penalised.
        """
        steps = min(_MOST_STEPS, len(power), len(problem.matrix))
        work = np.empty((steps + 3, len(power))), np.empty((5, _MOST_STEPS))
        _refit(*self, problem, power, prior, stale, awake[0], awake[-1], tunings, out, *work)

    def select(self, kept: Indices, extra: int) -> Self:
        rungs = padded(self.rungs[:, :, kept], extra).astype(np.float32)
        return self._replace(rungs=rungs, units=padded(self.units[:, kept], extra))


@kernel
def _add_losses(
    rungs: Array, units: Array, losses: Array, cells: Array, targets: Array, noise: float, x: Array
) -> None:
    for c in range(len(rungs)):
        for t in range(len(cells)):
            for j in range(x.size):
                x[j] = cells[t, j] * units[c, j]
            for r in range(PENALTIES.size):
                surprise = 1.0 + (targets[t] - dot(x, rungs[c, r])) ** 2 / (FREEDOM * noise)
                losses[c, r] += 0.5 * (FREEDOM + 1) * log(min(surprise, 1e30), SHORT_LOG)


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
    least, rung, passed = math.inf, 0, 0.0
    for r in range(losses.size):
        least = min(least, losses[r])
    for r in range(losses.size):
        weights[r] = math.exp(heat * (least - losses[r]))
    set_scaled(weights, 1.0 / total(weights), weights)
    while passed < 0.9 and rung < losses.size - 1:
        rung, passed = rung + 1, passed + weights[rung]
    return rung


@kernel
def _refit(
    rungs: Array, units: Array, losses: Array, problem: Correlations, power: Array, prior: Array,
    stale: float, primed: bool, plain: bool, tunings: Fields, out: Array, work: Array, small: Array,
) -> None:  # fmt: skip
    """Rung r minimises ``|y - Z w|^2 + PENALTIES[r] / rows * |w / primes|^2``."""
    tuning, m, weights = tunings[0], power.size, small[4, : PENALTIES.size]
    scale, scratch, basis = work[0], work[1], work[2:]
    floor, mean_power = tuning.prime_floor, total(power) / m + 1e-300
    for c in range(len(rungs)):
        set_scaled(losses[c], math.exp(-tuning.ladder_fade * stale), losses[c])
        if not (plain if c else primed):
            continue
        for j in range(m):
            variance = 1.0 if c else (power[j] / mean_power + floor) / (1.0 + floor)
            prime = math.sqrt(_FREE if prior[j] == math.inf else variance / m)
            scale[j], basis[0, j] = prime * problem.scale[j], prime * problem.target[j]
        set_scaled(units[c], problem.length, scale)
        penalty = PENALTIES[_weigh(losses[c], tuning.ladder_heat, weights)] / problem.rows
        size, first = _lanczos(problem, scale, penalty, tuning.tolerance, basis, small, scratch)
        solution, blend = small[2, :size], out[1 + c]
        fill(blend, 0.0)
        for r in range(PENALTIES.size):
            if size:
                _solve(small[0], small[1], PENALTIES[r] / problem.rows, first, solution, small[3])
            fill(scratch, 0.0)
            for i in range(size):
                add_scaled(scratch, solution[i], basis[i])
            for j in range(m):
                rungs[c, r, j] = scratch[j]
                blend[j] += weights[r] * scratch[j] * units[c, j]
