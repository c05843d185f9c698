"""The arrays that the sampler's kernels share: N particles, d features, room for T rows.

Each particle's margins and each feature's past are contiguous in time, so judging a move of one
or two coordinates is one vectorised pass over the past rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices, padded
from sparsestream.core.random import Seed

SKETCH_ROWS = 64

_TOTALS = np.dtype(
    [
        ("rows", np.int64),
        ("loss", np.float64),
        ("recent_loss", np.float64),  # a mean over about the last quarter of the rows
        ("feature_squares", np.float64),
        ("loss_at_check", np.float64),  # when the alarms were last looked at
        ("owed", np.float64),  # the last row's weight that is not yet tempered in
        ("due", np.bool_),  # the particles have to move
    ],
    align=True,
)


class Target(NamedTuple):
    """The posterior's parameters now."""

    bound: float
    eta: float
    tau: float


class Particles(NamedTuple):
    u: Array  # (N, d)
    weights: Array  # (N,) they sum to 1
    losses: Array  # (N,) clipped, over the past rows
    margins: Array  # (N, T) u . x for each past row


class Past(NamedTuple):
    columns: Array  # (d, T)
    labels: Array  # (T,)
    weights: Array  # (T,) the last one lacks what is owed while it is tempered in
    bounds: Array  # (T,) the threshold at which each row is clipped


class Leads(NamedTuple):
    """Running sums that say where to propose. They steer the moves and never judge one."""

    norms: Array  # (d,) sums of squares
    pulls: Array  # (d,) inner products with the residual
    alarms: Array  # (d,) log odds of a birth at which the particles move at once
    partners: Indices  # (d,) the most correlated other feature
    cross: Array  # (d,) inner products with the partner
    sketch: Array  # (SKETCH_ROWS, d) rows added with random signs, to find the partners


class Pause(NamedTuple):
    """The row loop hands over to Python when one of these is reached."""

    rows: int
    early_rows: int  # counts only together with `early_loss`
    early_loss: float
    feature_squares: float
    quiet_rows: float  # until then, `early_rows` and the alarms wait


class Cloud(NamedTuple):
    target: Target
    particles: Particles
    past: Past
    leads: Leads
    pause: Pause
    totals: NDArray[Any]  # (1,) a record
    seed: Seed
    scratch_x: Array  # (d,) the row whose margins are in `scratch_margins`
    scratch_margins: Array  # (N,)
    scratch_weights: Array  # (N,)


def empty_cloud(u: Array, target: Target, seed: Seed) -> Cloud:
    """The particles ``u`` before any row, with no room for one yet."""
    n, d = u.shape
    norms, pulls, alarms, cross = (np.zeros(d) for _ in range(4))
    return Cloud(
        target,
        Particles(u, np.full(n, 1 / n), np.zeros(n), np.zeros((n, 0))),
        Past(np.zeros((d, 0)), np.zeros(0), np.zeros(0), np.zeros(0)),
        Leads(norms, pulls, alarms, np.arange(d), cross, np.zeros((SKETCH_ROWS, d))),
        Pause(1, 1, 0.0, np.inf, 0.0),
        np.zeros(1, _TOTALS),
        seed,
        np.zeros(d),
        np.zeros(n),
        np.zeros(n),
    )


def with_room(cloud: Cloud, capacity: int) -> Cloud:
    """The same cloud with room for ``capacity`` rows, at least as many as it holds."""
    rows = cloud.totals["rows"].item()

    def resized(values: Array) -> Array:
        new = np.zeros((*values.shape[:-1], capacity))
        new[..., :rows] = values[..., :rows]
        return new

    particles = cloud.particles._replace(margins=resized(cloud.particles.margins))
    return cloud._replace(particles=particles, past=Past(*map(resized, cloud.past)))


def with_features(cloud: Cloud, new_u: Array) -> Cloud:
    """The same cloud with more coordinates, whose features were zero until now."""
    d, extra = cloud.scratch_x.size, new_u.shape[1]
    norms, pulls, alarms, partners, cross, sketch = cloud.leads
    return cloud._replace(
        particles=cloud.particles._replace(u=np.hstack([cloud.particles.u, new_u])),
        past=cloud.past._replace(columns=np.pad(cloud.past.columns, ((0, extra), (0, 0)))),
        leads=Leads(
            padded(norms, extra),
            padded(pulls, extra),
            padded(alarms, extra),
            np.concatenate([partners, np.arange(d, d + extra)]),
            padded(cross, extra),
            padded(sketch, extra),
        ),
        scratch_x=np.full(d + extra, np.nan),
    )


def bytes_needed(n_particles: int, n_features: int, rows: int) -> int:
    fixed = (n_particles + SKETCH_ROWS + 6) * n_features + 4 * n_particles
    return 8 * (fixed + rows * (n_features + n_particles + 3))
