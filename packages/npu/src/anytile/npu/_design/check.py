"""Refuses a placed design that the chip would."""

from collections import Counter, defaultdict

from anytile import ResourceError
from anytile.npu._design import layout
from anytile.npu._design.addresses import addresses
from anytile.npu._design.chains import check_chains
from anytile.npu._design.circuit import flows
from anytile.npu._design.errors import exceeds
from anytile.npu._design.fifos import check_fifos
from anytile.npu._design.netlist import Design, End, Lock, Place, located
from anytile.npu._design.routing import check_routes
from anytile.npu._design.transfers import check_sequence
from anytile.npu._target import LARGEST_LOCK_VALUE, AIETileType

_RESOURCES: dict[layout.Resource, tuple[str, str]] = {
    "inputs": (
        "DMA input channels",
        "Join FIFOs first, or take one from a neighbouring core, which needs no DMA",
    ),
    "outputs": (
        "DMA output channels",
        "Spread the FIFOs over more tiles, or broadcast one in place of several",
    ),
    "memory": ("bytes of data memory", "Use smaller objects or shallower FIFOs"),
    "descriptors": ("buffer descriptors", "Each object of a FIFO with a DMA takes one: use shallower FIFOs"),
    "locks": ("locks", "Each FIFO takes two: use fewer on this tile"),
}


def check(design: Design) -> None:
    pools = layout.pools(design)
    if (problem := shortage(design, pools)) is not None:
        raise ResourceError(problem)
    _check_reach(design)
    _check_locks(design)
    _check_pinned_channels(design)
    check_fifos(design, pools)
    check_chains(design)
    check_routes(design.target, flows(design))
    addresses(design, pools)
    check_sequence(design)


def shortage(design: Design, pools: list[layout.Pool]) -> str | None:
    """The first resource that a tile has too little of, as a message."""
    found: dict[tuple[layout.Resource, Place], list[layout.Use]] = defaultdict(list)
    for use in layout.uses(design, pools):
        found[use.resource, use.tile.place].append(use)
    spilled = _spill(design, found)
    for resource, (noun, remedy) in _RESOURCES.items():
        for (_, place), uses in [item for item in found.items() if item[0][0] == resource]:
            tile, total = uses[0].tile, sum(use.amount for use in uses)
            limit = layout.capacity(design.target, tile.kind)[resource]
            if (spilled.get(place, total) if resource == "memory" else total) > limit:
                counted = resource not in ("inputs", "outputs")
                users = ", ".join(f"{use.amount:,} for {use.user}" if counted else use.user for use in uses)
                if total <= limit:
                    total, users = spilled[place], f"{users}, and what its neighbours have no room for"
                return located(
                    tile.site, f"{tile} needs {total:,} {noun} and has {limit:,}: {users}. {remedy}."
                )
    return _crowded_half(design, pools)


def _crowded_half(design: Design, pools: list[layout.Pool]) -> str | None:
    """A memory tile's even channels share half of its descriptors, and its odd channels the rest."""
    ports = layout.ports(design)
    halves: dict[tuple[Place, int], dict[End, int]] = defaultdict(dict)
    for pool in pools:
        for end in pool.ends if pool.tile.kind is AIETileType.MemTile else ():
            halves[pool.tile.place, ports[end].number % 2][end] = pool.descriptors(end)
    limit = design.target.limits(AIETileType.MemTile).descriptors // 2
    for (_, is_odd), counts in halves.items():
        if (total := sum(counts.values())) > limit:
            tile = next(iter(counts)).tile
            users = ", ".join(f"{count} for {end.fifo.name}" for end, count in counts.items())
            return located(
                tile.site,
                f"{tile} needs {total} buffer descriptors on its {'odd' if is_odd else 'even'} channels, and "
                f"has {limit} there: {users}. Use shallower FIFOs, or move one with channel=.",
            )
    return None


def _spill(design: Design, found: dict[tuple[layout.Resource, Place], list[layout.Use]]) -> Counter[Place]:
    """What each memory tile holds, once objects that do not fit have gone to its emptier neighbour."""
    limit, held = design.target.limits(AIETileType.MemTile).memory, Counter[Place]()
    pieces = [
        (use.amount // use.divisor, place)
        for (resource, place), uses in found.items()
        for use in uses
        if resource == "memory" and use.tile.kind is AIETileType.MemTile
        for _ in range(use.divisor)
    ]
    for size, home in sorted(pieces, key=lambda piece: -piece[0]):
        beside = [
            (col, home[1]) for col in (home[0] - 1, home[0] + 1) if design.target.contains(col, home[1])
        ]
        choices = [home, *sorted(beside, key=lambda place: held[place])]
        held[next((place for place in choices if held[place] + size <= limit), home)] += size
    return held


def _check_reach(design: Design) -> None:
    target = design.target
    for core in design.cores:
        for op in core.ops:
            for value in op.operands:
                part = design.buffers.get(value) or design.locks.get(value)
                if part and not target.is_legal_mem_affinity(*core.tile.place, *part.tile.place):
                    exceeds(
                        op,
                        f"{core.tile} cannot reach {part.name} on {part.tile}: send the data through a FIFO",
                    )


def _check_locks(design: Design) -> None:
    numbered: dict[tuple[Place, int], Lock] = {}
    for lock in design.locks.values():
        if not 0 <= lock.initial <= LARGEST_LOCK_VALUE:
            exceeds(
                lock.site, f"{lock.name} starts at {lock.initial}, and a lock holds 0 to {LARGEST_LOCK_VALUE}"
            )
        if lock.number is None:
            continue
        what, count = (
            f"{lock.name} is lock {lock.number} of {lock.tile}",
            design.target.limits(lock.tile.kind).locks,
        )
        if not 0 <= lock.number < count:
            exceeds(lock.site, f"{what}, which has 0 to {count - 1}")
        if (other := numbered.setdefault((lock.tile.place, lock.number), lock)) is not lock:
            exceeds(lock.site, f"{what}, and so is {other.name}")


def _check_pinned_channels(design: Design) -> None:
    taken: dict[tuple[Place, bool, int], End] = {}
    for end in layout.dma_ends(design):
        if end.channel is None:
            continue
        direction, count = "output" if end.produces else "input", design.target.limits(end.tile.kind).channels
        what = f"FIFO {end.fifo.name} asks for {direction} channel {end.channel} of {end.tile}"
        if not 0 <= end.channel < count:
            exceeds(end.fifo.site, f"{what}, which has 0 to {count - 1}")
        if (other := taken.setdefault((end.tile.place, end.produces, end.channel), end)) is not end:
            exceeds(end.fifo.site, f"{what}, and so does {other.fifo.name}")
