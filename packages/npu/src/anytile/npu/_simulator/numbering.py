"""The positions in the image of what its scripts and descriptors refer to."""

import copy
from array import array
from collections.abc import Mapping
from typing import Self

from anytile.npu._design import descriptors
from anytile.npu._design.netlist import Buffer, Descriptor, Design, Lock, LockUse, Port
from anytile.npu._mlir.syntax import Site
from anytile.npu._simulator import image
from anytile.npu._target import MOST_HOST_ARGUMENTS

_LEVELS = 4


def first_buffer(design: Design) -> int:
    """There is room for the arguments of any sequence, so one array's numbers serve for them all."""
    return max(len(design.arguments), MOST_HOST_ARGUMENTS)


class Numbering:
    """Each thing is numbered when it is first met, so scripts stay valid when FIFOs are made deeper."""

    def __init__(self, design: Design, functions: Mapping[str, int]) -> None:
        self.design, self.functions = design, functions
        self.buffers: list[image.Buffer] = []
        self.objects: dict[Buffer, int] = {}
        self.locks: dict[Lock, int] = {lock: number for number, lock in enumerate(design.locks.values())}
        self.channels: dict[object, tuple[int, Port]] = {}
        self.descriptors: list[array[int]] = []
        self.sites: dict[Site | None, int] = {None: 0}

    def copy(self) -> Self:
        twin = copy.copy(self)
        for name in ("buffers", "objects", "locks", "channels", "descriptors", "sites"):
            setattr(twin, name, copy.copy(getattr(self, name)))
        return twin

    def site(self, site: Site | None) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def add_buffer(self, buffer: image.Buffer) -> int:
        self.buffers.append(buffer)
        return first_buffer(self.design) + len(self.buffers) - 1

    def channel(self, port: Port) -> int:
        return self.channels.setdefault(port.key, (len(self.channels), port))[0]

    def add_descriptor(self, descriptor: Descriptor) -> int:
        """See `PackedDescriptor` in cpp/simulator/bindings.cpp."""

        def lock(use: LockUse | None) -> tuple[int, int]:
            return (self.locks[use.lock], use.value) if use else (-1, 0)

        pattern, padding, packet = descriptors.walk(descriptor), descriptor.padding, descriptor.packet
        dims = ((pattern.length, 1),) if len(pattern.dims) > _LEVELS else pattern.dims  # it is contiguous
        sizes, strides = zip(*[(1, 0)] * (_LEVELS - len(dims)), *dims, strict=True)
        before, after = zip(*[(0, 0)] * (_LEVELS - len(padding)), *padding, strict=True)
        fields = (
            -1 if descriptor.buffer is None else self.objects[descriptor.buffer],
            *(descriptor.offset, descriptor.length, descriptor.itemsize, *sizes, *strides, *before, *after),
            *(descriptor.iteration or (1, 0, 0)),
            *lock(descriptor.acquire),
            bool(descriptor.acquire and descriptor.acquire.exact),
            *lock(descriptor.release),
            -1 if packet is None else packet.pkt_type << 12 | packet.pkt_id,
            -1 if descriptor.number is None else descriptor.number,
            self.site(descriptor.site),
            *descriptor.part,
        )
        self.descriptors.append(array("q", fields))
        return len(self.descriptors) - 1
