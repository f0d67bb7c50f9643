"""Block floating point."""

import numpy as np

import anytile as at

SOURCE = """#include <aie_api/aie.hpp>
extern "C" void product(float* x, bfp16ebs8* y) {
  const auto load = [&](int n) { return aie::accum<accfloat, 64>(aie::load_v<64>(x + 64 * n)); };
  aie::block_vector_output_buffer_stream<bfp16ebs8, 64> out(y);
  out << load(0).to_vector<bfp16ebs8>();
  aie::set_rounding(aie::rounding_mode::conv_even);
  out.seek(1);
  out.push(load(1).to_vector<bfp16ebs8>());
  aie::block_vector_input_buffer_stream<bfp16ebs8, 64> in(y);
  const auto a = in.pop_seek(1), b = in.pop();
  out.seek(-2);
  out << mac_8x8_8x8T(a, b, aie::accum<accfloat, 64>(a)).to_vector<bfp16ebs8>();
  out.seek(1);
  out << b;
}
"""


def blocks(rows, rounding):
    """The bytes of each row of eight, and the values that they stand for."""
    exponents = np.floor(np.log2(np.abs(rows).max(axis=1, keepdims=True)))
    mantissas = np.clip(rounding(rows / 2 ** (exponents - 6)), -128, 127)
    return np.hstack([exponents + 127, mantissas % 256]).astype(np.uint8), mantissas * 2 ** (exponents - 6)


def test_values_round_to_blocks_and_multiply_exactly(mlir):
    kind, types = '32x!aiex.bfp<"v8bfp16ebs8">', "(memref<128xf32>, memref<{}>)"
    design = mlir.through_core(
        f"func.call @product(%x, %y) : {types.format(kind)} -> ()",
        declare=f"func.func private @product{types.format(kind)}",
        kind="128xf32",
        result=kind,
    )
    design.write_text(design.read_text().replace("npu1_1col", "npu2_1col"))
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((2, 8, 8)) * 2.0 ** rng.integers(-3, 3, (2, 8, 1))).astype(np.float32)
    with at.device("npu:npu2") as dev:
        found = dev.kernel(design, link=mlir.write("product.cc", SOURCE))(x).numpy().reshape(4, 8, 9)
    (floored, a), (nearest, b) = blocks(x[0].astype(float), np.floor), blocks(x[1].astype(float), np.rint)
    assert np.array_equal(found, [floored, blocks(a + a @ b.T, np.rint)[0], nearest, nearest])
