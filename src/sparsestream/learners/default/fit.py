"""One memory of the stream, and the candidates that are refitted on it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.fields import Fields
from sparsestream.core.random import Seed
from sparsestream.learners.default.chain import Chain
from sparsestream.learners.default.memory import Batch, Correlations, Memory
from sparsestream.learners.default.ridge import Ladders
from sparsestream.learners.default.tuning import Tuning


@dataclass
class Fit:
    """Its candidates are the posterior mean, primed ridge and, given a second ladder, ridge."""

    memory: Memory
    chain: Chain
    ladders: Ladders
    start: int  # its first row, counted over the stream
    seen: int  # the row after its last
    due: int  # the count of rows at which to refit
    fitted: int  # and that of the last refit
    useful: int  # and that of the last one at which it had weight
    refits: int = 0  # since its start or a surprise, after which old estimates do not count
    noise: float = 0.0  # the variance of a row of weight 1 around the fit; 0 if not known

    @classmethod
    def empty(cls, m: int, start: int, due: int, n_ladders: int, tuning: Tuning) -> Self:
        ladders = Ladders.empty(n_ladders, m, tuning)
        return cls(Memory.empty(m), Chain.empty(m), ladders, start, start, due, start, start)

    @property
    def width(self) -> int:
        return int(self.memory.cross.shape[1])

    def absorb(self, batch: Batch, half_life: float, most_weight: float) -> None:
        cells, targets = self.memory.absorb(batch, half_life, most_weight)
        self.seen = batch.stop
        # The last rows before a refit are enough to judge the rungs, however long the stream.
        if self.noise and self.due - batch.stop < 256:
            self.ladders.score(cells, targets, self.noise)

    def refit(
        self, problem: Correlations, prior: Array, moves: int, awake: list[bool], seed: Seed,
        tunings: Fields, out: Array,
    ) -> None:  # fmt: skip
        """Write the coefficients of the posterior mean and of each ladder that is ``awake``."""
        stale = (self.seen - self.fitted) / (problem.rows or 1.0)  # in memoryfuls of rows
        self.fitted, self.refits = self.seen, self.refits + 1
        if problem.rows < 3 or not problem.length:
            out[:] = self.noise = 0.0
            return
        if len(prior):
            freshness = math.exp(-stale) if self.noise and self.refits > 1 else 0.0
            self.chain.sample(problem, prior, moves, freshness, seed, tunings, out[0])
            self.ladders.refit(problem, self.chain.estimates[1], prior, stale, awake, tunings, out)
        self.noise = self.chain.noise * problem.length**2 / (problem.rows - 1)

    def select(self, kept: Indices, zero_past: Flags) -> None:
        """Keep only the columns ``kept``, in increasing order, and add new ones after them."""
        self.memory = self.memory.select(kept, zero_past)
        self.chain.select(kept, len(zero_past))
        self.ladders = self.ladders.select(kept, len(zero_past))
