"""The threads that read ahead: how many there are, and where they run."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from d4conv.errors import D4convError

_worker = threading.local()


def _cores() -> set[int]:
    """Those that this thread may use; none if the system does not say."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()


def thread_count() -> int:
    """`D4CONV_THREADS`, or the cores that this process may use."""
    setting = os.environ.get("D4CONV_THREADS", "").strip()
    if not setting:
        return min(16, len(_cores()) or os.cpu_count() or 1)
    if not setting.isdecimal() or int(setting) < 1:
        raise D4convError(f"D4CONV_THREADS is {setting!r}. Set it to a whole number from 1 up.")
    return int(setting)


def reading_pool(threads: int) -> ThreadPoolExecutor:
    """If there is a thread for each core, each gets one of its own, for `on_own_core`."""
    cores = _cores()
    if len(cores) != threads:
        return ThreadPoolExecutor(threads)
    return ThreadPoolExecutor(threads, initializer=lambda: setattr(_worker, "core", cores.pop()))


@contextmanager
def on_own_core() -> Iterator[None]:
    """Threads that keep passing each other the interpreter's lock are moved to one core by Linux, while others idle.

    Start no thread inside: it would stay on this core for good.
    """
    if not hasattr(_worker, "core"):
        yield
        return
    before = _cores()
    _run_on({_worker.core})
    try:
        yield
    finally:
        _run_on(before)


def _run_on(cores: set[int]) -> None:
    with suppress(OSError):  # A sandbox may refuse, or the core may have been taken away.
        os.sched_setaffinity(0, cores)
