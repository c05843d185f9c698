"""Two Kalman filters that forecast the mixture's next error, in units of the noise.

The *stack* regresses the error on recent errors and on where the candidates disagree. The *tracker*
regresses what is left on the leading features, which keeps their weights fresh between refits.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.fields import Fields, fields
from sparsestream.core.kernel import inlined, vectorised
from sparsestream.core.operators import clip, dot
from sparsestream.learners.default import mixing
from sparsestream.learners.default.tuning import Tuning

CANDIDATES = 7
_ERROR_RATES = np.array([1.0, 0.3, 0.08, 0.02])  # of the averages of past errors
LAGS = len(_ERROR_RATES) + 1  # and the error before the last
TERMS = LAGS + CANDIDATES
TRACKED = TERMS - 1  # features; the tracker's last term is a constant
_TRACKER_VARIANCE = 1e-3
_LARGEST_LAG = 3.0  # in standard deviations of the noise
_NAP = 11  # filters without weight learn from one row in so many: no usual season is a multiple

# The places in a record. The first three are the forecasts with no, one and both corrections.
PLAIN, STACKED, TRACKING, _STACK_TERMS = range(4)
RECORD_SIZE = _STACK_TERMS + TERMS


@dataclass
class Corrections:
    weights: Array  # (3,) of the forecasts with no, one and both corrections
    prior: Array
    stack_covariance: Array
    tracker_covariance: Array
    stack: Array = field(default_factory=lambda: np.zeros(TERMS))  # the coefficients
    tracker: Array = field(default_factory=lambda: np.zeros(TERMS))
    errors: Array = field(default_factory=lambda: np.zeros(LAGS))
    # Each candidate's largest recent distance from the mixture, which scales its term.
    distances: Array = field(default_factory=lambda: np.zeros(CANDIDATES))
    tracked: Indices = field(default_factory=lambda: np.zeros(TRACKED, np.int64))  # places
    tracked_scale: Array = field(default_factory=lambda: np.zeros(TRACKED))  # 0 if not in use
    terms: Array = field(default_factory=lambda: np.zeros(TERMS))  # working space
    gain: Array = field(default_factory=lambda: np.zeros(TERMS))


def init(tuning: Tuning) -> Fields:
    prior = np.array([0.0, tuning.stack_prior, tuning.tracker_prior])
    prior[PLAIN] = 1 - prior.sum()
    identity = np.eye(TERMS)
    weights = np.eye(3)[PLAIN] if tuning.x1 else prior
    return fields(
        Corrections(weights, prior, tuning.stack_variance * identity, _TRACKER_VARIANCE * identity)
    )


def track(corrections: Fields, importance: Array, spread: Array) -> None:
    """Point the tracker at the most important features. Those that stay keep what it has learnt."""
    state = corrections[0]
    tracked, covariance = state["tracked"], state["tracker_covariance"]
    leaders = np.argpartition(-importance, min(TRACKED, len(importance)) - 1)[:TRACKED]
    waiting = np.zeros(len(importance), bool)
    waiting[leaders] = importance[leaders] > 0
    in_use = waiting[tracked] & (state["tracked_scale"] > 0)
    waiting[tracked[in_use]] = False
    free, new = (~in_use).nonzero()[0], waiting.nonzero()[0]
    state["tracker"][free] = covariance[free] = covariance[:, free] = 0.0
    covariance[free, free] = _TRACKER_VARIANCE
    tracked[free[: len(new)]] = new
    in_use[free[: len(new)]] = True
    state["tracked_scale"] = in_use / (spread[tracked] + 1e-300)


def select(corrections: Fields, kept: Indices) -> None:
    """Follow a working set that keeps only the places ``kept``, in increasing order."""
    tracked, scale = corrections[0]["tracked"], corrections[0]["tracked_scale"]
    scale[~np.isin(tracked, kept)] = 0.0
    tracked[:] = np.searchsorted(kept, tracked) * (scale > 0)


@inlined
def _write_tracked_terms(state: Corrections, centred: Array) -> None:
    terms = state.terms
    for a in range(TRACKED):
        scale = state.tracked_scale[a]
        terms[a] = centred[state.tracked[a]] * scale if scale else 0.0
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
    stacked = size * dot(state.stack, terms)
    _write_tracked_terms(state, centred)
    tracked = size * dot(state.tracker, state.terms)
    record[PLAIN], record[STACKED] = plain, plain + stacked
    record[TRACKING] = plain + stacked + tracked
    both = state.weights[TRACKING]
    return float(plain + (state.weights[STACKED] + both) * stacked + both * tracked)


@vectorised
def update_filter(
    mean: Array, covariance: Array, terms: Array, target: float, weight: float, drift: float,
    persistence: float, gain: Array,
) -> None:  # fmt: skip
    """A coefficient keeps ``persistence`` of its value a row, and gains ``drift`` in variance."""
    spread, surprise = 0.0, target
    for a in range(TERMS):
        gain[a] = 0.0
    for a in range(TERMS):
        term = terms[a]
        for b in range(TERMS):
            gain[b] += covariance[a, b] * term
    for a in range(TERMS):
        spread += gain[a] * terms[a]
        surprise -= mean[a] * terms[a]
    share = weight / (1.0 + weight * abs(spread))
    for a in range(TERMS):
        mean[a] = persistence * (mean[a] + share * surprise * gain[a])
    kept = persistence * persistence
    for a in range(TERMS):
        part = share * gain[a]
        for b in range(TERMS):
            covariance[a, b] = kept * (covariance[a, b] - part * gain[b])
    for a in range(TERMS):
        # Without a cap, the variance of a term that stays at 0 would grow for ever.
        covariance[a, a] += drift if covariance[a, a] < 1.0 else 0.0


@inlined
def learn(
    state: Corrections, y: float, candidates: Array, centred: Array, size: float, weight: float,
    n_rows: int, pace: float, record: Array, tuning: Tuning,
) -> None:  # fmt: skip
    """``size`` is positive, and ``weight`` is the row's over the mean one."""
    precision = weight / size**2
    mixing.reweigh(state.weights, state.prior, record, y, precision, n_rows, pace, tuning)
    error, largest = y - record[PLAIN], tuning.largest_error
    if state.weights[PLAIN] < 1.0 - 0.1 * tuning.awake or n_rows % _NAP == 0:
        terms = state.terms
        for a in range(TERMS):  # a term that is out of all proportion would cost the digits
            terms[a] = clip(record[_STACK_TERMS + a], -1e3, 1e3)
        update_filter(
            state.stack, state.stack_covariance, terms, clip(error / size, -largest, largest),
            weight * pace, tuning.stack_drift, 1.0, state.gain,
        )  # fmt: skip
        _write_tracked_terms(state, centred)
        update_filter(
            state.tracker, state.tracker_covariance, terms,
            clip((y - record[STACKED]) / size, -largest, largest), weight * pace,
            tuning.tracker_drift, tuning.tracker_persistence, state.gain,
        )  # fmt: skip
    errors, bound = state.errors, _LARGEST_LAG * size
    errors[LAGS - 1] = clip(errors[0], -bound, bound)
    for a in range(_ERROR_RATES.size):
        errors[a] = clip(
            errors[a] + _ERROR_RATES[a] * (clip(error, -bound, bound) - errors[a]), -bound, bound
        )
    for c in range(CANDIDATES):
        distance = abs(candidates[c] - record[PLAIN]) / _LARGEST_LAG
        state.distances[c] = max(distance, 0.9 * state.distances[c])


def fold(corrections: Fields, size: float, in_use: Array, m: int) -> tuple[Array, Array, float]:
    """The corrections as a linear rule.

    Returns what they add to each candidate's weight, to each feature's coefficient, and to every
    forecast. ``in_use`` has the candidates' weights, and NaN where there is none.
    """
    state = corrections[0]
    _, stacked, both = state["weights"] * bool(size)
    stack, tracker = (stacked + both) * state["stack"], both * size * state["tracker"]
    pull = stack[LAGS:] * size / np.maximum(state["distances"], size or 1.0) * ~np.isnan(in_use)
    slopes = tracker[:TRACKED] * state["tracked_scale"]
    level = float(stack[:LAGS] @ state["errors"] + tracker[TRACKED])
    shifts = pull - np.nan_to_num(in_use) * pull.sum()
    return shifts, np.bincount(state["tracked"], slopes, m)[:m].astype(float), level
