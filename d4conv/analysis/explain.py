"""Why one row became what it did."""

import msgspec
import numpy as np

from d4conv import keys
from d4conv.columns.base import Array
from d4conv.errors import D4convError
from d4conv.segment.plan import Aside, End, Event
from d4conv.segment.segmented import Segmented

_BEFORE, _AFTER, _FEATURES = 2, 3, 4

_ENDS = {
    End.TERMINATED: "the episode terminates here",
    End.TIMEOUT: "the episode is truncated here",
    End.RESET: "a reset follows, so the episode is truncated here",
    End.CUT: "the flag is no termination and nothing shows that the run goes on, so the episode is truncated here",
    End.TIME_LIMIT: "the episode reaches the time limit and is truncated here",
    End.END_OF_DATA: "the recording stops, so the episode is truncated here",
    End.STALE: "the next observation is a stale copy that cannot be restored, so the episode is truncated here",
    End.SPLIT: "the run goes on, but your `split` option truncates the episode here",
}
_ASIDES = {
    Aside.FINAL_OBSERVATION: "Its successor is unknown, so it is only the episode's final observation.",
    Aside.STALE_OBSERVATION: "Its observation is a stale copy that cannot be restored, so it is set aside.",
    Aside.AUTO_RESET_DUMMY: "It is the dummy step of an auto-reset, so it is set aside.",
    Aside.PADDING: "It only fills up the end of the recording, with zeros or a repeat, so it is set aside.",
    Aside.AFTER_SUCCESS: "It comes after the episode's first success, so `goals=stop` sets it aside.",
    Aside.NOT_PICKED: "Its episode was not picked, so it is set aside.",
}
_EVENTS = {
    Event.SWITCH_JOINED: "the flag is a goal switch and ends nothing",
    Event.TIMEOUT_JOINED: "the timeout is false and ends nothing",
    Event.GOAL_TERMINAL: "the terminal marks the goal: it stops bootstrapping, but the episode goes on",
    Event.TERMINAL_CLEARED: "its terminal is cleared",
    Event.TERMINAL_BY_OPTION: "an option changed its terminal flag",
    Event.SUCCESSOR_OVERWRITTEN: "a reset overwrote its stored successor",
}


class RowInfo(msgspec.Struct, frozen=True):
    row: int
    terminal: bool
    timeout: bool | None
    reward: float | None
    observation: list[float]
    """Its first few features, as recorded."""
    restored: list[float] | None
    largest_move: float | None
    """The most that any feature changes to the next row, after repairs."""
    episode: int | None
    fate: str


class Explanation(msgspec.Struct, frozen=True):
    row: int
    decision: str
    evidence: list[str]
    around: list[RowInfo]


def _numbers(values: Array) -> list[float]:
    """With no more digits than their dtype holds."""
    return [
        float(str(value)) if values.dtype.kind == "f" else float(value.real) for value in values.ravel()[:_FEATURES]
    ]


def explain(data: Segmented, row: int) -> Explanation:
    frame, plan = data.frame, data.plan
    if not 0 <= row < plan.rows:
        raise D4convError(f"it has no row {row:,}; its rows are 0 to {plan.rows - 1:,}.")
    start, stop = max(0, row - _BEFORE), min(plan.rows, row + _AFTER + 1)
    key = frame.under(keys.OBSERVATION)[0]
    recorded = frame.columns[key].read(start, min(plan.rows, stop + 1))
    mended = data.mend(key, recorded, start)
    with np.errstate(all="ignore"):
        moves = np.abs(np.diff(mended.real.astype(np.float64).reshape(len(mended), -1), axis=0)).max(axis=1, initial=0)
    rewards = frame.columns[keys.REWARD].read(start, stop) if keys.REWARD in frame.columns else None
    around = {}
    for at, number in enumerate(range(start, stop)):
        aside, end = Aside(plan.aside[number]), End(plan.end[number])
        in_episode = not aside or (
            aside == Aside.FINAL_OBSERVATION and number and not plan.aside[number - 1] and not plan.end[number - 1]
        )
        around[number] = RowInfo(
            number,
            bool(frame.terminals[number]),
            None if frame.timeouts is None else bool(frame.timeouts[number]),
            None if rewards is None else _numbers(rewards[at])[0],
            _numbers(recorded[at]),
            _numbers(mended[at]) if number in plan.rows_of(Event.OBSERVATION_RESTORED) else None,
            float(moves[at]) if at < len(moves) else None,
            int(plan.episodes.first.searchsorted(number, "right")) - 1 if in_episode else None,
            (aside.name.lower() if aside else "transition") + f", {end.name.lower()}" * bool(end),
        )
    cause = [plan.verdicts[plan.cause[row] - 1].says] if plan.cause[row] else []
    repaired = any(around[number].restored for number in (row, row + 1) if number in around)
    cause += [verdict.says for verdict in plan.verdicts if verdict.purpose == "repair" and repaired]
    if not plan.end[row]:
        cause += [
            f"not seen here: {verdict.says}"
            for verdict in plan.verdicts
            if verdict.purpose == "reset" and not verdict.unusable
        ]
    return Explanation(row, _decision(data, row, around), cause, list(around.values()))


def _decision(data: Segmented, row: int, around: dict[int, RowInfo]) -> str:
    plan, info = data.plan, around[row]
    flags = " and ".join(["a terminal"] * info.terminal + ["a timeout"] * bool(info.timeout)) or "no flag"
    clauses = [clause for event, clause in _EVENTS.items() if row in plan.rows_of(event)]
    clauses += [_ENDS[End(plan.end[row])]] if plan.end[row] else []
    because = f" ({plan.verdicts[plan.cause[row] - 1].says})" if plan.cause[row] else ""
    sentences = [f"Row {row} has {flags}: {'; '.join(clauses) or 'it ends nothing'}{because}."]
    if plan.aside[row]:
        sentences.append(_ASIDES[Aside(plan.aside[row])])
    else:
        filler = "; its successor is unknown, and a copy of its own observation stands in" * bool(plan.unknown[row])
        sentences.append(f"It is a transition of episode {info.episode}{filler}.")
    for number in (row, row + 1):
        if number in around and (restored := around[number].restored):
            values = ", ".join(f"{value:.6g}" for value in restored)
            sentences.append(
                f"Row {number}'s observation is a stale copy of row {number - 1}'s, and is restored to [{values}]."
            )
    return " ".join(sentences)
