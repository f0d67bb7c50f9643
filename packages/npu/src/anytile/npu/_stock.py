"""Which file has the kernel that mlir-aie knows by a given name: AMD's own, or one of kernels/npu/."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from anytile.backend.build import resource
from anytile.backend.support import user_frame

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

_AMD_FILES = {
    "exp_bf16_1024": "bf16_exp",
    "passThrough.*": "passThrough",
    "vector_scalar_mul_.*": "scale",
    "eltwise_(add|mul)_bf16_.*": r"\1",
    "bf16_relu": "relu",
    "reduce_(add|min|max)_.*": r"reduce_\1",
    "compute_max.*": "reduce_max",
    r"(\w+)_bf16": r"\1",
    "matmul_.*": "mm",
    "matvec_.*": "mv",
    r"(\w+)Line": r"\1",
}


def amd_kernels() -> Path | None:
    """mlir-aie's `aie_kernels`: where a variable says, or in a checkout around the user's script."""
    named = [
        Path(root) for name in ("MLIR_AIE_DIR", "MLIR_AIE_INSTALL_DIR") if (root := os.environ.get(name))
    ]
    around = Path(user_frame()[0].f_code.co_filename).absolute().parents
    folders = (root / part for root in (*named, *around) for part in ("aie_kernels", "include/aie_kernels"))
    return next((folder for folder in folders if (folder / "aie2").is_dir()), None)


def amd_source(file: str, arch: str) -> Path | None:
    """A chip that has no file of its own takes AIE2's, as in AMD's IRON."""
    root = amd_kernels()
    paths = [root / folder / file for folder in (arch, "aie2", "generic")] if root else []
    return next((path.resolve() for path in paths if path.is_file()), None)


def amd_file(symbol: str) -> str:
    """The name of AMD's file for a symbol that `stock_source` knows."""
    matches = ((re.fullmatch(pattern, symbol), stem) for pattern, stem in _AMD_FILES.items())
    return next(f"{match.expand(stem)}.cc" for match, stem in matches if match)


def stock_source(symbol: str, beside: Collection[str] = ()) -> Path | None:
    """The file that defines `symbol`, if one does. Of two, the one with more of the symbols `beside` it."""
    names = [name for name, pattern in _SYMBOLS.items() if re.fullmatch(pattern, symbol)]
    if not names:
        return None
    name = max(names, key=lambda name: sum(bool(re.fullmatch(_SYMBOLS[name], other)) for other in beside))
    return resource("kernels/npu") / name
