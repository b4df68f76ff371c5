"""Converting many sources, here or on a Dask cluster, through one executor interface."""

import multiprocessing
import os
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from d4conv import catalog, conversion
from d4conv.columns.threads import thread_count
from d4conv.conversion import Job, Summary
from d4conv.errors import D4convError
from d4conv.progress import Progress, silent
from d4conv.recipe import library


@dataclass(frozen=True)
class Outcome:
    job: Job
    summary: Summary | None = None
    error: str | None = None


def attempt(job: Job, progress: Progress = silent) -> Outcome:
    try:
        return Outcome(job, conversion.run(job, progress))
    except D4convError as error:
        return Outcome(job, error=str(error))


def run_all(
    jobs: list[Job], workers: int = 1, scheduler: str | None = None, progress: Progress = silent
) -> list[Outcome]:
    """The outcome of each job, in order. One that fails, or that kills its worker, does not stop the rest."""
    uses = Counter(os.path.realpath(job.out) for job in jobs)
    outcomes = {
        index: Outcome(
            job,
            error=f"{job.source}: another source would also be written to {job.out}. Rename one, or convert it alone.",
        )
        for index, job in enumerate(jobs)
        if uses[os.path.realpath(job.out)] > 1
    }
    pending = {index: job for index, job in enumerate(jobs) if index not in outcomes}
    for index, outcome in _on_cluster(pending, scheduler) if scheduler else _here(pending, workers):
        outcomes[index] = replace(outcome, job=jobs[index])
        progress("Converting sources", len(outcomes), len(jobs))
    return [outcomes[index] for index in range(len(jobs))]


def _execute(executor: Executor, jobs: dict[int, Job]) -> Iterator[tuple[int, Outcome | BaseException]]:
    futures = {executor.submit(attempt, job): index for index, job in jobs.items()}
    for future in as_completed(futures):
        yield futures[future], future.exception() or future.result()


def _failed(job: Job, error: BaseException) -> Outcome:
    return Outcome(job, error=f"{job.source}: its worker failed ({type(error).__name__}: {str(error)[:200]})")


def _start_worker(threads: int) -> None:
    os.environ["D4CONV_THREADS"] = str(threads)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """The workers of a pool would otherwise outlive a parent that is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _here(jobs: dict[int, Job], workers: int) -> Iterator[tuple[int, Outcome]]:
    threads = max(1, thread_count() // workers)
    pool = ProcessPoolExecutor(
        min(workers, max(1, len(jobs))), multiprocessing.get_context("spawn"), _start_worker, (threads,)
    )
    orphans = []
    try:
        for index, result in _execute(pool, jobs):
            if isinstance(result, BrokenExecutor) and len(jobs) > 1:
                orphans.append(index)
            else:
                yield index, result if isinstance(result, Outcome) else _failed(jobs[index], result)
    finally:
        pool.shutdown(cancel_futures=True)
    for index in orphans:  # One dead worker breaks the whole pool. Alone, only the job that killed it fails.
        yield from _here({index: jobs[index]}, 1)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError as error:
        raise D4convError(
            "--scheduler needs Dask. Install d4conv's `dask` extra, or run `pip install distributed`."
        ) from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise D4convError(
            f"no Dask scheduler answers at {address}. Check the address, and that it is running."
        ) from error
    with client:
        yield client.get_executor(pure=False)


def _on_cluster(jobs: dict[int, Job], address: str) -> Iterator[tuple[int, Outcome]]:
    with _cluster(address) as executor:
        for index, result in _execute(executor, {index: _absolute(job) for index, job in jobs.items()}):
            yield index, result if isinstance(result, Outcome) else _failed(jobs[index], result)


def _absolute(job: Job) -> Job:
    """A worker has a working folder of its own."""
    is_path = os.path.lexists(job.source) and job.source not in catalog.entries()
    recipe = job.recipe and (
        job.recipe
        if library.path_of(job.recipe) in library.paths().values()
        else library.path_of(job.recipe).absolute()
    )
    return replace(
        job, source=Path(job.source).absolute() if is_path else job.source, out=job.out.absolute(), recipe=recipe
    )
