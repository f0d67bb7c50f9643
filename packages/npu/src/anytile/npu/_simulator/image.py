"""A design as plain data, which cpp/simulator/bindings.cpp reads. The worker process imports only this.

Things refer to each other by position, and -1 is none. Objects are numbered through the sequence's
arguments, and then the buffers.
"""

import functools
import pickle
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from anytile.backend.sim import Memory
from anytile.npu import _native

Place: TypeAlias = tuple[int, int]
Pairs: TypeAlias = tuple[tuple[int, int], ...]
Arguments: TypeAlias = Sequence[tuple[Memory, int, int] | int]
"""Each is an array's memory, offset and size, or a scalar."""

NOWHERE = (-1, -1)


class Buffer(NamedTuple):
    name: str
    nbytes: int
    initial: bytes | None
    misaligned: bool = False
    """Whether its address on a card would not suit the widest vectors."""
    place: Place = NOWHERE
    address: int = -1
    is_private: bool = True
    """Whether one core has it to itself."""


class Ledger(NamedTuple):
    """The count of a FIFO's objects, which its locks keep for reports and messages."""

    name: str
    place: Place
    depth: int
    nbytes: int
    preloaded: int
    runs_ahead: bool
    """Whether it fills without the host's doing, so that data left in it means nothing."""


class Lock(NamedTuple):
    name: str
    place: Place
    number: int
    initial: int
    limit: int
    ledger: int = -1
    counts_filled: bool = False
    per_object: int = 1


class Task(NamedTuple):
    """A chain of `length` descriptors from `first`."""

    first: int
    length: int
    loops_to: int
    runs: int


class Dma(NamedTuple):
    """A channel, and the tasks that it is loaded with."""

    name: str
    subject: str
    """What messages call its transfers."""
    place: Place
    sends: bool
    number: int
    pad_word: int = 0
    when_stopped: str = ""
    tasks: tuple[Task, ...] = ()


class Route(NamedTuple):
    """An end is the position of a DMA channel, or the complement of that of a core."""

    source: int
    packet: int
    sinks: Pairs
    """Each with whether it gets a packet's header."""


class Function(NamedTuple):
    library: str
    symbol: str
    trampoline: str


class Script(NamedTuple):
    """Arrays of cpp/simulator/bytecode.hpp. The sequence's first registers are its arguments."""

    name: str
    code: bytes
    registers: bytes
    lists: bytes


class Window(NamedTuple):
    """A core's end of a FIFO: a ring of objects, and the locks that it acquires and releases."""

    first: int
    depth: int
    acquired: int
    released: int
    per_object: int
    fifo: str
    oldest: int


class Core(NamedTuple):
    script: Script
    place: Place
    windows: tuple[Window, ...]


class Rates(NamedTuple):
    """`stream` and those of DRAM are in bytes a cycle."""

    stream: int
    burst_bytes: int
    dram: float
    dram_each_way: float
    run_cycles: float
    """The least time that a run of contiguous bytes holds the path to or from DRAM."""


class Image(NamedTuple):
    rates: Rates
    columns: int
    has_spare_column: bool
    """Whether the chip has a column west of the design's first."""
    sites: tuple[tuple[str, int], ...]
    arguments: int
    buffers: tuple[Buffer, ...]
    ledgers: tuple[Ledger, ...]
    locks: tuple[Lock, ...]
    descriptors: bytes
    """An array of `PackedDescriptor`."""
    templates: bytes
    """Another, with what is constant in those that the sequence writes."""
    dmas: tuple[Dma, ...]
    routes: tuple[Route, ...]
    cascades: Pairs
    trampolines: str
    functions: tuple[Function, ...]
    sequence: Script
    cores: tuple[Core, ...]
    results: tuple[int, ...]
    """The arguments that are drained to."""
    is_checked: bool
    """Whether to look for races and garbage: see cpp/simulator/tracking.hpp."""
    may_repeat_calls: bool


class Instructions(NamedTuple):
    """The fields of an image that are its sequence's."""

    sites: tuple[tuple[str, int], ...]
    templates: bytes
    sequence: Script


_unpickled = functools.lru_cache(32)(pickle.loads)


def load(pickled: bytes) -> _native.Array:
    """Fill the engine. The image is pickled once, as that takes longer than a small launch does."""
    return _native.Array(_unpickled(pickled))


def launch(arguments: Arguments, array: _native.Array) -> object:
    array.launch(
        [(each, -1) if isinstance(each, int) else (each[0].address + each[1], each[2]) for each in arguments]
    )
    return array, arguments


def launch_with(instructions: bytes, arguments: Arguments, array: _native.Array) -> object:
    array.replace_sequence(pickle.loads(instructions))
    return launch(arguments, array)


def launch_afresh(pickled: bytes, arguments: Arguments) -> object:
    return launch(arguments, load(pickled))


def exported(libraries: Sequence[str], symbols: Sequence[str]) -> list[list[str] | str]:
    """For each library, which of the symbols it has, or why it does not load."""
    found: list[list[str] | str] = []
    for library in libraries:
        try:
            found.append([symbol for symbol in (*symbols, "") if _native.exports(library, symbol)])
        except RuntimeError as error:
            found.append(str(error).removeprefix(f"{library}: "))
    return found
