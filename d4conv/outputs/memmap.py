"""Plain .npy files, with each observation stored once."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from d4conv import keys
from d4conv.columns.base import Column
from d4conv.columns.files import open_npy
from d4conv.outputs.manifest import Manifest, Stored
from d4conv.outputs.sinks import FolderSink
from d4conv.outputs.writer import Output
from d4conv.recipe.names import portable
from d4conv.segment.batches import Batch

_TOPS = {
    keys.OBSERVATION: "observations",
    keys.NEXT_OBSERVATION: "observations",
    keys.ACTION: "actions",
    keys.REWARD: "rewards",
}
_DERIVED = {
    keys.TERMINATED: "terminations",
    keys.TRUNCATED: "truncations",
    keys.KNOWN: "next_known",
    keys.SOURCE_ROW: "source_rows",
}
_OFFSETS = "offsets"


class MemmapOutput(Output):
    def lay_out(self) -> dict[str, Stored]:
        paths = portable(self.extras(), [*_TOPS.values(), *_DERIVED.values(), _OFFSETS])
        columns = self.with_roles(_TOPS, closed=(keys.OBSERVATION, keys.NEXT_OBSERVATION))
        return columns | {key: self.stored(key, path) for key, path in paths.items()}

    def begin(self, path: Path) -> None:
        self.sink = FolderSink(path)
        plan = self.data.plan
        offsets = plan.episodes.offsets
        self.sink.array(_OFFSETS, offsets.shape, offsets.dtype)(offsets)
        self._appends = {
            key: self.sink.array(name, (plan.transitions,), np.dtype(np.int64 if key == keys.SOURCE_ROW else bool))
            for key, name in _DERIVED.items()
        }
        for key, stored in self.columns.items():
            if not stored.later:
                rows = self.stored_rows if stored.closed else plan.transitions
                dtype = self.closed_dtype(key) if stored.closed else np.dtype(stored.dtype)
                shape = (rows,) if key == keys.REWARD else (rows, *stored.shape)
                self._appends[key] = self.sink.array(stored.path, shape, dtype)

    def add(self, batch: Batch) -> None:
        for key, append in self._appends.items():
            append(self.closed_values(batch, key).joined() if keys.is_under(key, keys.OBSERVATION) else batch[key])

    @staticmethod
    def read(path: Path, manifest: Manifest) -> Callable[[str], Column]:
        return lambda key: open_npy(path / f"{_DERIVED.get(key) or manifest.columns[key].path}.npy")

    @staticmethod
    def how_to_load(out: Path) -> str:
        return f'np.load({str(out / "offsets.npy")!r}, mmap_mode="r"), and so for each array'
