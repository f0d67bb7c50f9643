"""The parts of a design and how they are joined. Cores and the sequence keep their MLIR."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from anytile.npu._mlir import aie, standard
from anytile.npu._mlir.syntax import Iteration, Packet, Pairs, Site, site_of
from anytile.npu._target import AIETileType, Target

Place: TypeAlias = tuple[int, int]


def located(where: Site | Operation | None, message: str) -> str:
    site = site_of(where) if isinstance(where, Operation) else where
    return message if site is None else f"{site}: {message}"


@dataclass(frozen=True)
class ArrayType:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(eq=False)
class Tile:
    """Coordinates are None until the placer fills them in. Memory tiles and shims may then share a place."""

    kind: AIETileType
    col: int | None
    row: int | None
    site: Site | None
    allocation: str | None = None
    """Its `allocation_scheme`."""

    @property
    def place(self) -> Place:
        assert self.col is not None and self.row is not None
        return self.col, self.row

    def __str__(self) -> str:
        col, row = ("?" if coordinate is None else coordinate for coordinate in (self.col, self.row))
        return f"{self.kind.noun} ({col}, {row})"


@dataclass(eq=False, repr=False)
class End:
    """The producer of a FIFO, whose index is 0, or one of its consumers."""

    fifo: Fifo
    index: int
    tile: Tile
    type: ArrayType
    memref: MemRefType
    dims: Pairs
    """The order in which its DMA walks an object."""
    channel: int | None = None
    """The DMA channel that it asks for."""
    is_stream: bool = False
    """Whether it is a core's own port, which has no objects."""
    largest_acquire: int = 0
    link: Link | None = None

    @property
    def produces(self) -> bool:
        return self.index == 0

    @property
    def declared_depth(self) -> int:
        depth = self.fifo.depth
        return depth if isinstance(depth, int) else depth[self.index]


@dataclass(eq=False)
class Fifo:
    name: str
    depth: int | tuple[int, ...]
    site: Site | None
    ends: list[End] = field(default_factory=list)
    repeats: int = 1
    iterations: int | None = None
    """How often a memory tile's DMA goes round the objects before it stops."""
    padding: Pairs = ()
    pad_word: int = 0
    initial: tuple[bytes, ...] = ()
    via_dma: bool = False
    in_packets: bool = False
    """Its packets have an id of their own and lose their headers, so only routing can tell."""
    packet_id: int | None = None
    synchronized: bool = True
    delegate: Tile | None = None

    @property
    def producer(self) -> End:
        return self.ends[0]

    @property
    def consumers(self) -> list[End]:
        return self.ends[1:]


@dataclass(eq=False)
class Link:
    """FIFOs that pass through one tile's memory. `offsets` cut an object for a split or a join."""

    inputs: list[End]
    outputs: list[End]
    offsets: tuple[int, ...]
    site: Site | None

    @property
    def lengths(self) -> list[int]:
        """The elements of each part."""
        return [stop - start for start, stop in pairwise((*self.offsets, self.owner.type.size))]

    @property
    def owner(self) -> End:
        """The end whose objects are the ones in memory."""
        first_in, first_out = self.inputs[0], self.outputs[0]
        if len(self.outputs) > 1:
            return first_in
        grows = first_out.type.nbytes > first_in.type.nbytes and not first_out.fifo.padding
        return first_out if len(self.inputs) > 1 or first_out.fifo.initial or grows else first_in


@dataclass(eq=False)
class Buffer:
    name: str
    tile: Tile
    type: ArrayType
    initial: bytes | None
    site: Site | None
    address: int | None = None
    is_aligned: bool = True
    bank: int | None = None


@dataclass(eq=False)
class Lock:
    name: str
    tile: Tile
    initial: int
    site: Site | None
    number: int | None = None
    is_named: bool = True


@dataclass(frozen=True)
class Port:
    """Where a stream begins or ends: a DMA channel, or a core's own port on the switch."""

    tile: Tile
    is_cores: bool
    sends: bool
    number: int

    @property
    def key(self) -> tuple[Place, bool, bool, int]:
        """Tiles that were declared apart may be placed together."""
        return self.tile.place, self.is_cores, self.sends, self.number

    def __str__(self) -> str:
        if self.is_cores:
            return f"the {'output' if self.sends else 'input'} stream of {self.tile}"
        return f"{'MM2S' if self.sends else 'S2MM'} {self.number} of {self.tile}"


@dataclass(eq=False)
class Flow:
    source: Port
    sinks: list[Port]
    site: Site | None
    packet: int | None = None
    """The id of the packets that it carries, if it is no circuit."""
    keeps_header: bool | None = None
    fifo: Fifo | None = None

    def __str__(self) -> str:
        kind = "the flow" if self.packet is None else f"packet flow {self.packet}"
        return f"FIFO {self.fifo.name}" if self.fifo else f"{kind} from {self.source}"


class Cascade(NamedTuple):
    source: Tile
    sink: Tile
    site: Site | None


class LockUse(NamedTuple):
    lock: Lock
    value: int
    exact: bool = False
    """Whether it waits for this very value, and takes nothing."""


@dataclass(eq=False)
class Descriptor:
    """Counted in elements. One that the sequence writes gets its buffer and pattern only then."""

    site: Site | None
    buffer: Buffer | None = None
    offset: int = 0
    length: int = 1
    dims: Pairs = ()
    itemsize: int = 1
    acquire: LockUse | None = None
    release: LockUse | None = None
    packet: Packet | None = None
    padding: Pairs = ()
    iteration: Iteration | None = None
    number: int | None = None
    part: tuple[int, int] = (0, 0)
    """For a FIFO: the bytes of an object that the descriptors before it move, and that they all do."""


@dataclass(eq=False)
class Chain:
    """What a channel runs from the moment that the design is loaded."""

    port: Port
    descriptors: list[Descriptor]
    loops_to: int | None
    runs: int
    pad_word: int
    site: Site | None


@dataclass(frozen=True)
class Channel:
    """A DMA channel that the sequence gives tasks to. A FIFO's has no number until the design is placed."""

    name: str
    tile: Tile
    sends: bool
    identity: Port | End
    packet: Packet | None = None
    """The header of each of its transfers."""

    @property
    def port(self) -> Port | None:
        return self.identity if isinstance(self.identity, Port) else None


@dataclass(eq=False)
class Core:
    tile: Tile
    op: aie.CoreOp
    stack: int
    ops: list[Operation]
    """All that it runs, those of the functions that it calls included."""


@dataclass(frozen=True)
class Argument:
    """An argument of the sequence. A scalar has the shape None."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None
    filled: bool
    drained: bool
    may_be_longer: bool = False
    """On a card it is only an address, and its transfers may reach past the elements that it declares."""


class Parameter(NamedTuple):
    """One word of the scratchpad."""

    name: str
    type: str
    is_offset: bool


@dataclass(eq=False)
class Design:
    target: Target
    tiles: list[Tile] = field(default_factory=list)
    tile_of: dict[SSAValue, Tile] = field(default_factory=dict)
    fifos: dict[str, Fifo] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    buffers: dict[SSAValue, Buffer] = field(default_factory=dict)
    locks: dict[SSAValue, Lock] = field(default_factory=dict)
    flows: list[Flow] = field(default_factory=list)
    chains: list[Chain] = field(default_factory=list)
    allocations: dict[str, Channel] = field(default_factory=dict)
    cascades: list[Cascade] = field(default_factory=list)
    cores: list[Core] = field(default_factory=list)
    functions: dict[str, func.FuncOp] = field(default_factory=dict)
    globals: dict[str, standard.GlobalOp] = field(default_factory=dict)
    sequence: aie.SequenceOp | None = None
    arguments: list[Argument] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    """They are the last of the arguments."""
    moved: list[Tile] = field(default_factory=list)
    """The cores that the placer's search moved, as the design did not fit with them in order."""
    is_generated: bool = False
    keeps_state: bool = True
    """Whether a launch goes on from where the last one left the array."""
    derived: dict[object, Any] = field(default_factory=dict)
    """What follows from its array. Copies that differ only in sequence and initial values share this."""

    @property
    def own_ports(self) -> list[Port]:
        """Those that it names itself, and not through a FIFO."""
        flowing = (port for flow in self.flows for port in (flow.source, *flow.sinks))
        named = (channel.port for channel in self.allocations.values() if channel.port)
        return list(dict.fromkeys([*flowing, *named, *(chain.port for chain in self.chains)]))

    @property
    def ends(self) -> list[End]:
        return [end for fifo in self.fifos.values() for end in fifo.ends]

    @property
    def external_functions(self) -> dict[str, func.FuncOp]:
        """The functions without a body that some core calls."""
        calls = (op for core in self.cores for op in core.ops if isinstance(op, func.CallOp))
        called = (call.callee.root_reference.data for call in calls)
        return {name: self.functions[name] for name in called if self.functions[name].is_declaration}
