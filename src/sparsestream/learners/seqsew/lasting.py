"""A sampler's lasting statistics: the rows of its period, its tuning now, and its particles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsestream.core.lasting import Lasting
from sparsestream.core.random import new_seed
from sparsestream.learners.seqsew import moves, state
from sparsestream.learners.seqsew.sampler import Sampler
from sparsestream.learners.seqsew.state import Target
from sparsestream.learners.seqsew.tuning import Tuning, period_limit


def describe(sampler: Sampler) -> dict[str, Any]:
    cloud, t = sampler.cloud, sampler.n_rows
    return {
        "X": cloud.past.columns[:, :t].T,
        "y": cloud.past.labels[:t],
        "weights": cloud.past.weights[:t],
        "bounds": cloud.past.bounds[:t],
        "particles": cloud.particles.u,
        "particle_weights": cloud.particles.weights,
        "bound": cloud.target.bound,
        "eta": cloud.target.eta,
        "tau": cloud.target.tau,
        "recent_loss": cloud.totals["recent_loss"].item(),
        "period": sampler.period,
        "squares_before": sampler.squares_before,
        "seed": cloud.seed.item(),
        "moves": dict(zip(moves.KINDS, sampler.tally, strict=True)),
    }


def restore(saved: Lasting, tuning: Tuning, d: int) -> Sampler:
    """What steers the moves is measured anew, and the next row makes the particles move."""
    u, X = saved.array("particles", None, d), saved.array("X", None, d)
    n, t = len(u), len(X)
    saved.require("particles", n >= 2, "are too few")
    seed = new_seed(0)
    seed[0] = saved.count("seed")
    target = Target(saved.number("bound"), saved.number("eta"), saved.number("tau"))
    cloud = state.with_room(state.empty_cloud(u, target, seed), t)
    particles, past, leads, totals = cloud.particles, cloud.past, cloud.leads, cloud.totals
    past.columns[:], past.labels[:] = X.T, saved.array("y", t)
    past.weights[:], past.bounds[:] = saved.array("weights", t), saved.array("bounds", t)
    particles.weights[:], particles.margins[:] = saved.array("particle_weights", n), u @ X.T
    errors = past.labels - particles.margins.clip(-past.bounds, past.bounds)
    particles.losses[:] = errors**2 @ past.weights
    leads.norms[:] = past.weights @ X**2
    leads.cross[:] = leads.norms  # each feature is its own partner until the next search
    signed = np.sqrt(past.weights) * np.random.default_rng(seed).choice([-1.0, 1.0], t)
    np.add.at(leads.sketch, np.arange(t) % state.SKETCH_ROWS, signed[:, None] * X)
    totals["rows"], totals["recent_loss"] = t, saved.number("recent_loss")
    totals["feature_squares"] = leads.norms.sum()
    cloud.scratch_x.fill(np.nan)

    period, squares_before = saved.count("period"), saved.number("squares_before")
    left = period_limit(period) - squares_before if tuning.restarts else math.inf
    sampler = Sampler(
        tuning._replace(n_particles=n),
        cloud._replace(pause=cloud.pause._replace(feature_squares=left)),
        period=period,
        squares_before=squares_before,
        rows_at_move=t,
        loss_at_search=-math.inf,
        rows_at_review=t // 2,
    )
    counts = saved.part("moves")
    for kind, tally in zip(moves.KINDS, sampler.tally, strict=True):
        tally[:] = counts.array(kind, 2) if kind in counts else 0.0
    return sampler
