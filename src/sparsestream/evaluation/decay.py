"""Whether a series' latest forecasts are clearly worse than its earlier ones.

Recent errors are judged by their ranks among earlier ones, so heavy tails raise no more alarms than
light ones. An alarm needs a change that is both unlikely to be chance and large enough to matter.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import betainc, gammaincc, ndtr, ndtri, stdtr

from sparsestream.core.arrays import Array
from sparsestream.engine.log import BASELINES, ForecastLog

ERRORS, BIAS, COVERAGE, RIVAL = "errors", "bias", "coverage", "rival"
STRETCH = 300  # the observations that are looked at
RECENT = 30
ALL_SERIES = -1
_KEY = ["series", "target"]
_SUDDEN, _RIVALRY = 10, 50  # other counts of recent observations
_FEWEST_EARLIER = 20
_WARM_UP = 0.15  # of the stretch: a job's first errors would hide later ones
_SUDDEN_CHANCE, _OTHER_CHANCE = 1.5e-3, 2e-5  # of a false alarm, from each test
# The least changes that matter, each as a multiple of what is named.
_LARGER_ERRORS, _LARGE_BIAS = 1.6, 0.75  # the earlier MAE
_MORE_MISSES = 2.5  # the usual share outside the interval
_BEHIND_RIVAL, _CALM = 1.2, 0.1  # the rival's recent RMSE, and its usual squared error
_ROUNDING = 1e-9  # the label


class Errors(NamedTuple):
    """One series' observations in time order. Each is a mean over the lines of a time or path."""

    signed: Array
    absolute: Array
    squared: Array
    missed: Array  # the share outside the interval; NaN without one
    rivals: Mapping[str, Array]  # each baseline's squared errors


class Alarm(NamedTuple):
    kind: str
    span: int  # the recent observations that it is about
    recent: float  # their MAE, bias, coverage or RMSE
    reference: float  # the same figure before them, or the rival's
    rival: str = ""


def watched(scored: ForecastLog, level: float, horizon: int) -> Iterator[tuple[int, int, Alarm]]:
    """The alarms of each series and target, from one model's lines.

    Several series are also watched as one, `ALL_SERIES`, which shows a change that they share.
    """
    observed = _observations(scored)
    rivals = [name for name in BASELINES if name in scored.columns]
    if observed["series"].n_unique() > 1:
        observed = pl.concat([_pooled(observed, rivals), observed], how="vertical_relaxed")
    starts = np.flatnonzero(observed.select(pl.struct(_KEY).is_first_distinct()).to_series())
    columns = {column.name: column.to_numpy() for column in observed}
    for start, stop in pairwise([*starts, len(observed)]):
        own = {name: values[start:stop][-STRETCH:] for name, values in columns.items()}
        figures = (own[name] for name in ("signed", "absolute", "squared", "missed"))
        errors = Errors._make([*figures, {name: own[name] for name in rivals}])
        for alarm in alarms(errors, level, horizon, len(starts)):
            yield int(own["series"][0]), int(own["target"][0]), alarm


def alarms(errors: Errors, level: float, horizon: int = 1, n_watched: int = 1) -> Iterator[Alarm]:
    """The chance of a false alarm is shared among the ``n_watched`` series."""
    kept = slice(int(_WARM_UP * len(errors.signed)), None)
    signed, absolute, squared, missed = (values[kept] for values in errors[:4])
    chance = _OTHER_CHANCE / n_watched**1.5  # more than a share, since far tails are understated
    found = [
        _larger(absolute, _SUDDEN, horizon, chance) or _larger(absolute, RECENT, horizon, chance),
        _biased(signed, absolute, horizon, chance),
        _uncovered(missed[~np.isnan(missed)], level, horizon, chance),
    ]
    rivals = errors.rivals.items()
    beaten = (_beaten(squared, own[kept], name, horizon, chance) for name, own in rivals)
    found.append(min(filter(None, beaten), key=lambda alarm: alarm.reference, default=None))
    return filter(None, found)


def _observations(scored: ForecastLog) -> pl.DataFrame:
    """A line for each time, or for each path's steps that no later path replaced."""
    actual, when = pl.col("actual"), "origin" if "origin" in scored.columns else "time"
    if when == "origin":
        scored = scored.filter(pl.col("origin") == pl.max("origin").over(*_KEY, "time"))
    error = pl.col("prediction") - actual
    error = pl.when(error.abs() > _ROUNDING * actual.abs()).then(error).otherwise(0.0)
    is_outside = ~actual.is_between("lower", "upper") & (error != 0)
    means = scored.group_by(*_KEY, when=when).agg(
        signed=error.mean(),
        absolute=error.abs().mean(),
        squared=error.pow(2).mean(),
        missed=pl.when(pl.col("lower").is_not_null()).then(is_outside).mean(),
        **{name: (pl.col(name) - actual).pow(2).mean() for name in BASELINES if name in scored},
    )
    return means.sort(*_KEY, "when")


def _pooled(observed: pl.DataFrame, rivals: list[str]) -> pl.DataFrame:
    """The means over the series, each in units of its own mean absolute error."""
    unit = pl.col("unit")
    scaled = observed.with_columns(unit=pl.mean("absolute").over(_KEY)).filter(unit > 0)
    means = scaled.group_by("target", "when").agg(
        (pl.col("signed", "absolute") / unit).mean(),
        (pl.col("squared", *rivals) / unit**2).mean(),
        pl.mean("missed"),
    )
    return means.with_columns(series=ALL_SERIES).sort(*_KEY, "when").select(observed.columns)


def _larger(sizes: Array, count: int, horizon: int, chance: float) -> Alarm | None:
    """Fisher's sum of the logarithms of each size's rank among the earlier ones."""
    earlier, recent = sizes[:-count], sizes[-count:]
    if len(earlier) < _FEWEST_EARLIER or recent.mean() <= _LARGER_ERRORS * earlier.mean():
        return None
    floored = np.maximum(sizes, earlier.mean())  # the order among small errors is of no concern
    surprises = -np.log(_share_above(floored[:-count], floored))
    inflation = _inflation(surprises[:-count], count, (1 + horizon) / 2)
    if count > _SUDDEN:
        inflation *= 1 + count / len(earlier)  # for the noise of the reference
    elif inflation == 1 or horizon > 1:  # otherwise errors cluster, and chance is hard to judge
        chance *= _SUDDEN_CHANCE / _OTHER_CHANCE / min(horizon, 2)
    if gammaincc(count / inflation, surprises[-count:].sum() / inflation) >= chance:
        return None
    return Alarm(ERRORS, count, recent.mean(), earlier.mean())


def _biased(signed: Array, sizes: Array, horizon: int, chance: float) -> Alarm | None:
    """The normal scores of the errors' ranks, which a skewed past leaves centred."""
    earlier, recent = signed[:-RECENT], signed[-RECENT:]
    if len(earlier) < _FEWEST_EARLIER:
        return None
    if abs(recent.mean()) <= abs(earlier.mean()) + _LARGE_BIAS * sizes[:-RECENT].mean():
        return None
    scores = -ndtri(_share_above(earlier, signed))
    before, after = scores[:-RECENT], scores[-RECENT:]
    variance = max(after.var(), 1) / RECENT + 1 / len(earlier)
    variance *= _inflation(before, RECENT, horizon)
    if 2 * ndtr(-np.sign(recent.mean()) * after.mean() / math.sqrt(variance)) >= chance:
        return None
    return Alarm(BIAS, RECENT, recent.mean(), earlier.mean())


def _uncovered(missed: Array, level: float, horizon: int, chance: float) -> Alarm | None:
    """A binomial tail, at the promised or the earlier rate of misses, whichever is higher."""
    earlier, recent = missed[:-RECENT], missed[-RECENT:]
    if len(earlier) < _FEWEST_EARLIER:
        return None
    usual = max(1 - level, earlier.mean())
    if recent.mean() <= min(_MORE_MISSES * usual, (1 + usual) / 2):
        return None
    n = RECENT / _inflation(earlier, RECENT, (1 + horizon) / 2)
    if betainc(n * recent.mean(), n * (1 - recent.mean()) + 1, usual) >= chance:
        return None
    return Alarm(COVERAGE, RECENT, 1 - recent.mean(), 1 - earlier.mean())


def _beaten(own: Array, rival: Array, name: str, horizon: int, chance: float) -> Alarm | None:
    """A t-test on the relative gaps in loss, which are bounded."""
    both = ~np.isnan(rival)
    ours, theirs = own[both][-_RIVALRY:], rival[both][-_RIVALRY:]
    if len(ours) < _RIVALRY or ours.mean() <= _BEHIND_RIVAL**2 * theirs.mean():
        return None
    # A calm spell favours the last value, by amounts that are small beside its usual errors.
    if ours.mean() - theirs.mean() <= _CALM * rival[both].mean():
        return None
    gaps = (ours - theirs) / np.maximum(ours + theirs, np.finfo(float).tiny)
    n = _RIVALRY / _inflation(gaps, _SUDDEN, horizon)
    if stdtr(n - 1, -gaps.mean() * math.sqrt(n) / max(gaps.std(), _ROUNDING)) >= 10 * chance:
        return None
    return Alarm(RIVAL, _RIVALRY, math.sqrt(ours.mean()), math.sqrt(theirs.mean()), name)


def _share_above(earlier: Array, values: Array) -> Array:
    """Strictly between 0 and 1. Ties count half."""
    ordered = np.sort(earlier)
    below = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
    shares: Array = (len(ordered) - below + 0.5) / (len(ordered) + 1)
    return shares


def _inflation(values: Array, count: int, least: float) -> float:
    """By how much autocorrelation raises the variance of a sum of ``count`` values.

    An estimate counts only if it is clearly above 1, and is then raised by its standard error.
    """
    n, centred, least = len(values), values - values.mean(), min(least, count)
    if not (total := centred @ centred):
        return least
    lags = np.arange(1, min(count, n // 4))
    weights, error = 2 * (1 - lags / count), math.sqrt(4 * len(lags) / (3 * n))
    correlations = np.array([centred[k:] @ centred[:-k] for k in lags]) / total
    if correlations[0] < 2 / math.sqrt(n) and correlations @ weights < 2 * error:
        return least
    inflation = 1 + max(correlations @ weights, max(correlations[0], 0.0) ** lags @ weights)
    return max(least, float(inflation * (1 + error)))
