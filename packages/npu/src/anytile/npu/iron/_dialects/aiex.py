"""`aie.dialects.aiex`: a runtime sequence, operation by operation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Operation

from anytile.backend.support import user_line
from anytile.npu._mlir import aie, aiex
from anytile.npu.iron._arguments import leaves, whole_number
from anytile.npu.iron._chains import AnyTile, channel_of, dma_bd, in_device, tile_value
from anytile.npu.iron._dialects.aie import T, name_of, npu_write_rtp
from anytile.npu.iron._recording import current
from anytile.npu.iron._transfers import Task, configure, mixed, packet_of, pattern_of
from anytile.npu.iron._values import Array, Handle, operand, wrap
from anytile.npu.iron.dtype import mlir_type, v8bfp16ebs8, v16bfp16ebs16
from anytile.npu.iron.scratchpad_parameter import offset_name
from anytile.npu.iron.taplib import TensorAccessPattern

__all__ = [
    "NpuWriteRTPOp",
    "T",
    "TensorAccessPattern",
    "dma_await_task",
    "dma_configure_task",
    "dma_configure_task_for",
    "dma_free_task",
    "dma_start_task",
    "dma_wait",
    "npu_address_patch",
    "npu_dma_memcpy_nd",
    "npu_dma_wait",
    "npu_load_pdi",
    "npu_maskwrite32",
    "npu_push_queue",
    "npu_rtp_write",
    "npu_sync",
    "npu_write32",
    "npu_writebd",
    "runtime_sequence",
    "set_lock",
    "set_lock_value",
    "shim_dma_bd",
    "shim_dma_single_bd_task",
    "v8bfp16ebs8",
    "v16bfp16ebs16",
]


def _emit(op: Operation) -> None:
    current(op.name, "sequence").emit(op)


def _words(**numbers: Any) -> dict[str, Any]:
    """As operands of 32 bits, which mlir-aie has taken since July 2026."""
    return {name: operand(number, builtin.i32, name) for name, number in numbers.items()}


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
    packet: Sequence[int] | None = None,
    offset_parameter: object = None,
) -> None:
    offset, sizes, strides = pattern_of(mem, tap, None, sizes, strides)
    offsets = [0, 0, 0, offset] if offsets is None else offsets
    if not len(offsets) == len(sizes) == 4:
        raise ValueError(f"npu_dma_memcpy_nd takes four offsets, sizes and strides{user_line()}")
    lists = [
        [mixed(n, builtin.i64, "an offset, size or stride") for n in each]
        for each in (offsets, sizes, strides)
    ]
    bd_id = whole_number(bd_id, "bd_id", least=0)
    more: dict[str, Any] = {
        "issue_token": issue_token,
        "burst_length": burst_length,
        "packet": packet and packet_of(packet),
    }
    more["offset_parameter"] = offset_name(offset_parameter)
    _emit(aiex.CopyOp(mem.value, *lists, channel_name=name_of(metadata), bd_id=bd_id, **more))


def npu_load_pdi(device_ref: str) -> None:
    _emit(aiex.LoadOp(device=device_ref))


def dma_wait(*fifos: Any) -> None:
    for fifo in leaves(fifos):
        _emit(aiex.WaitOp(channel_name=name_of(fifo)))


npu_dma_wait = dma_wait


def npu_sync(
    column: int, row: int, direction: int, channel: int, column_num: int = 1, row_num: int = 1
) -> None:
    place = {"column": column, "row": row, "column_num": column_num, "row_num": row_num}
    fields = place | {"direction": direction, "channel": channel}
    _emit(aiex.SyncOp(**_words(**fields)))


def shim_dma_single_bd_task(alloc: Any, mem: Array, *pattern: Any, **options: Any) -> Task:
    return configure(name_of(alloc), mem, *pattern, **options)


def _task(op: aiex.TaskOp) -> Task:
    return Task(current(op.name, "sequence").emit(op).result)


def dma_configure_task_for(alloc: Any, *, issue_token: bool = False, repeat_count: int | None = None) -> Task:
    """Its descriptors follow, inside `with bds(task)`."""
    return _task(
        aiex.NamedTaskOp(
            channel_name=name_of(alloc), issue_token=issue_token, repeat_count=repeat_count or None
        )
    )


def dma_configure_task(
    tile: AnyTile,
    direction: int,
    channel: int,
    *,
    issue_token: bool = False,
    repeat_count: int | None = None,
    packet: Sequence[int] | None = None,
) -> Task:
    fields: dict[str, Any] = channel_of(direction, channel) | {"packet": packet and packet_of(packet)}
    return _task(
        aiex.TileTaskOp(
            tile_value(tile), issue_token=issue_token, repeat_count=repeat_count or None, **fields
        )
    )


def shim_dma_bd(
    mem: Array,
    tap: TensorAccessPattern | None = None,
    offset: Any = None,
    sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    transfer_len: Any = None,
    **options: Any,
) -> None:
    offset, sizes, strides = pattern_of(mem, tap, offset, sizes, strides)
    dma_bd(
        mem,
        sizes,
        strides,
        offset,
        math.prod(sizes[-3:]) if transfer_len is None else transfer_len,
        **options,
    )


def dma_start_task(*tasks: Task) -> None:
    for task in leaves(tasks):
        task.start()


def dma_await_task(*tasks: Task) -> None:
    for task in leaves(tasks):
        task.await_()


def dma_free_task(*tasks: Task) -> None:
    for task in leaves(tasks):
        task.free()


def set_lock(lock: Handle, value: int) -> None:
    _emit(aiex.SetLockOp(lock.value, value=whole_number(value, "a lock's value", least=0)))


set_lock_value = set_lock
npu_rtp_write = NpuWriteRTPOp = npu_write_rtp


def npu_write32(
    address: Any, value: Any, buffer: Any = None, column: int | None = None, row: int | None = None
) -> None:
    where: dict[str, Any] = {
        "buffer": None if buffer is None else name_of(buffer),
        "column": column,
        "row": row,
    }
    _emit(aiex.WriteOp(**_words(address=address, value=value), **where))


def npu_maskwrite32(
    address: Any, value: Any, mask: Any, buffer: Any = None, column: int | None = None, row: int | None = None
) -> None:
    where: dict[str, Any] = {
        "buffer": None if buffer is None else name_of(buffer),
        "column": column,
        "row": row,
    }
    _emit(aiex.MaskWriteOp(**_words(address=address, value=value, mask=mask), **where))


def npu_writebd(**fields: int) -> None:
    _emit(aiex.WriteDescriptorOp(**fields))  # type: ignore[arg-type]


def npu_address_patch(addr: int, arg_idx: int, arg_plus: Any) -> None:
    _emit(aiex.PatchOp(address=addr, argument=arg_idx, **_words(offset=arg_plus)))


def npu_push_queue(
    column: int, row: int, direction: int, channel: int, issue_token: bool, repeat_count: Any, bd_id: Any
) -> None:
    fields: dict[str, Any] = channel_of(direction, channel) | _words(repeat_count=repeat_count, bd_id=bd_id)
    _emit(aiex.PushOp(column=column, row=row, issue_token=issue_token, **fields))
