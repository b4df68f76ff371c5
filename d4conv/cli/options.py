"""The arguments and options that several commands share."""

from typing import Annotated, Any

import typer

from d4conv.errors import D4convError


def _source_names(incomplete: str) -> list[str]:
    """With no match, the shell completes paths."""
    from d4conv import catalog

    names = ("demo:antmaze", "demo:maze2d", "demo:hopper", *catalog.entries())
    return [name for name in names if incomplete and name.startswith(incomplete)]


def recipe_names(incomplete: str) -> list[str]:
    from d4conv.catalog import RECIPE_FOLDER

    return sorted(path.stem for path in RECIPE_FOLDER.glob("*.toml") if path.stem.startswith(incomplete))


def _setting_names(incomplete: str) -> list[str]:
    from d4conv.recipe.choices import Choices

    return [f"{key}=" for key in Choices.__struct_fields__ if key.startswith(incomplete)]


_SOURCE_HELP = "A file or folder, a D4RL id, a local Minari id, or demo:antmaze, demo:maze2d, demo:hopper."
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP, autocompletion=_source_names)]
Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help=f"{_SOURCE_HELP} Also a folder of datasets, or a pattern such as 'antmaze-*-v2'.",
        autocompletion=_source_names,
    ),
]
Recipe = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE", help="Use this recipe in place of the one that matches.", autocompletion=recipe_names
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Make a choice; repeat for several. `d4conv convert --help` lists them.",
        autocompletion=_setting_names,
    ),
]
Keep = Annotated[list[str] | None, typer.Option(metavar="PATTERN", help="Of the extra columns, keep only these.")]
Drop = Annotated[list[str] | None, typer.Option(metavar="PATTERN", help="Leave out these columns, such as 'infos/*'.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

CHOICES = """\b
Choices, for --set:
  time_limit=N|none            terminals at step N are a time limit
  auto_reset=none|same_step|next_step    how the recorder reset
  final_rows=set_aside|terminate         last rows with no successor
  flags=face_value             cut at every flag; repair nothing
  split=N|switches             cut a continuing run
  goals=stop|clear             stop at, or clear, goal terminals
  reward_alignment=next        move maze2d's rewards one step on
  reward_scale=X  reward_shift=X  clip_actions=X  float32=true
  episodes=A:B  min_length=N  max_length=N  min_return=X  max_return=X
  filter=NAME                  pick by a robomimic filter mask
  time_axis=0|1                for arrays of [time, env] or [env, time]
  rewards=none                 the file has no rewards
  external=true                follow links to other files
"""


def options(settings: list[str] | None, keep: list[str] | None = None, drop: list[str] | None = None) -> dict[str, Any]:
    found: dict[str, Any] = {key: list(patterns) for key, patterns in (("keep", keep), ("drop", drop)) if patterns}
    for setting in settings or ():
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise D4convError(f"--set {setting} has no value. Write it as --set KEY=VALUE.")
        found[key] = [*found.get(key, ()), value] if key in ("keep", "drop") else value
    return found
