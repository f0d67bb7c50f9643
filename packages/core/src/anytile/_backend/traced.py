"""The kernels that every device has: `"exp"`, `"vecadd"` and traced functions."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from anytile import _text
from anytile._backend.arrays import element_type
from anytile._backend.buffer import HostBuffer
from anytile._backend.kernel import ArraySpec, BaseKernel, Executable, Operand, Plan
from anytile._caller import user_line
from anytile._dtypes import BFLOAT16, ELEMENT_TYPES, FLOAT32, DType, round_once
from anytile._graph.binding import Binding, Feed, bind
from anytile._graph.ir import Span
from anytile._graph.tracing import Recording, record_function
from anytile._report import Report

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice

NATIVE_KERNELS: dict[str, np.ufunc] = {"exp": np.exp, "vecadd": np.add}


def native_function(operation: str, name: str) -> np.ufunc:
    if name not in NATIVE_KERNELS:
        raise ValueError(
            f"{operation}: there is no native kernel {name!r}; choose 'exp' or 'vecadd', or pass a function"
        )
    return NATIVE_KERNELS[name]


class TracedKernel(BaseKernel):
    def __init__(self, device: BaseDevice, what: object, options: Any) -> None:
        function = native_function("kernel", what) if isinstance(what, str) else what
        if not isinstance(function, Recording) and not callable(function):
            raise TypeError(
                f"kernel: {device.name} takes 'exp', 'vecadd' or a function, not {type(what).__name__}"
            )
        self._recording = function if isinstance(function, Recording) else record_function(function)
        self._native = what if isinstance(what, str) else None
        super().__init__(device, self._native or self._recording.name)
        self.options = options
        self.arity = self._recording.arity

    def describe(self, what: object, options: Mapping[str, Any]) -> None:
        super().describe(self._native or self._recording, options)

    def scalar(self, value: Any) -> float:
        try:
            return float(value)
        except OverflowError:
            raise ValueError(
                f"{self.name}: a scalar is a float32, and this one is too large for any float; pass math.inf"
            ) from None

    def bind(self, inputs: tuple[ArraySpec | None, ...]) -> Binding:
        """The graph for such inputs, its extent, and where each of its inputs comes from."""
        if len(inputs) not in self.arity:
            least, most = self.arity[0], self.arity[-1]
            wanted = _text.count(most, "input") if least == most else f"{least} to {most} inputs"
            raise TypeError(f"{self.name} takes {wanted}, not {len(inputs)}{user_line()}")
        shapes = [spec.shape if spec else None for spec in inputs]
        if self._native and len(set(shapes)) > 1:
            raise ValueError(
                f"{self.name}: inputs must have one shape, not {' and '.join(str(s or ()) for s in shapes)}; "
                "use dev.kernel(np.add) to broadcast"
            )
        dtype = self._element_type(inputs)
        binding = bind(self._recording.trace(len(inputs), dtype), self.name, dtype, shapes)
        if self._native and dtype == BFLOAT16:
            graph = dataclasses.replace(binding.graph, native=self._native)
            return dataclasses.replace(binding, graph=graph)
        return binding

    def plan(self, inputs: tuple[ArraySpec | None, ...]) -> Plan:
        binding = self.bind(inputs)
        graph, extent = binding.graph, binding.extent
        elementwise = [index for index, span in enumerate(graph.inputs) if span is Span.FULL]
        device, options = self.device, self.options

        def load(sources: Mapping[str, str]) -> Executable:
            executable = device.load(sources, graph, extent, options)
            return executable if binding.is_direct else functools.partial(_run_and_cut, executable, binding)

        return Plan(
            results=tuple(ArraySpec(shape, graph.dtype) for shape in binding.returned_shapes),
            generate=functools.partial(device.generate, graph, extent, options),
            load=load,
            prepare=functools.partial(_feed_all, binding),
            in_place=frozenset(() if graph.multiplies_matrices else elementwise),
            always_tuple=binding.returns_tuple,
            updated=binding.updated,
        )

    def _element_type(self, inputs: Sequence[ArraySpec | None]) -> DType:
        types = {
            element_type(spec.dtype, ELEMENT_TYPES, f"{self.name}: input {position}")
            for position, spec in enumerate(inputs, 1)
            if spec
        }
        if not types:
            raise TypeError(
                f"{self.name}: no input is an array, so there is no element type; "
                f"pass one as np.asarray(x, np.float32){user_line()}"
            )
        if len(types) > 1:
            listed = ", ".join(str(spec.dtype) for spec in inputs if spec)
            raise TypeError(
                f"{self.name}: arrays must have one element type, not {listed}; "
                f"cast with x.astype(np.float32) or x.astype(ml_dtypes.bfloat16){user_line()}"
            )
        return types.pop()


def _run_and_cut(
    executable: Executable,
    binding: Binding,
    inputs: Sequence[Any],
    outputs: Sequence[HostBuffer],
    profile: bool,
) -> Report | None:
    """A device stores every result over the whole broadcast, so a smaller one is cut out of that."""
    wanted = [output for output in outputs if output.size]
    stored = [
        output if cut is None else output.device.allocate(shape, output.dtype)
        for output, shape, cut in zip(wanted, binding.result_shapes, binding.cuts, strict=True)
    ]
    report = executable(inputs, stored, profile)
    for output, whole, cut in zip(wanted, stored, binding.cuts, strict=True):
        if cut is not None:
            output.store(whole.view()[cut].reshape(output.shape))
    return report


def _feed_all(binding: Binding, operands: Sequence[Operand]) -> list[Operand]:
    return [_feed(feed, operands, binding.graph.dtype) for feed in binding.feeds]


def _feed(feed: Feed, operands: Sequence[Operand], dtype: DType) -> Operand:
    value: Operand = feed.value if feed.argument is None else operands[feed.argument]
    if feed.span is Span.SCALAR:
        return float(round_once(value if isinstance(value, float) else np.asarray(value).item(), FLOAT32))
    if feed.expand_to is None:
        return value
    return np.broadcast_to(np.asarray(value, dtype), feed.expand_to)
