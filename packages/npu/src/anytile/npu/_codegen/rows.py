"""The design of a graph with row reductions. Every core has whole rows, so none waits for another.

Rows that fit a core stay there for all passes. Longer ones come in chunks, and are sent again for each pass.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anytile._graph.ir import Extent, Graph, Span
from anytile.backend import HostBuffer
from anytile.npu._codegen import kernel, staging
from anytile.npu._codegen.row_passes import MAX_ROWS, STATE_FLOATS, RowPasses
from anytile.npu._codegen.writer import DesignWriter, Generated, Number, Place, Upload, Value, memref
from anytile.npu._target import Target


def rows(graph: Graph, extent: Extent, target: Target) -> Generated:
    design = _Rows(graph, extent, target)
    kernels = kernel.with_headers({f"{graph.name}_rows.cc": design.passes.source()})
    return Generated(design.text(), kernels, design.arguments, design.finish)


class _Rows:
    """In a round, each core takes `_height` rows, as `_chunks` objects of `_width` columns."""

    def __init__(self, graph: Graph, extent: Extent, target: Target) -> None:
        self.passes = passes = RowPasses(graph)
        self._graph, self._extent, self._target = graph, extent, target
        self._out = DesignWriter(target)

        itemsize = graph.dtype.itemsize
        full, per_column = (graph.inputs.count(span) for span in (Span.FULL, Span.PER_COLUMN))
        per_row = MAX_ROWS * len(passes.row_results)
        # Always for the most rows: aiecc aligns a buffer to 32 bytes, and npu2 needs 64 of the next one.
        self._totals = MAX_ROWS * len(passes.reductions) * STATE_FLOATS
        fixed = 2 * (staging.scalar_bytes(graph) + per_row * itemsize) + 4 * self._totals
        per_element = 2 * itemsize * (full + per_column + len(passes.full_results))
        room = max(1, (staging.CORE_BYTES - fixed) // per_element // kernel.LANES) * kernel.LANES

        self._chunks = math.ceil(extent.columns / room)
        self._width = math.ceil(extent.columns / self._chunks / kernel.LANES) * kernel.LANES
        cores = target.columns * len(target.core_rows)
        self._height = min(room // self._width, MAX_ROWS, math.ceil(extent.rows / cores))
        objects = math.ceil(extent.rows / self._height)
        self._lanes = min(len(target.core_rows), objects)
        self._columns = min(target.columns, math.ceil(objects / self._lanes))
        self._rounds = math.ceil(objects / self._lanes / self._columns)

        # The functions that run on one sending of the rows.
        self._sweeps = [[*passes.passes]] if self._chunks == 1 else [[symbol] for symbol in passes.passes]
        if self._chunks > 1 and passes.full_results:
            self._sweeps.append([])
        self._sweeps[-1].append(passes.last)

        self._tile = self._height * self._width
        self._objects = {
            "in": full * self._tile,
            "shared": staging.scalar_bytes(graph) // itemsize + per_column * self._width,
            "out": len(passes.full_results) * self._tile + per_row,
        }
        # Arrays are staged in the order that they are sent.
        outer = (self._columns, self._rounds)
        self._shapes = {
            "in": (*outer, self._chunks, self._lanes, self._objects["in"]),
            "shared": (self._chunks, self._objects["shared"]),
            "out": (*outer, self._chunks if passes.full_results else 1, self._lanes, self._objects["out"]),
        }
        staging.check_sizes(graph, *map(math.prod, self._shapes.values()))

    # The host.

    def arguments(
        self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], upload: Upload
    ) -> list[HostBuffer]:
        graph, extent = self._graph, self._extent
        staged = {name: np.zeros(shape, graph.dtype) for name, shape in self._shapes.items()}
        for number, values in enumerate(staging.values_of(graph, inputs, Span.FULL)):
            tiles = self._by_row(staged["in"], number * self._tile, self._width)
            shape = math.prod(tiles.shape[:4]), self._chunks * self._width
            tiles[...] = staging.padded(values.reshape(extent.rows, -1), shape).reshape(tiles.shape)
        staging.write_shared(graph, inputs, staged["shared"], self._width)
        return [upload(array) for array in staged.values()]

    def finish(self, arguments: Sequence[HostBuffer], outputs: Sequence[HostBuffer]) -> None:
        drained, passes, extent = arguments[-1].view(), self.passes, self._extent
        for node, output in zip(self._graph.results, outputs, strict=True):
            if node in passes.full_results:
                tiles = self._by_row(drained, passes.full_results.index(node) * self._tile, self._width)
                values = tiles.reshape(-1, self._chunks * self._width)[:, : extent.columns]
            else:
                start = len(passes.full_results) * self._tile + passes.row_results.index(node) * MAX_ROWS
                values = self._by_row(drained, start, 1)[..., -1, 0].reshape(-1)
            output.store(values[: extent.rows].reshape(output.shape))

    def _by_row(self, staged: Any, start: int, width: int) -> Any:
        """A view of one value's part of each object. Four axes count its rows, and two its columns."""
        part = staged[..., start : start + self._height * width]
        return np.moveaxis(part.reshape(*part.shape[:-1], self._height, width), 2, 4)

    # The array.

    def text(self) -> str:
        out, passes = self._out, self.passes
        types = {name: memref(size, self._graph.dtype) for name, size in self._objects.items()}
        totals = memref(self._totals, np.float32)
        for symbol in [*passes.passes, passes.last]:
            pointers = [types["in"], types["shared"], totals, *[types["out"]] * (symbol == passes.last)]
            out.declare(symbol, [*pointers, *4 * ["i32"]], f"{self._graph.name}_rows.o")

        for column in range(self._columns):
            shim, memory = (column, 0), (column, 1)
            cores = [(column, row) for row in self._target.core_rows[: self._lanes]]
            blocks = {
                name: memref(self._lanes * size, self._graph.dtype) for name, size in self._objects.items()
            }
            out.fifo(f"shared{column}", shim, cores, 2, types["shared"])
            parts = [out.fifo(f"in{column}_{core[1]}", memory, [core], 2, types["in"]) for core in cores]
            out.link([out.fifo(f"in{column}", shim, [memory], 2, blocks["in"])], parts, self._objects["in"])
            parts = [out.fifo(f"out{column}_{core[1]}", core, [memory], 2, types["out"]) for core in cores]
            out.link(
                parts, [out.fifo(f"out{column}", memory, [shim], 2, blocks["out"])], self._objects["out"]
            )
            for core in cores:
                self._core(core, out.buffer(f"totals{column}_{core[1]}", core, totals))
        self._sequence()
        return out.text()

    def _core(self, place: Place, totals: Value) -> None:
        out = self._out
        source, shared, sink = f"in{place[0]}_{place[1]}", f"shared{place[0]}", f"out{place[0]}_{place[1]}"

        def call(symbols: Sequence[str], held: list[Value], result: list[Value], start: Number) -> None:
            numbers = self._height, self._width, start, self._extent.columns
            sizes = [Value(out.constant(n, "i32") if isinstance(n, int) else n, "i32") for n in numbers]
            pointers = [*out.acquire(source, "Consume"), *held, totals]
            for symbol in symbols:
                out.call(symbol, [*pointers, *(result if symbol == self.passes.last else []), *sizes])
            out.release(source, "Consume")

        with out.core(place, staging.STACK_BYTES):
            if self._chunks == 1:
                held = out.acquire(shared, "Consume")
                with out.loop(self._rounds):
                    call(self._sweeps[0], held, out.acquire(sink, "Produce"), 0)
                    out.release(sink, "Produce")
                out.release(shared, "Consume")
                return
            for symbols in self._sweeps:
                # Without full results, the last chunk leaves the rows' values in the round's one object.
                writes = self.passes.last in symbols
                each_chunk = writes and bool(self.passes.full_results)
                result = out.acquire(sink, "Produce") if writes and not each_chunk else []
                with out.loop(self._chunks * self._width, self._width) as start:
                    held = out.acquire(shared, "Consume")
                    call(
                        symbols,
                        held,
                        out.acquire(sink, "Produce") if each_chunk else result,
                        out.to_i32(start),
                    )
                    out.release(shared, "Consume")
                    if each_chunk:
                        out.release(sink, "Produce")
                if result:
                    out.release(sink, "Produce")

    def _sequence(self) -> None:
        out = self._out
        sizes = {name: math.prod(shape) for name, shape in self._shapes.items()}
        # Rows that fit a core go in one transfer, and longer ones a round at a time.
        steps = 1 if self._chunks == 1 else self._rounds
        sent, received = (sizes[name] // self._columns // steps for name in ("in", "out"))
        repeated = (len(self._sweeps), 0), (1, 0), (1, 0)

        types = {name: memref(size, self._graph.dtype) for name, size in sizes.items()}
        with out.sequence(types) as (source, shared, sink), out.loop(steps) as index:
            step = out.to_i32(index)
            fills, drains = [], []
            for column in range(self._columns):
                turn = out.arith("addi", step, column * steps)
                fills.append(out.start(f"shared{column}", shared, 0, (*repeated, (sizes["shared"], 1))))
                fills.append(
                    out.start(f"in{column}", source, out.arith("muli", turn, sent), (*repeated, (sent, 1)))
                )
                drains.append(
                    out.start(f"out{column}", sink, out.arith("muli", turn, received), received, token=True)
                )
            out.finish(drains, fills)
