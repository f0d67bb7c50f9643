"""Which file of kernels/npu/ has the kernel that mlir-aie knows by a given name."""

import re
from collections.abc import Collection
from pathlib import Path

from anytile.backend.build import resource

_SYMBOLS = {
    "exp.cc": "exp_bf16_1024",
    "vecadd.cc": "vecadd_bf16_1024",
    "passthrough.cc": "passThrough(Line|Tile)",
    "scale.cc": "vector_scalar_mul_(scalar|vector)",
    "eltwise.cc": "eltwise_(add|mul|mul_add)_bf16_(scalar|vector)|bf16_relu",
    "reduce.cc": "reduce_(add|min)_(scalar|vector)|(reduce_max_(scalar|vector)|compute_max)(_bfloat16)?",
    "activation.cc": "(silu|gelu|swiglu|softmax)_bf16",
    "mm.cc": "matmul_(scalar_)?(i8_i(8|16|32)|i16_i(16|32)|bf16_(bf16|f32))"
    "|zero_(scalar_)?(i8|i16|i32|bf16|f32)",
    "mv.cc": "matvec_(scalar|vectorized)_i16_i32|zero_(scalar|vectorized)_i32",
    "vision.cc": "(rgba2gray|gray2rgba|rgba2hue|threshold|filter2d|addWeighted|bitwiseOR|bitwiseAND)Line",
}


def stock_source(symbol: str, beside: Collection[str] = ()) -> Path | None:
    """The file that defines `symbol`, if one does. Of two, the one with more of the symbols `beside` it."""
    names = [name for name, pattern in _SYMBOLS.items() if re.fullmatch(pattern, symbol)]
    if not names:
        return None
    name = max(names, key=lambda name: sum(bool(re.fullmatch(_SYMBOLS[name], other)) for other in beside))
    return resource("kernels/npu") / name
