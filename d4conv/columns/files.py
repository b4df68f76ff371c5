"""Columns that lie in a file as plain bytes."""

import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from d4conv.columns.base import Array, ArrayColumn, Column, Rows
from d4conv.errors import D4convError, DamagedError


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
    """A nameless temporary file, which not even a killed process leaves behind."""

    def __init__(self, parts: Iterable[Any] = ()) -> None:
        self.name, self.size = "a temporary file", 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for part in parts:
            self.append(part)

    def append(self, part: Any) -> int:
        """Gives the offset of `part`."""
        offset = self.size
        self.size += self._file.write(part)
        return offset

    def read(self, offset: int, size: int) -> bytes:
        self._file.flush()
        return os.pread(self._file.fileno(), size, offset)

    @contextmanager
    def opened(self) -> Iterator[int]:
        self._file.flush()
        yield self._file.fileno()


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
