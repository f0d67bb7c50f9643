"""The kernels that every device has: `"exp"`, `"vecadd"` and traced functions."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from anytile import _text
from anytile._backend.arrays import element_type
from anytile._backend.kernel import BaseKernel, Operand
from anytile._backend.launches import Launch
from anytile._backend.plan import Plan, Specialisation, Strides
from anytile._backend.schedule import Schedule, folders_of, launches_of
from anytile._caller import user_line
from anytile._dtypes import ARRAY_TYPES, BFLOAT16, DType
from anytile._ir.function import Function
from anytile._ir.target import Target
from anytile._passes import memory
from anytile._passes.fusion import fuse
from anytile._passes.group import Group, Place, Role
from anytile._passes.long_sums import split_long_sums
from anytile._passes.ranges import narrow_integers
from anytile._trace.recording import Recording
from anytile._trace.tracing import ArraySpec, Fixed, InputSpec, NeedsValues, trace

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice

NATIVE_KERNELS: dict[str, np.ufunc] = {"exp": np.exp, "vecadd": np.add}
_PLAIN_TARGET = Target(
    (1, 1), (1, 1, 1), dot_types=(BFLOAT16,), attention_block=None
)  # for a device that builds from groups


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
        self._recording = function if isinstance(function, Recording) else Recording.of(function)
        self._native = what if isinstance(what, str) else None
        if self._native:
            self._recording = dataclasses.replace(self._recording, label=self._native)
        super().__init__(device, self._recording.name)
        self.options = options
        self.arity = self._recording.arity
        self._dtypes: DType | tuple[DType, ...] | None = None
        self._fixed: frozenset[int] = frozenset()
        """The integer inputs that it has needed the values of, and is so traced again for each of."""
        self._with_keywords: dict[tuple[str, ...], BaseKernel] = {}

    def describe(self, what: object, options: Mapping[str, Any]) -> None:
        super().describe(self._native or self._recording, options)

    def set_result_types(self, dtypes: Any) -> None:
        def checked(dtype: Any) -> DType:
            return element_type(np.dtype(dtype), ARRAY_TYPES, "kernel: dtype=")

        self._dtypes = tuple(map(checked, dtypes)) if isinstance(dtypes, tuple | list) else checked(dtypes)

    def by_keyword(
        self, inputs: Sequence[object], named: Mapping[str, object]
    ) -> tuple[BaseKernel, list[object]]:
        try:
            keywords, values = self._recording.bind(inputs, named)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}{user_line()}") from None
        if not keywords:
            return self, values
        if keywords not in self._with_keywords:
            sibling = self.device.kernel(self._recording.with_keywords(keywords), **self._description[1])
            assert isinstance(sibling, BaseKernel)
            self._with_keywords[keywords] = sibling
        return self._with_keywords[keywords], values

    def scalar(self, value: Any) -> Any:
        """It keeps its class, which the function may ask for and which says how it promotes."""
        if isinstance(value, np.generic | bool):
            return value
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return int(value)
        try:
            return float(value)
        except OverflowError:
            raise ValueError(f"{self.name}: a scalar is too large for any float; pass math.inf") from None

    def scalar_spec(self, value: Any) -> type:
        return type(value)

    def launch_options(self, folders: Sequence[str]) -> list[Any]:
        """For the launch in each folder. Override this if an option names something in one of them."""
        return [self.options] * len(folders)

    def specs(self, operands: Sequence[Operand]) -> tuple[Any, ...]:
        specs = super().specs(operands)
        if not self._fixed:
            return specs
        return tuple(
            Fixed(spec, value)
            if n in self._fixed and isinstance(value, int | np.integer | np.bool_)
            else spec
            for n, (spec, value) in enumerate(zip(specs, operands, strict=True))
        )

    def specialise(self, operands: Sequence[Operand]) -> Specialisation:
        while True:
            try:
                return super().specialise(operands)
            except NeedsValues as request:
                self._fixed |= request.arguments

    def schedule(self, *inputs: object) -> Schedule:
        """The launches for such inputs, were they row-major."""
        self.specialise(operands := self.operands(inputs))
        return self.schedule_of(self._trace(self.specs(operands)))

    def schedule_of(self, function: Function) -> Schedule:
        return self._schedule(function, *self._groups(function, {}))

    def plan(self, inputs: tuple[Any, ...]) -> Plan:
        return self.plan_of(self._trace(inputs), inputs, ())

    def plan_of(self, function: Function, inputs: Sequence[InputSpec], strides: Strides) -> Plan:
        places = [Place(Role.ARGUMENT, n) for n in range(len(inputs))]
        places += [Place(Role.RESULT, n) for n in range(len(function.results))]
        groups, patched = self._groups(
            function, {p: each for p, each in zip(places, strides, strict=False) if each}
        )
        schedule = functools.cache(functools.partial(self._schedule, function, groups, patched))
        results = [function.nodes[position] for position in function.results]
        sizes = {n: math.prod(spec.shape) for n, spec in enumerate(inputs) if isinstance(spec, ArraySpec)}
        in_place = memory.overwritable(groups, sizes)
        return Plan(
            results=tuple(ArraySpec(node.shape, node.dtype) for node in results),
            generate=lambda: schedule().generate(),
            load=lambda sources: schedule().load(sources),
            in_place=in_place,
            always_tuple=function.returns_tuple,
            updated=function.updated,
            patched=patched | (memory.replaced_in_step(function, groups) - in_place),
            restride=None if self._is_native(function) else functools.partial(self.plan_of, function, inputs),
        )

    def _groups(
        self, function: Function, strides: Mapping[Place, tuple[int, ...]]
    ) -> tuple[list[Group], frozenset[int]]:
        groups = memory.without_copies(function, fuse(function, strides, self.device.most_reads))
        groups, patched = memory.patching_arguments(function, groups)
        return memory.reusing_temporaries(function, groups), patched

    def _schedule(self, function: Function, groups: Sequence[Group], patched: frozenset[int]) -> Schedule:
        native = self._native if self._is_native(function) else None

        def launch(group: Group, options: Any) -> Launch:
            if group.routine:
                return self.device.launch_routine(function, group, options)
            return self.device.launch(function, group, native, options)

        launches = launches_of(groups, self.launch_options(folders_of(len(groups))), launch)
        return Schedule(self.device, function, launches, patched, [group.line for group in groups])

    def _is_native(self, function: Function) -> bool:
        ends = function.nodes[0], function.nodes[function.results[0]]
        return bool(self._native) and all(node.dtype == BFLOAT16 for node in ends)

    def _trace(self, inputs: tuple[InputSpec, ...]) -> Function:
        if len(inputs) not in self.arity:
            least, most = self.arity[0], self.arity[-1]
            wanted = _text.count(most, "input") if least == most else f"{least} to {most} inputs"
            raise TypeError(f"{self.name} takes {wanted}, not {len(inputs)}{user_line()}")
        checked = [
            spec._replace(dtype=element_type(spec.dtype, ARRAY_TYPES, f"{self.name}: input {position}"))
            if isinstance(spec, ArraySpec)
            else spec
            for position, spec in enumerate(inputs, 1)
        ]
        if not any(isinstance(spec, ArraySpec) for spec in checked):
            raise TypeError(
                f"{self.name}: no input is an array, so there is no element type; "
                f"pass one as np.asarray(x, np.float32){user_line()}"
            )
        if self._native:
            self._check_native(checked)
        target = self.device.compiler_target or dataclasses.replace(_PLAIN_TARGET, word=self.device.word)
        function = split_long_sums(trace(self._recording, checked, self._dtypes, target), target)
        return narrow_integers(function) if target.prefers_int16 else function

    def _check_native(self, inputs: Sequence[InputSpec]) -> None:
        arrays = [spec for spec in inputs if isinstance(spec, ArraySpec)]
        remedy = f"use dev.kernel(np.add){user_line()}"
        if len(arrays) < len(inputs) or len({spec.shape for spec in arrays}) > 1:
            shapes = " and ".join(str(spec.shape if isinstance(spec, ArraySpec) else ()) for spec in inputs)
            raise ValueError(f"{self.name}: inputs must have one shape, not {shapes}; to broadcast, {remedy}")
        if len({spec.dtype for spec in arrays}) > 1:
            types = ", ".join(str(spec.dtype) for spec in arrays)
            raise TypeError(
                f"{self.name}: arrays must have one element type, not {types}; to mix them, {remedy}"
            )
