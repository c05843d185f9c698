"""The work of each row, in O(N d): forecast, keep the row, reweight the particles."""

from __future__ import annotations

import math

from sparsestream.core.arrays import Array
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import add_scaled, clip, dot, exp, set_scaled, total
from sparsestream.core.random import uniform
from sparsestream.core.steps import block_kernel
from sparsestream.learners.seqsew.proposals import count_alarms
from sparsestream.learners.seqsew.state import (
    DUE,
    FEATURE_SQUARES,
    LOSS,
    LOSS_AT_CHECK,
    OWED,
    RECENT_LOSS,
    ROWS,
    SKETCH_ROWS,
    Cloud,
    Leads,
)

RESAMPLE_UNDER = 0.5  # effective share of the particles


@inlined
def forecast(cloud: Cloud, x: Array, record: Array) -> float:
    margins, bound = cloud.scratch_margins, cloud.target.bound
    changed = 0
    for j in range(x.size):
        changed += x[j] != cloud.scratch_x[j]
    if changed:  # learning the row just forecast reuses its margins
        set_scaled(cloud.scratch_x, 1.0, x)
        for i in range(margins.size):
            margins[i] = dot(x, cloud.particles.u[i])
    mean = 0.0
    for i in range(margins.size):
        mean += cloud.particles.weights[i] * clip(margins[i], -bound, bound)
    return clip(mean, -bound, bound)


@inlined
def learn(cloud: Cloud, x: Array, y: float, weight: float, record: Array) -> bool:
    target, particles, past, leads, _, totals = cloud[:6]
    t, error = int(totals[ROWS]), y - forecast(cloud, x, record)
    for j in range(x.size):
        past.columns[j, t] = x[j]
    for i in range(particles.weights.size):
        particles.margins[i, t] = cloud.scratch_margins[i]
    past.labels[t], past.bounds[t] = y, target.bound
    _follow(leads, x, weight, error)
    signed = math.copysign(math.sqrt(weight), uniform(cloud.seed) - 0.5)
    add_scaled(leads.sketch[t % SKETCH_ROWS], signed, x)
    totals[ROWS] += 1
    totals[LOSS] += weight * error * error
    totals[RECENT_LOSS] += (weight * error * error - totals[RECENT_LOSS]) * 3.0 / (t + 3.0)
    totals[FEATURE_SQUARES] += weight * dot(x, x)
    taken = abs(y) <= target.bound and _reweight(cloud, y, weight)
    past.weights[t], totals[OWED] = (weight, 0.0) if taken else (0.0, weight)
    totals[DUE] = not taken or _move_is_due(cloud)
    return bool(totals[DUE]) or t + 1 == past.labels.size


@inlined
def _move_is_due(cloud: Cloud) -> bool:
    pause, totals = cloud.pause, cloud.totals
    if totals[ROWS] >= pause.rows or totals[FEATURE_SQUARES] > pause.feature_squares:
        return True
    if totals[ROWS] < pause.quiet_rows:
        return False
    if totals[ROWS] >= pause.early_rows and totals[LOSS] >= pause.early_loss:
        return True
    # No feature's log odds can gain much more than eta times the loss.
    if cloud.target.eta * (totals[LOSS] - totals[LOSS_AT_CHECK]) < 0.5:
        return False
    totals[LOSS_AT_CHECK] = totals[LOSS]
    return count_alarms(cloud.leads, cloud.target) > 0


@inlined
def _follow(leads: Leads, x: Array, weight: float, error: float) -> None:
    add_scaled(leads.pulls, weight * error, x)
    for j in range(x.size):
        leads.norms[j] += weight * x[j] * x[j]
    for j in range(x.size):
        leads.cross[j] += weight * x[j] * x[leads.partners[j]]


@inlined
def _reweight(cloud: Cloud, y: float, weight: float) -> bool:
    """Take the row in, unless that would leave too few effective particles."""
    bound, eta, _ = cloud.target
    weights, losses = cloud.particles.weights, cloud.particles.losses
    margins, new = cloud.scratch_margins, cloud.scratch_weights
    for i in range(new.size):
        new[i] = weights[i] * exp(-eta * weight * (y - clip(margins[i], -bound, bound)) ** 2)
    mass = total(new)
    if not (mass > 1e-100 and mass * mass >= RESAMPLE_UNDER * new.size * dot(new, new)):
        return False
    set_scaled(weights, 1.0 / mass, new)
    for i in range(new.size):
        losses[i] += weight * (y - clip(margins[i], -bound, bound)) ** 2
    return True


run = block_kernel(forecast, learn)


@kernel
def trace(cloud: Cloud, X: Array, y: Array, weights: Array, before: Array) -> int:
    """Write the particles' weights before each row, until a pause. Returns the rows learnt."""
    for t in range(len(y)):
        set_scaled(before[t], 1.0, cloud.particles.weights)
        if learn(cloud, X[t], y[t], weights[t], before[t]):
            return t + 1
    return len(y)
