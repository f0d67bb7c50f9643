"""`aie.dialects.aiex`: a runtime sequence, operation by operation."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Operation

from anytile.backend.support import user_line
from anytile.npu._mlir import aie, aiex
from anytile.npu._mlir.syntax import i32
from anytile.npu.iron._arguments import leaves, refuse, whole_number
from anytile.npu.iron._dialects.aie import DMAChannelDir, LockAction, T, in_device, name_of
from anytile.npu.iron._recording import current
from anytile.npu.iron._transfers import Task, configure, mixed, pattern_of
from anytile.npu.iron._values import Array, Scalar, operand, wrap
from anytile.npu.iron.dtype import mlir_type
from anytile.npu.iron.taplib import TensorAccessPattern

__all__ = [
    "DMAChannelDir",
    "LockAction",
    "NpuWriteRTPOp",
    "T",
    "TensorAccessPattern",
    "dma_await_task",
    "dma_free_task",
    "dma_start_task",
    "dma_wait",
    "npu_dma_memcpy_nd",
    "npu_dma_wait",
    "npu_rtp_write",
    "npu_sync",
    "runtime_sequence",
    "set_lock_value",
    "shim_dma_single_bd_task",
]


def _emit(op: Operation) -> None:
    current(op.name, "sequence").emit(op)


def runtime_sequence(*inputs: Any, sym_name: str | None = None) -> Callable[[Callable[..., object]], None]:
    def record(body: Callable[..., object]) -> None:
        recording = in_device("@runtime_sequence")
        block = recording.declare(aie.SequenceOp([mlir_type(each) for each in inputs], sym_name)).body.block
        with recording.inside(block, "sequence"):
            body(*map(wrap, block.args))

    return record


def npu_dma_memcpy_nd(
    metadata: Any,
    bd_id: int,
    mem: Array,
    tap: TensorAccessPattern | None = None,
    offsets: Sequence[Any] | None = None,
    sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    issue_token: bool = False,
    burst_length: int = 0,
    packet: object = None,
) -> None:
    if packet is not None:
        refuse("a transfer with packet=")
    offset, sizes, strides = pattern_of(mem, tap, None, sizes, strides)
    offsets = [0, 0, 0, offset] if offsets is None else offsets
    if not len(offsets) == len(sizes) == 4:
        raise ValueError(f"npu_dma_memcpy_nd takes four offsets, sizes and strides{user_line()}")
    lists = [
        [mixed(n, builtin.i64, "an offset, size or stride") for n in each]
        for each in (offsets, sizes, strides)
    ]
    bd_id = whole_number(bd_id, "bd_id", least=0)
    _emit(aiex.CopyOp(mem.value, *lists, fifo=name_of(metadata), descriptor=bd_id, issue_token=issue_token))


def dma_wait(*fifos: Any) -> None:
    for fifo in leaves(fifos):
        _emit(aiex.WaitOp(name_of(fifo)))


npu_dma_wait = dma_wait


def npu_sync(
    column: int, row: int, direction: int, channel: int, column_num: int = 1, row_num: int = 1
) -> None:
    place = {"column": column, "row": row, "column_num": column_num, "row_num": row_num}
    fields = place | {"direction": direction, "channel": channel}
    _emit(aiex.SyncOp().set(**{name: i32(number) for name, number in fields.items()}))


def shim_dma_single_bd_task(
    alloc: Any, mem: Array, *pattern: Any, burst_length: int = 0, packet: object = None, **options: Any
) -> Task:
    if packet is not None:
        refuse("a transfer with packet=")
    return configure(name_of(alloc), mem, *pattern, **options)


def dma_start_task(*tasks: Task) -> None:
    for task in leaves(tasks):
        task.start()


def dma_await_task(*tasks: Task) -> None:
    for task in leaves(tasks):
        task.await_()


def dma_free_task(*tasks: Task) -> None:
    for task in leaves(tasks):
        task.free()


def set_lock_value(lock: Scalar, value: int) -> None:
    _emit(aiex.SetLockOp(lock.value, whole_number(value, "a lock's value", least=0)))


def npu_rtp_write(buffer: Any, index: int, value: Any) -> None:
    word = operand(value, builtin.i32, "a run-time parameter")
    _emit(aiex.ParameterOp(name_of(buffer), whole_number(index, "npu_rtp_write: index", least=0), word))


NpuWriteRTPOp = npu_rtp_write
