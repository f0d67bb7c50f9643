"""Finds the loops whose rounds pass no values to each other, so that they can be an axis."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anytile._dtypes import Array
from anytile._passes.ranges import fits
from anytile.triton._reductions import UFUNCS
from anytile.triton._ttir import ENDS, Block, Operation
from anytile.triton._typed import Typed
from anytile.triton._values import Known, Pointer

_IN_ORDER = frozenset({"scf.while", "tt.atomic_cas", "tt.call", "tt.print"})


class Rounds(NamedTuple):
    """Each value that the loop carries is in `steps` or in `combiners`, by its place."""

    body: Block
    """It yields a term for each of `combiners`."""
    steps: Mapping[int, int]
    """The value that each round adds."""
    combiners: Mapping[int, np.ufunc]
    outer: set[int]
    """The values from outside that it uses."""


def independent_rounds(loop: Operation, steering: Container[int]) -> Rounds | None:
    body, inside = loop.bodies[0], [*loop.walk()]
    if any(each.name in _IN_ORDER for each in inside):
        return None
    uses = Counter(operand for each in inside for operand in each.operands)
    outer = set(uses).difference(*(each.results for each in inside))
    outer.difference_update(*(block.arguments for each in (loop, *inside) for block in each.bodies))
    makers = {result: each for each in body.operations for result in each.results}
    yielded = next((each.operands for each in body.operations if each.name in ENDS), [])

    steps, combiners, terms, dropped = {}, {}, [], set()
    for place, (old, new) in enumerate(zip(body.arguments[1:], yielded, strict=True)):
        maker = makers.get(new)
        if not maker or len(maker.operands) != 2 or maker.operands.count(old) != 1:
            return None
        other = maker.operands[maker.operands[0] == old]
        if maker.name in ("arith.addi", "tt.addptr") and other in outer:
            steps[place] = other
        elif uses[old] == uses[new] == 1 and _can_reorder(maker, steering):
            combiners[place] = UFUNCS[maker.name]
            terms.append(other)
            dropped.add(id(maker))
        else:
            return None
    kept = [each for each in body.operations if id(each) not in dropped and each.name not in ENDS]
    return Rounds(
        replace(body, operations=[*kept, Operation("scf.yield", "", terms)]), steps, combiners, outer
    )


def _can_reorder(step: Operation, steering: Container[int]) -> bool:
    """A narrow float is rounded at each step, and an integer that steers must stay on the host."""
    is_integer = step.element.startswith("i") and step.element != "i1"
    return step.name in UFUNCS and (step.results[0] not in steering if is_integer else step.element == "f32")


def can_advance(start: Typed, step: Typed, count: int) -> bool:
    """Whether the host knows what the steps add, and no integer wraps round on the way."""
    if not isinstance(step.value, Known) or isinstance(start.value, Pointer):
        return isinstance(step.value, Known)
    if not isinstance(start.value, Known):
        return False
    low, high = (first + count * each for first, each in zip(start.value.ends, step.value.ends, strict=True))
    return fits((low, high), start.dtype)


def advanced(start: Typed, step: Typed, times: Sequence[Array]) -> Typed:
    """By the sum of `times` steps."""
    shape = start.value.shape
    factors = [x[(..., *[None] * len(shape))] if x.ndim else x for x in times]
    added = Known(shape, tuple(np.asarray(a * b) for a in step.value.terms for b in factors))
    if isinstance(start.value, Pointer):
        return Typed(replace(start.value, known=start.value.known + added), start.dtype)
    return Typed(start.value + added, start.dtype)
