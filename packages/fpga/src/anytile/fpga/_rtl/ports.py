"""What crosses each of a kernel's ports in a launch, and in which order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anytile._backend.memory import Memory
from anytile._graph.ir import Extent, Span
from anytile.backend import HostBuffer
from anytile.fpga._partition import MATMUL_DEPTH
from anytile.fpga._rtl.design import Design, Request


class Port(NamedTuple):
    name: str
    memory: Memory
    element_bytes: int
    axes: Sequence[tuple[int, int, int]]
    """Loops of (size, stride, step) in elements, outermost first. A word is a block of the last two."""

    @property
    def trips(self) -> list[int]:
        return [-(-size // step) for size, _, step in self.axes]

    @property
    def words(self) -> int:
        return math.prod(self.trips)


class Traffic(NamedTuple):
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    scalars: Sequence[tuple[str, int]]
    """The bits to hold each of these inputs at."""


def traffic(
    request: Request,
    design: Design,
    extent: Extent,
    inputs: Sequence[HostBuffer | float],
    outputs: Sequence[HostBuffer],
) -> Traffic:
    graph = request.graph

    def port(name: str, memory: Memory, span: Span) -> Port:
        return Port(name, memory, graph.dtype.itemsize, _walk(span, extent, request.lanes))

    sources, scalars = [], []
    for index, (value, span) in enumerate(zip(inputs, graph.inputs, strict=True)):
        if isinstance(value, float):
            scalars.append((f"in{index}", int(np.float32(value).view(np.uint32))))
            continue
        # Across units, a result may leave before a later unit has read the input that it overwrites.
        if len(design.units) > 1 and any(value.memory.address == out.memory.address for out in outputs):
            value = value.device.buffer(value.view())
        sources.append(port(f"in{index}", value.memory.read_only(), span))
    sinks = [
        port(f"out{index}", output.memory, span)
        for index, (output, span) in enumerate(zip(outputs, graph.result_spans, strict=True))
    ]
    return Traffic(sources, sinks, scalars)


def _walk(span: Span, extent: Extent, lanes: int) -> list[tuple[int, int, int]]:
    batch, rows, columns, inner = extent.batch, extent.rows, extent.columns, extent.inner
    match span:
        case Span.FULL | Span.PER_COLUMN:
            return [(batch * rows, columns if span is Span.FULL else 0, 1), (columns, 1, lanes)]
        case Span.PER_ROW:
            return [(batch * rows, 1, 1), (1, 1, 1)]
        case Span.LEFT:
            return [(batch * rows, inner, 1), (inner, 1, MATMUL_DEPTH)]
        case _:
            down, across = (columns, 1) if span is Span.RIGHT else (1, inner)
            again_for_each_row = [(batch, inner * columns, 1), (rows, 0, 1)]
            return [*again_for_each_row, (inner, down, MATMUL_DEPTH), (columns, across, lanes)]
