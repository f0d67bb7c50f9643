"""What a memory port can read and write: row-major arrays of one type. Any other array gets a packed copy."""

import dataclasses

from anytile.backend.dtypes import BFLOAT16, FLOAT32
from anytile.backend.ir import Access, Operation, row_major_strides
from anytile.fpga._codegen.circuit import Span, Wiring

WORD = 64


def for_memory_ports(wiring: Wiring) -> Wiring:
    circuit, group, dtype = wiring.circuit, wiring.group, wiring.circuit.dtype
    sizes = (*group.sizes, group.inner)
    *outer, columns, inner = range(len(sizes))
    orders = {
        Span.FULL: [*outer, columns],
        Span.PER_COLUMN: [columns],
        Span.PER_ROW: outer,
        Span.LEFT: [*outer, inner],
        Span.RIGHT: [*outer[:-1], inner, columns],
        Span.RIGHT_TRANSPOSED: [*outer[:-1], columns, inner],
    }

    def plain(access: Access, span: Span) -> Access:
        wanted = dict(
            zip(orders[span], row_major_strides(tuple(sizes[axis] for axis in orders[span])), strict=True)
        )
        steps = [wanted.get(axis, 0) for axis in range(len(sizes))]
        in_order = all(size < 2 or a == b for size, a, b in zip(sizes, steps, access.steps, strict=True))
        if in_order and access.dtype == dtype and access.offset * dtype.itemsize % WORD == 0:
            return access
        return Access(access.place, dtype, 0, tuple(steps[:-1]), steps[-1], access.stands_for or access)

    feeds = (
        feed if isinstance(feed, int) or span is Span.SCALAR else plain(feed, span)
        for feed, span in zip(wiring.feeds, circuit.input_spans, strict=True)
    )
    group = dataclasses.replace(group, writes=tuple(map(plain, group.writes, circuit.result_spans)))
    cells, results = list(circuit.cells), list(circuit.results)
    for position in circuit.inputs:
        if cells[position].span is not Span.SCALAR:
            cells[position] = cells[position]._replace(dtype=dtype)
    for number, position in enumerate(results):
        if (cells[position].dtype, dtype) == (BFLOAT16, FLOAT32):  # it is rounded, and then widened again
            cells.append(
                cells[position]._replace(op=Operation.STAGE, args=(position,), dtype=dtype, detail=dtype)
            )
            results[number] = len(cells) - 1
    return Wiring(
        dataclasses.replace(circuit, cells=tuple(cells), results=tuple(results)), group, tuple(feeds)
    )
