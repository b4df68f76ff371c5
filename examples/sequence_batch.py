"""A batch for a Decision Transformer: `python examples/sequence_batch.py [SOURCE]`."""

import sys

from torch.utils.data import DataLoader

import d4conv

CONTEXT = 20

if __name__ == "__main__":
    data = d4conv.load(sys.argv[1] if sys.argv[1:] else "demo:hopper")
    # A window that runs past its episode's end is filled up with zeros, and `mask` marks the real steps.
    windows = data.torch_dataset(CONTEXT, pad=True, extras=["returns_to_go", "timesteps"])
    batch = next(iter(DataLoader(windows, batch_size=64, shuffle=True)))
    for name in ("returns_to_go", "observations", "actions", "timesteps", "mask"):
        print(name, list(batch[name].shape))
