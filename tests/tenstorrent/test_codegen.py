"""Generated kernels, where the conformance suite does not reach what is particular to these chips."""

import json

import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import special

import anytile as at
from anytile import ops
from anytile.tenstorrent import metal
from anytile.testing import assert_ulp, reference


@pytest.fixture(scope="module")
def chip():
    with at.device("tenstorrent") as device:
        yield device


def whole(*shape, dtype=bfloat16, limit=8):
    return np.random.default_rng(shape).integers(-limit, limit + 1, shape).astype(dtype)


def cpp(kernel, *inputs):
    return {name: text for name, text in kernel.sources(*inputs).items() if name.endswith("pp")}


def dense(x, weight, bias, residual):
    return np.maximum(x @ weight.mT + bias, 0) + residual


def test_sizes_with_the_same_blocks_share_their_kernels(chip):
    for function, shapes in (
        ("vecadd", lambda n: [(n**2,), (n**2,)]),
        (ops.layer_norm, lambda n: [(n, 4 * n), (4 * n,), (4 * n,)]),
        (dense, lambda n: [(n, 64), (n + 3, 64), (n + 3,), (n, n + 3)]),
    ):
        small, large = (cpp(chip.kernel(function), *(whole(*shape) for shape in shapes(n))) for n in (60, 90))
        assert small == large


@pytest.mark.parametrize(
    ("function", "rest", "variants"),
    [(np.add, [(384,)], 1), (ops.layer_norm, [(384,), (384,)], 1), (np.matmul, [(384, 1536)], 4)],
)
def test_the_number_of_rows_makes_few_variants(chip, function, rest, variants):
    kernel, others = chip.kernel(function), [whole(*shape) for shape in rest]
    heights = (2, 7, 32, 33, 90, 128, 150, 200, 256, 300, 700, 1024, 2048, 5000)
    texts = {tuple(cpp(kernel, np.empty((n, 384), bfloat16), *others).values()) for n in heights}
    assert len(texts) <= variants


@pytest.mark.parametrize(
    ("function", "reader"),
    [(np.add, "elementwise"), (lambda a, b: (a * b).sum(-1), "rows"), (np.matmul, "matmul")],
)
def test_sources_are_a_whole_project(chip, function, reader):
    names = {f"read_{reader}.cpp", "compute.cpp", "write.cpp", "launch.json", "host.py", "run.py", "Makefile"}
    assert names <= chip.kernel(function).sources(whole(4, 4), whole(4, 4)).keys()


def test_rows_of_zeros_keep_a_products_sums(chip):
    a, b = whole(5, 64), whole(64, 32)
    a[0], a[1, :32], a[2, 32:], a[3, :-1] = 0, 0, 0, 0
    assert_ulp(chip.kernel(np.matmul)(a, b), reference(np.matmul, a, b))


def test_one_extreme_row_changes_no_other_of_a_product(chip):
    """The simulator takes a short cut for tiles whose numbers are all moderate."""
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((2, 32, 256)) * 2.0 ** rng.integers(-12, 13, (2, 32, 256))).astype(bfloat16)
    extreme = a.copy()
    extreme[0] = 2.0**-60
    kernel = chip.kernel(lambda a, b: a @ b.T, dtype=np.float32)
    assert kernel(extreme, b).numpy()[1:].tobytes() == kernel(a, b).numpy()[1:].tobytes()


def test_a_transposed_view_is_read_as_it_lies(chip):
    def turned(x, y, column):
        return (x.T + y) * column

    for function, *inputs in (
        (turned, whole(70, 45), whole(45, 70), whole(45, 1)),
        (lambda x: x.sum(0), whole(70, 45, dtype=np.float32)),
    ):
        got, report = chip.kernel(function).run_profiled([chip.buffer(x) for x in inputs])
        assert_ulp(got, reference(function, *inputs))
        assert report.host_bytes == 0


def test_values_that_do_not_fit_dst_keep_every_bit(chip):
    def crowded(a, b):
        terms = [a * (n + 2) + b for n in range(20)]
        total = sum(terms)
        return sum(np.maximum(term, total) for term in terms), total

    a, b = whole(2, 9000, dtype=np.float32, limit=3000)
    kernel = chip.kernel(crowded)
    assert "frame.save" in kernel.sources(a, b)["compute.cpp"]
    assert_ulp(kernel(a, b), reference(crowded, a, b))


def test_eight_arrays_among_many_scalars_give_eight_results(chip):
    def weigh(*args):
        scalars, arrays = args[::2], args[1::2]
        return tuple(array * scalar + arrays[0] for scalar, array in zip(scalars, arrays, strict=True))

    arrays = [*whole(5, 3, 1100), *whole(3, 1100)]
    inputs = [value for n, array in enumerate(arrays) for value in (n - 3.5, array)]
    assert_ulp(chip.kernel(weigh)(*inputs), reference(weigh, *inputs))


def test_too_much_code_is_refused(chip):
    def long(x):
        for _ in range(200):
            x = special.erfc(x)
        return x

    with pytest.raises(
        at.ResourceError, match=r"long: .* code of 2,400 tile operations.* needs [\d,]+; split it"
    ):
        chip.kernel(long)(whole(4))


def test_too_many_live_values_are_refused(chip):
    def hoard(x):
        terms = [x]
        for _ in range(400):
            terms.append(np.tanh(terms[-1]))
        return sum(reversed(terms))

    with pytest.raises(at.ResourceError, match=r"hoard: .* room for 192 values .* keeps \d+"):
        chip.kernel(hoard)(whole(4))


def statistics(x, weight):
    top = x.max(-1, keepdims=True)
    below = ((top - x) * weight).sum(-1, keepdims=True)
    return top, (x + below).min(-1, keepdims=True) - top, x - top + below


@pytest.mark.parametrize("shape", [(3, 2), (5, 32), (65, 33), (2, 1057), (2100, 7)], ids=str)
def test_padding_never_counts_in_a_reduction(chip, shape):
    x, weight = whole(*shape) - bfloat16(20), whole(shape[1])
    kernel = chip.kernel(statistics)
    assert_ulp(kernel(x, weight), reference(statistics, x, weight))


def test_row_values_may_be_staged_compared_and_spilled_among(chip):
    def tangle(x, scale):
        total = at.stage(x.sum(-1, keepdims=True) * scale)
        terms = [x * (n + 2) + total for n in range(10)]
        peak = sum(np.maximum(term, sum(terms)) for term in terms).max(-1, keepdims=True)
        return np.where(total > 0, x, peak), np.where(total < peak, total, scale), at.stage(x).max(-1)

    x = whole(40, 70)
    assert_ulp(chip.kernel(tangle)(x, 3.0), reference(tangle, x, 3.0))


def test_a_reduction_may_overwrite_its_input(chip):
    x = whole(40, 70)
    buffer = chip.buffer(x)
    assert_ulp(chip.kernel(ops.softmax)(buffer, out=buffer), reference(ops.softmax, x), 1)


@pytest.mark.parametrize("options", [{"memory": "l1"}, {"page_size": 6}, {"layout": "tile"}], ids=str)
def test_any_kind_of_buffer_serves_a_kernel(chip, options):
    x = whole(50, 60)
    buffer = chip.buffer(x, **options)
    assert_ulp(chip.kernel("vecadd")(buffer, buffer, out=buffer), x + x)


def test_a_row_of_masks_has_an_infinite_maximum(chip):
    x = whole(3, 70)
    x[0], x[1, :64] = -np.inf, -np.inf
    top, _, _ = chip.kernel(statistics)(x, whole(70))
    assert_ulp(top, x.max(-1, keepdims=True))


@pytest.mark.parametrize(("rows", "inner", "columns"), [(512, 40, 1024), (224, 70, 160), (1, 300, 1500)])
def test_matmul_in_blocks(chip, rows, inner, columns):
    inputs = whole(2, rows, inner), whole(2, columns, inner), whole(columns), whole(2, rows, columns)
    assert_ulp(chip.kernel(dense)(*inputs), reference(dense, *inputs))


@pytest.mark.parametrize("special", [1, np.inf])
def test_cores_share_the_operands_of_a_large_product(chip, special):
    a, b = whole(550, 70, limit=2), whole(70, 300, limit=2)  # some cores' patches run past it
    a[549, 69] = special
    corner = [tile for tile in chip.tiles if 1 <= tile.col <= 3 and 2 <= tile.row <= 5]
    got, report = chip.kernel(np.matmul, tiles=corner).run_profiled([a, b])
    with np.errstate(invalid="ignore"):
        want = (a.astype(np.float32) @ b.astype(np.float32)).astype(bfloat16)
    np.testing.assert_array_equal(got.numpy().astype(np.float32), want.astype(np.float32))
    assert any(wait.startswith("semaphore") for actor in report.actors.values() for wait in actor.waits)


def test_matmul_uses_the_grid(chip):
    report = chip.kernel(np.matmul).profile(whole(512, 64), whole(64, 1024))
    assert len({actor.tile for actor in report.actors.values()}) == 64


def test_an_encoder_layer(chip, check_encoder_layer):
    check_encoder_layer(chip)


@pytest.mark.parametrize("spec", ["tenstorrent:wormhole", "tenstorrent:blackhole"])
def test_vecadd_nears_the_modelled_bandwidth(spec):
    a, b = whole(2, 2**22)
    with at.device(spec) as device:
        total = device.empty(a.shape, bfloat16)
        assert_ulp(device.kernel("vecadd")(a, b, out=total), a + b)
        # test_dataflow.py holds the native kernel to what a card was measured to read, which is less.
        assert 0.85 <= device.kernel(np.add).profile(a, b).bandwidth_used <= 1


@pytest.mark.slow
def test_blackhole_runs_each_kind_of_generated_kernel():
    x, weight, bias = whole(45, 70), whole(33, 70), whole(70)
    with at.device("tenstorrent:blackhole") as device:
        for function, *inputs in (
            (np.add, x, bias),
            (statistics, x, bias),
            (dense, x, weight, whole(33), whole(45, 33)),
        ):
            assert_ulp(device.kernel(function)(*inputs), reference(function, *inputs))


def test_an_export_keeps_to_the_cores_that_every_blackhole_has(blackhole):
    launch = json.loads(blackhole.kernel("exp").sources(whole(2**20))["launch.json"])
    cores = {tuple(core) for kernel in launch["kernels"] for core in kernel["cores"]}
    assert cores == {(x, y) for x in range(11) for y in range(10)}


def test_an_operand_larger_than_dram_is_refused(chip):
    huge = np.broadcast_to(bfloat16(1), (1, 2**39))
    with pytest.raises(at.ResourceError, match="cannot allocate 1 TiB of DRAM"):
        chip.kernel(np.matmul)(huge, huge.T)


def test_circular_buffers_may_not_lie_over_an_l1_buffer(chip):
    kernel, x = chip.kernel("vecadd"), whole(8)
    kernel(x, x)
    _held = chip.empty(8, bfloat16, memory="l1", page_size=1_380_000)
    with pytest.raises(at.ResourceError, match="add: the circular buffers .* drop L1 buffers"):
        kernel(x, x)


@pytest.mark.parametrize("tiles", [32, 33, 64, 65, 2000])
def test_sums_are_carried_from_run_to_run(chip, tiles):
    x = np.full((5, 32 * tiles - 3), 0.1, np.float32)
    x[1], x[2, 5], x[3, -1], x[4] = whole(x.shape[1]), np.inf, -np.inf, 3e38
    want = [x[0].sum(dtype=float), x[1].sum(dtype=float), np.inf, -np.inf, np.inf]
    np.testing.assert_allclose(chip.kernel(lambda x: x.sum(-1))(x), want, rtol=1e-6)


def test_exp_keeps_a_nan_of_either_sign(chip):
    got = chip.kernel("exp")(np.array([np.nan, -np.nan, -np.inf, 0], bfloat16)).numpy()
    np.testing.assert_array_equal(got.astype(float), [np.nan, np.nan, 0, 1])


def test_a_bf16_result_keeps_nan_for_the_next_kernel(chip):
    x = np.array([np.inf, -np.inf, np.nan, -np.nan, 3e38, -3e38], bfloat16)
    for result in chip.kernel(lambda x: (ops.gelu(x), ops.silu(x)))(x):
        np.testing.assert_array_equal(result.numpy().astype(float), [np.inf, 0, np.nan, np.nan, x[4], 0])
    root = chip.kernel(np.sqrt)(np.array([np.nan, 0], bfloat16))
    np.testing.assert_array_equal(chip.kernel(ops.sigmoid)(root).numpy().astype(float), [np.nan, 0.5])


@pytest.mark.parametrize("in_place", [False, True])
def test_a_nan_that_a_kernel_makes_stays_nan(chip, in_place):
    for function, values, want in (
        (np.sqrt, [-1, 4, np.inf], [np.nan, 2, np.inf]),
        (lambda x: x * 2 - x, [np.inf, 3], [np.nan, 3]),
        (lambda x: x * x - x * (x + x), [3e38, 2], [np.nan, -4]),
        (lambda x: np.exp(x) * (x - 100), [100, 0], [np.nan, -100]),
        (lambda x: np.where(x < 0, np.nan, x), [-1, 3], [np.nan, 3]),
    ):
        x = chip.buffer(np.array(values, bfloat16))
        got = chip.kernel(function)(x, out=x if in_place else None)
        np.testing.assert_array_equal(got.numpy().astype(float), want)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("special", [(np.nan, 1), (1, -np.nan), (np.inf, -np.inf)])
def test_vecadd_keeps_a_nan_and_rounds_the_rest_as_ever(chip, special, in_place):
    a, b = np.random.default_rng(0).standard_normal((2, 5000)).astype(bfloat16)
    a[7], b[7] = special
    left = chip.buffer(a)
    got = chip.kernel("vecadd")(left, b, out=left if in_place else None).numpy()
    assert np.isnan(got[7])
    assert_ulp(np.delete(got, 7), np.delete(a, 7) + np.delete(b, 7), 0)


def test_a_scalar_makes_nan_in_place(chip):
    scale = chip.kernel(lambda x, factor: x * factor)
    for factor, want in (np.nan, [np.nan, np.nan]), (np.inf, [np.nan, np.inf]):
        x = chip.buffer(np.array([0, 3], bfloat16))
        np.testing.assert_array_equal(scale(x, factor, out=x).numpy().astype(float), want)


def test_work_in_place_copies_nothing(chip):
    x = chip.buffer(whole(50))
    assert chip.kernel(lambda x: x * 2 - x).run_profiled([x], out=x)[1].host_bytes == 0


def test_integers_are_native(chip):
    def mix(a, b, n):
        return (((a * b + n) >> 3) ^ b) // 7, (a & b).max(-1), np.where(a < b, a, b % 1000)

    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 40, 50), np.int32)
    for got, want in zip(chip.kernel(mix)(a, b, 5), mix(a, b, 5), strict=True):
        np.testing.assert_array_equal(got.numpy(), want, strict=True)


@pytest.mark.parametrize("width", [2, 5])
def test_short_rows_cost_little_more_than_long_ones(chip, width):
    x, total = whole(2**18 // width, width, dtype=np.float32), chip.kernel(lambda x: x.sum(-1))
    got, report = total.run_profiled([chip.buffer(x)])
    assert_ulp(got, x.sum(-1))
    assert report.host_bytes == 0
    assert report.cycles < 2 * total.profile(whole(512, 512, dtype=np.float32)).cycles


@pytest.mark.parametrize("function", ["exp", np.negative])
def test_a_nan_changes_no_other_result(chip, function):
    every = np.arange(65536, dtype=np.uint16)
    x = every[every & 0x7FFF <= 0x7F80].view(bfloat16)
    kernel = chip.kernel(function)
    assert kernel(np.append(x, bfloat16(np.nan))).numpy()[:-1].tobytes() == kernel(x).numpy().tobytes()


def test_rounding_does_not_carry_a_nan_round_to_zero(chip):
    nan = np.array(0x7FFFFF59, np.uint32).view(np.float32).item()
    assert np.isnan(chip.kernel(lambda x, s: np.where(x > 0, x, s))(np.zeros(2, bfloat16), nan).numpy()).all()


def test_a_product_has_numpys_infinities_and_nans(chip):
    rng = np.random.default_rng(0)
    x, weight, *rest = whole(2, 70, 40, limit=2), whole(90, 40, limit=2), whole(90), whole(2, 70, 90)
    for operand in (x, weight, *rest):
        operand.flat[rng.integers(operand.size, size=12)] = [np.inf, -np.inf] * 5 + [np.nan, -np.nan]
    got, want = chip.kernel(dense)(x, weight, *rest).numpy(), reference(dense, x, weight, *rest)
    nans = np.isnan(want)
    assert 0.05 < nans.mean() < 0.5
    assert np.isnan(got[nans]).all()
    assert_ulp(got[~nans], want[~nans])


def test_a_nan_crosses_a_temporary(chip):
    def rooted(x, weight):
        return np.tanh(np.sqrt(x) @ weight)

    x = np.array([[4, -1], [0, 0]], bfloat16)
    got = chip.kernel(rooted)(x, np.ones((2, 3), bfloat16)).numpy()
    np.testing.assert_array_equal(got.astype(float), [[np.nan] * 3, [0] * 3])

    long = np.ones((2, 5000), bfloat16)
    long[0, 77] = np.nan
    np.testing.assert_array_equal(chip.kernel(lambda x: x.max(-1))(long).numpy().astype(float), [np.nan, 1])


def test_infinities_meet_across_the_steps_of_a_product(chip):
    a, b = whole(4, 1100, limit=2), np.ones((1100, 3), bfloat16)
    a[0, 3], a[1, [3, -1]], a[2, -1] = np.inf, (np.inf, -np.inf), -np.inf
    got = chip.kernel(np.matmul)(a, b).numpy().astype(float)
    np.testing.assert_array_equal(got[:, 0], [np.inf, np.nan, -np.inf, a[3].sum(dtype=float)])


def test_a_program_may_write_a_nan_between_calls(chip):
    x, negate = chip.buffer(np.ones(8, bfloat16)), chip.kernel(np.negative)
    assert_ulp(negate(x), -np.ones(8))
    program = metal.Program()
    program.circular_buffer((0, 0), 0, pages=1, dtype=bfloat16)
    program.writer(
        """#include "api/dataflow/dataflow_api.h"
        void kernel_main() {
          *reinterpret_cast<volatile uint16_t*>(get_write_ptr(0)) = 0x7fc0;
          noc_async_write(get_write_ptr(0), get_noc_addr_from_bank_id<true>(0, get_arg_val<uint32_t>(0)), 2);
          noc_async_write_barrier();
        }""",
        (0, 0),
        args=[x.address],
    )
    chip.run(program)
    assert np.isnan(negate(x).numpy()[0])


@pytest.mark.parametrize("shapes", [[(64, 96), (32, 96), (32,)], [(37, 51), (45, 51), (45,)]], ids=str)
def test_the_host_leaves_a_products_buffers_alone(chip, shapes):
    inputs = [whole(*shape) for shape in shapes]
    kernel = chip.kernel(lambda a, b, bias: a @ b.T + bias)
    got, report = kernel.run_profiled([chip.buffer(x) for x in inputs])
    assert_ulp(got, reference(lambda a, b, bias: a @ b.T + bias, *inputs))
    assert (report.host_bytes, report.launches) == (0, 1)


def test_attention_has_float32_temporaries(chip):
    def attend(q, k, v):
        return ops.softmax(q @ k.mT) @ v

    inputs = whole(2, 40, 24, limit=1), whole(2, 50, 24, limit=1), whole(2, 50, 33)
    got, report = chip.kernel(attend).run_profiled([chip.buffer(x) for x in inputs])
    np.testing.assert_allclose(got.numpy().astype(float), reference(attend, *inputs).astype(float), atol=0.07)
    assert (report.host_bytes, report.launches) == (0, 3)


@pytest.mark.parametrize(("function", "arity"), [("exp", 1), (np.matmul, 2)])
def test_only_the_chosen_tiles_run(chip, function, arity):
    chosen, inputs = chip.tiles[9:30:10], [whole(96, 96, limit=2)] * arity
    got, report = chip.kernel(function, tiles=chosen).run_profiled(inputs)
    assert_ulp(got, reference(function, *inputs))
    assert {actor.tile for actor in report.actors.values()} == {(tile.col, tile.row) for tile in chosen}


def test_too_many_arrays_for_one_launch_take_two(chip):
    def windows(x):
        return sum(x[n : n + 4] for n in range(26))

    got, report = chip.kernel(windows).run_profiled([whole(40)])
    assert_ulp(got, reference(windows, whole(40)))
    assert report.launches == 2


@pytest.mark.parametrize("length", [2**16, 2**16 + 77])
def test_one_long_row_is_shared_among_the_cores(chip, length):
    x, total = whole(length, dtype=np.float32), chip.kernel(lambda x: x.sum(-1))
    got, report = total.run_profiled([x])
    assert_ulp(got, x.sum())
    assert report.cycles < 3 * total.profile(x[: 2**16].reshape(256, 256)).cycles


@pytest.mark.parametrize("width", [3, 70, 71, 512])
def test_a_vector_costs_little_more_than_a_whole_array(chip, width):
    x, multiply = whole(2**20 // width, width), chip.kernel(np.multiply)
    got, report = multiply.run_profiled([x, x[0]])
    assert_ulp(got, reference(np.multiply, x, x[0]))
    assert report.cycles < 2 * multiply.profile(x, x).cycles


@pytest.mark.parametrize(
    ("function", "shapes", "is_copied"),
    [
        (np.matmul, [(64, 544), (544, 96)], False),
        (lambda a, b: a @ b.T, [(128, 64), (256, 64)], False),
        (np.matmul, [(64, 40), (40, 96)], True),
        (lambda a, b: a[:, :32] @ b[5:37], [(64, 64), (160, 32)], True),
        (np.matmul, [(4, 16, 32), (4, 32, 32)], True),
        (lambda a, b: a.T + b, [(64, 32), (32, 64)], True),
    ],
)
def test_buffers_in_the_tile_layout(chip, function, shapes, is_copied):
    kernel, buffers = chip.kernel(function), [chip.empty(each, bfloat16, layout="tile") for each in shapes]
    for limit in (1, 2):
        inputs = [whole(*shape, limit=limit) for shape in shapes]
        for buffer, x in zip(buffers, inputs, strict=True):
            buffer.write(x)
        got, report = kernel.run_profiled(buffers)
        assert_ulp(got, reference(function, *inputs))
        assert bool(report.host_bytes) == is_copied
    assert kernel.profile(*buffers).host_bytes == 0


def test_an_operand_may_have_another_use(chip):
    def outer(a, b):
        return a @ b + a - b

    for function, *inputs in ((lambda x: x @ x, whole(70)), (outer, whole(40, 1), whole(1, 50))):
        assert_ulp(chip.kernel(function)(*inputs), reference(function, *inputs))
