"""How d4conv's transitions differ from `qlearning_dataset`'s, or from arrays that a user saved.

Rows are compared by value. A reason is given only if their value is the recorded one and ours is the one that the
reason predicts; any other difference is unexplained.
"""

from enum import IntEnum
from pathlib import Path

import msgspec
import numpy as np

from d4conv import keys
from d4conv.analysis import qlearning
from d4conv.analysis.against import Saved, match_saved
from d4conv.columns.base import Array, Mask, rows_differ
from d4conv.columns.views import patch
from d4conv.errors import D4convError
from d4conv.pipeline import Reading
from d4conv.segment.batches import Batch, batches
from d4conv.segment.plan import Aside, End, Event
from d4conv.segment.segmented import Segmented

EXAMPLES = 5


class Reason(IntEnum):
    """A row that differs in several ways counts once, under the highest."""

    NONE = 0
    IDENTICAL = 1
    DROPPED_BY_LOADER = 2
    DROPPED_AT_TIMEOUT = 3
    DROPPED_AS_LAST_ROW = 4
    CHANGED_BY_OPTION = 5
    SUCCESSOR_IS_A_FILLER = 6
    SUCCESSOR_IS_NEXT_START = 7
    CROSSES_UNFLAGGED_RESET = 8
    STALE_OBSERVATION = 9
    TERMINAL_CHANGED = 10
    AUTO_RESET_DUMMY = 11
    PADDING = 12
    UNEXPLAINED = 13


_MEANINGS = {
    Reason.DROPPED_BY_LOADER: "their file lacks this row",
    Reason.DROPPED_AT_TIMEOUT: "they drop a valid transition at a timeout",
    Reason.DROPPED_AS_LAST_ROW: "they drop the file's last row",
    Reason.CHANGED_BY_OPTION: "one of your options changed or set aside the row",
    Reason.SUCCESSOR_IS_A_FILLER: "their successor is zeros or a copy",
    Reason.SUCCESSOR_IS_NEXT_START: "their successor is the next episode's start",
    Reason.TERMINAL_CHANGED: "their terminal flag is not a termination",
    Reason.CROSSES_UNFLAGGED_RESET: "their transition crosses a reset that has no flag",
    Reason.STALE_OBSERVATION: "their observation or successor is a stale copy",
    Reason.AUTO_RESET_DUMMY: "their transition is an auto-reset, not a step",
    Reason.PADDING: "their transition is padding, not a step",
    Reason.UNEXPLAINED: "no known reason fits the values",
}
_ALWAYS_HARMFUL = [
    Reason.TERMINAL_CHANGED,
    Reason.STALE_OBSERVATION,
    Reason.AUTO_RESET_DUMMY,
    Reason.PADDING,
    Reason.UNEXPLAINED,
]
_HARMFUL_IF_BOOTSTRAPPED = [
    Reason.SUCCESSOR_IS_A_FILLER,
    Reason.SUCCESSOR_IS_NEXT_START,
    Reason.CROSSES_UNFLAGGED_RESET,
]


class Difference(msgspec.Struct, frozen=True):
    reason: str
    count: int
    rows: list[int]
    harmful: int
    """How many of them give one-step Q-learning a wrong target."""
    meaning: str


class Diff(msgspec.Struct, frozen=True):
    against: str
    recipe: str
    ours: int
    theirs: int
    identical: int
    differences: dict[str, int]
    unexplained: int
    details: list[Difference]
    episode_changes: int
    unmarked_episode_changes: int
    """Those where their last transition has no flag. n-step and sequence methods run straight across them."""
    notes: list[str]


def diff(
    reading: Reading, against: Path | None = None, terminate_on_end: bool = False, limit: int | None = None
) -> Diff:
    stored = reading.stored
    damage = [f"This output is damaged: {fault}." for _, fault in stored.faults(thoroughly=True)] if stored else []

    def compare(data: Segmented) -> Diff:
        entry = data.lineage.entry
        return _Comparison(
            data, against, terminate_on_end, entry.max_episode_steps if entry and limit is None else limit
        ).run(damage)

    if stored and stored.manifest.format == "d4rl":
        if reading.choices.made():
            raise D4convError("a D4RL-layout output is compared as it was written. Leave out the options.")
        return compare(stored.as_found())
    return reading.run(compare)


class _Comparison:
    def __init__(self, data: Segmented, against: Path | None, terminate_on_end: bool, limit: int | None) -> None:
        self.data, frame, plan = data, data.frame, data.plan
        self.by_rule = qlearning.kept_rows(frame.terminals, frame.timeouts, terminate_on_end, limit)
        self.saved: Saved | None = match_saved(against, data, self.by_rule) if against else None
        self.in_theirs = self.by_rule if self.saved is None else self.saved.position >= 0
        self.name = str(against) if against else f"qlearning_dataset{'(terminate_on_end=True)' * terminate_on_end}"
        self.flagged = frame.terminals if frame.timeouts is None else frame.terminals | frame.timeouts
        self.fields = [key for key in data.kept if keys.role_of(key)] + [keys.TERMINATED]
        self.fields = [key for key in self.fields if self.saved is None or key in self.saved.columns]
        self.reasons = np.zeros(frame.rows, np.uint8)
        self.terminal_reasons = np.full(frame.rows, Reason.UNEXPLAINED, np.uint8)
        for event in (Event.TERMINAL_CLEARED, Event.TERMINAL_AT_LIMIT, Event.SWITCH_JOINED):
            rows = plan.rows_of(event)
            self.terminal_reasons[rows[frame.terminals[rows]]] = Reason.TERMINAL_CHANGED
        self.terminal_reasons[plan.rows_of(Event.TERMINAL_BY_OPTION)] = Reason.CHANGED_BY_OPTION

    def run(self, damage: list[str]) -> Diff:
        for batch in batches(self.data, self.fields):
            self.reasons[batch.block.start : batch.block.stop] = self._reasons(batch)
        plan, terminals = self.data.plan, self._their_flags(terminals_only=True)
        details = []
        for reason, meaning in _MEANINGS.items():
            rows = np.flatnonzero(self.reasons == int(reason))
            harmful = len(rows) * (reason in _ALWAYS_HARMFUL)
            if reason in _HARMFUL_IF_BOOTSTRAPPED:  # Behind a true terminal, a wrong successor is multiplied by zero.
                harmful = int(np.count_nonzero(~(terminals[rows] & plan.terminated[rows])))
            if len(rows):
                details.append(Difference(reason.name.lower(), len(rows), rows[:EXAMPLES].tolist(), harmful, meaning))
        counts = {detail.reason: detail.count for detail in details}
        strays = [] if self.saved is None else self.saved.unmatched.tolist()
        notes = [f"{len(strays):,} of their rows match no source row, such as {strays[:EXAMPLES]}."] * bool(strays)
        notes += [f"Convert would ask: {question.message}" for question in plan.questions]
        unexplained = counts.pop("unexplained", 0) + len(strays) + len(damage)
        return Diff(
            self.name,
            self.data.lineage.recipe,
            plan.transitions,
            int(np.count_nonzero(self.in_theirs)) + len(strays),
            int(np.count_nonzero(self.reasons == int(Reason.IDENTICAL))),
            counts,
            unexplained,
            details,
            *self._episode_changes(),
            damage + notes,
        )

    def _their_flags(self, terminals_only: bool) -> Mask:
        if self.saved is None:
            return self.data.frame.terminals
        flags = self.saved.columns[keys.TERMINATED].load()[:, 0] if terminals_only else self.saved.marks
        return np.asarray(flags[self.saved.position] & self.in_theirs)

    def _episode_changes(self) -> tuple[int, int]:
        end, theirs = self.data.plan.end, np.flatnonzero(self.in_theirs)
        before = np.unique(theirs.searchsorted(np.flatnonzero((end != 0) & (end != int(End.SPLIT))), "right") - 1)
        before = theirs[before[(before >= 0) & (before < len(theirs) - 1)]]
        return len(before), int(np.count_nonzero(~self._their_flags(terminals_only=False)[before]))

    def _reasons(self, batch: Batch) -> Array:
        plan, block = self.data.plan, batch.block
        here = slice(block.start, block.stop)
        aside, theirs = plan.aside[here], self.in_theirs[here]
        following = np.append(plan.aside[block.start + 1 : block.stop + 1], np.uint8(0))[: len(block)]
        # What their transition does wrong if a reset follows the row.
        across = np.where(self.flagged[here], Reason.SUCCESSOR_IS_NEXT_START, Reason.CROSSES_UNFLAGGED_RESET).astype(
            np.uint8
        )
        across[following == int(Aside.STALE_OBSERVATION)] = Reason.STALE_OBSERVATION

        reasons = np.where(self.by_rule[here], np.uint8(Reason.DROPPED_BY_LOADER), np.uint8(Reason.DROPPED_AT_TIMEOUT))
        reasons[plan.rows - 1 - block.start :] = Reason.DROPPED_AS_LAST_ROW
        reasons[theirs] = Reason.IDENTICAL
        reasons[aside != 0] = Reason.CHANGED_BY_OPTION
        reasons[aside == int(Aside.STALE_OBSERVATION)] = Reason.STALE_OBSERVATION
        reasons[aside == int(Aside.AUTO_RESET_DUMMY)] = Reason.AUTO_RESET_DUMMY
        reasons[aside == int(Aside.PADDING)] = Reason.PADDING
        reasons = np.where(aside == int(Aside.FINAL_OBSERVATION), across, reasons)
        for key in self.fields:
            rows, found = self._field(batch, key, across)
            reasons[rows] = np.maximum(reasons[rows], found)
        reasons[(aside != 0) & ~theirs] = Reason.NONE
        return reasons

    def _field(self, batch: Batch, key: str, across: Array) -> tuple[Array, Array]:
        """The block's rows on which their `key` is not ours, with a reason for each."""
        block, plan = batch.block, self.data.plan
        here, kept = slice(block.start, block.stop), batch.source_rows - block.start
        is_successor = keys.is_under(key, keys.NEXT_OBSERVATION)
        if key == keys.TERMINATED:
            recorded = self.data.frame.terminals[here, None]
        else:
            recorded = block.extended(key[5:])[1:] if is_successor else block[key]
        theirs = recorded
        if self.saved:
            present = np.flatnonzero(self.in_theirs[here])
            found = self.saved.columns[key].take(self.saved.position[here][present]).reshape(-1, *recorded.shape[1:])
            theirs = recorded.astype(found.dtype if found.dtype.kind == "f" else np.result_type(found, recorded))
            theirs[present] = found

        ours = batch[key]
        differs = np.zeros(len(block), bool)
        differs[kept] = _differ(ours, theirs if len(kept) == len(block) else theirs.take(kept, axis=0))
        if self.saved:
            differs |= (plan.aside[here] != 0) & _differ(theirs, recorded)
        rows = np.flatnonzero(differs & self.in_theirs[here])
        reasons = np.full(len(rows), Reason.UNEXPLAINED, np.uint8)
        if not len(rows):
            return rows, reasons

        is_ours, ends = plan.aside[here][rows] == 0, plan.end[here][rows] != 0
        faithful = ~_differ(theirs[rows], recorded[rows])
        if is_ours.any():
            mine = ours.take(kept.searchsorted(rows), axis=0, mode="clip")
            for reason, expected in self._predictions(batch, key, recorded, rows, across[rows]):
                fits = is_ours & faithful & ~_differ(mine, expected)
                reasons = np.where(fits, np.minimum(reasons, reason), reasons).astype(np.uint8)
        if is_successor and self.saved:
            own = block[key[5:]][rows]
            filler = ~_differ(theirs[rows], own) | ~_differ(theirs[rows], np.zeros_like(own))
            reasons[~faithful & filler & (ends | self.flagged[here][rows])] = Reason.SUCCESSOR_IS_A_FILLER
        if key == keys.TERMINATED and self.saved:  # Many loaders set `terminals` on timeouts too.
            reasons[~faithful & theirs[rows, 0] & (ends | self.flagged[here][rows])] = Reason.TERMINAL_CHANGED
        return rows, reasons

    def _predictions(
        self, batch: Batch, key: str, recorded: Array, rows: Array, across: Array
    ) -> list[tuple[Array | int, Array]]:
        """Each reason that the plan or the options have for changing `key` on `rows`, with the values it leads to."""
        data, block, plan, choices = self.data, batch.block, self.data.plan, self.data.choices
        source_rows, values = rows + block.start, recorded[rows]
        if key == keys.TERMINATED:
            return [(self.terminal_reasons[source_rows], ~values)]
        if key == keys.REWARD:
            values = values if data.realigned is None else data.realigned[source_rows]
            values = values if values.dtype == np.float64 else values.astype(np.float32)
            return [(Reason.CHANGED_BY_OPTION, values * choices.reward_scale + choices.reward_shift)]
        if keys.is_under(key, keys.ACTION):
            bound = choices.clip_actions
            return (
                [(Reason.CHANGED_BY_OPTION, values.clip(-bound, bound))] if bound and values.dtype.kind == "f" else []
            )

        state = key.removeprefix("next/")
        states, found = block.extended(state), plan.patches.get(state)
        states = patch(states, block.start, found.rows, found.mended) if found else states
        predictions: list[tuple[Array | int, Array]] = [(Reason.STALE_OBSERVATION, states[rows + (key != state)])]
        if key != state:
            ends = (plan.end[source_rows] != 0) & (plan.end[source_rows] != int(End.SPLIT))
            true = (block[key] if data.frame.has_successors else states)[rows]
            true[plan.unknown[source_rows]] = states[rows[plan.unknown[source_rows]]]
            predictions.append((np.where(ends, across, Reason.UNEXPLAINED), true))
        return predictions


def _differ(left: Array, right: Array) -> Mask:
    """In float32, which is what `qlearning_dataset` returns, unless one side is coarser still."""
    kinds = left.dtype.kind + right.dtype.kind
    floats = [side.dtype.itemsize for side in (left, right) if side.dtype.kind == "f" and "c" not in kinds]
    with np.errstate(all="ignore"):
        return rows_differ(
            *(side.astype(f"f{min(4, *floats)}", copy=False) if floats else side for side in (left, right))
        )
