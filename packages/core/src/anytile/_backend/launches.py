"""Runs a function as its launches, in order."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._backend.traffic import count_host_bytes
from anytile._dtypes import FLOAT32, INT64, Array, DType, Shape, is_float, round_once
from anytile._ir.block import Signature
from anytile._ir.function import Function, Node, Operation, dependencies
from anytile._ir.primitives import Primitive
from anytile._passes.group import Access, Group, Place, Role
from anytile._passes.tiling import Geometry, Tiled
from anytile._passes.types import LARGEST_EXACT
from anytile._report import Report

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice


class Pointer(NamedTuple):
    """Where one of a kernel's arrays starts. Its strides may lead back before that."""

    buffer: HostBuffer
    offset: int
    """From the start of its memory, in bytes."""

    @property
    def address(self) -> int:
        return self.buffer.memory.address + self.offset

    def row_major(self) -> Pointer:
        """Itself, or for a buffer in another layout, the same place in a copy that is kept."""
        buffer = self.buffer
        if buffer.base.row_major:
            return self
        assert buffer.storage
        copy = buffer.storage.in_layout("row-major", lambda: buffer.device.buffer(buffer.numpy()))
        return Pointer(copy, self.offset)

    def elements(self, shape: Shape, access: Access) -> Array:
        """Shares the memory. It has an axis for each of the access's `steps`."""
        if self.buffer.storage:
            self.buffer.storage.fetch()
        strides = [step * access.dtype.itemsize for step in access.steps]
        return np.ndarray(shape, access.dtype, self.buffer.memory.bytes, self.offset, strides)


class Arguments(NamedTuple):
    """Of one launch, in the order of the kernel's `Signature`."""

    arrays: Sequence[Pointer]
    scalars: Sequence[int | float]
    geometry: Geometry
    profile: bool

    @property
    def grid(self) -> Shape:
        return self.geometry.grid


Launcher: TypeAlias = Callable[[Arguments], Report | None]
"""Runs to the end, and returns a Report if it is asked to and counts cycles. Threads may share it."""


class Call:
    """The arrays and scalars of one call. A temporary is allocated when it is first asked for."""

    def __init__(
        self, device: BaseDevice, function: Function, inputs: Sequence[Any], outputs: Sequence[HostBuffer]
    ) -> None:
        self.device = device
        self.temporaries: dict[Place, HostBuffer] = {}
        self.function, self._inputs, self._outputs = function, inputs, outputs

    def buffer(self, place: Place) -> HostBuffer:
        if place.role is not Role.TEMPORARY:
            return (self._outputs if place.role is Role.RESULT else self._inputs)[place.number]
        if place not in self.temporaries:
            node = self.function.nodes[place.number]
            self.temporaries[place] = self.device.allocate(node.shape, node.dtype)
        return self.temporaries[place]

    def pointer(self, access: Access) -> Pointer:
        buffer = self.buffer(access.place)
        return Pointer(buffer, (buffer.offset + access.offset) * access.dtype.itemsize)

    def scalar(self, position: int) -> int | float:
        """Evaluates one of the function's nodes. Python's integers are exact, and NumPy's wrap round."""
        values: dict[int, Any] = {}
        for each in dependencies(self.function.nodes, [position]):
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


Runner: TypeAlias = Callable[[Call, bool], Report | None]


@dataclass(frozen=True)
class Launch(abc.ABC):
    """A group, as one device does it."""

    group: Group

    @abc.abstractmethod
    def generate(self) -> Mapping[str, str]: ...

    @abc.abstractmethod
    def load(self, sources: Mapping[str, str]) -> Runner: ...


class Binding(NamedTuple):
    """Where a launch's arguments come from."""

    group: Group
    signature: Signature
    geometry: Geometry
    arrays: tuple[Access, ...]
    """The group's writes come last."""
    host_nodes: tuple[int, ...]
    """The function's nodes that give the first scalars."""
    for_driver: Mapping[str, Any] = {}
    """More that an export's `driver.py` needs to know."""


class BoundLaunch(Launch):
    @property
    @abc.abstractmethod
    def binding(self) -> Binding: ...

    @abc.abstractmethod
    def launcher(self, sources: Mapping[str, str]) -> Launcher: ...

    def load(self, sources: Mapping[str, str]) -> BlockRunner:
        return BlockRunner(self.binding, self.launcher(sources))


@dataclass(frozen=True)
class BlockLaunch(BoundLaunch):
    device: BaseDevice
    tiled: Tiled
    options: Any

    @property
    def binding(self) -> Binding:
        tiled = self.tiled
        return Binding(tiled.group, tiled.kernel.signature, tiled.geometry, tiled.arrays, tiled.host_nodes)

    def generate(self) -> Mapping[str, str]:
        return self.device.generate_for(self.tiled.kernel, self.tiled.geometry, self.options)

    def launcher(self, sources: Mapping[str, str]) -> Launcher:
        return self.device.load(sources, self.tiled.kernel.signature, self.options)


@dataclass(frozen=True)
class BlockRunner:
    tiled: Binding
    launcher: Launcher

    def __call__(self, call: Call, profile: bool) -> Report | None:
        tiled, writes = self.tiled, self.tiled.group.writes
        typed = zip(tiled.host_nodes, tiled.signature.scalars, strict=False)
        scalars = [self._scalar(call, position, each.dtype) for position, each in typed]
        arrays = [self._input(call, access) for access in tiled.arrays[: -len(writes)]]
        results = [self._packed(call, each) if each.stands_for else call.pointer(each) for each in writes]
        indices = tiled.geometry.indices.values()
        report = self.launcher(Arguments([*arrays, *results], [*scalars, *indices], tiled.geometry, profile))
        for access, packed in zip(writes, results, strict=True):
            if original := access.stands_for:
                _copy(tiled.group.shape_of(access), packed, access, call.pointer(original), original)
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
        source, shape = call.pointer(original).row_major(), self.tiled.group.shape_of(access)

        def pack() -> Pointer:
            _copy(shape, source, original, packed := self._packed(call, access), access)
            return packed

        layout = source.offset, shape, original.steps, access.dtype, access.steps
        return source.buffer.storage.in_layout(layout, pack) if source.buffer.storage else pack()

    def _packed(self, call: Call, access: Access) -> Pointer:
        return Pointer(call.device.allocate((self.tiled.group.span(access),), access.dtype), 0)


def _copy(shape: Shape, source: Pointer, read: Access, destination: Pointer, written: Access) -> None:
    elements = destination.elements(shape, written)
    with np.errstate(all="ignore"):
        elements[...] = source.elements(shape, read)
    destination.buffer.written()
    count_host_bytes(elements.nbytes)


@dataclass(frozen=True)
class Schedule:
    """With several launches, each has a folder of sources."""

    device: BaseDevice
    function: Function
    launches: Sequence[Launch]

    def generate(self) -> Mapping[str, str]:
        if len(self.launches) == 1:
            return self.launches[0].generate()
        folders = self.folders
        files = {
            f"{folder}/{name}": text
            for folder, launch in zip(folders, self.launches, strict=True)
            for name, text in launch.generate().items()
        }
        steps = "".join(f"\t$(MAKE) -C {folder}\n" for folder in folders)
        return files | {"Makefile": f".PHONY: all\nall:\n{steps}"}

    def load(self, sources: Mapping[str, str]) -> Loaded:
        prefixes = [folder and f"{folder}/" for folder in self.folders]
        runners = [
            launch.load(
                {name.removeprefix(prefix): text for name, text in sources.items() if name.startswith(prefix)}
            )
            for prefix, launch in zip(prefixes, self.launches, strict=True)
        ]
        last_reads = {read.place: n for n, launch in enumerate(self.launches) for read in launch.group.reads}
        return Loaded(self, runners, last_reads)

    @property
    def folders(self) -> list[str]:
        count = len(self.launches)
        return [""] if count == 1 else [f"launch{number}" for number in range(1, count + 1)]


@dataclass(frozen=True)
class Loaded:
    """An `Executable`."""

    schedule: Schedule
    runners: Sequence[Runner]
    last_reads: Mapping[Place, int]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool) -> Report | None:
        call, reports = Call(self.schedule.device, self.schedule.function, inputs, outputs), []
        for number, runner in enumerate(self.runners):
            reports.append(runner(call, profile))
            call.temporaries = {
                p: each for p, each in call.temporaries.items() if self.last_reads[p] > number
            }
        if not profile:
            return None
        from anytile._report.sequence import in_sequence

        return in_sequence([report or Report() for report in reports])
