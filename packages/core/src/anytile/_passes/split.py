"""Decouples access from execution: a kernel becomes a reader, a body and a writer, joined by streams.

Each array is one stream of blocks. The reader and the writer compute only addresses and bounds, so they can
run ahead of the body. The body computes no address.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from anytile._errors import CompileError
from anytile._ir import block
from anytile._ir.block import BlockKernel, Instruction, Region, Value

_Lower = Callable[[Instruction], Instruction | None]
"""What an instruction with an effect becomes in one of the parts. None for any other instruction."""


class Split(NamedTuple):
    """They have the kernel's signature and grid, and must take its programs in one order."""

    reader: BlockKernel
    body: BlockKernel
    writer: BlockKernel


def split(kernel: BlockKernel, *, reader_fills: bool = True, looks_up: bool = False) -> Split:
    """If the reader cannot fill what lies out of bounds, the body's `Pop` does.

    With `looks_up`, the reader and the writer keep loads of one integer, of an input.
    """

    def is_index(read: block.Load | block.Recall) -> bool:
        is_input = isinstance(read, block.Load) and not kernel.signature.arrays[read.window.array].is_written
        return is_input and read.result.size == 1 and read.result.dtype.kind == "i"

    def reads(instruction: Instruction) -> Instruction | None:
        if not isinstance(instruction, block.Load):
            return None
        fill = instruction.fill if reader_fills else None
        return block.Move((), instruction.window, instruction.result.shape, fill, line=instruction.line)

    def writes(instruction: Instruction) -> Instruction | None:
        if not isinstance(instruction, block.Store):
            return None
        return block.Move((), instruction.window, instruction.source.shape, None, line=instruction.line)

    def computes(instruction: Instruction) -> Instruction | None:
        match instruction:
            case block.Load(results, window, fill) if fill and not reader_fills:
                return block.Pop(results, window.array, window.bounds, fill, line=instruction.line)
            case block.Load(results, window):
                return block.Pop(results, window.array, line=instruction.line)
            case block.Store(_, window, source):
                return block.Push((), window.array, source, line=instruction.line)
        return instruction if isinstance(instruction, block.Keep) else None

    reader, body, writer = (_sliced(kernel.body, lower, set(), ()) for lower in (reads, computes, writes))
    for instruction in (*reader.walk(), *writer.walk()):
        if isinstance(instruction, block.Load | block.Recall) and not (looks_up and is_index(instruction)):
            raise CompileError(
                f"cannot compile {kernel.signature.name} for this device: its DMAs run ahead of its cores, "
                f"so an address, a bound or a branch round an access cannot depend on data{instruction.line}"
            )
    return Split(
        replace(kernel, body=reader, scratches=()),
        replace(kernel, body=body),
        replace(kernel, body=writer, scratches=()),
    )


def stream_of(part: BlockKernel, array: int) -> BlockKernel:
    """What a reader or a writer does for one array, for a device that gives each a unit of its own."""

    def moves(instruction: Instruction) -> Instruction | None:
        is_its_own = isinstance(instruction, block.Move) and instruction.window.array == array
        return instruction if is_its_own else None

    return replace(part, body=_sliced(part.body, moves, set(), ()))


def _sliced(region: Region, lower: _Lower, needed: set[Value], yields: Collection[int]) -> Region:
    """What it takes to have the effects that `lower` keeps, and these yields. Its uses join `needed`."""
    yielded = tuple(region.yields[number] for number in yields)
    needed.update(yielded)
    kept: list[Instruction] = []
    for instruction in reversed(region.instructions):
        is_used = not needed.isdisjoint(instruction.results)
        if instruction.regions:
            lowered = _sliced_regions(instruction, lower, needed)
        else:
            lowered = lower(instruction)
            if is_used and not (lowered and lowered.results):
                kept += [lowered] if lowered else []
                lowered = instruction
        if lowered:
            needed.update(lowered.operands)
            kept.append(lowered)
    return Region(region.arguments, tuple(reversed(kept)), yielded)


def _sliced_regions(instruction: Instruction, lower: _Lower, needed: set[Value]) -> Instruction | None:
    live = [number for number, result in enumerate(instruction.results) if result in needed]
    regions = [_sliced(region, lower, needed, live) for region in instruction.regions]
    if isinstance(instruction, block.Loop):
        counter, *carried = instruction.body.arguments
        while more := [n for n, value in enumerate(carried) if value in needed and n not in live]:
            live = sorted([*live, *more])
            regions = [_sliced(instruction.body, lower, needed, live)]
    if not live and not any(region.instructions for region in regions):
        return None
    results = tuple(instruction.results[number] for number in live)
    match instruction:
        case block.Loop(initial=initial):
            body = replace(regions[0], arguments=(counter, *(carried[number] for number in live)))
            return replace(instruction, results=results, initial=tuple(initial[n] for n in live), body=body)
        case block.Fold(combiner=combiner):
            return replace(instruction, results=results, combiner=combiner if live else None, body=regions[0])
    assert isinstance(instruction, block.Branch)
    return replace(instruction, results=results, if_true=regions[0], if_false=regions[1])
