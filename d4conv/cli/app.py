"""The commands, put together."""

from typing import Annotated

import typer

from d4conv.cli import catalog, check, convert, diff, inspect, recipes
from d4conv.cli.options import CHOICES
from d4conv.cli.terminal import say
from d4conv.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _version(asked: bool) -> None:
    if asked:
        say(f"d4conv {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn offline reinforcement-learning datasets into correctly segmented episodes.

    Try: d4conv convert demo:antmaze
    """


app.command(epilog=CHOICES)(convert.convert)
app.command()(inspect.inspect)
app.command()(diff.diff)
app.command()(check.check)
app.command()(catalog.datasets)
app.add_typer(recipes.app, name="recipes")
