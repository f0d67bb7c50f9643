"""The convolutions of `iron.kernels`. anytile has no C++ of its own for them, so they need AMD's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import int8, uint8, uint16
from numpy.typing import DTypeLike

from anytile.backend.support import user_line
from anytile.npu.iron._amd_kernels import AmdKernel
from anytile.npu.iron.dtype import array_of

__all__ = [
    "bn_conv2dk1_i8",
    "bn_conv2dk1_input_split_partial_put_ui8",
    "bn_conv2dk1_input_split_partial_skip_get",
    "bn_conv2dk1_partial_get_relu_i8",
    "bn_conv2dk1_partial_put_i8",
    "bn_conv2dk1_relu",
    "bn_conv2dk1_relu_xy_pool_padded",
    "bn_conv2dk1_skip",
    "bn_conv2dk3",
    "bn_conv2dk3_dw",
    "bn_conv2dk3_dw_out_split",
    "bn_fc_relu_ui16_pad",
    "conv2dk1",
    "conv2dk1_i8",
    "conv2dk1_skip",
    "conv2dk1_skip_init",
    "conv2dk3",
    "conv2dk14",
]

_Array = tuple[int, DTypeLike]


def _kernel(file: str, symbol: str, arrays: Sequence[_Array], integers: int, macros: str = "") -> AmdKernel:
    types: list[Any] = [array_of((size,), dtype) for size, dtype in arrays]
    return AmdKernel(f"{file}.cc", symbol, types + [np.int32] * integers, macros.split())


def _by_activation(name: str, dtype: DTypeLike, arrays: Sequence[_Array], integers: int) -> AmdKernel:
    if np.dtype(dtype) not in (int8, uint8):
        raise ValueError(
            f"kernels.{name}: act_dtype must be int8 or uint8, not {np.dtype(dtype)}{user_line()}"
        )
    suffix, macros = ("i8", "INT8_ACT") if np.dtype(dtype) == int8 else ("ui8", "")
    return _kernel(name, f"{name}_{suffix}", arrays, integers, macros)


def _pointwise(width: int, inputs: int, outputs: int, given: DTypeLike, result: DTypeLike) -> list[_Array]:
    """A row of the image, the weights, and a row of the result."""
    return [(width * inputs, given), (inputs * outputs, int8), (width * outputs, result)]


def conv2dk1(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: DTypeLike = int8
) -> AmdKernel:
    arrays = _pointwise(input_width, input_channels, output_channels, act_dtype, uint8)
    return _by_activation("conv2dk1", act_dtype, arrays, 4)


def conv2dk1_i8(input_width: int = 32, input_channels: int = 64, output_channels: int = 64) -> AmdKernel:
    arrays = _pointwise(input_width, input_channels, output_channels, int8, int8)
    return _kernel("conv2dk1_i8", "conv2dk1_i8", arrays, 4, "INT8_ACT")


def conv2dk3(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: DTypeLike = int8,
    weight_output_channels: int | None = None,
) -> AmdKernel:
    rows = [(input_width * input_channels, act_dtype)] * 3
    weights = 9 * input_channels * (weight_output_channels or output_channels), int8
    return _by_activation("conv2dk3", act_dtype, [*rows, weights, (input_width * output_channels, uint8)], 8)


def conv2dk1_skip(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: DTypeLike = int8
) -> AmdKernel:
    halves, row = [(input_width * (input_channels // 2), uint8)] * 2, input_width * output_channels
    arrays = [*halves, (input_channels * output_channels, int8), (row, uint8), (row, act_dtype)]
    return _by_activation("conv2dk1_skip", act_dtype, arrays, 5)


def conv2dk1_skip_init(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: DTypeLike = int8,
    skip_input_channels: int | None = None,
) -> AmdKernel:
    halves, skipped = (
        [(input_width * (input_channels // 2), uint8)] * 2,
        skip_input_channels or input_channels,
    )
    weights = (input_channels + skipped) * output_channels, int8
    arrays = [*halves, weights, (input_width * output_channels, uint8), (input_width * skipped, act_dtype)]
    return _by_activation("conv2dk1_skip_init", act_dtype, arrays, 7)


def conv2dk14(
    input_width: int = 224, input_channels: int = 16, output_channels: int = 16, kernel_width: int = 14
) -> AmdKernel:
    patches, rgba_patch = input_width // kernel_width, 4 * kernel_width**2
    arrays = (
        (patches * rgba_patch, uint8),
        (output_channels * rgba_patch, int8),
        (8 * output_channels * patches, int8),
    )
    return _kernel("../aie2p/conv2dk14", "conv2dk14_i8", arrays, 5)


# MobileNet's bottleneck blocks.

_K1, _K1_RELU, _K1_SKIP = (f"bottleneck/bn_conv2dk1_{name}" for name in ("i8", "relu", "skip"))
_DEPTHWISE = "bottleneck/bn_conv2dk3_dw"


def bn_conv2dk1_relu(input_width: int = 32, input_channels: int = 64, output_channels: int = 64) -> AmdKernel:
    arrays = _pointwise(input_width, input_channels, output_channels, int8, uint8)
    return _kernel(_K1_RELU, "conv2dk1_relu_i8_ui8", arrays, 4, "REGULAR INT8_ACT")


def bn_conv2dk1_i8(input_width: int = 32, input_channels: int = 64, output_channels: int = 64) -> AmdKernel:
    arrays = _pointwise(input_width, input_channels, output_channels, uint8, int8)
    return _kernel(_K1, "conv2dk1_ui8_i8", arrays, 4, "REGULAR SCALAR")


def bn_conv2dk1_skip(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, skip_dtype: DTypeLike = uint8
) -> AmdKernel:
    if (kind := np.dtype(skip_dtype)) not in (int8, uint8):
        raise ValueError(
            f"kernels.bn_conv2dk1_skip: skip_dtype must be int8 or uint8, not {kind}{user_line()}"
        )
    arrays = _pointwise(input_width, input_channels, output_channels, uint8, int8)
    name, macro = ("ui8", "UNSIGNED_SKIP") if kind == uint8 else ("i8", "")
    skip = input_width * output_channels, kind
    return _kernel(_K1_SKIP, f"conv2dk1_skip_ui8_{name}_i8", [*arrays, skip], 5, f"REGULAR SCALAR {macro}")


def bn_conv2dk3(input_width: int = 32, input_channels: int = 64, output_channels: int = 64) -> AmdKernel:
    rows, weights = [(input_width * input_channels, int8)] * 3, (9 * input_channels * output_channels, int8)
    arrays = [*rows, weights, (input_width // 2 * output_channels, uint8)]
    return _kernel("bottleneck/bn_conv2dk3", "conv2dk3_stride2_i8", arrays, 8)


def _depthwise(width: int, channels: int) -> list[_Array]:
    return [*[(width * channels, uint8)] * 3, (9 * channels, int8)]


def bn_conv2dk3_dw(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, stride: int = 1
) -> AmdKernel:
    if stride not in (1, 2):
        raise ValueError(f"kernels.bn_conv2dk3_dw: stride must be 1 or 2, not {stride}{user_line()}")
    arrays = [*_depthwise(input_width, input_channels), (input_width // stride * output_channels, uint8)]
    symbol = f"conv2dk3_dw_stride{stride}_relu_ui8_ui8"
    return _kernel(_DEPTHWISE, symbol, arrays, 8, f"REGULAR SCALAR STRIDE{stride}")


def bn_conv2dk1_relu_xy_pool_padded(
    input_width: int = 7,
    input_channels: int = 80,
    output_channels: int = 1280,
    weight_chunk_count: int | None = None,
) -> AmdKernel:
    weights = weight_chunk_count or input_channels * output_channels, int8
    arrays = (input_width * input_channels, int8), weights, (output_channels, uint16)
    symbol = "conv2dk1_xy_pool_fused_relu_large_padded_i8_ui8"
    return _kernel(_K1_RELU, symbol, arrays, 8, "SCALAR CONV_XYPOOL_FUSED_LARGE_PADDED INT8_ACT")


def bn_fc_relu_ui16_pad(
    input_channels: int = 1280, output_channels: int = 16, weight_chunk_count: int | None = None
) -> AmdKernel:
    weights = weight_chunk_count or input_channels * output_channels, int8
    arrays = (input_channels, uint16), weights, (output_channels, uint16)
    return _kernel(_K1_RELU, "post_L2_conv2dk1_relu_i16_ui16_pad", arrays, 5, "SCALAR POSTL2_PAD UINT16_ACT")


# Blocks 13 and 14, whose halves pass their sums along a cascade.


def _block(index: int) -> int:
    if index not in (13, 14):
        raise ValueError(f"kernels: block_index must be 13 or 14, not {index}{user_line()}")
    return index


def bn_conv2dk1_partial_put_i8(
    input_width: int = 7, input_channels: int = 80, weight_count: int = 4800, *, block_index: int = 13
) -> AmdKernel:
    n, arrays = _block(block_index), [(input_width * input_channels, int8), (weight_count, int8)]
    symbol = f"bn{n}_1_conv2dk1_i8_ui8_partial_width_put_new"
    return _kernel(_K1, symbol, arrays, 7, f"BN{n}_1_PARTIAL_PUT_I8_CAS_WIDTH_NEW")


def bn_conv2dk1_partial_get_relu_i8(
    input_width: int = 7,
    input_channels: int = 80,
    output_channels: int = 480,
    weight_count: int = 4800,
    *,
    block_index: int = 13,
) -> AmdKernel:
    arrays = (
        (input_width * input_channels, int8),
        (weight_count, int8),
        (input_width * output_channels, uint8),
    )
    symbol = f"bn{_block(block_index)}_1_conv2dk1_i8_ui8_partial_width_get_new"
    return _kernel(_K1_RELU, symbol, arrays, 9, f"BN{block_index}_1_PARTIAL_GET_I8_CAS_WIDTH_NEW")


def bn_conv2dk3_dw_out_split(
    input_width: int = 7,
    input_channels: int = 480,
    output_split_channels: int = 240,
    *,
    block_index: int = 13,
) -> AmdKernel:
    n, halves = _block(block_index), [(input_width * output_split_channels, uint8)] * 2
    arrays = [*_depthwise(input_width, input_channels), *halves]
    return _kernel(_DEPTHWISE, f"bn{n}_conv2dk3_ui8_out_split", arrays, 8, f"SCALAR BN{n} STRIDE1_OUT_SPLIT")


def bn_conv2dk1_input_split_partial_put_ui8(
    input_width: int = 7, input_channels: int = 240, weight_count: int = 9600, *, block_index: int = 13
) -> AmdKernel:
    n, arrays = _block(block_index), [(input_width * input_channels, uint8), (weight_count, int8)]
    symbol = f"bn{n}_1_conv2dk1_ui8_ui8_input_split_partial_width_put_new"
    return _kernel(_K1, symbol, arrays, 7, f"BN{n}_1_INPUT_SPLIT_PARTIAL_PUT_UI8_UI8_CAS_WIDTH_NEW")


def bn_conv2dk1_input_split_partial_skip_get(
    input_width: int = 7,
    input_channels: int = 240,
    output_channels: int = 80,
    weight_count: int = 9600,
    *,
    block_index: int = 13,
) -> AmdKernel:
    n, row = _block(block_index), (input_width * output_channels, int8)
    arrays = (input_width * input_channels, uint8), (weight_count, int8), row, row
    symbol = f"bn_{n}_2_conv2dk1_ui8_i8_i8_scalar_input_split_partial_width_get_new"
    return _kernel(_K1_SKIP, symbol, arrays, 10, f"BN{n}_1_INPUT_SPLIT_PARTIAL_GET_UI8_I8_I8_CAS_WIDTH_NEW")
