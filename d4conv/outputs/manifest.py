"""`d4conv.json`: what an output holds, where it came from, and the checksums that show it is whole."""

import json
from typing import Annotated, Any, Literal

import msgspec

from d4conv import checksums
from d4conv.columns.base import Vocabulary
from d4conv.errors import D4convError, DamagedError, parsing
from d4conv.segment.plan import Question, Verdict
from d4conv.segment.segmented import Lineage

NAME = "d4conv.json"
FORMAT_VERSION = 1

FormatName = Literal["tensordict", "memmap", "minari", "d4rl"]
Inside = Annotated[str, msgspec.Meta(pattern=r"^(?!.*(^|/)\.\.(/|$))[^/\x00][^\x00]*$")]
"""A path that cannot leave the output."""


class Stored(msgspec.Struct, frozen=True, omit_defaults=True):
    """One key of the transitions."""

    path: Inside
    dtype: str
    shape: list[int]
    """Of one row."""
    source: str | None = None
    closed: bool = False
    """The array has T+1 rows for each episode."""
    later: bool = False
    """This key is the last T of them, not the first."""
    json: bool = False
    """Its words are JSON, since the values are not all strings."""
    after_step: bool = False


class Kept(msgspec.Struct, frozen=True, omit_defaults=True):
    """One item of metadata: text and small arrays in place, others in an array beside the transitions."""

    dtype: str
    value: Any = None
    path: Inside | None = None


class File(msgspec.Struct, frozen=True):
    bytes: int
    xxh3: str


class Source(msgspec.Struct, frozen=True):
    name: str
    xxh3: str | None


class Sidecar(msgspec.Struct, frozen=True):
    """What it takes, with the arrays under `_d4conv`, to bring back every source row and its plan."""

    plan: dict[str, int]
    """The parts of `plan.npy`, in order, with their lengths."""
    verdicts: list[Verdict]
    questions: list[Question]
    tail_rewards: bool
    has_successors: bool
    closed: list[str]
    wrapped: bool = False


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    format: FormatName
    written_by: str
    source: Source
    lineage: Lineage
    choices: dict[str, Any]
    earlier_choices: list[dict[str, Any]]
    request: str
    """A checksum of the source, the recipe, the options and the release: the same request gives the same output."""
    rows: int
    transitions: int
    episodes: int
    set_aside: dict[str, int]
    actions: list[str]
    notes: list[str]
    padded: bool
    columns: dict[str, Stored]
    renamed: dict[str, str]
    dropped: list[str]
    recipe: dict[str, Any]
    sidecar: Sidecar
    environment: str
    """As JSON text, because spaces hold infinities."""
    metadata: dict[str, Kept]
    vocabularies: dict[str, list[str]]
    files: dict[Inside, File]

    def vocabulary(self, key: str) -> Vocabulary | None:
        return Vocabulary(self.vocabularies[key], self.columns[key].json) if key in self.vocabularies else None


def _checksum(fields: dict[str, Any]) -> str:
    return checksums.of_bytes(json.dumps(fields).encode())


def encode(manifest: Manifest) -> bytes:
    """One field a line, and last a checksum of them all, which re-indenting leaves valid."""
    fields = msgspec.to_builtins(manifest)
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items()]
    return "{{\n{}\n}}\n".format(",\n".join([*lines, f' "checksum": "{_checksum(fields)}"'])).encode()


def decode(text: bytes) -> Manifest:
    with parsing(f"its manifest, {NAME},"):
        fields = json.loads(text)
        if fields["format_version"] > FORMAT_VERSION:
            raise D4convError(
                f"it has format version {fields['format_version']}, which is newer than this release can read "
                f"({FORMAT_VERSION}). Upgrade d4conv."
            )
        if fields.pop("checksum") != _checksum(fields):
            raise DamagedError(f"its manifest, {NAME}, is damaged or was edited: its checksum is wrong. Convert again.")
        return msgspec.convert(fields, Manifest)
