"""One pass over several columns, in blocks, while worker threads read ahead."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from d4conv.columns.base import Array, Column, Rows
from d4conv.columns.files import FileColumn, ScratchFile, as_bytes
from d4conv.columns.threads import reading_pool, thread_count
from d4conv.columns.views import Deferred, with_vocabulary

BLOCK_BYTES = 1 << 22
BLOCK_ROWS = 1 << 16


class _ReadAhead:
    """Reads a column in whole stripes, so that no chunk is inflated twice, whatever rows the blocks cover."""

    def __init__(self, column: Column, rows_at_once: int, pool: ThreadPoolExecutor) -> None:
        self._column, self._pool = column, pool
        self._step = max(1, round(rows_at_once / column.stripe)) * column.stripe
        self._pieces: deque[tuple[int, Future[Array]]] = deque()
        self._requested = 0

    def advance(self, start: int, horizon: int) -> None:
        while self._pieces and self._pieces[0][0] + self._step <= start:
            self._pieces.popleft()
        while self._requested < min(horizon, len(self._column)):
            stop = min(self._requested + self._step, len(self._column))
            self._pieces.append((self._requested, self._pool.submit(self._column.read, self._requested, stop)))
            self._requested = stop

    def rows(self, start: int, stop: int) -> Array:
        parts = [
            piece.result()[max(0, start - first) : stop - first]
            for first, piece in self._pieces
            if first < stop and first + self._step > start
        ]
        if stop > len(self._column):
            parts.append(parts[-1][-1:])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Block:
    """Rows `start` to `stop` of the scanned columns. Valid until the scan moves on."""

    def __init__(self, start: int, stop: int, readers: Mapping[str, _ReadAhead]) -> None:
        self.start, self.stop, self._readers = start, stop, readers
        self._held: dict[str, Array] = {}

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, key: str) -> Array:
        if key not in self._held:
            self._held[key] = self._readers[key].rows(self.start, self.stop)
        return self._held[key][: len(self)]

    def extended(self, key: str) -> Array:
        """The block's rows and the one after. The last row of all is followed by itself."""
        if len(self._held.get(key, ())) <= len(self):
            self._held[key] = self._readers[key].rows(self.start, self.stop + 1)
        return self._held[key]


def scan(
    columns: Mapping[str, Column], rows: int | None = None, seams: Rows | None = None, scale: int = 1
) -> Iterator[Block]:
    """Blocks of the first `rows` rows, by default all, in order, and `scale` times the usual size. Where one of the
    ascending `seams` is near, a block begins there."""
    rows = min(map(len, columns.values())) if rows is None else rows
    row_bytes = max(1, sum(column.row_bytes for column in columns.values()))
    block_rows = max(1, min(rows, BLOCK_ROWS, scale * BLOCK_BYTES // row_bytes))
    threads = thread_count()
    pool = reading_pool(threads)
    # Each read has a cost of its own, so a narrow column is read for several blocks at once.
    share = BLOCK_BYTES // len(columns)
    readers = {
        key: _ReadAhead(column, max(block_rows, min(rows, BLOCK_ROWS, share // max(1, column.row_bytes))), pool)
        for key, column in columns.items()
    }
    try:
        stop = 0
        while stop < rows:
            start, stop = stop, min(stop + block_rows, rows)
            if seams is not None and stop < rows:
                low, high = seams.searchsorted([stop - block_rows // 2, stop], "right")
                stop = int(seams[high - 1]) if low < high else stop
            for ahead in range(min(threads, 4) + 1):  # What this block needs is queued before what later ones do.
                for reader in readers.values():
                    reader.advance(start, min(stop + ahead * block_rows, rows) + 1)
            yield Block(start, stop, readers)
    finally:
        pool.shutdown(cancel_futures=True)


def spooled(column: Column, shape: tuple[int, ...]) -> Column:
    """The values of `column` as `shape`, where scattered reads are cheap: in a temporary file, unless they are so."""
    if column.stripe == 1 and shape == column.shape:
        return column

    def copy() -> Column:
        file = ScratchFile(as_bytes(block[""]) for block in scan({"": column}))
        return with_vocabulary(FileColumn(file, 0, shape, column.dtype), column.vocabulary)

    return Deferred(shape, column.dtype, copy, column.is_text)
