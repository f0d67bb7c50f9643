"""Lowers the runtime sequence to bytecode."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import builtin, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from anytile.npu import _native
from anytile.npu._design import layout
from anytile.npu._design.channels import channel_of, checked, constant, follow, tile_of
from anytile.npu._design.errors import exceeds, refuse
from anytile.npu._design.netlist import Channel, Descriptor
from anytile.npu._design.read import array_type
from anytile.npu._mlir import aie, aiex
from anytile.npu._mlir.syntax import Mixed, site_of
from anytile.npu._simulator import image
from anytile.npu._simulator.numbering import Numbering
from anytile.npu._simulator.scripts import Script
from anytile.npu._target import WORD

_ALL_BITS = (1 << 32) - 1
_COLUMN_SHIFT, _ROW_SHIFT = 25, 20
_DESCRIPTOR_BYTES, _CHANNEL_BYTES = 32, 8
_REPEAT_SHIFT, _TOKEN_SHIFT = 16, 31
_RESET_BIT = 1 << 1


class SequenceScript(Script):
    def __init__(self, numbering: Numbering, ports: layout.Ports) -> None:
        super().__init__(numbering)
        self._ports = ports
        self._templates: dict[object, int] = {}

    def script(self, sequence: aie.SequenceOp) -> image.Script:
        arguments = sequence.body.block.args
        registers = [self.asm.register(number) for number in range(len(arguments))]
        for value, register in zip(arguments, registers, strict=True):
            self.define(
                value, register, *([self.asm.constant(0)] if isinstance(value.type, MemRefType) else [])
            )
        self.lower(sequence.body)
        return self.asm.finish("the sequence")

    def lower_own(self, op: Operation) -> None:
        match op:
            case aiex.NamedTaskOp() | aiex.TileTaskOp():
                self._task(op)
            case aiex.StartOp() | aiex.AwaitOp() | aiex.FreeOp():
                self.asm.emit(op.name.split("_")[1], self.scalar(op.task))
            case aiex.CopyOp():
                self._copy_nd(op)
            case aiex.WaitOp():
                self.asm.emit("await_token", self._channel(channel_of(self.design, op)))
            case aiex.SyncOp():
                self._sync(op)
            case aiex.SetLockOp():
                self.lock(op, "set_lock")
            case aiex.ParameterOp():
                self._write_buffer(op, op.buffer, op.index, [op.value], _ALL_BITS)
            case aiex.WriteOp():
                self._write(op, [op.value], _ALL_BITS)
            case aiex.MaskWriteOp():
                self._write(op, [op.value], op.mask)
            case aiex.BlockWriteOp():
                self._write(op, self._words(op), _ALL_BITS)
            case aiex.WriteDescriptorOp():
                self._write_descriptor(op)
            case aiex.PushOp():
                self._push(op)
            case aiex.ResetChannelOp():
                self._reset(op)
            case aiex.PatchOp():
                self.asm.emit("patch", self.scalar(op.address), self.scalar(op.offset), op.argument)
            case aiex.LoadOp():
                pass  # each launch of such a design starts afresh
            case memref.GetGlobalOp():
                pass  # `_words` reads it
            case _:
                refuse(op, f"the operation {op.name} is not supported in a runtime sequence")

    # Tasks.

    def _channel(self, channel: Channel) -> int:
        return self.numbering.channel(layout.port_of(channel, self._ports))

    def _template(self, channel: Channel, descriptor: Descriptor) -> int:
        """Most of a long sequence's descriptors differ only in their patterns."""
        if descriptor.packet is None and channel.sends:
            descriptor.packet = channel.packet
        if descriptor.acquire or descriptor.release or descriptor.padding:
            return self.numbering.add_descriptor(descriptor)
        site = descriptor.site if channel.port else None  # a report merges the DMAs of FIFOs that have none
        if (key := (site, descriptor.packet, descriptor.number)) not in self._templates:
            self._templates[key] = self.numbering.add_descriptor(dataclasses.replace(descriptor, site=site))
        return self._templates[key]

    def _pattern(
        self,
        op: Operation,
        array: SSAValue,
        steps: list[tuple[Mixed, int]],
        sizes: list[Mixed],
        strides: list[Mixed],
        length: Mixed = -1,
    ) -> list[int]:
        """`steps` are products that add up to the offset: a number, and a register."""
        itemsize = array_type(array.type, op).dtype.itemsize
        number, offset = self.registers(array)
        for count, stride in steps:
            if count != 0:
                offset = self.asm.scale_add(
                    self.asm.compute("multiply", self.scalar(count), stride), itemsize, offset
                )
        missing = 4 - len(sizes)
        return [
            any(constant(each) is None for each in (*sizes, *strides)),
            itemsize,
            number,
            offset,
            self.scalar(length),
            *map(self.scalar, [*[1] * missing, *sizes, *[0] * missing, *strides]),
        ]

    def _task(self, op: aiex.NamedTaskOp | aiex.TileTaskOp) -> None:
        channel = channel_of(self.design, op)
        links, loops_to = follow(self.design, op.body.blocks[0], op)
        runs = self.asm.scale_add(self.scalar(op.repeat_count), 1, self.scalar(1))
        listed = [op.issue_token, runs, -1 if loops_to is None else loops_to, len(links)]
        for move, descriptor in links:
            offset, length, sizes, strides = move.pattern
            array = array_type(move.array.type, op)
            if not sizes:
                rest = array.size - (constant(offset) or 0)
                sizes, strides = [rest if length == -1 else length], [1]
            if descriptor.padding:
                dims = [(constant(a), constant(b)) for a, b in zip(sizes, strides, strict=True)]
                descriptor.dims = tuple((size or 1, stride or 0) for size, stride in dims)
                descriptor.itemsize = array.dtype.itemsize
            listed.append(self._template(channel, descriptor))
            listed += self._pattern(move, move.array, [(offset, self.scalar(1))], sizes, strides, length)
        self.define(op.result, self.asm.compute("configure", self._channel(channel), self.asm.listed(listed)))

    def _copy_nd(self, op: aiex.CopyOp) -> None:
        channel, numbers = channel_of(self.design, op), op.numbers
        offsets, sizes, strides = numbers[:4], numbers[4:8], numbers[8:]
        steps = [(offset, self.scalar(stride)) for offset, stride in zip(offsets, strides, strict=True)]
        descriptor = Descriptor(site_of(op), packet=checked(op.packet, op), number=max(op.bd_id, 0))
        # A drain always issues a token.
        header = [op.issue_token or not channel.sends, self.scalar(sizes[0]), -1, 1]
        pattern = self._pattern(op, op.array, steps, sizes, strides)
        listed = self.asm.listed([*header, self._template(channel, descriptor), *pattern])
        self.asm.emit("transfer", self._channel(channel), listed)

    def _sync(self, op: aiex.SyncOp) -> None:
        columns, rows = constant(op.column_num), constant(op.row_num)
        if columns is None or rows is None or not self.design.target.contains(columns - 1, rows - 1):
            refuse(op, "npu.sync needs constant counts of columns and rows, within the array")
        for steps in np.ndindex(columns, rows):
            place = (
                self.asm.scale_add(self.scalar(start), 1, self.scalar(int(step)))
                for start, step in zip((op.column, op.row), steps, strict=True)
            )
            self.asm.emit("sync", b=self.asm.listed([*place, *map(self.scalar, (op.direction, op.channel))]))

    # Registers.

    def _words(self, op: aiex.BlockWriteOp) -> list[int]:
        source = op.words.owner
        if not isinstance(source, memref.GetGlobalOp) or not (data := self.global_contents(source)[1]):
            refuse(op, "npu.blockwrite needs a memref.global that has an initial value")
        if len(data) % WORD:
            refuse(op, f"npu.blockwrite moves whole 4-byte words, not {len(data)} bytes")
        return [int(word) for word in np.frombuffer(data, np.uint32)]

    def _write(self, op: aiex.RegisterOp, words: Sequence[Mixed], mask: Mixed) -> None:
        if op.buffer is not None:
            self._write_buffer(op, op.buffer, op.address, words, mask)
            return
        address = self.scalar(op.address)
        if op.column is not None and op.row is not None:
            offset = self.asm.compute("bit_and", address, self.scalar((1 << _ROW_SHIFT) - 1))
            address = self.asm.compute("bit_or", offset, self.scalar(self._base(op, op.column, op.row)))
        self._emit_write(address, [self.scalar(word) for word in words], mask)

    def _emit_write(self, address: int, words: Sequence[int], mask: Mixed = _ALL_BITS) -> None:
        self.asm.emit("write_registers", address, self.asm.listed(words), len(words), to=self.scalar(mask))

    def _base(self, op: Operation, column: int, row: int) -> int:
        if not self.design.target.contains(column, row):
            exceeds(op, f"tile ({column}, {row}) is outside {self.design.target.name}")
        return column << _COLUMN_SHIFT | row << _ROW_SHIFT

    def _write_buffer(
        self, op: Operation, name: str, index: Mixed, words: Sequence[Mixed], mask: Mixed
    ) -> None:
        value = next((value for value, buffer in self.design.buffers.items() if buffer.name == name), None)
        if value is None:
            refuse(op, f"a run-time parameter is written to {name}, but there is no such buffer")
        asm, storage, (number, _) = self.asm, self._storage(op, builtin.i32), self.outer_value(value)
        for position, word in enumerate(words):
            offset, new = (
                asm.scale_add(self.scalar(index), WORD, self.scalar(position * WORD)),
                self.scalar(word),
            )
            if mask != _ALL_BITS:
                old = asm.compute("load", number, offset, storage)
                changes = asm.compute("bit_and", asm.compute("bit_xor", old, new), self.scalar(mask))
                new = asm.compute("bit_xor", old, changes)
            asm.emit("store", number, offset, storage, to=new)

    def _write_descriptor(self, op: aiex.WriteDescriptorOp) -> None:
        base, registers = self._base(op, op.column, op.row), _native.register_map(op.row)
        count = self.design.target.limits(self.design.target.tile_type(op.column, op.row)).descriptors
        if not 0 <= op.bd_id < count:
            exceeds(op, f"descriptor {op.bd_id} is written, and that tile has 0 to {count - 1}")
        words = [0] * (1 + max(word for word, _, _ in registers["fields"].values()))
        for name, (word, shift, bits) in registers["fields"].items():
            value = getattr(op, name) or 0
            if name == "buffer_offset" and op.row > 1:
                value //= WORD  # a core's alone is given in bytes
            words[word] |= value % (1 << bits) << shift
        address = base + registers["descriptors"] + op.bd_id * _DESCRIPTOR_BYTES
        self._emit_write(self.scalar(address), [self.scalar(word) for word in words])

    def _control_register(self, op: aiex.PushOp | aiex.ResetChannelOp, column: int, row: int) -> int:
        """That of the operation's channel. Its queue is the next word."""
        base, target = self._base(op, column, row), self.design.target
        count = target.limits(target.tile_type(column, row)).channels
        if not 0 <= op.channel < count:
            exceeds(op, f"{op.name} uses channel {op.channel}, and that tile has 0 to {count - 1}")
        first: int = base + _native.register_map(row)["channels"]
        return first + (count * (op.direction == "MM2S") + op.channel) * _CHANNEL_BYTES

    def _reset(self, op: aiex.ResetChannelOp) -> None:
        if (tile := tile_of(self.design, op.tile, op)).kind.is_shim:
            refuse(op, f"the channels of {tile} have no reset")
        register = self.scalar(self._control_register(op, *tile.place))
        self._emit_write(register, [self.scalar(_RESET_BIT)], _RESET_BIT)

    def _push(self, op: aiex.PushOp) -> None:
        queue = self._control_register(op, op.column, op.row) + WORD
        command = self.asm.scale_add(self.scalar(op.bd_id), 1, self.scalar(op.issue_token << _TOKEN_SHIFT))
        command = self.asm.scale_add(self.scalar(op.repeat_count), 1 << _REPEAT_SHIFT, command)
        self._emit_write(self.scalar(queue), [command])
