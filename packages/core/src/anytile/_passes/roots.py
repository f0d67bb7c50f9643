"""Finds what must be computed to fill an array, and where in the array each part goes.

A reshape, a join or an assignment at the end of a computation then costs nothing: it only moves the writes.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from anytile._dtypes import FLOAT32, DType, is_float
from anytile._ir.function import Affine, Coordinates, Node, Operation, reshaped_strides, row_major
from anytile._passes.group import Place, Slide


class Root(NamedTuple):
    """A node, and where its elements go."""

    place: Place
    dtype: DType
    position: int
    layout: Affine
    is_part: bool = False
    is_base: bool = False
    """Whether later writes replace some of it."""
    slides: tuple[Slide, ...] = ()


def phases(nodes: Sequence[Node], whole: Root, is_inlined: Callable[[int], bool]) -> list[list[Root]]:
    """The parts of an array. Those of one phase do not overlap, and replace what earlier phases wrote.

    `is_inlined` says whether nothing else needs a node, so that it need not have an array of its own.
    """
    found: list[list[Root]] = [[]]
    pending: list[Root | None] = [whole]
    while pending:
        if (root := pending.pop()) is None:
            found.append([])
            continue
        node = nodes[root.position]
        if not is_inlined(root.position):
            found[-1].append(root)
        elif node.op is Operation.JOIN:
            pending += (_part(nodes, root, *piece) for piece in zip(node.operands, node.detail, strict=True))
        elif node.op is Operation.UPDATE:
            (base, piece), (coordinates, shift) = node.operands, node.detail
            part = _part(nodes, root, piece, coordinates)
            if shift:
                room = node.shape[shift.axis] - nodes[piece].shape[shift.axis]
                slide = Slide(shift.argument, root.layout.steps[shift.axis], room)
                part = part._replace(slides=(*part.slides, slide))
            pending += part, None, root._replace(position=base, is_base=True)
        elif behind := _behind(nodes, root, is_inlined):
            pending.append(behind)
        else:
            found[-1].append(root)
    return found


def _part(nodes: Sequence[Node], whole: Root, piece: int, coordinates: Coordinates) -> Root:
    layout = whole.layout.at(coordinates, len(nodes[piece].shape))
    return Root(whole.place, whole.dtype, piece, layout, is_part=True, slides=whole.slides)


def _behind(nodes: Sequence[Node], root: Root, is_inlined: Callable[[int], bool]) -> Root | None:
    """The same writes, from the operand of a node that only rounds or rearranges."""
    node, (offset, strides) = nodes[root.position], root.layout
    if node.op not in (Operation.CAST, Operation.FLAT, Operation.VIEW) or not is_inlined(
        source := node.operands[0]
    ):
        return None
    if node.op is Operation.CAST:
        only_rounds = is_float(node.dtype) and node.dtype != FLOAT32 == nodes[source].dtype
        return root._replace(position=source) if only_rounds else None

    where = (
        row_major(nodes[source].shape).at(node.detail, len(node.shape))
        if node.detail
        else row_major(node.shape)
    )
    if nodes[source].op is Operation.FLAT and is_inlined(nodes[source].operands[0]):
        source = nodes[source].operands[0]
    # In the order of the source's elements. If the view has each of them once, they are then row-major.
    axes = sorted(
        (each for each in zip(where.steps, node.shape, strides, strict=True) if each[1] > 1), reverse=True
    )
    steps, sizes, ordered = zip(*axes, strict=True) if axes else ((), (), ())
    if Affine(where.offset, steps) != row_major(sizes) or math.prod(sizes) != math.prod(nodes[source].shape):
        return None
    last = [stride for stride, size in zip(strides, node.shape, strict=True) if size > 1][-1:]
    if list(ordered[-1:]) != last and nodes[source].op is not Operation.ROUTINE:
        return None  # a strided write is dearer than a strided read
    moved = reshaped_strides(sizes, ordered, nodes[source].shape)
    return None if moved is None else root._replace(position=source, layout=Affine(offset, moved))
