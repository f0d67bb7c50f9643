"""The one design that the launches of a model's token share, as a change of design takes longer than they do.

Each column has one core, which interprets the code that its launch sends. Their eight streams take all that
DRAM gives, and a product of few rows needs no more. Only the sequence and the code differ between launches.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from anytile import CompileError, ResourceError
from anytile.backend import Target
from anytile.backend.dtypes import INT32
from anytile.backend.ir import (
    BlockLaunch,
    Function,
    Group,
    Indices,
    Operation,
    Program,
    Tiled,
    flat,
    tile,
    tile_attention,
)
from anytile.npu._codegen import assembly, cpp, sizing
from anytile.npu._codegen.design import project
from anytile.npu._codegen.mapping import Channel, Layout, Place, Reach, dependence
from anytile.npu._codegen.memory import LANES, ROOM, STACK_BYTES, round_up
from anytile.npu._codegen.sequence import write_sequence
from anytile.npu._codegen.writer import DesignWriter, memref
from anytile.npu._mlir.versions import Version
from anytile.npu._packing import CODE_FILE, OBJECT_BYTES, code_bytes
from anytile.npu._target import WORD
from anytile.npu._target import Target as Chip

_UNIT = assembly.SOURCE.removesuffix(".cc")

_FEW_ROWS, _MANY_PRODUCTS = 4, 4
_MOST_MATRICES = 256
_MOST_ELEMENTS = 1 << 22
"""Of a map or a reduction. More would take the interpreter longer than a change of design."""
_IN_BYTES, _OUT_BYTES = OBJECT_BYTES, 512
_STATE_WORDS = 16
_TAKES, _GIVES, _COLUMN = 0, 1, 8
"""Fields of the interpreter's `State`."""
_MEMORY_BYTES = ROOM - 2 * (_IN_BYTES + _OUT_BYTES) - WORD * _STATE_WORDS
_CODE_BYTES = 16 << 10
"""What blocks leave for the code and its registers."""
_WEIGHTS = (_MEMORY_BYTES - _CODE_BYTES) // 2
"""In a block."""
_LONGEST_ROW, _WIDEST = 2048, 256
_KEYS = 64, 32, 16


@dataclass(frozen=True)
class SharedLaunch(BlockLaunch):
    sources: Mapping[str, str]

    def generate(self) -> Mapping[str, str]:
        return self.sources


def decodes(function: Function) -> bool:
    """Whether it has many products of few rows in all, and none of taller matrices."""
    shapes = [node.shape for node in function.nodes if node.op is Operation.DOT]
    thin = sum(math.prod(shape[:-1]) <= _FEW_ROWS for shape in shapes)
    return thin >= _MANY_PRODUCTS and all(shape[-2] <= _FEW_ROWS for shape in shapes)


def plan(
    group: Group, name: str, chip: Chip, places: Sequence[Place], version: Version
) -> tuple[Tiled, dict[str, str]] | None:
    """Its kernel and its sources, or None if it needs a design of its own."""
    cores = _cores(places)
    for target in _targets(group, len(cores)):
        # If the fault is the function's, its own design will say so.
        with contextlib.suppress(assembly.CannotInterpret, CompileError, ResourceError):
            tiled = (tile_attention if group.routine else tile)(group, target, name)
            layout = _layout(tiled, chip, cores)
            code, out = assembly.assemble(layout, _MEMORY_BYTES), DesignWriter(chip, f"{_UNIT}.o")
            _write_array(out, cores)
            write_sequence(out, layout, tiled.geometry.spans, len(code_bytes(code)))
            sources = cpp.with_headers(assembly.SOURCE, assembly.source()) | {CODE_FILE: code}
            return tiled, project(out.text(), _UNIT, sources, chip, version)
    return None


def _cores(places: Sequence[Place]) -> list[Place]:
    """The lowest of each column."""
    return sorted(dict(sorted(places, reverse=True)).items())


def _targets(group: Group, columns: int) -> list[Target]:
    """The best first."""
    if group.routine:
        queries = group.sizes[-4]
        blocks = [(_height(queries), keys) for keys in _KEYS] * (queries <= _FEW_ROWS)
        return [replace(sizing.TARGET, attention_block=each, dot_types=None) for each in blocks]
    if not group.inner:
        if math.prod(group.sizes) > _MOST_ELEMENTS:
            return []
        target = sizing.target_for(group, columns, 1, _MEMORY_BYTES - _CODE_BYTES)
        return [replace(target, branches_on_data=False)]
    *batch, rows, width = group.sizes
    if rows > _FEW_ROWS or math.prod(batch) > _MOST_MATRICES:
        return []
    product = next(node for node in group.nodes if node.op is Operation.DOT)
    sharing = math.ceil(columns / math.prod(batch))
    targets = []
    for weights in _WEIGHTS, _WEIGHTS // 4:
        # A DMA is quickest on long runs.
        if group.nodes[product.operands[1]].detail.inner_stride == 1:
            inner = sizing.balanced(group.inner, 1, _LONGEST_ROW, 2)
            across = sizing.balanced(width, sharing, min(weights // inner // 2 * 2, _WIDEST), 2)
        else:
            across = sizing.balanced(width, sharing, _WIDEST, 2)
            inner = sizing.balanced(group.inner, 1, min(weights // across // LANES * LANES, _WIDEST), 2)
        targets.append(replace(sizing.TARGET, dot_block=(_height(rows), across, inner)))
    return targets


def _height(rows: int) -> int:
    """A column of bfloat16 has to fill whole words."""
    return round_up(rows, 2) if rows > 1 else 1


class _Layout(Layout):
    def _channels(self) -> list[Channel]:
        reads, writes = (
            frozenset(p for p in self.axes if p and p.is_written == each) for each in (False, True)
        )
        return [
            Channel("in", reads, Reach.COLUMN, _IN_BYTES, 11),
            Channel("out", writes, Reach.CORE, _OUT_BYTES, 5),
        ]


def _layout(tiled: Tiled, chip: Chip, cores: Sequence[Place]) -> Layout:
    kernel, grid = tiled.kernel, tiled.geometry.grid or (1,)
    indices = Indices(kernel, tiled.geometry.indices)
    stages = [Program(flat.flatten(kernel, indices))]
    axes, teams = dependence(indices, stages), [[[core]] for core in cores]
    layouts = (_Layout(kernel, indices, stages, axes, grid, chip, teams, (), n, n) for n in range(len(grid)))
    return min(layouts, key=lambda layout: math.prod(layout.rounds))


def _write_array(out: DesignWriter, cores: Sequence[Place]) -> None:
    for number, core in enumerate(cores):
        inlet = out.fifo(f"in{number}", (core[0], 0), [core], memref(_IN_BYTES // WORD, INT32))
        outlet = out.fifo(f"out{number}", core, [(core[0], 0)], memref(_OUT_BYTES // WORD, INT32))
        memory = out.buffer(f"memory{number}", core, memref(_MEMORY_BYTES // WORD, INT32))
        fields = {_TAKES: 1, _COLUMN: number}
        state = out.table(f"state{number}", core, [fields.get(n, 0) for n in range(_STATE_WORDS)])

        with out.core(core, STACK_BYTES):
            with out.loop(0, out.entry(state, _TAKES)):
                out.call(
                    "take_object", [out.acquire(inlet, "Consume"), out.i32(_IN_BYTES // WORD), memory, state]
                )
                out.release(inlet, "Consume")
            out.call("interpret", [memory, state])
            with out.loop(0, out.entry(state, _GIVES)):
                out.call(
                    "give_object",
                    [out.acquire(outlet, "Produce"), out.i32(_OUT_BYTES // WORD), memory, state],
                )
                out.release(outlet, "Produce")
