"""Give each column a kind, and convert its cells.

A column's first value settles its kind. A later cell can get the table refused, but never changes
the kind, so it cannot change an earlier forecast.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from sparsestream.errors import option
from sparsestream.io import numbers
from sparsestream.io.dates import looks_like_time
from sparsestream.io.header import HEAD_ROWS
from sparsestream.io.options import Decisions
from sparsestream.io.source import CellError, quoted

_CODES_AMONG_WORDS = 10  # More distinct numbers than this make a settled text column suspect.


@dataclass
class Converter:
    """Converts the batches of one pass over a table, and records what it settles."""

    decisions: Decisions
    numeric: Collection[str]
    categorical: Collection[str]
    keys: Collection[str]
    missing: Collection[str]
    point_is_usual: bool
    mark_unusable: bool = False
    counts: Counter[str] = field(default_factory=Counter)  # Cells by what was done to them.

    def convert(self, columns: list[pl.Series]) -> list[pl.Series]:
        """The columns as Float64 or String, in the same order, without those that hold dates."""
        kinds = self.decisions.kinds
        done: dict[str, pl.Series] = {}
        typed, written = [], []
        for column in columns:
            name, dtype = column.name, column.dtype
            if name in self.keys or name in self.categorical:
                kinds[name] = "text"
                done[name] = self._text(column, () if name in self.keys else self.missing)
            elif kinds.get(name) == "date" and name not in self.numeric:
                continue
            elif isinstance(dtype, pl.Float64) and kinds.get(name) != "text":
                typed.append(column)
            elif dtype.is_nested() or dtype in (pl.Binary, pl.Object):
                problem = f"cells of type {dtype} cannot be used."
                raise CellError(0, name, f"{problem} Give {option('ignore', name)}.")
            elif kinds.get(name) != "text" and (dtype.is_numeric() or dtype == pl.Boolean):
                typed.append(column.cast(pl.Float64))
            elif isinstance(dtype, pl.Duration):
                typed.append(as_seconds(column))
            elif isinstance(dtype, pl.Categorical | pl.Enum) and name not in self.numeric:
                kinds[name] = "text"
                done[name] = self._text(column, self.missing)
            else:
                written.append(column)
        if written:
            parsed, texts = self._parse(written)
            typed += parsed
            done |= {column.name: column for column in texts}
        if typed:
            done |= self._checked(typed)
        return [done[name] for column in columns if (name := column.name) in done]

    def _text(self, column: pl.Series, missing: Collection[str]) -> pl.Series:
        cells = _as_string(column)
        distinct = cells.unique()
        tidy = distinct.str.strip_chars().str.normalize("NFC").str.replace_all("\xa0", " ")
        tidy = tidy.set(numbers.is_missing(tidy, _lowered(missing)), None)
        return cells if tidy.equals(distinct) else cells.replace_strict(distinct, tidy)

    def _parse(self, columns: list[pl.Series]) -> tuple[list[pl.Series], list[pl.Series]]:
        """Split columns of text into those that hold numbers, parsed, and those that hold words."""
        height, names = len(columns[0]), [column.name for column in columns]
        cells = pl.concat([_as_string(column) for column in columns]).str.strip_chars()
        missing = numbers.is_missing(cells, numbers.MISSING | _lowered(self.missing))
        for spelling, count in cells.filter(missing & (cells != "")).value_counts().iter_rows():
            self.counts[f"{quoted(spelling)} as missing"] += count
        cells = cells.set(missing, None)
        by_name = {name: cells.slice(j * height, height) for j, name in enumerate(names)}
        new = self._settle_kinds(by_name)
        kinds = self.decisions.kinds
        texts = [self._text(by_name[n].alias(n), ()) for n in names if kinds.get(n) == "text"]
        for column in texts:
            if column.name not in self.decisions.codes:
                _refuse_numbers_as_text(column, 0 if column.name in new else _CODES_AMONG_WORDS)
        names = [name for name in names if kinds.get(name, "number") == "number"]
        if not names:
            return [], texts
        values = self._numbers(pl.concat([by_name[name] for name in names]), names, height)
        return [values.slice(j * height, height).alias(n) for j, n in enumerate(names)], texts

    def _settle_kinds(self, columns: dict[str, pl.Series]) -> list[str]:
        """Give a kind to the columns whose first value is here, and return their names."""
        kinds = self.decisions.kinds
        kinds |= {name: "number" for name in self.numeric if name in columns}
        new = [n for n, cells in columns.items() if n not in kinds and cells.count()]
        first = pl.Series([columns[name].drop_nulls()[0] for name in new], dtype=pl.String)
        found = zip(new, first, numbers.is_number(first), looks_like_time(first), strict=True)
        for name, cell, is_number, is_time in found:
            kinds[name] = "number" if is_number else "date" if is_time else "text"
            if numbers.is_code(cell):
                kinds[name] = "text"
                self.decisions.codes.append(name)
            elif is_number and len(cell) > 2 and cell.isdecimal():
                _refuse_codes_as_numbers(columns[name].head(HEAD_ROWS).alias(name))
        return new

    def _numbers(self, cells: pl.Series, names: list[str], height: int) -> pl.Series:
        def refuse(wrong: pl.Series, problem: str) -> CellError:
            found = wrong.arg_true().to_numpy()
            at = int(found[np.argmin(found % height)])
            return CellError(at % height, names[at // height], f"{quoted(cells[at])} {problem}")

        decisions = self.decisions
        values = numbers.parse(cells, decisions.decimal or ".")
        if decisions.decimal is None and cells.str.contains("[.,]").any():
            other = numbers.parse(cells, ",")
            points = (values.is_not_null() & other.is_null()).sum()
            commas = (other.is_not_null() & values.is_null()).sum()
            unclear = values != other
            if points or commas:
                decisions.decimal, values = (".", values) if points >= commas else (",", other)
            elif self.point_is_usual and not (unclear & cells.str.contains(",")).any():
                decisions.decimal = "." if unclear.any() else None
            elif unclear.any():
                marks = " or ".join(option("decimal", mark) for mark in ".,")
                raise refuse(unclear, f"may be a fraction or thousands. Give {marks}")
        if (wrong := values.is_null() & cells.is_not_null()).any():
            if numbers.is_number(cells.filter(wrong)).all():
                problem = f"does not have the table's decimal mark, {decisions.decimal!r}."
                raise refuse(wrong, f"{problem} Correct it, or give {option('decimal')}.")
            if not self.mark_unusable:
                raise refuse(
                    wrong,
                    f"is not a number. Correct it, or give {option('missing')} if it means no "
                    f"value, {option('drop_lines')} if the row is not data, or "
                    f"{option('categorical')} if the column is text.",
                )
            values = values.set(wrong, np.inf)
        self.counts["percentages as fractions (5% is 0.05)"] += int(cells.str.ends_with("%").sum())
        self.counts["amounts without their currency sign"] += int(
            cells.str.contains(r"\p{Sc}").sum()
        )
        return values

    def _checked(self, columns: list[pl.Series]) -> dict[str, pl.Series]:
        """Refuse infinities, and make every missing value null."""
        frame = pl.DataFrame(columns)
        names, values = frame.columns, frame.to_numpy()
        absent = np.isnan(values) if self.mark_unusable else ~np.isfinite(values)
        for spelling, code in self._missing_codes():
            coded = values == code
            self.counts[f"{quoted(spelling)} as missing"] += int(coded.sum())
            values, absent = np.where(coded, np.nan, values), absent | coded
        if not self.mark_unusable and absent.any() and (infinite := np.isinf(values)).any():
            row, j = np.argwhere(infinite)[0]
            advice = option("missing", str(values[row, j]))
            raise CellError(row, names[j], f"the value is infinite. Correct it, or give {advice}.")
        checked = dict(zip(names, columns, strict=True))
        n_absent = absent.sum(axis=0)
        for j in np.flatnonzero(n_absent):
            if n_absent[j] > columns[j].null_count():
                checked[names[j]] = columns[j].set(pl.Series(absent[:, j]), None)
        self.decisions.kinds |= {names[j]: "number" for j in np.flatnonzero(n_absent < len(frame))}
        return checked

    def _missing_codes(self) -> list[tuple[str, float]]:
        """The user's spellings of a missing value that are numbers."""
        spellings = pl.Series(list(self.missing), dtype=pl.String)
        codes = spellings.str.replace(",", ".").cast(pl.Float64, strict=False)
        return [pair for pair in zip(spellings, codes, strict=True) if pair[1] is not None]


def as_text(column: pl.Series) -> pl.Series:
    """Cells as unpadded text."""
    return _as_string(column).str.strip_chars()


def as_seconds(durations: pl.Series) -> pl.Series:
    return pl.Series(durations.name, durations.to_numpy() / np.timedelta64(1, "s"))


def _as_string(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():  # The code 7 is "7" also where a gap has made its column float.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if "Struct" in str(column.dtype):  # such as pandas' intervals
        return column.to_physical().struct.json_encode()
    return column.cast(pl.String)


def _lowered(spellings: Collection[str]) -> frozenset[str]:
    return frozenset({"", *(spelling.strip().lower() for spelling in spellings)})


def _refuse_codes_as_numbers(cells: pl.Series) -> None:
    if cells.drop_nulls().str.len_chars().n_unique() == 1:
        for row in cells.str.contains(r"^0\d+$").arg_true():
            raise CellError(
                row,
                cells.name,
                f"{quoted(cells[row])} is a code, but the column starts with a number. Give "
                f"{option('categorical', cells.name)}, or remove the leading zeros.",
            )


def _refuse_numbers_as_text(column: pl.Series, allowed: int) -> None:
    """Refuse a text column if half of its distinct values look like numbers."""
    distinct = column.drop_nulls().unique(maintain_order=True)
    sample = distinct.gather_every(len(distinct) // 1000 + 1)
    numeric = int((numbers.looks_numeric(sample) & sample.str.contains(r"\d")).sum())
    if numeric > allowed and 2 * numeric >= len(sample):
        row = column.is_not_null().arg_max() or 0
        raise CellError(
            row,
            column.name,
            f"the column looks numeric, but starts with text ({quoted(column[row])}). Remove units "
            f"and words, or give {option('missing')} for a word that means no value, "
            f"{option('categorical')} if the column is text, or {option('ignore')}.",
        )
