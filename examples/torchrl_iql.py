"""Train IQL on a converted dataset with TorchRL: `python examples/torchrl_iql.py [SOURCE]`."""

import sys
import tempfile

import torch
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.data import ReplayBuffer, TensorStorage
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.objectives import IQLLoss, SoftUpdate

import d4conv


def train(folder, steps=200):
    """The actor's loss at each step."""
    data = TensorDict.load_memmap(folder)
    buffer = ReplayBuffer(storage=TensorStorage(data), batch_size=256)
    states, motors = data["observation"].shape[1], data["action"].shape[1]

    policy = torch.nn.Sequential(MLP(states, 2 * motors, num_cells=[64]), NormalParamExtractor())
    actor = ProbabilisticActor(
        TensorDictModule(policy, ["observation"], ["loc", "scale"]), ["loc", "scale"], distribution_class=TanhNormal
    )
    critic = ValueOperator(MLP(states + motors, 1, num_cells=[64]), ["observation", "action"])
    iql = IQLLoss(actor, critic, ValueOperator(MLP(states, 1, num_cells=[64]), ["observation"]))
    targets, optimiser = SoftUpdate(iql, tau=0.005), torch.optim.Adam(iql.parameters(), 3e-3)

    history = []
    for _ in range(steps):
        losses = iql(buffer.sample())
        optimiser.zero_grad()
        (losses["loss_actor"] + losses["loss_qvalue"] + losses["loss_value"]).backward()
        optimiser.step()
        targets.step()
        history.append(losses["loss_actor"].item())
    return history


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        source = sys.argv[1] if sys.argv[1:] else "demo:hopper"
        history = train(d4conv.convert(source, f"{scratch}/data", float32=True, clip_actions=0.999).out)
    print(f"The actor's loss went from {history[0]:.2f} to {history[-1]:.2f}")
