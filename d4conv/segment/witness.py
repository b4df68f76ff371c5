"""Putting a recipe's evidence to the test on one source, and keeping note of what was usable."""

import numpy as np

from d4conv import keys
from d4conv.catalog import Entry
from d4conv.columns.base import Mask, mask_of, shifted
from d4conv.evidence.measure import mostly, reliably
from d4conv.evidence.rules import Equals, Every, Inside, OrdinaryStep, Rule, Seam, Unchanged, describe
from d4conv.recipe.frame import Frame
from d4conv.recipe.schema import Recipe
from d4conv.segment.plan import Patch, Verdict

_ABSENT = "the source lacks the columns for it"
_UNFIT = "it does not hold on the ordinary rows of this source"
_SILENT = "it tells no rows of this source apart"


class Witness:
    """Each method gives a mask over the source's rows, about the step from a row to the next."""

    def __init__(self, frame: Frame, recipe: Recipe, entry: Entry | None, padding: Mask, hurried: bool) -> None:
        self._frame, self._recipe = frame, recipe
        self._resets = [rule for rule in recipe.resets if not rule.ids or (entry and entry.fits(rule.ids))]
        self.evidence = frame.evidence(hurried=hurried)
        self.flagged = frame.flagged()
        self.inner = ~(mask_of(frame.stops, frame.rows) | shifted(padding, -1))
        self.cause = np.zeros(frame.rows, np.uint8)
        self.verdicts: list[Verdict] = []
        self.finds_every_reset = False

        self._successors = [
            Equals(of=(f"next/{key}",), to=key, next_row=True, any_precision=True)
            for key in frame.under(keys.OBSERVATION)
            if frame.has_successors and key not in frame.closed
        ]
        restore = recipe.repairs.restore_from
        self._state = Equals(of=restore, to=keys.OBSERVATION) if restore else None
        self._repeat = Unchanged(of=keys.OBSERVATION) if recipe.repairs.stale_after_flag else None
        first_pass = [*self._successors, self._state, self._repeat, recipe.flags.unless, *recipe.continuity[:1]]
        self.evidence.prepare([*filter(None, first_pass), *(rule for rule in self._resets if not rule.fallback)])

    @property
    def _ordinary(self) -> Mask:
        return self.inner & ~self.flagged

    def note(self, verdict: Verdict, decided: Mask | None = None) -> None:
        self.verdicts.append(verdict)
        if decided is not None:
            self.cause[decided & (self.cause == 0)] = len(self.verdicts)

    def resets(self) -> Mask:
        """All usable evidence counts; the fallbacks only if none of the rest is usable."""
        found, used = np.zeros(self._frame.rows, bool), False
        for fallback in (False, True):
            rules = [] if used else [rule for rule in self._resets if rule.fallback == fallback]
            self.evidence.prepare(rules)
            for rule in rules:
                goes_on, why_not = self._goes_on(rule, strictly=True)
                shown = None if goes_on is None else ~goes_on & self.inner
                if why_not != _ABSENT or not isinstance(rule, Seam):
                    self.note(Verdict("reset", describe(rule), why_not), shown)
                if shown is not None:
                    found, used = found | shown, True
                    self.finds_every_reset |= not rule.partial
        return found

    def continuity(self, doubted: Mask) -> Mask:
        """Which of the `doubted` steps the first usable evidence shows to go on."""
        for rule in self._recipe.continuity if doubted.any() else ():
            goes_on, why_not = self._goes_on(rule, strictly=False)
            self.note(Verdict("continuity", describe(rule), why_not), None if goes_on is None else goes_on & doubted)
            if goes_on is not None:
                return goes_on & doubted
        return np.zeros_like(doubted)

    def _goes_on(self, rule: Rule, strictly: bool) -> tuple[Mask | None, str]:
        held = self.evidence.holds(rule)
        if held is None:
            return None, _ABSENT
        if isinstance(rule, Every | Seam):
            return ~held, ""
        if isinstance(rule, OrdinaryStep) and rule.given and self._goes_on(rule.given, strictly)[0] is None:
            return None, _UNFIT
        if (isinstance(rule, Inside) and not held.any()) or (isinstance(rule, Unchanged) and held[self.inner].all()):
            return None, _SILENT
        goes_on = ~shifted(held, -1) if isinstance(rule, Inside) else held
        return (goes_on, "") if (reliably if strictly else mostly)(goes_on, self._ordinary) else (None, _UNFIT)

    def successor_differs(self) -> Mask:
        """The stored next observation is not the following row's observation."""
        differs = np.zeros(self._frame.rows, bool)
        for rule in self._successors:
            if (held := self.evidence.holds(rule)) is not None:
                differs |= ~held
        return differs & self.inner

    def stale(self) -> tuple[Mask, Patch | None]:
        """The rows whose observation is a stale copy that cannot be restored, and the patch for those that can."""
        repeats = self.evidence.holds(self._repeat) if self._repeat else None
        after_flag = shifted(self.flagged & self.inner, 1)
        stale = np.zeros_like(after_flag) if repeats is None else after_flag & shifted(repeats, 1)
        if self._state is None:
            return stale, None
        says, held = f"the true state is in {' and '.join(self._state.of)}", self.evidence.holds(self._state)
        if held is None or not reliably(held, ~after_flag):
            self.note(Verdict("repair", says, _ABSENT if held is None else _UNFIT))
            return stale, None
        self.note(Verdict("repair", says))
        column = self._frame.columns[keys.OBSERVATION]
        values = (
            side.astype(column.dtype).reshape(-1, *column.shape[1:]) for side in self.evidence.mismatches(self._state)
        )
        return stale & held, Patch(np.flatnonzero(~held), *values)
