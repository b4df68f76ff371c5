"""Arrays that a user saved from a loader, matched to source rows by their values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from d4conv import keys
from d4conv.analysis import fingerprints
from d4conv.columns.base import Array, ArrayColumn, Column, Mask, Rows
from d4conv.columns.scan import Block, scan, spooled
from d4conv.errors import D4convError, about
from d4conv.recipe import library
from d4conv.recipe.bind import bind
from d4conv.recipe.choices import Choices
from d4conv.segment.segmented import Segmented
from d4conv.sources.formats import read_table


@dataclass(frozen=True)
class Saved:
    columns: dict[str, Column]
    """By our keys; `next/terminated` is their terminals."""
    position: Rows
    """For each source row, where it is among theirs, or -1."""
    unmatched: Rows
    """Their rows that are no row of the source."""
    marks: Mask
    """Their rows that carry either flag."""


def match_saved(path: Path, data: Segmented, likely: Mask) -> Saved:
    """Of source rows with equal values, the `likely` ones are matched first, in order."""
    ours = data.frame
    with about(path):
        if not path.exists():
            raise D4convError("there is no such file. Check the path.")
        theirs = bind(read_table(path), library.load(library.GENERIC).columns, Choices(), in_order=False)
        columns = {key: spooled(column, column.shape) for key, column in theirs.columns.items() if keys.role_of(key)}
        states, actions = ours.under(keys.OBSERVATION), ours.under(keys.ACTION)
        for key in (*states, *actions):
            if key not in columns or columns[key].width != ours.columns[key].width:
                raise D4convError(f"its {key} is not shaped like the source's. Was it saved from another dataset?")
        successors = [f"next/{key}" for key in states] * theirs.has_successors
        rewards = [keys.REWARD] * (keys.REWARD in ours.columns)
        # From the most exact down, so that a row with one changed field is still found, and the change reported.
        tiers = [
            (*states, *actions, *successors, *rewards),
            (*states, *actions),
            (*states, *successors),
            (*actions, *successors, *rewards),
        ]
        tiers = tiers if successors else tiers[:2]
        their_prints = _prints(
            [[fingerprints.of_rows(block[key] for key in tier) for tier in tiers] for block in scan(columns)]
        )

    def recorded(block: Block, key: str) -> Array:
        return block.extended(key[5:])[1:] if key in successors else block[key]

    def mended(block: Block, key: str) -> Array:
        return data.mend(key, block[key], block.start)

    own = {key: ours.columns[key] for key in (*states, *actions, *rewards)}
    our_prints = _prints([
        [fingerprints.of_rows(recorded(block, key) for key in tier) for tier in tiers]
        + [fingerprints.of_rows(mended(block, key) for key in tiers[1])]
        for block in scan(own)
    ])  # fmt: skip
    position, free = np.full(ours.rows, -1), np.ones(theirs.rows, bool)
    for mine, their in zip(our_prints, [*their_prints, their_prints[1]], strict=True):
        for candidates in (likely, ~likely):
            rows, spare = np.flatnonzero(candidates & (position < 0)), np.flatnonzero(free)
            left, right = _pairs(mine[rows], their[spare])
            position[rows[left]], free[spare[right]] = spare[right], False
    columns[keys.TERMINATED] = ArrayColumn(theirs.terminals[:, None])
    return Saved(columns, position, np.flatnonzero(free), theirs.flagged())


def _prints(blocks: list[list[Array]]) -> list[Array]:
    return [np.concatenate(tier) for tier in zip(*blocks, strict=True)]


def _pairs(left: Array, right: Array) -> tuple[Rows, Rows]:
    """Positions of equal values: the k-th of a value on the left goes with its k-th on the right."""
    if not len(left) or not len(right):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    by_left, by_right = np.argsort(left, kind="stable"), np.argsort(right, kind="stable")
    left, right = left[by_left], right[by_right]
    at = left.searchsorted(right) + np.arange(len(right)) - right.searchsorted(right)
    found = (at < len(left)) & (left.take(at, mode="clip") == right)
    return by_left[at[found]], by_right[found]
