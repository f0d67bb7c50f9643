"""Lowers object FIFOs to buffers, locks, chains of descriptors and flows, as AMD's compiler does.

With what the design wrote by hand, that is all that the chip is loaded with, and all that is simulated.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from anytile.npu._design import layout
from anytile.npu._design.descriptors import walks
from anytile.npu._design.layout import Pool
from anytile.npu._design.netlist import (
    Buffer,
    Chain,
    Descriptor,
    Design,
    End,
    Fifo,
    Flow,
    Lock,
    LockUse,
    Place,
)
from anytile.npu._target import AIETileType


class LockPair(NamedTuple):
    """The locks of one segment of a pool. An object counts `weight` on them, as it is read so often."""

    free: Lock
    filled: Lock
    weight: int


@dataclass
class Ring:
    """What a pool becomes."""

    pool: Pool
    buffers: list[Buffer]
    locks: list[LockPair]
    """For each segment, unless the FIFO is not synchronized."""


@dataclass
class Circuit:
    chains: list[Chain]
    flows: list[Flow]
    rings: dict[End, Ring] = field(default_factory=dict)
    """For each end that has objects. The ends of a link, or of a shared FIFO, have the same one."""


def lower_fifos(design: Design, pools: list[Pool]) -> Circuit:
    circuit, ports = Circuit([*design.chains], flows(design)), layout.ports(design)
    for pool in pools:
        ring = _ring(pool)
        circuit.rings |= dict.fromkeys(pool.ends, ring)
        for end in [] if pool.shared else pool.ends:
            rounds = end.fifo.iterations
            stops = rounds is not None and (end.tile.kind is AIETileType.MemTile or _is_replayed(end))
            runs = rounds if rounds and stops else 1
            chain = _descriptors(end, ring)
            circuit.chains.append(
                Chain(ports[end], chain, None if stops else 0, runs, end.fifo.pad_word, None)
            )
    return circuit


def flows(design: Design) -> list[Flow]:
    """Those that the design wrote, and one for each FIFO that is not in shared memory."""
    ports = layout.ports(design)
    streamed = (fifo for fifo in design.fifos.values() if fifo.producer in ports)
    return [*design.flows, *(_flow(fifo, ports) for fifo in streamed)]


def _flow(fifo: Fifo, ports: layout.Ports) -> Flow:
    return Flow(ports[fifo.producer], [ports[end] for end in fifo.consumers], fifo.site, fifo=fifo)


def _ring(pool: Pool) -> Ring:
    owner, fifo = pool.owner, pool.owner.fifo
    initial = fifo.initial if owner.produces else ()
    values = itertools.islice(itertools.chain(initial, itertools.repeat(None)), pool.depth)
    buffers = [Buffer(fifo.name, pool.tile, owner.type, value, None) for value in values]
    locks = []
    for segment in pool.segments if fifo.synchronized else ():
        weight = segment.reader.fifo.repeats if segment.reader.produces else 1
        free = Lock(fifo.name, pool.tile, (pool.depth - len(initial)) * weight, None)
        locks.append(LockPair(free, Lock(fifo.name, pool.tile, len(initial) * weight, None), weight))
    return Ring(pool, buffers, locks)


def _is_replayed(end: End) -> bool:
    """Whether the end only sends the objects that it starts with, and does so more than once."""
    is_table = len(end.fifo.initial) == end.declared_depth and end.link is None and end.largest_acquire == 0
    return end.produces and is_table and (end.fifo.iterations or 1) > 1


def _descriptors(end: End, ring: Ring) -> list[Descriptor]:
    """One for each part of each object, and for each time that it is sent."""
    parts = walks(end, ring.pool)
    whole = sum(pattern.length * pattern.itemsize for _, pattern in parts)
    chain = []
    for buffer in ring.buffers:
        for _ in range(end.fifo.repeats if end.produces else 1):
            before = 0
            for segment, pattern in parts:
                free, filled, weight = ring.locks[segment]
                taken, given, count = (filled, free, 1) if end.produces else (free, filled, weight)
                descriptor = Descriptor(None, buffer, pattern.offset, pattern.length, pattern.dims)
                descriptor.itemsize, descriptor.part = pattern.itemsize, (before, whole)
                descriptor.padding = end.fifo.padding if end.produces else ()
                if not _is_replayed(end):
                    descriptor.acquire, descriptor.release = LockUse(taken, count), LockUse(given, count)
                chain.append(descriptor)
                before += pattern.length * pattern.itemsize
    return chain


def lock_numbers(design: Design, pools: list[Pool]) -> dict[Lock, int]:
    """Those of the design's own locks. FIFOs take the lowest that are free, and then these do."""
    taken: dict[Place, set[int]] = defaultdict(set)

    def claim(place: Place, number: int | None) -> int:
        number = next(n for n in itertools.count() if n not in taken[place]) if number is None else number
        taken[place].add(number)
        return number

    locks = design.locks.values()
    found = {lock: claim(lock.tile.place, lock.number) for lock in locks if lock.number is not None}
    for pool in pools if len(found) < len(locks) else ():
        for _ in range(2 * len(pool.segments) * pool.owner.fifo.synchronized):
            claim(pool.tile.place, None)
    return found | {lock: claim(lock.tile.place, None) for lock in locks if lock.number is None}
