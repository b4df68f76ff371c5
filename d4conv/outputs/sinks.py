"""Where a writer puts its arrays."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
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
READ_ONLY = 0o444
"""tensordict maps its files writable, so an in-place operation on a loaded tensor would change the dataset."""


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
            if hasattr(os, "posix_fadvise"):
                # This starts the write to disk now, beside the inflating, in place of one long wait at the end.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self._waiting = bytearray()

    def close(self) -> File:
        self._append(b"")
        return File(self._size, self._hasher.hexdigest())


class FolderSink(Sink):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        path.mkdir()
        self._files: dict[str, _Growing] = {}

    def _begin(self, name: str) -> _Growing:
        self._files[name] = _Growing(
            self.path / name, min(_WAITING_BYTES, 16 * _WAITING_BYTES // (len(self._files) + 1))
        )
        return self._files[name]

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
        with ThreadPoolExecutor(16) as pool:  # The file system commits waiting flushes together.
            names = checksums.files_below(self.path)
            # What another library wrote is hashed only now, and can go to the disk meanwhile.
            early = pool.map(flush, [self.path / name for name in names if name not in self._files])
            files = {
                name: self._files[name].close() if name in self._files else _record(self.path / name) for name in names
            }
            described = describe(files)
            (self.path / manifest.NAME).write_bytes(manifest.encode(described))
            paths = [self.path / name for name in (*files, manifest.NAME)]
            for path in paths:
                if path.suffix != ".json":
                    path.chmod(path.stat().st_mode & READ_ONLY)
            folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(self.path)}
            list(chain(early, pool.map(flush, [*paths, *folders])))
        return described


def _record(path: Path) -> File:
    return File(path.stat().st_size, checksums.of_file(path))
