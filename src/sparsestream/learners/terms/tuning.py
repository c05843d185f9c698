"""Every tuned number of the search. ``docs/terms.md`` tells how they were chosen."""

from __future__ import annotations

from typing import NamedTuple


class Tuning(NamedTuple):
    # What a round looks at.
    knots: int = 20  # in each column
    parents: int = 48
    candidates: int = 90
    variants: int = 24
    most_terms: int = 200
    most_wide_terms: int = 60
    watched: tuple[int, int] = (16, 48)  # the fewest and the most features kept of wide rows
    idle_cells: int = 2**18  # the most that a round looks at while there are no terms
    half_lives_kept: float = 6.0

    # What a clear term must gain, in noise variances.
    price: float = 6.0
    atom_price: float = 1.5  # for each atom after the first
    kept_price: float = 0.7  # the share of those two that a term pays to stay
    first_price: float = 0.8  # times log(rows / 100), and 2 log d; the clear terms share it
    first_atom_price: float = 3.0
    column_price: float = 6.0  # and 2 log d, for a column that is not known to matter
    known_column: float = 8.0  # a line that gains this much beyond its price makes its column known
    fewest_rows: float = 2.5  # on which a term must act to have more than a faint weight
    trusted_rows: float = 4.0  # how many rows' worth of trust the overall noise level gets

    # The priors of the weights.
    widest_prior: float = 0.5  # a term's variance over the target's
    shrinkage: float = 5.0  # a clear term that gains g keeps 1 - shrinkage / g of its weight
    faint_penalty: float = 6.0  # the ridge penalty at unit length, over the share that is noise
    faint_limits: tuple[float, float] = (0.3, 3.0)  # its limits
    faint_shrinkage: float = 5.0
    faint_per_clear: int = 100
    least_faint_gain: float = 0.01  # the share of the loss on new rows that faint terms must save
    first_share: float = 0.75  # of the full fit in the blend, before any evidence
    first_evidence: float = 0.2  # and the weight of that guess
    known_share: float = 0.125  # with fewer columns known to matter, faint terms use only those
    fading: float = 0.8  # of that evidence, at each round

    # The rows' weights.
    largest_residual: float = 4.5  # deviations; no row gains a term more than its square
    oldest_halvings: float = 1.5  # how often a stream's first row has had its weight halved

    largest_jolt: float = 2.0  # by this factor may new terms raise the last rows' squared errors
    margin: float = 0.1  # of the labels' range, by which a fit may go beyond it

    # When rounds come.
    first_round: int = 32  # rows
    growth: float = 0.09  # of the rows between rounds
    young_pace: float = 0.5  # of that while young terms are held, which each round still improves
    batch_growth: float = 0.3
    head_start: int = 40  # rows that are added before that share is taken
    slow_width: float = 30.0  # that growth is added again for rows of this many cells,
    slow_rows: float = 3000.0  # or after this many rows with terms,
    patience: float = 8.0  # or after this many rounds without
    most_slowing: float = 10.0  # without terms, the width counts by its cube, up to this
    most_growth: float = 3.0
    least_strength: float = 0.25  # the terms pay while the linear learner's weight on them is more

    # When the sample is begun anew.
    stale_errors: float = 3.0  # its fit's errors on the last rows are this many times the real ones
    change_ratio: float = 1.2  # or the terms stop paying, and errors grow by this much


TUNING = Tuning()
