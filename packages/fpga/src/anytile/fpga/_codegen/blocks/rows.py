"""Tiles a group in blocks of whole rows, over arrays that a memory port can stream from end to end.

Such a kernel is one run of instructions with no loops, so it can be cut into units that all work at once.
"""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from anytile.backend import BlockKernel, Primitive, Signature, Target
from anytile.backend.dtypes import INT64, Shape
from anytile.backend.ir import (
    Access,
    Binding,
    Function,
    Geometry,
    Group,
    Operation,
    Parameter,
    Value,
    expand,
    row_major_strides,
    tile,
)
from anytile.fpga._codegen.blocks.fabric import ARRAY_ROWS, PORT_BITS
from anytile.fpga._codegen.blocks.interface import is_real
from anytile.fpga._codegen.spans import Extent, Span, inputs_of, result_span, spans_of, with_own_operands

_LIBRARY = frozenset({"exp", "vecadd", "matmul"})


@dataclass(frozen=True)
class Rows:
    kernel: BlockKernel
    numbers: Mapping[Value, int]
    """The group's, which name a value's streams as they do in RTL."""
    inputs: int
    spans: tuple[Span, ...]
    """Of the arrays."""
    extent: Extent
    binding: Binding
    """Its signature has the names of the ports. Lengths take the place of the kernel's other indices."""


def tile_rows(
    function: Function, group: Group, native: str | None, expanded: Collection[Primitive]
) -> Rows | None:
    """None for a matmul of integers, which has no unit."""
    if any(node.op is Operation.DOT and not is_real(node.dtype) for node in group.nodes):
        return None
    group = with_own_operands(expand(group, expanded))
    spans, inputs = spans_of(group), inputs_of(function, group)
    ports = {p: (f"in{n}", group.nodes[p].detail, spans[p]) for n, p in enumerate(inputs)}
    ports |= {
        ~n: (f"out{n}", write, result_span(spans[result], write))
        for n, (result, write) in enumerate(zip(group.results, group.writes, strict=True))
    }
    extent = Extent.of(group, [spans[position] for position in inputs])

    # The kernel is the same for all lengths, so it is tiled for ones at which no stride is a special case.
    sizes, width = (2,) * (3 if group.inner else 2), max(2, extent.columns, extent.inner)

    def model(key: int) -> Access:
        _, access, span = ports[key]
        *strides, inner = _steps(span, (*sizes, 2))
        return Access(access.place._replace(number=key), access.dtype, 0, tuple(strides), inner)

    nodes = (
        dataclasses.replace(node, detail=model(p)) if node.op is Operation.ARRAY else node
        for p, node in enumerate(group.nodes)
    )
    writes = tuple(model(~n) for n in range(len(group.writes)))
    target = Target((ARRAY_ROWS, width), (ARRAY_ROWS, width, width), holds_rows=True, library=_LIBRARY)
    modelled = Group(sizes, 2 * bool(group.inner), tuple(nodes), group.results, writes)
    tiled = tile(modelled, target, function.name, native)

    arrays = [ports[access.place.number] for access in tiled.arrays]
    accesses = tuple(_streamable(group, access, span) for _, access, span in arrays)
    names = {tiled.values[p]: ports[p][0] for p in inputs if group.nodes[p].op is Operation.SCALAR}
    scalars = [Parameter(names[x], x.dtype) for x in tiled.kernel.body.arguments if x in names]
    lengths = _lengths(group, extent, [span for *_, span in arrays])
    signature = Signature(
        function.name,
        tuple(Parameter(name, access.dtype, name.startswith("out")) for name, access, _ in arrays),
        (*scalars, *(Parameter(name, INT64) for name in lengths)),
        grid_rank=0,
    )
    geometry = Geometry((), lengths, tuple(map(group.span, accesses)), extent.elements(Span.FULL))
    group = dataclasses.replace(group, writes=accesses[-len(writes) :])
    return Rows(
        tiled.kernel,
        {value: position for position, value in sorted(tiled.values.items(), reverse=True)},
        len(inputs),
        tuple(span for *_, span in arrays),
        extent,
        Binding(group, signature, geometry, accesses, tiled.host_nodes),
    )


def lengths_of(extent: Extent) -> dict[str, int]:
    """The arguments that may end a kernel's list. `rows` counts those of the whole batch."""
    lengths = {"size": extent.columns, "rows": extent.batch * extent.rows, "columns": extent.columns}
    return lengths | {"batch": extent.batch, "height": extent.rows, "inner": extent.inner}


def _lengths(group: Group, extent: Extent, spans: Collection[Span]) -> dict[str, int]:
    first, *others = lengths_of(extent).items()
    return dict(
        others if group.inner else others[:2] if group.reduces or Span.PER_COLUMN in spans else [first]
    )


def _steps(span: Span, sizes: Shape) -> list[int]:
    """Those of an array that lies in the order of its stream. The last size is a matmul's inner one."""
    *outer, columns, inner = range(len(sizes))
    order = {
        Span.FULL: [*outer, columns],
        Span.PER_COLUMN: [columns],
        Span.PER_ROW: outer,
        Span.SCALAR: [],
        Span.LEFT: [*outer, inner],
        Span.RIGHT: [*outer[:-1], inner, columns],
        Span.RIGHT_TRANSPOSED: [*outer[:-1], columns, inner],
    }[span]
    steps = dict(zip(order, row_major_strides(tuple(sizes[axis] for axis in order)), strict=True))
    return [steps.get(axis, 0) for axis in range(len(sizes))]


def _streamable(group: Group, access: Access, span: Span) -> Access:
    """Itself, or a packed copy."""
    steps = _steps(span, sizes := (*group.sizes, group.inner))
    in_order = all(size < 2 or a == b for size, a, b in zip(sizes, steps, access.steps, strict=True))
    if span is Span.SCALAR or (in_order and 8 * access.offset * access.dtype.itemsize % PORT_BITS == 0):
        return access
    return Access(access.place, access.dtype, 0, tuple(steps[:-1]), steps[-1], access)
