"""The scripts in examples/, run as a user would run them."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import d4conv

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def example(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_the_iql_loader(example):
    dataset = example("iql_loader.py")["dataset"]
    assert np.flatnonzero(dataset["dones_float"]).tolist() == list(range(999, 8000, 1000))
    assert (dataset["rewards"] == -dataset["masks"]).all()
    assert np.abs(dataset["actions"]).max() < 1
    assert {values.dtype.name for values in dataset.values()} == {"float32"}


@pytest.mark.filterwarnings("ignore")
def test_iql_learns_through_torchrl(example):
    history = example("torchrl_iql.py")["history"]
    assert np.mean(history[-20:]) < np.mean(history[:20]) - 1


def test_values_are_learnt_through_the_numpy_sampler(example):
    assert example("numpy_learner.py")["explained"] > 0.6


def test_the_sequence_batch(example):
    batch = example("sequence_batch.py")["batch"]
    inside = batch["mask"][:, 1:]
    assert batch["observations"].shape == (64, 20, 11)
    assert (batch["timesteps"].diff()[inside] == 1).all()
    assert np.allclose(batch["returns_to_go"].diff()[inside], -batch["rewards"][:, :-1][inside], atol=1e-3)


def test_numpy_alone_reads_a_memmap(example):
    d4conv.convert("demo:hopper", "out", to="memmap")
    batch, whole = example("numpy_only.py", "out")["batch"], d4conv.load("demo:hopper").transitions()
    for name in ("observations", "actions", "next_observations", "terminations"):
        assert (batch[name] == whole[name][batch["source_rows"]]).all()
