"""D4RL's registered datasets: where each lives, its checksum, its step limit and its reference scores."""

import csv
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import msgspec

_PACKAGED = Path(__file__).parent / "recipes"
RECIPE_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parent.parent / "recipes"
"""Inside the package in a wheel, beside it in a checkout."""


class Entry(msgspec.Struct, frozen=True):
    """One dataset id."""

    id: str
    family: str
    file_name: str
    url: str
    max_episode_steps: int
    ref_min_score: float | None = None
    ref_max_score: float | None = None
    sha256: str | None = None
    sha256_2021: str | None = None
    bytes: int | None = None

    def fits(self, patterns: tuple[str, ...]) -> bool:
        return any(fnmatchcase(self.id, pattern) for pattern in patterns)


@cache
def entries() -> dict[str, Entry]:
    """Every entry, by id."""
    with (RECIPE_FOLDER / "catalog.csv").open(newline="", encoding="utf-8") as file:
        rows = [{key: value for key, value in row.items() if value} for row in csv.DictReader(file)]
    return {entry.id: entry for entry in msgspec.convert(rows, list[Entry], strict=False)}


def entry_for_file(name: str) -> Entry | None:
    """The entry that a file is named after, by id or by upstream name. Of ids that share a file, the plainest."""
    stem = Path(name).stem.lower()
    sharing = (entry for entry in entries().values() if Path(entry.file_name).stem.lower() == stem)
    return entries().get(stem) or min(sharing, key=lambda entry: len(entry.id), default=None)
