"""The one engine behind a backtest and the daily update: all that a table job has learnt."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sklearn.base import clone

from sparsestream.errors import InputError
from sparsestream.io import Decisions, Table
from sparsestream.jobs import roles
from sparsestream.jobs.ledger import Ledger
from sparsestream.jobs.models import DEFAULT, Model, named_models, takes_missing
from sparsestream.jobs.options import LEVEL, PATIENCE, Options, Scoring, Waiting
from sparsestream.jobs.scaling import Scaling
from sparsestream.jobs.scorecard import Scorecard
from sparsestream.jobs.series import Series
from sparsestream.jobs.track import Rules, Track
from sparsestream.tables.schema import Schema

Progress = Callable[[float], None]


def read_request(
    given: Mapping[str, Any], special: type[Scoring | Waiting]
) -> tuple[Options, dict[str, Model]]:
    """Keyword arguments as options, which name their models, and the models themselves."""
    models = named_models(given.get("model"))
    return Options.parse({**given, "model": list(models)}, special), models


@dataclass
class Job:
    """A daily job is ``keyed``: it knows rows that come again. A backtest keeps scores instead."""

    options: Options
    models: dict[str, Model]  # never fitted: each track has a copy
    keyed: bool
    schema: Schema
    decisions: Decisions
    series: dict[str, Series] = field(default_factory=dict)  # by group; "" if there are none

    @classmethod
    def start(cls, table: Table, options: Options, models: dict[str, Model], keyed: bool) -> Self:
        schema, models = roles.make_schema(table, options), models or named_models(DEFAULT)
        if schema.keep and not any("always_include" in m.get_params() for m in models.values()):
            raise InputError("--keep needs a model that selects features: SparseRegressor.")
        return cls(options, models, keyed, schema, table.decisions)

    def open(self, source: object) -> Table:
        """A later table, to be read as the earlier ones were."""
        return roles.open_table(source, self.options, self.schema, self.decisions)

    @property
    def rules(self) -> Rules:
        patience = PATIENCE if self.options.patience is None else self.options.patience
        return Rules(
            horizon=self.options.horizon or 1,
            patience=patience if self.keyed else 0,
            level=self.options.level or LEVEL,
        )

    def new_series(self, scorecard: Scorecard | None, traced: bool) -> Series:
        tracks = [
            Track(clone(model), target, Scaling() if self._scales(model) else None)
            for target in range(len(self.schema.targets))
            for model in self.models.values()
        ]
        for track in tracks[:: len(self.models)] if traced else ():
            track.trace = []
        return Series(tracks, Ledger() if self.keyed else None, scorecard)

    def main_tracks(self) -> Iterator[tuple[str, str, Series, Track]]:
        """The first model's track for each group and target."""
        for group, series in self.series.items():
            for track in series.tracks[:: len(self.models)]:
                yield group, self.schema.targets[track.target], series, track

    @property
    def n_features(self) -> int:
        """The most that any series' models have seen."""
        return max((series.features.count for series in self.series.values()), default=0)

    def left_out(self, table: Table) -> dict[str, str]:
        """The table's columns that give no feature and have no other role, with the reasons."""
        schema = self.schema
        used = set().union(*(series.features.columns for series in self.series.values()))
        reasons = dict.fromkeys(schema.identifiers, "its name marks it as an identifier")
        for j, name in enumerate(schema.sources, len(schema.columns) - len(schema.sources)):
            if name in schema.text and j not in used:
                reasons[name] = "its values do not repeat, so it is taken for an identifier"
            elif j not in used:
                reasons[name] = "it has no value that a forecast could use"
        reasons |= table.left_out
        return {name: reasons[name] for name in table.columns if name in reasons}

    def notes(self) -> list[str]:
        """What a user should know of how forecasts are made."""
        schema = self.schema
        notes = roles.assumptions(schema, self.rules.horizon)
        numbers = [name for name in schema.sources if name not in schema.text]
        if codes := [name for name in numbers if name.casefold().endswith(("_id", " id"))]:
            notes.append(
                f"Read {roles.listed(codes)} as numbers; for codes give --categorical or --ignore."
            )
        if plain := [name for name, model in self.models.items() if not takes_missing(model)]:
            how = "scaled" if self.options.standardise else "as they are; --standardise scales them"
            notes.append(f"{', '.join(plain)} got the features {how}.")
        if not self.n_features:
            notes.append(
                "There are no features, so forecasts use past labels only. Try --lags 1-4."
            )
        return notes

    def _scales(self, model: Model) -> bool:
        return self.options.standardise and not takes_missing(model)
