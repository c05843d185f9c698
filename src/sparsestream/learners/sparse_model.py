"""A small linear model to take away from the default learner."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

import narwhals as nw
import numpy as np
from scipy.sparse import csr_array, issparse

from sparsestream.core import arrays, inputs
from sparsestream.core.arrays import Array, Indices
from sparsestream.errors import InputError
from sparsestream.learners.default.memory import TARGETS, Memory
from sparsestream.learners.default.model import LinearModel

_DOUBTFUL = 50  # how many improbable features are tried
_NEAR_COPY = 1e-3  # the share of a column's variance that those before it leave unexplained
_ROUNDING = 1e-10


@dataclass(frozen=True, repr=False, eq=False)
class SparseModel:
    """Exactly ``X @ coef_ + intercept_``.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        In the user's units, and zero outside ``support_``.
    intercept_ : float
    support_ : array of int
        The chosen features, the most probable first.
    names : list or None
        Their names, if the learner had any.
    """

    coef_: Array
    intercept_: float
    support_: Indices
    names: list[Hashable] | None

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each chosen feature's coefficient, by name or else by column number."""
        keys = self.support_.tolist() if self.names is None else self.names
        return dict(zip(keys, self.coef_[self.support_].tolist(), strict=True))

    def predict(self, X: Any) -> Array:
        """Forecast full-width rows, or a data frame that has the chosen columns."""
        names = list(self.weights)
        if self.names is not None and nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            if not names:
                return np.full(len(frame), self.intercept_)
            present = frame.select([name for name in frame.columns if name in names]).to_native()
            chosen = inputs.read_rows(present, {name: j for j, name in enumerate(names)}).X
        else:
            rows: Any = (
                csr_array(cast(Any, X))
                if issparse(X)
                else arrays.dense(inputs.read_rows(X, None).X)
            )
            if rows.shape[1] != len(self.coef_):
                raise InputError(f"X has {rows.shape[1]} features, not {len(self.coef_)}.")
            chosen = inputs.read_rows(rows[:, self.support_], None).X
        inputs.check_cells(inputs.Features(chosen, names), None, missing_ok=False)
        return arrays.dense(chosen) @ self.coef_[self.support_] + self.intercept_

    def __repr__(self) -> str:
        prefix = "x" if self.names is None else ""
        terms = [
            f" {'-' if value < 0 else '+'} {abs(value):.4g} * {prefix}{key}"
            for key, value in self.weights.items()
        ]
        return f"SparseModel(y = {self.intercept_:.4g}{''.join(terms)})"


def refit(
    memory: Memory, ranked: Indices, inclusion: Array, most: int
) -> tuple[Indices, Array, float]:
    """The places, coefficients and intercept of a least-squares fit on at most ``most`` columns.

    It goes through the ``ranked`` places, whose ``inclusion`` is infinite if they must be in. It
    takes each probable one that is no near copy of those before it, and any other that the extended
    BIC clearly asks for, such as one of several near copies of which none is probable alone.
    """
    problem = memory.correlations()
    left, target, rss = problem.among(ranked), problem.target[ranked], 1.0
    price = math.log(problem.rows + 1) + 2 * math.log(len(problem.scale) + 1)
    chosen: list[int] = []
    for a, probability in enumerate(inclusion.tolist()):
        if len(chosen) >= most:
            break
        gain = min(target[a] ** 2 / left[a, a], rss) if left[a, a] > _ROUNDING else 0.0
        is_needed = problem.rows * math.log((rss + _ROUNDING) / (rss - gain + _ROUNDING)) > price
        is_probable = probability > 0.5 and left[a, a] > _NEAR_COPY
        if probability > 1 or is_probable or (is_needed and len(chosen) < problem.rows / 2):
            chosen.append(a)
            if left[a, a] > _ROUNDING:
                share = left[a] / left[a, a]
                target, rss = target - share * target[a], rss - gain
                left = left - np.outer(share, left[a])
    places = ranked[chosen]
    coef: Any = np.linalg.lstsq(problem.among(places), problem.target[places], _ROUNDING)[0]
    coef *= problem.scale[places] * problem.length
    mean = memory.moments.mean
    return places, coef, float(mean[-TARGETS] - coef @ mean[places])


def choose(model: LinearModel, most: int | None = None) -> tuple[Indices, Array, float]:
    """The features, coefficients and intercept of `refit` on the memory that now leads."""
    working = model.state.screen
    inclusion = model.inclusion()
    inclusion[model.forced] = math.inf
    inclusion = inclusion[working.columns]
    ranked = np.argsort(-inclusion, stable=True)[: np.count_nonzero(inclusion > 0.5) + _DOUBTFUL]
    most = len(ranked) if most is None else most
    places, coef, intercept = refit(model.memory(), ranked, inclusion[ranked], most)
    return working.columns[places], coef, intercept
