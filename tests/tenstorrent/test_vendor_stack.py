"""Kernels built by Tenstorrent's compiler and run on whatever ttnn opens, against our simulator.

An independent simulator takes about 0.1 s for an operation on a tile, so the inputs are small.
"""

import json
import os
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import special

import anytile as at
from anytile import ops
from anytile.tenstorrent import metal
from anytile.tenstorrent._stack import interpreter
from anytile.testing import assert_ulp, reference

pytestmark = pytest.mark.vendor

each_type = pytest.mark.parametrize("dtype", [bfloat16, np.float32])


@pytest.fixture(scope="module")
def ours(theirs):
    with at.device(theirs.name) as device:
        yield device


@pytest.fixture
def on_both(theirs, ours):
    """For each result: theirs, ours and the reference."""

    def run(function, *inputs):
        results = [device.kernel(function)(*inputs) for device in (theirs, ours)] + [
            reference(function, *inputs)
        ]
        tuples = [result if isinstance(result, tuple) else (result,) for result in results]
        return [tuple(map(np.asarray, each)) for each in zip(*tuples, strict=True)]

    return run


def whole(*shape, dtype=bfloat16, limit=8):
    return np.random.default_rng(shape).integers(-limit, limit + 1, shape).astype(dtype)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(bfloat16)


def wide(count, dtype, seed=0):
    """A quarter from the whole range of normal numbers, and the rest from where exp is finite."""
    rng = np.random.default_rng(seed)
    exponents = np.where(
        rng.random(count) < 0.25, rng.uniform(-126, 127.9, count), rng.uniform(-12, 6.47, count)
    )
    return (rng.choice([-1, 1], count) * np.exp2(exponents)).astype(dtype)


def is_normal(values):
    size = np.abs(values.astype(np.float64))
    return (size >= 2.0**-126) & (size < np.inf)


def assert_equal_bits(results):
    for theirs, ours, want in results:
        assert_ulp(theirs, want)
        assert theirs.tobytes() == ours.tobytes()


def assert_within_the_primitive_bound(results):
    for *got, want in results:
        promised = is_normal(want)
        assert promised.mean() > 0.3
        for each in got:
            if want.dtype == bfloat16:
                assert_ulp(each[promised], want[promised], 1)
            else:
                np.testing.assert_allclose(each[promised], want[promised], rtol=1e-5, atol=0)


@pytest.mark.parametrize(("name", "count"), [("exp", 1), ("vecadd", 2)])
def test_native_kernels_are_correctly_rounded(on_both, name, count):
    (results,) = on_both(name, *(wide(5000, bfloat16, seed) for seed in range(count)))
    promised = is_normal(results[2])
    assert promised.mean() > 0.8
    assert_equal_bits([[each[promised] for each in results]])


@each_type
def test_transcendental_primitives(on_both, dtype):
    def each(x):
        roots = np.sqrt(abs(x)), np.log(abs(x)), np.reciprocal(x)
        return *roots, np.exp(x), np.tanh(x), special.erf(x), special.erfc(x), special.expit(x)

    x = wide(1024, dtype)
    x[:6] = 88.5, -87.25, 2.0**126, 2.0**-126, 9.125, 1.0078125
    assert_within_the_primitive_bound(on_both(each, x))


@each_type
def test_arithmetic_primitives(on_both, dtype):
    def each(a, b):
        chosen = np.where((a < b) & ~(a == -b) | (a >= 1), -a, 0.5)
        return a / b, a + b, a - b, a * b, np.minimum(a, b), np.maximum(a, b), chosen, 3 - a

    a, b = wide(1024, dtype), wide(1024, dtype, seed=1)
    b[:50], b[50:100] = a[:50], -a[50:100]
    quotient, *exact = on_both(each, a, b)
    assert_within_the_primitive_bound([quotient])
    for results in exact:
        promised = is_normal(results[2])
        assert promised.mean() > 0.8
        assert_equal_bits([[each[promised] for each in results]])


def test_spills_stages_biases_and_scalars(on_both, ours):
    def crowded(scale, x, bias):
        terms = [x * scale + bias * (n + 2) for n in range(9)]
        total = at.stage(sum(terms))
        return sum(np.maximum(term, total) for term in terms) - 1, total

    inputs = 257.0, whole(3, 300), whole(300)
    assert "frame.save" in ours.kernel(crowded).sources(*inputs)["compute.cpp"]
    assert_equal_bits(on_both(crowded, *inputs))


def test_float32_reductions_keep_every_bit(on_both):
    def summarise(x):
        return x.sum(-1), (x - 900_000).max(-1), x - x.min(-1, keepdims=True)

    assert_equal_bits(on_both(summarise, whole(20, 40, dtype=np.float32, limit=400_000)))


@each_type
def test_views_that_the_noc_cannot_move_as_they_lie(theirs, dtype):
    def shifted(x, row, column, one):
        return x * column + row - one

    x = whole(21, 45, dtype=dtype)
    source, target, want = theirs.buffer(x), theirs.buffer(np.zeros_like(x)), np.zeros_like(x)
    parts = np.s_[1:, 1:-2], np.s_[0, 3:], np.s_[0, :20, None], np.s_[2, 2:3]
    theirs.kernel(shifted)(*(source[part] for part in parts), out=target[:-1, 1:-2])
    want[:-1, 1:-2] = reference(shifted, *(x[part] for part in parts))
    np.testing.assert_array_equal(target.numpy(), want)


def test_a_buffer_crosses_only_when_the_other_side_needs_it(theirs):
    kernel, x = theirs.kernel("vecadd"), whole(4096)
    buffer = theirs.buffer(x)
    total = kernel(buffer, buffer)
    got, report = kernel.run_profiled([buffer, total])
    assert report.host_bytes == 4096  # the page that a look through `total` brings back
    assert_ulp(got, 3 * x)
    buffer.write(-x)
    assert_ulp(kernel(buffer, total), x)


def test_a_result_is_looked_through_on_the_card(theirs):
    """Once, although it is an input too."""
    x, root = np.full(2100, 4, bfloat16), theirs.kernel(np.sqrt)
    got, report = root.run_profiled([root(x)])
    assert report.host_bytes == 4096
    assert_ulp(got, reference(np.sqrt, np.full_like(x, 2)))
    x[-1] = -1
    np.testing.assert_array_equal(root(x).numpy()[-2:].astype(float), [2, np.nan])


def test_short_rows_are_gathered(on_both):
    assert_equal_bits(on_both(lambda x: x - x.max(-1, keepdims=True), whole(512, 2)))


def test_a_long_sum_is_carried(on_both):
    assert_equal_bits(on_both(lambda x: x.sum(-1), whole(2, 1060, dtype=np.float32, limit=4000)))


def assert_nan_shows(results):
    for *got, want in results:
        nans = np.isnan(want)
        assert 0.1 < nans.mean() < 0.9
        for each in got:
            assert np.isnan(each[nans]).all()
            assert_ulp(each[~nans] + bfloat16(0), want[~nans] + bfloat16(0), 1)


SPECIAL = np.array([[np.nan, 1], [2, -np.nan], [np.inf, -np.inf], [np.inf, 1], [0, -2]], bfloat16)


def test_nan_never_becomes_a_number(on_both):
    def each(x):
        # On a Wormhole the first is a NaN whose fraction is nearly all ones.
        return (
            x * 0.33333,
            np.clip(x, 0, 1),
            x.max(-1),
            np.minimum(x.min(-1), 1),
            x / x.sum(-1, keepdims=True),
        )

    assert_nan_shows(on_both(each, SPECIAL))


def test_nan_passes_through_vecadd(theirs):
    a, b = np.random.default_rng(0).standard_normal((2, 2000)).astype(bfloat16)
    a[:5], b[:5] = SPECIAL.T
    got = theirs.kernel("vecadd")(a, b).numpy()
    assert np.isnan(got[:3]).all()
    assert_ulp(got[3:], a[3:] + b[3:], 0)


def test_nan_reaches_a_product(on_both):
    b = np.array([[0, 0.5, -1], [1, -1, -1]], bfloat16)
    assert_nan_shows(on_both(lambda a, b: np.minimum(a @ b, 7), SPECIAL, b))


def test_softmax_with_masks_and_large_values(on_both):
    x = normal(34, 40) - bfloat16(9)
    x[0] = 30_000 + 128 * (x[0] > -9)
    x[1, :35] = -np.inf
    ((theirs, ours, want),) = on_both(ops.softmax, x)
    assert_ulp((theirs, ours), (want, want), 1)


def test_layer_norm(on_both):
    ((*got, want),) = on_both(ops.layer_norm, normal(9, 40), normal(40), whole(40))
    for each in got:
        np.testing.assert_allclose(each.astype(float), want.astype(float), rtol=2**-7, atol=1e-4)


def test_batched_matmul_with_a_transpose_and_an_epilogue(on_both):
    def dense(x, weight, bias):
        return np.maximum(x @ weight.mT + bias, 0)

    assert_equal_bits(on_both(dense, whole(2, 19, 50), whole(2, 41, 50), whole(41)))


def test_matmul_with_an_operand_in_the_tile_layout(theirs):
    a, b = whole(5, 64), whole(64, 64)
    assert_ulp(theirs.kernel(np.matmul)(a, theirs.buffer(b, layout="tile")), reference(np.matmul, a, b))


def test_matmul_whose_cores_share_its_operands(theirs, monkeypatch):
    # A product that takes this way by itself is more than wolfpine gets through.
    monkeypatch.setattr("anytile.tenstorrent._codegen.blocks._dot_block", lambda *_: (64, 128, 32))
    monkeypatch.setattr("anytile.tenstorrent._codegen.shares._LEAST_SIDE", 2)
    a, b = whole(128, 32), whole(32, 256)
    kernel = theirs.kernel(np.matmul, tiles=[tile for tile in theirs.tiles if tile.col < 2 and tile.row < 2])
    arguments = json.loads(kernel.sources(a, b)["launch.json"])["kernels"][0]["args"][0]
    assert arguments[-16::8] == [1, 1]  # the receivers in a row, and in a column
    assert_ulp(kernel(a, b), reference(np.matmul, a, b))


def test_matmul_of_fractions(on_both):
    a, b = normal(40, 64), normal(64, 33)
    ((*got, want),) = on_both(np.matmul, a, b)
    # The FPU keeps 11 bits of each product, counted from the largest that it adds at once.
    largest = np.abs(a.astype(float)[:, :, None] * b.astype(float)).max(1)
    for each in got:
        error = np.abs(each.astype(float) - want.astype(float))
        assert (error <= 2**-7 * np.abs(want.astype(float)) + 2**-8 * largest).all()


def test_the_longest_function_allowed_fits_a_core(theirs):
    def long(x, y):
        z = np.where((x < y) | (x == y) & (x <= 1), np.tanh(x), np.log(y)) / np.sqrt(y) - x.max(
            -1, keepdims=True
        )
        z = z + z.sum(-1, keepdims=True) + z.min(-1, keepdims=True)
        for _ in range(76):
            z = special.erfc(z)
        return z

    def with_no_work(name, text):
        """Running it would take minutes. This argument is zero, which the compiler cannot know."""
        return text.replace("get_arg_val<uint32_t>(0)", "common(kNotFinite)")

    kernel, x = theirs.kernel(long, postprocess=with_no_work), whole(2, 40)
    assert kernel.sources(x, x)["compute.cpp"].count(";") > 2300
    kernel(x, x)


def test_the_vecadd_examples(example, theirs, ours):
    x, y = np.random.default_rng(0).uniform(-10, 10, (2, 5 * 1024)).astype(bfloat16)
    one_core, many_cores = (example(f"tenstorrent/{name}").add for name in ("vecadd", "vecadd_multicore"))
    want = one_core(ours, x, y)
    assert want.tobytes() != reference(np.add, x, y).tobytes()
    assert one_core(theirs, x, y).tobytes() == many_cores(theirs, x, y, 3)[0].tobytes() == want.tobytes()


def test_the_multicast_example(example, theirs, ours):
    a, b = whole(64, 96, limit=2), whole(96, 96, limit=1)
    matmul = example("tenstorrent/matmul_multicast").matmul
    assert_equal_bits([(matmul(theirs, a, b), matmul(ours, a, b), reference(np.matmul, a, b))])


def test_buffers_are_where_their_addresses_say(theirs):
    copy = """
        #include "api/dataflow/dataflow_api.h"
        void kernel_main() {
          const auto from = TensorAccessor(TensorAccessorArgs<0>(), get_arg_val<uint32_t>(0));
          const auto to = TensorAccessor(TensorAccessorArgs<2>(), get_arg_val<uint32_t>(1));
          cb_reserve_back(0, 1);
          for (uint32_t page = 0; page < 3; ++page) {
            noc_async_read_page(page, from, get_write_ptr(0));
            noc_async_read_barrier();
            noc_async_write_page(page, to, get_write_ptr(0));
            noc_async_write_barrier();
          }
        }"""
    gaps = [theirs.empty(5000, bfloat16, memory=memory) for memory in ("dram", "l1")]
    assert all(gap.address for gap in gaps)
    source = theirs.buffer(whole(3, 48), page_size=96)
    target = theirs.empty((3, 48), bfloat16, memory="l1", page_size=96)
    program = metal.Program()
    program.circular_buffer((0, 0), 0, pages=1, dtype=bfloat16)
    layouts = [*source.accessor_args, *target.accessor_args]
    program.reader(copy, (0, 0), compile_args=layouts, args=[source.address, target.address])
    del gaps
    theirs.run(program)
    assert_ulp(target, source)


def test_an_edited_header_in_a_folder_with_an_odd_name(theirs, tmp_path):
    (folder := tmp_path / os.fsdecode("l'été $(x) ".encode() + b"\xe9")).mkdir()
    (folder / "store.cpp").write_text("""#include "api/dataflow/dataflow_api.h"
        #include "value.h"
        void kernel_main() {
          *reinterpret_cast<volatile uint32_t*>(get_write_ptr(0)) = VALUE;
          noc_async_write(get_write_ptr(0), get_noc_addr_from_bank_id<true>(0, get_arg_val<uint32_t>(0)), 4);
          noc_async_write_barrier();
        }""")
    word = theirs.empty(1, np.uint32)
    program = metal.Program()
    program.circular_buffer((0, 0), 0, pages=1, dtype=np.uint32)
    program.writer(folder / "store.cpp", (0, 0), args=[word.address])
    for value in (1, 2):
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        theirs.run(program)
        assert word.numpy() == [value]


def test_a_compile_error_names_the_line(theirs, tmp_path):
    kernel = tmp_path / 'my "é".cpp'
    kernel.write_text("void kernel_main() {\n  missing();\n}\n")
    program = metal.Program()
    program.reader(kernel, (0, 0))
    with pytest.raises(at.CompileError, match="my \"é\".cpp:2:3: error: 'missing' was not declared"):
        theirs.run(program)


def test_an_export_runs_by_itself(theirs, tmp_path):
    def scaled(a, scale, b, bias):
        product = a @ b * scale + bias
        return product - product[:, 1:].max(-1, keepdims=True)

    inputs = whole(5, 40), -0.5, whole(40, 35), whole(35)
    inputs[0][0, 0], inputs[3][0] = np.inf, np.nan
    folder = tmp_path / "my export"
    kernel = theirs.kernel(scaled)
    for name, text in kernel.sources(*inputs).items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    subprocess.run(["make"], cwd=folder, check=True)
    for number, value in enumerate(inputs):
        np.save(folder / f"input{number}", value)
    theirs._runtime.close()  # a card serves one process at a time; the next launch opens it again
    subprocess.run(["make", f"PYTHON={interpreter()}"], cwd=folder, check=True, timeout=240)
    got, want = np.load(folder / "result0.npy").view(bfloat16), reference(scaled, *inputs)
    assert np.isnan(got[np.isnan(want)]).all()
    assert_ulp(got[~np.isnan(want)], want[~np.isnan(want)])
