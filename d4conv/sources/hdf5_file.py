"""An open HDF5 file: its tree, its attributes, and each dataset as a column."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from d4conv import limits
from d4conv.columns.base import Array, ArrayColumn, Column
from d4conv.columns.files import DataFile, FileColumn
from d4conv.columns.text import plain_value
from d4conv.errors import D4convError, parsing
from d4conv.sources.hdf5_chunks import ChunkedColumn

_SMALL_CHUNK_BYTES = 4096
"""Below this, the work for each chunk outweighs inflating it, and HDF5's loop in C is the faster."""
_CHUNKS_PER_READ = 2048
"""HDF5 holds several kilobytes for each chunk of a selection."""
_PLUGINS = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32008: "bitshuffle", 32013: "ZFP", 32015: "Zstandard",
            32017: "SZ", 32018: "FCIDECOMP", 32024: "SZ3", 32026: "Blosc2", 32028: "SPERR"}  # fmt: skip


def encode_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


class Hdf5File:
    """Anything that would bring in another file is refused unless `external` is set."""

    def __init__(self, path: Path, external: bool = False) -> None:
        self._data, self._external, self._links_allowed = DataFile(path), external, external
        with parsing("the HDF5 file"):
            try:
                self.root = h5py.File(path, "r")
            except BlockingIOError as error:
                raise D4convError("another program has it open for writing. Run again once that is done.") from error
            self._addresses_hold = not self.root.userblock_size

    def refuse_external_links(self) -> None:
        def look(name: bytes, info: Any) -> bytes | None:
            return None if info.type in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT) else name

        if not self._links_allowed and (found := self.root.id.links.visit(look, info=True)):
            raise _external(found.decode(errors="replace"), "is a link to")
        self._links_allowed = True

    def _members(self, group: Any) -> list[bytes]:
        """Names that are safe to open. A soft link may lead through an external one anywhere in the file."""
        found: dict[bytes, int] = {}
        group.links.iterate(lambda name, info: found.__setitem__(name, info.type), info=True)
        if set(found.values()) - {h5py.h5l.TYPE_HARD}:
            self.refuse_external_links()
        return list(found)

    def names(self, path: str = "") -> list[str]:
        """The members of a group."""
        group = h5py.h5g.open(self.root.id, encode_name(path or "/"))
        return [name.decode("utf-8", "surrogateescape") for name in self._members(group)]

    def walk(self, path: str = "") -> Iterator[tuple[str, Any]]:
        """The group at `path` and all below it, through soft links: relative names with low-level objects."""
        pending: list[tuple[str, Any, tuple[Any, ...]]] = [
            ("", h5py.h5o.open(self.root.id, encode_name(path or "/")), ())
        ]
        seen = 0
        while pending:
            name, node, above = pending.pop()
            seen += 1
            limits.require(seen, 2 * limits.COLUMNS, "or more groups and columns")
            limits.require(len(above), limits.NESTING, "levels of nesting")
            if isinstance(node, h5py.h5g.GroupID):
                if node in above:
                    continue  # A link back up the tree adds nothing.
                for member in reversed(self._members(node)):
                    child = f"{name}/{member.decode('utf-8', 'surrogateescape')}".removeprefix("/")
                    with parsing(f"the link {child}"):
                        if (found := _follow(node, member)) is not None:
                            pending.append((child, found, (*above, node)))
            yield name, node

    def attributes(self, node: Any) -> dict[str, Array]:
        if not h5py.h5a.get_num_attrs(node):
            return {}
        names: list[bytes] = []
        h5py.h5a.iterate(node, names.append)
        return {plain_value("a name", name): self._attribute(node, name) for name in names}

    def _attribute(self, node: Any, name: bytes) -> Array:
        stored = h5py.h5a.open(node, name)
        if stored.shape == () and stored.get_type() == h5py.h5t.NATIVE_INT64:
            # Every episode of a Minari or robomimic file has such numbers, and h5py's general way is slow.
            stored.read(number := np.empty((), np.int64), h5py.h5t.NATIVE_INT64)
            return number
        kinds = {h5py.h5g.GroupID: h5py.Group, h5py.h5d.DatasetID: h5py.Dataset}
        value = kinds.get(type(node), h5py.Datatype)(node).attrs[name]
        if isinstance(value, h5py.Empty):
            return np.empty(0)
        values = np.asarray(value)
        if values.dtype.kind not in "OV":
            return values
        # References and records, which dimension scales leave on ordinary files, are kept as text.
        items = (item if isinstance(item, str | bytes) else str(item) for item in values.ravel().tolist())
        return np.fromiter(items, object, values.size).reshape(values.shape)

    def require_inside(self, name: str, node: Any) -> None:
        if not self._external:
            layout = node.get_create_plist()
            if layout.get_external_count() or (layout.get_layout() == h5py.h5d.VIRTUAL and _has_outside_parts(layout)):
                raise _external(name, "takes its values from")

    def require_backed(self, declared: int) -> None:
        if not self._external:
            limits.require_backed(declared, self._data.size)

    def column(self, name: str, node: Any) -> Column:
        """The dataset `node`, by the fastest way that gives what h5py would."""
        self.require_inside(name, node)
        dataset = h5py.Dataset(node, readonly=True)
        if dataset.shape is None:
            return ArrayColumn(np.empty(0))
        general = _ThroughH5py(name, dataset)
        dtype = dataset.dtype
        if dtype.kind not in "biuf" or not dataset.shape or not dataset.size:
            return general
        plain = self._addresses_hold and node.fileno == self.root.id.fileno
        plain = plain and node.get_type() == h5py.h5t.py_create(dtype, logical=True)
        if dataset.chunks:
            chunk_bytes = math.prod(dataset.chunks) * dtype.itemsize
            limits.require(chunk_bytes, limits.CHUNK_BYTES, f"bytes in one chunk of {name}")
            self.require_backed(chunk_bytes)
            if chunk_bytes >= _SMALL_CHUNK_BYTES:
                return ChunkedColumn(dataset, self._data, _filters(node) if plain else None, general.read_box)
        elif plain and (offset := node.get_offset()) is not None:
            return FileColumn(self._data, offset, dataset.shape, dtype)
        return general

    def read_rows(self, name: str, start: int, stop: int) -> Array:
        """Rows of the dataset at `name`, with the least overhead."""
        with parsing(f"{name} at rows {start:,} to {stop - 1:,}"):
            node = h5py.h5d.open(self.root.id, encode_name(name))
            if node.get_offset() is None:  # Only then can its values lie elsewhere.
                self.require_inside(name, node)
            layout = Layout.of(node)
            if layout.shape and stop - start + 1 >= layout.shape[0] and (values := layout.read(node)) is not None:
                return values[start:stop]
            return _ThroughH5py(name, h5py.Dataset(node, readonly=True)).read(start, stop)


def _follow(group: Any, member: bytes) -> Any:
    """None for a soft link that leads nowhere, and so holds nothing."""
    try:
        return h5py.h5o.open(group, member)
    except KeyError:
        if group.links.get_info(member).type != h5py.h5l.TYPE_SOFT:
            raise
        return None


class Layout(NamedTuple):
    """A dataset's shape and type, by HDF5's cheapest calls: some files have a million small datasets."""

    shape: tuple[int, ...] | None
    dtype: np.dtype[Any]
    in_memory: Any
    """HDF5's name for `dtype`, or None unless that is a number."""

    @classmethod
    def of(cls, node: Any) -> "Layout":
        return cls(node.shape, *_types(node.get_type().encode()))

    def read(self, node: Any) -> Array | None:
        """All of a dataset of numbers. If that fails, a general read will word the error."""
        if self.in_memory is None or self.shape is None:
            return None
        values = np.empty(self.shape, self.dtype)
        try:
            node.read(h5py.h5s.ALL, h5py.h5s.ALL, values, self.in_memory)
        except OSError:
            return None
        return values


@lru_cache(maxsize=256)
def _types(encoded: bytes) -> tuple[np.dtype[Any], Any]:
    dtype = h5py.h5t.decode(encoded).dtype
    return dtype, h5py.h5t.py_create(dtype) if dtype.kind in "biuf" else None


def root_attribute(path: Path, name: str) -> bytes | None:
    """The text of one of the file's own attributes, if it has it."""
    with parsing("the HDF5 file"):
        found = Hdf5File(path).root.attrs
        return encode_name(plain_value(name, found[name])) if name in found else None


class _ThroughH5py(Column):
    def __init__(self, name: str, dataset: Any) -> None:
        self._name, self._dataset = name, dataset
        element = dataset.dtype  # An array dtype adds axes.
        self.shape, self.dtype = dataset.shape + element.shape, element.base.newbyteorder("=")
        self.stripe = dataset.chunks[0] if dataset.chunks else 1

    def read_box(self, box: tuple[slice, ...]) -> Array:
        rows = f" at rows {box[0].start:,} to {min(box[0].stop, len(self)) - 1:,}" if box else ""
        with parsing(f"column {self._name}{rows}"):
            try:
                values = self._dataset[box or ...]
            except OSError:
                _require_filters(self._name, self._dataset.id)
                values = self._dataset[box or ...]
            return np.asarray(values).astype(self.dtype, copy=False)

    def read(self, start: int, stop: int) -> Array:
        step = self.stripe * _CHUNKS_PER_READ if self._dataset.chunks else max(1, stop - start)
        parts = [self.read_box((slice(first, min(first + step, stop)),)) for first in range(start, stop, step)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *parts])

    def load(self) -> Array:
        return self.read_box(())


def _external(name: str, how: str) -> D4convError:
    return D4convError(f"{name} {how} another file. If you trust this file, allow that with --set external=true.")


def _has_outside_parts(layout: Any) -> bool:
    return any(layout.get_virtual_filename(index) != "." for index in range(layout.get_virtual_count()))


def _filters(node: Any) -> list[int]:
    layout = node.get_create_plist()
    return [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]


def _require_filters(name: str, node: Any) -> None:
    for code in _filters(node):
        if not h5py.h5z.filter_avail(code):
            with suppress(ImportError):
                import hdf5plugin  # noqa: F401  (importing it registers its filters)
        if not h5py.h5z.filter_avail(code):
            raise D4convError(
                f"{name} is compressed with the HDF5 filter {_PLUGINS.get(code, 'numbered')} ({code}), which is not "
                "installed. Most filters come with `pip install hdf5plugin`."
            )
