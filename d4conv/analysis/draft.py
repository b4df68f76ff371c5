"""A commented recipe for an unknown flat file, for its owner to edit."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

import msgspec
import numpy as np

from d4conv import keys
from d4conv.analysis.advice import probable_resets
from d4conv.columns.base import Array, Column, Mask, rows_differ, shifted
from d4conv.columns.scan import scan
from d4conv.errors import D4convError
from d4conv.recipe import library
from d4conv.recipe.roles import is_metadata
from d4conv.sources.table import Table

_HEAD_ROWS = 2048
_HINTS = {
    "observation": ("state", "s", "x", "image", "pixels", "frame"),
    "action": ("a", "u", "control", "ctrl", "command", "torque"),
    "reward": ("r", "score", "payoff"),
    "terminal": ("done", "d", "dead", "fell", "failed", "success", "end", "finished"),
    "timeout": ("trunc", "limit", "cut", "cutoff", "expired"),
    "start": ("first", "start", "reset", "new"),
}


class Guess(msgspec.Struct, frozen=True):
    role: str
    column: str
    why: str


class Draft(msgspec.Struct, frozen=True):
    roles: list[Guess]
    evidence: list[str]
    probable_resets: list[int]
    toml: str


def draft(table: Table, name: str) -> Draft:
    if table.lengths is not None:
        raise D4convError(f"it is in the {table.format} format, which has its own recipe. See `d4conv recipes list`.")
    guesser = _Guesser(table)
    roles = guesser.roles()
    found = {guess.role: guess.column for guess in roles}
    flags = {role: guesser.flags[found[role]] for role in ("terminal", "timeout", "start") if role in found}
    ends = {role: shifted(flag, -1) if role == "start" else flag for role, flag in flags.items()}
    breaks, exact = guesser.breaks(found)
    evidence = [_judged(found[role], end, breaks, exact) for role, end in ends.items()]
    unflagged = np.flatnonzero(breaks & ~np.logical_or.reduce([np.zeros_like(breaks), *ends.values()]))
    if len(unflagged):
        kind = (
            "resets, shown by the stored successors, which convert cuts at"
            if exact
            else "probable resets (advice only)"
        )
        evidence.append(f"{len(unflagged):,} unflagged {kind}: after rows {unflagged[:8].tolist()}")
    goes_on: set[str] = {
        role for role, end in ends.items() if exact and end[:-1].any() and 0 < breaks[end].mean() < 0.5
    }
    lines = list(_lines(name, roles, evidence, goes_on, [key for key in guesser.columns if key not in guesser.used]))
    return Draft(roles, evidence, [] if exact else unflagged.tolist(), "\n".join(lines) + "\n")


def _judged(name: str, end: Mask, breaks: Mask, exact: bool) -> str:
    rows = np.flatnonzero(end[:-1])
    if not len(rows):
        return f"{name} marks no end before the last row"
    gaps, agreed = np.diff(rows, prepend=-1), int(breaks[rows].sum())
    seen = "the stored successor differs from the following observation" if exact else "the observation jumps"
    meaning = "it seems to end episodes" if agreed > len(rows) / 2 else "the run may go on across it"
    if len(rows) > 1 and gaps.min() == gaps.max():
        meaning = f"it comes every {gaps[0]:,} rows, like a time limit"
    spacing = f"{gaps.min():,} to {gaps.max():,} apart"
    return f"{name} marks {len(rows):,} rows, {spacing}; {seen} after {agreed:,} of them: {meaning}"


class _Guesser:
    def __init__(self, table: Table) -> None:
        self._generic = library.load(library.GENERIC).columns
        columns = {name: c for name, c in table.columns.items() if not is_metadata(name, c, self._generic)}
        lengths = [len(column) for column in columns.values()]
        self.rows = max(lengths, key=lambda length: (lengths.count(length), length), default=0)
        if self.rows < 2:
            raise D4convError("it has no columns of two rows or more, so there is nothing to guess from.")
        self.columns = {name: column for name, column in columns.items() if len(column) == self.rows}
        narrow = {name: c.load().reshape(-1) for name, c in self.columns.items() if c.width == 1 and not c.is_text}
        self.flags = {name: values != 0 for name, values in narrow.items() if np.isin(values, (0, 1)).all()}
        self.used: set[str] = set()

    def _head(self, name: str) -> Array:
        column = self.columns[name]
        return column.read(0, min(self.rows, max(8, min(_HEAD_ROWS, (1 << 22) // max(1, column.row_bytes)))))

    def _likeness(self, role: str, name: str) -> float:
        words = [name.lower(), *re.split(r"[^a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())]
        known = (*getattr(self._generic, role), *_HINTS[role])
        best = max(SequenceMatcher(None, word, other).ratio() for word in words for other in known)
        return best + (name.lower() in known) - name.count("/") / 10 if best >= 0.8 else 0

    def roles(self) -> list[Guess]:
        guesses = list(self._successor_pair())
        self.used |= {guess.column for guess in guesses}
        groups = {name.split("/")[0] for name in self.columns if "/" in name}
        numeric = [name for name, column in self.columns.items() if not column.is_text]
        sparse = [name for name, flag in self.flags.items() if flag.mean() < 0.5]
        candidates = {
            "observation": [name for name in (*groups, *self.columns) if not re.search("next|prime", name.lower())],
            "action": [*groups, *numeric],
            "reward": [name for name in numeric if self.columns[name].width == 1],
            "timeout": list(self.flags),
            "start": list(self.flags),
            "terminal": list(self.flags),
        }
        by_shape = {
            "observation": sorted(
                (name for name in numeric if name not in self.flags), key=lambda name: -self.columns[name].width
            ),
            "terminal": sparse,
            "reward": [
                name for name in candidates["reward"] if self.columns[name].dtype.kind == "f" and name not in sparse
            ],
        }
        by_shape["action"] = by_shape["observation"] + list(self.flags)
        for role, names in candidates.items():
            named = sorted(
                (name for name in names if self._likeness(role, name)),
                key=lambda name: (-self._likeness(role, name), name),
            )
            self._assign(guesses, role, named, "by its name")
        for role in ("observation", "terminal", "action", "reward"):
            self._assign(guesses, role, by_shape[role], "by its shape and values alone; check this")
        return guesses

    def _assign(self, guesses: list[Guess], role: str, names: list[str], why: str) -> None:
        free = [name for name in names if name not in self.used]
        if free and all(guess.role != role for guess in guesses):
            guesses.append(Guess(role, free[0], why + f" (or {', '.join(free[1:4])})" * (len(free) > 1)))
            self.used |= {name for name in self.columns if keys.is_under(name, free[0])} | {free[0]}

    def _successor_pair(self) -> Iterator[Guess]:
        varied = [name for name, column in self.columns.items() if name not in self.flags and not column.is_text]
        heads = {
            name: self._head(name)
            for name in sorted(varied, key=lambda name: (name.count("/"), -self.columns[name].width))[:64]
        }
        for name, now in heads.items():
            for other, later in heads.items():
                follows = later.shape == now.shape and rows_differ(later[:-1], now[1:]).mean() < 0.5
                if follows and rows_differ(later, now).mean() > 0.5:
                    # Within a group, the whole group is a dict observation.
                    tops = name.split("/")[0], other.split("/")[0]
                    name, other = (
                        tops if tops[0] != tops[1] and name[len(tops[0]) :] == other[len(tops[1]) :] else (name, other)
                    )
                    self.used |= {key for key in self.columns if keys.is_under(key, name) or keys.is_under(key, other)}
                    yield Guess("observation", name, f"{other} holds its next row")
                    yield Guess("next_observation", other, f"it equals the next row of {name}")
                    return

    def breaks(self, found: dict[str, str]) -> tuple[Mask, bool]:
        """The rows after which the run breaks, and whether that is exact or a guess."""
        parts: dict[str, dict[str, Column]] = {
            role: {name[len(top) :]: column for name, column in self.columns.items() if keys.is_under(name, top)}
            for role, top in found.items()
        }
        breaks = np.zeros(self.rows, bool)
        if "next_observation" in parts:
            for path in parts["observation"].keys() & parts["next_observation"].keys():
                for block in scan({"now": parts["observation"][path], "later": parts["next_observation"][path]}):
                    breaks[block.start : block.stop] |= rows_differ(block["later"], block.extended("now")[1:])
            breaks[-1] = False
            return breaks, True
        columns = {
            role + path: column
            for role in (keys.OBSERVATION, keys.ACTION)
            for path, column in parts.get(role, {}).items()
        }
        breaks[probable_resets(columns, breaks)] = True
        return breaks, False


def _comment(text: str) -> str:
    """Names from the file must not be able to end the comment."""
    return f"# {text.encode('unicode_escape').decode() if not text.isprintable() else text}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _lines(name: str, roles: list[Guess], evidence: list[str], goes_on: set[str], others: list[str]) -> Iterator[str]:
    found = {guess.role: guess for guess in roles}
    yield _comment(f"A draft recipe for {name}. Check each guess, then: d4conv convert FILE --recipe THIS.toml")
    yield f"summary = {_quoted(f'Drafted from {name}.')}"
    yield "\n[columns]"
    for role in ("observation", "next_observation", "action", "reward", "terminal", "timeout", "start"):
        guess = found.get(role)
        yield f"{role} = [{_quoted(guess.column) if guess else ''}]  {_comment(guess.why if guess else 'none found')}"
    yield "done = []"
    yield f"required = {json.dumps([role for role in ('reward', 'terminal') if role in found])}"
    yield _comment(f"Kept as they are: {', '.join(others[:30]) or 'no other columns'}")
    yield "\n[flags]"
    yield from map(_comment, evidence)
    yield "# terminal: termination, truncation, goal (do not bootstrap, but go on), last_row, switch or ignore"
    yield f'terminal = "{"goal" if "terminal" in goes_on else "termination"}"'
    yield "# timeout: truncation, unreliable, switch or ignore"
    yield 'timeout = "truncation"'
    yield "\n[choices]"
    yield "# If terminals also mark a time limit, give its length:"
    yield "# time_limit = 1000"
