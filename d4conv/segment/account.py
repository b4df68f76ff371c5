"""What a plan did, in plain words."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from d4conv import keys
from d4conv.columns.base import Rows
from d4conv.segment.plan import Aside, End, Event, Plan
from d4conv.segment.segmented import Segmented


class Deed(NamedTuple):
    code: str
    rows: Rows
    sentence: str


_EVENTS = {
    Event.SWITCH_JOINED: "goal switch{es} joined",
    Event.TIMEOUT_JOINED: "false timeout{s} joined",
    Event.OBSERVATION_RESTORED: "stale observation{s} restored",
    Event.UNFLAGGED_RESET: "unflagged reset{s} cut",
    Event.GOAL_TERMINAL: "goal terminal{s} kept without ending the episode",
    Event.TERMINAL_CLEARED: "false terminal{s} cleared",
    Event.TERMINAL_AT_LIMIT: "terminal{s} at the time limit read as truncation",
    Event.SUCCESSOR_OVERWRITTEN: "overwritten successor{s} treated as unknown",
    Event.TERMINAL_BY_OPTION: "terminal flag{s} changed by an option",
}
_ASIDES = {
    Aside.FINAL_OBSERVATION: "last row{s} with no successor kept as final observation{s}",
    Aside.STALE_OBSERVATION: "stale observation{s} set aside",
    Aside.AUTO_RESET_DUMMY: "auto-reset dummy row{s} set aside",
    Aside.PADDING: "row{s} of padding set aside",
    Aside.AFTER_SUCCESS: "row{s} after the first success set aside",
    Aside.NOT_PICKED: "row{s} of unpicked episodes set aside",
}


def counted(count: int, phrase: str) -> str:
    """`phrase` after its count, with `{s}` and `{es}` as plural endings."""
    return f"{count:,} {phrase.format(s='s' * (count != 1), es='es' * (count != 1))}"


def listed(items: Sequence[object], most: int, total: int = 0) -> str:
    """The first few of `items`, which may be the first few of a `total`."""
    return ", ".join(map(str, items[:most])) + ", ..." * (max(total, len(items)) > most)


def deeds(plan: Plan) -> list[Deed]:
    found = [(str(event), plan.rows_of(event), phrase) for event, phrase in _EVENTS.items()]
    found += [(why.name.lower(), np.flatnonzero(plan.aside == int(why)), phrase) for why, phrase in _ASIDES.items()]
    found.append(("split", np.flatnonzero(plan.end == int(End.SPLIT)), "split{s} made in continuing runs"))
    return [Deed(code, rows, counted(len(rows), phrase)) for code, rows, phrase in found if len(rows)]


def lost_starts(data: Segmented) -> Deed | None:
    first = data.plan.episodes.first
    numbers = np.flatnonzero(np.isin(first, data.frame.lost_starts()))
    which = f"episode{'s' * (len(numbers) > 1)} {listed(numbers[:6].tolist(), 5)}"
    sentence = f"the buffer has wrapped around, so {which} may lack the beginning and its rewards"
    return Deed("start_lost", first[numbers], sentence) if len(numbers) else None


def caveats(data: Segmented) -> list[str]:
    """What a user should know before trusting the result."""
    notes = []
    if data.lineage.synthetic:
        notes.append("This is synthetic demo data, not a D4RL dataset.")
    if not data.lineage.confirmed:
        notes.append(f"No released file has confirmed the {data.lineage.recipe} recipe.")
    if keys.REWARD not in data.frame.columns:
        notes.append("Rewards are missing: the source recorded none.")
    if lost := lost_starts(data):
        notes.append(f"{lost.sentence.capitalize()}.")
    # Evidence that gave way to the next kind, not the alternatives that were never needed.
    passed_over: dict[str, str] = {}
    for purpose in ("reset", "continuity", "repair", "flags"):
        tried = (verdict for verdict in data.plan.verdicts if verdict.purpose == purpose)
        passed_over |= {
            verdict.says: verdict.unusable for verdict in takewhile(lambda verdict: verdict.unusable, tried)
        }
    return notes + [f"Not used as evidence: {says} ({why})." for says, why in passed_over.items()]
