"""Maps a kernel's grid on cores, and its streams on FIFOs.

The cores form columns of lanes. In a round each lane runs one program: a column's lanes take neighbours along
one axis of the grid, and the columns divide another axis, or the same, among them.

A core has two DMA inputs, so streams share FIFOs. The blocks that a step takes from one FIFO travel together,
as a packet. A FIFO is multicast to the cores that would get the same packets.
"""

import enum
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from anytile import ResourceError
from anytile.backend.dtypes import Shape
from anytile.npu._codegen.affine import Affine, grid_axes
from anytile.npu._codegen.steps import Port, Step, Steps, round_up
from anytile.npu._target import AIETileType, Target

Place: TypeAlias = tuple[int, int]


class Reach(enum.Enum):
    """The cores that get one object of a FIFO."""

    CORE = (
        enum.auto()
    )  # a memory tile splits a column's stream over its lanes, if it has several, or joins it
    COLUMN = enum.auto()
    ROW = enum.auto()  # one lane of every column


@dataclass(frozen=True)
class Visit:
    """Steps that share one packet of each FIFO, and the rounds of their loop."""

    steps: Sequence[Step]
    count: int

    @property
    def ports(self) -> list[Port]:
        return list(dict.fromkeys(port for step in self.steps for port in step.ports.values()))


@dataclass(frozen=True)
class Channel:
    """A FIFO between the shims and the cores, of which each column or row has one."""

    name: str
    ports: frozenset[Port]
    reach: Reach
    nbytes: int
    """Of an object."""
    descriptors: int
    """Its share of a shim's."""
    operand: Port | None
    """The matmul's, whose size and layout its objects have. Any other packet is copied out of them."""

    def packet(self, visit: Visit) -> list[Port]:
        return [port for port in visit.ports if port in self.ports]

    def is_copied(self, packet: Sequence[Port]) -> bool:
        return self.operand is not None and self.operand not in packet


def visits(steps: Steps) -> list[Visit]:
    """If each pass over a row has one round, all pop the same blocks. They are sent once, and stay."""
    ends = [*steps.cores[0], *(steps.cores[-1] if steps.cores[1:] else ())]
    counts = [step.count for step in ends]
    if set(counts) == {1} and not steps.dot:
        return [Visit(ends, 1)]
    return [Visit([step], count) for step, count in zip(ends, counts, strict=True)]


def teams(chip: Target, places: Sequence[Place], stages: int = 1) -> list[list[list[Place]]]:
    """For each column and lane, a core for each stage.

    Those wind up one column and down the next, so that each shares memory with the last.
    """
    sizes = range(stages, round_up(stages, len(chip.core_rows)) + 1)
    size = max(sizes, key=lambda n: (min(len(places) // n, chip.columns) * (n // stages), n))
    found = []
    for start in range(0, len(places) - size + 1, size)[: chip.columns]:
        first, cores = places[start][0], places[start : start + size]
        path = sorted(cores, key=lambda place: (place[0], place[1] * (-1) ** (place[0] - first)))
        found.append([path[lane * stages :][:stages] for lane in range(size // stages)])
    return found


class Layout:
    """One way to do it."""

    def __init__(
        self, steps: Steps, grid: Shape, chip: Target, cores: list[list[list[Place]]], axes: Sequence[int]
    ) -> None:
        self.steps, self.grid, self.chip, self.visits = steps, grid, chip, visits(steps)
        self._lane_axis, self._column_axis = axes
        self.lanes = min(len(cores[0]), grid[self._lane_axis])
        self.channels = self._channels()
        self.shares_rows = any(each.reach is Reach.ROW for each in self.channels)
        if (splits := sum(each.reach is Reach.CORE for each in self.channels[:-1])) > 1:
            # One of a memory tile's outputs goes to the shim.
            self.lanes = min(self.lanes, (chip.limits(AIETileType.MemTile).channels - 1) // splits)

        if splits > 1 and steps.kernel.library:
            self.lanes = 1  # one core adds faster than its streams bring operands

        self.rounds = list(grid)
        """Along each axis."""
        self.rounds[self._lane_axis] = math.ceil(grid[self._lane_axis] / self.lanes)
        shared = self.rounds[self._column_axis]
        self.rounds[self._column_axis] = math.ceil(shared / len(cores))
        self.cores = [
            team[: self.lanes] for team in cores[: math.ceil(shared / self.rounds[self._column_axis])]
        ]
        homes = [team[0][0][0] for team in self.cores]
        self.shims = list(dict.fromkeys([*homes, *range(chip.columns)]))
        """The column whose shim and memory tile serve each column, or row, of cores."""

    def ids(self, rounds: Sequence[Affine], column: int, lane: Affine) -> list[Affine]:
        """Of a core's program."""
        ids = list(rounds)
        ids[self._column_axis] += column * self.rounds[self._column_axis]
        ids[self._lane_axis] = ids[self._lane_axis] * self.lanes + lane
        return ids

    def is_idle(self, ids: Sequence[Affine]) -> bool:
        """A program past the end of the grid computes on filler."""
        return not all((each + -size).is_negative() for each, size in zip(ids, self.grid, strict=True))

    def copies(self, channel: Channel) -> range:
        return range(self.lanes if channel.reach is Reach.ROW else len(self.cores))

    def nbytes(self, ports: Iterable[Port]) -> int:
        return sum(port.nbytes(self.steps.sizes) for port in ports)

    def parts(self, channel: Channel, packet: Sequence[Port]) -> tuple[list[Port], list[Port]]:
        """What is sent once, and what a multicast FIFO then has to send for each lane in turn."""
        own = [p for p in packet if channel.reach is Reach.COLUMN and self._lane_axis in self._axes([p])]
        return [port for port in packet if port not in own], own

    def objects(self, channel: Channel, packet: Sequence[Port]) -> int:
        once, own = map(self.nbytes, self.parts(channel, packet))
        return math.ceil((once + self.lanes * own) / channel.nbytes)

    def cost(self) -> float:
        """A round takes longer if its lanes share a stream. A memory tile cannot split a long packet."""
        split = [channel for channel in self.channels[:-1] if channel.reach is Reach.CORE]
        if any(self.objects(each, each.packet(visit)) > 1 for each in split for visit in self.visits):
            return math.inf
        return math.prod(self.rounds) * (2 + (self.lanes if split else 1))

    def _axes(self, ports: Iterable[Port]) -> set[int]:
        indices = (index for p in ports if p.window for index in (p.window.offset, *p.window.bounds))
        return set[int]().union(*(grid_axes(self.steps, index) for index in indices))

    def _channels(self) -> list[Channel]:
        """The outlet comes last."""
        ports = dict.fromkeys(port for visit in self.visits for port in visit.ports if not port.is_handed_on)
        reads = [port for port in ports if not port.is_written]
        if self.steps.dot:
            left, right = (
                next(p for p in reads if {axis, "inner"} == {*p.axes}) for axis in ("rows", "columns")
            )
            others = [port for port in reads if port != left]
            inlets = [self._channel("left", [left], 3, left), self._channel("right", others, 8, right)]
        elif self.steps.kernel.library:
            inlets = [self._channel(f"in{name}", [port], 5) for name, port in zip("AB", reads, strict=False)]
        else:
            own = [port for port in reads if self._lane_axis in self._axes([port])]
            share = 4 if len(own) <= 2 else 8  # a block may take two descriptors, with its filler
            sides = ("in", own, share), ("shared", [port for port in reads if port not in own], 12 - share)
            inlets = [self._channel(*side) for side in sides if side[1]]
        spare = self.chip.limits(AIETileType.ShimNOCTile).descriptors - sum(
            each.descriptors for each in inlets
        )
        return [*inlets, self._channel("out", [port for port in ports if port.is_written], spare)]

    def _channel(
        self, name: str, ports: list[Port], descriptors: int, operand: Port | None = None
    ) -> Channel:
        axes, reach = self._axes([operand] if operand else ports), Reach.CORE
        if name != "out" and self._lane_axis not in axes:
            reach = Reach.COLUMN
        elif name == "left" and self._column_axis not in axes and self.lanes <= self.chip.columns:
            reach = Reach.ROW  # each lane's comes from another shim
        packets = [[operand]] if operand else [set(ports).intersection(visit.ports) for visit in self.visits]
        return Channel(name, frozenset(ports), reach, max(map(self.nbytes, packets)), descriptors, operand)


def best_layout(steps: Steps, grid: Shape, chip: Target, places: Sequence[Place]) -> Layout:
    if (stages := len(steps.cores)) > len(places):
        holder = chip.name if len(places) == len(chip.places(AIETileType.CoreTile)) else "tiles="
        raise ResourceError(
            f"{steps.name} has {stages} stages, each of which takes a core, and {holder} has {len(places)}; "
            "use fewer calls of anytile.stage, or a wider device"
        )
    cores, choices = teams(chip, places, stages), itertools.product(range(len(grid)), repeat=2)
    return min((Layout(steps, grid, chip, cores, axes) for axes in choices), key=Layout.cost)
