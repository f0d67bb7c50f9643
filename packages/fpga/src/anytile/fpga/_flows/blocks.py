"""What the HLS and OpenCL flows share: from a group or a block kernel, to the arguments of its binary."""

import abc
import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from anytile import Report
from anytile.backend import Arguments, BlockKernel, HostBuffer, Launch, Launcher, Primitive, Signature, Target
from anytile.backend.ir import Binding, Function, Geometry, Group
from anytile.fpga._codegen.blocks.fabric import PORT_BITS, Fabric, Options
from anytile.fpga._codegen.blocks.interface import Interface, scalar_names
from anytile.fpga._codegen.blocks.network import Network
from anytile.fpga._codegen.blocks.plan import Decoupled
from anytile.fpga._codegen.blocks.rows import Rows, lengths_of, tile_rows
from anytile.fpga._codegen.spans import Span
from anytile.fpga._pieces import Piece, Region, Runner
from anytile.fpga._vendor.opencl import host


class BlockFlow(abc.ABC):
    word = PORT_BITS // 8
    block_target: Target | None = Target(block=(8, 256), dot_block=(32, 32, 32), has_scratch=True)
    fabric: ClassVar[Fabric]
    expanded: ClassVar[tuple[Primitive, ...]] = ()

    @abc.abstractmethod
    def project(self, plan: Network | Decoupled, scalars: list[str]) -> tuple[dict[str, str], Interface]: ...

    @abc.abstractmethod
    def runner(self, sources: Mapping[str, str], interface: Interface, options: Options) -> Runner: ...

    def launch(self, function: Function, group: Group, native: str | None, options: Options) -> Launch | None:
        rows = tile_rows(function, group, native, self.expanded)
        return NetworkLaunch(self, rows, options) if rows else None

    def generate_blocks(self, kernel: BlockKernel, geometry: Geometry, options: Options) -> dict[str, str]:
        plan = Decoupled(kernel, geometry, options, self.fabric)
        sources, interface = self.project(plan, scalar_names(kernel.signature))
        return sources | interface.file()

    def load_blocks(self, sources: Mapping[str, str], signature: Signature, options: Options) -> Launcher:
        interface = Interface.among(sources)
        return _Programs(self.runner(sources, interface, options), interface, signature)

    exported_driver = staticmethod(host.exported_driver)


@dataclass(frozen=True)
class NetworkLaunch(Launch):
    flow: BlockFlow
    rows: Rows
    options: Options

    @property
    def binding(self) -> Binding:
        return self.rows.binding

    @functools.cached_property
    def _project(self) -> tuple[dict[str, str], Interface]:
        network = Network(self.rows, self.options, self.flow.fabric)
        return self.flow.project(network, [each.name for each in self.binding.signature.scalars])

    def generate(self) -> Mapping[str, str]:
        return self._project[0]

    def for_driver(self) -> Mapping[str, Any]:
        return {"interface": vars(self._project[1])}

    def load(self, sources: Mapping[str, str]) -> Launcher:
        interface = self._project[1]
        return _Streams(self.flow.runner(sources, interface, self.options), interface, self.rows)


@dataclass(frozen=True)
class _Streams:
    """Each port takes its array from the first element."""

    runner: Runner
    interface: Interface
    rows: Rows

    def __call__(self, arguments: Arguments) -> Report | None:
        binding, numbers = (
            self.rows.binding,
            dict(zip(self.interface.scalars, arguments.scalars, strict=True)),
        )
        arrays = [
            *zip(arguments.arrays, binding.signature.arrays, binding.arrays, self.rows.spans, strict=True)
        ]
        pieces = []
        for lengths, places in self._parts:
            pieces.append(piece := Piece({**numbers, **lengths}))
            for pointer, each, access, span in arrays:
                if span is Span.SCALAR:
                    piece[each.name] = pointer.elements((1,) * len(access.steps), access).item()
                else:
                    (start, count), size = places[span], each.dtype.itemsize
                    place = pointer.offset + start * size, count * size
                    piece[each.name] = Region(
                        pointer.buffer.base, *place, not each.is_written, each.is_written
                    )
        return self.runner.run(pieces, arguments.profile)

    @functools.cached_property
    def _parts(self) -> list[tuple[dict[str, int], dict[Span, tuple[int, int]]]]:
        """Cuts it along its outermost axis. Each part has lengths, and a start and a count in each span."""
        extent = self.rows.extent
        axis = "columns" if "size" in self.interface.scalars else "batch" if extent.batch > 1 else "rows"
        length: int = getattr(extent, axis)
        words = extent.batch * extent.rows * -(-extent.columns // self.interface.lanes)
        # A product's terms cross no channel, so they cost far less.
        step, parts = self.runner.step(length, words * -(-extent.inner // 64)), []
        for start in range(0, length, step):
            counts = 0, start, min(step, length - start)
            empty, before, part = (dataclasses.replace(extent, **{axis: count}) for count in counts)
            places = {x: (before.elements(x) - empty.elements(x), part.elements(x)) for x in self.rows.spans}
            parts.append((lengths_of(part), places))
        return parts


@dataclass(frozen=True)
class _Programs:
    """Array N is read through `inN` and written through `outN`. Each is a whole buffer, in which the array
    starts at element `startN`. A launch runs the programs from `first_program` up to `end_program`, in
    row-major order, of a grid whose sizes are `grid0`, `grid1` and so on.
    """

    runner: Runner
    interface: Interface
    signature: Signature

    def __call__(self, arguments: Arguments) -> Report | None:
        whole: Piece = dict(zip(self.interface.scalars, arguments.scalars, strict=True))
        whole |= {f"grid{axis}": size for axis, size in enumerate(arguments.grid)}
        taken, written, stand_ins = self.interface.types, set[int](), []
        for number, (pointer, each) in enumerate(zip(arguments.arrays, self.signature.arrays, strict=True)):
            whole[f"start{number}"] = pointer.offset // each.dtype.itemsize
            buffer = pointer.buffer.base
            whole[f"in{number}"] = Region(buffer, 0, buffer.nbytes, True, False)
            if f"out{number}" in taken:
                # Each port has its own copy of its buffer, so two that write one must be merged.
                if id(buffer) in written:
                    stand_ins.append(
                        (buffer, _bytes(buffer).copy(), buffer := buffer.device.buffer(buffer.view()))
                    )
                written.add(id(buffer))
                whole[f"out{number}"] = Region(buffer, 0, buffer.nbytes, True, True)
        programs = math.prod(arguments.grid)
        step = self.runner.step(programs, arguments.geometry.elements // self.interface.lanes)
        pieces = [
            whole | {"first_program": first, "end_program": min(first + step, programs)}
            for first in range(0, max(programs, 1), step)
        ]
        report = self.runner.run(pieces, arguments.profile)
        for original, before, stand_in in stand_ins:
            np.copyto(_bytes(original), _bytes(stand_in), where=_bytes(stand_in) != before)
            original.written()
        return report


def _bytes(buffer: HostBuffer) -> np.typing.NDArray[np.uint8]:
    return buffer.view().reshape(-1).view(np.uint8)
