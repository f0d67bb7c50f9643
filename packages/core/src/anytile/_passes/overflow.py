"""Finds how large a kernel's inputs may be before it can make a NaN of them, for a device that loses NaN."""

import bisect
import functools
import math
from collections.abc import Sequence

import numpy as np

from anytile._dtypes import FLOAT32, is_float
from anytile._ir import block
from anytile._ir.block import BlockKernel, Instruction, Region, Value
from anytile._ir.primitives import Primitive

_LARGEST = float(np.finfo(FLOAT32).max)
_LIMITS = [*(2.0**power for power in range(128)), _LARGEST]
_MOST_TERMS = 2.0**40  # of a sum, with room for its roundings
_ARITHMETIC, _NARROWING = 1 + 2.0**-20, 1 + 2.0**-7  # what a rounding may add


@functools.lru_cache(256)
def safe_magnitude(kernel: BlockKernel) -> float:
    """It makes no NaN if no float in its arrays and scalars is larger. Negative if none is so small."""
    count = bisect.bisect(_LIMITS, False, key=lambda limit: _Bounds(kernel, limit).may_make_nan)
    return _LIMITS[count - 1] if count else -1.0


class _Bounds:
    """Of each float's magnitude. One that may be NaN has NaN."""

    def __init__(self, kernel: BlockKernel, limit: float) -> None:
        self._limit = limit
        self._found = dict.fromkeys(kernel.body.arguments, limit)
        self._sums: dict[Value, float] = {}
        """Where each one starts that a loop carries only to add products to it."""
        self._region(kernel.body)
        self.may_make_nan = any(math.isnan(self._of(value)) for value in self._found)

    def _of(self, value: Value) -> float:
        return (
            self._found.get(value, math.nan) if is_float(value.dtype) else 2.0 ** (8 * value.dtype.itemsize)
        )

    def _region(self, region: Region) -> list[float]:
        for each in region.instructions:
            bounds = (math.inf if bound > _LARGEST else bound for bound in self._results(each))
            self._found |= zip(each.results, bounds, strict=True)
        return [*map(self._of, region.yields)]

    def _results(self, instruction: Instruction) -> Sequence[float]:
        of = self._of
        match instruction:
            case block.Constant():
                return [abs(float(instruction.value))]
            case block.Load(fill=fill):
                return [_greatest(self._limit, of(fill) if fill else 0)]
            case block.Apply(_, primitive, arguments) if is_float(instruction.result.dtype):
                return [_applied(primitive, [*map(of, arguments)])]
            case block.Cast(source=source) | block.Stage(source=source):
                return [of(source) * _NARROWING]
            case block.Broadcast(_, source) | block.Reshape(_, source) | block.Transpose(_, source):
                return [of(source)]
            case block.Reduce(_, combiner, source):
                return [_combined(combiner, of(source))]
            case block.Dot(_, left, right, total):
                return [_combined(Primitive.ADD, of(left) * of(right) + self._sums.get(total, of(total)))]
            case block.Fold(_, _, combiner, body):
                return [_combined(combiner, each) for each in self._region(body)]
            case block.Branch(_, _, if_true, if_false):
                return [*map(_greatest, self._region(if_true), self._region(if_false))]
            case block.Loop(_, _, initial, body):
                sums = {each.accumulator: each.result for each in body.walk() if isinstance(each, block.Dot)}
                carried = zip(body.arguments[1:], initial, body.yields, strict=True)
                self._sums |= {x: of(start) for x, start, after in carried if sums.get(x) == after}
                return [*map(_greatest, map(of, initial), self._region(body))]
        return [math.nan] * len(instruction.results)


def _greatest(*bounds: float) -> float:
    return math.nan if any(map(math.isnan, bounds)) else max(bounds)


def _combined(combiner: Primitive | None, term: float) -> float:
    """A sum that overflows may do so both ways, and the others start from an infinity."""
    if combiner is not Primitive.ADD:
        return _greatest(term, math.inf)
    return term * _MOST_TERMS if term * _MOST_TERMS <= _LARGEST else math.nan


def _applied(primitive: Primitive, bounds: Sequence[float]) -> float:
    largest = _greatest(*bounds)
    match primitive:
        case Primitive.ADD | Primitive.SUBTRACT if min(bounds) < math.inf:
            return sum(bounds) * _ARITHMETIC
        case Primitive.MULTIPLY if largest < math.inf:
            return math.prod(bounds) * _ARITHMETIC
        case Primitive.MINIMUM | Primitive.MAXIMUM | Primitive.NEGATIVE | Primitive.ABSOLUTE | Primitive.TANH:
            return largest
        case Primitive.WHERE:
            return _greatest(*bounds[1:])
        case Primitive.EXP:
            return math.inf if largest > math.log(_LARGEST) else math.exp(largest) * _NARROWING
    return math.nan
