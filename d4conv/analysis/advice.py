"""Probable resets in a source without stored successors. This is statistics: it advises, and never cuts."""

import numpy as np

from d4conv import keys
from d4conv.columns.base import Column, Mask, Rows
from d4conv.columns.scan import scan
from d4conv.columns.views import Mapped
from d4conv.evidence import dynamics

_MOST_FEATURES = 512
_HEAD_ROWS = 4096
_FLOOR = 7.0
_OVER_USUAL = 2.5
_OVER_NEARBY = 2.5
_BREADTH = 3.0


def probable_resets(columns: dict[str, Column], known: Mask) -> Rows:
    """The rows after which a reset seems to come, apart from the `known` ones.

    A step must surprise a linear model of this file far more than the file's worst ordinary steps do, and more than
    the steps around it, and in many features at once.
    """
    states, actions = (_widest(columns, top) for top in (keys.OBSERVATION, keys.ACTION))
    states = _moving(states) if states is not None and states.dtype.kind == "f" else None
    if states is None or actions is None or (model := dynamics.fit(states, actions)) is None:
        return np.empty(0, np.int64)
    scores, broad = np.zeros(len(states), np.float32), np.zeros(len(states), bool)
    with np.errstate(all="ignore"):
        for block in scan({"states": states, "actions": actions}):
            step = block.extended("states")[:-1], block["actions"], block.extended("states")[1:]
            scores[block.start : block.stop] = found = np.nan_to_num(model.surprise(*step), posinf=0)
            if len(rows := np.flatnonzero(found > _FLOOR)):
                broad[rows + block.start] = model.breadth(*(part[rows] for part in step)) > _BREADTH
    scores[known], scores[-1] = 0, 0
    nearby = dynamics.largest_nearby(scores, 2)
    lone = scores > _OVER_NEARBY * nearby
    usual = np.quantile(scores[~lone], 0.999) if not lone.all() else 0
    return np.flatnonzero(lone & broad & (scores > max(_FLOOR, _OVER_USUAL * float(usual))))


def _widest(columns: dict[str, Column], top: str) -> Column | None:
    usable = (
        c for key, c in columns.items() if keys.is_under(key, top) and c.width <= _MOST_FEATURES and not c.is_text
    )
    return max(usable, key=lambda column: column.width, default=None)


def _moving(states: Column) -> Column | None:
    """The features that change on most steps. The others, such as contact forces and goals, jump without a reset."""
    head = states.read_features(0, min(len(states), _HEAD_ROWS), slice(None))
    moving = np.flatnonzero(2 * np.count_nonzero(head[1:] != head[:-1], axis=0) >= len(head))
    return Mapped(states, lambda values: values.reshape(len(values), states.width)[:, moving]) if len(moving) else None
