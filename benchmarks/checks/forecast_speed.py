"""Forecasts of several steps on one core: against AutoTheta and Chronos-2, and as panels grow.

The peers run in the Python that SPARSESTREAM_PEER_PYTHON names, or in this one. It needs
statsforecast, chronos-forecasting and polars.
"""

import os
import subprocess
import sys
from pathlib import Path

import forecast_tasks

RUNS = Path(__file__).parent.parent / "forecast_runs.py"
PEER_PYTHON = os.environ.get("SPARSESTREAM_PEER_PYTHON", sys.executable)


def run(label, python, job, argument):
    output = subprocess.check_output([python, RUNS, job, str(argument)], text=True)
    seconds, megabytes = map(float, output.split()[-2:])
    print(f"{label:32}{seconds:9.2f} s{megabytes:7.0f} MB", flush=True)
    return seconds


def main():
    small, large = (
        run(f"{count:,} monthly series", sys.executable, "monthly_panel", count)
        for count in (10_000, 100_000)
    )
    print(f"{large / small:.1f} times the cost\n")
    tasks = forecast_tasks.load()
    for name, peer in {"m3_monthly": "auto_theta", "price_de": "chronos"}.items():
        if name in tasks:
            ours = run(name, sys.executable, "ours", name)
            theirs = run(f"{name}, by {peer}", PEER_PYTHON, peer, tasks[name].path)
            print(f"{theirs / ours:.1f} times as fast\n")
