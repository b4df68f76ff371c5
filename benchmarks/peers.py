"""The same jobs done with other libraries: `python -m benchmarks.peers NAME SOURCE [OUT]`.

Each imports only what it needs, since whole processes are timed.
"""

import os
import sys
from pathlib import Path


def h5py_arrays(source, out=None):
    """As D4RL's and DSRL's `get_dataset` read a file."""
    import h5py

    columns = {}
    with h5py.File(source) as file:
        file.visititems(lambda key, node: columns.update({key: node[()]}) if isinstance(node, h5py.Dataset) else None)
    return columns


def numpy_arrays(source, out=None):
    """As NeoRL2 reads a file."""
    import numpy as np

    return dict(np.load(source))


def torchrl_convert(source, out):
    from torchrl.data.datasets import d4rl

    d4rl._download_dataset_from_url = lambda url, folder: source
    d4rl.D4RLExperienceReplay("hopper-medium-v2", 256, root=out, direct_download=True)


def d4rl_qlearning(source, out=None):
    os.environ["D4RL_SUPPRESS_IMPORT_ERROR"] = "1"
    import d4rl

    return d4rl.qlearning_dataset(None, h5py_arrays(source))


def minari_from_columns(columns, name, data_format="hdf5"):
    import minari
    import numpy as np
    from gymnasium.spaces import Box
    from minari.data_collector import EpisodeBuffer

    observations, rows = columns["observations"], len(columns["rewards"])
    successors = columns.get("next_observations", observations)
    # antmaze's terminals end nothing; cutting at them would only slow the peer down.
    ends = columns["timeouts"] | (columns["terminals"] & ("next_observations" in columns))
    stops = np.union1d(np.flatnonzero(ends) + 1, [rows])
    buffers = [
        EpisodeBuffer(
            observations=np.concatenate([observations[start:stop], successors[stop - 1 : stop]]),
            actions=columns["actions"][start:stop],
            rewards=columns["rewards"][start:stop],
            terminations=columns["terminals"][start:stop],
            truncations=columns["timeouts"][start:stop],
            infos={key[6:]: values[start:stop] for key, values in columns.items() if key.startswith("infos/")},
        )
        for start, stop in zip([0, *stops[:-1]], stops, strict=True)
    ]
    spaces = {
        f"{side}_space": Box(-np.inf, np.inf, columns[f"{side}s"].shape[1:]) for side in ("observation", "action")
    }
    minari.create_dataset_from_buffers(name, buffers, data_format=data_format, **spaces)


def minari_convert(source, out):
    os.environ["MINARI_DATASETS_PATH"] = out
    minari_from_columns(h5py_arrays(source), "peer-v0")


def minari_load(source, out=None):
    import minari

    return list(minari.MinariDataset(Path(source) / "data").iterate_episodes())


def tensordict_load(source, out=None):
    from tensordict import TensorDict

    return TensorDict.load_memmap(Path(source) / "storage" if (Path(source) / "storage").is_dir() else source)


def sb3_load(source, out=None):
    from stable_baselines3.common.save_util import load_from_pkl

    with Path(source).open("rb") as file:
        return load_from_pkl(file)


def ogbench_load(source, out=None):
    from ogbench.utils import load_dataset

    return load_dataset(source)


def d3rlpy_load(source, out=None):
    from d3rlpy.dataset import load_v1

    with Path(source).open("rb") as file:
        return load_v1(file)


def stable_baselines_load(source, out=None):
    """Its loader's module alone: the package around it needs TensorFlow 1."""
    import runpy
    from importlib.util import find_spec
    from types import SimpleNamespace

    module = Path(find_spec("stable_baselines").origin).parent / "gail/dataset/dataset.py"
    sys.modules["stable_baselines"] = SimpleNamespace(logger=None)
    return runpy.run_path(module)["ExpertDataset"](source, verbose=0)


def robomimic_load(source, out=None):
    from robomimic.utils import obs_utils
    from robomimic.utils.dataset import SequenceDataset

    obs_utils.initialize_obs_utils_with_obs_specs({"obs": {"low_dim": ["object", "joints"]}})
    return SequenceDataset(source, ["object", "joints"], ["actions", "rewards", "dones"], hdf5_cache_mode="low_dim")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
