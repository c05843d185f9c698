"""One BLAS thread while we work.

NumPy and SciPy each bring a pool, and on small matrices the two fight: priming ran seven times
slower. BLAS also rounds differently with more threads, and results must not depend on the workers.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401  # its pool must be loaded before the pools are listed
from threadpoolctl import OpenBLASController, ThreadpoolController

# The limit is the whole process's, so the first thread in sets it and the last one out lifts it.
_lock, _limit, _users = Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _free_the_limit()
            _limit.enter_context(_pools().limit(limits=1))
            _free_the_limit()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _free_the_limit()
                _limit.close()


def _free_the_limit() -> None:
    """From 3.8 on, threadpoolctl lets only the thread that set a limit change it."""
    if hasattr(OpenBLASController, "clear_controlling_thread"):
        OpenBLASController.clear_controlling_thread(force=True)


@cache
def _pools() -> Any:
    return ThreadpoolController().select(user_api="blas")
