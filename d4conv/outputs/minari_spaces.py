"""The spaces of a Minari dataset, as Minari writes them to JSON."""

from typing import Any

import numpy as np

from d4conv.columns.base import Column
from d4conv.errors import D4convError
from d4conv.sources.minari import Space, leaf_spaces


def leaf(key: str, column: Column, dtype: np.dtype[Any], bounds: tuple[float, ...] | None, discrete: bool) -> Space:
    """Bounds that the data does not state are the dtype's own, so that like datasets can be combined."""
    shape = column.shape[1:]
    if column.vocabulary is not None and not shape:
        words = column.vocabulary.words
        charset = "".join(sorted(set("".join(words)))) or " "
        return {"type": "Text", "max_length": max(1, *map(len, words)), "min_length": 0, "charset": charset}
    if column.is_text or dtype.kind == "c":
        raise D4convError(f"Minari has no space for {key}. Use --to tensordict or --to memmap.")
    if discrete and bounds:
        start = min(0, int(bounds[0]))
        return {"type": "Discrete", "dtype": "int64", "start": start, "n": int(bounds[1]) - start + 1}
    if bounds is None or dtype.kind != "f":
        whole = np.iinfo(dtype) if dtype.kind in "iu" else None
        bounds = (whole.min, whole.max) if whole else (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    low, high = (np.full(shape, edge, dtype).tolist() for edge in bounds)
    return {"type": "Box", "dtype": dtype.name, "shape": list(shape), "low": low, "high": high}


def nested(leaves: dict[str, Space], top: str) -> Space:
    """The space at `top`, from the leaves at and below it."""
    if top in leaves:
        return leaves[top]
    members = dict.fromkeys(path[len(top) + 1 :].split("/")[0] for path in leaves if path.startswith(f"{top}/"))
    numbered = [f"_index_{index}" for index in range(len(members))]
    if set(members) == set(numbered):
        return {"type": "Tuple", "subspaces": [nested(leaves, f"{top}/{member}") for member in numbered]}
    return {"type": "Dict", "subspaces": {member: nested(leaves, f"{top}/{member}") for member in members}}


def declared_if_true(declared: Space | None, top: str, inferred: dict[str, Space]) -> Space:
    """The source's own description of each leaf, wherever it still fits the values."""
    known = dict(leaf_spaces(top, declared)) if declared else {}
    leaves = {path: inferred[path] for path in (*known, *inferred) if path in inferred}
    for path in leaves.keys() & known.keys():
        if known[path]["type"] != "Box":
            leaves[path] = known[path]
        elif known[path]["shape"] == leaves[path].get("shape", []):
            leaves[path] = known[path] | {"dtype": leaves[path]["dtype"]}
    return nested(leaves, top)
