"""Two Kalman filters that forecast the mixture's next error, in units of the noise.

The *stack* regresses the error on recent errors and on where the candidates disagree. The *tracker*
regresses what is left on the leading features, which keeps their weights fresh between refits.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.fields import Fields, fields, zeros
from sparsestream.core.kernel import inlined, vectorised
from sparsestream.core.operators import clip, dot
from sparsestream.learners.default.tuning import Tuning

CANDIDATES = 7
_ERROR_RATES = np.array([1.0, 0.3, 0.08, 0.02])  # of the averages of past errors
LAGS = len(_ERROR_RATES) + 1  # and the error before the last
TERMS = LAGS + CANDIDATES
TRACKED = TERMS - 1  # features; the tracker's last term is a constant
LARGEST_TERM = 4.0  # in standard deviations: corrections do not extrapolate
_TRACKER_VARIANCE = 1e-3

# The places in a record. The first three are the forecasts with no, one and both corrections.
PLAIN, STACKED, TRACKING, _STACK_TERMS = range(4)
RECORD_SIZE = _STACK_TERMS + TERMS


@dataclass
class Corrections:
    weights: Array  # (3,) of the forecasts with no, one and both corrections
    prior: Array
    stack_covariance: Array
    tracker_covariance: Array
    stack: Array = zeros(TERMS)  # the coefficients
    tracker: Array = zeros(TERMS)
    errors: Array = zeros(LAGS)
    distances: Array = zeros(CANDIDATES)  # how far each has lately been from the mix
    tracked: Indices = zeros(TRACKED, int)  # places in the working set
    tracked_scale: Array = zeros(TRACKED)  # one over their spread, or 0 if not in use
    terms: Array = zeros(TERMS)  # working space
    gain: Array = zeros(TERMS)


def init(tuning: Tuning) -> Fields:
    prior, identity = np.array([0.0, tuning.stack_prior, tuning.tracker_prior]), np.eye(TERMS)
    prior[PLAIN] = 1 - prior.sum()
    covariances = tuning.stack_variance * identity, _TRACKER_VARIANCE * identity
    return fields(Corrections(prior, prior, *covariances))


def track(corrections: Fields, importance: Array, spread: Array) -> None:
    """Point the tracker at the most important features. Those that stay keep what it has learnt."""
    state = corrections[0]
    tracked, covariance = state["tracked"], state["tracker_covariance"]
    leaders = (-importance).argpartition(min(TRACKED, len(importance)) - 1)[:TRACKED]
    waiting = np.zeros(len(importance), bool)
    waiting[leaders] = importance[leaders] > 0
    in_use = waiting[tracked] & (state["tracked_scale"] > 0)
    waiting[tracked[in_use]] = False
    free, new = (~in_use).nonzero()[0], waiting.nonzero()[0]
    state["tracker"][free] = covariance[free] = covariance[:, free] = 0.0
    covariance[free, free] = _TRACKER_VARIANCE
    tracked[free[: len(new)]], in_use[free[: len(new)]] = new, True
    state["tracked_scale"] = in_use / (spread[tracked] + 1e-300)


def select(corrections: Fields, kept: Indices) -> None:
    """Follow a working set that keeps only the places ``kept``, in increasing order."""
    tracked, scale = corrections[0]["tracked"], corrections[0]["tracked_scale"]
    scale[~np.isin(tracked, kept)] = 0.0
    tracked[:] = np.searchsorted(kept, tracked) * (scale > 0)


@inlined
def write_tracked_terms(state: Corrections, centred: Array, terms: Array) -> None:
    for a in range(TRACKED):
        scale = state.tracked_scale[a]
        term = centred[state.tracked[a]] * scale if scale else 0.0
        terms[a] = clip(term, -LARGEST_TERM, LARGEST_TERM)
    terms[TRACKED] = 1.0


@inlined
def forecast(
    state: Corrections, plain: float, candidates: Array, centred: Array, size: float, record: Array
) -> float:
    """The corrected forecast. ``size`` is the standard deviation of the noise."""
    terms = record[_STACK_TERMS:RECORD_SIZE]
    for a in range(LAGS):
        terms[a] = state.errors[a] / size if size else 0.0
    for c in range(CANDIDATES):
        terms[LAGS + c] = (candidates[c] - plain) / max(size, state.distances[c]) if size else 0.0
    write_tracked_terms(state, centred, state.terms)
    stacked, tracked = size * dot(state.stack, terms), size * dot(state.tracker, state.terms)
    record[PLAIN], record[STACKED] = plain, plain + stacked
    record[TRACKING], both = plain + stacked + tracked, state.weights[TRACKING]
    return float(plain + (state.weights[STACKED] + both) * stacked + both * tracked)


@vectorised
def update_filter(
    mean: Array, covariance: Array, terms: Array, target: float, weight: float, drift: float,
    persistence: float, gain: Array,
) -> None:  # fmt: skip
    """A coefficient keeps ``persistence`` of its value a row, and gains ``drift`` in variance."""
    for a in range(TERMS):
        product = 0.0
        for b in range(TERMS):
            product += covariance[a, b] * terms[b]
        gain[a] = product
    share, surprise = weight / (1.0 + weight * abs(dot(gain, terms))), target - dot(mean, terms)
    for a in range(TERMS):
        mean[a] = persistence * (mean[a] + share * surprise * gain[a])
        part, kept = share * gain[a], persistence * persistence
        for b in range(TERMS):
            covariance[a, b] = kept * (covariance[a, b] - part * gain[b])
    for a in range(TERMS):
        # Without a cap, the variance of a term that stays at 0 would grow for ever.
        covariance[a, a] += drift if covariance[a, a] < 1.0 else 0.0


@inlined
def update_filters(
    state: Corrections, y: float, centred: Array, size: float, weight: float, record: Array,
    tuning: Tuning,
) -> None:  # fmt: skip
    terms, largest = state.terms, tuning.largest_error
    for a in range(TERMS):  # a term that is out of all proportion would cost the digits
        terms[a] = clip(record[_STACK_TERMS + a], -1e3, 1e3)
    error, drift = clip((y - record[PLAIN]) / size, -largest, largest), tuning.stack_drift
    update_filter(state.stack, state.stack_covariance, terms, error, weight, drift, 1.0, state.gain)
    write_tracked_terms(state, centred, terms)
    error = clip((y - record[STACKED]) / size, -largest, largest)
    update_filter(
        state.tracker, state.tracker_covariance, terms, error, weight, tuning.tracker_drift,
        tuning.tracker_persistence, state.gain,
    )  # fmt: skip


@inlined
def remember(state: Corrections, y: float, plain: float, candidates: Array, size: float) -> None:
    """Take in the mix's error and the candidates' distances from it."""
    errors, bound = state.errors, LARGEST_TERM * size
    errors[LAGS - 1], error = errors[0], clip(y - plain, -bound, bound)
    for a in range(_ERROR_RATES.size):
        errors[a] = clip(errors[a] + _ERROR_RATES[a] * (error - errors[a]), -bound, bound)
    for c in range(CANDIDATES):
        distance = abs(candidates[c] - plain) * (1.0 / LARGEST_TERM)
        state.distances[c] = max(distance, 0.9 * state.distances[c])
