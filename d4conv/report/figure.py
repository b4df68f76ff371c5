"""One figure of a source: lengths, returns, raw flags against true boundaries and, for mazes, the paths."""

import io
import warnings
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from d4conv.columns.base import Array, Rows
from d4conv.columns.views import patch
from d4conv.printable import printable
from d4conv.segment.account import counted
from d4conv.segment.plan import End, Event
from d4conv.segment.segmented import Segmented

# Okabe and Ito's colours, which stay apart in print and for colour-blind readers.
_BLUE, _ORANGE, _GREEN, _RED, _PURPLE, _GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#8A8F98"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
    "text.usetex": False,
}
_TICKS_AT_MOST = 400
_STRIP_BINS = 250
_PATH_ROWS = 25_000


def _number(value: float, position: Any = None) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 and abs(value) < 1e12 and value == round(value) else f"{value:.6g}"


def render(data: Segmented, image_format: str = "png") -> bytes:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A name in a script that the font lacks.
        out = io.BytesIO()
        _draw(data).savefig(out, format=image_format, dpi=150)
    return out.getvalue()


def _draw(data: Segmented) -> Figure:
    plan, lineage = data.plan, data.lineage
    positions = _positions(data)
    top = [["lengths", "returns"]] if positions is None else [["lengths", "paths"], ["returns", "paths"]]
    figure = Figure(figsize=(10, 6.2 if positions is None else 8), layout="constrained")
    layout: Any = [*top, ["all", "all"], ["zoom", "zoom"]]
    axes = figure.subplot_mosaic(layout, height_ratios=[*[1.7] * len(top), 1, 1])
    title = f"{printable(lineage.source)[:70]}{' (synthetic)' * lineage.synthetic}"
    counts = f"{counted(len(plan.episodes.first), 'episode{s}')}, {counted(plan.transitions, 'transition{s}')}"
    figure.suptitle(f"{title}:  {counts}", x=0.01, ha="left", fontsize=12, fontweight="bold")
    _histogram(axes["lengths"], plan.episodes.length, "Episode length", "transitions", _BLUE)
    _histogram(axes["returns"], data.known_returns, "Return", "sum of rewards", _GREEN)
    lanes = _lanes(data)
    _timeline(axes["all"], lanes, 0, plan.rows, "Raw flags against true boundaries")
    start, stop = _zoom(data, lanes)
    axes["all"].axvspan(start, stop, color="black", alpha=0.06, linewidth=0)
    _timeline(axes["zoom"], lanes, start, stop, f"Close up: rows {start:,} to {stop - 1:,}")
    axes["zoom"].set_xlabel("source row")
    if positions is not None:
        _paths(axes["paths"], data, positions)
    return figure


def _histogram(axes: Axes, values: Array | None, title: str, unit: str, colour: str) -> None:
    axes.set_title(title)
    if values is None or not len(values := values[np.abs(values) < 1e150]):
        axes.text(0.5, 0.5, "none recorded", transform=axes.transAxes, ha="center", color=_GREY)
        axes.set_axis_off()
        return
    low, high = float(values.min()), float(values.max())
    if (
        (values == np.round(values)).all() and high < 1e12 and low > -1e12
    ):  # Whole-number bins, or some would hold more values than others.
        step = np.ceil((high - low + 1) / 40)
        edges = np.arange(low - 0.5, high + step, step)
    else:
        margin = max(abs(high), 1e-6) * 1e-6
        edges = np.linspace(low - margin, high + margin, 41)
    counts = np.histogram(values, edges)[0]
    axes.bar(edges[:-1], counts, np.diff(edges), align="edge", color=colour, edgecolor="white", linewidth=0.4)
    if len(counts) < 12:
        axes.set_xlim(edges[0] - 6 * (edges[1] - edges[0]), edges[-1] + 6 * (edges[1] - edges[0]))
        axes.set_xticks(np.unique(values)[:: max(1, len(counts) // 3)])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6))
    if counts.max() > 50 * np.median(counts[counts > 0]) or (counts.max() > 200 and np.count_nonzero(counts) == 2):
        axes.set_yscale("log")
        axes.set_ylim(bottom=0.6)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(xlabel=f"{unit} (median {_number(float(f'{np.median(values):.6g}'))})", ylabel="episodes")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(_number))


def _lanes(data: Segmented) -> list[tuple[str, Rows, str]]:
    frame = data.frame
    lanes = [("terminals", np.flatnonzero(frame.terminals), _ORANGE)]
    if frame.timeouts is not None:
        lanes.append(("timeouts", np.flatnonzero(frame.timeouts), _PURPLE))
    return [*lanes, ("true ends", np.flatnonzero(data.plan.end), _BLUE)]


def _zoom(data: Segmented, lanes: list[tuple[str, Rows, str]]) -> tuple[int, int]:
    """A stretch in which single marks can be told apart: around the first unflagged reset, or else the start."""
    plan = data.plan
    if len(missed := plan.rows_of(Event.UNFLAGGED_RESET)):
        flags = np.concatenate([rows for _, rows, _ in lanes[:-1]])
        reach = max(20, 3 * int(np.abs(flags - missed[0]).min(initial=100)))
        return max(0, int(missed[0]) - reach), min(plan.rows, int(missed[0]) + reach)
    marks = np.unique(np.concatenate([rows[:2000] for _, rows, _ in lanes]))
    run_starts = marks[np.diff(marks, prepend=-2) > 1]
    return 0, min(int(run_starts[:12][-1] * 1.04) + 2, max(plan.rows // 3, min(plan.rows, 30)))


def _timeline(axes: Axes, lanes: list[tuple[str, Rows, str]], start: int, stop: int, title: str) -> None:
    labels, shaded = [], False
    for lane, (name, rows, colour) in enumerate(lanes):
        rows = rows[(rows >= start) & (rows < stop)]
        labels.append(f"{name} ({len(rows):,})")
        if len(rows) <= _TICKS_AT_MOST:
            axes.vlines(rows, lane - 0.36, lane + 0.36, colour, linewidth=1.6 if len(rows) < 60 else 0.7, clip_on=False)
            continue
        counts, edges = np.histogram(rows, min(_STRIP_BINS, stop - start), (start, stop))
        axes.stairs(lane + 0.36 - 0.72 * counts / counts.max(), edges, baseline=lane + 0.36, fill=True, color=colour)
        shaded = True
    axes.set_title(title + "  (height: marks per stretch of rows)" * shaded)
    axes.set_yticks(range(len(lanes)), labels)
    axes.set(xlim=(start - 0.5, stop - 0.5), ylim=(len(lanes) - 0.45, -0.55))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(_number))


def _positions(data: Segmented) -> Array | None:
    """x and y of the first rows: more paths than that only cover each other."""
    operand = data.lineage.facts.position
    place = data.frame.evidence().place(operand) if operand else None
    if place is None or place.high - place.low != 2:
        return None
    features = slice(place.low, place.high)
    positions = data.frame.columns[place.key].read_features(0, min(data.plan.rows, _PATH_ROWS), features)
    found = data.plan.patches.get(place.key)
    positions = patch(positions, 0, found.rows, found.mended[:, features]) if found else positions
    return np.where(np.abs(positions) < 1e30, positions.astype(np.float64), np.nan)


def _paths(axes: Axes, data: Segmented, positions: Array) -> None:
    plan, shown = data.plan, len(positions)
    starts = np.flatnonzero((plan.end[: shown - 1] != 0) & (plan.end[: shown - 1] != int(End.SPLIT))) + 1
    axes.add_collection(LineCollection(np.split(positions, starts), colors=_GREY, linewidths=0.5, alpha=0.75))
    marks = [
        ("goal switch", plan.rows_of(Event.SWITCH_JOINED), _PURPLE, "o", 12),
        ("goal terminal", plan.rows_of(Event.GOAL_TERMINAL), _ORANGE, "o", 12),
        ("before a reset", starts - 1, _RED, "x", 22),
        ("start", np.append(0, starts), _BLUE, "^", 22),
    ]
    for label, rows, colour, marker, size in marks:
        if len(rows := rows[rows < shown]):
            crowded = len(rows) > 100 and marker != "o"
            axes.scatter(
                positions[rows, 0],
                positions[rows, 1],
                s=size / (1 + crowded),
                color=colour,
                marker=marker,
                linewidths=1.0 * (marker == "x"),
                label=f"{label} ({len(rows):,})",
                zorder=3,
            )
    axes.set_title("Paths" + f" of the first {shown:,} rows" * (shown < plan.rows))
    axes.set(xlabel="x", ylabel="y")
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()
    axes.legend(
        loc="upper center", bbox_to_anchor=(0.5, -0.11), ncols=3, frameon=False, handletextpad=0.1, columnspacing=1
    )
