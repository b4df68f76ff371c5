"""OUT is the old dataset or the new one, whole, and nothing else is touched."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import d4conv
from d4conv.outputs import publish
from tests.tables import FORMATS, demo, files_of, flat, save


def listing():
    return sorted(path.name for path in Path().iterdir())


def command(*arguments):
    return [sys.executable, "-m", "d4conv", "convert", *arguments]


@pytest.mark.parametrize("old", FORMATS)
@pytest.mark.parametrize("new", ["tensordict", "d4rl"])
@pytest.mark.parametrize("can_exchange", [True, False])
def test_only_overwrite_replaces_an_output(cli, monkeypatch, old, new, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(publish, "_exchange", lambda first, second: False)
    d4conv.convert("demo:hopper", "out-v0", to=old)
    assert "--overwrite" in cli.refusal("convert", "demo:maze2d", "-o", "out-v0", "--to", new)
    d4conv.convert("demo:maze2d", "out-v0", to=new, overwrite=True)
    assert (d4conv.load("out-v0").recipe, listing()) == ("maze2d", ["out-v0"])


@pytest.mark.parametrize("mine", ["out", "out/notes.txt", "output/next/notes.txt"])
def test_overwrite_never_deletes_what_d4conv_did_not_write(cli, mine):
    d4conv.convert("demo:hopper", "output")
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("a week of work")
    cli.refusal("convert", "demo:hopper", "-o", mine.split("/")[0], "--overwrite")
    assert Path(mine).read_text() == "a week of work"


@pytest.mark.parametrize("out", ["folder/data.hdf5", "folder", "link", "hard.hdf5"])
def test_a_source_is_never_changed(cli, out):
    Path("folder").mkdir()
    d4conv.convert("demo:hopper", "folder/data.hdf5", to="d4rl")
    Path("link").symlink_to("folder/data.hdf5")
    Path("hard.hdf5").hardlink_to("folder/data.hdf5")
    before = files_of(".")
    assert "never changed" in cli.refusal("convert", "folder/data.hdf5", "-o", out, "--to", "d4rl", "--overwrite")
    assert files_of(".") == before


def test_awkward_paths_and_a_link_as_out(cli):
    Path("mes données [2]").mkdir()
    source = save(flat(3), "mes données [2]/run [a].hdf5")
    source.parent.chmod(0o555)
    d4conv.convert(source, "real/déjà [1]")
    Path("link").symlink_to("real/déjà [1]")
    cli.json("convert", source, "-o", "link", "--overwrite", "--to", "memmap")
    assert Path("link").is_symlink()
    assert Path("real/déjà [1]/offsets.npy").exists()


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a second file system")
def test_out_on_another_file_system(tmp_path):
    out = Path("/dev/shm", f"d4conv-test-{os.getpid()}")
    try:
        assert len(d4conv.load(d4conv.convert(save(flat(3)), out).out)) == 2
    finally:
        shutil.rmtree(out)


def test_free_space_is_checked_first(cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: type("Usage", (), {"free": 1000}))
    assert "MB of space" in cli.refusal("convert", "demo:hopper", "-o", "new/folder/out")


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("room", [100, 20_000, 900_000])
def test_a_disk_that_fills_up_leaves_the_old_output(to, room):
    d4conv.convert("demo:maze2d", "out-v0", to=to)
    before = files_of(".")
    done = subprocess.run(
        command("demo:antmaze", "-o", "out-v0", "--to", to, "--overwrite"),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, done.stderr.count("\n"), "could not be written" in done.stderr) == (2, 1, True), (
        done.stderr
    )
    assert (files_of("."), listing()) == (before, ["out-v0"])


@pytest.mark.parametrize("to", FORMATS)
def test_a_disk_that_fills_after_the_values_are_written_gives_one_message(cli, monkeypatch, to):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "could not be written" in cli.refusal("convert", "demo:antmaze", "-o", "out-v0", "--to", to)


STOPPING = """
import os, sys
from d4conv.cli import main
from d4conv.outputs import publish, sidecar
moments = dict(writing=(sidecar.SidecarWriter, "add"), before=(publish, "_exchange"), after=(publish, "flush"))
setattr(*moments[{0!r}], lambda *arguments: os.kill(os.getpid(), {1}))
main()
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("moment", "recipe"), [("writing", "maze2d"), ("before", "maze2d"), ("after", "antmaze")])
def test_a_stopped_run_leaves_a_whole_output_and_the_next_clears_up(cli, number, moment, recipe):
    d4conv.convert("demo:maze2d", "out")
    arguments = ["-c", STOPPING.format(moment, int(number)), "convert", "demo:antmaze", "-o", "out", "--overwrite"]
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert (done.returncode != 0, "Traceback" in done.stderr) == (True, False)
    assert cli.json("check", "out")["recipe"] == recipe
    assert len(listing()) == 1 + (number == signal.SIGKILL)
    d4conv.convert("demo:hopper", "out", overwrite=True)
    assert listing() == ["out"]


@pytest.mark.parametrize(("flags", "codes"), [([], [0, 2, 2]), (["--overwrite"], [0, 0, 0])])
def test_runs_that_race_take_turns(cli, flags, codes):
    source = save(demo("antmaze"), compression="gzip")
    runs = [subprocess.Popen(command(source, "-o", "out", "--set", f"split={n}", *flags)) for n in (10, 20, 30)]
    assert sorted(run.wait() for run in runs) == codes
    assert (cli.json("check", "out")["errors"], listing()) == (0, ["data.hdf5", "out"])


def test_a_loop_of_links_as_out(cli):
    Path("loop").symlink_to("loop")
    assert "symbolic links" in cli.refusal("convert", "demo:hopper", "-o", "loop")


def test_an_output_that_could_not_be_removed_is_not_replaced(cli, monkeypatch):
    d4conv.convert("demo:hopper", "out")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "next")  # Root may write anywhere.
    assert "out/next is read-only" in cli.refusal("convert", "demo:maze2d", "-o", "out", "--overwrite")
