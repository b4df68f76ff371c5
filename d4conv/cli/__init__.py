"""The command line: the only place that prints. Each command imports what it needs when it runs."""

import ctypes
import gc
import os
import signal
import sys


def main() -> None:
    _tune_process()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # Clean up as for Ctrl-C.
    code = run(sys.argv[1:])
    gc.freeze()  # Spares the collector a last walk over every module.
    sys.exit(code)


def _tune_process() -> None:
    """Settings that a program may make for itself, and a library must not."""
    # BLAS starts a busy thread for each core when NumPy is imported, and inflating needs those cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.0002)  # An inflating thread needs the interpreter for a moment between two chunks.
    # glibc hands each freed block back to the system and faults the next one in afresh, in a heap for each thread.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for setting, value in ((trim_threshold, 1 << 25), (mmap_threshold, 1 << 23), (arena_max, 1)):
            mallopt(setting, value)


def run(arguments: list[str]) -> int | str | None:
    """Carry out one command, and give its exit code."""
    from d4conv.cli.app import app
    from d4conv.cli.terminal import complain
    from d4conv.errors import D4convError, about

    try:
        with about(""):
            app(arguments, prog_name="d4conv")
    except D4convError as error:
        complain(error)
        return 2
    except SystemExit as stop:
        return stop.code
    return 0
