"""Choose the clear terms: those that gain more than the search could have found by chance.

This is stepwise selection on a Gram matrix under the sweep operator, with a small ridge
penalty. The last two rows of the matrix are the context, and the target.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.kernel import inlined, kernel, vectorised
from sparsestream.core.operators import add_scaled
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import Terms
from sparsestream.learners.terms.moments import Moments
from sparsestream.learners.terms.tuning import TUNING

LEAST_PENALTY = 1e-9
_LEAST_NOISE = 1e-9  # of the target's variance; below it, residuals are rounding errors
_LINE_PRICE = 2.0


class Choice(NamedTuple):
    is_in: Flags  # by term, and then the context
    penalties: Array  # for those that are in
    noise: float  # the noise variance over the count of rows
    n_rows: int
    is_known: Flags  # by column: it has a clear term or a clear line


class _Pool(NamedTuple):
    swept: Array  # its lower triangle
    penalties: Array
    is_in: Flags
    columns: Indices  # (terms, MOST_ATOMS)
    degrees: Indices  # 0 for a plain column, -1 for the context
    prices: Array
    first_prices: Array  # what the term would pay on top as the only one
    doubts: Array  # how many times the usual noise variance there is where the term acts
    uses: Indices  # by column: its atoms in clear terms, and 1 for a clear line
    lines: Indices  # (1,) how many plain columns are in
    grown: Indices  # (1,) and how many other terms
    scratch: Array


class _Rules(NamedTuple):
    n_rows: float
    n_columns: float
    penalty: float  # of every term, while they are being chosen
    column_price: float
    known_column: float
    shrinkage: float


def choose(terms: Terms, moments: Moments, n_held: int, n_columns: int) -> Choice:
    """The first ``n_held`` terms were clear at the last round, and pay less.

    Selection starts from nothing, so that one good term can take the place of several rough ones.
    """
    count, luck = len(terms.kinds), 2 * math.log(n_columns)
    degrees = np.append(atoms.degrees(terms) * ~atoms.is_plain(terms), -1)
    prices = TUNING.price + TUNING.atom_price * (degrees - 1)
    first = TUNING.first_price * math.log(max(moments.n_rows / 100, 1))
    prices[:n_held] *= TUNING.kept_price
    pool = _Pool(
        swept=moments.gram.copy(),
        penalties=np.ones(count + 1),
        is_in=np.zeros(count + 1, bool),
        columns=terms.columns,
        degrees=degrees,
        prices=prices,
        first_prices=first + luck + TUNING.first_atom_price * (degrees - 1),
        doubts=_doubts(moments),
        uses=np.zeros(n_columns, np.int64),
        lines=np.zeros(1, np.int64),
        grown=np.zeros(1, np.int64),
        scratch=np.zeros(count + 2),
    )
    rules = _Rules(
        n_rows=moments.n_rows - 1.0,
        n_columns=float(n_columns),
        penalty=max(moments.noise / TUNING.widest_prior, LEAST_PENALTY),
        column_price=TUNING.column_price + luck,
        known_column=TUNING.known_column,
        shrinkage=TUNING.shrinkage,
    )
    noise = _choose(pool, rules)
    return Choice(pool.is_in, pool.penalties, noise, moments.n_rows, pool.uses > 0)


def _doubts(moments: Moments) -> Array:
    """Where a term acts on few rows, their own noise is mixed with the usual."""
    acting, trusted, usual = moments.acting, TUNING.trusted_rows, moments.design_effect
    doubts = np.maximum((acting * moments.local + trusted * usual) / (acting + trusted), usual)
    return np.where(acting < TUNING.fewest_rows, math.inf, doubts)


@vectorised
def _flip(pool: _Pool, t: int, penalty: float) -> None:
    """Sweep a term in with the given penalty, or out."""
    swept, row, entering = pool.swept, pool.scratch, not pool.is_in[t]
    for i in range(row.size):
        row[i] = swept[max(i, t), min(i, t)]
    pivot, sign = row[t] + penalty * entering, 1 if entering else -1
    for i in range(row.size):
        add_scaled(swept[i, : i + 1], -row[i] / pivot, row)
    for i in range(row.size):
        swept[max(i, t), min(i, t)] = sign * row[i] / pivot
    swept[t, t] = -1 / pivot - (0.0 if entering else penalty)
    pool.is_in[t] = entering
    pool.lines[0] += sign * (pool.degrees[t] == 0)
    pool.grown[0] += sign * (pool.degrees[t] > 0)
    for place in range(pool.degrees[t]):
        pool.uses[pool.columns[t, place]] += sign


@inlined
def _price(pool: _Pool, rules: _Rules, t: int) -> float:
    degree, inside = pool.degrees[t], pool.is_in[t]
    if degree < 0 or (degree == 0 and pool.uses[pool.columns[t, 0]]):
        return _LINE_PRICE
    if degree == 0:
        return max(_LINE_PRICE, 2 * math.log(rules.n_columns / (pool.lines[0] + 1)))
    others = pool.grown[0] - inside
    price: float = pool.prices[t] + pool.first_prices[t] / (1 + others)
    for place in range(degree):
        column, own = pool.columns[t, place], 0
        for other in range(degree):
            own += pool.columns[t, other] == column
        if pool.uses[column] == own * inside:
            price += rules.column_price / own if others else _LINE_PRICE
    return price


@vectorised
def _judge(pool: _Pool, rules: _Rules, t: int, noise: float) -> tuple[float, float]:
    """What the term gains beyond its price, given the others that are in, and its best penalty."""
    square, cross = pool.swept[t, t], pool.swept[-1, t]
    if pool.is_in[t]:
        square, cross = -1 / square - rules.penalty, -cross / square
    if not square > 1e-7:
        return -1.0, 1.0
    least, is_grown = rules.penalty, pool.degrees[t] > 0
    gain = cross * cross / ((square + least) * noise)
    penalty = max(square / max(gain / (rules.shrinkage if is_grown else 1.0) - 1, 0.3), least)
    return gain / (pool.doubts[t] if is_grown else 1.0) - _price(pool, rules, t), penalty


@kernel
def _choose(pool: _Pool, rules: _Rules) -> float:
    """Lines go first, so that no term is taken for what a line explains. Drops go before adds."""
    count, noise = len(pool.is_in), 1.0
    for stage in range(2):
        for _ in range(2 * count):
            noise = max(pool.swept[-1, -1], _LEAST_NOISE) / rules.n_rows
            best, most = -1, 0.0
            for t in range(count):
                if stage or pool.degrees[t] <= 0:
                    profit, pool.penalties[t] = _judge(pool, rules, t, noise)
                    urge = -1e9 * profit if pool.is_in[t] else profit - 0.5
                    if urge > most:
                        best, most = t, urge
                    pool.scratch[t] = profit
            if best < 0:
                break
            _flip(pool, best, rules.penalty)
        for t in range(0 if stage else count):
            if pool.is_in[t] and pool.degrees[t] == 0:
                pool.uses[pool.columns[t, 0]] += pool.scratch[t] > rules.known_column
    return noise
