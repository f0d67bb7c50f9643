"""What a block kernel costs on the CPU, and which faster forms it suits."""

from collections.abc import Collection

from anytile._dtypes import BFLOAT16
from anytile._ir import block
from anytile._ir.block import BlockKernel, Region, Value
from anytile._ir.primitives import Primitive, cost

_ROUNDING_COST = 5
_LEAST_TABLE_COST = 8
_ON_HALVES = {Primitive.WHERE, Primitive.FLOOR_DIVIDE, Primitive.REMAINDER}


def suits_table(kernel: BlockKernel) -> bool:
    """Whether it maps one contiguous bf16 array to another, at a cost that looking it up might beat."""
    signature = kernel.signature
    is_map = [each.name for each in signature.scalars] == ["columns"] and signature.grid_rank == 1
    accesses = list(kernel.body.accesses())
    is_contiguous = [each.window.strides for each in accesses] == [(1,), (1,)]
    is_bfloat16 = [each.dtype for each in signature.arrays] == [BFLOAT16, BFLOAT16]
    return is_map and is_contiguous and is_bfloat16 and vector_cost(kernel.body) >= _LEAST_TABLE_COST


def vector_cost(region: Region) -> int:
    """Of a vector on the usual path, which a branch is not on."""
    total = 0
    for each in region.instructions:
        if not isinstance(each, block.Branch):
            total += sum(map(vector_cost, each.regions))
        if any(value.size > 1 for value in (*each.results, *each.operands)):
            match each:
                case block.Apply():
                    total += cost(each.primitive)
                case block.Stage():
                    total += _ROUNDING_COST
                case _:
                    total += 1
    return total


def whole_values(body: Region, held: Collection[Value]) -> set[Value]:
    """The narrow integers that go a whole block to a vector: those that are loaded, and their arithmetic."""
    found, is_worthwhile = set[Value](), False
    for each in body.walk():
        match each:
            case block.Load(_, window, None) if window.strides[-1:] == (1,):
                pass
            case block.Apply() | block.Cast() if all(x in found or x.size == 1 for x in each.operands):
                pass
            case block.Store(_, window, source) if window.strides[-1:] != (1,) and source in found:
                return set()
            case _:
                continue
        value, is_arithmetic = each.result, isinstance(each, block.Apply)
        is_narrow = value.dtype.kind in "iu" and value.dtype.itemsize <= 2 and value.shape[-1:] > (1,)
        if is_narrow and value not in held and getattr(each, "primitive", None) not in _ON_HALVES:
            found.add(value)
            is_worthwhile |= is_arithmetic
    return found if is_worthwhile else set()
