"""Timing whole processes. This module stays small, since a child's peak memory starts from its parent's."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def python(*arguments):
    return [sys.executable, *map(str, arguments)]


def d4conv(*arguments):
    return python("-m", "d4conv", *arguments)


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def once(command):
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, status
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{errors.read().decode()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def side_by_side(commands, out, rounds):
    """Each command's median time and highest memory. They take turns, from no `out` and a clean disk."""
    costs = [[] for _ in commands]
    for _ in range(rounds):
        for command, found in zip(commands, costs, strict=True):
            remove(out)
            os.sync()
            found.append(once(command))
    remove(out)
    return [Cost(statistics.median(c.seconds for c in found), max(c.mebibytes for c in found)) for found in costs]


def times(slower, faster):
    return f"{slower.seconds / faster.seconds:.2f}x"


def table(title, header, rows):
    """As Markdown, a row at a time."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
