"""Chunked HDF5 datasets, read chunk by chunk so that inflating can run on every core.

HDF5 inflates under one lock. Here it only lists where the chunks lie; any chunk that is not plain deflate, with or
without shuffling, is still left to h5py.
"""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property, lru_cache
from itertools import product, repeat
from typing import Any

import deflate
import h5py
import numpy as np

from d4conv.columns.base import Array, Column
from d4conv.columns.files import DataFile, FileColumn, ScratchFile, as_bytes
from d4conv.columns.threads import on_own_core, thread_count

STRIPE_BYTES = 1 << 24
"""A larger row of chunks waits on disk, not in memory. h5py's own chunks for images reach 100 MB a stripe."""

_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
Corner = tuple[int, ...]


class ChunkedColumn(Column):
    """`through_h5py` reads a box of the same dataset, and words any error."""

    def __init__(self, dataset: Any, file: DataFile, filters: list[int] | None, through_h5py: Any) -> None:
        self._dataset, self._file, self._through_h5py = dataset, file, through_h5py
        self._filters = filters if filters in ([], [_DEFLATE], [_SHUFFLE], [_SHUFFLE, _DEFLATE]) else None
        self._chunk: Corner = dataset.chunks
        self._stored: np.dtype[Any] = dataset.dtype
        self._chunk_bytes = math.prod(self._chunk) * self._stored.itemsize
        self.shape, self.dtype = dataset.shape, self._stored.newbyteorder("=")
        self.splits_features = len(self.shape) == 2 and self._chunk[1] * 4 <= self.shape[1]
        self._oversized = min(self._chunk[0], len(self)) * self.row_bytes > STRIPE_BYTES
        self.stripe = max(2, STRIPE_BYTES // 2 // self.row_bytes) if self._oversized else self._chunk[0]
        self._waiting: dict[int, dict[Corner, Column]] = {}
        self._lock = threading.Lock()

    def read(self, start: int, stop: int) -> Array:
        return self._read_box([range(start, stop), *map(range, self.shape[1:])])

    def read_features(self, start: int, stop: int, features: slice) -> Array:
        if len(self.shape) != 2:
            return super().read_features(start, stop, features)
        return self._read_box([range(start, stop), range(self.shape[1])[features]])

    def _read_box(self, box: list[range]) -> Array:
        out = np.empty([len(side) for side in box], self.dtype)
        corners, insides, targets = zip(*map(_overlaps, box, self._chunk), strict=True)
        starts_threads = self._oversized or self._filters is None  # Another filter's library may.
        with self._file.opened() as descriptor, nullcontext() if starts_threads else on_own_core():
            for corner, inside, target in zip(product(*corners), product(*insides), product(*targets), strict=True):
                if self._oversized:
                    rows = self._from_disk(corner, descriptor).read(inside[0].start, inside[0].stop)
                    out[target] = rows[:, *inside[1:]]
                else:
                    out[target] = self._decode(corner, descriptor)[inside]
        return out

    @cached_property
    def _places(self) -> dict[Corner, Any]:
        chunks: list[Any] = []
        # With one unlimited axis that is not the first, HDF5 1.14 and 2.0 list chunks under the wrong corners.
        unlimited = [axis for axis, side in enumerate(self._dataset.maxshape) if side is None]
        if self._filters is not None and (len(unlimited) != 1 or unlimited == [0]):
            try:
                self._dataset.id.chunk_iter(chunks.append)
            except (OSError, RuntimeError, ValueError):
                return {}  # The index is damaged, and h5py will say in which rows.
        return {chunk.chunk_offset: chunk for chunk in chunks}

    def _decode(self, corner: Corner, descriptor: int) -> Array:
        place, size = self._places.get(corner), self._chunk_bytes
        if place is not None and not place.filter_mask and place.byte_offset + place.size <= self._file.size:
            data: Any = os.pread(descriptor, place.size, place.byte_offset)
            filters = self._filters or []
            try:
                data = deflate.zlib_decompress(data, size) if _DEFLATE in filters else data
            except deflate.DeflateError:
                data = b""
            if len(data) == size:
                if _SHUFFLE in filters:
                    data = np.stack(list(np.frombuffer(data, np.uint8).reshape(self._stored.itemsize, -1)), axis=1)
                return np.ndarray(self._chunk, self._stored, data)
        # Unwritten, stored without its filter, under another filter, or damaged.
        box = tuple(slice(first, first + side) for first, side in zip(corner, self._chunk, strict=True))
        values: Array = self._through_h5py(box)
        return values

    def _from_disk(self, corner: Corner, descriptor: int) -> Column:
        with self._lock:
            if corner[0] not in self._waiting:
                self._waiting = dict(list(self._waiting.items())[-1:])
                self._waiting[corner[0]] = self._put_on_disk(corner[0], descriptor)
            return self._waiting[corner[0]][corner]

    def _put_on_disk(self, row: int, descriptor: int) -> dict[Corner, Column]:
        sides = (range(0, extent, side) for extent, side in zip(self.shape[1:], self._chunk[1:], strict=True))
        corners, file = list(product([row], *sides)), ScratchFile()
        layout: dict[Corner, Column] = {}
        at_once = max(1, STRIPE_BYTES // self._chunk_bytes)
        with ThreadPoolExecutor(thread_count()) as pool:  # The threads that read ahead are all waiting for this.
            for first in range(0, len(corners), at_once):
                some = corners[first : first + at_once]
                for corner, values in zip(some, pool.map(self._decode, some, repeat(descriptor)), strict=True):
                    layout[corner] = FileColumn(file, file.append(as_bytes(values)), values.shape, values.dtype)
        return layout


@lru_cache(maxsize=64)
def _overlaps(wanted: range, size: int) -> tuple[range, list[slice], list[slice]]:
    """Along one axis, the chunks that `wanted` touches: their corners, the parts of them, and where those parts go.

    chunks   |0 1 2|3 4 5|6 7 8|
    wanted        2 3 4           ->  (0, 3), (2:3, 0:2), (0:1, 1:3)
    """
    corners, insides, targets = range(wanted.start // size * size, wanted.stop, size), [], []
    for corner in corners:
        low, high = max(corner, wanted.start), min(corner + size, wanted.stop)
        insides.append(slice(low - corner, high - corner))
        targets.append(slice(low - wanted.start, high - wanted.start))
    return corners, insides, targets
