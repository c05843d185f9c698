"""200 kills at random moments of `update` each leave the old state or the new one."""

import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import streams

import sparsestream as ss

# The first update loads the kernels, so that kills fall in the job and not in the imports.
JOB = """
import sparsestream as ss
ss.update("new.csv", "warm-up.state")
print(flush=True)
ss.update("new.csv", "job.state")
print(flush=True)
"""


def run(folder, old, seconds):
    """Returns how long the update ran for."""
    for name in ("warm-up.state", "job.state"):
        (folder / name).write_bytes(old)
    with subprocess.Popen([sys.executable, "-c", JOB], cwd=folder, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        start = time.perf_counter()
        if seconds is None:
            job.stdout.readline()
        else:
            time.sleep(seconds)
            job.kill()
        return time.perf_counter() - start


def outcome(state):
    job = ss.load(state)
    return job.summary, job.model.coef_.tolist()


def main():
    X, y, _ = streams.plain(520, 250)
    table = pl.DataFrame(X).with_columns(y=y).with_row_index("day")
    with TemporaryDirectory() as name:
        folder, found = Path(name), Counter()
        state = folder / "job.state"
        ss.update(table[:500], state, target="y", time="day")
        table[500:].write_csv(folder / "new.csv")
        old = state.read_bytes()
        duration = run(folder, old, None)
        new = outcome(state)
        state.write_bytes(old)
        before = outcome(state)
        for _ in range(200):
            run(folder, old, random.uniform(0, 1.2 * duration))
            found["were writing"] += (folder / "job.state-journal").exists()
            left = outcome(state)
            found["old state" if left == before else "new state" if left == new else "DAMAGED"] += 1
            ss.update(folder / "new.csv", state)
            found["reruns right"] += outcome(state) == new
    print(dict(found))
