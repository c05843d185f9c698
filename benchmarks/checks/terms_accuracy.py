"""A default backtest's loss on narrow tables, over that of the better of two LightGBM set-ups."""

from statistics import geometric_mean

from narrow_tables import CAREFUL, load, loss, ours, trees

import sparsestream as ss


def main() -> None:
    print(f"{'':16}{'rows':>8}{'terms':>8}{'linear':>8}")
    ratios = []
    for name, table in load().items():
        peer = min(loss(table, trees(table, **options)) for options in ({}, CAREFUL))
        linear = ss.backtest(table, "y", model=ss.SparseRegressor(terms=None)).predictions
        ratio = loss(table, ours(table)) / peer, loss(table, linear["prediction"].to_numpy()) / peer
        ratios.append(ratio)
        print(f"{name:16}{len(table):8}{ratio[0]:8.2f}{ratio[1]:8.2f}", flush=True)
    for title, summary in (("geometric mean", geometric_mean), ("worst", max)):
        print(f"{title:24}", *(f"{summary(own):7.3f}" for own in zip(*ratios, strict=True)))
