"""Writes the MLIR of a generated design, in the syntax that `_mlir.text.SYNTAX_VERSION` names."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from anytile._dtypes import Array
from anytile._errors import ResourceError
from anytile.backend import HostBuffer
from anytile.npu._mlir.syntax import Pairs, format_pairs, memref_type
from anytile.npu._target import Target

Place: TypeAlias = tuple[int, int]
Number: TypeAlias = int | str
"""A constant, or the name of a value."""
Upload: TypeAlias = Callable[[Array], HostBuffer]

FOREVER = (1 << 63) - 1
QUEUE_DEPTH = 4
"""The tasks that a shim's channel can have waiting."""
_MOST_TASKS = 1 << 19
"""aiecc unrolls a sequence's loops, a task takes about 120 bytes, and the driver has 64 MiB for them."""


@dataclass(frozen=True)
class Generated:
    design: str
    kernels: Mapping[str, str]
    """C++ by file name. Each `NAME.cc` is compiled to `NAME.o`."""
    arguments: Callable[[Sequence[Any], Sequence[HostBuffer], Upload], Sequence[HostBuffer]]
    """The sequence's arguments for a launch's inputs and outputs."""
    finish: Callable[[Sequence[HostBuffer], Sequence[HostBuffer]], None] = lambda arguments, outputs: None
    """Run after the launch, for a design that does not drain straight to the outputs."""


@dataclass(frozen=True)
class Value:
    name: str
    type: str


def memref(size: int | Sequence[int], dtype: DTypeLike) -> str:
    return str(memref_type([size] if isinstance(size, int) else size, np.dtype(dtype)))


class DesignWriter:
    """Call its methods in the order of the text: FIFOs and functions, then cores, then the sequence."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._tiles: dict[Place, str] = {}
        self._fifo_types: dict[str, str] = {}
        self._lines: list[str] = []
        self._indent = 2
        self._serial = itertools.count()
        self._constants: dict[tuple[int, str], str] = {}
        self._repeats = 1
        self._tasks = 0

    def text(self) -> str:
        if self._tasks > _MOST_TASKS:
            raise ResourceError(
                f"these arrays would take {self._tasks:,} transfers, and the NPU's driver has room for about "
                f"{_MOST_TASKS:,} in a launch; call the kernel on fewer rows or matrices at a time"
            )
        tiles = [f"    {name} = aie.tile{place}" for place, name in sorted(self._tiles.items())]
        return "\n".join(
            ["module {", f"  aie.device({self._target.name}) {{", *tiles, *self._lines, "  }", "}\n"]
        )

    def line(self, text: str) -> None:
        self._lines.append("  " * self._indent + text)

    def value(self, operation: str, hint: str = "") -> str:
        """Write an operation with one result, and return its name."""
        name = f"%{hint}{next(self._serial)}"
        self.line(f"{name} = {operation}")
        return name

    @contextlib.contextmanager
    def block(self, heading: str, trailer: str = "") -> Iterator[None]:
        self.line(f"{heading} {{")
        self._indent += 1
        visible = dict(self._constants)
        yield
        self._constants = visible
        self._indent -= 1
        self.line(f"}} {trailer}".rstrip())

    # The array.

    def tile(self, place: Place) -> str:
        return self._tiles.setdefault(place, f"%tile_{place[0]}_{place[1]}")

    def fifo(
        self,
        name: str,
        producer: Place,
        consumers: Sequence[Place],
        depth: int | Sequence[int],
        object_type: str,
        *,
        to_stream: Pairs = (),
        from_stream: Pairs = (),
        repeats: int = 1,
    ) -> str:
        source = self.tile(producer) + (f" dimensionsToStream {format_pairs(to_stream)}" if to_stream else "")
        layout = f" dimensionsFromStream {format_pairs(from_stream)}" if from_stream else ""
        sinks = ", ".join(self.tile(consumer) + layout for consumer in consumers)
        depths = f"{depth} : i32" if isinstance(depth, int) else _listed(f"{each} : i32" for each in depth)
        options = f" {{repeat_count = {repeats} : i32}}" if repeats > 1 else ""
        self.line(
            f"aie.objectfifo @{name}({source}, {{{sinks}}}, {depths}){options} "
            f": !aie.objectfifo<{object_type}>"
        )
        self._fifo_types[name] = object_type
        return name

    def link(self, inputs: Sequence[str], outputs: Sequence[str], part: int = 0) -> None:
        """Forward, or split or join in equal parts of `part` elements."""
        sides = [_listed(f"@{name}" for name in side) for side in (inputs, outputs)]
        offsets = [
            _listed(range(0, part * len(side), part) if side[1:] else ()) for side in (inputs, outputs)
        ]
        self.line(f"aie.objectfifo.link {sides[0]} -> {sides[1]}({offsets[0]} {offsets[1]})")

    def buffer(self, name: str, place: Place, object_type: str) -> Value:
        self.line(f'%{name} = aie.buffer({self.tile(place)}) {{sym_name = "{name}"}} : {object_type}')
        return Value(f"%{name}", object_type)

    def declare(self, symbol: str, types: Sequence[str], object_file: str) -> None:
        self.line(
            f'func.func private @{symbol}({", ".join(types)}) attributes {{link_with = "{object_file}"}}'
        )

    # Cores.

    @contextlib.contextmanager
    def core(self, place: Place, stack: int) -> Iterator[None]:
        """A core whose body repeats for ever, so that the array is ready for the next launch."""
        heading = f"%core_{place[0]}_{place[1]} = aie.core({self.tile(place)})"
        with self.block(heading, f"{{stack_size = {stack} : i32}}"):
            with self.loop(FOREVER):
                yield
            self.line("aie.end")

    def acquire(self, fifo: str, port: str, count: int = 1) -> list[Value]:
        kind = self._fifo_types[fifo]
        subview = f"!aie.objectfifosubview<{kind}>"
        held = self.value(f"aie.objectfifo.acquire @{fifo}({port}, {count}) : {subview}")
        accesses = (
            f"aie.objectfifo.subview.access {held}[{index}] : {subview} -> {kind}" for index in range(count)
        )
        return [Value(self.value(access), kind) for access in accesses]

    def release(self, fifo: str, port: str, count: int = 1) -> None:
        self.line(f"aie.objectfifo.release @{fifo}({port}, {count})")

    def call(self, symbol: str, arguments: Sequence[Value]) -> None:
        names, types = (", ".join(each) for each in zip(*((a.name, a.type) for a in arguments), strict=True))
        self.line(f"func.call @{symbol}({names}) : ({types}) -> ()")

    # Arithmetic and loops, for cores and the sequence.

    def constant(self, number: int, kind: str = "index") -> str:
        if (number, kind) not in self._constants:
            self._constants[number, kind] = self.value(f"arith.constant {number} : {kind}", "c")
        return self._constants[number, kind]

    def arith(self, operation: str, a: Number, b: Number, kind: str = "i32") -> str:
        """`addi`, `muli`, `remui` or the like."""
        a, b = (self.constant(each, kind) if isinstance(each, int) else each for each in (a, b))
        return self.value(f"arith.{operation} {a}, {b} : {kind}")

    def to_i32(self, index: str) -> str:
        return self.value(f"arith.index_cast {index} : index to i32")

    @contextlib.contextmanager
    def loop(self, stop: int, step: int = 1) -> Iterator[str]:
        bounds = f"{self.constant(0)} to {self.constant(stop)} step {self.constant(step)}"
        index = f"%i{next(self._serial)}"
        outer = self._repeats
        self._repeats *= -(-stop // step)
        with self.block(f"scf.for {index} = {bounds}"):
            yield index
        self._repeats = outer

    # The sequence.

    @contextlib.contextmanager
    def sequence(self, types: Mapping[str, str]) -> Iterator[list[Value]]:
        arguments = [Value(f"%{name}", kind) for name, kind in types.items()]
        with self.block(f"aie.runtime_sequence({', '.join(f'{a.name}: {a.type}' for a in arguments)})"):
            yield arguments

    def start(
        self, fifo: str, array: Value, offset: Number, dims: int | Pairs, *, token: bool = False
    ) -> str:
        """Start a transfer of so many elements, or of up to four (size, stride) pairs. Returns the task."""
        pairs = ((dims, 1),) if isinstance(dims, int) else dims
        sizes, strides = zip(*((1, 0),) * (4 - len(pairs)), *pairs, strict=True)
        options = ["issue_token = true"] * token + [f"repeat_count = {sizes[0] - 1} : i32"] * (sizes[0] > 1)
        task = f"%task{next(self._serial)}"
        self._tasks += self._repeats
        with self.block(
            f"{task} = aiex.dma_configure_task_for @{fifo}", f"{{{', '.join(options)}}}" * any(options)
        ):
            self.line(
                f"aie.dma_bd({array.name} : {array.type} offset = {offset} len = {math.prod(sizes[1:])} "
                f"sizes = {_listed(sizes)} strides = {_listed(strides)})"
            )
            self.line("aie.end")
        self.line(f"aiex.dma_start_task({task})")
        return task

    def finish(self, awaited: Sequence[str], freed: Sequence[str] = ()) -> None:
        """Wait for tasks that issue tokens, and free others which those show to be over."""
        for task in awaited:
            self.line(f"aiex.dma_await_task({task})")
        for task in freed:
            self.line(f"aiex.dma_free_task({task})")


def _listed(items: Any) -> str:
    return f"[{', '.join(map(str, items))}]"
