"""Small broken designs, and what the simulator says of each."""

import numpy as np
import pytest

import anytile as at


def ones(size):
    return np.ones(size, np.int32)


def failure(kind, npu, design, *inputs, **options):
    with pytest.raises(kind) as caught:
        npu.kernel(design, **options)(*inputs)
    return caught.value


def skip_connection(m, depth=2, lag=6, kind="4xi32"):
    """One consumer of a broadcast needs `lag` objects before the other gets anything to add to its first."""
    window = ", ".join(f"%w{n}" for n in range(lag))
    return m.file(
        m.fifo("in", "%shim", "%core2, %core3", depth, kind),
        m.fifo("late", "%core2", "%core3"),
        m.fifo("out", "%core3", "%shim"),
        m.core(
            "%core2",
            *(m.take(window, "in", kind), m.make("%y", "late"), m.send("late"), m.done("in", lag)),
        ),
        m.core(
            "%core3",
            m.take("%first", "late") + " // waits here",
            f"%lag = arith.constant {lag} : index",
            f"scf.for %i = %c0 to %lag step %c1 {{\n{m.take('%x', 'in', kind)}\n{m.done('in')}\n}}",
            *(m.done("late"), m.make("%y", "out"), m.send("out")),
        ),
        m.sequence({"in": f"{lag}x{kind}"}, {"out": "4xi32"}),
    )


def test_a_broadcast_too_shallow_for_a_skip_connection(npu, mlir):
    design = skip_connection(mlir)
    error = failure(at.DeadlockError, npu, design, ones(24))
    message = str(error)
    assert "These wait for each other, in a cycle:" in message
    assert "core (0, 3) waits for 1 object in late, which holds 0 of 2; that is up to core (0, 2)" in message
    assert mlir.line(design, "// waits here") in message
    assert "core (0, 2) waits for 6 objects in in, which holds 2 of 7" in message
    assert "in = [2, 7, 6]. They fit in memory." in message
    assert error.depths == {"in": [2, 7, 6]}

    npu.kernel(skip_connection(mlir, [2, 7, 6]))(ones(24))
    # One number would not do: the compiler cuts it to the window of each core.
    for depth in ([2, 7, 5], 7):
        failure(at.DeadlockError, npu, skip_connection(mlir, depth), ones(24))


def test_depths_that_would_not_fit(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%core2", kind="4096xi32"),
        m.fifo("gate", "%shim", "%core2"),
        m.core("%core2", m.take("%g", "gate"), m.take("%x", "in", "4096xi32"), m.done("in")),
        """aie.runtime_sequence(%x: memref<20480xi32>) {
          aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 20480][0, 0, 0, 1])
            {id = 0 : i64, issue_token = true, metadata = @in} : memref<20480xi32>
          aiex.npu.dma_wait {symbol = @in}
          aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 4][0, 0, 0, 1])
            {id = 1 : i64, metadata = @gate} : memref<20480xi32>
        }""",
    )
    error = failure(at.DeadlockError, npu, design, ones(20480))
    assert error.depths == {"in": [2, 5]}
    assert "They do not fit in memory: " in str(error)
    assert "core (0, 2) needs 83,008 bytes of data memory and has 65,536" in str(error)


def test_a_shared_fifo_shallower_than_its_window(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%core2"),
        m.fifo("rows", "%core2", "%core3"),
        m.fifo("out", "%core3", "%shim"),
        m.relay("%core2", ["in"], "rows"),
        m.core("%core3", m.take("%a, %b, %c", "rows"), m.make("%y", "out"), m.send("out"), m.done("rows", 3)),
        m.sequence({"in": "12xi32"}, {"out": "4xi32"}),
    )
    error = failure(at.DeadlockError, npu, design, ones(12))
    assert "core (0, 3) waits for 3 objects in rows, which holds 2 of 2" in str(error)
    assert error.depths == {"rows": 3}


def test_a_fifo_that_nobody_fills(npu, mlir):
    m = mlir
    design = m.file(
        *(m.fifo(name, "%shim", "%core2") for name in ("in", "weights")),
        m.fifo("out", "%core2", "%shim"),
        m.relay("%core2", ["in", "weights"], "out"),
        m.sequence({"in": "4xi32"}, {"out": "4xi32"}),
    )
    error = failure(at.DeadlockError, npu, design, ones(4))
    assert error.depths is None
    assert "DMA of weights at (0, 0) waits for the sequence to start a fill of weights" in str(error)
    assert "weights: DMA of weights at (0, 0) produced 0 objects, and core (0, 2) consumed 0" in str(error)


def test_a_core_that_loops_too_few_times(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%core2"),
        m.fifo("out", "%core2", "%shim"),
        m.relay("%core2", ["in"], "out", rounds="%c3"),
        m.sequence({"in": "16xi32"}, {"out": "16xi32"}),
    )
    error = failure(at.DeadlockError, npu, design, ones(16))
    assert error.depths is None
    assert "that is up to core (0, 2), which has finished" in str(error)
    assert "out: core (0, 2) produced 3 objects" in str(error)
    assert mlir.line(design, "aiex.dma_await_task") in str(error)


def test_a_barrier_that_is_never_set(npu, mlir):
    design = mlir.through_core(
        "aie.use_lock(%go, Acquire, 1)", declare='%go = aie.lock(%core2) {sym_name = "go"}'
    )
    error = failure(at.DeadlockError, npu, design, ones(4))
    wish = "core (0, 2) waits for lock go to equal 1, and it is 0; nothing releases it"
    assert f"{wish}\n    at {mlir.line(design, 'use_lock')}" in str(error)


def test_a_release_without_an_acquire(npu, mlir):
    design = mlir.through_core(mlir.done("in", 2))
    error = failure(at.KernelFault, npu, design, ones(4))
    assert str(error) == (
        "core (0, 2): releases 2 of in, but holds 1; acquire an object before releasing it\n"
        f"  at {mlir.line(design, 'Consume, 2')}"
    )


def test_an_index_past_the_object(npu, mlir):
    design = mlir.through_core("%v = arith.constant 1 : i32", "memref.store %v, %y[%c4] : memref<4xi32>")
    error = failure(at.KernelFault, npu, design, ones(4))
    assert str(error) == (
        "core (0, 2): wrote outside an object of out: at byte 16 of its 16\n"
        f"  at {mlir.line(design, 'memref.store')}"
    )


def test_a_division_by_zero(npu, mlir):
    design = mlir.through_core("%v = arith.divsi %c1, %round : index")
    assert "core (0, 2): divided an integer by zero" in str(failure(at.KernelFault, npu, design, ones(4)))


BROKEN_KERNELS = """
extern "C" {
void overrun(int* x, int* y) { for (int i = 0; i <= x[0] + 3; ++i) y[i] = i; }
void crash(int* x, int* y) { y[0] = *(volatile int*)(long)x[0]; }
void spin(volatile int* x, int*) { while (x[0]) {} }
void copy(int* x, int* y) { for (int i = 0; i < 4; ++i) y[i] = x[i]; }
}
"""


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "broken.cc"
    path.write_text(BROKEN_KERNELS)
    return [path]


def test_a_kernel_that_writes_past_its_object(npu, mlir, broken):
    design = mlir.calling("overrun")
    error = failure(at.KernelFault, npu, design, ones(4), link=broken)
    assert str(error) == (
        "core (0, 2): wrote outside an object of out: at byte 16 of its 16\n"
        f"  at {mlir.line(design, 'func.call')}"
    )


def test_a_kernel_that_crashes_leaves_the_device_working(npu, mlir, broken):
    x = npu.buffer(ones(4))
    error = failure(at.KernelFault, npu, mlir.calling("crash"), x, link=broken)
    assert "core (0, 2)" in str(error)
    assert "broken.cc:4" in str(error)
    assert np.array_equal(npu.kernel(mlir.calling("copy"), link=broken)(x), ones(4))


def test_a_kernel_that_never_returns(mlir, broken):
    with at.device("npu", timeout=1) as impatient:
        error = failure(at.KernelFault, impatient, mlir.calling("spin"), ones(4), link=broken)
    assert "core (0, 2)" in str(error)
    assert "progress" in str(error)


def test_data_left_in_a_fifo(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%core2"),
        m.fifo("out", "%core2", "%shim"),
        m.relay("%core2", ["in"], "out", rounds="%c1"),
        m.sequence({"in": "16xi32"}, {"out": "4xi32"}),
    )
    with pytest.warns(RuntimeWarning) as caught:
        npu.kernel(design)(ones(16))
    assert [str(warning.message) for warning in caught] == [
        "the sequence ended with the fill of in unfinished: 48 of 64 bytes moved",
        "2 objects left in in at (0, 2) at the end: 3 produced, 1 consumed",
    ]


def test_a_drain_that_is_not_waited_for(npu, mlir):
    design = mlir.through_core(mlir.add("%y", "%x"))
    design.write_text(design.read_text().replace("dma_await_task", "dma_free_task"))
    with pytest.warns(RuntimeWarning, match="the sequence ended before the drain of out did"):
        npu.kernel(design)(ones(4))


def test_an_object_used_after_its_release(npu, mlir):
    m = mlir
    design = m.file(
        m.fifo("in", "%shim", "%core2"),
        m.fifo("out", "%core2", "%shim"),
        m.core(
            "%core2", m.take("%x", "in"), m.done("in"), m.make("%y", "out"), m.add("%y", "%x"), m.send("out")
        ),
        m.sequence({"in": "4xi32"}, {"out": "4xi32"}),
    )
    with pytest.warns(RuntimeWarning, match=r"core \(0, 2\) uses an object of in after releasing it"):
        npu.kernel(design)(ones(4))
