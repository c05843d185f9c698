"""Weights for competing forecasts, and an alarm for a change in the stream."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.core.kernel import inlined, vectorised
from sparsestream.core.operators import dot, set_scaled, total

FREEDOM = 7  # errors are taken to be Student-t, so that no single label decides
_LARGEST_SURPRISE = 16.0  # in variances; a larger error of the mix sets the scale for its row
_LARGEST_EVIDENCE = 12.0  # in variances, so that one large error does not ring the alarm


@vectorised
def reweigh(
    weights: Array, prior: Array, forecasts: Array, y: float, precision: float, share: float,
    lean: float, pace: float,
) -> None:  # fmt: skip
    """Deal out a ``share`` of the weight anew, and apply Bayes's rule to the power ``pace``."""
    mixed = dot(weights, forecasts)
    if (y - mixed) ** 2 * precision > _LARGEST_SURPRISE:  # or a wild candidate could win by luck
        precision = _LARGEST_SURPRISE / (y - mixed) ** 2
    for c in range(weights.size):
        error = y - mixed - lean * (forecasts[c] - mixed)
        fit = 1.0 / min(1.0 + error * error * precision * (1.0 / FREEDOM), 1e30)
        fit = fit if pace == 1.0 else max(fit**pace, 1e-30)
        weights[c] = ((1.0 - share) * weights[c] + share * prior[c]) * fit ** ((FREEDOM + 1) // 2)
    set_scaled(weights, 1.0 / total(weights), weights)


@dataclass
class Alarm:
    """Page's cumulative sum, which tests whether the errors have doubled in size."""

    evidence: float = 0.0  # the log-likelihood ratio
    threshold: float = math.inf
    variance: float = 0.0  # of the errors before the evidence began to grow
    has_rung: bool = False  # then it is silent until the errors are back to normal


@inlined
def rings(alarm: Alarm, square: float, usual_variance: float) -> bool:
    standard = square / alarm.variance if square > 0.0 else 0.0
    alarm.evidence += 0.375 * min(standard, _LARGEST_EVIDENCE) - math.log(2.0)
    if alarm.evidence <= 0.0 or alarm.threshold == math.inf:
        alarm.evidence, alarm.variance, alarm.has_rung = 0.0, usual_variance, False
    if alarm.has_rung:
        alarm.evidence = min(alarm.evidence, alarm.threshold)
    return alarm.evidence > alarm.threshold


def rows_since_change(errors: Array, variance: float) -> int:
    """How many of the last errors most likely came after a rise from that variance."""
    squares, counts = errors[::-1] ** 2, np.arange(1, len(errors) + 1)
    variance = max(variance, 1e-30 * squares.max(), 1e-300)
    before = np.append(np.cumsum(squares[:0:-1])[::-1], 0.0) / variance
    after = counts * (1 + np.log(np.maximum(np.cumsum(squares) / counts / variance, 1.0)))
    return int(np.argmin(before + after)) + 1
