"""Calls on the CPU. The first of a kind takes core's general path, and later ones a shortcut in C++."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from anytile._backend.arrays import untraced_by_torch
from anytile._backend.buffer import HostBuffer
from anytile._backend.device import BaseDevice
from anytile._backend.kernel import ArraySpec, Executable, Plan
from anytile._backend.traced import TracedKernel
from anytile._dtypes import ELEMENT_TYPES
from anytile._graph.ir import Extent, Span
from anytile.cpu import _native


class CpuExecutable:
    def __init__(self, program: _native.Program, extent: Extent) -> None:
        self.program = program
        self.sizes = (extent.rows, extent.columns, extent.batch, extent.inner)

    def __call__(
        self, inputs: Sequence[HostBuffer | float], outputs: Sequence[HostBuffer], profile: bool
    ) -> None:
        sources = [value if isinstance(value, float) else value.memory.address for value in inputs]
        self.program.run(sources, [output.memory.address for output in outputs], self.sizes)


class CpuKernel(TracedKernel):
    def __init__(self, device: BaseDevice, what: object) -> None:
        super().__init__(device, what, None)
        self.shortcut = _native.Shortcut(device)

    __call__ = _native.call_kernel

    @untraced_by_torch
    def call_in_python(self, *inputs: object, out: Any = None) -> Any:
        # JAX arrays and NumPy's scalars may take the shortcut once they are NumPy arrays and floats.
        if (result := self.shortcut.call(tuple(self.operands(inputs)), out)) is not None:
            return result
        return super().__call__(*inputs, out=out)

    def plan(self, inputs: tuple[ArraySpec | None, ...]) -> Plan:
        shortcut, plan, binding = self.shortcut, super().plan(inputs), self.bind(inputs)
        feeds = binding.feeds
        if not self._specialisations:  # the general path has dropped what it knew, to bound its size
            shortcut.clear()
        needs_python = any(spec and spec.dtype not in ELEMENT_TYPES for spec in inputs) or any(
            feed.expand_to is not None
            or (feed.span is Span.SCALAR and feed.argument is not None and inputs[feed.argument])
            for feed in feeds
        )
        if needs_python or binding.updated or not binding.is_direct:
            return plan

        def load(sources: Mapping[str, str]) -> Executable:
            executable = plan.load(sources)
            assert isinstance(executable, CpuExecutable)
            routes = [
                (feed.argument, feed.value, feed.span is Span.SCALAR, position in plan.in_place)
                for position, feed in enumerate(feeds)
            ]
            program, sizes = executable.program, executable.sizes
            shortcut.add(_specs(inputs), program, sizes, routes, _specs(plan.results), plan.always_tuple)
            return executable

        return dataclasses.replace(plan, load=load)


def _specs(arrays: Sequence[ArraySpec | None]) -> list[tuple[Sequence[int], int]]:
    return [(array.shape, array.dtype.itemsize) if array else ((), 0) for array in arrays]
