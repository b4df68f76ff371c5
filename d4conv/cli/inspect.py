"""`d4conv inspect`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from d4conv.cli import options as shared
from d4conv.cli.terminal import as_json, bars, progress_bar, say, table
from d4conv.errors import D4convError, about

if TYPE_CHECKING:
    from d4conv.analysis.explain import Explanation
    from d4conv.analysis.inspection import EpisodeInfo, Inspection

Sort = StrEnum("Sort", "episode length return end")
_IMAGE_FORMATS = ("png", "pdf", "svg")
_SHOWN_COLUMNS = 14
_PAGE_EPISODES = 20


def inspect(
    source: shared.Source,
    episodes: Annotated[bool, typer.Option("--episodes", help="List the episodes.")] = False,
    sort: Annotated[Sort | None, typer.Option(case_sensitive=False, help="Sort that list.")] = None,
    descending: Annotated[bool, typer.Option("--descending", help="Largest first.")] = False,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="List only the first N.")] = None,
    row: Annotated[
        int | None, typer.Option(metavar="N", help="Explain what became of source row N, counted from 0.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Draw lengths, returns, boundaries and paths; .pdf and .svg too."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the figure, the findings and the diff as one page.")
    ] = None,
    recipe: shared.Recipe = None,
    settings: shared.Settings = None,
    json: shared.Json = False,
) -> None:
    """Show a source's episodes, and why each was cut."""
    from d4conv.analysis import inspection
    from d4conv.analysis.explain import explain
    from d4conv.pipeline import Reading

    image_format = plot and (plot.suffix[1:].lower() or "png")
    if image_format and image_format not in _IMAGE_FORMATS:
        raise D4convError(f"{plot}: a plot's name ends in .{', .'.join(_IMAGE_FORMATS)}.")
    episodes = episodes or descending or sort is not None or limit is not None
    order: Any = (sort or Sort.episode).value
    with about(source), progress_bar() as progress:
        reading = Reading(source, recipe, shared.options(settings), progress)
        data = reading.segmented()
        overview = inspection.inspect(data)
        listed = inspection.episode_list(data, order, descending, limit) if episodes else None
        explained = None if row is None else explain(data, row)
        if plot or html:
            from d4conv.analysis.check import check
            from d4conv.analysis.diff import diff
            from d4conv.report import figure, page
            from d4conv.report.save import save

            reports = [(plot, figure.render(data, image_format))] if plot and image_format else []
            if html:
                first = inspection.episode_list(data, order, descending, _PAGE_EPISODES if limit is None else limit)
                reports.append((html, page.render(overview, first, check(reading), diff(reading), figure.render(data))))
            save(reports, reading.located.path)
    if json:
        return as_json(
            overview, {} if listed is None else {"episode_list": listed}, {"row": explained} if explained else {}
        )
    if listed is None and explained is None:
        _show(overview)
    if listed is not None:
        _show_episodes(listed, overview.episodes)
    if explained:
        _show_row(explained)
    for question in overview.questions:
        say(f"Convert would stop and ask: {question}", fg="red")
    for path in filter(None, (plot, html)):
        say(f"Wrote {path}.")
    return None


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def _show(overview: "Inspection") -> None:
    from d4conv.segment.account import counted, listed

    raw = overview.raw_flags
    say(f"{overview.source} ({overview.format})", bold=True)
    at_flags = f"{counted(raw.segments, 'segment{s}')} ({raw.single_row_segments:,} of one row), with "
    at_flags += f"{counted(raw.false_cuts, 'false cut{s}')} and {counted(raw.missed_resets, 'missed reset{s}')}"
    aside = f" + set aside: {_counts(overview.set_aside)}" * bool(overview.set_aside)
    lines = {
        "Recipe": f"{overview.recipe}: {overview.matched_by}",
        "Rows": f"{overview.rows:,} = {counted(overview.transitions, 'transition{s}')}{aside}",
        "Episodes": f"{overview.episodes:,}, ended by: {_counts(overview.ends) or 'nothing'}",
        "Mended": ", ".join(overview.actions) or "nothing",
        "Raw flags": f"would give {at_flags}",
    }
    table(["", ""], lines.items())
    say()
    spreads = {"length": overview.lengths, "return": overview.returns, "D4RL score": overview.normalized_scores}
    rows = [[name, s.min, s.median, s.mean, s.max, bars(s.histogram)] for name, s in spreads.items() if s]
    table(["", "min", "median", "mean", "max", "histogram"], rows)
    say()
    columns = [
        [
            column.key,
            f"{column.dtype}{column.shape}",
            (column.source or "") + " (recorded after the step)" * column.after_step,
        ]
        for column in overview.columns[:_SHOWN_COLUMNS]
    ]
    table(["column", "type", "from"], columns)
    if len(overview.columns) > _SHOWN_COLUMNS:
        say(f"and {len(overview.columns) - _SHOWN_COLUMNS:,} more, which --json lists")
    if overview.metadata:
        say(f"Metadata: {listed(overview.metadata, 3)}")
    for note in overview.notes:
        say(note, fg="yellow")


def _show_episodes(listed: list["EpisodeInfo"], total: int) -> None:
    parallel = any(e.stream is not None for e in listed)
    rows = (
        [e.episode, *[e.stream] * parallel, e.first_row, e.transitions, e.total, e.end + " (start lost)" * e.start_lost]
        for e in listed
    )
    table(["episode", *["stream"] * parallel, "first row", "transitions", "return", "end"], rows)
    if len(listed) < total:
        say(f"{len(listed):,} of {total:,} episodes")


def _show_row(explained: "Explanation") -> None:
    def values(numbers: list[float]) -> str:
        return " ".join(f"{number:.5g}" for number in numbers)

    rows = []
    for info in explained.around:
        flags = "+".join(["terminal"] * info.terminal + ["timeout"] * bool(info.timeout))
        seen = values(info.observation) + (f", restored to {values(info.restored)}" if info.restored else "")
        move = info.largest_move and float(f"{info.largest_move:.3g}")
        rows.append(
            [">" * (info.row == explained.row), info.row, flags, info.reward, move, info.episode, info.fate, seen]
        )
    table(["", "row", "flags", "reward", "move", "episode", "becomes", "observation begins"], rows)
    say()
    for evidence in explained.evidence:
        say(f"Evidence: {evidence}.")
    say(explained.decision, bold=True)
