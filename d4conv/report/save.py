"""Saving a report."""

from pathlib import Path

from d4conv.errors import D4convError, about
from d4conv.outputs import publish
from d4conv.sources.formats import format_of


def save(path: Path, content: bytes, source: Path | None) -> None:
    """An earlier report is replaced, in one step; a dataset never is."""
    path = path.expanduser()
    with about(path):
        if source is not None:
            publish.require_apart(path, source)
        if path.exists() and (not path.is_file() or format_of(path)):
            raise D4convError("this is a folder, a device or a dataset. Give the report a file name of its own.")
        with publish.turn_at(path) as built:
            built.write_bytes(content)
            built.replace(path.resolve())
