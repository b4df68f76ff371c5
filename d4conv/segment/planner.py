"""Deciding every boundary. Flags are claims; where the data holds exact evidence, the evidence decides."""

from dataclasses import replace

import msgspec
import numpy as np

from d4conv import keys
from d4conv.catalog import Entry
from d4conv.columns.base import Mask, Rows, mask_of, shifted
from d4conv.columns.scan import scan
from d4conv.errors import D4convError
from d4conv.evidence.measure import Evidence, mostly
from d4conv.evidence.rules import describe
from d4conv.recipe.choices import Choices
from d4conv.recipe.frame import Frame
from d4conv.recipe.schema import Recipe
from d4conv.segment import auto_reset, padding
from d4conv.segment.plan import Aside, End, Event, Patch, Plan, Question, Verdict, every
from d4conv.segment.witness import Witness

_EXAMPLES = 5
_FEWEST_GOALS = 3


def make_plan(
    frame: Frame, recipe: Recipe, choices: Choices, entry: Entry | None = None, hurried: bool = False
) -> tuple[Plan, Evidence]:
    """The plan, and the evidence, which must still be verified if it was `hurried`."""
    at_face_value = choices.flags == "face_value"
    recipe = Recipe(recipe.name) if at_face_value else recipe
    filler = np.zeros(frame.rows, bool) if at_face_value else padding.find(frame)
    if filler.any():
        timeouts = None if frame.timeouts is None else frame.timeouts & ~filler
        frame = replace(frame, terminals=frame.terminals & ~filler, timeouts=timeouts)
    witness = Witness(frame, recipe, entry, filler, hurried)
    planner = _Planner(frame, recipe, choices, witness)
    planner.aside[filler] = Aside.PADDING
    del filler  # A byte for each row, and planning is when memory peaks.
    plan = planner.plan()
    planner.witness.evidence.forget()
    return plan, planner.witness.evidence


class _Planner:
    def __init__(self, frame: Frame, recipe: Recipe, choices: Choices, witness: Witness) -> None:
        self.frame, self.meaning, self.choices, self.witness = frame, recipe.flags, choices, witness
        self.end, self.aside = np.zeros(frame.rows, np.uint8), np.zeros(frame.rows, np.uint8)
        self.terminated, self.unknown = np.zeros(frame.rows, bool), np.zeros(frame.rows, bool)
        self.events: dict[Event, Rows] = {}
        self.patches: dict[str, Patch] = {}
        self.questions: list[Question] = []

    def plan(self) -> Plan:
        self.cut()
        self.apply_time_limit()
        self.settle_last_rows()
        self.record_disagreements()
        self.ask_about_losses()
        witness = self.witness
        arrays = self.end, self.aside, self.terminated, self.unknown, witness.cause
        valid = self.meaning.last_row == "valid"
        return Plan(*arrays, witness.verdicts, self.events, self.patches, self.questions, valid)

    def record(self, event: Event, where: Mask) -> None:
        if where.any():
            self.events[event] = np.flatnonzero(where)

    def ask(self, code: str, where: Mask, message: str) -> None:
        rows = np.flatnonzero(where)
        self.questions.append(Question(code, rows[:_EXAMPLES].tolist(), len(rows), message))

    def cut(self) -> None:
        frame, witness = self.frame, self.witness
        reset, differs = witness.resets(), witness.successor_differs()
        stale, patch = witness.stale()
        if patch is not None and len(patch.rows):
            differs &= ~self.restore(patch, reset)
        if frame.has_successors:
            witness.note(Verdict("reset", "the stored next observation differs from the following one"), differs)

        self.question_goals(reset, differs)
        timed_out, cut_short, doubted = self.read_flags()
        before_stale = shifted(stale, -1)
        unconfirmed = doubted & ~witness.continuity(doubted & witness.inner & ~reset & ~differs & ~before_stale)
        ended = self.terminated if self.meaning.terminal in ("termination", "truncation") else np.zeros_like(reset)
        # Each reason overrides the ones before it.
        self.end[unconfirmed] = End.CUT
        self.end[before_stale] = End.STALE
        self.end[reset | differs] = End.RESET
        lasts = np.flatnonzero(~witness.inner)
        self.end[lasts[self.aside[lasts] == 0]] = End.END_OF_DATA
        if frame.timeouts is not None and self.meaning.timeout == "ignore":
            self.end[frame.stops[frame.timeouts[frame.stops]]] = End.TIMEOUT
        self.end[cut_short] = End.CUT
        self.end[timed_out | (unconfirmed & (self.meaning.timeout == "unreliable"))] = End.TIMEOUT
        self.end[ended] = End.TERMINATED
        self.aside[stale] = Aside.STALE_OBSERVATION
        self.record(Event.UNFLAGGED_RESET, (reset | differs) & ~(timed_out | cut_short | doubted | ended | stale))

        if frame.has_successors:
            # A successor that equals the row after a known reset is that reset's start state.
            self.unknown = (reset | before_stale | unconfirmed) & ~differs & witness.inner
        else:
            self.unknown = self.end != 0
        self.follow_recorder([ended, (timed_out | cut_short) & ~ended], differs)
        if frame.has_successors:
            self.record(Event.SUCCESSOR_OVERWRITTEN, self.unknown)

    def restore(self, patch: Patch, reset: Mask) -> Mask:
        """Mend stale observations, and stored successors with them. Gives the rows whose successor was mended."""
        self.patches[keys.OBSERVATION] = patch
        self.events[Event.OBSERVATION_RESTORED] = patch.rows
        before = shifted(mask_of(patch.rows, self.frame.rows), -1) & ~reset & self.witness.inner
        if self.frame.has_successors and before.any():
            rows, column = np.flatnonzero(before), self.frame.columns[keys.NEXT_OBSERVATION]
            mended = patch.mended[patch.rows.searchsorted(rows + 1)].astype(column.dtype)
            self.patches[keys.NEXT_OBSERVATION] = Patch(rows, mended, column.take(rows))
        return before

    def question_goals(self, reset: Mask, differs: Mask) -> None:
        """Terminals that were relabelled lie anywhere in a run. If a reset follows most, they are terminations."""
        if self.meaning.terminal != "goal" or self.meaning.last_row != "invalid":
            return
        goals = np.flatnonzero(self.frame.terminals)
        followed = self.witness.inner[goals]
        if np.count_nonzero(followed) >= _FEWEST_GOALS and mostly(reset[goals] | differs[goals], followed):
            self.meaning = msgspec.structs.replace(self.meaning, terminal="termination", last_row="valid")
            self.witness.note(Verdict("flags", "terminals as marks of the goal", "a reset follows most of them"))

    def read_flags(self) -> tuple[Mask, Mask, Mask]:
        """Sets `terminated`. Gives the timeouts that end an episode, the terminals that merely cut one, and the
        flags that cut one unless the run is shown to go on."""
        frame, meaning = self.frame, self.meaning
        terminals, timeouts = frame.terminals, self.believed_timeouts()
        self.terminated = terminals & (meaning.terminal in ("termination", "goal", "last_row"))
        cut_short = terminals & (meaning.terminal == "truncation")
        if meaning.unless and (held := self.witness.evidence.holds(meaning.unless)) is not None:
            swapped = held & (cut_short | (terminals & (meaning.terminal == "termination")))
            self.terminated, cut_short = self.terminated ^ swapped, cut_short ^ swapped
            self.witness.note(Verdict("flags", describe(meaning.unless)), swapped)
        timed_out = (timeouts & (meaning.timeout == "truncation")) | mask_of(frame.marked_ends, frame.rows)
        doubted = (timeouts & (meaning.timeout in ("unreliable", "switch"))) | (
            terminals & (meaning.terminal == "switch")
        )
        return timed_out, cut_short, doubted

    def believed_timeouts(self) -> Mask:
        frame, period = self.frame, self.meaning.misplaced_period
        timeouts = np.zeros(frame.rows, bool) if frame.timeouts is None else frame.timeouts
        if period is None:
            return timeouts
        rows, flags = np.flatnonzero(timeouts), np.append(-1, np.flatnonzero(self.witness.flagged))
        since_flag = rows - flags[flags.searchsorted(rows) - 1]
        misplaced = len(rows) > 0 and ((np.diff(rows, prepend=-1) == period) | (since_flag == period)).mean() >= 0.5
        if misplaced:
            self.witness.note(Verdict("flags", "the timeouts", f"their period of {period} rows is a known fault"))
        known = self.witness.finds_every_reset or frame.has_successors or self.choices.time_limit is not None
        if (misplaced or frame.timeouts is None) and not known:
            self.ask(
                "resets_unknown",
                timeouts,
                f"its timeouts are {'misplaced' if misplaced else 'missing'}, and nothing else in it shows the "
                "resets. Say --set time_limit=N if episodes have N rows, or --set time_limit=none if there are none.",
            )
        return timeouts & (not misplaced)

    def follow_recorder(self, kinds: list[Mask], differs: Mask) -> None:
        """Find the successors that a recorder overwrote, and the dummy rows that it added."""
        frame, witness, chosen = self.frame, self.witness, self.choices.auto_reset
        if chosen == "detect" and auto_reset.zero_filled(frame, np.flatnonzero(kinds[0] | kinds[1])):
            self.unknown |= kinds[0] | kinds[1]
            return
        followed = [np.flatnonzero(kind & witness.inner) for kind in kinds]
        modes = [
            auto_reset.detect(frame, rows, differs, witness.flagged, witness.inner) if chosen == "detect" else chosen
            for rows in followed
            if len(rows) or chosen != "detect"
        ]
        doubtful = ("unclear", "suspect")
        if "next_step" in modes:  # One recorder has one habit.
            modes = ["next_step" if mode in doubtful else mode for mode in modes]
        elif not frame.has_successors and "suspect" not in modes:  # Then only a sign of dummies counts.
            modes = ["none" if mode == "unclear" else mode for mode in modes]
        if any(mode in doubtful for mode in modes):
            self.ask(
                "auto_reset_unclear",
                (kinds[0] | kinds[1]) & witness.inner,
                "the recorder reset by itself, and the row after each flag fits two readings. Say --set "
                "auto_reset=next_step if it is a dummy (Gymnasium's default), --set auto_reset=same_step if it starts "
                "the next episode, or --set auto_reset=none if the stored successors are true.",
            )
        # A kind of flag that no row follows has no evidence of its own, and goes with the other.
        for kind, rows, mode in zip(kinds, followed, (modes * 2)[:2], strict=False):
            if mode == "next_step":
                dummies = rows[~differs[rows] & ~witness.flagged[rows + 1]] + 1
                self.aside[dummies], self.end[dummies] = Aside.AUTO_RESET_DUMMY, End.NONE
                self.unknown[dummies - 1] = self.unknown[dummies] = False
            elif mode != "none":
                self.unknown |= kind

    def apply_time_limit(self) -> None:
        frame, limit = self.frame, self.choices.time_limit
        if limit == "none" or (limit is None and frame.timeouts is not None):
            return
        lasts = np.flatnonzero((self.end != 0) | (self.aside != 0))
        lengths = np.diff(lasts, prepend=-1)
        fell = self.end[lasts] == End.TERMINATED
        if limit is None:
            longest = int(lengths.max())
            at_longest = lasts[fell & (lengths == longest)]
            if len(at_longest) >= 2:
                self.ask(
                    "terminals_at_one_length",
                    mask_of(at_longest, frame.rows),
                    f"it cannot record timeouts, and {len(at_longest):,} terminations fall at exactly its longest "
                    f"episode length, {longest:,} steps. Say --set time_limit={longest} if that is a time limit, "
                    "which makes them truncations, or --set time_limit=none if they are real terminations.",
                )
            return
        if frame.has_successors and lengths.max() > limit:
            raise D4convError(
                f"time_limit={limit} cannot be right: the episode that ends at row {lasts[lengths.argmax()]:,} runs "
                f"unbroken for {lengths.max():,} steps. To cut longer episodes, use --set split={limit}."
            )
        passed = every(lasts - lengths + 1, lengths, limit)
        self.end[passed], self.unknown[passed] = End.TIME_LIMIT, True
        suspect = lengths % limit == 0
        if frame.timeouts is None:  # Where an episode's start is lost, so is its length.
            suspect[lasts.searchsorted(frame.lost_starts())] = True
        timed_out = lasts[fell & suspect]
        self.end[timed_out], self.terminated[timed_out] = End.TIME_LIMIT, False
        self.record(Event.TERMINAL_AT_LIMIT, mask_of(timed_out, frame.rows))

    def settle_last_rows(self) -> None:
        last = self.end != 0
        if self.meaning.terminal == "last_row":
            self.terminated &= last
        if self.meaning.last_row == "invalid":
            self.terminated &= ~self.unknown
        final = self.unknown & ~self.terminated & (self.aside == 0)
        if self.choices.final_rows == "terminate":
            self.terminated |= final
            self.record(Event.TERMINAL_BY_OPTION, final)
        else:
            self.aside[final] = Aside.FINAL_OBSERVATION
        self.end[last & self.terminated] = End.TERMINATED

    def record_disagreements(self) -> None:
        frame, meaning, joined = self.frame, self.meaning, (self.end == 0) & (self.aside == 0)
        timeouts = np.zeros(frame.rows, bool) if frame.timeouts is None else frame.timeouts
        switches = (timeouts & (meaning.timeout == "switch")) | (frame.terminals & (meaning.terminal == "switch"))
        self.record(Event.SWITCH_JOINED, switches & joined)
        self.record(Event.TIMEOUT_JOINED, timeouts & ~switches & joined)
        self.record(Event.GOAL_TERMINAL, self.terminated & joined)
        cleared = frame.terminals & ~self.terminated
        cleared[self.events.get(Event.TERMINAL_AT_LIMIT, [])] = False
        self.record(Event.TERMINAL_CLEARED, cleared & ~(switches & joined))

    def ask_about_losses(self) -> None:
        final = self.aside == Aside.FINAL_OBSERVATION
        terminate = "--set final_rows=terminate if episodes truly end on those rows"
        if self.aside.all():
            message = f"no transition would be left: no row has a known successor. Say {terminate}, or check the flags."
            self.ask("no_transitions", final, message)
        elif self.choices.final_rows is None and self.meaning.last_row == "valid" and self.only_rewarded_on(final):
            self.ask(
                "rewards_set_aside",
                final,
                "all of its non-zero reward lies in last rows that have no successor and would be set aside. "
                f"Say {terminate}, or --set final_rows=set_aside to convert without those rewards.",
            )

    def only_rewarded_on(self, rows: Mask) -> bool:
        if keys.REWARD not in self.frame.columns or not rows.any():
            return False
        found = False
        for block in scan({keys.REWARD: self.frame.columns[keys.REWARD]}):
            here, rewarded = slice(block.start, block.stop), block[keys.REWARD][:, 0] != 0
            if (rewarded & (self.aside[here] == 0)).any():
                return False
            found |= bool((rewarded & rows[here]).any())
        return found
