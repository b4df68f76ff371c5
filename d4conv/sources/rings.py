"""Buffers that hold parallel environments side by side, unrolled into one stream after another."""

from collections.abc import Mapping

from d4conv.columns.base import Column
from d4conv.columns.views import Gathered


def unroll(columns: Mapping[str, Column], streams: int, capacity: int, first: int, steps: int) -> dict[str, Column]:
    """`steps` steps of each stream, oldest first, from columns whose rows are a flattened [capacity, streams].

    slot       0     1     2           first = 1, steps = 3
    stored   a2 b2 a0 b0 a1 b1   ->    a0 a1 a2 b0 b1 b2
    """
    return {
        name: Gathered(
            column, streams * steps, lambda rows: (rows % steps + first) % capacity * streams + rows // steps
        )
        for name, column in columns.items()
    }
