"""Flat files that hold parallel environments, put in order: one stream after another."""

from dataclasses import replace

import numpy as np

from d4conv.columns.base import Array, ArrayColumn, Column, Rows, rows_differ
from d4conv.columns.scan import spooled
from d4conv.columns.views import Gathered
from d4conv.errors import AmbiguousError
from d4conv.recipe.roles import Cast
from d4conv.sources.rings import unroll
from d4conv.sources.table import Table

_MOST_STREAMS = 4096
_HEAD_BYTES = 1 << 21


def unfold(table: Table, cast: Cast, time_axis: int | None) -> Table:
    """A table whose flags are [time, env] or [env, time], as rows. Any other table, as it is."""
    flags = next((table.columns[cast[role][""]] for role in ("terminal", "done", "timeout") if role in cast), None)
    if flags is None or flags.width == 1 or flags.width != flags.shape[1] or table.lengths is not None:
        return table
    lead = flags.shape[:2]
    states = table.columns[next(iter(cast["observation"].values()))]
    if states.shape[:2] != lead or not all(lead):
        return table
    columns = {
        name: spooled(column, (lead[0] * lead[1], *column.shape[2:]))
        for name, column in table.columns.items()
        if column.shape[:2] == lead
    }
    if time_axis is None:
        later = table.columns[next(iter(cast.get("next_observation", cast["observation"]).values()))]
        time_axis = _time_axis(states, later if later.shape == states.shape else states)
    steps, streams = lead[time_axis], lead[1 - time_axis]
    columns = columns if time_axis else unroll(columns, streams, steps, 0, steps)
    return replace(table, columns=table.columns | columns, lengths=np.full(streams, steps), parallel=True)


def _head(column: Column, at_least: int) -> Array:
    return column.read(0, min(len(column), max(at_least, _HEAD_BYTES // max(1, column.row_bytes))))


def _time_axis(states: Column, successors: Column) -> int:
    """The axis along which one observation leads to the next."""
    if 1 in states.shape[:2]:
        return int(states.shape[0] == 1)
    now, later = (_head(column, 2).astype(np.float32) for column in (states, successors))
    size = min(len(now), len(later))
    now, later = now[:size], later[:size]
    gaps = np.nanmean(np.abs(later[:-1] - now[1:])), np.nanmean(np.abs(later[:, :-1] - now[:, 1:]))
    if not 2 * min(gaps) < max(gaps):
        raise AmbiguousError(
            f"its arrays are {list(states.shape[:2])}, and the values do not show which axis is time. "
            "Say --set time_axis=0 for [time, env], or --set time_axis=1 for [env, time]."
        )
    return int(np.argmin(gaps))


def untangle(table: Table, cast: Cast, per_row: list[str], last: Array) -> Table:
    """A table whose rows mix several environments, by stream. `last` marks the rows that end an episode."""
    if table.parallel or (table.lengths is not None and len(table.lengths) > 1):
        return table
    labels = _labels(table, cast, last)
    if labels is None:
        return table
    _, first, inverse, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(first[inverse], kind="stable")
    columns = {name: table.columns[name] for name in per_row}
    ordered = {name: Gathered(spooled(c, c.shape), len(order), order.take) for name, c in columns.items()}
    return replace(table, columns=table.columns | ordered, lengths=counts[np.argsort(first)], parallel=True)


def ids_of(table: Table, cast: Cast, role: str) -> Array | None:
    column = table.columns[cast[role][""]] if role in cast else None
    return None if column is None or column.width != 1 else column.load().reshape(-1)


def _labels(table: Table, cast: Cast, last: Array) -> Array | None:
    """Each row's stream: from a column, from episode ids that resume later, or from where successors turn up."""
    streams = ids_of(table, cast, "stream")
    if streams is not None and 1 < len(np.unique(streams)) <= min(_MOST_STREAMS, len(streams) / 2):
        return streams
    episodes = ids_of(table, cast, "episode")
    if "next_observation" not in cast:
        return episodes if episodes is not None and _take_turns(episodes, last) else None
    path, name = next(iter(cast["observation"].items()))
    states, successors = table.columns[name], table.columns[cast["next_observation"][path]]
    if episodes is not None and _resumes(episodes, last, states, successors):
        return episodes
    stride = _stride(states, successors)
    return None if stride == 1 else np.arange(len(states)) % stride


def _take_turns(episodes: Array, last: Array) -> bool:
    """The id changes on most rows, yet each comes back, and is gone for good after its flag."""
    if 2 * np.count_nonzero(episodes[1:] != episodes[:-1]) <= len(episodes):
        return False
    finals = len(episodes) - 1 - np.unique(episodes[::-1], return_index=True)[1]
    agreed = np.count_nonzero(last[finals])
    return bool(2 * len(finals) <= len(episodes) and agreed >= max(2, 0.75 * np.count_nonzero(last)))


def _resumes(episodes: Array, last: Array, states: Column, successors: Column) -> bool:
    """An episode that breaks off without a flag goes on from the same observation when its id comes back."""
    firsts = np.flatnonzero(np.append(True, episodes[1:] != episodes[:-1]))
    lasts = np.append(firsts[1:], len(episodes)) - 1
    order = np.argsort(episodes[firsts], kind="stable")
    before, after = lasts[order[:-1]], firsts[order[1:]]
    pairs: Rows = np.flatnonzero((episodes[before] == episodes[after]) & ~last[before])[:64]
    return bool(len(pairs) and rows_differ(successors.take(before[pairs]), states.take(after[pairs])).mean() < 0.5)


def _stride(states: Column, successors: Column) -> int:
    """How many rows later each successor comes: 1, or the number of environments that were stepped in turn."""
    size = min(len(states), 2 * _MOST_STREAMS, max(16, _HEAD_BYTES // max(1, states.row_bytes)))
    # Rows differ if their first features do, and that much of a file stored by feature is quick to read.
    part = slice(0, 1 if states.splits_features else None)
    now, later = states.read_features(0, size, part), successors.read_features(0, size, part)
    if size < 4 or rows_differ(later[:-1], now[1:]).mean() < 0.5:
        return 1
    now, later = states.read(0, size), successors.read(0, size)
    probes = later[: min(8, size // 2)]
    strides = {
        int(row)
        for at, probe in enumerate(probes)
        for row in np.flatnonzero(~rows_differ(now[at:], np.broadcast_to(probe, now[at:].shape)))[:16]
    }
    fitting = (k for k in sorted(strides) if 1 < k <= size // 2 and rows_differ(later[:-k], now[k:]).mean() < 0.5)
    return next(fitting, 1)


def stream_column(lengths: Rows) -> Column:
    edges = np.cumsum(lengths)
    numbers = ArrayColumn(np.arange(len(lengths)))
    return Gathered(numbers, int(edges[-1]), lambda rows: edges.searchsorted(rows, "right"))
