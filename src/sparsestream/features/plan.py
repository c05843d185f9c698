"""Which column, at which lag, gives each of a job's features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.features import calendar
from sparsestream.timeline.schema import Schema
from sparsestream.timeline.spec import LOG_DIFF, Spec


@dataclass(frozen=True)
class FeaturePlan:
    """An *input* is a column at a lag. A number gives one feature, and text one for each value.

    The columns are the targets, those of the calendar, and then the table's others.
    """

    spec: Spec
    names: list[str]
    n_calendar: int
    is_text: Flags  # per column, as are the next four
    differenced: Flags
    logged: Flags
    is_expert: Flags
    always: Flags  # its features must stay in the model
    columns: Indices  # per input
    lags: Indices

    @classmethod
    def of(cls, schema: Schema) -> FeaturePlan:
        spec, n_targets = schema.spec, len(schema.spec.targets)
        parts = [f"{part}({spec.time})" for part in calendar.PARTS] * spec.calendar
        made = parts + [f"holiday({spec.time})"] * bool(spec.holidays)
        names = [*spec.targets, *made, *schema.sources]
        text, known, experts = {*parts, *schema.text}, set(spec.known), set(spec.experts)
        inputs, changes = [], []
        for j, name in enumerate(names):
            is_made = n_targets <= j < n_targets + len(made)
            if is_made or name in experts or (j >= n_targets and (spec.all_known or name in known)):
                inputs.append((j, 0))
            inputs += [] if is_made or name in experts else [(j, lag) for lag in spec.lags]
            changes.append(None if is_made or name in text else spec.change_of(name))
        columns, lags = np.array(inputs, np.int64).reshape(-1, 2).T
        return cls(
            spec=spec,
            names=names,
            n_calendar=len(made),
            is_text=np.array([name in text for name in names]),
            differenced=np.array([change is not None for change in changes]),
            logged=np.array([change == LOG_DIFF for change in changes]),
            is_expert=np.array([name in experts for name in names]),
            always=np.array([name in spec.keep for name in names]),
            columns=columns,
            lags=lags,
        )

    @property
    def n_targets(self) -> int:
        return len(self.spec.targets)

    @property
    def depth(self) -> int:
        """How many steps back a forecast reads."""
        return max([*self.spec.lags, self.spec.horizon]) if self.spec.lags else 0

    def with_calendar(self, values: Array, local: Array) -> Array:
        """Observations' values, in this plan's columns."""
        made = [calendar.parts(local)] if self.spec.calendar else []
        if self.spec.holidays:
            made.append(calendar.is_holiday(local, self.spec.holidays)[:, None].astype(float))
        first = self.n_targets
        return np.hstack([values[:, :first], *made, values[:, first:]]) if made else values

    def calendar_values(self, column: int) -> list[str] | None:
        """The names of a column's codes, if it is a part of the calendar."""
        part = column - self.n_targets
        is_part = self.spec.calendar and 0 <= part < len(calendar.PARTS)
        return list(calendar.PARTS.values())[part] if is_part else None

    def input_name(self, index: int) -> str:
        column, lag = int(self.columns[index]), int(self.lags[index])
        name = self.names[column]
        if self.differenced[column]:
            name = f"{'log_diff' if self.logged[column] else 'diff'}({name})"
        return name + f"[t-{lag}]" * (lag > 0)
