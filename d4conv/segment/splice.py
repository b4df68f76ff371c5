"""The values of a batch with one more row in each episode."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from d4conv.columns.base import Array, Rows

_PIECE_BYTES = 1 << 14
"""Copying less than this costs less than handling it as a piece of its own."""


class Splice(NamedTuple):
    """`values[rows]`, with a row of `extra` before each of the places `before`. Between two of those places, `rows`
    are consecutive."""

    values: Array
    rows: Rows
    before: Rows
    extra: Array

    def joined(self) -> Array:
        if not len(self.before) and len(self.rows) == len(self.values):
            return self.values
        out = self.values.take(np.insert(self.rows, self.before, 0), axis=0)
        out[self.before + np.arange(len(self.before))] = self.extra
        return out

    def pieces(self) -> list[Array]:
        """Arrays that make up `joined` end to end. Long episodes are not copied."""
        if self.values.nbytes < _PIECE_BYTES * len(self.before):
            return [self.joined()]
        extra, found = self.extra.astype(self.values.dtype, copy=False), []
        for number, (start, stop) in enumerate(pairwise([0, *self.before.tolist(), len(self.rows)])):
            if number:
                found.append(extra[number - 1 : number])
            if start < stop:
                first = self.rows.item(start)
                found.append(self.values[first : first + stop - start])
        return found
