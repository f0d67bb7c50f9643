"""The design of a matrix product, with the elementwise work after it fused in.

In a round, each core sums one tile of the result. A tile of the left operand is broadcast along a row of
cores, and one of the right operand up a column. A core has no third DMA input, so what else the graph reads
follows those: full inputs along the rows, and scalars and per-column inputs up the columns.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anytile._dtypes import BFLOAT16, Array
from anytile._graph.ir import Extent, Graph, Op, Span
from anytile.backend import HostBuffer
from anytile.npu._codegen import kernel, staging
from anytile.npu._codegen.writer import DesignWriter, Generated, Upload, Value, memref
from anytile.npu._target import Target

# As in kernels/npu/matmul.h.
_SIDE = 64
_BLOCK_ROWS, _BLOCK_INNER, _BLOCK_COLUMNS = 4, 8, 8


def matmul(graph: Graph, extent: Extent, target: Target) -> Generated:
    design = _Matmul(graph, extent, target)
    kernels = kernel.with_headers({f"{graph.name}_matmul.cc": _source(graph)})
    return Generated(design.text(), kernels, design.arguments, design.finish)


def _has_shared(graph: Graph) -> bool:
    return bool(staging.inputs_of(graph, Span.SCALAR, Span.PER_COLUMN))


def _source(graph: Graph) -> str:
    given = staging.shared_loads(graph, "tile_side")
    given |= {
        position: "load_sums(sums, row, i)"
        for position, node in enumerate(graph.nodes)
        if node.op is Op.MATMUL
    }
    for number, node in enumerate(full := staging.inputs_of(graph, Span.FULL)):
        given[node] = f"load(kept + ({number} * rows + row) * tile_side + i)"
    lines = kernel.statements(graph, graph.results, given)
    fixed = [line for node, line in lines.items() if graph.nodes[node].span is Span.SCALAR]
    varying = [line for node, line in lines.items() if graph.nodes[node].span is not Span.SCALAR]
    varying += [
        f"store(out + ({number} * rows + row) * tile_side + i, v{node});"
        for number, node in enumerate(graph.results)
    ]
    along = kernel.block("for (int i = 0; i < tile_side; i += lanes)", varying)
    extras = ["const bfloat16* kept"] * bool(full) + ["const bfloat16* shared"] * _has_shared(graph)
    functions = {
        "clear": (["float* sums"], ["clear_sums(sums, rows);"]),
        "step": (
            ["const bfloat16* left", "const bfloat16* right", "float* sums"],
            ["add_products(left, right, sums, rows);"],
        ),
        "results": (
            ["const float* sums", *extras, "bfloat16* out"],
            [*fixed, *kernel.block("for (int row = 0; row < rows; ++row)", along)],
        ),
    }
    if full:
        functions["keep"] = (
            ["const bfloat16* tile", "bfloat16* kept", "int32 slot"],
            ["copy_tile(tile, kept + slot * rows * tile_side, rows);"],
        )
    texts = [
        kernel.function(f"{graph.name}_{name}", [*parameters, "int32 rows"], body)
        for name, (parameters, body) in functions.items()
    ]
    return kernel.kernel_file(graph, texts, "matmul.h")


class _Matmul:
    """Tiles are `_height` x 64. A round takes `_rows` x `_columns` of them, on as many cores."""

    def __init__(self, graph: Graph, extent: Extent, target: Target) -> None:
        self._graph, self._extent, self._target = graph, extent, target
        self._out = DesignWriter(target)
        self._full = graph.inputs.count(Span.FULL)

        # Each row of cores is fed by the shim of a different column.
        most_rows = min(len(target.core_rows), target.columns)
        bytes_per_row = 2 * _SIDE * (2 + 2 + self._full + 2 * len(graph.results))
        room = (staging.CORE_BYTES - 2 * 2 * _SIDE**2) // bytes_per_row
        tallest = max(1, min(room, _SIDE) // _BLOCK_ROWS) * _BLOCK_ROWS
        self._down = math.ceil(extent.rows / tallest / most_rows)
        self._height = math.ceil(extent.rows / self._down / most_rows / _BLOCK_ROWS) * _BLOCK_ROWS
        self._rows = math.ceil(extent.rows / self._down / self._height)
        self._across = math.ceil(extent.columns / _SIDE / target.columns)
        self._columns = math.ceil(extent.columns / _SIDE / self._across)
        self._steps = math.ceil(extent.inner / _SIDE)

        # Arrays are staged in the order that they are sent. The last two axes are of one transfer.
        self._tile = self._height * _SIDE
        rounds = extent.batch, self._down, self._across
        self._shapes = {
            "left": (extent.batch, self._down, self._rows, self._steps, self._tile),
            "right": (extent.batch, self._across, self._columns, self._steps + _has_shared(graph), _SIDE**2),
            "full": (*rounds, self._rows, self._columns * self._full, self._tile),
            "out": (*rounds, self._columns, self._rows, len(graph.results) * self._tile),
        }
        if not self._full:
            del self._shapes["full"]
        staging.check_sizes(graph, *map(math.prod, self._shapes.values()))

    # The host.

    def arguments(
        self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], upload: Upload
    ) -> list[HostBuffer]:
        graph, extent, batch = self._graph, self._extent, self._extent.batch
        staged = {name: np.zeros(shape, BFLOAT16) for name, shape in self._shapes.items()}
        rows, columns = self._down * self._rows * self._height, self._across * self._columns * _SIDE
        inner = self._steps * _SIDE

        (left,) = staging.values_of(graph, inputs, Span.LEFT)
        left = staging.padded(left.reshape(batch, extent.rows, extent.inner), (batch, rows, inner))
        left = _blocks(_blocks(left, self._height, _SIDE), _BLOCK_ROWS, _BLOCK_INNER)
        staged["left"] = left.reshape(self._shapes["left"])

        (right,) = staging.values_of(graph, inputs, Span.RIGHT, Span.RIGHT_TRANSPOSED)
        if Span.RIGHT in graph.inputs:
            right = right.reshape(batch, extent.inner, extent.columns)
        else:
            right = right.reshape(batch, extent.columns, extent.inner).swapaxes(1, 2)
        right = _blocks(staging.padded(right, (batch, inner, columns)), _SIDE, _SIDE).swapaxes(1, 2)
        right = _blocks(right, _BLOCK_INNER, _BLOCK_COLUMNS)
        streams = staged["right"].reshape(batch, columns // _SIDE, -1, *right.shape[3:])
        streams[:, :, : self._steps] = right
        if _has_shared(graph):
            staging.write_shared(graph, inputs, streams.reshape(*streams.shape[:3], -1)[:, :, -1], _SIDE)

        for number, values in enumerate(staging.values_of(graph, inputs, Span.FULL)):
            tiles = staged["full"].reshape(*self._shapes["full"][:4], self._columns, -1, self._height, _SIDE)
            tiles = tiles[..., number, :, :].transpose(0, 1, 3, 5, 2, 4, 6)
            values = values.reshape(batch, extent.rows, extent.columns)
            tiles[...] = staging.padded(values, (batch, rows, columns)).reshape(tiles.shape)
        return [upload(array) for array in staged.values()]

    def finish(self, arguments: Sequence[HostBuffer], outputs: Sequence[HostBuffer]) -> None:
        extent = self._extent
        drained = arguments[-1].view().reshape(*self._shapes["out"][:5], -1, self._height, _SIDE)
        for number, output in enumerate(outputs):
            tiles = drained[..., number, :, :].transpose(0, 1, 4, 5, 2, 3, 6)
            values = tiles.reshape(extent.batch, -1, self._across * self._columns * _SIDE)
            output.store(values[:, : extent.rows, : extent.columns].reshape(output.shape))

    # The array.

    def text(self) -> str:
        out, name = self._out, self._graph.name
        result_size = self._shapes["out"][-1]
        left, right, kept, result = (
            memref(size, BFLOAT16) for size in (self._tile, _SIDE**2, self._full * self._tile, result_size)
        )
        sums = memref(self._tile, np.float32)
        extras = [kept] * bool(self._full) + [right] * _has_shared(self._graph)
        signatures = {"clear": [sums], "step": [left, right, sums], "results": [sums, *extras, result]}
        signatures |= {"keep": [left, kept, "i32"]} if self._full else {}
        for function, types in signatures.items():
            out.declare(f"{name}_{function}", [*types, "i32"], f"{name}_matmul.o")

        core_rows = self._target.core_rows[: self._rows]
        for row, core_row in enumerate(core_rows):
            out.fifo(f"left{row}", (row, 0), [(column, core_row) for column in range(self._columns)], 2, left)
        for column in range(self._columns):
            shim, memory = (column, 0), (column, 1)
            cores = [(column, core_row) for core_row in core_rows]
            out.fifo(f"right{column}", shim, cores, 2, right)
            parts = [
                out.fifo(f"out{column}_{row}", core, [memory], 2, result) for row, core in enumerate(cores)
            ]
            whole = out.fifo(f"out{column}", memory, [shim], 2, memref(self._rows * result_size, BFLOAT16))
            out.link(parts, [whole], result_size)
            for row, core in enumerate(cores):
                buffers = [out.buffer(f"sums{column}_{row}", core, sums)]
                buffers += [out.buffer(f"kept{column}_{row}", core, kept)] if self._full else []
                with out.core(core, staging.STACK_BYTES):
                    self._round(column, row, *buffers)
        self._sequence()
        return out.text()

    def _round(self, column: int, row: int, sums: Value, *kept: Value) -> None:
        out, left, right, sink = self._out, f"left{row}", f"right{column}", f"out{column}_{row}"

        def call(function: str, *arguments: Value) -> None:
            out.call(
                f"{self._graph.name}_{function}",
                [*arguments, Value(out.constant(self._height, "i32"), "i32")],
            )

        def pass_over(tiles: int) -> None:
            if tiles:
                with out.loop(tiles):
                    out.acquire(left, "Consume")
                    out.release(left, "Consume")

        call("clear", sums)
        with out.loop(self._steps):
            call("step", *out.acquire(left, "Consume"), *out.acquire(right, "Consume"), sums)
            out.release(left, "Consume")
            out.release(right, "Consume")

        # The row's full inputs come for each column in turn.
        pass_over(column * self._full)
        for slot in range(self._full):
            call("keep", *out.acquire(left, "Consume"), *kept, Value(out.constant(slot, "i32"), "i32"))
            out.release(left, "Consume")
        pass_over((self._columns - 1 - column) * self._full)

        shared = out.acquire(right, "Consume") if _has_shared(self._graph) else []
        call("results", sums, *kept, *shared, *out.acquire(sink, "Produce"))
        out.release(sink, "Produce")
        if shared:
            out.release(right, "Consume")

    def _sequence(self) -> None:
        out = self._out
        types = {name: memref(math.prod(shape), BFLOAT16) for name, shape in self._shapes.items()}
        with (
            out.sequence(types) as values,
            out.loop(self._extent.batch) as matrix,
            out.loop(self._down) as down,
            out.loop(self._across) as across,
        ):
            arrays = dict(zip(types, values, strict=True))

            def nested(outer: str, count: int, index: str) -> str:
                return out.arith("addi", out.arith("muli", outer, count), out.to_i32(index))

            def start(name: str, fifo: str, turn: str) -> list[str]:
                """The transfers of one turn, one for each row or column of cores."""
                count, length = self._shapes[name][-3], math.prod(self._shapes[name][-2:])
                first = out.arith("muli", turn, count * length)
                offsets = [first, *(out.arith("addi", first, n * length) for n in range(1, count))]
                return [
                    out.start(f"{fifo}{n}", arrays[name], offset, length, token=name == "out")
                    for n, offset in enumerate(offsets)
                ]

            band = nested(out.to_i32(matrix), self._down, down)
            this_round = nested(band, self._across, across)
            fills = start("left", "left", band)
            fills += start("right", "right", nested(out.to_i32(matrix), self._across, across))
            fills += start("full", "left", this_round) if self._full else []
            out.finish(start("out", "out", this_round), fills)


def _blocks(matrices: Array, rows: int, columns: int) -> Array:
    """A view in which each matrix is a matrix of blocks."""
    return matrices.reshape(*matrices.shape[:-2], -1, rows, matrices.shape[-1] // columns, columns).swapaxes(
        -3, -2
    )
