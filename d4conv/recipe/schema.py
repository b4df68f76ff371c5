"""What a recipe file may say. docs/recipes.md describes each key."""

from typing import Annotated, Literal

import msgspec
from msgspec import field

from d4conv.evidence.rules import Count, ExactRule, Operand, Positive, Rule
from d4conv.recipe.choices import Choices

Names = tuple[str, ...]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Match(_Section, frozen=True):
    """One way to recognise a source. All that it states must be so."""

    format: str | None = None
    observation: tuple[int, ...] | None = None
    action: tuple[int, ...] | None = None
    has: Names = ()
    lacks: Names = ()
    ends_flagged: bool = False
    tests: tuple[ExactRule, ...] = ()
    tests_required: bool = False
    """Not even a file's name stands in for them."""


class Roles(_Section, frozen=True):
    """The names that may play each role, in any letter case. The first wins if it is there."""

    observation: Names = ()
    next_observation: Names = ()
    action: Names = ()
    reward: Names = ()
    terminal: Names = ()
    timeout: Names = ()
    done: Names = ()
    start: Names = ()
    episode: Names = ()
    stream: Names = ()
    goal: Names = ()
    required: tuple[Literal["reward", "terminal"], ...] = ()
    metadata: Names = ()
    never_observations: Names | None = None


class Flags(_Section, frozen=True):
    terminal: Literal["termination", "truncation", "goal", "last_row", "switch", "ignore"] = "termination"
    timeout: Literal["truncation", "unreliable", "switch", "ignore"] = "truncation"
    unless: ExactRule | None = None
    """Where this holds, a terminal means truncation in place of termination, or the other way round."""
    misplaced_period: Count | None = None
    last_row: Literal["valid", "invalid"] = "valid"


class Repairs(_Section, frozen=True):
    stale_after_flag: bool = False
    restore_from: tuple[Operand, ...] = ()


class Facts(_Section, frozen=True):
    """What is known of the environment. It changes no boundary."""

    action_range: Annotated[tuple[float, ...], msgspec.Meta(min_length=2, max_length=2)] | None = None
    position: Operand | None = None
    reward_radius: Positive | None = None
    outlasts_limit: bool = False
    after_step: dict[str, Operand] = field(default_factory=dict)


class Recipe(_Section, frozen=True):
    name: str
    summary: str = ""
    evidence: str = ""
    confirmed: str = ""
    """Which real files have borne it out. Empty if none has."""
    sources: Names = ()
    ids: Names = ()
    match: tuple[Match, ...] = ()
    columns: Roles = field(default_factory=Roles)
    flags: Flags = field(default_factory=Flags)
    resets: Annotated[tuple[ExactRule, ...], msgspec.Meta(max_length=100)] = ()
    continuity: Annotated[tuple[Rule, ...], msgspec.Meta(max_length=100)] = ()
    repairs: Repairs = field(default_factory=Repairs)
    facts: Facts = field(default_factory=Facts)
    choices: Choices = field(default_factory=Choices)
