"""What `torch.compile` calls with each of Dynamo's graphs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from anytile import _registry
from anytile._backend.device import BaseDevice
from anytile.torch._aten import lowered
from anytile.torch._graph import Graph


def compile_graph(
    graph: torch.fx.GraphModule,
    inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    options = dict(options or {})
    device = options.pop("device", "cpu")
    if options or mode:
        unknown = f"mode={mode!r}" if mode else ", ".join(map(repr, options))
        raise TypeError(f"torch.compile: anytile does not take {unknown}; its one option is 'device'")
    if not isinstance(device := _opened(device) if isinstance(device, str) else device, BaseDevice):
        raise TypeError(
            f"torch.compile: the device must be a spec such as 'npu:npu2', or an open one, not {device!r}"
        )
    return lowered(graph, inputs, functools.partial(Graph, device=device))


_opened = functools.cache(_registry.device)
"""A model's graphs share a device, and so its weights."""
