"""The sources of a batch: what folders and patterns stand for, and what their outputs are called."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from d4conv import catalog
from d4conv.errors import D4convError, about
from d4conv.locate import stem_of
from d4conv.outputs import manifest
from d4conv.outputs.stored import find_output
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
            found = [str(member) for member in _datasets_in(path, os.path.realpath(out) if out else None)]
    elif not os.path.lexists(path) and set("*?[") & set(source):
        found = [name for name in catalog.entries() if fnmatchcase(name, source.lower())]
        found = found or sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    else:
        return None
    if not found:
        raise D4convError(f"{source}: no such file, dataset or id is there. `d4conv datasets` lists the ids.")
    # What an earlier run made of these sources is no new source.
    names = {Path(member).name for member in found}
    return [member for member in found if not _is_made_from(Path(member), names)]


def _datasets_in(folder: Path, out: str | None) -> Iterator[Path]:
    for member in sorted(folder.iterdir()):
        if member.name.startswith(".") or os.path.realpath(member) == out:
            continue
        if member.is_dir() and not os.access(member, os.R_OK | os.X_OK):
            yield member  # To fail by itself.
        elif member.suffix.lower() in _SUFFIXES or (os.access(member, os.R_OK) and _is_dataset(member)):
            yield member
        elif member.is_dir() and not member.is_symlink():
            yield from _datasets_in(member, out)


def _is_made_from(path: Path, names: set[str]) -> bool:
    with suppress(D4convError, OSError):
        if stored := find_output(path):
            return stored.manifest.source.name in names and stored.manifest.source.name != path.name
    return False


def stems(sources: list[str]) -> dict[str, str]:
    """A name for each distinct source's output. Namesakes in different folders get their folders' names too.

    seed1/buffer.pkl  seed2/buffer.pkl    ->    seed1-buffer  seed2-buffer
    """
    distinct: dict[str, str] = {}
    for source in sources:
        distinct.setdefault(os.path.realpath(source), source)
    namesakes = defaultdict(list)
    for source in distinct.values():
        namesakes[stem_of(source)].append(source)
    found = {}
    for stem, group in namesakes.items():
        folders = [Path(os.path.realpath(Path(source).parent)) for source in group]
        common = os.path.commonpath(folders)
        for source, folder in zip(group, folders, strict=True):
            found[source] = "-".join([*folder.relative_to(common).parts, stem])
    return found
