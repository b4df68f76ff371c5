"""Minari datasets, in HDF5, Arrow or Parquet storage."""

import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from d4conv.columns.base import Array, ArrayColumn
from d4conv.errors import D4convError, DamagedError, parsing
from d4conv.sources.groups import Groups, Piece
from d4conv.sources.table import Table, admit

Space = dict[str, Any]


def store() -> Path:
    """The user's Minari store, where Minari itself looks for it."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def leaf_spaces(name: str, space: Space) -> Iterator[tuple[str, Space]]:
    """The spaces that are no Dict or Tuple, by their path in an episode's group."""
    if space["type"] == "Dict":
        parts = space["subspaces"]
    elif space["type"] == "Tuple":
        parts = {f"_index_{index}": part for index, part in enumerate(space["subspaces"])}
    else:
        yield name, space
        return
    for key, part in parts.items():
        yield from leaf_spaces(f"{name}/{key}", part)


def read(folder: Path, external: bool) -> Table:
    data = folder / "data" if (folder / "data").is_dir() else folder
    with parsing("the Minari dataset"):
        environment = json.loads((data / "metadata.json").read_bytes())
        spaces: dict[str, Space] = {}
        for side in ("observation", "action"):
            if f"{side}_space" in environment:
                environment[f"{side}_space"] = json.loads(environment[f"{side}_space"])
                spaces |= leaf_spaces(f"{side}s", environment[f"{side}_space"])
        storage = environment.get("data_format", "hdf5")
        if storage == "hdf5":
            groups = _hdf5_groups(data / "main_data.hdf5", external)
        elif storage in ("arrow", "parquet"):
            from d4conv.sources.minari_arrow import read_groups

            groups = read_groups(data, storage, spaces)
        else:
            raise D4convError(f"its storage format is {storage}. d4conv reads hdf5, arrow and parquet.")
        if environment.get("jpeg_encoding", True):
            _decode_images(groups, spaces)
        lengths = groups.lengths_of("rewards")
        if (len(lengths), lengths.sum()) != (environment["total_episodes"], environment["total_steps"]):
            raise DamagedError(
                f"it holds {len(lengths):,} episodes and {lengths.sum():,} steps, but its metadata.json says "
                f"{environment['total_episodes']} and {environment['total_steps']}. Download or copy it again."
            )
        columns, closed = groups.columns(lengths)
        metadata = groups.metadata(lengths) | {"metadata.json": ArrayColumn(np.array(environment, object))}
    return Table("minari", columns, admit(metadata), lengths, closed=closed, environment=environment)


def _hdf5_groups(path: Path, external: bool) -> Groups:
    from d4conv.sources.hdf5 import read_groups
    from d4conv.sources.hdf5_file import Hdf5File

    file = Hdf5File(path, external)
    return read_groups(file, sorted(file.names(), key=lambda name: int(name.removeprefix("episode_"))))


def _decode_images(groups: Groups, spaces: dict[str, Space]) -> None:
    """Unless told not to, Minari stores each frame of an image space as the bytes of a JPEG file."""
    for key, space in spaces.items():
        shape = tuple(space.get("shape", ()))
        if space.get("dtype") == "uint8" and len(shape) > 1 and groups.row_shapes(key) != {shape}:
            groups.decode(key, Piece(shape, np.dtype(np.uint8)), _frames)


def _frames(files: Array) -> Array:
    from PIL import Image

    with parsing("an image"):
        return np.stack([np.asarray(Image.open(io.BytesIO(bytes(file)), formats=["JPEG"])) for file in files])
