"""Every experiment, at a small size, shows what its summary says."""

import pytest

from sparsestream.experiments import (
    experiments,
    open_problem,
    oracle_inequality,
    priming,
    reproduce,
    seqsew,
)


@pytest.fixture
def tables(tmp_path):
    def run(name):
        result = reproduce(name, tmp_path)
        assert result.plot.read_bytes().startswith(b"\x89PNG")
        return list(result.tables.values())

    return run


def test_each_experiment_has_a_test_here():
    assert all(f"test_{name.replace('-', '_')}" in globals() for name in experiments())


def test_priming(monkeypatch, tables):
    for name, value in {"SIZE": 32, "DRAWS": 2, "ROWS": [2, 16, 32]}.items():
        monkeypatch.setattr(priming, name, value)
    sparse, dense, *_ = tables("priming")
    for rule in priming.RULES:
        assert sparse[rule][1] < sparse["least squares"][1] / 4
        assert dense[rule][1] < 2 * dense["least squares"][1]


def test_open_problem(monkeypatch, tables):
    sizes = {"Triangular": 32, "Hadamard": 1024, "Paired Hadamard": 16, "Flooded Hadamard": 32}
    small = {
        name: adversary._replace(sizes=[sizes[name]])
        for name, adversary in open_problem.ADVERSARIES.items()
    }
    monkeypatch.setattr(open_problem, "ADVERSARIES", small)
    rules = ["univariate", "pearson", "multivariate"]
    for table in tables("open-problem"):
        regret = dict(table.rows())
        guarded = max(regret[f"guarded {rule}"] for rule in rules)
        assert guarded <= regret["guarded bound"] < max(regret[rule] for rule in rules)


def test_seqsew(monkeypatch, tables):
    monkeypatch.setattr(seqsew, "USUAL", {"T": 300, "d": 10, "k": 1})
    monkeypatch.setattr(seqsew, "SWEEPS", {"d": [10, 200]})
    [table] = tables("seqsew")
    tuned = table["SeqSEW, theorem's tuning"]
    assert (table["ridge on the true support"] < tuned).all()
    assert (tuned < table[seqsew.BOUND]).all()
    assert tuned[1] / tuned[0] < 2 < table["sequential ridge"][1] / table["sequential ridge"][0]


def test_oracle_inequality(monkeypatch, tables):
    monkeypatch.setattr(oracle_inequality, "SIZES", [500, 4000])
    monkeypatch.setattr(oracle_inequality, "NOISES", [0.1])
    [table] = tables("oracle-inequality")
    risks = table["averaged SeqSEW*"]
    assert (risks < table["oracle inequality"]).all()
    assert risks[1] < risks[0] / 3
