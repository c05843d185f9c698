"""One task: replay a pool, and give the distributions at the origins that were asked for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags
from sparsestream.core.threads import one_blas_thread
from sparsestream.engine.paths.cases import Cases, make_bands
from sparsestream.engine.paths.centres import find_centres
from sparsestream.engine.paths.cleaning import count_so_far, without_outliers
from sparsestream.engine.paths.planning import Task
from sparsestream.engine.paths.spread import error_shapes

FEWEST_LABELS = 8  # a forecast from fewer is called plain


class Replayed(NamedTuple):
    means: Array  # (origins, steps)
    quantiles: Array  # (origins, steps, levels)
    plain: Flags  # (origins,)


def replay(task: Task) -> Replayed:
    with one_blas_thread(), np.errstate(all="ignore"):  # missing cells run through as NaN
        return _replay(task)


def _replay(task: Task) -> Replayed:
    pool, origins, firsts = task.pool, task.origins, task.pool.firsts
    labels = without_outliers(pool.labels, pool.starts)
    present = np.isfinite(labels)
    chosen = present & ((pool.ticks - pool.ticks[origins[0]]) % task.stride == 0)
    chosen[origins] = True
    rows = np.flatnonzero(chosen)
    cases = Cases(rows, firsts[rows], present[rows], task.steps, task.stride)
    wanted, bands = np.searchsorted(rows, origins), make_bands(pool._replace(labels=labels), cases)

    # While no label has been negative, zeros are forecast apart from the sizes of the others.
    unsigned = count_so_far(labels < 0, firsts) == 0
    zero = unsigned & (labels == 0)
    has_zeros = unsigned & (count_so_far(zero, firsts) > 0)
    sizes = pool._replace(labels=np.where(zero, np.nan, labels))
    centres, scales = find_centres(sizes, cases, bands, squared=False)
    chances = np.ones((len(origins), len(task.steps)))
    if has_zeros[origins].any():
        events = pool._replace(labels=np.where(present, 1.0 - zero, np.nan))
        found, _ = find_centres(events, cases, bands, squared=True)
        chances = np.where(has_zeros[origins, None], np.clip(found[wanted], 0, 1), 1.0)

    errors = (cases.ahead(sizes.labels) - centres) / scales
    centres, scales = centres[wanted], scales[wanted]
    means, quantiles = np.empty(chances.shape), np.empty((*chances.shape, len(task.levels)))
    for band in bands:
        part = np.s_[:, band.columns]
        shapes = error_shapes(errors[part], band, wanted, cases.firsts)
        levels = 1 - (1 - task.levels) / np.maximum(chances[part][..., None], 1e-9)
        found = centres[part][..., None] + scales[part][..., None] * shapes.at(levels.clip(0, 1))
        quantiles[part] = np.where(levels > 0, found, 0)
        means[part] = chances[part] * (
            centres[part] + scales[part] * shapes.means[shapes.chosen, None]
        )

    only_zeros = has_zeros[origins] & np.isnan(centres[:, 0])
    means[only_zeros] = quantiles[only_zeros] = 0
    counts = (has_zeros & (count_so_far(labels % 1 > 0, firsts) == 0))[origins]
    quantiles[counts] = np.rint(quantiles[counts])
    floor = np.where(unsigned[origins], 0, -np.inf)[:, None]
    plain = count_so_far(present, firsts)[origins] < FEWEST_LABELS
    return Replayed(np.maximum(means, floor), np.maximum(quantiles, floor[..., None]), plain)
