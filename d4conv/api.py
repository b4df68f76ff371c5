"""The functions that `import d4conv` offers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import numpy.typing as npt

from d4conv import catalog
from d4conv.columns.base import Array
from d4conv.errors import D4convError, about, suggest
from d4conv.locate import Source, stem_of
from d4conv.outputs.manifest import FormatName
from d4conv.pipeline import Reading
from d4conv.segment.scores import scale_of

if TYPE_CHECKING:
    from d4conv.conversion import Summary
    from d4conv.dataset.dataset import Dataset


def load(source: Source, *, recipe: str | Path | None = None, **options: Any) -> "Dataset":
    """Open a path, a D4RL id, a local Minari id or a demo as episodes.

    `options` are the keys of the command line's `--set`, such as `split=200` or `drop=["infos"]`. A d4conv output
    without options is opened lazily and read-only; anything else is read into memory.

    Raises `D4convError` for bad input, and its subclass `AmbiguousError` where an option has to pick a reading.
    """
    from d4conv.dataset.dataset import Dataset
    from d4conv.dataset.store import open_store

    return Dataset(open_store(source, recipe, options))


def convert(
    source: Source,
    out: Source | None = None,
    *,
    to: FormatName = "tensordict",
    recipe: str | Path | None = None,
    overwrite: bool = False,
    padded: bool = False,
    strings: Literal["codes", "native"] = "codes",
    **options: Any,
) -> "Summary":
    """Write `source` to `out`, whole or not at all. Each argument is as on the command line, or as in `load`."""
    from d4conv import conversion

    target = conversion.default_out(stem_of(source), to) if out is None else Path(out).expanduser()
    return conversion.run(conversion.Job(source, target, to, recipe, options, padded, strings, overwrite))


def qlearning_dataset(
    source: Source, terminate_on_end: bool = False, max_episode_steps: int | None = None
) -> dict[str, Array]:
    """What D4RL's `qlearning_dataset` returns for `source`, bit for bit, faults included. It needs no simulator.

    `max_episode_steps` matters only for a file without `timeouts`. Its default is the catalog's, else no limit.
    """
    from d4conv.analysis import qlearning

    with about(source):
        frame, entry = Reading(source).as_recorded()
        limit = entry.max_episode_steps if entry and max_episode_steps is None else max_episode_steps
        return qlearning.dataset(frame, terminate_on_end, limit)


def normalized_score(dataset_id: str, returns: npt.ArrayLike) -> Array:
    """`returns` on D4RL's published scale for `dataset_id`: 0 is a random policy and 100 an expert."""
    entry = catalog.entries().get(dataset_id)
    if entry is None:
        raise D4convError(f"{dataset_id} is no D4RL id.{suggest(dataset_id, catalog.entries())}")
    if (scale := scale_of(entry, {})) is None:
        raise D4convError(f"D4RL has no reference scores for {dataset_id}.")
    return scale.score(np.asarray(returns, np.float64))
