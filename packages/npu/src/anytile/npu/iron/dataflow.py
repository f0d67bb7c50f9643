"""Object FIFOs, their ends, and the links that split, join and forward them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray
from xdsl.dialects.builtin import MemRefType

from anytile.backend.support import user_line
from anytile.npu._mlir import objectfifo
from anytile.npu._mlir.syntax import SubviewType
from anytile.npu._target import AIETileType
from anytile.npu.iron._arguments import formerly, whole_number
from anytile.npu.iron._layouts import PadDims, StreamDims, pad_word, padding_of, pairs
from anytile.npu.iron._recording import Recording, current, emit, here
from anytile.npu.iron._transfers import Ledger, Task, TaskGroup, configure
from anytile.npu.iron._values import Array
from anytile.npu.iron.device import AnyMemTile, AnyShimTile, Tile
from anytile.npu.iron.dtype import dtype_of, memref_of, shape_of
from anytile.npu.iron.taplib import TensorAccessPattern

__all__ = ["ObjectFifo", "ObjectFifoEndpoint", "ObjectFifoHandle", "ObjectFifoLink", "PadDims", "StreamDims"]

_LINK_KEYWORDS = {"placement": "tile", "to_stream": "dims_to_stream", "from_stream": "dims_from_stream"}


def acquire(fifo: str, port: objectfifo.Port, count: int, object_type: MemRefType) -> Any:
    """The one object, or a list of them, oldest first."""
    op = objectfifo.AcquireOp(fifo=fifo, port=port, count=count, results=[SubviewType(object_type)])
    window = current("acquire", "core").emit(op).objects[0]
    objects = [
        Array(emit(objectfifo.AccessOp(window, index=index, results=[object_type])).result)
        for index in range(count)
    ]
    return objects[0] if count == 1 else objects


class ObjectFifoEndpoint:
    """What is at an end of a FIFO: a Worker, a link or the host."""

    _usual = AIETileType.ShimNOCTile

    def __init__(self, tile: Tile) -> None:
        self._site = here()
        self.place(tile)

    def place(self, tile: Tile) -> None:
        if not isinstance(tile, Tile):
            raise TypeError(f"{type(self).__name__}: tile must be a Tile, not {tile!r}{user_line()}")
        self.tile = tile._for_role(self._usual)


class RuntimeEndpoint(ObjectFifoEndpoint):
    """The host, through a shim."""


class ObjectFifo:
    """A queue of objects from one producer to every consumer."""

    _numbers = itertools.count()

    @formerly(default_depth="depth", default_dims_from_stream_per_cons="dims_from_stream_per_cons")
    @formerly(to_stream="dims_to_stream", from_stream_per_cons="dims_from_stream_per_cons")
    def __init__(
        self,
        obj_type: Any,
        depth: int | None = 2,
        name: str | None = None,
        dims_to_stream: StreamDims | None = None,
        dims_from_stream_per_cons: StreamDims | None = None,
        plio: bool = False,
        pad_dimensions: PadDims | None = None,
        *,
        pad_value: int = 0,
        disable_synchronization: bool = False,
        repeat_count: int | None = None,
        delegate_tile: Tile | None = None,
        via_DMA: bool = False,
        init_values: Sequence[NDArray[Any]] | None = None,
        consumer_obj_type: Any = None,
        aie_stream: tuple[int, int] | None = None,
    ) -> None:
        self.name = f"of{next(self._numbers)}" if name is None else name
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"ObjectFifo: name must be some text, not {name!r}{user_line()}")
        self.obj_type = obj_type
        self.depth = None if depth is None else whole_number(depth, f"FIFO {self.name}: depth")
        self.dims_to_stream = pairs(dims_to_stream, "dims_to_stream", may_pad=True)
        self.dims_from_stream_per_cons = pairs(dims_from_stream_per_cons, "dims_from_stream_per_cons")
        self._type = memref_of(obj_type)
        self._consumer_type = None if consumer_obj_type is None else memref_of(consumer_obj_type)
        self._delegate_tile = delegate_tile
        self._features: dict[str, Any] = {
            "init_values": init_values,
            "padding": padding_of(dims_to_stream, pad_dimensions),
            "pad_word": pad_word(pad_value or 0, self.dtype),
            "via_dma": via_DMA,
            "plio": plio,
            "disable_synchronization": disable_synchronization,
        }
        if aie_stream is not None:
            self._features["stream_ends"], self._features["stream_port"] = aie_stream
        if repeat_count is not None:
            self.set_repeat_count(repeat_count)
        self._site = here()
        self._prod: ObjectFifoHandle | None = None
        self._cons: list[ObjectFifoHandle] = []

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self._type)

    @property
    def dtype(self) -> Any:
        return dtype_of(self._type)

    @property
    def op(self) -> "ObjectFifo":
        """For the functions of `aie.dialects.aiex`, which take the FIFO itself."""
        return self

    def set_repeat_count(self, repeat_count: int) -> None:
        """Send each object this many times."""
        self._features["repeat_count"] = whole_number(repeat_count, f"FIFO {self.name}: repeat_count")

    def set_iter_count(self, iter_count: int) -> None:
        """Run a memory tile's chain of descriptors this many times."""
        self._features["iter_count"] = whole_number(iter_count, f"FIFO {self.name}: iter_count")

    def prod(
        self, depth: int | None = None, channel: int | None = None, tile: Tile | None = None
    ) -> "ObjectFifoHandle":
        """The producer's end, the same at every call. `tile` is the shim, if the host is the producer."""
        if self._prod is None:
            self._prod = ObjectFifoHandle(self, True, depth, channel=channel, tile=tile)
        elif channel not in (None, self._prod.channel):
            raise ValueError(f"{self._prod} exists already, so give its first call the channel={user_line()}")
        elif tile is not None:
            self._prod._pin(tile)
        return self._prod

    @formerly(from_stream="dims_from_stream")
    def cons(
        self,
        depth: int | None = None,
        dims_from_stream: StreamDims | None = None,
        channel: int | None = None,
        tile: Tile | None = None,
    ) -> "ObjectFifoHandle":
        """One more consumer, which sees every object. All those that the host drains count as one."""
        self._cons.append(ObjectFifoHandle(self, False, depth, dims_from_stream, channel, tile))
        return self._cons[-1]

    def _ends(self) -> list["ObjectFifoHandle"]:
        """The producer and the consumers that are in use."""
        hosts = [end for end in self._cons if isinstance(end.endpoint, RuntimeEndpoint)]
        pinned = [end for end in hosts if end._shim is not None]
        if (
            len({(end.depth, *end.dims_from_stream) for end in hosts}) > 1
            or len({e._shim for e in pinned}) > 1
        ):
            raise ValueError(f"{self._site}: the host drains FIFO {self.name} through ends that differ")
        host = (pinned or hosts)[:1]
        consumers = [e for e in self._cons if e in host or not isinstance(e.endpoint, RuntimeEndpoint | None)]
        if self._prod is None or self._prod.endpoint is None:
            raise ValueError(
                f"{self._site}: FIFO {self.name} has no producer; give its prod() to a Worker, or fill it"
            )
        if not consumers:
            raise ValueError(
                f"{self._site}: FIFO {self.name} has no consumer; give its cons() to a Worker, or drain it"
            )
        return [self._prod, *consumers]

    def _declare(self, recording: Recording) -> None:
        ends = self._ends()
        tiles = [recording.tile(at.tile, at._site) for at in ends[0].all_of_endpoints()]
        depths = [end.depth for end in ends]
        try:
            op = objectfifo.FifoOp(
                self.name,
                tiles[0],
                tiles[1:],
                depths[0] if len(set(depths)) == 1 else depths,
                self._type,
                dims_to_stream=self.dims_to_stream,
                dims_from_stream=[end.dims_from_stream for end in ends[1:]],
                consumer_type=self._consumer_type,
                **self._features,
            )
        except ValueError as error:
            raise ValueError(f"{self._site}: init_values do not fit FIFO {self.name}: {error}") from None
        op.producer_channel = ends[0].channel
        if any(end.channel is not None for end in ends[1:]):
            op.consumer_channels = tuple(-1 if end.channel is None else end.channel for end in ends[1:])
        recording.declare(op, self._site)
        if self._delegate_tile is not None:
            recording.declare(
                objectfifo.AllocateOp(recording.tile(self._delegate_tile, self._site), fifo=self.name),
                self._site,
            )

    def __repr__(self) -> str:
        return f"ObjectFifo({self._type}, depth={self.depth}, name={self.name!r})"


def _each(count: int, **lists: Sequence[Any] | None) -> Iterator[dict[str, Any]]:
    """For each part of a link, the keywords of its FIFO that were given."""
    given = {keyword: list(values) for keyword, values in lists.items() if values is not None}
    for keyword, values in given.items():
        if len(values) != count:
            raise ValueError(
                f"{count} offsets need a {keyword} each, but there are {len(values)}{user_line()}"
            )
    for part in range(count):
        yield {keyword: values[part] for keyword, values in given.items() if values[part] is not None}


class ObjectFifoHandle:
    """One end of a FIFO."""

    def __init__(
        self,
        of: ObjectFifo,
        is_prod: bool,
        depth: int | None = None,
        dims_from_stream: StreamDims | None = None,
        channel: int | None = None,
        tile: Tile | None = None,
    ) -> None:
        if depth is None and of.depth is None:
            raise ValueError(f"FIFO {of.name} has no depth, so each of its ends needs one{user_line()}")
        self._object_fifo, self._is_prod, self._shim = of, is_prod, tile
        self._port: objectfifo.Port = "Produce" if is_prod else "Consume"
        self._type = (None if is_prod else of._consumer_type) or of._type
        self._endpoint: ObjectFifoEndpoint | None = None
        self.op, self.name, self.obj_type, self.channel = of, of.name, of.obj_type, channel
        self.shape, self.dtype = shape_of(self._type), of.dtype
        self.handle_type = "prod" if is_prod else "cons"
        self.depth = whole_number(of.depth if depth is None else depth, f"FIFO {of.name}: depth")
        self.dims_from_stream = pairs(dims_from_stream, "dims_from_stream") or of.dims_from_stream_per_cons

    def __repr__(self) -> str:
        return f"{self.name}.{self.handle_type}()"

    @property
    def endpoint(self) -> ObjectFifoEndpoint | None:
        return self._endpoint

    @endpoint.setter
    def endpoint(self, endpoint: ObjectFifoEndpoint) -> None:
        if self._endpoint not in (None, endpoint):
            assert self._endpoint is not None
            remedy = "a FIFO has one producer" if self._is_prod else "call cons() again for another consumer"
            user = "host" if isinstance(self._endpoint, RuntimeEndpoint) else type(self._endpoint).__name__
            raise ValueError(
                f"{self} is taken by the {user} at {self._endpoint._site}; {remedy}{user_line()}"
            )
        self._endpoint = endpoint

    def all_of_endpoints(self) -> list[ObjectFifoEndpoint]:
        return [end.endpoint for end in self._object_fifo._ends() if end.endpoint is not None]

    def _pin(self, shim: Tile) -> None:
        if shim is AnyShimTile or shim == self._shim:
            return
        if self._shim not in (None, AnyShimTile):
            raise ValueError(f"{self} is on {self._shim}, so it cannot be on {shim} too{user_line()}")
        self._shim = shim
        if isinstance(self._endpoint, RuntimeEndpoint):
            self._endpoint.place(shim)

    def _give_to_host(self) -> None:
        if not isinstance(self._endpoint, RuntimeEndpoint):
            self.endpoint = RuntimeEndpoint(self._shim or AnyShimTile)

    def _count(self, verb: str, count: int) -> int:
        recording = current(f"{self}.{verb}", "core")
        at = self._endpoint
        if at is None or recording.core not in (None, recording.tile(at.tile, at._site)):
            raise ValueError(f"{verb}: {self} must be among the fn_args of this Worker{user_line()}")
        if whole_number(count, f"{self}.{verb}: the number of objects") > self.depth:
            raise ValueError(
                f"{self} has a depth of {self.depth}, so it cannot {verb} {count} objects; "
                f"give it depth={count} or more{user_line()}"
            )
        return int(count)

    def acquire(self, num_elem: int) -> Any:
        """Wait until this many objects are held in all. Gives the one object, or a list, oldest first."""
        return acquire(self.name, self._port, self._count("acquire", num_elem), self._type)

    def release(self, num_elem: int) -> None:
        """Hand over the oldest objects that are held."""
        emit(objectfifo.ReleaseOp(fifo=self.name, port=self._port, count=self._count("release", num_elem)))

    def _require(self, verb: str, produces: bool) -> None:
        if self._is_prod != produces:
            wanted = "prod" if produces else "cons"
            raise ValueError(f"{verb} needs {self.name}.{wanted}(), not {self}{user_line()}")

    def fill(
        self, source: Array, tap: TensorAccessPattern | None = None, wait: bool = False, **more: Any
    ) -> Task:
        """Start to send an argument of the sequence.

        `offset`, `sizes`, `strides` and `transfer_len` may stand for `tap`. With `wait`, the sequence waits
        for the transfer when its `group` is finished. With `managed=False` that is left to the caller.
        """
        self._require("fill", True)
        return self._transfer(source, tap, wait, **more)

    def drain(
        self, dest: Array, tap: TensorAccessPattern | None = None, wait: bool = False, **more: Any
    ) -> Task:
        """Start to receive into an argument of the sequence. The options are those of `fill`."""
        self._require("drain", False)
        return self._transfer(dest, tap, wait, **more)

    def _transfer(
        self,
        array: Array,
        tap: TensorAccessPattern | None,
        wait: bool,
        *,
        group: TaskGroup | None = None,
        offset: Any = None,
        sizes: Sequence[Any] | None = None,
        strides: Sequence[Any] | None = None,
        transfer_len: Any = None,
        managed: bool = True,
        packet: Sequence[int] | None = None,
        offset_parameter: object = None,
    ) -> Task:
        ledger = Ledger.of_sequence(f"a transfer on {self}")
        if group is not None and not managed:
            raise ValueError(f"a transfer with managed=False belongs to no group{user_line()}")
        self._give_to_host()
        used_by_host(current("a transfer")).append(self)
        task = configure(
            self.name,
            array,
            tap,
            offset,
            sizes,
            strides,
            transfer_len,
            bool(wait),
            packet=packet,
            offset_parameter=offset_parameter,
        )
        task.start()
        if managed:
            ledger.add(task, wait, group)
        return task

    def _parts(
        self, kind: str, offsets: Sequence[int], plio: bool, **lists: Sequence[Any] | None
    ) -> list[ObjectFifo]:
        inherited = {"obj_type": self.obj_type, "depth": self.depth, "plio": plio}
        return [
            ObjectFifo(**{**inherited, "name": f"{self.name}_{kind}{part}", **given})
            for part, given in enumerate(_each(len(offsets), **lists))
        ]

    @formerly(**_LINK_KEYWORDS)
    def join(
        self,
        offsets: Sequence[int],
        tile: Tile | None = AnyMemTile,
        depths: Sequence[int] | None = None,
        obj_types: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
        dims_to_stream: Sequence[StreamDims | None] | None = None,
        dims_from_stream: Sequence[StreamDims | None] | None = None,
        plio: bool = False,
        repeat_counts: Sequence[int | None] | None = None,
    ) -> list[ObjectFifo]:
        """New FIFOs, whose objects make up each of this one's at these offsets, counted in elements."""
        self._require("join", True)
        parts = self._parts(
            "join",
            offsets,
            plio,
            obj_type=obj_types,
            depth=depths,
            name=names,
            dims_to_stream=dims_to_stream,
            dims_from_stream_per_cons=dims_from_stream,
            repeat_count=repeat_counts,
        )
        ObjectFifoLink([part.cons() for part in parts], self, tile, offsets)
        return parts

    @formerly(**_LINK_KEYWORDS)
    def split(
        self,
        offsets: Sequence[int],
        tile: Tile | None = AnyMemTile,
        depths: Sequence[int | None] | None = None,
        obj_types: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
        dims_to_stream: Sequence[StreamDims | None] | None = None,
        dims_from_stream: Sequence[StreamDims | None] | None = None,
        plio: bool = False,
        repeat_counts: Sequence[int | None] | None = None,
        pad_dimensions: Sequence[PadDims | None] | None = None,
        pad_value: Sequence[int] | None = None,
        channels: Sequence[int | None] | None = None,
    ) -> list[ObjectFifo]:
        """New FIFOs, which get the parts of each object that start at these offsets, counted in elements."""
        self._require("split", False)
        parts = self._parts(
            "split",
            offsets,
            plio,
            obj_type=obj_types,
            depth=depths,
            name=names,
            dims_to_stream=dims_to_stream,
            dims_from_stream_per_cons=dims_from_stream,
            repeat_count=repeat_counts,
            pad_dimensions=pad_dimensions,
            pad_value=pad_value,
        )
        pins = _each(len(parts), channel=channels)
        ends = [part.prod(**pin) for part, pin in zip(parts, pins, strict=True)]
        ObjectFifoLink(self, ends, tile, (), offsets)
        return parts

    @formerly(**_LINK_KEYWORDS)
    def forward(
        self,
        tile: Tile | None = AnyMemTile,
        obj_type: Any = None,
        depth: int | None = None,
        name: str | None = None,
        dims_to_stream: StreamDims | None = None,
        dims_from_stream: StreamDims | None = None,
        plio: bool = False,
        repeat_count: int | None = None,
        pad_dimensions: PadDims | None = None,
        pad_value: int = 0,
        channel: int | None = None,
    ) -> ObjectFifo:
        """A new FIFO that carries this one's data on from `tile`."""
        self._require("forward", False)
        layout = [name or f"{self.name}_fwd"], [dims_to_stream], [dims_from_stream]
        sending = [repeat_count], [pad_dimensions], [pad_value]
        return self.split([0], tile, [depth], [obj_type], *layout, plio, *sending, [channel])[0]


def used_by_host(recording: Recording) -> list[ObjectFifoHandle]:
    return recording.once(RuntimeEndpoint, list)


class ObjectFifoLink(ObjectFifoEndpoint):
    """A tile whose DMA passes the objects of `srcs` on to `dsts`. One side has a single FIFO."""

    _usual = AIETileType.MemTile

    @formerly(placement="tile")
    def __init__(
        self,
        srcs: ObjectFifoHandle | Sequence[ObjectFifoHandle],
        dsts: ObjectFifoHandle | Sequence[ObjectFifoHandle],
        tile: Tile | None = AnyMemTile,
        src_offsets: Sequence[int] = (),
        dst_offsets: Sequence[int] = (),
    ) -> None:
        super().__init__(tile or AnyMemTile)
        self._srcs, self._dsts = ([e] if isinstance(e, ObjectFifoHandle) else list(e) for e in (srcs, dsts))
        if min(len(self._srcs), len(self._dsts)) != 1:
            raise ValueError(
                f"a link has one FIFO on one side and at least one on the other, "
                f"not {len(self._srcs)} and {len(self._dsts)}{user_line()}"
            )
        self._offsets = [
            [whole_number(offset, "an offset of a link", least=0) for offset in offsets]
            for offsets in (src_offsets, dst_offsets)
        ]
        for ends, produces in ((self._srcs, False), (self._dsts, True)):
            for end in ends:
                end._require("this side of a link", produces)
                end.endpoint = self

    def _declare(self, recording: Recording) -> None:
        inputs, outputs = ([end.name for end in ends] for ends in (self._srcs, self._dsts))
        join, split = self._offsets
        op = objectfifo.LinkOp(inputs=inputs, outputs=outputs, join_offsets=join, split_offsets=split)
        recording.declare(op, self._site)
