"""Run d4conv on spoilt sources, recipes and outputs: `python -m benchmarks.mutations [COUNT] [FIRST_SEED]`.

Each run is a process of its own, with a limit on time and memory. It must give a result that passes `check`'s tests of
an output, or exit 2 with one message and no output.
"""

import contextlib
import io
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from benchmarks.damage import spoil
from benchmarks.measure import once, python, table
from benchmarks.speed import FORMATS, READERS
from d4conv import convert
from d4conv.analysis.invariants import broken_invariants
from d4conv.cli import run
from d4conv.outputs.stored import find_output
from d4conv.recipe import library

SOURCES = ("antmaze", "maze2d", "hopper-random", "strings", *READERS)
RECIPES = {"antmaze": "antmaze", "maze2d": "maze2d", "gym-v0-hopper": "hopper-random", "generic": "strings"}
SECONDS, MEMORY_BYTES = 30, 1 << 31
RESULT, REFUSAL = 40, 41


def originals(folder):
    """For sources, recipes and outputs, the valid ones to start from."""
    once(python("-m", "benchmarks.inputs", *(part for kind in SOURCES for part in (kind, 2000, folder / kind))))
    outputs = [
        convert(folder / kind, folder / f"{kind}-{to}-v0", to=to).out
        for kind in ("maze2d", "strings")
        for to in FORMATS
    ]
    recipes = [library.paths()[name] for name in RECIPES]
    return {"source": [folder / kind for kind in SOURCES], "recipe": recipes, "output": outputs}


def exit_code(arguments):
    errors = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors):
        code = run(list(map(str, arguments))) or 0
    assert errors.getvalue().count("\n") == (code == 2), f"{arguments} said {errors.getvalue()}"
    return code


def trial(kind, original, folder, seed):
    """In a process of its own."""
    rng, work = random.Random(seed), folder / "trial"
    work.mkdir()
    spoilt = Path((shutil.copytree if original.is_dir() else shutil.copy)(original, work / original.name))
    spoil(spoilt, rng)
    given = [folder / RECIPES[original.stem], "--recipe", spoilt] if kind == "recipe" else [spoilt]
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.alarm(SECONDS)
    exit_code([*rng.choice([["inspect", "--episodes", "--row", "1"], ["inspect"], ["diff"], ["check"]]), *given])
    if exit_code(["convert", *given, "-o", work / "out-v0", "--to", rng.choice(FORMATS)]):
        assert list(work.iterdir()) == [spoilt], "a refusal left something behind"
        return REFUSAL
    stored = find_output(work / "out-v0")
    faults = [*stored.faults(thoroughly=True), *broken_invariants(stored)]
    assert not faults, faults
    return RESULT


def guarded(*arguments):
    try:
        os._exit(trial(*arguments))
    except Exception:
        traceback.print_exc(limit=-3)


def main(count=2000, first_seed=0):
    outcomes = Counter()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        folder = Path(scratch)
        valid = originals(folder)
        for command in ("inspect", "diff", "check"):  # So that each trial finds its modules loaded.
            exit_code([command, "demo:hopper"])
        for seed in range(first_seed, first_seed + count):
            kind = ("source", "source", "source", "recipe", "output")[seed % 5]
            original = random.Random(-seed).choice(valid[kind])
            process = multiprocessing.get_context("fork").Process(target=guarded, args=(kind, original, folder, seed))
            process.start()
            process.join()
            names = {RESULT: "valid result", REFUSAL: "clean refusal", 0: "FAULT", -signal.SIGALRM: "HANG"}
            outcome = names.get(process.exitcode, "CRASH")
            outcomes[kind, outcome] += 1
            if outcome.isupper():
                print(f"{outcome}: seed {seed}, {original.name}", file=sys.stderr)
            shutil.rmtree(folder / "trial")
    table(
        f"{count:,} mutations", ["spoilt", "outcome", "runs"], ([*key, runs] for key, runs in sorted(outcomes.items()))
    )
    sys.exit(any(outcome.isupper() for _, outcome in outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
