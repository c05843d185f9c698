"""Parallel work: threads for a series' targets and models, and processes or Dask for groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

from sparsestream.core.parameters import check_number
from sparsestream.core.threads import one_blas_thread
from sparsestream.errors import InputError, option, spelling, spells_flags

Result = TypeVar("Result")

CONNECT_SECONDS = 10
_MOST_JOBS = 1024
_n_cores = cache(cpu_count)


@dataclass(frozen=True)
class Workers:
    jobs: int | None  # -1 is every core
    scheduler: str | None
    grouped: bool

    def __post_init__(self) -> None:
        if self.jobs != -1:
            check_number(
                "jobs", self.jobs, at_least=1, at_most=_MOST_JOBS, whole=True, also=(None,)
            )
        if self.scheduler is not None and not self.grouped:
            raise InputError(
                f"{option('scheduler')} shares out groups, so it needs {option('group')}."
            )

    @contextmanager
    def pool(self) -> Iterator[None]:
        """Send `in_workers` to local processes, or to the Dask cluster."""
        deaths: tuple[type[Exception], ...] = (BrokenProcessPool,)
        try:
            if self.scheduler is None:
                with one_blas_thread(), parallel_config(n_jobs=self.jobs if self.grouped else 1):
                    yield
                return
            with self._client() as client, parallel_config("dask", n_jobs=-1, client=client):
                from distributed import KilledWorker

                deaths = (KilledWorker,)
                yield
        except deaths:
            raise InputError(
                "A worker died, most likely for lack of memory, and nothing was saved. "
                f"Try again with fewer workers, or with {option('jobs', 1)}."
            ) from None

    @contextmanager
    def threads(self) -> Iterator[Callable[[Callable[[Any], Result], Iterable[Any]], list[Result]]]:
        """Yield a `map` over threads. Kernels and BLAS release the GIL."""
        n_threads = _n_cores() if self.jobs in (None, -1) else self.jobs
        with ThreadPoolExecutor(n_threads) as executor:

            def each(job: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
                items = list(items)
                if n_threads == 1 or len(items) == 1:
                    return list(map(job, items))
                futures = [executor.submit(copy_context().run, job, item) for item in items]
                return [future.result() for future in futures]

            yield each

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                f"{option('scheduler')} needs Dask: install sparsestream's extra [dask]."
            ) from None
        try:
            client = Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {self.scheduler}: {error}"
            ) from None
        with client:
            try:
                client.wait_for_workers(1, timeout=CONNECT_SECONDS)
            except TimeoutError:
                raise InputError(f"The Dask cluster at {self.scheduler} has no worker.") from None
            yield client


def in_workers(job: Callable[..., Result], calls: Iterable[tuple[Any, ...]]) -> Iterable[Result]:
    """Run a job on each tuple of arguments, in the present pool, and yield results in order."""
    flags = spells_flags()
    results: Iterable[Result] = Parallel(return_as="generator", max_nbytes=None)(
        delayed(_as_at_home)(flags, job, arguments) for arguments in calls
    )
    return results


def _as_at_home(flags: bool, job: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    with spelling(flags), one_blas_thread():
        return job(*arguments)
