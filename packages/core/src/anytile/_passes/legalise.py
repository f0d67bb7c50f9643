"""Makes each access one that the device's DMA can do. Where it cannot, the launch takes a packed copy."""

import functools
from dataclasses import replace

from anytile._ir.function import Node, Operation
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.target import Target
from anytile._passes.group import Access, Group


def legalise(group: Group, target: Target) -> Group:
    legal = functools.partial(legal_access, group, target)

    def lower(builder: FunctionBuilder, node: Node, operands: list[int]) -> int:
        detail = node.detail
        if node.op is Operation.ARRAY:
            detail = legal(detail, _run_axis(group, target, detail))
        elif node.op is Operation.DOT:
            # Each gets a node of its own, as the map that follows may read the array along another axis.
            left, right = (group.nodes[operand] for operand in node.operands)
            inner = len(group.sizes)
            # The left one runs along its rows, unless the device has asked for a copy that does not.
            is_turned = bool(left.detail.stands_for) and left.detail.inner_stride > 1 and group.inner > 1
            is_transposed = right.detail.inner_stride == 1 or not right.detail.strides[-1]
            operands = [
                builder.add(Operation.ARRAY, [], each.dtype, (), legal(each.detail, axis))
                for each, axis in ((left, inner - 2 * is_turned), (right, inner - (not is_transposed)))
            ]
        return builder.add(node.op, operands, node.dtype, (), detail)

    if target.word == 1 and not any(each.stands_for for each in (*group.reads, *group.writes)):
        return group
    writes = (legal(write, _run_axis(group, target, write), is_written=True) for write in group.writes)
    return replace(group.rewritten(lower), writes=tuple(writes))


def legal_access(
    group: Group, target: Target, access: Access, axis: int | None, *, is_written: bool = False
) -> Access:
    """`axis` is the one that a DMA would move consecutive elements along."""
    if access.stands_for or not _is_legal(group, target, access, axis, is_written):
        return _packed(group, target, access, axis)
    return access


def _run_axis(group: Group, target: Target, access: Access) -> int | None:
    """Which of its `strides` a DMA would move consecutive elements along."""
    block = (1,) * (len(group.sizes) - 2) + target.block_for(len(group.sizes), bool(group.inner))
    if target.across and len(group.sizes) > 1 and not group.inner:
        block = (*[1] * len(group.sizes), target.across, 1)
    sizes = zip(access.strides, block[-len(group.sizes) :], strict=True)
    spanned = (
        axis
        for axis, (stride, size) in enumerate(sizes)
        if stride and size > 1 and size * access.dtype.itemsize % target.word == 0
    )
    return max(spanned, default=None)


def _run_length(group: Group, axis: int | None) -> int:
    """A DMA repeats no element, so an array that is broadcast along the axis must be copied in full."""
    return 1 if axis is None else (*group.sizes, group.inner)[axis]


def _is_legal(group: Group, target: Target, access: Access, axis: int | None, is_written: bool) -> bool:
    if target.word == 1:
        return True
    shape = group.shape_of(access)
    jumps = [step for other, step in enumerate(access.steps) if other != axis and shape[other] > 1]
    run = _run_length(group, axis)
    # A read may run on to the end of a word, and so may a write that ends its array.
    whole_words = [access.offset, *jumps, *[run] * (is_written and (bool(jumps) or access.is_part))]
    whole_words += (slide.step for slide in access.slides)
    is_contiguous = axis is None or run == 1 or access.steps[axis] == 1
    return is_contiguous and all(n >= 0 and n * access.dtype.itemsize % target.word == 0 for n in whole_words)


def _packed(group: Group, target: Target, access: Access, axis: int | None) -> Access:
    """Row-major but for `axis`, which comes last and is padded to whole words."""
    shape, steps = group.shape_of(access), [0] * len(access.steps)
    per_word = max(1, target.word // access.dtype.itemsize)
    pitch = per_word
    if axis is not None:
        steps[axis], pitch = 1, -(-_run_length(group, axis) // per_word) * per_word
    for other in reversed(range(len(steps))):
        if other != axis and access.steps[other]:
            steps[other], pitch = pitch, pitch * shape[other]
    return Access(access.place, access.dtype, 0, tuple(steps[:-1]), steps[-1], access.stands_for or access)
