import ctypes
import mmap
import os
import re
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import special

import anytile as at
from anytile import ops
from anytile.testing import assert_ulp, reference

EVERY_BF16 = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)


def is_tabulated(kernel, x):
    return kernel.specialise([x]).executable.steps[0].runner.launcher.program.tabulated


def dear(x):
    return special.erf(np.log(1 + np.exp(np.tanh(special.erf(x) + x))))


@pytest.fixture
def fenced():
    """Copies an array to just before a page that cannot be touched."""
    protect = ctypes.CDLL(None).mprotect

    def place(array):
        size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
        assert protect(ctypes.c_void_p(pages.ctypes.data + size), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        copy = pages[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    return place


@pytest.mark.parametrize("function", [ops.relu, ops.sigmoid, ops.silu, ops.gelu])
def test_activations_are_within_one_ulp_tails_included(cpu, function):
    assert_ulp(cpu.kernel(function)(EVERY_BF16), reference(function, EVERY_BF16), 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function", [np.exp, np.log, np.tanh, np.sqrt, np.reciprocal, special.erf, special.erfc, special.expit]
)
def test_float32_error(cpu, function):
    x = np.arange(0, 1 << 32, 509, dtype=np.int64).astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        want = function(x.astype(np.float64))
    normal = (abs(want) >= 2.0**-126) & (abs(want) < 2.0**127)
    assert abs(cpu.kernel(function)(x).numpy()[normal] / want[normal] - 1).max() < 1e-6


def test_a_table_gives_the_bits_that_computing_does(cpu):
    kernel = cpu.kernel(dear)
    computed = np.concatenate([kernel(part).numpy() for part in np.split(EVERY_BF16, 16)])
    assert not is_tabulated(kernel, EVERY_BF16)
    order = np.random.default_rng(0).permutation(1 << 16)[:-5]
    x = EVERY_BF16[order]
    kernel(x, out=x)
    assert is_tabulated(kernel, x)
    assert x.tobytes() == computed[order].tobytes()


def test_changed_sources_are_never_tabulated(cpu):
    def add_offset(name, text):
        return re.sub(
            r"block.store\(result0 \+ (\w+), y0\)", r"block.store(result0 + \1, {splat(\1), y0[1]})", text
        )

    kernel = cpu.kernel(dear, postprocess=add_offset)
    assert kernel(np.zeros(1 << 16, bfloat16)).numpy()[1 << 15] == 1 << 15


def test_sources_must_keep_their_entry(cpu):
    kernel = cpu.kernel("exp", postprocess=lambda name, text: text.replace('extern "C" void run', "void go"))
    with pytest.raises(at.CompileError, match='exp has no extern "C" function `run`'):
        kernel(EVERY_BF16)


def test_a_scalar_nan_stays_one_whatever_its_payload(cpu):
    nan = np.uint32(0x7FFFFFFF).view(np.float32)
    for _ in range(2):
        assert np.isnan(cpu.kernel(np.multiply)(np.ones(40, bfloat16), nan).numpy()).all()


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_every_tail_stays_within_its_arrays(cpu, fenced, dtype):
    rng = np.random.default_rng(0)
    kernels = [(cpu.kernel(f), f) for f in (np.add, lambda x, bias: x - x.max(-1, keepdims=True) + bias)]
    for columns in [*range(2, 67), 511, 513, 4097]:
        x, bias = (fenced(rng.integers(-9, 0, shape).astype(dtype)) for shape in ((37, columns), columns))
        for kernel, function in kernels:
            assert_ulp(kernel(x, bias, out=fenced(x)), reference(function, x, bias))


@pytest.mark.parametrize("transposed", [False, True])
def test_every_edge_of_a_product_stays_within_its_arrays(cpu, fenced, transposed):
    def function(a, b):
        return a @ (b.mT if transposed else b)

    kernel, rng = cpu.kernel(function), np.random.default_rng(0)
    sizes = [(1, rows, *rng.integers(2, 70, 2)) for rows in range(1, 27)]
    sizes += [(3, 2, 257, 2051), (2, 13, 513, 1100), (1, 1040, 260, 33), (1, 1, 1, 1), (1, 50, 2, 1)]
    for batch, rows, inner, columns in sizes:
        shapes = (batch, rows, inner), (batch, columns, inner) if transposed else (batch, inner, columns)
        a, b = (fenced(rng.integers(-3, 4, shape).astype(bfloat16)) for shape in shapes)
        want = reference(function, a, b)
        assert_ulp(kernel(a, b, out=fenced(np.zeros_like(want))), want)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_long_product_loses_little(cpu, rows):
    a, b = np.full((rows, 1 << 21), 0.1, bfloat16), np.ones((1 << 21, 2), bfloat16)
    assert_ulp(cpu.kernel(np.matmul)(a, b), reference(np.matmul, a, b))
    assert_ulp(cpu.kernel(lambda a, b: a @ b.T)(a, b.T.copy()), reference(np.matmul, a, b))


def test_careful_sums_run_only_for_the_rows_that_need_them(cpu):
    source = cpu.kernel(ops.layer_norm).sources(np.ones((2, 8), np.float32))["kernel.cpp"]
    assert (source.count("program.fold"), source.count("if (v")) == (4, 2)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_time_out_and_ctrl_c_stop_a_launch(run_script, threads):
    # The product would take minutes. Its pages of zeros are never touched, so they take no memory.
    output = run_script(f"""
        import signal
        a, small = np.zeros((1024, 1 << 22), bfloat16), np.ones((8, 8), bfloat16)

        def interrupt(*ignored):
            print(matmul(small, small).numpy().max())
            raise KeyboardInterrupt

        for timeout, stop in ((0.2, at.KernelFault), (None, KeyboardInterrupt)):
            matmul = at.device("cpu", threads={threads}, timeout=timeout).kernel(lambda a, b: a @ b.T)
            matmul(small, small)
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, 0 if timeout else 0.2)
            out = np.ones((1024, 1024), bfloat16)
            try:
                matmul(a, a, out=out)
            except stop as error:
                print(repr(error), out.min(), matmul(small, small).numpy().max())
        """)
    timed_out, in_handler, interrupted = output.splitlines()
    assert "timed out after 0.2 s" in timed_out and timed_out.endswith(") 1 8")
    assert (in_handler, interrupted) == ("8", "KeyboardInterrupt() 1 8")


def test_a_time_out_stops_one_long_block_of_an_integer_product():
    # It would take minutes. Its pages of zeros are never written, so they take no memory.
    row = np.zeros(1 << 30, np.int8)
    left, right = np.broadcast_to(row, (1, row.size)), np.broadcast_to(row[:128], (row.size, 128))
    with at.device("cpu", timeout=0.2) as dev, pytest.raises(at.KernelFault, match="timed out"):
        dev.kernel(np.matmul)(left, right)


def test_expensive_values_are_kept_between_passes(cpu):
    def function(x, weight):
        e = np.exp(x * weight)
        share = e / e.sum(-1, keepdims=True)
        return np.tanh(share / share.max(-1, keepdims=True)) + e, (share * weight).min(-1)

    x, weight = (
        np.random.default_rng(0).uniform(0.5, 1, shape).astype(np.float32) for shape in ((9, 4100), 4100)
    )
    kernel = cpu.kernel(function)
    assert kernel.sources(x, weight)["kernel.cpp"].count("exp(") == 1
    assert_ulp(kernel(x, weight), reference(function, x, weight), 32)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this machine has one core")
def test_tiles_confine_a_launch_to_their_cores(cpu):
    def record_core(name, text):
        return re.sub(
            r"(block.store\(result0 \+ \w+), y0\)", r"\1, {splat(sched_getcpu()), y0[1]})", text
        ).replace('#include "grid.hpp"', '#include <sched.h>\n#include "grid.hpp"')

    before, x = os.sched_getaffinity(0), np.zeros(1 << 20, np.float32)
    for tile, core in zip(cpu.tiles[:2], sorted(before), strict=False):
        kernel = cpu.kernel(np.negative, tiles=[tile], postprocess=record_core)
        assert all((kernel(x).numpy()[::32] == core).all() for _ in range(2))
    assert os.sched_getaffinity(0) == before


def test_short_rows_are_joined_whatever_lies_between_them(cpu):
    kernel = cpu.kernel(lambda x, scale, shift: x * scale + shift)
    for rows, columns in [(3, 3), (5, 7), (4100, 3), (1001, 100), (9, 1024), (9, 1025)]:
        whole = np.arange(rows * (columns + 1)).reshape(rows, -1).astype(np.int32)
        scale, shift = np.arange(columns, dtype=np.int8), np.arange(columns, dtype=np.int32)
        for x in (whole[:, 1:].copy(), whole[:, 1:]):
            want = x * scale + shift
            assert_ulp(kernel(x, scale, shift, out=x), want)


def test_exp_is_right_whatever_shares_its_vector(cpu):
    x = EVERY_BF16.repeat(16)
    assert_ulp(cpu.kernel("exp")(x), reference(np.exp, x))


def test_too_little_working_memory_is_an_error(run_script):
    message = run_script("""
        import resource
        from anytile import ops

        softmax, x = at.device("cpu").kernel(ops.softmax), np.zeros(1 << 26, bfloat16)
        softmax(x[:8])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        _, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + (128 << 20), hard_limit))
        try:
            softmax(x, out=x)
        except at.ResourceError as error:
            print(error)
        assert (softmax(x[:8]).numpy() == 0.125).all()
        """)
    assert "needs 256 MiB of working memory" in message


def test_a_cached_kernel_runs_no_compiler_in_a_new_process(run_script, tmp_path):
    compiler, log = tmp_path / "counting-c++", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\necho ran >> "{log}"\nexec {os.environ.get("CXX", "c++")} "$@"\n')
    compiler.chmod(0o755)
    for length in (8, 100):
        code = f"print(at.device('cpu').kernel(lambda x: x * 3)(np.ones({length}, bfloat16)).numpy()[-1])"
        assert run_script(code, env=os.environ | {"CXX": str(compiler)}) == "3"
        assert log.read_text() == "ran\n"


@pytest.mark.vendor
def test_the_makefile_builds_the_library(cpu, tmp_path):
    a = np.ones((4, 4), bfloat16)
    (tmp_path / "anytile").mkdir()
    for name, text in cpu.kernel(np.matmul).sources(a, a).items():
        (tmp_path / name).write_text(text)
    subprocess.run(["make"], cwd=tmp_path, check=True)
    assert ctypes.CDLL(str(tmp_path / "libmatmul.so")).run


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=pytest.mark.slow)])
def test_products_of_other_floats(cpu, dtype):
    rng, kernel = np.random.default_rng(0), cpu.kernel(np.matmul, dtype=np.float32)
    for rows, inner, columns in [(1, 300, 45), (3, 7, 33), (29, 300, 45), (7, 19, 5)]:
        a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(rows, inner), (inner, columns)])
        for right in b, np.asfortranarray(b):
            assert_ulp(kernel(a, right), a.astype(np.float32) @ b)


@pytest.mark.parametrize("shape", [(300, 70), (70, 3)])
def test_work_across_rows(cpu, shape):
    def across(x):
        return x.sum(0), x.max(-1), x * x[:, :1], x.T + 1

    x = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
    x[5, 1] = np.nan
    assert_ulp(cpu.kernel(across)(x), across(x))


def integer_expression(random, depth):
    """Of wide integers that come from narrow ones, so that some parts fit 16 bits and others just fail to."""
    if not depth:
        which, start = random.integers(3), random.integers(3)
        return lambda arrays: arrays[which][start : start - 3].astype(np.int32)
    first, second = (integer_expression(random, random.integers(depth)) for _ in range(2))
    first = integer_expression(random, depth - 1) if random.random() < 0.7 else first
    number, bits = int(random.choice([-129, -1, 3, 127, 128, 129, 256, 257])), int(random.integers(17))
    forms = [
        np.add,
        np.subtract,
        np.multiply,
        np.minimum,
        lambda a, b: a * number + b,
        lambda a, b: abs(a * number),
        lambda a, b: (a * number) >> bits,
        lambda a, b: (a * b) // 2**bits,
        lambda a, b: np.where(a * number < b, a * number, -b),
        lambda a, b: (a * number).astype(np.int8).astype(np.int32) + (a * b).astype(bool),
    ]
    form = forms[random.integers(len(forms))]
    return lambda arrays: form(first(arrays), second(arrays))


@pytest.mark.parametrize("seed", range(4))
def test_integers_are_exact_whether_or_not_they_fit_sixteen_bits(cpu, seed):
    random = np.random.default_rng(seed)
    expressions = [integer_expression(random, 1 + n % 3) for n in range(8)]
    extremes = [(np.uint8, [0, 1, 128, 255]), (np.uint8, [0, 254, 255]), (np.int8, [-128, -1, 0, 127])]
    arrays = [random.choice(np.array(values, dtype), 1002) for dtype, values in extremes]

    def function(*arrays):
        return tuple(each(arrays) for each in expressions)

    for found, wanted in zip(cpu.kernel(function)(*arrays), function(*arrays), strict=True):
        np.testing.assert_array_equal(found.numpy(), wanted, strict=True)


def test_a_filter_on_pixels_needs_no_wide_integers(cpu):
    def smooth(x):
        x = x.astype(np.int32)
        return ((x[:-2] * 64 + x[1:-1] * 128 + x[2:] * 64) // 256).astype(np.uint8)

    pixels, kernel = np.arange(999).astype(np.uint8), cpu.kernel(smooth)
    np.testing.assert_array_equal(kernel(pixels).numpy(), smooth(pixels))
    assert "Int32" not in kernel.sources(pixels)["kernel.cpp"]
