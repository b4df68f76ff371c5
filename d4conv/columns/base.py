"""The column: an array that gives its rows on request."""

import json
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Mask = npt.NDArray[np.bool_]
Rows = npt.NDArray[np.int64]

WINDOW_BYTES = 1 << 23
"""The most that one step of a scattered read holds in memory."""


@dataclass(frozen=True)
class Vocabulary:
    """What the integer codes of a text column stand for."""

    words: list[str]
    is_json: bool = False
    """The column holds values other than strings, and each word is one of them as JSON."""

    @cached_property
    def _values(self) -> Array:
        values = map(json.loads, self.words) if self.is_json else self.words
        return np.fromiter(values, object, len(self.words))

    def decode(self, codes: Array) -> Array:
        return np.asarray(self._values[codes], object)


class Column(ABC):
    """Rows of one shape and dtype. Reading is safe from several threads; callers never write to what they get."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stripe = 1
    """Reading starts cheaply at multiples of this many rows."""
    splits_features = False
    """Reading some of the features costs less than reading all."""
    is_text = False
    """The values are codes into `vocabulary`, which may be costly to build."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """Rows `start` to `stop`, in C order and native byte order."""

    @property
    def vocabulary(self) -> Vocabulary | None:
        return None

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def load(self) -> Array:
        return self.read(0, len(self))

    def read_features(self, start: int, stop: int, features: slice) -> Array:
        """Part of each row, with the row taken as flat."""
        return self.read(start, stop).reshape(stop - start, self.width)[:, features]

    def take(self, rows: Rows) -> Array:
        """The given rows, in any order, without holding what lies between them."""
        out = np.empty((len(rows), *self.shape[1:]), self.dtype)
        if not len(rows):
            return out
        span = max(1, WINDOW_BYTES // max(1, self.row_bytes) // self.stripe) * self.stripe
        order = np.argsort(rows, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(rows[order] // span)) + 1):
            out[group] = self._take_near(rows[group])
        return out

    def _take_near(self, rows: Rows) -> Array:
        """Ascending rows that lie within one window."""
        first = int(rows[0])
        return self.read(first, int(rows[-1]) + 1).take(np.asarray(rows - first, np.int64), axis=0)

    def pinned(self) -> "Column":
        """The same rows, set up for many small `take` calls rather than for one pass in little memory."""
        return self


class ArrayColumn(Column):
    """A column that is in memory, or mapped into it."""

    def __init__(self, values: Array) -> None:
        self.values = values.astype(values.dtype.newbyteorder("="), copy=False)
        self.shape, self.dtype = values.shape, self.values.dtype

    def read(self, start: int, stop: int) -> Array:
        return np.ascontiguousarray(self.values[start:stop])

    def load(self) -> Array:
        return self.values

    def take(self, rows: Rows) -> Array:
        return self.values.take(rows, axis=0)


def any_in_row(mask: Mask) -> Mask:
    """`mask.any` over all but the first axis. NumPy's is slow on short rows, and these masks are mostly empty."""
    width = math.prod(mask.shape[1:])
    if width in (1, 2, 4, 8):
        return np.asarray(np.ascontiguousarray(mask).reshape(-1).view(f"u{width}") != 0)
    if np.count_nonzero(mask) > len(mask):
        return np.asarray(np.einsum("ij->i", mask.reshape(len(mask), width)))  # The sum of booleans is their OR.
    found = np.zeros(len(mask), bool)
    found[np.flatnonzero(mask) // max(1, width)] = True
    return found


def rows_differ(left: Array, right: Array) -> Mask:
    """Which rows hold different values. A NaN equals a NaN."""
    differ = any_in_row(left != right)
    count = np.count_nonzero(differ)
    if left.dtype.kind in "fc" and count and (8 * count < len(differ) or np.isnan(left).any()):
        a, b = left[differ], right[differ]
        differ[differ] = any_in_row((a != b) & ((a == a) | (b == b)))
    return differ


def mask_of(rows: Rows, size: int) -> Mask:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask


def shifted(mask: Mask, by: int, fill: bool = False) -> Mask:
    """`mask` moved `by` rows later: with 1, each row sees the row before it; with -1, the row after."""
    out = np.roll(mask, by)
    out[slice(by) if by > 0 else slice(by, None)] = fill
    return out
