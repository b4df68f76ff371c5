"""D4RL's `qlearning_dataset`, vectorised.

It shares no code with segmentation, so that one mistake cannot hide on both sides of a diff.
"""

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array, Mask
from d4conv.columns.scan import scan
from d4conv.errors import D4convError
from d4conv.recipe.frame import Frame


def kept_rows(terminals: Mask, timeouts: Mask | None, terminate_on_end: bool, limit: int | None) -> Mask:
    """The rows that it makes transitions of."""
    if limit is not None and limit < 1:
        raise D4convError(f"max_episode_steps is {limit}; it must be 1 or more.")
    if terminate_on_end or (timeouts is None and (limit is None or limit > len(terminals) + 1)):
        kept = np.ones(len(terminals), bool)
    else:
        kept = ~(_at_limit(terminals, limit or 1) if timeouts is None else timeouts)
    kept[-1:] = False
    return kept


def _at_limit(terminals: Mask, limit: int) -> Mask:
    """Where its step counter reaches `limit`. After a row that it drops, it restarts at 0; after a terminal, at 1.

    terminal    . . . . x . . .          limit = 3
    counter     0 1 2 0 1 1 2 0
    dropped         ^       ^

    So a stretch between terminals starts at 0 only if the one before ended on a dropped row. By its length, each
    stretch keeps that start, flips it or sets it to 1, and the flips since the last setting can be counted.
    """
    starts = np.append(0, np.flatnonzero(terminals[:-1]) + 1)
    lengths = np.diff(starts, append=len(terminals))
    keeps, flips = lengths % limit == 0, (lengths % limit == limit - 1) & (limit > 1)
    flips_so_far = np.cumsum(flips)
    last_set = np.maximum.accumulate(np.where(keeps | flips, -1, np.arange(len(starts))))
    after = np.where(last_set < 0, flips_so_far, 1 + flips_so_far - flips_so_far[last_set]) % 2
    counters = np.append(0, after[:-1])

    firsts = starts + limit - 1 - counters
    counts = np.maximum(0, (starts + lengths - 1 - firsts) // limit + 1)
    dropped = np.zeros(len(terminals), bool)
    dropped[np.repeat(firsts - (np.cumsum(counts) - counts) * limit, counts) + np.arange(counts.sum()) * limit] = True
    return dropped


def dataset(frame: Frame, terminate_on_end: bool, limit: int | None) -> dict[str, Array]:
    sources = {"observations": keys.OBSERVATION, "actions": keys.ACTION, "rewards": keys.REWARD}
    for name, key in sources.items():
        if key not in frame.columns or frame.columns[key].is_text:
            raise D4convError(
                f"D4RL's rule needs its {name} as one array of numbers. Use d4conv.load(...).transitions()."
            )
    kept = kept_rows(frame.terminals, frame.timeouts, terminate_on_end, limit)
    names = ("observations", "actions", "next_observations", "rewards")
    if not (count := np.count_nonzero(kept)):
        return {name: np.array([]) for name in (*names, "terminals")}
    columns = {name: frame.columns[key] for name, key in sources.items()}
    out = {name: np.empty((count, *columns[name.removeprefix("next_")].shape[1:]), np.float32) for name in names}
    filled = 0
    for block in scan(columns):
        rows, states = np.flatnonzero(kept[block.start : block.stop]), block.extended("observations")
        for name in names:
            values = states[1:] if name == "next_observations" else block[name]
            with np.errstate(all="ignore"):
                values.astype(np.float32, copy=False).take(rows, 0, out[name][filled : filled + len(rows)], "clip")
        filled += len(rows)
    return out | {"rewards": out["rewards"][:, 0], "terminals": frame.terminals[kept]}
