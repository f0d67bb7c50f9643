"""A device whose generator takes a `Graph`. The host repacks each array that is not as the graph wants it."""

import abc
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._backend.device import BaseDevice
from anytile._backend.launches import Call, Launch, Runner
from anytile._backend.plan import Executable
from anytile._backend.traffic import count_host_bytes
from anytile._dtypes import Array, Shape
from anytile._graph.binding import Binding, Feed, bind
from anytile._graph.ir import Extent, Graph, Span
from anytile._ir.function import Function
from anytile._passes.group import Access, Group, row_major_strides
from anytile._passes.types import LARGEST_EXACT
from anytile._report import Report


class GraphDevice(BaseDevice, abc.ABC):
    @abc.abstractmethod
    def generate_graph(self, graph: Graph, extent: Extent, options: Any) -> Mapping[str, str]:
        """Write the sources, with a `Makefile`, that compute `graph`. Called once for each new extent."""

    @abc.abstractmethod
    def load_graph(
        self, sources: Mapping[str, str], graph: Graph, extent: Extent, options: Any
    ) -> Executable:
        """Compile `sources`, which the user's `postprocess` may have changed.

        The executable gets one input for each of `graph.inputs`: a float for a SCALAR, otherwise a
        row-major buffer of `extent.elements(span)` elements, whatever its shape. An output may be the very
        memory of a FULL input, except in a matmul.
        """

    def launch(self, function: Function, group: Group, native: str | None, options: Any) -> Launch:
        return GraphLaunch(group, self, bind(function, group, native), options)


@dataclass(frozen=True)
class GraphLaunch(Launch):
    device: GraphDevice
    binding: Binding
    options: Any

    def generate(self) -> Mapping[str, str]:
        return self.device.generate_graph(self.binding.graph, self.binding.extent, self.options)

    def load(self, sources: Mapping[str, str]) -> Runner:
        executable = self.device.load_graph(sources, self.binding.graph, self.binding.extent, self.options)
        return functools.partial(self._run, executable)

    def _run(self, executable: Executable, call: Call, profile: bool) -> Report | None:
        graph, sizes = self.binding.graph, self.group.sizes
        inputs = [self._feed(feed, call) for feed in self.binding.feeds]
        shapes = [(*sizes[:-1], 1) if span is Span.PER_ROW else sizes for span in graph.result_spans]
        outputs = [
            self._whole(call, write, shape) for write, shape in zip(self.group.writes, shapes, strict=True)
        ]
        report = executable(inputs, outputs, profile)
        for write, output, shape in zip(self.group.writes, outputs, shapes, strict=True):
            if output is not call.buffer(write.place).base:
                kept = output.view().reshape(shape)[..., : None if write.strides[-1] else 1]
                with np.errstate(all="ignore"):
                    _elements(call, write, kept.shape)[...] = kept
                count_host_bytes(kept.nbytes)
        return report

    def _feed(self, feed: Feed, call: Call) -> HostBuffer | float:
        if feed.host_node is not None:
            number = call.scalar(feed.host_node)
            if self.binding.needs_exact_integers and isinstance(number, int) and abs(number) > LARGEST_EXACT:
                raise ValueError(
                    f"{self.binding.graph.name}: {self.device.name} holds integers as float32, which is "
                    f"exact up to {LARGEST_EXACT:,}, not for {number:,}; pass a smaller one, or a float"
                )
            return float(number)
        if feed.access is None:
            return self.device.buffer(np.zeros(feed.shape, self.binding.graph.dtype))
        if feed.span is Span.SCALAR:
            return float(_elements(call, feed.access, ()))
        buffer = self._whole(call, feed.access, feed.shape)
        if buffer is not call.buffer(feed.access.place).base:
            buffer.store(_elements(call, feed.access, feed.shape).astype(buffer.dtype, copy=False))
        return buffer

    def _whole(self, call: Call, access: Access, shape: Shape) -> HostBuffer:
        """The buffer that an access is all of, in order. Failing that, a new one."""
        buffer, dtype = call.buffer(access.place), self.binding.graph.dtype
        if (buffer.dtype, buffer.offset + access.offset, buffer.base.size) == (
            dtype,
            0,
            math.prod(shape),
        ) and _significant(access.strides, shape) == _significant(row_major_strides(shape), shape):
            return buffer.base
        return self.device.allocate(shape, dtype)


def _significant(strides: Sequence[int], shape: Shape) -> list[int]:
    return [stride for stride, size in zip(strides, shape, strict=True) if size > 1]


def _elements(call: Call, access: Access, shape: Shape) -> Array:
    buffer, offset = call.pointer(access)
    memory = buffer.memory
    strides = [stride * access.dtype.itemsize for stride in access.strides]
    return np.ndarray(shape, access.dtype, memory.bytes, offset, strides)
