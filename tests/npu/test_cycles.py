"""What the cycle model must show. These are modelled cycles, so no clock is read."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile.testing import assert_ulp, reference

OBJECT = "256xi32"


def busy_cores(m, cores, depth, work):
    """Each core takes an equal part of the stream, and spends `work` cycles on each object."""
    rows, whole = range(2, 2 + cores), f"{256 * cores}xi32"
    offsets = list(range(0, 256 * cores, 256))
    spend = f"""
        %work = arith.constant {work // 2} : index
        scf.for %i = %c0 to %work step %c1 {{
          %v = memref.load %x[%c0] : memref<{OBJECT}>
        }}"""
    return m.file(
        m.fifo("in", "%shim", "%mem", kind=whole),
        m.fifo("out", "%mem", "%shim", kind=whole),
        *(m.fifo(f"a{row}", "%mem", f"%core{row}", depth, OBJECT) for row in rows),
        *(m.fifo(f"b{row}", f"%core{row}", "%mem", depth, OBJECT) for row in rows),
        f"aie.objectfifo.link [@in] -> [{', '.join(f'@a{row}' for row in rows)}]([] {offsets})",
        f"aie.objectfifo.link [{', '.join(f'@b{row}' for row in rows)}] -> [@out]({offsets} [])",
        *(
            m.core(
                f"%core{row}",
                *(m.take("%x", f"a{row}", OBJECT), m.make("%y", f"b{row}", OBJECT)),
                *(spend, m.done(f"a{row}"), m.send(f"b{row}")),
            )
            for row in rows
        ),
        m.sequence({"in": "61440xi32"}, {"out": "61440xi32"}),
    )


@pytest.fixture
def profile(npu, mlir):
    return lambda **shape: npu.kernel(busy_cores(mlir, **shape)).profile(np.zeros(61440, np.int32))


def test_double_buffering_beats_single(profile):
    single, double = (profile(cores=1, depth=depth, work=256) for depth in (1, 2))
    assert single.modelled
    assert single.cycles > 1.8 * double.cycles
    assert (single.channels["a2"].depth, double.channels["a2"].depth) == (1, 2)


def test_cores_help_until_the_stream_is_full(profile):
    one, two, three, four = (profile(cores=cores, depth=2, work=640).cycles for cores in (1, 2, 3, 4))
    assert one > 1.9 * two
    assert two > 1.15 * three
    assert four == pytest.approx(three, rel=0.02)
    assert four == pytest.approx(61440 * 68 / 64, rel=0.06), "a shim moves 64 int32 in 68 cycles"


def test_a_run_gives_the_same_report_every_time(profile):
    first, second = (profile(cores=3, depth=2, work=300) for _ in range(2))
    assert str(first) == str(second)


@pytest.mark.parametrize(("model", "dram"), [("npu1", 1.5 * 9.1), ("npu2", 40)])
def test_native_vecadd_is_within_a_tenth_of_the_limit_of_dram(model, dram):
    """Two thirds of its bytes are read. On npu1 they fill the path from DRAM before the whole is full."""
    x = np.ones(1 << 20, bfloat16)
    with at.device(f"npu:{model}") as dev:
        report = dev.kernel("vecadd").profile(x, x)
    assert 0.9 <= 3 * x.nbytes / dram / report.cycles <= 1
    assert report.link.bytes_per_cycle == pytest.approx(dram)


@pytest.mark.parametrize(("model", "launch", "change"), [("npu1", 245e-6, 3.4e-3), ("npu2", 150e-6, 4.9e-3)])
def test_a_small_call_is_all_launch_once_its_design_is_loaded(model, launch, change):
    x = np.ones(2048, bfloat16)
    with at.device(f"npu:{model}") as dev:
        kernel = dev.kernel("vecadd")
        first, second = kernel.profile(x, x), kernel.profile(x, x)
    assert (first.bound_by, second.bound_by) == ("changes of design", "launches")
    assert second.predicted_seconds == pytest.approx(launch, rel=0.02)
    assert first.predicted_seconds - second.predicted_seconds == pytest.approx(change)


@pytest.mark.parametrize(
    ("model", "run", "cycles"),
    [("npu1", 1024, 1088), ("npu2", 1024, 544), ("npu1", 4, 4352), ("npu2", 4, 2560)],
)
def test_a_stream_has_its_width_and_short_runs_are_slow(mlir, model, run, cycles):
    """The cycles are those of 1,024 words."""
    design = mlir.file(
        mlir.fifo("in", "%shim", "%mem", kind="1024xi32"),
        mlir.fifo("out", "%mem", "%shim", kind="1024xi32"),
        "aie.objectfifo.link [@in] -> [@out]([] [])",
        mlir.sequence(
            {"in": "131072xi32"},
            {"out": "65536xi32"},
            pattern=f"offset = 0 len = 65536 sizes = [{min(128, 65536 // run)}, {max(512 // run, 1)}, {run}] "
            f"strides = [1024, {2 * run}, 1]",
        ),
        device=f"{model}_1col",
    )
    with at.device(f"npu:{model}") as dev:
        report = dev.kernel(design).profile(np.zeros(131072, np.int32))
    assert report.cycles == pytest.approx(64 * cycles, rel=0.03)


def test_a_product_counts_its_arithmetic(npu):
    a = np.ones((256, 256), bfloat16)
    assert npu.kernel(np.matmul).profile(a, a).arithmetic_cycles == pytest.approx(
        1.25 * 256**3 / 128, rel=0.2
    )


@pytest.mark.parametrize("model", ["npu1", pytest.param("npu2", marks=pytest.mark.slow)])
def test_a_large_softmax_is_near_the_limit_of_dram(model):
    x = np.random.default_rng(0).standard_normal((2048, 2048), np.float32).astype(bfloat16)
    with at.device(f"npu:{model}") as dev:
        assert dev.kernel(ops.softmax).profile(x).bandwidth_used > 0.85


def centred(x):
    return x - x.max(-1, keepdims=True)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (centred, [(98304, 2)]),
        (centred, [(49152, 4)]),
        (np.matmul, [(2, 32768), (32768, 2)]),
        (np.matmul, [(49152, 2), (2,)]),
        (np.matmul, [(8192, 8), (8, 8)]),
    ],
    ids=lambda each: getattr(each, "__name__", str(each)),
)
def test_an_awkward_shape_takes_under_twice_the_time_of_dram(npu, function, shapes):
    rng = np.random.default_rng(0)
    inputs, kernel = [rng.integers(-2, 3, shape).astype(bfloat16) for shape in shapes], npu.kernel(function)
    assert_ulp(result := kernel(*inputs), reference(function, *inputs))
    assert kernel.profile(*inputs).cycles < 2 * sum(each.nbytes for each in (*inputs, result)) / 15


def test_a_norm_takes_its_careful_sums_only_where_a_row_needs_them(npu):
    x, kernel = (
        np.random.default_rng(0).standard_normal((250, 384)).astype(np.float32),
        npu.kernel(ops.layer_norm),
    )
    plain = kernel.profile(x).cycles
    x[5::8] += 1e4
    np.testing.assert_allclose(kernel(x), ops.layer_norm(x), atol=1e-5)
    assert kernel.profile(x).cycles > 1.15 * plain
