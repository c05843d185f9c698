"""svmlight files: on each line a label, then index:value for each feature that is not zero."""

import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file

from sparsestream.errors import InputError
from sparsestream.io import source
from sparsestream.io.options import ReadOptions
from sparsestream.io.source import Batch, Source

MAX_INDEX = 1 << 25

_has_data = re.compile(rb"\s*[^#\s]").match


def svmlight_source(path: Path, name: str, options: ReadOptions) -> Source:
    """The one column is the label. The file gives it no name, so it takes the target's."""
    label = options.numeric[0] if options.numeric else "label"

    def batches(as_text: Collection[str]) -> Iterator[Batch]:
        first, width, size = 1, 1, path.stat().st_size
        with path.open("rb") as file:
            while block := file.readlines(source.BATCH_BYTES):
                rows = {line: text for line, text in enumerate(block, first) if _has_data(text)}
                first += len(block)
                if rows:
                    features, labels = _parse(list(rows.values()), list(rows), name)
                    width = max(width, features.shape[1])
                    features.resize((len(rows), width))  # type: ignore[arg-type]
                    frame = labels.to_frame(label)
                    yield Batch(frame, np.array(list(rows)), features, file.tell() / size)

    return Source(name, "line", [label], batches)


def _parse(rows: list[bytes], lines: list[int], name: str) -> tuple[csr_array, pl.Series]:
    try:
        features, labels = load_svmlight_file(io.BytesIO(b"".join(rows)), zero_based=True)
        if not np.isfinite(features.data).all():
            raise ValueError("a value is infinite or NaN")
        if features.shape[1] > MAX_INDEX + 1:
            raise ValueError(f"an index is over the limit of {MAX_INDEX:,}")
    except (ValueError, OverflowError) as error:
        if half := len(rows) // 2:  # The parser names no line, so halve until one is left.
            _parse(rows[:half], lines[:half], name)
            _parse(rows[half:], lines[half:], name)
        message = f"{name}, line {lines[0]}: not a valid svmlight row ({str(error).rstrip('.')})."
        raise InputError(message) from None
    return csr_array(features), pl.Series(labels)
