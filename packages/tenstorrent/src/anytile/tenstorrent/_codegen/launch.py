"""Spreads a graph's work over the grid. `launch.hpp` is the kernels' side of what is laid out here."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from anytile import _text
from anytile._errors import ResourceError
from anytile._graph.ir import Extent, Graph, Op, Span
from anytile.tenstorrent._codegen.compute import MULTIPLIED, WHOLE_DST, compute_kernel, matmul_operands
from anytile.tenstorrent._models import Core, Model
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE
from anytile.tenstorrent.metal import Program

_MAX_ARRAYS = 8
_BIAS_PAGES, _FRAME, _PRODUCTS, _MASKS, _TALLIES, _WIDE_RESULTS = range(8, 14)
_MASK_COUNT = 2
_FIRST_RESULT, _FIRST_WIDENED = 16, 24

_NOT_FINITE_ARGUMENT, _HAS_NAN_ARGUMENT, _FIRST_RESULT_ARGUMENT = range(12, 15)
_FIRST_INPUT_ARGUMENT = _FIRST_RESULT_ARGUMENT + 8

_BFLOAT16_INFINITY = 0x7F80

_INTERLEAVED_DRAM = 2
_PAGES_PER_BUFFER = 8
_MIN_TILES_PER_CORE = 4
_CYCLES_PER_TILE_PRODUCT = 64  # at HiFi4


@dataclass(frozen=True)
class Argument:
    """An input or a result, as the kernels get it."""

    position: int
    """Where its address or value goes among the common arguments."""
    shape: tuple[int, ...]
    """Empty for a scalar."""
    tiled: bool
    """Whether DRAM holds 32 x 32 tiles of it, and not its rows."""
    guard: tuple[int, int] | None = None
    """For bf16 values that need the kernels' slow path: the position of the common argument that turns it on,
    and the bits of the largest magnitude that does not need it."""

    @property
    def pages(self) -> int:
        if not self.tiled:
            return _ceil_div(sum(self.shape), TILE_ELEMENTS)
        batch, rows, columns = self.shape
        return batch * _tiles(rows) * _tiles(columns)


class Launch:
    """How a graph runs at one extent on one chip."""

    def __init__(self, graph: Graph, extent: Extent, model: Model) -> None:
        graph, places = _arrays_first(graph)
        self.graph = graph
        self.page_size = TILE_ELEMENTS * graph.dtype.itemsize
        self._extent = extent
        self._model = model
        self.kernel = compute_kernel(graph)
        self._tiled = graph.reduces or graph.multiplies_matrices

        arguments = self._arguments(graph.inputs, _FIRST_INPUT_ARGUMENT)
        inputs = [
            replace(each, guard=self._guard(span)) for each, span in zip(arguments, graph.inputs, strict=True)
        ]
        self.inputs = [inputs[place] for place in places]
        self.results = self._arguments(graph.result_spans, _FIRST_RESULT_ARGUMENT)
        largest = max(argument.pages for argument in (*inputs, *self.results)) * self.page_size
        if largest > (capacity := model.dram_banks * model.dram_bank_size):
            raise ResourceError(
                f"{graph.name}: an array takes {_text.size(largest)}{' in whole tiles' * self._tiled}, and "
                f"tenstorrent:{model.name} has {_text.size(capacity)} of DRAM; split the work"
            )

        if self._tiled:
            self._tile_rows, self._tile_columns = _tiles(extent.rows), _tiles(extent.columns)
        else:
            self._tile_rows, self._tile_columns = _ceil_div(extent.size, TILE_ELEMENTS), 1
        self._block = self._matmul_block() if graph.multiplies_matrices else (1, self._tile_columns)

    @property
    def writer(self) -> str:
        return "write.cpp"

    @property
    def reader(self) -> str:
        if self.graph.multiplies_matrices:
            return "read_matmul.cpp"
        return "read_rows.cpp" if self.graph.reduces else "read_elementwise.cpp"

    @property
    def compute(self) -> str:
        return f"{self.graph.native or 'compute'}.cpp"

    def common_args(self, words: Sequence[int] = (), flags: Iterable[int] = ()) -> tuple[int, ...]:
        """`words` has an address or a scalar's bits for each input, and then for each result.

        `flags` are the positions of the guards that are on.
        """
        graph = self.graph
        passes = self.kernel.passes
        end_of_inputs = _FIRST_INPUT_ARGUMENT + max(len(graph.inputs), _MAX_ARRAYS)
        common = [
            min(self._extent.columns, 0xFFFFFFFF),  # only a longer row has no use for it
            self._tile_rows,
            self._tile_columns,
            _tiles(self._extent.inner),
            *self._block,
            _set_of(_indices(graph.inputs, Span.FULL)),
            _set_of(_indices(graph.inputs, Span.PER_COLUMN)),
            _set_of(_indices(graph.result_spans, Span.FULL)),
            _set_of(_indices(graph.result_spans, Span.PER_ROW)),
            len(passes),
            end_of_inputs,
            *[0] * (end_of_inputs - _NOT_FINITE_ARGUMENT),
            *map(_set_of, passes),
        ]
        for argument, word in zip((*self.inputs, *self.results), words, strict=False):
            common[argument.position] = word
        for position in flags:
            common[position] = 1
        return tuple(common)

    def program(self, kernels: Mapping[str, Path | str]) -> Program:
        """The program of these files or texts, with every address and scalar zero."""
        graph = self.graph
        args = self._share_out()
        cores = list(args)
        program = Program()
        self._add_circular_buffers(program, cores)

        shared: dict[str, Any] = {"args": args, "common_args": self.common_args()}
        layout = [_INTERLEAVED_DRAM, self.page_size, self.page_size]
        operands = {}
        if graph.multiplies_matrices:
            left, right = matmul_operands(graph)
            operands = {"left": left, "right": right, "transposed": Span.RIGHT_TRANSPOSED in graph.inputs}
        program.reader(kernels[self.reader], cores, compile_args=layout, named_args=operands, **shared)
        program.writer(kernels[self.writer], cores, compile_args=layout, **shared)
        program.compute(
            kernels[self.compute],
            cores,
            fp32_dst=graph.native != "vecadd",
            unpack_to_dst=self._float32_buffers(),
            dst_full_sync=self.kernel.dst_tiles == WHOLE_DST,
            **shared,
        )
        return program

    def _arguments(self, spans: Sequence[Span], first: int) -> list[Argument]:
        extent = self._extent
        matrices = {
            Span.FULL: (extent.rows, extent.columns),
            Span.PER_ROW: (extent.rows, 1),
            Span.LEFT: (extent.rows, extent.inner),
            Span.RIGHT: (extent.inner, extent.columns),
            Span.RIGHT_TRANSPOSED: (extent.columns, extent.inner),
        }
        return [
            Argument(position, (extent.batch, *matrices[span]), tiled=True)
            if self._tiled and span in matrices
            else Argument(position, () if span is Span.SCALAR else (extent.elements(span),), tiled=False)
            for position, span in enumerate(spans, first)
        ]

    def _guard(self, span: Span) -> tuple[int, int] | None:
        if span in MULTIPLIED:
            return _NOT_FINITE_ARGUMENT, _BFLOAT16_INFINITY - 1
        return (_HAS_NAN_ARGUMENT, _BFLOAT16_INFINITY) if self._may_widen(span) else None

    def _may_widen(self, span: Span) -> bool:
        """Vecadd's Dst is bf16, which a NaN reaches as it is."""
        narrow = self.graph.dtype == bfloat16 and self.graph.native != "vecadd"
        return narrow and span in (Span.FULL, Span.PER_COLUMN)

    def _block_count(self, block: tuple[int, int]) -> int:
        return self._extent.batch * (self._tile_rows // block[0]) * (self._tile_columns // block[1])

    def _matmul_block(self) -> tuple[int, int]:
        """One that fits Dst and leaves no remainder. A large one reads less; a small one uses more cores."""
        model = self._model

        def cycles_per_step(block: tuple[int, int]) -> tuple[float, int]:
            blocks, nbytes = self._block_count(block), sum(block) * self.page_size
            on_a_core = max(
                block[0] * block[1] * _CYCLES_PER_TILE_PRODUCT, nbytes / model.noc_bytes_per_cycle
            )
            in_dram = blocks * nbytes * model.clock_hz / model.dram_bytes_per_second
            return max(_ceil_div(blocks, len(model.portable_cores)) * on_a_core, in_dram), blocks

        fitting = [
            (rows, columns)
            for rows, columns in itertools.product(range(1, WHOLE_DST + 1), repeat=2)
            if rows * columns <= WHOLE_DST and self._tile_rows % rows == self._tile_columns % columns == 0
        ]
        return min(fitting, key=cycles_per_step)

    def _share_out(self) -> dict[Core, list[int]]:
        """Each core's first block, its number of blocks, and the column of its first element."""
        blocks = self._block_count(self._block)
        tiles = blocks * self._block[0] * self._block[1] * _tiles(self._extent.inner)
        cores = self._model.portable_cores[: min(blocks, _ceil_div(tiles, _MIN_TILES_PER_CORE))]
        bounds = [blocks * index // len(cores) for index in range(len(cores) + 1)]
        biased = not self._tiled and Span.PER_COLUMN in self.graph.inputs
        return {
            core: [first, end - first, first * TILE_ELEMENTS % self._extent.columns if biased else 0]
            for core, (first, end) in zip(cores, itertools.pairwise(bounds), strict=True)
        }

    def _add_circular_buffers(self, program: Program, cores: Sequence[Core]) -> None:
        graph = self.graph
        rows, columns = self._block
        strips = {Span.LEFT: rows, Span.RIGHT: columns, Span.RIGHT_TRANSPOSED: columns}
        for index, span in enumerate(graph.inputs):
            if span is not Span.SCALAR:
                pages = _PAGES_PER_BUFFER * strips.get(span, 1)
                program.circular_buffer(cores, index, pages=pages, dtype=graph.dtype)
            if self._may_widen(span):
                program.circular_buffer(cores, _FIRST_WIDENED + index, pages=1, dtype=np.float32)
        for index in range(len(graph.results)):
            program.circular_buffer(cores, _FIRST_RESULT + index, pages=_PAGES_PER_BUFFER, dtype=graph.dtype)
        if any(argument.guard for argument in self.inputs):
            program.circular_buffer(cores, _WIDE_RESULTS, pages=1, dtype=np.float32)
        if Span.PER_COLUMN in graph.inputs:
            program.circular_buffer(cores, _BIAS_PAGES, pages=_MAX_ARRAYS, dtype=graph.dtype)
        if self.kernel.frame_slots:
            program.circular_buffer(cores, _FRAME, pages=self.kernel.frame_slots, dtype=np.float32)
        if graph.multiplies_matrices:
            program.circular_buffer(cores, _PRODUCTS, pages=rows * columns, dtype=np.float32)
            program.circular_buffer(cores, _TALLIES, pages=3 * rows * columns, dtype=np.float32)
        if graph.reduces:
            program.circular_buffer(cores, _MASKS, pages=_MASK_COUNT, dtype=bfloat16)

    def _float32_buffers(self) -> list[int]:
        graph = self.graph
        arrays = [index for index, span in enumerate(graph.inputs) if span is not Span.SCALAR]
        return [
            *(arrays if graph.dtype == np.float32 else []),
            *(_FIRST_WIDENED + index for index in arrays if self._may_widen(graph.inputs[index])),
            *([_FRAME] if self.kernel.frame_slots else []),
            *([_PRODUCTS, _TALLIES] if graph.multiplies_matrices else []),
        ]


def _arrays_first(graph: Graph) -> tuple[Graph, list[int]]:
    """Renumber the inputs, so that an array has its circular buffer's index. Gives the new numbers too."""
    order = sorted(range(len(graph.inputs)), key=lambda index: graph.inputs[index] is Span.SCALAR)
    places = [order.index(index) for index in range(len(order))]
    nodes = tuple(
        replace(node, index=places[node.index]) if node.op is Op.INPUT else node for node in graph.nodes
    )
    return replace(graph, inputs=tuple(graph.inputs[index] for index in order), nodes=nodes), places


def _ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)


def _tiles(elements: int) -> int:
    return _ceil_div(elements, TILE_SIDE)


def _indices(spans: Sequence[Span], wanted: Span) -> list[int]:
    return [index for index, span in enumerate(spans) if span is wanted]


def _set_of(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)
