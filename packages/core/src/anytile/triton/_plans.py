"""A launch as whole-array functions, which the device compiles as it would a user's NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._backend.device import BaseDevice
from anytile._backend.traced import TracedKernel
from anytile._dtypes import Array, computed_type, is_float
from anytile._errors import CompileError, ResourceError
from anytile._trace.recording import MAX_ARGUMENTS
from anytile._trace.tracer import Tracer
from anytile._trace.translation import Translation
from anytile.triton._arithmetic import TYPES, rounded
from anytile.triton._box import Box
from anytile.triton._idioms import simplify
from anytile.triton._limits import Unrolled
from anytile.triton._lowering import Lowering, Printed
from anytile.triton._memory import Arrays
from anytile.triton._programs import Programs, Regroup
from anytile.triton._slices import Slices
from anytile.triton._tensors import Tensor
from anytile.triton._ttir import Module
from anytile.triton._typed import Typed, computed, known
from anytile.triton._values import Known, Pieces, Pointer

_NODES_OF_A_PART = 6000  # at which the boxes that are left go to another function
_MOST_BOXES = 4096


class Source:
    """A kernel as Triton has specialised it."""

    def __init__(self, name: str, module: Module) -> None:
        simplify(module)
        self.name, self.module, self.slices = name, module, Slices(module)
        described = [each.replace("!tt.ptr<", "*").split(": ") for each in module.parameters]
        self.names = [name for name, _ in described]
        self.types = [kind.lstrip("*") for _, kind in described]
        self.pointers = [n for n, (_, kind) in enumerate(described) if kind.startswith("*")]
        numbers, steering = module.entry.bodies[0].arguments, self.slices.steering
        scalars = [
            n for n in range(len(described)) if n not in self.pointers and numbers[n] in self.slices.used
        ]
        self.fixed = [n for n in scalars if numbers[n] in steering]
        """The scalars that a plan holds for."""
        self.passed = [n for n in scalars if numbers[n] not in steering]
        self.used_pointers = [n for n in self.pointers if numbers[n] in self.slices.used]
        self.pointer_names = tuple(self.names[n] for n in self.used_pointers)


class Plan:
    """For one grid, one layout of the tensors, and the values of all that the host has evaluated."""

    def __init__(
        self,
        device: BaseDevice,
        source: Source,
        grid: Sequence[int],
        tensors: Sequence[Tensor],
        fixed: Sequence[Any],
        inputs: Sequence[Any],
    ) -> None:
        """`inputs` are the flat arrays, and then the scalars that are passed."""
        self.source, self.grid = source, grid
        self.tensors = dict(zip(source.used_pointers, tensors, strict=True))
        self.fixed = dict(zip(source.fixed, fixed, strict=True))
        self.pending = [Programs.of(grid)]
        self.boxes, self.written = 0, frozenset[int]()
        self.parts: list[tuple[TracedKernel, _Part]] = []
        self._reads: dict[tuple[int, bytes], tuple[Array, Array]] = {}
        self._inputs = inputs
        try:
            while self.pending:
                part = _Part(None, {}, label=source.name, plan=self, stale=self.written)  # type: ignore[arg-type]
                kernel = device.kernel(part)
                assert isinstance(kernel, TracedKernel)
                # Built now, so that no part has written anything if a later one does not fit.
                _ = kernel.specialise(kernel.operands(inputs)).executable
                self.parts.append((kernel, part))
        except (CompileError, ResourceError) as error:
            error.args = (part.unrolled.explained(error, source.module.entry.line),)
            raise
        finally:
            self._inputs = ()

    def read(self, array: int, indices: Array) -> Array:
        if (key := (array, indices.tobytes())) not in self._reads:
            self._reads[key] = indices, _elements(self._inputs[array])[indices]
        return self._reads[key][1]

    def holds_for(self, inputs: Sequence[Any]) -> bool:
        return not self._reads or all(
            np.array_equal(_elements(inputs[array])[indices], values)
            for (array, _), (indices, values) in self._reads.items()
        )


def _elements(array: Any) -> Array:
    return array.elements() if isinstance(array, HostBuffer) else array


@dataclass(frozen=True, eq=False, kw_only=True)
class _Part(Translation):
    """Some of a plan's boxes. It takes them from those that are pending when it is first traced."""

    plan: Plan
    stale: frozenset[int]
    boxes: list[Programs] = field(default_factory=list)
    prints: list[Printed] = field(default_factory=list)
    unrolled: Unrolled = field(default_factory=Unrolled)
    most_arrays = MAX_ARGUMENTS

    def call(self, arguments: Sequence[Any], stand_in: Callable[[Any], Any] | None) -> Any:
        plan, trace, is_first = self.plan, arguments[0]._trace, not self.boxes
        arrays, before = (
            Arrays(arguments, plan.tensors, plan.read, self.stale),
            [x._position for x in arguments],
        )
        pending, prints = plan.pending if is_first else self.boxes[::-1], []
        self.unrolled.clear()
        while pending and not (is_first and self.boxes and len(trace.nodes) > _NODES_OF_A_PART):
            programs, undo = pending.pop(), arrays.checkpoint()
            try:
                prints += self._lower(Box(trace, programs), arrays)
            except Regroup as request:
                undo()
                pending += reversed(request.parts)
                if len(pending) + plan.boxes > _MOST_BOXES:
                    trace.refuse(
                        f"a launch with more than {_MOST_BOXES:,} programs that differ in their paths, "
                        "masks or spacing; launch fewer at a time"
                    )
            else:
                self.boxes.extend([programs] * is_first)
                plan.boxes += is_first
            finally:
                self.unrolled.total = len(trace.nodes)
        self.prints[:] = (printed for printed, _ in prints)
        written = {n for n, x in enumerate(arguments) if x._position != before[n]}
        plan.written |= written
        return [x for _, values in prints for x in values] or [0.0] * (not written)

    def _lower(self, box: Box, arrays: Arrays) -> list[tuple[Printed, list[Any]]]:
        plan, source, trace, arguments = self.plan, self.plan.source, box.trace, arrays.traced
        passed = dict(zip(source.passed, arguments[len(arguments) - len(source.passed) :], strict=True))

        def parameter(number: int) -> Any:
            if number not in (*plan.tensors, *plan.fixed, *passed):
                return None
            if (dtype := TYPES.get(source.types[number])) is None:
                trace.refuse(
                    f"{source.names[number]} of type {source.types[number]}; use float32 or bfloat16"
                )
            if tensor := plan.tensors.get(number):
                return Typed(Pointer(number, Known((), (np.array(tensor.start),))), dtype)
            if number in plan.fixed:
                return known(plan.fixed[number], (), dtype)
            x = Tracer(trace, passed[number]._position, computed_type(dtype))
            return computed(Pieces.of((), rounded(x, dtype) if is_float(dtype) else x), dtype)

        lowering = Lowering(source.module, source.slices, plan.grid, box, arrays, self.unrolled)
        trace.replayed_line = source.module.entry.line
        with np.errstate(all="ignore"):
            lowering.call(source.module.entry, [*map(parameter, range(len(source.types)))])
        return lowering.prints
