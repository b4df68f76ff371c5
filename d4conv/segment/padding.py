"""Rows at the end of a stream that record no step.

never written   obs  a b c 0 0 0          repeated   obs   a b c c c      TorchRL fills up an environment
                pad  . . . x x x                     flag  . . x x x      that is done before the others
                                                     pad   . . . x x
"""

from collections.abc import Callable

import numpy as np

from d4conv import keys
from d4conv.columns.base import WINDOW_BYTES, Array, Column, Mask, any_in_row, rows_differ
from d4conv.recipe.frame import Frame
from d4conv.segment.plan import spans

_FIRST_LOOK = 2
_HEAD_ROWS = 4096


def find(frame: Frame) -> Mask:
    first = frame.stops + 1
    if len(frame.stops) == 1 or frame.parallel:
        flagged = frame.flagged()
        roles = (keys.ACTION, keys.OBSERVATION, keys.NEXT_OBSERVATION, keys.REWARD)
        columns = [frame.columns[key] for role in roles for key in frame.under(role)]
        for stream, (start, stop) in enumerate(zip(frame.starts().tolist(), first.tolist(), strict=True)):
            if not flagged[stop - 1]:
                first[stream] = _unwritten_from(frame, columns, flagged, start, stop)
            elif frame.parallel and frame.has_successors:
                first[stream] = _repeated_from(columns, flagged, start, stop)
    return spans(first, frame.stops + 1, frame.rows)


def _unwritten_from(frame: Frame, columns: list[Column], flagged: Mask, start: int, stop: int) -> int:
    first = _tail_from(columns, start, stop, lambda column, values: any_in_row(values != 0))
    if not start < first < stop - 1 or flagged[first:stop].any():
        return stop
    # Zeros may be a true state, such as a grid's start cell. Then the stream has been there before.
    states = [frame.columns[key] for key in frame.under(keys.OBSERVATION)]
    head = min(first, start + max(1, min(_HEAD_ROWS, WINDOW_BYTES // max(1, *(c.row_bytes for c in states)))))
    elsewhere = np.logical_or.reduce([any_in_row(column.read(start, head) != 0) for column in states])
    return first if elsewhere.all() and sum(column.width for column in states) > 1 else stop


def _repeated_from(columns: list[Column], flagged: Mask, start: int, stop: int) -> int:
    """All the flagged rows at the end are one and the same, which ended an episode of several steps."""

    def differs(column: Column, values: Array) -> Mask:
        return rows_differ(values, np.broadcast_to(column.read(stop - 1, stop), values.shape))

    unflagged = np.flatnonzero(~flagged[start:stop])
    ended = start + int(unflagged[-1]) + 1 if len(unflagged) else stop
    return ended + 1 if ended < stop - 1 and _tail_from(columns, ended, stop, differs) == ended else stop


def _tail_from(columns: list[Column], start: int, stop: int, is_real: Callable[[Column, Array], Mask]) -> int:
    """The row from which on no column is real. It looks back in growing steps, since mostly the last row is."""
    for column in columns:
        end, step = stop, _FIRST_LOOK
        while end > start:
            begin = max(start, end - step)
            if len(real := np.flatnonzero(is_real(column, column.read(begin, end)))):
                start = begin + int(real[-1]) + 1
            end, step = begin, min(16 * step, max(1, WINDOW_BYTES // max(1, column.row_bytes)))
    return start
