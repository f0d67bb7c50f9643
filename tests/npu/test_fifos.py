"""What object FIFOs and the shim's transfers do to data."""

import numpy as np
import pytest

import anytile as at

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(1, 17, dtype=np.int32)
TRANSPOSE = "[<size = 4, stride = 1>, <size = 4, stride = 4>]"


def forward(
    m, *, inward="%mem", outward="%mem", kinds=("16xi32", "16xi32"), options="", total=None, **sequence
):
    return m.file(
        m.fifo("in", "%shim", inward, kind=kinds[0]),
        m.fifo("out", outward, "%shim", kind=kinds[1], options=options),
        "aie.objectfifo.link [@in] -> [@out]([] [0])",
        m.sequence({"in": kinds[0]}, {"out": total or kinds[1]}, **sequence),
    )


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_a_split_over_cores_joins_in_order(mlir, seed):
    m, rows = mlir, range(2, 6)
    design = m.file(
        m.fifo("in", "%shim", "%mem", kind="16xi32"),
        m.fifo("out", "%mem", "%shim", kind="16xi32"),
        *(m.fifo(f"a{row}", "%mem", f"%core{row}") for row in rows),
        *(m.fifo(f"b{row}", f"%core{row}", "%mem") for row in rows),
        "aie.objectfifo.link [@in] -> [@a2, @a3, @a4, @a5]([] [0, 4, 8, 12])",
        "aie.objectfifo.link [@b5, @b4, @b3, @b2] -> [@out]([0, 4, 8, 12] [])",
        *(m.relay(f"%core{row}", [f"a{row}"], f"b{row}") for row in rows),
        m.sequence({"in": "160xi32"}, {"out": "160xi32"}),
    )
    x = np.arange(160, dtype=np.int32)
    with at.device("npu", schedule_seed=seed) as dev:
        assert np.array_equal(dev.kernel(design)(x), x.reshape(10, 4, 4)[:, ::-1].ravel())


def test_every_consumer_of_a_broadcast_sees_every_object(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%core2, %core3"),
        m.fifo("beside", "%core2", "%core3"),
        m.fifo("out", "%core3", "%shim"),
        m.relay("%core2", ["in"], "beside"),
        m.relay("%core3", ["in", "beside"], "out"),
        m.sequence({"in": "16xi32"}, {"out": "16xi32"}),
    )
    kernel = npu.kernel(design)
    assert np.array_equal(kernel(X), 2 * X)
    report = kernel.profile(X)
    assert set(report.channels) == {"in", "beside", "out"}
    assert "DMA of in" in report.actors
    assert "DMA of beside" not in report.actors, "neighbours share memory"


def test_a_window_slides_and_gets_one_more_object_than_it_holds(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%core2", depth=3),
        m.fifo("out", "%core2", "%shim", depth=9),
        m.core(
            "%core2",
            *(m.take("%a, %b, %c", "in"), m.make("%y", "out"), m.add("%y", "%a", "%c")),
            *(m.done("in"), m.send("out")),
        ),
        m.sequence({"in": "32xi32"}, {"out": "24xi32"}),
    )
    x = np.arange(32, dtype=np.int32) ** 2
    kernel = npu.kernel(design)
    assert np.array_equal(kernel(x), x[:24] + x[8:])
    channels = npu.kernel(design).profile(x).channels
    assert (channels["in"].depth, channels["out"].depth) == (4, 2)


@pytest.mark.parametrize(
    "ends",
    [
        {"inward": f"%mem dimensionsFromStream {TRANSPOSE}"},
        {"outward": f"%mem dimensionsToStream {TRANSPOSE}"},
    ],
)
def test_either_end_can_transpose(npu, mlir, ends):
    assert np.array_equal(npu.kernel(forward(mlir, **ends))(X), X.reshape(4, 4).T.ravel())


def test_random_layouts_match_numpy(npu, mlir):
    rng = np.random.default_rng(0)
    x = np.arange(2 * 3 * 5 * 4, dtype=np.int16)

    def dims(order):
        view = x.reshape(2, 3, 5, 4).transpose(*order, 3)
        pairs = (
            f"<size = {n}, stride = {step // 2}>" for n, step in zip(view.shape, view.strides, strict=True)
        )
        return f"[{', '.join(pairs)}]", view.ravel()

    for _ in range(6):
        (written, write_order), (read, read_order) = dims(rng.permutation(3)), dims(rng.permutation(3))
        ends = {
            "inward": f"%mem dimensionsFromStream {written}",
            "outward": f"%mem dimensionsToStream {read}",
        }
        held = np.empty_like(x)
        held[write_order] = x
        assert np.array_equal(npu.kernel(forward(mlir, kinds=("120xi16",) * 2, **ends))(x), held[read_order])


@pytest.mark.parametrize(
    ("dims", "want"),
    [
        ("[<size = 1, stride = 2>, <size = 1, stride = 1>]", X),
        ("[<size = 4, stride = 1>, <size = 2, stride = 4>]", X.reshape(2, 2, 4).transpose(0, 2, 1)),
    ],
)
def test_the_layout_of_a_join_is_of_each_part(npu, mlir, dims, want):
    m = mlir
    design = m.file(
        *(m.fifo(name, "%shim", "%mem", kind="8xi32") for name in "ab"),
        m.fifo("out", f"%mem dimensionsToStream {dims}", "%shim", kind="16xi32"),
        "aie.objectfifo.link [@a, @b] -> [@out]([0, 8] [])",
        m.sequence(dict.fromkeys("ab", "8xi32"), {"out": "16xi32"}),
    )
    assert np.array_equal(npu.kernel(design)(X[:8], X[8:]), want.ravel())


def test_a_stream_has_no_object_boundaries(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%mem", kind="6xi32"),
        m.fifo("on", "%mem", "%core2"),
        "aie.objectfifo.link [@in] -> [@on]([] [])",
        m.fifo("out", "%core2", "%shim"),
        m.relay("%core2", ["on"], "out"),
        m.sequence({"in": "12xi32"}, {"out": "12xi32"}),
    )
    assert np.array_equal(npu.kernel(design)(X[:12]), X[:12])


def test_each_object_is_repeated(npu, mlir):
    design = forward(mlir, options="{repeat_count = 3 : i32}", total="48xi32")
    assert np.array_equal(npu.kernel(design)(X), np.tile(X, 3))


def test_a_memory_tile_pads(npu, mlir):
    pairs = "<const_pad_before = 1, const_pad_after = 0>, <const_pad_before = 2, const_pad_after = 1>"
    design = forward(
        mlir,
        outward="%mem dimensionsToStream [<size = 4, stride = 4>, <size = 4, stride = 1>]",
        kinds=("16xi32", "35xi32"),
        options=f"{{padDimensions = #aie<bd_pad_layout_array[{pairs}]>}}",
    )
    want = np.pad(X.reshape(4, 4), ((1, 0), (2, 1)))
    assert np.array_equal(npu.kernel(design)(X), want.ravel())


@pytest.mark.parametrize("iterations", [1, 3])
def test_a_fifo_starts_with_its_initial_objects(npu, mlir, iterations):
    m = mlir
    values = "= [dense<[1, 2, 3, 4]> : memref<4xi32>, dense<9> : memref<4xi32>]"
    design = m.file(
        m.fifo("table", "%mem", "%core2", options=f"{{iter_count = {iterations} : i32}}", rest=values),
        m.fifo("out", "%core2", "%shim"),
        m.relay("%core2", ["table"], "out"),
        m.sequence({}, {"out": f"{8 * iterations}xi32"}),
    )
    assert npu.kernel(design)().numpy().tolist() == [1, 2, 3, 4, 9, 9, 9, 9] * iterations


def test_a_core_feeds_itself_through_a_fifo(npu, mlir):
    m = mlir
    design = m.through_core(
        *(m.take("%total", "carry"), m.add("%y", "%x", "%total"), m.done("carry")),
        *(m.make("%next", "carry"), m.add("%next", "%y"), m.send("carry")),
        declare=m.fifo("carry", "%core2", "%core2", 1, rest="= [dense<0> : memref<4xi32>]"),
        total="16xi32",
    )
    assert np.array_equal(npu.kernel(design)(X), X.reshape(4, 4).cumsum(axis=0).ravel())


@pytest.mark.parametrize(
    ("pattern", "options", "order"),
    [
        ("offset = 0 len = 16 sizes = [4, 4] strides = [1, 4]", "", X.reshape(4, 4).T),
        (", 0, 16, [<size = 4, stride = 1>, <size = 4, stride = 4>]", "", X.reshape(4, 4).T),
        (
            "offset = 4 len = 4 sizes = [4, 1, 1, 4] strides = [0, 0, 0, 1]",
            "{repeat_count = 3 : i32}",
            [X[4:8]] * 4,
        ),
        (
            "offset = 0 len = 4 sizes = [2, 1, 1, 4] strides = [8, 0, 0, 1]",
            "{repeat_count = 3 : i32}",
            [X[:4], X[8:12]] * 2,
        ),
    ],
)
def test_a_task_walks_its_pattern(npu, mlir, pattern, options, order):
    m = mlir
    design = m.through_core(m.add("%y", "%x"), total="16xi32", pattern=pattern, options=options)
    assert np.array_equal(npu.kernel(design)(X), np.ravel(order))


def passthrough(m, arguments, *steps):
    return m.file(
        m.fifo("in", "%shim", "%core2"),
        m.fifo("out", "%core2", "%shim"),
        m.relay("%core2", ["in"], "out"),
        "\n".join([f"aie.runtime_sequence({arguments}) {{", *steps, "}"]),
    )


@pytest.mark.parametrize("place", ["", "0, 0, "])
@pytest.mark.parametrize(
    "wait",
    [
        "aiex.npu.dma_wait {symbol = @out}",
        "aiex.npu.sync {channel = 0 : i32, column = 0 : i32, column_num = 1 : i32, "
        "direction = 0 : i32, row = 0 : i32}",
    ],
)
def test_memcpy_nd_sequences(npu, mlir, place, wait):
    copy = "aiex.npu.dma_memcpy_nd({}) {{id = {} : i64, metadata = @{}}} : memref<16xi32>"
    design = passthrough(
        mlir,
        "%x: memref<16xi32>, %unused: memref<1xi32>, %y: memref<16xi32>",
        copy.format(f"{place}%x[0, 0, 0, 2][2, 1, 2, 2][8, 0, 4, 1]", 1, "in"),
        copy.format(f"{place}%y[0, 0, 0, 4][1, 1, 1, 8][0, 0, 0, 1]", 0, "out"),
        wait,
    )
    kernel, want = npu.kernel(design), [3, 4, 7, 8, 11, 12, 15, 16]
    assert kernel(X).numpy().tolist() == [0] * 4 + want + [0] * 4
    assert kernel(X, out=np.full((4, 4), -1, np.int32)).ravel().tolist() == [-1] * 4 + want + [-1] * 4


def test_a_sequence_loops_as_often_as_its_scalar_says(npu, mlir):
    m = mlir
    (fill, filling), (drain, draining) = (
        m.task("in", "%x", "16xi32", "offset = %at len = 4"),
        m.task("out", "%y", "16xi32", "offset = %at len = 4", "{issue_token = true}"),
    )
    design = passthrough(
        m,
        "%x: memref<16xi32>, %y: memref<16xi32>, %n: i32",
        "%stop = arith.index_cast %n : i32 to index",
        "scf.for %i = %c0 to %stop step %c4 {\n%at = arith.index_cast %i : index to i32",
        *(filling, draining, f"aiex.dma_await_task({drain})", f"aiex.dma_free_task({fill})", "}"),
    )
    kernel = npu.kernel(design)
    assert np.array_equal(kernel(X, 12), np.where(X <= 12, X, 0))
    with pytest.raises(
        at.KernelFault, match="the bytes 64 to 80 of argument 1 of the sequence, which has 64"
    ):
        kernel(X, 20)
    with pytest.raises(ValueError, match=r"must fit the sequence's int32, and 0\.5 does not"):
        kernel(X, 0.5)


def test_an_argument_that_is_filled_and_drained_changes_only_through_out(npu, mlir):
    m = mlir
    _, fill = m.task("in", "%x", "16xi32", "offset = 0 len = 8")
    name, drain = m.task("out", "%x", "16xi32", "offset = 8 len = 8", "{issue_token = true}")
    kernel = npu.kernel(passthrough(m, "%x: memref<16xi32>", fill, drain, f"aiex.dma_await_task({name})"))
    x, want = npu.buffer(X), np.tile(X[:8], 2)
    assert np.array_equal(kernel(x), want)
    assert np.array_equal(x, X)
    assert kernel(x, out=x) is x
    assert np.array_equal(x, want)


def test_a_barrier_holds_a_core_until_its_parameter_is_written(npu, mlir):
    m = mlir
    design = m.through_core(
        "aie.use_lock(%go, Acquire, 1)",
        m.add("%y", "%x", "%rtp"),
        declare="""
            %go = aie.lock(%core2)
            %rtp = aie.buffer(%core2) {sym_name = "rtp"} : memref<4xi32> = dense<[10, 20, 30, 40]>
        """,
        first="aiex.npu.rtp_write(@rtp, 2, -5)\naiex.set_lock(%go, 1)",
    )
    with at.device("npu", schedule_seed=3) as shuffled:
        for device in (npu, shuffled):
            assert device.kernel(design)(X[:4]).numpy().tolist() == [11, 22, -2, 44]
