import os
import pty
import subprocess
import sys

import numpy as np
import pytest

from tests.tables import flat, save

D4CONV = [sys.executable, "-m", "d4conv"]


def on_a_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    environment = (
        {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | {"TERM": "xterm"} | environment
    )
    child = subprocess.Popen([*D4CONV, *arguments], stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    seen = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        try:
            while part := terminal.read(4096):
                seen += part
        except OSError:  # How Linux says that the other side has closed.
            pass
    assert child.wait() == 0
    return seen.decode()


def test_convert_shows_progress_and_says_what_it_did_and_how_to_load_it():
    seen = on_a_terminal("convert", "demo:maze2d", COLUMNS="200")
    assert "Converting" in seen
    assert "goal switches joined" in seen
    assert "TensorDict.load_memmap('demo-maze2d-tensordict')" in seen


@pytest.mark.parametrize("command", ["inspect", "diff", "check"])
def test_a_narrow_terminal_without_colour(command):
    seen = on_a_terminal(command, "demo:antmaze", COLUMNS="40", NO_COLOR="1")
    assert "\x1b" not in seen
    assert max(map(len, seen.splitlines())) <= 40


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*D4CONV, "datasets"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_ascii_terminal():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"\\xe9t\\xe9" in subprocess.check_output([*D4CONV, "inspect", save(flat(3), "été.hdf5")], env=environment)


@pytest.mark.parametrize("command", [["convert"], ["inspect"], ["recipes", "draft"]])
def test_text_from_the_data_cannot_drive_the_terminal(cli, command):
    result = cli(*command, save(flat(3, **{"[red]\x1b]0;x\x07": np.ones(3)}), "[red]\x1b]0;x\x07.hdf5"))
    assert "[red]\\x1b]0;x\\x07" in result.out
    assert result.out.replace("\n", "").isprintable()


def test_help_imports_nothing_heavy():
    script = (
        "import sys, d4conv.cli; d4conv.cli.run(['convert', '--help']); print({'numpy', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_the_shell_completes_ids():
    asking = {"_D4CONV_COMPLETE": "complete_bash", "COMP_WORDS": "d4conv inspect kitchen-m", "COMP_CWORD": "2"}
    assert subprocess.check_output(D4CONV, env=os.environ | asking, text=True).split() == ["kitchen-mixed-v0"]


def test_bad_usage_exits_2(cli):
    assert cli("convert", "demo:hopper", "--to", "csv").code == 2
    assert "KEY=VALUE" in cli.refusal("convert", "demo:hopper", "--set", "split")
    assert "tensordict only" in cli.refusal("convert", "demo:hopper", "--to", "memmap", "--padded")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")  # noqa: PTH110
def test_a_result_that_cannot_be_printed():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([*D4CONV, "datasets"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: the result could not be printed: No space left on device.\n")
