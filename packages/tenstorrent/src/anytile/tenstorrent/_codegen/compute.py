"""Writes a graph's compute kernel, which depends on no size."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anytile._errors import ResourceError
from anytile._graph.expand import expand
from anytile._graph.ir import REDUCTIONS, Graph, Op, Span
from anytile.tenstorrent._codegen.schedule import Operation, Schedule, Step, Store, TooFewTiles, Value

# Float32 tiles in Dst. Using the whole of it gives up packing one tile while the next is computed.
HALF_DST = 4
WHOLE_DST = 8

# A core has 69 KiB for its kernels. The primitives take half, and a call 8 to 14 bytes of the rest.
MAX_CALLS = 2400

# What is left of L1 beside the largest buffers of inputs and results, in float32 tiles.
MAX_FRAME_SLOTS = 192

MULTIPLIED = (Span.LEFT, Span.RIGHT, Span.RIGHT_TRANSPOSED)

# erf_tile is 3e-3 off, and recip_tile gives zero for the smallest normal results.
_COMPOSED = frozenset({Op.ERF, Op.ERFC, Op.EXPIT, Op.RECIPROCAL})

# The rest are called in primitives.hpp what they are in the graph.
_RENAMED = {Op.AND: "logical_and", Op.OR: "logical_or", Op.NOT: "logical_not", Op.STAGE: "round_to_bfloat16"}

# The primitives that take two spare tiles, to keep NaN.
_WITH_SPARES = frozenset({Op.MINIMUM, Op.MAXIMUM, Op.STAGE})

# The primitive to use if the first operand is a scalar, and if the second is.
_WITH_SCALAR = {
    Op.ADD: ("add_scalar", "add_scalar"),
    Op.SUBTRACT: ("subtract_from_scalar", "subtract_scalar"),
    Op.MULTIPLY: ("multiply_scalar", "multiply_scalar"),
}


class _Reduction(NamedTuple):
    combine: Op
    identity: str


_REDUCTIONS = {
    Op.ROW_SUM: _Reduction(Op.ADD, "0x00000000"),
    Op.ROW_MAX: _Reduction(Op.MAXIMUM, "0xff800000"),
    Op.ROW_MIN: _Reduction(Op.MINIMUM, "0x7f800000"),
}


@dataclass(frozen=True)
class ComputeKernel:
    text: str
    dst_tiles: int
    frame_slots: int
    passes: tuple[tuple[int, ...], ...]
    """The inputs of each reading of a row."""


@functools.lru_cache(256)
def compute_kernel(graph: Graph) -> ComputeKernel:
    graph = expand(graph, _COMPOSED)
    if not graph.multiplies_matrices:
        with contextlib.suppress(TooFewTiles):
            if not (writer := _Writer(graph, HALF_DST)).spills:
                return writer.kernel()
    return _Writer(graph, WHOLE_DST).kernel()


class _Writer:
    """A value is a node's position, or a tuple for what is made from one along the way."""

    def __init__(self, graph: Graph, dst_tiles: int) -> None:
        self._graph = graph
        self._nodes = graph.nodes
        self._dst_tiles = dst_tiles
        self._rounds = graph.dtype != np.float32
        self._passes: list[tuple[int, ...]] = []

        # A value's depth is the number of passes over its row that must end before it is known.
        self._depths: list[int] = []
        for node in graph.nodes:
            self._depths.append(
                max((self._depths[arg] for arg in node.args), default=0) + (node.op in REDUCTIONS)
            )
        self._slots = {position: slot for slot, position in enumerate(self._kept_row_values())}
        sums = [position for position, node in enumerate(graph.nodes) if node.op is Op.ROW_SUM]
        self._total_slots = {position: slot for slot, position in enumerate(sums, len(self._slots))}
        self._frame_slots = self._first_spill = len(self._slots) + len(sums)

        if graph.reduces:
            self._header, self._body = "rows.hpp", self._rows()
        elif graph.multiplies_matrices:
            self._header, self._body = "matmul.hpp", self._matmul()
        else:
            self._header, self._body = "primitives.hpp", self._tile_of_results(Span.FULL)

    @property
    def spills(self) -> bool:
        return self._frame_slots > self._first_spill

    def kernel(self) -> ComputeKernel:
        graph = self._graph
        if (calls := sum(line.endswith(";") for line in self._body)) > MAX_CALLS:
            raise ResourceError(
                f"{graph.name}: a Tensix core has room for the code of {MAX_CALLS:,} tile operations, and "
                f"this function needs {calls:,}; split it into kernels that pass a Buffer"
            )
        if self._frame_slots > MAX_FRAME_SLOTS:
            raise ResourceError(
                f"{graph.name}: a Tensix core's L1 has room for {MAX_FRAME_SLOTS} values at once, and this "
                f"function keeps {self._frame_slots}; split it into kernels that pass a Buffer"
            )
        arrays = [index for index, span in enumerate(graph.inputs) if span is not Span.SCALAR]
        scalars = [index for index, span in enumerate(graph.inputs) if span is Span.SCALAR]
        buffers = {i: i if graph.inputs[i] in MULTIPLIED else f"streamed({i})" for i in arrays}
        headers = {self._header, *(["frame.hpp"] if self._frame_slots else [])}
        main = [
            "using namespace anytile;",
            *(f"const uint32_t in{index} = {buffer};" for index, buffer in buffers.items()),
            *(f"const uint32_t out{index} = packed({index});" for index in range(len(graph.results))),
            *(f"const uint32_t scalar{index} = common(kInputs + {index});" for index in scalars),
            *self._startup(arrays[0]),
            *([f"const Frame<{self._frame_slots}> frame;"] if self._frame_slots else []),
            "",
            *_block("for (uint32_t left = block_count(); left > 0; --left)", self._body),
        ]
        lines = [
            f"// {graph.name} in {graph.dtype}, generated by anytile. Small numbers are tiles of Dst.",
            *(f'#include "{header}"' for header in sorted(headers)),
            "",
            *_block("void kernel_main()", main),
        ]
        return ComputeKernel("\n".join(lines) + "\n", self._dst_tiles, self._frame_slots, tuple(self._passes))

    def _startup(self, first_array: int) -> list[str]:
        if self._graph.multiplies_matrices:
            left, right = matmul_operands(self._graph)
            return [
                f"compute_kernel_hw_startup<SrcOrder::Reverse>(in{left}, in{right}, kProducts);",
                "const Blocks blocks;",
            ]
        lines = [f"compute_kernel_hw_startup(in{first_array}, out0);"]
        if self._graph.reduces:
            lines += ["const uint32_t tiles = common(kTileColumns);", "const op::RowConstants constants;"]
        return lines

    def _matmul(self) -> list[str]:
        left, right = matmul_operands(self._graph)
        transposed = str(self._graph.inputs[right] is Span.RIGHT_TRANSPOSED).lower()
        loop = "for (uint32_t tile = 0; tile < blocks.rows * blocks.columns; ++tile)"
        return [
            f"op::multiply_block(in{left}, in{right}, /*transposed=*/{transposed}, blocks);",
            *_block(loop, self._tile_of_results(Span.FULL)),
        ]

    def _rows(self) -> list[str]:
        lines = []
        for depth in range(1, max(self._depths) + 1):
            reductions = [
                position
                for position, node in enumerate(self._nodes)
                if node.op in REDUCTIONS and self._depths[position] == depth
            ]
            lines += _block(_ALONG_THE_ROW, self._accumulate(reductions))
            lines += self._finish_row_values(depth)
        if Span.FULL in self._graph.result_spans:
            lines += _block(_ALONG_THE_ROW, self._tile_of_results(Span.FULL))
        if Span.PER_ROW in self._graph.result_spans:
            lines += self._tile_of_results(Span.PER_ROW)
        return lines

    def _kept_row_values(self) -> list[int]:
        """The values, one a row, that outlive the run of steps that makes them."""
        kept = {*self._graph.results}
        for position, node in enumerate(self._nodes):
            if node.op in REDUCTIONS:
                kept.add(position)
            depth = self._depths[position]
            kept.update(
                arg for arg in node.args if node.span is not Span.PER_ROW or self._depths[arg] < depth
            )
        return [position for position in sorted(kept) if self._nodes[position].span is Span.PER_ROW]

    def _accumulate(self, reductions: Sequence[int]) -> list[str]:
        run = _Run(self._graph, Span.FULL, self._slots)
        for position in reductions:
            combine, identity = _REDUCTIONS[self._nodes[position].op]
            slot, operand = self._slots[position], run.value(self._nodes[position].args[0])
            masked, before, after = (position, "masked"), (position, "before"), (position, "after")
            run.loads[before] = f"frame.resume({slot}, tile == 0, {identity}, {{to}});"
            mask = f"op::mask_padding({{0}}, {{1}}, {{2}}, tile + 1 == tiles, {identity});"
            run.steps += [
                Operation(mask, (operand,), masked, spares=2),
                _primitive(combine, (before, masked), after),
                Store(after, slot),
            ]
        self._passes.append(tuple(run.inputs))
        return self._schedule(run) + [
            f"op::carry(frame, {self._slots[position]}, {self._total_slots[position]}, tile + 1, tiles);"
            for position in reductions
            if position in self._total_slots
        ]

    def _finish_row_values(self, depth: int) -> list[str]:
        earlier = {position: slot for position, slot in self._slots.items() if self._depths[position] < depth}
        run = _Run(self._graph, Span.PER_ROW, earlier)
        for position, slot in self._slots.items():
            if self._depths[position] != depth:
                continue
            if (op := self._nodes[position].op) in REDUCTIONS:
                totals = position, "totals"
                run.loads[totals] = f"frame.load({slot}, {{to}});"
                fold = f"op::fold_{_REDUCTIONS[op].combine}({{0}}, {{1}}, {{2}});"
                run.steps.append(Operation(fold, (totals,), position, spares=2))
                run.known[position] = position
            run.steps.append(Store(run.value(position), slot))
        return self._schedule(run)

    def _tile_of_results(self, span: Span) -> list[str]:
        run = _Run(self._graph, span, self._slots)
        for index, position in enumerate(self._graph.results):
            if self._graph.result_spans[index] is span:
                value = run.value(position)
                if self._rounds and self._nodes[position].op is not Op.STAGE:
                    run.steps.append(_primitive(Op.STAGE, (value,), (position, "rounded")))
                    value = (position, "rounded")
                run.steps.append(Store(value, f"out{index}"))
        if span is Span.FULL:
            self._passes.append(tuple(run.inputs))
        return self._schedule(run)

    def _schedule(self, run: "_Run") -> list[str]:
        if not run.steps:
            return []
        schedule = Schedule(run.steps, run.loads, self._dst_tiles, first_slot=self._first_spill)
        self._frame_slots = max(self._frame_slots, schedule.slots)
        return [
            *(f"cb_wait_front({buffer}, 1);" for buffer in run.buffers),
            *schedule.lines,
            *(f"cb_pop_front({buffer}, 1);" for buffer in run.buffers),
        ]


class _Run:
    """The steps that compute some nodes for one tile. The nodes in `slots` are already in the frame.

    If `span` is PER_ROW, only column 0 counts.
    """

    def __init__(self, graph: Graph, span: Span, slots: dict[int, int]) -> None:
        self._load_kept = "op::spread(frame, " if span is Span.FULL else "frame.load("
        self._graph = graph
        self._slots = slots
        self.steps: list[Step] = []
        self.loads: dict[Value, str] = {}
        self.known: dict[int, Value] = {}
        self.inputs: list[int] = []
        self.buffers: list[str] = []

    def value(self, wanted: int) -> Value:
        missing = {wanted}
        for position in range(wanted, -1, -1):
            node = self._graph.nodes[position]
            if position in self.known:
                missing.discard(position)
            elif position in missing and position not in self._slots and node.op is not Op.MATMUL:
                missing.update(node.args)
        for position in sorted(missing):
            self.known[position] = self._make(position)
        return self.known[wanted]

    def _make(self, position: int) -> Value:
        node = self._graph.nodes[position]
        if position in self._slots:
            self.loads[position] = f"{self._load_kept}{self._slots[position]}, {{to}});"
        elif scalar := self._scalar(position):
            self.loads[position] = f"op::fill({scalar}, {{to}});"
        elif node.op is Op.INPUT:
            self.inputs.append(node.index)
            self._stream(position, f"in{node.index}")
        elif node.op is Op.MATMUL:
            self._stream(position, "kProducts")
        elif node.op is Op.STAGE and self._graph.dtype == np.float32:
            return self.known[node.args[0]]
        else:
            self.steps.append(self._operation(position))
        return position

    def _stream(self, position: int, buffer: str) -> None:
        self.buffers.append(buffer)
        self.loads[position] = f"op::load({buffer}, 0, {{to}});"

    def _scalar(self, position: int) -> str | None:
        node = self._graph.nodes[position]
        if node.op is Op.CONSTANT:
            return f"{node.bits:#010x} /* {np.float32(node.value)!s} */"
        return f"scalar{node.index}" if node.op is Op.INPUT and node.span is Span.SCALAR else None

    def _operation(self, position: int) -> Operation:
        node = self._graph.nodes[position]
        operands = tuple(self.known[arg] for arg in node.args)
        for side, name in enumerate(_WITH_SCALAR.get(node.op, ())):
            if scalar := self._scalar(node.args[side]):
                return Operation(f"op::{name}({{0}}, {scalar});", (operands[1 - side],), position)
        return _primitive(node.op, operands, position)


def _primitive(op: Op, operands: tuple[Value, ...], result: Value) -> Operation:
    spares = 2 * (op in _WITH_SPARES)
    tiles = [f"{{{index}}}" for index in range(len(operands) + spares)] + ["{to}"] * (len(operands) > 1)
    return Operation(f"op::{_RENAMED.get(op, op)}({', '.join(tiles)});", operands, result, spares)


_ALONG_THE_ROW = "for (uint32_t tile = 0; tile < tiles; ++tile)"


def matmul_operands(graph: Graph) -> tuple[int, int]:
    """Which inputs are the left and the right matrix."""
    left, right = next(node.args for node in graph.nodes if node.op is Op.MATMUL)
    return graph.nodes[left].index, graph.nodes[right].index


def _block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" if line else "" for line in lines), "}"]
