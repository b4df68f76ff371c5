"""What the writers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from d4conv import keys
from d4conv.columns.base import Column
from d4conv.errors import D4convError
from d4conv.outputs.manifest import Manifest, Stored
from d4conv.outputs.sinks import Sink
from d4conv.progress import Progress, silent
from d4conv.segment.batches import Batch
from d4conv.segment.segmented import Segmented
from d4conv.segment.splice import Splice


@dataclass(frozen=True)
class Request:
    """How the user wants an output."""

    out: Path
    padded: bool = False
    strings: Literal["codes", "native"] = "codes"
    progress: Progress = silent


class Output(ABC):
    """An output format. An instance writes one dataset; `read` opens one."""

    suffix: ClassVar[str] = ""
    block_scale: ClassVar[int] = 1
    """For a format that has much to do for each batch: larger ones cost memory, and save time."""
    sink: Sink

    def __init__(self, data: Segmented, request: Request) -> None:
        self.data, self.request = data, request
        self.columns = self.lay_out()

    @abstractmethod
    def lay_out(self) -> dict[str, Stored]:
        """Where each kept key goes."""

    @abstractmethod
    def begin(self, path: Path) -> None:
        """Set `sink`, and start the arrays."""

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    def end(self) -> list[str]:
        """Complete the format's own files. Gives notes for the summary."""
        return []

    def abandon(self) -> None:  # noqa: B027
        """Let go of whatever is still open."""

    @property
    def stored_rows(self) -> int:
        return self.data.plan.transitions + len(self.data.plan.episodes.first)

    @staticmethod
    @abstractmethod
    def read(path: Path, manifest: Manifest) -> Callable[[str], Column]:
        """A function from a key to the array that is stored for it, with all episodes end to end."""

    @staticmethod
    @abstractmethod
    def how_to_load(out: Path) -> str:
        """Python that opens the output."""

    def stored(self, key: str, path: str, closed: bool = False, later: bool = False) -> Stored:
        column, origin = self.data.kept[key], self.data.frame.origins.get(key)
        is_json = column.vocabulary is not None and column.vocabulary.is_json
        after_step = origin in self.data.lineage.facts.after_step
        return Stored(
            path, self.data.dtype(key).name, list(column.shape[1:]), origin, closed, later, is_json, after_step
        )

    def extras(self) -> list[str]:
        return [key for key in self.data.kept if keys.role_of(key) is None]

    def with_roles(self, tops: dict[str, str], closed: Iterable[str] = ()) -> dict[str, Stored]:
        """The keys that have a role, under the format's names. The roles in `closed` share one array of T+1 rows."""
        return {
            key: self.stored(
                key,
                tops[role] + key.removeprefix(role),
                role in closed,
                role == keys.NEXT_OBSERVATION and role in closed,
            )
            for key in self.data.kept
            if (role := keys.role_of(key))
        }

    def closed_dtype(self, key: str) -> np.dtype[Any]:
        twin = f"next/{key}" if key in self.data.closed else key
        return np.result_type(self.data.dtype(key), self.data.dtype(twin))

    def closed_values(self, batch: Batch, key: str) -> Splice:
        """T+1 rows an episode, from the finer of a column and its twin, so that a cast gives back either."""
        dtype = self.closed_dtype(key)
        if key in self.data.closed and dtype.kind == "f":
            self._require_exact(batch, key)
        if dtype == self.data.dtype(key):
            return batch.closed(key)
        splice = batch.opened(f"next/{key}", batch.at_firsts(key))
        return splice._replace(values=splice.values.astype(dtype, copy=False))

    def _require_exact(self, batch: Batch, key: str) -> None:
        """An integer beside a float twin is stored as a float, which holds 53 bits at most."""
        for name in (key, f"next/{key}"):
            if self.data.kept[name].dtype.kind in "iu" and (np.abs(batch[name].astype(float)) >= 2**53).any():
                raise D4convError(
                    f"{key} and next/{key} differ in dtype, and no one dtype holds the values of both. "
                    "Use --to tensordict or --to d4rl."
                )
