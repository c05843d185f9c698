"""The work of each row, in O(N d): forecast, keep the row, reweight the particles."""

from __future__ import annotations

import math

from sparsestream.core.arrays import Array
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import add_scaled, clip, dot, exp, set_scaled, total
from sparsestream.core.random import uniform
from sparsestream.core.steps import block_kernel
from sparsestream.learners.seqsew.proposals import count_alarms
from sparsestream.learners.seqsew.state import SKETCH_ROWS, Cloud, Leads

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
    target, particles, past, leads = cloud.target, cloud.particles, cloud.past, cloud.leads
    totals = cloud.totals[0]
    t, error = totals.rows, y - forecast(cloud, x, record)
    for j in range(x.size):
        past.columns[j, t] = x[j]
    for i in range(particles.weights.size):
        particles.margins[i, t] = cloud.scratch_margins[i]
    past.labels[t], past.bounds[t] = y, target.bound
    _follow(leads, x, weight, error)
    signed = math.copysign(math.sqrt(weight), uniform(cloud.seed) - 0.5)
    add_scaled(leads.sketch[t % SKETCH_ROWS], signed, x)
    totals.rows += 1
    totals.loss += weight * error * error
    totals.recent_loss += (weight * error * error - totals.recent_loss) * 3.0 / (t + 3.0)
    totals.feature_squares += weight * dot(x, x)
    taken = abs(y) <= target.bound and _reweight(cloud, y, weight)
    past.weights[t], totals.owed = (weight, 0.0) if taken else (0.0, weight)
    totals.due = not taken or _move_is_due(cloud)
    return bool(totals.due) or t + 1 == past.labels.size


@inlined
def _move_is_due(cloud: Cloud) -> bool:
    pause, totals = cloud.pause, cloud.totals[0]
    if totals.rows >= pause.rows or totals.feature_squares > pause.feature_squares:
        return True
    if totals.rows < pause.quiet_rows:
        return False
    if totals.rows >= pause.early_rows and totals.loss >= pause.early_loss:
        return True
    # No feature's log odds can gain much more than eta times the loss.
    if cloud.target.eta * (totals.loss - totals.loss_at_check) < 0.5:
        return False
    totals.loss_at_check = totals.loss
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
