"""A folder or a pattern, as the sources that it stands for."""

import glob
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from d4conv import catalog
from d4conv.errors import D4convError, about
from d4conv.outputs import manifest
from d4conv.sources.formats import format_of

_SUFFIXES = (".hdf5", ".h5", ".npz", ".pkl")
"""A file with such a name is meant as a dataset, so a bad one is reported rather than passed over."""


def _is_dataset(path: Path) -> bool:
    return (path / manifest.NAME).is_file() or (path / "_d4conv").is_dir() or format_of(path) is not None


def expand(source: str, out: Path | None = None) -> list[str] | None:
    """The sources that a folder or a pattern stands for, or None if `source` is a single one."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if source and os.path.isdir(path) and source not in catalog.entries():  # noqa: PTH112
        with about(source):
            if _is_dataset(path):
                return None
            found = [str(member) for member in _datasets_in(path, out and out.resolve())]
    elif not os.path.lexists(path) and ("*" in source or "?" in source or glob.glob(str(path))):  # noqa: PTH207
        found = [name for name in catalog.entries() if fnmatchcase(name, source.lower())]
        found = found or sorted(glob.glob(str(path)))  # noqa: PTH207
    else:
        return None
    if not found:
        raise D4convError(f"{source}: no dataset or id is there. `d4conv datasets` lists the ids.")
    return found


def _datasets_in(folder: Path, out: Path | None) -> Iterator[Path]:
    for member in sorted(folder.iterdir()):
        if member.name.startswith(".") or (
            out and out in (member.resolve(), member.resolve().parent) and _is_output(member, out)
        ):
            continue
        if member.suffix.lower() in _SUFFIXES or (os.access(member, os.R_OK) and _is_dataset(member)):
            yield member
        elif member.is_dir() and not member.is_symlink():
            yield from _datasets_in(member, out)


def _is_output(member: Path, out: Path) -> bool:
    """OUT itself, or what an earlier run wrote there when OUT is the folder of the sources."""
    return member.resolve() == out or (member / manifest.NAME).is_file()
