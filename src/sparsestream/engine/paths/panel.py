"""What forecasts of several steps are made from, and what they give."""

from __future__ import annotations

from typing import NamedTuple

from sparsestream.core.arrays import Array, Flags, Indices


class Panel(NamedTuple):
    """Series end to end, with one row for each step of the grid. NaN is a missing cell.

    A series has rows up to its last origin's last step. Labels and ``past`` cells after an origin
    are there in a backtest, and no forecast from that origin may read them.
    """

    starts: Indices  # (series + 1,) each series' first row, and then the number of rows
    times: Array  # (rows,) comparable between series; local microseconds if `Request.seconds`
    labels: Array  # (rows, targets)
    known: Array  # (rows, k) known in advance; categories come as indicators
    past: Array  # (rows, p) known only up to the origin
    holidays: Flags | None  # (rows,)


class Request(NamedTuple):
    steps: range  # how far past its origin each forecast is, from 1
    every: int  # the distance between a series' origins
    origins: Indices  # the panel's rows to forecast from, rising
    levels: Array  # of the quantiles, rising
    seasons: tuple[int, ...]  # in steps, as the calendar or the user gives them; maybe none
    seconds: float | None  # the mean length of a step, or None where times are plain numbers


class Paths(NamedTuple):
    means: Array  # (origins, targets, steps)
    quantiles: Array  # (origins, targets, steps, levels)
    plain: Flags  # (origins, targets) the series was too short to learn from
