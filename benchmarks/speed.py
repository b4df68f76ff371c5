"""Speed and memory, side by side with the peers: `python -m benchmarks.speed [SUITE...]`."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.measure import d4conv, once, python, remove, side_by_side, table, times

FAMILIES = ("antmaze", "halfcheetah", "hopper-random", "maze2d")
FORMATS = ("tensordict", "memmap", "minari", "d4rl")
READERS = {
    "sb3": ("sb3_load", "load_from_pkl"),
    "torchrl": ("tensordict_load", "TensorDict.load_memmap"),
    "minari-hdf5": ("minari_load", "iterate_episodes"),
    "minari-arrow": ("minari_load", "iterate_episodes"),
    "minari-parquet": ("minari_load", "iterate_episodes"),
    "robomimic": ("robomimic_load", "SequenceDataset"),
    "d3rlpy": ("d3rlpy_load", "load_v1"),
    "ogbench": ("ogbench_load", "load_dataset"),
    "dsrl": ("h5py_arrays", "bare h5py"),
    "neorl2": ("numpy_arrays", "bare np.load"),
    "starts": ("stable_baselines_load", "ExpertDataset"),
}


def peer(name, *arguments):
    return python("-m", "benchmarks.peers", name, *arguments)


def call(name, source):
    return python("-c", f"import d4conv, sys; d4conv.{name}(sys.argv[1])", source)


class Suites:
    def __init__(self, folder, files, rounds):
        self.folder, self.files, self.rounds, self.out = folder, files, rounds, folder / "out-v0"

    def source(self, kind, rows=1_000_000):
        if self.files and rows == 1_000_000 and kind in FAMILIES:
            return min(self.files.glob(f"{kind.replace('-', '[-_]')}*.hdf5"))
        path = self.folder / f"{kind}-{rows}"
        if not path.exists():
            once(python("-m", "benchmarks.inputs", kind, rows, path))
        return path

    def race(self, *commands, rounds=None):
        return side_by_side(commands, self.out, rounds or self.rounds)

    def converting(self, source, to="tensordict"):
        return d4conv("convert", source, "-o", self.out, "--to", to)

    def converting_in_python(self, source, to="tensordict"):
        return python("-c", f"import d4conv, sys; d4conv.convert(*sys.argv[1:], to={to!r})", source, self.out)

    def floor(self, source, to="tensordict"):
        return python("-m", "benchmarks.floor", source, self.out, to)

    def convert(self):
        ratios = []

        def rows():
            for kind in FAMILIES:
                source = self.source(kind)
                commands = self.converting(source), peer("torchrl_convert", source, self.out), self.floor(source)
                others = self.converting(source, "memmap"), self.converting_in_python(source)
                ours, theirs, floor, *rest = self.race(*commands, *others)
                ratios.append(theirs.seconds / ours.seconds)
                yield (
                    kind,
                    ours,
                    theirs,
                    times(theirs, ours),
                    floor,
                    times(ours, floor),
                    *(f"{cost.seconds:.2f} s" for cost in rest),
                )

        header = ["1M rows", "convert", "TorchRL", "speed-up", "floor", "over the floor", "`--to memmap`"]
        header.append("`d4conv.convert`")
        table("Converting to TensorDict", header, rows())
        print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(ratios):.2f}x")

    def analysis(self):
        def rows():
            for kind in FAMILIES:
                source = self.source(kind)
                commands = d4conv("inspect", source), d4conv("diff", source), call("qlearning_dataset", source)
                theirs, *ours = self.race(peer("d4rl_qlearning", source), *commands)
                yield kind, theirs, *(f"{cost} ({times(theirs, cost)})" for cost in ours)

        table("Against D4RL's loader", ["1M rows", "D4RL", "inspect", "diff", "`qlearning_dataset`"], rows())

    def minari(self):
        def rows():
            for kind, rounds in (("halfcheetah", None), ("antmaze", None), ("hopper-random", 1)):
                source = self.source(kind)
                commands = self.converting(source, "minari"), peer("minari_convert", source, self.out)
                ours, theirs, called = self.race(*commands, self.converting_in_python(source, "minari"), rounds=rounds)
                yield kind, ours, theirs, times(theirs, ours), f"{called.seconds:.2f} s ({times(theirs, called)})"

        table("Converting to Minari", ["1M rows", "convert", "h5py and Minari", "speed-up", "`d4conv.convert`"], rows())

    def calls(self):
        folders = [self.folder / to for to in ("tensordict", "memmap", "d4rl")]
        for folder in folders:
            remove(folder)
            once(d4conv("convert", self.source("halfcheetah"), "-o", folder, "--to", folder.name))
        done = subprocess.run(python("-m", "benchmarks.calls", *folders), capture_output=True, check=True)
        found = json.loads(done.stdout.splitlines()[-1])

        def cell(who, name):
            theirs, seconds = found.get(f"TorchRL {name}"), found.get(f"{who} {name}")
            return (
                ""
                if seconds is None
                else f"{seconds * 1e3:,.3g} ms" + (f" ({theirs / seconds:.1f}x)" if theirs else "")
            )

        names = [name.removeprefix("memmap ") for name in found if name.startswith("memmap ")]
        columns = [*(folder.name for folder in folders), "TorchRL", "TorchRL, trimmed"]
        rows = ([f"`{name}`", *(cell(who, name) for who in columns)] for name in names)
        table("Python calls", ["halfcheetah, 1M rows", *columns], rows)

    def readers(self):
        def rows():
            for kind, (name, label) in READERS.items():
                source = self.source(kind)
                ours, theirs, streamed = self.race(call("load", source), peer(name, source), self.converting(source))
                yield kind, ours, f"{label}: {theirs}", times(theirs, ours), streamed

        table("Reading other formats", ["1M rows", "`d4conv.load`", "its own loader", "speed-up", "convert"], rows())

    def scale(self):
        def rows():
            for kind, small in (("antmaze", 1_000_000), ("hopper-random", 1_000_000), ("images", 10_000)):
                first, second = self.race(*(self.converting(self.source(kind, rows)) for rows in (small, 10 * small)))
                yield kind, f"{small:,}", first, second, times(second, first)

        table("Ten times the rows", ["input", "rows", "convert", "with 10x the rows", "time"], rows())

    def matrix(self):
        shapes = [(kind, rows) for kind in ("halfcheetah", "hopper-random") for rows in (5_000, 1_000_000, 10_000_000)]
        shapes += [("strings", 5_000), ("strings", 1_000_000), ("images", 5_000), ("images", 100_000)]

        def conversions():
            for kind, rows in shapes:
                source, cells = self.source(kind, rows), []
                for to in FORMATS:
                    ours, floor = self.race(
                        self.converting(source, to), self.floor(source, to), rounds=self.rounds if rows < 10**5 else 1
                    )
                    cells.append(f"{ours} ({floor.seconds:.2f} s)")
                yield kind, f"{rows:,}", *cells

        def commands():
            for kind, rows in shapes:
                source = self.source(kind, rows)
                runs = [d4conv(name, source) for name in ("inspect", "diff", "check")]
                runs += [d4conv("inspect", source, "--html", self.folder / "page.html"), call("load", source)]
                yield kind, f"{rows:,}", *self.race(*runs, rounds=self.rounds if rows < 10**5 else 1)

        table("Every format, with its floor in brackets", ["input", "rows", *FORMATS], conversions())
        table("Every command", ["input", "rows", "inspect", "diff", "check", "inspect --html", "`load`"], commands())

    def outputs(self):
        def rows():
            for to in FORMATS:
                source = self.folder / "source-v0"
                once(d4conv("convert", self.source("antmaze"), "-o", source, "--to", to))
                runs = [
                    self.converting(source, "memmap"),
                    *(d4conv(name, source) for name in ("inspect", "diff", "check")),
                ]
                yield to, *self.race(*runs, call("load", source), rounds=1)
                remove(source)

        table("Outputs as sources", ["antmaze, 1M rows", "to memmap", "inspect", "diff", "check", "`load`"], rows())

    def startup(self):
        commands = {name: d4conv(*name.split()) for name in ("--help", "datasets", "recipes list")}
        typer, *ours = self.race(python("-c", "import typer"), *commands.values(), rounds=5 * self.rounds)
        rows = ([f"`d4conv {name}`", cost, times(cost, typer)] for name, cost in zip(commands, ours, strict=True))
        table("Starting", ["command", "cost", "over `import typer`"], rows)


def main():
    names = ("convert", "analysis", "minari", "calls", "readers", "scale", "matrix", "outputs", "startup")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--folder", type=Path, help="keep the inputs here between runs; it needs about 25 GB")
    parser.add_argument("--files", type=Path, help=f"a folder with your own files, named after {', '.join(FAMILIES)}")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"no such suite: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        folder = (arguments.folder or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.suites or names:
            getattr(Suites(folder, arguments.files, arguments.rounds), name)()


if __name__ == "__main__":
    main()
