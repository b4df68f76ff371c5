"""Small synthetic datasets with the layouts and flag faults of D4RL's. No simulator is behind them."""

from itertools import pairwise

import numpy as np

from d4conv.columns.base import Array, ArrayColumn
from d4conv.errors import D4convError
from d4conv.sources.table import Table

Arrays = dict[str, Array]


def _maze2d(rng: np.random.Generator, rows: int = 6000) -> Arrays:
    """A point steered round a U. At each goal it gets another, and the recorder repeats its last observation."""
    cells = [1 + 1j, 1 + 2j, 1 + 3j, 2 + 3j, 3 + 3j, 3 + 2j, 3 + 1j]
    position, velocity, heading, goal = cells[0], 0j, 0, 4
    log, switches = [], []
    for push in rng.normal(0, 0.6, (rows, 2)).view(complex).ravel().tolist():
        pull = 8 * (cells[heading] - position) - 1.2 * velocity + push
        action = complex(min(1, max(-1, pull.real)), min(1, max(-1, pull.imag)))
        log.append((position, velocity, action, cells[goal]))
        near = abs(cells[heading] - position) < 0.25
        switches.append(near and heading == goal)
        if switches[-1]:
            goal = (goal + int(rng.integers(1, 7))) % 7
        elif near:
            heading += 1 if goal > heading else -1
        velocity = 0.95 * velocity + 0.24 * action
        position += 0.01 * velocity
    table = np.array(log, np.complex64).view(np.float32)
    observations = table[:, :4].copy()
    for row in np.flatnonzero(switches[:-1]):
        observations[row + 1] = observations[row]
    return {
        "observations": observations,
        "actions": table[:, 4:6],
        "rewards": (np.hypot(*(observations[:, :2] - 1).T) <= 0.5).astype(np.float32),
        "terminals": np.zeros(rows, bool),
        "timeouts": np.array(switches),
        "infos/goal": table[:, 6:],
        "infos/qpos": table[:, :2],
        "infos/qvel": table[:, 2:4],
    }


def _antmaze(rng: np.random.Generator, episodes: int = 8, steps: int = 1001) -> Arrays:
    """Walks along a winding corridor. Terminals mark the goal, and timeouts fall every 999 rows, as in v0."""
    corners = np.array([0, 8, 8 + 8j, 0 + 8j, 0 + 16j, 16 + 16j, 16 + 4j, 20 + 4j])
    along = np.cumsum([0, *(abs(b - a) for a, b in pairwise(corners))])
    time = np.arange(steps + 1)
    states = np.empty((episodes, steps + 1, 29), np.float32)
    goals = np.empty((episodes, 2), np.float32)
    for episode in range(episodes):
        start, stop = rng.uniform(0, 30), along[-1] if episode % 2 else rng.uniform(34, 56)
        travelled = np.minimum(start + time * (stop - start) / rng.uniform(850, 990), stop)
        sway = 0.9 * np.sin(time[:, None] / rng.uniform(15, 40, 2)) * np.minimum(1, (stop - travelled) / 4)[:, None]
        states[episode] = 0.5 * np.sin(time[:, None] * rng.uniform(0.3, 0.6, 29)) + rng.normal(0, 0.02, (steps + 1, 29))
        states[episode, :, :2] *= 0.2
        states[episode, :, :2] += np.interp(travelled, along, corners).view(float).reshape(-1, 2) + sway
        goals[episode] = states[episode, -1, :2]
    before, after = states[:, :-1].reshape(-1, 29), states[:, 1:].reshape(-1, 29)
    at_goal = np.append(np.hypot(*(before[1:, :2] - (20, 4)).T) <= 0.5, False)
    return {
        "observations": before,
        "actions": np.clip(4 * (after - before)[:, 7:15], -1, 1),
        "rewards": at_goal.astype(np.float64),
        "terminals": at_goal,
        "timeouts": np.arange(len(before)) % 999 == 998,
        "infos/goal": goals.repeat(steps, axis=0),
        "infos/qpos": after[:, :15],
        "infos/qvel": after[:, 15:],
    }


def _hopper(rng: np.random.Generator, episodes: int = 14) -> Arrays:
    """Honest flags and stored successors, with falls, time limits and an unflagged tail."""
    lengths = np.minimum(rng.integers(40, 1400, episodes), 1000)
    lengths[-1] = 25
    runs = []
    for steps in lengths:
        phase = np.arange(steps + 1)[:, None] * rng.uniform(0.05, 0.15, 11)
        runs.append((0.3 * np.sin(phase) + rng.normal(0, 0.003, phase.shape) + 1.25 * np.eye(11)[0]).astype(np.float32))
    before, after = np.concatenate([run[:-1] for run in runs]), np.concatenate([run[1:] for run in runs])
    flags = np.zeros((2, len(before)), bool)
    flags[(lengths[:-1] == 1000).astype(int), np.cumsum(lengths)[:-1] - 1] = True
    actions = np.tanh(3 * before[:, 2:5] + rng.normal(0, 0.1, (len(before), 3))).astype(np.float32)
    return {
        "observations": before,
        "next_observations": after,
        "actions": actions,
        "rewards": 1 + np.abs(after[:, 5]) - 0.001 * (actions**2).sum(axis=1),
        "terminals": flags[0],
        "timeouts": flags[1],
    }


_DEMOS = {"antmaze": _antmaze, "maze2d": _maze2d, "hopper": _hopper}


def read(name: str) -> Table:
    if name not in _DEMOS:
        raise D4convError(f"there is no such demo. Try {', '.join(f'demo:{known}' for known in _DEMOS)}.")
    arrays = _DEMOS[name](np.random.default_rng(0))  # type: ignore[operator]
    return Table("demo", {key: ArrayColumn(values) for key, values in arrays.items()})
