"""What every kind of file or frame provides."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sparsestream.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BATCH_BYTES = 1 << 24

Lines = NDArray[np.int64]


class Batch(NamedTuple):
    """Consecutive rows of a table."""

    frame: pl.DataFrame
    lines: Lines  # Each row's line in the file, or its row in the frame, from 1.
    sparse: "csr_array | None" = None  # An svmlight file's features; column j is its index j.
    progress: float = 1.0  # The share of the table read once this batch is.
    blank: int = 0  # Blank lines passed over.


@dataclass
class Source:
    """A table's raw cells.

    ``batches(as_text)`` starts from the first row at each call. Columns in ``as_text`` keep their
    spelling; a source may parse the others as numbers where that is certain.
    """

    name: str
    unit: str  # "line" or "row"
    columns: list[str]
    batches: Callable[[Collection[str]], Iterator[Batch]]
    notes: list[str] = field(default_factory=list)
    point_is_usual: bool = True  # Whether 1.234 can be taken for a fraction without other evidence.
    typed_by_hand: bool = False  # Whether it can end in a row of totals.


class CellError(Exception):
    """A cell of a batch cannot be used. The table adds the place to the message."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(problem)
        self.row, self.column = int(row), column


def no_rows(name: str) -> InputError:
    return InputError(f"{name} is empty: it has no rows of data.")


def quoted(cell: object) -> str:
    """A cell for a message."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
