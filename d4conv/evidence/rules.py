"""The rules that recipes are made of. Each holds, or does not, on every row.

An operand is `observation`, `action`, `next/reward` or a column of the source, with an optional slice of its
features: `observation[0:2]`, `infos/qpos`. A rule about a step compares row t with row t+1 and holds on row t.
"""

from typing import Annotated, Literal

import msgspec

Operand = Annotated[
    str, msgspec.Meta(pattern=r"^[^\[\]]+(\[\s*\d*\s*:\s*\d*\s*\])?$", description="a column, or one like x[0:2]")
]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=1, le=10**12)]


class _Rule(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="rule"
):
    says: str = ""
    """The evidence in words, for summaries and explanations."""
    fallback: bool = False
    """Among resets: use it only if no rule without this mark is usable."""
    partial: bool = False
    """Among resets: it finds some of them, never all."""
    on: Literal["most", "some", "few", "unflagged", "flags", "any_flags", "any_terminals"] = "most"
    """In a match: the rows on which it must hold."""
    ids: tuple[str, ...] = ()
    """Use it only for datasets whose id fits one of these patterns."""


class Equals(_Rule, frozen=True, tag="equals"):
    """The operands `of`, joined, equal `to`: on the same row or, with `next_row`, on the row after."""

    of: Annotated[tuple[Operand, ...], msgspec.Meta(min_length=1)]
    to: Operand
    next_row: bool = False
    any_precision: bool = False
    """Compare in the coarser dtype even if that is half precision."""


class Unchanged(_Rule, frozen=True, tag="unchanged"):
    """`of` is the same on the next row."""

    of: Operand


class SmallStep(_Rule, frozen=True, tag="small_step"):
    """No feature of `of` moves by more than `bound` to the next row."""

    of: Operand
    bound: Positive


class FollowsVelocity(_Rule, frozen=True, tag="follows_velocity"):
    """The position `of` moves by `dt` times its velocity: the mean of both rows', or the later one's."""

    of: Operand
    velocity: Operand
    dt: Positive
    tolerance: Positive
    using: Literal["mean", "later"] = "mean"


class OrdinaryStep(_Rule, frozen=True, tag="ordinary_step"):
    """A linear model of this file's own steps is off by at most `limit` of its usual errors, or as much as nearby.

    It is statistical, so it can only confirm that a run goes on: it is no rule for resets.
    """

    of: Operand
    limit: Positive
    given: SmallStep | FollowsVelocity | None = None
    """Physics that most rows must obey. In a subsampled file they do not, and every step looks ordinary."""


class Inside(_Rule, frozen=True, tag="inside"):
    """Every feature of `of` lies from `low` to `high`. Among resets, such a row starts an episode."""

    of: Operand
    low: float | tuple[float, ...]
    high: float | tuple[float, ...]


class UnitLength(_Rule, frozen=True, tag="unit_length"):
    """`of` is a vector of length one, such as a quaternion."""

    of: Operand


class Every(_Rule, frozen=True, tag="every"):
    """The row is the last of a period of `rows` rows. Among resets, one follows it."""

    rows: Count


class Seam(_Rule, frozen=True, tag="seam"):
    """The row is the last before `row`, where two files were joined. With `sizes`, only in files of so many rows."""

    row: Count
    sizes: tuple[int, ...] = ()


ExactRule = Equals | Unchanged | SmallStep | FollowsVelocity | Inside | UnitLength | Every | Seam
Rule = ExactRule | OrdinaryStep


def describe(rule: Rule) -> str:
    return rule.says or f"{rule.__struct_config__.tag} {' '.join(operands(rule))}".strip()


def operands(rule: Rule) -> tuple[str, ...]:
    match rule:
        case Equals():
            return (*rule.of, rule.to)
        case FollowsVelocity():
            return (rule.of, rule.velocity)
        case OrdinaryStep():
            return (rule.of, "action")
        case Every() | Seam():
            return ()
    return (rule.of,)
