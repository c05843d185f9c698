"""Columns on their way in: text to codes, and levels to changes where those were asked for."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from sparsestream.core.arrays import Array, padded
from sparsestream.errors import RowError, option
from sparsestream.features.categories import IDENTIFIER_VALUES, Vocabulary
from sparsestream.features.plan import FeaturePlan
from sparsestream.timeline.cursor import Placed
from sparsestream.timeline.observations import Text


@dataclass
class Columns:
    """One series' columns as numbers. A change from or to a missing cell is missing."""

    vocabularies: dict[int, Vocabulary] = field(default_factory=dict)  # by column
    last: Array = field(default_factory=lambda: np.zeros(0))  # the last row, before its changes

    def values(self, placed: Placed, plan: FeaturePlan, carried: bool) -> Array:
        """With ``carried``, an absent row repeats the one before it, but for labels and experts."""
        rows = placed.rows
        values = plan.with_calendar(rows.values, rows.times + rows.offsets)
        carried = carried and bool(placed.absent.any())
        if rows.text or carried or plan.differenced.any() or plan.spec.experts:
            values = values.copy()
        for j, cells in rows.text.items():
            values[:, j + plan.n_calendar] = self._vocabulary(j, plan).encode(cells)
        if plan.logged.any():
            _check_positive(placed, values, plan)
            values[:, plan.logged] = np.log(values[:, plan.logged])
        last = padded(self.last, len(plan.names) - len(self.last), np.nan)
        if carried:
            present = np.maximum.accumulate(np.arange(1, len(values) + 1) * ~placed.absent)
            others = ~plan.is_expert
            others[: plan.n_targets + plan.n_calendar] = False
            values[:, others] = np.vstack([last, values])[present][:, others]
        self.last = values[-1].copy()
        if (changed := plan.differenced).any():
            values[:, changed] = np.diff(values[:, changed], axis=0, prepend=last[None, changed])
        return values

    def most_values(self, j: int, cells: Text, plan: FeaturePlan) -> int:
        """How many values a text column may have after these cells. Too many are refused now."""
        vocabulary = self._vocabulary(j, plan)
        count = len(vocabulary.codes) + len(set(cells.tolist()))
        if count < IDENTIFIER_VALUES:
            return count
        (trial := deepcopy(vocabulary)).encode(cells)
        return len(trial.codes)

    def spellings(self, column: int, plan: FeaturePlan) -> list[str]:
        """The names of a text column's codes."""
        return plan.calendar_values(column) or self.vocabularies[column].spellings

    def _vocabulary(self, j: int, plan: FeaturePlan) -> Vocabulary:
        name = plan.names[column := j + plan.n_calendar]
        fresh = Vocabulary(name, declared=name in plan.spec.categorical)
        return self.vocabularies.setdefault(column, fresh)


def _check_positive(placed: Placed, values: Array, plan: FeaturePlan) -> None:
    unusable = (values <= 0) & plan.logged
    for i, column in np.argwhere(unusable)[:1]:
        names = ",".join(plan.names[j] for j in np.flatnonzero(unusable.any(axis=0)))
        raise RowError(
            int(placed.rows.rows[i]),
            plan.names[column],
            f"{values[i, column]:g} has no logarithm. Take plain changes of the columns that are "
            f"not always positive, with {option('diff', names)}.",
        )
