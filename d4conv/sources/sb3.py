"""Stable-Baselines3 replay buffers, as `save_replay_buffer` pickles them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from d4conv.columns.base import Array, ArrayColumn, Column
from d4conv.columns.views import Mapped
from d4conv.errors import D4convError, parsing
from d4conv.sources import pickles
from d4conv.sources.rings import unroll
from d4conv.sources.table import Table, admit


def read(path: Path, external: bool) -> Table:
    with path.open("rb") as stream:
        buffer = pickles.load(stream, "the buffer")
    if not isinstance(buffer, pickles.Record) or not buffer.kind.endswith("ReplayBuffer"):
        raise D4convError("it is a pickle, but no Stable-Baselines3 replay buffer. Save its arrays with numpy.savez.")
    with parsing("the replay buffer"):
        return _table(buffer.state)


def _table(state: dict[str, Any]) -> Table:
    capacity, streams = state["rewards"].shape
    position, full = int(state["pos"]), bool(state["full"])
    if not 0 <= position < capacity:
        raise ValueError(f"its position {position} lies outside its {capacity} rows")
    first, steps = (position, capacity) if full else (0, position)

    spaces = {"observations": state["observation_space"], "actions": state["action_space"]}
    spaces["next_observations"] = spaces["observations"]
    stored: dict[str, Column] = {}
    metadata: dict[str, Column] = {}
    for name, value in state.items():
        if isinstance(value, dict) and name in spaces:
            for key, part in value.items():
                stored[f"{name}/{key}"] = _flat(part, (capacity, streams), spaces[name].state["spaces"][key])
        elif isinstance(value, np.ndarray):
            stored[name] = _flat(value, (capacity, streams), spaces.get(name))
        elif isinstance(value, int | float | np.generic):
            metadata[name] = ArrayColumn(np.array(value))
    if not state.get("handle_timeout_termination"):
        stored.pop("timeouts", None)  # All zero: such a buffer cannot tell a time limit from a termination.

    successors = {}
    if state.get("optimize_memory_usage"):
        # The slot after a step holds its successor, so the newest successor has overwritten the oldest step.
        first, steps = (position + 1, capacity - 1) if full else (first, steps)
        successors = unroll({"following_observations": stored["observations"]}, streams, capacity, first + 1, steps)
    columns = unroll(stored, streams, capacity, first, steps) | successors
    columns |= _unscaled(columns["actions"], spaces["actions"])
    environment = {
        f"{side}_space": space
        for side in ("observation", "action")
        if (space := _described(state[f"{side}_space"])) is not None
    }
    lengths = np.full(streams, steps)
    return Table("sb3", admit(columns), admit(metadata), lengths, parallel=True, wrapped=full, environment=environment)


def _flat(values: Array, lead: tuple[int, int], space: pickles.Record | None) -> Column:
    """[capacity, streams, ...] as rows, each in the shape of its space: the buffer flattens actions."""
    if values.shape[:2] != lead:
        raise ValueError(f"an array has shape {values.shape}, in a buffer of {lead}")
    shape = values.shape[2:] if space is None else space.state.get("_shape", values.shape[2:])
    return ArrayColumn(values.reshape(math.prod(lead), *shape))


def _unscaled(actions: Column, space: pickles.Record) -> dict[str, Column]:
    """Continuous actions are stored in [-1, 1]; the environment saw them in its own range."""
    if space.kind != "Box":
        return {}
    low, high = space.state["low"], space.state["high"]
    if not np.isfinite([low, high]).all() or ((low == -1) & (high == 1)).all():
        return {}
    seen = Mapped(actions, lambda scaled: (low + 0.5 * (scaled + 1.0) * (high - low)).astype(scaled.dtype))
    return {"actions": seen, "scaled_actions": actions}


def _described(space: pickles.Record) -> dict[str, Any] | None:
    """The space as Minari describes one."""
    state = space.state
    if space.kind == "Box":
        bounds = {side: state[side].tolist() for side in ("low", "high")}
        return {"type": "Box", "dtype": state["dtype"].name, "shape": list(state["low"].shape), **bounds}
    if space.kind == "Discrete":
        return {"type": "Discrete", "dtype": "int64", "start": int(state.get("start", 0)), "n": int(state["n"])}
    if space.kind == "Dict":
        parts = {key: _described(part) for key, part in state["spaces"].items()}
        return {"type": "Dict", "subspaces": parts} if all(parts.values()) else None
    return None
