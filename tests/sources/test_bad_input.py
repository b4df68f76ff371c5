"""Bad input gets exit 2 and one message that names the file and the cause, and leaves nothing behind."""

import resource
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from d4conv import limits
from tests.tables import demo, flat, save, without

COMMANDS = ("convert", "inspect", "diff", "check")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>404</html>", "web page"),  # https://github.com/tinkoff-ai/CORL/issues/34
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"observations,actions\n1,2\n", "not HDF5"),
        (None, "no such file"),
    ],
)
def test_files_that_are_no_dataset(cli, command, content, cause):
    if content is not None:
        Path("data.hdf5").write_bytes(content)
    message = cli.refusal(command, "data.hdf5")
    assert message.startswith("error: data.hdf5: ")
    assert cause in message


@pytest.mark.parametrize("name", ["data.hdf5", "data.npz"])
def test_a_cut_download(cli, name):
    path = save(demo("hopper"), name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "damaged" in cli.refusal("convert", path)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (flat(5) | {"rewards": np.ones(4)}, "rewards has 4"),
        (flat(5, infos__goal=np.ones(3)), "infos/goal has 3"),
        (without(flat(5), "actions"), "no action column"),
        (without(flat(5), "rewards"), "rewards=none"),
        ({key: values[:0] for key, values in flat(5).items()}, "no rows"),
        (flat(5) | {"terminals": [0, 0, np.nan, 0, 1]}, "terminals is nan at row 2"),
        (flat(5) | {"rewards": np.ones((5, 2))}, "one number a row"),
        (flat(5, successors=np.ones((5, 2))), "differ in shape"),
        (without(flat(5), "obs") | {"obs": np.ones(5), "observation": np.ones(5)}, "recipes draft data.hdf5"),
    ],
)
def test_columns_that_make_no_dataset(cli, command, columns, cause):
    assert cause in cli.refusal(command, save(columns))


@pytest.mark.parametrize("shape", [(10**12, 4), (5, 10**12), (10**8, 10**4)])
def test_a_tiny_file_that_declares_terabytes_is_refused_in_little_memory(shape):
    with h5py.File("huge.hdf5", "w") as file:
        for key in ("observations", "actions", "rewards", "terminals"):
            file.create_dataset(key, shape if key == "observations" else shape[:1], "f4", chunks=True)
    done = subprocess.run(
        [sys.executable, "-m", "d4conv", "convert", "huge.hdf5"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29)),
    )
    assert (done.returncode, "the limit is" in done.stderr) == (2, True)


def test_too_many_columns(cli):
    extras = {f"extra{number}": np.ones(2) for number in range(limits.COLUMNS)}
    assert "the limit is 5,000" in cli.refusal("convert", save(flat(2) | extras, "data.npz"))


def test_nesting_that_is_too_deep(cli):
    assert "nesting" in cli.refusal("convert", save(flat(2) | {"a/" * 40 + "b": np.ones(2)}))


def test_a_string_that_is_too_long(cli):
    words = np.array(["x" * (limits.STRING_CHARACTERS + 1), ""], object)
    assert "characters in one value of note" in cli.refusal("convert", save(flat(2, note=words)))
