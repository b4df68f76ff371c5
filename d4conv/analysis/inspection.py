"""An overview of a source: its recipe, columns, row accounting and episodes."""

from typing import Literal

import msgspec
import numpy as np

from d4conv.columns.base import Array
from d4conv.errors import D4convError
from d4conv.segment import account
from d4conv.segment.plan import Aside, End, Event, Verdict
from d4conv.segment.scores import episode_scores
from d4conv.segment.segmented import Segmented

BINS = 24
_SCORES_AT_GOALS = "Returns count every step at the goal. D4RL scores stop at the first."
SortKey = Literal["episode", "length", "return", "end"]


class ColumnInfo(msgspec.Struct, frozen=True):
    key: str
    source: str | None
    dtype: str
    shape: list[int]
    after_step: bool


class Spread(msgspec.Struct, frozen=True):
    """Of the finite values. The histogram's bins are equal, and reach from `min` to `max`."""

    min: float
    median: float
    mean: float
    max: float
    histogram: list[int]


class RawCut(msgspec.Struct, frozen=True):
    """What cutting at `terminals | timeouts` gives."""

    segments: int
    single_row_segments: int
    false_cuts: int
    missed_resets: int


class EpisodeInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    episode: int
    first_row: int
    transitions: int
    total: float | None = msgspec.field(name="return")
    end: str
    stream: int | None = None
    start_lost: bool = False
    """A ring buffer has overwritten whatever came before its first row."""


class Inspection(msgspec.Struct, frozen=True):
    source: str
    format: str
    dataset_id: str | None
    recipe: str
    matched_by: str
    rows: int
    episodes: int
    transitions: int
    set_aside: dict[str, int]
    ends: dict[str, int]
    lengths: Spread | None
    returns: Spread | None
    normalized_scores: Spread | None
    raw_flags: RawCut
    columns: list[ColumnInfo]
    metadata: list[str]
    evidence: list[Verdict]
    actions: list[str]
    notes: list[str]
    questions: list[str]


def spread(values: Array | None) -> Spread | None:
    if values is None or not len(values := values[np.abs(values) < 1e300].astype(np.float64)):
        return None
    low, high = float(values.min()), float(values.max())
    # Whole numbers get bins of a whole width, or some bins would span more of them than others.
    width = np.ceil((high - low + 1) / BINS) if (values == np.rint(values)).all() else ((high - low) or 1) / BINS
    bins = np.minimum((values - low) / width, BINS - 1).astype(np.int64)
    return Spread(low, float(np.median(values)), float(values.mean()), high, np.bincount(bins).tolist())


def raw_cut(data: Segmented) -> RawCut:
    frame, plan = data.frame, data.plan
    flags = (frame.terminals if frame.timeouts is None else frame.terminals | frame.timeouts)[:-1]
    ends = (plan.end != 0)[:-1] & (plan.end != int(End.SPLIT))[:-1]
    lengths = np.diff(np.flatnonzero(flags), prepend=-1, append=frame.rows - 1)
    missed = ends & ~flags & (plan.aside[:-1] != int(Aside.STALE_OBSERVATION))
    return RawCut(len(lengths), *(int(np.count_nonzero(mask)) for mask in (lengths == 1, flags & ~ends, missed)))


def inspect(data: Segmented) -> Inspection:
    plan, lineage, frame, returns = data.plan, data.lineage, data.frame, data.known_returns
    ends = np.bincount(plan.episodes.end, minlength=len(End))
    scores = episode_scores(data)
    columns = [
        ColumnInfo(
            key,
            frame.origins.get(key),
            "text" if column.is_text else data.dtype(key).name,
            list(column.shape[1:]),
            frame.origins.get(key) in lineage.facts.after_step,
        )
        for key, column in data.kept.items()
    ]
    return Inspection(
        lineage.source,
        lineage.format,
        lineage.dataset_id,
        lineage.recipe,
        lineage.matched_by,
        plan.rows,
        len(plan.episodes.first),
        plan.transitions,
        plan.set_aside(),
        {end.name.lower(): int(ends[end]) for end in End if ends[end]},
        spread(plan.episodes.length),
        spread(returns),
        spread(scores),
        raw_cut(data),
        columns,
        list(data.metadata),
        plan.verdicts,
        [deed.sentence for deed in account.deeds(plan)],
        account.caveats(data)
        + [_SCORES_AT_GOALS] * (scores is not None and len(plan.rows_of(Event.GOAL_TERMINAL)) > 0),
        [question.message for question in plan.questions],
    )


def episode_list(
    data: Segmented, sort: SortKey = "episode", descending: bool = False, limit: int | None = None
) -> list[EpisodeInfo]:
    episodes, returns = data.plan.episodes, data.known_returns
    by = {"episode": episodes.first, "length": episodes.length, "return": returns, "end": episodes.end}[sort]
    if by is None:
        raise D4convError("it has no rewards, so its episodes cannot be sorted by return.")
    order = np.argsort(-by.astype(np.float64) if descending else by, kind="stable")[:limit]
    names = np.array([end.name.lower() for end in End], object)
    totals = np.full(len(order), None) if returns is None else returns[order]
    frame, first = data.frame, episodes.first[order]
    streams = frame.stops.searchsorted(first) if frame.parallel else np.full(len(order), None)
    start_lost = np.isin(first, frame.lost_starts())
    parts = (order, first, episodes.length[order], totals, names[episodes.end[order]], streams, start_lost)
    return list(map(EpisodeInfo, *(part.tolist() for part in parts)))
