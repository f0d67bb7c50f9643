"""Work that is one node, with a schedule of its own: sorting, attention, quantised products and the like."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anytile._dtypes import FLOAT32, INT64, DType, Shape, computed_type
from anytile._ir.function import Operation, Routine, dependencies
from anytile._ir.primitives import Primitive
from anytile._trace.elementwise import common_type, real
from anytile._trace.tracer import Trace, Tracer


def _routine(trace: Trace, routine: Routine, operands: Sequence[int], dtype: DType, shape: Shape) -> int:
    if 0 in routine.sizes:
        return trace.constant(0, dtype, shape)
    return trace.add(Operation.ROUTINE, operands, dtype, shape, routine)


def scan(combiner: Primitive, x: Tracer) -> Tracer:
    """Along the last axis."""
    trace, routine = x._trace, Routine("scan", x._shape, 1, ((0,), (0,)), (combiner,))
    return Tracer(
        trace, _routine(trace, routine, [trace.narrowest(x._position)], x._node.dtype, x._shape), x._dtype
    )


def order(x: Tracer, count: int, *, descending: bool) -> Tracer:
    """The indices of the first so many along the last axis. It is stable, and NaN is the largest."""
    trace = x._trace
    if "order" not in trace.target.library:
        trace.refuse("sorting, which this device cannot do; run that step on cpu, or use argmax")
    routine = Routine("order", (*x._shape, count), 2, ((0,), (1,)), (bool(descending),))
    return Tracer(
        trace, _routine(trace, routine, [trace.narrowest(x._position)], INT64, (*x._shape[:-1], count)), INT64
    )


def scatter(kind: str, array: Tracer, offsets: Tracer, *values: Tracer, gives_old: bool) -> Tracer:
    """Updates a flat array at each offset that is not negative, in turn. scatter.hpp has the kinds."""
    trace, dtype = array._trace, array._dtype
    stored = [trace.cast(each._as(dtype), dtype) for each in (array, *values, values[0])[:3]]
    axes = (0,), (1,), (1,), (1,), (int(gives_old),)
    routine = Routine("scatter", (*array._shape, *offsets._shape), 2, axes, (kind, gives_old))
    result = _routine(
        trace, routine, [*stored, offsets._position], dtype, (offsets if gives_old else array)._shape
    )
    return Tracer(trace, trace.cast(result, computed_type(dtype)), dtype)


def attention(trace: Trace, arrays: Sequence[Any], mask: Any, causal: bool, scale: Any) -> Tracer:
    """Each array ends with an axis of heads that share their keys, and then its matrix."""
    trace.line, target = trace.here(), trace.target
    q, k, v = operands = [real(trace.lift(array)) for array in arrays]
    dtype, masks = common_type(*operands), [] if mask is None else [trace.lift(mask)]
    if not target.attention_block:
        trace.refuse("attention, which this device cannot do in one launch; write it with @ and ops.softmax")
    outer = trace.common_shape(*(each._shape[:-2] for each in (*operands, *masks)))
    sizes = (*outer, q._shape[-2], k._shape[-2], q._shape[-1], v._shape[-1])
    axes = (0, 1, 3), (0, 2, 3), (0, 2, 4), *[(0, 1, 2)] * len(masks), (0, 1, 4)
    positions = [trace.rounded(each._as(dtype), dtype) for each in operands]
    positions += [*(trace.narrowest(each._position) for each in masks), _known_to_the_host(trace.lift(scale))]
    routine = Routine("attention", sizes, 5, axes, (bool(causal),))
    return Tracer(trace, _routine(trace, routine, positions, FLOAT32, (*outer, sizes[-4], sizes[-1])), dtype)


def convolution(
    x: Tracer, weight: Tracer, rows: tuple[int, int, int], columns: tuple[int, int, int]
) -> Tracer:
    """Of `(batch, groups, channels, height, width)` by `(groups, filters, taps)`."""
    trace, dtype = x._trace, common_type(x, weight)
    sides = zip(x._shape[-2:], (rows, columns), strict=True)
    image = [(size + 2 * padding - window) // step + 1 for size, (window, step, padding) in sides]
    sizes, options = (
        (*x._shape[:2], *weight._shape[1:], *x._shape[2:], *image),
        tuple(map(int, (*rows, *columns))),
    )
    routine = Routine("convolution", sizes, 7, ((2, 3, 4), (0, 1), (0, 5, 6)), options)
    operands = [trace.rounded(each._as(dtype), dtype) for each in (x, weight)]
    return Tracer(trace, _routine(trace, routine, operands, FLOAT32, (*sizes[:3], *image)), dtype)


def int8_product(x: Tracer, codes: Tracer, *groups: Tracer) -> Tracer:
    """Of `(rows, inner)` and `(columns, inner)`. Any scales and zero points are `(columns, groups)`."""
    sizes = (x._shape[0], *codes._shape, groups[0]._shape[1] if groups else 1)
    axes = (0, 2), (1, 2), *[(1, 3)] * len(groups), (0, 1)
    return _quantised(Routine("int8_product", sizes, 4, axes, (), 2), sizes[:2], x, codes, *groups)


def int4_product(x: Tracer, codes: Tracer, scales: Tracer, zeros: Tracer) -> Tracer:
    """Of `(rows, inner)` and bytes `(blocks, inner, width)`, to `(rows, blocks, 2, width)`.

    A weight is `(nibble - 8) * scale + zero`. Those are `(groups, blocks, 2, width)`, the low nibble's first.
    """
    blocks, inner, width = codes._shape
    sizes = (x._shape[0], blocks, 2, width, inner, scales._shape[0])
    axes = (0, 4), (1, 4, 3), (5, 1, 2, 3), (5, 1, 2, 3), (0, 1, 2, 3)
    return _quantised(Routine("int4_product", sizes, 6, axes, (), 2), sizes[:4], x, codes, scales, zeros)


def _quantised(routine: Routine, shape: Shape, x: Tracer, *weights: Tracer) -> Tracer:
    trace = x._trace
    operands = [trace.rounded(x._position, x._dtype), *(trace.narrowest(each._position) for each in weights)]
    return Tracer(trace, _routine(trace, routine, operands, FLOAT32, shape), x._dtype)


def _known_to_the_host(scale: Tracer) -> int:
    trace, position = scale._trace, scale._as(FLOAT32)
    steps = [trace.nodes[each].op for each in dependencies(trace.nodes, [position])]
    is_plain = all(
        hasattr(np, op) if isinstance(op, Primitive) else op is not Operation.STAGE for op in steps
    )
    if scale._scalar_arguments() is None or not is_plain:
        trace.refuse("a scale that is computed from an array; pass a number, or multiply the queries by it")
    node = trace.nodes[position]
    return (
        trace.constant(node.constant, FLOAT32, (), Operation.SIZE)
        if node.op is Operation.CONSTANT
        else position
    )
