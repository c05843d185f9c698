"""The default learner's numbers that were chosen by measurement, each with its reason."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """`benchmarks/checks/ablation.py` turns each mechanism off through these numbers."""

    # What is believed.
    cell_reach: float = 10.0  # in ranges; true cells of heavy-tailed columns seldom go further
    label_reach: float = 3.0  # in ranges; a wrong label within this costs little and not for long
    clear: float = 4.0  # in standard deviations; a larger effect is seldom chance
    largest_error: float = 16.0  # in the same; a lower bound would bias the filters against spikes
    matters: float = 0.05  # in noise variances; a missing cell that adds less is not worth naming

    # When memories are refitted.
    growth: float = 0.13  # of the rows, between refits, if the support is sure: then little moves
    hurry: float = 5.0  # a support in doubt changes quickly, so it is refitted that much more often
    slow_growth: float = 0.25  # in a batch fit, or without weight, a refit only has to be judged
    review_growth: float = 0.15  # the leading features and the working set change more slowly
    awake: float = 0.03  # a candidate with less weight hardly moves the forecast, so it sleeps
    sleep: int = 5  # through all but one of so many refits, which is enough to come back

    # The chain.
    size_prior: float = 0.75  # a larger support has this much less prior mass for each feature
    slab: float = 0.05  # the prior guess at a squared coefficient, worth one feature
    largest_penalty: float = 0.07  # a narrower slab would hide a strong support from the chain
    moves: int = 2000  # at most, in a refit; half as many cost sparse streams 2%
    likeness: float = 60.0  # where features are alike, so are supports, and few moves will do
    primed_need: float = 0.25  # primes need fewer moves than the posterior mean does
    fresh_need: float = 0.3  # a fresh memory gets moves as if it had this weight, to earn it
    carried: float = 0.6  # the share of the last refit's estimates kept, to even out the sampling
    hint: float = 0.5  # short memories favour the long one's features: changes are often partial
    young: float = 8.0  # the rows in which a short memory's reliance on the long one's units halves

    # Ridge.
    prime_floor: float = 1.2  # of the mean prime, added to each: many weak features act together
    ladder_heat: float = 0.7  # a broad mean of penalties beats the best one so far
    ladder_fade: float = 0.8  # of their losses, for each memoryful of rows: the best penalty moves
    ladder_prior: float = 0.5  # the loss, for each rung, of being far from equal signal and noise
    tolerance: float = 0.3  # in noise variances; a Lanczos step that gains less is not taken

    # The mix.
    lean: float = 0.5  # a candidate is judged by a step this far towards it, as errors may cancel
    share: float = 0.6  # over the rows; dealt out anew at each row, so that no candidate dies
    sparse_prior: float = 2.0  # against each ridge; it helps sparse streams and costs others little
    ridge_prior: float = 500.0  # where features are alike, ridge is the best bet on few rows
    short_prior: float = 0.05  # of a short memory's candidate, which seldom wins
    overlap: float = 1.0  # late labels with errors of one sign repeat their evidence
    useful: float = 0.3  # the weight that keeps a short memory, thrice its share on pure noise
    first_try: int = 8  # rows; a short memory that starts sooner would keep a bad start for long
    short_span: float = 0.125  # of the stream; the short memory's half-life, within the next two
    least_half_life: float = 40.0  # fewer rows cannot carry a regression
    most_half_life: float = 1000.0  # more would not follow drift
    level_rate: float = 0.25  # at which the short memory's level first moves
    level_step: float = 0.01  # of that rate's root; it settles in a few hundred rows
    alarm: float = 1.0  # times the log of the rows; the evidence that starts a fresh memory
    trial: int = 64  # rows, which a sparse support needs to be found and to win

    # Corrections and quantiles.
    stack_prior: float = 0.22  # the first weight of the forecast with one correction
    tracker_prior: float = 0.08  # and with both; streams without drift soon drop them
    stack_variance: float = 0.02  # of a coefficient at first; small, as most terms are idle
    stack_drift: float = 2e-5  # for each row; errors keep their pattern for hundreds of rows
    tracker_drift: float = 2e-4  # the leading features' weights move faster
    tracker_persistence: float = 0.99  # for each row; refits take over what the tracker has learnt
    scale_range: float = 4.0  # a line for the errors' size must not go near 0


TUNING = Tuning()
