"""What crosses each of a kernel's ports in a launch, and in which order."""

from collections.abc import Sequence

import numpy as np

from anytile.backend import Pointer
from anytile.backend.ir import Access, Group
from anytile.backend.sim import Memory
from anytile.fpga._board.words import Port, Traffic
from anytile.fpga._codegen.circuit import Wiring
from anytile.fpga._codegen.partition import MATMUL_DEPTH
from anytile.fpga._codegen.rtl.design import Design
from anytile.fpga._codegen.spans import Span


def traffic(
    wiring: Wiring, lanes: int, design: Design, inputs: Sequence[Pointer | float], outputs: Sequence[Pointer]
) -> Traffic:
    circuit, group = wiring.circuit, wiring.group

    def port(name: str, memory: Memory, offset: int, access: Access, span: Span) -> Port:
        return Port(name, memory, offset, access.dtype.itemsize, walk(group, access, span, lanes))

    sources, scalars = [], []
    for index, (value, feed, span) in enumerate(zip(inputs, wiring.feeds, circuit.input_spans, strict=True)):
        if not isinstance(value, Pointer):
            scalars.append((f"in{index}", int(np.float32(value).view(np.uint32))))
            continue
        assert isinstance(feed, Access)
        buffer = value.buffer
        # Across units, a result may leave before a later unit has read the input that it overwrites.
        if len(design.units) > 1 and any(value.address == output.address for output in outputs):
            buffer = buffer.device.buffer(buffer.base.view())
        sources.append(port(f"in{index}", buffer.memory.read_only(), value.offset, feed, span))
    sinks = [
        port(f"out{index}", output.buffer.memory, output.offset, write, span)
        for index, (output, write, span) in enumerate(
            zip(outputs, group.writes, circuit.result_spans, strict=True)
        )
    ]
    return Traffic(sources, sinks, scalars)


def walk(group: Group, access: Access, span: Span, lanes: int) -> list[tuple[int, int, int]]:
    *outer, (columns, across, _) = (
        (size, stride, 1) for size, stride in zip(group.sizes, access.strides, strict=True)
    )
    rows, inner = outer or [(1, 0, 1)], (group.inner, access.inner_stride, MATMUL_DEPTH)
    match span:
        case Span.FULL | Span.PER_COLUMN:
            return [*rows, (columns, across, lanes)]
        case Span.PER_ROW:
            return [*rows, (1, 1, 1)]
        case Span.LEFT:
            return [*rows, inner]
    return [*rows, inner, (columns, across, lanes)]
