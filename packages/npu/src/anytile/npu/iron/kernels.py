"""Ready-made ExternalFunctions. They have the names and signatures of AMD's.

They run AMD's C++ where that is at hand, and otherwise anytile's own. `use_chess` is accepted and unused.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import ArrayLike, DTypeLike, NDArray

from anytile.backend.support import user_frame, user_line
from anytile.npu._stock import amd_file, amd_source, stock_source
from anytile.npu._target import AIEArch
from anytile.npu.iron import _convolutions
from anytile.npu.iron._amd_kernels import AmdKernel, current_arch
from anytile.npu.iron._host import get_current_device
from anytile.npu.iron.dtype import array_of, dtype_to_str
from anytile.npu.iron.kernel import ExternalFunction, Kernel

__all__ = [
    "add",
    "add_weighted",
    "bf16_exp",
    "bf16_exp_ref",
    "bitwise_and",
    "bitwise_or",
    "cascade_mm",
    "compute_max",
    "filter2d",
    "gelu",
    "gelu_ref",
    "gray2rgba",
    "mm",
    "mm_zero",
    "mul",
    "mv",
    "passthrough",
    "reduce_add",
    "reduce_max",
    "reduce_min",
    "relu",
    "relu_ref",
    "rgba2gray",
    "rgba2hue",
    "scale",
    "silu",
    "silu_ref",
    "softmax",
    "softmax_ref",
    "swiglu",
    "threshold",
    "zero",
]

_FIXED_TILE = 1024
_PIXELS = (np.uint8, np.int16, np.int32)
_PRODUCTS = {"i8": (np.int8, np.int16, np.int32), "i16": (np.int16, np.int32), "bf16": (bfloat16, np.float32)}
_BLOCKS = {
    AIEArch.AIE2: {"i8": (4, 8, 8), "i16": (4, 4, 4), "bf16": (4, 8, 4)},
    AIEArch.AIE2p: {"i8": (8, 8, 8), "i16": (4, 4, 8), "bf16": (4, 8, 8)},
}
_ZERO = """#include <aie_api/aie.hpp>

extern "C" void zero(uint8_t* out) {{
  for (int i = 0; i < {whole}; i += 64) aie::store_v(out + i, aie::zeros<uint8_t, 64>());
  for (int i = {whole}; i < {size}; ++i) out[i] = 0;
}}
"""


class _Stock(AmdKernel):
    def __init__(self, symbol: str, arg_types: Sequence[Any], *macros: str) -> None:
        file = amd_file(symbol)
        own = None if amd_source(file, current_arch()) else stock_source(symbol)
        if own is not None:
            warnings.warn(
                f"iron.kernels: anytile's own {own.name} stands in for AMD's {symbol}. It may round "
                "differently, so a tolerance that holds here may not on a card; set MLIR_AIE_DIR to a "
                "checkout of mlir-aie to run AMD's",
                stacklevel=user_frame()[1],
            )
        super().__init__(file, symbol, arg_types, macros, own)


class _Product(_Stock):
    zero: Kernel
    """Clears an accumulator."""
    mac_dims: tuple[int, int, int]
    """The blocks (r, s, t) that the vector form wants: A in r x s, B in s x t, and C in r x t."""


def _one_of(
    kernel: str, dtype: DTypeLike, allowed: Sequence[DTypeLike], role: str = "dtype"
) -> np.dtype[Any]:
    known = [np.dtype(each) for each in allowed]
    if (given := np.dtype(dtype)) not in known:
        raise ValueError(
            f"kernels.{kernel}: {role} must be {' or '.join(map(str, known))}, not {given}{user_line()}"
        )
    return given


def _width(dtype: np.dtype[Any]) -> str:
    return f"BIT_WIDTH={8 * dtype.itemsize}"


def _form(vectorized: bool) -> str:
    return "vector" if vectorized else "scalar"


def _fixed(
    kernel: str, symbol: str, arrays: int, tile_size: int, dtype: DTypeLike = bfloat16
) -> ExternalFunction:
    if tile_size != _FIXED_TILE:
        raise ValueError(f"kernels.{kernel}: tile_size must be {_FIXED_TILE}, not {tile_size}{user_line()}")
    return _Stock(symbol, [array_of((tile_size,), _one_of(kernel, dtype, [bfloat16]))] * arrays)


def passthrough(
    tile_size: int = 4096, dtype: DTypeLike = np.int32, use_chess: bool = False
) -> ExternalFunction:
    """`(in, out, count)`"""
    tile = array_of((tile_size,), kind := _one_of("passthrough", dtype, _PIXELS))
    return _Stock("passThroughLine", [tile, tile, np.int32], _width(kind))


def zero(
    tile_size: int | Sequence[int] = 1024,
    dtype: DTypeLike = np.int32,
    *,
    vectorized: bool = True,
    use_chess: bool = False,
) -> ExternalFunction:
    """`(out)`. `tile_size` may be a shape."""
    shape = np.atleast_1d(tile_size).tolist()
    tile = array_of(shape, dtype)
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    text = _ZERO.format(size=size, whole=size // 64 * 64 if vectorized else 0)
    return ExternalFunction(
        "zero", f"zero_{size}_{_form(vectorized)}.o", source_string=text, arg_types=[tile]
    )


def scale(
    tile_size: int = 1024, dtype: DTypeLike = np.int32, vectorized: bool = True, use_chess: bool = False
) -> ExternalFunction:
    """`(in, out, factor, count)`, where the factor is an array of one int32."""
    tile = array_of((tile_size,), kind := _one_of("scale", dtype, (np.int16, np.int32)))
    types = [tile, tile, array_of((1,), np.int32), np.int32]
    return _Stock(f"vector_scalar_mul_{_form(vectorized)}", types, _width(kind))


def add(tile_size: int = 1024, dtype: DTypeLike = bfloat16, vectorized: bool = True) -> ExternalFunction:
    """`(a, b, out)`"""
    return _fixed("add", f"eltwise_add_bf16_{_form(vectorized)}", 3, tile_size, dtype)


def mul(tile_size: int = 1024, dtype: DTypeLike = bfloat16, vectorized: bool = True) -> ExternalFunction:
    """`(a, b, out)`"""
    return _fixed("mul", f"eltwise_mul_bf16_{_form(vectorized)}", 3, tile_size, dtype)


def relu(tile_size: int = 1024) -> ExternalFunction:
    """`(in, out)`"""
    return _fixed("relu", "bf16_relu", 2, tile_size)


def gelu(tile_size: int = 1024) -> ExternalFunction:
    """`(in, out)`, in the form with tanh."""
    return _fixed("gelu", "gelu_bf16", 2, tile_size)


def silu(tile_size: int = 1024) -> ExternalFunction:
    """`(in, out)`"""
    return _fixed("silu", "silu_bf16", 2, tile_size)


def swiglu(tile_size: int = 1024) -> ExternalFunction:
    """`(in, w1, w2, out)`"""
    return _fixed("swiglu", "swiglu_bf16", 4, tile_size)


def bf16_exp(tile_size: int = 1024) -> ExternalFunction:
    """`(in, out)`"""
    return _fixed("bf16_exp", "exp_bf16_1024", 2, tile_size)


def softmax(tile_size: int = 1024) -> ExternalFunction:
    """`(in, out, count)`"""
    if tile_size % 32:
        raise ValueError(f"kernels.softmax: tile_size must be a multiple of 32, not {tile_size}{user_line()}")
    return _Stock("softmax_bf16", [*[array_of((tile_size,), bfloat16)] * 2, np.int32])


def _word(dtype: np.dtype[Any]) -> Any:
    """The least that a DMA moves."""
    return array_of((4 // dtype.itemsize,), dtype)


def _reduction(name: str, tile_size: int, dtype: np.dtype[Any], vectorized: bool) -> ExternalFunction:
    symbol = f"reduce_{name}_{_form(vectorized)}{'_bfloat16' if dtype == bfloat16 else ''}"
    return _Stock(symbol, [array_of((tile_size,), dtype), _word(dtype), np.int32])


def reduce_add(
    tile_size: int = 1024, dtype: DTypeLike = np.int32, vectorized: bool = True
) -> ExternalFunction:
    """`(in, out, count)`"""
    return _reduction("add", tile_size, _one_of("reduce_add", dtype, [np.int32]), vectorized)


def reduce_min(
    tile_size: int = 1024, dtype: DTypeLike = np.int32, vectorized: bool = True
) -> ExternalFunction:
    """`(in, out, count)`"""
    return _reduction("min", tile_size, _one_of("reduce_min", dtype, [np.int32]), vectorized)


def reduce_max(
    tile_size: int = 1024, dtype: DTypeLike = np.int32, vectorized: bool = True
) -> ExternalFunction:
    """`(in, out, count)`. For bfloat16, `out` has two elements and the first is the result."""
    return _reduction("max", tile_size, _one_of("reduce_max", dtype, [np.int32, bfloat16]), vectorized)


def compute_max(dtype: DTypeLike = np.int32) -> ExternalFunction:
    """`(a, b, out)`: the greater of two results of `reduce_max`."""
    kind = _one_of("compute_max", dtype, [np.int32, bfloat16])
    return _Stock("compute_max_bfloat16" if kind == bfloat16 else "compute_max", [_word(kind)] * 3)


def mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: DTypeLike = np.int16,
    output_dtype: DTypeLike = np.int16,
    vectorized: bool = True,
    b_col_maj: bool = False,
    c_col_maj: bool = False,
    use_chess: bool = False,
    emulate_bf16_mmul_with_bfp16: bool = False,
) -> _Product:
    """`(a, b, c)` adds a @ b to c. Its `mac_dims` are those of the current device."""
    narrow = dtype_to_str(_one_of("mm", input_dtype, (np.int8, np.int16, bfloat16), "input_dtype"))
    wide = dtype_to_str(_one_of("mm", output_dtype, _PRODUCTS[narrow], f"output_dtype for {narrow}"))
    arch = max(get_current_device().arch, AIEArch.AIE2)
    emulated = emulate_bf16_mmul_with_bfp16 and narrow == "bf16" and arch is AIEArch.AIE2p
    switches = {
        "B_COL_MAJ": b_col_maj,
        "C_COL_MAJ": c_col_maj,
        "AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16": emulated,
    }
    macros = [f"DIM_M={dim_m}", f"DIM_K={dim_k}", f"DIM_N={dim_n}", f"{narrow}_{wide}_ONLY"]
    a, b = array_of((dim_m * dim_k,), input_dtype), array_of((dim_k * dim_n,), input_dtype)
    c, form = array_of((dim_m * dim_n,), output_dtype), "" if vectorized else "scalar_"
    kernel = _Product(f"matmul_{form}{narrow}_{wide}", [a, b, c], *macros, *filter(switches.get, switches))
    kernel.zero = kernel.sibling(f"zero_{form}{wide}", [c])
    kernel.mac_dims = (8, 8, 8) if emulated else _BLOCKS[arch][narrow]
    return kernel


class _CascadeProduct(AmdKernel):
    """It is `get_only`, for a cascade's last core; `put_only` is for the first, and `put_get` between."""

    mac_dims = (1, 1, 1)

    def __init__(self, suffix: str, arg_types: Sequence[Any], macros: Sequence[str]) -> None:
        symbol = f"matmul_scalar_cascade_{{}}_{suffix}".format
        super().__init__("cascade_mm.cc", symbol("get_only"), arg_types, macros)
        self.get_only = self
        self.put_only, self.put_get = (
            self.sibling(symbol(role), arg_types) for role in ("put_only", "put_get")
        )
        self.zero = self.sibling(f"zero_scalar_{suffix.partition('_')[2]}", arg_types[2:])


def cascade_mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: DTypeLike = np.int16,
    output_dtype: DTypeLike = np.int16,
    use_chess: bool = False,
) -> _CascadeProduct:
    """`(a, b, c)`. It needs AMD's C++."""
    narrow = dtype_to_str(_one_of("cascade_mm", input_dtype, (np.int16, bfloat16), "input_dtype"))
    wide = dtype_to_str(_one_of("cascade_mm", output_dtype, _PRODUCTS[narrow], f"output_dtype for {narrow}"))
    a, b = array_of((dim_m * dim_k,), input_dtype), array_of((dim_k * dim_n,), input_dtype)
    macros = f"DIM_M={dim_m}", f"DIM_K={dim_k}", f"DIM_N={dim_n}"
    return _CascadeProduct(f"{narrow}_{wide}", [a, b, array_of((dim_m * dim_n,), output_dtype)], macros)


def mm_zero(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    output_dtype: DTypeLike = np.int16,
    vectorized: bool = True,
    use_chess: bool = False,
) -> Kernel:
    """`(c)` clears the accumulator of `mm`."""
    kind = _one_of("mm_zero", output_dtype, (*_PRODUCTS["i8"], *_PRODUCTS["bf16"]), "output_dtype")
    narrow = bfloat16 if kind in _PRODUCTS["bf16"] else np.int8 if kind == np.int8 else np.int16
    return mm(dim_m, dim_k, dim_n, narrow, kind, vectorized).zero


def mv(
    dim_m: int = 32,
    dim_k: int = 32,
    input_dtype: DTypeLike = np.int16,
    output_dtype: DTypeLike = np.int32,
    vectorized: bool = True,
    use_chess: bool = False,
) -> _Product:
    """`(a, b, c)` adds the matrix a times the vector b to c."""
    narrow = _one_of("mv", input_dtype, [np.int16], "input_dtype")
    c = array_of((dim_m,), _one_of("mv", output_dtype, [np.int32], "output_dtype"))
    types = [array_of((dim_m * dim_k,), narrow), array_of((dim_k,), narrow), c]
    form = "vectorized" if vectorized else "scalar"
    kernel = _Product(f"matvec_{form}_i16_i32", types, f"DIM_M={dim_m}", f"DIM_K={dim_k}")
    kernel.zero = kernel.sibling(f"zero_{form}_i32", [c])
    return kernel


def _colours(symbol: str, in_bytes: int, out_bytes: int) -> ExternalFunction:
    return _Stock(symbol, [array_of((in_bytes,), np.uint8), array_of((out_bytes,), np.uint8), np.int32])


def rgba2gray(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    """`(in, out, width)`"""
    return _colours("rgba2grayLine", 4 * line_width, line_width)


def rgba2hue(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    """`(in, out, width)`"""
    return _colours("rgba2hueLine", 4 * line_width, line_width)


def gray2rgba(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    """`(in, out, width)`"""
    return _colours("gray2rgbaLine", line_width, 4 * line_width)


def filter2d(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    """`(above, row, below, out, width, weights)`"""
    return _Stock(
        "filter2dLine", [*[array_of((line_width,), np.uint8)] * 4, np.int32, array_of((3, 3), np.int16)]
    )


def _lines(
    symbol: str, arrays: int, line_width: int, dtype: np.dtype[Any], *scalars: Any
) -> ExternalFunction:
    return _Stock(symbol, [*[array_of((line_width,), dtype)] * arrays, np.int32, *scalars], _width(dtype))


def threshold(
    line_width: int = 1920, dtype: DTypeLike = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    """`(in, out, width, threshold, greatest, kind)`"""
    level = np.int32 if (kind := _one_of("threshold", dtype, _PIXELS)) == np.int32 else np.int16
    return _lines("thresholdLine", 2, line_width, kind, level, level, np.int8)


def bitwise_or(
    line_width: int = 1920, dtype: DTypeLike = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    """`(a, b, out, width)`"""
    return _lines("bitwiseORLine", 3, line_width, _one_of("bitwise_or", dtype, _PIXELS))


def bitwise_and(
    line_width: int = 1920, dtype: DTypeLike = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    """`(a, b, out, width)`"""
    return _lines("bitwiseANDLine", 3, line_width, _one_of("bitwise_and", dtype, _PIXELS))


def add_weighted(
    line_width: int = 1920, dtype: DTypeLike = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    """`(a, b, out, width, alpha, beta, gamma)`"""
    gamma = np.int8 if (kind := _one_of("add_weighted", dtype, _PIXELS[:2])) == np.uint8 else np.int16
    return _lines("addWeightedLine", 3, line_width, kind, np.int16, np.int16, gamma)


def _widened(function: Any, x: ArrayLike) -> NDArray[Any]:
    """Computed in float64, and rounded once to the type of `x`."""
    given = np.asarray(x)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(function(given.astype(np.float64))).reshape(given.shape).astype(given.dtype)


def relu_ref(x: ArrayLike) -> NDArray[Any]:
    return _widened(lambda v: np.maximum(v, 0), x)


def silu_ref(x: ArrayLike) -> NDArray[Any]:
    return _widened(lambda v: v / (1 + np.exp(-v)), x)


def gelu_ref(x: ArrayLike) -> NDArray[Any]:
    return _widened(lambda v: v / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (v + 0.044715 * v**3))), x)


def bf16_exp_ref(x: ArrayLike) -> NDArray[Any]:
    return _widened(np.exp, x)


def softmax_ref(x: ArrayLike, tile_size: int = 1024) -> NDArray[Any]:
    """Over each run of `tile_size` elements."""

    def by_tile(values: NDArray[Any]) -> Any:
        tiles = values.reshape(-1, tile_size)
        powers = np.exp(tiles - tiles.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    return _widened(by_tile, x)


def __getattr__(name: str) -> Any:
    if name not in _convolutions.__all__:
        raise AttributeError(f"kernels.{name} is not supported; give its C++ to an ExternalFunction instead")
    return getattr(_convolutions, name)
