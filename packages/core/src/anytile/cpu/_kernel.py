"""Calls on the CPU. The first of a kind takes core's general path, and later ones a shortcut in C++."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from anytile._backend.arrays import untraced_by_torch
from anytile._backend.call import Call
from anytile._backend.device import BaseDevice
from anytile._backend.launches import Arguments
from anytile._backend.plan import Executable, Plan, Strides
from anytile._backend.schedule import Loaded
from anytile._backend.traced import TracedKernel
from anytile._dtypes import ARRAY_TYPES, FLOAT32
from anytile._ir.function import Function, Operation, dependencies
from anytile._passes.group import Role
from anytile._trace.tracing import ArraySpec, InputSpec
from anytile.cpu import _native


@dataclasses.dataclass(frozen=True)
class CpuLauncher:
    program: _native.Program
    cores: frozenset[int] | None
    """Those that `tiles=` chose. The workers follow the caller's affinity."""

    def __call__(self, arguments: Arguments) -> None:
        addresses = [array.address for array in arguments.arrays]
        usual = self.cores and os.sched_getaffinity(0)
        try:
            _confine(self.cores)
            self.program.run(addresses, list(arguments.scalars), arguments.grid, arguments.geometry.elements)
        finally:
            _confine(usual)


def _confine(cores: Collection[int] | None) -> None:
    if cores:
        os.sched_setaffinity(0, cores)
        _native.follow_affinity()


class CpuKernel(TracedKernel):
    def __init__(self, device: BaseDevice, what: object, cores: frozenset[int] | None) -> None:
        super().__init__(device, what, cores)
        self.shortcut = _native.Shortcut(device)

    __call__ = _native.call_kernel

    @untraced_by_torch
    def call_in_python(self, /, *inputs: object, out: Any = None, **named: object) -> Any:
        # JAX arrays may take the shortcut once they are NumPy arrays.
        if not named and (result := self.shortcut.call(tuple(self.operands(inputs)), out)) is not None:
            return result
        return super().__call__(*inputs, out=out, **named)

    def plan_of(self, function: Function, inputs: Sequence[InputSpec], strides: Strides) -> Plan:
        plan = super().plan_of(function, inputs, strides)
        if not self._specialisations:  # the general path has dropped what it knew, to bound its size
            self.shortcut.clear()
        is_plain = all(isinstance(x, type) or (isinstance(x, ArraySpec) and x.dtype.isnative) for x in inputs)
        if strides or plan.updated or not is_plain:
            return plan
        shortcut, cores = self.shortcut, self.options

        def load(sources: Mapping[str, str]) -> Executable:
            executable = plan.load(sources)
            assert isinstance(executable, Loaded)
            if len(executable.steps) == 1 and not cores:
                _add_route(shortcut, executable, inputs, plan)
            return executable

        return dataclasses.replace(plan, load=load)


def _add_route(shortcut: _native.Shortcut, loaded: Loaded, inputs: Sequence[InputSpec], plan: Plan) -> None:
    runner, function = loaded.steps[0].runner, loaded.schedule.function
    assert isinstance(runner.launcher, CpuLauncher)
    binding, nodes = runner.binding, function.nodes
    if any(access.place.role not in (Role.ARGUMENT, Role.RESULT) for access in binding.arrays):
        return
    constants = Call(loaded.schedule.device, function, [0] * len(inputs), [])
    scalar_arguments = []
    for number, position in enumerate(binding.host_nodes):
        needed = [nodes[each] for each in dependencies(nodes, [position])]
        if needed[0].op is Operation.SCALAR:
            if nodes[position].dtype != FLOAT32 or [node.op for node in needed[1:]] not in (
                [],
                [Operation.CAST],
            ):
                return  # integer arithmetic is Python's
            scalar_arguments.append((number, needed[0].detail))
    arrays = [
        (
            place.number + len(inputs) * (place.role is Role.RESULT),
            offset * dtype.itemsize,
            place.number in plan.in_place,
        )
        for place, dtype, offset, *_ in binding.arrays
    ]
    shortcut.add(
        inputs=[*map(_key, inputs)],
        results=[*map(_key, plan.results)],
        always_tuple=plan.always_tuple,
        program=runner.launcher.program,
        arrays=arrays,
        scalars=[*map(constants.scalar, binding.host_nodes), *binding.geometry.indices.values()],
        scalar_arguments=scalar_arguments,
        grid=binding.geometry.grid,
        elements=binding.geometry.elements,
    )


def _key(spec: Any) -> tuple[Sequence[int], int]:
    return (spec.shape, ARRAY_TYPES.index(spec.dtype)) if isinstance(spec, ArraySpec) else ((), id(spec))
