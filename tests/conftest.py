import json
import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from d4conv.cli import run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_world(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder, with a cache and a Minari store of its own, and no host to download from."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("D4RL_DATASET_DIR", str(home / "d4rl"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(home / "minari"))
    monkeypatch.setenv("D4CONV_BASE_URL", "unset://")
    monkeypatch.setenv("D4CONV_MIRROR_URL", "")
    monkeypatch.setenv("D4CONV_THREADS", os.environ.get("D4CONV_THREADS", ""))
    monkeypatch.setenv("D4RL_SUPPRESS_IMPORT_ERROR", "1")


class Result(NamedTuple):
    code: int
    out: str
    err: str


class Cli:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        self._capsys.readouterr()
        return Result(run(list(map(str, arguments))) or 0, *self._capsys.readouterr())

    def json(self, *arguments, code=0):
        result = self(*arguments, "--json")
        assert result.code == code, result
        return json.loads(result.out)

    def refusal(self, *arguments):
        """The one message of a command that exits 2 and leaves the folder as it was."""
        before = sorted(os.listdir())  # noqa: PTH208
        result = self(*arguments)
        assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result
        assert sorted(os.listdir()) == before  # noqa: PTH208
        return result.err


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture
def real_qlearning():
    """D4RL's own function, on a dict of arrays."""
    d4rl = pytest.importorskip("d4rl", reason="needs `pip install --no-deps -r tests/d4rl.txt`")

    def call(columns, limit=10**9, terminate_on_end=False):
        env = type("Env", (), {"_max_episode_steps": limit})
        return d4rl.qlearning_dataset(env, columns, terminate_on_end=terminate_on_end)

    return call
