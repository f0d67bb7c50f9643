"""Streams and DMA programs that a design writes by hand, in place of object FIFOs."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from anytile.backend.support import user_line
from anytile.npu._mlir.syntax import Site
from anytile.npu._target import AIETileType
from anytile.npu.iron import _chains
from anytile.npu.iron._chains import DMAChannelDir, LockAction, WireBundle
from anytile.npu.iron._layouts import pad_word
from anytile.npu.iron._recording import here
from anytile.npu.iron.buffer import Buffer
from anytile.npu.iron.device import Tile
from anytile.npu.iron.lock import Lock
from anytile.npu.iron.worker import Worker

__all__ = [
    "Acquire",
    "Bd",
    "BdIteration",
    "CascadeFlow",
    "DmaChannel",
    "Flow",
    "PacketDest",
    "PacketFlow",
    "Release",
    "TileDma",
]

_DMA = WireBundle["DMA"]


@dataclass(eq=False)
class _Route:
    _: KW_ONLY
    src_port: int = _DMA
    src_channel: int = 0
    dst_port: int = _DMA
    dst_channel: int = 0
    shim_symbol: str | None = None
    """A name for its channel of a shim, which the sequence's transfers take."""
    _site: Site = field(default_factory=here, repr=False)

    def _name_shim(self, src: Tile, dst: Tile) -> None:
        if self.shim_symbol is None:
            return
        ends = (src, DMAChannelDir.MM2S, self.src_channel), (dst, DMAChannelDir.S2MM, self.dst_channel)
        on_shims = [end for end in ends if end[0].tile_type is not None and end[0].tile_type.is_shim]
        if not on_shims:
            raise ValueError(f"{self._site}: shim_symbol needs an end on a shim, not {src} and {dst}")
        _chains.shim_dma_allocation(self.shim_symbol, *on_shims[0])


@dataclass(eq=False)
class Flow(_Route):
    """A circuit between two ports. Give it to `Runtime.add_flow`."""

    src: Tile
    dst: Tile

    def tiles(self) -> list[Tile]:
        return [self.src, self.dst]

    all_tiles = tiles

    def resolve(self, loc: None = None, ip: None = None) -> None:
        _chains.flow(self.src, self.src_port, self.src_channel, self.dst, self.dst_port, self.dst_channel)
        self._name_shim(self.src, self.dst)


@dataclass
class PacketDest:
    tile: Tile
    port: int = _DMA
    channel: int = 0


@dataclass(eq=False)
class PacketFlow(_Route):
    """The way of the packets with one id. Several may share a port. Give it to `Runtime.add_flow`."""

    pkt_id: int
    src: Tile
    dst: Tile
    _: KW_ONLY
    extra_dsts: Sequence[PacketDest] = ()
    keep_pkt_header: bool = False

    def tiles(self) -> list[Tile]:
        return [self.src, self.dst, *(each.tile for each in self.extra_dsts)]

    all_tiles = tiles

    def resolve(self, loc: None = None, ip: None = None) -> None:
        ends = PacketDest(self.dst, self.dst_port, self.dst_channel), *self.extra_dsts
        dests = [{"dest": end.tile, "port": end.port, "channel": end.channel} for end in ends]
        _chains.packetflow(
            self.pkt_id, self.src, self.src_port, self.src_channel, dests, self.keep_pkt_header
        )
        self._name_shim(self.src, self.dst)


class CascadeFlow:
    """From one Worker's cascade output to the input of its neighbour to the east or south."""

    def __init__(self, src: Worker, dst: Worker) -> None:
        if not isinstance(src, Worker) or not isinstance(dst, Worker):
            raise TypeError(f"a CascadeFlow joins two Workers, not {src!r} and {dst!r}{user_line()}")
        self._workers, self._site = (src, dst), here()
        src._parts.append(self)

    def tiles(self) -> list[Tile]:
        return [worker.tile for worker in self._workers]

    def resolve(self, loc: None = None, ip: None = None) -> None:
        _chains.cascade_flow(*self.tiles())


@dataclass
class Acquire:
    lock: Lock
    value: int = 1
    greater_equal: bool = True


@dataclass
class Release:
    lock: Lock
    value: int = 1


@dataclass
class BdIteration:
    """Each run of a descriptor begins `stride` elements further on, and wraps after `size` runs."""

    size: int
    stride: int
    current: int = 0


@dataclass
class Bd:
    """One buffer descriptor, counted in elements."""

    buffer: Buffer
    offset: int = 0
    length: int | None = None
    acquires: Sequence[Acquire] = ()
    releases: Sequence[Release] = ()
    next: int | str | None = "self"
    """The position of the one that follows in its channel, or None to stop."""
    packet: tuple[int, int] | None = None
    """A type and an id."""
    sizes: Sequence[int] = ()
    strides: Sequence[int] = ()
    pad_dimensions: Sequence[Sequence[int]] | None = None
    iteration: BdIteration | None = None
    _site: Site = field(default_factory=here, repr=False, compare=False)

    def _record(self) -> None:
        for each in self.acquires:
            action = LockAction.AcquireGreaterEqual if each.greater_equal else LockAction.Acquire
            _chains.use_lock(each.lock, action, each.value)
        step = self.iteration
        _chains.dma_bd(
            *(self.buffer, self.sizes, self.strides, self.offset, self.length),
            pad_dimensions=self.pad_dimensions,
            packet=self.packet,
            iteration=None if step is None else (step.size, step.stride, step.current),
        )
        for release in self.releases:
            _chains.use_lock(release.lock, LockAction.Release, release.value)


@dataclass
class DmaChannel:
    direction: DMAChannelDir
    channel: int
    bds: Sequence[Bd]
    pad_value: int = 0


class TileDma:
    """What a tile's channels run from the moment that the design is loaded. See `Runtime.add_tile_dma`."""

    def __init__(self, tile: Tile, channels: Iterable[DmaChannel]) -> None:
        self.tile, self._channels, self._site = tile, list(channels), here()
        for channel in self._channels:
            if not channel.bds:
                raise ValueError(f"a DmaChannel needs at least one Bd{user_line()}")
            for bd in (bd for bd in channel.bds if bd.next not in (None, "self", *range(len(channel.bds)))):
                raise ValueError(f"{bd._site}: next is 'self', None or a position in bds, not {bd.next!r}")

    def tiles(self) -> list[Tile]:
        return [self.tile]

    all_tiles = tiles

    def resolve(self, loc: None = None, ip: None = None) -> None:
        programs: dict[Any, Any] = {
            AIETileType.CoreTile: _chains.mem,
            AIETileType.MemTile: _chains.memtile_dma,
        }
        programs.get(self.tile.tile_type, _chains.shim_mem)(self.tile)(self._record)

    def _record(self, blocks: _chains.Labels) -> None:
        recording, end = _chains.in_device("a TileDma"), len(self._channels)
        for number, channel in enumerate(self._channels):
            links = [blocks[number, position] for position in range(len(channel.bds))]
            recording.replayed = self._site
            with blocks[number]:
                word = pad_word(channel.pad_value, channel.bds[0].buffer.dtype)
                rest = blocks[number + 1]
                _chains.dma_start(
                    channel.direction, channel.channel, dest=links[0], chain=rest, pad_value=word
                )
            for bd, link in zip(channel.bds, links, strict=True):
                recording.replayed = bd._site
                with link:
                    bd._record()
                    _chains.next_bd(
                        links[bd.next] if isinstance(bd.next, int) else link if bd.next else blocks[end]
                    )
        with blocks[end]:
            _chains.EndOp()
