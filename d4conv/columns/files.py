"""Columns that lie in a file as plain bytes."""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from d4conv.columns.base import Array, ArrayColumn, Column, Rows
from d4conv.errors import D4convError, DamagedError

_WRITE_BYTES = 1 << 21


class DataFile:
    """A file that is opened for each read, so that thousands of columns need no more than a few descriptors."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = path.name, path.absolute()
        status = path.stat()
        self.size, self._identity = status.st_size, (status.st_ino, status.st_mtime_ns)

    @contextmanager
    def opened(self) -> Iterator[int]:
        descriptor = os.open(self._path, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            if (status.st_ino, status.st_mtime_ns) != self._identity:
                raise D4convError(f"{self.name} changed while it was being read. Run again once it is complete.")
            yield descriptor
        finally:
            os.close(descriptor)


class ScratchFile(DataFile):
    """A nameless temporary file, which not even a killed process leaves behind. Another thread does the writing."""

    def __init__(self, parts: Iterable[Any] = ()) -> None:
        self.name, self.size = "a temporary file", 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._writing: Future[int] | None = None
        self._waiting: list[Any] = []
        self._handed_over = self._flushed = 0
        self._lock = threading.Lock()
        for part in parts:
            self.append(part)

    def append(self, part: bytes | memoryview) -> int:
        """Gives the offset of `part`, which must stay unchanged."""
        offset = self.size
        self._waiting.append(part)
        self.size += len(part)
        if self.size - self._handed_over >= _WRITE_BYTES:
            self._hand_over()
        return offset

    def _hand_over(self) -> None:
        self._await_writer()
        writer = ThreadPoolExecutor(1)
        self._writing = writer.submit(self._file.write, b"".join(self._waiting))
        writer.shutdown(wait=False)
        self._waiting, self._handed_over = [], self.size

    def _await_writer(self) -> None:
        if self._writing:
            self._writing.result()

    def _settled(self) -> int:
        if self._flushed < self.size:
            with self._lock:
                if self._waiting:
                    self._hand_over()
                self._await_writer()
                self._file.flush()
                self._flushed = self.size
        return self._file.fileno()

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._settled(), size, offset)

    @contextmanager
    def opened(self) -> Iterator[int]:
        yield self._settled()


def as_bytes(values: Array) -> memoryview:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


class FileColumn(Column):
    """C-ordered values at an offset of a file."""

    def __init__(
        self,
        file: DataFile,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self._file, self._offset, self._stored = file, offset, dtype
        self.shape, self.dtype = shape, dtype.newbyteorder("=")
        needed = offset + math.prod(shape) * dtype.itemsize
        if min(shape, default=0) < 0 or dtype.hasobject:
            raise DamagedError(f"{file.name} is declared as {dtype}{list(shape)}, which it cannot be.")
        if needed > file.size:
            raise DamagedError(f"{file.name} is cut short: it has {file.size:,} of {needed:,} bytes. Copy it again.")

    def read(self, start: int, stop: int) -> Array:
        out = np.empty((stop - start, *self.shape[1:]), self._stored)
        rest, offset = as_bytes(out), self._offset + start * self.row_bytes
        with self._file.opened() as descriptor:
            while rest:
                count = os.preadv(descriptor, [rest], offset)
                if not count:
                    raise DamagedError(f"{self._file.name} is cut short. Copy it again.")
                rest, offset = rest[count:], offset + count
        return out.astype(self.dtype, copy=False)

    def _mapped(self) -> Array:
        if not math.prod(self.shape):
            return np.empty(self.shape, self._stored)
        with self._file.opened() as descriptor:
            pages = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        return np.ndarray(self.shape, self._stored, pages, self._offset)

    def _take_near(self, rows: Rows) -> Array:
        # A map touches only the pages of these rows, and dropping it gives them back.
        return self._mapped()[rows]

    def pinned(self) -> Column:
        return ArrayColumn(self._mapped())


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is Fortran's, and the dtype. Leaves `stream` at the first value."""
    old = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)


def open_npy(path: Path) -> Column:
    with path.open("rb") as stream:
        shape, _, dtype = read_npy_header(stream)
        return FileColumn(DataFile(path), stream.tell(), shape, dtype) if shape else ArrayColumn(np.load(path))
