"""Moving rewards that were computed from a row's own position to the position that its step reaches."""

from collections.abc import Callable
from itertools import product

import numpy as np

from d4conv import keys
from d4conv.columns.base import Array
from d4conv.columns.views import patch
from d4conv.errors import D4convError
from d4conv.recipe.frame import Frame
from d4conv.recipe.schema import Facts
from d4conv.segment.plan import Plan

_SAMPLE_ROWS = 2048
_WIDEST_MAZE = 64


def next_state_rewards(frame: Frame, plan: Plan, facts: Facts) -> Array:
    """Row t gets the reward of row t+1. Where that came from a stale observation, or there is none, it is recomputed.

    position   0  1 (1) 3          (1) is stale; the true position is 2
    recorded   a  b  b  d    ->    b  r(2)  d
    """
    place = frame.evidence().place(facts.position) if facts.position else None
    if place is None or facts.reward_radius is None or keys.REWARD not in frame.columns:
        raise D4convError("its recipe does not say that rewards are a step early, so reward_alignment has no use here.")
    features = slice(place.low, place.high)
    positions = frame.columns[place.key].read_features(0, frame.rows, features)
    rewards = frame.columns[keys.REWARD].load()[:, 0]
    moved = np.append(rewards[1:], rewards[-1:])
    lost = plan.unknown | (plan.aside != 0)
    moved[lost] = rewards[lost]

    reached, redo = np.roll(positions, -1, axis=0), np.zeros(frame.rows, bool)
    if found := plan.patches.get(place.key):
        reached = np.roll(patch(positions, 0, found.rows, found.mended[:, features]), -1, axis=0)
        redo[found.rows - 1] = True
    if frame.has_successors:
        ends = np.flatnonzero((plan.end != 0) & ~lost)
        reached[ends], redo[ends] = frame.columns[keys.NEXT_OBSERVATION].take(ends)[:, features], True
    if (redo & ~lost).any() and rewards.any():
        moved[redo & ~lost] = _reward_rule(positions, rewards, facts.reward_radius)(reached[redo & ~lost])
    return moved[:, None]


def _reward_rule(positions: Array, rewards: Array, radius: float) -> Callable[[Array], Array]:
    """The goal is not stored. It is the grid cell whose sparse or dense reward gives the recorded ones."""
    spread = [rows[:: max(1, len(rows) // _SAMPLE_ROWS)] for rows in (np.arange(len(rewards)), np.flatnonzero(rewards))]
    sample = np.concatenate(spread)
    low, high = np.nan_to_num([positions[sample].min(axis=0), positions[sample].max(axis=0)]).clip(-1e6, 1e6)
    sides = [range(int(a) - 12, min(int(b) + 13, int(a) + _WIDEST_MAZE)) for a, b in zip(low, high, strict=True)]
    for goal, dense in product(product(*sides[:2]), (False, True)):

        def rule(at: Array, goal: tuple[int, ...] = goal, dense: bool = dense) -> Array:
            distance = np.linalg.norm(at[:, :2] - np.array(goal), axis=1)
            return np.asarray(np.exp(-distance) if dense else distance <= radius)

        if np.isclose(rule(positions[sample]), rewards[sample], rtol=1e-4, atol=1e-9).mean() > 0.995:
            return rule
    raise D4convError(
        "its rewards are not those of any goal cell, so the ones at stale observations cannot be recomputed. "
        "Leave out reward_alignment."
    )
