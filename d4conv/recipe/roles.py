"""Finding which of a source's columns plays which role."""

from fnmatch import fnmatchcase

import numpy as np

from d4conv import keys
from d4conv.columns.base import Column
from d4conv.errors import D4convError
from d4conv.recipe.schema import Roles
from d4conv.sources.table import Table

Cast = dict[str, dict[str, str]]
"""For each role that is played, its columns' names by their path within the role: "" alone, or "/pixels", ..."""

_NESTED = ("observation", "next_observation", "action")
_ALL = (*_NESTED, "reward", "terminal", "timeout", "done", "start", "episode", "stream", "goal")


class RoleError(D4convError):
    """The recipe does not say, or not clearly, what a column is."""


def is_metadata(name: str, column: Column, roles: Roles) -> bool:
    return not column.shape or any(fnmatchcase(name.lower(), pattern.lower()) for pattern in roles.metadata)


def cast_roles(table: Table, roles: Roles) -> Cast:
    """Whatever roles can be filled; `require_roles` says whether that is enough."""
    names = [name for name, column in table.columns.items() if not is_metadata(name, column, roles)]
    cast = {role: found for role in _ALL if (found := _players(role, getattr(roles, role), names))}
    if "observation" not in cast and roles.never_observations is not None:
        paired = [name for name in names if f"next/{name}" in table.columns]
        paired = [name for name in paired if not any(fnmatchcase(name, no) for no in roles.never_observations)]
        if paired:
            cast["observation"] = {f"/{name}": name for name in paired}
            cast["next_observation"] = {f"/{name}": f"next/{name}" for name in paired}
    states, successors = cast.get("observation", {}), cast.get("next_observation", {})
    if not all(_as_present(table, states.get(path), name) for path, name in successors.items()):
        del cast["next_observation"]  # Where it is absent it holds zeros, which are no successors.
    return cast


def _as_present(table: Table, state: str | None, successor: str) -> bool:
    mine, theirs = (table.columns.get(f"present/{name}") for name in (successor, state))
    return mine is None or (theirs is not None and np.array_equal(mine.load(), theirs.load()))


def _players(role: str, aliases: tuple[str, ...], names: list[str]) -> dict[str, str]:
    found = []
    for alias in aliases:
        tops = {name[: len(alias)] for name in names if keys.is_under(name.lower(), alias.lower())}
        for top in [alias] if alias in tops else sorted(tops):
            players = {name[len(top) :]: name for name in names if keys.is_under(name, top)}
            if role in _NESTED or "" in players:
                found.append((top, {"": top} if "" in players else players))
        if len(found) == 1 and alias == aliases[0]:
            break
    if len(found) > 1 and role not in ("episode", "stream"):
        raise RoleError(f"{' and '.join(top for top, _ in found)} could each be the {role.replace('_', ' ')} column.")
    return found[0][1] if found else {}


def require_roles(table: Table, roles: Roles, cast: Cast) -> None:
    played = {*cast, *["terminal"] * ("done" in cast)}
    missing = [role for role in ("observation", "action", *roles.required) if role not in played]
    if missing:
        wanted = " and no ".join(f"{role} column ({', '.join(getattr(roles, role)[:3])})" for role in missing)
        names = list(table.columns)
        has = f"{', '.join(names[:12])}{', ...' * (len(names) > 12)}" or "none"
        answer = (
            " If it has no rewards, and its terminals are true terminations, say so with --set rewards=none. If they "
            "only mark where episodes end, see `d4conv recipes list` for a --recipe."
        ) * (missing == ["reward"])
        raise RoleError(f"it has no {wanted}. Its columns are: {has}.{answer}")
