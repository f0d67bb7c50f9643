"""One unit's program, in the C that Vitis HLS and OpenCL share.

A sweep over a block is one pipelined loop, which takes a word of `LANES` elements at a time.
"""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from anytile.backend import BlockKernel, Primitive, Renderer, c_type
from anytile.backend.dtypes import BFLOAT16, BOOL, FLOAT32, INT64, DType, Shape
from anytile.backend.ir import Instruction, Lines, Sweep, Value, block, braces, identity, literal
from anytile.fpga._codegen.blocks.interface import is_real
from anytile.fpga._codegen.blocks.plan import Plan, Port
from anytile.fpga._codegen.dataflow.network import ARRAY_ROWS

_ADDER_CLOCKS = 8
_RAM_PORTS = 2
_WRAPPING = (Primitive.ADD, Primitive.SUBTRACT, Primitive.MULTIPLY, Primitive.NEGATIVE)


class Unit(Renderer, abc.ABC):
    operations: ClassVar[Mapping[Primitive, str]] = {
        **Renderer.operations,
        Primitive.MINIMUM: "{0} < {1} ? {0} : {1}",
        Primitive.MAXIMUM: "{0} > {1} ? {0} : {1}",
        Primitive.REMAINDER: "floor_remainder({}, {})",
        Primitive.INVERT: "~{}",
        Primitive.WHERE: "{} ? {} : {}",
    }

    def __init__(self, plan: Plan, kernel: BlockKernel) -> None:
        super().__init__(kernel)
        self.plan = plan
        self.names |= plan.scalars
        self.held_bytes = 0
        self._words: dict[int, str] = {}
        """For each of the sweep's `Pop`s and `Push`es, by `id`, the word that it is at."""

    # What a language supplies.

    @abc.abstractmethod
    def pipelined(self, head: str, body: Lines, interval: int = 1) -> Lines: ...

    @abc.abstractmethod
    def unrolled(self, head: str, body: Lines) -> Lines: ...

    @abc.abstractmethod
    def ram(self, kind: str, name: str, size: int, banks: int) -> Lines: ...

    @abc.abstractmethod
    def read(self, port: Port) -> str: ...

    @abc.abstractmethod
    def write(self, port: Port, word: str) -> str: ...

    @abc.abstractmethod
    def read_element(self, port: Port, place: str) -> str: ...

    @abc.abstractmethod
    def write_element(self, port: Port, place: str, bits: str) -> str: ...

    @abc.abstractmethod
    def move_run(self, port: Port) -> Lines:
        """Do this unit's part in moving the `Run` named `run`."""

    # The whole unit.

    def numbers(self) -> dict[str, str]:
        """The names and types of those that it takes."""
        body = self.kernel.body
        regions = [region for each in body.walk() for region in each.regions]
        used = {value for each in body.walk() for value in each.operands}.union(*(r.yields for r in regions))
        accesses = (each for each in body.walk() if isinstance(each, block.Move | block.Load | block.Store))
        counts = [
            *(f"start{array}" for array in sorted({each.window.array for each in accesses})),
            *(f"grid{axis}" for axis in range(self.kernel.signature.grid_rank)),
            "first_program",
            "end_program",
        ]
        scalars = {name: value.dtype for value, name in self.plan.scalars.items() if value in used}
        return {name: "float" if is_real(dtype) else "Int64" for name, dtype in scalars.items()} | (
            dict.fromkeys(counts, "Int64")
        )

    def programs(self) -> Lines:
        scratches = [
            line
            for number, (scratch, slots) in enumerate(
                zip(self.kernel.scratches, self.plan.slots, strict=False)
            )
            for line in self._held(
                _register(scratch.dtype), f"scratch{number}", slots * math.prod(scratch.shape)
            )
        ]
        each = "for (Int64 program = first_program; program < end_program; ++program)"
        return [*scratches, *braces(each, self.body())]

    # Sweeps.

    def sweep(self, sweep: Sweep) -> Lines:
        self.extent = shape = sweep.shape  # hardware has a fixed count, and streams carry whole blocks
        rows, words = math.prod(shape[:-1]), -(-shape[-1] // self.plan.lanes)
        before, first, last, after = self._streams(sweep, rows * words)
        for each in sweep.instructions:
            if isinstance(each, block.Reduce):
                result, combiner = each.result, each.combiner
                part, row = f"total{result.number}", f"row{result.number}"
                start, wide = literal(identity(combiner, result.dtype), result.dtype), _wide(result, combiner)
                first.append(f"{'float' if is_real(result.dtype) else wide} {part} = {start};")
                if words > 1:
                    before.append(f"{wide} {row} = {start};")
                    last.append(
                        f"{row} = word == 0 ? {part} : {self._combined(result, combiner, row, part)};"
                    )
                last.append(f"{self.held_element(result)} = {row if words > 1 else part};")
        places = [f"const int word = step % {words};"] if words > 1 else []
        for axis, size in enumerate(shape[:-1]):
            if size > 1:
                within = math.prod(shape[axis + 1 : -1]) * words
                position = f"step / {within}" if within > 1 else "step"
                places.append(f"const int i{axis} = {position}{f' % {size}' if axis else ''};")
        statements = [line for each in sweep.instructions for line in self.statement(each)]
        lanes = self._lanes(f"i{len(shape) - 1}", shape[-1], "word", statements)
        head = f"for (int step = 0; step < {rows * words}; ++step)"
        loop = self.pipelined(head, [*places, *first, *lanes, *last], self._interval(sweep, words))
        return [*before, *loop, *after]

    def _streams(self, sweep: Sweep, steps: int) -> tuple[Lines, Lines, Lines, Lines]:
        """What moves words: before the loop, at the start and the end of each step, and after the loop.

        A stream carries one block after another. Of several of one array, all but one wait in RAM.
        """
        before, first, last, after = Lines(), Lines(), Lines(), Lines()
        head = f"for (int step = 0; step < {steps}; ++step)"
        pops = [each for each in sweep.instructions if isinstance(each, block.Pop)]
        for number, pop in enumerate(pops):
            port, name = self.plan.ports[False, pop.array], f"word{pop.result.number}"
            if any(later.array == pop.array for later in pops[number + 1 :]):
                before += self._held(port.word, name, steps)
                before += self.pipelined(head, [f"{name}[step] = {self.read(port)};"])
                name += "[step]"
            else:
                first.append(f"const {port.word} {name} = {self.read(port)};")
            self._words[id(pop)] = name
        pushes = [each for each in sweep.instructions if isinstance(each, block.Push)]
        for number, push in enumerate(pushes):
            port, name = self.plan.ports[True, push.array], f"sent{len(self._words)}"
            if any(earlier.array == push.array for earlier in pushes[:number]):
                before += self._held(port.word, name, steps)
                name += "[step]"
                after += self.pipelined(head, [self.write(port, name)])
            else:
                first.append(f"{port.word} {name} = {{{{0}}}};")
                last.append(self.write(port, name))
            self._words[id(push)] = name
        return before, first, last, after

    def _lanes(self, index: str, width: int, word: str, body: Lines) -> Lines:
        """`body` for each lane of a word, with `index` as its place in a row of `width`."""
        lanes = self.plan.lanes
        if width > lanes and width % lanes:
            body = braces(f"if ({index} < {width})", body)
        place = f"{word} * LANES + lane" if width > lanes else "lane"
        return self.unrolled(
            f"for (int lane = 0; lane < {'LANES' if width >= lanes else width}; ++lane)",
            [f"const int {index} = {place};"] * (width > 1) + body,
        )

    def _interval(self, sweep: Sweep, words: int) -> int:
        """The clocks that a word takes."""
        clocks = 1
        for each in sweep.instructions:
            if isinstance(each, block.Dot):  # as many multipliers as a traced matmul has
                clocks = max(clocks, -(-each.left.shape[1] // ARRAY_ROWS))
            elif isinstance(each, block.Transpose):  # a column may lie in one bank
                clocks = max(clocks, min(self.plan.lanes, sweep.shape[-1]) // _RAM_PORTS)
            elif (
                isinstance(each, block.Reduce) and words > 1 and _wide(each.result, each.combiner) == "double"
            ):
                clocks = max(clocks, _ADDER_CLOCKS)
        return clocks

    def _each(self, size: int, statement: Callable[[str], str]) -> Lines:
        """For every element of a held block, whose subscript `statement` gets."""
        if size == 1:
            return [statement("")]
        head = f"for (int word = 0; word < {-(-size // self.plan.lanes)}; ++word)"
        return self.pipelined(head, self._lanes("k", size, "word", [statement("[k]")]))

    # Values.

    def register_type(self, value: Value) -> str:
        return _register(value.dtype)

    def declare(self, value: Value) -> str:
        return "\n".join(self._local(self.register_type(value), self.name(value), value.size))

    def _local(self, kind: str, name: str, size: int) -> Lines:
        return self._held(kind, name, size) if size > 1 else [f"{kind} {name};"]

    def _held(self, kind: str, name: str, size: int) -> Lines:
        is_word = kind.startswith("Word")
        bits = {"bool": 8, "float": 32, "double": 64}.get(kind) or int("".join(filter(str.isdigit, kind)))
        self.held_bytes += size * bits // 8 * (self.plan.lanes if is_word else 1)
        return self.ram(kind, name, size, 1 if is_word else min(size, self.plan.lanes))

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> Lines:
        def copy(size: int, to: str, source: str) -> Lines:
            return self._each(size, lambda at: f"{to}{at} = {source}{at};")

        names = zip(targets, map(self.name, targets), map(self.name, sources), strict=True)
        moves = [(value, to, source) for value, to, source in names if to != source]
        saved, copies = Lines(), Lines()
        for number, (value, to, source) in enumerate(moves):
            if is_overwritten := any(source == earlier for _, earlier, _ in moves[:number]):
                saved += self._local(self.register_type(value), f"next_{to}", value.size)
                saved += copy(value.size, f"next_{to}", source)
            copies += copy(value.size, to, f"next_{to}" if is_overwritten else source)
        return saved + copies

    def _combined(self, value: Value, combiner: Primitive, a: str, b: str) -> str:
        if is_real(value.dtype) and combiner is not Primitive.ADD:
            return f"f32_{combiner}({a}, {b})"
        return f"({self.operation(combiner, a, b)})"

    # Instructions.

    def program_id(self, instruction: block.ProgramId) -> str:
        axis, rank = instruction.axis, self.kernel.signature.grid_rank
        divided = " / ".join(["program", *(f"grid{later}" for later in range(axis + 1, rank))])
        return f"{divided} % grid{axis}" if axis else divided

    def apply(self, instruction: block.Apply) -> str:
        primitive, result = instruction.primitive, instruction.result
        dtype, operands = instruction.arguments[-1].dtype, list(map(self.element, instruction.arguments))
        if is_real(dtype):
            is_operator = primitive in Renderer.operations or primitive is Primitive.WHERE
            return (
                self.operation(primitive, *operands)
                if is_operator
                else f"f32_{primitive}({', '.join(operands)})"
            )
        if primitive is Primitive.INVERT and dtype == BOOL:
            return f"!{operands[0]}"
        if primitive is Primitive.ABSOLUTE:
            return f"{operands[0]} < 0 ? {c_type(dtype)}(-(Bits64){operands[0]}) : {operands[0]}"
        if primitive in _WRAPPING and (
            result.shape or dtype != INT64
        ):  # C's signed integers may not overflow
            unsigned = "Bits64" if dtype == INT64 else "Bits32"
            return f"{c_type(dtype)}({self.operation(primitive, *(f'({unsigned}){x}' for x in operands))})"
        return self.operation(primitive, *operands)

    def cast(self, instruction: block.Cast) -> str:
        result, source = instruction.result, self.element(instruction.source)
        if result.dtype == BOOL:
            return f"{source} != 0"
        return _rounded(result.dtype, f"({self.register_type(result)}){source}")

    def stage(self, instruction: block.Stage) -> str:
        return _rounded(instruction.precision, self.element(instruction.source))

    def reduce(self, instruction: block.Reduce) -> str | Lines:
        source, result = instruction.source, instruction.result
        if source.size == 1:
            return super().reduce(instruction)
        total = f"total{result.number}"
        statement = f"{total} = {self._combined(result, instruction.combiner, total, self.element(source))};"
        return self.guarded((*source.shape[:-1], instruction.bound), source.shape, statement)

    def dot(self, instruction: block.Dot) -> Lines:
        left, right, result = instruction.left, instruction.right, instruction.result
        kind = "float" if is_real(result.dtype) else f"Bits{8 * result.dtype.itemsize}"
        total = f"total{result.number}"
        a = self.held_element(left, self.place(left.shape, ["i0", "k"]))
        b = self.held_element(right, self.place(right.shape, ["k", "i1"]))
        return [
            f"{kind} {total} = 0;",
            f"for (int k = 0; k < {left.shape[1]}; ++k) {total} += ({kind}){a} * ({kind}){b};",
            *self.define(result, f"{self.element(instruction.accumulator)} + {total}"),
        ]

    def fold(self, instruction: block.Fold) -> Lines:
        if not (combiner := instruction.combiner):
            return super().fold(instruction)
        result, (counter,), (part,) = instruction.result, instruction.body.arguments, instruction.body.yields
        total, size = f"total{result.number}", result.size
        body = self.region(instruction.body) + self._each(
            size,
            lambda at: f"{total}{at} = {self._combined(result, combiner, total + at, self.name(part) + at)};",
        )
        start = literal(identity(combiner, result.dtype), result.dtype)
        return [
            *self._local(_wide(result, combiner), total, size),
            *self._each(size, lambda at: f"{total}{at} = {start};"),
            *self.rounds(counter, instruction.count, body),
            self.declare(result),
            *self._each(size, lambda at: f"{self.name(result)}{at} = {total}{at};"),
        ]

    def pop(self, instruction: block.Pop) -> Lines:
        result, port = instruction.result, self.plan.ports[False, instruction.array]
        if result.size > 1:
            lines, bits = [], f"{self._words[id(instruction)]}.lane[lane]"
        else:
            lines = [f"const {port.word} word{result.number} = {self.read(port)};"]
            bits = f"word{result.number}.lane[0]"
        value = self._widened(port, bits)
        if instruction.fill:
            value = self._filled(instruction.bounds, result.shape, value, instruction.fill)
        return [*lines, *self.define(result, value)]

    def push(self, instruction: block.Push) -> Lines:
        port = self.plan.ports[True, instruction.array]
        bits = self._narrowed(port, instruction.source)
        if instruction.source.size > 1:
            return [f"{self._words[id(instruction)]}.lane[lane] = {bits};"]
        return braces("", [f"const {port.word} sent = {{{{{bits}}}}};", self.write(port, "sent")])

    def load(self, instruction: block.Load) -> str:
        window, shape = instruction.window, instruction.result.shape
        port, place = self.plan.ports[False, window.array], self._address(window, shape)
        return self._filled(
            window.bounds, shape, self._widened(port, self.read_element(port, place)), instruction.fill
        )

    def store(self, instruction: block.Store) -> Lines:
        window, source = instruction.window, instruction.source
        port, place = self.plan.ports[True, window.array], self._address(window, source.shape)
        return self.guarded(
            window.bounds, source.shape, self.write_element(port, place, self._narrowed(port, source))
        )

    def move(self, instruction: block.Move) -> Lines:
        window, shape = instruction.window, instruction.shape or (1,)
        *outer, width = shape
        *row_bounds, bound = window.bounds or (1,)
        first = self._address(window, (*outer, 1)[: len(window.strides)])
        count = f"clamped({self.name(bound)}, {width})" if bound != width else str(width)
        if tests := " && ".join(self.tests(row_bounds, tuple(outer)).values()):
            count = f"{tests} ? {count} : 0"
        stride = self.name(window.strides[-1]) if width > 1 else 1
        (port,) = (each for each in self.plan.streamed if each.accesses is self.kernel)
        lines = [f"const Run run = {{{first}, {stride}, {count}, {width}}};", *self.move_run(port)]
        loops = [
            f"for (int i{axis} = 0; i{axis} < {size}; ++i{axis})"
            for axis, size in enumerate(outer)
            if size > 1
        ]
        for head in reversed(loops or [""]):
            lines = braces(head, lines)
        return lines

    def statement(self, instruction: Instruction) -> Lines:
        return [line for text in super().statement(instruction) for line in text.split("\n")]

    def _address(self, window: block.Window, shape: Shape) -> str:
        return f"start{window.array} + {self.address(window, shape)}"

    def _filled(self, bounds: Sequence[block.Index], shape: Shape, value: str, fill: Value | None) -> str:
        tests = " && ".join(self.tests(bounds, shape).values())
        return f"{tests} ? {value} : {self.name(fill or 0)}" if tests else value

    def _widened(self, port: Port, bits: str) -> str:
        dtype = self.kernel.signature.arrays[port.array].dtype
        if is_real(dtype):
            return f"from_{'bits' if dtype == FLOAT32 else dtype.name}({bits})"
        return f"{bits} != 0" if dtype == BOOL else f"{c_type(dtype)}({bits})"

    def _narrowed(self, port: Port, source: Value) -> str:
        dtype, element = self.kernel.signature.arrays[port.array].dtype, self.element(source)
        if is_real(dtype):
            element = f"{'to' if dtype == FLOAT32 else dtype.name}_bits({element})"
        return f"(Bits{port.bits}){element}"


def _register(dtype: DType) -> str:
    return "float" if is_real(dtype) else c_type(dtype)


def _wide(value: Value, combiner: Primitive) -> str:
    """The type of a running total. A float's sum is a double, so that it can run for long."""
    if combiner is not Primitive.ADD:
        return _register(value.dtype)
    return "double" if is_real(value.dtype) else "Bits64"


def _rounded(dtype: DType, value: str) -> str:
    return f"round_to_{dtype.name}({value})" if dtype in (BFLOAT16, np.float16) else value
