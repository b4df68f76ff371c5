"""What every source gives: named arrays, and whatever its format knows about them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from d4conv import limits
from d4conv.columns.base import Column, Rows
from d4conv.columns.text import storable


@dataclass(frozen=True)
class Table:
    """A source, before any recipe has said what its columns mean."""

    format: str
    columns: dict[str, Column]
    """Arrays by their path in the source, with "/" for nesting. In a flat file, not all need be per row."""
    metadata: dict[str, Column] = field(default_factory=dict)
    """Arrays that are not per row. An attribute is named `path@attribute`."""
    lengths: Rows | None = None
    """The rows of each group or stream, which lie end to end. No episode runs from one into the next."""
    parallel: bool = False
    """Those are parallel environments."""
    wrapped: bool = False
    """A ring buffer overwrote the oldest rows, so each stream begins somewhere inside an episode."""
    closed: frozenset[str] = frozenset()
    """Columns stored with T+1 rows a group. `next/<name>` holds them one step later."""
    subsets: Callable[[], dict[str, list[int]]] = dict
    """Named selections of groups."""
    environment: dict[str, Any] = field(default_factory=dict)
    """What is known of the environment, under Minari's names: spaces, `env_spec`, reference scores."""


def admit(arrays: Mapping[str, Column]) -> dict[str, Column]:
    """`arrays` as columns of plain numbers, once they are known to be within the limits."""
    limits.require(len(arrays), limits.COLUMNS, "columns")
    for name, column in arrays.items():
        limits.require(name.count("/"), limits.NESTING, "levels of nesting")
        limits.require(column.shape[0] if column.shape else 0, limits.ROWS, f"rows in {name}")
        limits.require(len(column.shape), limits.NESTING, f"axes in {name}")
        if column.dtype.kind in "SU":
            characters = column.dtype.itemsize // (4 if column.dtype.kind == "U" else 1)
            limits.require(characters, limits.STRING_CHARACTERS, f"characters in one value of {name}")
    return dict(part for name, column in arrays.items() for part in storable(name, column))
