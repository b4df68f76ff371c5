"""`d4conv diff`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from d4conv.cli import options as shared
from d4conv.cli.terminal import as_json, progress_bar, say, table
from d4conv.errors import about

if TYPE_CHECKING:
    from d4conv.analysis.diff import Diff


def diff(
    source: shared.Source,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare with arrays that you saved, as .npz or HDF5.")
    ] = None,
    terminate_on_end: Annotated[
        bool, typer.Option("--terminate-on-end", help="As qlearning_dataset's argument: it keeps timeout rows.")
    ] = False,
    max_episode_steps: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The step limit, for a file without timeouts; by default the catalog's."),
    ] = None,
    recipe: shared.Recipe = None,
    settings: shared.Settings = None,
    json: shared.Json = False,
) -> None:
    """Compare the transitions with D4RL's qlearning_dataset.

    Exits with 1 if a difference is unexplained.
    """
    from d4conv.analysis.diff import diff
    from d4conv.pipeline import Reading

    with about(source), progress_bar() as progress:
        result = diff(
            Reading(source, recipe, shared.options(settings), progress), against, terminate_on_end, max_episode_steps
        )
    as_json(result) if json else _show(result)
    raise typer.Exit(int(result.unexplained > 0))


def _show(result: "Diff") -> None:
    from d4conv.segment.account import listed

    say(f"d4conv, by the {result.recipe} recipe: {result.ours:,} transitions", bold=True)
    say(f"{result.against}: {result.theirs:,} transitions, {result.identical:,} of them identical", bold=True)
    if result.details:
        rows = (
            [
                d.reason,
                d.count,
                d.harmful,
                f"{d.meaning}; rows {listed(d.rows, 3, d.count)}",
            ]
            for d in result.details
        )
        table(["reason", "rows", "harm 1-step Q", ""], rows)
    say(
        f"Episode changes that nothing in their output marks: {result.unmarked_episode_changes:,} of "
        f"{result.episode_changes:,}. n-step and sequence methods run across those."
    )
    for note in result.notes:
        say(note, fg="yellow")
    say(f"Unexplained: {result.unexplained:,}", fg="red" if result.unexplained else "green")
