"""Maps a kernel's grid on cores, and its streams on FIFOs.

The cores form columns of lanes. In a round each lane runs one program: a column's lanes take neighbours along
one axis of the grid, and the columns divide another axis, or the same, among them.

A core has two DMA inputs, so streams share FIFOs. The blocks that a step takes from one FIFO travel together,
as a packet. A FIFO is multicast to the cores that would get the same packets. Cores that share a FIFO must
take the same steps, so they lie along an axis on which no loop or branch round an access depends.
"""

import enum
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from anytile import ResourceError
from anytile.backend import BlockKernel
from anytile.backend.dtypes import Shape
from anytile.backend.ir import Affine, Indices, Port, Program, Scope, flat, steps
from anytile.npu._codegen.memory import packet_bytes, round_up
from anytile.npu._target import LARGEST_LOCK_VALUE, AIEArch, AIETileType, Target

Place: TypeAlias = tuple[int, int]

_FEWEST_REPLAYS = 3
"""Of a band. Fewer save less than the cores lose in waiting for all of it."""


class Reach(enum.Enum):
    """The cores that get one object of a FIFO."""

    CORE = enum.auto()  # a memory tile splits a column's stream over its lanes, or joins it
    COLUMN = enum.auto()
    ROW = enum.auto()  # one lane of every column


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

    def packet(self, step: steps.Step) -> list[Port]:
        return [port for port in step.ports if port in self.ports]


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


def factors(program: Program) -> list[Port]:
    """The two that a product reads as they arrive, in the step that takes most blocks from a loop."""
    for each in program.instructions:
        if isinstance(each, flat.AddProducts) and {each.left, each.right} <= program.taken.keys():
            found = [program.taken[factor].port for factor in (each.left, each.right)]
            step = next(step for step in program.steps if found[0] in step.ports)
            if step.ports == found and step not in program.parts:
                return found
    return []


@dataclass
class Layout:
    """One way to do it."""

    kernel: BlockKernel
    indices: Indices
    stages: Sequence[Program]
    axes: Mapping[Port | None, set[int]]
    """Those of the grid that each port's block depends on, and for None, that the steps do."""
    grid: Shape
    chip: Target
    cores: list[list[list[Place]]]
    pair: Sequence[Port]
    """The factors that have a FIFO each, if any do."""
    lane_axis: int
    column_axis: int

    def __post_init__(self) -> None:
        self.steps = [step for stage in self.stages for step in stage.steps]
        is_uniform = self.lane_axis not in self.axes[None]
        self.lanes = min(len(self.cores[0]), self.grid[self.lane_axis]) if is_uniform else 1
        self.channels = self._channels()
        if sum(each.reach is Reach.CORE for each in self.channels[:-1]) > 1:
            # One of a memory tile's outputs goes to the shim. One core adds faster than its streams run.
            self.lanes = 1 if self.kernel.library else 2
            self.channels = self._channels()
        self.shares_rows = any(each.reach is Reach.ROW for each in self.channels)
        long = ((c, c.packet(step)) for c in self.channels for step in self.steps)
        self.gathered = max((packet_bytes(p) for c, p in long if self.objects(c, p) > 1), default=0)
        """The bytes of the longest packet that takes several objects."""
        self.nbytes = self.gathered + 2 * sum(each.nbytes for each in self.channels)

        self.rounds = list(self.grid)
        """Along each axis."""
        self.rounds[self.lane_axis] = math.ceil(self.grid[self.lane_axis] / self.lanes)
        shared = self.rounds[self.column_axis]
        self.rounds[self.column_axis] = rounds = math.ceil(shared / len(self.cores))
        self.cores = [team[: self.lanes] for team in self.cores[: math.ceil(shared / rounds)]]
        homes = [team[0][0][0] for team in self.cores]
        self.shims = list(dict.fromkeys([*homes, *range(self.chip.columns)]))
        """The column whose shim and memory tile serve each column, or row, of cores."""

    @functools.cached_property
    def band(self) -> int:
        """How many blocks of the left factor a memory tile keeps, to replay in each round of the last axis.

        It is 0 if they come from DRAM every time. They do on AIE2p, whose products are slower than its DRAM.
        """
        if not self.pair or self.chip.arch is not AIEArch.AIE2:
            return 0
        (left, right, out), loops = self.channels, _repeats(self.stages[0])
        is_regular = (
            (left.reach, right.reach) == (Reach.ROW, Reach.COLUMN)
            and self.column_axis == len(self.grid) - 1
            and len(loops) == len(self.stages) == sum(bool(left.packet(step)) for step in self.steps) == 1
            and not self.axes[None]
        )
        if not is_regular:
            return 0
        scope = Scope(self.indices, [Affine(0)] * len(self.grid), {})
        blocks = (scope[loops[0].stop] - scope[loops[0].start]).fixed()
        room = self.chip.limits(AIETileType.MemTile).memory - 2 * self.lanes * out.nbytes
        fits = 0 < blocks * left.nbytes <= room and _FEWEST_REPLAYS <= self.rounds[-1] <= LARGEST_LOCK_VALUE
        return blocks if fits else 0

    def ids(self, rounds: Sequence[Affine], column: int, lane: Affine) -> list[Affine]:
        """Of a core's program. Where programs take unequal times, the columns take neighbours."""
        ids, axis = list(rounds), self.column_axis
        if axis in self.axes[None]:
            ids[axis] = ids[axis] * len(self.cores) + column
        else:
            ids[axis] += column * self.rounds[axis]
        ids[self.lane_axis] = ids[self.lane_axis] * self.lanes + lane
        return ids

    def is_idle(self, ids: Sequence[Affine]) -> bool:
        """A program past the end of the grid computes on filler, if other cores wait for it."""
        return not all(each < size for each, size in zip(ids, self.grid, strict=True))

    def programs(self, column: int, lane: int) -> list[int]:
        """A core's `Axis` for each of the grid's, as in kernels/npu/blocks.h."""
        first, second = (self.ids([Affine(n)] * len(self.grid), column, Affine(0)) for n in range(2))
        found = list[int]()
        for axis, size in enumerate(self.grid):
            start, step = first[axis].constant, (second[axis] - first[axis]).constant
            busy = size if self.shares_rows else len(range(start, size, step))
            found += 0, min(self.rounds[axis], busy), start + lane * (axis == self.lane_axis), step, size - 1
        return found

    def copies(self, channel: Channel) -> range:
        return range(self.lanes if channel.reach is Reach.ROW else len(self.cores))

    def parts(self, channel: Channel | None, packet: Sequence[Port]) -> tuple[list[Port], list[Port]]:
        """What is sent once, and what a multicast FIFO then has to send for each lane in turn."""
        own = [
            p for p in packet if channel and channel.reach is Reach.COLUMN and self.lane_axis in self.axes[p]
        ]
        return [port for port in packet if port not in own], own

    def objects(self, channel: Channel, packet: Sequence[Port]) -> int:
        once, own = map(packet_bytes, self.parts(channel, packet))
        return math.ceil((once + self.lanes * own) / channel.nbytes)

    def starts(self, channel: Channel | None, packet: Sequence[Port], lane: int) -> dict[Port, int]:
        """Of a lane's blocks, in their object or where they are gathered."""
        once, own = self.parts(channel, packet)
        skipped = lane * packet_bytes(own) if channel and self.objects(channel, packet) == 1 else 0
        return {
            p: packet_bytes([*once, *own][:n]) + skipped * (p in own) for n, p in enumerate([*once, *own])
        }

    def cost(self, room: int) -> tuple[bool, int, int]:
        """A round is longer if its lanes share a stream in its loops. Only whole packets can be split."""
        split = [channel for channel in self.channels[:-1] if channel.reach is Reach.CORE]
        is_cut = any(self.objects(each, each.packet(step)) > 1 for each in split for step in self.steps)
        looped = [step for step in self.stages[0].steps if step not in self.stages[0].parts]
        is_shared = any(each.packet(step) for each in split for step in looped or self.steps)
        excess = 0 if self.stages[1:] else max(self.nbytes - room, 0)
        return is_cut, excess, math.prod(self.rounds) * (2 + (self.lanes if is_shared else 1))

    def _channels(self) -> list[Channel]:
        """The outlet comes last."""
        reads = [port for port in self.axes if port and not port.is_written]
        if pair := self.pair:
            others = [port for port in reads if port is not pair[0]]
            inlets = [self._channel("left", pair[:1], 3), self._channel("right", others, 8, pair[1:])]
        elif self.kernel.library:
            inlets = [self._channel(f"in{name}", [port], 5) for name, port in zip("AB", reads, strict=False)]
        else:
            own = [port for port in reads if self.lane_axis in self.axes[port]]
            share = 4 if max(len({*own} & {*step.ports}) for step in self.steps) <= 2 else 8
            sides = ("in", own, share), ("shared", [port for port in reads if port not in own], 12 - share)
            inlets = [self._channel(*side) for side in sides if side[1]]
        spare = self.chip.limits(AIETileType.ShimNOCTile).descriptors - sum(c.descriptors for c in inlets)
        return [*inlets, self._channel("out", [p for p in self.axes if p and p.is_written], spare)]

    def _channel(
        self, name: str, ports: Sequence[Port], descriptors: int, usual: Sequence[Port] = ()
    ) -> Channel:
        """It is fitted to the `usual` ports, if there are such."""
        axes, reach = set[int]().union(*(self.axes[port] for port in usual or ports)), Reach.CORE
        is_same_across = self.column_axis not in axes | self.axes[None] and self.lanes <= self.chip.columns
        if name != "out" and self.lane_axis not in axes:
            reach = Reach.COLUMN
        elif name == "left" and is_same_across:
            reach = Reach.ROW  # each lane's comes from another shim
        elif name != "out" and self.lanes == 1:
            reach = Reach.COLUMN
        nbytes = max(packet_bytes({*(usual or ports)} & {*step.ports}) for step in self.steps)
        return Channel(name, frozenset(ports), reach, nbytes, descriptors)


def _repeats(program: Program) -> list[flat.Repeat]:
    return [part.repeat for part in steps.outside(program.parts) if isinstance(part, steps.Rounds)]


def dependence(indices: Indices, stages: Sequence[Program]) -> dict[Port | None, set[int]]:
    """A `Layout`'s axes."""
    axes: dict[Port | None, set[int]] = {}
    for stage, is_written in (stages[0], False), (stages[-1], True):
        for port in (port for step in stage.steps for port in step.ports if port.is_written == is_written):
            window = port.window
            axes[port] = indices.grid_axes([window.offset, *window.strides, *window.bounds] if window else [])
    axes[None] = indices.grid_axes(limit for each in _repeats(stages[0]) for limit in (each.start, each.stop))
    return axes


def best_layout(
    kernel: BlockKernel,
    indices: Indices,
    stages: Sequence[Program],
    grid: Shape,
    chip: Target,
    places: Sequence[Place],
    room: int,
) -> Layout:
    """`room` is the bytes that a core has left for objects."""
    if len(stages) > len(places):
        holder = chip.name if len(places) == len(chip.places(AIETileType.CoreTile)) else "tiles="
        raise ResourceError(
            f"{indices.name} has {len(stages)} stages, each of which takes a core, and {holder} has "
            f"{len(places)}; use fewer calls of anytile.stage, or a wider device"
        )
    axes = dependence(indices, stages)
    cores, pairs = teams(chip, places, len(stages)), [factors(stages[0])]
    # Two streams can feed only two lanes. One can alternate between factors that are whole, and all it has.
    if len(axes) == 4 and pairs[0] and all(indices.known.get(each.stop) == 1 for each in _repeats(stages[0])):
        pairs.append([])
    narrowed = ([team[:lanes] for team in cores] for lanes in range(len(cores[0]), 0, -1))
    # All axes of one program are alike.
    tried = [axis for axis, size in enumerate(grid) if size > 1 or axis == grid.index(1)]
    choices = itertools.product(narrowed, pairs, tried, tried)
    layouts = (Layout(kernel, indices, stages, axes, grid, chip, *each) for each in choices)
    return min(layouts, key=lambda layout: layout.cost(room))
