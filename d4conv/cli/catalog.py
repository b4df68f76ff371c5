"""`d4conv datasets`."""

from fnmatch import fnmatchcase
from typing import Annotated

import typer

from d4conv.cli import options as shared
from d4conv.cli.terminal import as_json, say, table
from d4conv.errors import D4convError, suggest


def datasets(
    pattern: Annotated[
        str,
        typer.Argument(
            metavar="[PATTERN]", help="Part of an id, or a pattern such as 'antmaze-*-v2'.", show_default=False
        ),
    ] = "",
    family: Annotated[str | None, typer.Option(metavar="NAME", help="Only this family, such as adroit.")] = None,
    cached: Annotated[bool, typer.Option("--cached", help="Only those that are already downloaded.")] = False,
    json: shared.Json = False,
) -> None:
    """List D4RL's dataset ids."""
    from d4conv import catalog, download
    from d4conv.recipe import library

    entries, pattern, family = catalog.entries(), pattern.strip().lower(), family and family.strip().lower()
    families = sorted({entry.family for entry in entries.values()})
    if family not in (None, *families):
        raise D4convError(f"{family} is no family; they are {', '.join(families)}.")
    found = [
        {
            "id": entry.id,
            "family": entry.family,
            "recipe": next(recipe.name for recipe in library.builtin() if entry.fits(recipe.ids)),
            "bytes": entry.bytes,
            "checksum_known": entry.sha256 is not None,
            "cached": download.cached(entry) is not None,
        }
        for entry in entries.values()
        if (pattern in entry.id or fnmatchcase(entry.id, pattern))
        and family in (None, entry.family)
        and (not cached or download.cached(entry))
    ]
    if json:
        return as_json({"cache": str(download.cache_folder()), "datasets": found})
    if not found:
        return say(f"No dataset fits.{suggest(pattern, entries) * (not cached)}")
    sizes = [
        f"{row['bytes'] / 1e6:,.1f} MB".rjust(10) if isinstance(row["bytes"], int) else "?".rjust(10) for row in found
    ]
    rows = (
        [
            row["id"],
            row["recipe"],
            size,
            "known" if row["checksum_known"] else "unknown",
            "yes" if row["cached"] else "no",
        ]
        for row, size in zip(found, sizes, strict=True)
    )
    table(["id", "recipe", "size".rjust(10), "checksum", "cached"], rows)
    return say(f"{len(found)} of {len(entries)} ids. The cache is {download.cache_folder()}.")
