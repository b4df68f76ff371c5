"""Small sources to test with, and ways to look at what became of them."""

from pathlib import Path

import h5py
import numpy as np

import d4conv
from d4conv.sources import demo as demos

FORMATS = ("tensordict", "memmap", "minari", "d4rl")
DERIVED = ("episode", "source_row", "next/known")


def marks(rows, where):
    flags = np.zeros(rows, bool)
    flags[list(where)] = True
    return flags


def flat(observations, terminals=(), timeouts=(), successors=None, **others):
    """Columns in D4RL's layout. A number for `observations` counts from 0; rewards count from 1."""
    observations = np.arange(observations) if np.ndim(observations) == 0 else np.asarray(observations)
    rows = len(observations)
    columns = {
        "observations": observations.reshape(rows, -1).astype(np.float32),
        "actions": np.linspace(-1, 1, rows, dtype=np.float32)[:, None],
        "rewards": np.arange(1, rows + 1, dtype=np.float32),
        "terminals": marks(rows, terminals),
    }
    if timeouts is not None:
        columns["timeouts"] = marks(rows, timeouts)
    if successors is not None:
        columns["next_observations"] = np.asarray(successors, np.float32).reshape(rows, -1)
    return columns | {key.replace("__", "/"): np.asarray(values) for key, values in others.items()}


def demo(name):
    return {key: column.load().copy() for key, column in demos.read(name).columns.items()}


def antmaze(lengths, terminals=(), timeouts=(), seed=0):
    rng = np.random.default_rng(seed)
    runs = [(rng.normal(0, 0.1, (n + 1, 29)).cumsum(0) + rng.uniform(0, 20, 29)).astype(np.float32) for n in lengths]
    before, after = np.concatenate([run[:-1] for run in runs]), np.concatenate([run[1:] for run in runs])
    return flat(
        before,
        terminals,
        timeouts,
        actions=rng.uniform(-1, 1, (len(before), 8)).astype(np.float32),
        rewards=marks(len(before), terminals).astype(np.float64),
        infos__goal=rng.uniform(0, 20, (len(lengths), 2)).repeat(lengths, axis=0).astype(np.float32),
        infos__qpos=after[:, :15],
        infos__qvel=after[:, 15:],
    )


def maze2d(rows, switches, resets=(), x=1.0):
    """A point that moves 0.02 a step along x, is put 1.0 further in y after each of `resets`, and has stale rows."""
    time = np.arange(rows)
    state = np.c_[x + 0.02 * time, 1 + np.searchsorted(resets, time), np.full(rows, 2), np.zeros(rows)]
    state = state.astype(np.float32)
    observations = state.copy()
    for row in switches:
        observations[row + 1 : row + 2] = observations[row]
    return flat(
        observations,
        timeouts=switches,
        actions=np.zeros((rows, 2), np.float32),
        rewards=(np.hypot(*(observations[:, :2] - 1).T) <= 0.5).astype(np.float32),
        infos__goal=np.c_[np.searchsorted(switches, time), np.full(rows, 3)].astype(np.float32),
        infos__qpos=state[:, :2],
        infos__qvel=state[:, 2:],
    )


def without(columns, *names):
    return {key: values for key, values in columns.items() if not key.startswith(names)}


def save(columns, name="data.hdf5", **options):
    path = Path(name)
    if path.suffix == ".npz":
        np.savez(path, **columns)
        return path
    with h5py.File(path, "w") as file:
        for key, values in columns.items():
            values = np.asarray(values)
            values = values.astype(object).astype(h5py.string_dtype()) if values.dtype.kind in "UO" else values
            file.create_dataset(key, data=values, **options if values.ndim else {})
    return path


def read(path):
    columns = {}
    with h5py.File(path) as file:
        file.visititems(lambda key, node: columns.update({key: node[()]}) if isinstance(node, h5py.Dataset) else None)
    return columns


def load(columns, name="data.hdf5", **options):
    return d4conv.load(save(columns, name), **options)


def outline(data):
    """Each episode's first row, transitions and end."""
    return [(episode.first_row, len(episode), episode.end) for episode in data.episodes]


def paths(data):
    """The first feature of each episode's T+1 observations."""
    return [episode.observations.reshape(len(episode) + 1, -1)[:, 0].tolist() for episode in data.episodes]


def terminated_rows(data):
    batch = data.transitions(extras=["source_row"])
    return batch["source_row"][batch["terminations"]].tolist()


def contents(data):
    """Every value that a user can get, in a form that == compares, dtypes included."""
    found = data.transitions(extras=[*data.columns, *DERIVED])
    found = {key: found[key] for key in (*data.columns, *DERIVED, "terminations", "truncations")}
    found |= {f"metadata {key}": np.asarray(value) for key, value in data.metadata.items()}
    found = {
        key: (values.dtype.str, values.shape, values.tolist() if values.dtype.hasobject else values.tobytes())
        for key, values in found.items()
    }
    return found | {"episodes": outline(data), "set aside": data.set_aside}


def files_of(path):
    path = Path(path)
    members = [path] if path.is_file() else sorted(path.rglob("*"))
    return {str(member.relative_to(path)): member.read_bytes() for member in members if member.is_file()}
