"""Choosing the recipe for a source. A name is a hint; the values decide."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from d4conv import keys
from d4conv.catalog import Entry
from d4conv.columns.base import Mask, shifted
from d4conv.evidence.measure import Evidence, mostly
from d4conv.evidence.rules import Rule, describe
from d4conv.recipe import library
from d4conv.recipe.bind import bind
from d4conv.recipe.choices import Choices
from d4conv.recipe.frame import Frame
from d4conv.recipe.roles import Cast, RoleError, cast_roles, require_roles
from d4conv.recipe.schema import Match, Recipe, Roles
from d4conv.sources.table import Table

_SAMPLE_ROWS = 15_000


class Chosen(NamedTuple):
    recipe: Recipe
    frame: Frame
    why: str
    entry: Entry | None
    """The catalog's entry, unless the content belies the name."""


def choose(table: Table, entry: Entry | None, choices: Choices) -> Chosen:
    """The recipe that `entry` names, if the source passes its test; else any whose test it passes; else the named
    one, if at least the shapes fit; else the generic one."""
    frames: dict[Roles, tuple[Frame, Evidence]] = {}

    def bound(recipe: Recipe) -> tuple[Frame, Evidence]:
        if recipe.columns not in frames:
            frame = bind(table, recipe.columns, choices)
            frames[recipe.columns] = frame, frame.evidence(_SAMPLE_ROWS)
        return frames[recipe.columns]

    fitting = {recipe.name: (recipe, ways) for recipe, ways in _fitting(table) if ways}
    named = [recipe for recipe in library.builtin() if entry and entry.fits(recipe.ids)]
    borne_out = {
        name
        for name, (recipe, ways) in fitting.items()
        if recipe in named and any(not way.tests_required or _passes(way, *bound(recipe)) for way in ways)
    }
    named = [recipe for recipe in named if recipe.name in borne_out or not recipe.match]
    entry = entry if named else None
    for recipe, ways in sorted(fitting.values(), key=lambda pair: (pair[0] not in named, not pair[1][0].tests)):
        for way in ways:
            if (way.tests or not named or recipe in named) and _passes(way, *bound(recipe)):
                reasons = [f"it is named as {entry.id}"] if entry and recipe in named else []
                reasons.append(f"it is in the {way.format} format" if way.format else "its columns and shapes fit")
                return Chosen(recipe, bound(recipe)[0], "; ".join([*reasons, *map(describe, way.tests)]), entry)
    recipe = named[0] if named else library.load(library.GENERIC)
    why = f"it is named as {entry.id}" if entry else "no other recipe fits it"
    return Chosen(recipe, bound(recipe)[0], why, entry)


def _fitting(table: Table) -> Iterator[tuple[Recipe, list[Match]]]:
    """Each recipe with those of its matches that the source's names and shapes fit."""
    casts: dict[Roles, Cast | None] = {}
    for recipe in library.builtin():
        ways = [way for way in recipe.match if way.format in (None, table.format)]
        if ways and recipe.columns not in casts:
            casts[recipe.columns] = _cast(table, recipe.columns)
        cast = casts.get(recipe.columns)
        if table.format in ("hdf5", "npz", "demo"):
            yield recipe, [way for way in ways if cast and _fits(way, table, cast)]
        else:  # A format that knows its own episodes has its own recipes, whose errors are the ones to show.
            yield recipe, [way for way in ways if way.format and _fits(way, table, cast or {})]


def _cast(table: Table, roles: Roles) -> Cast | None:
    try:
        cast = cast_roles(table, roles)
        require_roles(table, roles, cast)
    except RoleError:
        return None
    return cast


def _fits(way: Match, table: Table, cast: Cast) -> bool:
    def has(name: str) -> bool:
        if name.startswith("@"):
            return name[1:] in cast
        return any(keys.is_under(column.lower(), name.lower()) for column in table.columns)

    shapes = {role: table.columns[players[""]].shape[1:] for role, players in cast.items() if "" in players}
    return (
        all(
            wanted in (None, shapes.get(role))
            for role, wanted in (("observation", way.observation), ("action", way.action))
        )
        and all(map(has, way.has))
        and not any(map(has, way.lacks))
    )


def _passes(way: Match, frame: Frame, sample: Evidence) -> bool:
    flagged = frame.flagged()
    sample.prepare(way.tests)
    return (flagged[-1] or not way.ends_flagged) and all(
        _test(test, sample, flagged, frame.terminals) for test in way.tests
    )


def _test(test: Rule, sample: Evidence, flagged: Mask, terminals: Mask) -> bool:
    held = sample.holds(test)
    if held is None:
        return False
    inner = np.arange(len(held)) < len(flagged) - 1
    flagged = flagged[: len(held)]
    if test.on == "unflagged":
        held = held & ~flagged & ~shifted(flagged, 1)
    if test.on in ("some", "few", "unflagged"):
        return bool(held.mean() < 0.25 and (test.on == "few" or held.any()))
    if test.on == "any_terminals":
        flagged = terminals[: len(held)]
    among = inner & (~flagged if test.on == "most" else flagged)
    return mostly(held, among) or (test.on.startswith("any_") and not among.any())
