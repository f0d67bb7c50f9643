"""Makes the image of a checked design."""

from collections.abc import Collection, Mapping

from anytile.npu._design import layout
from anytile.npu._design.addresses import Allocation, addresses
from anytile.npu._design.descriptors import walks
from anytile.npu._design.netlist import Design, End, Fifo
from anytile.npu._simulator import image
from anytile.npu._simulator.scripts import CoreScript, Numbering, SequenceScript
from anytile.npu._target import AIEArch, AIETileType

# About 15 GB/s at 1 GHz, and 50 GB/s at 1.8 GHz.
_DRAM_BYTES_PER_CYCLE = {AIEArch.AIE2: 15.0, AIEArch.AIE2p: 27.8}
_VECTOR_ALIGNMENT = {AIEArch.AIE2: 32, AIEArch.AIE2p: 64}


def lower(design: Design, functions: Mapping[str, image.Function], trampolines: str) -> image.Image:
    assert design.sequence is not None
    pools = layout.pools(design)
    shims = [end for end in design.ends if end.tile.kind.is_shim]
    boundary = _VECTOR_ALIGNMENT[design.target.arch]
    misaligned = {each for each, address in addresses(design, pools).items() if address % boundary}
    numbering = Numbering(
        design,
        pools={end: number for number, pool in enumerate(pools) for end in pool.ends},
        shims={end: number for number, end in enumerate(shims)},
        functions={name: number for number, name in enumerate(functions)},
        misaligned=misaligned,
    )

    def endpoint(end: End) -> image.Dma | int:
        if end in numbering.shims:
            return numbering.shims[end]
        return _dma(end, numbering.pools[end], pools[numbering.pools[end]])

    streams = tuple(
        image.Stream(
            f"DMA of {fifo.name}",
            fifo.producer.tile.place,
            endpoint(fifo.producer),
            tuple(map(endpoint, fifo.consumers)),
            fifo.repeats,
            (fifo.iterations or 1) if _is_table(fifo) else 1,
        )
        for fifo in design.fifos.values()
        if layout.shared_memory(design.target, fifo) is None
    )
    sequence = SequenceScript(numbering).script(design.sequence)
    cores = tuple(CoreScript(numbering, core).script() for core in design.cores)
    fed = _fed_by_host(design)
    return image.Image(
        _DRAM_BYTES_PER_CYCLE[design.target.arch],
        tuple(numbering.sites),
        tuple(numbering.buffers),
        tuple(_pool(pool, misaligned, runs_ahead=pool.owner.fifo not in fed) for pool in pools),
        tuple(image.Lock(lock.name, lock.tile.place, lock.initial) for lock in design.locks.values()),
        tuple(image.Shim(end.fifo.name, end.tile.place, end.produces) for end in shims),
        streams,
        trampolines,
        tuple(functions.values()),
        sequence,
        cores,
    )


def _is_table(fifo: Fifo) -> bool:
    """Whether the producer only sends the objects that it starts with."""
    producer = fifo.producer
    is_full = len(fifo.initial) == producer.declared_depth
    return is_full and producer.link is None and producer.largest_acquire == 0


def _dma(end: End, number: int, pool: layout.Pool) -> image.Dma:
    parts = tuple(image.Part(segment, pattern.offset, pattern.dims) for segment, pattern in walks(end, pool))
    padding = end.fifo.padding if end.produces else ()
    rounds = end.fifo.iterations if end.tile.kind is AIETileType.MemTile else None
    return image.Dma(number, end.type.dtype.itemsize, parts, padding, end.fifo.pad_word, rounds or -1)


def _pool(pool: layout.Pool, misaligned: Collection[Allocation], runs_ahead: bool) -> image.Pool:
    fifo = pool.owner.fifo
    return image.Pool(
        fifo.name,
        pool.tile.place,
        pool.depth,
        pool.owner.type.nbytes,
        tuple(image.Segment(fifo.name, segment.length) for segment in pool.segments),
        fifo.initial if pool.owner.produces else (),
        tuple(index for index in range(pool.depth) if (pool, index) in misaligned),
        fifo.synchronized,
        runs_ahead or bool(fifo.initial),
    )


def _fed_by_host(design: Design) -> set[Fifo]:
    """The FIFOs downstream of a fill."""
    fed = {fifo for fifo in design.fifos.values() if fifo.producer.tile.kind.is_shim}
    unread = list(fed)
    while unread:
        tiles = [end.tile for end in unread.pop().consumers]
        found = {fifo for fifo in design.fifos.values() if fifo.producer.tile in tiles} - fed
        fed |= found
        unread += found
    return fed
