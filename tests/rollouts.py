"""Gymnasium environments that log their true steps."""

import gymnasium as gym
import numpy as np


class Logged(gym.Wrapper):
    """Adds (observation, successor, terminated, truncated, action) to `log` at each step."""

    def __init__(self, env, log):
        super().__init__(env)
        self.log = log

    def reset(self, **arguments):
        self.state, info = self.env.reset(**arguments)
        return self.state, info

    def step(self, action):
        step = self.env.step(action)
        self.log.append((np.ravel(self.state).tolist(), np.ravel(step[0]).tolist(), step[2], step[3], action))
        self.state = step[0]
        return step


def steps_of(data, stream):
    """One stream's transitions with a known successor, like the first three fields of a log."""
    batch = data.transitions(extras=["stream", "next/known"])
    rows = np.flatnonzero((batch["stream"] == stream) & batch["next/known"])
    sides = (batch[key][rows].reshape(len(rows), -1).tolist() for key in ("observations", "next_observations"))
    return list(zip(*sides, batch["terminations"][rows].tolist(), strict=True))
