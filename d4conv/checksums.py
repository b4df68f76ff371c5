"""Checksums of files. XXH3 finds damage at the speed of memory; it is no defence against forgery."""

from pathlib import Path

import xxhash

Hasher = xxhash.xxh3_64
_READ_BYTES = 1 << 21
"""Each read takes the interpreter from the threads that work beside it, so they are few."""


def of_bytes(data: bytes) -> str:
    return Hasher(data).hexdigest()


def of_file(path: Path, skipped: range = range(0)) -> str:
    """Of every byte but those at the `skipped` positions."""
    hasher, size = Hasher(), path.stat().st_size
    with path.open("rb") as file:
        for start, stop in ((0, min(skipped.start, size)), (min(skipped.stop, size), size)):
            file.seek(start)
            for position in range(start, stop, _READ_BYTES):
                hasher.update(file.read(min(_READ_BYTES, stop - position)))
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
