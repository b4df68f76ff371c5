"""Learn a value function by temporal differences, with NumPy alone: `python examples/numpy_learner.py [SOURCE]`."""

import sys

import numpy as np

import d4conv

GAMMA = 0.97


def train(data, rng, steps=1500, width=128):
    """A function from observations to values, which is linear in random Fourier features."""
    probe = data.sample(4096, rng)["observations"]
    mixing = rng.normal(size=(probe.shape[1], width)) / (probe.std(axis=0)[:, None] + 1e-6) / probe.shape[1] ** 0.5
    phases, weights = rng.uniform(0, 2 * np.pi, width), np.zeros(width)

    def features(observations):
        return np.cos(observations @ mixing + phases)

    for _ in range(steps):
        batch = data.sample(256, rng)
        now, later = features(batch["observations"]), features(batch["next_observations"])
        # Only a termination stops the bootstrap. A truncated step has its true successor.
        targets = batch["rewards"] + GAMMA * ~batch["terminations"] * (later @ weights)
        weights += 0.1 * (targets - now @ weights) @ now / len(now)
    return lambda observations: features(observations) @ weights


if __name__ == "__main__":
    data = d4conv.load(sys.argv[1] if sys.argv[1:] else "demo:maze2d")
    value = train(data, np.random.default_rng(0))
    truth = data.returns_to_go(GAMMA)
    explained = 1 - np.mean((value(data.transitions()["observations"]) - truth) ** 2) / truth.var()
    print(f"The learnt values explain {explained:.0%} of the variance of the discounted returns")
