"""Fingerprints of rows, for finding equal ones without comparing each with each."""

from collections.abc import Iterable

import numpy as np

from d4conv.columns.base import Array


def mix(values: Array) -> Array:
    """Spread each bit of some uint64 values over all 64."""
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        values = (values ^ (values >> np.uint64(32))) * np.uint64(factor)
    return values


def of_rows(parts: Iterable[Array]) -> Array:
    """One uint64 a row, from its values as float32, which is what loaders cast to."""
    total: Array = np.zeros(1, np.uint64)
    for part in parts:
        with np.errstate(all="ignore"):
            bits = (part.reshape(len(part), -1).real.astype(np.float32) + np.float32(0)).view(np.uint32)
        weights = mix(np.arange(1, bits.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
        total = mix(total + np.einsum("ij,j->i", bits, weights))
    return total
