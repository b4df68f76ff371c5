"""Returns on D4RL's scale, where 0 is a random policy and 100 an expert."""

from typing import Any, NamedTuple

from d4conv import keys
from d4conv.catalog import Entry
from d4conv.columns.base import Array
from d4conv.segment.reshape import stop_at_success
from d4conv.segment.segmented import Segmented


class Scale(NamedTuple):
    random: float
    expert: float

    def score(self, returns: Array) -> Array:
        return 100 * (returns - self.random) / (self.expert - self.random)


def scale_of(entry: Entry | None, environment: dict[str, Any]) -> Scale | None:
    """From the catalog, or from the source's own reference scores."""
    low, high = (
        getattr(entry, name) if entry else environment.get(name) for name in ("ref_min_score", "ref_max_score")
    )
    return Scale(low, high) if isinstance(low, int | float) and isinstance(high, int | float) and low != high else None


def episode_scores(data: Segmented) -> Array | None:
    """As an evaluation would count them: up to the first termination, and without the user's scale and shift."""
    scale = scale_of(data.lineage.entry, data.frame.environment)
    if scale is None or keys.REWARD not in data.frame.columns or not data.plan.transitions:
        return None
    plan = stop_at_success(data.plan)
    returns, steps = data.returns(plan), plan.episodes.length + (plan.episodes.tail & plan.tail_rewards)
    for choices in reversed([*data.earlier_choices, data.choices.made()]):
        if not (factor := choices.get("reward_scale", 1)):
            return None
        returns = (returns - steps * choices.get("reward_shift", 0)) / factor
    return scale.score(returns)
