"""Turn offline reinforcement-learning datasets into correctly segmented episodes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from d4conv.errors import AmbiguousError, D4convError, DamagedError
from d4conv.version import __version__

if TYPE_CHECKING:
    from d4conv.api import convert, load, normalized_score, qlearning_dataset
    from d4conv.conversion import Summary
    from d4conv.dataset.dataset import Dataset
    from d4conv.dataset.episodes import Episode

__all__ = [
    "AmbiguousError",
    "D4convError",
    "DamagedError",
    "Dataset",
    "Episode",
    "Summary",
    "__version__",
    "convert",
    "load",
    "normalized_score",
    "qlearning_dataset",
]
_HOMES = {"Summary": "conversion", "Dataset": "dataset.dataset", "Episode": "dataset.episodes"}


def __getattr__(name: str) -> Any:
    # On first use, so that `d4conv --help` does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'd4conv' has no attribute {name!r}")
    return getattr(import_module(f"d4conv.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
