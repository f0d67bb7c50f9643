"""Gives coordinates to the tiles that have none.

Cores fill the columns from the bottom, in order. A memory tile or shim goes as near as there is room to
the mean column of the tiles that it serves. What still does not fit is left for the checker to explain.
"""

from collections import Counter, defaultdict

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from anytile import ResourceError
from anytile.npu._design import layout
from anytile.npu._design.chains import cascade_reaches
from anytile.npu._design.errors import doubt
from anytile.npu._design.netlist import Buffer, Design, Lock, Place, Tile, located
from anytile.npu._design.read import read
from anytile.npu._mlir import aie
from anytile.npu._target import AIETileType


def place(design: Design) -> None:
    _place_cores(design)
    demand = layout.demand(design)
    for kind in (AIETileType.MemTile, AIETileType.ShimNOCTile, AIETileType.ShimPLTile):
        _place_shared(design, kind, demand)


def pin_tiles(module: ModuleOp) -> Design:
    """Place a module, and turn its logical tiles into placed ones. The design is of the module as it was."""
    design = read(module)
    place(design)
    placed: dict[Place, aie.TileOp] = {}
    # In the order of the text, so that the one tile left for each place comes before all its uses.
    for op in [op for op in module.walk() if isinstance(op, aie.TileOp | aie.LogicalTileOp)]:
        if (tile := design.tile_of.get(op.result)) is None:
            continue  # it is of another device
        if tile.place in placed:
            Rewriter.replace_op(op, [], [placed[tile.place].result])
        else:
            placed[tile.place] = fixed = aie.TileOp(
                col=tile.col, row=tile.row, allocation_scheme=tile.allocation
            )
            fixed.location, fixed.result.name_hint = op.location, op.result.name_hint
            Rewriter.replace_op(op, fixed)
    return design


def doubt_search(design: Design) -> None:
    """For a design that goes to AMD's tools unplaced."""
    if design.moved:
        places = ", ".join(f"{tile} at {tile.site}" for tile in design.moved)
        doubt(
            design.moved[0].site,
            "the design fits only because anytile's placer made neighbours of cores that share memory, and "
            f"AMD's may not; pin them with tile=: {places}",
        )


def _candidates(design: Design, tile: Tile) -> list[Place]:
    places = design.target.places(tile.kind)
    found = [(col, row) for col, row in places if tile.col in (None, col) and tile.row in (None, row)]
    if not found:
        raise ResourceError(located(tile.site, f"{design.target.name} has no {tile}"))
    return found


def _place_cores(design: Design) -> None:
    cores = [tile for tile in design.tiles if tile.kind is AIETileType.CoreTile]
    options = {tile: _candidates(design, tile) for tile in cores}
    _line_up_cascades(design, options)
    taken: dict[Place, Tile] = {}
    for tile in sorted(cores, key=lambda tile: len(options[tile])):
        free = next((place for place in options[tile] if place not in taken), None)
        if free is None:
            total = len(design.target.places(AIETileType.CoreTile))
            reason = (
                f"there is no free {tile}" if len(cores) <= total else f"{design.target.name} has {total}"
            )
            raise ResourceError(located(tile.site, f"the design needs {len(cores)} cores, and {reason}"))
        tile.col, tile.row = free
        taken[free] = tile
    if all(len(places) == 1 for places in options.values()):
        return
    in_order = {tile: tile.place for tile in cores}
    _bring_neighbours_together(design, options, taken)
    design.moved = [tile for tile in cores if tile.place != in_order[tile]]


def _line_up_cascades(design: Design, options: dict[Tile, list[Place]]) -> None:
    """Leave each core of a cascade one place, if its whole line of cores finds room."""
    onward = {source: sink for source, sink, _ in design.cascades if source in options and sink in options}

    def fit(tile: Tile, before: Place | None, line: dict[Tile, Place]) -> dict[Tile, Place] | None:
        pinned = {places[0] for other, places in options.items() if len(places) == 1 and other is not tile}
        for place in sorted(options[tile], key=lambda place: (place[0], -place[1])):
            if place not in pinned and (before is None or cascade_reaches(before, place)):
                longer = line | {tile: place}
                if whole := fit(onward[tile], place, longer) if tile in onward else longer:
                    return whole
        return None

    for head in (tile for tile in onward if tile not in onward.values()):
        options.update((tile, [place]) for tile, place in (fit(head, None, {}) or {}).items())


def _strain(design: Design) -> Counter[Tile]:
    """For each core, the DMA channels that it lacks and the memories that it uses but cannot reach."""
    target, strain = design.target, Counter[Tile]()
    channels = Counter[tuple[Tile, bool]]()
    for fifo in design.fifos.values():
        if layout.shared_memory(target, fifo) is None:
            cores = [end for end in fifo.ends if end.tile.kind is AIETileType.CoreTile and not end.is_stream]
            channels.update((end.tile, end.produces) for end in cores)
            if fifo.delegate is not None:
                strain.update([fifo.delegate, *(end.tile for end in cores)])
    channels.update(
        (port.tile, port.sends)
        for port in design.own_ports
        if port.tile.kind is AIETileType.CoreTile and not port.is_cores
    )
    for (tile, _), count in channels.items():
        strain[tile] += max(0, count - target.limits(tile.kind).channels)
    parts: dict[SSAValue, Buffer | Lock] = {**design.buffers, **design.locks}
    for value, part in parts.items():
        users = {use.operation for use in value.uses}
        for core in design.cores if part.tile.kind is AIETileType.CoreTile else ():
            reaches = target.is_legal_mem_affinity(*core.tile.place, *part.tile.place)
            if not reaches and any(core.op.is_ancestor(user) for user in users):
                strain.update([core.tile, part.tile])
    return +strain


def _bring_neighbours_together(
    design: Design, options: dict[Tile, list[Place]], taken: dict[Place, Tile]
) -> None:
    """Move cores while that helps: neighbours share memory, and so need no DMA channel between them."""

    def move(tile: Tile, to: Place) -> None:
        start, other = tile.place, taken.pop(to, None)
        del taken[start]
        if other is not None:
            other.col, other.row = start
            taken[start] = other
        tile.col, tile.row = to
        taken[to] = tile

    def improve(strain: Counter[Tile]) -> bool:
        touching = (
            fifo.ends for fifo in design.fifos.values() if any(end.tile in strain for end in fifo.ends)
        )
        suspects = dict.fromkeys([*strain, *(end.tile for ends in touching for end in ends)])
        for tile in (tile for tile in suspects if tile in options):
            start = tile.place
            for to in options[tile]:
                if to != start and (to not in taken or start in options[taken[to]]):
                    move(tile, to)
                    if _strain(design).total() < strain.total():
                        return True
                    move(tile, start)
        return False

    while (strain := _strain(design)) and improve(strain):
        pass


def _place_shared(design: Design, kind: AIETileType, demand: dict[Tile, dict[layout.Resource, int]]) -> None:
    capacity = layout.capacity(design.target, kind)
    used: dict[Place, Counter[layout.Resource]] = defaultdict(Counter)
    peers: dict[Tile, list[Tile]] = defaultdict(list)
    for fifo in design.fifos.values():
        for end in fifo.ends:
            peers[end.tile] += [other.tile for other in fifo.ends if other.produces != end.produces]
    for flow in design.flows:
        for sink in flow.sinks:
            peers[flow.source.tile].append(sink.tile)
            peers[sink.tile].append(flow.source.tile)
    # The channels that a design numbers itself cannot move to others.
    numbered: dict[Tile | Place, set[tuple[bool, int]]] = defaultdict(set)
    for port in design.own_ports:
        numbered[port.tile].add((port.sends, port.number))

    def share(tile: Tile, place: Place | None = None) -> float:
        """Of the scarcest resource, the part that the tile takes, with those already at the place."""
        already = used[place] if place else Counter()
        wanted = [(name, amount) for name, amount in demand[tile].items() if capacity[name]]
        return max(((amount + already[name]) / capacity[name] for name, amount in wanted), default=0)

    tiles = [tile for tile in design.tiles if tile.kind is kind]
    options = {tile: _candidates(design, tile) for tile in tiles}
    for tile in sorted(tiles, key=lambda tile: (len(options[tile]), -share(tile))):
        columns = [peer.col for peer in peers[tile] if peer.col is not None] or [0]
        middle = sum(columns) / len(columns)
        free = [place for place in options[tile] if numbered[place].isdisjoint(numbered[tile])]
        best = min(
            free or options[tile], key=lambda place: (max(share(tile, place), 1), abs(place[0] - middle))
        )
        tile.col, tile.row = best
        used[best].update(demand[tile])
        numbered[best] |= numbered[tile]
