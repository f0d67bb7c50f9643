"""Has AOTAutograd write one of Dynamo's graphs in ATen's operators, or find that in PyTorch's cache."""

import contextvars
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import _decomp
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler
from torch._inductor.output_code import OutputCode, RegionalOutputCode

from anytile._errors import CompileError
from anytile.torch._lines import note_lines, user_line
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

_found = contextvars.ContextVar[list["_AtenGraph"]]("found")


def lowered(
    graph: torch.fx.GraphModule, inputs: Sequence[Any], runner: Callable[[torch.fx.GraphModule], Any]
) -> Callable[..., Any]:
    """`runner` makes a function of a list of inputs from ATen's graph."""
    # PyTorch's key has the graph and its inputs. These also shape what is stored.
    rest = [*sorted(map(str, _decompositions())), *map(user_line, graph.graph.nodes)]
    tag = f"{torch.compiler.config.cache_key_tag} anytile {hashlib.sha256(repr(rest).encode()).hexdigest()}"
    token = _found.set(found := list[_AtenGraph]())
    try:
        with (
            torch.compiler.config.patch(cache_key_tag=tag),
            torch._functorch.config.patch(bundled_autograd_cache=True),
        ):
            function = aot_autograd(
                fw_compiler=SerializableAOTDispatchCompiler(OutputCode, _refuse_gradients),
                inference_compiler=_AtenGraph,
                decompositions=_decompositions(),
                keep_inference_input_mutations=True,
            )(graph, inputs)
    finally:
        _found.reset(token)
    for each in found:  # only now, as the cache must not see what a runner makes of it
        each.run = runner(each._graph_module)
    return function  # type: ignore[no-any-return]


class _AtenGraph(RegionalOutputCode):  # type: ignore[misc]
    """PyTorch's base stores a graph, with the types and shapes of its nodes."""

    run: Callable[[list[Any]], Any]

    def __init__(self, module: torch.fx.GraphModule, inputs: Sequence[Any]) -> None:
        note_lines(module.graph)
        super().__init__(module, ops_filter=None, node_metadata_key_filter=_is_stored)
        _found.get().append(self)

    def post_compile(self, *arguments: Any) -> None:
        super().post_compile(*arguments)
        _found.get().append(self)

    def __call__(self, inputs: list[Any]) -> Any:
        return self.run(inputs)


def _is_stored(key: str) -> bool:
    return key in ("val", "line")


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    more = _decomp.get_decompositions([getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED])
    every = {**_decomp.core_aten_decompositions(), **more}
    return {op: function for op, function in every.items() if op.overloadpacket.__name__ not in OPERATORS}


def _refuse_gradients(*_: object) -> NoReturn:
    raise CompileError(
        "anytile runs models for inference, and this call needs gradients; make it inside torch.no_grad()"
    )
