"""`d4conv convert`."""

import os
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from d4conv.cli import options as shared
from d4conv.cli.terminal import as_json, complain, progress_bar, say, table

if TYPE_CHECKING:
    from d4conv.batch import Outcome
    from d4conv.conversion import Summary

Format = StrEnum("Format", "tensordict memmap minari d4rl")
Strings = StrEnum("Strings", "codes native")


def convert(
    sources: shared.Sources,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The dataset to write; with several sources, their parent folder."),
    ] = None,
    to: Annotated[Format, typer.Option(case_sensitive=False, help="The output format.")] = Format.tensordict,
    recipe: shared.Recipe = None,
    settings: shared.Settings = None,
    keep: shared.Keep = None,
    drop: shared.Drop = None,
    padded: Annotated[
        bool, typer.Option("--padded", help="Write a tensordict of [episodes, longest], with a mask.")
    ] = False,
    strings: Annotated[
        Strings, typer.Option(case_sensitive=False, help="Text in a tensordict: integer codes, or a NonTensorStack.")
    ] = Strings.codes,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier d4conv output.")] = False,
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", min=1, metavar="N", help="How many sources to convert at once.")
    ] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, which shares your files.")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Threads for inflating; by default, all cores.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Write a dataset as correct episodes."""
    from d4conv import conversion
    from d4conv.expand import expand, stems
    from d4conv.pipeline import Reading

    if threads:
        os.environ["D4CONV_THREADS"] = str(threads)
    options, out = shared.options(settings, keep, drop), out and out.expanduser()
    expanded = [expand(source, out) for source in sources]
    several = len(sources) > 1 or expanded[0] is not None
    shape: dict[str, Any] = {"to": to.value, "strings": strings.value, "padded": padded}
    named = stems([name for given, names in zip(sources, expanded, strict=True) for name in names or [given]])
    work = []
    for source, stem in named.items():
        target = out if out and not several else conversion.default_out(stem, to.value, out)
        work.append(
            conversion.Job(
                source, target, recipe=recipe, options=options, overwrite=overwrite, skip_unchanged=several, **shape
            )
        )
    if not several and not scheduler:
        with progress_bar() as progress:
            summary = conversion.run(work[0], progress)
        as_json(summary) if json else _show(summary)
        return

    from d4conv.batch import run_all

    work[0].validate()
    Reading(work[0].source, recipe, options)  # A mistake in the options is one error, not one for each source.
    with progress_bar() as progress:
        outcomes = run_all(work, jobs, scheduler, progress)
    for outcome in outcomes:
        if outcome.error:
            complain(outcome.error)
    if several:
        _show_batch(outcomes, json)
    elif only := outcomes[0].summary:
        as_json(only) if json else _show(only)
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(1 if several else 2)


def _show(summary: "Summary") -> None:
    from d4conv.segment.account import counted

    made = f"{counted(summary.episodes, 'episode{s}')}, {counted(summary.transitions, 'transition{s}')}"
    say(f"Wrote {summary.out}: {made} from {counted(summary.rows, 'row{s}')}.", bold=True)
    say(f"Recipe {summary.recipe}: {summary.matched_by}.")
    say(f"{', '.join(summary.actions)}." if summary.actions else "The flags needed no mending.")
    for note in summary.notes:
        say(note, fg="yellow")
    say("Load it with either of:")
    say(summary.load, indent=2)
    say(f"d4conv.load({str(summary.out)!r})", indent=2)


def _status(outcome: "Outcome") -> str:
    return "failed" if outcome.summary is None else "skipped" if outcome.summary.skipped else "converted"


def _show_batch(outcomes: list["Outcome"], json: bool) -> None:
    counts = {
        status: sum(_status(outcome) == status for outcome in outcomes) for status in ("converted", "skipped", "failed")
    }
    if json:
        results = [
            {"source": str(outcome.job.source), "status": _status(outcome), "error": outcome.error}
            | (vars(outcome.summary) if outcome.summary else {})
            for outcome in outcomes
        ]
        return as_json(counts | {"results": results})
    names = Counter(Path(outcome.job.source).name for outcome in outcomes)
    rows = []
    for outcome in outcomes:
        done, path = outcome.summary, Path(outcome.job.source)
        made = (done.recipe, done.episodes, done.transitions, outcome.job.out) if done else [None] * 4
        rows.append([path.name if names[path.name] == 1 else path, _status(outcome), *made])
    table(["source", "status", "recipe", "episodes", "transitions", "output"], rows)
    return say(f"{', '.join(f'{count} {status}' for status, count in counts.items())}.", bold=True)
