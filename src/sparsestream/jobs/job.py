"""A table job's description: what was asked, and what its tables have settled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from sparsestream.engine.series import Setting
from sparsestream.errors import InputError, option
from sparsestream.features.plan import FeaturePlan
from sparsestream.io import Decisions, Table
from sparsestream.jobs.models import DEFAULT, Model, named_models
from sparsestream.jobs.opening import make_spec
from sparsestream.jobs.options import PATIENCE, Options, Scoring, Waiting
from sparsestream.timeline.clock import Clock
from sparsestream.timeline.grid import NUMBERS, ROWS, Grid
from sparsestream.timeline.groups import Groups, Key
from sparsestream.timeline.inference import infer_grid
from sparsestream.timeline.observations import Observations
from sparsestream.timeline.schema import Schema
from sparsestream.timeline.spec import Spec

Progress = Callable[[float], None]

PATH_MODEL = "sparsestream"  # what results call the forecaster of paths


def read_request(
    given: Mapping[str, Any], *special: type[Scoring | Waiting]
) -> tuple[Options, dict[str, Model]]:
    """Keyword arguments as options, which name their models, and the models themselves."""
    models = named_models(given.get("model"))
    return Options.parse({**given, "model": list(models)}, *special), models


@dataclass
class Job:
    options: Options
    models: dict[str, Model]  # never fitted
    schema: Schema
    decisions: Decisions
    groups: Groups = field(default_factory=Groups)

    @classmethod
    def start(cls, table: Table, options: Options, models: dict[str, Model]) -> Self:
        spec = make_spec(table, options)
        models = {} if spec.steps else models or named_models(DEFAULT)
        if spec.keep and not any("always_include" in m.get_params() for m in models.values()):
            raise InputError(f"{option('keep')} needs a model that selects features: {DEFAULT}.")
        return cls(options, models, Schema(spec, Clock(options.timezone)), table.decisions)

    @classmethod
    def from_plain(cls, plain: dict[str, Any], keys: list[Key]) -> Self:
        schema = dict(plain["schema"])
        parts = Spec(**schema.pop("spec")), Clock(**schema.pop("clock")), Grid(**schema.pop("grid"))
        options, decisions = Options(**plain["options"]), Decisions(**plain["decisions"])
        return cls(options, plain["models"], Schema(*parts, **schema), decisions, Groups(keys))

    def to_plain(self) -> dict[str, Any]:
        """What a state file keeps. The fields' names are part of its format."""
        return {
            "options": self.options.given(),
            "models": self.models,
            "schema": asdict(self.schema),
            "decisions": asdict(self.decisions),
        }

    @property
    def spec(self) -> Spec:
        return self.schema.spec

    @property
    def patience(self) -> int:
        return PATIENCE if self.options.patience is None else self.options.patience

    @property
    def model_names(self) -> list[str]:
        return list(self.models) or [PATH_MODEL]

    def series_name(self, series: int, target: int) -> str:
        return self.spec.targets[target] + f", {self.groups.name(series)}" * bool(self.spec.group)

    def setting(self) -> Setting:
        return Setting(self.schema, FeaturePlan.of(self.schema), list(self.models.values()))

    def lay_grid(self, rows: Observations) -> None:
        """Infer the step from the first rows, if any result depends on it."""
        schema, frequency = self.schema, self.options.frequency
        if self.spec.time and (self.spec.counts_steps or frequency):
            schema.grid = infer_grid(
                rows.series,
                rows.times,
                rows.offsets,
                schema.clock,
                frequency,
                bool(self.spec.steps),
            )
        if self.spec.steps and schema.grid.kind == ROWS:
            if frequency:
                raise InputError(
                    f"A path needs a step of time, so {option('frequency')} cannot be rows. To "
                    f"count rows, sort the table and give {option('ignore', self.spec.time)} in "
                    f"place of {option('time')}."
                )
            if self.spec.time:
                raise InputError(
                    f"The times in {self.spec.time!r} are too few or too uneven to show how long "
                    f"a step is. Give {option('frequency')}, such as day or month."
                )
            schema.grid = Grid(NUMBERS)
