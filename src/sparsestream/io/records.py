"""Files with a record on each line: svmlight (a label, then index:value pairs) and JSON Lines."""

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from sparsestream.errors import InputError
from sparsestream.io import source
from sparsestream.io.names import column_names
from sparsestream.io.options import Decisions, ReadOptions
from sparsestream.io.source import Batch, Lines, Source, sliced

Parsed = TypeVar("Parsed")

_has_data = re.compile(rb"\s*[^#\s]").match


def svmlight_source(path: Path, name: str, options: ReadOptions, decisions: Decisions) -> Source:
    """The one column is the label. The file gives it no name, so it takes the target's."""
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    label = options.numeric[0] if options.numeric else "label"

    def parse(text: bytes) -> Any:
        features, labels = load_svmlight_file(io.BytesIO(text), zero_based=True)
        if not np.isfinite(features.data).all():
            raise ValueError("a value is infinite or NaN")
        return features, labels

    def batches(as_text: Collection[str]) -> Iterator[Batch]:
        for (features, labels), lines, progress in _blocks(path, name, "svmlight", parse):
            # Indices are numbered as they first appear, so that a large one costs nothing.
            known = pl.Series(decisions.indices, dtype=pl.Int64)
            given = pl.Series(features.indices).cast(pl.Int64)
            indices = known.append(given).unique(maintain_order=True)
            decisions.indices = indices.to_list()
            columns = given.replace_strict(indices, np.arange(len(indices), dtype=np.int32))
            parts = features.data, columns.to_numpy(writable=True), features.indptr
            sparse = csr_array(parts, shape=(len(lines), len(indices)))
            sparse.sort_indices()
            yield Batch(pl.DataFrame({label: labels}), lines, sparse, progress)

    return Source(name, "line", [label], batches)


def json_source(path: Path, name: str, is_array: bool) -> Source:
    def parse(text: bytes) -> pl.DataFrame:
        read = pl.read_json if is_array else pl.read_ndjson
        frame = read(text, infer_schema_length=None)  # Its columns are in no order.
        first, _ = json.JSONDecoder().raw_decode(text[text.index(b"{") :].decode())
        return frame[list(dict.fromkeys([*first, *sorted(frame.columns)]))]

    if is_array:
        return sliced(parse(path.read_bytes().removeprefix(BOM_UTF8)), name=name)

    def batches(as_text: Collection[str]) -> Iterator[Batch]:
        for frame, lines, progress in _blocks(path, name, "JSON", parse):
            frame = pl.concat([empty, frame], how="diagonal_relaxed")
            frame.columns = columns
            yield Batch(frame, lines, progress=progress)

    # A key may first appear on any line.
    empty = pl.concat(
        [frame.clear() for frame, _, _ in _blocks(path, name, "JSON", parse)],
        how="diagonal_relaxed",
    )
    columns = column_names(empty.columns, name)
    return Source(
        name, "line", columns, batches, types=dict(zip(columns, empty.dtypes, strict=True))
    )


def _blocks(
    path: Path, name: str, kind: str, parse: Callable[[bytes], Parsed]
) -> Iterator[tuple[Parsed, Lines, float]]:
    def parsed(rows: list[bytes], lines: list[int]) -> Parsed:
        try:
            return parse(b"".join(rows).removeprefix(BOM_UTF8))
        except (ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            if half := len(rows) // 2:  # The parser names no line, so halve until one is left.
                parsed(rows[:half], lines[:half])
                parsed(rows[half:], lines[half:])
            cause = str(error).partition("\n")[0].rstrip(".")
            if isinstance(error, OverflowError):
                cause = f"an index is over the limit of {2**31 - 1:,}"
            raise InputError(
                f"{name}, line {lines[0]}: not a valid {kind} row ({cause})."
            ) from None

    first, size = 1, path.stat().st_size
    with path.open("rb") as file:
        while block := file.readlines(source.BATCH_BYTES):
            rows = {line: text for line, text in enumerate(block, first) if _has_data(text)}
            first += len(block)
            if rows:
                yield parsed([*rows.values()], [*rows]), np.array([*rows]), file.tell() / size
