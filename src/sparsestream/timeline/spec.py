"""What was asked of a job, with its columns named as the table spells them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sparsestream.core.arrays import Array

DIFF, LOG_DIFF = "diff", "log_diff"


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The targets, the roles of the columns, the steps and the quantiles. Plain values only."""

    targets: list[str]
    time_parts: list[str] = field(default_factory=list)
    group: list[str] = field(default_factory=list)
    id: list[str] = field(default_factory=list)
    weight: str | None = None
    keep: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)  # these are features in their own row
    experts: list[str] = field(default_factory=list)  # forecasts of the target, to be combined
    all_known: bool = True
    lags: list[int] = field(default_factory=list)
    changes: dict[str, str] = field(default_factory=dict)  # DIFF or LOG_DIFF, by column
    other_changes: str | None = None  # for the numeric columns that `changes` does not name
    calendar: bool = False
    holidays: str | None = None
    standardise: bool = False
    horizon: int = 1
    steps: list[int] = field(default_factory=list)  # the first and last of a path, if one is asked
    every: int = 1
    season: int | None = None
    level: float = 0.9
    quantiles: list[float] = field(default_factory=list)

    @property
    def time(self) -> str | None:
        return self.time_parts[0] if self.time_parts else None

    @property
    def path(self) -> range:
        """The steps that are forecast from an origin, if paths are asked for."""
        return range(min(self.steps), max(self.steps) + 1) if self.steps else range(0)

    @property
    def keys(self) -> list[str]:
        """The columns that say which row it is."""
        return list(dict.fromkeys(filter(None, [self.time, *self.group, *self.id])))

    @property
    def reserved(self) -> set[str]:
        """The columns that have a role other than target or feature."""
        return {*self.time_parts, *self.keys, *filter(None, [self.weight])}

    @property
    def looks_back(self) -> bool:
        """Whether a forecast reads earlier rows by their distance in time."""
        return bool(self.lags or self.changes or self.other_changes or self.steps)

    @property
    def counts_steps(self) -> bool:
        """Whether any result depends on how many steps lie between two rows."""
        return self.looks_back or self.horizon > 1 or self.season is not None

    @property
    def levels(self) -> dict[str, float]:
        """The level of each quantile that results hold, by the name of its column."""
        ends = {"lower": (1 - self.level) / 2, "upper": (1 + self.level) / 2}
        return ends | {f"q{100 * level:.10g}": level for level in self.quantiles}

    @property
    def level_array(self) -> Array:
        return np.array(list(self.levels.values()))

    def change_of(self, column: str) -> str | None:
        return None if column in self.experts else self.changes.get(column, self.other_changes)
