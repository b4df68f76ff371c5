"""What a SOURCE names: a path, a demo, a D4RL id or the id of a local Minari dataset."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from d4conv import catalog, download
from d4conv.errors import D4convError, suggest
from d4conv.progress import Progress, silent
from d4conv.sources.formats import format_of
from d4conv.sources.minari import store

Source = str | os.PathLike[str]
DEMO = "demo:"


@dataclass(frozen=True)
class Located:
    name: str
    """Without its folder."""
    path: Path | None
    """None for a demo."""
    entry: catalog.Entry | None = None
    notes: list[str] = field(default_factory=list)


def _path_of(source: Source) -> Path | None:
    """A path wins over an id, but for a converted folder, so that an id means the same beside its own output."""
    text = os.fspath(source)
    path = Path(text) if os.path.lexists(text) else Path(os.path.expanduser(text))  # noqa: PTH111
    is_id = isinstance(source, str) and text in catalog.entries() if path.is_dir() else False
    return path if text and os.path.exists(path) and not is_id else None  # noqa: PTH110


def stem_of(source: Source) -> str:
    """What an output of `source` is called by default."""
    path = _path_of(source)
    if path is None:
        return os.fspath(source).strip().replace(":", "-").replace("/", "-")
    return path.resolve().name if path.is_dir() else path.stem


def locate(source: Source, progress: Progress = silent) -> Located:
    """Downloads an id's file if need be."""
    if path := _path_of(source):
        return Located(path.resolve().name if path.is_dir() else path.name, path, catalog.entry_for_file(path.name))
    text = os.fspath(source).strip()
    if text.lower().startswith(DEMO):
        return Located(text.lower(), None)
    if entry := catalog.entries().get(text.lower()):
        path, notes = download.fetch(entry, progress)
        return Located(entry.id, path, entry, notes)
    if text and not text.startswith(("/", ".")) and os.path.isdir(store() / text) and format_of(store() / text):  # noqa: PTH112
        return Located(text, store() / text)
    near = suggest(text, catalog.entries()) if "/" not in text and "." not in text else ""
    raise D4convError(
        f"there is no such file, folder or dataset id.{near or ' Check the path.'} `d4conv datasets` lists the ids."
    )
