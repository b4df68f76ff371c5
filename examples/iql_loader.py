"""The data half of an IQL-style script, without D4RL or a simulator: `python examples/iql_loader.py [SOURCE]`.

It takes the place of `d4rl.qlearning_dataset(gym.make(name))` and of the loop that guesses where episodes end.
"""

import sys

import numpy as np

import d4conv


def load_dataset(source):
    # IQL clips actions to just inside the range of its tanh, and subtracts 1 from antmaze's rewards.
    shift = -1 if "antmaze" in source else 0
    steps = d4conv.load(source, float32=True, clip_actions=1 - 1e-5, reward_shift=shift).transitions(extras=["episode"])
    return {
        "observations": steps["observations"],
        "actions": steps["actions"],
        "rewards": steps["rewards"],
        "next_observations": steps["next_observations"],
        "masks": (~steps["terminations"]).astype(np.float32),
        "dones_float": (np.diff(steps["episode"], append=-1) != 0).astype(np.float32),
    }


if __name__ == "__main__":
    dataset = load_dataset(sys.argv[1] if sys.argv[1:] else "demo:antmaze")
    print(f"{len(dataset['rewards'])} transitions in {dataset['dones_float'].sum():.0f} episodes")
