"""A TensorDict memmap folder in TorchRL's layout, written with NumPy alone."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from d4conv import keys
from d4conv.columns.base import WINDOW_BYTES, Array, ArrayColumn, Column, Rows
from d4conv.columns.files import DataFile, FileColumn
from d4conv.columns.text import CODE
from d4conv.columns.views import Deferred
from d4conv.outputs.manifest import Manifest, Stored
from d4conv.outputs.sinks import Append, FolderSink
from d4conv.outputs.writer import Output
from d4conv.recipe.names import portable
from d4conv.segment.batches import Batch

MASK = "mask"
_PADDING = "/mask"
"""The mask's key here, which no column of the source can have."""
_NODE = {
    "device": "cpu",
    "_type": "<class 'tensordict._td.TensorDict'>",
    "_format_version": 1,
    "_class": "tensordict:TensorDict",
}
_STACK = {"_type": "<class 'tensordict.tensorclass.NonTensorStack'>", "stack_dim": 0, "device": None}


class _Padded:
    """Appends rows at ascending positions, with zeros between them."""

    def __init__(self, append: Append, shape: list[int], dtype: np.dtype[Any]) -> None:
        self._append, self._shape, self._dtype, self._written = append, shape, dtype, 0
        self._window = max(1, WINDOW_BYTES // max(1, math.prod(shape) * dtype.itemsize))

    def put(self, values: Array, positions: Rows, until: int) -> None:
        for start in range(self._written, until, self._window):
            window = np.zeros((min(self._window, until - start), *self._shape), self._dtype)
            low, high = positions.searchsorted([start, start + len(window)])
            window[positions[low:high] - start] = values[low:high]
            self._append(window)
        self._written = until


class TensorDictOutput(Output):
    sink: FolderSink

    def lay_out(self) -> dict[str, Stored]:
        paths = portable(self.data.kept, [MASK] * self.request.padded)
        return {key: self.stored(key, path) for key, path in paths.items()}

    @property
    def _batch_size(self) -> list[int]:
        length = self.data.plan.episodes.length
        return [len(length), int(length.max())] if self.request.padded else [self.data.plan.transitions]

    @property
    def stored_rows(self) -> int:
        return math.prod(self._batch_size)

    def begin(self, path: Path) -> None:
        self.sink = FolderSink(path)
        self._tensors = self.columns | {key: _derived(key) for key in (*keys.DERIVED, *keys.ROOT_FLAGS)}
        if self.request.padded:
            self._tensors[_PADDING] = Stored(MASK, "bool", [])
        native = self.request.strings == "native"
        self._texts: dict[str, list[Array]] = {
            key: [] for key in self.columns if native and self.data.kept[key].is_text
        }
        self._appends = {
            key: self._texts[key].append
            if key in self._texts
            else self.sink.raw(f"{stored.path}.memmap", np.dtype(stored.dtype))
            for key, stored in self._tensors.items()
        }
        self._padded = {
            key: _Padded(self._appends[key], stored.shape, np.dtype(stored.dtype))
            for key, stored in self._tensors.items()
            if self.request.padded
        }

    def add(self, batch: Batch) -> None:
        if not len(batch):
            return
        if self._padded:
            count, longest = self._batch_size
            positions = batch.episode * longest + batch.source_rows - self.data.plan.episodes.first[batch.episode]
            until = count * longest if batch.episode[-1] == count - 1 and batch.last[-1] else int(positions[-1]) + 1
        for key in self._tensors:
            if key in keys.ROOT_FLAGS or key == _PADDING:
                values = np.full((len(batch), *self._tensors[key].shape), key == _PADDING)
            else:
                values = batch[key] + 1 if key in self._texts else batch[key]  # Code 0 is then the padding.
            if self._padded:
                self._padded[key].put(values, positions, until)
            else:
                self._appends[key](values)

    def end(self) -> list[str]:
        nodes: dict[str, dict[str, Any]] = {"": {}}
        for key, stored in self._tensors.items():
            *groups, leaf = stored.path.split("/")
            folder = ""
            for group in groups:
                nodes[folder][group] = {"type": "TensorDict"}
                folder += f"{group}/"
                nodes.setdefault(folder, {})
            shape = self._batch_size + stored.shape
            if key in self._texts and (vocabulary := self.data.kept[key].vocabulary):
                codes = np.concatenate(self._texts[key]).reshape(shape)
                values = np.where(codes > 0, vocabulary.decode(codes - 1), "").tolist()
                nodes[folder][leaf] = {"type": "NonTensorStack"}
                self.sink.put(f"{stored.path}/meta.json", json.dumps(_STACK | {"data": values}).encode())
            else:
                nodes[folder][leaf] = {
                    "device": "cpu",
                    "shape": shape,
                    "dtype": f"torch.{stored.dtype}",
                    "is_nested": False,
                }
        for folder, entries in nodes.items():
            self.sink.put(f"{folder}meta.json", json.dumps(entries | {"shape": self._batch_size} | _NODE).encode())
        return []

    @staticmethod
    def read(path: Path, manifest: Manifest) -> Callable[[str], Column]:
        rows = math.prod(json.loads((path / "meta.json").read_bytes())["shape"])

        def array(key: str) -> Column:
            stored = manifest.columns.get(key) or _derived(key)
            shape = (rows, *stored.shape)
            if f"{stored.path}/meta.json" in manifest.files:
                file = DataFile(path / stored.path / "meta.json")
                return Deferred(shape, CODE, lambda: _native_codes(file, manifest, key, shape))
            return FileColumn(DataFile(path / f"{stored.path}.memmap"), 0, shape, np.dtype(stored.dtype))

        return array

    @staticmethod
    def how_to_load(out: Path) -> str:
        return f"TensorDict.load_memmap({str(out)!r})"


def _derived(key: str) -> Stored:
    return Stored(key, "int64", []) if key in (keys.EPISODE, keys.SOURCE_ROW) else Stored(key, "bool", [1])


def _native_codes(file: DataFile, manifest: Manifest, key: str, shape: tuple[int, ...]) -> Column:
    with file.opened() as descriptor, open(descriptor, "rb", closefd=False) as stream:
        values = json.load(stream)["data"]
    for _ in range(manifest.padded + len(shape) - 1):
        values = [item for inner in values for item in inner]
    codes = {word: code for code, word in enumerate(manifest.vocabularies[key])}
    words = map(json.dumps, values) if manifest.columns[key].json else values
    return ArrayColumn(np.fromiter((codes.get(word, 0) for word in words), CODE).reshape(shape))
