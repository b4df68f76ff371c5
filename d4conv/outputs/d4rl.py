"""One HDF5 file in D4RL's own layout, with true next observations and a flag on every episode's last row."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from d4conv import checksums, keys
from d4conv.columns.base import Array, Column
from d4conv.columns.text import encoded
from d4conv.errors import DamagedError, parsing
from d4conv.outputs import manifest as manifests
from d4conv.outputs.hdf5_target import DatasetWriter, Hdf5Target, storage_of, stored_bytes, system_errors
from d4conv.outputs.manifest import File, Manifest, Stored
from d4conv.outputs.sinks import READ_ONLY, Append, Sink, flush
from d4conv.outputs.writer import Output
from d4conv.recipe.names import portable
from d4conv.segment.batches import Batch
from d4conv.sources.hdf5_file import Hdf5File, encode_name

_TOPS = {
    keys.OBSERVATION: "observations",
    keys.NEXT_OBSERVATION: "next_observations",
    keys.ACTION: "actions",
    keys.REWARD: "rewards",
}
_BESIDE = "metadata/"
"""Loaders of this layout expect whatever is not per row to lie here."""
_CHECKSUM, _DIGITS = f"{_BESIDE}_d4conv/checksum", 16


class _FileSink(Sink):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.target = Hdf5Target(path)

    def dataset(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Append:
        self.target.reserve(stored_bytes(math.prod(shape), dtype))
        parent, _, leaf = name.rpartition("/")
        writer = DatasetWriter(self.target, leaf, dtype, lambda number: parent)
        with system_errors():
            writer.create(self.target.file.require_group(parent or "/").id, shape)

        def append(values: Array) -> None:
            with system_errors():
                writer.append(np.ascontiguousarray(values, dtype))
            self.target.write_out()

        return append

    def array(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Append:
        return self.dataset(_BESIDE + name, shape, dtype)

    def finish(self, describe: Callable[[dict[str, File]], Manifest]) -> Manifest:
        described = describe({})
        text, file = manifests.encode(described), self.target.file
        self.target.reserve(len(text))
        with system_errors():
            file.attrs[manifests.NAME] = np.bytes_(text)
            offset = file.create_dataset(_CHECKSUM, data=np.zeros(_DIGITS, np.uint8)).id.get_offset()
        self.target.close()
        with self.path.open("r+b") as closed:
            os.pwrite(closed.fileno(), _checksum_around(self.path, offset), offset)
        self.path.chmod(self.path.stat().st_mode & READ_ONLY)
        flush(self.path)
        return described


def _checksum_around(path: Path, offset: int) -> bytes:
    """Of every byte of the file but those that hold the checksum itself."""
    return checksums.of_file(path, range(offset, offset + _DIGITS)).encode()


def is_intact(path: Path) -> bool:
    with suppress(DamagedError), parsing("its checksum"):
        stored = Hdf5File(path).root[_CHECKSUM]
        return bool(stored[()].tobytes() == _checksum_around(path, stored.id.get_offset()))
    return False


def read_flags(path: Path, rows: int) -> tuple[Array, Array]:
    with parsing("this output"):
        file = Hdf5File(path)
        terminals, timeouts = (open_array(file, name).load().reshape(rows) != 0 for name in ("terminals", "timeouts"))
        return terminals, timeouts


def open_array(file: Hdf5File, name: str) -> Column:
    node = h5py.h5d.open(file.root.id, encode_name(name))
    file.require_backed(node.get_space().get_simple_extent_npoints() * node.dtype.itemsize)
    return file.column(name, node)


def open_beside(path: Path) -> Callable[[str], Column]:
    file = Hdf5File(path)
    return lambda name: open_array(file, _BESIDE + name)


class D4rlOutput(Output):
    suffix = ".hdf5"
    sink: _FileSink

    def lay_out(self) -> dict[str, Stored]:
        wanted = {
            "infos" + key.removeprefix("info") if keys.is_under(key, "info") else key: key for key in self.extras()
        }
        wanted = wanted if len(wanted) == len(self.extras()) else {key: key for key in self.extras()}
        paths = portable(wanted, [*_TOPS.values(), "terminals", "timeouts", "metadata"])
        return self.with_roles(_TOPS) | {wanted[name]: self.stored(wanted[name], path) for name, path in paths.items()}

    def begin(self, path: Path) -> None:
        plan, self.sink = self.data.plan, _FileSink(path)
        rows = plan.transitions
        # Where a terminal need not end an episode, loaders can find the ends only by the timeouts.
        self._time_out_all = bool(
            (plan.terminated & (plan.aside == 0)).sum() > plan.terminated[plan.episodes.last].sum()
        )
        self._dropped, self._last_row = 0, plan.episodes.last[-1]
        self._flags = [self.sink.dataset(name, (rows,), np.dtype(bool)) for name in ("terminals", "timeouts")]
        self._arrays = {}
        for key, stored in self.columns.items():
            dtype, convert = storage_of(key, self.data.kept[key], np.dtype(stored.dtype))
            shape = (rows,) if key == keys.REWARD else (rows, *stored.shape)
            self._arrays[key] = self.sink.dataset(stored.path, shape, dtype), convert
        if keys.REWARD not in self.columns:
            self.sink.target.file.create_dataset("rewards", (rows,), np.float32, fillvalue=np.nan)

    def add(self, batch: Batch) -> None:
        timeouts = batch.last if self._time_out_all else batch[keys.TRUNCATED][:, 0]
        self._flags[0](batch[keys.TERMINATED])
        self._flags[1](timeouts)
        self._dropped += int(np.count_nonzero(timeouts | (batch.source_rows == self._last_row)))
        for key, (append, convert) in self._arrays.items():
            append(convert(batch[key]))
        self.sink.target.flush_behind()

    def end(self) -> list[str]:
        """`metadata/*` goes back to its own place as well, for code that reads a policy's weights from there."""
        metadata = self.data.metadata
        native = [name for name in metadata if name.startswith(_BESIDE) and "@" not in name]
        for name, path in portable(native, [f"{_BESIDE}_d4conv"], ["metadata"]).items():
            dtype, convert = storage_of(name, metadata[name], metadata[name].dtype)
            values = metadata[name].load()
            self.sink.dataset(path, values.shape, dtype)(convert(values.reshape(-1)).reshape(values.shape))
        notes = [f"qlearning_dataset would drop {self._dropped:,} of these transitions: timeouts, and the last row."]
        return notes + ["The layout needs rewards, so they are NaN."] * (keys.REWARD not in self.columns)

    def abandon(self) -> None:
        if hasattr(self, "sink"):
            self.sink.target.abandon()

    @staticmethod
    def read(path: Path, manifest: Manifest) -> Callable[[str], Column]:
        file = Hdf5File(path)

        def array(key: str) -> Column:
            column = open_array(file, "terminals" if key == keys.TERMINATED else manifest.columns[key].path)
            return encoded(key, column, manifest.vocabulary(key)) if key in manifest.vocabularies else column

        return array

    @staticmethod
    def how_to_load(out: Path) -> str:
        return f"env.get_dataset(h5path={str(out)!r})"
