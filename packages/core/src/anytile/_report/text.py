"""A report in words."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from anytile import _text

if TYPE_CHECKING:
    from anytile._report.report import ActorReport, Report

ON_THE_CHIP = "on the chip"
SATURATED = 0.8
_MAX_ROWS = 24
_MAX_LISTED = 3


def headline(report: Report) -> str:
    if report.cycles is None:
        return f"{report.title}: {report.seconds * 1e3:.3g} ms"
    return f"{report.title}: {report.cycles:,} {'modelled' if report.modelled else 'counted'} cycles"


def bottleneck(report: Report) -> str:
    if not report.cycles or not report.actors:
        return "No cycles were counted, so no bottleneck is known."
    name, busiest = max(report.actors.items(), key=lambda item: item[1].busy)
    load, used = busiest.busy / report.cycles, report.bandwidth_used or 0.0
    if report.link and used >= SATURATED:
        return f"The bottleneck is {report.link.name} bandwidth, at {used:.0%} of its limit."
    if load >= SATURATED:
        return f"The bottleneck is {name}, which is busy for {load:.0%} of the run."
    return f"The bottleneck is waiting: even the busiest actor, {name}, works for only {load:.0%} of the run."


def prediction(report: Report) -> list[str]:
    if not report.card or report.predicted_seconds is None:
        return []
    parts = ", ".join(
        f"{_text.duration(seconds)} {name if name == ON_THE_CHIP else f'for {name}'}"
        for name, seconds in report.predicted.items()
    )
    return [f"Predicted: {_text.duration(report.predicted_seconds)} ({parts}). {report.card.accuracy}"]


def describe(report: Report) -> str:
    if report.cycles is None:
        return "\n".join([headline(report), *report.notes])
    summary = [headline(report), bottleneck(report)]
    if report.link and report.bandwidth_used is not None:
        summary.append(
            f"{_text.size(report.link.nbytes)} crossed {report.link.name}: {report.bandwidth_used:.0%} of "
            f"the limit of {report.link.bytes_per_cycle:.4g} bytes a cycle."
        )
    if report.arithmetic_used:
        summary.append(
            f"Its arithmetic reached {report.arithmetic_used:.0%} of the peak, "
            f"and the run {report.roofline:.0%} of the chip's roofline."
        )
    if report.design_changes:
        summary.append(f"The device changed its design {_text.count(report.design_changes, 'time')}.")
    summary += prediction(report)
    actors = [("actor", "busy", "stalled", "waited for")]
    for label, names in _rows(report.actors):
        alike = [report.actors[name] for name in names]
        actors.append((label, _range(a.busy for a in alike), _range(a.stalled for a in alike), _waits(alike)))
    channels = [("channel", "depth", "high water", "items", "traffic")]
    for label, names in _rows(report.channels):
        merged = [report.channels[name] for name in names]
        fill = _range(c.depth for c in merged), _range(c.high_water for c in merged)
        traffic = f"{sum(c.items for c in merged):,}", _text.size(sum(c.nbytes for c in merged))
        channels.append((label, *fill, *traffic))
    tables = [
        _text.table(rows) for rows in (actors, channels, _marks(report), _memory(report)) if len(rows) > 1
    ]
    return "\n\n".join(["\n".join([*summary, *report.notes]), *tables])


def _waits(actors: Sequence[ActorReport]) -> str:
    totals = sum((Counter(actor.waits) for actor in actors), Counter[str]())
    shares = [(why, cycles / totals.total()) for why, cycles in totals.most_common(_MAX_LISTED)]
    return ", ".join(f"{why} {share:.0%}" for why, share in shares if share >= 0.01)


def _marks(report: Report) -> list[tuple[str, ...]]:
    lengths: dict[str, list[int | None]] = defaultdict(list)
    for actor in report.actors.values():
        for name, start, end in actor.timeline.marks if actor.timeline else ():
            lengths[name].append(None if end is None else end - start)
    rows: list[tuple[str, ...]] = [("zone or event", "times", "cycles each")]
    for name, found in list(lengths.items())[:_MAX_ROWS]:
        zones = [length for length in found if length is not None]
        rows.append((name, f"{len(found):,}", _range(zones) if zones else ""))
    return rows


def _memory(report: Report) -> list[tuple[str, ...]]:
    """Past a screenful, tiles that hold as much are one row."""
    capacities = {(tile.col, tile.row): tile.memory for tile in report.tiles}
    alike = defaultdict(list)
    for tile, contents in report.memory.items():
        alike[tile if len(report.memory) <= _MAX_ROWS else sum(contents.values())].append(tile)
    rows: list[tuple[str, ...]] = [("tile", "memory used", "largest")]
    for first, *others in alike.values():
        contents = Counter(report.memory[first])
        used = _text.size(contents.total())
        if capacity := capacities.get(first):
            used += f" of {_text.size(capacity)}"
        largest = ", ".join(f"{name} {_text.size(size)}" for name, size in contents.most_common(_MAX_LISTED))
        rows.append((f"{first} and {len(others)} more" if others else str(first), used, largest))
    return rows


def _rows(names: Iterable[str]) -> list[tuple[str, list[str]]]:
    """A row for each name or, past a screenful, for each family of names that differ only in numbers."""
    listed = list(names)
    if len(listed) <= _MAX_ROWS:
        return [(name, [name]) for name in listed]
    families = defaultdict(list)
    for name in listed:
        families[re.sub(r"\d+", "*", name)].append(name)
    return [(f"{len(all_)} x {family}" if all_[1:] else all_[0], all_) for family, all_ in families.items()]


def _range(values: Iterable[int]) -> str:
    ordered = sorted(values)
    return f"{ordered[0]:,}" if ordered[0] == ordered[-1] else f"{ordered[0]:,} to {ordered[-1]:,}"
