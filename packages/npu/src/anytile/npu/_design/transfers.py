"""Checks the runtime sequence, as far as its numbers are constants. The simulator checks the rest."""

import dataclasses
import math

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from anytile.npu._design import descriptors, layout
from anytile.npu._design.chains import check_descriptor
from anytile.npu._design.channels import channel_of, constant, follow
from anytile.npu._design.descriptors import Pattern
from anytile.npu._design.errors import doubt, exceeds, refuse, refuse_attribute
from anytile.npu._design.netlist import Channel, Design, Port
from anytile.npu._design.read import argument_behind, array_type
from anytile.npu._mlir import aie, aiex, dma
from anytile.npu._mlir.syntax import Pairs
from anytile.npu._target import LARGEST_LOCK_VALUE, MOST_HOST_ARGUMENTS, WORD, AIEArch, AIETileType

_BURST_BYTES = (64, 128, 256)
_AIE2P_BURST_BYTES = (*_BURST_BYTES, 512)


def check_sequence(design: Design) -> None:
    """Also lengthens each of `design.arguments` that a transfer overruns."""
    if design.sequence is None:
        return
    if (count := len(design.arguments) - len(design.parameters)) > MOST_HOST_ARGUMENTS:
        exceeds(
            design.sequence,
            f"the sequence has {count} arguments, and aiecc takes {MOST_HOST_ARGUMENTS}; "
            "pack several arrays into one",
        )
    _SequenceChecker(design).walk(design.sequence)


class _SequenceChecker:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._live: dict[SSAValue, tuple[Channel, int]] = {}
        self._awaited: set[SSAValue] = set()
        self._freed: set[tuple[SSAValue, Block | None]] = set()
        self._overruns: dict[int, tuple[int, Operation]] = {}
        """For the position of an argument, the elements that it needs and the transfer that needs them."""

    def walk(self, sequence: aie.SequenceOp) -> None:
        for op in sequence.walk():
            match op:
                case aiex.NamedTaskOp() | aiex.TileTaskOp():
                    self._task(op)
                case aiex.CopyOp():
                    self._copy(op)
                case aiex.AwaitOp() | aiex.FreeOp():
                    self._finish(op)
                case aiex.SetLockOp() if not 0 <= (value := constant(op.value) or 0) <= LARGEST_LOCK_VALUE:
                    exceeds(op, f"a lock is set to {value}, and it holds 0 to {LARGEST_LOCK_VALUE}")
        for position, (size, op) in self._overruns.items():
            argument = self._design.arguments[position]
            doubt(
                op,
                f"this transfer reaches element {size - 1:,} of argument {position + 1}, for which the "
                f"sequence declares {math.prod(argument.shape or ()):,}; pass an array of {size:,} or more",
            )
            size *= (
                array_type(sequence.body.block.args[position].type, op).dtype.itemsize
                // argument.dtype.itemsize
            )
            self._design.arguments[position] = dataclasses.replace(
                argument, shape=(size,), may_be_longer=True
            )

    def _finish(self, op: aiex.AwaitOp | aiex.FreeOp) -> None:
        self._live.pop(op.task, None)
        if not isinstance(task := op.task.owner, aiex.TaskOp):
            return
        if isinstance(op, aiex.AwaitOp) and not task.issue_token:
            refuse(
                op,
                f"the transfer on {channel_of(self._design, task).name} is awaited, so it needs issue_token",
            )
        if (op.task, op.parent) in self._freed and op.task not in self._awaited:
            name = channel_of(self._design, task).name
            refuse(
                op,
                f"the transfer on {name} is freed already; await it first, and free it once",
            )
        if isinstance(op, aiex.AwaitOp):
            self._awaited.add(op.task)
        self._freed.add((op.task, op.parent))

    def _task(self, op: aiex.NamedTaskOp | aiex.TileTaskOp) -> None:
        end = channel_of(self._design, op)
        limits = self._design.target.limits(end.tile.kind)
        chain, _ = follow(self._design, op.body.blocks[0], op)
        if not chain:
            refuse(op, "a task needs an aie.dma_bd")
        if not 0 <= (repeats := constant(op.repeat_count) or 0) < descriptors.LARGEST_REPEAT:
            exceeds(op, f"a transfer's repeat_count is {repeats}, and the limit is 255")
        for descriptor, settings in chain:
            buffer = self._design.buffers.get(descriptor.array)
            if buffer is None and not end.tile.kind.is_shim:
                refuse(descriptor, f"a task on {end.tile} needs an aie.buffer")
            if descriptor.iteration:
                refuse(descriptor, "a task iterates by the outermost of four sizes, and takes no iteration")
            port = end.port or Port(end.tile, False, end.sends, 0)
            check_descriptor(self._design, port, settings, buffer)
            offset, length, sizes, strides = descriptor.pattern
            if len(sizes) > 4:
                exceeds(op, f"the transfer on {end.name} has {len(sizes)} dimensions, and the limit is 4")
            known = [constant(number) for number in (offset, length, *sizes, *strides)]
            start, count, *rest = (number or 0 for number in known)
            self._note(descriptor, end, known)
            if None in known[1:]:
                continue
            if count == -1 and not sizes:
                count = array_type(descriptor.array.type, op).size - start
            dims = tuple(zip(rest[: len(sizes)], rest[len(sizes) :], strict=True)) or ((count, 1),)
            inner = self._pattern(descriptor, end, descriptor.array, start, dims, may_split=len(chain) == 1)
            if count not in (-1, inner.length) and not descriptor.padding:
                refuse(
                    op,
                    f"the transfer on {end.name} has the length {count:,}, but {inner} make {inner.length:,}",
                )
        if any(
            not isinstance(use.operation, aiex.StartOp | aiex.AwaitOp | aiex.FreeOp) for use in op.result.uses
        ):
            return  # a loop carries it, so only a run can tell when it is freed
        self._live[op.result] = (end, len(chain))
        live = [(other, count) for other, count in self._live.values() if other.tile.place == end.tile.place]
        if (total := sum(count for _, count in live)) > limits.descriptors:
            names = ", ".join(dict.fromkeys(other.name for other, _ in live))
            exceeds(
                op,
                f"{end.tile} needs {total} buffer descriptors and has {limits.descriptors}: "
                f"each transfer on {names} holds one until it is freed. "
                "Finish a task group before starting more.",
            )

    def _copy(self, op: aiex.CopyOp) -> None:
        end = channel_of(self._design, op)
        if op.offset_parameter:
            refuse(op, f"there is no scratchpad parameter {op.offset_parameter}")
        if any(getattr(op, name) for name in op.PROPERTIES if "_zero_" in name):
            exceeds(op, f"the transfer on {end.name} pads, and only a memory tile can")
        if (itemsize := array_type(op.array.type, op).dtype.itemsize) > WORD:
            refuse(
                op, f"dma_memcpy_nd moves elements of at most 4 bytes, not {itemsize}; declare them as i32"
            )
        known = [constant(number) for number in op.numbers]
        self._note(op, end, known)
        if None not in known[4:]:
            numbers = [number or 0 for number in known]
            offset = sum(index * stride for index, stride in zip(numbers[:4], numbers[8:], strict=True))
            dims = tuple(zip(numbers[4:8], numbers[8:], strict=True))
            self._pattern(op, end, op.array, offset, dims, may_split=True)

    def _note(self, op: dma.DescriptorOp | aiex.CopyOp, end: Channel, numbers: list[int | None]) -> None:
        """What holds for every descriptor, whether or not its numbers are known."""
        refuse_attribute(op, "offset_state_table_idx")
        array, port = op.array, end.port or Port(end.tile, False, end.sends, 0)
        usable = layout.descriptor_numbers(self._design.target, port)
        is_left_open = op.bd_id is None or (isinstance(op, aiex.CopyOp) and op.bd_id == -1)
        if not is_left_open and op.bd_id not in usable:
            owner = port if end.tile.kind is AIETileType.MemTile else f"a {end.tile.kind.noun}"
            exceeds(op, f"a transfer uses descriptor {op.bd_id}, and {owner} has {usable[0]} to {usable[-1]}")
        bursts = _AIE2P_BURST_BYTES if self._design.target.arch is AIEArch.AIE2p else _BURST_BYTES
        if (burst := op.burst_length) not in (0, *bursts):
            exceeds(op, f"a transfer's burst_length is {burst}, and {self._design.target.name} has {bursts}")
        kind = array.type
        assert isinstance(kind, MemRefType)
        steps = zip(kind.get_shape(), kind.get_strides() or (), strict=False)
        if not Pattern(0, tuple((size, stride or 0) for size, stride in steps), 1).is_contiguous:
            refuse(
                op, f"a transfer needs a contiguous array, not {kind}; select with sizes and strides instead"
            )
        if end.tile.kind.is_shim and (None in numbers or not isinstance(array, BlockArgument)):
            arguments, position = self._design.arguments, argument_behind(array, op).index
            arguments[position] = dataclasses.replace(arguments[position], may_be_longer=True)

    def _pattern(
        self, op: Operation, end: Channel, array: SSAValue, offset: int, dims: Pairs, *, may_split: bool
    ) -> Pattern:
        """Check a transfer, and return what one run of its descriptor covers."""
        host = array_type(array.type, op)
        limits = self._design.target.limits(end.tile.kind)
        whole = Pattern(offset, dims, host.dtype.itemsize)
        what = f"the transfer on {end.name} at {end.tile} has {whole}"
        if (rule := descriptors.broken_shim_rule(whole, limits)) is not None:
            # A task's repeat count is left as it was, so its pattern cannot gain or lose a fourth dimension.
            repeats = isinstance(op, aiex.CopyOp)
            if not may_split or not descriptors.can_be_split(whole, limits, may_repeat=repeats):
                exceeds(op, f"{what}: {rule}")
            doubt(op, f"{what}: {rule}. mlir-aie of August 2026 splits it up, and earlier versions refuse it")
        if isinstance(array, BlockArgument) and whole.stop > self._overruns.get(array.index, (host.size,))[0]:
            self._overruns[array.index] = whole.stop, op
        return Pattern(offset, dims[-3:], host.dtype.itemsize)
