"""Saving reports."""

import os
from pathlib import Path

from d4conv.errors import D4convError, about
from d4conv.outputs import publish
from d4conv.sources.formats import format_of

_SUFFIXES = (".html", ".htm", ".png", ".pdf", ".svg")


def save(reports: list[tuple[Path, bytes]], source: Path | None) -> None:
    """An earlier report is replaced, in one step; no other file ever is. All names are checked before any is used."""
    reports = [(path.expanduser(), content) for path, content in reports]
    if len({os.path.realpath(path) for path, _ in reports}) < len(reports):
        raise D4convError(f"{reports[0][0]}: --plot and --html name the same file. Give each its own.")
    for path, _ in reports:
        with about(path):
            publish.require_reachable(path)
            real = path.resolve()
            if source is not None:
                publish.require_apart(path, source)
            if real.exists() and (not real.is_file() or real.suffix.lower() not in _SUFFIXES or format_of(real)):
                raise D4convError("it exists, and is a dataset or something else that is no report. Use another name.")
    for path, content in reports:
        with about(path), publish.turn_at(path) as built:
            built.write_bytes(content)
            built.replace(path.resolve())
