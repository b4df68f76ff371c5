"""The user's choices about episodes that are already found: goals, splits and picks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from d4conv.columns.base import Array, Mask
from d4conv.errors import D4convError, suggest
from d4conv.recipe.choices import Choices
from d4conv.recipe.frame import Frame
from d4conv.segment.plan import Aside, End, Event, Plan, every, spans


def reshape(plan: Plan, frame: Frame, choices: Choices, returns: Callable[[Plan], Array]) -> Plan:
    if not plan.transitions:
        return plan
    if choices.goals == "stop":
        plan = stop_at_success(plan)
    elif choices.goals == "clear":
        plan = _clear_goals(plan)
    if choices.split is not None:
        plan = _split(plan, choices.split)
    picked = _picked(plan, frame, choices, returns)
    if picked.all():
        return plan
    if not picked.any():
        raise D4convError(
            f"none of its {len(picked):,} episodes is picked. See `d4conv inspect --episodes`, and loosen the pick."
        )
    episodes = plan.episodes
    passed_over = spans(episodes.first[~picked], (episodes.last + episodes.tail + 1)[~picked], plan.rows)
    return replace(plan, aside=np.where(passed_over, np.uint8(Aside.NOT_PICKED), plan.aside))


def stop_at_success(plan: Plan) -> Plan:
    episodes, end = plan.episodes, plan.end.copy()
    goals = np.flatnonzero(plan.terminated & (plan.aside == 0))
    reached, first_goal = np.unique(episodes.first.searchsorted(goals, "right") - 1, return_index=True)
    end[goals[first_goal]] = End.TERMINATED
    rest = spans(goals[first_goal] + 1, (episodes.last + episodes.tail + 1)[reached], plan.rows)
    events = plan.events | {Event.GOAL_TERMINAL: goals[:0]}
    return replace(plan, end=end, aside=np.where(rest, np.uint8(Aside.AFTER_SUCCESS), plan.aside), events=events)


def _clear_goals(plan: Plan) -> Plan:
    """Clear the terminals of every episode in which one ends nothing. One without a known successor has to stay."""
    episodes, goals = plan.episodes, plan.rows_of(Event.GOAL_TERMINAL)
    marked = np.unique(episodes.first.searchsorted(goals[plan.aside[goals] == 0], "right") - 1)
    cleared = spans(episodes.first[marked], episodes.last[marked] + 1, plan.rows) & plan.terminated & ~plan.unknown
    events = plan.events | {Event.GOAL_TERMINAL: goals[:0]}
    events[Event.TERMINAL_BY_OPTION] = np.union1d(plan.rows_of(Event.TERMINAL_BY_OPTION), np.flatnonzero(cleared))
    end = np.where(cleared & (plan.end != 0), np.uint8(End.CUT), plan.end)
    return replace(plan, end=end, terminated=plan.terminated & ~cleared, events=events)


def _split(plan: Plan, at: int | str) -> Plan:
    """The run goes on across a split, so the row before it keeps its successor and nothing is set aside."""
    episodes, end = plan.episodes, plan.end.copy()
    if isinstance(at, int):
        rows = every(episodes.first, episodes.length, at)
    else:
        rows = plan.rows_of(Event.SWITCH_JOINED)
        rows = np.setdiff1d(rows[plan.aside[rows] == 0], episodes.last)
    end[rows] = End.SPLIT
    return replace(plan, end=end)


def _picked(plan: Plan, frame: Frame, choices: Choices, returns: Callable[[Plan], Array]) -> Mask:
    episodes = plan.episodes
    picked = (episodes.length >= (choices.min_length or 1)) & (episodes.length <= (choices.max_length or plan.rows))
    if choices.episodes is not None:
        start, colon, stop = (part.strip() for part in choices.episodes.partition(":"))
        chosen = np.zeros_like(picked)
        chosen[int(start or 0) : (int(stop) if stop else None) if colon else int(start) + 1] = True
        picked &= chosen
    if choices.min_return is not None:
        picked &= returns(plan) >= choices.min_return
    if choices.max_return is not None:
        picked &= returns(plan) <= choices.max_return
    if choices.filter is not None:
        subsets = frame.subsets()
        if choices.filter not in subsets:
            known = suggest(choices.filter, subsets) or f" It has: {', '.join(subsets) or 'none'}."
            raise D4convError(f"it has no filter mask called {choices.filter}.{known}")
        picked &= np.isin(frame.stops.searchsorted(episodes.first), subsets[choices.filter])
    return picked
