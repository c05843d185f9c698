"""How the files in `learners/` and `jobs/` were made. It runs only on release 0.1.0.

Beside each state are all its rows, and a JSON file that says how many of them were saved and what
0.1.0 made of the rest. It never rewrites a file.
"""

import datetime as dt
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import sparsestream as ss

FOLDER = Path(__file__).parent


def stream(n_rows, n_features, kind="steady"):
    rng = np.random.default_rng(n_rows + n_features)
    X = rng.integers(-3, 4, (n_rows, n_features)) / 2
    if kind == "sparse":
        X *= rng.random(X.shape) < 0.3
    y = 2 * X[:, 0] - X[:, 2] + 0.5 * X[:, -1] + 0.3 * rng.standard_normal(n_rows)
    if kind == "change":
        y[250:] += 3 * X[250:, 1] - 2 * X[250:, 0]
    if kind == "wander":
        y += 50 + 0.3 * rng.standard_normal(n_rows).cumsum()
    if kind == "gaps":
        X[rng.random(X.shape) < 0.05] = np.nan
    return X, y.round(2)


def learner_cases():
    """By name: the learner, its rows, how many are saved, the delay, and whether X is sparse."""
    few = {"n_particles": 8}
    narrow, sparse = stream(160, 5), stream(240, 12, "sparse")
    default, average = ss.SparseRegressor, ss.CesaroAverage
    guarded = ss.Mixture.guarded
    mixture = guarded(ss.OnlineLasso())
    return {
        "default-withheld": (default(), stream(300, 6), 150, 5, False),
        "default-gaps": (default(), stream(500, 6, "gaps"), 300, 0, False),
        "default-after-change": (default(), stream(500, 6, "change"), 330, 0, False),
        "default-wandering-level": (default(), stream(500, 4, "wander"), 300, 0, False),
        "default-half-life": (default(half_life=40, always_include=[1]), narrow, 90, 0, False),
        "default-few-rows": (default(), stream(140, 90), 35, 0, False),
        "default-wide": (default(max_memory=1e6), stream(350, 120), 200, 0, False),
        "default-sparse": (default(), sparse, 120, 3, True),
        "guarded-default": (guarded(default()), narrow, 90, 2, False),
        "average-of-default": (average(default(), max_memory=2e4), narrow, 90, 0, False),
        "average-of-ridge": (average(ss.SequentialRidge(), max_memory=9e3), narrow, 90, 0, False),
        "average-of-mixture": (average(mixture, max_memory=9e3), narrow, 90, 0, False),
        "average-of-seqsew": (ss.CesaroAverage.of_seqsew(160, 5, **few), narrow, 40, 0, False),
        "seqsew-doubling": (ss.SeqSEW(eta="theory", **few), narrow, 90, 0, False),
        "seqsew-adaptive": (ss.SeqSEW(eta="adaptive", **few), narrow, 90, 2, False),
        "lasso-forgetting": (ss.OnlineLasso(0.02, half_life=50), stream(300, 5), 170, 0, False),
        "priming-pearson": (ss.PrimedLeastSquares("pearson"), stream(90, 40), 20, 0, False),
        "truncated-sparse": (ss.TruncatedGradient(period=3, theta=0.5), sparse, 121, 3, True),
    }  # fmt: skip


def make_learner(path, model, rows, saved, delay, is_sparse):
    X, y = rows
    np.savez_compressed(path.with_suffix(".npz"), X=X, y=y)
    X = csr_array(X) if is_sparse else X
    model.predict_then_learn(X[:saved], y[:saved], delay=delay)
    ss.save(model, path)
    forecasts = model.predict(X[saved : saved + 5]).tolist()
    errors = model.predict_then_learn(X[saved:], y[saved:], delay=delay) - y[saved:]
    facts = {"saved": saved, "delay": delay, "sparse": is_sparse, "forecasts": forecasts}
    return facts | {"rmse": float(np.sqrt(np.mean(errors**2)))}


def make_collection(path):
    X, y = stream(60, 5)
    named = pl.DataFrame(X, list("abcde"))
    small = ss.SparseRegressor(half_life=None).fit(named, y).sparse_model()
    ridge = ss.SequentialRidge().fit(X, y)
    ridge.note = "kept"
    plain = (dt.date(2024, 1, 2), {1, 2}, np.arange(3), np.float32(0.5), float("inf"))
    ss.save({"small": small, "models": [ridge, ss.OnlineLasso(0.1)], "plain": plain}, path)
    return {"small": small.weights, "intercept": small.intercept_, "ridge": ridge.coef_.tolist()}


def table(n_rows, shops=(), hourly=False):
    """A load that follows its own past, the weather and the weekday, and a price that wanders."""
    parts = []
    for k, shop in enumerate(shops or [None]):
        rng = np.random.default_rng(n_rows + k)
        step = dt.timedelta(hours=1 if hourly else 24)
        times = [dt.datetime(2024, 1, 1) + i * step for i in range(n_rows)]
        heat, wind = rng.standard_normal((2, n_rows)).round(1)
        sky = rng.choice(["sun", "rain", "fog"], n_rows)
        push = 2 * heat + np.roll(wind, 1) + 1.5 * (sky == "rain") + (np.arange(n_rows) % 7 == 5)
        load = np.zeros(n_rows)
        for i, noise in enumerate(0.4 * rng.standard_normal(n_rows)):
            load[i] = 0.5 * load[i - 1] + push[i] + noise
        price = 100 * np.exp(np.cumsum(0.01 * np.roll(heat, 1) + rng.normal(0, 0.004, n_rows)))
        part = {
            "day": times if hourly else [time.date() for time in times],
            "load": (20 + 5 * k + load).round(2),
            "price": price.round(2),
            "heat": heat,
            "wind": wind,
            "sky": sky,
        }
        parts.append(pl.DataFrame(part | ({"shop": [shop] * n_rows} if shops else {})))
    return pl.concat(parts).sort("day", maintain_order=True)


def job_cases():
    """By name: the table, the options, how many rows are saved, and which of those lack labels."""
    daily, load = table(260), {"target": "load", "time": "day"}
    lagged = load | {"lags": "1-2", "known": "heat,sky", "ignore": "price"}
    rows = pl.int_range(pl.len())
    tickets = daily.with_columns(
        day=rows // 4, ticket=pl.format("t{}", rows), mass=1 + rows % 3, size=rows % 3 + 1
    )
    models = ["SparseRegressor", "OnlineLasso", "GradientDescent"]
    return {
        "plain": (daily, load | {"ignore": "price", "level": 0.8, "keep": "wind"}, 140, [139]),
        "lags": (daily, lagged | {"calendar": True}, 140, []),
        "horizon": (daily, lagged | {"horizon": 3}, 140, [138, 139]),
        "late-labels": (daily, lagged | {"patience": 30}, 140, [60, 120, 131, 139]),
        "groups": (table(160, ["north", "south"]), lagged | {"group": "shop"}, 180, [178, 179]),
        "hourly-changes": (
            table(260, hourly=True).drop("sky", "wind"),
            {"target": "price", "time": "day", "lags": 1, "log_diff": "price", "diff": "load"},
            140,
            [139],
        ),
        "targets": (daily.drop("sky"), load | {"target": "load,price", "lags": 1}, 140, [139]),
        "standardised": (
            daily, lagged | {"model": "SequentialRidge", "standardise": True}, 140, [138, 139]
        ),
        "models": (daily, lagged | {"model": models, "standardise": True}, 140, [139]),
        "events": (
            tickets.drop("price"),
            load | {"id": "ticket", "weight": "mass", "categorical": "size"},
            142,
            [130, 141],
        ),
        "no-time": (
            tickets.drop("day", "price"), {"target": "load", "id": "ticket"}, 140, [7, 139]
        ),
    }  # fmt: skip


def make_job(path, whole, options, saved, unlabelled):
    from sparsestream.jobs.status import describe

    source = path.with_suffix(".csv")
    whole.write_csv(source, datetime_format="%Y-%m-%d %H:%M")
    targets, rows = options["target"].split(","), pl.int_range(pl.len())
    first = whole[:saved].with_columns(pl.when(~rows.is_in(unlabelled)).then(pl.col(targets)))
    with tempfile.TemporaryDirectory() as folder:
        first.write_csv(early := Path(folder, "first.csv"), datetime_format="%Y-%m-%d %H:%M")
        waiting = ss.update(early, state := Path(folder, "job.state"), **options).forecasts
        shutil.copy(state, path)
        before, later = describe(state), ss.update(source, state)
    new = later.predictions[saved:]
    return {
        "options": options,
        "saved": saved,
        "unlabelled": unlabelled,
        "show": before,
        "waiting": waiting.select(pl.exclude("day")).to_dicts(),
        "update": {k: v for k, v in later.to_dict().items() if k != "forecasts"},
        "rmse_of_new_rows": {
            name: ((new[name] - new[name.replace("actual", "prediction")]) ** 2).mean() ** 0.5
            for name in new.columns
            if "actual" in name
        },
    }


def main():
    if not Path(ss.__file__).with_name("jobs").joinpath("state_tree.py").exists():
        raise SystemExit("These states must be written by release 0.1.0.")
    makers = [("collection", make_collection, ())]
    makers += [(f"learners/{k}", make_learner, case) for k, case in learner_cases().items()]
    makers += [(f"jobs/{k}", make_job, case) for k, case in job_cases().items()]
    for name, make, case in makers:
        if not (path := FOLDER / f"{name}.state").exists():
            path.with_suffix(".json").write_text(json.dumps(make(path, *case), indent=1) + "\n")


if __name__ == "__main__":
    main()
