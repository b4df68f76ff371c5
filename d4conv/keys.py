"""The names that columns have once a recipe has given them roles. They are TorchRL's, with "/" for nesting."""

from fnmatch import fnmatchcase

OBSERVATION = "observation"
NEXT_OBSERVATION = "next/observation"
ACTION = "action"
REWARD = "next/reward"
TERMINATED = "next/terminated"
TRUNCATED = "next/truncated"
DONE = "next/done"
KNOWN = "next/known"
EPISODE = "episode"
SOURCE_ROW = "source_row"
STREAM = "stream"

ROOT_FLAGS = ("done", "terminated", "truncated")
DERIVED = (TERMINATED, TRUNCATED, DONE, KNOWN, EPISODE, SOURCE_ROW)
"""These come from the plan, not from a column of the source."""
ROLES = (OBSERVATION, NEXT_OBSERVATION, ACTION, REWARD)


def is_under(key: str, top: str) -> bool:
    return key == top or key.startswith(f"{top}/")


def named(patterns: tuple[str, ...], *names: str) -> bool:
    """Whether a pattern fits one of a column's names, or a group above it."""
    return any(is_under(name, pattern) or fnmatchcase(name, pattern) for name in names for pattern in patterns)


def role_of(key: str) -> str | None:
    return next((role for role in ROLES if is_under(key, role)), None)
