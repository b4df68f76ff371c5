"""A dataset's episodes, each read when it is asked for."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array
from d4conv.dataset.fields import Fields, map_arrays
from d4conv.dataset.store import Store
from d4conv.segment.plan import End


class Episode:
    """T transitions and T+1 observations. Its arrays are the caller's own copies."""

    def __init__(self, store: Store, number: int) -> None:
        self._store, self.id = store, number
        self._start, self._stop = store.offsets[number : number + 2].tolist()

    def __len__(self) -> int:
        return int(self._stop - self._start)

    def __repr__(self) -> str:
        return f"Episode({self.id}, transitions={len(self)}, first_row={self.first_row}, end={self.end!r})"

    def _read(self, name: str, start: int) -> Any:
        return Fields(self._store, [name]).gather(lambda column: column.read(start, self._stop).copy())[name]

    def __getitem__(self, key: str) -> Any:
        """T rows of any column or group of columns, such as `"info/goal"` or `"info"`."""
        if not isinstance(key, str):
            raise TypeError("an episode is indexed by a column's name. For a step, index that: episode.actions[0]")
        return self._read(key, self._start)

    @cached_property
    def observations(self) -> Any:
        """T+1 rows. Unless `final_observation_known`, the last is a copy of the one before."""
        final = self._read("next_observations", self._stop - 1)
        return map_arrays(
            lambda own, last: np.concatenate([own, last], dtype=own.dtype, casting="unsafe"),
            self["observations"],
            final,
        )

    @cached_property
    def actions(self) -> Any:
        return self["actions"]

    @cached_property
    def rewards(self) -> Array:
        return np.asarray(self["rewards"])

    @cached_property
    def terminations(self) -> Array:
        """Where not to bootstrap. In antmaze and robomimic these also occur before the last step."""
        return np.asarray(self["terminations"])

    @cached_property
    def truncations(self) -> Array:
        return np.asarray(self["truncations"])

    @property
    def final_observation_known(self) -> bool:
        return bool(self._read(keys.KNOWN, self._stop - 1)[0])

    @property
    def total_reward(self) -> float:
        """The return. It includes the reward of a last row that was set aside, so it can exceed `rewards.sum()`."""
        return float(self._store.returns[self.id])

    @property
    def first_row(self) -> int:
        """Where it begins in the source."""
        return int(self._store.plan.episodes.first[self.id])

    @property
    def end(self) -> str:
        """Why it ends: `terminated`, `timeout`, `reset`, `cut`, `time_limit`, `end_of_data`, `stale` or `split`."""
        return End(self._store.plan.episodes.end[self.id]).name.lower()


class Episodes(Sequence[Episode]):
    def __init__(self, store: Store) -> None:
        self._store = store

    def __len__(self) -> int:
        return len(self._store.offsets) - 1

    def __repr__(self) -> str:
        return f"Episodes({len(self)})"

    @overload
    def __getitem__(self, index: int) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...

    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return [Episode(self._store, number) for number in range(len(self))[index]]
        if not -len(self) <= (number := operator.index(index)) < len(self):
            raise IndexError(f"there is no episode {number}; the dataset has {len(self)}")
        return Episode(self._store, number % len(self))
