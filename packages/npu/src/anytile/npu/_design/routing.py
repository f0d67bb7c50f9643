"""Refuses flows that share a port, or that the links between the switchboxes cannot carry."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from anytile.npu._design.errors import exceeds, refuse
from anytile.npu._design.netlist import Flow, Place
from anytile.npu._target import AIETileType, Target

Hop: TypeAlias = tuple[Place, Place]

_UPWARD, _OTHER = 6, 4
"""The streams from one switchbox to the next. Memory tiles have none to east or west."""
_ROUNDS = 64


class _Net(NamedTuple):
    """All that one port sends as a circuit, or with one id."""

    flow: Flow
    sinks: frozenset[Place]
    ports: frozenset[object]

    @property
    def packet(self) -> object:
        fifo = self.flow.fifo
        if fifo is None or not fifo.in_packets:
            return self.flow.packet
        return fifo.name if fifo.packet_id is None else fifo.packet_id


class _Link:
    """A circuit takes a stream. Packets share one, unless they have the same id and must part again."""

    def __init__(self) -> None:
        self._circuits = self._shared = 0
        self._packets: dict[object, Counter[frozenset[object]]] = defaultdict(Counter)

    @property
    def streams(self) -> int:
        return self._circuits + self._shared

    def streams_with(self, net: _Net) -> int:
        if net.packet is None:
            return self.streams + 1
        return self._circuits + max(self._shared, len({net.ports, *self._packets[net.packet]}))

    def add(self, net: _Net, count: int) -> None:
        if net.packet is None:
            self._circuits += count
        else:
            self._packets[net.packet] += Counter({net.ports: count})
            self._shared = max(map(len, self._packets.values()))


def check_routes(target: Target, flows: Sequence[Flow]) -> None:
    _check_ports(flows)
    nets: dict[object, _Net] = {}
    for flow in flows:
        net = nets.get(key := (flow.source.key, flow.packet), _Net(flow, frozenset(), frozenset()))
        places, ports = {sink.tile.place for sink in flow.sinks}, {sink.key for sink in flow.sinks}
        nets[key] = _Net(net.flow, net.sinks | places, net.ports | ports)
    if crowded := _route(target, list(nets.values())):
        (start, end), users = crowded
        names = ", ".join(map(str, users))
        exceeds(
            users[-1].site,
            f"the streams cannot be routed: {len(users)} need the link from tile {start} to tile {end}, "
            f"which carries {_capacity(start, end)}, and the ways round it are as full ({names}). "
            "Move their ends closer together, or join, broadcast or packet-switch some of them. "
            "Packets share a stream if their ids differ",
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


def _route(target: Target, nets: Sequence[_Net]) -> tuple[Hop, list[Flow]] | None:
    """PathFinder, as in AMD's router: a crowded link costs more each round, until some stream leaves it."""
    neighbours = {place: list(_neighbours(target, place)) for place in target.places()}
    links, history = defaultdict[Hop, _Link](_Link), defaultdict[Hop, float](float)
    trees: list[set[Hop]] = [set() for _ in nets]

    def grow(net: _Net, pressure: float) -> set[Hop]:
        sinks, reached, tree = net.sinks, {net.flow.source.tile.place}, set[Hop]()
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
                        excess = max(links[place, onward].streams_with(net) - _capacity(place, onward), 0)
                        step = (1 + history[place, onward]) * (1 + pressure * excess)
                        heapq.heappush(queue, (cost + step, onward, place))
            while place not in reached:
                reached.add(place)
                tree.add((previous[place], place))
                place = previous[place]
        return tree

    crowded: set[Hop] = set()
    for attempt in range(_ROUNDS):
        for number, net in enumerate(nets):
            if attempt == 0 or attempt % 4 == 3 or trees[number] & crowded:
                for hop in trees[number]:
                    links[hop].add(net, -1)
                trees[number] = grow(net, 2.0 + attempt)
                for hop in trees[number]:
                    links[hop].add(net, 1)
        if not (crowded := {hop for hop, link in links.items() if link.streams > _capacity(*hop)}):
            return None
        for hop in crowded:
            history[hop] += 1
    worst = max(sorted(crowded), key=lambda hop: links[hop].streams)
    return worst, [net.flow for net, tree in zip(nets, trees, strict=True) if worst in tree]


def _neighbours(target: Target, place: Place) -> Iterator[Place]:
    col, row = place
    sideways = [] if target.tile_type(col, row) is AIETileType.MemTile else [(col - 1, row), (col + 1, row)]
    return (each for each in [(col, row + 1), (col, row - 1), *sideways] if target.contains(*each))
