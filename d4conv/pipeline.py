"""From a SOURCE and options to segmented data. Every command and every Python call comes through here."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from d4conv.catalog import Entry
from d4conv.errors import D4convError
from d4conv.evidence.measure import MisjudgedError
from d4conv.locate import DEMO, Located, Source, locate
from d4conv.outputs.stored import StoredOutput, find_output
from d4conv.progress import Progress, silent
from d4conv.recipe import choices as choosing
from d4conv.recipe import library
from d4conv.recipe.bind import bind
from d4conv.recipe.choices import Choices
from d4conv.recipe.frame import Frame
from d4conv.recipe.match import Chosen, choose
from d4conv.recipe.roles import RoleError
from d4conv.segment.planner import make_plan
from d4conv.segment.realign import next_state_rewards
from d4conv.segment.reshape import reshape
from d4conv.segment.segmented import Lineage, Segmented
from d4conv.sources.formats import read_table
from d4conv.sources.table import Table

T = TypeVar("T")


class Reading:
    """One source with one set of options. Nothing is read before it is needed."""

    def __init__(
        self,
        source: Source,
        recipe: str | Path | None = None,
        options: Mapping[str, Any] | None = None,
        progress: Progress = silent,
    ) -> None:
        self._source, self._options, self._progress = source, options or {}, progress
        self.recipe = None if recipe is None else library.load(recipe)
        self.choices = choosing.parse(self._options, self.recipe.choices if self.recipe else None)

    @cached_property
    def located(self) -> Located:
        return locate(self._source, self._progress)

    @cached_property
    def stored(self) -> StoredOutput | None:
        """The source as a d4conv output, if it is one."""
        stored = find_output(self.located.path) if self.located.path else None
        if stored:
            made, before = self.choices.made(), [stored.manifest.choices, *stored.manifest.earlier_choices]
            new = [
                key for key in choosing.SEGMENTING if key in made and all(made[key] != old.get(key) for old in before)
            ]
            if new or self.recipe:
                raise D4convError(
                    f"it is a d4conv output, which keeps its episodes, so {new[0] if new else 'a recipe'} does not "
                    "apply. Give that to the original source."
                )
        return stored

    @cached_property
    def table(self) -> Table:
        if self.located.path is None:
            from d4conv.sources import demo

            return demo.read(self.located.name.removeprefix(DEMO))
        return read_table(self.located.path, self.choices.external)

    @cached_property
    def _chosen(self) -> Chosen:
        try:
            if self.recipe is None:
                return choose(self.table, self.located.entry, self.choices)
            return Chosen(
                self.recipe, bind(self.table, self.recipe.columns, self.choices), "you chose it", self.located.entry
            )
        except RoleError as error:
            import shlex

            draft = f"d4conv recipes draft {shlex.quote(str(self._source))} > my.toml"
            raise D4convError(
                f"{error} To name the roles, run `{draft}`, edit it, and add --recipe my.toml."
            ) from error

    def segmented(self, hurried: bool = False) -> Segmented:
        if self.stored:
            self.stored.require_whole(thoroughly=False)
            data = replace(self.stored.segmented(), choices=self.choices)
            return _reshaped(data, msgspec.structs.replace(self.choices, filter=None))
        recipe, frame, why, entry = self._chosen
        choices = choosing.parse(self._options, recipe.choices)
        plan, evidence = make_plan(frame, recipe, choices, entry, hurried)
        realigned = None
        if choices.reward_alignment == "next":
            realigned, plan = next_state_rewards(frame, plan, recipe.facts), replace(plan, tail_rewards=False)
        confirmed = bool(recipe.confirmed) or self.recipe is not None
        synthetic = self.located.path is None
        lineage = Lineage(
            self.located.name,
            self.table.format,
            recipe.name,
            why,
            confirmed,
            entry.id if entry else None,
            synthetic,
            recipe.facts,
        )
        data = Segmented(frame, plan, lineage, msgspec.to_builtins(recipe), self.choices, [], realigned, evidence)
        return _reshaped(replace(data, choices=choices), choices)

    def as_recorded(self) -> tuple[Frame, Entry | None]:
        """The source's rows and flags as a loader without recipes finds them, and the entry that it is named for."""
        if self.stored:
            self.stored.require_whole(thoroughly=True)
            return self.stored.as_found().frame, self.stored.manifest.lineage.entry
        with suppress(RoleError):
            if self.table.lengths is None:
                roles = library.load(library.GENERIC).columns
                return bind(self.table, roles, self.choices, in_order=False), self.located.entry
        return self._chosen.frame, self.located.entry

    def run(self, job: Callable[[Segmented], T]) -> T:
        """`job`, which must go through all `batches`, on a plan made in a hurry; again on an exact one if need be."""
        if self.stored:
            return job(self.segmented())
        try:
            data = self.segmented(hurried=True)
        except D4convError:
            data = None  # It may come of the hurry. If not, it comes again below.
        if data is not None and not (data.plan.questions and data.evidence and data.evidence.keys_to_verify()):
            try:
                return job(data)
            except MisjudgedError:
                pass
        return job(self.segmented())


def _reshaped(data: Segmented, choices: Choices) -> Segmented:
    return replace(data, plan=reshape(data.plan, data.frame, choices, data.returns))
