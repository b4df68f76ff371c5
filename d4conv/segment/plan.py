"""The plan: what becomes of every source row."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from d4conv.columns.base import Array, Mask, Rows, shifted


class End(IntEnum):
    """Why an episode ends after a row. Outputs store these numbers."""

    NONE = 0
    TERMINATED = 1
    TIMEOUT = 2
    RESET = 3
    CUT = 4
    TIME_LIMIT = 5
    END_OF_DATA = 6
    STALE = 7
    SPLIT = 8


class Aside(IntEnum):
    """Why a row is no transition. Outputs store these numbers."""

    NONE = 0
    FINAL_OBSERVATION = 1
    STALE_OBSERVATION = 2
    AUTO_RESET_DUMMY = 3
    AFTER_SUCCESS = 4
    NOT_PICKED = 5
    PADDING = 6


class Event(StrEnum):
    """Where the plan departs from the flags or the values as recorded. Outputs store these names."""

    SWITCH_JOINED = auto()
    TIMEOUT_JOINED = auto()
    OBSERVATION_RESTORED = auto()
    UNFLAGGED_RESET = auto()
    GOAL_TERMINAL = auto()
    TERMINAL_CLEARED = auto()
    TERMINAL_AT_LIMIT = auto()
    SUCCESSOR_OVERWRITTEN = auto()
    TERMINAL_BY_OPTION = auto()


class Verdict(msgspec.Struct, frozen=True):
    """What became of one kind of evidence."""

    purpose: Literal["reset", "continuity", "repair", "flags"]
    says: str
    unusable: str = ""
    """Why it was not used; empty if it was."""


class Question(msgspec.Struct, frozen=True):
    """An ambiguity. The plan holds one reading, which may be inspected but not converted."""

    code: str
    rows: list[int]
    count: int
    message: str


class Patch(NamedTuple):
    rows: Rows
    mended: Array
    recorded: Array


class Episodes(NamedTuple):
    """One value for each episode."""

    first: Rows
    """Its first source row. Its transitions are that row and those after it."""
    length: Rows
    tail: Mask
    """The row after its last transition is its final observation, and is set aside."""
    end: Array

    @property
    def last(self) -> Rows:
        return self.first + self.length - 1

    @property
    def offsets(self) -> Rows:
        """Where each begins among the transitions, and where the last one stops."""
        return np.append(0, np.cumsum(self.length))


@dataclass(frozen=True)
class Plan:
    """The arrays have one value for each source row.

    row        0 1 2 3 4 5 6
    end        . . T . . . R      episode 0 is rows 0-2 and terminates
    aside      . . . . . . F      episode 1 is rows 3-5, and row 6 is only its final observation
    """

    end: Array
    aside: Array
    terminated: Mask
    unknown: Mask
    """The row's successor is not in the source."""
    cause: Array
    """The 1-based position in `verdicts` of the evidence that decided the step after this row, or 0."""
    verdicts: list[Verdict] = field(default_factory=list)
    events: dict[Event, Rows] = field(default_factory=dict)
    patches: dict[str, Patch] = field(default_factory=dict)
    questions: list[Question] = field(default_factory=list)
    tail_rewards: bool = True
    """The reward on a final observation's row is valid, and counts toward the return."""

    @property
    def rows(self) -> int:
        return len(self.end)

    @cached_property
    def episodes(self) -> Episodes:
        kept = self.aside == 0
        goes_on = kept & (self.end == 0) & shifted(kept, -1)
        first, last = np.flatnonzero(kept & ~shifted(goes_on, 1)), np.flatnonzero(kept & ~goes_on)
        tail = self.end[last] == 0
        return Episodes(first, last - first + 1, tail, self.end[last + tail])

    @property
    def transitions(self) -> int:
        return int(self.episodes.length.sum())

    def set_aside(self) -> dict[str, int]:
        counts = {reason.name.lower(): int(np.count_nonzero(self.aside == int(reason))) for reason in Aside if reason}
        return {reason: count for reason, count in counts.items() if count}

    def rows_of(self, event: Event) -> Rows:
        return self.events.get(event, np.empty(0, np.int64))


def spans(first: Rows, stop: Rows, size: int) -> Mask:
    """True from each `first` up to its `stop`. The spans ascend and do not overlap."""
    edges = np.append(np.stack([first, stop], axis=1).ravel(), size)
    return np.repeat(np.arange(len(edges)) % 2 == 1, np.diff(edges, prepend=0))


def every(first: Rows, length: Rows, period: int) -> Rows:
    """The last row of each whole `period` inside each span, short of the span's own last row."""
    counts = (length - 1) // period
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(np.repeat(first, counts) + (within + 1) * period - 1)
