"""`aie.dialects.aie`: designs that name every tile and are written operation by operation."""

import enum
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anytile.backend.support import user_line
from anytile.npu._mlir import aie, aiex, objectfifo
from anytile.npu._target import AIEArch, AIETileType
from anytile.npu.iron import dataflow
from anytile.npu.iron._arguments import leaves, whole_number
from anytile.npu.iron._chains import AnyTile, in_device, looping_dma, tile_value
from anytile.npu.iron._dialects import arith, memref
from anytile.npu.iron._dialects import types as T
from anytile.npu.iron._dialects.context import open_context
from anytile.npu.iron._dialects.func import call
from anytile.npu.iron._layouts import padding_of, pairs
from anytile.npu.iron._recording import Recording, current, here
from anytile.npu.iron._values import Handle, operand
from anytile.npu.iron.buffer import Buffer
from anytile.npu.iron.device import AIEDevice, Device, Tile
from anytile.npu.iron.dtype import memref_of, mlir_type
from anytile.npu.iron.kernel import Kernel, Linkage
from anytile.npu.iron.program import Module

__all__ = [
    "AIEArch",
    "AIEDevice",
    "AIETileType",
    "ObjectFifoPort",
    "T",
    "arith",
    "buffer",
    "call",
    "core",
    "device",
    "dma",
    "external_func",
    "lock",
    "logical_tile",
    "memref",
    "np",
    "npu_write_rtp",
    "object_fifo",
    "object_fifo_link",
    "tile",
]

ObjectFifoPort = enum.IntEnum("ObjectFifoPort", "Produce Consume", start=0)
dma = looping_dma

_Body = Callable[[], object]


def device(model: AIEDevice | Device, sym_name: str = "main") -> Callable[[_Body], None]:
    def record(body: _Body) -> None:
        context, recording = (
            open_context(),
            Recording(model if isinstance(model, Device) else Device(model), sym_name),
        )
        with recording.active():
            body()
        context.built = Module(recording.finish(), Linkage.of(recording).sources(), Path(here().file).stem)

    return record


def tile(col: int, row: int, *, allocation_scheme: str | None = None) -> Tile:
    tile_value(placed := Tile(col, row, allocation_scheme=allocation_scheme))
    return placed


def logical_tile(
    tile_type: AIETileType,
    *,
    col: int | None = None,
    row: int | None = None,
    allocation_scheme: str | None = None,
) -> Tile:
    tile_value(made := Tile(col, row, tile_type=tile_type, allocation_scheme=allocation_scheme))
    return made


def external_func(
    name: str,
    inputs: Sequence[Any],
    outputs: Sequence[Any] | None = None,
    visibility: str = "private",
    link_with: str | None = None,
) -> Kernel:
    kernel = Kernel(name, link_with, inputs)
    kernel._outputs = tuple(map(mlir_type, outputs or ()))
    return kernel


def buffer(
    tile: AnyTile,
    datatype: Any,
    name: str | None = None,
    address: int | None = None,
    initial_value: NDArray[Any] | None = None,
    use_write_rtp: bool = False,
) -> Buffer:
    made = Buffer(datatype, initial_value, name, None, use_write_rtp, address)
    made._declare(in_device("buffer"), tile_value(tile))
    return made


def lock(
    tile: AnyTile, lock_id: int | None = None, init: int | None = None, sym_name: str | None = None
) -> Handle:
    return Handle(
        in_device("lock")
        .declare(aie.LockOp(tile_value(tile), lock_id=lock_id, init=init, sym_name=sym_name or None))
        .result
    )


class object_fifo:
    def __init__(
        self,
        name: str,
        producerTile: Tile,
        consumerTiles: Tile | Sequence[Tile],
        depth: int | Sequence[int],
        datatype: Any,
        dimensionsToStream: Any = None,
        dimensionsFromStreamPerConsumer: Sequence[Any] | None = None,
        initValues: Sequence[NDArray[Any]] | None = None,
        via_DMA: bool = False,
        plio: bool = False,
        padDimensions: Any = None,
        disable_synchronization: bool = False,
        iter_count: int | None = None,
        *,
        padValue: int | None = None,
    ) -> None:
        self.name, self._type = name, memref_of(datatype)
        consumers = [tile_value(each) for each in leaves([consumerTiles])]
        layouts = [pairs(dims, "a consumer's layout") for dims in dimensionsFromStreamPerConsumer or ()]
        if len(layouts) not in (0, len(consumers)):
            raise ValueError(
                f"FIFO {name} has {len(consumers)} consumers, but {len(layouts)} layouts{user_line()}"
            )
        op = objectfifo.FifoOp(
            name,
            tile_value(producerTile),
            consumers,
            depth,
            self._type,
            dims_to_stream=pairs(dimensionsToStream, "dimensionsToStream", may_pad=True),
            dims_from_stream=layouts,
            init_values=initValues,
            padding=padding_of(dimensionsToStream, padDimensions),
            pad_word=padValue,
            iter_count=iter_count,
            via_dma=via_DMA,
            plio=plio,
            disable_synchronization=disable_synchronization,
        )
        self._op = in_device("object_fifo").declare(op)

    def acquire(self, port: ObjectFifoPort, num_elem: int) -> Any:
        name: Any = ObjectFifoPort(port).name
        return dataflow.acquire(
            self.name, name, whole_number(num_elem, "acquire: the number of objects"), self._type
        )

    def release(self, port: ObjectFifoPort, num_elem: int) -> None:
        name: Any = ObjectFifoPort(port).name
        count = whole_number(num_elem, "release: the number of objects")
        current("release", "core").emit(objectfifo.ReleaseOp(fifo=self.name, port=name, count=count))

    def allocate(self, tile: Tile) -> None:
        in_device("allocate").declare(objectfifo.AllocateOp(tile_value(tile), fifo=self.name))

    def set_repeat_count(self, count: int) -> None:
        self._op.repeat_count = whole_number(count, "repeat_count")

    def set_iter_count(self, count: int) -> None:
        self._op.iter_count = whole_number(count, "iter_count")

    def set_aie_stream(self, stream_end: int, stream_port: int) -> None:
        self._op.stream_ends, self._op.stream_port = stream_end, stream_port


def name_of(fifo: Any) -> str:
    name = fifo if isinstance(fifo, str) else getattr(fifo, "name", None)
    if not isinstance(name, str):
        raise TypeError(f"expected an object FIFO or its name, not {fifo!r}{user_line()}")
    return name


def object_fifo_link(
    fifoIns: Any, fifoOuts: Any, srcOffsets: Sequence[int] = (), dstOffsets: Sequence[int] = ()
) -> None:
    inputs, outputs = ([name_of(fifo) for fifo in leaves([side])] for side in (fifoIns, fifoOuts))
    op = objectfifo.LinkOp(inputs=inputs, outputs=outputs, join_offsets=srcOffsets, split_offsets=dstOffsets)
    in_device("object_fifo_link").declare(op)


def npu_write_rtp(buffer: Any, index: int, value: Any) -> None:
    word, position = operand(value, T.i32(), "a run-time parameter"), whole_number(index, "an index", least=0)
    op = aiex.ParameterOp(buffer=name_of(buffer), index=position, value=word)
    current(op.name, "sequence").emit(op)


def core(
    tile: Tile,
    link_with: str | None = None,
    stack_size: int | None = None,
    dynamic_objfifo_lowering: bool | None = None,
) -> Callable[[_Body], None]:
    def record(body: _Body) -> None:
        recording = in_device("@core")
        op = aie.CoreOp(
            tile_value(tile),
            link_with=link_with,
            stack_size=stack_size,
            dynamic_objfifo_lowering=dynamic_objfifo_lowering,
        )
        with recording.inside(recording.declare(op).body.block, "core", op.tile):
            body()
            recording.emit(aie.EndOp())

    return record
