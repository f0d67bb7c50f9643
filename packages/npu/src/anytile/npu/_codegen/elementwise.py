"""The design of an elementwise graph: shim to memory tile, split over the cores, joined, and back.

A column takes a block at a time, which is one tile for each of its lanes. One or two arrays stream through
FIFOs of their own. Any more take turns on one FIFO, a block each, since a core has two DMA inputs.
Where that would take too many tasks or arguments, the host puts the blocks in turn into one array.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anytile._dtypes import Array
from anytile._errors import ResourceError
from anytile._graph.ir import Extent, Graph, Span
from anytile.backend import HostBuffer
from anytile.npu._codegen import kernel, stages, staging
from anytile.npu._codegen.writer import (
    QUEUE_DEPTH,
    DesignWriter,
    Generated,
    Number,
    Place,
    Upload,
    Value,
    memref,
)
from anytile.npu._target import AIETileType, Target

_LARGEST_SIZE = (1 << 31) - 1
_MOST_ARGUMENTS = 16
_MOST_TURNS = 1 << 16
"""Each is a task, and aiecc writes out the instructions of every one."""


@dataclass(frozen=True)
class _Operand:
    """An array that crosses the shim. One that is not FULL holds a block from any start below `period`."""

    array: Value
    fifo: str
    period: int | None = None


@dataclass(frozen=True)
class _Share:
    """A column's part of a round: `length` elements from `start`, and `filler` more to end on a block."""

    column: int
    start: Number
    length: int
    filler: int = 0


Transfer = tuple[str, Value, Number, int]


def elementwise(graph: Graph, extent: Extent, target: Target) -> Generated:
    if extent.size > _LARGEST_SIZE:
        raise ResourceError(
            f"{graph.name}: the NPU takes up to {_LARGEST_SIZE:,} elements, not {extent.size:,}"
        )
    design = _Elementwise(graph, extent, target)
    if design.is_direct():
        return Generated(design.text(), design.chain.kernels, design.arguments)
    design = _Interleaved(graph, extent, target)
    return Generated(design.text(), design.chain.kernels, design.arguments, design.finish)


class _Elementwise:
    def __init__(self, graph: Graph, extent: Extent, target: Target) -> None:
        self.graph = graph
        self.chain = chain = stages.chain(graph, target)
        self._target = target
        self._out = DesignWriter(target)

        self._streams = (
            set(graph.inputs) == {Span.FULL} and len(graph.inputs) <= 2 and len(graph.results) == 1
        )
        self._inlets = [f"in{name}" for name in "AB"[: len(graph.inputs)]] if self._streams else ["in"]
        height = len(target.core_rows)
        self._width = math.ceil(chain.stages / height)
        if self._width > target.columns:
            raise ResourceError(
                f"{graph.name} has {chain.stages} stages, each of which takes a core, and {target.name} has "
                f"{target.columns * height}; use fewer calls of anytile.stage, or a wider device"
            )
        # A memory tile's outputs go to each lane's inlets, and one goes to the shim.
        outlets = target.limits(AIETileType.MemTile).channels - 1
        self._lanes = max(1, min(height // chain.stages, outlets // len(self._inlets)))
        self._block = self._lanes * chain.tile

        # A DMA moves whole words, and every buffer has room for the last one.
        word = 4 // graph.dtype.itemsize
        self._size = math.ceil(extent.size / word) * word
        self._blocks = math.ceil(self._size / self._block)
        self._filler = self._blocks * self._block - self._size
        self._columns = range(0, target.columns - self._width + 1, self._width)[: self._blocks]
        self._period = math.lcm(extent.columns, word)

    def is_direct(self) -> bool:
        """Whether a sequence can move the arrays from where they are."""
        operands = len(self.chain.ports[0]) + len(self.chain.ports[-1])
        turns = 0 if self._streams else operands * self._blocks
        return operands + bool(self._filler) <= _MOST_ARGUMENTS and turns <= _MOST_TURNS

    def text(self) -> str:
        for stage, symbol in enumerate(self.chain.symbols):
            self._out.declare(symbol, self._types(stage) + self._types(stage + 1), self.chain.object_file)
        for column in self._columns:
            self._column(column)
        self._sequence()
        return self._out.text()

    def arguments(
        self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], upload: Upload
    ) -> list[HostBuffer]:
        arrays = [
            value if span is Span.FULL else upload(np.resize(value.view(), self._period + self._block))
            for value, span in zip(inputs, self.graph.inputs, strict=True)
            if span is not Span.SCALAR
        ]
        if scalars := [value for value in inputs if not isinstance(value, HostBuffer)]:
            arrays.append(upload(self._scalar_block(scalars)))
        spare = [upload(np.zeros(2 * self._filler, self.graph.dtype))] if self._filler else []
        return [*arrays, *outputs, *spare]

    def _scalar_block(self, scalars: Sequence[float]) -> Array:
        """Each lane's tile starts with the scalars, as float32."""
        tiles = np.zeros((self._lanes, self.chain.tile), self.graph.dtype)
        tiles.view(np.float32)[:, : len(scalars)] = scalars
        return tiles

    # The array.

    def _types(self, boundary: int) -> list[str]:
        """Of the objects before a stage."""
        ports, tile, dtype = self.chain.ports[boundary], self.chain.tile, self.graph.dtype
        if boundary in (0, self.chain.stages):
            return [memref(tile, dtype)] * len(ports)
        return [memref(kernel.port_bytes(self.graph, port, tile) // dtype.itemsize, dtype) for port in ports]

    def _cores(self, column: int, lane: int) -> list[Place]:
        """A lane winds up one column and down the next, so that each core shares memory with the last."""
        rows = self._target.core_rows
        path = [(column + step, row) for step in range(self._width) for row in rows[:: -1 if step % 2 else 1]]
        return path[lane * self.chain.stages :][: self.chain.stages]

    def _column(self, column: int) -> None:
        out, chain = self._out, self.chain
        shim, memory = (column, 0), (column, 1)
        block, tile = memref(self._block, self.graph.dtype), memref(chain.tile, self.graph.dtype)
        lanes = [self._cores(column, lane) for lane in range(self._lanes)]
        reads, writes = len(chain.ports[0]) // len(self._inlets), len(chain.ports[-1])

        # A list of depths is taken literally, where one number would be cut to fit the window.
        for inlet in self._inlets:
            whole = out.fifo(f"{inlet}{column}", shim, [memory], 2, block)
            depth = 2 if reads == 1 else (2, chain.rounds * reads)
            parts = [
                out.fifo(f"{whole}_{n}", memory, cores[:1], depth, tile) for n, cores in enumerate(lanes)
            ]
            out.link([whole], parts, chain.tile)
        depth = 2 if writes == 1 else (chain.rounds * writes, 2)
        parts = [
            out.fifo(f"out{column}_{n}", cores[-1], [memory], depth, tile) for n, cores in enumerate(lanes)
        ]
        out.link(parts, [out.fifo(f"out{column}", memory, [shim], 2, block)], chain.tile)

        for lane, cores in enumerate(lanes):
            sides = [[(f"{inlet}{column}_{lane}", reads) for inlet in self._inlets]]
            for stage in range(1, chain.stages):
                name, (kind,) = f"stage{stage}_{column}_{lane}", self._types(stage)
                sides.append([(out.fifo(name, cores[stage - 1], [cores[stage]], 2, kind), 1)])
            sides.append([(parts[lane], writes)])
            for stage, core in enumerate(cores):
                ends = [(fifo, "Consume", count) for fifo, count in sides[stage]]
                ends += [(fifo, "Produce", count) for fifo, count in sides[stage + 1]]
                with out.core(core, stages.STACK_BYTES):
                    out.call(chain.symbols[stage], [held for end in ends for held in out.acquire(*end)])
                    for end in ends:
                        out.release(*end)

    # The sequence.

    def _sequence(self) -> None:
        graph, out = self.graph, self._out
        spans = [span for span in graph.inputs if span is not Span.SCALAR]
        periods = {f"input{n}": None if span is Span.FULL else self._period for n, span in enumerate(spans)}
        periods |= {"scalars": 0} if Span.SCALAR in graph.inputs else {}
        sizes = {
            name: self._size if period is None else period + self._block for name, period in periods.items()
        }
        sizes |= {f"result{n}": self._size for n in range(len(graph.results))}
        sizes |= {"spare": 2 * self._filler} if self._filler else {}

        with out.sequence({name: memref(size, graph.dtype) for name, size in sizes.items()}) as arrays:
            self._spare = arrays[-1]
            self._inputs = [
                _Operand(arrays[n], self._inlets[n % len(self._inlets)], period)
                for n, period in enumerate(periods.values())
            ]
            self._results = [_Operand(array, "out") for array in arrays[len(periods) :][: len(graph.results)]]
            if self._streams:
                self._round(self._shares(0))
                return
            stride = len(self._columns) * self._block
            if looped := self._size // stride * stride:
                with out.loop(looped, stride) as index:
                    first = out.to_i32(index)
                    starts = [
                        out.arith("addi", first, step) if step else first
                        for step in range(0, stride, self._block)
                    ]
                    self._round(
                        [
                            _Share(c, start, self._block)
                            for c, start in zip(self._columns, starts, strict=True)
                        ]
                    )
            if looped < self._size:
                self._round(self._shares(looped))

    def _shares(self, start: int) -> list[_Share]:
        """Divide the blocks from `start` on evenly among the columns."""
        each, extra = divmod(self._blocks - start // self._block, len(self._columns))
        shares = []
        for position, column in enumerate(self._columns):
            if span := (each + (position < extra)) * self._block:
                length = min(span, self._size - start)
                shares.append(_Share(column, start, length, span - length))
                start += span
        return shares

    def _transfers(self, operands: Sequence[_Operand], share: _Share, spare_offset: int) -> list[Transfer]:
        transfers: list[Transfer] = []
        for operand in operands:
            fifo, start = f"{operand.fifo}{share.column}", share.start
            if operand.period is None:
                transfers.append((fifo, operand.array, start, share.length))
                if share.filler:
                    transfers.append((fifo, self._spare, spare_offset, share.filler))
                continue
            if not operand.period:
                start = 0
            elif isinstance(start, int):
                start %= operand.period
            else:
                start = self._out.arith("remui", start, operand.period)
            transfers.append((fifo, operand.array, start, self._block))
        return transfers

    def _round(self, shares: Sequence[_Share]) -> None:
        """Fill and drain each column's share, a queue's worth of tasks at a time."""
        out = self._out
        fills = [self._transfers(self._inputs, share, 0) for share in shares]
        drains = [self._transfers(self._results, share, self._filler) for share in shares]
        unfreed: list[str] = []

        def start(queues: Sequence[list[Transfer]], wait: bool) -> None:
            awaited: list[str] = []
            for queue in filter(None, queues):
                *others, last = queue[:QUEUE_DEPTH]
                del queue[:QUEUE_DEPTH]
                unfreed.extend(out.start(*transfer) for transfer in others)
                (awaited if wait else unfreed).append(out.start(*last, token=wait))
            if wait:
                out.finish(awaited, unfreed)
                unfreed.clear()

        # The last fills need no wait: their results show that they are over.
        while any(fills):
            start(fills, wait=any(len(queue) > QUEUE_DEPTH for queue in fills))
        while any(drains):
            start(drains, wait=True)


class _Interleaved(_Elementwise):
    """One transfer each way for a column, of arrays whose axes are the block, the operand and the element."""

    def __init__(self, graph: Graph, extent: Extent, target: Target) -> None:
        super().__init__(graph, extent, target)
        blocks = math.ceil(self._blocks / len(self._columns)) * len(self._columns)
        self._shapes = [(blocks, len(self.chain.ports[side]), self._block) for side in (0, -1)]
        staging.check_sizes(graph, *map(math.prod, self._shapes))

    def arguments(
        self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], upload: Upload
    ) -> list[HostBuffer]:
        operands = [value.view() for value in inputs if isinstance(value, HostBuffer)]
        if scalars := [value for value in inputs if not isinstance(value, HostBuffer)]:
            operands.append(self._scalar_block(scalars))
        sent, received = (np.zeros(shape, self.graph.dtype) for shape in self._shapes)
        for number, values in enumerate(operands):
            sent[:, number] = np.resize(values, (len(sent), self._block))
        return [upload(sent), upload(received)]

    def finish(self, arguments: Sequence[HostBuffer], outputs: Sequence[HostBuffer]) -> None:
        for number, output in enumerate(outputs):
            values = arguments[-1].view()[:, number].reshape(-1)
            output.store(values[: math.prod(output.shape)].reshape(output.shape))

    def _sequence(self) -> None:
        out, sizes = self._out, [math.prod(shape) for shape in self._shapes]
        sent, received = (size // len(self._columns) for size in sizes)
        types = [memref(size, self.graph.dtype) for size in sizes]
        with out.sequence(dict(zip(("inputs", "results"), types, strict=True))) as (source, sink):
            fills, drains = [], []
            for n, column in enumerate(self._columns):
                fills.append(out.start(f"in{column}", source, n * sent, sent))
                drains.append(out.start(f"out{column}", sink, n * received, received, token=True))
            out.finish(drains, fills)
