"""The path of a call, for every kind of kernel: check, specialise, stage, launch, write back."""

from __future__ import annotations

import abc
import dataclasses
import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from anytile._backend import staging, traffic
from anytile._backend.arrays import host_array, mark_changed, untraced_by_torch, writable_array
from anytile._backend.buffer import BufferView, HostBuffer
from anytile._backend.plan import MAX_SPECIALISATIONS, Executable, Plan, Specialisation, Strides
from anytile._backend.staging import ARRAYS, Held, Neighbours, overlap
from anytile._dtypes import BFLOAT16
from anytile._protocols import Postprocess
from anytile._report import Report
from anytile._trace.tracing import ArraySpec

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice

Operand: TypeAlias = Held | float

_SCALARS = (int, float, np.integer, np.floating, np.bool_, BFLOAT16.type)


class BaseKernel(abc.ABC):
    """Implements `anytile.Kernel`, given `plan`."""

    fixed_inputs: tuple[ArraySpec, ...] | None = None
    """The inputs of a program whose sizes are part of it: `anytile export` then needs no `--shape`."""

    def __init__(self, device: BaseDevice, name: str) -> None:
        self.device = device
        self.name = name
        self._description: tuple[object, Mapping[str, Any]] = (None, {})
        self._postprocess: Postprocess | None = None
        self._specialisations: dict[tuple[Any, ...], Specialisation] = {}

    @abc.abstractmethod
    def plan(self, inputs: tuple[ArraySpec | None, ...]) -> Plan:
        """Check one kind of inputs, where None is a scalar, and say how to run on them. Cached."""

    def describe(self, what: object, options: Mapping[str, Any]) -> None:
        """Take the arguments of `Device.kernel`, which hold `postprocess` and are what gets pickled."""
        self._description = what, options
        if (postprocess := options.get("postprocess")) is not None:
            if not callable(postprocess):
                raise TypeError(
                    f"kernel: postprocess must be a function of (name, text), not {postprocess!r}"
                )
            # A new length often gives the same text, which the hook need not see again.
            self._postprocess = functools.lru_cache(MAX_SPECIALISATIONS)(postprocess)

    def set_result_types(self, dtypes: Any) -> None:
        raise TypeError(f"kernel: {self.name} has the types that it declares; leave dtype= out")

    def by_keyword(
        self, inputs: Sequence[object], named: Mapping[str, object]
    ) -> tuple[BaseKernel, list[object]]:
        """The kernel that takes all these inputs by position, and the inputs in its order."""
        raise TypeError(f"{self.name} takes its inputs by position, and has none named {next(iter(named))}")

    def scalar(self, value: Any) -> Any:
        """A scalar input as the executable gets it. An integer stays exact."""
        return int(value) if isinstance(value, int | np.integer | np.bool_) else float(value)

    def scalar_spec(self, value: Any) -> Any:
        """What `plan` is told of a scalar."""
        return None

    def __call__(self, /, *inputs: object, out: Any = None, **named: object) -> Any:
        kernel, values = self.by_keyword(inputs, named) if named else (self, inputs)
        return kernel._run(values, out, profile=False)[0]

    @untraced_by_torch
    def sources(self, /, *inputs: object, **named: object) -> dict[str, str]:
        kernel, values = self.by_keyword(inputs, named) if named else (self, inputs)
        operands = kernel.operands(values)
        general = kernel.specialise(operands)
        # A stand-in that takes no memory stands for a row-major array.
        arrays = [
            x if isinstance(x, HostBuffer) or (isinstance(x, np.ndarray) and any(x.strides)) else None
            for x in operands
        ]
        lying = [None if x is None else staging.as_it_lies(self.device, general.plan, x) for x in arrays]
        return dict(general.for_strides(_strides(lying)).sources)

    def profile(self, /, *inputs: object, **named: object) -> Report:
        kernel, values = self.by_keyword(inputs, named) if named else (self, inputs)
        return kernel.run_profiled(values)[1]

    def run_profiled(self, inputs: Sequence[object], out: Any = None) -> tuple[Any, Report]:
        """One call that gives both its results and its report."""
        with traffic.counting() as copies:
            results, report, seconds = self._run(inputs, out, profile=True)
        title = f"{self.name} on {self.device.name}"
        return results, dataclasses.replace(
            report or Report(), seconds=seconds, title=title, tiles=self.device.tiles, host_bytes=sum(copies)
        )

    def operands(self, inputs: Sequence[object]) -> list[Operand]:
        self.device.check_open(self.name)
        return [self._operand(value, position) for position, value in enumerate(inputs, 1)]

    def specs(self, operands: Sequence[Operand]) -> tuple[Any, ...]:
        return tuple(
            ArraySpec(x.shape, x.dtype) if isinstance(x, ARRAYS) else self.scalar_spec(x) for x in operands
        )

    def specialise(self, operands: Sequence[Operand]) -> Specialisation:
        if (known := self._specialisations.get(key := self.specs(operands))) is None:
            if len(self._specialisations) >= MAX_SPECIALISATIONS:
                self._specialisations.clear()
            known = self._specialisations[key] = Specialisation(self.plan(key), self._postprocess)
        return known

    def __reduce__(self) -> tuple[Any, ...]:
        what, options = self._description
        return functools.partial(self.device.kernel, **options), (what,)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} on {self.device.name}>"

    @untraced_by_torch
    def _run(self, inputs: Sequence[object], out: Any, profile: bool) -> tuple[Any, Report | None, float]:
        operands = self.operands(inputs)
        specialisation = self.specialise(operands)
        plan = specialisation.plan
        returned = len(plan.results) - len(plan.updated)
        given = self._given(out, returned)
        targets = self._targets(given, plan.results[:returned])
        if plan.updated:
            neighbours = Neighbours(operands)
            targets += [self._updated(n, inputs[n], neighbours, targets[:returned]) for n in plan.updated]
        device = self.device
        outputs = [
            staging.output_for(device, plan, *each) for each in zip(targets, plan.results, strict=True)
        ]

        report: Report | None = Report(launches=0)
        seconds = 0.0
        if not outputs or any(math.prod(spec.shape) for spec in plan.results):
            written = outputs if out is not None or plan.updated else []
            staged, executable = self._stage(specialisation, operands, outputs, written)
            mark_changed(*given or (), *(inputs[n] for n in plan.updated))
            start = time.perf_counter()
            try:
                report = executable(staged, outputs, profile)
            finally:
                for storage in filter(None, (output.storage for output in outputs)):
                    storage.written(by_launch=True)
            seconds = time.perf_counter() - start

        for target, output in zip(targets, outputs, strict=True):
            staging.write_back(output, target)
        if out is None and (returned or not plan.updated):
            out = outputs[0] if returned == 1 and not plan.always_tuple else tuple(outputs[:returned])
        return out, report, seconds

    def _stage(
        self,
        general: Specialisation,
        operands: Sequence[Operand],
        outputs: Sequence[HostBuffer],
        written: Sequence[HostBuffer],
    ) -> tuple[list[Any], Executable]:
        """Which inputs may share an output's memory depends on the plan, and the plan on their strides."""
        plan = general.plan
        in_place, patched = plan.in_place, plan.patched
        own = dict(zip(plan.updated, outputs[len(outputs) - len(plan.updated) :], strict=True))

        neighbours = Neighbours(written)

        def stage(n: int, x: Operand) -> Any:
            if not isinstance(x, ARRAYS):
                return x
            others = [each for _, each in neighbours.of(x) if n not in patched or each is not own[n]]
            return staging.input_for(self.device, plan, x, others, n in in_place)

        while True:
            staged = [stage(*each) for each in enumerate(operands)]
            special = general.for_strides(_strides([*staged, *outputs]))
            if not written or (in_place <= special.plan.in_place and patched <= special.plan.patched):
                break
            in_place, patched = in_place & special.plan.in_place, patched & special.plan.patched
        for n in special.plan.patched:
            if not staging.same_elements(own[n], staged[n]):
                own[n].store(staged[n].elements())
        return staged, special.executable

    def _operand(self, value: object, position: int) -> Operand:
        if isinstance(value, HostBuffer):
            return self._own(value, f"input {position}")
        if isinstance(value, _SCALARS):
            return self.scalar(value)  # type: ignore[no-any-return]
        return host_array(value, f"{self.name}: input {position}")

    def _own(self, buffer: HostBuffer, role: str) -> HostBuffer:
        if buffer.device is not self.device:
            same_spec = buffer.device.name == self.device.name
            origin = "opened separately" if same_spec else f"and this kernel runs on {self.device.name}"
            raise ValueError(
                f"{self.name}: {role} is a buffer of another device, {buffer.device.name}, {origin}; "
                "copy it over with kernel.device.buffer(x)"
            )
        return buffer

    def _given(self, out: Any, results: int) -> Sequence[object] | None:
        given = out if out is None or isinstance(out, tuple | list) else (out,)
        if given is not None and len(given) != results:
            raise ValueError(f"{self.name}: out= needs one array a result, {results}, not {len(given)}")
        return given

    def _targets(self, given: Sequence[object] | None, results: Sequence[ArraySpec]) -> list[Held | None]:
        if given is None:
            return [None] * len(results)
        targets: list[Held] = []
        for value, (shape, dtype) in zip(given, results, strict=True):
            target = self._writable(value, "out=")
            if staging.native_order(target.dtype) != dtype:
                raise TypeError(f"{self.name}: out= must be {dtype}, as the result is, not {target.dtype}")
            if target.shape != shape:
                raise ValueError(
                    f"{self.name}: out= must have the result's shape, {shape}, not {target.shape}"
                )
            if any(overlap(target, other) for other in targets):
                raise ValueError(f"{self.name}: two arrays of out= share memory; give each result its own")
            targets.append(target)
        return list(targets)

    def _writable(self, value: object, role: str) -> Held:
        if isinstance(value, HostBuffer):
            return self._own(value, role)
        return writable_array(value, f"{self.name}: {role}")

    def _updated(
        self,
        position: int,
        value: object,
        operands: Neighbours,
        targets: Sequence[Held | None],
    ) -> Held | None:
        """Where the new value of an input goes: nowhere, if `out=` replaces it in turn."""
        role = f"input {position + 1}, which the function changes in place,"
        target = self._writable(value, role)
        if any(overlap(target, other) for n, other in operands.of(target) if n != position):
            clash = "another input"
        elif any(other is not None and staging.same_elements(target, other) for other in targets):
            return None
        elif any(overlap(target, other) for other in targets):
            clash = "a part of out="
        else:
            return target
        raise ValueError(f"{self.name}: {role} shares memory with {clash}; pass a copy of one of them")


def _strides(values: Sequence[object]) -> Strides:
    return tuple(
        value.strides if isinstance(value, BufferView) and not value.is_contiguous else None
        for value in values
    )
