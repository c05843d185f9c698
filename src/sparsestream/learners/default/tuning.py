"""Every number of the default learner that was chosen by measurement, with its reason."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """`benchmarks/checks/ablation.py` turns each mechanism off through these numbers."""

    cell_reach: float = 10.0
    label_reach: float = 3.0
    clear: float = 4.0
    matters: float = 0.05
    growth: float = 0.045
    batch_growth: float = 0.25
    review_growth: float = 0.15
    awake: float = 0.03
    sleep: int = 4
    size_prior: float = 0.8
    slab: float = 0.1
    largest_penalty: float = 1 / 30
    moves: int = 80
    short_moves: float = 0.5
    carried: float = 0.5
    hint: float = 1.0
    prime_floor: float = 0.7
    ladder_heat: float = 0.5
    ladder_fade: float = 0.3
    ladder_prior: float = 0.3
    tolerance: float = 0.3
    freedom: float = 6.0
    heat: float = 1.2
    share: float = 0.6
    sparse_prior: float = 0.75
    ridge_prior: float = 1.0
    short_prior: float = 0.025
    entry: float = 0.0
    short_span: float = 0.125
    level_rate: float = 0.25
    level_step: float = 0.01
    alarm: float = 0.85
    trial: int = 64
    stack_prior: float = 0.22
    tracker_prior: float = 0.08
    stack_variance: float = 0.02
    stack_drift: float = 2e-5
    tracker_drift: float = 2e-4
    tracker_persistence: float = 0.99
    largest_error: float = 8.0
    scale_range: float = 4.0
    calm: float = 0.0
    x1: float = 0.0
    x2: float = 1.0
    x3: float = 0.0
    x4: float = 0.0


TUNING = Tuning()
