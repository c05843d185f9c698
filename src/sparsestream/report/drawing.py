"""What all figures share. They belong to no pyplot window, so they need no screen."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sparsestream.report.content import Forecasts

WIDE, NARROW = 9.6, 4.2  # inches
MAX_POINTS = 800  # about one for each pixel across a figure
INK, MUTED, BLUE, ORANGE, RED = "#1c2433", "#5d6778", "#2563c9", "#d9680f", "#b4253d"
COLOURS = (BLUE, ORANGE, "#14917a", "#a349b5", "#c7364f", "#8a7a12")
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c4cad6",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.labelcolor": MUTED,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlecolor": MUTED,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.xmargin": 0.005,
    "font.size": 9.5,
    "grid.color": "#e6e9ef",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "text.color": INK,
    "text.parse_math": False,  # A "$" in a user's name is a dollar sign.
    "text.usetex": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
}


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    with mpl.rc_context(_STYLE):
        yield Plot(figsize=(width, height), layout="constrained")


def time_axis(axes: Axes, forecasts: Forecasts, width: float) -> None:
    most = 9 if width > NARROW else 5
    if forecasts.log["when"].dtype.is_temporal():
        dates = AutoDateLocator(minticks=2, maxticks=most)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(dates)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(dates))  # type: ignore[no-untyped-call]
    else:
        axes.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=True))
    if not forecasts.is_timed:
        axes.set_xlabel("Row")


def legend(figure: Figure, entries: Iterable[tuple[str, Any]]) -> None:
    """Above the axes, in as many columns as fit."""
    names, handles = zip(*entries, strict=True)
    n_columns = max(1, int(figure.get_figwidth() / (0.5 + 0.075 * max(map(len, names)))))
    figure.legend(handles, names, loc="outside upper left", ncols=n_columns, borderaxespad=0.2)


def short(name: str, most: int = 36) -> str:
    """A name on one line, cut in the middle because a lag or a category is at its end."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = most // 2
    return name if len(name) <= most else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[1 - half :]}"
