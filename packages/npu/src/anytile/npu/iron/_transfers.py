"""Transfers between the host's arrays and FIFOs, and the groups that wait for them."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith, builtin
from xdsl.ir import Attribute, Block, Region

from anytile.backend.support import user_line
from anytile.npu._mlir import aie, aiex, dma
from anytile.npu._mlir.syntax import INDEX, Mixed, Packet
from anytile.npu.iron._arguments import whole_number
from anytile.npu.iron._recording import current, emit, here
from anytile.npu.iron._values import Array, Handle, Scalar, operand
from anytile.npu.iron.scratchpad_parameter import offset_name
from anytile.npu.iron.taplib import TensorAccessPattern

RuntimeData = Array

_MOST_ROUNDS = 64
"""Of a descriptor's fourth dimension."""


class IronRuntimeError(ValueError):
    """A sequence misuses its task groups."""


class Task(Handle):
    """A transfer that has been started."""

    def start(self) -> None:
        current("starting a transfer", "sequence").emit(aiex.StartOp(self.value))

    def await_(self) -> None:
        """Wait until it is done. It must have been started with `wait=True`."""
        current("Task.await_", "sequence").emit(aiex.AwaitOp(self.value))

    def free(self) -> None:
        """Let a later transfer have its descriptor."""
        current("Task.free", "sequence").emit(aiex.FreeOp(self.value))


class Ledger:
    """The transfers of one sequence that are yet to be waited for or freed."""

    def __init__(self) -> None:
        self.waits_at_once = False
        self.open: dict[TaskGroup | None, list[tuple[Task, bool]]] = {None: []}
        self.grouped = self.ungrouped = False

    @classmethod
    def of_sequence(cls, what: str) -> "Ledger":
        return current(what, "sequence").once(cls, cls)

    def _tasks(self, group: "TaskGroup | None") -> list[tuple[Task, bool]]:
        if group not in self.open:
            raise IronRuntimeError(f"{group!r} is not an open task group of this sequence{user_line()}")
        return self.open[group]

    def add(self, task: Task, wait: bool, group: "TaskGroup | None") -> None:
        self._tasks(group).append((task, wait))
        self.grouped |= group is not None
        self.ungrouped |= group is None
        if wait and group is None and self.waits_at_once:
            self.settle(None)

    def settle(self, group: "TaskGroup | None") -> None:
        tasks = self._tasks(group)
        for task in (task for task, wait in tasks if wait):
            task.await_()
        for task in (task for task, wait in tasks if not wait):
            task.free()
        tasks.clear()

    def close(self, strict: bool) -> None:
        if unfinished := [group for group in self.open if group is not None]:
            raise IronRuntimeError(f"the sequence ends before {unfinished[0]!r} is closed; call its finish()")
        if self.waits_at_once:
            return
        if strict and self.grouped and self.ungrouped:
            raise IronRuntimeError(
                "the sequence has transfers in task groups and others in none; "
                f"put them all in groups, or pass strict_task_groups=False{user_line()}"
            )
        self.settle(None)


class TaskGroup:
    """Transfers that are waited for together, and whose descriptors are then free."""

    def __init__(self) -> None:
        self._site = here()
        self._open()

    def _open(self) -> None:
        Ledger.of_sequence("TaskGroup()").open[self] = []

    def finish(self) -> None:
        """Wait for its transfers that have `wait=True`, and free the others."""
        ledger = Ledger.of_sequence("TaskGroup.finish")
        ledger.settle(self)
        del ledger.open[self]

    def __repr__(self) -> str:
        return f"the task group from {self._site}"


def mixed(number: Any, kind: Attribute, what: str) -> Mixed:
    """A count for a descriptor: a plain number, or a computed one of that width."""
    if not isinstance(number, Scalar):
        return whole_number(number, what, least=0)
    if number.type in (builtin.i32, builtin.i64) and number.type != kind and kind != INDEX:
        resize: Any = arith.ExtSIOp if kind == builtin.i64 else arith.TruncIOp
        return Scalar(emit(resize(number.value, kind)).result).value
    return operand(number, kind, what)


def packet_of(pair: Sequence[int]) -> Packet:
    try:
        kind, number = pair
    except (TypeError, ValueError):
        raise TypeError(f"a packet is a pair of its type and its id, not {pair!r}{user_line()}") from None
    packet = Packet(whole_number(kind, "a packet's type", least=0), whole_number(number, "its id", least=0))
    if packet.pkt_type > 7 or packet.pkt_id > 31:
        raise ValueError(f"a packet has a type of 0 to 7 and an id of 0 to 31, not {pair}{user_line()}")
    return packet


def pattern_of(
    array: Any, tap: TensorAccessPattern | None, offset: Any, sizes: Any, strides: Any
) -> tuple[Any, list[Any], list[Any]]:
    """The offset, and at least four sizes and strides. With nothing given, the whole array in order."""
    if not isinstance(array, Array):
        raise TypeError(f"a transfer moves one of the sequence's arguments, not {array!r}{user_line()}")
    if tap is not None:
        if not isinstance(tap, TensorAccessPattern):
            raise TypeError(f"tap must be one TensorAccessPattern, not {type(tap).__name__}{user_line()}")
        if any(each is not None for each in (offset, sizes, strides)):
            raise ValueError(f"a transfer takes a tap, or else an offset, sizes and strides{user_line()}")
        if tap.padding:
            raise ValueError(f"a shim cannot pad; give {tap} to a memory tile's to_stream={user_line()}")
        outermost = tap.sizes[0]
        if tap.rank > 4 or (tap.rank == 4 and isinstance(outermost, int) and outermost > _MOST_ROUNDS):
            tap = tap.coalesce()
        if 1 < tap.rank < 4 and tap.strides[0] == 0 and tap.sizes[0] > 1:
            tap = tap[(slice(None), *[None] * (4 - tap.rank))]  # only the outermost of four can repeat
        offset, sizes, strides = tap.offset, tap.sizes, tap.strides
    offset = 0 if offset is None else offset
    sizes = [array.size - offset] if sizes is None else list(sizes)
    strides = [*[0] * (len(sizes) - 1), 1] if strides is None else list(strides)
    if len(sizes) != len(strides):
        raise ValueError(f"a transfer with sizes {sizes} needs as many strides, not {strides}{user_line()}")
    missing = 4 - len(sizes)
    return offset, [1] * missing + sizes, [0] * missing + strides


def descriptor(
    array: Array, offset: Any, length: Any, sizes: Sequence[Any], strides: Sequence[Any], **properties: Any
) -> dma.DescriptorOp:
    length = functools.reduce(operator.mul, sizes[1:]) if length is None else length
    return dma.DescriptorOp(
        array.value,
        mixed(offset, builtin.i32, "a transfer's offset"),
        mixed(length, builtin.i32, "a transfer's length"),
        [mixed(size, builtin.i64, "a transfer's size") for size in sizes],
        [mixed(stride, builtin.i64, "a transfer's stride") for stride in strides],
        **properties,
    )


def configure(
    fifo: str,
    array: Array,
    tap: TensorAccessPattern | None = None,
    offset: Any = None,
    sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    transfer_len: Any = None,
    issue_token: bool = False,
    burst_length: int = 0,
    packet: Sequence[int] | None = None,
    offset_parameter: object = None,
) -> Task:
    """A transfer that is not started yet."""
    if tap is None and sizes is None and transfer_len is not None:
        sizes = [transfer_len]
    offset, sizes, strides = pattern_of(array, tap, offset, sizes, strides)
    more = {
        "burst_length": burst_length,
        "packet": packet and packet_of(packet),
        "offset_parameter": offset_name(offset_parameter),
    }
    body = Region(Block([descriptor(array, offset, transfer_len, sizes, strides, **more), aie.EndOp()]))
    repeats = sizes[0] - 1 if isinstance(sizes[0], Scalar) else max(int(sizes[0]) - 1, 0)
    count = mixed(repeats, builtin.i32, "a transfer's size") or None
    task = aiex.NamedTaskOp(channel_name=fifo, issue_token=issue_token, repeat_count=count, regions=[body])
    return Task(current("a transfer", "sequence").emit(task).result)
