"""Strings and other non-tensor values, as integer codes with a vocabulary."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, repeat
from typing import Any

import numpy as np

from d4conv import limits
from d4conv.columns.base import WINDOW_BYTES, Array, ArrayColumn, Column, Vocabulary
from d4conv.columns.views import Coded, Deferred, Mapped, with_vocabulary
from d4conv.errors import D4convError

CODE = np.dtype(np.int32)


def require_string_style(strings: str) -> None:
    if strings not in ("codes", "native"):
        raise D4convError(f"strings cannot be {strings!r}; it is codes or native.")


def encoded(name: str, values: Column, known: Vocabulary | None = None) -> Column:
    """Codes for a column of strings or Python values, numbered by first appearance after any `known` words.

    Where `known` is given, the column already holds words, as d4conv's HDF5 outputs do.
    """
    return Deferred(values.shape, CODE, lambda: _encode(name, values, known), is_text=True)


class _Unstorable(Column):
    """Stands in for a column that no output can hold, so that the run stops only if the column is wanted."""

    def __init__(self, name: str, column: Column) -> None:
        self.shape, self.dtype, self._error = column.shape, CODE, _refusal(name, str(column.dtype))

    def read(self, start: int, stop: int) -> Array:
        raise self._error


def storable(name: str, column: Column) -> Iterator[tuple[str, Column]]:
    """`column` as columns of plain numbers: a record gives one for each field, and text gives codes."""
    dtype = column.dtype
    if dtype.names and column.shape:
        for field in dtype.names:
            yield from storable(f"{name}/{field}", Mapped(column, lambda values, field=field: values[field]))  # type: ignore[misc]
    elif dtype.kind in "OSUT":
        yield name, encoded(name, column)
    elif dtype.kind in "mM":
        yield name, encoded(name, Mapped(column, lambda values: values.astype(str)))
    elif dtype.kind in "biufc" and dtype.itemsize <= (16 if dtype.kind == "c" else 8):
        yield name, column
    else:
        yield name, _Unstorable(name, column)


def recoded(column: Column, like: Column) -> tuple[Column, Column]:
    """Two text columns on one vocabulary, so that equal codes mean equal words."""
    mine, theirs = column.vocabulary, like.vocabulary
    if mine is None or theirs is None or mine is theirs:
        return column, like
    both = np.stack([theirs.decode(like.load()), mine.decode(column.load())])
    shared = _encode("observations", ArrayColumn(both), None)
    codes, words = shared.load(), shared.vocabulary
    return with_vocabulary(ArrayColumn(codes[1]), words), with_vocabulary(ArrayColumn(codes[0]), words)


def plain_value(name: str, value: Any, depth: int = 0) -> Any:
    """`value` as something that JSON holds and gives back. Bytes are read as UTF-8, keeping any that are not."""
    limits.require(depth, limits.NESTING, f"levels of nesting in {name}")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [plain_value(name, item, depth + 1) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: plain_value(name, item, depth + 1) for key, item in value.items()}
    raise _refusal(name, type(value).__name__)


def _refusal(name: str, kind: str) -> D4convError:
    return D4convError(
        f"{name} holds values of type {kind}, which no output can store. Save it as another type or, if it is an "
        "extra column, leave it out with --drop."
    )


def _encode(name: str, column: Column, known: Vocabulary | None) -> Column:
    # Strings stand for themselves; any other value is keyed by its JSON, in a tuple to keep the two apart.
    codes: dict[str | tuple[str], int] = defaultdict(count(len(known.words) if known else 0).__next__)
    codes.update(zip(known.words if known else (), count()))

    def key_of(value: Any) -> str | tuple[str]:
        value = plain_value(name, value)
        return value if isinstance(value, str) else (json.dumps(value),)

    parts = []
    for block in _blocks(column):
        values: Iterable[Any] = block.ravel().tolist()
        kinds = set(map(type, values))
        if kinds == {bytes}:
            values = map(bytes.decode, values, repeat("utf-8"), repeat("surrogateescape"))
        elif kinds != {str}:
            values = map(key_of, values)
        parts.append(np.fromiter(map(codes.__getitem__, values), CODE, block.size))
    is_json = tuple in set(map(type, codes))
    words = [key[0] if isinstance(key, tuple) else json.dumps(key) if is_json else key for key in codes]
    limits.require(max(map(len, words), default=0), limits.STRING_CHARACTERS, f"characters in one value of {name}")
    vocabulary = Vocabulary(words, known.is_json if known else is_json)
    return Coded(ArrayColumn(np.concatenate([np.empty(0, CODE), *parts]).reshape(column.shape)), vocabulary)


def _blocks(column: Column) -> Iterator[Array]:
    if not column.shape:
        yield column.load()
        return
    step = max(1, WINDOW_BYTES // max(512, column.row_bytes))
    for start in range(0, len(column), step):
        yield column.read(start, min(start + step, len(column)))
