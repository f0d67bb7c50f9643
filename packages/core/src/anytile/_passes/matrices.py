"""Simplifies any block kernel for a device whose blocks are matrices: a row for each run of the last axis."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from anytile._dtypes import BOOL, FLOAT32, DType, Shape, is_float
from anytile._errors import CompileError
from anytile._ir import block
from anytile._ir.block import BlockKernel, Instruction, Value, Window
from anytile._ir.builder import KernelBuilder
from anytile._ir.primitives import OPTIONAL, Primitive
from anytile._ir.target import Target
from anytile._passes.expand import definition
from anytile._passes.rewrite import definitions, rewrite


def matrix(shape: Shape) -> tuple[int, int]:
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def _repeats_rows(shape: Shape, to: Shape) -> bool:
    """Whether a broadcast repeats some axes before the last, and not all: no broadcast of matrices does."""
    return matrix(shape)[0] not in (1, matrix(to)[0])


def rearranges(each: Instruction) -> bool:
    """Whether it takes its operands from other places than its result's, and so needs them whole."""
    match each:
        case block.Reshape([result], source) | block.Transpose([result], source) if result.size > 1:
            return isinstance(each, block.Transpose) or matrix(source.shape) != matrix(result.shape)
        case block.Broadcast([result], source):
            return _repeats_rows(source.shape, result.shape)
    return isinstance(each, block.Dot | block.Weigh)


def as_matrices(kernel: BlockKernel, target: Target, ones: Collection[Value] = ()) -> BlockKernel:
    """Refuses what the target lacks. `ones` are scalars that are known to be 1. Afterwards:

    - none of the target's `expanded` primitives is left;
    - only a `Broadcast` repeats some of the axes before the last, and not all;
    - an `Iota` is one row or one column, of several elements;
    - a window whose columns are known to be consecutive has become a `Transpose` of one whose rows are;
    - a `Store` takes values that are already rounded to its array's type.
    """
    _check(kernel, target)
    made_by = definitions(kernel)

    def rule(out: KernelBuilder, instruction: Instruction) -> Instruction | Sequence[Value]:
        match instruction:
            case block.Apply([result], primitive, arguments):
                shape = result.shape
                wide = [out.broadcast(x, shape) if _repeats_rows(x.shape, shape) else x for x in arguments]
                if primitive in target.expanded and result.dtype == FLOAT32:
                    return [out.broadcast(_expanded(out, primitive, wide, target), shape)]
                return replace(instruction, arguments=tuple(wide))
            case block.Iota([result], axis) if result.shape[axis] == 1:
                return [out.broadcast(out.constant(0, result.dtype), result.shape)]
            case block.Iota([result], axis):
                size, is_last = result.shape[axis], axis == len(result.shape) - 1
                line = out.define(block.Iota, result.dtype, (1, size) if is_last else (size, 1), int(is_last))
                shape = tuple(size if other == axis else 1 for other in range(len(result.shape)))
                return [out.broadcast(out.define(block.Reshape, result.dtype, shape, line), result.shape)]
            case block.Load([result], window, fill) if _is_turned(window, result, ones):
                turned = out.define(block.Load, result.dtype, result.shape[::-1], _turn(window), fill)
                return [out.define(block.Transpose, result.dtype, result.shape, turned)]
            case block.Store(_, window, source):
                dtype, made = kernel.signature.arrays[window.array].dtype, made_by.get(source)
                if dtype != source.dtype and not (isinstance(made, block.Stage) and made.precision == dtype):
                    source = out.define(block.Stage, source.dtype, source.shape, source, dtype)
                if _is_turned(window, source, ones):
                    source = out.define(block.Transpose, source.dtype, source.shape[::-1], source)
                    window = _turn(window)
                return replace(instruction, window=window, source=source)
        return instruction

    return rewrite(kernel, rule)


def _check(kernel: BlockKernel, target: Target) -> None:
    def need(instruction: Instruction, what: str, dtype: DType, known: Sequence[DType]) -> None:
        if dtype not in known:
            raise CompileError(
                f"cannot compile {kernel.signature.name} for this device: {what} "
                f"{' or '.join(map(str, known))}, not {dtype}; cast to one of those{instruction.line}"
            )

    for each in kernel.body.walk():
        if isinstance(each, block.Apply) and each.primitive in OPTIONAL - target.optional:
            raise CompileError(
                f"cannot compile {kernel.signature.name} for this device: it has no {each.primitive}; "
                f"compose that of other operations{each.line}"
            )
        if isinstance(each, block.Load | block.Store):
            need(each, "its arrays are", kernel.signature.arrays[each.window.array].dtype, target.types)
        elif isinstance(each, block.Dot):
            need(each, "a dot takes", each.left.dtype, target.dot_types or target.types)
        elif isinstance(each, block.Stage):
            need(each, "it rounds to", each.precision, [*filter(is_float, target.types)])
        for result in each.results:
            if result.dtype != BOOL and (result.shape or is_float(result.dtype)):
                need(each, "it computes on", result.dtype, target.types)


def _expanded(out: KernelBuilder, primitive: Primitive, operands: Sequence[Value], target: Target) -> Value:
    nodes, result = definition(primitive, target.expanded)
    values = list(operands)
    for node in nodes[len(operands) :]:
        if isinstance(node.op, Primitive):
            values.append(out.apply(node.op, *(values[each] for each in node.operands)))
        else:
            values.append(out.constant(node.constant, node.dtype))
    return values[result]


def _is_turned(window: Window, value: Value, ones: Collection[Value]) -> bool:
    if len(value.shape) != 2 or value.shape[0] == 1:
        return False
    down, along = window.strides
    return down == 1 or (down in ones and (along != 1 or value.shape[1] == 1))


def _turn(window: Window) -> Window:
    return replace(window, strides=(window.strides[1], 1), bounds=window.bounds[::-1])
