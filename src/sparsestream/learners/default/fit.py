"""One memory of the stream, and the candidates that are refitted on it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices, padded
from sparsestream.core.fields import Fields
from sparsestream.core.random import Seed
from sparsestream.learners.default.chain import Chain
from sparsestream.learners.default.memory import Batch, Memory
from sparsestream.learners.default.ridge import Ladder
from sparsestream.learners.default.tuning import Tuning


class Effort(NamedTuple):
    """How much work one refit gets."""

    moves: int  # of the chain, in each round
    awake: list[bool]  # by ladder: whether to refit it


@dataclass
class Fit:
    """Its candidates are the posterior mean, primed ridge and, given a second ladder, ridge."""

    memory: Memory
    chain: Chain
    ladders: list[Ladder]
    start: int  # its first row, counted over the stream
    seen: int  # the row after its last
    due: int  # the count of rows at which to refit
    fitted: int  # and that of the last refit
    refits: int = 0
    noise: float = 0.0  # the variance of a row of weight 1 around the fit; 0 if not known

    @classmethod
    def empty(cls, m: int, start: int, due: int, n_ladders: int, tuning: Tuning) -> Self:
        ladders = [Ladder.empty(m, tuning) for _ in range(n_ladders)]
        return cls(Memory.empty(m), Chain.empty(m), ladders, start, start, due, start)

    @property
    def width(self) -> int:
        return len(self.memory.cross[0])

    def absorb(self, batch: Batch, half_life: float, most_weight: float, tuning: Fields) -> None:
        cells, targets = self.memory.absorb(batch, half_life, most_weight)
        self.seen = batch.stop
        # The last rows before a refit are enough to judge the rungs, however long the stream.
        if self.noise and self.due - batch.stop < len(batch.cells):
            for ladder in self.ladders:
                ladder.score(cells, targets, self.noise, tuning)

    def refit(
        self, prior: Array, effort: Effort, seed: Seed, tuning: Tuning, packed: Fields, out: Array
    ) -> None:
        """Write one row of coefficients per candidate, in the user's units."""
        problem = self.memory.correlations()
        stale = (self.seen - self.fitted) / problem.rows
        self.fitted, self.refits = self.seen, self.refits + 1
        if problem.rows < 3 or not problem.length:
            out[:] = self.noise = 0.0
            return
        carried = tuning.carried * math.exp(-stale) if self.noise else 0.0
        if len(prior):
            self.chain.sample(problem, prior, effort.moves, carried, seed, packed)
            _, mean, power = self.chain.posterior
            np.multiply(mean, problem.scale * problem.length, out=out[0])
            kept, floors = math.exp(-tuning.ladder_fade * stale), (tuning.prime_floor, math.inf)
            for c, ladder in enumerate(self.ladders):
                ladder.losses *= kept
                if effort.awake[c]:
                    ladder.refit(problem, power, floors[c], prior, 1.0, packed, out[1 + c])
        self.noise = self.chain.noise * problem.length**2 / (problem.rows - 1)

    def select(self, kept: Indices, zero_past: Flags) -> None:
        """Keep only the columns ``kept``, in increasing order, and add new ones after them."""
        self.memory = self.memory.select(kept, zero_past)
        self.chain.select(kept, len(zero_past))
        for ladder in self.ladders:
            ladder.coefs = padded(ladder.coefs[:, kept], len(zero_past))
