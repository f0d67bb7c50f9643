"""Has the host lay out the arrays of a matmul whose rows are too far apart for a descriptor to step over.

Each row of each block would otherwise take a transfer of its own, and a launch has room for only so many.
"""

from dataclasses import replace

from anytile._ir.function import Node, Operation
from anytile._ir.function_builder import FunctionBuilder
from anytile._passes.group import Access, Group

_PIECE = 1 << 16
"""About how many columns the pieces of a wide product have."""


def within_reach(group: Group, longest_stride: int) -> Group:
    """`longest_stride` is in bytes. The group's types must be the device's."""

    def is_far(access: Access) -> bool:
        steps = zip(group.shape_of(access)[-3:], access.steps[-3:], strict=True)
        return any(size > 1 and step * access.dtype.itemsize > longest_stride for size, step in steps)

    if not group.inner or not any(map(is_far, (*group.reads, *group.writes))):
        return group

    # Columns are cut into pieces of one width, which overlap a little if they must.
    *batch, rows, columns = group.sizes
    pieces = columns // _PIECE if 4 * columns > longest_stride else 1
    pitch = columns // pieces // 2 * 2
    sizes = (*batch, pieces, rows, columns - (pieces - 1) * pitch)

    def in_pieces(access: Access) -> Access:
        *outer, row, column = access.strides
        original = access.stands_for and in_pieces(access.stands_for)
        return access._replace(strides=(*outer, column * pitch, row, column), stands_for=original)

    def copied(access: Access) -> Access:
        """`legalise` lays the copy out, and transposes an operand that no longer runs along its sums."""
        is_deep = group.inner * access.dtype.itemsize > longest_stride
        inner_stride = access.inner_stride * (max(sizes[-2:]) if is_deep else 1)
        return access._replace(inner_stride=inner_stride, stands_for=access.stands_for or access)

    def lower(builder: FunctionBuilder, node: Node, operands: list[int]) -> int:
        detail = node.detail
        if node.op is Operation.ARRAY:
            detail = copied(in_pieces(detail)) if is_far(detail) else in_pieces(detail)
        return builder.add(node.op, operands, node.dtype, (), detail)

    # Where pieces overlap, a result that is updated in place would be updated twice.
    writes = (
        copied(in_pieces(each)) if pieces > 1 or is_far(each) else in_pieces(each) for each in group.writes
    )
    return replace(group.rewritten(lower), sizes=sizes, writes=tuple(writes))
