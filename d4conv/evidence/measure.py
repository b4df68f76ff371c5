"""Evaluating rules on a source, several in one pass, reading only the features that they name."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from d4conv.columns.base import Array, Column, Mask, any_in_row, rows_differ
from d4conv.columns.scan import Block, scan
from d4conv.columns.views import Features
from d4conv.evidence import dynamics
from d4conv.evidence.rules import (
    Equals,
    Every,
    FollowsVelocity,
    Inside,
    OrdinaryStep,
    Rule,
    Seam,
    SmallStep,
    Unchanged,
    UnitLength,
    operands,
)

Values = Callable[[str], Array]
"""An operand's values on a block's rows and the row after, as [rows + 1, features]."""


class Place(NamedTuple):
    """Where an operand lies."""

    key: str
    low: int
    high: int


class MisjudgedError(Exception):
    """A rule that was measured on one feature gives another answer on all of them."""


class Evidence:
    """Where each rule holds in the first `rows` rows of `columns`. `find` gives the key for a name.

    With `hurried`, an identity between wide columns that are stored by feature is measured on the first feature
    alone. Whoever then reads those columns in full must call `verify` on each block, so nothing is inflated twice.
    """

    def __init__(
        self, columns: Mapping[str, Column], find: Callable[[str], str | None], rows: int, hurried: bool = False
    ) -> None:
        self._columns, self._find, self._rows, self._hurried = columns, find, rows, hurried
        self._held: dict[Rule, Mask | None] = {}
        self._assumed: dict[Equals, Mask] = {}
        self._models: dict[Rule, dynamics.Dynamics | None] = {}
        self._mismatches: dict[Rule, list[tuple[Array, Array]]] = {}

    def place(self, operand: str) -> Place | None:
        name, _, part = operand.partition("[")
        key = self._find(name.strip())
        if key is None:
            return None
        width = self._columns[key].width
        low, high = part.rstrip("]").split(":") if part else ("", "")
        place = Place(key, int(low.strip() or 0), int(high.strip() or width))
        return place if place.low < place.high <= width else None

    def column(self, operand: str) -> Column | None:
        place = self.place(operand)
        return place and Features(self._columns[place.key], slice(place.low, place.high))

    def holds(self, rule: Rule) -> Mask | None:
        """None if the source lacks what the rule needs."""
        self.prepare([rule])
        return self._held[_bare(rule)]

    def mismatches(self, rule: Equals) -> tuple[Array, Array]:
        """The values of `of` and of `to` on the rows where a same-row identity, which mostly holds, fails."""
        left, right = zip(*self._mismatches.pop(_bare(rule)), strict=True)
        return np.concatenate(left), np.concatenate(right)

    def prepare(self, rules: Iterable[Rule]) -> None:
        """Measure, in one pass, those of `rules` that are not known yet."""
        pending: dict[Rule, Rule] = {}
        for rule in dict.fromkeys(map(_bare, rules)):
            if rule in self._held:
                continue
            self._held[rule] = self._from_position(rule)
            if operands(rule) and self._applies(rule):
                pending[rule] = self._narrowed(rule) or rule
        if not pending:
            return
        places = self._places(pending.values())
        spans = {
            key: range(
                min(p.low for p in places.values() if p.key == key),
                max(p.high for p in places.values() if p.key == key),
            )
            for key in {place.key for place in places.values()}
        }
        results = {
            rule: np.empty(self._rows, np.float32 if isinstance(rule, OrdinaryStep) else bool) for rule in pending
        }
        wanted = {key: Features(self._columns[key], slice(span.start, span.stop)) for key, span in spans.items()}
        for block in scan(wanted, self._rows):
            values = _values(block, places, {key: span.start for key, span in spans.items()})
            for rule, measured in pending.items():
                results[rule][block.start : block.stop] = self._measure(measured, values)
        for rule, result in results.items():
            if isinstance(rule, OrdinaryStep):
                result = result <= np.maximum(rule.limit, 1.5 * dynamics.largest_nearby(result, 4))
            self._held[rule] = result
            if isinstance(rule, Equals) and pending[rule] is not rule:
                self._assumed[rule] = result

    def keys_to_verify(self) -> set[str]:
        return {place.key for place in self._places(self._assumed).values()}

    def verify(self, block: Block) -> None:
        """Raise `MisjudgedError` unless the whole columns in `block` bear out what was assumed in a hurry."""
        values = _values(block, self._places(self._assumed), {})
        steps = min(block.stop, self._rows - 1) - block.start
        for rule, assumed in self._assumed.items():
            if (self._measure(rule, values)[:steps] != assumed[block.start : block.start + steps]).any():
                raise MisjudgedError

    def forget(self) -> None:
        """Give back the memory of all that `verify` does not need."""
        self._held.clear()
        self._mismatches.clear()

    def _places(self, rules: Iterable[Rule]) -> dict[str, Place]:
        return {name: place for rule in rules for name in operands(rule) if (place := self.place(name))}

    def _from_position(self, rule: Rule) -> Mask | None:
        held = np.zeros(self._rows, bool)
        if isinstance(rule, Every):
            held[rule.rows - 1 :: rule.rows] = True
        elif isinstance(rule, Seam) and rule.row < self._rows and (not rule.sizes or self._rows in rule.sizes):
            held[rule.row - 1] = True
        else:
            return None
        return held

    def _applies(self, rule: Rule) -> bool:
        columns = [column for name in operands(rule) if (column := self.column(name)) is not None]
        if len(columns) < len(operands(rule)):
            return False
        widths = [column.width for column in columns]
        match rule:
            case Equals() | FollowsVelocity():
                return sum(widths[:-1]) == widths[-1]
            case Inside():
                return {np.size(rule.low), np.size(rule.high)} <= {1, widths[0]}
            case OrdinaryStep():
                self._models[rule] = dynamics.fit(*columns)
                return self._models[rule] is not None
        return True

    def _narrowed(self, rule: Rule) -> Equals | None:
        if not (self._hurried and isinstance(rule, Equals) and rule.next_row):
            return None
        left, right = self.place(rule.of[0]), self.place(rule.to)
        if not (
            left and right and self._columns[left.key].splits_features and self._columns[right.key].splits_features
        ):
            return None
        first, second = (f"{place.key}[{place.low}:{place.low + 1}]" for place in (left, right))
        return replace(rule, of=(first,), to=second)

    def _measure(self, rule: Rule, values: Values) -> Array:
        with np.errstate(all="ignore"):
            if isinstance(rule, OrdinaryStep) and (model := self._models[rule]):
                states = values(rule.of)
                return model.surprise(states[:-1], values("action")[:-1], states[1:])
            broken = _broken(rule, values)
        if isinstance(rule, Equals) and not rule.next_row:
            left = np.hstack([values(name)[:-1][broken] for name in rule.of])
            self._mismatches.setdefault(rule, []).append((left, values(rule.to)[:-1][broken]))
        return ~broken


def _bare(rule: Rule) -> Rule:
    """`rule` without the fields that leave its measurement alone."""
    return replace(rule, says="", fallback=False, partial=False, on="most", ids=())


def _values(block: Block, places: Mapping[str, Place], offsets: Mapping[str, int]) -> Values:
    def values(operand: str) -> Array:
        key, low, high = places[operand]
        offset = offsets.get(key, 0)
        return block.extended(key).reshape(len(block) + 1, -1)[:, low - offset : high - offset]

    return values


def _broken(rule: Rule, values: Values) -> Mask:
    match rule:
        case Equals():
            target = values(rule.to)[1:] if rule.next_row else values(rule.to)[:-1]
            broken, first = np.zeros(len(target), bool), 0
            for name in rule.of:
                part = values(name)[:-1]
                broken |= rows_differ(*_comparable(part, target[:, first : first + part.shape[1]], rule.any_precision))
                first += part.shape[1]
            return broken
        case Unchanged():
            return rows_differ(values(rule.of)[:-1], values(rule.of)[1:])
        case SmallStep():
            return _exceeds(values(rule.of), 0, rule.bound)
        case FollowsVelocity():
            speeds = _floats(values(rule.velocity))
            speeds = speeds[1:] if rule.using == "later" else (speeds[1:] + speeds[:-1]) / 2
            return _exceeds(values(rule.of), rule.dt * speeds, rule.tolerance)
        case Inside():
            found = _floats(values(rule.of))[:-1]
            return any_in_row(
                ~((found >= np.array(rule.low, found.dtype)) & (found <= np.array(rule.high, found.dtype)))
            )
        case UnitLength():
            return np.asarray(~(np.abs(np.linalg.norm(_floats(values(rule.of))[:-1], axis=1) - 1) < 2e-3))
    raise TypeError(rule)


def _floats(values: Array) -> Array:
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)


def _exceeds(positions: Array, expected: Any, bound: float) -> Mask:
    """Steps that miss `expected` by more than `bound`, beyond what half precision rounds away."""
    exact = _floats(positions)
    slack = np.abs(exact[1:]) * np.finfo(np.float16).eps if positions.dtype == np.float16 else 0
    return any_in_row(np.abs(exact[1:] - exact[:-1] - expected) > bound + slack)


def _comparable(left: Array, right: Array, any_precision: bool) -> tuple[Array, Array]:
    if left.dtype == right.dtype or not left.dtype.kind == right.dtype.kind == "f":
        return left, right
    coarser = np.dtype(f"f{max(min(left.itemsize, right.itemsize), 2 if any_precision else 4)}")
    return left.astype(coarser, copy=False), right.astype(coarser, copy=False)


def mostly(held: Mask, among: Mask) -> bool:
    """It holds on three quarters of the rows `among`; in a tiny file, on all but two and at least half."""
    total, failures = np.count_nonzero(among), np.count_nonzero(among & ~held)
    return bool(total and failures <= max(min(2, total / 2), total / 4))


def reliably(held: Mask, among: Mask) -> bool:
    """It mostly holds, and fails on lone rows, as at resets. A rule that does not fit a file fails in runs."""
    failed = among & ~held
    in_runs = np.count_nonzero(failed[1:] & failed[:-1])
    return mostly(held, among) and bool(in_runs <= max(2, np.count_nonzero(failed) / 2))
