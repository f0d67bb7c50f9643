"""Calls on the CPU. The first of a kind takes core's general path, and later ones a shortcut in C++."""

import dataclasses
import math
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
from anytile._passes.group import Place, Role
from anytile._trace.tracing import ArraySpec, InputSpec
from anytile.cpu import _native

_MOST_TEMPORARY_BYTES = 32 << 20  # malloc maps a larger one afresh, in smaller pages than NumPy's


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
        if (
            not named
            and (result := self.shortcut.call(tuple(self.operands(inputs)), out)) is not NotImplemented
        ):
            return result
        return super().__call__(*inputs, out=out, **named)

    def plan_of(self, function: Function, inputs: Sequence[InputSpec], strides: Strides) -> Plan:
        plan = super().plan_of(function, inputs, strides)
        if not self._specialisations:  # the general path has dropped what it knew, to bound its size
            self.shortcut.clear()
        is_plain = all(isinstance(x, type) or (isinstance(x, ArraySpec) and x.dtype.isnative) for x in inputs)
        if strides or not is_plain or not (plan.patched | plan.in_place).issuperset(plan.updated):
            return plan
        shortcut, cores = self.shortcut, self.options

        def load(sources: Mapping[str, str]) -> Executable:
            executable = plan.load(sources)
            assert isinstance(executable, Loaded)
            if not cores:
                _add_route(shortcut, executable, inputs, plan)
            return executable

        return dataclasses.replace(plan, load=load)


def _add_route(shortcut: _native.Shortcut, loaded: Loaded, inputs: Sequence[InputSpec], plan: Plan) -> None:
    function = loaded.schedule.function
    call = Call(loaded.schedule.device, function, [0] * len(inputs), [])
    used = sorted({access.place for step in loaded.steps for access in step.runner.binding.arrays})
    read, constants, temporaries = (
        [place for place in used if place.role is role]
        for role in (Role.ARGUMENT, Role.CONSTANT, Role.TEMPORARY)
    )
    operands = [Place(Role.ARGUMENT, n) for n in range(len(inputs))]
    operands += (Place(Role.RESULT, n) for n in range(len(plan.results)))
    numbers = {place: number for number, place in enumerate([*operands, *constants, *temporaries])}
    held = [function.nodes[place.number] for place in temporaries]
    temporary_bytes = [math.prod(node.shape) * node.dtype.itemsize for node in held]
    if max(temporary_bytes, default=0) > _MOST_TEMPORARY_BYTES:
        return

    steps = []
    for runner, _, checks, frees in loaded.steps:
        assert isinstance(runner.launcher, CpuLauncher)
        binding = runner.binding
        if (scalar_arguments := _scalar_arguments(function, binding.host_nodes)) is None:
            return
        step = _native.Step(
            program=runner.launcher.program,
            feeds=[(numbers[each.place], each.offset * each.dtype.itemsize) for each in binding.arrays],
            slides=[
                (feed, argument, step * each.dtype.itemsize, most)
                for feed, each in enumerate(binding.arrays)
                for argument, step, most in each.slides
            ],
            scalars=[*map(call.scalar, binding.host_nodes), *binding.geometry.indices.values()],
            scalar_arguments=scalar_arguments,
            grid=binding.geometry.grid,
            elements=binding.geometry.elements,
            checks=[
                (numbers[Place(Role.TEMPORARY, each.position)], each.error, each.message) for each in checks
            ],
            frees=[numbers[place] for place in frees],
        )
        steps.append(step)
    shortcut.add(
        inputs=[*map(_key, inputs)],
        results=[*map(_key, plan.results[: len(plan.results) - len(plan.updated)])],
        always_tuple=plan.always_tuple and len(plan.results) > len(plan.updated),
        updated=plan.updated,
        read=[(place.number, place.number in plan.in_place) for place in read],
        constants=[*map(call.buffer, constants)],
        temporary_bytes=temporary_bytes,
        steps=steps,
    )


def _scalar_arguments(function: Function, host_nodes: Sequence[int]) -> list[tuple[int, int]] | None:
    """The launch's scalars that are inputs, and which. None if it needs arithmetic, which is Python's."""
    found = []
    for number, position in enumerate(host_nodes):
        needed = [function.nodes[each] for each in dependencies(function.nodes, [position])]
        if any(node.op is Operation.SCALAR for node in needed):
            is_plain = [node.op for node in needed] in (
                [Operation.SCALAR],
                [Operation.SCALAR, Operation.CAST],
            )
            if not is_plain or needed[-1].dtype != FLOAT32:
                return None
            found.append((number, needed[0].detail))
    return found


def _key(spec: Any) -> tuple[Sequence[int], int]:
    return (spec.shape, ARRAY_TYPES.index(spec.dtype)) if isinstance(spec, ArraySpec) else ((), id(spec))
