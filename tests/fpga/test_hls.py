"""The Vitis HLS flow on its simulator: lanes, depths, pragmas, reports and limits."""

import random

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile.testing import assert_ulp, reference


@pytest.fixture(scope="module")
def dev():
    with at.device("fpga:u250") as device:
        yield device


def whole(shape, dtype=bfloat16):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def rewrite(*pairs):
    def postprocess(name, text):
        for old, new in pairs:
            text = text.replace(old, new)
        return text

    return postprocess


def every_span(x, bias, scale):
    return x * scale + bias - x.max(-1, keepdims=True), x.sum(-1)


@pytest.mark.parametrize(
    ("lanes", "dtype"), [pytest.param(1, np.float32, marks=pytest.mark.slow), (7, bfloat16)]
)
def test_rows_of_any_length_meet_any_number_of_lanes(dev, lanes, dtype):
    kernel = dev.kernel(every_span, lanes=lanes)
    for shape in [(1, 2), (40, 3), (5, 7), (9, 16), (3, 33), (2, 4096)]:
        inputs = whole(shape, dtype), whole(shape[-1:], dtype), 3.0
        assert_ulp(kernel(*inputs), reference(every_span, *inputs))


@pytest.mark.parametrize("transposed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_matmul_on_a_narrow_array(dev, transposed):
    def product(a, b):
        return a @ (b.mT if transposed else b)

    kernel = dev.kernel(product, lanes=3)
    for batch, rows, inner, columns in [(1, 1, 1, 1), (3, 5, 7, 11), (2, 9, 100, 70)]:
        a, b = (
            whole((batch, rows, inner)),
            whole((batch, columns, inner) if transposed else (batch, inner, columns)),
        )
        assert_ulp(kernel(a, b), reference(product, a, b))


@pytest.mark.parametrize("spec", ["fpga:u250", pytest.param("fpga:arria10", marks=pytest.mark.vendor)])
def test_every_kind_of_value_crosses_stages_and_may_be_a_result(spec):
    def assorted(x, bias, scale):
        positive, top = x > 0, x.max(-1, keepdims=True)
        later = at.stage(at.stage(x * at.stage(scale)) + top)
        chosen = np.where(positive & (top > 3) | (scale < 0), later, bias)
        return chosen, at.stage(bias * 2), scale + 1, x, at.stage(top) + 1

    inputs = whole((6, 5)), whole((5,)), 257.0
    with at.device(spec) as device:
        for got, want in zip(device.kernel(assorted)(*inputs), reference(assorted, *inputs), strict=True):
            assert_ulp(got, np.broadcast_to(want, got.shape))


def tangle(seed):
    """Stages and reductions that fork and rejoin at random. Every value stays a small whole number."""

    def function(a, b):
        rng, values = random.Random(seed), [a, b]
        for _ in range(6):
            latest, other = values[-1], rng.choice(values[:-1])
            reduced = rng.choice([np.max, np.min])(latest, axis=-1, keepdims=True)
            values.append(
                rng.choice([at.stage(latest - other), other - reduced, np.where(reduced > 0, other, a)])
            )
        return values[-1], values[3] + b

    return function


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 8))])
def test_planned_depths_neither_deadlock_nor_slow_the_longest_rows(seed):
    a, b = whole((2, 40, 4096))
    with at.device("fpga:u250", schedule_seed=seed) as shuffled:
        results, report = shuffled.kernel(tangle(seed)).run_profiled((a, b))
    with at.device("fpga:u250") as plain:
        assert plain.kernel(tangle(seed)).profile(a, b) == report
    assert_ulp(results, reference(tangle(seed), a, b))
    reductions = sum(name.startswith("reduce") for name in report.actors)
    assert report.cycles < (40 + reductions + 1) * 4096 // 32


def test_a_result_may_overwrite_an_input_that_a_later_stage_reads(dev):
    def crossing(a, b):
        return at.stage(b + 1), a * at.stage(b - b.max(-1, keepdims=True))

    x, y = whole((2, 2, 4096))
    a = dev.buffer(x)
    assert_ulp(dev.kernel(crossing)(a, y, out=(a, dev.empty(x.shape, bfloat16))), reference(crossing, x, y))


def test_report_models_a_word_a_clock(dev):
    report = dev.kernel("exp").profile(whole(32_000))
    assert report.modelled and 1000 <= report.cycles <= 1010
    assert {name: actor.busy for name, actor in report.actors.items()} == dict.fromkeys(
        ["load(in0)", "stage0", "store(out0)"], 1000
    )
    assert (report.channels["in0_to_stage0"].depth, report.channels["in0_to_stage0"].items) == (4, 1000)
    assert report.link.nbytes == 2 * 64_000


def test_report_follows_the_pragmas(dev):
    def slow_stage(name, text):
        return text.replace("II=1", "II=3") if name == "exp_kernel.cpp" else text

    report = dev.kernel("exp", postprocess=slow_stage).profile(whole(32_000))
    assert 3000 <= report.cycles <= 3010
    assert report.bottleneck.startswith("The bottleneck is stage0")
    assert report.channels["in0_to_stage0"].high_water == 4
    assert 2000 <= dev.kernel("exp", depths={"v2_to_out0": 1}).profile(whole(32_000)).cycles <= 2010


def test_many_ports_run_out_of_ddr_bandwidth(dev):
    report = dev.kernel(lambda *x: sum(x)).profile(*whole((7, 64_000)))
    assert report.cycles == pytest.approx(8 * 2000 / 4, rel=0.1)
    assert report.bottleneck.startswith("The bottleneck is DDR bandwidth")


def test_source_as_people_write_it(dev):
    style = rewrite(
        ("#pragma HLS STREAM variable=in0_to_stage0 depth=4",
         "  # pragma hls stream depth = 2 * \\\n LANES \\\n variable = in0_to_stage0 // depth=1"),
        ("#pragma HLS STREAM variable=v2_to_out0 depth=4",
         "/*\n#pragma HLS STREAM variable=v2_to_out0 depth=1 }\n*/"),
        ("hls::stream<Word16> v2_to_out0", "hls::stream<Word16, 9> v2_to_out0"),
        ("  store(out0, ", "  last: store( /* ); */\n out0, "),
        ("const Word16 in0_word = in0_to_stage0.read();",
         "Word16 in0_word; while (!in0_to_stage0.read_nb(in0_word)) {}"),
        ("// exp on", "\ufeff// exp on"),
        ("\n", "\r\n"),
    )  # fmt: skip
    x = whole(5000)
    y, report = dev.kernel("exp", postprocess=style).run_profiled((x,))
    assert_ulp(y, reference(np.exp, x))
    assert {name: channel.depth for name, channel in report.channels.items()} == {
        "in0_to_stage0": 64,
        "v2_to_out0": 9,
    }


def test_one_source_serves_every_usual_length(dev):
    kernel = dev.kernel(ops.softmax)
    assert (
        kernel.sources(whole((3, 5))) == kernel.sources(whole((7, 4096))) != kernel.sources(whole((7, 4097)))
    )


def test_constants_keep_their_bits(dev):
    def constants(x):
        return np.maximum(x, -np.inf), np.where(x > 0, np.nan, -0.0), x * 1e-45, x * 0.1, x - 3e38

    x = whole(50, np.float32)
    got = dev.kernel(constants)(x)
    for result, want in zip(got, constants(x), strict=True):
        assert result.numpy().tobytes() == want.astype(np.float32).tobytes()


@pytest.mark.slow
def test_an_encoder_layer(dev, check_encoder_layer):
    check_encoder_layer(dev)


@pytest.mark.parametrize(
    ("function", "shapes", "options", "error", "message"),
    [
        (np.exp, [(4,)], {"lanes": 33}, at.ResourceError, "lanes may be at most 32, not 33"),
        (np.exp, [(4,)], {"lanes": 0}, ValueError, "lanes must be at least 1"),
        (
            np.exp,
            [(4,)],
            {"depths": {"x": 3}},
            ValueError,
            "'x', which is no FIFO; its FIFOs are in0_to_stage0, ",
        ),
        (
            np.exp,
            [(4,)],
            {"depths": {"v2_to_out0": 2**20}},
            at.ResourceError,
            "64 MiB of FIFOs, and the U250 has",
        ),
        (np.exp, [(4,)], {"binary": "a.xclbin"}, ValueError, "the simulator runs source, not binary="),
        (ops.softmax, [(1, 2**21)], {}, at.ResourceError, "up to 1,806,336 elements in a row, not 2,097,152"),
        (np.matmul, [(1, 2), (2, 2**19)], {}, at.ResourceError, "up to 338,688 columns, not 524,288"),
    ],
)
def test_limits(dev, function, shapes, options, error, message):
    with pytest.raises(error, match=message):
        dev.kernel(function, **options)(*(np.zeros(shape, bfloat16) for shape in shapes))


def test_float32_fills_a_port_with_half_the_lanes(dev):
    with pytest.raises(
        at.ResourceError, match="gives 16 float32 elements a clock, so lanes may be at most 16"
    ):
        dev.kernel(np.exp, lanes=32)(whole(4, np.float32))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "emulation"}, ValueError, "target must be one of hw, hw_emu, sw_emu, not 'emulation'"),
        ({"platform": "a\nb"}, ValueError, "platform must be one line of text"),
        ({"platform": 250}, TypeError, "platform must be a string, not 250"),
        ({"index": 1}, at.DeviceUnavailable, "its simulator is index 0"),
        ({"runtime": "vendor"}, at.DeviceUnavailable, "XRT is not set up .* source /opt/xilinx/xrt/setup.sh"),
    ],
)
def test_wrong_devices_are_refused(monkeypatch, options, error, message):
    monkeypatch.delenv("XILINX_XRT", raising=False)
    with pytest.raises(error, match=message):
        at.device("fpga:u250", **options)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: a @ b + a - 2 * b, [(5, 1), (1, 7)]),
        (lambda a: a @ a, [(9,)]),
        (lambda a, b: np.ones_like(a) @ b, [(3, 5), (5, 7)]),
    ],
    ids=["operands that are used again", "one array on both sides", "a temporary that reads nothing"],
)
def test_unusual_operands_of_a_matmul(dev, function, shapes):
    inputs = [*map(whole, shapes)]
    assert_ulp(dev.kernel(function)(*inputs), reference(function, *inputs))


def centre_twice(x):
    y = x - x.max(0)
    return y - y.max(-1, keepdims=True)


def test_depths_of_several_launches_have_the_names_in_a_report(dev):
    x = whole((2, 1024))
    with pytest.raises(ValueError, match="takes 2 launches.*'launch1/in0_to_stage0'"):
        dev.kernel(centre_twice, depths={"in0_to_stage0": 2})(x)
    name = "launch2/v2_to_stage1"
    assert name in dev.kernel(centre_twice).profile(x).channels
    with pytest.raises(at.DeadlockError, match="This was in launch2") as hang:
        dev.kernel(centre_twice, depths={name: 2})(x)
    assert list(hang.value.depths) == [name]
    assert_ulp(dev.kernel(centre_twice, depths=hang.value.depths)(x), reference(centre_twice, x))
