"""The path of a call, for every kind of kernel: check, specialise, stage, launch, write back."""

from __future__ import annotations

import abc
import dataclasses
import functools
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from anytile._backend.arrays import host_array, mark_changed, untraced_by_torch, writable_array
from anytile._backend.buffer import HostBuffer
from anytile._backend.memory import Memory
from anytile._dtypes import BFLOAT16, Array, DType
from anytile._protocols import Postprocess
from anytile._report import Report

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice

Operand: TypeAlias = HostBuffer | Array | float

Executable: TypeAlias = Callable[[Sequence[Any], Sequence[HostBuffer], bool], Report | None]
"""`executable(inputs, outputs, profile)` runs to the end. Each input is a `HostBuffer` or a number.

When `profile` is true it returns a Report, whose `seconds` core fills in, or None if it counts no cycles.
Two threads may call it at once.
"""

_MAX_SPECIALISATIONS = 256


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Plan:
    """How a kernel runs on one kind of inputs."""

    results: tuple[ArraySpec, ...]
    generate: Callable[[], Mapping[str, str]]
    load: Callable[[Mapping[str, str]], Executable]
    prepare: Callable[[Sequence[Operand]], Sequence[Operand]] = lambda operands: operands
    """Turns the call's inputs into the executable's. Host arrays among them are then staged."""
    in_place: frozenset[int] = frozenset()
    """The executable's inputs whose memory an output may share. Any other that `out=` overlaps is copied."""
    partial: bool = False
    """Whether a launch may leave elements unwritten. They then keep what `out=` held, or are zero."""
    always_tuple: bool = False
    updated: tuple[int, ...] = ()
    """The call's inputs that the last results replace. The call does not return those."""


class BaseKernel(abc.ABC):
    """Implements `anytile.Kernel`, given `plan`."""

    fixed_inputs: tuple[ArraySpec, ...] | None = None
    """The inputs of a program whose sizes are part of it: `anytile export` then needs no `--shape`."""

    def __init__(self, device: BaseDevice, name: str) -> None:
        self.device = device
        self.name = name
        self._description: tuple[object, Mapping[str, Any]] = (None, {})
        self._postprocess: Postprocess | None = None
        self._specialisations: dict[tuple[ArraySpec | None, ...], Specialisation] = {}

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
            self._postprocess = functools.lru_cache(_MAX_SPECIALISATIONS)(postprocess)

    def scalar(self, value: Any) -> int | float:
        """A scalar input as the executable gets it. An integer stays exact."""
        return int(value) if isinstance(value, int | np.integer | np.bool_) else float(value)

    def __call__(self, *inputs: object, out: Any = None) -> Any:
        return self._run(inputs, out, profile=False)[0]

    @untraced_by_torch
    def sources(self, *inputs: object) -> dict[str, str]:
        return dict(self.specialise(self.operands(inputs)).sources)

    def profile(self, *inputs: object) -> Report:
        return self.run_profiled(inputs)[1]

    def run_profiled(self, inputs: Sequence[object], out: Any = None) -> tuple[Any, Report]:
        """One launch that gives both its results and its report."""
        results, report, seconds = self._run(inputs, out, profile=True)
        title = f"{self.name} on {self.device.name}"
        return results, dataclasses.replace(
            report or Report(), seconds=seconds, title=title, tiles=self.device.tiles
        )

    def operands(self, inputs: Sequence[object]) -> list[Operand]:
        self.device.check_open(self.name)
        return [self._operand(value, position) for position, value in enumerate(inputs, 1)]

    def specialise(self, operands: Sequence[Operand]) -> Specialisation:
        key = tuple(None if isinstance(x, int | float) else ArraySpec(x.shape, x.dtype) for x in operands)
        if (known := self._specialisations.get(key)) is None:
            if len(self._specialisations) >= _MAX_SPECIALISATIONS:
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
        targets += [self._updated(n, inputs[n], operands, targets[:returned]) for n in plan.updated]
        outputs = [
            self._output(target, spec, plan) for target, spec in zip(targets, plan.results, strict=True)
        ]

        report, seconds = None, 0.0
        if not outputs or any(math.prod(spec.shape) for spec in plan.results):
            executable = specialisation.executable
            written = outputs if out is not None or plan.updated else []
            staged = [
                self._stage(operand, written, may_share=position in plan.in_place)
                for position, operand in enumerate(plan.prepare(operands))
            ]
            mark_changed(*given or (), *(inputs[n] for n in plan.updated))
            start = time.perf_counter()
            report = executable(staged, outputs, profile)
            seconds = time.perf_counter() - start

        for target, output in zip(targets, outputs, strict=True):
            _write_back(output, target)
        if out is None and (returned or not plan.updated):
            out = outputs[0] if returned == 1 and not plan.always_tuple else tuple(outputs[:returned])
        return out, report, seconds

    def _operand(self, value: object, position: int) -> Operand:
        if isinstance(value, HostBuffer):
            return self._own(value, f"input {position}")
        if isinstance(value, int | float | np.integer | np.floating | np.bool_ | BFLOAT16.type):
            return self.scalar(value)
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

    def _targets(
        self, given: Sequence[object] | None, results: Sequence[ArraySpec]
    ) -> list[HostBuffer | Array | None]:
        if given is None:
            return [None] * len(results)
        targets: list[HostBuffer | Array] = []
        for value, (shape, dtype) in zip(given, results, strict=True):
            target = self._writable(value, "out=")
            if _native_order(target.dtype) != dtype:
                raise TypeError(f"{self.name}: out= must be {dtype}, as the result is, not {target.dtype}")
            if target.shape != shape:
                raise ValueError(
                    f"{self.name}: out= must have the result's shape, {shape}, not {target.shape}"
                )
            if any(_overlap(target, other) for other in targets):
                raise ValueError(f"{self.name}: two arrays of out= share memory; give each result its own")
            targets.append(target)
        return list(targets)

    def _writable(self, value: object, role: str) -> HostBuffer | Array:
        if isinstance(value, HostBuffer):
            return self._own(value, role)
        return writable_array(value, f"{self.name}: {role}")

    def _updated(
        self,
        position: int,
        value: object,
        operands: Sequence[Operand],
        targets: Sequence[HostBuffer | Array | None],
    ) -> HostBuffer | Array | None:
        """Where the new value of an input goes: nowhere, if `out=` replaces it in turn."""
        role = f"input {position + 1}, which the function changes in place,"
        target = self._writable(value, role)
        if any(_overlap(target, other) for n, other in enumerate(operands) if n != position):
            clash = "another input"
        elif any(other is not None and _same_elements(target, other) for other in targets):
            return None
        elif any(_overlap(target, other) for other in targets):
            clash = "a part of out="
        else:
            return target
        raise ValueError(f"{self.name}: {role} shares memory with {clash}; pass a copy of one of them")

    def _output(self, target: HostBuffer | Array | None, spec: ArraySpec, plan: Plan) -> HostBuffer:
        if target is not None and (direct := self._in_place(target)) is not None:
            return direct
        output = self.device.allocate(*spec)
        if plan.partial and target is None:
            output.memory.bytes.fill(0)
        elif plan.partial:
            output.store(np.asarray(target))
        return output

    def _stage(self, operand: Operand, written: Sequence[HostBuffer], may_share: bool) -> HostBuffer | float:
        if isinstance(operand, int | float):
            return operand
        direct = self._in_place(operand)
        if direct is not None and not any(_clashes(direct, output, may_share) for output in written):
            return direct
        copy = self.device.allocate(operand.shape, _native_order(operand.dtype))
        copy.store(np.asarray(operand))
        return copy

    def _in_place(self, value: HostBuffer | Array) -> HostBuffer | None:
        """`value` as a buffer that a kernel can use with no copy, if it can."""
        if isinstance(value, HostBuffer):
            return value if value.row_major else None
        if (
            self.device.in_process
            and value.flags.c_contiguous
            and value.flags.aligned
            and value.dtype.isnative
        ):
            return HostBuffer(
                self.device, value.shape, value.dtype, Memory.of(value.reshape(-1).view(np.uint8))
            )
        return None


class Specialisation:
    """A plan, with its sources and executable made when first needed."""

    def __init__(self, plan: Plan, postprocess: Postprocess | None) -> None:
        self.plan = plan
        self._postprocess = postprocess
        self._sources: Mapping[str, str] | None = None
        self._executable: Executable | None = None
        # Python 3.11's cached_property has one lock for all instances, so one compile would hold up all.
        self._lock = threading.RLock()
        _specialisations.add(self)

    def forget_parents_threads(self) -> None:
        """One of them may have been compiling at the fork, and will never finish here."""
        self._lock = threading.RLock()

    @property
    def sources(self) -> Mapping[str, str]:
        with self._lock:
            if self._sources is None:
                self._sources = {
                    name: self._process(name, text) for name, text in self.plan.generate().items()
                }
            return self._sources

    @property
    def executable(self) -> Executable:
        if self._executable is None:
            with self._lock:
                if self._executable is None:
                    self._executable = self.plan.load(self.sources)
        return self._executable

    def _process(self, name: str, text: str) -> str:
        if self._postprocess is None or name == "Makefile":
            return text
        processed = self._postprocess(name, text)
        if not isinstance(processed, str):
            raise TypeError(f"postprocess must return the text to compile, but gave {processed!r} for {name}")
        return processed


_specialisations: weakref.WeakSet[Specialisation] = weakref.WeakSet()


def _after_fork() -> None:
    for specialisation in _specialisations:
        specialisation.forget_parents_threads()


os.register_at_fork(after_in_child=_after_fork)


def _native_order(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _storage(value: HostBuffer | Array) -> Array:
    return value.memory.bytes if isinstance(value, HostBuffer) else value


def _overlap(array: HostBuffer | Array, other: Operand | None) -> bool:
    return isinstance(other, HostBuffer | np.ndarray) and np.shares_memory(_storage(array), _storage(other))


def _same_elements(a: HostBuffer | Array, b: HostBuffer | Array) -> bool:
    if a is b:
        return True
    first, second = np.asarray(a), np.asarray(b)
    return first.__array_interface__ == second.__array_interface__


def _clashes(source: HostBuffer, output: HostBuffer, may_share: bool) -> bool:
    start, other = source.memory.address, output.memory.address
    if may_share and start == other and source.nbytes == output.nbytes:
        return False
    return start < other + output.nbytes and other < start + source.nbytes


def _write_back(output: HostBuffer, target: HostBuffer | Array | None) -> None:
    if target is None or target is output:
        return
    if isinstance(target, HostBuffer):
        target.store(output.view())
    elif not np.may_share_memory(target, output.memory.bytes):
        np.copyto(target, output.view())
