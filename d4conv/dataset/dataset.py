"""The dataset that `d4conv.load` returns."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from d4conv import keys
from d4conv.columns.base import Array
from d4conv.columns.text import require_string_style
from d4conv.dataset.episodes import Episodes
from d4conv.dataset.fields import Batch, Fields, needing_torch, require_positive, standard_names, with_own
from d4conv.dataset.store import Store
from d4conv.dataset.windows import MapDataset, Windows
from d4conv.errors import D4convError
from d4conv.segment.scores import scale_of

Seed = int | np.random.Generator | None


@cache
def _own_generator(process: int) -> np.random.Generator:
    """One for each process, or forked workers would all draw the same batches."""
    return np.random.default_rng()


def _generator(rng: Seed) -> np.random.Generator:
    return _own_generator(os.getpid()) if rng is None else np.random.default_rng(rng)


def _require_discount(gamma: float) -> None:
    if not 0 <= gamma <= 1:
        raise D4convError(f"gamma is {gamma}; it must lie from 0 to 1.")


def _to_torch(device: Any) -> Callable[[Array], Any]:
    from_numpy = needing_torch("torch").from_numpy
    return from_numpy if device is None else lambda values: from_numpy(values).to(device)


class Dataset:
    """Correctly segmented episodes. `len` counts transitions.

    Transitions and batches are dicts with `observations`, `actions`, `rewards`, `next_observations`, `terminations`
    and `truncations`. `extras` adds any of `columns`, a group such as `"info"`, or `"episode"`, `"source_row"`,
    `"next/known"`, `"timesteps"` and `"returns_to_go"`. Text comes as arrays of Python objects.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._fields: dict[tuple[str, ...], Fields] = {}
        self._windows: dict[tuple[int, bool], Windows] = {}
        self._size = store.plan.transitions

    def __reduce__(self) -> Any:
        return Dataset, (self._store,)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        shapes = [
            f"{key}={column.dtype}{list(column.shape[1:])}"
            for key, column in self._store.columns.items()
            if keys.role_of(key) in (keys.OBSERVATION, keys.ACTION)
        ]
        shown = ", ".join(shapes[:3] + ["..."] * (len(shapes) > 3))
        return (
            f"Dataset({self._store.lineage.source!r}, episodes={len(self.episodes)}, transitions={len(self)}, {shown})"
        )

    @property
    def episodes(self) -> Episodes:
        """A sequence of `Episode`."""
        return Episodes(self._store)

    @property
    def recipe(self) -> str:
        """The name of the recipe that segmented it."""
        return self._store.lineage.recipe

    @property
    def columns(self) -> list[str]:
        """The keys of the recorded columns, in TorchRL's naming."""
        return list(self._store.columns)

    @property
    def set_aside(self) -> dict[str, int]:
        """How many source rows are no transitions, by reason."""
        return self._store.plan.set_aside()

    @property
    def metadata(self) -> dict[str, Any]:
        """All that the source held besides its rows. An HDF5 attribute is named `path@attribute`."""
        return self._store.beside.metadata

    @property
    def lengths(self) -> Array:
        """Each episode's transitions."""
        return self._store.plan.episodes.length.copy()

    @property
    def returns(self) -> Array:
        """Each episode's return, with the reward of a last row that was set aside wherever that is valid."""
        return self._store.returns.copy()

    def returns_to_go(self, gamma: float = 1.0) -> Array:
        """For each transition, the discounted rest of its episode's return, which `returns` describes."""
        _require_discount(gamma)
        return self._store.returns_to_go(gamma)

    def normalized_score(self, returns: npt.ArrayLike | None = None) -> Array:
        """The environment's `returns` on D4RL's published scale: 0 is random, 100 an expert.

        By default the episodes' own, up to the first termination and before any `reward_scale` and `reward_shift`.
        """
        scale = scale_of(self._store.lineage.entry, self._store.environment)
        if scale is None:
            raise D4convError("this source has no reference scores. Use d4conv.normalized_score(dataset_id, returns).")
        scores = self._store.beside.scores if returns is None else scale.score(np.asarray(returns, np.float64))
        if scores is None:
            raise D4convError("this dataset has no rewards to score.")
        return np.array(scores)

    def _names(self, extras: Sequence[str]) -> list[str]:
        return [*standard_names(self._store), *([extras] if isinstance(extras, str) else extras)]

    def _looked_up(self, extras: Sequence[str]) -> Fields:
        if tuple(extras) not in self._fields:
            self._fields[tuple(extras)] = Fields(self._store, self._names(extras))
        return self._fields[tuple(extras)]

    def transitions(self, n_step: int = 1, gamma: float = 0.99, *, extras: Sequence[str] = ()) -> Batch:
        """Every transition, as new arrays, looking `n_step` steps ahead but never across an episode end or a terminal.

        `rewards` is the discounted sum over the `steps` that were taken, and `next_observations` and the flags are
        those of the last of them. The target is `rewards + discounts * V(next_observations)`, where `discounts` is
        `gamma ** steps`, or 0 after a termination.
        """
        require_positive(n_step=n_step)
        _require_discount(gamma)
        store, rows = self._store, np.arange(len(self))
        ends = np.flatnonzero(store.column(keys.DONE).load())
        steps = np.minimum(np.repeat(ends, np.diff(ends, prepend=-1)) - rows + 1, n_step)
        ahead = ["next_observations", "terminations", "truncations", keys.KNOWN] if n_step > 1 else []
        names = self._names(extras)
        batch = Fields(store, [name for name in names if name not in ahead]).gather(lambda column: column.load().copy())
        batch |= Fields(store, [name for name in names if name in ahead]).take(rows + steps - 1)
        if n_step > 1 and "rewards" in batch:
            rewards = batch["rewards"]
            totals = rewards.astype(np.float64)
            for step in range(1, int(steps.max())):
                totals[:-step] += np.where(steps[:-step] > step, gamma**step * rewards[step:], 0)
            batch["rewards"] = totals.astype(np.result_type(rewards.dtype, np.float32))
        discounts = (gamma ** np.arange(steps.max() + 1)).astype(np.float32)[steps] * ~batch["terminations"]
        return with_own({name: batch[name] for name in names}, discounts=discounts, steps=steps)

    def sample(
        self, batch_size: int, rng: Seed = None, *, extras: Sequence[str] = (), torch: bool = False, device: Any = None
    ) -> Batch:
        """`batch_size` transitions, drawn uniformly with replacement. With `torch` or a `device`, as tensors.

        `rng` is a seed or a generator. In a loop pass one generator: the same seed gives the same batch.
        """
        require_positive(batch_size=batch_size)
        rows = _generator(rng).integers(self._size, size=batch_size)
        return self._looked_up(extras).take(rows, _to_torch(device) if torch or device is not None else None)

    def sample_slices(
        self,
        num_slices: int,
        length: int,
        rng: Seed = None,
        *,
        pad: bool = False,
        extras: Sequence[str] = (),
        torch: bool = False,
        device: Any = None,
    ) -> Batch:
        """Arrays of [num_slices, length, ...], drawn uniformly from all windows that lie inside one episode.

        With `pad`, a window may begin at any step and is filled up with zeros; `mask` marks the real steps.
        """
        require_positive(num_slices=num_slices)
        if (length, pad) not in self._windows:
            self._windows[length, pad] = Windows(self._store, length, pad)
        windows = self._windows[length, pad]
        numbers = _generator(rng).integers(len(windows), size=num_slices)
        return windows.take(
            self._looked_up(extras), numbers, _to_torch(device) if torch or device is not None else None
        )

    def torch_dataset(self, length: int | None = None, *, pad: bool = False, extras: Sequence[str] = ()) -> MapDataset:
        """A map-style dataset for torch's `DataLoader`: of transitions, or of windows of `length` steps."""
        return MapDataset(self._store, self._names(extras), length, pad)

    def to_tensordict(self, strings: Literal["codes", "native"] = "native") -> Any:
        """A `TensorDict` in memory, as `--to tensordict` lays it out. Text is decoded unless `strings="codes"`."""
        require_string_style(strings)
        torch, tensordict = needing_torch("torch"), needing_torch("tensordict")
        out = tensordict.TensorDict(
            {key: torch.zeros(len(self), 1, dtype=torch.bool) for key in keys.ROOT_FLAGS}, [len(self)]
        )
        for key in (*self._store.columns, *keys.DERIVED):
            column = self._store.column(key)
            if column.vocabulary and strings == "native":
                values = (tensordict.NonTensorData(value) for value in column.vocabulary.decode(column.load()).tolist())
                out.set(tuple(key.split("/")), tensordict.NonTensorStack(*values))
            else:
                out.set(tuple(key.split("/")), torch.from_numpy(column.load().copy()))
        return out
