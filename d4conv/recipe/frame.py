"""A source whose columns have roles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from d4conv import keys
from d4conv.columns.base import Column, Mask, Rows, mask_of
from d4conv.evidence.measure import Evidence


@dataclass(frozen=True)
class Frame:
    """Every source row, with values and flags as they were recorded. Streams lie one after another."""

    columns: dict[str, Column]
    """By the keys of `d4conv.keys`; the rest by safe forms of their own names."""
    origins: dict[str, str]
    """The source's name for each key."""
    terminals: Mask
    timeouts: Mask | None
    """None if the source cannot record them."""
    marked_ends: Rows
    """Rows after which an episode id changes or a start flag follows."""
    stops: Rows
    """The last row of each group or stream, and so of the source."""
    has_successors: bool
    """The source stores next observations."""
    metadata: dict[str, Column] = field(default_factory=dict)
    closed: frozenset[str] = frozenset()
    """Keys whose `next/` twin is known to be the same column one step later."""
    wrapped: bool = False
    subsets: Callable[[], dict[str, list[int]]] = dict
    environment: dict[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return len(self.terminals)

    @property
    def parallel(self) -> bool:
        """Its rows come from several environments, which were stepped side by side."""
        return keys.STREAM in self.columns and keys.STREAM not in self.origins and len(self.stops) > 1

    def under(self, top: str) -> list[str]:
        return [key for key in self.columns if keys.is_under(key, top)]

    def find(self, name: str) -> str | None:
        """The key for a key or for a name in the source."""
        if name in self.columns:
            return name
        return next((key for key, origin in self.origins.items() if origin.lower() == name.lower()), None)

    def flagged(self) -> Mask:
        """Rows that the source says are an episode's last."""
        flagged = self.terminals | mask_of(self.marked_ends, self.rows)
        return flagged if self.timeouts is None else np.logical_or(flagged, self.timeouts, out=flagged)

    def starts(self) -> Rows:
        """The first row of each group or stream."""
        return np.append(0, self.stops[:-1] + 1)

    def lost_starts(self) -> Rows:
        """The rows before which a ring buffer has overwritten the rest of an episode, if there was any."""
        return self.starts() if self.wrapped else self.stops[:0]

    def evidence(self, rows: int | None = None, hurried: bool = False) -> Evidence:
        return Evidence(self.columns, self.find, min(rows or self.rows, self.rows), hurried)
