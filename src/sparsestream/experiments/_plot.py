"""The one kind of figure that experiments draw: a grid of line charts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DASHES = ("--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))


@dataclass(frozen=True)
class Panel:
    """One chart. A curve keeps its colour across the panels that name it."""

    title: str
    x_label: str
    y_label: str
    x: ArrayLike
    curves: Mapping[str, ArrayLike]  # what was measured
    references: Mapping[str, ArrayLike] = field(default_factory=dict)  # bounds, drawn in grey
    log_x: bool = False
    log_y: bool = False


def draw(panels: Sequence[Panel]) -> Figure:
    from matplotlib.figure import Figure

    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(5.2 * columns + 2.6, 3.9 * rows), layout="constrained")
    curves = list(dict.fromkeys(name for panel in panels for name in panel.curves))
    references = list(dict.fromkeys(name for panel in panels for name in panel.references))
    lines = {}
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name, values in panel.curves.items():
            order = curves.index(name)
            width = 2.6 - 1.4 * order / len(curves)  # so that equal curves all show
            [lines[name]] = axes.plot(panel.x, values, color=f"C{order}", linewidth=width)
        for name, values in panel.references.items():
            dashes = _DASHES[references.index(name) % len(_DASHES)]
            [lines[name]] = axes.plot(panel.x, values, color="0.3", linestyle=dashes, linewidth=1)
        axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
        axes.set_xscale("log" if panel.log_x else "linear")
        axes.set_yscale("log" if panel.log_y else "linear")
        axes.spines[["top", "right"]].set_visible(False)
    names = curves + references
    figure.legend([lines[name] for name in names], names, loc="outside right center", frameon=False)
    return figure
