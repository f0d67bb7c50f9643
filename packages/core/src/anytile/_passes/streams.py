"""Splits a kernel for a device on which each stream carries blocks of one kind."""

import collections
from dataclasses import dataclass, replace

from anytile._dtypes import DType
from anytile._ir import block
from anytile._ir.block import BlockKernel, Instruction, Value
from anytile._ir.builder import KernelBuilder
from anytile._passes.matrices import matrix
from anytile._passes.rewrite import definitions, rewrite
from anytile._passes.split import Split, split


@dataclass(frozen=True)
class TransposedDot(block.Dot):
    """Its right operand has a row for each column of the product."""


@dataclass(frozen=True)
class Stream:
    array: int
    dtype: DType
    is_written: bool
    matrix: tuple[int, int]
    may_be_apart: bool
    """Whether it is a stack, or a row's elements are not known to be consecutive in the array."""
    operand: Value | None
    """The one block that it carries, if zeros may fill that, and its one use is in a `Dot` beside it."""


def split_into_streams(kernel: BlockKernel) -> tuple[list[Stream], Split]:
    """In the parts, an array is a stream, and a `Dot` has taken in a `Transpose` of its right operand."""
    made_by = definitions(kernel)

    def absorb_transpose(_: KernelBuilder, each: Instruction) -> Instruction:
        if isinstance(each, block.Dot) and isinstance(turn := made_by.get(each.right), block.Transpose):
            return TransposedDot(each.results, each.left, turn.source, each.accumulator, line=each.line)
        return each

    def may_fill_with_zeros(load: Instruction) -> bool:
        if not isinstance(load, block.Load):
            return False
        return not load.fill or (
            isinstance(fill := made_by.get(load.fill), block.Constant) and not fill.value
        )

    def stream(access: block.Load | block.Store) -> Stream:
        window, value = access.window, access.source if isinstance(access, block.Store) else access.result
        dtype, shape = kernel.signature.arrays[window.array].dtype, matrix(value.shape)
        operand = value if value in lone and may_fill_with_zeros(access) else None
        may_be_apart = len(value.shape) > 2 or (shape[1] > 1 and window.strides[-1] != 1)
        return Stream(window.array, dtype, not access.results, shape, may_be_apart, operand)

    def number(_: KernelBuilder, each: Instruction) -> Instruction:
        if isinstance(each, block.Load | block.Store):
            return replace(each, window=replace(each.window, array=streams.index(stream(each))))
        return each

    kernel = rewrite(kernel, absorb_transpose)
    lone = _lone_operands(split(kernel, looks_up=True).body)
    streams = sorted(dict.fromkeys(map(stream, kernel.body.accesses())), key=lambda each: each.array)
    signature = replace(
        kernel.signature, arrays=tuple(kernel.signature.arrays[each.array] for each in streams)
    )
    return streams, split(replace(rewrite(kernel, number), signature=signature), looks_up=True)


def _lone_operands(kernel: BlockKernel) -> set[Value]:
    """The blocks whose only use is as a factor of a `Dot` in their own region."""
    regions = [kernel.body, *(region for each in kernel.body.walk() for region in each.regions)]
    uses = collections.Counter(value for each in kernel.body.walk() for value in each.operands)
    uses.update(value for region in regions for value in region.yields)
    found = set[Value]()
    for region in regions:
        factors = {
            x for each in region.instructions if isinstance(each, block.Dot) for x in (each.left, each.right)
        }
        found.update(x for each in region.instructions for x in each.results if x in factors and uses[x] == 1)
    return found
