"""Opening an output. It gives back every source row with its plan, and is never segmented again."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from d4conv import checksums, keys
from d4conv.columns.base import Array, ArrayColumn, Column, Rows, Vocabulary
from d4conv.columns.text import encoded
from d4conv.columns.views import Gathered, Mapped, Patched, View, reshaped, with_vocabulary
from d4conv.errors import DamagedError, parsing
from d4conv.outputs import manifest as manifests
from d4conv.outputs import sidecar
from d4conv.outputs.formats import output_class
from d4conv.outputs.manifest import Kept, Manifest
from d4conv.recipe.frame import Frame
from d4conv.segment.plan import Plan
from d4conv.segment.segmented import Segmented
from d4conv.sources.formats import is_hdf5, refuse_links_out


def find_output(path: Path) -> "StoredOutput | None":
    """The output at `path`, if it is one."""
    text = None
    if (path / manifests.NAME).is_file():
        text = (path / manifests.NAME).read_bytes()
    elif (path / "_d4conv").is_dir():
        raise DamagedError(f"its manifest, {manifests.NAME}, is missing. Copy the whole folder again.")
    elif is_hdf5(path):
        from d4conv.sources.hdf5_file import root_attribute

        text = root_attribute(path, manifests.NAME)
    return None if text is None else StoredOutput(path, manifests.decode(text))


class StoredOutput:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path.absolute(), manifest
        if path.is_dir() == (manifest.format == "d4rl"):
            raise DamagedError(f"its manifest belongs to a {manifest.format} output, which this is not.")

    def faults(self, thoroughly: bool) -> Iterator[tuple[str, str]]:
        """A code and a sentence for each file that is missing, of the wrong size or, if `thoroughly`, changed."""
        if thoroughly and self.manifest.format == "d4rl":
            from d4conv.outputs.d4rl import is_intact

            if not is_intact(self.path):
                yield "file_checksum", "the file has changed since it was written"
        for name, file in self.manifest.files.items():
            path = self.path / name
            if not path.is_file():
                yield "file_missing", f"{name} is missing"
            elif path.stat().st_size != file.bytes:
                yield "file_size", f"{name} has {path.stat().st_size:,} bytes in place of {file.bytes:,}"
            elif thoroughly and checksums.of_file(path) != file.xxh3:
                yield "file_checksum", f"{name} has changed since it was written"

    def require_whole(self, thoroughly: bool) -> None:
        for _, fault in self.faults(thoroughly):
            raise DamagedError(f"this output is damaged: {fault}. Copy it again, or convert its source again.")
        if self.path.is_dir():
            refuse_links_out(self.path)
        if thoroughly and self.manifest.format in ("minari", "d4rl"):
            from d4conv.sources.hdf5_file import Hdf5File

            for path in [self.path] if self.path.is_file() else self.path.glob("data/*.hdf5"):
                Hdf5File(path).refuse_external_links()

    @cached_property
    def _beside(self) -> sidecar.Beside:
        if self.path.is_dir():
            return sidecar.in_folder(self.path)
        from d4conv.outputs.d4rl import open_beside

        return open_beside(self.path)

    @cached_property
    def _recorded(self) -> sidecar.Recorded:
        with parsing("this output"):
            return sidecar.read_plan(self._beside, self.manifest)

    @property
    def environment(self) -> dict[str, Any]:
        with parsing("this output"):
            return dict(json.loads(self.manifest.environment))

    @property
    def plan(self) -> Plan:
        return self._recorded.plan

    @cached_property
    def _episode_of(self) -> Rows:
        length = self.plan.episodes.length
        return np.repeat(np.arange(len(length), dtype=np.int32), length)

    def transitions(self, derived: tuple[str, ...] = ()) -> dict[str, Column]:
        """Each key with one row a transition, whatever the layout, and those of `derived` that the format stores."""
        manifest, plan = self.manifest, self.plan
        with parsing("this output"):
            array = output_class(manifest.format).read(self.path, manifest)
            columns = {}
            for key in (*manifest.columns, *derived):
                stored = manifest.columns.get(key)
                try:
                    column = self._one_row_a_transition(
                        array(key), bool(stored and stored.closed), bool(stored and stored.later)
                    )
                except KeyError:
                    if stored:
                        raise
                    continue
                if len(column) != plan.transitions:
                    raise ValueError(f"{key} has {len(column):,} rows in place of {plan.transitions:,}")
                if column.width != (width := math.prod(stored.shape) if stored else 1):
                    raise ValueError(f"{key} has {column.width:,} values a row in place of {width:,}")
                if stored:
                    column = reshaped(column, tuple(stored.shape))
                    if column.dtype != (dtype := np.dtype(stored.dtype)):
                        column = Mapped(column, lambda values, dtype=dtype: values.astype(dtype))  # type: ignore[misc]
                columns[key] = with_vocabulary(column, manifest.vocabulary(key))
            return columns

    def _one_row_a_transition(self, column: Column, closed: bool, later: bool) -> Column:
        """
        transition     0 1 2   3 4
        closed         0 1 2 . 4 5 .          and one more if `later`
        padded         0 1 2 | 3 4 .
        """
        count, episodes = self.plan.transitions, self.plan.episodes
        if self.manifest.padded:
            expected = len(episodes.first) * int(episodes.length.max())
            gaps = np.arange(len(episodes.first)) * episodes.length.max() - episodes.offsets[:-1]
        elif closed:
            expected, gaps = count + len(episodes.first), np.arange(len(episodes.first)) + later
        else:
            return column
        if len(column) != expected:
            raise ValueError(f"an array has {len(column):,} rows in place of {expected:,}")
        return Gathered(column, count, lambda rows: rows + gaps.take(self._episode_of.take(rows)))

    def segmented(self) -> Segmented:
        manifest, recorded, plan = self.manifest, self._recorded, self.plan
        columns = self.transitions()
        with parsing("this output"):
            if len(aside := np.flatnonzero(plan.aside)):
                for key, column in columns.items():
                    # A row without a stored successor has a copy of its own observation, as a transition would.
                    name = (
                        key
                        if manifest.sidecar.has_successors or keys.role_of(key) != keys.NEXT_OBSERVATION
                        else key[5:]
                    )
                    columns[key] = _Merged(column, self._beside(f"{sidecar.SET_ASIDE}/{name}"), aside)
            for key, patch in plan.patches.items():
                columns[key] = Patched(columns[key], patch.rows, patch.recorded)
            frame = Frame(
                columns,
                {key: stored.source for key, stored in manifest.columns.items() if stored.source is not None},
                *recorded[1:],
                has_successors=manifest.sidecar.has_successors,
                metadata={name: self._metadata(name, kept) for name, kept in manifest.metadata.items()},
                closed=frozenset(manifest.sidecar.closed),
                wrapped=manifest.sidecar.wrapped,
                environment=self.environment,
            )
        earlier = [choices for choices in (*manifest.earlier_choices, manifest.choices) if choices]
        return Segmented(frame, plan, manifest.lineage, manifest.recipe, earlier_choices=earlier)

    def as_found(self) -> Segmented:
        """What a D4RL loader would be given: the source's rows or, of a D4RL-layout output, its own rows and flags."""
        if self.manifest.format != "d4rl":
            return self.segmented()
        from d4conv.outputs.d4rl import read_flags

        plan, columns = self.plan, self.transitions()
        kept, end = plan.aside == 0, np.zeros(plan.transitions, np.uint8)
        end[plan.episodes.offsets[1:] - 1] = plan.episodes.end
        nothing = np.zeros_like(end)
        frame = Frame(
            columns, {}, *read_flags(self.path, len(end)), np.empty(0, np.int64), np.array([len(end) - 1]), True
        )
        return replace(
            self.segmented(), frame=frame, plan=Plan(end, nothing, plan.terminated[kept], plan.unknown[kept], nothing)
        )

    def _metadata(self, name: str, kept: Kept) -> Column:
        if kept.path is not None:
            return self._beside(kept.path)
        if kept.dtype in ("text", "json"):
            return encoded(name, ArrayColumn(np.array(kept.value, object)), Vocabulary([], kept.dtype == "json"))
        return ArrayColumn(np.array(kept.value, kept.dtype))


class _Merged(View):
    """Transitions and set-aside rows, back in the source's order."""

    def __init__(self, transitions: Column, aside: Column, aside_rows: Rows) -> None:
        super().__init__(transitions)
        if aside.shape != (len(aside_rows), *transitions.shape[1:]):
            raise ValueError("its set-aside rows do not fit its plan")
        self._aside, self._rows = aside, aside_rows
        self.shape, self.stripe = (len(transitions) + len(aside), *transitions.shape[1:]), 1

    def read(self, start: int, stop: int) -> Array:
        low, high = self._rows.searchsorted([start, stop]).tolist()
        values = self.base.read(start - low, stop - high)
        if low == high:
            return values
        is_aside = np.zeros(stop - start, bool)
        is_aside[self._rows[low:high] - start] = True
        if not len(values):
            return self._aside.read(low, high).astype(self.dtype, copy=False)
        out: Array = values.take(np.cumsum(~is_aside) - 1, axis=0)
        out[is_aside] = self._aside.read(low, high)
        return out
