"""What the designs of reductions and matmul share: they take arrays that the host has cut into tiles."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anytile._dtypes import Array
from anytile._errors import ResourceError
from anytile._graph.ir import Graph, Op, Span
from anytile.backend import HostBuffer

STACK_BYTES = 2048
CORE_BYTES = 60 << 10
"""What a core has for objects and buffers, beside its stack and constants."""

_VECTOR_BYTES = 64
_MAX_ELEMENTS = (1 << 31) - 1


def inputs_of(graph: Graph, *spans: Span) -> list[int]:
    """The nodes of the inputs that have one of these spans."""
    return [
        position for position, node in enumerate(graph.nodes) if node.op is Op.INPUT and node.span in spans
    ]


def values_of(graph: Graph, inputs: Sequence[Any], *spans: Span) -> list[Any]:
    """A launch's arrays or scalars for `inputs_of`."""
    values = (inputs[graph.nodes[position].index] for position in inputs_of(graph, *spans))
    return [value.view() if isinstance(value, HostBuffer) else value for value in values]


def scalar_bytes(graph: Graph) -> int:
    """Scalars travel as float32, in whole vectors, at the start of the object with the per-column inputs."""
    return _VECTOR_BYTES * max(1, math.ceil(4 * graph.inputs.count(Span.SCALAR) / _VECTOR_BYTES))


def shared_loads(graph: Graph, stride: str) -> dict[int, str]:
    """How C++ reads what `write_shared` wrote, from the pointer `shared`, at column `i`."""
    start = scalar_bytes(graph) // graph.dtype.itemsize
    return {
        node: f"constant(reinterpret_cast<const float*>(shared)[{number}])"
        for number, node in enumerate(inputs_of(graph, Span.SCALAR))
    } | {
        node: f"load(shared + {start} + {number} * {stride} + i)"
        for number, node in enumerate(inputs_of(graph, Span.PER_COLUMN))
    }


def write_shared(graph: Graph, inputs: Sequence[Any], objects: Array, width: int) -> None:
    """Give each of `objects`, along its second to last axis, the scalars and the next `width` columns."""
    scalars = np.array(values_of(graph, inputs, Span.SCALAR), np.float32).view(graph.dtype)
    objects[..., : scalars.size] = scalars
    count = objects.shape[-2]
    for number, values in enumerate(values_of(graph, inputs, Span.PER_COLUMN)):
        start = scalar_bytes(graph) // graph.dtype.itemsize + number * width
        objects[..., start : start + width] = padded(values.reshape(-1), (count * width,)).reshape(
            count, width
        )


def padded(array: Array, shape: Sequence[int]) -> Array:
    """With zeros after the end of each axis."""
    if array.shape == tuple(shape):
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def check_sizes(graph: Graph, *sizes: int) -> None:
    if max(sizes) > _MAX_ELEMENTS:
        raise ResourceError(
            f"{graph.name}: once cut into tiles, the arrays have {max(sizes):,} elements, and the NPU takes "
            f"up to {_MAX_ELEMENTS:,}; call it on fewer rows at a time"
        )
