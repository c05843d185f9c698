"""The search in a stream: when its rounds come, what they see, and what they hand on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.linalg import lapack

from sparsestream.core.arrays import Array, Indices
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.sample import MOST_CELLS, NARROW, Kept, Sample
from sparsestream.learners.terms.search import Search, Table
from sparsestream.learners.terms.tuning import TUNING

_BYTES_PER_CELL = 128  # in the sample, and in the copies that a round makes


@dataclass
class Grower:
    search: Search
    sample: Sample
    half_life: float | None  # of a row's weight; None makes it grow with the stream
    part: TermFit = field(default_factory=TermFit.empty)  # what the linear learner is given
    n_rows: int = 0
    searched: int = 0  # the count of rows at the last round
    due: int = TUNING.first_round
    idle: int = 0  # rounds in a row without terms that pay

    @classmethod
    def start(cls, half_life: float | None, max_memory: float, seed: int) -> Self:
        most_cells = int(min(MOST_CELLS, max_memory / 2 / _BYTES_PER_CELL))
        return cls(Search(seed), Sample(most_cells), half_life)

    def advance(self, inclusion: Callable[[], Array], pays: bool, is_batch: bool) -> None:
        """Run a round, and plan the next one.

        ``inclusion`` ranks the features of wide rows, and ``pays`` tells whether the linear learner
        has found the terms of use.
        """
        sample, n = self.sample, self.n_rows
        kept = sample.kept()
        n_new = len(kept.y) - kept.numbers.searchsorted(self.searched)
        is_wide = sample.watched is not None or sample.n_too_wide > n_new
        if len(kept.y) >= TUNING.first_round // 2:
            table = self._table(kept, is_batch)
            fit = self.search.improve(table, TUNING.most_wide_terms if is_wide else None)
            self.part = _beyond_lines(fit, table, kept.given)
        self.idle = 0 if pays and len(self.part.weights) else self.idle + 1
        if is_wide:
            kept = self._watch(kept, inclusion())

        width = NARROW if is_wide else len(kept.values) / max(len(kept.y), 1)
        growth = TUNING.batch_growth if is_batch else TUNING.growth
        growth *= (1 + width / TUNING.slow_width) * (1 + (self.idle / TUNING.patience) ** 2)
        horizon = max(TUNING.half_lives_kept * (self.half_life or math.inf), 256)
        wait = math.ceil(min(growth, TUNING.most_growth) * min(n, horizon))
        self.searched, self.due = n, n + wait
        sample.thin(kept, n - horizon, min(n, horizon) + wait)

    def _table(self, kept: Kept, is_batch: bool) -> Table:
        """The features that are not zero most often, up to `NARROW`, and those in use."""
        n = len(kept.y)
        counts = np.bincount(kept.features)
        common = np.flatnonzero(counts >= max(3, n // 300))
        most = min(NARROW, 4 * self.sample.most_cells // n)
        common = common[np.argsort(-counts[common], stable=True)[:most]]
        features = np.union1d(common, self.search.features)
        rate = 0.0 if is_batch else TUNING.oldest_halvings / self.n_rows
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
            self.search = Search(self.search.seed, self.search.rounds)
            sample.watched, sample.since = np.sort(leading), {}
            return Kept.empty()
        return kept


def _beyond_lines(fit: TermFit, table: Table, given: Array) -> TermFit:
    """The fit's grown terms, less the lines that make them look new to the linear learner.

    That learner has seen each row with the terms' part of its day, ``given``. What the present part
    differs from those by is made uncorrelated with the columns, so that the learner's least-squares
    slopes are those that it would have had with the present part from the start.
    """
    grown = np.flatnonzero(fit.is_grown)
    if not len(grown):
        return TermFit.empty()
    cells, weights = table.cells[table.features.searchsorted(fit.features)], table.weights
    terms, shares = atoms.take(fit.terms, grown), weights / weights.sum()
    change = atoms.weighted_sum(terms, fit.ranges, cells, fit.weights[grown]) - given
    columns: Indices = np.arange(len(fit.features))
    lines = atoms.single(columns, atoms.LINEAR, fit.ranges.fill)
    values = atoms.values_of(lines, fit.ranges, cells)
    means, level = values @ shares, change @ shares
    values -= means[:, None]
    values *= np.sqrt(shares)
    gram = values @ values.T
    spreads = np.sqrt(gram.diagonal()) + 1e-150
    system = gram / spreads / spreads[:, None] + 1e-4 * np.eye(len(columns))
    cross = values @ ((change - level) * np.sqrt(shares)) / spreads
    slopes = lapack.dposv(system, cross)[1] / spreads * (spreads > 1e-149)
    return TermFit(
        fit.features,
        atoms.join(terms, lines),
        fit.ranges,
        np.append(fit.weights[grown], -slopes),
        float(slopes @ means - level),
        np.append(fit.means[grown], means),
        np.append(fit.spreads[grown], spreads),
        np.append(fit.is_clear[grown], np.zeros(len(columns), bool)),
    )
