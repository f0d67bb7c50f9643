"""Writes the MLIR of a mapped kernel: its FIFOs, and a program for each core that calls the steps."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from anytile.backend import Primitive
from anytile.backend.dtypes import BFLOAT16, FLOAT32, DType
from anytile.backend.ir import Index, block
from anytile.npu._codegen import cpp
from anytile.npu._codegen.mapping import Channel, Layout, Place, Reach, Visit
from anytile.npu._codegen.sequence import write_sequence
from anytile.npu._codegen.steps import PANEL, Port, Step
from anytile.npu._codegen.writer import DesignWriter, Number, Value, memref
from anytile.npu._mlir.syntax import Pairs

STACK_BYTES = 2048

_BYTES = np.dtype(np.int8)
_ARITHMETIC = {
    Primitive.ADD: "addi",
    Primitive.SUBTRACT: "subi",
    Primitive.MULTIPLY: "muli",
    Primitive.MINIMUM: "minsi",
}


def design(layout: Layout, spans: Sequence[int]) -> str:
    out = DesignWriter(layout.chip, f"{cpp.unit_name(layout.steps)}.o")
    _Array(out, layout).write()
    write_sequence(out, layout, spans)
    return out.text()


class _Array:
    def __init__(self, out: DesignWriter, layout: Layout) -> None:
        self._out, self._layout, self._steps = out, layout, layout.steps
        every = (step for core in layout.steps.cores for step in core)
        self._symbols = dict(zip(every, cpp.symbols(layout.steps), strict=True))

    def write(self) -> None:
        layout = self._layout
        for channel in layout.channels:
            for copy in layout.copies(channel):
                self._fifos(channel, copy)
        for column, team in enumerate(layout.cores):
            for lane, cores in enumerate(team):
                for stage, (producer, consumer) in enumerate(itertools.pairwise(cores), 1):
                    ports = self._steps.cores[stage][0].side(is_written=False)
                    kind = self._type(ports, layout.nbytes(ports))
                    self._out.fifo(f"stage{stage}_{column}_{lane}", producer, [consumer], kind)
                for stage, core in enumerate(cores):
                    self._core(core, column, lane, stage)

    def _element(self, ports: Sequence[Port] | frozenset[Port], nbytes: int) -> DType:
        """An object that only ever holds one kind of block has its type. Any other is bytes."""
        first, *others = ports
        return _BYTES if others or first.nbytes(self._steps.sizes) != nbytes else first.dtype

    def _type(self, ports: Sequence[Port] | frozenset[Port], nbytes: int) -> str:
        return memref(nbytes // (dtype := self._element(ports, nbytes)).itemsize, dtype)

    def _fifos(self, channel: Channel, copy: int) -> None:
        out, layout, name = self._out, self._layout, f"{channel.name}{copy}"
        shim, memory = (layout.shims[copy], 0), (layout.shims[copy], 1)
        dtype = self._element(channel.ports, channel.nbytes)
        size = channel.nbytes // dtype.itemsize
        panels: Pairs = ()
        kind, whole = memref(size, dtype), memref(layout.lanes * size, dtype)
        if channel.operand:
            # The core's DMA cuts the rows into panels, in which each block of an aie::mmul is contiguous.
            rows, run = (
                channel.operand.shape(self._steps.sizes)[0],
                PANEL * BFLOAT16.itemsize // dtype.itemsize,
            )
            panels = (rows, run), (size // rows // run, rows * run), (run, 1)
        lanes = [team[copy] for team in layout.cores] if channel.reach is Reach.ROW else layout.cores[copy]
        if channel is layout.channels[-1] and layout.lanes == 1:
            out.fifo(name, lanes[0][-1], [shim], kind)
        elif channel is layout.channels[-1]:
            parts = [out.fifo(f"{name}_{n}", cores[-1], [memory], kind) for n, cores in enumerate(lanes)]
            out.link(parts, [out.fifo(name, memory, [shim], whole)], size)
        elif channel.reach is Reach.CORE and layout.lanes > 1:
            out.fifo(name, shim, [memory], whole)
            parts = [
                out.fifo(f"{name}_{n}", memory, cores[:1], kind, panels) for n, cores in enumerate(lanes)
            ]
            out.link([name], parts, size)
        else:
            out.fifo(name, shim, [cores[0] for cores in lanes], kind, panels)

    def _core(self, place: Place, column: int, lane: int, stage: int) -> None:
        out, layout, steps, suffix = self._out, self._layout, self._steps, f"{column}_{lane}"
        floats = steps.kept_floats(steps.sizes)
        kept = [out.buffer(f"kept{suffix}", place, memref(floats, FLOAT32))] if floats else []
        with out.core(place, STACK_BYTES):
            for visit in [Visit(steps.cores[stage], 1)] if steps.cores[1:] else layout.visits:
                with out.loop(visit.count) as index:
                    blocks, held = dict[Port, Value](), []
                    for fifo, packet, channel in self._packets(visit, column, lane, stage):
                        if channel and channel.is_copied(packet):
                            kind = memref(layout.nbytes(packet), _BYTES)
                            landing = out.buffer(f"copied{suffix}", place, kind)
                            blocks |= self._copy(channel, fifo, packet, lane, landing)
                        else:
                            held.append((fifo, "Produce" if packet[0].is_written else "Consume"))
                            blocks |= self._views(out.acquire(*held[-1]), packet)
                    for step in visit.steps:
                        self._call(step, blocks, kept, out.to_i32(index))
                    for end in held:
                        out.release(*end)

    def _packets(
        self, visit: Visit, column: int, lane: int, stage: int
    ) -> list[tuple[str, list[Port], Channel | None]]:
        """The FIFOs that a core uses in a visit, and their blocks. What it reads comes first."""
        own = f"{column}_{lane}" if self._layout.lanes > 1 else column
        copies = {Reach.CORE: own, Reach.COLUMN: column, Reach.ROW: lane}
        found: list[tuple[str, list[Port], Channel | None]] = [
            (f"{each.name}{copies[each.reach]}", each.packet(visit), each) for each in self._layout.channels
        ]
        for is_written in (False, True):
            handed = [port for port in visit.ports if port.is_handed_on and port.is_written == is_written]
            found.append((f"stage{stage + is_written}_{column}_{lane}", handed, None))
        return sorted((each for each in found if each[1]), key=lambda each: each[1][0].is_written)

    def _views(self, packet: Value, ports: Sequence[Port]) -> dict[Port, Value]:
        found, start = {}, 0
        for port in ports:
            kind = self._type([port], nbytes := port.nbytes(self._steps.sizes))
            found[port] = packet if packet.type == kind else self._out.view(packet, start, kind)
            start += nbytes
        return found

    def _copy(
        self, channel: Channel, fifo: str, packet: list[Port], lane: int, landing: Value
    ) -> dict[Port, Value]:
        """Gathers a lane's part of a packet from the objects that it spans."""
        out, layout = self._out, self._layout
        assert channel.operand
        parts = layout.parts(channel, packet)
        once, own = map(layout.nbytes, parts)
        rows = channel.operand.shape(self._steps.sizes)[0]
        with out.loop(layout.objects(channel, packet)) as index:
            numbers = rows, channel.nbytes, out.to_i32(index), once, own, lane
            out.call("copy_from_panels", [out.acquire(fifo, "Consume"), landing, *map(out.i32, numbers)])
            out.release(fifo, "Consume")
        return self._views(landing, [*parts[0], *parts[1]])

    def _call(self, step: Step, blocks: Mapping[Port, Value], kept: list[Value], number: Number) -> None:
        steps, numbers = self._steps, list[Number]()
        if not steps.kernel.library:
            numbers += [steps.sizes[axis] for axis in ("rows", "columns", *["inner"] * bool(steps.dot))]
            numbers += [] if step.bound is None else [number, self._index(step.bound, number)]
        pointers = [*(blocks[port] for port in step.ports.values()), *kept]
        self._out.call(self._symbols[step], [*pointers, *map(self._out.i32, numbers)])

    def _index(self, index: Index, counter: Number) -> Number:
        if isinstance(index, int):
            return index
        match self._steps.formulas.get(index):
            case block.Constant() as constant:
                return int(constant.value)
            case block.Apply(_, primitive, operands):
                a, b = (self._index(operand, counter) for operand in operands)
                if isinstance(a, int) and isinstance(b, int):
                    return int(primitive.evaluate(a, b))
                return self._out.arith(_ARITHMETIC[primitive], a, b)
        return self._steps.known.get(index, counter)
