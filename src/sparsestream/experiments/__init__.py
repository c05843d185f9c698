"""Experiments that reproduce published findings.

Each public module here but `demo` is one experiment, named as the module with hyphens. The first
line of its docstring is its summary, and its ``run()`` returns `Findings`.
"""

from __future__ import annotations

import pkgutil
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import polars as pl

from sparsestream.errors import InputError, suggestion
from sparsestream.experiments._plot import Panel, draw
from sparsestream.io.paths import full_path

__all__ = ["Findings", "Panel", "Reproduction", "experiments", "reproduce"]


class Findings(NamedTuple):
    tables: dict[str, pl.DataFrame]  # by title
    panels: list[Panel]


class Reproduction(NamedTuple):
    tables: dict[str, pl.DataFrame]  # by title
    plot: Path


def experiments() -> dict[str, str]:
    """Each experiment's one-line summary, by name."""
    return {name: (_module(name).__doc__ or "").partition("\n")[0] for name in _names()}


def reproduce(name: str, folder: str | PathLike[str] = ".") -> Reproduction:
    """Run an experiment, and save its plot in ``folder`` as ``NAME.png``."""
    if name not in (names := _names()):
        raise InputError(
            f"There is no experiment {name!r}; there are {', '.join(names)}."
            f"{suggestion(name, names)}"
        )
    plot = full_path(folder) / f"{name}.png"
    try:
        plot.parent.mkdir(parents=True, exist_ok=True)
        findings: Findings = _module(name).run()
        draw(findings.panels).savefig(plot, dpi=130)
    except OSError as error:
        raise InputError(f"Cannot save the plot as {plot}: {error.strerror}.") from None
    return Reproduction(findings.tables, plot)


def _names() -> list[str]:
    modules = [found.name for found in pkgutil.iter_modules(__path__)]
    return [module.replace("_", "-") for module in modules if not module.startswith(("_", "demo"))]


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name.replace('-', '_')}")
