"""The output formats by name. Only the one that is used is imported."""

from importlib import import_module

from d4conv.errors import D4convError, suggest
from d4conv.outputs.writer import Output

_CLASSES = {"tensordict": "TensorDictOutput", "memmap": "MemmapOutput", "minari": "MinariOutput", "d4rl": "D4rlOutput"}


def output_class(name: str) -> type[Output]:
    if name not in _CLASSES:
        raise D4convError(f"{name} is no output format; they are {', '.join(_CLASSES)}.{suggest(name, _CLASSES)}")
    found: type[Output] = getattr(import_module(f"d4conv.outputs.{name}"), _CLASSES[name])
    return found
