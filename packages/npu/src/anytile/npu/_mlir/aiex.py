"""The `aiex` dialect: what a runtime sequence does."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, region_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from anytile.npu._mlir import dma, syntax
from anytile.npu._mlir.operation import AieOp, operation
from anytile.npu._mlir.properties import (
    ANY,
    BOOL,
    I32,
    I32_ARRAY,
    I64,
    I64_ARRAY,
    NAME,
    REFERENCE,
    U32,
    defaulted,
    number,
    optional,
    required,
)
from anytile.npu._mlir.syntax import INDEX, Mixed, expect, write


class TaskOp(AieOp):
    """A chain of descriptors for one channel, which runs `repeat_count + 1` times once it is started."""

    result = result_def(INDEX)
    body = region_def()
    segments = optional(I32_ARRAY, "operandSegmentSizes")
    issue_token = defaulted(BOOL, False)


@operation
class NamedTaskOp(TaskOp):
    """For the shim's end of a FIFO, or a channel that `aie.shim_dma_allocation` names."""

    name = "aiex.dma_configure_task_for"
    computed = var_operand_def()
    channel_name = required(REFERENCE, "alloc")
    repeat_count = number(I32, default=0)
    SYNTAX: ClassVar[str] = " $channel_name[[ repeat %repeat_count : {types}]] {body}{}"


@operation
class TileTaskOp(TaskOp):
    name = "aiex.dma_configure_task"
    tile = operand_def(INDEX)
    computed = var_operand_def()
    direction = required(dma.DIRECTION)
    channel = required(I32)
    packet = optional(dma.PACKET)
    repeat_count = number(I32, default=0)
    SYNTAX: ClassVar[str] = (
        "(%tile, $direction, $channel[[, $packet]])[[ repeat %repeat_count : {types}]] {body}{}"
    )


class _OnTask(AieOp):
    task = operand_def(INDEX)
    SYNTAX: ClassVar[str] = "(%task){}"


@operation
class StartOp(_OnTask):
    name = "aiex.dma_start_task"


@operation
class AwaitOp(_OnTask):
    name = "aiex.dma_await_task"


@operation
class FreeOp(_OnTask):
    name = "aiex.dma_free_task"


@operation
class CopyOp(AieOp):
    """Starts a transfer on one descriptor. It has four offsets, sizes and strides, outermost first."""

    name = "aiex.npu.dma_memcpy_nd"
    array = operand_def(MemRefType)
    computed = var_operand_def()
    segments = optional(I32_ARRAY, "operandSegmentSizes")
    static_offsets = required(I64_ARRAY)
    static_sizes = required(I64_ARRAY)
    static_strides = required(I64_ARRAY)
    channel_name = required(REFERENCE, "metadata")
    bd_id = defaulted(I64, -1, "id")
    issue_token = defaulted(BOOL, False)
    packet = optional(dma.PACKET)
    burst_length = defaulted(I64, 0)
    offset_parameter = optional(REFERENCE)
    d0_zero_before = defaulted(I64, 0)
    d1_zero_before = defaulted(I64, 0)
    d2_zero_before = defaulted(I64, 0)
    d0_zero_after = defaulted(I64, 0)
    d1_zero_after = defaulted(I64, 0)
    d2_zero_after = defaulted(I64, 0)

    def __init__(self, array: SSAValue, *lists: Sequence[Mixed], **properties: Any) -> None:
        groups = [dma.computed(numbers) for numbers in lists]
        offsets, sizes, strides = map(dma.written, lists)
        super().__init__(
            array,
            *(value for group in groups for value in group),
            segments=(1, *map(len, groups)),
            static_offsets=offsets,
            static_sizes=sizes,
            static_strides=strides,
            **properties,
        )

    @property
    def numbers(self) -> list[Mixed]:
        values, stored = iter(self.computed), self.static_offsets + self.static_sizes + self.static_strides
        return [next(values) if each == DYNAMIC_INDEX else each for each in stored]

    def verify_(self) -> None:
        super().verify_()
        lists = self.static_offsets, self.static_sizes, self.static_strides
        if any(len(numbers) != 4 for numbers in lists):
            raise VerifyException("dma_memcpy_nd takes four offsets, four sizes and four strides")
        if sum(numbers.count(DYNAMIC_INDEX) for numbers in lists) != len(self.computed):
            raise VerifyException("it needs an operand for each number that is not written")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        packet = None
        with parser.in_parens():
            while parser.parse_optional_integer() is not None:  # a column and a row, until 2025
                expect(parser, ",")
            array = syntax.parse_value(parser)
            lists = [syntax.parse_mixed_list(parser) for _ in range(3)]
            if parser.parse_optional_punctuation(","):
                expect(parser, "packet", "=")
                packet = syntax.PacketAttr.parse_parameter(parser)
        op = cls(array, *lists, packet=packet).parse_dictionary(parser)
        expect(parser, ":")
        parser.parse_type()
        return op

    def print(self, printer: Printer) -> None:
        numbers = self.numbers
        write(printer, "(", self.array, numbers[:4], numbers[4:8], numbers[8:])
        write(printer, f", packet = {syntax.PacketAttr.spell(self.packet)})" if self.packet else ")")
        self.print_dictionary(
            printer, "segments", "static_offsets", "static_sizes", "static_strides", "packet"
        )
        write(printer, " : ", self.array.type)


@operation
class WaitOp(AieOp):
    """Waits for one token from a channel."""

    name = "aiex.npu.dma_wait"
    channel_name = required(REFERENCE, "symbol")


@operation
class SyncOp(AieOp):
    """Waits for one token from a channel of each tile in a rectangle. Direction 1 is MM2S."""

    name = "aiex.npu.sync"
    computed = var_operand_def()
    column = number(I32)
    row = number(I32, default=0)
    direction = number(I32)
    channel = number(I32, default=0)
    column_num = number(I32, default=1)
    row_num = number(I32, default=1)
    SYNTAX: ClassVar[str] = "[[(%column, %row, %direction, %channel, %column_num, %row_num)]]{}[[ : {types}]]"


@operation
class ParameterOp(AieOp):
    """Writes a 32-bit word of a named buffer."""

    name = "aiex.npu.rtp_write"
    computed = var_operand_def()
    buffer = required(REFERENCE)
    index = number(U32)
    value = number(I32)
    SYNTAX: ClassVar[str] = "($buffer, $index, $value){}[[ : {types}]]"


@operation
class SetLockOp(AieOp):
    name = "aiex.set_lock"
    lock = operand_def(INDEX)
    computed = var_operand_def()
    value = number(I32)
    SYNTAX: ClassVar[str] = "(%lock, $value){}"


class RegisterOp(AieOp):
    """Its address is of the whole array, or of one tile, or counts words of a named buffer."""

    computed = var_operand_def()
    address = number(U32)
    buffer = optional(REFERENCE)
    column = optional(I32)
    row = optional(I32)


@operation
class WriteOp(RegisterOp):
    name = "aiex.npu.write32"
    value = number(U32)
    SYNTAX: ClassVar[str] = "[[(%address, %value)]]{}[[ : {types}]]"


@operation
class MaskWriteOp(RegisterOp):
    name = "aiex.npu.maskwrite32"
    value = number(U32)
    mask = number(U32)
    SYNTAX: ClassVar[str] = "[[(%address, %value, %mask)]]{}[[ : {types}]]"


@operation
class BlockWriteOp(RegisterOp):
    name = "aiex.npu.blockwrite"
    SYNTAX: ClassVar[str] = "(%words){} : {types}"

    @property
    def words(self) -> SSAValue:
        return self.operands[0]


@operation
class PatchOp(AieOp):
    """Has the firmware write an argument's address, plus some bytes, to a shim descriptor's register."""

    name = "aiex.npu.address_patch"
    computed = var_operand_def()
    address = required(U32, "addr")
    argument = required(I32, "arg_idx")
    offset = number(I32, "arg_plus")
    SYNTAX: ClassVar[str] = "[[(%offset : {types})]]{}"


@operation
class PushOp(AieOp):
    """Queues a task that begins at one of a tile's descriptors."""

    name = "aiex.npu.push_queue"
    computed = var_operand_def()
    column = required(I32)
    row = required(I32)
    direction = required(dma.DIRECTION)
    channel = required(I32)
    issue_token = required(BOOL)
    repeat_count = number(I32)
    bd_id = number(I32)
    SYNTAX: ClassVar[str] = (
        "($column, $row, $direction : $channel)[[ bd_id %bd_id repeat %repeat_count]]{}[[ : {types}]]"
    )


@operation
class ResetChannelOp(AieOp):
    """Drops a channel's tasks."""

    name = "aiex.dma_channel_reset"
    tile = operand_def(INDEX)
    direction = required(dma.DIRECTION)
    channel = required(I32)
    SYNTAX: ClassVar[str] = "(%tile, $direction, $channel){}"


@operation
class ScratchpadOp(AieOp):
    """Declares a number that the host sets before a launch. It stands beside the devices."""

    name = "aiex.scratchpad_parameter"
    sym_name = required(NAME)
    value_type = required(ANY, "type")
    SYNTAX: ClassVar[str] = " $sym_name : $value_type{}"


@operation
class ReadScratchpadOp(AieOp):
    name = "aiex.read_scratchpad_parameter"
    result = result_def()
    parameter = required(REFERENCE)
    SYNTAX: ClassVar[str] = " $parameter : {result}{}"


@operation
class SyncScratchpadOp(AieOp):
    """Copies the parameters to the cores that read them, and lets those start."""

    name = "aiex.sync_scratchpad_parameters_from_host"


@operation
class LoadOp(AieOp):
    """Loads a device's design onto the array."""

    name = "aiex.npu.load_pdi"
    device = required(REFERENCE, "device_ref")


@operation
class WriteDescriptorOp(AieOp):
    """Writes all the registers of a descriptor. The fields are as the chip holds them, and 0 if left out."""

    name = "aiex.npu.writebd"
    column = required(I32)
    row = required(I32)
    bd_id = required(I32)
    buffer_length = required(I32)
    buffer_offset = optional(I32)
    burst_length = optional(I32)
    enable_packet = optional(I32)
    out_of_order_id = optional(I32)
    packet_id = optional(I32)
    packet_type = optional(I32)
    d0_size = optional(I32)
    d0_stride = optional(I32)
    d0_zero_before = optional(I32)
    d0_zero_after = optional(I32)
    d1_size = optional(I32)
    d1_stride = optional(I32)
    d1_zero_before = optional(I32)
    d1_zero_after = optional(I32)
    d2_size = optional(I32)
    d2_stride = optional(I32)
    d2_zero_before = optional(I32)
    d2_zero_after = optional(I32)
    iteration_current = optional(I32)
    iteration_size = optional(I32)
    iteration_stride = optional(I32)
    next_bd = optional(I32)
    use_next_bd = optional(I32)
    valid_bd = optional(I32)
    lock_rel_val = optional(I32)
    lock_rel_id = optional(I32)
    lock_acq_enable = optional(I32)
    lock_acq_val = optional(I32)
    lock_acq_id = optional(I32)
