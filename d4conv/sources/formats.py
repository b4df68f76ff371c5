"""Recognising a format by its content."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from d4conv.checksums import files_below
from d4conv.errors import D4convError
from d4conv.sources.table import Table


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def is_hdf5(path: Path) -> bool:
    """The signature stands at the start or, after a user block, at 512 bytes times a power of two."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        for offset in [0, *(1 << power for power in range(9, path.stat().st_size.bit_length()))]:
            file.seek(offset)
            if file.read(8) == b"\x89HDF\r\n\x1a\n":
                return True
    return False


def _holds(folder: Path, *patterns: str) -> bool:
    return folder.is_dir() and any(any(folder.glob(pattern)) for pattern in patterns)


_READERS: dict[str, Callable[[Path], bool]] = {
    "npz": lambda path: path.is_file() and _head(path).startswith(b"PK"),
    "hdf5": is_hdf5,
    "sb3": lambda path: path.is_file() and _head(path).startswith(b"\x80"),
    # Any one of a folder's own files is enough, so that a missing one is reported, not the rest taken for datasets.
    "tensordict": lambda path: _holds(path, "meta.json", "*.memmap", "storage/*meta*.json"),
    "minari": lambda path: any(_holds(data, "main_data.hdf5", "0/part-0.*") for data in (path, path / "data")),
}
"""The module of each format, with its test. Only the one that is needed is imported."""


def format_of(path: Path) -> str | None:
    return next((name for name, test in _READERS.items() if test(path)), None)


def read_table(path: Path, external: bool = False) -> Table:
    """The source at `path`. With `external`, it may bring in other local files."""
    name = format_of(path)
    if name is None:
        raise D4convError(_what_it_is(path))
    if path.is_dir() and not external:
        refuse_links_out(path)
    table: Table = import_module(f"d4conv.sources.{name}").read(path, external)
    return table


def refuse_links_out(folder: Path) -> None:
    for name in files_below(folder):
        if (folder / name).is_symlink() and not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise D4convError(f"{name} links outside the folder. If you trust it, allow that with --set external=true.")


def _what_it_is(path: Path) -> str:
    if path.is_dir():
        return "this folder is no TensorDict, replay buffer, Minari dataset or d4conv output. Name a dataset in it."
    if not path.is_file():
        return "it is not a regular file. Save it to disk first."
    head = _head(path).lstrip().lower()
    if not path.stat().st_size:
        return "the file is empty. Download or copy it again."
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the data. Fetch that with `git lfs pull`."
    if b"<html" in head or b"<!doctype" in head or head.startswith(b"<"):
        return "it is a web page (HTML), not the data. Download the file itself, from its direct link."
    if head.startswith(b"\x1f\x8b"):
        return "it is gzipped. Unpack it first."
    return "it is not HDF5, .npz or a pickled replay buffer. Check that it is the right file, and whole."
