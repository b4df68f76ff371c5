"""D4RL's registered datasets: where each lives, its checksum, its step limit and its reference scores."""

import csv
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from d4conv.errors import D4convError

if TYPE_CHECKING:
    from d4conv.columns.base import Array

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

    @property
    def has_scores(self) -> bool:
        return self.ref_min_score is not None and self.ref_max_score not in (None, self.ref_min_score)

    def normalized(self, returns: "Array") -> "Array":
        if self.ref_min_score is None or self.ref_max_score is None or not self.has_scores:
            raise D4convError(f"D4RL has no reference scores for {self.id}.")
        return 100 * (returns - self.ref_min_score) / (self.ref_max_score - self.ref_min_score)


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
