"""A report as SVG: a lane of time for each actor, beside the grid of tiles."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from anytile._protocols import TileKind
from anytile._report.text import headline

if TYPE_CHECKING:
    from anytile._report.report import ActorReport, Mark, Report

_MARGIN, _TOP = 16, 78
_LABEL_WIDTH, _LANE_WIDTH, _LANE_HEIGHT = 170, 520, 15
_GRID_WIDTH, _LABELLED_CELL = 220, 26
_MAX_LANES, _MAX_LABEL = 24, 26

_INK, _FAINT, _ZONE = "#1f2933", "#7b8794", "#c2410c"
_STALLED, _BUSY = (246, 224, 186), (31, 111, 178)
_KINDS = {TileKind.COMPUTE: "core", TileKind.MEMORY: "mem", TileKind.IO: "I/O"}
_IDLE = {TileKind.COMPUTE: "#eef1f4", TileKind.MEMORY: "#dfe9df", TileKind.IO: "#e9e2ee"}


def draw(report: Report) -> str:
    lanes = _choose_lanes(report)
    grid_left = _MARGIN + _LABEL_WIDTH + _LANE_WIDTH + 60
    columns = max((tile.col for tile in report.tiles), default=0) + 1
    rows = max((tile.row for tile in report.tiles), default=0) + 1
    cell = min(34.0, _GRID_WIDTH / columns)
    width = grid_left + _GRID_WIDTH + _MARGIN
    height = _TOP + max(len(lanes) * _LANE_HEIGHT, rows * cell) + 52

    canvas = _Canvas(width, height)
    canvas.text(_MARGIN, 26, headline(report), size=15, weight="bold")
    canvas.text(_MARGIN, 46, report.bottleneck, size=12)
    if report.cycles:
        _draw_lanes(canvas, lanes, report.cycles)
        _draw_legend(canvas, height - 14, f"{len(lanes)} of {len(report.actors)} actors")
    canvas.text(grid_left, _TOP - 8, "tiles, by their busiest actor", colour=_FAINT)
    _draw_grid(canvas, report, grid_left, cell, rows)
    return ElementTree.tostring(canvas.root, encoding="unicode")


class _Canvas:
    def __init__(self, width: float, height: float) -> None:
        size = {"width": f"{width:g}", "height": f"{height:g}", "viewBox": f"0 0 {width:g} {height:g}"}
        self.root = ElementTree.Element(
            "svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", **size}
        )
        self.box(0, 0, width, height, "white")

    def box(self, x: float, y: float, width: float, height: float, fill: str, tip: str = "") -> None:
        place = {"x": f"{x:g}", "y": f"{y:g}", "width": f"{width:g}", "height": f"{height:g}"}
        box = ElementTree.SubElement(self.root, "rect", place, fill=fill)
        if tip:
            ElementTree.SubElement(box, "title").text = _printable(tip)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        size: int = 11,
        colour: str = _INK,
        anchor: str = "start",
        weight: str = "normal",
    ) -> None:
        style = {"font-size": str(size), "text-anchor": anchor, "font-weight": weight}
        label = ElementTree.SubElement(self.root, "text", style, x=f"{x:g}", y=f"{y:g}", fill=colour)
        label.text = _printable(text)


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(
        character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in text
    )


def _shade(load: float) -> str:
    return "#" + "".join(f"{round(a + (b - a) * load):02x}" for a, b in zip(_STALLED, _BUSY, strict=True))


def _choose_lanes(report: Report) -> list[tuple[str, ActorReport]]:
    """When there are too many to show, the busiest few of each family of names."""
    members: dict[str, list[str]] = defaultdict(list)
    for name in sorted(report.actors, key=lambda name: -report.actors[name].busy):
        members[re.sub(r"\d+", "", name)].append(name)
    in_turns = [name for turn in zip_longest(*members.values()) for name in turn if name is not None]
    shown = set(in_turns[:_MAX_LANES])
    return [(name, actor) for name, actor in report.actors.items() if name in shown]


def _draw_lanes(canvas: _Canvas, lanes: Sequence[tuple[str, ActorReport]], cycles: int) -> None:
    left = _MARGIN + _LABEL_WIDTH
    for number, (name, actor) in enumerate(lanes):
        top = _TOP + number * _LANE_HEIGHT
        label = name if len(name) <= _MAX_LABEL else f"{name[: _MAX_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"
        canvas.text(left - 8, top + 10, label, anchor="end")
        x = left
        for load, run in groupby(_loads(actor, cycles)):
            pixels = len(list(run))
            canvas.box(x, top, pixels, _LANE_HEIGHT - 3, _shade(load))
            x += pixels
        _draw_marks(canvas, actor.timeline.marks if actor.timeline else (), left, top, cycles)
        canvas.text(
            left + _LANE_WIDTH + 36, top + 10, f"{actor.busy / cycles:.0%}", anchor="end", colour=_FAINT
        )
    for quarter, anchor in enumerate(("start", "middle", "middle", "middle", "end")):
        x = left + _LANE_WIDTH * quarter // 4
        canvas.text(x, _TOP - 8, f"{cycles * quarter // 4:,}", anchor=anchor, colour=_FAINT)
    canvas.text(left - 8, _TOP - 8, "cycle", anchor="end", colour=_FAINT)


def _draw_marks(canvas: _Canvas, marks: Sequence[Mark], left: int, top: int, cycles: int) -> None:
    """A zone is a bar under its lane, and an event a tick across it. Each pixel shows one of each."""
    drawn = set()
    for name, start, end in marks:
        x = min(start * _LANE_WIDTH // cycles, _LANE_WIDTH - 1)
        if (x, end is None) in drawn:
            continue
        drawn.add((x, end is None))
        if end is None:
            canvas.box(left + x, top, 1, _LANE_HEIGHT - 3, _INK, f"{name}, at cycle {start:,}")
        else:
            width = max(1, min(end, cycles) * _LANE_WIDTH // cycles - x - 1)
            canvas.box(
                left + x, top + _LANE_HEIGHT - 5, width, 3, _ZONE, f"{name}, for {end - start:,} cycles"
            )


def _loads(actor: ActorReport, cycles: int) -> list[float]:
    """The busy fraction of each pixel, in eighths, so that the picture's size does not follow the run's."""
    if not actor.timeline:
        return [actor.busy / max(1, actor.busy + actor.stalled)] * _LANE_WIDTH
    times, worked = [0], [0]
    for start, end, reason in actor.timeline.spans():
        times.append(end)
        worked.append(worked[-1] + (0 if reason else end - start))
    edges = np.linspace(0, cycles, _LANE_WIDTH + 1)
    loads = np.diff(np.interp(edges, times, worked)) / np.diff(edges)
    return [round(load * 8) / 8 for load in loads[edges[:-1] < actor.timeline.end]]


def _draw_legend(canvas: _Canvas, baseline: float, note: str) -> None:
    left = _MARGIN + _LABEL_WIDTH
    for offset, label, load in ((0, "busy", 1), (70, "stalled", 0)):
        canvas.box(left + offset, baseline - 10, 12, 12, _shade(load))
        canvas.text(left + offset + 17, baseline, label)
    canvas.text(left + _LANE_WIDTH, baseline, note, anchor="end", colour=_FAINT)


def _draw_grid(canvas: _Canvas, report: Report, left: float, cell: float, rows: int) -> None:
    residents = defaultdict(list)
    for name, actor in report.actors.items():
        residents[actor.tile].append((actor.busy, name))
    for tile in report.tiles:
        fill, tip = _IDLE[tile.kind], f"{tile.kind.value} tile ({tile.col}, {tile.row})"
        if report.cycles and (here := residents.get((tile.col, tile.row))):
            busy, name = max(here)
            fill, tip = (
                _shade(min(1, busy / report.cycles)),
                f"{tip}: {name}, {busy / report.cycles:.0%} busy",
            )
        x, y = left + tile.col * cell, _TOP + (rows - 1 - tile.row) * cell
        canvas.box(x, y, cell - 2, cell - 2, fill, tip)
        if cell >= _LABELLED_CELL:
            canvas.text(x + cell / 2 - 1, y + cell / 2 + 2, _KINDS[tile.kind], size=9, anchor="middle")
