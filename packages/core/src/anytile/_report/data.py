"""A report as JSON's types."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anytile._report.report import Report

_PLAIN = (
    *("title", "seconds", "cycles", "modelled", "launches", "design_changes", "host_bytes", "notes"),
    *("predicted_seconds", "predicted", "bound_by", "roofline", "bandwidth_used", "arithmetic_used"),
)


def as_data(report: Report) -> dict[str, Any]:
    return {name: getattr(report, name) for name in _PLAIN} | {
        "card": report.card and asdict(report.card),
        "link": report.link and asdict(report.link),
        "actors": {
            name: {
                "busy": actor.busy,
                "stalled": actor.stalled,
                "tile": actor.tile,
                "waits": dict(actor.waits),
            }
            for name, actor in report.actors.items()
        },
        "channels": {name: asdict(channel) for name, channel in report.channels.items()},
        "memory": [{"tile": tile, "bytes": dict(contents)} for tile, contents in report.memory.items()],
    }
