"""Recorders that reset by themselves. Decided once for each kind of flag, never row by row.

           same step                       next step
obs        a  b  S  c                      a  b  F  S  c        S: a start state
next obs   b  S  c  .                      b  F  S  c  .        F: the final observation
flag       .  x  .  .                      .  x  .  .  .
              ^ its successor is lost            ^ a dummy row
"""

from collections import Counter
from typing import Literal

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array, Mask, Rows, shifted
from d4conv.recipe.frame import Frame

Mode = Literal["none", "same_step", "next_step", "unclear", "suspect"]
"""`suspect` is unclear too, but leans toward dummy rows."""

_SAMPLE_BYTES = 1 << 23
_FEWEST = 3
_CLEARLY = 3
"""A reset moves at least this many times as far as a step."""


def detect(frame: Frame, rows: Rows, differs: Mask, flagged: Mask, inner: Mask) -> Mode:
    """How the recorder went on after the flagged `rows`, each of which has a row after it."""
    if not frame.has_successors or not differs[rows].any():
        return _habit(frame, rows, flagged, inner)
    # Where recordings were joined, a few differ. A true successor equals a start only in a world of few states.
    equal = rows[~differs[rows]]
    if len(equal) < _FEWEST or 2 * len(equal) <= len(rows):
        return "none"
    habit, sample = _habit(frame, equal, flagged, inner), _sample(frame, equal)
    repeats = Counter(state.tobytes() for state in _states(frame, sample + 1))
    varied = 2 * max(repeats.values()) < len(sample)
    return habit if varied or habit == "next_step" else "none"


def _habit(frame: Frame, rows: Rows, flagged: Mask, inner: Mask) -> Mode:
    without_dummies: Mode = "same_step" if frame.has_successors else "none"
    rewards = frame.columns.get(keys.REWARD)
    if flagged[rows + 1].any() or (rewards and (rewards.take(rows[:8] + 1).any() or rewards.take(rows + 1).any())):
        return without_dummies
    # Each following row could be a dummy. It is one if the reset comes after it, not before.
    reading = _where_the_reset_is(frame, rows if frame.has_successors else rows[inner[rows + 1]], flagged)
    return without_dummies if reading == "same_step" else reading


def _where_the_reset_is(frame: Frame, rows: Rows, flagged: Mask) -> Mode:
    if not len(rows):
        return "unclear"
    rows = _sample(frame, rows)
    last, following = _states(frame, rows), _states(frame, rows + 1)
    after = _states(frame, rows + 1, "next/") if frame.has_successors else _states(frame, rows + 2)

    if not frame.wrapped:
        starts = {state.tobytes() for state in _states(frame, _sample(frame, frame.starts()))}
        before_is, after_is = (all(state.tobytes() in starts for state in side) for side in (following, after))
        if before_is or after_is:
            return "unclear" if before_is == after_is else "next_step" if after_is else "same_step"

    scale = np.vstack([last, following, after]).std(axis=0) + 1e-12
    into, out_of = (np.linalg.norm(step / scale, axis=1) for step in (following - last, after - following))
    if np.median(into) > _CLEARLY * np.median(out_of):
        return "same_step"
    if _is_seldom_zero(frame, flagged) and (frame.has_successors or np.median(out_of) > np.median(into)):
        return "next_step"
    if (frame.has_successors or len(rows) >= _FEWEST) and np.quantile(out_of, 0.25) > _CLEARLY * np.median(into):
        return "next_step"
    # More often than chance would have it, by three standard deviations.
    return "suspect" if 2 * np.count_nonzero(out_of > into) - len(rows) >= 3 * np.sqrt(len(rows)) else "unclear"


def _is_seldom_zero(frame: Frame, flagged: Mask) -> bool:
    """Whether a reward of zero, on a row that follows no flag, is rare."""
    if keys.REWARD not in frame.columns:
        return False
    head = frame.columns[keys.REWARD].read(0, min(frame.rows, 4096))[:, 0]
    return bool((head[~shifted(flagged[: len(head)], 1)] == 0).mean() < 0.01)


def _sample(frame: Frame, rows: Rows) -> Rows:
    row_bytes = sum(frame.columns[key].width for key in frame.under(keys.OBSERVATION)) * 8
    return rows[: min(1024, max(2, _SAMPLE_BYTES // max(1, row_bytes)))]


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
