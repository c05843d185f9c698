"""One series of a table, with a forecaster for each model, and the lines that it logs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core.arrays import Indices
from sparsestream.engine.forecaster import Forecaster, Forecasts, Map
from sparsestream.engine.log import Lines, joined
from sparsestream.engine.track import Learner
from sparsestream.errors import InputError, option
from sparsestream.features.plan import FeaturePlan
from sparsestream.features.transform import mean_of_present
from sparsestream.timeline.cursor import Cursor, Placed
from sparsestream.timeline.observations import Observations
from sparsestream.timeline.schema import Schema
from sparsestream.timeline.spec import Spec

MOST_KEPT_CELLS = 50_000_000
BLOCK_CELLS = 1_000_000
_BLOCK_ROWS = 32_768
_TICKS = 16


class Setting(NamedTuple):
    """What all series of a job share."""

    schema: Schema
    plan: FeaturePlan
    models: list[Learner]  # never fitted: each track has a copy


class Status(NamedTuple):
    """A series in a few numbers. Labels count once for each target."""

    rows: int = 0
    times: int = 0
    learnt: int = 0
    waiting: int = 0  # for their label, or for it to fall due
    expired: int = 0
    absent: int = 0
    off_grid: int = 0
    features: int = 0
    last: float | None = None  # time


@dataclass
class Series:
    forecasters: list[Forecaster]  # by model
    cursor: Cursor = field(default_factory=Cursor)
    unlabelled: Indices = field(default_factory=lambda: np.zeros(0, np.int64))  # their steps
    is_traced: bool = False
    kept: list[Any] | None = None  # if a list, it gets the features of every block

    @classmethod
    def start(cls, setting: Setting) -> Series:
        return cls([Forecaster.start(model, setting.schema.spec) for model in setting.models])

    @property
    def main(self) -> Forecaster:
        return self.forecasters[0]

    def advance(
        self,
        rows: Observations,
        setting: Setting,
        each: Map = map,
        tick: Callable[[int], None] | None = None,
    ) -> Lines:
        """Forecast and learn later rows, in time order. ``tick`` hears how many more are done."""
        schema, plan, _ = setting
        if rows.sparse is not None and (schema.spec.looks_back or schema.spec.standardise):
            refused = ", ".join(map(option, ("lags", "diff", "standardise")))
            raise InputError(f"An svmlight file takes none of {refused}.")
        number, placed = self.cursor.n_rows, self.cursor.place(rows, schema)
        parts, size = [], self._block_rows(rows, plan)
        size = min(size, 256 + len(rows) // _TICKS) if tick else size
        for start in range(0, len(placed.steps), size):
            block = placed.take(slice(start, start + size))
            made = self._forecast(block, number, plan, each)
            parts.append(_lines(block, made, number, plan))
            n_present = int((~block.absent).sum())
            number += n_present
            if tick:
                tick(n_present)
        return joined(parts)

    def settle(self, spec: Spec) -> None:
        """Learn every label that the next time's forecasts may know. No row may follow."""
        for forecaster in self.forecasters:
            forecaster.settle(self.cursor.step + 1, spec)

    def status(self, spec: Spec, patience: int) -> Status:
        cursor, main, undue = self.cursor, self.main, 0
        if main.waiting is not None:
            late = main.waiting.steps > cursor.step + 1 - spec.horizon
            undue = int((~np.isnan(main.waiting.labels[late])).sum())
        expired = int((self.unlabelled <= cursor.step - patience).sum())
        return Status(
            rows=cursor.n_rows,
            times=cursor.n_times,
            learnt=int(main.labels.counts[-1].sum()) - undue,
            waiting=len(self.unlabelled) - expired + undue,
            expired=expired,
            absent=cursor.n_absent,
            off_grid=cursor.n_shared,
            features=main.dictionary.count,
            last=float(cursor.time),
        )

    def _forecast(
        self, block: Placed, number: int, plan: FeaturePlan, each: Map
    ) -> list[Forecasts]:
        several = len(self.forecasters) > max(plan.n_targets, 1)

        def advance(forecaster: Forecaster) -> Forecasts:
            traced = number if self.is_traced and forecaster is self.main else None
            return forecaster.advance(block, plan, map if several else each, traced)

        made = list((each if several else map)(advance, self.forecasters))
        blank = np.isnan(block.rows.values[:, : plan.n_targets]) & ~block.absent[:, None]
        self.unlabelled = np.append(self.unlabelled, block.steps[blank.nonzero()[0]])
        if self.kept is not None:
            if (number + len(block.steps)) * made[0].X.shape[1] > MOST_KEPT_CELLS:
                raise InputError(
                    f"{option('regret')} holds all rows: {MOST_KEPT_CELLS:,} cells at most."
                )
            self.kept.append(made[0].X[~block.absent])
        return made

    def _block_rows(self, rows: Observations, plan: FeaturePlan) -> int:
        """How many rows to take at once, so that their features need little memory."""
        if rows.sparse is not None:
            is_sparse = all(forecaster.model._takes_sparse for forecaster in self.forecasters)
            return _BLOCK_ROWS if is_sparse else max(1, BLOCK_CELLS // rows.sparse.shape[1])
        values = np.where(plan.is_text, 24, 1)
        for j, cells in rows.text.items():
            values[j + plan.n_calendar] = self.main.columns.most_values(j, cells, plan)
        return max(64, min(_BLOCK_ROWS, BLOCK_CELLS // (int(values[plan.columns].sum()) + 1)))


def _lines(block: Placed, made: list[Forecasts], number: int, plan: FeaturePlan) -> Lines:
    """In the order of row, target and model."""
    (present,) = (~block.absent).nonzero()
    spec, rows, n_targets, n_models = plan.spec, block.rows, plan.n_targets, len(made)
    by_row = np.repeat(present, n_targets * n_models)

    def by_model(arrays: Iterable[Any]) -> Any:
        return np.stack([array[present] for array in arrays], axis=-1).ravel()

    lines: Lines = {
        "series": rows.series[by_row],
        "target": np.tile(np.repeat(np.arange(n_targets, dtype=np.int32), n_models), len(present)),
        "model": np.tile(np.arange(n_models, dtype=np.int32), len(present) * n_targets),
        "time": rows.times[by_row],
        "offset": rows.offsets[by_row],
        **{f"id{j}": ids[by_row] for j, ids in enumerate(rows.ids.T)},
        "row": rows.rows[by_row],
        "number": np.repeat(number + np.arange(len(present)), n_targets * n_models),
        "actual": by_model(part.actual for part in made),
        "absurd": by_model(part.absurd for part in made),
        "missed": by_model(part.missed for part in made),
        "informed": by_model(part.informed for part in made),
    }
    for j, name in enumerate(["prediction", *spec.levels]):
        lines[name] = by_model(part.made[..., j] for part in made)
    for name in ("mean", "last", "seasonal")[: 3 if spec.season else 2]:
        lines[name] = by_model(getattr(part.baselines, name) for part in made)
    if spec.experts:
        columns = [plan.names.index(name) - plan.n_calendar for name in spec.experts]
        experts = rows.values[by_row][:, columns]
        mean = mean_of_present(experts)
        lines["experts"] = np.where(np.isnan(mean), lines["last"], mean)
        filled = np.where(np.isnan(experts), lines["experts"][:, None], experts)
        lines |= {f"expert{j}": column for j, column in enumerate(filled.T)}
    return lines
