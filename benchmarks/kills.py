"""Stop conversions at random moments and look at what is left: `python -m benchmarks.kills [COUNT]`.

After each kill, OUT must be the old dataset or the new one, byte for byte, or absent if there was no old one. The
source must be unchanged, and the next run must clear what was left over.
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, product
from pathlib import Path

from benchmarks.measure import d4conv, once, python, remove, table
from benchmarks.speed import FORMATS
from d4conv import checksums, convert


def main(count):
    rng, outcomes = random.Random(0), Counter()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        source, out = Path(scratch, "source"), Path(scratch, "out-v0")
        once(python("-m", "benchmarks.inputs", "antmaze", 500_000, source))
        original, new, seconds = checksums.of_path(source), {}, {}
        commands = {to: d4conv("convert", source, "-o", out, "--to", to) for to in FORMATS}
        for to, command in commands.items():
            seconds[to], new[to] = once(command).seconds, checksums.of_path(out)
            remove(out)
        for _, (to, replacing) in zip(range(count), cycle(product(FORMATS, (True, False)))):
            old = checksums.of_path(convert("demo:hopper", out, to=rng.choice(FORMATS)).out) if replacing else None
            number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT])
            ended = True
            while ended:  # A run that ends before its kill does not count.
                run = subprocess.Popen(commands[to] + ["--overwrite"] * replacing, stdout=subprocess.DEVNULL)
                time.sleep(rng.uniform(0.25, 1.1) * seconds[to])
                if ended := run.poll() is not None:
                    convert("demo:hopper", out, to="memmap", overwrite=True) if replacing else remove(out)
                    old = checksums.of_path(out) if replacing else None
            run.send_signal(number)
            run.wait()
            found = checksums.of_path(out) if out.exists() else None
            outcome = "new" if found == new[to] else "DAMAGED OR LOST" if found != old else "old" if old else "absent"
            convert("demo:hopper", out, overwrite=True)
            if set(Path(scratch).iterdir()) != {source, out} or checksums.of_path(source) != original:
                outcome = "LEFT OVER OR SOURCE CHANGED"
            outcomes[number.name, outcome] += 1
            remove(out)
    table(
        f"{count} kills", ["signal", "OUT afterwards", "runs"], ([*key, runs] for key, runs in sorted(outcomes.items()))
    )
    sys.exit(any(outcome.isupper() for _, outcome in outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
