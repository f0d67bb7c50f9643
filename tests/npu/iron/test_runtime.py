"""Sequences, in the spellings of each version."""

import numpy as np
import pytest

import anytile as at
from anytile.npu.iron import (
    Buffer,
    GlobalBuffer,
    ObjectFifo,
    Program,
    Runtime,
    TaskGroup,
    Worker,
    WorkerRuntimeBarrier,
)
from anytile.npu.iron.controlflow import range_, yield_
from anytile.npu.iron.device import NPU1, NPU1Col1, Tile
from anytile.npu.iron.placers import Placer, SequentialPlacer
from anytile.npu.iron.taplib import TensorTiler2D

X = np.arange(128, dtype=np.int32)


@pytest.fixture
def copying(array):
    """Makes the Program of `sequence(a, b, to_array, from_array)` around a memory tile."""

    def program(sequence, *more, **options):
        fifo = ObjectFifo(array(4), name="x")
        ends = [fifo.prod(), fifo.cons().forward(name="y").cons(tile=Tile(2, 0))]
        return Program(NPU1(), Runtime(sequence, [array(128), array(128), *ends, *more], **options))

    return program


def add_parameter(source, result, parameter, barrier):
    barrier.wait_for_value(1)
    x, y = source.acquire(1), result.acquire(1)
    for i in range_(128):
        y[i] = x[i] + parameter[1]
    barrier.release_with_value(1)
    source.release(1)
    result.release(1)


def test_groups_free_descriptors(npu, copying):
    def sequence(a, b, to_array, from_array):
        for n, tap in enumerate(TensorTiler2D.simple_tiler((32, 4), (1, 4))):
            group = TaskGroup()
            to_array.fill(a, tap, group=group)
            from_array.drain(b, offset=124 - 4 * n, sizes=[4], wait=True, group=group)
            group.finish()

    np.testing.assert_array_equal(npu.kernel(copying(sequence))(X).numpy(), X.reshape(32, 4)[::-1].ravel())


def test_unfreed_transfers_run_out_of_descriptors(npu, copying):
    def sequence(a, b, to_array, from_array):
        for n in range(32):
            to_array.fill(a, offset=4 * n, sizes=[4])
        from_array.drain(b, wait=True)

    with pytest.raises(at.ResourceError, match=r"(?s)test_runtime\.py:\d+.*descriptors"):
        npu.kernel(copying(sequence))(X)


def test_a_rolled_sequence_takes_a_scalar(npu, copying, tmp_path):
    def sequence(a, b, to_array, from_array, rows):
        first = to_array.fill(a, sizes=[8], managed=False)
        for i, started, last in range_(rows - 1, iter_args=[first], insert_yield=False):
            following = to_array.fill(a, offset=(i + 1) * 8, sizes=[8], managed=False)
            from_array.drain(b, offset=i * 8, sizes=[8], wait=True, managed=False).await_()
            started.free()
            yield_([following])
            outstanding = last
        from_array.drain(b, offset=(rows - 1) * 8, sizes=[8], wait=True, managed=False).await_()
        outstanding.free()

    (path := tmp_path / "rolled.mlir").write_text(str(copying(sequence, np.int32).resolve_program()))
    np.testing.assert_array_equal(npu.kernel(path)(X, 5).numpy(), np.where(X < 40, X, 0))


def test_parameters_and_barriers(npu, array):
    x, y = ObjectFifo(array(128)), ObjectFifo(array(128))
    parameter, barrier = Buffer(array(2), use_write_rtp=True), WorkerRuntimeBarrier()

    def sequence(a, b, amount):
        for source, value in ((a, amount), (b, 1000)):
            parameter[1] = value
            barrier.set(1)
            group = TaskGroup()
            x.prod().fill(source, group=group)
            y.cons().drain(b, wait=True, group=group)
            group.finish()

    worker = Worker(add_parameter, [x.cons(), y.prod(), parameter, barrier], trace=1)
    program = Program(NPU1(), Runtime(sequence, [array(128), array(128), np.int32]), workers=[worker])
    program.enable_trace(8192, workers=[worker])
    np.testing.assert_array_equal(npu.kernel(program)(X, np.zeros_like(X), -7).numpy(), X + 993)


def test_the_earliest_spelling(npu, array):
    x, y = ObjectFifo(array(128), default_depth=1), ObjectFifo(array(128), 1, "y")
    parameter, barrier = GlobalBuffer(array(2), name="p", use_write_rtp=True), WorkerRuntimeBarrier()
    near = x.cons().forward(placement=Tile(1, 1))
    rt = Runtime()
    with rt.sequence(array(128), array(1), array(128)) as (a, _, b):
        rt.enable_trace(8192)
        rt.start(Worker(add_parameter, [near.cons(), y.prod(), parameter, barrier], placement=Tile(1, 4)))
        for source, value in ((a, 5), (b, 20)):
            rt.inline_ops(lambda buffer, value: buffer.__setitem__(1, value), [parameter, value])
            rt.set_barrier(barrier, 1)
            rt.fill(x.prod(), source, placement=Tile(3, 0))
            rt.drain(y.cons(), b, wait=True)
    program = Program(NPU1(), rt).resolve_program(SequentialPlacer())
    assert "logical_tile" not in str(program)
    assert all(f"aie.tile{place}" in str(program) for place in ((1, 4), (1, 1), (3, 0)))
    np.testing.assert_array_equal(npu.kernel(program)(X, np.zeros_like(X)).numpy(), X + 25)


def test_only_the_earliest_version_waits_on_the_spot(npu, array):
    fifo, rt = ObjectFifo(array(4)), Runtime()
    with rt.sequence(array(128), array(128)) as (a, b):
        rt.drain(fifo.cons().forward(tile=Tile(0, 1)).cons(), b, wait=True)
        rt.fill(fifo.prod(), a, tile=Tile(0, 0))
    program = Program(NPU1Col1(), rt)
    np.testing.assert_array_equal(npu.kernel(program.resolve_program())(X).numpy(), X)
    with pytest.raises(at.DeadlockError, match=r"test_runtime\.py:\d+"):
        npu.kernel(program.resolve_program(SequentialPlacer()))(X)


def test_groups_of_the_with_form(npu, array):
    fifo, rt = ObjectFifo(array(4)), Runtime()
    out = fifo.cons().forward()
    with rt.sequence(array(128), array(128)) as (a, b):
        for tap in TensorTiler2D.simple_tiler((32, 4), (1, 4)):
            group = rt.task_group()
            rt.drain(out.cons(), b, tap, task_group=group, wait=True)
            rt.fill(fifo.prod(), a, tap, group)
            rt.finish_task_group(group)
    np.testing.assert_array_equal(
        npu.kernel(Program(NPU1Col1(), rt).resolve_program(SequentialPlacer()))(X).numpy(), X
    )


def test_placers():
    def places(placer, count, device=NPU1):
        workers = [Worker(None), Worker(None, tile=Tile(0, 2)), *(Worker(None) for _ in range(count - 2))]
        Program(device(), Runtime(), workers).resolve_program(placer)
        return [(worker.tile.col, worker.tile.row) for worker in workers]

    class Backwards(Placer):
        def make_placement(self, device, rt, workers, object_fifos):
            for worker, core in zip(workers, device.get_compute_tiles()[::-1], strict=False):
                worker.place(core)

    assert places(SequentialPlacer(), 5) == [(0, 3), (0, 2), (0, 4), (0, 5), (1, 2)]
    assert places(SequentialPlacer(cores_per_col=1), 3) == [(0, 3), (0, 2), (1, 2)]
    assert places(Backwards(), 2) == [(3, 5), (3, 4)]
    with pytest.raises(at.ResourceError, match="the design needs 5 cores, and npu1_1col has 4"):
        places(SequentialPlacer(), 5, NPU1Col1)


def mixed_groups(a, b, to_array, from_array):
    to_array.fill(a, group=(group := TaskGroup()))
    from_array.drain(b, wait=True)
    group.finish()


@pytest.mark.parametrize(
    ("sequence", "error", "message"),
    [
        (
            lambda a, b, x, y: x.fill(a, group=TaskGroup()),
            ValueError,
            "ends before the task group from .* is closed",
        ),
        (mixed_groups, ValueError, "put them all in groups, or pass strict_task_groups=False"),
        (lambda a, b, x, y: y.fill(a), ValueError, r"fill needs y.prod\(\), not y.cons\(\)"),
        (lambda a, b, x, y: x.fill(X), TypeError, "a transfer moves one of the sequence's arguments"),
        (
            lambda a, b, x, y: x.fill(a, TensorTiler2D.simple_tiler((2, 64))),
            TypeError,
            "tap must be one TensorAccessPattern",
        ),
        (
            lambda a, b, x, y: x.fill(a, offset_parameter=1),
            TypeError,
            "offset_parameter= is a ScratchpadParameter or its name, not 1",
        ),
        (lambda a, b, x, y: x.acquire(1), at.CompileError, "belongs inside a Worker's function"),
        (
            lambda a, b, x, y: Buffer(initial_value=X).__setitem__(0, 1),
            ValueError,
            "only with use_write_rtp=True",
        ),
    ],
)
def test_mistakes_name_the_line(copying, sequence, error, message):
    with pytest.raises(error, match=message) as caught:
        copying(sequence).resolve_program()
    assert "test_runtime.py:" in str(caught.value)


def test_a_mistake_in_the_with_form_names_its_step(array):
    fifo, rt = ObjectFifo(array(4)), Runtime()
    with rt.sequence(array(4)) as a:
        rt.fill(fifo.prod(), a, 3)
    with pytest.raises(
        TypeError, match=r"not int\n  .*test_runtime\.py:\d+: rt\.fill\(fifo\.prod\(\), a, 3\)$"
    ):
        Program(NPU1(), rt).resolve_program()


def test_groups_may_be_mixed_on_request(npu, copying):
    program = copying(mixed_groups, strict_task_groups=False)
    np.testing.assert_array_equal(npu.kernel(program)(X).numpy(), X)


@pytest.mark.parametrize("with_tasks", [False, True])
def test_a_design_written_operation_by_operation(npu, array, with_tasks):
    from aie.dialects import aie, aiex
    from aie.extras.context import mlir_mod_ctx

    with mlir_mod_ctx() as ctx:

        @aie.device(aie.AIEDevice.npu1_1col)
        def _():
            shim, memory, core = (aie.tile(0, row) for row in range(3))
            x = aie.object_fifo("x", shim, memory, 2, array(128))
            turned = aie.object_fifo(
                "turned", memory, [core], 2, aie.T.memref(128, aie.T.i32()), [(16, 1), (8, 16)]
            )
            y = aie.object_fifo("y", core, shim, [2, 2], array(128))
            aie.object_fifo_link(x, turned)
            parameter, ready = aie.buffer(core, array(1), "p", use_write_rtp=True), aie.lock(core, init=0)

            @aie.core(core)
            def _():
                aie.use_lock(ready, aie.LockAction.Acquire, value=1)
                source, result = (
                    turned.acquire(aie.ObjectFifoPort.Consume, 1),
                    y.acquire(aie.ObjectFifoPort.Produce, 1),
                )
                for i in range_(128):
                    result[i] = source[i] * parameter[0]
                turned.release(aie.ObjectFifoPort.Consume, 1)
                y.release(aie.ObjectFifoPort.Produce, 1)

            @aiex.runtime_sequence(array(128), array(128))
            def _(a, b):
                parameter[0] = 3
                aiex.set_lock_value(ready, 1)
                if with_tasks:
                    fill = aiex.shim_dma_single_bd_task(x, a, sizes=[1, 1, 1, 128])
                    drain = aiex.shim_dma_single_bd_task(y, b, issue_token=True)
                    aiex.dma_start_task(fill, drain)
                    aiex.dma_await_task(drain)
                    aiex.dma_free_task(fill)
                else:
                    aiex.npu_dma_memcpy_nd(metadata=x, bd_id=1, mem=a, sizes=[1, 1, 1, 128])
                    aiex.npu_dma_memcpy_nd(metadata="y", bd_id=0, mem=b, sizes=[1, 1, 1, 128])
                    aiex.dma_wait(y)

    assert ctx.module.operation.verify()
    np.testing.assert_array_equal(npu.kernel(ctx.module)(X).numpy(), 3 * X.reshape(8, 16).T.ravel())


def test_a_transfer_takes_a_view_only_if_it_is_contiguous(npu, array):
    def kernel(key):
        x = ObjectFifo(array(4))
        y = x.cons().forward()

        def sequence(source, result):
            x.prod().fill(source[key])
            y.cons().drain(result, wait=True)

        return npu.kernel(Program(NPU1(), Runtime(sequence, [array(4, 4), array(4)])))

    square = np.arange(16, dtype=np.int32).reshape(4, 4)
    np.testing.assert_array_equal(kernel(2)(square), square[2])
    with pytest.raises(at.CompileError, match=r"test_runtime\.py:\d+: a transfer needs a contiguous array"):
        kernel((..., 2))
