"""Columns as the dicts of arrays or tensors that users get."""

from collections.abc import Callable, Iterable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array, Column, Rows
from d4conv.dataset.store import Store
from d4conv.errors import D4convError

Batch = dict[str, Any]
"""Arrays by name. A dict observation or action is a nested dict."""

STANDARD = {
    "observations": keys.OBSERVATION,
    "actions": keys.ACTION,
    "rewards": keys.REWARD,
    "next_observations": keys.NEXT_OBSERVATION,
    "terminations": keys.TERMINATED,
    "truncations": keys.TRUNCATED,
}
_ONE_NUMBER = (keys.REWARD, keys.TERMINATED, keys.TRUNCATED, keys.DONE, keys.KNOWN)


def needing_torch(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This call needs {module}. Install d4conv with its `torch` extra, as in `pip install '.[torch]'`, "
            "or run `pip install torch tensordict`."
        ) from error


class Fields:
    """Some of a store's columns, looked up once, since a training loop asks for them a million times."""

    def __init__(self, store: Store, names: Iterable[str]) -> None:
        self._leaves: list[tuple[list[str], str, Column, bool]] = []
        for name in names:
            top = STANDARD.get(name, name)
            for key in [key for key in store.columns if keys.is_under(key, top)] or [top]:
                *groups, leaf = [name, *key[len(top) :].split("/")[1:]]
                self._leaves.append((groups, leaf, store.column(key), key in _ONE_NUMBER))

    def gather(self, get: Callable[[Column], Array], wrap: Callable[[Array], Any] | None = None) -> Batch:
        batch: Batch = {}
        for groups, leaf, column, one_number in self._leaves:
            values = get(column)[..., 0] if one_number else get(column)
            node = batch
            for group in groups:
                node = node.setdefault(group, {})
            if column.is_text and column.vocabulary:
                node[leaf] = column.vocabulary.decode(values)
            else:
                node[leaf] = wrap(values) if wrap else values
        return batch

    def take(self, rows: Rows, wrap: Callable[[Array], Any] | None = None) -> Batch:
        """`rows` may have any shape, which the arrays then begin with."""
        if rows.ndim == 1:
            return self.gather(lambda column: column.take(rows), wrap)
        flat = rows.ravel()
        return self.gather(lambda column: column.take(flat).reshape(rows.shape + column.shape[1:]), wrap)


def standard_names(store: Store) -> list[str]:
    return [name for name in STANDARD if name != "rewards" or keys.REWARD in store.columns]


def require_positive(**amounts: int) -> None:
    for name, amount in amounts.items():
        if not isinstance(amount, int | np.integer) or amount < 1:
            raise D4convError(f"{name} is {amount!r}; it must be a whole number, 1 or more.")


def with_own(batch: Batch, **own: Any) -> Batch:
    """A column of the source that has the name of one of our `own` arrays gets `source_` before it."""
    return {f"source_{name}" if name in own else name: values for name, values in batch.items()} | own


def map_arrays(change: Callable[..., Any], *batches: Any) -> Any:
    if isinstance(batches[0], dict):
        return {key: map_arrays(change, *(batch[key] for batch in batches)) for key in batches[0]}
    return change(*batches)
