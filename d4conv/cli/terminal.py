"""Writing to the terminal. All text passes through `printable`, since much of it comes from the data."""

import json
import math
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from d4conv.errors import D4convError
from d4conv.printable import printable
from d4conv.progress import Progress, silent


def _write(text: str, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    if stream is None:
        return
    try:
        encoding = stream.encoding or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except OSError as failure:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not error and not isinstance(failure, BrokenPipeError):  # A reader that has seen enough is no error.
            raise D4convError(f"the result could not be printed: {failure.strerror}.") from failure


def _styled(text: str, error: bool = False, **style: Any) -> str:
    stream = sys.stderr if error else sys.stdout
    coloured = stream and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return typer.style(text, **style) if coloured and style else text


def _width() -> int:
    """A pipe gets whole lines."""
    return max(20, shutil.get_terminal_size().columns) if sys.stdout and sys.stdout.isatty() else 1 << 30


def say(text: object = "", indent: int = 0, **style: Any) -> None:
    lines = textwrap.wrap(
        printable(text),
        _width(),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_on_hyphens=False,
    )
    _write(_styled("\n".join(lines), **style))


def say_lines(text: str) -> None:
    """As it is, to be saved to a file."""
    _write("\n".join(map(printable, text.expandtabs().splitlines())))


def complain(error: object) -> None:
    _write(f"{_styled('error:', error=True, fg='red', bold=True)} {printable(error)}", error=True)


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "x" * value
    if isinstance(value, float):
        return f"{value:,.6g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else printable(value)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], indent: int = 0) -> None:
    """Numbers to the right, the last column wrapped; on a terminal that is too narrow, a paragraph for each row."""
    values = list(rows)
    cells = [list(header), *([cell(value) for value in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(type(value) in (int, float) for value in column) for column in zip(*values, header, strict=True)]
    fixed = indent + sum(widths[:-1]) + 2 * len(widths[:-1])
    if fixed + min(widths[-1], 16) > _width():
        for row in cells[1:]:
            say(
                ", ".join(f"{name}: {text}".removeprefix(": ") for name, text in zip(header, row, strict=True) if text),
                indent,
            )
        return
    lines = []
    for row in cells[not any(header) :]:
        *first, last = (
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        )
        last = last.rstrip()
        parts = (
            textwrap.wrap(last, _width() - fixed, break_on_hyphens=False) if fixed + len(last) > _width() else [last]
        )
        lines.append((" " * indent + "".join(f"{text}  " for text in first) + f"\n{' ' * fixed}".join(parts)).rstrip())
    if any(header):
        lines[0] = _styled(lines[0], bold=True)
    _write("\n".join(lines))


def bars(counts: Sequence[int]) -> str:
    """A histogram on one line. Any count above zero shows."""
    levels = " ▁▂▃▄▅▆▇█" if sys.stdout and (sys.stdout.encoding or "utf-8").lower().startswith("utf") else " .:-=+*#@"
    return f"|{''.join(levels[math.ceil(8 * count / max(counts))] for count in counts)}|"


def as_json(*records: Any) -> None:
    """The fields of all `records` as one object of strict JSON, in which NaN is null."""
    import msgspec

    fields = {key: value for record in records for key, value in msgspec.to_builtins(record, enc_hook=str).items()}
    try:
        text = json.dumps(fields, allow_nan=False)
    except ValueError:
        text = json.dumps(json.loads(json.dumps(fields), parse_constant=lambda name: None))
    _write(text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On stderr, if that is a terminal. It is drawn from the first report on, and wiped at the end."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield silent
        return
    from rich import progress as widgets
    from rich.console import Console

    columns = (
        widgets.TextColumn("{task.description}", markup=False),
        widgets.BarColumn(),
        widgets.TaskProgressColumn(),
        widgets.TimeRemainingColumn(),
    )
    bar = widgets.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("")

    def report(description: str, done: int, total: int) -> None:
        bar.update(task, description=description, completed=done, total=total or None)
        bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
