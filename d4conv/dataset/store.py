"""The arrays behind a dataset: mapped from a converted folder, or read into memory from any other source."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array, ArrayColumn, Column, Rows, mask_of
from d4conv.columns.threads import thread_count
from d4conv.columns.views import Gathered, with_vocabulary
from d4conv.errors import D4convError, about, suggest
from d4conv.locate import Source
from d4conv.outputs.stored import StoredOutput, find_output
from d4conv.pipeline import Reading
from d4conv.segment.batches import batches
from d4conv.segment.plan import Plan
from d4conv.segment.scores import episode_scores
from d4conv.segment.segmented import Lineage, Segmented

TIMESTEPS = "timesteps"
RETURNS_TO_GO = "returns_to_go"


class Beside(NamedTuple):
    """What a dataset knows apart from its transitions."""

    final_rewards: Array
    """For each episode, the valid reward of a last row that was set aside, or 0."""
    scores: Array | None
    metadata: dict[str, Any]


class Store:
    """`columns` have one row a transition. If `origin` is an output, they are mapped from it."""

    def __init__(
        self,
        columns: dict[str, Column],
        plan: Plan,
        lineage: Lineage,
        environment: dict[str, Any],
        origin: Beside | StoredOutput,
    ) -> None:
        self.columns, self.plan, self.lineage, self.environment = columns, plan, lineage, environment
        self._origin = origin
        self._derived: dict[str, Column] = {}

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A worker process maps the folder again, and is not sent its contents.
        if isinstance(self._origin, StoredOutput):
            return _mapped_again, (self._origin.path, self._origin.manifest.request)
        return super().__reduce_ex__(protocol)

    @cached_property
    def offsets(self) -> Rows:
        return self.plan.episodes.offsets

    @cached_property
    def beside(self) -> Beside:
        if isinstance(self._origin, Beside):
            return self._origin
        with about(self._origin.path):
            return _beside(_same_output(self._origin.path, self._origin.manifest.request).segmented())

    def column(self, key: str) -> Column:
        if key in self.columns:
            return self.columns[key]
        if key not in self._derived:
            self._derived[key] = ArrayColumn(self._derive(key))
        return self._derived[key]

    def _derive(self, key: str) -> Array:
        plan, episodes = self.plan, self.plan.episodes
        match key:
            case keys.SOURCE_ROW:
                return np.flatnonzero(plan.aside == 0)
            case keys.EPISODE:
                return np.repeat(np.arange(len(episodes.first)), episodes.length)
            case keys.TERMINATED:
                return plan.terminated[plan.aside == 0, None]
            case keys.KNOWN:
                return ~plan.unknown[plan.aside == 0, None]
            case keys.DONE:
                return self.column(keys.TERMINATED).load() | mask_of(self.offsets[1:] - 1, plan.transitions)[:, None]
            case keys.TRUNCATED:
                return self.column(keys.DONE).load() & ~self.column(keys.TERMINATED).load()
        if key == TIMESTEPS:
            return np.arange(plan.transitions) - np.repeat(self.offsets[:-1], episodes.length)
        if key == RETURNS_TO_GO:
            return self.returns_to_go(1.0).astype(np.result_type(self.columns[keys.REWARD].dtype, np.float32))
        if key == keys.REWARD:
            raise D4convError(f"{self.lineage.source} has no rewards: the source recorded none.")
        known = [*self.columns, *keys.DERIVED, TIMESTEPS, RETURNS_TO_GO]
        raise D4convError(f"there is no column {key}.{suggest(key, known)} See `Dataset.columns`.")

    @cached_property
    def returns(self) -> Array:
        rewards = self.column(keys.REWARD).load()[:, 0]
        returns: Array = np.add.reduceat(rewards, self.offsets[:-1], dtype=np.float64) + self.beside.final_rewards
        returns.flags.writeable = False
        return returns

    def returns_to_go(self, gamma: float) -> Array:
        """Each round doubles how far every sum reaches, so there are only log2(longest episode) of them."""
        totals = self.column(keys.REWARD).load()[:, 0].astype(np.float64)
        totals[self.offsets[1:] - 1] += gamma * self.beside.final_rewards
        lengths = self.plan.episodes.length
        left = np.repeat(self.offsets[1:], lengths) - np.arange(len(totals))
        reach = 1
        while reach < lengths.max():
            totals[:-reach] += np.where(left[:-reach] > reach, gamma**reach * totals[reach:], 0)
            reach *= 2
        return totals


def open_store(source: Source, recipe: str | Path | None, options: Mapping[str, Any]) -> Store:
    with about(source):
        reading = Reading(source, recipe, options)
        stored = reading.stored
        if stored is None or reading.choices.made():
            if stored:
                stored.require_whole(thoroughly=True)
            return reading.run(_into_memory)
        return _mapped(stored)


def _mapped(stored: StoredOutput) -> Store:
    stored.require_whole(thoroughly=False)
    columns = {key: column.pinned() for key, column in stored.transitions().items()}
    return Store(columns, stored.plan, stored.manifest.lineage, stored.environment, stored)


def _mapped_again(path: Path, request: str) -> Store:
    with about(path):
        return _mapped(_same_output(path, request))


def _same_output(path: Path, request: str) -> StoredOutput:
    stored = find_output(path)
    if stored is None or stored.manifest.request != request:
        raise D4convError("it was replaced or removed after it was opened. Open it again with d4conv.load.")
    return stored


def _into_memory(data: Segmented) -> Store:
    """An observation and its successor share one array, with T+1 rows for each episode."""
    data.require_answers()
    count, lengths = data.plan.transitions, data.plan.episodes.length
    shared = {key for key in data.closed if data.dtype(key) == data.dtype(f"next/{key}")}
    arrays = {
        key: np.empty((count + len(lengths) * (key in shared), *like.shape[1:]), data.dtype(key))
        for key, like in data.kept.items()
        if not (key.startswith("next/") and key[5:] in shared)
    }
    _fill(arrays, data, shared)
    places = np.arange(count) + np.repeat(np.arange(len(lengths)), lengths)
    found: dict[str, Column] = {}
    for key, array in arrays.items():
        array.flags.writeable = False
        found[key] = ArrayColumn(array)
        if key in shared:
            found[key], found[f"next/{key}"] = (Gathered(ArrayColumn(array[by:]), count, places.take) for by in (0, 1))
    columns = {key: with_vocabulary(found[key], like.vocabulary) for key, like in data.kept.items()}
    return Store(columns, data.plan, data.lineage, data.frame.environment, _beside(data))


def _fill(arrays: dict[str, Array], data: Segmented, shared: set[str]) -> None:
    """The first write to each page of new memory is slow, so other threads do the copying, a few batches behind."""
    filled = dict.fromkeys(arrays, 0)
    copying: deque[Future[None]] = deque()
    with ThreadPoolExecutor(thread_count()) as pool:
        for batch in batches(data):
            for key, array in arrays.items():
                values = batch.closed(key).joined() if key in shared else batch[key]
                copying.append(pool.submit(np.copyto, array[filled[key] : filled[key] + len(values)], values))
                filled[key] += len(values)
            while len(copying) > 4 * len(arrays):
                copying.popleft().result()
        for copy in copying:
            copy.result()


def _beside(data: Segmented) -> Beside:
    episodes = data.plan.episodes
    final_rewards = np.zeros(len(episodes.first))
    if keys.REWARD in data.frame.columns and data.plan.tail_rewards and episodes.tail.any():
        final_rewards[episodes.tail] = data.rewards[episodes.last[episodes.tail] + 1]
    metadata = {}
    for name, column in data.metadata.items():
        values = column.vocabulary.decode(column.load().reshape(-1)) if column.vocabulary else np.array(column.load())
        metadata[name] = values.reshape(column.shape)[()]
    return Beside(final_rewards, episode_scores(data), metadata)
