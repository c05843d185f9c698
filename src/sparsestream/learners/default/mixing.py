"""Weights for competing forecasts, and an alarm for a change in the stream."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.core.kernel import inlined
from sparsestream.core.operators import exp, log, set_scaled, total
from sparsestream.learners.default.tuning import Tuning

_LARGEST_EVIDENCE = 12.0  # in variances, so that one large error does not ring the alarm


@inlined
def reweigh(
    weights: Array, prior: Array, forecasts: Array, y: float, precision: float, n_rows: int,
    pace: float, tuning: Tuning,
) -> None:  # fmt: skip
    """Deal out a little of the weight anew, so that none dies, and apply Bayes's rule.

    Errors are taken to be Student-t, so that no single label decides.
    """
    share, freedom = tuning.share / (n_rows + 1.0), tuning.freedom
    for c in range(weights.size):
        surprise = min(1.0 + (y - forecasts[c]) ** 2 * precision * tuning.heat / freedom, 1e30)
        likelihood = exp(
            -0.5 * pace * min(freedom + 1.0, 600.0 / log(surprise + 1e-9)) * log(surprise)
        )
        weights[c] = ((1.0 - share) * weights[c] + share * prior[c]) * likelihood
    set_scaled(weights, 1.0 / total(weights), weights)


@dataclass
class Alarm:
    """Page's cumulative sum, which tests whether the errors have doubled in size."""

    evidence: float = 0.0  # the log-likelihood ratio
    threshold: float = math.inf
    variance: float = 0.0  # of the errors before the evidence began to grow


@inlined
def listen(alarm: Alarm, square: float, usual_variance: float) -> None:
    standard = square / alarm.variance if square > 0.0 else 0.0
    alarm.evidence += 0.375 * min(standard, _LARGEST_EVIDENCE) - math.log(2.0)
    if alarm.evidence <= 0.0 or alarm.threshold == math.inf:
        alarm.evidence, alarm.variance = 0.0, usual_variance


def rows_since_change(errors: Array, variance: float) -> int:
    """How many of the last errors most likely came after a rise from that variance."""
    squares, counts = errors[::-1] ** 2, np.arange(1, len(errors) + 1)
    variance = max(variance, 1e-30 * squares.max(), 1e-300)
    before = np.append(np.cumsum(squares[:0:-1])[::-1], 0.0) / variance
    after = counts * (1 + np.log(np.maximum(np.cumsum(squares) / counts / variance, 1.0)))
    return int(np.argmin(before + after)) + 1
