"""Putting an output in place, whole or not at all.

It is built in a hidden folder beside OUT and then renamed. A lock in that folder makes runs for one OUT take turns,
and dies with its process, so whoever gets it next knows that anything else in there is left over.
"""

import ctypes
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from d4conv import checksums
from d4conv.errors import D4convError
from d4conv.outputs import manifest
from d4conv.outputs.sinks import flush
from d4conv.outputs.stored import find_output

_AT_FDCWD, _EXCHANGE = -100, 2


def require_reachable(path: Path) -> None:
    """Call this before `resolve`, which until Python 3.13 reports a loop of links as a RuntimeError."""
    with suppress(FileNotFoundError):
        path.stat()


def require_apart(out: Path, source: Path) -> None:
    out, source = out.resolve(), source.resolve()
    if source.is_relative_to(out) or out.is_relative_to(source) or (out.exists() and out.samefile(source)):
        raise D4convError(
            f"it is, holds or lies in the source {source.name}, which is never changed. Choose another -o."
        )


def require_replaceable(out: Path, overwrite: bool) -> None:
    """Nothing but a d4conv output is ever replaced, and nothing in it that d4conv did not write."""
    if not out.exists():
        return
    try:
        stored = find_output(out)
    except D4convError:
        stored = None
    if stored is None:
        raise D4convError(
            "it exists, and is no readable d4conv output, so not even --overwrite replaces it. "
            + (f"-o names the dataset itself, as in -o {out / 'NAME'}." if out.is_dir() else "Choose another -o.")
        )
    if not overwrite:
        raise D4convError("it already exists. Replace it with --overwrite, or choose another -o.")
    if not out.is_dir():
        if any(stored.faults(thoroughly=True)):
            raise D4convError("it has changed since d4conv wrote it. Delete it yourself, or choose another -o.")
        return
    for folder, _, _ in os.walk(out):
        if not os.access(folder, os.W_OK):
            raise D4convError(f"{folder} is read-only, so it cannot be replaced. Change that, or choose another -o.")
    files = stored.manifest.files
    foreign = sorted(set(checksums.files_below(out)) - {manifest.NAME, *files})
    foreign += [name for name, file in files.items() if name.endswith(".hdf5") and _size(out / name) > file.bytes]
    if foreign:
        raise D4convError(
            f"it holds what d4conv did not write ({', '.join(foreign[:3])}). Move that away, or choose another -o."
        )


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise D4convError(
            f"it needs {needed / 1e6:,.1f} MB of space, and {free / 1e6:,.1f} are free. Free some, or change -o."
        )


@contextmanager
def turn_at(out: Path) -> Iterator[Path]:
    """Wait until no other run is writing `out`, clear what a killed one left, and give a path to build at."""
    out = out.resolve()
    stage = out.with_name(f".d4conv-{checksums.of_bytes(os.fsencode(out.name))}")
    made = [folder for folder in stage.parents if not folder.exists()]
    descriptor = None
    try:
        descriptor = _lock(stage)
        _clear(stage, out)
        yield stage / "new"
    finally:
        if descriptor is not None:
            _clear(stage, out)
            (stage / "lock").unlink()
            os.close(descriptor)
        for folder in (stage, *made):
            with suppress(OSError):  # Not empty: it holds the output, or the next run has moved in.
                folder.rmdir()


def _lock(stage: Path) -> int:
    while True:
        with suppress(FileNotFoundError):  # The run before may remove the folder or the lock at any moment.
            try:
                stage.mkdir(parents=True, exist_ok=True)
            except FileExistsError:
                if stage.is_dir() or not any(
                    os.path.lexists(path) and not path.is_dir() for path in (stage, *stage.parents)
                ):
                    continue
                raise
            if stage.is_symlink():
                raise D4convError(f"{stage} is in the way. Remove it.")
            descriptor = os.open(stage / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            held = False
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                held = os.path.samestat(os.fstat(descriptor), (stage / "lock").stat())
            finally:
                if not held:
                    os.close(descriptor)
            if held:
                return descriptor


def _clear(stage: Path, out: Path) -> None:
    if (stage / "old").exists() and not out.exists():
        (stage / "old").rename(out)
    for name in ("new", "old"):
        remove(stage / name)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def put_in_place(built: Path, out: Path, overwrite: bool) -> None:
    out = out.resolve()
    require_replaceable(out, overwrite)
    if not out.exists() or (out.is_file() and built.is_file()):
        built.replace(out)
    elif not _exchange(built, out):
        # Between these two the old output is whole but hidden, and the next run puts it back.
        out.rename(built.with_name("old"))
        built.rename(out)
    flush(out.parent)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, where the system and the file system can. Python has no call for it."""
    library, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return bool(library.renamex_np(a, b, _EXCHANGE) == 0)
    return hasattr(library, "renameat2") and library.renameat2(_AT_FDCWD, a, _AT_FDCWD, b, _EXCHANGE) == 0
