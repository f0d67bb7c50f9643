"""Writes the MLIR of a generated design, in the syntax of `_mlir.versions.RELEASE`."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from anytile.backend.dtypes import DType
from anytile.npu._codegen.mapping import Place
from anytile.npu._mlir.syntax import Pairs
from anytile.npu._target import Target

Number: TypeAlias = int | str
"""A constant, or the name of a value."""

_FOREVER = (1 << 63) - 1
_ELEMENTS = {"int8": "i8", "int32": "i32", "bfloat16": "bf16", "float32": "f32"}


class Value(NamedTuple):
    name: str
    type: str


class Transfer(NamedTuple):
    """In elements. The first of its four (size, stride) pairs is for the task's repeats."""

    argument: str
    offset: Number
    dims: Pairs


def memref(size: int, dtype: DType) -> str:
    return f"memref<{size}x{_ELEMENTS[dtype.name]}>"


class DesignWriter:
    """Tiles, FIFOs and functions are declared ahead of all cores, whenever they are first named."""

    def __init__(self, target: Target, object_file: str) -> None:
        self._target, self._object_file = target, object_file
        self._tiles: dict[Place, str] = {}
        self._declarations: dict[str, None] = {}
        self._types: dict[str, str] = {}
        """Of each FIFO's objects, and of the sequence's arguments."""
        self._lines: list[str] = []
        self._indent = 2
        self._serial = itertools.count()
        self._results: dict[str, str] = {}

    def text(self) -> str:
        tiles = [f"{name} = aie.tile{place}" for place, name in sorted(self._tiles.items())]
        lines = [*(f"    {line}" for line in (*tiles, *self._declarations)), *self._lines]
        return "\n".join(["module {", f"  aie.device({self._target.name}) {{", *lines, "  }", "}\n"])

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._indent + text)

    def _value(self, operation: str) -> str:
        self._line(f"{(name := f'%{next(self._serial)}')} = {operation}")
        return name

    def _shared(self, operation: str) -> str:
        """The result of an operation that has no effect, which is written once in a scope."""
        if operation not in self._results:
            self._results[operation] = self._value(operation)
        return self._results[operation]

    @contextlib.contextmanager
    def _block(self, heading: str, trailer: str = "") -> Iterator[None]:
        self._line(f"{heading} {{")
        self._indent += 1
        visible = dict(self._results)
        yield
        self._results = visible
        self._indent -= 1
        self._line(f"}} {trailer}".rstrip())

    # The array.

    def _tile(self, place: Place) -> str:
        return self._tiles.setdefault(place, f"%tile_{place[0]}_{place[1]}")

    def fifo(
        self,
        name: str,
        producer: Place,
        consumers: Sequence[Place],
        kind: str,
        *,
        depth: int = 2,
        repeats: int = 1,
    ) -> str:
        options = f" {{repeat_count = {repeats} : i32}}" * (repeats > 1)
        ends = f"{self._tile(producer)}, {{{', '.join(map(self._tile, consumers))}}}"
        self._declarations[
            f"aie.objectfifo @{name}({ends}, {depth} : i32){options} : !aie.objectfifo<{kind}>"
        ] = None
        self._types[name] = kind
        return name

    def link(self, inputs: Sequence[str], outputs: Sequence[str], part: int) -> None:
        """Forward, or split or join in equal parts of `part` elements."""
        sides = [_listed(f"@{name}" for name in side) for side in (inputs, outputs)]
        offsets = [
            _listed(range(0, part * len(side), part) if side[1:] else ()) for side in (inputs, outputs)
        ]
        self._declarations[f"aie.objectfifo.link {sides[0]} -> {sides[1]}({offsets[0]} {offsets[1]})"] = None

    def buffer(self, name: str, place: Place, kind: str, contents: str = "") -> Value:
        operation = f'aie.buffer({self._tile(place)}) {{sym_name = "{name}"}}'
        self._declarations[f"%{name} = {operation} : {kind}{contents}"] = None
        return Value(f"%{name}", kind)

    def table(self, name: str, place: Place, numbers: Sequence[int]) -> Value:
        return self.buffer(name, place, f"memref<{len(numbers)}xi32>", f" = dense<{_listed(numbers)}>")

    # Cores.

    @contextlib.contextmanager
    def core(self, place: Place, stack: int) -> Iterator[None]:
        """A core whose body repeats for ever, so that the array is ready for the next launch."""
        heading = f"%core_{place[0]}_{place[1]} = aie.core({self._tile(place)})"
        with self._block(heading, f"{{stack_size = {stack} : i32}}"):
            with self.loop(0, _FOREVER):
                yield
            self._line("aie.end")

    def acquire(self, fifo: str, port: str) -> Value:
        subview = f"!aie.objectfifosubview<{(kind := self._types[fifo])}>"
        held = self._value(f"aie.objectfifo.acquire @{fifo}({port}, 1) : {subview}")
        return Value(self._value(f"aie.objectfifo.subview.access {held}[0] : {subview} -> {kind}"), kind)

    def release(self, fifo: str, port: str) -> None:
        self._line(f"aie.objectfifo.release @{fifo}({port}, 1)")

    def entry(self, table: Value, position: int) -> Number:
        number = self._value(f"memref.load {table.name}[{self._constant(position)}] : {table.type}")
        return self._value(f"arith.index_cast {number} : i32 to index")

    def call(self, symbol: str, arguments: Sequence[Value]) -> None:
        names, types = (", ".join(each) for each in zip(*arguments, strict=True))
        link = f'attributes {{link_with = "{self._object_file}"}}'
        self._declarations[f"func.func private @{symbol}({types}) {link}"] = None
        self._line(f"func.call @{symbol}({names}) : ({types}) -> ()")

    # Arithmetic and loops, for cores and the sequence.

    def _constant(self, number: int, kind: str = "index") -> str:
        return self._shared(f"arith.constant {number} : {kind}")

    def i32(self, number: Number) -> Value:
        return Value(self._constant(number, "i32") if isinstance(number, int) else number, "i32")

    def to_i32(self, index: Number) -> Number:
        return index if isinstance(index, int) else self._shared(f"arith.index_cast {index} : index to i32")

    def arith(self, operation: str, a: Number, b: Number) -> str:
        return self._shared(f"arith.{operation} {self.i32(a).name}, {self.i32(b).name} : i32")

    @contextlib.contextmanager
    def loop(self, start: Number, stop: Number) -> Iterator[Number]:
        first, end, step = (self._constant(n) if isinstance(n, int) else n for n in (start, stop, 1))
        bounds = f"{first} to {end} step {step}"
        with self._block(f"scf.for {(index := f'%i{next(self._serial)}')} = {bounds}"):
            yield index

    # The sequence.

    def sequence(self, types: Mapping[str, str]) -> contextlib.AbstractContextManager[None]:
        self._types |= {f"%{name}": kind for name, kind in types.items()}
        return self._block(
            f"aie.runtime_sequence({', '.join(f'%{name}: {kind}' for name, kind in types.items())})"
        )

    def start(self, fifo: str, chain: Sequence[Transfer], *, token: bool) -> str:
        repeats, task = chain[0].dims[0][0] - 1, f"%task{next(self._serial)}"
        options = ["issue_token = true"] * token + [f"repeat_count = {repeats} : i32"] * bool(repeats)
        with self._block(
            f"{task} = aiex.dma_configure_task_for @{fifo}", f"{{{', '.join(options)}}}" * any(options)
        ):
            for number, (argument, offset, dims) in enumerate(chain):
                if number:
                    self._line(f"aie.next_bd ^bd{number}")
                    self._line(f"^bd{number}:")
                sizes, strides = zip(*dims, strict=True)
                self._line(
                    f"aie.dma_bd(%{argument} : {self._types[f'%{argument}']} offset = {offset} "
                    f"len = {math.prod(sizes[1:])} sizes = {_listed(sizes)} strides = {_listed(strides)})"
                )
            self._line("aie.end")
        self._line(f"aiex.dma_start_task({task})")
        return task

    def finish(self, awaited: str, freed: Sequence[str]) -> None:
        """Wait for a task that issues a token, and free others which that shows to be over."""
        self._line(f"aiex.dma_await_task({awaited})")
        for task in freed:
            self._line(f"aiex.dma_free_task({task})")


def _listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"
