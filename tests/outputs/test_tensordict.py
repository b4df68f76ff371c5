"""The default output, as tensordict and TorchRL see it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.data import ReplayBuffer, SliceSampler, TensorStorage
from torchrl.data.datasets import D4RLExperienceReplay
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.objectives import IQLLoss, SoftUpdate

import d4conv
from tests.tables import contents, flat, save

pytestmark = pytest.mark.filterwarnings("ignore")
WORDS = np.array(["a", "", "é🙂", "a", "z"])
SMALL = flat([0, 1, 10, 11, 12], terminals=[1], infos__word=WORDS)


def test_the_layout_is_a_collectors():
    d4conv.convert(save(SMALL), "out")
    found = {"/".join(np.atleast_1d(key)): value for key, value in TensorDict.load_memmap("out").items(True, True)}
    no, yes = [False], [True]
    assert {key: value.tolist() for key, value in found.items()} == {
        "observation": [[0], [1], [10], [11]],
        "next/observation": [[1], [1], [11], [12]],
        "action": [[-1], [-0.5], [0], [0.5]],
        "next/reward": [[1], [2], [3], [4]],
        "next/terminated": [no, yes, no, no],
        "next/truncated": [no, no, no, yes],
        "next/done": [no, yes, no, yes],
        "next/known": [yes, no, yes, yes],
        **{flag: [no] * 4 for flag in ("done", "terminated", "truncated")},
        "episode": [0, 0, 1, 1],
        "source_row": [0, 1, 2, 3],
        "info/word": [0, 1, 2, 0],
    }
    assert (found["next/done"].dtype, found["episode"].dtype) == (torch.bool, torch.int64)
    assert json.loads(Path("out/d4conv.json").read_text())["vocabularies"] == {"info/word": ["a", "", "é🙂", "z"]}
    assert np.load("out/_d4conv/set_aside/action.npy").tolist() == [[1]]


@pytest.mark.parametrize("strings", ["codes", "native"])
def test_padded(strings):
    source = save(flat([0, 10, 11, 12, 13], terminals=[0], infos__word=WORDS))
    d4conv.convert(source, "out", padded=True, strings=strings)
    found = TensorDict.load_memmap("out")
    assert found["mask"].tolist() == [[True, False, False], [True, True, True]]
    assert found["next", "observation"][..., 0].tolist() == [[0, 0, 0], [11, 12, 13]]
    assert found[1, 1]["info", "word"] == ("é🙂" if strings == "native" else 2)
    assert contents(d4conv.load("out")) == contents(d4conv.load(source))


def test_to_tensordict_equals_the_folder():
    d4conv.convert("demo:antmaze", "out")
    assert (d4conv.load("demo:antmaze").to_tensordict() == TensorDict.load_memmap("out")).all()
    assert d4conv.load(save(SMALL)).to_tensordict()["info", "word"] == WORDS[:4].tolist()


def test_awkward_names_are_renamed_and_recorded():
    names = ["shape", "device", "_type", "episode", "done", "next/reward", "a b", "a_b", "../../up", "A_B", "meta.json"]
    source = save(flat(2, [1], **{name: np.full(2, 10.0 + number) for number, name in enumerate(names)}), "data.npz")
    d4conv.convert(source, "out")
    renamed, found = json.loads(Path("out/d4conv.json").read_text())["renamed"], TensorDict.load_memmap("out")
    assert [found[tuple(renamed.get(name, name).split("/"))][0] for name in names] == list(range(10, 21))
    assert sorted(path.name for path in Path().iterdir()) == ["data.npz", "out"]


def test_data_files_are_read_only():
    d4conv.convert("demo:hopper", "out")
    assert {path.stat().st_mode & 0o222 for path in Path("out").rglob("*.memmap")} == {0}


def test_slices_stay_inside_episodes():
    d4conv.convert("demo:antmaze", "root/antmaze")
    buffer = D4RLExperienceReplay("antmaze", 4000, root="root", download=False, sampler=SliceSampler(slice_len=200))
    slices = buffer.sample().reshape(-1, 200)
    assert (slices["source_row"].diff() == 1).all()
    assert (slices["next", "observation"][:, :-1] == slices["observation"][:, 1:]).all()


def test_ids_and_done_flags_agree():
    # https://github.com/pytorch/rl/issues/2659
    d4conv.convert(
        save(flat(150, successors=np.arange(1, 151), traj_ids=np.arange(150) // 50)), "out", auto_reset="none"
    )
    stored = TensorStorage(TensorDict.load_memmap("out"))
    for how in ({"traj_key": "episode"}, {"end_key": ("next", "done")}):
        buffer = ReplayBuffer(storage=stored, sampler=SliceSampler(slice_len=50, **how), batch_size=2000)
        assert set(buffer.sample()["source_row"][::50].tolist()) == {0, 50, 100}


def test_one_step_of_iql_has_finite_gradients():
    d4conv.convert("demo:antmaze", "out")
    policy = torch.nn.Sequential(MLP(29, 16, num_cells=[16]), NormalParamExtractor())
    actor = ProbabilisticActor(
        TensorDictModule(policy, ["observation"], ["loc", "scale"]), ["loc", "scale"], distribution_class=TanhNormal
    )
    critic = ValueOperator(MLP(37, 1, num_cells=[16]), ["observation", "action"])
    loss = IQLLoss(actor, critic, ValueOperator(MLP(29, 1, num_cells=[16]), ["observation"]))
    SoftUpdate(loss, tau=0.01)
    losses = loss(TensorDict.load_memmap("out").clone())
    sum(losses[key] for key in ("loss_actor", "loss_qvalue", "loss_value")).backward()
    gradients = torch.cat([weight.grad.ravel() for weight in loss.parameters() if weight.grad is not None])
    assert gradients.isfinite().all()
    assert gradients.any()


def test_converting_never_imports_torch():
    script = (
        "import d4conv, sys; d4conv.convert('demo:maze2d'); print({'torch', 'minari', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
