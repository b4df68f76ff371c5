"""NumPy's .npz archives."""

import os
import struct
import threading
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from d4conv import limits
from d4conv.columns.base import ArrayColumn, Column
from d4conv.columns.files import DataFile, FileColumn, ScratchFile, read_npy_header
from d4conv.columns.threads import thread_count
from d4conv.columns.views import Deferred
from d4conv.errors import D4convError, parsing
from d4conv.sources import pickles
from d4conv.sources.table import Table, admit

_STEP = 1 << 20
_AHEAD_BYTES = 1 << 30
"""A larger member is inflated only if it is needed."""


def read(path: Path, external: bool) -> Table:
    file = DataFile(path)
    columns: dict[str, Column] = {}
    large: list[Column] = []
    with parsing("the .npz archive"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members:
            raise D4convError("it is a zip archive with no .npy arrays. Unpack it and name the dataset inside.")
        limits.require(len(members), limits.COLUMNS, "columns")
        limits.require_backed(sum(member.file_size for member in members), file.size)
        for member in members:
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as stream:
                shape, fortran, dtype = read_npy_header(stream)
                if dtype.hasobject:
                    columns |= _unpacked(name, pickles.load(stream, name))
                    continue
                start = stream.tell()
            if start + np.prod(shape, dtype=object) * dtype.itemsize != member.file_size:
                raise ValueError(f"{name} does not have the size that its header declares")
            columns[name] = _deferred(file, member, start, shape, fortran, dtype)
            if _STEP < member.file_size <= _AHEAD_BYTES and shape:
                large.append(columns[name])
    # A member can only be inflated and verified from its start, on one core. So all begin now, the largest first.
    large.sort(key=lambda column: len(column) * column.row_bytes)
    for _ in range(min(thread_count(), len(large))):
        threading.Thread(target=_open_each, args=(large,), daemon=True).start()
    return Table("npz", admit(columns))


def _open_each(columns: list[Column]) -> None:
    with suppress(IndexError, D4convError, OSError):  # Whoever needs that column will meet its error.
        while True:
            columns.pop().read(0, 0)


def _deferred(
    file: DataFile, member: zipfile.ZipInfo, start: int, shape: tuple[int, ...], fortran: bool, dtype: np.dtype[Any]
) -> Column:
    def open_column() -> Column:
        with parsing(f"column {member.filename}"), file.opened() as descriptor:
            name_length, extra_length = struct.unpack("<HH", os.pread(descriptor, 4, member.header_offset + 26))
            offset = member.header_offset + 30 + name_length + extra_length
            parts = _verified(_contents(descriptor, offset, member), member)
            if member.compress_type == zipfile.ZIP_STORED:
                holder = file
                for _ in parts:
                    pass
            else:
                holder, offset = ScratchFile(parts), 0
        if fortran or not shape:
            stored = FileColumn(holder, offset + start, (1, *shape[::-1]), dtype)
            return ArrayColumn(stored.load().reshape(shape[::-1]).T)
        return FileColumn(holder, offset + start, shape, dtype)

    return Deferred(shape, dtype, open_column)


def _contents(descriptor: int, offset: int, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """The member's bytes. ISA-L inflates several times as fast as the zlib behind `zipfile`."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise D4convError(f"{member.filename} is compressed in a way that NumPy never writes. Save it with savez.")
    inflater = isal_zlib.decompressobj(-15)
    for first in range(0, member.compress_size, _STEP):
        data = os.pread(descriptor, min(_STEP, member.compress_size - first), offset + first)
        if not data:
            return
        if member.compress_type == zipfile.ZIP_STORED:
            yield data
            continue
        while part := inflater.decompress(data, 4 * _STEP):
            yield part
            data = inflater.unconsumed_tail


def _verified(parts: Iterator[bytes], member: zipfile.ZipInfo) -> Iterator[bytes]:
    checksum = size = 0
    for part in parts:
        checksum, size = isal_zlib.crc32(part, checksum), size + len(part)
        if size > member.file_size:
            break
        yield part
    if (checksum, size) != (member.CRC, member.file_size):
        raise ValueError("its checksum is wrong")


def _unpacked(name: str, values: Any) -> dict[str, Column]:
    """An object array as columns. `savez` wraps a dict of arrays in a scalar, and a list of dicts in a vector."""
    if isinstance(values, np.ndarray) and values.dtype.hasobject and not values.shape:
        values = values.item()
    if isinstance(values, dict) and values:
        return {
            path: column for key, item in values.items() for path, column in _unpacked(f"{name}/{key}", item).items()
        }
    if not isinstance(values, np.ndarray):
        boxed = np.empty((), object)
        boxed[()] = values
        return {name: ArrayColumn(boxed)}
    if not values.dtype.hasobject or values.ndim != 1 or not len(values):
        return {name: ArrayColumn(values)}
    items = values.tolist()
    if all(isinstance(item, dict) for item in items) and any(items):
        return _by_key(name, items)
    if len({(type(item), getattr(item, "shape", None)) for item in items}) == 1 and _is_numeric(items[0]):
        return {name: ArrayColumn(np.array(items))}
    return {name: ArrayColumn(values)}


def _is_numeric(item: Any) -> bool:
    return isinstance(item, int | float | np.ndarray | np.generic) and np.asarray(item).dtype.kind in "biuf"


def _by_key(name: str, items: list[dict[Any, Any]]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    keys = dict.fromkeys(key for item in items for key in item)
    limits.require(len(keys), limits.COLUMNS, f"keys in {name}")
    for key in keys:
        sample = next(item[key] for item in items if key in item)
        blank: Any = type(sample)() if isinstance(sample, dict | str | int | float | np.generic) else None
        blank = np.zeros_like(sample) if isinstance(sample, np.ndarray) else blank
        columns |= _unpacked(f"{name}/{key}", np.fromiter((item.get(key, blank) for item in items), object))
        present = np.array([key in item for item in items])
        if not present.all():
            columns[f"present/{name}/{key}"] = ArrayColumn(present)
    return columns
