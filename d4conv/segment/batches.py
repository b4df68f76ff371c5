"""Carrying out a plan, a block of source rows at a time."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array, Mask, Rows, mask_of
from d4conv.columns.scan import Block, scan
from d4conv.segment.segmented import Segmented
from d4conv.segment.splice import Splice


class Batch:
    """The transitions among one block's rows, by key. Valid until the next batch is taken."""

    def __init__(self, data: Segmented, block: Block) -> None:
        self._data, self.block = data, block
        self._here = slice(block.start, block.stop)
        self._kept = np.flatnonzero(data.plan.aside[self._here] == 0)
        self.source_rows: Rows = self._kept + block.start
        self._mended: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._kept)

    @cached_property
    def _episodes(self) -> slice:
        """Those that have a transition here."""
        low, high = (
            self._data.plan.episodes.first.searchsorted(self.source_rows[[0, -1]], "right") if len(self) else (1, 0)
        )
        return slice(low - 1, high)

    @property
    def last_episode(self) -> int:
        """That of the last transition here."""
        return int(self._episodes.stop) - 1

    def _places(self, rows: Rows) -> Rows:
        return self.source_rows.searchsorted(rows[(rows >= self.block.start) & (rows < self.block.stop)])

    @cached_property
    def episode(self) -> Rows:
        starts = self.source_rows.searchsorted(self._data.plan.episodes.first[self._episodes])
        return np.repeat(np.arange(self._episodes.start, self._episodes.stop), np.diff(starts, append=len(self)))

    @cached_property
    def _firsts(self) -> Rows:
        return self._places(self._data.plan.episodes.first[self._episodes])

    @cached_property
    def _lasts(self) -> Rows:
        episodes = self._data.plan.episodes
        return self._places(episodes.first[self._episodes] + episodes.length[self._episodes] - 1)

    @cached_property
    def last(self) -> Mask:
        """Which transitions end their episode."""
        return mask_of(self._lasts, len(self))

    def _select(self, values: Array) -> Array:
        return values if len(values) == len(self) else values.take(self._kept, axis=0)

    def _extended(self, key: str) -> Array:
        if key not in self._mended:
            self._mended[key] = self._data.mend(key, self.block.extended(key), self.block.start)
        return self._mended[key]

    def _own(self, key: str) -> Array:
        if key in self._mended:
            return self._mended[key][:-1]
        return self._data.mend(key, self.block[key], self.block.start)

    def __getitem__(self, key: str) -> Array:
        plan = self._data.plan
        match key:
            case keys.EPISODE:
                return self.episode
            case keys.SOURCE_ROW:
                return self.source_rows
            case keys.TERMINATED:
                return self._select(plan.terminated[self._here])[:, None]
            case keys.TRUNCATED:
                return self.last[:, None] & ~self[keys.TERMINATED]
            case keys.DONE:
                return self.last[:, None] | self[keys.TERMINATED]
            case keys.KNOWN:
                return ~self._select(plan.unknown[self._here])[:, None]
        if keys.is_under(key, keys.NEXT_OBSERVATION):
            return self._successors(key, self._kept)
        return self._select(self._own(key))

    def _successors(self, key: str, rows: Rows) -> Array:
        """The stored successor, else the following observation. An unknown one is a copy of the row's own."""
        state = key.removeprefix("next/")
        values = self._own(key) if key in self._data.frame.columns else self._extended(state)[1:]
        unknown = np.flatnonzero(self._data.plan.unknown[self._here][rows])
        if len(unknown) or len(rows) < len(values):
            values = values.take(rows, axis=0)
            values[unknown] = self._own(state)[rows[unknown]]
        return values

    def closed(self, key: str) -> Splice:
        """The values of `key`, and after each episode's last the one that goes with its final observation.

        transitions   a b c|d e      ->   a b c C|d e E

        That is the `next/` twin's value, else the one on the row that was set aside, else a repeat.
        """
        rows = self._kept[self._lasts]
        if keys.is_under(key, keys.OBSERVATION) or key in self._data.closed:
            finals = self._at(f"next/{key}", rows)
        else:
            finals = self._extended(key)[rows + self._data.plan.episodes.tail[self._episodes][: len(rows)]]
        return self._spliced(key, self._lasts + 1, finals)

    def opened(self, key: str, initials: Array) -> Splice:
        """The values of `key`, with one of `initials` before each episode's first."""
        return self._spliced(key, self._firsts, initials)

    def _spliced(self, key: str, before: Rows, extra: Array) -> Splice:
        values, rows = (self[key], np.arange(len(self))) if key.startswith("next/") else (self._own(key), self._kept)
        return Splice(values, rows, before, extra)

    def at_firsts(self, key: str) -> Array:
        """The values of `key` on the transitions that begin their episode."""
        return self._at(key, self._kept[self._firsts])

    def _at(self, key: str, rows: Rows) -> Array:
        return self._successors(key, rows) if keys.is_under(key, keys.NEXT_OBSERVATION) else self._own(key)[rows]

    @cached_property
    def aside_rows(self) -> Rows:
        return np.flatnonzero(self._data.plan.aside[self._here]) + self.block.start

    def set_aside(self, key: str) -> Array:
        """The values on the rows that are no transitions."""
        return self._own(key)[self.aside_rows - self.block.start]


def batches(data: Segmented, wanted: Iterable[str] | None = None, scale: int = 1) -> Iterator[Batch]:
    """Batches that hold the `wanted` keys, by default all that are kept, and the derived ones."""
    needed = set(data.kept if wanted is None else wanted) | (data.evidence.keys_to_verify() if data.evidence else set())
    needed |= {key.removeprefix("next/") for key in needed if keys.is_under(key, keys.NEXT_OBSERVATION)}
    columns = {key: column for key, column in data.frame.columns.items() if key in needed}
    seams = data.plan.episodes.first  # A whole episode is written with fewer calls.
    for block in scan(columns, seams=seams, scale=scale):
        if data.evidence:
            data.evidence.verify(block)
        yield Batch(data, block)
