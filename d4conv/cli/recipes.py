"""`d4conv recipes`."""

from typing import Annotated

import typer

from d4conv.cli import options as shared
from d4conv.cli.terminal import as_json, progress_bar, say_lines, table
from d4conv.errors import D4convError, about

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, show and draft recipes.")


@app.command("list")
def list_recipes(json: shared.Json = False) -> None:
    """List the built-in recipes."""
    from d4conv.recipe import library

    recipes = library.builtin()
    if json:
        as_json(
            {
                "recipes": [
                    {"name": r.name, "summary": r.summary, "confirmed": r.confirmed, "ids": r.ids} for r in recipes
                ]
            }
        )
    else:
        table(["recipe", "confirmed", "rule"], ([r.name, "yes" if r.confirmed else "no", r.summary] for r in recipes))


@app.command()
def show(
    name: Annotated[str, typer.Argument(metavar="NAME|FILE", autocompletion=shared.recipe_names)],
    json: shared.Json = False,
) -> None:
    """Print a recipe with its evidence and sources.

    The text is a valid recipe file to start from. With --json, what it inherits is filled in.
    """
    from d4conv.recipe import library

    recipe = library.load(name)
    as_json(recipe) if json else say_lines(library.path_of(name).read_text(encoding="utf-8-sig"))


@app.command()
def draft(source: shared.Source, settings: shared.Settings = None, json: shared.Json = False) -> None:
    """Guess a recipe for an unknown file, and print it to be saved and edited."""
    from d4conv.analysis.draft import draft
    from d4conv.pipeline import Reading

    with about(source), progress_bar() as progress:
        reading = Reading(source, None, shared.options(settings), progress)
        if reading.stored:
            raise D4convError("it is a d4conv output, which needs no recipe.")
        drafted = draft(reading.table, reading.located.name)
    as_json(drafted) if json else say_lines(drafted.toml)
