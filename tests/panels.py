"""Small panels for the tests of forecasts of several steps."""

import numpy as np

from sparsestream.engine.paths import Panel, Request, forecast_paths

LEVELS = np.array([0.1, 0.5, 0.9])
HOURS = {"seasons": (24, 168), "seconds": 3600.0}
DAYS = {"seasons": (7, 364), "seconds": 86400.0}
MONTHS = {"seasons": (12,), "seconds": 2629746.0}
PLAIN = {"seasons": (), "seconds": None}


def make_panel(series, calendar, known=None, past=None, holidays=None, begins=None):
    """Each of the first three is a list with an array for each series. Series end together."""
    lengths = [len(y) for y in series]
    begins = max(lengths) - np.array(lengths) if begins is None else begins
    ticks = np.concatenate([begin + np.arange(n) for begin, n in zip(begins, lengths, strict=True)])

    def table(parts):
        if parts is None:
            return np.zeros((len(ticks), 0))
        return np.concatenate(parts).reshape(len(ticks), -1).astype(float)

    times = ticks * 1e6 * calendar["seconds"] if calendar["seconds"] else ticks.astype(float)
    starts = np.append(0, np.cumsum(lengths))
    return Panel(starts, times, table(series), table(known), table(past), holidays)


def last_windows(panel, calendar, steps, windows=1, every=None):
    steps = range(1, steps + 1) if isinstance(steps, int) else steps
    every = every or len(steps)
    origins = panel.starts[1:, None] - steps.stop - every * np.arange(windows)[::-1]
    return Request(steps, every, origins.ravel(), LEVELS, **calendar)


def backtest(series, calendar, steps, windows=1, **columns):
    """The first target's labels, means and quantiles, by origin and step."""
    panel = make_panel(series, calendar, **columns)
    request = last_windows(panel, calendar, steps, windows)
    paths = forecast_paths(panel, request)
    labels = panel.labels[request.origins[:, None] + np.array(request.steps), 0]
    return labels, paths.means[:, 0], paths.quantiles[:, 0]


def as_of(panel, request, origin):
    """The panel and request of a forecast made at one origin's time, and the origin's position.

    Each series is blind after that time, and has rows up to its own last label's last step.
    """
    now, parts, origins = panel.times[origin], [], []
    for first, stop in zip(panel.starts[:-1], panel.starts[1:], strict=True):
        seen = first + np.searchsorted(panel.times[first:stop], now, side="right")
        if seen > first:
            if seen - 1 == origin:
                origins.append(sum(map(len, parts)) + origin - first)
            parts.append(np.arange(first, min(seen + request.steps[-1], stop)))
    rows = np.concatenate(parts)
    blind = np.where(panel.times[rows] > now, np.nan, 1.0)[:, None]
    cut = Panel(
        np.append(0, np.cumsum([len(part) for part in parts])),
        panel.times[rows],
        panel.labels[rows] * blind,
        panel.known[rows],
        panel.past[rows] * blind,
        None if panel.holidays is None else panel.holidays[rows],
    )
    return cut, request._replace(origins=np.array(origins))
