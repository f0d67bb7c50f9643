"""A design as plain data, which cpp/simulator/bindings.cpp reads. The worker process imports only this.

Things refer to each other by position. Objects are numbered through the sequence's arguments, then the
buffers, then the pools.
"""

import functools
import pickle
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from anytile.backend.sim import Memory
from anytile.npu import _native

Place: TypeAlias = tuple[int, int]
Pairs: TypeAlias = tuple[tuple[int, int], ...]

NOWHERE = (-1, -1)


class Buffer(NamedTuple):
    name: str
    nbytes: int
    initial: bytes | None
    misaligned: bool
    """Whether its address on a card would not suit the widest vectors."""


class Segment(NamedTuple):
    name: str
    nbytes: int


class Pool(NamedTuple):
    name: str
    place: Place
    depth: int
    nbytes: int
    segments: tuple[Segment, ...]
    initial: tuple[bytes, ...]
    misaligned: tuple[int, ...]
    """The positions of the objects that are, as a buffer may be."""
    synchronized: bool
    runs_ahead: bool
    """Whether it fills without the host's doing, so that data left in it means nothing."""


class Lock(NamedTuple):
    name: str
    place: Place
    initial: int


class Shim(NamedTuple):
    name: str
    place: Place
    fills: bool


class Part(NamedTuple):
    """The walk over one segment of an object, in elements, outermost first."""

    segment: int
    offset: int
    dims: Pairs


class Dma(NamedTuple):
    pool: int
    itemsize: int
    parts: tuple[Part, ...]
    padding: Pairs
    pad_word: int
    rounds: int
    """How often it goes round the pool before it stops, or -1 if it never does."""


class Stream(NamedTuple):
    """An end is a pool's DMA, or the number of a shim."""

    name: str
    place: Place
    source: Dma | int
    sinks: tuple[Dma | int, ...]
    repeats: int
    replays: int


class Function(NamedTuple):
    library: str
    symbol: str
    trampoline: str


class Script(NamedTuple):
    """Arrays of cpp/simulator/bytecode.hpp. The sequence's first registers are its arguments."""

    name: str
    place: Place
    code: bytes
    registers: bytes
    lists: bytes
    ports: tuple[tuple[int, bool], ...]
    """A pool, and whether the core produces into it."""


class Image(NamedTuple):
    dram_bytes_per_cycle: float
    sites: tuple[tuple[str, int], ...]
    buffers: tuple[Buffer, ...]
    pools: tuple[Pool, ...]
    locks: tuple[Lock, ...]
    shims: tuple[Shim, ...]
    streams: tuple[Stream, ...]
    trampolines: str
    functions: tuple[Function, ...]
    sequence: Script
    cores: tuple[Script, ...]


_unpickled = functools.lru_cache(32)(pickle.loads)


def launch(pickled: bytes, arguments: Sequence[tuple[Memory, int, int] | int]) -> object:
    """Fill the engine. An argument is an array's memory, offset and size, or a scalar.

    The image is pickled once for all its launches, as that takes longer than a small launch does.
    """
    words = [
        (each, -1) if isinstance(each, int) else (each[0].address + each[1], each[2]) for each in arguments
    ]
    return _native.Launch(_unpickled(pickled), words), arguments


def exported(libraries: Sequence[str], symbols: Sequence[str]) -> list[list[str] | str]:
    """For each library, which of the symbols it has, or why it does not load."""
    found: list[list[str] | str] = []
    for library in libraries:
        try:
            found.append([symbol for symbol in (*symbols, "") if _native.exports(library, symbol)])
        except RuntimeError as error:
            found.append(str(error).removeprefix(f"{library}: "))
    return found
