"""One series' features, each from the row where it first appears."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.features.categories import second_appearances
from sparsestream.features.columns import Columns
from sparsestream.features.plan import FeaturePlan
from sparsestream.features.window import Window

_SPARSE_GROWTH = 1.25


class NewFeatures(NamedTuple):
    """The features that first appear in some rows, in order. They are the dictionary's last."""

    rows: Indices
    zero_past: Flags  # or else their past is missing


@dataclass
class Dictionary:
    """No feature depends on a later row, or on how the rows are split into blocks."""

    names: list[Any] = field(default_factory=list)
    inputs: Indices = field(default_factory=lambda: np.zeros(0, np.int64))  # per feature
    codes: Array = field(default_factory=lambda: np.zeros(0))  # an indicator's value, or NaN
    first_rows: dict[int, Array] = field(default_factory=dict)  # of each code, by text input
    n_rows: int = 0
    unused: Flags = field(default_factory=lambda: np.zeros(0, bool))  # svmlight indices

    @property
    def count(self) -> int:
        return len(self.names) - int(self.unused.sum())

    def columns(self, plan: FeaturePlan) -> Indices:
        """The column of each feature. Those of an svmlight file have none."""
        return plan.columns[self.inputs]

    def dense(
        self, window: Window, first: int, plan: FeaturePlan, columns: Columns
    ) -> tuple[Array, NewFeatures]:
        """The features of the window's rows from ``first`` on, as wide as the last one needs."""
        rows, inputs, codes = self._newcomers(window, first, plan)
        n_old = len(self.names)
        self.names += self._name(inputs, codes, plan, columns)
        self.inputs, self.codes = np.append(self.inputs, inputs), np.append(self.codes, codes)
        X = window.cells(first, plan.columns[self.inputs], plan.lags[self.inputs])
        indicators = ~np.isnan(self.codes)
        X[:, indicators] = X[:, indicators] == self.codes[indicators]
        for k in np.flatnonzero(indicators[n_old:]):
            X[: rows[k], n_old + k] = 0.0
        self.n_rows += len(X)
        return X, NewFeatures(rows, indicators[n_old:])

    def sparse(self, X: Any) -> tuple[Any, NewFeatures]:
        """Widen by a share at a time, since a new index may come in every row."""
        needed = np.maximum.accumulate(X.indices) + 1
        n_old = width = len(self.names)
        rows: list[int] = []
        while (cell := np.searchsorted(needed, width, side="right")) < len(needed):
            wider = max(int(needed[cell]), int(_SPARSE_GROWTH * width))
            rows += [int(np.searchsorted(X.indptr, cell, side="right")) - 1] * (wider - width)
            width = wider
        self.names += range(n_old, width)
        self.unused = np.append(self.unused, np.ones(width - n_old, bool))
        self.unused[X.indices] = False
        X = type(X)((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
        return X, NewFeatures(np.array(rows, np.int64), np.ones(width - n_old, bool))

    def _newcomers(
        self, window: Window, first: int, plan: FeaturePlan
    ) -> tuple[Indices, Indices, Array]:
        """The first row, the input and the code of each new feature, in order of appearance."""

        def cells(inputs: Indices) -> Array:
            return window.cells(first, plan.columns[inputs], plan.lags[inputs])

        is_text = plan.is_text[plan.columns]
        unseen = np.setdiff1d(np.flatnonzero(~is_text), self.inputs)
        present = ~np.isnan(cells(unseen))
        seen = present.any(axis=0)
        rows = present.argmax(axis=0)[seen]
        found = [(rows, unseen[seen], np.full(len(rows), np.nan))]
        text = np.flatnonzero(is_text)
        for index, codes in zip(text.tolist(), cells(text).T, strict=True):
            known = self.first_rows.get(index, np.zeros(0))
            self.first_rows[index], rows, values = second_appearances(known, codes, self.n_rows)
            found.append((rows, np.full(len(rows), index), values.astype(np.float64)))
        rows, inputs, codes = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((inputs, rows))
        return rows[order], inputs[order], codes[order]

    def _name(
        self, inputs: Indices, codes: Array, plan: FeaturePlan, columns: Columns
    ) -> list[str]:
        names, taken = [], set(self.names if len(inputs) else ())
        for index, code in zip(inputs.tolist(), codes.tolist(), strict=True):
            name = plan.input_name(index)
            if code == code:
                name += f"={columns.spellings(int(plan.columns[index]), plan)[int(code)]}"
            while name in taken:  # a column may itself be called "store=a"
                name += "'"
            names.append(name)
            taken.add(name)
        return names
