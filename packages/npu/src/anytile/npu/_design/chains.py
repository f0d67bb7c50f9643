"""The chip's rules for the DMA programs and cascades that a placed design writes by hand."""

import itertools
import math
from collections import defaultdict

from anytile.npu._design import descriptors, layout
from anytile.npu._design.errors import Where, exceeds, refuse
from anytile.npu._design.netlist import Buffer, Chain, Descriptor, Design, Lock, Place, Port, Tile
from anytile.npu._target import WORD, AIEArch, AIETileType

_QUEUED_TASKS = 4
_NEIGHBOURLY_CHANNELS = 4
"""A memory tile's first four reach its neighbours' memory and locks."""


def check_chains(design: Design) -> None:
    """Also gives each descriptor its number."""
    queues: dict[object, list[Chain]] = defaultdict(list)
    for chain in design.chains:
        if (queue := queues[chain.port.key]) and queue[-1].loops_to is not None:
            refuse(chain.site, f"{chain.port} is started here, behind the endless chain at {queue[-1].site}")
        if len(queue) > _QUEUED_TASKS:
            exceeds(
                chain.site,
                f"{chain.port} queues {_QUEUED_TASKS} tasks behind its first, and this is one more",
            )
        queue.append(chain)
        if not 1 <= chain.runs <= descriptors.LARGEST_REPEAT:
            exceeds(chain.site, f"{chain.port} has the repeat_count {chain.runs - 1}, and the limit is 255")
        if chain.pad_word and (chain.port.tile.kind is not AIETileType.MemTile or not chain.port.sends):
            exceeds(chain.site, f"{chain.port} has a pad value, and only a memory tile's output channels pad")
        if chain.pad_word and design.target.arch is not AIEArch.AIE2p:
            exceeds(
                chain.site, f"{chain.port} has a pad value, and {design.target.name} pads only with zeros"
            )
        for descriptor in chain.descriptors:
            check_descriptor(design, chain.port, descriptor, descriptor.buffer)
            _check_pattern(design, chain.port, descriptor)
    _number(design)
    _check_cascades(design)


def check_descriptor(design: Design, port: Port, descriptor: Descriptor, buffer: Buffer | None) -> None:
    """What holds whether the design is loaded with it, or the sequence writes it."""
    parts: list[Buffer | Lock] = [use.lock for use in (descriptor.acquire, descriptor.release) if use]
    for part in [*parts, *filter(None, [buffer])]:
        is_neighbourly = port.tile.kind is AIETileType.MemTile and port.number < _NEIGHBOURLY_CHANNELS
        if part.tile.place != port.tile.place and not (
            is_neighbourly and design.target.is_legal_mem_affinity(*port.tile.place, *part.tile.place)
        ):
            exceeds(
                descriptor.site,
                f"{port} cannot reach {part.name} on {part.tile}; a DMA has its own tile's memory and locks, "
                "and a memory tile's channels 0 to 3 have its neighbours' too",
            )
    if descriptor.padding and (port.tile.kind is not AIETileType.MemTile or not port.sends):
        exceeds(descriptor.site, f"{port} pads, and only a memory tile's output channels can")


def _check_pattern(design: Design, port: Port, descriptor: Descriptor) -> None:
    assert descriptor.buffer is not None
    site, limits, size = descriptor.site, design.target.limits(port.tile.kind), descriptor.buffer.type.size
    if padding := descriptor.padding:
        if len(padding) != len(descriptor.dims) or any(amount < 0 for pair in padding for amount in pair):
            exceeds(site, f"{port} pads, which needs one pair of counts for each dimension of its pattern")
        if any(amount * descriptor.itemsize % WORD for amount in padding[-1]):
            exceeds(site, f"{port} pads its innermost run by {padding[-1]}, not by whole 4-byte words")
        sent = math.prod(n + sum(pair) for (n, _), pair in zip(descriptor.dims, padding, strict=True))
        if sent != descriptor.length:
            refuse(
                site,
                f"{port} sends {sent:,} elements with its padding, and its length is {descriptor.length:,}",
            )
    pattern = descriptors.walk(descriptor)
    what = f"a descriptor of {port} has {pattern}"
    if rule := descriptors.broken_rule(pattern, limits):
        exceeds(site, f"{what}: {rule}")
    if descriptor.length * descriptor.itemsize % WORD:
        exceeds(site, f"{what}: the length must be a whole number of 4-byte words")
    stop = pattern.stop if padding else pattern.stop_after(descriptor.length)
    if descriptor.iteration is not None:
        count, stride, current = descriptor.iteration
        if not 0 <= current < count <= descriptors.LARGEST_ITERATION or stride < 0:
            exceeds(site, f"{what}: an iteration has a size of 1 to 64, and begins below that")
        if stride * descriptor.itemsize % WORD:
            exceeds(site, f"{what}: an iteration's stride must be a whole number of 4-byte words")
        stop += current * stride
    if stop > size:
        exceeds(
            site, f"{what}, which reach element {stop - 1:,} of {descriptor.buffer.name}, which has {size:,}"
        )


def _number(design: Design) -> None:
    taken: dict[Place, set[int]] = defaultdict(set)
    links = [(chain.port, each) for chain in design.chains for each in chain.descriptors]
    for port, descriptor in sorted(links, key=lambda link: link[1].number is None):
        usable, used = layout.descriptor_numbers(design.target, port), taken[port.tile.place]
        if descriptor.number is None:
            descriptor.number = next(n for n in itertools.count(usable.start) if n not in used)
        if descriptor.number not in usable or descriptor.number in used:
            exceeds(
                descriptor.site,
                f"{port} needs descriptor {descriptor.number}, and has only those of {usable.start} to "
                f"{usable[-1]} that no other channel uses",
            )
        used.add(descriptor.number)


def cascade_reaches(source: Place, sink: Place) -> bool:
    return sink in ((source[0] + 1, source[1]), (source[0], source[1] - 1))


def _check_cascades(design: Design) -> None:
    ends: set[tuple[Tile, str]] = set()

    def claim(tile: Tile, side: str, where: Where) -> None:
        if tile.kind is not AIETileType.CoreTile:
            refuse(where, f"a cascade joins two cores, and {tile} is not one")
        if (tile, side) in ends:
            exceeds(where, f"{tile} has one cascade {side}, and the design uses it twice")
        ends.add((tile, side))

    for source, sink, site in design.cascades:
        claim(source, "output", site)
        claim(sink, "input", site)
        if not cascade_reaches(source.place, sink.place):
            exceeds(
                site, f"a cascade leads to the next core east or south, and {sink} is not that of {source}"
            )
