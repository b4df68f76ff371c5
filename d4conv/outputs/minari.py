"""A Minari dataset in HDF5 storage, written directly: Minari's own writer spends most of its time on chunking."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from h5py import h5a, h5g, h5p, h5t

from d4conv import keys
from d4conv.columns.base import Array, Column
from d4conv.columns.text import encoded
from d4conv.columns.views import Joined
from d4conv.outputs import minari_spaces
from d4conv.outputs.hdf5_target import (
    DatasetWriter,
    Hdf5Target,
    space_of,
    storage_of,
    stored_bytes,
    system_errors,
    untimed,
)
from d4conv.outputs.manifest import Manifest, Stored
from d4conv.outputs.minari_ids import dataset_id
from d4conv.outputs.sidecar import stored_plan
from d4conv.outputs.sinks import FolderSink
from d4conv.outputs.writer import Output
from d4conv.recipe.names import portable
from d4conv.segment.batches import Batch
from d4conv.sources.hdf5_file import Hdf5File
from d4conv.sources.minari import store

_TOPS = {
    keys.OBSERVATION: "observations",
    keys.NEXT_OBSERVATION: "observations",
    keys.ACTION: "actions",
    keys.REWARD: "rewards",
}
_FLAGS = {keys.TERMINATED: "terminations", keys.TRUNCATED: "truncations"}
_MAIN = "data/main_data.hdf5"
_STRUCTURE_BYTES = 1024
"""More than HDF5 needs for one group or dataset."""
_EPISODES_AT_ONCE = 256
_INHERITED = ("env_spec", "eval_env_spec", "author", "author_email", "code_permalink", "algorithm_name", "requirements",
              "description", "ref_min_score", "ref_max_score", "num_episodes_average_score")  # fmt: skip


class MinariOutput(Output):
    block_scale = 2
    sink: FolderSink
    _target: Hdf5Target

    def lay_out(self) -> dict[str, Stored]:
        """Every other column is an info. `infos[t]` goes with `observations[t]`, so one that was recorded after its
        step lies a row later."""
        data = self.data
        columns = self.with_roles(_TOPS, closed=(keys.OBSERVATION, keys.NEXT_OBSERVATION))
        own = [key for key in self.extras() if not (key.startswith("next/") and key[5:] in data.closed)]
        wanted = {key.removeprefix("info/"): key for key in own if key.removeprefix("info/") not in set(own) - {key}}
        wanted |= {key: key for key in own if key not in wanted.values()}
        for name, path in portable(wanted).items():
            key = wanted[name]
            later = data.frame.origins.get(key) in data.lineage.facts.after_step and key not in data.closed
            columns[key] = self.stored(key, f"infos/{path}", True, later)
            if key in data.closed:
                columns[f"next/{key}"] = self.stored(f"next/{key}", f"infos/{path}", True, True)
        return columns

    def _arrays(self) -> dict[str, Stored]:
        """What each episode's group holds. A `next/` twin shares its column's array."""
        arrays = {key: Stored(name, "bool", []) for key, name in _FLAGS.items()}
        arrays[keys.REWARD] = Stored("rewards", "float32", [])
        twins = {f"next/{key}" for key in self.data.closed}
        return arrays | {key: stored for key, stored in self.columns.items() if key not in twins}

    def begin(self, path: Path) -> None:
        self.sink = FolderSink(path)
        (path / _MAIN).parent.mkdir()
        self._target = Hdf5Target(path / _MAIN, len(self.data.plan.episodes.first))
        self._extremes: dict[str, tuple[float, float]] = {}
        self._writers: dict[str, tuple[DatasetWriter, Callable[[Array], Array]]] = {}
        layout, step_bytes = [], 0
        for key, stored in self._arrays().items():
            convert: Callable[[Array], Array] = np.ascontiguousarray
            dtype = np.dtype(stored.dtype)
            if key in self.columns:
                dtype, convert = storage_of(key, self.data.kept[key], self.closed_dtype(key))
            shape = [] if key == keys.REWARD else stored.shape
            self._writers[key] = DatasetWriter(self._target, stored.path, dtype, "episode_{}".format), convert
            layout.append((self._writers[key][0], stored.closed, shape))
            step_bytes += stored_bytes(math.prod(shape), dtype)
        self._spaces()  # Refuses now what Minari has no space for.
        with system_errors():
            self._create_episodes(layout, step_bytes)
            self._restore_episode_attributes()
        self._main = self.sink.follow(_MAIN)
        self._settled = np.zeros(len(self.data.plan.episodes.first), np.int64)
        """How much of the file is final once an episode is reached. While strings are to come, nothing is."""
        if not any(writer.is_text for writer, _, _ in layout):
            self._target.seal()
            self._settled = reduce(np.minimum, (writer.lowest_offsets() for writer, _, _ in layout))

    def _create_episodes(self, layout: list[tuple[DatasetWriter, bool, list[int]]], step_bytes: int) -> None:
        """All at once, before any values: beside the inflating threads, both would wait for the interpreter's lock."""
        paths = (Path(stored.path) for stored in self.columns.values())
        subgroups = sorted({str(above).encode() for path in paths for above in list(path.parents)[:-1]})
        lengths, root, properties = self.data.plan.episodes.length, self._target.file.id, untimed(h5p.GROUP_CREATE)
        sizes = (lengths + 1) * step_bytes + (len(layout) + len(subgroups) + 1) * _STRUCTURE_BYTES
        for first in range(0, len(lengths), _EPISODES_AT_ONCE):
            some = slice(first, first + _EPISODES_AT_ONCE)
            self._target.reserve(int(sizes[some].sum()))
            for number, steps in enumerate(lengths[some].tolist(), first):
                group = h5g.create(root, b"episode_%d" % number, gcpl=properties)
                for name in subgroups:
                    h5g.create(group, name, gcpl=properties)
                for writer, spare, shape in layout:
                    writer.create(group, (steps + spare, *shape))
                for name, value in ((b"id", number), (b"total_steps", steps)):
                    attribute = h5a.create(group, name, h5t.NATIVE_INT64, space_of(()))
                    attribute.write(np.array(value, np.int64), h5t.NATIVE_INT64)
            self.request.progress("Laying out episodes", number + 1, len(lengths))

    def add(self, batch: Batch) -> None:
        if len(batch):
            for key, (writer, convert) in self._writers.items():
                pieces = self._pieces(batch, key)
                with system_errors():
                    for piece in pieces:
                        writer.append(convert(piece))
            self._target.write_out()
            if not self._main.settle(int(self._settled[batch.last_episode])):
                self._target.flush_behind()

    def _pieces(self, batch: Batch, key: str) -> list[Array]:
        stored = self.columns.get(key)
        if stored is None:
            return [batch[key] if key in _FLAGS else np.full(len(batch), np.nan, np.float32)]
        if stored.later:
            return batch.opened(key, self._before_first_step(batch, key)).pieces()
        if stored.closed:
            return self.closed_values(batch, key).pieces()
        values = batch[key]
        if keys.is_under(key, keys.ACTION) and values.size:
            least, most = values.min(), values.max()
            low, high = self._extremes.get(key, (least, most))
            self._extremes[key] = min(low, least), max(high, most)
        return [values]

    def _before_first_step(self, batch: Batch, key: str) -> Array:
        """An info that mirrors part of the next observation is, at the start, that part of the first one."""
        own = batch.at_firsts(key)
        place = self.data.frame.evidence().place(self.data.lineage.facts.after_step[self.data.frame.origins[key]])
        if place is None or not len(own) or place.key not in self.data.closed or place.high - place.low != own[0].size:
            return own
        now, later = (
            batch.at_firsts(name).reshape(len(own), -1)[:, place.low : place.high].reshape(own.shape)
            for name in (place.key, f"next/{place.key}")
        )
        mirrored = (own.astype(later.dtype) == later).reshape(len(own), -1).all(axis=1)
        own[mirrored] = now[mirrored]
        return own

    def _spaces(self) -> dict[str, Any]:
        spaces = {}
        for role in (keys.OBSERVATION, keys.ACTION):
            leaves = {}
            for key in (key for key in self.columns if keys.is_under(key, role)):
                column, dtype, seen = self.data.kept[key], self.closed_dtype(key), self._extremes.get(key)
                discrete = role == keys.ACTION and dtype.kind in "iu" and len(column.shape) == 1
                bounds = self.data.lineage.facts.action_range if seen else None
                bounds = bounds if bounds and seen and bounds[0] <= seen[0] and seen[1] <= bounds[1] else None
                leaves[self.columns[key].path] = minari_spaces.leaf(
                    key, column, dtype, seen if discrete else bounds, discrete
                )
            declared = self.data.frame.environment.get(f"{role}_space")
            spaces[f"{role}_space"] = json.dumps(minari_spaces.declared_if_true(declared, _TOPS[role], leaves))
        return spaces

    def end(self) -> list[str]:
        self._target.close()
        data, entry = self.data, self.data.lineage.entry
        has_images = any(stored.dtype == "uint8" and len(stored.shape) > 1 for stored in self.columns.values())
        has_rewards = keys.REWARD in self.columns
        metadata = {
            "description": f"{data.lineage.source}, segmented by d4conv with the {data.lineage.recipe} recipe."
            + " It has no rewards; they are NaN." * (not has_rewards),
            **{key: data.frame.environment[key] for key in _INHERITED if key in data.frame.environment},
            "dataset_id": dataset_id(self.request.out),
            # Minari before 0.6 accepts only its own versions, and cannot read images that are not JPEG.
            "minari_version": "0.6.0" if has_images else "0.5.0",
            "data_format": "hdf5",
            "jpeg_encoding": False,
            "total_episodes": len(data.plan.episodes.first),
            "total_steps": data.plan.transitions,
            "dataset_size": round((self.sink.path / _MAIN).stat().st_size / 1e6, 1),
            **self._spaces(),
        }
        if entry and entry.ref_min_score is not None:
            metadata |= {"ref_min_score": entry.ref_min_score, "ref_max_score": entry.ref_max_score}
        self.sink.put("data/metadata.json", json.dumps(metadata).encode())
        return ["Minari needs rewards, so they are NaN."] * (not has_rewards)

    def _restore_episode_attributes(self) -> None:
        """An episode that begins where one of a Minari source did gets back that one's seed and reset options."""
        frame, first = self.data.frame, self.data.plan.episodes.first
        starts = frame.starts()
        for name, column in frame.metadata.items():
            if re.match(r"episodes@(seed$|options/)", name) and column.vocabulary and len(column) == len(starts):
                values = column.vocabulary.decode(column.load())
                self._target.reserve(len(values) * _STRUCTURE_BYTES)
                for number in np.flatnonzero(np.isin(first, starts)).tolist():
                    with suppress(TypeError):  # None, or something that only the manifest can hold.
                        value = values[starts.searchsorted(first[number])]
                        self._target.file[f"episode_{number}"].attrs[name.partition("@")[2]] = value

    def abandon(self) -> None:
        if hasattr(self, "_target"):
            self._target.abandon()

    @staticmethod
    def read(path: Path, manifest: Manifest) -> Callable[[str], Column]:
        file, lengths = Hdf5File(path / _MAIN), stored_plan(path, manifest).episodes.length

        def array(key: str) -> Column:
            stored = manifest.columns.get(key) or Stored(_FLAGS[key], "bool", [])
            first = file.root[f"episode_0/{stored.path}"]
            column = Joined(
                lambda number, start, stop: file.read_rows(f"episode_{number}/{stored.path}", start, stop),
                lengths + stored.closed,
                first.shape[1:],
                first.dtype,
            )
            return encoded(key, column, manifest.vocabulary(key)) if key in manifest.vocabularies else column

        return array

    @staticmethod
    def how_to_load(out: Path) -> str:
        inside = out.resolve().is_relative_to(store().resolve())
        return f"minari.load_dataset({dataset_id(out)!r})" + f", with MINARI_DATASETS_PATH={out.resolve().parent}" * (
            not inside
        )
