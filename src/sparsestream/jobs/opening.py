"""From options and a table's header to a spec."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from sparsestream.errors import InputError, option
from sparsestream.features.calendar import check_place
from sparsestream.io import Decisions, ReadOptions, Table, read_table
from sparsestream.jobs.options import LEVEL, Options, Reading
from sparsestream.timeline.schema import Schema
from sparsestream.timeline.spec import DIFF, LOG_DIFF, Spec

_ALL = "all"
_MOSTLY = 0.9


def open_first(source: object, options: Options) -> tuple[Table, Options]:
    """A job's first table, and the options with the roles that its columns' names give away."""
    table, given = read_table(source, _read_options(options)), options
    may_be_nixtlas = not options.time or (options.steps and options.time == ("ds",))
    if may_be_nixtlas and table.find("ds") and table.find("y"):
        group = options.group or (("unique_id",) if table.find("unique_id") else ())
        options = replace(options, target=options.target or ("y",), time=("ds",), group=group)
    elif not options.time and (options.steps or options.lags or options.diff or options.log_diff):
        options = _with_dates(table, options)
    options.check_together()
    return table if options is given else table.under(_read_options(options)), options


def open_later(source: object, options: Options, schema: Schema, decisions: Decisions) -> Table:
    """A table that is to be read as the job's earlier ones were."""
    spec = schema.spec
    numeric = [*spec.targets, *spec.changes, *options.experts, *filter(None, [spec.weight])]
    read_options = replace(
        _read_options(options),
        numeric=numeric,
        text=[*spec.group, *spec.id],
        spellings=[*schema.columns, *spec.reserved],
    )
    return read_table(source, read_options, decisions)


def _read_options(options: Options) -> ReadOptions:
    changed = [*_named(options.diff), *_named(options.log_diff), *options.experts]
    file_options: dict[str, Any] = {name: getattr(options, name) for name in vars(Reading())}
    return ReadOptions(
        time=options.time,
        ignore=options.ignore,
        numeric=[*options.target, *changed, *filter(None, [options.weight])],
        categorical=options.categorical,
        text=options.group + options.id,
        mark_unusable=bool(options.group),
        **file_options,
    )


def _with_dates(table: Table, options: Options) -> Options:
    """Paths take a lone column of dates for the time. Lags must not run against one."""
    next(iter(table := table.under(_read_options(options))))
    if options.steps and len(table.dates) == 1:
        return replace(options, time=tuple(table.dates))
    backwards = []
    for name in table.dates:
        with suppress(InputError):  # a column that cannot be the time says nothing of the order
            dated = table.under(_read_options(replace(options, time=(name,))))
            frame, group = next(iter(dated)).frame, dated.expand(options.group)
            moves = pl.col(name).to_physical().diff().sign().over(group or pl.lit(0))
            moved = frame.select(moves).to_series().drop_nulls()
            if len(moved.filter(moved > 0)) >= _MOSTLY * len(moved.filter(moved != 0)):
                return options
            backwards.append(name)
    for name in backwards:
        raise InputError(
            f"The rows are not in the order of {name!r}, so a lag could be a later time. "
            f"Give {option('time', name)}, or {option('ignore', name)} if it is not the time."
        )
    return options


def make_spec(table: Table, options: Options) -> Spec:
    def columns(given: Sequence[str]) -> list[str]:
        return [table.resolve(name) for name in table.expand(given)]

    targets = columns(options.target)
    if not targets:
        keys = set(columns(options.time + options.group + options.id))
        targets = [name for name in table.columns if name not in keys]
    if not options.target and len(targets) != 1:
        raise InputError(f"Name the column to forecast with {option('target')}.")
    asked, horizon, steps = options.lag_list(), options.horizon or 1, options.step_range()
    lags = [lag for lag in asked if lag]
    changes = dict.fromkeys(columns(_named(options.diff)), DIFF)
    log_changes = dict.fromkeys(columns(_named(options.log_diff)), LOG_DIFF)
    kinds = f"{option('diff')} and {option('log_diff')}"
    if both := changes.keys() & log_changes.keys():
        raise InputError(f"Column {min(both)!r} is in both {kinds}.")
    of_all = [DIFF] * (_ALL in options.diff) + [LOG_DIFF] * (_ALL in options.log_diff)
    if len(of_all) > 1:
        raise InputError(f"Only one of {kinds} can be 'all'.")
    if options.holidays:
        check_place(options.holidays)
    spec = Spec(
        targets=targets,
        time_parts=columns(options.time),
        group=columns(options.group),
        id=columns(options.id),
        weight=options.weight and table.resolve(options.weight),
        keep=columns(options.keep),
        categorical=columns(options.categorical),
        known=columns(_named(options.known)),
        experts=columns(options.experts),
        all_known=not (lags or steps) or 0 in asked or _ALL in options.known,
        lags=sorted({lag + (horizon - lags[0]) * (lag < horizon) for lag in lags}),
        changes=changes | log_changes,
        other_changes=next(iter(of_all), None),
        calendar=options.calendar,
        holidays=options.holidays,
        standardise=options.standardise,
        horizon=horizon,
        steps=[steps[0], steps[-1]] if steps else [],
        every=options.every or max(len(steps), 1),
        season=options.season,
    )
    _check_roles(spec, set(table.left_out))
    return with_levels(spec, options)


def with_levels(spec: Spec, options: Options) -> Spec:
    return replace(spec, level=options.level or LEVEL, quantiles=options.quantile_list())


def with_experts(spec: Spec, table: Table, options: Options) -> Spec:
    """An expert may join late, if a pattern names it."""
    found = filter(None, map(table.find, table.expand(options.experts)))
    joining = [name for name in found if name not in {*spec.experts, *spec.targets, *spec.reserved}]
    return replace(spec, experts=[*spec.experts, *joining])


def _named(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name != _ALL]


def _check_roles(spec: Spec, unread: set[str]) -> None:
    targets = set(spec.targets)
    if spec.weight in targets:
        raise InputError(f"Column {spec.weight!r} cannot be both the target and the weight.")
    for name in targets.intersection(spec.known):
        raise InputError(f"Column {name!r} is a target, so it cannot be in {option('known')}.")
    if spec.experts and (len(targets) > 1 or spec.change_of(spec.targets[0])):
        raise InputError(f"{option('experts')} forecast one target, as it is and not its changes.")
    for name in targets.intersection(spec.experts):
        raise InputError(f"Column {name!r} is the target, so it cannot be in {option('experts')}.")
    no_features = unread | spec.reserved | (set() if spec.lags else targets)
    for role, names in {"keep": spec.keep, "known": spec.known, "experts": spec.experts}.items():
        for name in no_features.intersection(names):
            raise InputError(
                f"{option(role)} names {name!r}, which is ignored or is not a feature."
            )
