"""Checks the rules that a renderer relies on. A kernel that breaks one is a fault of whoever built it."""

from collections.abc import Iterator, Sequence

from anytile._dtypes import BFLOAT16, BOOL, FLOAT32, INT32, INT64, DType, Shape, computed_type, is_float
from anytile._errors import CompileError
from anytile._ir import block
from anytile._ir.block import BlockKernel, Index, Instruction, Region, Value, Window
from anytile._ir.primitives import COMBINERS, Primitive
from anytile._ir.printer import print_instruction

_Rule = tuple[bool, str]


def verify(kernel: BlockKernel) -> None:
    _Verifier(kernel).region(kernel.body, frozenset())


class _Verifier:
    def __init__(self, kernel: BlockKernel) -> None:
        self._kernel = kernel
        self._numbers: set[int] = set()
        self._windows: dict[int, Window] = {}
        self._stored: set[int] = set()

    def region(self, region: Region, outer: frozenset[Value]) -> bool:
        """Whether what it yields is defined."""
        visible = {*outer, *region.arguments}
        self._numbers.update(argument.number for argument in region.arguments)
        for instruction in region.instructions:
            self._need(
                instruction, visible.issuperset(instruction.operands), "an operand is not defined here"
            )
            for holds, rule in self._rules(instruction):
                self._need(instruction, holds, rule)
            for inner in instruction.regions:
                self._need(
                    instruction, self.region(inner, frozenset(visible)), "it yields an undefined value"
                )
            numbers = {result.number for result in instruction.results}
            self._need(instruction, self._numbers.isdisjoint(numbers), "a value is defined twice")
            self._numbers |= numbers
            visible.update(instruction.results)
        return visible.issuperset(region.yields)

    def _need(self, instruction: Instruction, holds: bool, rule: str) -> None:
        if not holds:
            text = print_instruction(self._kernel, instruction)
            raise CompileError(
                f"{self._kernel.signature.name} is malformed at `{text}`: {rule}{instruction.line}"
            )

    def _rules(self, instruction: Instruction) -> Iterator[_Rule]:
        match instruction:
            case block.Constant((result,), data):
                yield not result.shape and len(data) == result.dtype.itemsize, "a constant is one scalar"
            case block.ProgramId((result,), axis):
                yield _are_indices(result), "an index is an int64 scalar"
                yield 0 <= axis < self._kernel.signature.grid_rank, "the grid has no such axis"
            case block.Iota((result,), axis):
                yield result.dtype == INT32 and 0 <= axis < len(result.shape), "it counts an axis in int32"
            case block.Apply((result,), primitive, arguments):
                yield len(arguments) == primitive.arity, "the number of operands is wrong"
                dtype, selects = arguments[-1].dtype, primitive is Primitive.WHERE
                wanted = [BOOL] * selects + [dtype] * (len(arguments) - selects)
                yield [each.dtype for each in arguments] == wanted, "the operands' types differ"
                yield primitive.takes(dtype), f"{primitive} does not take {dtype}"
                yield result.dtype == primitive.result_type(dtype), "the result's type is wrong"
                yield all(_broadcasts(each.shape, result.shape) for each in arguments), "shapes differ"
            case block.Cast((result,), source):
                yield result.shape == source.shape, "a cast keeps the shape"
            case block.Stage((result,), source, precision):
                yield _same_types([result], [source]) and source.dtype == FLOAT32, "it takes float32"
                yield is_float(precision), "it rounds to a float"
            case block.Broadcast((result,), source):
                yield (
                    result.dtype == source.dtype and _broadcasts(source.shape, result.shape),
                    "shapes differ",
                )
            case block.Reshape((result,), source):
                yield (result.dtype, result.size) == (source.dtype, source.size), "sizes or types differ"
            case block.Transpose((result,), source):
                yield len(source.shape) == 2, "it takes two axes"
                yield (result.dtype, result.shape) == (source.dtype, source.shape[::-1]), "shapes differ"
            case block.Load((result,), window, fill):
                yield from self._access(window, result)
                yield window.array not in self._stored, "an array is read after it is written"
                yield not fill or (fill.dtype, fill.shape) == (result.dtype, ()), "the fill is a like scalar"
            case block.Gather((result,), window, offsets):
                yield from self._access(window, result)
                yield not self._kernel.signature.arrays[window.array].is_written, "the array is written"
                yield (
                    offsets.dtype == INT64 and _broadcasts(offsets.shape, result.shape),
                    "the offsets do not fit",
                )
            case block.Store((), window, source):
                yield from self._access(window, source)
                yield self._kernel.signature.arrays[window.array].is_written, "the array is read-only"
                self._stored.add(window.array)
            case block.Reduce((result,), combiner, source, bound):
                yield _combines(combiner, source.dtype) and _are_indices(bound), "it cannot combine these"
                yield (result.dtype, result.shape) == (source.dtype, (*source.shape[:-1], 1)), "shapes differ"
            case block.Dot((result,), left, right, total):
                yield len(left.shape) == len(right.shape) in (2, 3), "it takes matrices"
                *stack, rows, inner = left.shape
                columns = right.shape[-1]
                yield (
                    (right.shape, total.shape) == ((*stack, inner, columns), (*stack, rows, columns)),
                    "no fit",
                )
                yield _same_types([result], [total]) and left.dtype == right.dtype, "types differ"
                yield total.dtype in ((FLOAT32,) if is_float(left.dtype) else (INT32, INT64)), "too narrow"
            case block.Weigh((*after, weights), scores, peak, total, sums, scale, seen):
                yield _same_types(after, (peak, total, sums)) and weights.dtype == BFLOAT16, "types differ"
                yield {each.dtype for each in (*after, scores, scale)} == {FLOAT32}, "it takes float32"
                yield peak.shape == total.shape == (scores.shape[0], 1) == (sums.shape[0], 1), "no fit"
                yield weights.shape == scores.shape and _are_indices(seen) and not scale.shape, "no fit"
            case block.Keep((), scratch, slot, value) | block.Recall((value,), scratch, slot):
                held = self._kernel.scratches[scratch]
                yield (held.dtype, held.shape) == (value.dtype, value.shape), "the scratch holds other blocks"
                yield _are_indices(slot), "an index is an int64 scalar"
            case block.Loop(results, count, initial, Region((counter, *carried), _, yields)):
                yield _are_indices(count, counter), "an index is an int64 scalar"
                yield all(_same_types(results, each) for each in (initial, carried, yields)), "types differ"
            case block.Fold(results, count, combiner, Region((counter,), _, yields)):
                yield _are_indices(count, counter), "an index is an int64 scalar"
                yield _same_types(results, yields) and len(results) == bool(combiner), "types differ"
                yield not combiner or _combines(combiner, results[0].dtype), "it cannot combine these"
            case block.Branch(results, condition, if_true, if_false):
                yield (condition.dtype, condition.shape) == (BOOL, ()), "the condition is one bool"
                yield all(_same_types(results, arm.yields) for arm in (if_true, if_false)), "types differ"
            case _:
                yield False, "the number of results or of a region's arguments is wrong"

    def _access(self, window: Window, value: Value) -> Iterator[_Rule]:
        array = self._kernel.signature.arrays[window.array]
        yield value.dtype in (array.dtype, computed_type(array.dtype)), f"the array holds {array.dtype}"
        yield (
            len(window.strides) == len(window.bounds) == len(value.shape),
            "each axis has a stride and bound",
        )
        yield _are_indices(window.offset, *window.strides, *window.bounds), "an index is an int64 scalar"
        # A device may read ahead of its writes, so only this order gives one answer everywhere.
        first = self._windows.setdefault(window.array, window)
        yield not array.is_written or first == window, "a written array is accessed at one block only"


def _are_indices(*indices: Index) -> bool:
    return all(isinstance(each, int) or (each.dtype, each.shape) == (INT64, ()) for each in indices)


def _broadcasts(shape: Shape, to: Shape) -> bool:
    return not shape or (len(shape) == len(to) and all(n in (1, m) for n, m in zip(shape, to, strict=True)))


def _same_types(values: Sequence[Value], others: Sequence[Value]) -> bool:
    return [(each.dtype, each.shape) for each in values] == [(each.dtype, each.shape) for each in others]


def _combines(combiner: Primitive, dtype: DType) -> bool:
    return combiner in COMBINERS and combiner.takes(dtype)
