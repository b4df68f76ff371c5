"""Columns that are other columns, rearranged."""

import threading
from collections.abc import Callable
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from d4conv.columns.base import Array, Column, Rows, Vocabulary

Locate = Callable[[Rows], Rows]


class View(Column):
    """The base column, row for row, until a subclass says otherwise."""

    def __init__(self, base: Column) -> None:
        self.base, self.shape, self.dtype, self.stripe = base, base.shape, base.dtype, base.stripe
        self.is_text = base.is_text

    @property
    def vocabulary(self) -> Vocabulary | None:
        return self.base.vocabulary

    def pinned(self) -> Column:
        twin = copy(self)
        twin.base = self.base.pinned()
        return twin


class Mapped(View):
    """`change` applied to each block of rows."""

    def __init__(self, base: Column, change: Callable[[Array], Array]) -> None:
        super().__init__(base)
        self._change = change
        nothing = change(np.empty((0, *base.shape[1:]), base.dtype))
        self.shape, self.dtype = (len(base), *nothing.shape[1:]), nothing.dtype

    def read(self, start: int, stop: int) -> Array:
        return np.ascontiguousarray(self._change(self.base.read(start, stop)))

    def take(self, rows: Rows) -> Array:
        return self._change(self.base.take(rows))


def reshaped(column: Column, row_shape: tuple[int, ...]) -> Column:
    if column.shape[1:] == row_shape:
        return column
    return Mapped(column, lambda values: values.reshape(len(values), *row_shape))


class Features(View):
    """Part of each row, with the row taken as flat."""

    def __init__(self, base: Column, features: slice) -> None:
        super().__init__(base)
        self._features = features
        self.shape = (len(base), len(range(base.width)[features]))

    def read(self, start: int, stop: int) -> Array:
        return self.base.read_features(start, stop, self._features)


class Gathered(View):
    """`size` rows of the base column; `locate` says where each lies."""

    def __init__(self, base: Column, size: int, locate: Locate) -> None:
        super().__init__(base)
        self.shape, self.stripe, self._locate = (size, *base.shape[1:]), 1, locate

    def read(self, start: int, stop: int) -> Array:
        rows = self._locate(np.arange(start, stop))
        if len(rows) and (np.diff(rows) == 1).all():
            return self.base.read(int(rows[0]), int(rows[-1]) + 1)
        return self.base.take(rows)

    def take(self, rows: Rows) -> Array:
        return self.base.take(self._locate(rows))


def patch(values: Array, start: int, rows: Rows, replacements: Array) -> Array:
    """`values`, which begin at row `start`, with those of the ascending `rows` that they cover replaced."""
    low, high = np.searchsorted(rows, [start, start + len(values)])
    if low < high:
        values = values.copy()
        values[rows[low:high] - start] = replacements[low:high]
    return values


class Patched(View):
    """The base column with a few rows replaced."""

    def __init__(self, base: Column, rows: Rows, replacements: Array) -> None:
        super().__init__(base)
        self._rows, self._replacements = rows, replacements

    def read(self, start: int, stop: int) -> Array:
        return patch(self.base.read(start, stop), start, self._rows, self._replacements)


class Joined(Column):
    """Pieces end to end, such as one dataset for each episode. `piece(i, start, stop)` reads from the i-th."""

    def __init__(
        self,
        piece: Callable[[int, int, int], Array],
        lengths: Rows,
        row_shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self._piece = piece
        self._edges = np.append(0, np.cumsum(lengths))
        self.shape, self.dtype = (int(self._edges[-1]), *row_shape), dtype

    def read(self, start: int, stop: int) -> Array:
        out = np.empty((stop - start, *self.shape[1:]), self.dtype)
        first, last = int(self._edges.searchsorted(start, "right")) - 1, int(self._edges.searchsorted(stop))
        edges = self._edges[first : last + 1].tolist()
        for index, (begin, end) in enumerate(pairwise(edges), first):
            low, high = max(begin, start), min(end, stop)
            if low < high:
                out[low - start : high - start] = self._piece(index, low - begin, high - begin)
        return out

    def _take_near(self, rows: Rows) -> Array:
        # Each piece costs an open, so those that hold none of the rows are passed over.
        gaps = np.flatnonzero(np.diff(self._edges.searchsorted(rows, "right")) > 1) + 1
        return np.concatenate([Column._take_near(self, part) for part in np.split(rows, gaps)])


class Deferred(Column):
    """A column of known shape that is costly to open, and is opened once, by its first reader."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], open_column: Callable[[], Column], is_text: bool = False
    ) -> None:
        self.shape, self.dtype, self.is_text = shape, dtype.newbyteorder("="), is_text
        self._open, self._lock = open_column, threading.Lock()
        self._column: Column | None = None

    @property
    def vocabulary(self) -> Vocabulary | None:
        return self._opened().vocabulary if self.is_text else None

    def _opened(self) -> Column:
        with self._lock:
            if self._column is None:
                self._column = self._open()
            return self._column

    def read(self, start: int, stop: int) -> Array:
        return self._opened().read(start, stop)

    def load(self) -> Array:
        return self._opened().load()

    def take(self, rows: Rows) -> Array:
        return self._opened().take(rows)


class Coded(View):
    """Integers that stand for the words of `vocabulary`."""

    def __init__(self, base: Column, vocabulary: Vocabulary) -> None:
        super().__init__(base)
        self.is_text, self._vocabulary = True, vocabulary

    @property
    def vocabulary(self) -> Vocabulary | None:
        return self._vocabulary

    def read(self, start: int, stop: int) -> Array:
        return self.base.read(start, stop)

    def load(self) -> Array:
        return self.base.load()

    def take(self, rows: Rows) -> Array:
        return self.base.take(rows)


def with_vocabulary(column: Column, vocabulary: Vocabulary | None) -> Column:
    return column if vocabulary is None else Coded(column, vocabulary)
