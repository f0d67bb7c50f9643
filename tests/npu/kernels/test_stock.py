"""The kernels that stand in for mlir-aie's own."""

import colorsys

import numpy as np
import pytest
import scipy.ndimage
import scipy.special
from ml_dtypes import bfloat16

from anytile.npu._stock import stock_source

TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "bf16": bfloat16, "f32": np.float32}
PAIRS = ["i8_i8", "i8_i16", "i8_i32", "i16_i16", "i16_i32", "bf16_bf16", "bf16_f32"]
SIZES = ["-DDIM_M=16", "-DDIM_K=24", "-DDIM_N=32"]


@pytest.fixture(scope="module")
def stock(build):
    def call(symbol, *arguments, arch="aie2", flags=(), result=-1):
        return build(stock_source(symbol).read_text(), arch, flags)(symbol, *arguments, result=result)

    return call


def test_a_symbol_of_two_files_goes_with_its_neighbours():
    assert stock_source("zero_scalar_i32", ["matvec_scalar_i16_i32"]).name == "mv.cc"
    assert stock_source("zero_scalar_i32", ["matmul_i16_i32"]).name == "mm.cc"
    assert stock_source("matmul_f32_f32") is None


def test_pass_through(stock):
    x = np.arange(100, dtype=np.int16)
    got = stock("passThroughTile", x, np.zeros_like(x), 9, 10, flags=["-DBIT_WIDTH=16"])
    np.testing.assert_array_equal(got, np.where(x < 90, x, 0))


@pytest.mark.parametrize("form", ["scalar", "vector"])
class TestBothForms:
    def test_scale(self, stock, form):
        x = np.arange(100, dtype=np.int32) << 20
        got = stock(f"vector_scalar_mul_{form}", x, x, np.int32([-77]), 100, result=1)
        np.testing.assert_array_equal(got, x * -77)

    def test_elementwise(self, stock, rng, form):
        a, b = rng.normal(size=(2, 1024)).astype(bfloat16)
        np.testing.assert_array_equal(stock(f"eltwise_add_bf16_{form}", a, b, a), a + b)
        np.testing.assert_array_equal(stock(f"eltwise_mul_bf16_{form}", a, b, a), a * b)
        np.testing.assert_array_equal(stock(f"eltwise_mul_add_bf16_{form}", a, b, a, 1), a * b)

    def test_reductions(self, stock, rng, form):
        x = rng.integers(-9999, 9999, 203).astype(np.int32)
        for name, want in {"add": x.sum(), "min": x.min(), "max": x.max()}.items():
            assert stock(f"reduce_{name}_{form}", x, x[:1], x.size)[0] == want
        y = (-abs(x) - 1).astype(bfloat16)
        assert stock(f"reduce_max_{form}_bfloat16", y, y[:1], y.size)[0] == y.max()


def test_activations(stock, rng):
    x, w1, w2 = (3 * rng.normal(size=(3, 1024))).astype(bfloat16)
    wide = x.astype(np.float64)
    gate = wide * w2
    for got, want in [
        (stock("bf16_relu", x, x), np.maximum(wide, 0)),
        (stock("silu_bf16", x, x), wide * scipy.special.expit(wide)),
        (
            stock("gelu_bf16", x, x),
            wide / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3))),
        ),
        (stock("swiglu_bf16", x, w1, w2, x), wide * w1 * gate * scipy.special.expit(gate)),
        (stock("softmax_bf16", x, x, 1024), scipy.special.softmax(wide)),
    ]:
        np.testing.assert_allclose(got.astype(np.float64), want, rtol=2**-8, atol=1e-14)


def test_activations_reach_their_limits(stock):
    x = np.resize([np.inf, -np.inf, np.nan, 2.0**127, -(2.0**127)], 1024).astype(bfloat16)
    for symbol in ("silu_bf16", "gelu_bf16"):
        np.testing.assert_array_equal(stock(symbol, x, x)[:5].astype(float), [np.inf, 0, np.nan, 2.0**127, 0])


def blocked(matrix, rows, columns):
    return matrix.reshape(-1, rows, matrix.shape[1] // columns, columns).swapaxes(1, 2).ravel()


def operands(rng, pair):
    given, gives = (TYPES[name] for name in pair.split("_"))
    a, b, c = (rng.integers(-3, 4, shape) for shape in [(16, 24), (24, 32), (16, 32)])
    return a.astype(given), b.astype(given), c.astype(gives), (a @ b + c).astype(gives)


@pytest.mark.parametrize("pair", PAIRS)
def test_matmul(stock, rng, pair):
    a, b, c, want = operands(rng, pair)
    r, s, t = {"i8": (4, 8, 8), "i16": (4, 4, 4), "bf16": (4, 8, 4)}[pair.split("_")[0]]
    np.testing.assert_array_equal(stock(f"matmul_scalar_{pair}", a, b, c, flags=SIZES), want)
    got = stock(f"matmul_{pair}", blocked(a, r, s), blocked(b, s, t), blocked(c, r, t), flags=SIZES)
    np.testing.assert_array_equal(got, blocked(want, r, t))
    assert not stock(f"zero_{pair.split('_')[1]}", c, flags=SIZES).any()


@pytest.mark.parametrize(
    ("pair", "r", "s"), [("i16_i32", 4, 4), pytest.param("i8_i32", 8, 8, marks=pytest.mark.slow)]
)
def test_matmul_with_transposed_operands_on_aie2p(stock, rng, pair, r, s):
    a, b, c, want = operands(rng, pair)
    options = {"arch": "aie2p", "flags": [*SIZES, f"-D{pair}_ONLY", "-DB_COL_MAJ", "-DC_COL_MAJ"]}
    np.testing.assert_array_equal(stock(f"matmul_scalar_{pair}", a, b.T, c.T, **options), want.T)
    got = stock(f"matmul_{pair}", blocked(a, r, s), blocked(b.T, 8, s), blocked(c.T, 8, r), **options)
    np.testing.assert_array_equal(got, blocked(want.T, 8, r))


def test_block_floating_point_loses_what_is_small_beside_its_neighbours(stock):
    a = np.resize([64, 3, 0.5, -0.5, 0, 0, 0, 0], (8, 8)).astype(bfloat16)
    flags = [
        "-DDIM_M=8",
        "-DDIM_K=8",
        "-DDIM_N=8",
        "-Dbf16_f32_ONLY",
        "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16",
    ]
    got = stock(
        "matmul_bf16_f32", a, np.eye(8, dtype=bfloat16), np.zeros(64, np.float32), arch="aie2p", flags=flags
    )
    assert got[:4].tolist() == [64, 3, 0, 0]


def test_matvec(stock, rng):
    a, b = rng.integers(-999, 999, (32, 32)).astype(np.int16), rng.integers(-999, 999, 32).astype(np.int16)
    c = np.arange(32, dtype=np.int32)
    want = a.astype(np.int32) @ b + c
    np.testing.assert_array_equal(stock("matvec_scalar_i16_i32", a, b, c), want)
    np.testing.assert_array_equal(stock("matvec_vectorized_i16_i32", blocked(a, 32, 2), b, c), want)


def test_colours(stock, rng):
    rgba = rng.integers(0, 256, (64, 4), np.uint8)
    line = np.zeros(64, np.uint8)
    gray = stock("rgba2grayLine", rgba, line, 64)
    np.testing.assert_allclose(gray, rgba @ [0.299, 0.587, 0.114, 0], atol=0.51)
    np.testing.assert_array_equal(stock("gray2rgbaLine", gray, rgba, 64), np.c_[gray, gray, gray, line + 255])
    hues = 255 * np.array([colorsys.rgb_to_hsv(*pixel[:3] / 255)[0] for pixel in rgba])
    assert abs((stock("rgba2hueLine", rgba, line, 64) - hues + 128) % 256 - 128).max() <= 1.6


def test_hue_divides_exactly_on_aie2p(stock, rng):
    rgba = np.vstack([rng.integers(0, 256, (1000, 4)), rng.integers(0, 3, (100, 4))])
    rgb, pixels = rgba[:, :3], np.arange(len(rgba))
    top, spread = rgb.argmax(1), np.ptp(rgb, axis=1)
    twice = 170 * top + np.trunc(85 * (rgb[pixels, top - 2] - rgb[pixels, top - 1]) / np.maximum(spread, 1))
    got = stock("rgba2hueLine", rgba.astype(np.uint8), np.zeros(1100, np.uint8), 1100, arch="aie2p")
    np.testing.assert_array_equal(got, np.ceil(twice / 2) % 256)


def test_lines_of_pixels(stock, rng):
    image = rng.integers(0, 256, (3, 64), np.uint8)
    a, b, _ = image
    above = a > 100
    for kind, want in enumerate([above * 200, ~above * 200, np.minimum(a, 100), above * a, ~above * a]):
        np.testing.assert_array_equal(stock("thresholdLine", a, b, 64, 100, 200, kind), want)
    np.testing.assert_array_equal(stock("bitwiseORLine", a, b, a, 64), a | b)
    np.testing.assert_array_equal(stock("bitwiseANDLine", a, b, a, 64), a & b)
    weighted = stock("addWeightedLine", a, b, a, 64, 1 << 14, 1 << 13, 3)
    np.testing.assert_array_equal(weighted, np.minimum(a.astype(int) + b // 2 + 3, 255))
    weights = np.int16([[0, 1, 0], [2, -4, 1], [0, 1, 0]])
    want = scipy.ndimage.correlate(image.astype(int), weights, mode="nearest")[1].clip(0, 255)
    np.testing.assert_array_equal(stock("filter2dLine", *image, a, 64, weights << 12, result=3), want)
