"""Checksums of files. XXH3 finds damage at the speed of memory; it is no defence against forgery."""

from pathlib import Path
from typing import BinaryIO

import xxhash

Hasher = xxhash.xxh3_64
_READ_BYTES = 1 << 21
"""Each read takes the interpreter from the threads that work beside it, so they are few."""


def of_bytes(data: bytes) -> str:
    return Hasher(data).hexdigest()


def feed(hasher: Hasher, file: BinaryIO, positions: range) -> None:
    file.seek(positions.start)
    for position in positions[::_READ_BYTES]:
        hasher.update(file.read(min(_READ_BYTES, positions.stop - position)))


def of_file(path: Path, skipped: range = range(0)) -> str:
    """Of every byte but those at the `skipped` positions."""
    hasher, size = Hasher(), path.stat().st_size
    with path.open("rb") as file:
        feed(hasher, file, range(min(skipped.start, size)))
        feed(hasher, file, range(min(skipped.stop, size), size))
    return hasher.hexdigest()


def files_below(folder: Path) -> list[str]:
    """The relative path of everything below `folder` that is not itself a real folder, sorted."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def of_path(path: Path) -> str:
    """The checksum of a file, or of the names and contents of a folder's files."""
    if not path.is_dir():
        return of_file(path)
    return of_bytes(
        ascii([(name, of_file(path / name)) for name in files_below(path) if (path / name).is_file()]).encode()
    )
