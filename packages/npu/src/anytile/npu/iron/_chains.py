"""Records flows and chains of descriptors operation by operation, under the names of `aie.dialects.aie`."""

import enum
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from xdsl.dialects import builtin
from xdsl.ir import Block, Region, SSAValue

from anytile import CompileError
from anytile.backend.support import user_line
from anytile.npu._mlir import aie, dma
from anytile.npu._mlir.syntax import Iteration
from anytile.npu.iron._arguments import whole_number
from anytile.npu.iron._layouts import pairs
from anytile.npu.iron._recording import Recording, active, current, emit, here
from anytile.npu.iron._transfers import mixed, packet_of
from anytile.npu.iron._values import Array, Handle, Scalar, operand
from anytile.npu.iron.buffer import Buffer
from anytile.npu.iron.device import Tile
from anytile.npu.iron.dtype import mlir_type
from anytile.npu.iron.scratchpad_parameter import offset_name

__all__ = [
    "DMAChannelDir",
    "EndOp",
    "LockAction",
    "WireBundle",
    "another_bd",
    "bds",
    "cascade_flow",
    "dma_bd",
    "dma_bd_packet",
    "dma_start",
    "flow",
    "get_stream",
    "mem",
    "memtile_dma",
    "next_bd",
    "packetflow",
    "put_stream",
    "shim_dma_allocation",
    "shim_mem",
    "use_lock",
]

LockAction = enum.IntEnum("LockAction", "Acquire Release AcquireGreaterEqual", start=0)
DMAChannelDir = enum.IntEnum("DMAChannelDir", "S2MM MM2S", start=0)
WireBundle = enum.IntEnum("WireBundle", " ".join(dma.BUNDLES), start=0)  # type: ignore[misc]

AnyTile: TypeAlias = Tile | aie.LogicalTileOp
"""A Tile, or its `op`."""
_Body: TypeAlias = Callable[..., object]


def in_device(what: str) -> Recording:
    if (recording := active()) is None:
        raise CompileError(f"{what} belongs inside a function decorated with @device{user_line()}")
    return recording


def tile_value(tile: AnyTile | None) -> SSAValue:
    if isinstance(tile, aie.LogicalTileOp):
        return in_device("a tile").declare(tile).result
    if not isinstance(tile, Tile):
        raise TypeError(f"expected what tile(col, row) gives, not {tile!r}{user_line()}")
    return in_device("a tile").tile(tile, here())


def channel_of(direction: int, number: int) -> dict[str, Any]:
    return {"direction": DMAChannelDir(direction).name, "channel": whole_number(number, "a channel", least=0)}


def _port(bundle: int | None, channel: int | None) -> tuple[str, int]:
    name = "DMA" if bundle is None else WireBundle(bundle).name
    return name, whole_number(channel or 0, "a channel", least=0)


def flow(
    source: AnyTile,
    source_bundle: int | None = None,
    source_channel: int | None = None,
    dest: AnyTile | None = None,
    dest_bundle: int | None = None,
    dest_channel: int | None = None,
) -> None:
    op = dma.FlowOp(tile_value(source), tile_value(dest))
    op.source_bundle, op.source_channel = _port(source_bundle, source_channel)
    op.dest_bundle, op.dest_channel = _port(dest_bundle, dest_channel)
    in_device("flow").declare(op)


def packetflow(
    pkt_id: int,
    source: AnyTile,
    source_port: int,
    source_channel: int,
    dests: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    keep_pkt_header: bool | None = None,
) -> None:
    """Each destination is `{"dest": tile, "port": bundle, "channel": number}`."""
    op = dma.PacketFlowOp(packet_id=packet_of((0, pkt_id)).pkt_id, keep_pkt_header=keep_pkt_header)
    ends: list[tuple[dma.PacketSourceOp | dma.PacketDestOp, int, int]] = [
        (dma.PacketSourceOp(tile_value(source)), source_port, source_channel)
    ]
    for each in [dests] if isinstance(dests, Mapping) else dests:
        ends.append((dma.PacketDestOp(tile_value(each["dest"])), each["port"], each["channel"]))
    for end, bundle, channel in ends:
        end.bundle, end.channel = _port(bundle, channel)
        op.body.block.add_op(end)
    op.body.block.add_op(aie.EndOp())
    in_device("packetflow").declare(op)


def cascade_flow(source_tile: AnyTile, dest_tile: AnyTile) -> None:
    in_device("cascade_flow").declare(dma.CascadeFlowOp(tile_value(source_tile), tile_value(dest_tile)))


def shim_dma_allocation(
    sym_name: str,
    tile: AnyTile | int,
    channel_dir: int,
    channel_index: int,
    *,
    packet: Sequence[int] | None = None,
) -> None:
    if isinstance(tile, int):  # until December 2025: a direction, a channel and a column
        shim_dma_allocation(sym_name, Tile(channel_index, 0), tile, channel_dir)
        return
    fields: dict[str, Any] = channel_of(channel_dir, channel_index) | {"packet": packet and packet_of(packet)}
    in_device("shim_dma_allocation").declare(dma.AllocationOp(tile_value(tile), sym_name=sym_name, **fields))


class _Label:
    """A block of a DMA program. Operations are recorded in it inside `with`."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def __enter__(self) -> None:
        current("a block of descriptors").open(self.block)

    def __exit__(self, failure: object, *details: object) -> None:
        if failure is None:
            current("a block of descriptors").close(self.block)


class Labels(dict[object, _Label]):
    """Block 0 is the region's first. Any other key adds one when it is first used."""

    def __init__(self, region: Region) -> None:
        super().__init__({0: _Label(region.blocks[0])})
        self._region = region

    def __missing__(self, key: object) -> _Label:
        self._region.add_block(block := Block())
        return self.setdefault(key, _Label(block))


@contextmanager
def bds(task: Handle) -> Iterator[Labels]:
    """The blocks of what `dma_configure_task` gave."""
    owner: Any = task.value.owner
    with (labels := Labels(owner.body))[0]:
        yield labels


def _program(kind: type[dma.ProgramOp]) -> Callable[[AnyTile], Callable[[_Body], None]]:
    def on(tile: AnyTile) -> Callable[[_Body], None]:
        def record(body: _Body) -> None:
            recording = in_device("a DMA program")
            op = recording.declare(kind(tile_value(tile)))
            with recording.inside(op.body.block, "dma", op.tile):
                body(*[Labels(op.body)] * bool(inspect.signature(body).parameters))

        return record

    return on


mem, memtile_dma, shim_mem = map(_program, (dma.CoreProgramOp, dma.MemoryProgramOp, dma.ShimProgramOp))


def dma_start(
    channel_dir: int,
    channel_index: int,
    *,
    dest: _Label,
    chain: _Label,
    repeat_count: int = 0,
    pad_value: int = 0,
) -> tuple[_Label, _Label]:
    fields: dict[str, Any] = channel_of(channel_dir, channel_index) | {
        "repeat_count": repeat_count,
        "pad_value": pad_value,
    }
    current("dma_start", "dma").emit(dma.StartChannelOp(successors=[dest.block, chain.block], **fields))
    return dest, chain


def looping_dma(
    channel_dir: int,
    channel_index: int,
    *,
    num_blocks: int = 1,
    loop: bool | None = None,
    repeat_count: int | None = None,
    sym_name: str | None = None,
    pad_value: int = 0,
) -> Callable[[_Body], dma.ChainOp]:
    """`dma`: the decorated function is the first descriptor, and `another_bd` adds the others."""
    fields: dict[str, Any] = channel_of(channel_dir, channel_index) | {
        "repeat_count": repeat_count,
        "pad_value": pad_value,
    }
    return another_bd(current("dma", "dma").emit(dma.ChainOp(loop=loop, sym_name=sym_name, **fields)))


def another_bd(chain: dma.ChainOp) -> Callable[[_Body], dma.ChainOp]:
    def record(body: _Body) -> dma.ChainOp:
        chain.add_region(Region(block := Block()))
        with _Label(block):
            body()
        return chain

    return record


def dma_bd(
    buffer: Buffer | Array,
    sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    offset: Any = None,
    transfer_len: Any = None,
    *,
    len: Any = None,
    dimensions: Any = None,
    pad_dimensions: Any = None,
    packet: Sequence[int] | None = None,
    iteration: Sequence[int] | None = None,
    bd_id: int | None = None,
    burst_length: int = 0,
    offset_parameter: object = None,
) -> None:
    """`len` and `dimensions` are the spellings until July 2026."""
    recording = current("dma_bd")
    if not isinstance(buffer, Buffer | Array):
        raise TypeError(f"dma_bd moves a buffer or an argument of the sequence, not {buffer!r}{user_line()}")
    if dimensions is not None:
        sizes, strides = ([dim[side] for dim in pairs(dimensions, "dimensions")] for side in (0, 1))
    length = len if transfer_len is None else transfer_len
    op = dma.DescriptorOp(
        buffer._declare(recording).result if isinstance(buffer, Buffer) else buffer.value,
        mixed(0 if offset is None else offset, builtin.i32, "a descriptor's offset"),
        -1 if length is None else mixed(length, builtin.i32, "a descriptor's length"),
        [mixed(size, builtin.i64, "a descriptor's size") for size in sizes or ()],
        [mixed(stride, builtin.i64, "a descriptor's stride") for stride in strides or ()],
        padding=tuple(pairs(pad_dimensions, "pad_dimensions")),
        packet=packet and packet_of(packet),
        iteration=iteration and Iteration(*(whole_number(n, "an iteration", least=0) for n in iteration)),
        bd_id=bd_id,
        burst_length=burst_length,
        offset_parameter=offset_name(offset_parameter),
    )
    recording.emit(op)


def dma_bd_packet(packet_type: int, packet_id: int) -> None:
    kind, number = packet_of((packet_type, packet_id))
    emit(dma.HeaderOp(packet_type=kind, packet_id=number))


def next_bd(dest: _Label) -> _Label:
    emit(dma.NextDescriptorOp(successors=[dest.block]))
    return dest


def EndOp() -> None:
    emit(aie.EndOp())


def use_lock(lock: Handle, action: int, value: Any = None, *, acq_en: bool | None = None) -> None:
    amount = operand(1 if value is None else value, builtin.i32, "use_lock: value")
    emit(aie.UseLockOp(lock.value, action=LockAction(action).name, value=amount, is_enabled=acq_en))


def put_stream(channel: Any, stream_value: Any) -> None:
    current("put_stream", "core").emit(dma.PutStreamOp(operand(channel), operand(stream_value)))


def get_stream(stream_value: Any, channel: Any) -> Scalar:
    """`stream_value` is the type of the word."""
    op = dma.GetStreamOp(operand(channel), results=[mlir_type(stream_value)])
    return Scalar(current("get_stream", "core").emit(op).result)
