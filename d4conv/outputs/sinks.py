"""Where a writer puts its arrays."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from d4conv import checksums
from d4conv.columns.base import Array
from d4conv.columns.files import as_bytes
from d4conv.outputs import manifest
from d4conv.outputs.manifest import File, Manifest

Append = Callable[[Array], None]
_WAITING_BYTES = 1 << 18
"""The most that one file holds back. Of thousands of files, the later ones hold back less."""
_SETTLE_BYTES = 1 << 21
"""Linux caches a file in pages up to this size, and one that is sent to disk unfinished is written twice."""
READ_ONLY = 0o444
"""tensordict maps its files writable, so an in-place operation on a loaded tensor would change the dataset."""


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _release(descriptor: int, size: int) -> None:
    """Start writing the first `size` bytes to disk, and free the pages of those that are there.

    That spares one long wait at the end, and later writes reuse the pages, which is faster than taking fresh ones.
    """
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, size, os.POSIX_FADV_DONTNEED)


class Sink(ABC):
    """A new output at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def array(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Append:
        """Begin an array, whose rows are then appended in order."""

    @abstractmethod
    def finish(self, describe: Callable[[dict[str, File]], Manifest]) -> Manifest:
        """Add the manifest, which `describe` makes from the list of files, and flush everything to the disk."""


class _Growing:
    """A file that is hashed as it grows, and open only while it does. Small parts wait to be written together."""

    def __init__(self, path: Path, patience: int) -> None:
        self._path, self._patience, self._hasher, self._size = path, patience, checksums.Hasher(), 0
        self._waiting = bytearray()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)

    def write(self, data: bytes | memoryview) -> None:
        self._hasher.update(data)
        self._size += len(data)
        if len(self._waiting) + len(data) < self._patience:
            self._waiting += data
        else:
            self._append(data)

    def _append(self, data: bytes | memoryview) -> None:
        with self._path.open("ab", buffering=0) as file:
            for part in (memoryview(self._waiting), memoryview(data)):
                while part:
                    part = part[file.write(part) :]
            _release(file.fileno(), self._size)
        self._waiting = bytearray()

    def close(self) -> File:
        self._append(b"")
        return File(self._size, self._hasher.hexdigest())


class Followed:
    """A file that another writer fills in any order. It is hashed as far as that writer says it is settled."""

    def __init__(self, path: Path) -> None:
        self._path, self._hasher, self._hashed = path, checksums.Hasher(), 0

    def settle(self, size: int) -> bool:
        """The first `size` bytes will not change again. Says whether that sent any more of them to disk."""
        size -= size % _SETTLE_BYTES
        if size <= self._hashed:
            return False
        with self._path.open("rb") as file:
            checksums.feed(self._hasher, file, range(self._hashed, size))
            _release(file.fileno(), size)
        self._hashed = size
        return True

    def close(self) -> File:
        size = self._path.stat().st_size
        with self._path.open("rb") as file:
            checksums.feed(self._hasher, file, range(self._hashed, size))
        return File(size, self._hasher.hexdigest())


class FolderSink(Sink):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        path.mkdir()
        self._files: dict[str, _Growing | Followed] = {}

    def _begin(self, name: str) -> _Growing:
        patience = min(_WAITING_BYTES, 16 * _WAITING_BYTES // (len(self._files) + 1))
        self._files[name] = file = _Growing(self.path / name, patience)
        return file

    def follow(self, name: str) -> Followed:
        """Count in a file that the caller writes."""
        self._files[name] = file = Followed(self.path / name)
        return file

    def put(self, name: str, content: bytes) -> None:
        self._begin(name).write(content)

    def raw(self, name: str, dtype: np.dtype[Any], header: bytes = b"") -> Append:
        file = self._begin(name)
        file.write(header)
        return lambda values: file.write(as_bytes(values.astype(dtype, copy=False))) if values.size else None

    def array(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Append:
        header = io.BytesIO()
        fields = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
        np.lib.format.write_array_header_1_0(header, fields)
        return self.raw(f"{name}.npy", dtype, header.getvalue())

    def finish(self, describe: Callable[[dict[str, File]], Manifest]) -> Manifest:
        files = {name: self._files[name].close() for name in sorted(self._files)}
        described = describe(files)
        (self.path / manifest.NAME).write_bytes(manifest.encode(described))
        paths = [self.path / name for name in (*files, manifest.NAME)]
        for path in paths:
            if path.suffix != ".json":
                path.chmod(path.stat().st_mode & READ_ONLY)
        folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(self.path)}
        with ThreadPoolExecutor(16) as pool:  # The file system commits waiting flushes together.
            list(pool.map(flush, [*paths, *folders]))
        return described
