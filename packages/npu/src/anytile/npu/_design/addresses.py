"""Gives each buffer and object the address that aiecc would, and refuses those that a design fixes badly."""

from collections import defaultdict
from typing import TypeAlias

from anytile.npu._design import layout
from anytile.npu._design.errors import exceeds
from anytile.npu._design.netlist import Buffer, Design, Place, Tile
from anytile.npu._target import AIETileType

Allocation: TypeAlias = Buffer | tuple[layout.Pool, int]
"""A buffer, or one object of a pool."""

_BANKS = {AIETileType.CoreTile: 4, AIETileType.MemTile: 8}


def addresses(design: Design, pools: list[layout.Pool]) -> dict[Allocation, int]:
    """For the tiles that hold all their own. aiecc may swap two allocations of one size."""
    tiles: dict[Place, Tile] = {}
    sizes: dict[Tile, dict[Allocation, int]] = defaultdict(dict)
    for pool in pools:
        tile = tiles.setdefault(pool.tile.place, pool.tile)
        sizes[tile] |= {(pool, index): pool.owner.type.nbytes for index in range(pool.depth)}
    for buffer in design.buffers.values():
        sizes[tiles.setdefault(buffer.tile.place, buffer.tile)][buffer] = buffer.type.nbytes
    stacks = {core.tile: core.stack for core in design.cores}
    found: dict[Allocation, int] = {}
    for tile, wanted in sizes.items():
        memory, stack = design.target.limits(tile.kind).memory, stacks.get(tile, 0)
        fixed = _fixed([each for each in wanted if isinstance(each, Buffer)], stack, memory)
        if tile.kind is not AIETileType.CoreTile and sum(map(layout.aligned, wanted.values())) > memory:
            continue  # some go to its neighbours
        banks = _BANKS[tile.kind]
        for each in wanted:
            if isinstance(each, Buffer) and each.bank not in (None, *range(banks)):
                exceeds(each.site, f"{each.name} is in bank {each.bank}, and {tile} has 0 to {banks - 1}")
        free = {each: wanted[each] for each in sorted(wanted, key=lambda x: -wanted[x]) if each not in fixed}
        banked = (
            None if tile.allocation == "basic-sequential" else _in_banks(free, fixed, stack, memory, banks)
        )
        if banked is None and tile.allocation == "bank-aware":
            exceeds(
                tile.site,
                f"the buffers of {tile} do not fit its banks of {memory // banks:,} bytes; "
                'use allocation_scheme="basic-sequential"',
            )
        placed = _in_order(free, fixed, stack) if banked is None else banked
        if any(address + free[each] > memory for each, address in placed.items()):
            exceeds(tile.site, f"the buffers of {tile} do not fit around those with an address; move those")
        found |= placed
        found.update((buffer, span.start) for buffer, span in fixed.items())
    return found


def _fixed(buffers: list[Buffer], stack: int, memory: int) -> dict[Buffer, range]:
    """The bytes of those that have an address, from the lowest."""
    spans = {b: range(b.address, b.address + b.type.nbytes) for b in buffers if b.address is not None}
    spans = dict(sorted(spans.items(), key=lambda item: item[1].start))
    below, top = "the stack", stack
    for buffer, span in spans.items():
        what = f"{buffer.name} is at {span.start:#x} of {buffer.tile}"
        boundary = layout.ALIGNMENT if buffer.tile.kind is AIETileType.CoreTile else 4
        if span.start < 0 or span.stop > memory:
            exceeds(
                buffer.site, f"{what}, so its {len(span):,} bytes are not all within the tile's {memory:,}"
            )
        if buffer.is_aligned and span.start % boundary:
            exceeds(buffer.site, f"{what}, and an address there must be a multiple of {boundary}")
        if span.start < top:
            exceeds(buffer.site, f"{what}, inside {below}, which ends at {top:#x}")
        below, top = buffer.name, span.stop
    return spans


def _in_banks(
    sizes: dict[Allocation, int], fixed: dict[Buffer, range], stack: int, memory: int, banks: int
) -> dict[Allocation, int] | None:
    """The default scheme: each goes in the next bank that has room. None if one finds no bank."""
    bank_bytes = memory // banks
    tops = [stack, *range(bank_bytes, memory, bank_bytes)]
    for span in fixed.values():
        tops[span.start // bank_bytes] = span.stop
    if any(top > (bank + 1) * bank_bytes for bank, top in enumerate(tops)):
        return None
    found, first = {}, 0
    for each, size in sizes.items():
        pinned = [each.bank] if isinstance(each, Buffer) and each.bank is not None else []
        for bank in pinned or ((first + step) % banks for step in range(banks)):
            if (start := layout.aligned(tops[bank])) + size <= (bank + 1) * bank_bytes:
                found[each], tops[bank], first = start, start + size, bank + 1
                break
        else:
            return None
    return found


def _in_order(sizes: dict[Allocation, int], fixed: dict[Buffer, range], stack: int) -> dict[Allocation, int]:
    found, top = {}, layout.aligned(stack)
    for each, size in sizes.items():
        for span in fixed.values():
            if top < span.stop and top + size > span.start:
                top = layout.aligned(span.stop)
        found[each], top = top, layout.aligned(top + size)
    return found
