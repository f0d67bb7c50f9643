"""Finds the arguments of each launch among those of a call."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._backend.launches import Arguments, Launcher, Pointer
from anytile._backend.traffic import count_host_bytes
from anytile._dtypes import FLOAT32, INT64, LARGEST_EXACT, DType, Shape, is_float, round_once
from anytile._ir.function import Function, Node, Operation, dependencies
from anytile._ir.primitives import Primitive
from anytile._passes.binding import Binding
from anytile._passes.group import Access, Place, Role
from anytile._report import Report

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice


class Call:
    """The arrays and scalars of one call. A temporary is allocated when it is first asked for."""

    def __init__(
        self, device: BaseDevice, function: Function, inputs: Sequence[Any], outputs: Sequence[HostBuffer]
    ) -> None:
        self.device = device
        self.temporaries: dict[Place, HostBuffer] = {}
        self.function, self._inputs, self._outputs = function, inputs, outputs
        self._scalars: dict[int, Any] = {}

    def buffer(self, place: Place) -> HostBuffer:
        if place.role is Role.CONSTANT:
            return self.device.constant(self.function.nodes[place.number].detail)
        if place.role is not Role.TEMPORARY:
            return (self._outputs if place.role is Role.RESULT else self._inputs)[place.number]
        if place not in self.temporaries:
            node = self.function.nodes[place.number]
            self.temporaries[place] = self.device.allocate(node.shape, node.dtype)
        return self.temporaries[place]

    def pointer(self, access: Access) -> Pointer:
        buffer, offset = self.buffer(access.place), access.offset
        for argument, step, most in access.slides:
            if not 0 <= (start := self._inputs[argument]) <= most:
                raise IndexError(
                    f"{self.function.name}: an assignment that starts at index {start} runs past the end of "
                    "its axis; if that is a cache, make it longer"
                )
            offset += start * step
        return Pointer(buffer, (buffer.offset + offset) * access.dtype.itemsize)

    def scalar(self, position: int) -> int | float:
        """Evaluates one of the function's nodes. Python's integers are exact, and NumPy's wrap round."""
        if position not in (values := self._scalars):
            for each in dependencies(self.function.nodes, [position], stop=values):
                if each not in values:
                    values[each] = self._evaluate(self.function.nodes[each], values)
        value = values[position]
        return value if isinstance(value, float) else int(value)

    def _evaluate(self, node: Node, values: Mapping[int, Any]) -> Any:
        if node.op is Operation.SCALAR:
            value = self._inputs[node.detail]
        elif node.op in (Operation.CONSTANT, Operation.SIZE):
            value = node.constant.item()
        elif isinstance(node.op, Primitive):
            operands = [(values[each], self.function.nodes[each].dtype) for each in node.operands]
            is_exact = not any(isinstance(number, np.int64) for number, _ in operands)
            with np.errstate(all="ignore"):
                value = getattr(np, node.op)(
                    *(np.array(x, object if is_exact and dtype == INT64 else dtype) for x, dtype in operands)
                )
        else:
            value = values[node.operands[0]]
        try:
            if is_float(node.dtype):
                return float(round_once(float(value), FLOAT32))
            if node.dtype == INT64:
                return value if isinstance(value, np.int64) else int(value)
            return int(np.array(int(value), node.dtype))
        except OverflowError:
            problem = "any float; pass math.inf"
            if not is_float(node.dtype):
                problem = f"{node.dtype}; cast the integer array that it meets to a wider type"
            raise ValueError(
                f"{self.function.name}: a scalar is too large for {problem}{node.line}"
            ) from None


@dataclass(frozen=True)
class Runner:
    """A launch that has been loaded. The host packs and unpacks the arrays that the device cannot use."""

    binding: Binding
    launcher: Launcher

    def __call__(self, call: Call, profile: bool) -> Report | None:
        binding, writes = self.binding, self.binding.group.writes
        typed = zip(binding.host_nodes, binding.signature.scalars, strict=False)
        scalars = [self._scalar(call, position, each.dtype) for position, each in typed]
        arrays = [self._input(call, access) for access in binding.arrays[: -len(writes)]]
        results = [self._packed(call, each) if each.stands_for else call.pointer(each) for each in writes]
        indices = binding.geometry.indices.values()
        start = time.perf_counter()
        report = self.launcher(
            Arguments([*arrays, *results], [*scalars, *indices], binding.geometry, profile)
        )
        if profile:
            report = replace(report or Report(), seconds=time.perf_counter() - start)
        for access, packed in zip(writes, results, strict=True):
            if original := access.stands_for:
                _copy(binding.group.shape_of(access), packed, access, call.pointer(original), original)
            elif storage := packed.buffer.storage:
                storage.written(by_launch=True)  # a later launch may read it, and so pack it again
        return report

    def _scalar(self, call: Call, position: int, dtype: DType) -> int | float:
        number, name = call.scalar(position), call.function.name
        if not isinstance(number, int):
            return number
        if is_float(dtype) and abs(number) > LARGEST_EXACT:
            raise ValueError(
                f"{name}: {call.device.name} holds integers as float32, which is exact up to "
                f"{LARGEST_EXACT:,}, not for {number:,}; pass a smaller one, or a float"
            )
        if not -(2**63) <= number < 2**63:
            raise ValueError(f"{name}: an integer is too large for int64; pass a float")
        return float(number) if is_float(dtype) else number

    def _input(self, call: Call, access: Access) -> Pointer:
        if not (original := access.stands_for):
            return call.pointer(access)
        source, shape = call.pointer(original).row_major(), self.binding.group.shape_of(access)

        def pack() -> Pointer:
            _copy(shape, source, original, packed := self._packed(call, access), access)
            return packed

        layout = source.offset, shape, original.steps, access.dtype, access.steps
        return source.buffer.storage.in_layout(layout, pack) if source.buffer.storage else pack()

    def _packed(self, call: Call, access: Access) -> Pointer:
        return Pointer(call.device.allocate((self.binding.group.span(access),), access.dtype), 0)


def _copy(shape: Shape, source: Pointer, read: Access, destination: Pointer, written: Access) -> None:
    elements = destination.elements(shape, written)
    with np.errstate(all="ignore"):
        elements[...] = source.elements(shape, read)
    destination.buffer.written()
    count_host_bytes(elements.nbytes)
