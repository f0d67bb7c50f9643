"""One launch, as core and a device share it."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._dtypes import Array, Shape
from anytile._passes.binding import Binding, Geometry, Tiled
from anytile._passes.group import Access, Place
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


class Launch(abc.ABC):
    """A group, as one device does it."""

    @property
    @abc.abstractmethod
    def binding(self) -> Binding: ...

    @abc.abstractmethod
    def generate(self) -> Mapping[str, str]: ...

    @abc.abstractmethod
    def load(self, sources: Mapping[str, str]) -> Launcher: ...

    def for_driver(self) -> Mapping[str, Any]:
        """What an export's `driver.py` needs to know, beyond the binding."""
        return {}


@dataclass(frozen=True)
class BlockLaunch(Launch):
    device: BaseDevice
    tiled: Tiled
    options: Any

    @property
    def binding(self) -> Binding:
        return self.tiled

    def generate(self) -> Mapping[str, str]:
        return self.device.generate_for(self.tiled.kernel, self.tiled.geometry, self.options)

    def load(self, sources: Mapping[str, str]) -> Launcher:
        return self.device.load(sources, self.tiled.signature, self.options)


@dataclass(frozen=True)
class Repeat(Launch):
    """An earlier launch again, on other arrays."""

    first: Launch
    places: Mapping[Place, Place]

    @functools.cached_property
    def binding(self) -> Binding:
        first, moved = self.first.binding, self.places.__getitem__
        arrays = tuple(access.moved(moved) for access in first.arrays)
        return Binding(first.group.moved(moved), first.signature, first.geometry, arrays, first.host_nodes)

    def generate(self) -> Mapping[str, str]:
        return self.first.generate()

    def load(self, sources: Mapping[str, str]) -> Launcher:
        return self.first.load(sources)

    def for_driver(self) -> Mapping[str, Any]:
        return self.first.for_driver()
