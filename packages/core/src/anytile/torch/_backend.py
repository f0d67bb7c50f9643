"""Takes a graph from Dynamo, and has AOTAutograd write it in ATen's operators."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch import _decomp
from torch._dynamo.backends.common import aot_autograd

from anytile import _registry
from anytile._backend.device import BaseDevice
from anytile._errors import CompileError
from anytile.torch._graph import Graph
from anytile.torch._translator import OPERATORS

# Core operators that PyTorch can write in terms of the others.
_ALSO_DECOMPOSED = [
    "_adaptive_avg_pool2d",
    "_log_softmax",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_functional",
    "_native_batch_norm_legit_no_training",
    "elu",
    "grid_sampler_2d",
    "hardtanh",
    "leaky_relu",
    "native_dropout",
    "native_group_norm",
    "upsample_bilinear2d",
    "upsample_nearest2d",
]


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
    return aot_autograd(  # type: ignore[no-any-return]
        fw_compiler=_refuse_gradients,
        inference_compiler=lambda aten, _: Graph(aten, device),
        decompositions=_decompositions(),
        keep_inference_input_mutations=True,
    )(graph, inputs)


_opened = functools.cache(_registry.device)
"""A model's graphs share a device, and so its weights."""


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    more = _decomp.get_decompositions([getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED])
    every = {**_decomp.core_aten_decompositions(), **more}
    return {op: function for op, function in every.items() if op.overloadpacket.__name__ not in OPERATORS}


def _refuse_gradients(*_: object) -> NoReturn:
    raise CompileError(
        "anytile runs models for inference, and this call needs gradients; make it inside torch.no_grad()"
    )
