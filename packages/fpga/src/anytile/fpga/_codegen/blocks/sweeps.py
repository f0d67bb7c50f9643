"""The units of a kernel whose passes take turns.

A sweep over a block is one pipelined loop, which takes a word of `LANES` elements at a time.
"""

import math
from collections.abc import Callable, Sequence

from anytile.backend import BlockKernel
from anytile.backend.dtypes import Shape
from anytile.backend.ir import Instruction, Lines, Sweep, Value, block, braces, identity, literal
from anytile.fpga._codegen.blocks.fabric import ARRAY_ROWS
from anytile.fpga._codegen.blocks.interface import is_real, number_type
from anytile.fpga._codegen.blocks.plan import Decoupled, Port
from anytile.fpga._codegen.blocks.unit import Language, Unit, narrowed, register, total_type, widened

_ADDER_CLOCKS = 8
_RAM_PORTS = 2


class SweepUnit(Unit):
    def __init__(self, language: Language, plan: Decoupled, kernel: BlockKernel, title: str) -> None:
        super().__init__(language, kernel, title)
        self.plan = plan
        self.names |= plan.scalars
        self._words: dict[int, str] = {}
        """For each of the sweep's `Pop`s and `Push`es, by `id`, the word that it is at."""

        body = kernel.body
        regions = [region for each in body.walk() for region in each.regions]
        used = {value for each in body.walk() for value in each.operands}.union(*(r.yields for r in regions))
        self.scalars = {name: number_type(x.dtype) for x, name in plan.scalars.items() if x in used}
        accesses = (each for each in body.walk() if isinstance(each, block.Move | block.Load | block.Store))
        starts = (f"start{array}" for array in sorted({each.window.array for each in accesses}))
        grid = (f"grid{axis}" for axis in range(kernel.signature.grid_rank))
        self.counts = dict.fromkeys([*starts, *grid, "first_program", "end_program"], "Int64")

    @classmethod
    def compute(cls, language: Language, plan: Decoupled) -> "SweepUnit":
        unit = cls(language, plan, plan.compute, "compute")
        unit.streams = {plan.stream(port): port.word for port in plan.accesses}
        unit.ports = [port for port in plan.ports if port not in plan.accesses]
        return unit

    def lines(self) -> Lines:
        scratches = [
            line
            for number, (scratch, slots) in enumerate(
                zip(self.kernel.scratches, self.plan.slots, strict=False)
            )
            for line in self._held(
                register(scratch.dtype), f"scratch{number}", slots * math.prod(scratch.shape)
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
                start, wide = (
                    literal(identity(combiner, result.dtype), result.dtype),
                    total_type(result, combiner),
                )
                first.append(f"{'float' if is_real(result.dtype) else wide} {part} = {start};")
                if words > 1:
                    before.append(f"{wide} {row} = {start};")
                    last.append(f"{row} = word == 0 ? {part} : {self.combined(result, combiner, row, part)};")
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
        loop = self.language.pipelined(head, [*places, *first, *lanes, *last], self._interval(sweep, words))
        return [*before, *loop, *after]

    def _streams(self, sweep: Sweep, steps: int) -> tuple[Lines, Lines, Lines, Lines]:
        """What moves words: before the loop, at the start and the end of each step, and after the loop.

        A stream carries one block after another. Of several of one array, all but one wait in RAM.
        """
        before, first, last, after = Lines(), Lines(), Lines(), Lines()
        head = f"for (int step = 0; step < {steps}; ++step)"
        pops = [each for each in sweep.instructions if isinstance(each, block.Pop)]
        for number, pop in enumerate(pops):
            port, name = self.plan.port(pop.array, is_output=False), f"word{pop.result.number}"
            if any(later.array == pop.array for later in pops[number + 1 :]):
                before += self._held(port.word, name, steps)
                before += self.language.pipelined(head, [f"{name}[step] = {self._read(port)};"])
                name += "[step]"
            else:
                first.append(f"const {port.word} {name} = {self._read(port)};")
            self._words[id(pop)] = name
        pushes = [each for each in sweep.instructions if isinstance(each, block.Push)]
        for number, push in enumerate(pushes):
            port, name = self.plan.port(push.array, is_output=True), f"sent{len(self._words)}"
            if any(earlier.array == push.array for earlier in pushes[:number]):
                before += self._held(port.word, name, steps)
                name += "[step]"
                after += self.language.pipelined(head, [self._write(port, name)])
            else:
                first.append(f"{port.word} {name} = {{{{0}}}};")
                last.append(self._write(port, name))
            self._words[id(push)] = name
        return before, first, last, after

    def _lanes(self, index: str, width: int, word: str, body: Lines) -> Lines:
        """`body` for each lane of a word, with `index` as its place in a row of `width`."""
        lanes = self.plan.lanes
        if width > lanes and width % lanes:
            body = braces(f"if ({index} < {width})", body)
        place = f"{word} * LANES + lane" if width > lanes else "lane"
        return self.language.unrolled(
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
                isinstance(each, block.Reduce)
                and words > 1
                and total_type(each.result, each.combiner) == "double"
            ):
                clocks = max(clocks, _ADDER_CLOCKS)
        return clocks

    def _each(self, size: int, statement: Callable[[str], str]) -> Lines:
        """For every element of a held block, whose subscript `statement` gets."""
        if size == 1:
            return [statement("")]
        head = f"for (int word = 0; word < {-(-size // self.plan.lanes)}; ++word)"
        return self.language.pipelined(head, self._lanes("k", size, "word", [statement("[k]")]))

    # Values.

    def declare(self, value: Value) -> str:
        return "\n".join(self._local(self.register_type(value), self.name(value), value.size))

    def _local(self, kind: str, name: str, size: int) -> Lines:
        return self._held(kind, name, size) if size > 1 else [f"{kind} {name};"]

    def _held(self, kind: str, name: str, size: int) -> Lines:
        is_word = kind.startswith("Word")
        bits = {"bool": 8, "float": 32, "double": 64}.get(kind) or int("".join(filter(str.isdigit, kind)))
        self.plan.held_bytes += size * bits // 8 * (self.plan.lanes if is_word else 1)
        return self.language.ram(kind, name, size, 1 if is_word else min(size, self.plan.lanes))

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

    # Instructions.

    def program_id(self, instruction: block.ProgramId) -> str:
        axis, rank = instruction.axis, self.kernel.signature.grid_rank
        divided = " / ".join(["program", *(f"grid{later}" for later in range(axis + 1, rank))])
        return f"{divided} % grid{axis}" if axis else divided

    def reduce(self, instruction: block.Reduce) -> str | Lines:
        source, result = instruction.source, instruction.result
        if source.size == 1:
            return super().reduce(instruction)
        total = f"total{result.number}"
        statement = f"{total} = {self.combined(result, instruction.combiner, total, self.element(source))};"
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
            lambda at: f"{total}{at} = {self.combined(result, combiner, total + at, self.name(part) + at)};",
        )
        start = literal(identity(combiner, result.dtype), result.dtype)
        return [
            *self._local(total_type(result, combiner), total, size),
            *self._each(size, lambda at: f"{total}{at} = {start};"),
            *self.rounds(counter, instruction.count, body),
            self.declare(result),
            *self._each(size, lambda at: f"{self.name(result)}{at} = {total}{at};"),
        ]

    def pop(self, instruction: block.Pop) -> Lines:
        result, port = instruction.result, self.plan.port(instruction.array, is_output=False)
        if result.size > 1:
            lines, bits = [], f"{self._words[id(instruction)]}.lane[lane]"
        else:
            lines = [f"const {port.word} word{result.number} = {self._read(port)};"]
            bits = f"word{result.number}.lane[0]"
        value = widened(port.dtype, bits)
        if instruction.fill:
            value = self._filled(instruction.bounds, result.shape, value, instruction.fill)
        return [*lines, *self.define(result, value)]

    def push(self, instruction: block.Push) -> Lines:
        port = self.plan.port(instruction.array, is_output=True)
        bits = narrowed(port.dtype, self.element(instruction.source))
        if instruction.source.size > 1:
            return [f"{self._words[id(instruction)]}.lane[lane] = {bits};"]
        return braces("", [f"const {port.word} sent = {{{{{bits}}}}};", self._write(port, "sent")])

    def load(self, instruction: block.Load) -> str:
        window, shape = instruction.window, instruction.result.shape
        port, place = self.plan.port(window.array, is_output=False), self._address(window, shape)
        return self._filled(
            window.bounds,
            shape,
            widened(port.dtype, self.language.read_element(port, place)),
            instruction.fill,
        )

    def store(self, instruction: block.Store) -> Lines:
        window, source = instruction.window, instruction.source
        port, place = self.plan.port(window.array, is_output=True), self._address(window, source.shape)
        return self.guarded(
            window.bounds,
            source.shape,
            self.language.write_element(port, place, narrowed(port.dtype, self.element(source))),
        )

    def statement(self, instruction: Instruction) -> Lines:
        return [line for text in super().statement(instruction) for line in text.split("\n")]

    def _address(self, window: block.Window, shape: Shape) -> str:
        return f"start{window.array} + {self.address(window, shape)}"

    def _filled(self, bounds: Sequence[block.Index], shape: Shape, value: str, fill: Value | None) -> str:
        tests = " && ".join(self.tests(bounds, shape).values())
        return f"{tests} ? {value} : {self.name(fill or 0)}" if tests else value

    def _read(self, port: Port) -> str:
        return self.language.read(self.plan.stream(port))

    def _write(self, port: Port, word: str) -> str:
        return self.language.write(self.plan.stream(port), word)


class Mover(SweepUnit):
    """Goes over one port's blocks a row at a time. `move_run` is its part in moving the `Run` named `run`."""

    def __init__(self, language: Language, plan: Decoupled, port: Port, verb: str, move_run: Lines) -> None:
        super().__init__(language, plan, plan.accesses[port], f"{verb}_{port.name}")
        self._move_run = move_run

    def move(self, instruction: block.Move) -> Lines:
        window, shape = instruction.window, instruction.shape or (1,)
        *outer, width = shape
        *row_bounds, bound = window.bounds or (1,)
        first = self._address(window, (*outer, 1)[: len(window.strides)])
        count = f"clamped({self.name(bound)}, {width})" if bound != width else str(width)
        if tests := " && ".join(self.tests(row_bounds, tuple(outer)).values()):
            count = f"{tests} ? {count} : 0"
        stride = self.name(window.strides[-1]) if width > 1 else 1
        lines = [f"const Run run = {{{first}, {stride}, {count}, {width}}};", *self._move_run]
        loops = [
            f"for (int i{axis} = 0; i{axis} < {size}; ++i{axis})"
            for axis, size in enumerate(outer)
            if size > 1
        ]
        for head in reversed(loops or [""]):
            lines = braces(head, lines)
        return lines
