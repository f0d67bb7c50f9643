"""The rules of mlir-aie's verifiers for FIFOs, their links and layouts, and the cores that use them."""

import math
from collections import Counter, defaultdict

from xdsl.dialects import scf
from xdsl.ir import Operation

from anytile.npu._design import descriptors, layout
from anytile.npu._design.errors import doubt, exceeds, refuse
from anytile.npu._design.netlist import Core, Design, End, Fifo, Link
from anytile.npu._mlir import objectfifo
from anytile.npu._target import LARGEST_LOCK_VALUE, WORD, AIEArch, AIETileType

_MOST_ITERATIONS = 256
_LARGEST_VERIFIED_SIZE = 512
"""What mlir-aie took until 21 August 2026, although a memory tile's descriptor holds 1,023."""


def check_fifos(design: Design, pools: list[layout.Pool]) -> None:
    for fifo in design.fifos.values():
        _check_ends(design, fifo)
        _check_padding(design, fifo)
    for link in design.links:
        _check_link(link)
    for pool in pools:
        _check_pool(design, pool)
    for core in design.cores:
        _check_accesses(core)


def _check_ends(design: Design, fifo: Fifo) -> None:
    name, site, producer = f"FIFO {fifo.name}", fifo.site, fifo.producer
    shared = layout.shared_memory(design.target, fifo) is not None
    if fifo.delegate is not None and not shared:
        exceeds(site, f"{name} is allocated on {fifo.delegate}, so its two ends must share that, with no DMA")
    if not fifo.synchronized and not shared:
        refuse(site, f"{name}: disable_synchronization is supported only between cores that share memory")
    if producer.tile.kind.is_shim and (producer.dims or fifo.repeats > 1):
        exceeds(site, f"{name} starts on a shim, so give its layout and repeats to the transfer")
    for end in fifo.ends:
        if end.is_stream and (end.tile.kind is not AIETileType.CoreTile or len(fifo.ends) > 2):
            refuse(site, f"{name} has aie_stream, which is for a core's end of a FIFO with one consumer")
        if end.is_stream and (end.dims or end.link or (end.produces and (fifo.initial or fifo.repeats > 1))):
            refuse(
                site, f"{name} has no objects on {end.tile}, so no layout, link, repeats or initial values"
            )
        if end.tile.kind is AIETileType.ShimPLTile:
            exceeds(site, f"{name} ends on {end.tile}, which cannot reach the host")
        if end.tile.kind.is_shim and end.dims:
            exceeds(site, f"{name} ends on a shim, so give that end's layout to the transfer")
        if end.type.dtype != producer.type.dtype or producer.type.size % max(end.type.size, 1):
            refuse(site, f"{name} sends {producer.memref}, which is no whole number of {end.memref}")
    if fifo.iterations is not None:
        if not 1 <= fifo.iterations <= _MOST_ITERATIONS:
            exceeds(site, f"{name} has the iter_count {fifo.iterations}; use 1 to {_MOST_ITERATIONS}")
        if all(end.tile.kind is not AIETileType.MemTile for end in fifo.ends):
            refuse(site, f"{name} has an iter_count, which needs an end on a memory tile")


def _check_padding(design: Design, fifo: Fifo) -> None:
    name, site, producer = f"FIFO {fifo.name}", fifo.site, fifo.producer
    if fifo.pad_word and not fifo.padding:
        refuse(site, f"{name} has a pad value, but no dimensions to pad")
    if fifo.pad_word and design.target.arch is not AIEArch.AIE2p:
        exceeds(site, f"{name} has a pad value, and {design.target.name} pads only with zeros; use npu2")
    if not fifo.padding:
        return
    if producer.tile.kind is not AIETileType.MemTile or len(fifo.padding) != len(producer.dims):
        exceeds(site, f"{name} pads, which needs a memory tile, and one pair for each of its dims_to_stream")
    if any(amount < 0 for pair in fifo.padding for amount in pair):
        exceeds(site, f"{name} has a negative padding, {list(fifo.padding)}")
    if any(amount * producer.type.dtype.itemsize % WORD for amount in fifo.padding[-1]):
        exceeds(site, f"{name} pads its innermost run by {fifo.padding[-1]}, not by whole 4-byte words")
    padded = math.prod(size + sum(pair) for (size, _), pair in zip(producer.dims, fifo.padding, strict=True))
    room = max(producer.type.size, producer.link.owner.type.size if producer.link else 0)
    if padded > room:
        refuse(site, f"{name} sends {padded:,} elements with its padding, and its objects have {room:,}")


def _check_link(link: Link) -> None:
    if len(link.offsets) == 1:
        return
    owner, kind = link.owner, "join" if len(link.inputs) > 1 else "split"
    what = f"the {kind} of {owner.fifo.name}"
    if owner.tile.kind is not AIETileType.MemTile:
        refuse(link.site, f"{what} is on {owner.tile}, and only a memory tile can {kind}")
    for end in link.inputs:
        if end.index != 1:
            refuse(link.site, f"{what} must be the first consumer of FIFO {end.fifo.name}; reorder them")
    if len({end.fifo.repeats for end in link.outputs}) > 1:
        counts = [end.fifo.repeats for end in link.outputs]
        refuse(link.site, f"{what} has the repeat counts {counts}, and they must be equal")
    pattern = descriptors.Pattern(0, owner.dims, owner.type.dtype.itemsize)
    if pattern.stop > (shortest := min(link.lengths)):
        refuse(
            owner.fifo.site,
            f"FIFO {owner.fifo.name} has {pattern}, which reach element {pattern.stop - 1:,}. A memory tile "
            f"applies them to each part of a {kind} apart, and the shortest has {shortest:,} elements; "
            "lay out one part, or rearrange the whole in the host's transfer",
        )


def _check_pool(design: Design, pool: layout.Pool) -> None:
    fifo = pool.owner.fifo
    repeats = max(end.fifo.repeats for end in pool.ends if end.produces or end is pool.owner)
    if pool.depth * repeats > LARGEST_LOCK_VALUE and any(end.produces for end in pool.ends):
        exceeds(
            fifo.site,
            f"FIFO {fifo.name} counts {pool.depth} objects x {repeats} repeats on a lock of {pool.tile}, "
            f"and a lock holds at most {LARGEST_LOCK_VALUE}",
        )
    for end in [] if pool.shared else pool.ends:
        _check_layout(design, pool, end)


def _check_layout(design: Design, pool: layout.Pool, end: End) -> None:
    limits, itemsize = design.target.limits(pool.tile.kind), end.type.dtype.itemsize
    site, where, size = (
        end.fifo.site,
        f"FIFO {end.fifo.name} on {end.tile}",
        pool.owner.type.nbytes // itemsize,
    )
    for _, pattern in descriptors.walks(end, pool):
        if rule := descriptors.broken_rule(pattern, limits):
            exceeds(site, f"{where} has {pattern}: {rule}")
        if pattern.stop > size:
            exceeds(
                site,
                f"{where} has {pattern}, which reach element {pattern.stop - 1:,} of an object of {size:,}",
            )
    # A FIFO's dimensions are verified as written, even those that never step, or that are contiguous.
    what = f"{where} has {descriptors.Pattern(0, end.dims, itemsize)}"
    if len(end.dims) > limits.dimensions:
        exceeds(site, f"{what}: there are {len(end.dims)} dimensions, and the limit is {limits.dimensions}")
    if any(not 1 <= stride <= size for _, stride in end.dims):
        exceeds(
            site, f"{what}: each stride must be 1 to {size:,}, the object's size, even where its size is 1"
        )
    if any(count > _LARGEST_VERIFIED_SIZE for count, _ in end.dims):
        doubt(
            site,
            f"{what}, and mlir-aie of 14 August 2026 refuses a size above {_LARGEST_VERIFIED_SIZE}; "
            "split that dimension in two",
        )


def _check_accesses(core: Core) -> None:
    """AMD's compiler adds up each loop's own acquires and releases, and refuses more releases.

    Where they simply follow one another, the run finds the release at fault. This refuses those that would
    run: the ones on two branches, and the ones that an acquire outside the loop covers.
    """
    accesses: dict[tuple[str, str], list[objectfifo.UseOp]] = defaultdict(list)
    for op in core.ops:
        if isinstance(op, objectfifo.UseOp):
            if not core.op.is_ancestor(op):
                refuse(op, f"FIFO {op.fifo} is used in a function; acquire and release it in the core")
            accesses[op.fifo, op.port].append(op)
    for (fifo, _), ops in accesses.items():
        if len({op.parent for op in ops}) == 1:
            continue
        excess, outer = Counter[Operation](), set[Operation]()
        for op in ops:
            if loops := _loops_around(op):
                excess[loops[0]] += op.count * (1 if isinstance(op, objectfifo.ReleaseOp) else -1)
                outer.update(loops[1:])
        for loop, count in excess.items():
            if count > 0 and loop not in outer:
                refuse(
                    loop,
                    f"the body of this loop on {core.tile} releases {count} more of FIFO {fifo} than it "
                    "acquires, over all its branches; acquire an object before each release",
                )


def _loops_around(op: Operation) -> list[Operation]:
    """The innermost first."""
    loops: list[Operation] = []
    while (parent := op.parent_op()) is not None:
        if isinstance(op := parent, scf.ForOp):
            loops.append(op)
    return loops
