"""`d4conv check`."""

import typer

from d4conv.cli import options as shared
from d4conv.cli.terminal import as_json, progress_bar, say
from d4conv.errors import about

_COLOURS = {"error": "red", "warning": "yellow", "advice": "cyan", "note": None}


def check(
    source: shared.Source,
    recipe: shared.Recipe = None,
    settings: shared.Settings = None,
    drop: shared.Drop = None,
    json: shared.Json = False,
) -> None:
    """Look for faults in a source, or damage in an output.

    Exits with 1 if it finds an error. What the recipe mends is only a note.
    """
    from d4conv.analysis.check import check
    from d4conv.pipeline import Reading
    from d4conv.segment.account import counted, listed

    with about(source), progress_bar() as progress:
        report = check(Reading(source, recipe, shared.options(settings, drop=drop), progress))
    if json:
        as_json(report)
    else:
        for finding in report.findings:
            rows = f" Rows: {listed(finding.rows, 5, finding.count)}" * bool(finding.rows)
            say(
                f"{finding.severity} {finding.code}: {finding.message.rstrip('.')}.{rows}",
                fg=_COLOURS[finding.severity],
            )
            if finding.severity != "note":
                say(finding.remedy, indent=2)
        warnings = sum(finding.severity == "warning" for finding in report.findings)
        say(
            f"{counted(report.errors, 'error{s}')}, {counted(warnings, 'warning{s}')} (recipe {report.recipe}).",
            bold=True,
        )
    raise typer.Exit(int(report.errors > 0))
