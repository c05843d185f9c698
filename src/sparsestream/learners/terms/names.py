"""Terms as a person would write them."""

from __future__ import annotations

from collections.abc import Callable

from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import Terms


def term_names(terms: Terms, name_of: Callable[[int], str]) -> list[str]:
    """Names such as ``max(temp - 22, 0) * hour=18``: slopes first, and then conditions."""
    rows = zip(terms.kinds.tolist(), terms.columns.tolist(), terms.knots.tolist(), strict=True)
    return [
        " * ".join(
            _atom_name(kind, name_of(column), knot)
            for kind, column, knot in sorted(zip(*row, strict=True), key=_place)
            if kind != atoms.NONE
        )
        for row in rows
    ]


def _place(atom: tuple[int, int, float]) -> tuple[bool, int, int, float]:
    kind, column, knot = atom
    is_slope = kind in (atoms.RISING, atoms.FALLING) or (kind == atoms.LINEAR and knot != 0)
    return not is_slope, column, kind, knot


def _atom_name(kind: int, name: str, knot: float) -> str:
    shifted = f"{name} {'-' if knot > 0 else '+'} {_number(abs(knot))}" if knot else name
    match kind:
        case atoms.LINEAR:
            return f"({shifted})" if knot else name
        case atoms.RISING:
            return f"max({shifted}, 0)"
        case atoms.FALLING:
            return f"max({_number(knot)} - {name}, 0)" if knot else f"max(-{name}, 0)"
        case atoms.ABOVE:
            return f"({name} > {_number(knot)})"
        case atoms.AT_MOST:
            return f"({name} <= {_number(knot)})"
        case atoms.EQUAL if "=" in name and not knot:  # the indicator of a category is 0
            return name.replace("=", "!=", 1)
        case atoms.EQUAL:
            return f"{name}={_number(knot)}"
    return f"missing({name})"


def _number(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")
