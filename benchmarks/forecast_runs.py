"""One timed forecasting job, in a process of its own: ``forecast_runs.py JOB ARGUMENT``.

It prints the seconds and the process's peak memory in MB. Each job imports only its own library,
so that a peer can live in another environment, and first runs on a small sample to load its code.
"""

import resource
import sys
import time
from datetime import date

import numpy as np
import polars as pl

CHRONOS_DAYS = 4


def timed(job, sample, whole):
    job(sample)
    start = time.perf_counter()
    job(whole)
    return time.perf_counter() - start


def ours(name):
    import forecast_tasks

    task = forecast_tasks.load()[name]
    table = pl.read_parquet(task.path)
    return timed(task.backtest, table.head(3000), table)


def monthly_panel(count):
    """Twelve months with quantiles, for so many made-up series of five years."""
    import sparsestream as ss

    def table(count):
        rng = np.random.default_rng(0)
        seasons = np.tile(rng.normal(0, 0.1, (count, 12)), 5)
        logs = rng.normal(0, 0.03, (count, 60)).cumsum(axis=1) + rng.normal(5, 0.05, (count, 60))
        months = pl.date_range(date(2020, 1, 1), date(2024, 12, 1), "1mo", eager=True)
        keys = {"unique_id": np.arange(count).repeat(60), "ds": np.tile(months.to_numpy(), count)}
        return pl.DataFrame(keys | {"y": np.exp(logs + seasons).ravel()})

    def job(rows):
        options = {"time": "ds", "group": "unique_id", "quantiles": [0.1, 0.5, 0.9]}
        ss.forecast(rows, "y", steps=12, **options)

    return timed(job, table(5), table(int(count)))


def auto_theta(path):
    """The last 18 months, with the same nine quantiles."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoTheta

    table = pl.read_parquet(path).rename({"id": "unique_id", "time": "ds", "target": "y"})
    table = table.filter(pl.int_range(pl.len(), 0, -1).over("unique_id") > 18)

    def job(rows):
        models = StatsForecast([AutoTheta(season_length=12)], freq="1mo", n_jobs=1)
        models.forecast(df=rows, h=18, level=[20, 40, 60, 80])

    return timed(job, table.filter(pl.col("unique_id") == table["unique_id"][0]), table)


def chronos(path):
    """A market's last few days, each from its whole past, scaled up to 728 days."""
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    table = pl.read_parquet(path).drop("id", "time").cast(pl.Float32)
    known = {name: table[name].to_numpy() for name in table.columns if name != "price"}

    def job(days):
        for cut in len(table) - 24 * np.arange(1, days + 1):
            inputs = {
                "target": table["price"].to_numpy()[:cut],
                "past_covariates": {name: x[:cut] for name, x in known.items()},
                "future_covariates": {name: x[cut : cut + 24] for name, x in known.items()},
            }
            pipeline.predict([inputs], prediction_length=24)

    return timed(job, 1, CHRONOS_DAYS) * 728 / CHRONOS_DAYS


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (ours, monthly_panel, auto_theta, chronos)}
    seconds = jobs[sys.argv[1]](sys.argv[2])
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1.024e-3)
