"""Runs of consecutive transitions that stay inside one episode."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from d4conv.columns.base import Array, Column, Rows
from d4conv.dataset.fields import Batch, Fields, map_arrays, require_positive, with_own
from d4conv.dataset.store import Store
from d4conv.errors import D4convError


class Windows:
    """Every window of `length` steps, numbered. With `pad`, one begins at each step, and runs out into zeros.

    episode    a b c d        length 3    abc bcd         with pad    abc bcd cd. d..
    """

    def __init__(self, store: Store, length: int, pad: bool) -> None:
        require_positive(length=length)
        lengths = store.plan.episodes.length
        counts = lengths if pad else np.maximum(lengths - length + 1, 0)
        if not counts.any():
            raise D4convError(
                f"no episode has {length} transitions; the longest has {lengths.max()}. Ask for fewer, or pad."
            )
        self._ends, self._stops = np.cumsum(counts), store.offsets[1:]
        self._shifts = store.offsets[:-1] - (self._ends - counts)
        self._steps, self._pad = np.arange(length), pad

    def __len__(self) -> int:
        return int(self._ends[-1])

    def take(self, fields: Fields, numbers: Rows, wrap: Callable[[Array], Any] | None = None) -> Batch:
        episodes = self._ends.searchsorted(numbers, "right")
        rows = (numbers + self._shifts[episodes])[:, None] + self._steps
        if not self._pad:
            return fields.take(rows, wrap)
        real = rows < self._stops[episodes, None]

        def padded(column: Column) -> Array:
            values = np.zeros(rows.shape + column.shape[1:], column.dtype)
            values[real] = column.take(rows[real])
            return values

        return with_own(fields.gather(padded, wrap), mask=wrap(real) if wrap else real)


class MapDataset:
    """A map-style dataset for `torch.utils.data.DataLoader`. It can be sent to worker processes."""

    def __init__(self, store: Store, names: Sequence[str], length: int | None, pad: bool) -> None:
        self._arguments = store, names, length, pad
        self._fields = Fields(store, names)
        self._windows = None if length is None else Windows(store, length, pad)
        self._size = store.plan.transitions if self._windows is None else len(self._windows)

    def __reduce__(self) -> Any:
        return MapDataset, self._arguments

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"MapDataset({self._size} {'transitions' if self._windows is None else 'windows'})"

    def __getitem__(self, index: npt.ArrayLike) -> Batch:
        """One item or, for a list or an array of numbers, a whole batch, which spares torch collating it."""
        return self._batch(index) if np.ndim(index) else self.__getitems__(np.reshape(index, 1))[0]

    def __getitems__(self, indices: npt.ArrayLike) -> list[Batch]:
        return _items(self._batch(indices))

    def _batch(self, indices: npt.ArrayLike) -> Batch:
        numbers = np.asarray(indices)
        if numbers.ndim != 1 or (len(numbers) and numbers.dtype.kind not in "iu"):
            raise TypeError("an index is a whole number, or a flat list of them")
        numbers = numbers.astype(np.int64, copy=False)
        if len(numbers) and not -self._size <= numbers.min() <= numbers.max() < self._size:
            raise IndexError(f"the dataset has {self._size} items")
        numbers = numbers % self._size
        batch = self._fields.take(numbers) if self._windows is None else self._windows.take(self._fields, numbers)
        # torch takes lists of strings, but not arrays of them.
        found: Batch = map_arrays(lambda values: values.tolist() if values.dtype.hasobject else values, batch)
        return found


def _items(batch: Batch) -> list[Batch]:
    columns = (_items(values) if isinstance(values, dict) else values for values in batch.values())
    return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
