"""From a table and a recipe's roles to a frame: shapes checked, flags read, names made safe."""

import re

import numpy as np
from msgspec.structs import replace

from d4conv import keys, limits
from d4conv.columns.base import Column, Mask, rows_differ, shifted
from d4conv.columns.text import recoded
from d4conv.columns.views import reshaped
from d4conv.errors import D4convError
from d4conv.recipe import streams
from d4conv.recipe.choices import Choices
from d4conv.recipe.frame import Frame
from d4conv.recipe.names import portable
from d4conv.recipe.roles import Cast, cast_roles, is_metadata, require_roles
from d4conv.recipe.schema import Roles
from d4conv.sources.table import Table

_INFOS = re.compile(r"^((?:present/)?(?:next/)?)infos(?=/|$)", re.IGNORECASE)
_RESERVED = (*keys.ROLES, *keys.DERIVED, *keys.ROOT_FLAGS, "_d4conv")


def bind(table: Table, roles: Roles, choices: Choices, in_order: bool = True) -> Frame:
    """Without `in_order`, rows that mix several environments stay as they lie in the file."""
    if choices.rewards == "none":
        roles = replace(roles, reward=(), required=tuple(role for role in roles.required if role != "reward"))
    cast = cast_roles(table, roles)
    require_roles(table, roles, cast)
    table = streams.unfold(table, cast, choices.time_axis)
    per_row = _per_row(table, roles, cast, choices.drop)
    terminals, timeouts, spent = _flags(table, cast)
    last = terminals if timeouts is None else terminals | timeouts
    if in_order and (untangled := streams.untangle(table, cast, per_row, last)) is not table:
        table = untangled
        terminals, timeouts, spent = _flags(table, cast)
    if "goal" in cast:
        goals = table.columns[cast["goal"][""]].load()
        timeouts = np.append(rows_differ(goals[:-1], goals[1:]), False) | (False if timeouts is None else timeouts)

    stops = np.array([len(terminals)]) if table.lengths is None else np.cumsum(table.lengths[table.lengths > 0])
    origins, columns = _named(table, cast, [name for name in per_row if name not in spent])
    by_origin = {origin: key for key, origin in origins.items()}
    closed = (name for name in table.closed if by_origin.get(f"next/{name}") == f"next/{by_origin.get(name)}")
    return Frame(
        columns,
        origins,
        terminals,
        timeouts,
        marked_ends=np.flatnonzero(_marked_ends(table, cast, terminals if timeouts is None else terminals | timeouts)),
        stops=stops - 1,
        has_successors="next_observation" in cast,
        metadata={name: table.columns[name] for name in sorted(table.columns.keys() - per_row)} | table.metadata,
        closed=frozenset(by_origin[name] for name in closed),
        wrapped=table.wrapped,
        subsets=table.subsets,
        environment=table.environment,
    )


def _per_row(table: Table, roles: Roles, cast: Cast, drop: tuple[str, ...]) -> list[str]:
    """The columns with a value for each row. Those with a role, and infos that are not dropped, must be among them."""
    optional = ("episode", "stream")
    playing = [name for role, players in cast.items() if role not in optional for name in players.values()]
    reference = next(iter(cast["action"].values()))
    rows = len(table.columns[reference])
    lengths = {name: len(column) for name, column in table.columns.items() if not is_metadata(name, column, roles)}
    needed = {*playing, *(name for name in lengths if _INFOS.match(name) and not keys.named(drop, name))}
    ragged = [name for name, length in lengths.items() if length != rows and name in needed]
    if ragged:
        raise D4convError(
            f"its columns are ragged: {reference} has {rows:,} rows, but "
            f"{', '.join(f'{name} has {lengths[name]:,}' for name in ragged[:6])}. Save them with one row a step"
            + (f", or add --drop {ragged[0]}." if ragged[0] not in playing else ".")
        )
    if not rows:
        raise D4convError("it has no rows. Check that the recording was saved.")
    for role in optional:
        if role in cast and lengths[cast[role][""]] != rows:
            del cast[role]
    states, successors = cast["observation"], cast.get("next_observation", cast["observation"])
    if (
        len(
            {
                frozenset((path, _kind(table.columns[name])) for path, name in side.items())
                for side in (states, successors)
            }
        )
        > 1
    ):
        found = [
            ", ".join(f"{name} {_kind(table.columns[name])}" for name in side.values()) for side in (states, successors)
        ]
        raise D4convError(f"its observations and their successors differ in shape or kind: {' against '.join(found)}.")
    per_row = [name for name, length in lengths.items() if length == rows]
    limits.require(sum(table.columns[name].row_bytes for name in per_row), limits.ROW_BYTES, "bytes in one row")
    return per_row


def _kind(column: Column) -> str:
    return ("text" if column.is_text else "complex" if column.dtype.kind == "c" else "") + str(list(column.shape))


def _one_number(name: str, column: Column, what: str) -> Column:
    if column.width != 1 or column.is_text or column.dtype.kind == "c":
        held = "text" if column.is_text else f"{column.dtype}{list(column.shape)}"
        raise D4convError(f"{name} holds {held}, but {what} is one number a row. Save it as [N] or [N, 1].")
    return column


def _flag(table: Table, name: str) -> Mask:
    values = _one_number(name, table.columns[name], "a flag").load().reshape(-1)
    if values.dtype.kind == "f":
        bad = ~np.isfinite(values) | (np.rint(values) != values)
        if bad.any():
            row = int(bad.argmax())
            raise D4convError(
                f"{name} is {values[row]} at row {row:,}, which is neither set nor unset. Make it 0 or 1."
            )
    return np.asarray(values != 0)


def _flags(table: Table, cast: Cast) -> tuple[Mask, Mask | None, set[str]]:
    """Terminals, timeouts, and the names of the columns that they fully stand for."""
    names = {role: cast[role][""] for role in ("terminal", "timeout", "done", "start") if role in cast}
    timeouts = _flag(table, names["timeout"]) if "timeout" in names else None
    if "terminal" in names:
        terminals = _flag(table, names["terminal"])
        if (name := names.pop("done", None)) and timeouts is None and table.columns[name].width == 1:
            done = table.columns[name].load().reshape(-1)
            if np.isin(done, (0, 1)).all() and done[terminals].all():
                timeouts = (done != 0) & ~terminals
    elif "done" in names:
        # A `done` that is set on every timeout means "ended in either way".
        terminals = _flag(table, names["done"])
        if timeouts is not None and terminals[timeouts].all():
            terminals &= ~timeouts
    else:
        terminals = np.zeros(len(table.columns[next(iter(cast["action"].values()))]), bool)
    return terminals, timeouts, set(names.values())


def _marked_ends(table: Table, cast: Cast, flagged: Mask) -> Mask:
    ends = shifted(_flag(table, cast["start"][""]), -1) if "start" in cast else np.zeros(len(flagged), bool)
    ids = streams.ids_of(table, cast, "episode")
    if ids is not None:
        changes = ids[1:] != ids[:-1]
        # Any column may be called "episode". It holds ids if it seldom changes without a flag and, where stored
        # successors show the resets anyway, always with one.
        agrees = "next_observation" not in cast or changes[flagged[:-1]].all()
        if agrees and 2 * np.count_nonzero(changes & ~flagged[:-1]) <= len(changes):
            ends[:-1] |= changes
    return ends


def _named(table: Table, cast: Cast, names: list[str]) -> tuple[dict[str, str], dict[str, Column]]:
    origins: dict[str, str] = {}
    for role, top in (("observation", keys.OBSERVATION), ("action", keys.ACTION)):
        for wanted, key in portable(top + path for path in cast[role]).items():
            path = wanted.removeprefix(top)
            origins[key] = cast[role][path]
            if role == "observation" and "next_observation" in cast:
                origins[f"next/{key}"] = cast["next_observation"][path]
    if "reward" in cast:
        origins[keys.REWARD] = cast["reward"][""]

    playing = set(origins.values())
    wanted_names: dict[str, str] = {}
    for name in (name for name in names if name not in playing):
        short = _INFOS.sub(r"\1info", name)
        wanted_names[name if short in table.columns or short in wanted_names else short] = name
    taken = (*_RESERVED, *[keys.STREAM] * table.parallel)
    origins |= {key: wanted_names[wanted] for wanted, key in portable(wanted_names, taken, ["next"]).items()}

    columns = {key: table.columns[name] for key, name in origins.items()}
    if keys.REWARD in columns:
        columns[keys.REWARD] = reshaped(_one_number(origins[keys.REWARD], columns[keys.REWARD], "a reward"), (1,))
    for key in list(columns):
        paired = keys.is_under(key, keys.OBSERVATION) or origins[key] in table.closed
        if paired and columns[key].is_text and f"next/{key}" in columns:
            columns[f"next/{key}"], columns[key] = recoded(columns[f"next/{key}"], columns[key])
    if table.parallel and table.lengths is not None:
        columns[keys.STREAM] = streams.stream_column(table.lengths)
    return origins, columns
