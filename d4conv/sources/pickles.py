"""Reading a pickle without running code from it.

Nothing that a pickle names is ever imported or called. An allowed name gives an inert record of the arguments and
state that the pickle passes to it, and arrays are then built from those records by the code below. Not even NumPy's
own unpickling runs, since it trusts a pickle's dtype flags and sizes.
"""

import math
import pickle
import pickletools
import re
from itertools import islice
from typing import IO, Any, ClassVar

import numpy as np

from d4conv import limits
from d4conv.columns.base import Array
from d4conv.errors import D4convError, parsing

_OPCODES_CHECKED = 20_000
_ALLOWED = re.compile(
    r"""numpy\.(dtype|ndarray)
    | numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)
    | numpy\.random\.(_pickle\.__(generator|bit_generator|randomstate)_ctor|_pcg64\.PCG64|_mt19937\.MT19937
        |bit_generator\.(SeedSequence|__pyx_unpickle_SeedSequence))
    | stable_baselines3\.common\.buffers\.(ReplayBuffer|DictReplayBuffer|NStepReplayBuffer)
    | gym(nasium)?\.spaces\.(box\.Box|discrete\.Discrete|dict\.Dict|multi_discrete\.MultiDiscrete
        |multi_binary\.MultiBinary)
    | torch\.device
    | collections\.OrderedDict""",
    re.VERBOSE,
)


class Record:
    """What a pickle would have passed to the class or function called `kind`."""

    kind: ClassVar[str]
    arguments: tuple[Any, ...]
    items: dict[Any, Any]
    state: Any

    def __new__(cls, *arguments: Any) -> "Record":
        record = super().__new__(cls)
        record.arguments, record.items, record.state = arguments, {}, None
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value


class _Reader(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], what: str) -> None:
        super().__init__(stream)
        self._what = what

    def find_class(self, module: str, name: str) -> Any:
        if not _ALLOWED.fullmatch(f"{module}.{name}"):
            raise D4convError(
                f"the pickle of {self._what} asks for {module}.{name}, which is not on the allow-list; d4conv runs no "
                "code from a file. If you trust it, load it yourself and save its arrays with numpy.savez."
            )
        return type(name, (Record,), {"kind": name})


def load(stream: IO[bytes], what: str) -> Any:
    """The pickled value, made of built-in values, arrays and records."""
    with parsing(f"the pickle of {what}"):
        _require_plausible_sizes(stream)
        return _Builder().build(_Reader(stream, what).load(), 0)


def _require_plausible_sizes(stream: IO[bytes]) -> None:
    """The unpickler allocates whatever a pickle declares. A replay buffer has far fewer opcodes than are looked at."""
    start = stream.tell()
    try:
        for opcode, argument, position in islice(pickletools.genops(stream), _OPCODES_CHECKED):
            if opcode.name.endswith("PUT") and argument > (position or 0):  # type: ignore[operator]
                raise ValueError(f"it numbers an object {argument}")
    except MemoryError as error:
        raise ValueError("it declares an array larger than this machine's memory") from error
    stream.seek(start)


class _Builder:
    def __init__(self) -> None:
        self._built: dict[int, Any] = {}

    def build(self, value: Any, depth: int) -> Any:
        if not isinstance(value, Record | dict | list | tuple):
            return value
        limits.require(depth, limits.NESTING, "levels of nesting")
        if id(value) not in self._built:  # Once for each object, however often the pickle refers to it.
            self._built[id(value)] = (value, self._build(value, depth + 1))
        return self._built[id(value)][1]

    def _build(self, value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            return {key: self.build(item, depth) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.build(item, depth) for item in value]
        match value.kind:
            case "OrderedDict":
                return self.build(value.items, depth)
            case "dtype":
                return _dtype(value)
            case "scalar":
                return _array(value.arguments[1], _dtype(value.arguments[0]), (), "C")[()]
            case "_frombuffer":
                data, dtype, shape, order, *axes = value.arguments
                values = _array(data, _dtype(dtype), shape, "C" if axes else order)
                return values.transpose(*axes) if axes else values
            case "_reconstruct":
                shape, dtype, fortran, data = value.state[-4:]
                if isinstance(data, list):
                    return np.fromiter((self.build(item, depth) for item in data), object, len(data)).reshape(shape)
                return _array(data, _dtype(dtype), shape, "F" if fortran else "C")
        value.state = self.build(value.state, depth)
        return value


def _dtype(record: Record) -> np.dtype[Any]:
    code = record.arguments[0]
    if not re.fullmatch(r"[biufcSUO]\d+", code):
        raise D4convError(f"its pickle holds an array of dtype {code}. Save numbers, booleans or strings.")
    return np.dtype(object) if code[0] == "O" else np.dtype(code).newbyteorder(record.state[1])


def _array(data: Any, dtype: np.dtype[Any], shape: tuple[int, ...], order: Any) -> Array:
    if not dtype.itemsize:
        return np.zeros((), dtype)
    return np.frombuffer(data, dtype, math.prod(shape)).reshape(shape, order=order)
