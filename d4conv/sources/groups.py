"""Sources that store each episode by itself, joined into columns."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from d4conv import limits
from d4conv.columns.base import Array, ArrayColumn, Column, Rows
from d4conv.columns.files import ScratchFile, as_bytes
from d4conv.columns.text import plain_value
from d4conv.columns.views import Joined
from d4conv.errors import D4convError
from d4conv.sources.table import admit

_PER_STEP = ("obs", "next_obs", "observations", "actions", "rewards", "dones", "terminations", "truncations")


class Piece(NamedTuple):
    """One episode's part of a column."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    values: Array | None = None
    """The whole of it, if it has been read. It then waits in a temporary file, and is not asked for again."""


class Groups:
    """Collects what each episode has. `read(episode, key, start, stop)` gives the values later."""

    def __init__(self, names: list[str], read: Callable[[int, str, int, int], Array]) -> None:
        self._names, self._read = names, read
        self._rows: dict[str, Rows] = {}
        self._kinds: dict[str, set[Piece]] = {}
        self._attributes: dict[str, Array] = {}
        self._decoders: dict[str, Callable[[Array], Array]] = {}
        self._added = 0
        self._scratch: ScratchFile | None = None
        self._waiting: dict[str, tuple[Piece, Rows]] = {}
        """For each key, one kind of row, and where each episode's rows of that kind are in the file, or -1."""

    def add(self, pieces: dict[str, Piece], attributes: dict[str, Any]) -> None:
        for key, piece in pieces.items():
            if key not in self._rows:
                limits.require(len(self._rows) + 1, limits.COLUMNS, "or more columns")
                self._rows[key], self._kinds[key] = np.full(len(self._names), -1), set()
            self._rows[key][self._added] = piece.shape[0]
            if piece.shape[0]:
                self._kinds[key].add(kind := Piece(piece.shape[1:], piece.dtype))
                if piece.values is not None and piece.dtype.kind in "biuf":
                    self._put_by(key, kind, piece.values)
        for key, value in attributes.items():
            if key not in self._attributes:
                limits.require(len(self._attributes) + 1, limits.COLUMNS, "or more attributes")
                self._attributes[key] = np.full(len(self._names), None)
            self._attributes[key][self._added] = plain_value(key, value)
        self._added += 1

    def _put_by(self, key: str, kind: Piece, values: Array) -> None:
        self._scratch = self._scratch or ScratchFile()
        if key not in self._waiting:
            self._waiting[key] = kind, np.full(len(self._names), -1)
        if self._waiting[key][0] == kind:
            self._waiting[key][1][self._added] = self._scratch.append(as_bytes(values))

    def _values(self, key: str, episode: int, start: int, stop: int) -> Array:
        if self._scratch is None or key not in self._waiting or self._waiting[key][1][episode] < 0:
            return self._read(episode, key, start, stop)
        kind, offsets = self._waiting[key]
        row_bytes = math.prod(kind.shape) * kind.dtype.itemsize
        data = self._scratch.read(int(offsets[episode]) + start * row_bytes, (stop - start) * row_bytes)
        return np.ndarray((stop - start, *kind.shape), kind.dtype, data)

    def row_shapes(self, key: str) -> set[tuple[int, ...]]:
        return {kind.shape for kind in self._kinds[key]}

    def decode(self, key: str, row: Piece, decoder: Callable[[Array], Array]) -> None:
        """Declare that the stored rows of `key` are an encoding, which `decoder` turns into rows like `row`."""
        self._kinds[key], self._decoders[key] = {row}, decoder

    def lengths_of(self, key: str) -> Rows:
        """The steps of each episode, from `key` or the first column below it."""
        rows = next((rows for name, rows in self._rows.items() if key in (name, name.split("/")[0])), None)
        if rows is None or rows.min() < 0:
            name = "it" if rows is None else self._names[int(rows.argmin())]
            raise D4convError(f"{name} has no {key}. Every episode needs them.")
        return rows

    def metadata(self, lengths: Rows) -> dict[str, Column]:
        """The episodes' names, each attribute as a list with one value for each, None where it has none, and the
        arrays that are not per step, end to end."""
        found: dict[str, Column] = {"@name": ArrayColumn(np.array(self._names, object))}
        found |= {key: ArrayColumn(values) for key, values in self._attributes.items()}
        for key, rows in self._rows.items():
            if self._is_constant(key, lengths) and rows.max() > 0:
                found |= {key: self._joined(key, rows.clip(0), 0, rows), f"{key}@rows": ArrayColumn(rows.clip(0))}
        return {f"episodes/{key}".replace("/@", "@"): column for key, column in found.items()}

    def _is_constant(self, key: str, lengths: Rows) -> bool:
        """It has one size in episodes that it does not fit, as an initial state has."""
        rows, steps = self._rows[key], lengths[self._rows[key] >= 0]
        size = rows.max()
        fits = ((size == steps) | (size == steps + 1)).all()
        return bool(not fits and (rows[rows >= 0] == size).all() and key.split("/")[0] not in _PER_STEP)

    def columns(self, lengths: Rows) -> tuple[dict[str, Column], frozenset[str]]:
        """The columns, and the names of those that have a row more than their episodes have steps.

        stored       a b c d          name        a b c
                                      next/name   b c d

        A column that only some episodes have is zero or empty in the rest, and gets a mask, `present/<name>`.
        """
        columns: dict[str, Column] = {}
        closed = set()
        for key, rows in self._rows.items():
            if self._is_constant(key, lengths):
                continue
            present = rows >= 0
            spare = set((rows - lengths)[present & (lengths > 0)].tolist())
            if not spare <= {0, 1}:
                bad = int(np.argmax(present & (rows != lengths) & (rows != lengths + 1)))
                raise D4convError(
                    f"its columns are ragged: {key} has {rows[bad]:,} rows in {self._names[bad]}, which has "
                    f"{lengths[bad]:,} steps. Write that episode again."
                )
            if not spare:
                continue
            columns[key] = self._joined(key, lengths, 0, rows)
            if 1 in spare:
                columns[f"next/{key}"] = self._joined(key, lengths, 1, rows)
                closed.add(key)
            for name, has in ((key, present), (f"next/{key}", rows > lengths)):
                if name in columns and not has[lengths > 0].all():
                    columns[f"present/{name}"] = ArrayColumn(np.repeat(has, lengths))
                    closed.discard(key)
        return admit(columns), frozenset(closed)

    def _joined(self, key: str, lengths: Rows, later: int, rows: Rows) -> Column:
        shapes, dtypes = self.row_shapes(key), {kind.dtype for kind in self._kinds[key]}
        if len(shapes) > 1:
            raise D4convError(f"{key} changes shape between episodes: {sorted(shapes)}. Give it one shape.")
        numeric = all(dtype.kind in "biufc" for dtype in dtypes)
        dtype = np.result_type(*dtypes).newbyteorder("=") if numeric else np.dtype(object)
        blank = np.array(0 if numeric else "", dtype)
        return Joined(partial(self._piece, key, later, rows >= lengths + later, blank), lengths, shapes.pop(), dtype)

    def _piece(self, key: str, later: int, has: Array, blank: Array, episode: int, start: int, stop: int) -> Array:
        if not has[episode]:
            return blank
        values = self._values(key, episode, start + later, stop + later)
        return self._decoders[key](values) if key in self._decoders else values
