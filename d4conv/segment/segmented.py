"""A source with its plan: all that writers and analyses work from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from d4conv import catalog, keys
from d4conv.columns.base import Array, Column
from d4conv.columns.views import patch
from d4conv.errors import AmbiguousError, D4convError
from d4conv.evidence.measure import Evidence
from d4conv.recipe.choices import Choices
from d4conv.recipe.frame import Frame
from d4conv.recipe.schema import Facts
from d4conv.segment.plan import Plan


class Lineage(msgspec.Struct, frozen=True):
    """Where a dataset first came from, and how it was read. It passes unchanged from output to output."""

    source: str
    format: str
    recipe: str
    matched_by: str
    confirmed: bool
    """Real files have borne the recipe out."""
    dataset_id: str | None = None
    synthetic: bool = False
    facts: Facts = msgspec.field(default_factory=Facts)

    @property
    def entry(self) -> catalog.Entry | None:
        return catalog.entries().get(self.dataset_id) if self.dataset_id else None


@dataclass(frozen=True)
class Segmented:
    frame: Frame
    plan: Plan
    lineage: Lineage
    recipe: dict[str, Any]
    """Resolved, for the record."""
    choices: Choices = field(default_factory=Choices)
    earlier_choices: list[dict[str, Any]] = field(default_factory=list)
    """Those of the conversions that made this source."""
    realigned: Array | None = None
    """Rewards that take the place of the recorded ones."""
    evidence: Evidence | None = None
    """What is yet to be verified against the whole columns."""

    def require_answers(self) -> None:
        if self.plan.questions:
            raise AmbiguousError(self.plan.questions[0].message)

    @cached_property
    def kept(self) -> dict[str, Column]:
        """A column like each of those that transitions have, apart from the derived ones."""
        frame, choices, kept = self.frame, self.choices, {}
        for pattern in choices.keep:
            if not keys.named((pattern,), *frame.columns, *frame.origins.values()):
                raise D4convError(f"--keep {pattern} names no column. It has: {', '.join(list(frame.columns)[:20])}.")
        for key, column in frame.columns.items():
            role, names = keys.role_of(key), (key, frame.origins.get(key, key))
            dropped = keys.named(choices.drop, *names)
            wanted = not dropped and (not choices.keep or keys.named(choices.keep, *names))
            # Of the columns with a role, only parts of a dict observation can go, and only by --drop.
            if role == keys.OBSERVATION and (key == role or not dropped):
                kept[key], kept[f"next/{key}"] = column, frame.columns.get(f"next/{key}", column)
            elif role in (keys.ACTION, keys.REWARD) or (role is None and wanted):
                kept[key] = column
        if not any(keys.is_under(key, keys.OBSERVATION) for key in kept):
            raise D4convError("--drop names every part of the observation. Leave at least one.")
        return kept

    @property
    def metadata(self) -> dict[str, Column]:
        """All of it, but for what --drop names. --keep is about columns."""
        return {name: item for name, item in self.frame.metadata.items() if not keys.named(self.choices.drop, name)}

    @cached_property
    def closed(self) -> frozenset[str]:
        """The kept keys whose `next/` twin is kept too, and is the same column one step later."""
        twins = {*self.frame.closed, *self.frame.under(keys.OBSERVATION)}
        return frozenset(key for key in twins if key in self.kept and f"next/{key}" in self.kept)

    def dtype(self, key: str) -> np.dtype[Any]:
        column = self.kept[key]
        return self.mend(key, np.empty((0, *column.shape[1:]), column.dtype), 0).dtype

    def mend(self, key: str, values: Array, start: int) -> Array:
        """The recorded `values` of rows from `start` on, with repairs and the user's choices applied."""
        choices = self.choices
        if found := self.plan.patches.get(key):
            values = patch(values, start, found.rows, found.mended)
        with np.errstate(all="ignore"):
            if key == keys.REWARD:
                values = values if self.realigned is None else self.realigned[start : start + len(values)]
                if (choices.reward_scale, choices.reward_shift) != (1, 0):
                    values = values if values.dtype == np.float64 else values.astype(np.float32, copy=False)
                    values = values * choices.reward_scale + choices.reward_shift
            if values.dtype.kind == "f":
                if choices.clip_actions and keys.is_under(key, keys.ACTION):
                    values = values.clip(-choices.clip_actions, choices.clip_actions)
                if choices.float32:
                    values = values.astype(np.float32, copy=False)
        return values

    @cached_property
    def rewards(self) -> Array:
        """One for each source row, mended."""
        if keys.REWARD not in self.frame.columns:
            raise D4convError("it has no rewards, and so no returns.")
        return self.mend(keys.REWARD, self.frame.columns[keys.REWARD].load(), 0)[:, 0]

    def returns(self, plan: Plan) -> Array:
        """Each episode's sum of rewards, with that of its final observation's row where it is valid."""
        episodes = plan.episodes
        edges = np.stack([episodes.first, episodes.last + 1 + (episodes.tail & plan.tail_rewards)], axis=1).ravel()
        with np.errstate(all="ignore"):
            return np.add.reduceat(self.rewards, edges[edges < plan.rows], dtype=np.float64)[::2]

    @cached_property
    def known_returns(self) -> Array | None:
        return self.returns(self.plan) if keys.REWARD in self.frame.columns else None
