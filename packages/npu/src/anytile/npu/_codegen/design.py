"""Writes the MLIR of a mapped kernel: its FIFOs, and a program for each core.

Only a core's MLIR can acquire an object, and only its C++ has vectors. So the MLIR has the loops that take or
give a block, and calls a function for each step.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from anytile.backend.dtypes import BFLOAT16
from anytile.backend.ir import Port, steps
from anytile.npu._codegen.cpp import Core
from anytile.npu._codegen.mapping import Channel, Layout, Place, Reach
from anytile.npu._codegen.memory import ALIGNMENT, STACK_BYTES, packet_bytes, round_up
from anytile.npu._codegen.sequence import write_sequence
from anytile.npu._codegen.writer import DesignWriter, Value, memref
from anytile.npu._makefile import makefile
from anytile.npu._mlir import text, versions
from anytile.npu._project import DESIGN_FILE, Unit
from anytile.npu._target import Target

_BYTES = np.dtype(np.int8)


def design(layout: Layout, cores: Sequence[Core], object_file: str, spans: Sequence[int]) -> str:
    out = DesignWriter(layout.chip, object_file)
    for channel in layout.channels:
        for copy in layout.copies(channel):
            _fifos(out, layout, channel, copy)
    for column, team in enumerate(layout.cores):
        for lane, places in enumerate(team):
            for stage, (producer, consumer) in enumerate(itertools.pairwise(places), 1):
                nbytes = packet_bytes(
                    port for port in cores[stage].program.steps[0].ports if not port.is_written
                )
                out.fifo(f"stage{stage}_{column}_{lane}", producer, [consumer], memref(nbytes, _BYTES))
            for stage, core in enumerate(cores):
                _Core(out, layout, core, column, lane, stage).write(places[stage])
    write_sequence(out, layout, spans)
    return out.text()


def project(
    mlir: str, unit: str, sources: Mapping[str, str], chip: Target, version: versions.Version
) -> dict[str, str]:
    """All of a launch's files. `unit` is the name of the `.cc` file among the `sources`."""
    if version != versions.RELEASE:
        versions.restate(module := text.parse_module(mlir), version)
        mlir = text.print_module(module)
    rules = makefile(chip.arch.name.lower(), {f"{unit}.o": [Unit(f"{unit}.cc")]}, version)
    return {DESIGN_FILE: mlir, **sources, "Makefile": rules}


def _fifos(out: DesignWriter, layout: Layout, channel: Channel, copy: int) -> None:
    name, shim, memory = f"{channel.name}{copy}", (layout.shims[copy], 0), (layout.shims[copy], 1)
    dtype = BFLOAT16 if layout.kernel.library else _BYTES
    size = channel.nbytes // dtype.itemsize
    kind, whole = memref(size, dtype), memref(layout.lanes * size, dtype)
    lanes = [team[copy] for team in layout.cores] if channel.reach is Reach.ROW else layout.cores[copy]
    if channel.name == "out" and layout.lanes == 1:
        out.fifo(name, lanes[0][-1], [shim], kind)
    elif channel.name == "out":
        parts = [out.fifo(f"{name}_{n}", cores[-1], [memory], kind) for n, cores in enumerate(lanes)]
        out.link(parts, [out.fifo(name, memory, [shim], whole)], size)
    elif channel.reach is Reach.CORE:
        out.fifo(name, shim, [memory], whole)
        out.link(
            [name], [out.fifo(f"{name}_{n}", memory, cores[:1], kind) for n, cores in enumerate(lanes)], size
        )
    elif channel.reach is Reach.ROW and layout.band:
        out.fifo(name, shim, [memory], memref(layout.band * size, dtype), depth=1)
        replayed = out.fifo(
            f"band{copy}", memory, [cores[0] for cores in lanes], kind, repeats=layout.rounds[-1]
        )
        out.link([name], [replayed], size)
    else:
        out.fifo(name, shim, [cores[0] for cores in lanes], kind)


class _Core:
    def __init__(
        self, out: DesignWriter, layout: Layout, core: Core, column: int, lane: int, stage: int
    ) -> None:
        self._out, self._layout, self._core = out, layout, core
        self._column, self._lane, self._stage = column, lane, stage
        self._suffix = f"{column}_{lane}" + f"_{stage}" * bool(stage)

    def write(self, place: Place) -> None:
        out, layout, core = self._out, self._layout, self._core
        self._place, self._own = place, []
        if not layout.kernel.library:
            starts = dict[Port, int]()
            for step in core.program.steps:
                for _, packet, channel in self._packets(step):
                    starts |= layout.starts(channel, packet, self._lane)
            numbers = [n if isinstance(n, int) else starts[n[0]] + n[1] for n in core.numbers]
            if core.counts_programs:
                axes = layout.programs(self._column, self._lane)[: 5 * layout.kernel.signature.grid_rank]
                numbers[: len(axes)] = axes
            numbers += [0] * (round_up(len(numbers), ALIGNMENT // 4) - len(numbers))
            kept = memref(max(core.kept.nbytes(), ALIGNMENT), _BYTES)
            self._own = [
                out.buffer(f"kept{self._suffix}", place, kept),
                out.table(f"numbers{self._suffix}", place, numbers),
            ]
        with out.core(place, STACK_BYTES):
            self._parts(core.program.parts)

    def _parts(self, parts: Iterable[steps.Part]) -> None:
        for part in parts:
            if isinstance(part, steps.Step):
                self._step(part)
            elif isinstance(part, steps.Rounds):
                cells = self._core.limits[id(part.repeat)]
                limits = (0 if cell is None else self._out.entry(self._own[1], cell) for cell in cells)
                with self._out.loop(*limits):
                    self._parts(part.body)

    def _step(self, step: steps.Step) -> None:
        out, layout, objects, held = self._out, self._layout, dict[Port, Value](), []
        for fifo, packet, channel in self._packets(step):
            if channel and (count := layout.objects(channel, packet)) > 1:
                landing = out.buffer(f"gathered{self._suffix}", self._place, memref(layout.gathered, _BYTES))
                once, own = map(packet_bytes, layout.parts(channel, packet))
                with out.loop(0, count) as index:
                    numbers = map(out.i32, (channel.nbytes, out.to_i32(index), once, own, self._lane))
                    out.call("gather_packet", [out.acquire(fifo, "Consume"), landing, *numbers])
                    out.release(fifo, "Consume")
                objects |= dict.fromkeys(packet, landing)
            else:
                held.append((fifo, "Produce" if packet[0].is_written else "Consume"))
                objects |= dict.fromkeys(packet, out.acquire(*held[-1]))
        library = layout.kernel.library
        symbol = f"{library.name}_bf16_{step.ports[0].shape[0]}" if library else self._core.symbols[step]
        out.call(symbol, [*(objects[port] for port in step.ports), *self._own])
        for end in held:
            out.release(*end)

    def _packets(self, step: steps.Step) -> list[tuple[str, list[Port], Channel | None]]:
        """The FIFOs that a step uses, and their blocks. What it reads comes first."""
        layout, column, lane = self._layout, self._column, self._lane
        own = f"{column}_{lane}" if layout.lanes > 1 else column
        copies = {Reach.CORE: own, Reach.COLUMN: column, Reach.ROW: lane}
        found: list[tuple[str, list[Port], Channel | None]] = [
            (f"{each.name}{copies[each.reach]}", each.packet(step), each) for each in layout.channels
        ]
        handed = [port for port in step.ports if not any(port in each.ports for each in layout.channels)]
        if layout.band:
            found[0] = f"band{lane}", *found[0][1:]
        for is_written in (False, True):
            packet = [port for port in handed if port.is_written == is_written]
            found.append((f"stage{self._stage + is_written}_{column}_{lane}", packet, None))
        return sorted((each for each in found if each[1]), key=lambda each: each[1][0].is_written)
