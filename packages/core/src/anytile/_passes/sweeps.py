"""Groups a region's block instructions into sweeps: loops over the elements of one shape.

Within a sweep a value lives in a register. One that is needed elsewhere is held in a local array.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from anytile._dtypes import Shape
from anytile._ir import block
from anytile._ir.block import Index, Instruction, Region, Value

# These read other elements of their operands than the one that they compute.
_REARRANGING = (block.Reshape, block.Transpose, block.Dot)
_ORDERED = (block.Store, block.Keep, block.Recall, block.Move, block.Pop, block.Push)


@dataclass
class Sweep:
    shape: Shape
    instructions: list[Instruction] = field(default_factory=list)
    defined: set[Value] = field(default_factory=set)

    def extent(self, held: Collection[Value]) -> list[Index]:
        """How far to go on each axis: no further than anything that leaves the sweep."""
        limits: list[tuple[Index, ...]] = []
        for instruction in self.instructions:
            match instruction:
                case block.Store(window=block.Window(bounds=bounds)) | block.Keep(bounds=bounds):
                    limits.append(bounds)
                case block.Reduce(bound=bound):
                    limits.append((*self.shape[:-1], bound))
                case _ if not instruction.results or instruction.result in held:
                    limits.append(self.shape)
        axes = zip(self.shape, zip(*limits or [self.shape], strict=True), strict=True)
        return [ends[0] if len(set(ends)) == 1 else size for size, ends in axes]

    def admits(self, instruction: Instruction) -> bool:
        if isinstance(instruction, _REARRANGING):
            rearranged = instruction.operands[:2]
        else:
            rearranged = [each.result for each in self.instructions if isinstance(each, block.Reduce)]
        if self.defined.intersection(rearranged, instruction.operands):
            return False
        keeps = any(isinstance(each, block.Keep) for each in self.instructions)
        return not (isinstance(instruction, block.Recall) and keeps)


class Sweeps:
    """The steps of every region of a kernel. An instruction on one element is a step by itself."""

    def __init__(self, body: Region) -> None:
        self.held: set[Value] = set()
        """The blocks that are used outside the sweep that computes them."""
        self._steps: dict[int, list[Sweep | Instruction]] = {}
        self._plan(body)

    def of(self, region: Region) -> list[Sweep | Instruction]:
        return self._steps[id(region)]

    def _plan(self, region: Region) -> None:
        steps: list[Sweep | Instruction] = []
        sweep: Sweep | None = None
        self.held.update(region.arguments, region.yields)
        for instruction in region.instructions:
            for inner in instruction.regions:
                self._plan(inner)
            shape, operands = _swept_shape(instruction), instruction.operands
            if math.prod(shape) == 1:
                # One that needs nothing of the open sweep goes before it, and so does not cut it in two.
                is_ordered = instruction.regions or isinstance(instruction, _ORDERED)
                if sweep and (is_ordered or sweep.defined.intersection(operands)):
                    sweep = None
                steps.insert(len(steps) - bool(sweep), instruction)
                self.held.update(operands, instruction.results)
                continue
            if not (sweep and sweep.shape == shape and sweep.admits(instruction)):
                steps.append(sweep := Sweep(shape))
            self.held.update(set(operands) - sweep.defined)
            if isinstance(instruction, block.Reduce):
                self.held.add(instruction.result)
            sweep.instructions.append(instruction)
            sweep.defined.update(instruction.results)
        self._steps[id(region)] = steps


def _swept_shape(instruction: Instruction) -> Shape:
    if isinstance(instruction, block.Store | block.Push | block.Keep | block.Reduce):
        return instruction.source.shape
    return (
        ()
        if instruction.regions or isinstance(instruction, block.Move | block.Weigh)
        else instruction.result.shape
    )
