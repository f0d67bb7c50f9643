"""A report in words."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from anytile import _text

if TYPE_CHECKING:
    from anytile._report.report import Report

_SATURATED = 0.8
_MAX_ROWS = 24


def headline(report: Report) -> str:
    if report.cycles is None:
        return f"{report.title}: {report.seconds * 1e3:.3g} ms"
    return f"{report.title}: {report.cycles:,} {'modelled' if report.modelled else 'counted'} cycles"


def bottleneck(report: Report) -> str:
    if not report.cycles or not report.actors:
        return "No cycles were counted, so no bottleneck is known."
    name, busiest = max(report.actors.items(), key=lambda item: item[1].busy)
    load, used = busiest.busy / report.cycles, report.bandwidth_used or 0.0
    if report.link and used >= _SATURATED:
        return f"The bottleneck is {report.link.name} bandwidth, at {used:.0%} of its limit."
    if load >= _SATURATED:
        return f"The bottleneck is {name}, which is busy for {load:.0%} of the run."
    return f"The bottleneck is waiting: even the busiest actor, {name}, works for only {load:.0%} of the run."


def describe(report: Report) -> str:
    if report.cycles is None:
        return "\n".join([headline(report), *report.notes])
    summary = [headline(report), bottleneck(report)]
    if report.link and report.bandwidth_used is not None:
        summary.append(
            f"{_text.size(report.link.nbytes)} crossed {report.link.name}: {report.bandwidth_used:.0%} of "
            f"the limit of {report.link.bytes_per_cycle:.4g} bytes a cycle."
        )
    actors = [("actor", "busy", "stalled")]
    for label, names in _rows(report.actors):
        alike = [report.actors[name] for name in names]
        actors.append((label, _range(a.busy for a in alike), _range(a.stalled for a in alike)))
    channels = [("channel", "depth", "high water", "items", "traffic")]
    for label, names in _rows(report.channels):
        merged = [report.channels[name] for name in names]
        fill = _range(c.depth for c in merged), _range(c.high_water for c in merged)
        traffic = f"{sum(c.items for c in merged):,}", _text.size(sum(c.nbytes for c in merged))
        channels.append((label, *fill, *traffic))
    tables = [_text.table(rows) for rows in (actors, channels) if len(rows) > 1]
    return "\n\n".join(["\n".join([*summary, *report.notes]), *tables])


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
