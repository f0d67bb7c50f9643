"""How a run of the engine ended. The fields follow the tuples of cpp/bindings/engine.cpp."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Literal, NamedTuple, TypeAlias

from anytile import _native, _text
from anytile._report import ActorReport, ChannelReport, LinkReport, Mark, Report, Timeline
from anytile._sim.crash import with_source_lines

Place: TypeAlias = tuple[int, int] | None


class Wait(NamedTuple):
    kind: Literal["filled", "room", "equal", "at_least", "polling", "suspended"]
    target: str
    """What it waits on; or, if it is suspended, the vendor's words for the whole wait."""
    wanted: int
    present: int
    peers: list[int]
    """The actors that could end the wait."""
    channel: int | None


class Actor(NamedTuple):
    name: str
    place: Place
    clock: int
    stalled: int
    done: bool
    daemon: bool
    site: str | None
    wait: Wait | None
    stalls: bytes
    traced_until: int | None
    waits: list[tuple[str, int]]
    marks: list[tuple[str, int, int | None]]
    arithmetic: int

    def __str__(self) -> str:
        return (
            self.name
            if self.place is None or str(self.place) in self.name
            else f"{self.name} at {self.place}"
        )


class Channel(NamedTuple):
    name: str
    place: Place
    depth: int
    slot_bytes: int
    unit: str
    pushed: int
    popped: int
    preloaded: int
    high_water: int
    producer: int | None
    consumer: int | None
    reports_leftovers: bool
    unpushed_at: str | None
    """Where its producer reserved room that it has not pushed."""
    unpopped_at: str | None
    """Where its consumer waited for what it has not popped."""

    @property
    def leftovers(self) -> int:
        return max(0, self.pushed - self.popped - self.preloaded) if self.reports_leftovers else 0


class Fault(NamedTuple):
    actor: int | None
    site: str | None
    message: str


def run_engine(
    build: Callable[[], object], schedule_seed: int | None, timed: bool
) -> tuple[bool, tuple[Any, ...]]:
    """Runs in the worker."""
    return _native.run_engine(build, schedule_seed, timed)


@dataclass(frozen=True)
class Outcome:
    finished: bool
    actors: list[Actor]
    channels: list[Channel]
    links: list[tuple[str, float, int]]
    warnings: list[str]
    reasons: tuple[str, ...]
    fault: Fault | None

    @classmethod
    def of(cls, finished: bool, records: tuple[Any, ...]) -> "Outcome":
        """`records` is empty after an untimed run that has nothing to tell."""
        actors, channels, links, warnings, reasons, fault = records or ([], [], [], [], [], None)
        return cls(
            finished,
            [Actor(*row[:7], row[7] and Wait(*row[7]), *row[8:]) for row in actors],  # type: ignore[call-arg]
            [Channel(*row) for row in channels],
            links,
            warnings,
            tuple(reasons),
            fault and Fault(*fault),
        )

    def describe_fault(self) -> str:
        assert self.fault
        who = "a kernel" if self.fault.actor is None else f"{self.actors[self.fault.actor]}:"
        where = f"\n  at {self.fault.site}" if self.fault.site else ""
        return with_source_lines(f"{who} {self.fault.message}{where}")

    def notes(self) -> list[str]:
        """The kernels' warnings, and the data that they left in channels."""
        left: dict[str, list[Channel]] = {}
        for channel in self.channels:
            if channel.leftovers:
                left.setdefault(channel.name, []).append(channel)
        notes = list(dict.fromkeys(map(with_source_lines, self.warnings)))
        for name, (first, *others) in left.items():
            where = f" at {first.place}" if first.place else ""
            where += f" and on {_text.count(len(others), 'more tile')}" if others else ""
            notes.append(
                f"{_text.count(first.pushed - first.popped, first.unit)} left in {name}{where} at the end: "
                f"{first.pushed:,} produced, {first.popped:,} consumed"
            )
        return notes

    def _link(self) -> LinkReport | None:
        """The first. Others of its name are stages of it, and the busiest of them sets its limit."""
        if not self.links:
            return None
        name, rate, nbytes = self.links[0]
        cycles = max(booked / its_rate for other, its_rate, booked in self.links if other == name)
        return LinkReport(name, nbytes, nbytes / cycles if cycles > nbytes / rate else rate)

    def report(self) -> Report:
        cycles = max((actor.clock for actor in self.actors if not actor.daemon), default=0)
        namesakes = Counter(actor.name for actor in self.actors)
        actors: dict[str, ActorReport] = {}
        for actor in self.actors:
            name = actor.name if namesakes[actor.name] == 1 else str(actor)
            while name in actors:
                name += "'"
            # An actor that was still waiting when the run ended has been stalled since.
            waiting = 0 if actor.done else max(0, cycles - actor.clock)
            end = actor.clock if actor.traced_until is None else actor.traced_until
            timeline = Timeline(end, actor.stalls, self.reasons, tuple(starmap(Mark, actor.marks)))
            waits: Counter[str] = Counter()
            for reason, stalled in [*actor.waits, ("the end of the run", waiting)]:
                waits[reason] += stalled
            actors[name] = ActorReport(
                actor.clock - actor.stalled,
                actor.stalled + waiting,
                actor.place,
                timeline,
                dict((+waits).most_common()),
            )

        channels: dict[str, ChannelReport] = {}
        for channel in self.channels:
            known = channels.get(channel.name, ChannelReport(0, 0))
            channels[channel.name] = ChannelReport(
                max(known.depth, channel.depth),
                max(known.high_water, channel.high_water),
                known.items + channel.pushed,
                known.nbytes + channel.pushed * channel.slot_bytes,
            )

        notes = self.notes()
        if cuts := [actor.traced_until for actor in self.actors if actor.traced_until is not None]:
            notes.append(
                f"The timeline is cut short from cycle {min(cuts):,}; the totals cover the whole run."
            )
        return Report(
            cycles=cycles,
            actors=actors,
            channels=channels,
            link=self._link(),
            arithmetic_cycles=sum(actor.arithmetic for actor in self.actors),
            notes=tuple(notes),
        )
