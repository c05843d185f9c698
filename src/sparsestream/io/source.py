"""What every kind of file or frame provides."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sparsestream.errors import InputError
from sparsestream.io.names import column_names

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BATCH_BYTES = 1 << 24
FRAME = "The table"  # What messages call a table that is no file.

Lines = NDArray[np.int64]


class Batch(NamedTuple):
    """Consecutive rows of a table."""

    frame: pl.DataFrame
    lines: Lines  # Each row's line in the file, or its row in the frame, from 1.
    sparse: "csr_array | None" = None  # An svmlight file's features; see `Decisions.indices`.
    progress: float = 1.0  # The share of the table read once this batch is.
    blank: int = 0  # Blank lines passed over.
    offsets: NDArray[np.int32] | None = (
        None  # Seconds east of UTC, if the times have no named zone.
    )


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
    types: Mapping[str, pl.DataType] = field(default_factory=dict)  # If its columns have them.
    offsets: Mapping[str, int] = field(default_factory=dict)  # Of columns that are given in UTC.


def sliced(frame: pl.DataFrame, offsets: Mapping[str, int] = {}, name: str = FRAME) -> Source:
    """A frame in memory."""
    frame = frame.clone()
    frame.columns = column_names(frame.columns, name)

    def batches(as_text: Collection[str]) -> Iterator[Batch]:
        step = batch_rows(frame.width)
        for start in range(0, len(frame), step):
            end = min(start + step, len(frame))
            yield Batch(frame[start:end], np.arange(start, end) + 1, progress=end / len(frame))

    return Source(name, "row", frame.columns, batches, types=frame.schema, offsets=offsets)


def batch_rows(width: int) -> int:
    return max(1, BATCH_BYTES // (2 * width or 1))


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
