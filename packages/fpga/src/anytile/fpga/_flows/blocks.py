"""Launches a block kernel, on the simulator or through OpenCL."""

import abc
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anytile import Report
from anytile.backend import Arguments, HostBuffer, Signature, Target
from anytile.fpga._codegen.blocks.interface import Interface, is_real
from anytile.fpga._simulator.hls.build import compile_generated
from anytile.fpga._simulator.hls.launch import INPUT, UPDATE, VALUE, Argument, Job, Simulator
from anytile.fpga._vendor.opencl.host import PIECE, Card, version
from anytile.fpga._vendor.opencl.session import Launch, Region

TARGET = Target(block=(8, 256), dot_block=(32, 32, 32), has_scratch=True)


@dataclass(frozen=True)
class _Launcher(abc.ABC):
    signature: Signature
    interface: Interface

    @abc.abstractmethod
    def run(
        self, buffers: Mapping[str, HostBuffer], numbers: Mapping[str, bytes], arguments: Arguments
    ) -> Report | None: ...

    def __call__(self, arguments: Arguments) -> Report | None:
        taken = {name for names in self.interface.kernels.values() for name in names}
        numbers = {f"grid{axis}": _integer(size) for axis, size in enumerate(arguments.grid)}
        for name, each, value in zip(
            self.interface.scalars, self.signature.scalars, arguments.scalars, strict=True
        ):
            numbers[name] = struct.pack("f", value) if is_real(each.dtype) else _integer(value)
        buffers: dict[str, HostBuffer] = {}
        written: dict[int, HostBuffer] = {}
        stand_ins = []
        for number, (pointer, each) in enumerate(zip(arguments.arrays, self.signature.arrays, strict=True)):
            numbers[f"start{number}"] = _integer(pointer.offset // each.dtype.itemsize)
            whole = pointer.buffer.base
            if f"in{number}" in taken:
                buffers[f"in{number}"] = whole
            if f"out{number}" in taken:
                # Each port has its own copy of its buffer, so two that write one must be merged.
                if whole.memory.address in written:
                    stand_ins.append(
                        (whole, _bytes(whole).copy(), whole := whole.device.buffer(whole.view()))
                    )
                buffers[f"out{number}"] = written[whole.memory.address] = whole
        report = self.run(buffers, numbers, arguments)
        for original, before, stand_in in stand_ins:
            np.copyto(_bytes(original), _bytes(stand_in), where=_bytes(stand_in) != before)
        return report


@dataclass(frozen=True)
class Simulated(_Launcher):
    simulator: Simulator
    library: Path

    def run(
        self, buffers: Mapping[str, HostBuffer], numbers: Mapping[str, bytes], arguments: Arguments
    ) -> Report | None:
        numbers = {**numbers, **_programs(0, math.prod(arguments.grid))}

        def argument(name: str) -> Argument:
            if name in numbers:
                return Argument(name, VALUE, numbers[name], len(numbers[name]))
            memory, nbytes = buffers[name].memory, buffers[name].nbytes
            if name.startswith("out"):
                return Argument(name, UPDATE, memory, nbytes)
            return Argument(name, INPUT, memory.read_only(), nbytes)

        ((top, names),) = self.interface.kernels.items()
        job = Job(top, self.library, tuple(map(argument, names)), is_generated=True)
        return self.simulator.run(job, profile=arguments.profile)[1]


@dataclass(frozen=True)
class OnCard(_Launcher):
    card: Card
    binary: Path

    def run(
        self, buffers: Mapping[str, HostBuffer], numbers: Mapping[str, bytes], arguments: Arguments
    ) -> None:
        regions = [
            Region(each.memory, 0, each.nbytes, "", is_updated=True)
            if name.startswith("out")
            else Region(each.memory, 0, each.nbytes, f"{name} {version(each)}")
            for name, each in buffers.items()
        ]
        places = {name: place for place, name in enumerate(buffers)}
        programs, words = math.prod(arguments.grid), arguments.geometry.elements // self.interface.lanes
        step, launches = max(1, PIECE * programs // max(words, 1)), []
        for first in range(0, programs, step):
            values: dict[str, int | bytes] = {
                **places,
                **numbers,
                **_programs(first, min(first + step, programs)),
            }
            kernels = self.interface.kernels.values()
            launches.append(Launch(regions, [[values[name] for name in names] for names in kernels]))
        self.card.run(self.binary, tuple(self.interface.kernels), launches)


def call(signature: Signature, interface: Interface, address: str = "arguments[{}].data") -> str:
    """C++ that calls an HLS kernel, given the `address` of each of its buffers and numbers."""
    casts = {
        name: "*(float*)"
        for name, each in zip(interface.scalars, signature.scalars, strict=True)
        if is_real(each.dtype)
    }
    for number in range(len(signature.arrays)):
        casts |= {f"in{number}": "(const Beat*)", f"out{number}": "(Beat*)"}
    ((top, names),) = interface.kernels.items()
    passed = (casts.get(name, "*(Int64*)") + address.format(n) for n, name in enumerate(names))
    return f"{top}({', '.join(passed)})"


def simulated(sources: Mapping[str, str], signature: Signature, simulator: Simulator) -> Simulated:
    interface = Interface.among(sources)
    (top,) = interface.kernels
    return Simulated(
        signature, interface, simulator, compile_generated(sources, top, call(signature, interface))
    )


def _programs(first: int, end: int) -> dict[str, bytes]:
    return {"first_program": _integer(first), "end_program": _integer(end)}


def _integer(number: float) -> bytes:
    return struct.pack("q", int(number))


def _bytes(buffer: HostBuffer) -> np.typing.NDArray[np.uint8]:
    return buffer.memory.bytes[: buffer.nbytes]
