"""Reads the flows and DMA programs that a design writes by hand, and finds the channel of a transfer."""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, SSAValue

from anytile.npu._design.errors import exceeds, refuse, refuse_attribute
from anytile.npu._design.netlist import Chain, Channel, Descriptor, Design, Flow, LockUse, Port, Tile
from anytile.npu._mlir import aie, aiex, dma
from anytile.npu._mlir.syntax import Mixed, Packet, site_of
from anytile.npu._target import LARGEST_LOCK_VALUE, AIETileType

_LARGEST_PACKET = Packet(pkt_type=7, pkt_id=31)
_PROGRAMS = {
    dma.CoreProgramOp: AIETileType.CoreTile,
    dma.MemoryProgramOp: AIETileType.MemTile,
    dma.ShimProgramOp: AIETileType.ShimNOCTile,
}


def constant(number: Mixed) -> int | None:
    if isinstance(number, int):
        return number
    owner = number.owner
    is_integer = isinstance(owner, arith.ConstantOp) and isinstance(owner.value, IntegerAttr)
    return owner.value.value.data if is_integer else None  # type: ignore[union-attr]


def tile_of(design: Design, value: SSAValue, op: Operation) -> Tile:
    if value not in design.tile_of:
        refuse(op, f"{op.name} needs a tile where it has another value")
    return design.tile_of[value]


def checked(packet: Packet | None, op: Operation) -> Packet | None:
    if packet and not all(0 <= each <= most for each, most in zip(packet, _LARGEST_PACKET, strict=True)):
        exceeds(op, f"a packet has a type of 0 to 7 and an id of 0 to 31, not {packet[0]} and {packet[1]}")
    return packet


def _port(design: Design, op: Operation, value: SSAValue, bundle: str, number: int, *, sends: bool) -> Port:
    tile = tile_of(design, value, op)
    if bundle not in ("DMA", "Core"):
        what = "control packets" if bundle == "TileControl" else f"flows that end at a {bundle} port"
        refuse(op, f"{what} are not supported; a flow joins the DMA or Core ports of tiles")
    count = design.target.limits(tile.kind).channels if bundle == "DMA" else tile.kind is AIETileType.CoreTile
    if not 0 <= number < count:
        exceeds(op, f"{tile} has {count:d} {bundle} ports each way, so there is no port {number}")
    return Port(tile, bundle == "Core", sends, number)


def read_flow(design: Design, op: dma.FlowOp) -> None:
    if op.source_bundle != "Trace":  # the simulator has no trace units, so these carry nothing
        source = _port(design, op, op.source, op.source_bundle, op.source_channel, sends=True)
        sink = _port(design, op, op.dest, op.dest_bundle, op.dest_channel, sends=False)
        design.flows.append(Flow(source, [sink], site_of(op)))


def read_packet_flow(design: Design, op: dma.PacketFlowOp) -> None:
    checked(Packet(0, op.packet_id), op)
    sources = [each for each in op.body.ops if isinstance(each, dma.PacketSourceOp)]
    dests = [each for each in op.body.ops if isinstance(each, dma.PacketDestOp)]
    if not sources or not dests:
        refuse(op, f"packet flow {op.packet_id} needs an aie.packet_source and an aie.packet_dest")
    # A tile's control port sends only the tokens of finished tasks, which need no route here.
    for each in (each for each in sources if each.bundle not in ("Trace", "TileControl")):
        source = _port(design, each, each.tile, each.bundle, each.channel, sends=True)
        sinks = [_port(design, to, to.tile, to.bundle, to.channel, sends=False) for to in dests]
        design.flows.append(Flow(source, sinks, site_of(op), op.packet_id, op.keep_pkt_header))


def read_allocation(design: Design, op: dma.AllocationOp) -> None:
    port = _port(design, op, op.tile, "DMA", op.channel, sends=op.direction == "MM2S")
    if not port.tile.kind.is_shim:
        refuse(op, f"{op.sym_name} names a channel of {port.tile}, which is not a shim")
    if op.plio:
        refuse(op, f"{op.sym_name}: plio is not supported")
    if op.sym_name in design.allocations or op.sym_name in design.fifos:
        refuse(op, f"two channels or FIFOs are named {op.sym_name!r}")
    design.allocations[op.sym_name] = Channel(
        op.sym_name, port.tile, port.sends, port, checked(op.packet, op)
    )


def channel_of(design: Design, op: aiex.TaskOp | aiex.CopyOp | aiex.WaitOp) -> Channel:
    if isinstance(op, aiex.TileTaskOp):
        port = _port(design, op, op.tile, "DMA", op.channel, sends=op.direction == "MM2S")
        name = f"{op.direction} {op.channel}"
        return Channel(name, port.tile, port.sends, port, checked(op.packet, op))
    assert not isinstance(op, aiex.TaskOp) or isinstance(op, aiex.NamedTaskOp)
    if (name := op.channel_name) in design.allocations:
        return design.allocations[name]
    if (fifo := design.fifos.get(name) or design.fifos.get(name.removesuffix("_shim_alloc"))) is None:
        known = ", ".join([*design.fifos, *design.allocations]) or "none"
        refuse(op, f"{op.name} names the FIFO {name!r}, but the FIFOs are {known}")
    if (end := next((end for end in fifo.ends if end.tile.kind.is_shim), None)) is None:
        refuse(op, f"the host cannot reach FIFO {fifo.name}, as neither end is on a shim")
    return Channel(fifo.name, end.tile, end.produces, end)


def read_program(design: Design, op: dma.ProgramOp) -> None:
    tile = tile_of(design, op.tile, op)
    if tile.kind is not _PROGRAMS[type(op)]:
        refuse(op, f"{op.name} programs a {_PROGRAMS[type(op)].noun}, and {tile} is not one")
    for start in (each for each in op.walk() if isinstance(each, dma.ChannelOp)):
        port = _port(design, start, op.tile, "DMA", start.channel, sends=start.direction == "MM2S")
        refuse_attribute(start, "out_of_order")
        if isinstance(start, dma.StartChannelOp):
            links, loops_to = follow(design, start.first, start)
        else:
            assert isinstance(start, dma.ChainOp)
            links = [link for region in start.links for link in _read_block(design, region.block)]
            loops_to = 0 if start.loop else None
        if not links:
            refuse(start, f"{port} needs an aie.dma_bd")
        descriptors = [_loaded(design, bd, descriptor) for bd, descriptor in links]
        runs = start.repeat_count + 1
        design.chains.append(Chain(port, descriptors, loops_to, runs, start.pad_value, site_of(start)))


Link = tuple[dma.DescriptorOp, Descriptor]


def follow(design: Design, first: Block, start: Operation) -> tuple[list[Link], int | None]:
    """The descriptors from a block on, without their patterns, and the one that the last leads back to."""
    links: list[Link] = []
    positions: dict[Block, int] = {}
    block: Block | None = first
    while block is not None and block not in positions:
        positions[block] = len(links)
        links += _read_block(design, block)
        block = last.following if isinstance(last := block.last_op, dma.NextDescriptorOp) else None
    if block is not None and positions[block] == len(links):
        refuse(start, "a chain loops without a descriptor")
    return links, None if block is None else positions[block]


def _read_block(design: Design, block: Block) -> list[Link]:
    allowed = dma.DescriptorOp | dma.HeaderOp | dma.NextDescriptorOp | aie.UseLockOp | aie.EndOp
    for op in block.ops:
        if not isinstance(op, allowed | arith.ConstantOp):
            refuse(op, f"the operation {op.name} is not supported in a chain of descriptors")
    moves = [op for op in block.ops if isinstance(op, dma.DescriptorOp)]
    uses = [op for op in block.ops if isinstance(op, aie.UseLockOp)]
    if len(moves) != 1:
        if moves or uses:
            refuse([*moves, *uses][0], f"a block of a chain has one aie.dma_bd, not {len(moves)}")
        return []
    (move,), headers = moves, [op for op in block.ops if isinstance(op, dma.HeaderOp)]
    refuse_attribute(move, "out_of_order_id")
    if move.pad_value:
        refuse(move, "aiecc would ignore a descriptor's pad_value; give it to aie.dma_start or aie.dma")
    if move.offset_parameter:
        refuse(
            move, f"{move.offset_parameter} must be a scratchpad parameter, and its descriptor a sequence's"
        )
    descriptor = Descriptor(
        site_of(move),
        acquire=_lock_use(design, [op for op in uses if op.action != "Release" and op.is_enabled]),
        release=_lock_use(design, [op for op in uses if op.action == "Release"]),
        packet=checked(
            Packet(headers[0].packet_type, headers[0].packet_id) if headers else move.packet, move
        ),
        padding=move.padding,
        iteration=move.iteration,
        number=move.bd_id,
    )
    return [(move, descriptor)]


def _lock_use(design: Design, ops: Sequence[aie.UseLockOp]) -> LockUse | None:
    if not ops:
        return None
    op, *others = ops
    if others:
        refuse(others[0], "a descriptor acquires one lock and releases one")
    if op.lock not in design.locks or (value := constant(op.value)) is None:
        refuse(op, "a descriptor needs an aie.lock, and a constant value for it")
    if not (-LARGEST_LOCK_VALUE if op.action == "Release" else 0) <= value <= LARGEST_LOCK_VALUE:
        exceeds(op, f"a descriptor uses a lock with {value}, and it holds 0 to {LARGEST_LOCK_VALUE}")
    return LockUse(design.locks[op.lock], value, exact=op.action == "Acquire")


def _loaded(design: Design, op: dma.DescriptorOp, descriptor: Descriptor) -> Descriptor:
    """With the buffer and pattern that it has when the design is loaded."""
    if (buffer := design.buffers.get(op.array)) is None:
        refuse(op, "a descriptor that is loaded with the design needs an aie.buffer")
    offset, length, sizes, strides = op.pattern
    numbers = [constant(each) for each in (offset, length, *sizes, *strides)]
    if None in numbers:
        refuse(op, "a descriptor that is loaded with the design needs constant numbers")
    start, count, *rest = (each or 0 for each in numbers)
    descriptor.buffer, descriptor.offset = buffer, start
    descriptor.itemsize = buffer.type.dtype.itemsize
    descriptor.length = buffer.type.size - start if count == -1 else count
    descriptor.dims = tuple(zip(rest[: len(sizes)], rest[len(sizes) :], strict=True))
    return descriptor
