"""What each call of the compute API does, against NumPy."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import special

ONE_ROUND = """
compute_kernel_hw_startup(0, 1, 16);
cb_wait_front(0, 4); cb_wait_front(1, 4); cb_reserve_back(16, 4);
CASES
cb_pop_front(0, 4); cb_pop_front(1, 4); cb_push_back(16, 4);"""
HELPERS = """
    #include "api/compute/compute_kernel_api.h"
    #include "compute_kernel_api/eltwise_unary/exp.h"
    #define EACH(...) for (uint32_t t = 0; t < 4; ++t) { \\
      tile_regs_acquire(); __VA_ARGS__; tile_regs_commit(); tile_regs_wait(); pack_tile(0, 16); \\
      tile_regs_release(); }
    #define BLOCK(...) acquire_dst(); __VA_ARGS__; pack_block(0, 16, 4); release_dst();
    constexpr uint32_t bits(float value) { return __builtin_bit_cast(uint32_t, value); }"""


def by_tile(function):
    def tiles(array):
        return array.reshape(2, 32, 2, 32).swapaxes(1, 2)

    return lambda a, b: (
        np.broadcast_to(function(tiles(a), tiles(b)), (2, 2, 32, 32)).swapaxes(1, 2).reshape(64, 64)
    )


def reduced(function, axis):
    """A reduction's results lie in the first row or column, and the rest of the tile is zero."""

    def pad(a, b):
        result = function(a, axis=axis, keepdims=True)
        return np.pad(result, [(0, 0), (0, 0), (0, 32 - result.shape[2]), (0, 32 - result.shape[3])])

    return by_tile(pad)


# Of two 64x64 arrays of small whole numbers, for which the matrix unit is exact.
FPU = {
    "accumulate": (
        "add_init(0, 1, true); EACH(add_tiles(0, 1, t, t, 0), add_tiles(0, 1, t, t, 0))",
        lambda a, b: 2 * (a + b),
    ),
    "sub_block": ("sub_tiles_init(); BLOCK(sub_block(0, 1, 0, 0, 0, 4))", np.subtract),
    "rows": (
        "add_bcast_rows_init(0, 1); EACH(add_tiles_bcast_rows(0, 1, t, t, 0))",
        by_tile(lambda a, b: a + b[..., :1, :]),
    ),
    "row_19": (
        "mul_bcast_rows_init_short(0, 1); EACH(mul_tiles_bcast_rows(0, 1, t, t, 0, 19))",
        by_tile(lambda a, b: a * b[..., 19:20, :]),
    ),
    "cols": (
        "sub_bcast_cols_init(0, 1); EACH(sub_tiles_bcast_cols(0, 1, t, t, 0))",
        by_tile(lambda a, b: a - b[..., :1]),
    ),
    "scalar": (
        "init_bcast<ELWMUL, BroadcastType::SCALAR>(0, 1); "
        "EACH(mul_tiles_bcast<BroadcastType::SCALAR>(0, 1, t, t, 0))",
        by_tile(lambda a, b: a * b[..., :1, :1]),
    ),
    "unary_bcast": (
        "unary_bcast_init<BroadcastType::COL>(1); EACH(unary_bcast<BroadcastType::COL>(1, t, 0))",
        by_tile(lambda a, b: b[..., :1]),
    ),
    "reuse_dest": (
        """constexpr auto to_b = EltwiseBinaryReuseDestType::DEST_TO_SRCB;
        EACH(copy_init(1), copy_tile(1, t, 0), sub_reuse_dest_init<to_b>(0),
            sub_reuse_dest_tiles<to_b>(0, t, 0))""",
        np.subtract,
    ),
    "transpose": ("transpose_wh_init(0); EACH(transpose_wh_tile(0, t, 0))", by_tile(lambda a, b: a.mT)),
    "transpose_dest": (
        "copy_init(0); EACH(copy_tile(0, t, 0), transpose_dest_init(), transpose_dest(0))",
        by_tile(lambda a, b: a.mT),
    ),
    "matmul": (
        "mm_init(); EACH(for (int k : {0, 1}) matmul_tiles(0, 1, t / 2 * 2 + k, 2 * k + t % 2, 0, false))",
        np.matmul,
    ),
    "matmul_transposed": (
        "matmul_init(0, 1, true); EACH(matmul_tiles(0, 1, t, t, 0))",
        by_tile(lambda a, b: a @ b.mT),
    ),
    "matmul_block": (
        "matmul_block_init(0, 1, 0, 2, 2, 2); "
        "BLOCK(for (int k : {0, 1}) matmul_block(0, 1, k, 2 * k, 0, 0, 2, 2, 2))",
        np.matmul,
    ),
    "pack_out_of_order": (
        "copy_init(0); acquire_dst(); copy_block(0, 0, 0, 4); "
        "for (int t : {3, 1, 0, 2}) pack_tile<true>(t, 16, t ^ 1);"
        "release_dst();",
        lambda a, b: np.roll(a, 32, axis=1),
    ),
    "pack_accumulating": (
        """copy_init(0);
        for (uint32_t cb : {0, 1}) {
          pack_reconfig_l1_acc(cb);
          acquire_dst(); copy_block(cb, 0, 0, 4);
          for (int t = 0; t < 4; ++t) pack_tile<true>(t, 16, t);
          release_dst();
        }""",
        np.add,
    ),
    "pack_relu": (
        "copy_init(0); pack_relu_config(ReluConfig::zero()); EACH(copy_tile(0, t, 0))",
        lambda a, b: a.clip(0),
    ),
    "in_place_in_one_page": (
        """for (uint32_t t = 0; t < 4; ++t) {
          copy_init(0); cb_reserve_back(24, 1);
          acquire_dst(); copy_tile(0, t, 0); pack_tile(0, 24); release_dst(); cb_push_back(24, 1);
          add_init(24, 1); cb_wait_front(24, 1); cb_reserve_back(24, 1);
          acquire_dst(); add_tiles(24, 1, 0, t, 0); pack_tile(0, 24); release_dst();
          cb_push_back(24, 1); cb_pop_front(24, 1); cb_wait_front(24, 1);
          acquire_dst(); add_tiles(24, 1, 0, t, 0); pack_tile(0, 16); release_dst(); cb_pop_front(24, 1);
        }""",
        lambda a, b: a + 2 * b,
    ),
}
REDUCTIONS = {
    f"{pool}_{dimension}": (
        f"reduce_init<PoolType::{pool}, {dimension}>(0, 1, 16);"
        f"EACH(reduce_tile<PoolType::{pool}, {dimension}>(0, 1, t, 0, 0)) reduce_uninit();",
        reduced(function, axis),
    )
    for pool, function in (("SUM", np.sum), ("AVG", np.mean), ("MAX", np.max))
    for dimension, axis in (("REDUCE_ROW", 3), ("REDUCE_COL", 2), ("REDUCE_SCALAR", (2, 3)))
}
LAYOUTS = {
    "tilize": "tilize_init(0, 2, 16); for (int t : {0, 2}) tilize_block(0, 2, 16, t, t); "
    "tilize_uninit(0, 16);",
    "untilize": "untilize_init(0); untilize_block(0, 4, 16); untilize_uninit(0);",
    "pack_untilize": "pack_untilize_init<4>(0, 16); pack_untilize_block<4>(0, 1, 16); "
    "pack_untilize_uninit(16);",
}


def unary(name, function, *arguments, init=None):
    return (
        f"{init or name + '_tile_init'}(); {name}_tile({', '.join(['0', *arguments])})",
        lambda a, b: function(a),
    )


def binary(name, function, template=""):
    return f"{name}_tile_init(); {name}_tile{template}(0, 1, 0)", function


SAME_NAME = "abs negative sign signbit square sqrt cbrt exp exp2 expm1 log log1p tanh sin cos tan sinh cosh"
SFPU = {
    **{name: unary(name, getattr(np, name)) for name in [*SAME_NAME.split(), "isinf", "isnan", "isfinite"]},
    **{
        name: unary(name, getattr(np, f"arc{name[1:]}"))
        for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")
    },
    **{
        name: unary(name, getattr(np, name), init="rounding_op_tile_init")
        for name in ("floor", "ceil", "trunc")
    },
    "frac": unary("frac", lambda x: np.modf(x)[0], init="rounding_op_tile_init"),
    "round": unary("round", np.round, "0", init="rounding_op_tile_init"),
    "recip": unary("recip", np.reciprocal),
    "rsqrt": unary("rsqrt", lambda x: x**-0.5),
    "sigmoid": unary("sigmoid", special.expit),
    "silu": unary("silu", lambda x: x * special.expit(x)),
    "erfc": unary("erfc", special.erfc),
    "gelu": ("gelu_tile_init<false>(); gelu_tile<false>(0)", lambda a, b: a * special.ndtr(a)),
    "gelu_tanh": unary(
        "gelu_tanh", lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    ),
    "relu": unary("relu", lambda x: x.clip(0)),
    "relu_max": unary("relu_max", lambda x: x.clip(0, 2), "bits(2)"),
    "leaky_relu": unary("leaky_relu", lambda x: np.maximum(x, x / 4), "bits(0.25f)"),
    "elu": unary("elu", lambda x: np.where(x < 0, 2 * np.expm1(x), x), "bits(2)"),
    "selu": unary("selu", lambda x: 2 * np.where(x < 0, 3 * np.expm1(x), x), "bits(2)", "bits(3)"),
    "celu": unary("celu", lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x), "bits(2)", "bits(0.5f)"),
    "softplus": unary("softplus", lambda x: np.log1p(np.exp(2 * x)) / 2, "bits(2)", "bits(0.5f)", "bits(20)"),
    "softsign": unary("softsign", lambda x: x / (1 + abs(x))),
    "hardsigmoid": unary("hardsigmoid", lambda x: (x / 6 + 0.5).clip(0, 1)),
    "clamp": unary("clamp", lambda x: x.clip(-1, 2), "bits(-1)", "bits(2)"),
    "threshold": unary("threshold", lambda x: np.where(x <= 1, 7, x), "bits(1)", "bits(7)"),
    "power": unary("power", lambda x: x**3, "bits(3)"),
    "rdiv": unary("rdiv", lambda x: 3 / x, "bits(3)"),
    "fill": unary("fill", lambda x: np.full_like(x, 2.5), "2.5f"),
    "rsub_unary": unary("rsub_unary", lambda x: 3 - x, "bits(3)", init="binop_with_scalar_tile_init"),
    "unary_gt": unary("unary_gt", lambda x: x > 1, "bits(1)"),
    "ltz": unary("ltz", lambda x: x < 0),
    "scaled_exp": (
        "exp_tile_init(); exp_tile<false, true>(0, VectorMode::RC, 0x4000)",
        lambda a, b: np.exp(2 * a),
    ),
    "left_faces": (
        "recip_tile_init(); recip_tile(0, VectorMode::C)",
        lambda a, b: np.where(np.arange(64) % 32 < 16, 1 / a, a),
    ),
    "sub_binary": binary("sub_binary", np.subtract),
    "mul_binary": binary("mul_binary", np.multiply),
    "div_binary": binary("div_binary", np.divide),
    "ge_binary": binary("ge_binary", np.greater_equal),
    "binary_max": binary("binary_max", np.maximum),
    "binary_min": binary("binary_min", np.minimum),
    "where": (
        "gtz_tile_init(); copy_dest_values<DataFormat::Float32>(0, 2); gtz_tile(2);"
        "where_tile<DataFormat::Float32>(2, 0, 1, 0)",
        lambda a, b: np.where(a > 0, a, b),
    ),
    "mask": ("mask_tile_init(); gtz_tile(1); mask_tile(0, 1)", lambda a, b: a * (b > 0)),
    "to_bf16": ("typecast_tile_init<0, 5>(); typecast_tile<0, 5>(0)", lambda a, b: a.astype(bfloat16)),
    "through_int32": (
        "typecast_tile_init<0, 8>(); typecast_tile<0, 8>(0); typecast_tile<8, 0>(0)",
        lambda a, b: np.trunc(a),
    ),
    "cumsum": ("abs_tile_init(); abs_tile(0); cumsum_tile(0)", by_tile(lambda a, b: abs(a).cumsum(2))),
    "sfpu_bcast": (
        "sfpu_mul_bcast_col_init(); sfpu_mul_bcast_col(0, 1)",
        by_tile(lambda a, b: a * b[..., :1]),
    ),
    "sfpu_reduce": (
        "sfpu_reduce_init<PoolType::MAX, DataFormat::Float32>();"
        "sfpu_reduce<PoolType::MAX, DataFormat::Float32, REDUCE_ROW>(0); sfpu_mul_bcast_col(1, 0);"
        "copy_dest_values(1, 0)",
        by_tile(lambda a, b: b * a.max(3, keepdims=True)),
    ),
}
INT32 = "<DataFormat::Int32>"


def divided(name, function):
    """By an odd number that is small enough for the quotients to vary."""
    shrink = f"right_shift_tile_init(); right_shift_tile(1, 20); bitwise_or_tile{INT32}(1, 1)"
    return f"{shrink}; {name}_tile_init(); {name}_tile(0, 1, 0)", lambda a, b: function(a, b >> 20 | 1)


ROWS_OF_INTEGERS = {
    f"integer {pool}": (
        f"sfpu_reduce_init(); sfpu_reduce<PoolType::{pool}, DataFormat::Int32, ReduceDim::REDUCE_ROW>(0)",
        function,
    )
    for pool, function in {"SUM": np.add, "MAX": np.maximum, "MIN": np.minimum}.items()
}
INTEGERS = {
    "add_int": binary("add_int", np.add, INT32),
    "sub_int": binary("sub_int", np.subtract, INT32),
    "mul_int": binary("mul_int", np.multiply, INT32),
    "div_int32_floor": divided("div_int32_floor", np.floor_divide),
    "div_int32_trunc": divided("div_int32_trunc", lambda a, b: np.trunc(a / b)),
    "remainder_int32": divided("remainder_int32", np.remainder),
    "fmod_int32": divided("fmod_int32", np.fmod),
    "lt_int": binary("lt_int", np.less, INT32),
    "binary_max_int32": binary("binary_max_int32", np.maximum),
    "xor": (f"binary_bitwise_tile_init(); bitwise_xor_binary_tile{INT32}(0, 1, 0)", np.bitwise_xor),
    "bitwise_not": unary("bitwise_not", np.invert),
    "right_shift": unary("right_shift", lambda x: x >> 3, "3"),
    "fill_int": (f"fill_tile_init(); fill_tile_int{INT32}(0, 7)", lambda a, b: np.full_like(a, 7)),
}


@pytest.fixture(scope="module")
def run(wormhole, cases, stream):
    in_dst = {
        name: f"copy_init(0); EACH(copy_tile(0, t, 0); copy_tile(1, t, 1); {text})"
        for name, (text, _) in (SFPU | INTEGERS | ROWS_OF_INTEGERS).items()
    }
    whole = {name: text for name, (text, _) in (FPU | REDUCTIONS).items()}
    kernel = cases(in_dst | whole | LAYOUTS, before=HELPERS, around=ONE_ROUND)

    def run(name, a, b, **options):
        options |= {"fp32_dst": True, "common_args": kernel.pick(name), "extra": [(24, 1, a.dtype)]}
        return stream(wormhole, kernel.source, a, b, **options)

    return run


@pytest.fixture
def whole_numbers(rng):
    return [rng.integers(-9, 10, (64, 64)).astype(np.float32) for _ in range(2)]


@pytest.mark.parametrize("name", FPU)
def test_the_matrix_unit(run, whole_numbers, name):
    np.testing.assert_array_equal(run(name, *whole_numbers), FPU[name][1](*whole_numbers))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(run, whole_numbers, name):
    values = whole_numbers[0] - 10  # a maximum must not start from zero
    scaler = np.zeros_like(values)
    scaler[::16] = 1 / 32 if name.startswith("AVG") else 1
    np.testing.assert_array_equal(run(name, values, scaler), REDUCTIONS[name][1](values, scaler))


def faces(array):
    return (
        array.reshape(-1, 2, 16, array.shape[1] // 32, 2, 16).transpose(0, 3, 1, 4, 2, 5).reshape(array.shape)
    )


def test_tilize(run, whole_numbers):
    np.testing.assert_array_equal(run("tilize", *whole_numbers, layout="row_major"), faces(whole_numbers[0]))


@pytest.mark.parametrize("name", ["untilize", "pack_untilize"])
def test_untilize(run, whole_numbers, name):
    rows = whole_numbers[0].reshape(32, 128)
    np.testing.assert_array_equal(run(name, faces(rows), rows, layout="row_major"), rows)


@pytest.mark.parametrize("name", SFPU)
def test_the_vector_unit(run, rng, name):
    a, b = (rng.uniform(-4, 4, (64, 64)).astype(np.float32) for _ in range(2))
    with np.errstate(invalid="ignore"):
        wanted = SFPU[name][1](a.astype(np.float64), b.astype(np.float64)).astype(np.float64)
    np.testing.assert_allclose(run(name, a, b, unpack_to_dst=[0, 1]), wanted, rtol=5e-7)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers(run, rng, name):
    a, b = (rng.integers(-(2**31), 2**31, (64, 64), np.int32) for _ in range(2))
    np.testing.assert_array_equal(run(name, a, b), INTEGERS[name][1](a, b))


@pytest.mark.parametrize("name", ROWS_OF_INTEGERS)
def test_reducing_integers(run, rng, name):
    a = rng.integers(-(2**31), 2**31, (64, 64), np.int32)
    wanted = ROWS_OF_INTEGERS[name][1].reduce(a.reshape(64, 2, 32), axis=2, dtype=np.int32)
    np.testing.assert_array_equal(run(name, a, a)[:, ::32], wanted)


def test_a_kernel_in_the_spelling_of_2024(wormhole, stream, rng):
    source = """
        #include <cstdint>
        #include "compute_kernel_api/eltwise_binary.h"
        #include "compute_kernel_api/reduce.h"
        #include "compute_kernel_api/tile_move_copy.h"
        namespace NAMESPACE {
        void MAIN {
          reduce_init<true>(tt::CB::c_in0, tt::CB::c_in1);
          cb_wait_front(tt::CB::c_in0, 1);
          cb_wait_front(tt::CB::c_in1, 1);
          cb_reserve_back(tt::CB::c_out0, 1);
          acquire_dst(tt::DstMode::Half);
          reduce_tile(tt::CB::c_in0, tt::CB::c_in1, 0, 0, 0);
          pack_tile(0, tt::CB::c_out0);
          release_dst(tt::DstMode::Half);
          cb_push_back(tt::CB::c_out0, 1);
          cb_pop_front(tt::CB::c_in0, 1);
        }
        }"""
    values = rng.normal(size=(32, 32)).astype(bfloat16)
    defines = {"REDUCE_OP": "PoolType::MAX", "REDUCE_DIM": "ReduceDim::REDUCE_ROW"}
    got = stream(wormhole, source, values, np.ones_like(values), defines=defines)
    np.testing.assert_array_equal(got[:, 0], values.max(1))
