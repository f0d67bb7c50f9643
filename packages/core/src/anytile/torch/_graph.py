"""Calls one of ATen's graphs as a whole function on the device, once the host has prepared its indices."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.utils.weak import WeakIdKeyDictionary

from anytile._backend.arrays import host_array
from anytile._backend.buffer import HostBuffer
from anytile._backend.device import BaseDevice
from anytile._backend.plan import MAX_SPECIALISATIONS
from anytile._errors import CompileError
from anytile._trace.translation import Translation
from anytile.torch import _host
from anytile.torch._translator import check_operators, element_type, order_in_memory, translate

_placed = weakref.WeakKeyDictionary[BaseDevice, Any]()
"""For each device, the buffer of each tensor that it has seen and that is still alive."""


class Graph:
    _boxed_call = True  # AOTAutograd then passes the inputs as one list

    def __init__(self, module: torch.fx.GraphModule, device: BaseDevice) -> None:
        self._module, self._device = module, device
        nodes, gathers = (
            list(module.graph.nodes),
            bool(device.compiler_target and device.compiler_target.gathers),
        )
        self._inputs = [node for node in nodes if node.op == "placeholder"]
        self._on_host = _host.nodes_of(nodes, with_indices=not gathers)
        self._on_device = [n for n in nodes if n.op == "call_function" and n not in self._on_host]
        check_operators(self._on_device)
        self._counters = [node for node in self._on_host if node.target is torch.ops.aten.copy_.default]
        """Changes to integer inputs, which wait till the device has read them."""
        self._before = [node for node in self._on_host if node not in self._counters]
        self._outputs = list(nodes[-1].args[0])
        on_device = set(self._on_device)
        self._computed = [*dict.fromkeys(node for node in self._outputs if node in on_device)]
        # The code after the graph may count on a result's strides.
        self._orders = [order_in_memory(node.meta["val"]) for node in self._computed]

        sources = dict.fromkeys(source for node in self._on_device for source in node.all_input_nodes)
        given = [node for node in sources if node.op != "call_function" or node in self._on_host]
        self._known = [
            node
            for node in given
            if _host.is_size(node) or (not gathers and _host.picks(node, self._on_host))
        ]
        self._arrays = [node for node in given if node not in self._known]
        changed = {node.args[0] for node in self._on_device if node.target is torch.ops.aten.copy_.default}
        self._changed = [n for n, node in enumerate(self._arrays) if node in changed]
        self._kernel = functools.lru_cache(MAX_SPECIALISATIONS)(self._kernel_for)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        values = dict(zip(self._inputs, inputs, strict=True))
        _host.evaluate(self._module, self._before, values)
        if self._on_device:
            kernel = self._kernel(tuple(_host.frozen(values[node]) for node in self._known))
            tensors = [values[node].detach() for node in self._arrays] or [torch.zeros(1)]
            if self._device.in_process:
                results = kernel(*tensors)
            else:
                buffers = [self._place(values[node]) for node in self._arrays] or tensors
                results = kernel(*buffers)
                for number in self._changed:
                    tensors[number].copy_(torch.from_dlpack(buffers[number], copy=True))
            for node, order, result in zip(self._computed, self._orders, results or (), strict=True):
                copied = torch.from_dlpack(result, copy=None if self._device.in_process else True)
                values[node] = copied.permute(np.argsort(order).tolist())
        _host.evaluate(self._module, self._counters, values)
        return [values[each] if isinstance(each, Node) else each for each in self._outputs]

    def _kernel_for(self, known: tuple[Any, ...]) -> Any:
        def function(arguments: Sequence[Any]) -> list[Any]:
            values = dict(zip(self._known, map(_host.thawed, known), strict=True))
            values |= zip(self._arrays, arguments, strict=False)
            translate(arguments[0]._trace, self._on_device, values)
            return [
                np.transpose(values[node], order)
                for node, order in zip(self._computed, self._orders, strict=True)
            ]

        types = tuple(element_type(node) for node in self._computed)
        return self._device.kernel(Translation.named("graph", function), dtype=types)

    def _place(self, tensor: torch.Tensor) -> HostBuffer:
        """It compares the contents, since a write through `.data` or NumPy leaves no other sign."""
        buffers = _placed.setdefault(self._device, WeakIdKeyDictionary())
        array = host_array(tensor.detach(), "torch.compile: an input")
        if array.dtype == np.int64:
            array = _narrowed(array, self._device)
        buffer, bits = buffers.get(tensor), f"u{array.itemsize}"
        if buffer is None or (buffer.shape, buffer.dtype) != (array.shape, array.dtype):
            buffer = buffers[tensor] = self._device.buffer(array)
        elif not np.array_equal(buffer.view().view(bits), array.view(bits)):
            buffer.write(array)
        return buffer  # type: ignore[no-any-return]


def _narrowed(array: Any, device: BaseDevice) -> Any:
    if ((narrow := array.astype(np.int32)) != array).any():
        raise CompileError(f"{device.name} has no int64, and an input does not fit int32; use the cpu device")
    return narrow
