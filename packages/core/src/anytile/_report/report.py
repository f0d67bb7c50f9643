from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from anytile._report.data import as_data
from anytile._report.text import ON_THE_CHIP, SATURATED, bottleneck, describe

if TYPE_CHECKING:
    from anytile._protocols import Tile


class Mark(NamedTuple):
    """A zone that a kernel named or, with no end, an event."""

    name: str
    start: int
    end: int | None


@dataclass(frozen=True)
class Timeline:
    """When an actor was stalled, and why. It was busy in between, from cycle 0 to `end`."""

    end: int
    stalls: bytes = b""
    """Rows of three 64-bit words: start, end, and a position in `reasons`."""
    reasons: tuple[str, ...] = ()
    marks: tuple[Mark, ...] = ()

    def spans(self) -> Iterator[tuple[int, int, str | None]]:
        """Start, end and reason, which is None while busy."""
        clock = 0
        for start, end, reason in np.frombuffer(self.stalls, np.uint64).reshape(-1, 3).tolist():
            if start > clock:
                yield clock, start, None
            yield start, end, self.reasons[reason]
            clock = end
        if self.end > clock:
            yield clock, self.end, None


@dataclass(frozen=True)
class ActorReport:
    busy: int
    stalled: int
    tile: tuple[int, int] | None = None
    timeline: Timeline | None = field(default=None, repr=False)
    waits: Mapping[str, int] = field(default_factory=dict)
    """The stalled cycles by what it waited for, the most first."""


@dataclass(frozen=True)
class ChannelReport:
    """Channels that share a name on several tiles are one entry: the greatest depth, and all the traffic."""

    depth: int
    high_water: int
    items: int = 0
    nbytes: int = 0


@dataclass(frozen=True)
class LinkReport:
    """Traffic through the resource that bounds the device's bandwidth."""

    name: str
    nbytes: int
    bytes_per_cycle: float
    """Its limit, which may depend on how the traffic is shared among reads, writes and short runs."""


@dataclass(frozen=True)
class CardModel:
    """What turns a chip's cycles into a prediction of the time that a call takes on its card."""

    clock_hz: float
    compute_units: int
    """How many vector or matrix units the whole chip has."""
    launch_seconds: float
    design_change_seconds: float = 0.0
    host_bytes_per_second: float | None = None
    """The rate of the link to the card. None if the chip shares the host's memory."""
    accuracy: str = "No measurement has checked this."
    """A sentence on the error of its predictions."""


@dataclass(frozen=True)
class Report:
    """What `Kernel.profile` returns. Two runs of one program give equal reports, `seconds` aside."""

    seconds: float = field(default=0.0, compare=False)
    """The time that the launch took on this host, without compiling or staging."""
    cycles: int | None = None
    modelled: bool = True
    """False only if the cycles were counted on RTL."""
    actors: Mapping[str, ActorReport] = field(default_factory=dict)
    channels: Mapping[str, ChannelReport] = field(default_factory=dict)
    link: LinkReport | None = None
    arithmetic_cycles: int = 0
    """What the work would take one vector or matrix unit at its peak rate."""
    card: CardModel | None = field(default=None, repr=False)
    memory: Mapping[tuple[int, int], Mapping[str, int]] = field(default_factory=dict)
    """For each tile that is used, by column and row: the bytes of each thing in its memory."""
    notes: tuple[str, ...] = ()
    """What was amiss but not fatal, such as data left in a channel."""
    launches: int = 1
    design_changes: int = field(default=0, compare=False)
    """How often the call made the device load another design: other programs and routes."""
    host_bytes: int = field(default=0, compare=False)
    """What the host copied or rearranged for this call."""
    title: str = ""
    tiles: Sequence[Tile] = field(default=(), repr=False)

    @property
    def bandwidth_used(self) -> float | None:
        """The fraction of the device's bandwidth limit that the launch reached."""
        if not self.link or not self.cycles:
            return None
        return self.link.nbytes / self.link.bytes_per_cycle / self.cycles

    @property
    def arithmetic_used(self) -> float | None:
        """The fraction of the peak rate of all the chip's vector or matrix units that the launch reached."""
        if not self.card or not self.cycles:
            return None
        return self.arithmetic_cycles / self.card.compute_units / self.cycles

    @property
    def roofline(self) -> float | None:
        """The share of the chip's roofline: the greater of `bandwidth_used` and `arithmetic_used`."""
        shares = [share for share in (self.bandwidth_used, self.arithmetic_used) if share is not None]
        return max(shares, default=None)

    @property
    def predicted(self) -> dict[str, float]:
        """The parts of `predicted_seconds`."""
        if not self.card or self.cycles is None:
            return {}
        card = self.card
        parts = {
            "launches": self.launches * card.launch_seconds,
            "changes of design": self.design_changes * card.design_change_seconds,
            "the host's link": self.host_bytes / (card.host_bytes_per_second or math.inf),
        }
        return {ON_THE_CHIP: self.cycles / card.clock_hz} | {name: s for name, s in parts.items() if s}

    @property
    def predicted_seconds(self) -> float | None:
        """A model's estimate of the call's time on a card. None on a device that has no model."""
        return sum(parts.values()) if (parts := self.predicted) else None

    @property
    def bound_by(self) -> str | None:
        """The largest part of `predicted`. On the chip: a link, "arithmetic", an actor, or "waiting"."""
        parts = self.predicted
        if (largest := max(parts, key=parts.__getitem__, default=ON_THE_CHIP)) != ON_THE_CHIP:
            return largest
        if not self.cycles:
            return None
        if self.link and (self.bandwidth_used or 0) >= SATURATED:
            return self.link.name
        if (self.arithmetic_used or 0) >= SATURATED:
            return "arithmetic"
        name = max(self.actors, key=lambda name: self.actors[name].busy, default=None)
        return name if name and self.actors[name].busy >= SATURATED * self.cycles else "waiting"

    @property
    def bottleneck(self) -> str:
        """One sentence on what limits the cycles."""
        return bottleneck(self)

    def to_json(self) -> str:
        """One line, with all but the timelines, which `save_trace` writes."""
        return json.dumps(as_data(self))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write Chrome trace JSON, which Perfetto opens. One cycle is shown as one microsecond."""
        from anytile._files import write_whole
        from anytile._report.trace import chrome_trace

        write_whole(path, chrome_trace(self).encode())

    def save_svg(self, path: str | os.PathLike[str]) -> None:
        """Write the picture that a notebook shows: the timeline and the tile grid."""
        from anytile._files import write_whole

        write_whole(path, self._repr_svg_().encode())

    def _repr_svg_(self) -> str:
        from anytile._report.picture import draw

        return draw(self)

    def __str__(self) -> str:
        return describe(self)
