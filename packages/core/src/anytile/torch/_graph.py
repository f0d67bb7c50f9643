"""Calls one of ATen's graphs as a whole function on the device, once the host has prepared its indices."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from anytile._backend.device import BaseDevice
from anytile._backend.plan import MAX_SPECIALISATIONS
from anytile._errors import CompileError
from anytile._trace.translation import Translation
from anytile.torch import _host, _profile, _views
from anytile.torch._movement import Run
from anytile.torch._patterns import is_weight, simplify
from anytile.torch._tensors import call_in_place, call_on_copies
from anytile.torch._translator import (
    as_given,
    as_returned,
    check_operators,
    element_type,
    order_in_memory,
    translate,
)

_COPY = torch.ops.aten.copy_.default


class Graph:
    def __init__(self, module: torch.fx.GraphModule, device: BaseDevice) -> None:
        simplify(module.graph)
        nodes, self._device = [*module.graph.nodes], device
        self._gathers = gathers = bool(device.compiler_target and device.compiler_target.gathers)
        on_host = _host.nodes_of(nodes, with_indices=not gathers)
        self._on_device = dict.fromkeys(n for n in nodes if n.op == "call_function" and n not in on_host)
        check_operators(self._on_device)
        indices = _host.nodes_of(nodes, with_indices=True)
        self._assignments = _host.row_assignments(self._on_device, indices)

        results = [node for node in nodes[-1].args[0] if isinstance(node, torch.fx.Node)]
        last = _host.afterwards(results, self._on_device)
        steps = [node for node in nodes if node in last]
        needed = dict.fromkeys([*results, *(source for node in steps for source in node.all_input_nodes)])
        outputs = [node for node in needed if node not in last]
        self._finish = _host.compiled(module, outputs, steps, nodes[-1].args[0])
        self._computed = [node for node in outputs if node in self._on_device]
        self._sources = [self._computed.index(n) if n in self._on_device else None for n in outputs]
        # The code after the graph may count on a result's strides.
        self._orders = [order_in_memory(node.meta["val"]) for node in self._computed]
        self._permutations = [np.argsort(order).tolist() for order in self._orders]

        given = dict.fromkeys(
            source
            for node in self._on_device
            for source in node.all_input_nodes
            if source not in self._on_device
            and (gathers or source is not self._assignments.get(node) or source in node.args)
        )
        others = self._on_device.keys() - self._assignments.keys()
        self._known = [n for n in given if _host.is_size(n) or (not gathers and _host.picks(n, others))]
        self._arrays = [node for node in given if node not in self._known]
        self._converted = [  # `element_type` refuses a type that no conversion serves
            number
            for number, node in enumerate(self._arrays)
            if element_type(node).itemsize != node.meta["val"].itemsize
        ]
        changed = {node.args[0] for node in self._on_device if node.target is _COPY}
        numbers = [number for number, node in enumerate(self._arrays) if node in changed]
        weights = {n for n, node in enumerate(self._arrays) if is_weight(node, self._on_device)}
        self._call = (
            call_in_place
            if device.in_process
            else functools.partial(call_on_copies, device, numbers, weights)
        )

        self._indices = [*dict.fromkeys(self._assignments.values())]
        for_places = _host.behind(self._indices)
        counters = [node for node in on_host if node.target is _COPY]
        self._prepare = _host.compiled(
            module,
            [node for node in nodes if node.op == "placeholder"],
            [
                n
                for n in nodes
                if (n in on_host or (n in indices and n in for_places)) and n.target is not _COPY
            ],
            (
                self._known,
                self._arrays,
                self._indices,
                [node.args[:2] for node in counters],
                [None if n in self._on_device else n.args[0] if n in counters else n for n in outputs],
            ),
        )
        addressed = _views.addressed(self._on_device)
        self._addressed = [number for number, node in enumerate(self._arrays) if node in addressed]
        self._kernel = functools.lru_cache(MAX_SPECIALISATIONS)(self._kernel_for)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        known, tensors, indices, counters, outputs = self._prepare(*inputs)
        if self._on_device:
            if any(tensors[number].storage_offset() for number in self._addressed):
                raise CompileError("as_strided has an offset, and so has its input; pass a clone of that")
            starts: dict[int, int] = {}
            places = tuple(self._place(index, starts) for index in indices)
            kernel = self._kernel(tuple(map(_host.frozen, known)), places)
            for number in self._converted:
                x = tensors[number]
                tensors[number] = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.float()
            results = self._call(_profile.watched(kernel), tensors, [*starts])
            results = [
                (torch.view_as_complex(each) if each.ndim > len(axes) else each).permute(axes)
                for each, axes in zip(results, self._permutations, strict=True)
            ]
            outputs = [x if n is None else results[n] for x, n in zip(outputs, self._sources, strict=True)]
        for counter, value in counters:  # only now that the device has read them
            counter.copy_(value)
        return [*self._finish(*outputs)]

    def _place(self, index: torch.Tensor, starts: dict[int, int]) -> Any:
        """Where a run starts is an argument, so that one kernel serves every step of a cache."""
        values = index.tolist()
        first = values[0] if values else -1
        if first >= 0 and values == [*range(first, first + len(values))]:
            return Run(len(self._arrays) + starts.setdefault(first, len(starts)), len(values))
        return None if self._gathers else _host.frozen(index)

    def _kernel_for(self, known: tuple[Any, ...], places: tuple[Any, ...]) -> Any:
        def function(arguments: Sequence[Any]) -> list[Any]:
            values = dict(zip(self._known, map(_host.thawed, known), strict=True))
            values |= {node: as_given(node, x) for node, x in zip(self._arrays, arguments, strict=False)}
            found = {
                index: each if isinstance(each, Run) else _host.thawed(each)
                for index, each in zip(self._indices, places, strict=True)
                if each
            }
            indices = {node: found[index] for node, index in self._assignments.items() if index in found}
            translate(arguments[0]._trace, self._on_device, values, indices)
            return [
                as_returned(values[node], order)
                for node, order in zip(self._computed, self._orders, strict=True)
            ]

        types = tuple(element_type(node) for node in self._computed)
        return self._device.kernel(Translation.named("graph", function), dtype=types)
