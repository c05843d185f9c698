"""What users can say about a table job. The command builds its flags and its help from this.

It imports nothing heavy, so that ``--help`` is quick.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from sparsestream.core.parameters import check_number
from sparsestream.errors import InputError, option, suggestion

Words = tuple[str, ...]

MOST_STEPS = 100_000  # of a lag, a horizon or a season
MOST_PATH_STEPS = 10_000
MOST_QUANTILES = 200
LEVEL = 0.9
PATIENCE = 1_000


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What the columns are for.

    Attributes
    ----------
    target
        The column to forecast, or several.
    time
        The column that orders the rows, or its parts, as in Date,Time.
    group
        The column that names independent series. Each gets its own model.
    id
        The column that tells rows apart, where time and group do not.
    weight
        The column of row weights. A row of weight 0 is not learnt.
    ignore
        Columns to leave out.
    categorical
        Columns to take as categories, though they look like numbers or identifiers.
    keep
        Columns whose features must stay in the model.
    """

    target: Words = ()
    time: Words = ()
    group: Words = ()
    id: Words = ()
    weight: str | None = None
    ignore: Words = ()
    categorical: Words = ()
    keep: Words = ()


@dataclass(frozen=True, kw_only=True)
class Forecasting:
    """What is known when a forecast is made, and who makes it.

    Attributes
    ----------
    steps
        Forecast all these steps from one origin, as in 12 or 16-39. Features are built for you.
    every
        With steps, how many lie between two origins. By default, as many as are forecast.
    windows
        With steps, forecast from only this many origins, the last ones.
    known
        With steps or lags, the columns whose values are known in advance.
    lags
        Forecast from earlier steps of every column and the target, as in 1-4,12.
    horizon
        Forecast this many steps ahead, and withhold labels for as long. 1 by default.
    diff
        Columns to take to changes, or all.
    log_diff
        Columns to take to changes of their logarithm, or all.
    calendar
        Add indicators of the time's month, weekday and hour.
    experts
        Columns that are forecasts of the target, to be combined.
    model
        A learner, as in OnlineLasso or SequentialRidge:alpha=10. Repeat it to compare several.
    standardise
        Give learners other than the default scaled features, a constant and filled cells.
    level
        The share of labels that the intervals should cover. 0.9 by default.
    quantiles
        Add these quantiles, as in 0.1,0.5,0.9.
    """

    steps: str | None = None
    every: int | None = None
    windows: int | None = None
    known: Words = ()
    lags: Words = ()
    horizon: int | None = None
    diff: Words = ()
    log_diff: Words = ()
    calendar: bool = False
    experts: Words = ()
    model: Words = ()
    standardise: bool = False
    level: float | None = None
    quantiles: Words = ()


@dataclass(frozen=True, kw_only=True)
class Timing:
    """What the times do not say.

    Attributes
    ----------
    frequency
        The length of a step, as in 15min, day, working-day or month; or rows, to count those.
    timezone
        The zone of the local times and of the calendar, as in Europe/Paris.
    holidays
        Add the public holidays of a country, as in US or DE-BY.
    season
        The steps in a season, for the seasonal naive baseline, and for paths.
    """

    frequency: str | None = None
    timezone: str | None = None
    holidays: str | None = None
    season: int | None = None


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a file does not say about itself.

    Attributes
    ----------
    missing
        Another spelling of a missing value, such as -200. Repeat it for more.
    skip_rows
        The number of lines above the header.
    drop_lines
        Lines that are not data, as in 2 or 1150-.
    date_format
        The time's strftime format, or number.
    decimal
        The decimal mark: a point or a comma.
    separator
        The character between cells, or tab.
    encoding
        A text file's encoding.
    sheet
        A workbook's sheet, by name or by position from 1.
    """

    missing: Words = ()
    skip_rows: int | None = None
    drop_lines: Words = ()
    date_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How a backtest is scored.

    Attributes
    ----------
    score_from
        The first time to score, or the number of rows to leave out of each series.
    regret
        Add each model's regret against the best linear model with this many features.
    """

    score_from: str | None = None
    regret: int | None = None


@dataclass(frozen=True, kw_only=True)
class Waiting:
    """What a daily job does with rows that have no label yet.

    Attributes
    ----------
    patience
        For this many steps a row counts as waiting, and is quick to revise. 1000 by default.
    """

    patience: int | None = None


@dataclass(frozen=True, kw_only=True)
class Options(Columns, Forecasting, Timing, Reading, Scoring, Waiting):
    """All of them. An option that was not given has its field's default."""

    @classmethod
    def parse(cls, given: Mapping[str, Any], *special: type[Scoring | Waiting]) -> Self:
        """Check keyword arguments, in which one value may stand for a list of one."""
        kinds = (Columns, Forecasting, Timing, Reading, *special)
        defaults = {name: value for kind in kinds for name, value in vars(kind()).items()}
        values: dict[str, Any] = {}
        for key, value in given.items():
            name = "keep" if key == "always_include" else key
            if name not in defaults:
                raise InputError(f"There is no option {key!r} here.{suggestion(key, defaults)}")
            if isinstance(value, range) and name == "steps" and value.step == 1:
                value = f"{value.start}-{value.stop - 1}"
            if value is not None and name in ("steps", "frequency", "timezone", "holidays"):
                value = str(value)
            if value is not None:
                values[name] = _words(value) if defaults[name] == () else value
        return cls(**values)

    def __post_init__(self) -> None:
        for name, limits in _LIMITS.items():
            if (value := getattr(self, name)) is not None:
                check_number(option(name).removesuffix("="), value, **limits)
        self.lag_list(), self.step_range(), self.quantile_list()

    def check_together(self) -> None:
        """Refuse options that need another, or that cannot stand beside one."""
        given = self.given()
        for name, needed in _NEEDS.items():
            if name in given and needed not in given:
                raise InputError(f"{option(name)} needs {option(needed)}.")
        for name in given.keys() & _ONE_STEP_ONLY if self.steps else ():
            raise InputError(
                f"{option('steps')} builds its own features and models, so it takes no "
                f"{option(name)}. Leave one of them out."
            )

    def given(self) -> dict[str, Any]:
        """The options that were given."""
        return {
            field.name: value
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default
        }

    def lag_list(self) -> list[int]:
        lags: set[int] = set()
        for part in _parts(self.lags):
            first, last = _ends(part, "lags", MOST_STEPS, "1-4,12")
            lags.update(range(first, last + 1))
        return sorted(lags)

    def step_range(self) -> range:
        if self.steps is None:
            return range(0)
        text = self.steps.replace(" ", "")
        first, last = _ends(text, "steps", MOST_PATH_STEPS, "12 or 16-39", least=1)
        return range(first if "-" in text else 1, last + 1)

    def quantile_list(self) -> list[float]:
        try:
            levels = sorted({round(float(part), 10) for part in _parts(self.quantiles)})
        except ValueError:
            levels = [0.0]
        if len(levels) > MOST_QUANTILES or not all(1e-5 <= q <= 1 - 1e-5 for q in levels):
            raise InputError(
                f"{option('quantiles')} takes up to {MOST_QUANTILES} numbers between 0 and 1, as "
                f"in 0.1,0.5,0.9, not {spelled(self.quantiles)[:60]!r}."
            )
        return levels


_LIMITS: dict[str, dict[str, Any]] = {
    **{
        name: {"at_least": 1, "at_most": MOST_STEPS, "whole": True}
        for name in ("horizon", "season", "regret", "every")
    },
    "windows": {"at_least": 1, "whole": True},
    "patience": {"at_least": 0, "whole": True},
    "level": {"at_least": 0.01, "at_most": 0.9999},
}
_NEEDS = {"every": "steps", "windows": "steps"} | dict.fromkeys(
    ("calendar", "frequency", "timezone", "holidays"), "time"
)
_ONE_STEP_ONLY = {
    *("lags", "horizon", "diff", "log_diff", "model", "standardise"),
    *("id", "weight", "keep", "regret", "experts"),
}


def _parts(words: Words) -> list[str]:
    return ",".join(words).replace(" ", "").split(",") if words else []


def _ends(text: str, name: str, most: int, example: str, least: int = 0) -> tuple[int, int]:
    ends = [int(end) for end in re.findall(r"\d+", text[:20])]
    if not re.fullmatch(r"\d+(-\d+)?", text) or not least <= ends[0] <= ends[-1] <= most:
        raise InputError(
            f"{option(name)} takes numbers and ranges from {least} to {most:,}, as in {example}, "
            f"not {text!r}."
        )
    return ends[0], ends[-1]


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def spelled(value: object) -> str:
    """An option's value as it is typed."""
    return ",".join(value) if isinstance(value, tuple) else str(value)


def _words(value: Any) -> Words:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if several else [value]))
