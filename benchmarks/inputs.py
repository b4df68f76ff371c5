"""Make benchmark inputs: `python -m benchmarks.inputs KIND ROWS PATH [KIND ROWS PATH ...]`.

The values are synthetic and as incompressible as real ones. Keys, dtypes, chunking and flag faults are those of the
real formats, and each format that has a writer of its own is written by it.
"""

import os
import sys
from pathlib import Path

import h5py
import numpy as np

RNG = np.random.default_rng(20270102)


def noise(*shape):
    return RNG.standard_normal(shape, np.float32)


def runs(rows, width, lengths):
    """Observations, their successors, and each episode's last row, for episodes of `lengths` cut off at `rows`."""
    ends = np.cumsum(lengths)
    ends = ends[ends <= rows] - 1
    before = np.empty((rows + 1, width), np.float32)
    for feature in range(width):
        before[:, feature] = np.convolve(noise(rows + 16), np.full(16, 0.25, np.float32), "valid")
    after = before[1:].copy()
    after[ends] += noise(len(ends), width)
    return before[:-1], after, ends


def flags(rows, where):
    marks = np.zeros(rows, bool)
    marks[where] = True
    return marks


def gym(rows, width, motors, short=False):
    lengths = RNG.integers(5, 41, rows // 5 + 1) if short else np.full(rows // 1000 + 1, 1000)
    before, after, ends = runs(rows, width, lengths)
    return {
        "observations": before,
        "next_observations": after,
        "actions": np.tanh(noise(rows, motors)),
        "rewards": noise(rows) + 2,
        "terminals": flags(rows, ends[: len(ends) * short]),
        "timeouts": flags(rows, ends[: len(ends) * (not short)]),
        "infos/action_log_probs": RNG.standard_normal(rows),
        "infos/qpos": np.c_[RNG.standard_normal(rows), before[:, : width // 2]],
        "infos/qvel": before[:, width // 2 :].astype(np.float64),
    }


def antmaze(rows):
    before, after, ends = runs(rows, 29, np.full(rows // 1001 + 1, 1001))
    at_goal = (np.arange(rows) % 5005 > 4900) & ~flags(rows, ends)
    return {
        "observations": before,
        "actions": np.tanh(noise(rows, 8)),
        "rewards": at_goal.astype(np.float64),
        "terminals": at_goal,
        "timeouts": flags(rows, ends),
        "infos/goal": noise(rows // 1001 + 1, 2).repeat(1001, axis=0)[:rows],
        "infos/qpos": after[:, :15],
        "infos/qvel": after[:, 15:],
    }


def maze2d(rows):
    time = np.arange(rows + 1)[:, None]
    position = 2 + np.sin(time * [0.011, 0.017]) + 0.1 * np.sin(time * [0.093, 0.071])
    state = np.c_[position[1:], np.diff(position, axis=0) * 100].astype(np.float32)
    switches = np.cumsum(RNG.integers(20, 140, rows // 20))
    switches = switches[switches < rows - 1]
    observations = state.copy()
    observations[switches + 1] = state[switches]
    return {
        "observations": observations,
        "actions": np.clip(noise(rows, 2), -1, 1),
        "rewards": (np.hypot(*(observations[:, :2] - 1).T) <= 0.5).astype(np.float32),
        "terminals": np.zeros(rows, bool),
        "timeouts": flags(rows, switches),
        "infos/goal": noise(len(switches) + 1, 2)[switches.searchsorted(np.arange(rows))],
        "infos/qpos": state[:, :2],
        "infos/qvel": state[:, 2:],
    }


def plain(rows):
    return {key: values for key, values in gym(rows, 17, 6).items() if "/" not in key}


def strings(rows):
    tasks = np.array([f"put the block № {number} on the plate" for number in range(50)], object)
    notes = np.array([f"step {row}" for row in range(rows)], object)
    return plain(rows) | {"infos/task": tasks[np.arange(rows) // 1000 % 50], "infos/note": notes}


def images(rows):
    frames = np.empty((rows, 84, 84, 3), np.uint8)
    for start in range(0, rows, 1000):
        coarse = RNG.integers(0, 256, (len(frames[start : start + 1000]), 21, 21, 3), np.uint8)
        frames[start : start + 1000] = coarse.repeat(4, axis=1).repeat(4, axis=2)
    columns = {key: values for key, values in plain(rows).items() if "observations" not in key}
    return columns | {"observations": frames}


def hdf5(path, columns, **options):
    with h5py.File(path, "w") as file:
        for key, values in columns.items():
            file.create_dataset(key, data=values, **options)


def npz(path, columns, save):
    with path.open("wb") as file:
        save(file, **columns)


def episodes(columns):
    for start in range(0, len(columns["rewards"]), 1000):
        yield {key: values[start : start + 1000] for key, values in columns.items()}


def write_ogbench(path, rows):
    c = plain(rows)
    npz(
        path,
        {"observations": c["observations"], "actions": c["actions"], "terminals": c["timeouts"]},
        np.savez_compressed,
    )


def write_neorl2(path, rows):
    names = {"observations": "obs", "next_observations": "next_obs", "actions": "action", "rewards": "reward"}
    names |= {"terminals": "done", "timeouts": "truncated"}
    npz(path, {names[key]: values.astype(np.float32) for key, values in plain(rows).items()}, np.savez_compressed)


def write_starts(path, rows):
    c = plain(rows)
    columns = {"obs": c["observations"], "actions": c["actions"], "rewards": c["rewards"]}
    columns["episode_returns"] = c["rewards"].reshape(-1, 1000).sum(axis=1)
    npz(path, columns | {"episode_starts": np.roll(c["timeouts"], 1)}, np.savez)


def write_d3rlpy(path, rows):
    c = plain(rows)
    columns = {key: c[key].astype(np.float32) for key in ("observations", "actions", "rewards", "terminals")}
    hdf5(path, columns | {"episode_terminals": c["timeouts"].astype(np.float32), "discrete_action": False})


def write_robomimic(path, rows):
    with h5py.File(path, "w") as file:
        for number, c in enumerate(episodes(plain(rows))):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["num_samples"] = len(c["rewards"])
            demo["actions"], demo["rewards"], demo["dones"] = c["actions"], c["rewards"], c["timeouts"].astype(int)
            for group, key in (("obs", "observations"), ("next_obs", "next_observations")):
                demo[f"{group}/object"], demo[f"{group}/joints"] = c[key][:, :10], c[key][:, 10:]


def boxes():
    from gymnasium.spaces import Box

    return Box(-np.inf, np.inf, (17,)), Box(-1, 1, (6,))


def write_sb3(path, rows):
    from stable_baselines3.common.buffers import ReplayBuffer
    from stable_baselines3.common.save_util import save_to_pkl

    buffer, c = ReplayBuffer(rows, *boxes(), device="cpu", n_envs=4), plain(rows)
    c["dones"] = c.pop("terminals") | c["timeouts"]
    for key, values in c.items():
        getattr(buffer, key)[:] = np.roll(values.reshape(4, rows // 4, *values.shape[1:]).swapaxes(0, 1), 123, axis=0)
    buffer.full, buffer.pos = True, 123
    with path.open("wb") as file:
        save_to_pkl(file, buffer)


def write_torchrl(path, rows):
    import torch
    from tensordict import TensorDict
    from torchrl.data import LazyTensorStorage, ReplayBuffer

    c = {key: torch.from_numpy(values).reshape(4, rows // 4, -1) for key, values in plain(rows).items()}
    later = {"observation": c["next_observations"], "reward": c["rewards"], "terminated": c["terminals"]}
    later |= {"truncated": c["timeouts"], "done": c["timeouts"]}
    buffer = ReplayBuffer(storage=LazyTensorStorage(rows, ndim=2))
    buffer.extend(TensorDict({"observation": c["observations"], "action": c["actions"], "next": later}, [4, rows // 4]))
    buffer.dumps(path)


def write_minari(path, rows, data_format):
    os.environ["MINARI_DATASETS_PATH"] = str(path.parent)
    from benchmarks.peers import minari_from_columns

    minari_from_columns(plain(rows), "made-v0", data_format)
    (path.parent / "made-v0").rename(path)


FLAT = {
    "antmaze": antmaze,
    "halfcheetah": lambda rows: gym(rows, 17, 6),
    "hopper-random": lambda rows: gym(rows, 11, 3, short=True),
    "maze2d": maze2d,
    "images": images,
    "strings": strings,
    "dsrl": lambda rows: plain(rows) | {"costs": noise(rows)},
}


def main(kind, rows, path):
    partial = path.with_name(f"partial-{path.name}")
    if kind in FLAT:
        hdf5(partial, FLAT[kind](rows), compression="gzip", compression_opts=4 if rows <= 10**6 else 1)
    elif kind.startswith("minari-"):
        write_minari(partial, rows, kind.removeprefix("minari-"))
    else:
        globals()[f"write_{kind}"](partial, rows)
    partial.rename(path)


if __name__ == "__main__":
    for at in range(1, len(sys.argv), 3):
        main(sys.argv[at], int(sys.argv[at + 1]), Path(sys.argv[at + 2]).absolute())
