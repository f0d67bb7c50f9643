"""Refuses flows that share a port, or that the links between the switchboxes cannot carry."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

from anytile.npu._design.errors import exceeds, refuse
from anytile.npu._design.netlist import Flow, Place
from anytile.npu._target import AIETileType, Target

Hop: TypeAlias = tuple[Place, Place]

_UPWARD, _OTHER = 6, 4
"""The streams from one switchbox to the next. Memory tiles have none to east or west."""
_ROUNDS = 64


def check_routes(target: Target, flows: Sequence[Flow]) -> None:
    _check_ports(flows)
    # Packets may share a stream, so all that they certainly need is left to the circuits.
    nets: dict[object, tuple[Flow, set[Place]]] = {}
    for flow in (flow for flow in flows if flow.packet is None):
        nets.setdefault(flow.source.key, (flow, set()))[1].update(sink.tile.place for sink in flow.sinks)
    if crowded := _route(target, list(nets.values())):
        (start, end), users = crowded
        names = ", ".join(map(str, users))
        exceeds(
            users[-1].site,
            f"the streams cannot be routed: {len(users)} need the link from tile {start} to tile {end}, "
            f"which carries {_capacity(start, end)}, and the ways round it are as full ({names}). "
            "Move their ends closer together, or join, broadcast or packet-switch some of them",
        )


def _check_ports(flows: Sequence[Flow]) -> None:
    first: dict[object, Flow] = {}
    for flow in flows:
        for port in (flow.source, *flow.sinks):
            other = first.setdefault(port.key, flow)
            if (flow.packet is None) != (other.packet is None):
                refuse(flow.site, f"{port} has both a circuit and packets: {flow}, and {other}")
            if flow.packet is None and flow.source.key != other.source.key:
                refuse(flow.site, f"two circuits end at {port}: {flow}, and {other}; only packets can merge")
            if other is not flow and (flow.fifo or other.fifo):
                refuse(flow.site, f"{port} is taken by both {flow} and {other}")


def _capacity(start: Place, end: Place) -> int:
    return _UPWARD if end[1] > start[1] else _OTHER


def _route(target: Target, nets: Sequence[tuple[Flow, Collection[Place]]]) -> tuple[Hop, list[Flow]] | None:
    """PathFinder, as in AMD's router: a link that stays crowded gets dearer until some stream leaves it."""
    neighbours = {place: list(_neighbours(target, place)) for place in target.places()}
    load, history = Counter[Hop](), defaultdict[Hop, float](float)
    trees: list[set[Hop]] = [set() for _ in nets]

    def grow(source: Place, sinks: Collection[Place], pressure: float) -> set[Hop]:
        reached, tree = {source}, set[Hop]()
        while not reached.issuperset(sinks):
            queue = [(0.0, place, place) for place in sorted(reached)]
            previous: dict[Place, Place] = {}
            while True:
                cost, place, before = heapq.heappop(queue)
                if place in previous:
                    continue
                previous[place] = before
                if place in sinks and place not in reached:
                    break
                for onward in neighbours[place]:
                    if onward not in previous:
                        excess = max(load[place, onward] + 1 - _capacity(place, onward), 0)
                        step = (1 + history[place, onward]) * (1 + pressure * excess)
                        heapq.heappush(queue, (cost + step, onward, place))
            while place not in reached:
                reached.add(place)
                tree.add((previous[place], place))
                place = previous[place]
        return tree

    crowded: set[Hop] = set()
    for attempt in range(_ROUNDS):
        for number, (flow, sinks) in enumerate(nets):
            if attempt == 0 or attempt % 4 == 3 or trees[number] & crowded:
                load.subtract(trees[number])
                trees[number] = grow(flow.source.tile.place, sinks, 2.0 + attempt)
                load.update(trees[number])
        if not (crowded := {hop for hop, count in load.items() if count > _capacity(*hop)}):
            return None
        for hop in crowded:
            history[hop] += 1
    worst = max(sorted(crowded), key=lambda hop: load[hop])
    return worst, [flow for (flow, _), tree in zip(nets, trees, strict=True) if worst in tree]


def _neighbours(target: Target, place: Place) -> Iterator[Place]:
    col, row = place
    sideways = [] if target.tile_type(col, row) is AIETileType.MemTile else [(col - 1, row), (col + 1, row)]
    return (each for each in [(col, row + 1), (col, row - 1), *sideways] if target.contains(*each))
