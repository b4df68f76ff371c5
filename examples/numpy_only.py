"""Read a `--to memmap` folder with NumPy and nothing else: `python examples/numpy_only.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np


def sample(arrays, rng, size):
    """Each earlier episode has one observation more than it has steps, which shifts the rest by its number."""
    rows = rng.integers(arrays["offsets"][-1], size=size)
    episodes = np.searchsorted(arrays["offsets"], rows, side="right") - 1
    return {
        "observations": arrays["observations"][rows + episodes],
        "next_observations": arrays["observations"][rows + episodes + 1],
        **{name: arrays[name][rows] for name in ("actions", "rewards", "terminations", "source_rows")},
    }


if __name__ == "__main__":
    arrays = {path.stem: np.load(path, mmap_mode="r") for path in Path(sys.argv[1]).glob("*.npy")}
    batch = sample(arrays, np.random.default_rng(0), 256)
    print({name: values.shape for name, values in batch.items()})
