"""The HTML report: one file, with no script and nothing to fetch."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from d4conv.analysis.check import Report
from d4conv.analysis.diff import Diff
from d4conv.analysis.inspection import EpisodeInfo, Inspection
from d4conv.printable import printable
from d4conv.version import __version__


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.6g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else printable(value)


def render(overview: Inspection, episodes: list[EpisodeInfo], report: Report, diff: Diff, picture: bytes) -> bytes:
    pages = jinja2.Environment(autoescape=True, finalize=_shown, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = pages.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    image = base64.b64encode(picture).decode()
    return template.render(
        o=overview, episodes=episodes, report=report, diff=diff, image=image, version=__version__
    ).encode()
