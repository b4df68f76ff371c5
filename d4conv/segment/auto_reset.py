"""Recorders that reset by themselves. Decided once for each kind of flag, never row by row.

           same step                       next step
obs        a  b  S  c                      a  b  F  S  c        S: a start state
next obs   b  S  c  .                      b  F  S  c  .        F: the final observation
flag       .  x  .  .                      .  x  .  .  .
              ^ its successor is lost            ^ a dummy row
"""

from typing import Literal

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array, Mask, Rows, shifted
from d4conv.recipe.frame import Frame

Mode = Literal["none", "same_step", "next_step", "unclear"]

_SAMPLE_BYTES = 1 << 23
_CLEARLY = 3
"""A reset moves at least this many times as far as a step."""


def detect(frame: Frame, rows: Rows, differs: Mask, flagged: Mask, inner: Mask) -> Mode:
    """How the recorder went on after the flagged `rows`, each of which has a row after it."""
    if frame.has_successors and differs[rows].any():
        return "none"
    without_dummies: Mode = "same_step" if frame.has_successors else "none"
    if flagged[rows + 1].any() or keys.REWARD not in frame.columns:
        return without_dummies
    rewards = frame.columns[keys.REWARD]
    if rewards.take(rows[:8] + 1).any() or rewards.take(rows + 1).any():
        return without_dummies
    # Each following row could be a dummy. It is one if the reset comes after it, not before.
    reading = _where_the_reset_is(frame, rows if frame.has_successors else rows[inner[rows + 1]], flagged)
    return without_dummies if reading == "same_step" else reading


def _where_the_reset_is(frame: Frame, rows: Rows, flagged: Mask) -> Mode:
    if not len(rows):
        return "unclear"
    row_bytes = sum(frame.columns[key].width for key in frame.under(keys.OBSERVATION)) * 8
    limit = min(1024, max(2, _SAMPLE_BYTES // max(1, row_bytes)))
    rows = rows[:limit]
    last, following = _states(frame, rows), _states(frame, rows + 1)
    after = _states(frame, rows + 1, "next/") if frame.has_successors else _states(frame, rows + 2)

    if not frame.wrapped:
        starts = {state.tobytes() for state in _states(frame, frame.starts()[:limit])}
        before_is, after_is = (all(state.tobytes() in starts for state in side) for side in (following, after))
        if before_is or after_is:
            return "unclear" if before_is == after_is else "next_step" if after_is else "same_step"

    scale = np.vstack([last, following, after]).std(axis=0) + 1e-12
    into, out_of = (np.linalg.norm(step / scale, axis=1) for step in (following - last, after - following))
    if np.median(into) > _CLEARLY * np.median(out_of):
        return "same_step"
    rewards = frame.columns[keys.REWARD]
    head = rewards.read(0, min(len(rewards), 4096))[:, 0]
    zero_elsewhere = head[~shifted(flagged[: len(head)], 1)] == 0
    if zero_elsewhere.mean() < 0.01 and (frame.has_successors or np.median(out_of) > np.median(into)):
        return "next_step"
    enough = frame.has_successors or len(rows) >= 3
    return "next_step" if enough and np.quantile(out_of, 0.25) > _CLEARLY * np.median(into) else "unclear"


def _states(frame: Frame, rows: Rows, prefix: str = "") -> Array:
    parts = [frame.columns[prefix + key].take(rows).reshape(len(rows), -1) for key in frame.under(keys.OBSERVATION)]
    return np.hstack(parts, dtype=np.float64, casting="unsafe")


def zero_filled(frame: Frame, rows: Rows) -> bool:
    """Every one of the flagged `rows` has zeros for its successor, as some loaders write where they have none."""
    columns = [frame.columns[key] for key in frame.under(keys.NEXT_OBSERVATION)]
    if len(rows) < 2 or len(columns) != 1 or columns[0].dtype.kind != "f" or columns[0].width < 3:
        return False
    first = int(rows[0])
    return not (columns[0].read_features(first, first + 1, slice(0, 1)).any() or columns[0].take(rows).any())
