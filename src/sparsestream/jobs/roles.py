"""From options and a table's header to a schema, and what the output says about it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sparsestream.errors import InputError
from sparsestream.io import Decisions, ReadOptions, Table, read_table
from sparsestream.jobs.options import Options, Reading
from sparsestream.tables.schema import DIFF, LOG_DIFF, Schema

_ALL = "all"


def open_table(
    source: object,
    options: Options,
    schema: Schema | None = None,
    decisions: Decisions | None = None,
) -> Table:
    """Open a job's first table, or with its ``schema`` and ``decisions`` a later one."""
    if schema is None:
        targets, keys = options.target, options.group + options.id
        numeric = [*targets, *_named(options.diff), *_named(options.log_diff)]
    else:
        numeric, keys = [*schema.targets, *schema.changes], (*schema.group, *schema.id)
    file_options: dict[str, Any] = {name: getattr(options, name) for name in vars(Reading())}
    read_options = ReadOptions(
        time=options.time,
        ignore=options.ignore,
        numeric=[*numeric, *filter(None, [options.weight])],
        categorical=options.categorical,
        text=keys,
        mark_unusable=bool(options.group),
        **file_options,
    )
    return read_table(source, read_options, decisions)


def make_schema(table: Table, options: Options) -> Schema:
    def columns(given: Sequence[str]) -> list[str]:
        return [table.resolve(name) for name in table.expand(given)]

    targets = columns(options.target)
    if not targets and len(table.columns) > 1:
        raise InputError("Name the column to forecast with --target.")
    targets = targets or table.columns
    asked = options.lag_list()
    lags = [lag for lag in asked if lag]
    too_recent = max(0, (options.horizon or 1) - min(lags, default=0))
    changes = dict.fromkeys(columns(_named(options.diff)), DIFF)
    log_changes = dict.fromkeys(columns(_named(options.log_diff)), LOG_DIFF)
    if both := changes.keys() & log_changes.keys():
        raise InputError(f"Column {min(both)!r} is in both --diff and --log-diff.")
    if _ALL in options.diff and _ALL in options.log_diff:
        raise InputError("Only one of --diff and --log-diff can be 'all'.")
    other = DIFF if _ALL in options.diff else LOG_DIFF if _ALL in options.log_diff else None
    schema = Schema(
        targets=targets,
        time_parts=columns(options.time),
        group=columns(options.group),
        id=columns(options.id),
        weight=options.weight and table.resolve(options.weight),
        keep=columns(options.keep),
        categorical=columns(options.categorical),
        known=columns(_named(options.known)),
        all_known=not lags or 0 in asked or _ALL in options.known,
        lags=[lag + too_recent for lag in lags],
        changes=changes | log_changes,
        other_changes=other,
        calendar=options.calendar,
    )
    _check_roles(schema, set(table.left_out))
    return schema


def _named(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name != _ALL]


def _check_roles(schema: Schema, unread: set[str]) -> None:
    targets = set(schema.targets)
    if schema.weight in targets:
        raise InputError(f"Column {schema.weight!r} cannot be both the target and the weight.")
    for name in targets.intersection(schema.known):
        raise InputError(f"Column {name!r} is a target, so it cannot be --known in advance.")
    no_features = unread | schema.reserved | (set() if schema.lags else targets)
    for option, names in {"--keep": schema.keep, "--known": schema.known}.items():
        for name in no_features.intersection(names):
            raise InputError(f"{option} names {name!r}, which is ignored or is not a feature.")


def assumptions(schema: Schema, horizon: int) -> list[str]:
    """What a forecast knows and what it forecasts, in sentences."""
    notes = []
    if schema.lags:
        own_row = "every column but the target" if schema.all_known else listed(schema.known)
        known = f", and the row's own {own_row}" if own_row else ""
        notes.append(f"Each forecast uses lags {_ranges(schema.lags)} of every column{known}.")
    else:
        notes.append(
            "Each row's features are taken as known when its forecast is made; "
            "give --lags if they are not."
        )
    if horizon > 1:
        notes.append(f"Each forecast knows the labels up to {horizon} steps before its row.")
    for kind, what in {DIFF: "changes", LOG_DIFF: "changes of the logarithm"}.items():
        if targets := [name for name in schema.targets if schema.change_of(name) == kind]:
            notes.append(f"Labels and forecasts of {listed(targets)} are {what} over one step.")
    return notes


def listed(names: Sequence[object], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _ranges(numbers: list[int]) -> str:
    present = set(numbers)
    starts = [n for n in numbers if n - 1 not in present]
    ends = [n for n in numbers if n + 1 not in present]
    return ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
