"""Minari's Arrow and Parquet storage: a folder for each episode, with every column padded to T+1 rows."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from d4conv.columns.base import Array
from d4conv.errors import D4convError, parsing
from d4conv.sources.groups import Groups, Piece

try:
    import pyarrow as pa
except ImportError as error:
    raise D4convError("it is stored with Arrow, which is not installed. Run `pip install pyarrow`.") from error

_PADDED = ("actions", "rewards", "terminations", "truncations")


def read_groups(data: Path, storage: str, spaces: dict[str, Any]) -> Groups:
    folders = sorted((path for path in data.iterdir() if path.name.isdecimal()), key=lambda path: int(path.name))

    @lru_cache(maxsize=4)
    def episode(index: int) -> dict[str, Array]:
        with parsing(f"episode {folders[index].name}"):
            parts = sorted(folders[index].glob(f"part-*.{storage}"))
            table = pa.concat_tables([_open(part, storage) for part in parts])
            return {
                name: values[:-1] if name.split("/")[0] in _PADDED else values
                for field in table.schema
                for name, values in _arrays(field.name, field, table[field.name].combine_chunks(), spaces)
            }

    groups = Groups(
        [f"episode_{folder.name}" for folder in folders],
        lambda index, key, start, stop: episode(index)[key][start:stop],
    )
    for index, folder in enumerate(folders):
        attributes = json.loads((folder / "metadata.json").read_bytes())
        pieces = {name: Piece(values.shape, values.dtype, values) for name, values in episode(index).items()}
        groups.add(pieces, {f"@{key}": value for key, value in attributes.items()})
    return groups


def _open(path: Path, storage: str) -> Any:
    if storage == "parquet":
        from pyarrow.parquet import ParquetFile

        table = ParquetFile(path).read(use_threads=False)
    else:
        with pa.OSFile(str(path)) as file:
            table = pa.ipc.open_file(file).read_all()
    table.validate(full=True)
    return table


def _arrays(name: str, field: Any, values: Any, spaces: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    if pa.types.is_struct(field.type):
        for part, part_values in zip(field.type, values.flatten(), strict=True):
            # A Tuple's members are numbered here; they get the names that they have in HDF5.
            member = f"{name}/_index_{part.name}"
            in_tuple = any(f"{key}/".startswith(f"{member}/") for key in spaces)
            yield from _arrays(member if in_tuple else f"{name}/{part.name}", part, part_values, spaces)
    elif pa.types.is_fixed_size_list(field.type):
        noted = (field.metadata or {}).get(b"shape")
        space = spaces.get(name, {})
        shape = space.get("shape", np.shape(space["nvec"]) if "nvec" in space else np.atleast_1d(space.get("n", -1)))
        shape = shape if noted is None else [int(side) for side in noted.split(b",") if side]
        yield name, values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), *shape)
    elif pa.types.is_primitive(field.type) and not values.null_count:
        yield name, values.to_numpy(zero_copy_only=False)
    else:
        yield name, np.fromiter(values.to_pylist(), object, len(values))
