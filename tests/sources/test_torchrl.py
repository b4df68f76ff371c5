"""Batches and buffers written by TorchRL itself."""

from pathlib import Path

import numpy as np
import pytest
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict, lazy_stack
from torchrl.collectors import Collector
from torchrl.collectors.utils import split_trajectories
from torchrl.data import LazyMemmapStorage, LazyTensorStorage, ReplayBuffer
from torchrl.envs import GymEnv, SerialEnv

import d4conv
from tests.tables import FORMATS, outline, paths

pytestmark = pytest.mark.filterwarnings("ignore")


def policy(step):
    logits = step["observation"][..., :2] * 3
    step["action"] = torch.nn.functional.one_hot(torch.randint(2, logits.shape[:-1]), 2)
    step["logits"], step["_secret"], step["memory", "hidden"] = logits, logits + 1, logits + 2
    return step


@pytest.fixture(scope="module")
def batch():
    """[3 envs, 80 steps] of CartPole."""
    torch.manual_seed(0)
    env = SerialEnv(3, lambda: GymEnv("CartPole-v1", max_episode_steps=20))
    env.set_seed(0)
    collector = Collector(env, policy, frames_per_batch=240, total_frames=240, trust_policy=True)
    collected = next(iter(collector)).clone()
    collected["_secret"] = collected["logits"] + 1  # The collector itself drops underscore keys.
    return collected


def assert_same_steps(data, batch):
    flat, found = batch.reshape(-1), data.transitions(extras=["episode", *data.columns])
    for key in ("observation", "next/observation", "logits", "_secret", "memory/hidden", "collector/traj_ids"):
        assert (found[key] == flat[tuple(key.split("/"))].numpy()).all(), key
    assert (found["terminations"] == flat["next", "terminated"][:, 0].numpy()).all()
    assert ((np.diff(found["episode"]) > 0) == (np.diff(flat["collector", "traj_ids"]) != 0)).all()


@pytest.mark.parametrize("to", FORMATS)
def test_each_worker_is_its_own_stream_and_the_policys_keys_survive(batch, to):
    batch.memmap("batch")
    data = d4conv.load(d4conv.convert("batch", "out-v0", to=to).out)
    assert_same_steps(data, batch)
    assert data.transitions(extras=["stream"])["stream"].tolist() == np.repeat([0, 1, 2], 80).tolist()


def test_flattening_by_hand_joins_two_workers_but_d4conv_does_not(batch):
    flat = batch.reshape(-1).exclude("collector")
    assert len(split_trajectories(flat.clone())) < len(batch["collector", "traj_ids"].unique())
    flat.memmap("flat")
    assert len(d4conv.load("flat").episodes) == len(batch["collector", "traj_ids"].unique())


def test_padded_trajectories(batch):
    split_trajectories(batch.clone(), prefix="collector").memmap("padded")
    data = d4conv.load("padded")
    assert sorted(data.lengths) == sorted(batch["collector", "traj_ids"].unique(return_counts=True)[1].tolist())


@pytest.mark.parametrize(("capacity", "kept"), [(300, 80), (150, 50)])
@pytest.mark.parametrize("storage", [LazyTensorStorage, LazyMemmapStorage])
def test_a_two_dimensional_dump_is_trimmed_and_unrolled(batch, storage, capacity, kept):
    buffer = ReplayBuffer(storage=storage(capacity, ndim=2))
    for part in batch.split(20, dim=1):
        buffer.extend(part)
    buffer.dumps("dump")
    assert_same_steps(d4conv.load("dump"), batch[:, -kept:])


@pytest.mark.parametrize(("capacity", "kept"), [(100, 80), (50, 50)])
def test_a_one_dimensional_dump_is_trimmed_and_unrolled(batch, capacity, kept):
    buffer = ReplayBuffer(storage=LazyTensorStorage(capacity))
    for part in batch[0].split(20):
        buffer.extend(part)
    buffer.dumps("dump")
    assert_same_steps(d4conv.load("dump"), batch[0, -kept:])


def test_workers_that_take_turns_in_a_flat_buffer_are_put_together_again(batch):
    buffer = ReplayBuffer(storage=LazyTensorStorage(300))
    for part in batch.split(16, dim=1):
        buffer.extend(part.reshape(-1))
    buffer.dumps("dump")
    assert sorted(d4conv.load("dump").lengths) == sorted(batch["collector", "traj_ids"].unique(return_counts=True)[1])


def steps(count, start=0, **extras):
    states = torch.arange(start, start + count + 1.0)[:, None]
    done = torch.arange(count)[:, None] == count - 1
    later = {"observation": states[1:], "reward": torch.ones(count, 1), "terminated": done, "done": done}
    later["truncated"] = torch.zeros_like(done)
    return TensorDict({"observation": states[:-1], "action": torch.zeros(count, 1), "next": later, **extras}, [count])


def test_a_key_of_some_episodes_gets_a_presence_mask():
    lazy_stack([steps(2), steps(3, 10, bonus=torch.ones(3))]).memmap("stack")
    found = d4conv.load("stack").transitions(extras=["bonus", "present/bonus"])
    assert (found["bonus"].tolist(), found["present/bonus"].tolist()) == ([0, 0, 1, 1, 1], [False] * 2 + [True] * 3)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("values", [["a", "", "żółć 🙂", "b"], [1, None, [2, "x"], {"k": 1.5}], [True, 1, 1.0, "1"]])
def test_each_row_keeps_its_own_non_tensor_value(to, values):
    steps(4, note=NonTensorStack(*map(NonTensorData, values))).memmap("batch")
    found = d4conv.load(d4conv.convert("batch", "out-v0", to=to).out).episodes[0]["note"].tolist()
    assert list(map(repr, found)) == list(map(repr, values))


def test_strings_survive_sampling_where_a_memmap_buffer_repeats_the_first():
    words = ["a", "b", "c", "d"]
    source = steps(4, note=NonTensorStack(*words))
    source.memmap("batch")
    d4conv.convert("batch", "out", strings="native")
    assert TensorDict.load_memmap("out")[torch.tensor([3, 1])]["note"] == ["d", "b"]
    theirs = ReplayBuffer(storage=LazyMemmapStorage(4))
    theirs.extend(source)
    if [theirs[row]["note"] for row in range(4)] == words:
        pytest.skip("this TorchRL has mended https://github.com/pytorch/rl/issues/4565")
    assert [theirs[row]["note"] for row in range(4)] == ["a"] * 4


def test_a_value_that_nothing_can_store_stops_the_run_and_is_named(cli):
    steps(2, odd=NonTensorStack(NonTensorData(Path("a")), NonTensorData(Path("b")))).memmap("batch")
    assert "odd" in cli.refusal("convert", "batch")
    assert paths(d4conv.load("batch", drop="odd")) == [[0, 1, 2]]


def test_odd_keys_and_bfloat16():
    steps(2, **{"a b/c": torch.tensor([1.5, -2], dtype=torch.bfloat16)}).memmap("batch")
    data = d4conv.load("batch")
    assert (outline(data), data.episodes[0][data.columns[-1]].tolist()) == ([(0, 2, "terminated")], [1.5, -2])


@pytest.mark.parametrize(
    ("damage", "cause"), [(Path.unlink, "is missing"), (lambda p: p.write_bytes(b"1"), "cut short")]
)
def test_a_missing_or_short_file(cli, damage, cause):
    steps(4, extra=torch.ones(4)).memmap("batch")
    damage(Path("batch/extra.memmap"))
    assert cause in cli.refusal("convert", "batch")


def test_a_link_out_of_the_folder_is_refused(cli):
    steps(4, extra=torch.ones(4)).memmap("batch")
    Path("batch/extra.memmap").rename("secret")
    Path("batch/extra.memmap").symlink_to("../secret")
    assert "links outside" in cli.refusal("convert", "batch")
