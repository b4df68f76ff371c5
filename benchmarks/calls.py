"""Python calls on a dataset that is already open, beside TorchRL's: `python -m benchmarks.calls FOLDER...`.

The first folder is a tensordict output. TorchRL samples it as it is, and trimmed to the fields that d4conv returns.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from tensordict import TensorDict
from torch.utils.data import DataLoader
from torchrl.data import ReplayBuffer, SliceSampler, TensorStorage

import d4conv


def side_by_side(calls, seconds=0.1, rounds=7):
    """The median time of each call, in rounds that take turns."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            count, start = 0, time.perf_counter()
            while not count or time.perf_counter() - start < seconds:
                call()
                count += 1
            times[name].append((time.perf_counter() - start) / count)
    return {name: statistics.median(found) for name, found in times.items()}


def main(folders):
    fields = ["observation", "action", *(("next", key) for key in ("observation", "reward", "terminated", "truncated"))]
    stored, rng = TensorDict.load_memmap(folders[0]), np.random.default_rng(0)
    calls = {}
    for name, kept in (("TorchRL", stored), ("TorchRL, trimmed", stored.select(*fields, "episode"))):
        samplers = {"sample": None, "sample_slices": SliceSampler(slice_len=8, traj_key="episode", cache_values=True)}
        for call, sampler in samplers.items():
            calls[f"{name} {call}"] = ReplayBuffer(storage=TensorStorage(kept), sampler=sampler, batch_size=256).sample
    for folder in folders:
        data = d4conv.load(folder)
        data.transitions()  # So that no side pays for the first read from disk.
        loader = DataLoader(data.torch_dataset(), None, sampler=[rng.integers(len(data), size=256).tolist()])
        ours = {
            "sample": lambda data=data: data.sample(256, rng, torch=True),
            "sample_slices": lambda data=data: data.sample_slices(32, 8, rng, torch=True),
            "DataLoader batch": lambda loader=loader: next(iter(loader)),
            "episodes[i].observations": lambda data=data: data.episodes[len(data.episodes) // 2].observations,
            "transitions": data.transitions,
            "transitions(n_step=3)": lambda data=data: data.transitions(3),
            "returns_to_go": data.returns_to_go,
            "to_tensordict": data.to_tensordict,
        }
        calls |= {f"{Path(folder).name} {name}": call for name, call in ours.items()}
    print(json.dumps(side_by_side(calls, rounds=5)))


if __name__ == "__main__":
    main(sys.argv[1:])
