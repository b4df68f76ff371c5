"""The checks that need one pass over a source's values."""

from collections import defaultdict

import numpy as np

from d4conv import keys
from d4conv.analysis import fingerprints
from d4conv.analysis.findings import Finding, Severity, at_rows
from d4conv.columns.base import Array, Rows, any_in_row, rows_differ, shifted
from d4conv.segment.account import counted
from d4conv.segment.batches import Batch, batches
from d4conv.segment.segmented import Segmented

_FROZEN_STEPS = 10
_SHORTEST_DUPLICATE = 2


class ValueChecks:
    def __init__(self, data: Segmented) -> None:
        self._data, self._states = data, [key for key in data.kept if keys.is_under(key, keys.OBSERVATION)]
        self._actions = [key for key in data.kept if keys.is_under(key, keys.ACTION)]
        self._bounds = _action_bounds(data)
        self._non_finite: dict[str, list[Rows]] = defaultdict(list)
        self._still, self._out_of_range = np.zeros(data.plan.rows, bool), np.zeros(data.plan.rows, bool)
        self._prints = np.zeros(len(data.plan.episodes.first), np.uint64)
        self._near: Array = np.zeros(1)
        self._far: Array = np.zeros(1)

    def run(self) -> list[Finding]:
        with np.errstate(all="ignore"):
            for batch in batches(self._data):
                if len(batch):
                    self._add(batch)
        return [*self._not_finite(), *self._frozen(), *self._shuffled(), *self._duplicates(), *self._beyond_range()]

    def _add(self, batch: Batch) -> None:
        rows, values = batch.source_rows, {key: batch[key] for key in self._data.kept}
        for key, found in values.items():
            if found.dtype.kind in "fc" and (bad := any_in_row(~np.isfinite(found))).any():
                self._non_finite[key].append(rows[bad])
        moved = [rows_differ(values[key], values[f"next/{key}"]) for key in self._states]
        self._still[rows] = ~np.logical_or.reduce(moved) & batch[keys.KNOWN][:, 0]
        if self._bounds is not None:
            actions = values[keys.ACTION]
            self._out_of_range[rows] = any_in_row(
                (actions < self._bounds[0] - 1e-6) | (actions > self._bounds[1] + 1e-6)
            )

        steps = (rows - self._data.plan.episodes.first[batch.episode]).astype(np.uint64)
        prints = fingerprints.mix(fingerprints.of_rows(values[key] for key in (*self._states, *self._actions)) + steps)
        np.add.at(self._prints, batch.episode, prints)

        # How far apart neighbouring rows are, against rows half a block apart.
        states = values[self._states[0]].reshape(len(batch), -1)[:, :64].real.astype(np.float32)
        self._near = self._near + np.abs(states - np.roll(states, 1, axis=0)).sum(axis=0)
        self._far = self._far + np.abs(states - np.roll(states, len(states) // 2 + 1, axis=0)).sum(axis=0)

    def _not_finite(self) -> list[Finding]:
        found = []
        for key, parts in self._non_finite.items():
            rows, severity = np.concatenate(parts), _severity(bool(keys.role_of(key)))
            message = f"{key} is NaN or infinite on {counted(len(rows), 'row{s}')}"
            found += at_rows(
                "non_finite",
                severity,
                rows,
                message,
                "Mend the source, or pick other episodes with --set episodes=A:B.",
            )
        return found

    def _frozen(self) -> list[Finding]:
        still, frame = self._still, self._data.frame
        edges = np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2)
        frozen = edges[edges[:, 1] - edges[:, 0] >= _FROZEN_STEPS, 0]
        lone = np.flatnonzero(still & ~shifted(still, 1) & ~shifted(still, -1)) + 1
        # In a grid or in pixels, standing still for a step is ordinary. In a continuous state it is rare.
        continuous = frame.columns[self._states[0]].dtype.kind == "f" and len(lone) < 0.05 * len(still)
        message = f"the observation stays the same for {_FROZEN_STEPS} steps or more, {counted(len(frozen), 'time{s}')}"
        found = at_rows("frozen_observations", "warning", frozen, message, "Check that the sensor was running there.")
        message = f"{counted(len(lone), 'observation{s}')} may be stale: each is an exact copy of the one before"
        remedy = "If the recorder failed to refresh them after a flag, set repairs.stale_after_flag in a recipe."
        return found + at_rows("stale_repeats", "warning", lone, message, remedy) * bool(continuous)

    def _shuffled(self) -> list[Finding]:
        plan, frame = self._data.plan, self._data.frame
        if frame.has_successors:
            unflagged = ~frame.flagged()
            looks_so: object = np.count_nonzero(plan.end[unflagged]) > 0.5 * np.count_nonzero(unflagged) >= 5
            harm = "each stored transition is right, but they form no episodes"
        else:
            varied = self._far > 0
            looks_so = plan.transitions >= 50 and varied.any() and (self._near > 0.8 * self._far)[varied].all()
            harm = "if so, each row's successor is wrong"
        message = f"neighbouring rows look unrelated, as if shuffled: {harm}"
        return [
            Finding(
                "shuffled_rows",
                "warning",
                plan.rows,
                [0],
                message,
                "Use the rows in the order in which they were recorded.",
            )
        ] * bool(looks_so)

    def _duplicates(self) -> list[Finding]:
        episodes = self._data.plan.episodes
        repeated = episodes.length >= _SHORTEST_DUPLICATE
        repeated[np.unique(self._prints, return_index=True)[1]] = False
        message = (
            f"{counted(int(repeated.sum()), 'episode{s}')} with the same observations and actions as an earlier one"
        )
        remedy = (
            "Keep copies on one side of any train/test split. Adroit's cloned sets repeat demonstrations on purpose."
        )
        return at_rows("duplicate_episodes", "warning", episodes.first[repeated], message, remedy)

    def _beyond_range(self) -> list[Finding]:
        rows = np.flatnonzero(self._out_of_range)
        message = f"{counted(len(rows), 'action{s}')} outside the environment's range"
        return at_rows(
            "action_out_of_range",
            "warning",
            rows,
            message,
            "Clip them as the environment did, with --set clip_actions=1.",
        )


def _severity(learnt_from: bool) -> Severity:
    return "error" if learnt_from else "warning"


def _action_bounds(data: Segmented) -> tuple[Array, Array] | None:
    column, space = data.kept.get(keys.ACTION), data.frame.environment.get("action_space", {})
    if column is None or column.dtype.kind != "f":
        return None
    if space.get("type") == "Box" and np.shape(space["low"]) == np.shape(space["high"]) == column.shape[1:]:
        return np.array(space["low"]), np.array(space["high"])
    bounds = data.lineage.facts.action_range
    return None if bounds is None else (np.array(bounds[0], np.float32), np.array(bounds[1], np.float32))
