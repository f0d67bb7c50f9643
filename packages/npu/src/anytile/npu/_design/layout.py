"""Where the objects of each FIFO lie, how many there really are, and what they use of each tile."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Literal, TypeAlias

from anytile.npu._design.netlist import Channel, Design, End, Fifo, Link, Place, Port, Tile
from anytile.npu._target import AIETileType, Target

Resource: TypeAlias = Literal["memory", "inputs", "outputs", "descriptors", "locks"]
Ports: TypeAlias = Mapping[End, Port]

ALIGNMENT = 32


@dataclass(frozen=True)
class Segment:
    """A run of bytes in every object of a pool, which has its own pair of locks."""

    offset: int
    length: int
    writer: End
    reader: End


@dataclass(eq=False)
class Pool:
    """A ring of objects in one tile's memory. A core, or a DMA, is on each side of it."""

    tile: Tile
    owner: End
    depth: int
    segments: list[Segment]
    shared: bool = False
    """Whether two cores use it directly."""

    @property
    def ends(self) -> list[End]:
        return list(dict.fromkeys(end for part in self.segments for end in (part.writer, part.reader)))

    @property
    def nbytes(self) -> int:
        return self.depth * aligned(self.owner.type.nbytes)

    def descriptors(self, end: End) -> int:
        """One descriptor alone is repeated by the hardware; a chain has to be written out."""
        chain = self.depth * sum(end in (part.writer, part.reader) for part in self.segments)
        return chain * (end.fifo.repeats if end.produces and chain > 1 else 1)


@dataclass(frozen=True)
class Use:
    """What one FIFO, buffer or stack takes of a tile."""

    tile: Tile
    resource: Resource
    amount: int
    user: str
    divisor: int = 1
    """The number of equal pieces that the amount can be split into."""


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def real_depth(end: End, depth: int | tuple[int, ...]) -> int:
    """The objects that AMD's compiler gives an end with its own pool. Only a list is taken literally."""
    if not isinstance(depth, int):
        return depth[end.index]
    if end.largest_acquire == 0 or depth == end.largest_acquire == 1 or (end.produces and end.fifo.initial):
        return depth
    return end.largest_acquire + 1


def shared_memory(target: Target, fifo: Fifo) -> Tile | None:
    """The tile whose memory both ends use, if the FIFO needs no DMA."""
    if len(fifo.ends) > 2 or fifo.via_dma:
        return None
    if any(
        end.dims or end.link or end.is_stream or end.tile.kind is not AIETileType.CoreTile
        for end in fifo.ends
    ):
        return None
    tiles = [end.tile for end in fifo.ends]
    for memory in [fifo.delegate] if fifo.delegate else tiles:
        if all(target.is_legal_mem_affinity(*tile.place, *memory.place) for tile in tiles):
            return memory
    return None


def dma_ends(design: Design) -> list[End]:
    fifos = (fifo for fifo in design.fifos.values() if shared_memory(design.target, fifo) is None)
    return [end for fifo in fifos for end in fifo.ends if not end.is_stream]


def ports(design: Design) -> Ports:
    """Each end gets the DMA channel that it asks for, or else the first free one, in the FIFOs' order.

    The design must be placed.
    """
    if ports not in design.derived:
        design.derived[ports] = _assign_ports(design)
    found: Ports = design.derived[ports]
    return found


def _assign_ports(design: Design) -> Ports:
    taken: dict[tuple[Place, bool], set[int]] = defaultdict(set)
    for port in (port for port in design.own_ports if not port.is_cores):
        taken[port.tile.place, port.sends].add(port.number)
    found = {end: Port(end.tile, True, end.produces, 0) for end in design.ends if end.is_stream}
    for end in sorted(dma_ends(design), key=lambda end: end.channel is None):
        used = taken[end.tile.place, end.produces]
        number = next(n for n in count() if n not in used) if end.channel is None else end.channel
        found[end] = Port(end.tile, False, end.produces, number)
        used.add(number)
    return found


def port_of(channel: Channel, of_fifos: Ports) -> Port:
    return of_fifos[channel.identity] if isinstance(channel.identity, End) else channel.identity


def descriptor_numbers(target: Target, port: Port) -> range:
    """A memory tile's even channels share half of its descriptors, and its odd channels the rest."""
    total = target.limits(port.tile.kind).descriptors
    if port.tile.kind is not AIETileType.MemTile:
        return range(total)
    return range(port.number % 2 * total // 2, (port.number % 2 + 1) * total // 2)


def _link_pool(link: Link) -> Pool:
    owner = link.owner
    cuts = [offset * owner.type.dtype.itemsize for offset in (*link.offsets, owner.type.size)]
    segments = [
        Segment(start, stop - start, link.inputs[i % len(link.inputs)], link.outputs[i % len(link.outputs)])
        for i, (start, stop) in enumerate(pairwise(cuts))
    ]
    return Pool(owner.tile, owner, real_depth(owner, owner.fifo.depth), segments)


def pools(design: Design) -> list[Pool]:
    """The cores must be placed. A pool that a core has to itself has the same end on both sides."""
    found = [_link_pool(link) for link in design.links]
    for fifo in design.fifos.values():
        if (memory := shared_memory(design.target, fifo)) is not None:
            whole = Segment(0, fifo.producer.type.nbytes, *fifo.ends)
            windows = [] if isinstance(fifo.depth, int) else [end.largest_acquire for end in fifo.ends]
            depth = max([fifo.producer.declared_depth, *windows])
            found.append(Pool(memory, fifo.producer, depth, [whole], shared=True))
            continue
        for end in fifo.ends:
            if end.link is None and not end.is_stream and not end.tile.kind.is_shim:
                found.append(
                    Pool(end.tile, end, real_depth(end, fifo.depth), [Segment(0, end.type.nbytes, end, end)])
                )
    return found


def uses(design: Design, rings: Iterable[Pool]) -> Iterator[Use]:
    for core in design.cores:
        yield Use(core.tile, "memory", core.stack, "the stack")
    for buffer in design.buffers.values():
        yield Use(buffer.tile, "memory", aligned(buffer.type.nbytes), f"buffer {buffer.name}")
    for lock in design.locks.values():
        yield Use(lock.tile, "locks", 1, lock.name)
    for port in (port for port in design.own_ports if not port.is_cores):
        yield Use(port.tile, "outputs" if port.sends else "inputs", 1, f"channel {port.number}")
    for chain in design.chains:
        yield Use(chain.port.tile, "descriptors", len(chain.descriptors), str(chain.port))
    for end in design.ends:
        if end.tile.kind.is_shim:
            yield Use(end.tile, "outputs" if end.produces else "inputs", 1, end.fifo.name)
    for pool in rings:
        name, depth = pool.owner.fifo.name, pool.depth
        yield Use(pool.tile, "memory", pool.nbytes, f"{name} ({depth} x {pool.owner.type.nbytes:,})", depth)
        if pool.owner.fifo.synchronized:
            yield Use(pool.tile, "locks", 2 * len(pool.segments), name)
        for end in [] if pool.shared else pool.ends:
            yield Use(pool.tile, "outputs" if end.produces else "inputs", 1, end.fifo.name)
            yield Use(pool.tile, "descriptors", pool.descriptors(end), end.fifo.name)


def capacity(target: Target, kind: AIETileType) -> dict[Resource, int]:
    limits = target.limits(kind)
    return {
        "memory": limits.memory,
        "inputs": limits.channels,
        "outputs": limits.channels,
        "descriptors": limits.descriptors,
        "locks": limits.locks,
    }


def demand(design: Design) -> dict[Tile, dict[Resource, int]]:
    totals: dict[Tile, dict[Resource, int]] = defaultdict(lambda: defaultdict(int))
    for use in uses(design, pools(design)):
        totals[use.tile][use.resource] += use.amount
    return totals
