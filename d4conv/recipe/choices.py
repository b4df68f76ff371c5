"""What a user may choose: `--set KEY=VALUE` on the command line, keywords in Python, `[choices]` in a recipe."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from d4conv.errors import D4convError
from d4conv.evidence.rules import Count
from d4conv.recipe import typed

Finite = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
Span = Annotated[
    str,
    msgspec.Meta(pattern=r"^(-?\d{1,18})?\s*:\s*(-?\d{1,18})?$|^\d{1,18}$", description="one number, or a range A:B"),
]


class Choices(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each is described in docs/choices.md."""

    # How the source is read.
    external: bool = False
    time_axis: Annotated[int, msgspec.Meta(ge=0, le=1)] | None = None
    rewards: Literal["none"] | None = None
    # Where episodes end.
    flags: Literal["recipe", "face_value"] = "recipe"
    time_limit: Count | Literal["none"] | None = None
    auto_reset: Literal["detect", "none", "same_step", "next_step"] = "detect"
    final_rows: Literal["set_aside", "terminate"] | None = None
    reward_alignment: Literal["recorded", "next"] = "recorded"
    filter: str | None = None
    # What is made of those episodes.
    goals: Literal["keep", "stop", "clear"] = "keep"
    split: Count | Literal["switches"] | None = None
    episodes: Span | None = None
    min_length: Count | None = None
    max_length: Count | None = None
    min_return: Finite | None = None
    max_return: Finite | None = None
    # What is made of their values.
    reward_scale: Finite = 1.0
    reward_shift: Finite = 0.0
    clip_actions: Annotated[float, msgspec.Meta(gt=0, le=1e300)] | None = None
    float32: bool = False
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()

    def made(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        made: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return made


SEGMENTING = ("time_axis", "rewards", "flags", "auto_reset", "final_rows", "reward_alignment", "filter", "time_limit")
"""These need the raw source: an output keeps its episodes."""


def parse(options: Mapping[str, Any], defaults: Choices | None = None) -> Choices:
    """`options` over `defaults`. A value may be the text that was typed for it."""
    given = {
        key.strip().lower().replace("-", "_"): _plain(value) for key, value in options.items() if value is not None
    }
    for key in ("keep", "drop"):
        patterns = given.get(key, [])
        patterns = [patterns] if isinstance(patterns, str) else patterns
        if isinstance(patterns, list | tuple) and key in given:
            given[key] = [part for pattern in patterns for part in str(pattern).split(",") if part.strip()]
    if isinstance(given.get("episodes"), int):
        given["episodes"] = str(given["episodes"])
    try:
        return typed.convert((defaults.made() if defaults else {}) | given, Choices)
    except D4convError as error:
        error.subject = "options"
        raise


def _plain(value: Any) -> Any:
    if isinstance(value, slice | range) and value.step in (None, 1):
        return ":".join("" if edge is None else str(edge) for edge in (value.start, value.stop))
    return value.item() if isinstance(value, np.generic) else value
