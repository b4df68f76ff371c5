"""An HDF5 file that is being written, for the two formats that need one."""

import errno
import os
import re
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5f, h5p, h5s, h5t

from d4conv.columns.base import Array, Column
from d4conv.errors import D4convError

_MARGIN_BYTES = 1 << 19
"""Room for the structure that HDF5 writes on closing."""
_STRING_OVERHEAD_BYTES = 64
_FLUSH_BYTES = 3 << 23
"""Each flush commits the file system's journal, so it waits for this much."""
_PIECES_PER_WRITE = 1024
"""The least that a POSIX system in use allows in one `pwritev`."""


class Hdf5Target:
    """HDF5 lays out the structure and stores strings. Numbers go straight to the places that it gives them, many
    datasets in one call.

    HDF5 can crash when it closes a file after a failed write. So the disk space for each write is claimed first, and
    a full disk is an ordinary error in `reserve`.
    """

    def __init__(self, path: Path, groups: int = 0) -> None:
        with path.open("xb") as trial:
            _claim(trial.fileno(), _MARGIN_BYTES)
        self.file = h5py.File(h5f.create(os.fsencode(path), fcpl=untimed(h5p.FILE_CREATE), fapl=_access(groups)))
        self._raw = path.open("r+b", buffering=0)
        self.pieces: list[tuple[int, Array]] = []
        """What `write_out` will write, and where."""
        self._flusher = ThreadPoolExecutor(1)
        self._flushing: Future[None] | None = None
        self._unflushed = 0

    def reserve(self, size: int) -> None:
        _claim(self._raw.fileno(), self.file.id.get_filesize() + size + _MARGIN_BYTES)

    def write_out(self) -> None:
        run: list[Array] = []
        start = stop = 0
        for offset, values in sorted(self.pieces, key=itemgetter(0)):
            if offset != stop or len(run) == _PIECES_PER_WRITE:
                self._write(run, start, stop)
                run, start = [], offset
            run.append(values)
            stop = offset + values.nbytes
        self._write(run, start, stop)
        self.pieces.clear()

    def _write(self, run: list[Any], start: int, stop: int) -> None:
        self._unflushed += stop - start
        while start < stop:
            written = os.pwritev(self._raw.fileno(), run, start)
            start += written
            run = [b"".join(run)[written:]] if start < stop else []

    def flush_behind(self) -> None:
        """Let the disk catch up beside the inflating, in place of one long wait at the end."""
        if self._unflushed >= _FLUSH_BYTES and (self._flushing is None or self._flushing.done()):
            self._await_flush()
            self._flushing, self._unflushed = self._flusher.submit(os.fsync, self._raw.fileno()), 0

    def _await_flush(self) -> None:
        if self._flushing is not None:
            self._flushing.result()

    def seal(self) -> None:
        """End HDF5's part. Numbers can still be written to their places, and no other byte changes."""
        if self.file:
            with system_errors():
                self.file.flush()
                size = self.file.id.get_filesize()
                self.file.close()
            self._raw.truncate(size)

    def close(self) -> None:
        self.write_out()
        self._await_flush()
        self._flusher.shutdown()
        self.seal()
        self._raw.close()

    def abandon(self) -> None:
        self._flusher.shutdown()
        with suppress(OSError, RuntimeError), closing(self._raw):
            self.file.close()


class DatasetWriter:
    """Datasets of one name and kind in one group after another. Rows come in any portions, and fill them in turn."""

    def __init__(self, target: Hdf5Target, name: str, dtype: np.dtype[Any], group_of: Callable[[int], str]) -> None:
        self._target, self._name, self.is_text, self._group_of = target, name.encode(), dtype.hasobject, group_of
        self._stored = h5t.py_create(dtype, logical=True)
        self._properties = untimed(h5p.DATASET_CREATE)
        self._properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        self._offsets, self._rows = array("q"), array("i")
        self._number = self._filled = 0

    def create(self, group: Any, shape: tuple[int, ...]) -> None:
        dataset = h5d.create(group, self._name, self._stored, space_of(shape), self._properties)
        self._offsets.append(dataset.get_offset() or 0)
        self._rows.append(shape[0] if shape else 1)

    def lowest_offsets(self) -> Array:
        """For each dataset, the lowest place that it or a later one fills. HDF5 may put a small one in a gap."""
        offsets = np.array(self._offsets)
        return np.minimum.accumulate(np.where(offsets, offsets, np.iinfo(np.int64).max)[::-1])[::-1]

    def append(self, values: Array) -> None:
        """`values` are contiguous, of the writer's dtype, and stay unchanged until the target writes them out."""
        while values.size:
            room = self._rows[self._number] - self._filled
            part, values = values[:room], values[room:]
            if self.is_text:
                self._write_strings(part)
            else:
                row_bytes = part.nbytes // len(part)
                self._target.pieces.append((self._offsets[self._number] + self._filled * row_bytes, part))
            self._filled += len(part)
            if len(part) == room:
                self._number, self._filled = self._number + 1, 0

    def _write_strings(self, values: Array) -> None:
        self._target.reserve(sum(map(len, values.ravel().tolist())) + _STRING_OVERHEAD_BYTES * values.size)
        dataset = h5d.open(self._target.file.id, self._group_of(self._number).encode() + b"/" + self._name)
        box, (rows, *rest) = dataset.get_space(), dataset.shape or (1,)
        if len(values) < rows:
            box.select_hyperslab((self._filled, *[0] * len(rest)), (len(values), *rest))
        dataset.write(space_of((values.size,)), box, values)


def stored_bytes(count: int, dtype: np.dtype[Any]) -> int:
    """The size of a dataset of `count` values. Strings lie elsewhere, and it only points to them."""
    return count * (16 if dtype.hasobject else dtype.itemsize)


@lru_cache(maxsize=4096)
def space_of(shape: tuple[int, ...]) -> Any:
    return h5s.create_simple(shape)


def untimed(kind: Any) -> Any:
    """Creation properties that store no time, so that the same request gives the same bytes."""
    properties = h5p.create(kind)
    properties.set_obj_track_times(False)
    return properties


def _access(groups: int) -> Any:
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fclose_degree(h5f.CLOSE_STRONG)
    access.set_file_locking(False, True)
    # Since HDF5 1.8, of 2008, groups are compact, attributes may be large, and structure has checksums.
    access.set_libver_bounds(h5f.LIBVER_V18, h5f.LIBVER_V18)
    # Little is read back, so holding values or much structure only costs copies and memory.
    access.set_sieve_buf_size(0)
    access.set_meta_block_size(1 << 14)
    cache = access.get_mdc_config()
    cache.set_initial_size = True
    # The fastest cache is the smallest that holds most of the index of the groups' names.
    cache.initial_size = cache.min_size = cache.max_size = min((1 << 15) + 6 * groups, 1 << 18)
    access.set_mdc_config(cache)
    return access


def _claim(descriptor: int, size: int) -> None:
    claimed = os.fstat(descriptor).st_size
    if size > claimed and hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(descriptor, claimed, size - claimed)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # Not every file system can.
                raise


def storage_of(key: str, column: Column, dtype: np.dtype[Any]) -> tuple[np.dtype[Any], Callable[[Array], Array]]:
    """The dtype to store, and the function that gives it: HDF5 holds text as real strings, not as codes."""
    if column.vocabulary is None:
        return dtype, lambda values: np.ascontiguousarray(values, dtype)
    words = column.vocabulary.words
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", "".join(words)):
        raise D4convError(
            f"{key} has a string with a NUL or a lone surrogate, which HDF5 cannot store. "
            "Use --to tensordict or --to memmap, or leave it out with --drop."
        )
    text = h5py.string_dtype()
    table = np.fromiter(map(str.encode, words, repeat("utf-8"), repeat("surrogateescape")), object, len(words))
    return text, lambda codes: table[codes].astype(text)


@contextmanager
def system_errors() -> Iterator[None]:
    """HDF5 reports a full disk as any of several exceptions, with the cause deep in a long message."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        found = re.search(r"errno = (\d+)", str(error))
        if not found and not isinstance(error, RuntimeError):
            raise
        code = int(found[1]) if found else errno.EIO
        raise OSError(code, os.strerror(code)) from error
