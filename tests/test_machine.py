"""Consoles, disks and threads that are not as a developer's are."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sparsestream.cli import main
from sparsestream.core.threads import one_blas_thread


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_standard_output_gets_one_line(monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "sparsestream", "--help"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "sparsestream: error: cannot write the output: No space left on device.\n"


def test_the_command_names_flags(tmp_path, capsys):
    (path := tmp_path / "a.csv").write_text("t,y\n01/02/2024,1\n02/02/2024,2\n")
    assert main(["backtest", str(path), "--target", "y", "--time", "t"]) == 2
    assert "--date-format %d/%m/%Y or" in capsys.readouterr().err


def test_the_last_thread_out_lifts_the_blas_limit_that_another_set():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2), ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert threads() == {2}
