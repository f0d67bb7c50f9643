"""The exported sources, built for each instruction set that they have code for, and by a second compiler."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import special

from anytile import ops
from anytile._backend.call import Call
from anytile._passes.group import Role
from anytile._trace import routines
from anytile.testing import assert_ulp, reference

EVERY_BF16 = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def x86(name, compiler, flags, needs, *marks):
    lacking = pytest.mark.skipif(needs not in CPU_FLAGS, reason=f"this CPU has no {needs}")
    return pytest.param(([compiler, *flags.split()], []), id=name, marks=[lacking, *marks])


TARGETS = [
    x86("avx2", "c++", "-march=haswell", "avx2"),
    x86("sse2", "c++", "-march=x86-64", "sse2", pytest.mark.slow),
    x86("avx", "c++", "-march=sandybridge", "avx", pytest.mark.slow),
    x86("avx512", "c++", "-march=skylake-avx512", "avx512bw", pytest.mark.slow),
    x86("clang", "clang++", "-march=native", "sse2", pytest.mark.vendor),
    x86("clang-avx2", "clang++", "-march=haswell", "avx2", pytest.mark.vendor),
    pytest.param((["aarch64-linux-gnu-g++"], QEMU), id="neon", marks=pytest.mark.vendor),
]


@pytest.fixture(scope="module", params=TARGETS)
def run(request, cpu, tmp_path_factory):
    compiler, emulator = request.param
    flags = [
        "-std=c++20",
        "-O2",
        "-ffp-contract=off",
        "-fno-strict-aliasing",
        "-fwrapv",
        "-Wno-psabi",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-I.",
    ]
    built = {}

    def run(function, *inputs):
        kernel = cpu.kernel(function)
        sources = kernel.sources(*inputs)
        if (key := tuple(sources.items())) not in built:
            folder = built[key] = tmp_path_factory.mktemp("kernel")
            (folder / "anytile").mkdir()
            for name, text in sources.items():
                (folder / name).write_text(text)
            units = [Path(__file__).with_name("driver.cpp"), *{*folder.glob("*.cpp")} - {folder / "host.cpp"}]
            subprocess.run([*compiler, *flags, *units, "-o", "driver"], cwd=folder, check=True)

        schedule = kernel.schedule(*inputs)
        ((launch,), function) = schedule.launches, schedule.function
        tiled, call = launch.binding, Call(cpu, function, inputs, [])
        scalars = [*map(call.scalar, tiled.host_nodes), *tiled.geometry.indices.values()]
        words = [np.float32([x, 0]).view(np.int64)[0] if isinstance(x, float) else x for x in scalars]
        results = [np.full(function.nodes[p].shape, 7, function.nodes[p].dtype) for p in function.results]
        arrays = [(results if role is Role.RESULT else inputs)[number] for (role, number), *_ in tiled.arrays]
        arrays = [array.ravel()[access.offset :] for array, access in zip(arrays, tiled.arrays, strict=True)]
        files = [built[key] / f"{number}.bin" for number in range(len(arrays) + 2)]
        for file, array in zip(files, [np.int64(tiled.geometry.grid), np.int64(words), *arrays], strict=True):
            file.write_bytes(array.tobytes())
        subprocess.run([*emulator, built[key] / "driver", str(tiled.geometry.elements), *files], check=True)
        written = zip(files[-len(results) :], results, strict=True)
        results = [np.fromfile(file, x.dtype).reshape(x.shape) for file, x in written]
        return tuple(results) if function.returns_tuple else results[0]

    return run


def unary_primitives(x):
    return (
        np.exp(x),
        np.log(x),
        np.tanh(x),
        np.sqrt(x),
        1 / x,
        special.erf(x),
        special.erfc(x),
        special.expit(x),
    )


def test_exp_is_correctly_rounded(run):
    assert_ulp(run("exp", EVERY_BF16), reference("exp", EVERY_BF16))


def test_vecadd_is_correctly_rounded(run):
    rng = np.random.default_rng(0)
    a = np.tile(EVERY_BF16, 8)[3:]
    nearby = (
        a.view(np.uint16)
        ^ rng.integers(0, 1 << 11, a.size, np.uint16)
        ^ rng.choice(np.uint16([0, 0x8000]), a.size)
    )
    for b in (nearby.view(bfloat16), rng.permutation(a)):
        assert_ulp(run("vecadd", a, b), reference("vecadd", a, b))


def test_unary_primitives_in_bf16(run):
    assert_ulp(run(unary_primitives, EVERY_BF16), reference(unary_primitives, EVERY_BF16), 1)


def test_unary_primitives_in_float32(run):
    rng = np.random.default_rng(1)
    anything = rng.integers(0, 1 << 32, 50_000, np.uint32).view(np.float32)
    x = np.concatenate(
        [anything, rng.uniform(-12, 12, 50_001).astype(np.float32), EVERY_BF16.astype(np.float32)]
    )
    results = run(unary_primitives, x)
    # With no fused multiply-add, erfc cannot recover the rounding error of x * x.
    bounds = [8, 2, 12, 0, 0, 4, 80, 8]
    for got, want, ulps in zip(results, reference(unary_primitives, x), bounds, strict=True):
        assert_ulp(got, want, ulps)


def test_conditions_stages_and_a_bias(run):
    def function(x, bias):
        picked = np.where((x < bias) | ~(x != 2) & (bias >= -1), x.astype(bfloat16) * 3, np.abs(x))
        return picked, np.maximum(x, bias), np.minimum(x, bias), (x * bias).astype(bfloat16) - x

    x = EVERY_BF16[: 1771 * 37].reshape(-1, 37)
    bias = np.array([*range(-17, 17), np.nan, np.inf, -np.inf], bfloat16)
    assert_ulp(run(function, x, bias), reference(function, x, bias))


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_row_reductions(run, dtype):
    def function(x):
        return x.sum(-1), x.max(-1), x.min(-1), ops.softmax(x)

    for columns in (2, 21, 5003, 70_001):
        x = np.random.default_rng(columns).integers(-9, 9, (3, columns)).astype(dtype)
        x[1] = -1 - abs(x[1])
        x[2, -1] = np.nan
        got, want = run(function, x), reference(function, x)
        assert_ulp(got[:3], want[:3])
        assert_ulp(got[3], want[3], 1 if dtype is bfloat16 else 32)


def test_every_type_and_any_stride(run):
    def function(flag, small, wide, half):
        shifted = (wide >> small) + (small << 1) // 3 - wide % 7
        return np.where(flag, small, -small), shifted.sum(-1), half * 1.5 + small, (wide > half.T.T) ^ flag

    rng, shape = np.random.default_rng(3), (5, 77)
    inputs = [rng.integers(-9, 70, shape).astype(dtype) for dtype in (bool, np.int8, np.int64, np.float16)]
    assert_ulp(run(function, *inputs), reference(function, *inputs))
    assert_ulp(run(lambda x: x.T + 1, inputs[1]), inputs[1].T + 1)


def test_a_long_sum_loses_little(run):
    x = np.full(1 << 22, 0.1, np.float32)
    assert abs(run(lambda x: x.sum(-1), x) / x.sum(dtype=np.float64) - 1) < 2e-6


@pytest.mark.parametrize("transposed", [False, True])
def test_matmul(run, transposed):
    def function(a, b, bias):
        return ops.relu(a @ (b.T if transposed else b) + bias)

    rng = np.random.default_rng(2)
    for rows, inner, columns in [(2, 301, 77), (3, 9, 2100), (5, 33, 7), (41, 531, 163), (2, 9001, 37)]:
        shapes = (rows, inner), (columns, inner) if transposed else (inner, columns), columns
        inputs = [rng.integers(-3, 4, shape).astype(bfloat16) for shape in shapes]
        assert_ulp(run(function, *inputs), reference(function, *inputs))


def conversions(x, y):
    wide, picked = x.astype(np.int16) * 3 - 300, np.take(y, x, mode="clip")
    return (
        wide,
        wide.astype(np.int8),
        np.where(x > 99, x, 7).astype(np.int64),
        x * y,
        np.sin(picked),
        wide > 0,
    )


def test_integers_and_gathers(run):
    rng = np.random.default_rng(0)
    x, y = (
        rng.integers(0, 256, 301, np.uint8),
        (rng.standard_normal(301) * 10.0 ** rng.integers(7, size=301)).astype(bfloat16),
    )
    *exact, sines, mask = run(conversions, x, y)
    *wanted, wanted_sines, wanted_mask = reference(conversions, x, y)
    assert_ulp((*exact, mask), (*wanted, wanted_mask))
    assert_ulp(sines, wanted_sines, 1)


def test_narrow_integers_in_whole_blocks(run):
    def function(pixels, signed):
        x, y = pixels.astype(np.int32), signed.astype(np.int32)
        smooth = (x[:, :-1] * 192 + x[:, 1:] * 64) >> 8
        edge = np.clip(abs(x[:, 1:] - y * 3), 9, 300)
        bits = (~signed << (signed & 15)) ^ (signed >> signed)
        return smooth.astype(np.uint8), edge, bits, (smooth - y).sum(1, np.int32, keepdims=True)

    rng = np.random.default_rng(0)
    for width in (13, 32, 77):
        inputs = rng.integers(0, 256, (3, width + 1), np.uint8), rng.integers(-128, 128, (3, width), np.int8)
        assert_ulp(run(function, *inputs), function(*inputs))


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.attention(x[..., :37], x[..., 1:38], x, x[0, 0, :, :21], causal=True),
        lambda x: ops.attention(x[:, :, :1, :37], x[..., 1:38], x, x[0, 0, :1, :21]),
        lambda x: ops.conv2d(x, x.reshape(-1, 2, 3, 3)[:17], padding=1),
        lambda x: np.cumsum(x, 2),
        lambda x: np.argsort(x, stable=True),
    ],
    ids=["attention", "one query", "conv2d", "scan", "order"],
)
def test_routines(run, function):
    x = np.random.default_rng(0).integers(0, 3, (1, 2, 21, 54)).astype(bfloat16)
    assert_ulp(run(function, x), reference(function, x), 1)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [2, 15])
def test_quantised_products(run, rows):
    rng = np.random.default_rng(0)
    x, codes = rng.integers(-3, 4, (rows, 555)).astype(bfloat16), rng.integers(-128, 128, (37, 555), np.int8)
    want = x.astype(np.float32) @ codes.T
    assert_ulp(run(routines.int8_product, x, codes), want.astype(bfloat16))

    packed = rng.integers(0, 256, (2, 555, 19), np.uint8)
    scales, zeros = rng.integers(-2, 3, (2, 15, 2, 2, 19)).astype(bfloat16)
    nibbles = np.stack([packed & 15, packed >> 4], -2).swapaxes(0, 1).astype(np.float32)
    weights = (nibbles - 8) * scales.repeat(37, 0) + zeros.repeat(37, 0)
    got = run(routines.int4_product, x, packed, scales, zeros)
    assert_ulp(got, np.tensordot(x.astype(np.float32), weights, 1).astype(bfloat16))
