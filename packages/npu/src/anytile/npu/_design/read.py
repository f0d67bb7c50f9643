"""Reads the netlist out of an MLIR module, refusing what makes no sense on any chip."""

import functools
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, ModuleOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from anytile.npu._design import channels
from anytile.npu._design.errors import exceeds, refuse, refuse_attribute
from anytile.npu._design.netlist import (
    Argument,
    ArrayType,
    Buffer,
    Cascade,
    Core,
    Design,
    End,
    Fifo,
    Link,
    Lock,
    Tile,
)
from anytile.npu._mlir import aie, aiex, dma, objectfifo, standard
from anytile.npu._mlir.operation import AieOp
from anytile.npu._mlir.syntax import Packet, SubviewType, numpy_type, site_of
from anytile.npu._target import DEFAULT_STACK_BYTES, TARGETS, AIETileType

DEEPEST_CALLS = 16


def array_type(memref: Attribute, op: Operation) -> ArrayType:
    if not isinstance(memref, MemRefType) or (dtype := numpy_type(memref.element_type)) is None:
        refuse(op, f"{op.name} needs a memref of 8- to 64-bit integers or of floats, not {memref}")
    if not memref.has_static_shape():
        refuse(op, f"{op.name} needs a memref of a fixed shape, not {memref}")
    return ArrayType(tuple(memref.get_shape()), dtype)


def initial_bytes(value: Any, holder: ArrayType, op: Operation) -> bytes:
    if not isinstance(value, DenseIntOrFPElementsAttr):
        refuse(op, "an initial value must be written as dense<...>")
    data = value.data.data
    if len(data) == holder.dtype.itemsize:
        return data * holder.size
    if len(data) != holder.nbytes:
        refuse(op, f"an initial value has {len(data):,} bytes, but its object has {holder.nbytes:,}")
    return data


def find_fifo(design: Design, name: str, op: Operation) -> Fifo:
    if name not in design.fifos:
        refuse(
            op, f"{op.name} names the FIFO {name!r}, but the FIFOs are {', '.join(design.fifos) or 'none'}"
        )
    return design.fifos[name]


def core_end(design: Design, tile: Tile, op: objectfifo.UseOp) -> End:
    """The end that an acquire or a release on this core means."""
    fifo = find_fifo(design, op.fifo, op)
    produces = op.port == "Produce"
    role = "producer" if produces else "consumer"
    end = next((end for end in fifo.ends if end.tile is tile and end.produces == produces), None)
    if end is None:
        refuse(op, f"{tile} uses FIFO {fifo.name} as a {role}, but it is not one")
    if end.link is not None:
        refuse(op, f"FIFO {fifo.name} is linked on {tile}, so the core cannot also be its {role}")
    if end.is_stream:
        refuse(op, f"FIFO {fifo.name} is a stream on {tile}, so it has no objects to acquire or release")
    return end


def argument_behind(value: SSAValue, user: Operation) -> BlockArgument:
    """The argument of the sequence that a transfer's array is, or is a view of."""
    while isinstance(view := value.owner, Operation) and view.name.startswith("memref.") and view.operands:
        value = view.operands[0]
    if not isinstance(value, BlockArgument) or not isinstance(value.block.parent_op(), aie.SequenceOp):
        refuse(user, "a shim transfers only the sequence's own arguments")
    return value


def main_device(module: ModuleOp) -> aie.DeviceOp:
    devices = [op for op in module.walk() if isinstance(op, aie.DeviceOp)]
    devices = [device for device in devices if not _is_empty(device)] or devices
    main = [device for device in devices if len(devices) == 1 or device.sym_name == "main"]
    if len(main) != 1:
        refuse(module, f"a design has one aie.device, or one named main, but this has {len(devices)}")
    return main[0]


def _is_empty(device: aie.DeviceOp) -> bool:
    return all(isinstance(op, aie.EndOp) for block in device.body.blocks for op in block.ops)


def read(module: ModuleOp) -> Design:
    return _Reader(main_device(module)).design


class _Reader:
    def __init__(self, device: aie.DeviceOp) -> None:
        self.design = Design(TARGETS[device.model])
        self._pinned: dict[tuple[int, int], Tile] = {}

        # An operation may name one that comes later, so each kind is read in turn.
        readers: dict[type[Operation], Any] = {
            aie.TileOp: self._tile,
            aie.LogicalTileOp: self._tile,
            func.FuncOp: self._function,
            standard.GlobalOp: self._global,
            aie.BufferOp: self._buffer,
            aie.LockOp: self._lock,
            objectfifo.FifoOp: self._fifo,
            objectfifo.LinkOp: self._link,
            objectfifo.AllocateOp: self._allocate,
            dma.FlowOp: functools.partial(channels.read_flow, self.design),
            dma.PacketFlowOp: functools.partial(channels.read_packet_flow, self.design),
            dma.AllocationOp: functools.partial(channels.read_allocation, self.design),
            **dict.fromkeys(
                (dma.CoreProgramOp, dma.MemoryProgramOp, dma.ShimProgramOp),
                functools.partial(channels.read_program, self.design),
            ),
            dma.CascadeFlowOp: self._cascade,
            aie.CoreOp: self._core,
            aie.SequenceOp: self._sequence,
        }
        ops = [op for op in device.body.ops if not isinstance(op, aie.EndOp | arith.ConstantOp)]
        for op in ops:
            if type(op) not in readers:
                refuse(op, f"the operation {op.name} is not supported directly inside aie.device")
        programs = [op for op in ops if isinstance(op, dma.ProgramOp)]
        ops += [op for each in programs for op in each.walk() if isinstance(op, aie.BufferOp | aie.LockOp)]
        turn = {kind: position for position, kind in enumerate(readers)}
        for op in sorted(ops, key=lambda op: turn[type(op)]):
            readers[type(op)](op)
        named: dict[Attribute, Operation] = {}
        for op in ops:
            if (name := op.get_attr_or_prop("sym_name")) is not None and named.setdefault(name, op) is not op:
                refuse(op, f"this {op.name} is named {name}, and so is an {named[name].name}; rename one")

    def _tile(self, op: aie.TileOp | aie.LogicalTileOp) -> None:
        target = self.design.target
        col, row = op.col, op.row
        if not target.contains(col or 0, row or 0):
            place = ", ".join("?" if each is None else str(each) for each in (col, row))
            exceeds(
                op,
                f"tile ({place}) is outside {target.name}, "
                f"which has {target.columns} columns and {target.rows} rows",
            )
        declared = AIETileType[op.tile_type] if isinstance(op, aie.LogicalTileOp) else None
        if col is None or row is None:
            assert declared is not None
            tile = Tile(declared, col, row, site_of(op))
        else:
            kind = target.tile_type(col, row)
            if declared is not None and declared is not kind:
                refuse(op, f"tile ({col}, {row}) of {target.name} is a {kind.name}, not a {declared.name}")
            tile = self._pinned.setdefault((col, row), Tile(kind, col, row, site_of(op)))
        tile.allocation = op.allocation_scheme or tile.allocation
        if tile.allocation is not None and tile.kind.is_shim:
            refuse(op, f"{tile} has no memory, so it takes no allocation_scheme")
        if tile not in self.design.tiles:
            self.design.tiles.append(tile)
        self.design.tile_of[op.result] = tile

    def _tile_of(self, value: SSAValue, op: Operation) -> Tile:
        return channels.tile_of(self.design, value, op)

    def _cascade(self, op: dma.CascadeFlowOp) -> None:
        source, sink = (self._tile_of(value, op) for value in op.operands)
        self.design.cascades.append(Cascade(source, sink, site_of(op)))

    def _function(self, op: func.FuncOp) -> None:
        self.design.functions[op.sym_name.data] = op

    def _global(self, op: standard.GlobalOp) -> None:
        self.design.globals[op.sym_name] = op

    def _buffer(self, op: aie.BufferOp) -> None:
        name, tile = op.sym_name or f"buffer{len(self.design.buffers)}", self._tile_of(op.tile, op)
        if tile.kind.is_shim:
            exceeds(op, f"{name} is on {tile}, which has no memory")
        holder = array_type(op.result.type, op)
        initial = None if op.initial_value is None else initial_bytes(op.initial_value, holder, op)
        self.design.buffers[op.result] = Buffer(
            name, tile, holder, initial, site_of(op), op.address, op.aligned, op.mem_bank
        )

    def _lock(self, op: aie.LockOp) -> None:
        name, tile = op.sym_name or f"lock{len(self.design.locks)}", self._tile_of(op.tile, op)
        self.design.locks[op.result] = Lock(
            name, tile, op.init or 0, site_of(op), op.lock_id, bool(op.sym_name)
        )

    def _fifo(self, op: objectfifo.FifoOp) -> None:
        name, depth = op.sym_name, op.depth
        if name in self.design.fifos:
            refuse(op, f"two FIFOs are named {name!r}")
        parts: list[Buffer | Lock] = [*self.design.buffers.values(), *self.design.locks.values()]
        if name in self.design.functions or any(part.name == name for part in parts):
            refuse(op, f"FIFO {name} has the name of a function, buffer or lock; rename one of them")
        if op.repeat_count is not None and op.repeat_count < 1:
            refuse(op, f"FIFO {name} needs a repeat_count of at least 1, not {op.repeat_count}")
        if "pad_value" in op.attributes:
            refuse(op, f"FIFO {name}: aiecc would ignore pad_value; write padValue, which is a 32-bit word")
        for feature in ["plio"] if op.plio else op.attributes.keys() & {"iterate_bds"}:
            refuse(op, f"FIFO {name}: {feature} is not supported")
        if op.packet_id is not None:
            if not op.in_packets:
                refuse(op, f"FIFO {name} has a packet_id, so it needs the attribute packet too")
            channels.checked(Packet(0, op.packet_id), op)
        if (op.stream_ends, op.stream_port) not in [(None, None), (0, 0), (1, 0), (2, 0)]:
            refuse(op, f"FIFO {name}: aie_stream is 0, 1 or 2, and goes with aie_stream_port = 0")
        if not op.consumers or len(op.from_stream) != len(op.consumers):
            refuse(op, f"FIFO {name} has no consumer, or not one layout for each")
        depths = depth if isinstance(depth, tuple) else (depth,) * len(op.operands)
        if len(depths) != len(op.operands) or not all(isinstance(each, int) and each >= 0 for each in depths):
            refuse(
                op,
                f"FIFO {name} needs one depth, or one for each of its {len(op.operands)} ends, not {depth}",
            )
        fifo = self.design.fifos[name] = Fifo(
            name,
            depth,
            site_of(op),
            repeats=op.repeat_count or 1,
            iterations=op.iter_count,
            padding=op.padding,
            pad_word=op.pad_word,
            via_dma=op.via_dma or op.repeat_count is not None or op.consumer_type is not None,
            in_packets=op.in_packets,
            packet_id=op.packet_id,
            synchronized=not op.disable_synchronization,
        )
        pins = {n: pin for n, pin in enumerate(op.consumer_channels, 1) if pin >= 0} | {
            0: op.producer_channel
        }
        for index, dims in enumerate((op.to_stream, *op.from_stream)):
            memref = op.consumer_type if index and op.consumer_type else op.object_type
            tile, is_stream = self._tile_of(op.operands[index], op), op.stream_ends in (min(index, 1), 2)
            end = End(fifo, index, tile, array_type(memref, op), memref, dims, pins.get(index), is_stream)
            if not tile.kind.is_shim and 0 in (end.declared_depth, end.type.size):
                refuse(op, f"FIFO {name} needs a depth and a size of at least 1 on {tile}")
            fifo.ends.append(end)
        fifo.initial = tuple(initial_bytes(value, fifo.producer.type, op) for value in op.initial)
        if fifo.initial and fifo.producer.tile.kind.is_shim:
            refuse(op, f"FIFO {name} starts on a shim, which cannot hold initial objects")
        if len(fifo.initial) not in (0, depths[0]):
            refuse(
                op, f"FIFO {name} has {len(fifo.initial)} initial objects, and needs {depths[0]}, its depth"
            )

    def _link(self, op: objectfifo.LinkOp) -> None:
        inputs, outputs = (
            [find_fifo(self.design, name, op) for name in side] for side in (op.inputs, op.outputs)
        )
        names = f"the link from {', '.join(op.inputs)} to {', '.join(op.outputs)}"
        if min(len(inputs), len(outputs)) != 1:
            refuse(op, f"{names} must have exactly one FIFO on one side: a link splits or joins, not both")
        tile = outputs[0].producer.tile
        arriving = [end for fifo in inputs for end in fifo.consumers if end.tile is tile]
        leaving = [fifo.producer for fifo in outputs if fifo.producer.tile is tile]
        if len(arriving) != len(inputs) or len(leaving) != len(outputs) or tile.kind.is_shim:
            refuse(
                op, f"{names} needs a memory tile or a core where all its inputs end and its outputs start"
            )
        parts = max(len(inputs), len(outputs))
        offsets = (0,) if parts == 1 else op.join_offsets if len(inputs) > 1 else op.split_offsets
        link = Link(arriving, leaving, offsets, site_of(op))
        size = link.owner.type.size
        if len(offsets) != parts or offsets[0] < 0 or any(a >= b for a, b in pairwise((*offsets, size))):
            refuse(op, f"{names} needs {parts} rising offsets within {size:,} elements, not {list(offsets)}")
        for end in (*arriving, *leaving):
            if any(other.link is not None for other in end.fifo.ends):
                refuse(
                    op, f"FIFO {end.fifo.name} is in two links, and aiecc takes one; put a core between them"
                )
            end.link = link
        self.design.links.append(link)

    def _allocate(self, op: objectfifo.AllocateOp) -> None:
        fifo = find_fifo(self.design, op.fifo, op)
        if fifo.delegate is not None:
            refuse(op, f"FIFO {fifo.name} is allocated twice")
        fifo.delegate = self._tile_of(op.tile, op)

    def _reachable(self, root: Operation, callers: tuple[str, ...], seen: set[str]) -> list[Operation]:
        ops = list(root.walk())
        for call in [op for op in ops if isinstance(op, func.CallOp)]:
            name = call.callee.root_reference.data
            if name not in self.design.functions:
                refuse(call, f"{name} is called, but not declared inside aie.device")
            if name in callers or len(callers) == DEEPEST_CALLS:
                refuse(call, f"{name} calls itself, or calls nest more than {DEEPEST_CALLS} deep")
            if name not in seen:
                seen.add(name)
                ops += self._reachable(self.design.functions[name], (*callers, name), seen)
        return ops

    def _core(self, op: aie.CoreOp) -> None:
        tile = self._tile_of(op.tile, op)
        if tile.kind is not AIETileType.CoreTile:
            refuse(op, f"only a core runs code, and {tile} is not one")
        if any(core.tile is tile for core in self.design.cores):
            exceeds(op, f"{tile} has two programs, and a core runs one")
        refuse_attribute(op, "elf_file")
        core = Core(tile, op, op.stack_size or DEFAULT_STACK_BYTES, self._reachable(op, (), set()))
        self.design.cores.append(core)
        for inner in core.ops:
            if isinstance(inner, objectfifo.AcquireOp):
                end = core_end(self.design, tile, inner)
                end.largest_acquire = max(end.largest_acquire, inner.count)
                if inner.result_types not in (
                    (SubviewType(end.memref),),
                    (end.memref,) * inner.count,
                ):
                    refuse(inner, f"FIFO {end.fifo.name} holds {end.memref}, but is acquired as another type")

    def _sequence(self, op: aie.SequenceOp) -> None:
        if self.design.sequence is not None:
            refuse(op, "a design with more than one runtime sequence is not supported")
        read_sequence(self.design, op)


def _check_load(load: aiex.LoadOp, sequence: aie.SequenceOp) -> None:
    """The firmware skips a load of the design that it has, so scripts load an empty one before their own."""
    steps = (op for op in sequence.body.ops if isinstance(op, AieOp))
    loads = [
        op for op in takewhile(lambda op: isinstance(op, aiex.LoadOp), steps) if isinstance(op, aiex.LoadOp)
    ]
    devices = [op for op in sequence.get_toplevel_object().walk() if isinstance(op, aie.DeviceOp)]
    own = getattr(sequence.parent_op(), "sym_name", "")
    known = {own, *(device.sym_name for device in devices if _is_empty(device))}
    if load not in loads or load.device not in known or loads[-1].device != own:
        refuse(load, "a sequence may begin by loading its own design; other loads are not supported")


def read_sequence(design: Design, op: aie.SequenceOp) -> None:
    design.sequence = op
    used: set[tuple[SSAValue, bool]] = set()
    patched: set[SSAValue] = set()
    for inner in op.walk():
        if isinstance(inner, aiex.LoadOp):
            _check_load(inner, op)
            design.keeps_state = False
        elif isinstance(inner, aiex.PatchOp):
            arguments = op.body.block.args[max(inner.argument, 0) :][:1]
            if inner.argument < 0 or not any(isinstance(each.type, MemRefType) for each in arguments):
                refuse(inner, f"argument {inner.argument} of the sequence is patched in, and is no array")
            patched.update(arguments)
        elif isinstance(inner, aiex.CopyOp | dma.DescriptorOp):
            task = inner if isinstance(inner, aiex.CopyOp) else inner.parent_op()
            if isinstance(task, aiex.TaskOp | aiex.CopyOp):
                channel = channels.channel_of(design, task)
                if channel.tile.kind.is_shim:
                    used.add((argument_behind(inner.array, inner), channel.sends))
    for value in op.body.block.args:
        if isinstance(value.type, MemRefType):
            array = array_type(value.type, op)
            if array.dtype.type is np.void:  # the host has blocks of floats as bytes
                array = ArrayType((array.nbytes,), np.dtype(np.uint8))
            argument = Argument(array.dtype, array.shape, (value, True) in used, (value, False) in used)
            if value in patched:  # only a run can tell which way its descriptor goes, and how far
                argument = Argument(array.dtype, array.shape, True, True, may_be_longer=True)
        elif (dtype := numpy_type(value.type)) is not None and dtype.kind in "iub":
            argument = Argument(dtype, None, filled=True, drained=False)
        else:
            refuse(op, f"a sequence takes arrays and integers, not {value.type}")
        design.arguments.append(argument)
