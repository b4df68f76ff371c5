"""TensorDict memmap folders: flat or [env, time] batches, padded trajectories, stacks, and TorchRL's buffer dumps."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from d4conv import limits
from d4conv.columns.base import Array, ArrayColumn, Column
from d4conv.columns.files import DataFile, FileColumn
from d4conv.columns.views import Deferred, Gathered, Mapped
from d4conv.errors import D4convError, DamagedError, parsing
from d4conv.sources import pickles
from d4conv.sources.groups import Groups, Piece
from d4conv.sources.rings import unroll
from d4conv.sources.table import Table, admit

_ESCAPED = re.compile(r'[\x00-\x20\x7f/\\<>:"|?*%]')
_MASKS = ("collector/mask", "mask")


def read(folder: Path, external: bool) -> Table:
    with parsing("the TensorDict folder"):
        table = _read_dump(folder) if (folder / "storage").is_dir() and not _is_node(folder) else _read_batch(folder)
        return replace(table, columns=_without_redundant_flags(table.columns))


def _without_redundant_flags(columns: dict[str, Column]) -> dict[str, Column]:
    """A collector's root flags are all false, and its `next/done` only repeats the other two."""
    kinds = ("done", "terminated", "truncated")
    flags = {name: columns[name].load() != 0 for kind in kinds for name in (kind, f"next/{kind}") if name in columns}
    redundant = [kind for kind in kinds if kind in flags and f"next/{kind}" in flags and not flags[kind].any()]
    done, terminated, truncated = (flags.get(f"next/{kind}") for kind in kinds)
    if done is not None and terminated is not None and truncated is not None and (done == terminated | truncated).all():
        redundant.append("next/done")
    return {name: column for name, column in columns.items() if name not in redundant}


def _is_node(folder: Path) -> bool:
    return (folder / "meta.json").is_file()


def _json(path: Path) -> Any:
    if not path.is_file():
        raise DamagedError(f"{path.parent.name}/{path.name} is missing. Copy the whole folder again.")
    return json.loads(path.read_bytes())


def _read_batch(folder: Path) -> Table:
    meta = _json(folder / "meta.json")
    if "stack_dim" in meta:
        return _read_stack(folder)
    batch = tuple(meta["shape"])
    if not batch:
        raise D4convError("its batch size is []. Save it with a batch size of [steps] or [envs, steps].")
    columns = admit(_leaves(folder, batch))
    if len(batch) == 1:
        return Table("tensordict", columns)
    streams, steps = math.prod(batch[:-1]), batch[-1]
    limits.require(streams * steps, limits.ROWS, "rows")
    if (meta.get("_names") or [None])[0] == "time":
        streams, steps = math.prod(batch[1:]), batch[0]
        columns = unroll(columns, streams, steps, 0, steps)
    for name in _MASKS:
        if name in columns and columns[name].dtype == bool and columns[name].width == 1:
            real = columns[name].load().reshape(streams, steps)
            if (real[:, 1:] <= real[:, :-1]).all() and real[:, 0].all():
                rows = np.flatnonzero(real)
                kept = {key: Gathered(column, len(rows), rows.take) for key, column in columns.items() if key != name}
                return Table("tensordict", dict(kept), lengths=real.sum(axis=1))
    return Table("tensordict", columns, lengths=np.full(streams, steps), parallel=True)


def _read_stack(folder: Path) -> Table:
    """A lazy stack, whose members may differ in length and in keys."""
    members = sorted((path for path in folder.iterdir() if path.name.isdecimal()), key=lambda path: int(path.name))
    if [int(path.name) for path in members] != list(range(len(members))):
        raise DamagedError("a member of the stack is missing. Copy the whole folder again.")
    batches = [tuple(_json(member / "meta.json")["shape"]) for member in members]
    parts = [_leaves(member, batch) for member, batch in zip(members, batches, strict=True)]
    groups = Groups([path.name for path in members], lambda index, key, *rows: parts[index][key].read(*rows))
    for part in parts:
        groups.add({key: Piece(column.shape, column.dtype) for key, column in part.items()}, {})
    lengths = np.array([math.prod(batch) for batch in batches])
    columns = groups.columns(lengths)[0]
    return Table("tensordict", columns, lengths=lengths if any(batches) else None, parallel=any(batches))


def _read_dump(folder: Path) -> Table:
    """The storage is written at full capacity, as [time] or [time, env]; the writer's cursor counts time."""
    storage = folder / "storage"
    if not _is_node(storage):
        raise D4convError("its storage is no TensorDict. Dump a buffer with a tensor storage and its own checkpointer.")
    batch = tuple(_json(storage / "meta.json")["shape"])
    capacity, streams = batch[0], math.prod(batch[1:])
    steps = _json(storage / "storage_metadata.json")["len"] // streams
    cursor = _json(folder / "writer" / "metadata.json").get("cursor", 0)
    if not (0 <= steps <= capacity and 0 <= cursor <= capacity and isinstance(steps + cursor, int)):
        raise ValueError(f"its length {steps} or cursor {cursor} lies outside its {capacity} rows")
    full = steps == capacity
    columns = unroll(admit(_leaves(storage, batch)), streams, capacity, cursor if full else 0, steps)
    return Table("tensordict", columns, lengths=np.full(streams, steps), parallel=len(batch) > 1, wrapped=full)


def _leaves(folder: Path, batch: tuple[int, ...], prefix: str = "") -> dict[str, Column]:
    """Every value below `folder`, with the batch axes as one."""
    limits.require(prefix.count("/"), limits.NESTING, "levels of nesting")
    columns: dict[str, Column] = {}
    for key, entry in _json(folder / "meta.json").items():
        if not isinstance(entry, dict):
            continue
        name = prefix + key
        if "dtype" in entry:
            columns[name] = _tensor(name, _child(folder, key, ".memmap"), entry, batch)
        elif entry["type"] in ("NonTensorData", "NonTensorStack"):
            columns[name] = _non_tensor(name, _child(folder, key), batch, entry["type"] == "NonTensorStack")
        elif entry["type"] == "TensorDict":
            columns |= _leaves(_child(folder, key), batch, f"{name}/")
        else:
            raise D4convError(f"{name} is a {entry['type']}. Save it with `.to_tensordict()` first.")
        limits.require(len(columns), limits.COLUMNS, "or more columns")
    return columns


def _child(folder: Path, key: str, suffix: str = "") -> Path:
    """Where `key` is stored: under its percent-encoded name, or its plain one before tensordict 0.11."""
    encoded = _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", key) if key.strip(".") else "%2E" * len(key) or "%"
    plain = folder / f"{key}{suffix}"
    return plain if key.strip(".") and "/" not in key and plain.exists() else folder / f"{encoded}{suffix}"


def _tensor(name: str, path: Path, entry: dict[str, Any], batch: tuple[int, ...]) -> Column:
    if entry.get("is_nested"):
        raise D4convError(f"{name} is a nested tensor. Pad it, or save the TensorDict without it.")
    shape, kind = tuple(map(int, entry["shape"])), entry["dtype"].removeprefix("torch.")
    if shape[: len(batch)] != batch:
        raise ValueError(f"{name} has shape {list(shape)} in a batch of {list(batch)}")
    shape = (math.prod(batch), *shape[len(batch) :])
    dtype = np.dtype(np.uint16 if kind == "bfloat16" else kind)
    if not math.prod(shape):
        return ArrayColumn(np.empty(shape, dtype))
    if not path.is_file():
        raise DamagedError(f"the file of {name}, {path.name}, is missing. Copy the whole folder again.")
    column = FileColumn(DataFile(path), 0, shape, dtype)
    if kind == "bfloat16":  # The upper half of a float32, which therefore holds it exactly.
        return Mapped(column, lambda halves: (halves.astype(np.uint32) << 16).view(np.float32))
    return column


def _non_tensor(name: str, folder: Path, batch: tuple[int, ...], stacked: bool) -> Column:
    rows = math.prod(batch)

    def values() -> Column:
        with parsing(name):
            data = _non_tensor_data(name, folder, stacked)
            if not stacked:
                return ArrayColumn(np.broadcast_to(np.fromiter([data], object), rows))
            return ArrayColumn(_flattened(data, batch))

    return Deferred((rows,), np.dtype(object), values)


def _non_tensor_data(name: str, folder: Path, stacked: bool) -> Any:
    meta = _json(folder / "meta.json")
    if "data" in meta and not (stacked and isinstance(meta["data"], str)):
        return meta["data"]
    with (folder / ("pickle.pkl" if stacked else "other.pickle")).open("rb") as stream:
        data = pickles.load(stream, name)
    return data if stacked else data["data"]


def _flattened(data: Any, batch: tuple[int, ...]) -> Array:
    items = [data]
    for size in batch:
        if any(isinstance(item, list) and len(item) != size for item in items):
            raise ValueError(f"it does not hold {list(batch)} values")
        items = [part for item in items for part in (item if isinstance(item, list) else [item] * size)]
    return np.fromiter(items, object, len(items))
