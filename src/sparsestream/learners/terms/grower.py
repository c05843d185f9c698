"""The search in a stream: when its rounds come, what they see, and what they hand on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack

from sparsestream.core.arrays import Array
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.sample import MOST_CELLS, NARROW, Kept, Sample
from sparsestream.learners.terms.search import Search, Table
from sparsestream.learners.terms.tuning import TUNING

_LAST_ROWS = 48
_BYTES_PER_CELL = 128  # in the sample, and in the copies that a round makes
_BYTES_PER_PAIR = 128  # of terms, in a round's Gram matrices with its candidates


@dataclass
class Grower:
    search: Search
    sample: Sample
    half_life: float | None  # of a row's weight; None makes it grow with the stream
    most_terms: int
    part: TermFit = field(default_factory=TermFit.empty)  # what the linear learner is given
    n_rows: int = 0
    start_row: int = 0  # where the sample was last begun anew
    searched: int = 0  # the count of rows at the last round
    due: int = TUNING.first_round
    idle: int = 0  # rounds in a row without terms that pay

    @classmethod
    def start(cls, half_life: float | None, max_memory: float, seed: int) -> Self:
        most_cells = int(min(MOST_CELLS, max_memory / 2 / _BYTES_PER_CELL))
        most_terms = int(min(TUNING.most_terms, math.sqrt(max_memory / 2 / _BYTES_PER_PAIR)))
        return cls(Search(seed), Sample(most_cells), half_life, most_terms)

    def advance(
        self, inclusion: Callable[[], Array], pays: bool, drift: float, is_batch: bool
    ) -> None:
        """Run a round, and plan the next one.

        ``inclusion`` ranks the features of wide rows. ``pays`` tells whether the linear learner has
        found the terms of use, and ``drift`` is the weight that it gives to short memories.
        """
        sample, n = self.sample, self.n_rows
        kept = sample.kept()
        n_new = len(kept.y) - int(kept.numbers.searchsorted(self.searched))
        is_wide = sample.watched is not None or sample.n_too_wide > n_new
        if not pays and _errors_grew(kept, n_new):
            kept, pays = self._restart(kept, n_new // 2), True
        searched = kept if len(self.part.weights) else kept.latest(TUNING.idle_cells)
        if len(kept.y) >= TUNING.first_round // 2 and not self._search(searched, drift, is_wide):
            kept = self._restart(kept, 0)
        self.idle = 0 if pays and len(self.part.weights) else self.idle + 1
        if is_wide:
            kept = self._watch(kept, inclusion())

        width = NARROW if is_wide else len(kept.values) / max(len(kept.y), 1)
        horizon = max(TUNING.half_lives_kept * (self.half_life or math.inf), 256)
        span = min(n - self.start_row, horizon)
        wait = math.ceil(self._growth(width, is_batch) * (span + TUNING.head_start))
        self.searched, self.due = n, n + max(wait, TUNING.first_round - int(span))
        sample.thin(kept, n - horizon, min(self.due - self.start_row, horizon + wait))

    def _restart(self, kept: Kept, n_last: int) -> Kept:
        """Begin the search anew, on the last rows alone."""
        kept = kept.only(np.arange(len(kept.y)) >= len(kept.y) - n_last)
        self.search, self.idle = self.search.restarted(), 0
        self.start_row = int(kept.numbers[0]) if n_last else self.n_rows
        self.sample.rate = 1.0
        return kept

    def _search(self, kept: Kept, drift: float, is_wide: bool) -> bool:
        """Renew the terms' part, unless the sample proves to be stale.

        It is, as after a vast jump, if its fit is far worse on the last rows than the forecasts
        that were made for them.
        """
        table = self._table(kept, drift)
        most_terms = min(self.most_terms, TUNING.most_wide_terms) if is_wide else self.most_terms
        fit = self.search.improve(table, most_terms)
        cells = table.cells[table.features.searchsorted(fit.features)]
        whole = atoms.weighted_sum(fit.terms, fit.ranges, cells, fit.weights) + fit.intercept
        errors = table.y - whole - self.search.context_weight * table.context
        own, real = _usual(errors - _middle(errors)), _usual(kept.y - kept.issued)
        rounding = 1e-3 * _usual(kept.y - _middle(kept.y[-_LAST_ROWS:]))
        if drift > 1e-9 and own > TUNING.stale_errors * real + rounding:
            return False
        part = _beyond_lines(fit, cells, whole, kept.given, table.weights)
        self.part = _without_jolt(part, cells, kept) or self.part
        return True

    def _growth(self, width: float, is_batch: bool) -> float:
        """By what share the rows grow before the next round: more, where a round costs more."""
        growth = TUNING.batch_growth if is_batch else TUNING.growth
        slowness = width / TUNING.slow_width
        if self.idle:
            growth *= (1 + min(slowness**3, TUNING.most_slowing)) * (
                1 + self.idle / TUNING.patience
            )
        else:
            age = (self.n_rows - self.start_row) / TUNING.slow_rows
            growth *= slowness + min(TUNING.young_pace + age, 3.0)
        return min(growth, TUNING.most_growth)

    def _table(self, kept: Kept, drift: float) -> Table:
        """The features that are not zero most often, up to `NARROW`, and those in use."""
        n = len(kept.y)
        counts = np.bincount(kept.features)
        common = np.flatnonzero(counts >= max(3, n // 300))
        most = min(NARROW, 4 * self.sample.most_cells // n)
        common = common[np.argsort(-counts[common], stable=True)[:most]]
        features = np.union1d(common, self.search.features)
        rate = drift * TUNING.oldest_halvings / self.n_rows
        ages = (kept.numbers[-1] - kept.numbers) * (1 / self.half_life if self.half_life else rate)
        return Table(
            features,
            self.sample.cells(kept, features),
            kept.y,
            kept.weights / kept.weights.max() * 0.5 ** np.minimum(ages, 40),
            kept.issued - kept.given,
            int(kept.numbers.searchsorted(self.searched)),
        )

    def _watch(self, kept: Kept, inclusion: Array) -> Kept:
        """Choose the features of wide rows to keep. Without terms, a change starts a new sample."""
        sample, count = self.sample, int(np.clip(self.n_rows // 32, *TUNING.watched))
        leading = np.argsort(-inclusion, stable=True)[:count]
        known = leading if sample.watched is None else sample.watched
        missed = leading[(inclusion[leading] > 0.5) & ~np.isin(leading, known)]
        if len(self.part.weights):
            known = np.union1d(known, self.search.features)
            missed = missed[: max(TUNING.watched[1] - len(known), 0)]
            sample.since |= dict.fromkeys(missed.tolist(), self.n_rows)
            sample.watched = np.union1d(known, missed)
        elif sample.watched is None or len(missed):
            self.search = self.search.restarted()
            sample.watched, sample.since = np.sort(leading), {}
            return Kept.empty()
        return kept


def _errors_grew(kept: Kept, n_new: int) -> bool:
    """Whether the later half of the new rows had clearly larger errors than the rows before."""
    first, sizes = len(kept.y) - n_new, np.abs(kept.y - kept.issued)
    if min(first, n_new // 2) < TUNING.first_round:
        return False
    before, after = sizes[max(first - 3 * n_new, 0) : first], sizes[-(n_new // 2) :]
    chance = math.exp(4 / math.sqrt(len(after)))  # three deviations of the medians' ratio
    return _middle(after) > TUNING.change_ratio * chance * _middle(before)


def _without_jolt(part: TermFit, cells: Array, kept: Kept) -> TermFit | None:
    """The new part, if it would not have made the last errors much larger.

    Where errors persist, the linear learner has already made up for the old part's level, and the
    new one is moved to that level.
    """
    if not len(part.weights):
        return part
    last = slice(-_LAST_ROWS, None)
    errors = (kept.y - kept.issued)[last]
    change = part.predict_cells(np.ascontiguousarray(cells[:, last])) - kept.given[last]
    for shift in (0.0, float(change[-_LAST_ROWS // 6 :].mean())):
        if np.sum((errors - change + shift) ** 2) <= TUNING.largest_jolt * (errors @ errors):
            low, high = part.bounds
            return replace(
                part, intercept=part.intercept - shift, bounds=(low - shift, high - shift)
            )
    return None


def _usual(errors: Array) -> float:
    """The size of the last errors: the median of three means, which one burst does not move."""
    last = np.abs(errors[-min(_LAST_ROWS, len(errors) // 3 * 3) :])
    return _middle(last.reshape(3, -1).mean(axis=1))


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _beyond_lines(
    fit: TermFit, cells: Array, whole: Array, given: Array, weights: Array
) -> TermFit:
    """The fit's grown terms, less the lines that make them look new to the linear learner.

    That learner has seen each row with the terms' part of its day, ``given``. What the present part
    differs from those by is made uncorrelated with the columns, so that the learner's least-squares
    slopes are those that it would have had with the present part from the start.
    """
    grown = np.flatnonzero(fit.is_grown)
    if not len(grown):
        return TermFit.empty()
    columns, shares = np.arange(len(fit.features)), weights / weights.sum()
    lines = atoms.single(columns, atoms.LINEAR, fit.ranges.fill)
    values = atoms.values_of(lines, fit.ranges, cells)
    means = values @ shares
    values -= means[:, None]

    plain = fit.only(np.flatnonzero(~fit.is_grown))
    own = np.bincount(plain.terms.columns[:, 0], plain.weights, len(columns))
    change = np.clip(whole, *fit.bounds) - own @ values - given
    level = change @ shares
    # The linear learner would have to cancel a slope on an idle column, and so would select it.
    is_known = atoms.uses(atoms.take(fit.terms, fit.is_clear), len(columns)) > 0
    slopes = np.zeros(len(columns))
    if is_known.any():
        slopes[is_known] = _regress(values[is_known], change - level, shares)

    # The fit is its grown terms, own . (x - fill) and a constant. These lines are taken out of it:
    taken_out = own + slopes
    level -= taken_out @ means
    knots = np.bincount(plain.terms.columns[:, 0], plain.terms.knots[:, 0], len(columns))
    constant = fit.intercept + own @ (fit.ranges.fill - knots)
    return TermFit(
        fit.features,
        atoms.join(atoms.take(fit.terms, grown), lines),
        fit.ranges,
        np.append(fit.weights[grown], -slopes),
        float(constant - level),
        np.append(fit.means[grown], means),
        np.append(fit.spreads[grown], np.sqrt(values**2 @ shares)),
        np.append(fit.is_clear[grown], np.zeros(len(columns), bool)),
        (float(fit.bounds[0] - level), float(fit.bounds[1] - level)),
        taken_out,
    )


def _regress(values: Array, target: Array, shares: Array) -> Array:
    """The slopes on centred columns. A slope that few rows decide is shrunk."""
    scaled = values * np.sqrt(shares)
    spreads = np.sqrt(np.vecdot(scaled, scaled))
    scaled /= spreads[:, None] + 1e-150
    system, cross = scaled @ scaled.T, scaled @ (target * np.sqrt(shares))
    scaled *= scaled
    system.flat[:: len(values) + 1] += 1e-6 + (TUNING.trusted_rows * np.vecdot(scaled, scaled)) ** 2
    slopes: Array = lapack.dposv(system, cross)[1] / (spreads + 1e-150)
    return slopes
