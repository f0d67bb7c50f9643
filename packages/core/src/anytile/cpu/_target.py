"""What the compiler may ask of the CPU, and the blocks that suit each group."""

import dataclasses

from anytile._dtypes import FLOAT32
from anytile._ir.function import Operation
from anytile._ir.primitives import OPTIONAL
from anytile._ir.target import Target
from anytile._passes.group import Group
from anytile.cpu import _native

_ROUTINES = {"attention", "convolution", "int4_product", "int8_product", "order", "scan", "scatter"}

TARGET = Target(
    block=(1, _native.PROGRAM_WIDTH),
    dot_block=(1, 32, 128),  # 32 is `product_width` in matmul.hpp
    optional=OPTIONAL,
    has_scratch=True,
    branches_on_data=True,
    gathers=True,
    prefers_int16=True,
    library=frozenset({"exp", "vecadd", "matmul", *_ROUTINES}),
)

_LEAST_ACROSS = 12  # elements, fewer than which leave most of a vector idle
_TURNED_BLOCK = 64, 16  # so that a transpose uses all of each cache line that it touches


def target_for(group: Group) -> Target:
    if group.inner:
        # Integers do not go to the library, so they take several rows at a time, to share the right's blocks.
        is_integer = any(node.op is Operation.DOT and node.dtype != FLOAT32 for node in group.nodes)
        return dataclasses.replace(TARGET, dot_block=(8, 32, 128)) if is_integer else TARGET
    if len(group.sizes) < 2 or group.sizes[-2] < _LEAST_ACROSS:
        return TARGET
    accesses, (*_, rows, columns) = (*group.reads, *group.writes), group.sizes
    is_turned = any(each.strides[-2] == 1 < abs(each.strides[-1]) for each in accesses)
    if group.reduces:
        has_rows = any(read.strides[-1] == 1 < read.strides[-2] for read in group.reads)
        has_columns = any(read.strides[-2] == 1 and read.strides[-1] for read in group.reads)
        goes_across = columns < _LEAST_ACROSS or (has_columns and not has_rows)
    else:  # short rows are joined instead, if they can be
        goes_across = columns < _LEAST_ACROSS / 2 and any(each.strides[-1] != 1 for each in accesses)
    if goes_across:
        return dataclasses.replace(TARGET, across=32 if rows < 256 else 512 if is_turned else 128)
    return dataclasses.replace(TARGET, block=_TURNED_BLOCK) if is_turned and not group.reduces else TARGET
