"""Block kernels on HLS and OpenCL. The conformance suite draws more of them."""

import math
import mmap
import os
import shutil
import subprocess
import sys
from importlib import metadata

import cffi
import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile._ir.builder import KernelBuilder
from anytile.backend import (
    Arguments,
    ArraySpec,
    BaseDevice,
    Pointer,
    Primitive,
    compile_library,
    host_files,
    load_library,
)
from anytile.backend.dtypes import BOOL, FLOAT32, INT32, INT64
from anytile.backend.ir import Geometry, block
from anytile.fpga import FpgaDevice
from anytile.fpga._codegen.blocks.interface import Interface
from anytile.fpga._simulator.hls import generated
from anytile.fpga._vendor.opencl import runtimes
from anytile.testing import assert_ulp, reference
from anytile.testing._interpreter import interpret


@pytest.fixture(scope="module", params=["u250", pytest.param("arria10", marks=pytest.mark.vendor)])
def dev(request):
    with at.device(f"fpga:{request.param}") as device:
        yield device


@pytest.fixture
def tiled(monkeypatch):
    """Traced functions are tiled as on the other devices, and not in whole rows."""
    monkeypatch.setattr(FpgaDevice, "launch", BaseDevice.launch)


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def launch(dev, kernel, grid, arrays, scalars=(), *, interpreted=False, **options):
    """What the arrays hold afterwards."""
    buffers, options = [dev.buffer(array) for array in arrays], dev.kernel_options(**options)
    geometry = Geometry(grid, {}, tuple(array.size for array in arrays), arrays[-1].size)
    arguments = Arguments([Pointer(each, 0) for each in buffers], scalars, geometry, False)
    if interpreted:
        interpret([kernel], arguments)
    else:
        dev.load(dev.generate_for(kernel, geometry, options), kernel.signature, options)(arguments)
    return tuple(each.numpy() for each in buffers)


def causal_attention(rows, width):
    """With a running softmax, over only the keys that a block of queries can see."""
    out, P = KernelBuilder(), Primitive
    q, k, v, result = (out.array(name, FLOAT32, is_written=name == "o") for name in "qkvo")
    length, zero = out.scalar("length"), out.constant(0, FLOAT32)
    program = out.define(block.ProgramId, INT64, (), 0)

    def window(array, number):
        start = out.index(P.MULTIPLY, number, rows)
        bound = out.index(P.MINIMUM, out.index(P.SUBTRACT, length, start), rows)
        return block.Window(array, out.index(P.MULTIPLY, start, width), (width, 1), (bound, width))

    def load(array, number):
        return out.define(block.Load, FLOAT32, (rows, width), window(array, number), zero)

    def places(axis, number):
        start = out.define(block.Cast, INT32, (), out.index(P.MULTIPLY, number, rows))
        return out.apply(P.ADD, out.define(block.Iota, INT32, (rows, rows), axis), start)

    def reduced(combiner, x):
        return out.define(block.Reduce, FLOAT32, (rows, 1), combiner, x, rows)

    def step(counter, peak, total, mixed):
        keys = out.define(block.Transpose, FLOAT32, (width, rows), load(k, counter))
        scores = out.define(
            block.Dot, FLOAT32, (rows, rows), queries, keys, out.broadcast(zero, (rows, rows))
        )
        is_seen = out.apply(P.LESS_EQUAL, places(1, counter), places(0, program))
        scores = out.apply(P.WHERE, is_seen, scores, lowest)
        higher = out.apply(P.MAXIMUM, peak, reduced(P.MAXIMUM, scores))
        weights, fade = (out.apply(P.EXP, out.apply(P.SUBTRACT, x, higher)) for x in (scores, peak))
        total = out.apply(P.ADD, out.apply(P.MULTIPLY, total, fade), reduced(P.ADD, weights))
        faded = out.apply(P.MULTIPLY, mixed, fade)
        return [higher, total, out.define(block.Dot, FLOAT32, mixed.shape, weights, load(v, counter), faded)]

    queries, lowest = load(q, program), out.constant(-math.inf, FLOAT32)
    initial = map(out.broadcast, (lowest, zero, zero), [(rows, 1), (rows, 1), (rows, width)])
    _, total, mixed = out.loop(out.index(P.ADD, program, 1), list(initial), step)
    out.emit(block.Store, [], window(result, program), out.apply(P.DIVIDE, mixed, total))
    return out.finish("attention", 1)


def test_causal_attention_with_the_shallowest_fifos(dev):
    q, k, v = np.random.default_rng(0).standard_normal((3, 21, 24), np.float32)
    depths = dict.fromkeys(["in0_to_compute", "in1_to_compute", "in2_to_compute", "compute_to_out3"], 1)
    *_, result = launch(dev, causal_attention(8, 24), (3,), [q, k, v, 0 * q], [21], depths=depths)
    scores = np.where(np.tri(21), np.exp(q.astype(float) @ k.T), 0)
    np.testing.assert_allclose(result, scores @ v / scores.sum(-1, keepdims=True), atol=1e-5)


@pytest.mark.vendor
def test_xilinxs_own_headers_give_the_simulators_bits():
    kernel, arrays = (
        causal_attention(8, 24),
        list(np.random.default_rng(0).standard_normal((4, 16, 24), "f4")),
    )
    with at.device("fpga:u250") as dev:
        *_, expected = launch(dev, kernel, (2,), arrays, [16])
        sources = dev.generate_for(kernel, Geometry((2,), {}, (), 0), dev.kernel_options())
    interface = Interface.among(sources)
    call = generated.call(interface, "at[{}]")
    bench = f'#include "attention_kernel.cpp"\nextern "C" void run(void** at) {{ {call}; }}\n'
    headers = metadata.distribution("hls4ml").locate_file("hls4ml/templates/vivado/ap_types")
    flags = ["-std=c++14", "-O0", "-isystem", str(headers), "-Wall", "-Werror", "-Wno-unknown-pragmas"]
    path = compile_library(sources | {"bench.cpp": bench}, name="bench", units=["bench.cpp"], flags=flags)

    memory = np.frombuffer(mmap.mmap(-1, 4 * arrays[0].nbytes), np.float32).reshape(4, 16, 24)  # whole beats
    memory[...] = arrays
    values = dict(zip(["in0", "in1", "in2", "out3"], memory, strict=True))
    values |= {"length_0": np.array(16), "grid0": np.array(2), "end_program": np.array(2)}
    arguments = [values.get(name, np.array(0)) for name in interface.kernels["attention_kernel"]]
    load_library(path, "void run(void**);").run([cffi.FFI().cast("void*", x.ctypes.data) for x in arguments])
    assert_ulp(memory[3], expected)


def test_an_address_that_depends_on_data_and_an_array_that_is_updated(dev):
    out = KernelBuilder()
    ids, table, sums = (
        out.array("ids", INT64),
        out.array("k", FLOAT32),
        out.array("for", FLOAT32, is_written=True),
    )
    program = out.define(block.ProgramId, INT64, (), 0)
    chosen = out.define(block.Load, INT64, (), block.Window(ids, program, (), ()), None)
    source, place = (
        block.Window(array, out.index(Primitive.MULTIPLY, row, 5), (1,), (5,))
        for array, row in [(table, chosen), (sums, program)]
    )
    terms = (out.define(block.Load, FLOAT32, (8,), window, None) for window in (source, place))
    out.emit(block.Store, [], place, out.apply(Primitive.ADD, *terms))
    arrays = np.array([6, 0, 6]), whole_numbers(7, 5), whole_numbers(3, 5)
    assert_ulp(launch(dev, out.finish("gather", 1), (3,), arrays)[2], arrays[2] + arrays[1][arrays[0]])


def test_the_last_of_two_stores_stays(dev):
    out = KernelBuilder()
    window = block.Window(out.array("x", FLOAT32, is_written=True), 1, (1,), (38,))
    x = out.define(block.Load, FLOAT32, (40,), window, None)
    for primitive in (Primitive.NEGATIVE, Primitive.ABSOLUTE):
        out.emit(block.Store, [], window, out.apply(primitive, x))
    x = whole_numbers(40)
    assert_ulp(launch(dev, out.finish("twice", 0), (), [x])[0], np.r_[x[0], abs(x[1:-1]), x[-1]])


@pytest.mark.parametrize("dtype", [BOOL, np.dtype("i1"), np.dtype("u1"), INT32, INT64])
def test_every_primitive_on_the_ends_of_an_integer_type(dev, dtype):
    ends = [0, 1] if dtype == BOOL else [np.iinfo(dtype).min, np.iinfo(dtype).max, -1, 0, 1, 7, 64]
    a, b = (each.ravel() for each in np.meshgrid(*[np.array(ends).astype(dtype)] * 2))
    out, shape = KernelBuilder(), (a.size,)
    operands = [
        out.define(block.Load, dtype, shape, block.Window(out.array(name, dtype), 0, (1,), shape), None)
        for name in "ab"
    ]
    primitives = [each for each in Primitive if each.takes(dtype) and each.arity < 3]
    for primitive in primitives:
        result = out.define(block.Cast, dtype, shape, out.apply(primitive, *operands[: primitive.arity]))
        out.emit(
            block.Store, [], block.Window(out.array("y", dtype, is_written=True), 0, (1,), shape), result
        )
    kernel, arrays = out.finish("integers", 0), [a, b, *[a] * len(primitives)]
    np.testing.assert_array_equal(
        launch(dev, kernel, (), arrays), launch(dev, kernel, (), arrays, interpreted=True)
    )


def test_a_function_on_integers_that_no_float_holds(dev):
    i, j = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 3, 37), np.int32)

    def mixed(i, j):
        return (i ^ j) >> (j & 7), (i & j).sum(-1, dtype=np.int32)

    np.testing.assert_equal([each.numpy() for each in dev.kernel(mixed)(i, j)], list(mixed(i, j)))


def test_integers_cross_stages_and_reductions_in_their_own_types(dev):
    def mixed(pixels, weights, shift):
        scaled = (pixels.astype(np.int32) * weights) >> shift
        return (scaled - scaled.max(-1, keepdims=True)).astype(np.int16), (pixels > 9).any(-1), scaled.sum(-1)

    rng = np.random.default_rng(0)
    inputs = rng.integers(0, 256, (5, 77), np.uint8), rng.integers(-(2**22), 2**22, 77, np.int32), 3
    inputs[0][2] = 0
    results, report = dev.kernel(mixed).run_profiled(inputs)
    np.testing.assert_equal([each.numpy() for each in results], list(mixed(*inputs)))
    assert dev.name == "fpga:arria10" or {"stage0", "reduce0", "stage1"} < report.actors.keys()


def test_every_float16_is_read_and_rounded(dev):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)

    def scaled(x):
        return x, x * 0.75, x * 1.5

    assert_ulp(dev.kernel(scaled)(x), reference(scaled, x))


def test_strides_and_results_that_share_a_buffer(dev, tiled):
    x, both = whole_numbers(37, 11, dtype=bfloat16), dev.buffer(np.ones((11, 75), bfloat16))
    dev.kernel(lambda x, scale: (x.T * scale, x.T[::-1, ::-1] + x[:, 0]))(
        x, 2.0, out=(both[:, 1::2], both[:, 2::2])
    )
    expected = np.ones((11, 75), bfloat16)
    expected[:, 1::2], expected[:, 2::2] = x.T * 2, x.T[::-1, ::-1] + x[:, 0]
    assert_ulp(both, expected)


def test_rows_that_are_kept_between_passes(dev, tiled):
    x = whole_numbers(9, 700) / 8
    assert_ulp(dev.kernel(ops.softmax)(x), reference(ops.softmax, x), 8)


def test_a_map_takes_a_clock_for_each_word(tiled):
    with at.device("fpga:u250") as dev:
        report = dev.kernel(np.add).profile(*whole_numbers(2, 2**16))
    assert {"load_in0", "align_in0", "compute", "pack_out2", "store_out2"} < report.actors.keys()
    assert report.cycles < 1.05 * 2**16 / 16


def test_blocks_that_no_chip_holds_are_refused(dev):
    with pytest.raises(at.ResourceError, match=r"attention: its blocks and FIFOs take .* use smaller blocks"):
        launch(dev, causal_attention(2048, 64), (1,), [whole_numbers(1, 64)] * 4, [1])


def test_rtl_names_the_devices_that_take_them(ecp5):
    with pytest.raises(at.CompileError, match=r"cannot compile attention as RTL.*fpga:u250"):
        launch(ecp5, causal_attention(8, 8), (1,), [whole_numbers(8, 8)] * 4, [8])


def run_export(f, inputs, folder):
    with at.device("fpga:arria10") as dev:
        kernel = dev.kernel(f)
        sources = kernel.sources(*inputs)
        shutil.copy(dev._flow._card.compile(sources, "f_kernel.cl"), folder)  # in place of aoc
        specs = [ArraySpec(each.shape, each.dtype) for each in inputs]
        for name, text in (sources | host_files(kernel.schedule(*inputs), specs)).items():
            (folder / name).write_text(text)
    files = [f"x{number}.npy" for number in range(len(inputs))]
    for file, each in zip(files, inputs, strict=True):
        np.save(folder / file, each)
    (folder / "emulator.icd").write_text(runtimes.emulator().library)
    environment = os.environ | {"OCL_ICD_VENDORS": str(folder), "FPGA_PLATFORM": "FPGA Emulation"}
    subprocess.run([sys.executable, "run.py", *files, "-o", "y.npy"], cwd=folder, env=environment, check=True)
    return np.load(folder / "y.npy")


@pytest.mark.vendor
def test_an_export_of_attention_runs_by_itself_on_the_emulator(tmp_path):
    q, k = np.random.default_rng(0).standard_normal((2, 2, 40, 8), np.float32)

    def f(q, k):
        return ops.attention(q, k, k, causal=True)

    np.testing.assert_allclose(run_export(f, [q, k], tmp_path), f(q, k), atol=1e-5)


@pytest.mark.vendor
def test_an_export_keeps_both_parts_of_one_result(tmp_path):
    x = np.arange(1, 16, dtype=np.int32).reshape(3, 5)

    def f(x):
        return np.concatenate([x * x, x + x], 1)

    np.testing.assert_array_equal(run_export(f, [x], tmp_path), f(x))
