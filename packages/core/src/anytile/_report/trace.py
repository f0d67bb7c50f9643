"""A report as Chrome trace JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from anytile._report.text import headline

if TYPE_CHECKING:
    from anytile._report.report import Mark, Report


def chrome_trace(report: Report) -> str:
    events: list[dict[str, Any]] = [_label("process_name", 0, headline(report))]
    for number, (name, actor) in enumerate(report.actors.items()):
        thread = 2 * number + 1
        events.append(_label("thread_name", thread, name))
        if actor.timeline:
            for start, end, reason in actor.timeline.spans():
                label, category = (f"stalled: {reason}", "stalled") if reason else ("busy", "busy")
                events.append(_span(label, category, thread, start, end - start))
            # A zone need not nest with the stalls, so marks have a track of their own.
            if actor.timeline.marks:
                events += _marks(actor.timeline.marks, name, thread + 1)
    if all(event["ph"] == "M" for event in events):
        length = report.seconds * 1e6 if report.cycles is None else report.cycles
        events.append(_span(report.title, "launch", 0, 0, length))
    return json.dumps({"traceEvents": events})


def _marks(marks: Sequence[Mark], actor: str, thread: int) -> Iterator[dict[str, Any]]:
    yield _label("thread_name", thread, f"{actor}: zones")
    for name, start, end in marks:
        if end is None:
            yield {"ph": "i", "name": name, "cat": "event", "pid": 1, "tid": thread, "ts": start, "s": "t"}
        else:
            yield _span(name, "zone", thread, start, end - start)


def _label(kind: str, thread: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": 1, "tid": thread, "args": {"name": name}}


def _span(name: str, category: str, thread: int, start: float, length: float) -> dict[str, Any]:
    return {"ph": "X", "name": name, "cat": category, "pid": 1, "tid": thread, "ts": start, "dur": length}
