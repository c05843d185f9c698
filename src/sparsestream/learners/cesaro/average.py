"""A mean of forecast rules that merges those it can, and thins the others to fit in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import kernel
from sparsestream.core.predictor import LinearPredictor, Predictor, Trace
from sparsestream.learners.seqsew.predictor import ParticlePredictor

_OBJECT_BYTES = 400  # what Python spends on a term, beside its arrays


class Term(NamedTuple):
    """The mean of the rules that forecast the rounds ``first`` to ``last``, counted from 1."""

    rule: Predictor
    first: int
    last: int

    @property
    def nbytes(self) -> int:
        return self.rule.nbytes + _OBJECT_BYTES

    def rounds(self, stride: int) -> int:
        """How many of its rounds are multiples of ``stride``."""
        return self.last // stride - (self.first - 1) // stride


@dataclass
class AveragePredictor:
    """The mean of the rules of every ``stride``-th round."""

    terms: list[Term] = field(default_factory=list)
    stride: int = 1
    nbytes: int = 0

    def predict(self, X: Array) -> Array:
        return self.total(X, slice(None)) / self.n_rounds

    @property
    def n_rounds(self) -> int:
        return self.terms[-1].last // self.stride if self.terms else 1

    def next_round(self, after: int) -> int:
        """The first later round whose rule is kept."""
        return (after // self.stride + 1) * self.stride

    def total(self, X: Array, which: slice) -> Array:
        result = np.zeros(len(X))
        for term in self.terms[which]:
            result += term.rounds(self.stride) * term.rule.predict(X)
        return result

    def add(self, trace: Trace, first: int, waiting: Forecasts, max_memory: float) -> None:
        """Take in the rules of the rounds from ``first`` on, making forecasts as they fall due."""
        rule, vectors = trace
        round_ = self.next_round(first - 1)
        while round_ < first + len(vectors):
            waiting.make(before=round_)
            if self.terms and _merges(self.terms[-1].rule, rule):
                self._merge(vectors[round_ - first :: self.stride].copy(), round_, waiting)
                return
            self._append(_with_vector(rule, vectors[round_ - first].copy()), round_, max_memory)
            round_ = self.next_round(round_)

    def _append(self, rule: Predictor, round_: int, max_memory: float) -> None:
        self.terms.append(Term(rule, round_, round_))
        self.nbytes += self.terms[-1].nbytes
        while self.nbytes > max_memory and len(self.terms) > 1:
            self.stride *= 2
            self.terms = [term for term in self.terms if term.rounds(self.stride)]
            self.nbytes = sum(term.nbytes for term in self.terms)

    def _merge(self, vectors: Array, round_: int, waiting: Forecasts) -> None:
        """Merge into the last term the vectors of every kept round from ``round_`` on."""
        term, stride = self.terms[-1], self.stride
        last, before = round_ + (len(vectors) - 1) * stride, term.rounds(stride)
        _running_means(vectors, vector_of(term.rule), before)
        if (due := waiting.take(before=last)) is not None:
            known = waiting.known[due]
            merged = (known - round_) // stride
            own = _with_vector(term.rule, vectors[merged]).predict(waiting.X[due])
            waiting.values[due] += (before + merged + 1) * own
            waiting.values[due] /= known // stride
        self.terms[-1] = Term(_with_vector(term.rule, vectors[-1].copy()), term.first, last)


class Forecasts:
    """Rows to forecast while the average grows: row i once ``known[i]`` rounds are in it.

    Only the last term can change, so each of the others forecasts all the coming rows at once.
    """

    def __init__(self, average: AveragePredictor, X: Array, known: Indices) -> None:
        self.X, self.known, self.values = X, known, np.zeros(len(X))
        self._average = average
        self._n_taken = self._n_settled = self._stride = 0

    def take(self, before: float) -> slice | None:
        """The next rows that know fewer rounds, with the sums of all terms but the last."""
        first, average = self._n_taken, self._average
        if first == len(self.known) or self.known[first] >= before:
            return None
        if self._stride != average.stride:
            self.values[first:], self._n_settled, self._stride = 0.0, 0, average.stride
        while (k := self._n_settled) < len(average.terms) - 1:
            self.values[first:] += average.total(self.X[first:], slice(k, k + 1))
            self._n_settled += 1
        self._n_taken = int(self.known.searchsorted(before))
        return slice(first, self._n_taken)

    def make(self, before: float = math.inf) -> None:
        if (due := self.take(before)) is not None:
            self.values[due] += self._average.total(self.X[due], slice(-1, None))
            self.values[due] /= self._average.n_rounds


@kernel
def _running_means(vectors: Array, mean: Array, count: int) -> None:
    """Replace each row by the mean of the rows up to it, and of ``count`` before them."""
    for i in range(len(vectors)):
        share, row = 1.0 / (count + i + 1), vectors[i]
        for j in range(row.size):
            row[j] = mean[j] + share * (row[j] - mean[j])
        mean = row


def _is_linear(rule: Predictor) -> bool:
    return isinstance(rule, LinearPredictor) and (rule.low, rule.high) == (-math.inf, math.inf)


def _merges(old: Any, new: Any) -> bool:
    """Whether a mean of the two is exactly a rule of the same size."""
    if isinstance(old, ParticlePredictor) and isinstance(new, ParticlePredictor):
        return old.bound == new.bound and (old.u is new.u or np.array_equal(old.u, new.u))
    return _is_linear(old) and _is_linear(new) and old.nbytes == new.nbytes


def vector_of(rule: Any) -> Array:
    """The numbers in which the rule's forecasts are linear, as in a `Trace`."""
    if isinstance(rule, ParticlePredictor):
        return rule.weights
    return np.append(rule.coef, rule.intercept) if _is_linear(rule) else np.zeros(0)


def _with_vector(rule: Predictor, vector: Any) -> Predictor:
    """Given a stack of vectors, the result forecasts one row with each."""
    if isinstance(rule, ParticlePredictor):
        return replace(rule, weights=vector)
    return LinearPredictor(vector[..., :-1], vector.T[-1]) if _is_linear(rule) else rule
