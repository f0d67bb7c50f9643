"""Makes the image of a checked design."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from anytile.backend.build import is_debugging
from anytile.backend.support import count_text
from anytile.npu._design import layout
from anytile.npu._design.addresses import addresses
from anytile.npu._design.circuit import Circuit, Ring, lock_numbers, lower_fifos
from anytile.npu._design.errors import refuse
from anytile.npu._design.netlist import Buffer, Chain, Design, End, Fifo, Flow, Place, Port
from anytile.npu._mlir import aiex
from anytile.npu._simulator import image
from anytile.npu._simulator.chips import CHIPS
from anytile.npu._simulator.core_script import CoreScript
from anytile.npu._simulator.numbering import Numbering, first_buffer
from anytile.npu._simulator.sequence_script import SequenceScript
from anytile.npu._target import LARGEST_LOCK_VALUE, AIEArch, AIETileType

_VECTOR_ALIGNMENT = {AIEArch.AIE2: 32, AIEArch.AIE2p: 64}


class Lowered:
    """A design's scripts, from which an image can be made with any depths of its FIFOs."""

    def __init__(self, design: Design, functions: Mapping[str, image.Function], trampolines: str) -> None:
        assert design.sequence is not None
        if (key := (first_buffer(design), *functions)) not in design.derived:
            design.derived[key] = _Array(design, list(functions))
        self._array: _Array = design.derived[key]
        self.design, self.pools = design, self._array.pools
        self._functions, self._trampolines = tuple(functions.values()), trampolines

        self._numbering = numbering = self._array.as_declared.numbering.copy()
        numbering.design, numbering.descriptors = design, []
        numbering.objects |= {each: n for n, each in enumerate(design.buffers.values(), first_buffer(design))}
        self._sequence = SequenceScript(numbering, self._array.ports).script(design.sequence)

    @functools.cached_property
    def memory(self) -> dict[Place, dict[str, int]]:
        """What each tile holds, for reports. A memory tile counts what overflows to its neighbours."""
        tiles: dict[Place, dict[str, int]] = defaultdict(dict)
        for use in layout.uses(self.design, self.pools):
            if use.resource == "memory":
                held = tiles[use.tile.place]
                held[use.user] = held.get(use.user, 0) + use.amount
        return dict(sorted(tiles.items()))

    def make_image(self, pools: list[layout.Pool]) -> image.Image:
        """`pools` are the design's own, or copies of them with other depths."""
        design, array = self.design, self._array
        loaded = array.as_declared if pools is self.pools else array.load(pools)
        buffers = [*loaded.numbering.buffers]
        for position, buffer in enumerate(design.buffers.values()):
            buffers[position] = buffers[position]._replace(initial=buffer.initial)
        unconnected = [*self._numbering.channels.values()][len(loaded.dmas) :]
        return image.Image(
            CHIPS[design.target.arch].rates,
            design.target.columns,
            design.target.arch is AIEArch.AIE2,
            tuple((site.file, site.line) if site else ("", 0) for site in self._numbering.sites),
            first_buffer(design),
            tuple(buffers),
            loaded.ledgers,
            loaded.locks,
            b"".join(loaded.numbering.descriptors),
            b"".join(self._numbering.descriptors),
            (*loaded.dmas, *(array.dma(port) for _, port in unconnected)),
            loaded.routes,
            loaded.cascades,
            self._trampolines,
            self._functions,
            self._sequence,
            loaded.cores,
            results=tuple(n for n, argument in enumerate(design.arguments) if argument.drained),
            is_checked=pools is self.pools and not design.is_generated,
            may_repeat_calls=not is_debugging(),
        )


class _Loaded(NamedTuple):
    numbering: Numbering
    ledgers: tuple[image.Ledger, ...]
    locks: tuple[image.Lock, ...]
    dmas: tuple[image.Dma, ...]
    routes: tuple[image.Route, ...]
    cascades: image.Pairs
    cores: tuple[image.Core, ...]


class _Array:
    """All of a design but its sequence. A generated kernel keeps this from one size to the next."""

    def __init__(self, design: Design, functions: Sequence[str]) -> None:
        self.design, self.pools, self.ports = design, layout.pools(design), layout.ports(design)
        self._addresses = addresses(design, self.pools)
        self._fifos = {port.key: end.fifo for end, port in self.ports.items()}
        self._names = {each.port.key: name for name, each in design.allocations.items() if each.port}
        self._numbering = Numbering(design, {name: number for number, name in enumerate(functions)})
        for value, buffer in design.buffers.items():
            name, address = f"buffer {buffer.name}", self._addresses.get(buffer)
            self._add_buffer(self._numbering, buffer, name, address, _is_private(design, value))
        self._cores = [CoreScript(self._numbering, core).script() for core in design.cores]
        self.as_declared = self.load(self.pools)

    def load(self, pools: list[layout.Pool]) -> _Loaded:
        design, numbering = self.design, self._numbering.copy()
        circuit = lower_fifos(design, pools)
        ledgers, locks = self._add_rings(numbering, [circuit.rings[pool.owner] for pool in pools])
        cores = {core.tile: number for number, core in enumerate(design.cores)}

        def end(port: Port, flow: Flow) -> int:
            if port.is_cores and port.tile not in cores:
                refuse(flow.site, f"{flow} ends at {port}, and that core has no program")
            return ~cores[port.tile] if port.is_cores else numbering.channel(port)

        routes = _routes(circuit, end)
        return _Loaded(
            numbering,
            tuple(ledgers),
            tuple(locks),
            self._dmas(numbering, circuit),
            routes,
            tuple((cores[a], cores[b]) for a, b, _ in design.cascades if a in cores and b in cores),
            tuple(
                image.Core(script, core.tile.place, tuple(_window(numbering, circuit, end) for end in ends))
                for core, (script, ends) in zip(design.cores, self._cores, strict=True)
            ),
        )

    def _add_buffer(
        self, numbering: Numbering, buffer: Buffer, name: str, address: int | None, is_private: bool = False
    ) -> None:
        is_cores = buffer.tile.kind is AIETileType.CoreTile
        misaligned = is_cores and (address or 0) % _VECTOR_ALIGNMENT[self.design.target.arch] != 0
        at = -1 if address is None else address
        numbering.objects[buffer] = numbering.add_buffer(
            image.Buffer(
                name, buffer.type.nbytes, buffer.initial, misaligned, buffer.tile.place, at, is_private
            )
        )

    def _add_rings(
        self, numbering: Numbering, rings: list[Ring]
    ) -> tuple[list[image.Ledger], list[image.Lock]]:
        numbers, fed = lock_numbers(self.design, self.pools), _fed_by_host(self.design)
        ledgers: list[image.Ledger] = []
        locks = [
            image.Lock(
                f"lock {lock.name}" if lock.is_named else f"lock {numbers[lock]} of {lock.tile}",
                *(lock.tile.place, numbers[lock], lock.initial, LARGEST_LOCK_VALUE),
            )
            for lock in numbering.locks
        ]
        for declared, ring in zip(self.pools, rings, strict=True):
            pool, fifo, place = ring.pool, ring.pool.owner.fifo, ring.pool.tile.place
            for index, buffer in enumerate(ring.buffers):
                address = self._addresses.get((declared, index))
                self._add_buffer(numbering, buffer, f"an object of {fifo.name}", address)
            for segment, (free, filled, weight) in zip(pool.segments, ring.locks, strict=False):
                for lock in (free, filled):
                    numbering.locks[lock] = len(locks)
                    counts = lock.initial, pool.depth * weight, len(ledgers), lock is filled, weight
                    locks.append(image.Lock(fifo.name, place, -1, *counts))
                preloaded, runs_ahead = filled.initial // weight, fifo not in fed or bool(fifo.initial)
                ledgers.append(
                    image.Ledger(fifo.name, place, pool.depth, segment.length, preloaded, runs_ahead)
                )
        return ledgers, locks

    def dma(self, port: Port) -> image.Dma:
        """With no chain."""
        fifo = self._fifos.get(port.key)
        name = f"DMA of {fifo.name}" if fifo else str(port)
        subject = fifo.name if fifo else self._names.get(port.key, name)
        return image.Dma(name, subject, port.tile.place, port.sends, port.number)

    def _dmas(self, numbering: Numbering, circuit: Circuit) -> tuple[image.Dma, ...]:
        chains: dict[int, list[Chain]] = defaultdict(list)
        for chain in circuit.chains:
            chains[numbering.channel(chain.port)].append(chain)

        def task(chain: Chain) -> image.Task:
            first, *_ = map(numbering.add_descriptor, chain.descriptors)
            loops_to = -1 if chain.loops_to is None else chain.loops_to
            return image.Task(first, len(chain.descriptors), loops_to, chain.runs)

        dmas = []
        for number, port in numbering.channels.values():
            dma = self.dma(port)
            if queue := chains[number]:
                dma = dma._replace(
                    pad_word=queue[-1].pad_word,
                    when_stopped=_stopped(queue[-1], self._fifos.get(port.key)),
                    tasks=tuple(map(task, queue)),
                )
            dmas.append(dma)
        return tuple(dmas)


def _is_private(design: Design, value: SSAValue) -> bool:
    """Whether one core has a buffer to itself. The sequence may write one by its name or its address."""
    buffer, users = design.buffers[value], [use.operation for use in value.uses]
    if design.is_generated or buffer.address is not None or not users or design.sequence is None:
        return False
    owner = next((core.op for core in design.cores if core.op.is_ancestor(users[0])), None)
    writes = (op for op in design.sequence.walk() if isinstance(op, aiex.ParameterOp | aiex.RegisterOp))
    is_written = any(op.buffer == buffer.name for op in writes)
    return owner is not None and all(map(owner.is_ancestor, users)) and not is_written


def _stopped(chain: Chain, fifo: Fifo | None) -> str:
    times = count_text(chain.runs, "time")
    if fifo:
        return f"has gone round its objects on {chain.port.tile} {times}, and stopped, as its iter_count says"
    return f"has run its chain {times}, and stopped, as the last descriptor leads to no other"


def _routes(circuit: Circuit, end: Callable[[Port, Flow], int]) -> tuple[image.Route, ...]:
    """Flows from one port with one id are a broadcast. Whether it gets headers is a setting of the sink."""
    keeps = {port.key: flow.keeps_header for flow in circuit.flows for port in flow.sinks}
    routes: dict[tuple[int, int], dict[int, bool]] = {}
    for flow in circuit.flows:
        sinks = routes.setdefault((end(flow.source, flow), -1 if flow.packet is None else flow.packet), {})
        for port in flow.sinks:
            sinks[end(port, flow)] = port.is_cores if (keep := keeps[port.key]) is None else keep
    return tuple(
        image.Route(*key, tuple((n, int(keep)) for n, keep in to.items())) for key, to in routes.items()
    )


def _window(numbering: Numbering, circuit: Circuit, end: End) -> image.Window:
    ring = circuit.rings[end]
    acquired, released, weight = -1, -1, 1
    if ring.locks:
        free, filled, weight = ring.locks[0]
        acquired, released = (
            numbering.locks[n] for n in ((free, filled) if end.produces else (filled, free))
        )
    oldest = len(end.fifo.initial) % ring.pool.depth if end.produces else 0
    first = numbering.objects[ring.buffers[0]]
    return image.Window(first, ring.pool.depth, acquired, released, weight, end.fifo.name, oldest)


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
