"""Values as the two HDF5 formats store them."""

import errno
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from d4conv.columns.base import Array, Column
from d4conv.errors import D4convError

FILE_OPTIONS = {"libver": ("v108", "v108"), "locking": False}
"""Since HDF5 1.8, of 2008, groups are compact, attributes may be large, and structure has checksums."""


def storage_of(key: str, column: Column, dtype: np.dtype[Any]) -> tuple[np.dtype[Any], Callable[[Array], Array]]:
    """The dtype to store, and the function that gives it: HDF5 holds text as real strings, not as codes."""
    if column.vocabulary is None:
        return dtype, lambda values: np.ascontiguousarray(values, dtype)
    words = column.vocabulary.words
    if any(re.search("[\0\ud800-\udc7f\udd00-\udfff]", word) for word in words):
        raise D4convError(
            f"{key} has a string with a NUL or a lone surrogate, which HDF5 cannot store. "
            "Use --to tensordict or --to memmap, or leave it out with --drop."
        )
    text = h5py.string_dtype()
    table = np.fromiter((word.encode("utf-8", "surrogateescape") for word in words), object, len(words))
    return text, lambda codes: table[codes].astype(text)


@contextmanager
def system_errors() -> Iterator[None]:
    """HDF5 reports a full disk as any of several exceptions, with the cause deep in a long message."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        found = re.search(r"errno = (\d+)", str(error))
        if not found and not isinstance(error, RuntimeError):
            raise
        code = int(found[1]) if found else errno.EIO
        raise OSError(code, os.strerror(code)) from error
