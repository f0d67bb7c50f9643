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
    assert four == pytest.approx(61440, rel=0.06), "a stream carries one int32 a cycle"


def test_a_run_gives_the_same_report_every_time(profile):
    first, second = (profile(cores=3, depth=2, work=300) for _ in range(2))
    assert str(first) == str(second)


@pytest.mark.parametrize(("model", "dram"), [("npu1", 15), ("npu2", 27.8)])
def test_native_vecadd_is_within_a_tenth_of_the_limit_of_dram(model, dram):
    x = np.ones(1 << 20, bfloat16)
    with at.device(f"npu:{model}") as dev:
        report = dev.kernel("vecadd").profile(x, x)
    assert 0.9 <= 3 * x.nbytes / dram / report.cycles <= 1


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
