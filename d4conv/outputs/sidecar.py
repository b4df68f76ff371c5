"""What lies beside the transitions in every output: the plan, the rows that were set aside, and the metadata."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from d4conv import keys, limits
from d4conv.columns.base import Array, Column, Rows, mask_of
from d4conv.columns.files import open_npy
from d4conv.columns.scan import scan
from d4conv.outputs.manifest import Kept, Manifest, Sidecar
from d4conv.outputs.sinks import Sink
from d4conv.recipe.names import portable
from d4conv.segment.batches import Batch
from d4conv.segment.plan import Aside, End, Event, Patch, Plan
from d4conv.segment.segmented import Segmented

PLAN, SET_ASIDE, REPAIRED, METADATA = (f"_d4conv/{name}" for name in ("plan", "set_aside", "repaired", "metadata"))
_PER_ROW = {"end": np.uint8, "aside": np.uint8, "terminated": np.bool_, "unknown": np.bool_, "cause": np.uint8}
_INLINE_VALUES = 64

Beside = Callable[[str], Column]
"""Opens one of these arrays by name."""


class SidecarWriter:
    def __init__(self, data: Segmented, sink: Sink) -> None:
        self._data, self._sink = data, sink
        count = data.plan.rows - data.plan.transitions
        recorded = [key for key in data.kept if data.frame.has_successors or keys.role_of(key) != keys.NEXT_OBSERVATION]
        self._appends = {
            key: sink.array(f"{SET_ASIDE}/{key}", (count, *data.kept[key].shape[1:]), data.dtype(key))
            for key in (recorded if count else [])
        }
        if count:
            self._rows = sink.array(f"{SET_ASIDE}/{keys.SOURCE_ROW}", (count,), np.dtype(np.int64))

    def add(self, batch: Batch) -> None:
        if len(batch.aside_rows):
            self._rows(batch.aside_rows)
            for key, append in self._appends.items():
                append(batch.set_aside(key))

    def _put(self, name: str, values: Array) -> None:
        self._sink.array(name, values.shape, values.dtype)(values)

    def plan(self) -> Sidecar:
        """Write the plan as one vector of integers: per-row arrays as runs, everything else as lists of rows."""
        plan, frame = self._data.plan, self._data.frame
        parts: dict[str, Array] = {}
        for name in _PER_ROW:
            values = getattr(plan, name)
            starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
            parts |= {f"{name}/starts": starts, f"{name}/values": values[starts]}
        parts |= {"terminals": np.flatnonzero(frame.terminals), "marked_ends": frame.marked_ends, "stops": frame.stops}
        if frame.timeouts is not None:
            parts["timeouts"] = np.flatnonzero(frame.timeouts)
        parts |= {f"event/{event}": rows for event, rows in plan.events.items()}
        for key, patch in plan.patches.items():
            parts[f"patch/{key}"] = patch.rows
            self._put(f"{REPAIRED}/{key}", np.stack([patch.recorded, patch.mended], axis=1))
        append = self._sink.array(PLAN, (sum(map(len, parts.values())),), np.dtype(np.int64))
        for part in parts.values():
            append(part.astype(np.int64, copy=False))
        lengths = {name: len(part) for name, part in parts.items()}
        closed = sorted(self._data.closed & frame.closed)
        return Sidecar(
            lengths, plan.verdicts, plan.questions, plan.tail_rewards, frame.has_successors, closed, frame.wrapped
        )

    def metadata(self) -> dict[str, Kept]:
        columns, kept = self._data.metadata, {}
        for name, path in portable(columns).items():
            column = columns[name]
            small = 0 < math.prod(column.shape) <= _INLINE_VALUES and column.dtype.kind != "c"
            if column.vocabulary is not None:
                words = np.array(column.vocabulary.words, object)[column.load().reshape(-1)]
                kept[name] = Kept("json" if column.vocabulary.is_json else "text", words.reshape(column.shape).tolist())
            elif small and np.isfinite(column.load()).all():
                kept[name] = Kept(column.dtype.name, column.load().tolist())
            else:
                kept[name] = Kept(column.dtype.name, path=f"{METADATA}/{path}")
                append = self._sink.array(f"{METADATA}/{path}", column.shape, column.dtype)
                for values in (block[""] for block in scan({"": column})) if column.shape else [column.load()]:
                    append(values)
        return kept


class Recorded(NamedTuple):
    """A plan, and the source's flags as they were recorded."""

    plan: Plan
    terminals: Array
    timeouts: Array | None
    marked_ends: Rows
    stops: Rows


def in_folder(path: Path) -> Beside:
    return lambda name: open_npy(path / f"{name}.npy")


def stored_plan(path: Path, manifest: Manifest) -> Plan:
    return read_plan(in_folder(path), manifest).plan


def read_plan(beside: Beside, manifest: Manifest) -> Recorded:
    limits.require(manifest.rows, limits.ROWS, "rows")
    sidecar, rows = manifest.sidecar, manifest.rows
    vector = beside(PLAN).load()
    if len(vector) != sum(sidecar.plan.values()) or not 0 <= vector.min() <= vector.max() < max(rows, 256):
        raise ValueError("its plan does not fit its manifest")
    parts = dict(zip(sidecar.plan, np.split(vector, np.cumsum(list(sidecar.plan.values()))[:-1]), strict=True))
    per_row: dict[str, Any] = {
        name: np.repeat(parts[f"{name}/values"].astype(dtype), np.diff(parts[f"{name}/starts"], append=rows))
        for name, dtype in _PER_ROW.items()
    }
    events = {Event(name[6:]): found for name, found in parts.items() if name.startswith("event/")}
    patches = {}
    for key in (name[6:] for name in parts if name.startswith("patch/")):
        pairs = beside(f"{REPAIRED}/{key}").load()
        patches[key] = Patch(parts[f"patch/{key}"], pairs[:, 1], pairs[:, 0])
    plan = Plan(
        **per_row,
        verdicts=sidecar.verdicts,
        events=events,
        patches=patches,
        questions=sidecar.questions,
        tail_rewards=sidecar.tail_rewards,
    )
    codes_known = (
        plan.end.max() <= max(End) and plan.aside.max() <= max(Aside) and plan.cause.max() <= len(plan.verdicts)
    )
    counts = plan.transitions, len(plan.episodes.first), {len(values) for values in per_row.values()}
    if not codes_known or counts != (manifest.transitions, manifest.episodes, {rows}):
        raise ValueError("its plan does not fit its manifest")
    timeouts = mask_of(parts["timeouts"], rows) if "timeouts" in parts else None
    return Recorded(plan, mask_of(parts["terminals"], rows), timeouts, parts["marked_ends"], parts["stops"])
