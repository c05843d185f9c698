"""Numbers as people write them. Each function takes all of a batch's cells as one series."""

import re

import polars as pl

MISSING = frozenset(
    {"", ".", "..", "...", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "missing"}
    | {"na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", r"\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"#spill!", "#calc!", "#error!", "#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#n/d"}
)

# A number with something beside it, such as "12 kg" or "<0.5".
_NEARLY = r"^[^\w]{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?[^\d]{0,8}\d?$|^[A-Z]{3} -?\d[\d.,]*$"
_RANGE_OR_RANK = r"^\d+(\s*([-:/x]|to)\s*\d|\+|(st|nd|rd|th)\b.*)$"

is_code = re.compile(r"\s*0\d+\s*").fullmatch  # No amount is written with a leading zero.


def is_missing(cells: pl.Series, spellings: frozenset[str]) -> pl.Series:
    return cells.str.to_lowercase().is_in(list(spellings)).fill_null(True)


def looks_numeric(cells: pl.Series) -> pl.Series:
    """Whether each cell is a number under either decimal mark, or a number with a unit."""
    nearly = cells.str.contains(_NEARLY) & ~cells.str.contains(_RANGE_OR_RANK)
    return nearly | is_number(cells)


def is_number(cells: pl.Series) -> pl.Series:
    return parse(cells, ".").is_not_null() | parse(cells, ",").is_not_null()


def parse(cells: pl.Series, decimal: str) -> pl.Series:
    """The value of each cell, or null if it is not a number under this decimal mark."""
    plain = cells
    if decimal == ",":
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    rest = (values.is_null() & cells.is_not_null()).arg_true()
    if rest.is_empty():
        return values
    return values.scatter(rest, cells[rest].to_frame("cell").select(_dressed(decimal)).to_series())


def _dressed(decimal: str) -> pl.Expr:
    """Parse thousands marks, currency signs, percentages, accountants' negatives and booleans."""
    thousands = r"[,'’ ]" if decimal == "." else r"[.'’ ]"  # noqa: RUF001
    whole = rf"\d*|[1-9]\d{{0,2}}({thousands}\d{{2,3}})*{thousands}\d{{3}}"
    text = (
        pl.col("cell")
        .str.normalize("NFKC")
        .str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
        .str.replace(r"^([-+]?)\p{Sc} ?| ?\p{Sc}$", "${1}")
        .str.replace(" ?%$", "e-2")
        .str.replace("(?i)^true$", "1")
        .str.replace("(?i)^false$", "0")
    )
    return (
        text.str.extract(rf"^[-+]?({whole})([{decimal}]\d*)?([eE][-+]?\d+)?$", 0)
        .str.replace_all(thousands, "")
        .str.replace(",", ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
