"""HDF5 files: flat ones such as D4RL's, and robomimic's, which have a group for each episode."""

import math
import re
from pathlib import Path

import h5py
import numpy as np

from d4conv.columns.base import Array, ArrayColumn, Column
from d4conv.columns.text import plain_value
from d4conv.errors import parsing
from d4conv.sources.groups import Groups, Piece
from d4conv.sources.hdf5_file import Hdf5File, Layout
from d4conv.sources.table import Table, admit

_DEMO = re.compile(r"demo_(\d+)")
_SMALL_BYTES = 1 << 19
"""Up to this size, opening a dataset a second time costs more than reading it at first sight."""


def read(path: Path, external: bool) -> Table:
    file = Hdf5File(path, external)
    with parsing("the HDF5 file"):
        if (
            "data" in file.names()
            and isinstance(file.root["data"], h5py.Group)
            and any(map(_DEMO.fullmatch, file.names("data")))
        ):
            return _read_demos(file)
        columns, attributes = read_tree(file, "")
        return Table("hdf5", admit(columns), admit(attributes))


def read_tree(file: Hdf5File, top: str) -> tuple[dict[str, Column], dict[str, Column]]:
    """The datasets and the attributes at and below `top`."""
    columns: dict[str, Column] = {}
    attributes: dict[str, Column] = {}
    declared = 0
    for below, node in file.walk(top):
        name = f"{top}/{below}".strip("/")
        attributes |= {f"{name}@{key}": ArrayColumn(value) for key, value in file.attributes(node).items()}
        if isinstance(node, h5py.h5d.DatasetID):
            declared += math.prod(node.shape or ()) * node.dtype.itemsize
            file.require_backed(declared)
            columns[name] = file.column(name, node)
    return columns, attributes


def read_groups(file: Hdf5File, paths: list[str]) -> Groups:
    """The datasets of the groups at `paths`, each of which is one episode."""
    groups = Groups(paths, lambda index, key, start, stop: file.read_rows(f"{paths[index]}/{key}", start, stop))
    declared = 0
    for path in paths:
        pieces: dict[str, Piece] = {}
        attributes: dict[str, Array] = {}
        for name, node in file.walk(path):
            attributes |= {f"{name}@{key}": value for key, value in file.attributes(node).items()}
            if isinstance(node, h5py.h5d.DatasetID):
                file.require_inside(f"{path}/{name}", node)
                shape, dtype, _ = layout = Layout.of(node)
                declared += (size := math.prod(shape or ()) * dtype.itemsize)
                file.require_backed(declared)
                if shape:
                    pieces[name] = Piece(shape, dtype, layout.read(node) if size <= _SMALL_BYTES else None)
                elif shape is not None:
                    attributes[name] = file.column(name, node).load()
        groups.add(pieces, attributes)
    return groups


def _read_demos(file: Hdf5File) -> Table:
    members = file.names("data")
    demos = sorted(filter(_DEMO.fullmatch, members), key=lambda name: int(name.removeprefix("demo_")))
    groups = read_groups(file, [f"data/{demo}" for demo in demos])
    lengths = groups.lengths_of("actions")

    metadata = groups.metadata(lengths)
    for name in ("", "data"):
        found = file.attributes(file.root[name or "/"].id)
        metadata |= {f"{name}@{key}": ArrayColumn(value) for key, value in found.items()}
    others = [name for name in file.names() if name != "data"]
    for name in others + [f"data/{name}" for name in members if not _DEMO.fullmatch(name)]:
        for part in read_tree(file, name):
            metadata |= part

    def subsets() -> dict[str, list[int]]:
        index = {demo: position for position, demo in enumerate(demos)}
        masks = {name: plain_value(name, column.load()) for name, column in metadata.items() if name[:5] == "mask/"}
        return {name[5:]: [index[demo] for demo in np.ravel(names) if demo in index] for name, names in masks.items()}

    return Table("robomimic", groups.columns(lengths)[0], admit(metadata), lengths, subsets=subsets)
