"""A block kernel as C++ that works an element at a time, with a method for each kind of instruction.

A vendor gives its own table of operations, and overrides what its language does differently. The text
calls the few helpers in `anytile/scalar.hpp`.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from anytile._dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    INT64,
    ByType,
    DType,
    Shape,
    computed_type,
    is_float,
)
from anytile._ir import block
from anytile._ir.block import BlockKernel, Index, Instruction, Region, Value, Window
from anytile._ir.function import row_major_strides
from anytile._ir.primitives import Primitive, identity
from anytile._passes.sweeps import Sweep, Sweeps

Lines = list[str]

_TYPES = ByType({BOOL: "bool", FLOAT16: "Float16", BFLOAT16: "BFloat16", FLOAT32: "float"})


def braces(head: str, body: Iterable[str], tail: str = "") -> Lines:
    inside = [line if line.startswith("#") else f"  {line}" for line in body]
    return [f"{head} {{".lstrip(), *inside, f"}}{tail}"]


def c_type(dtype: DType) -> str:
    """As an array holds it."""
    return _TYPES.get(dtype) or dtype.name.replace("int", "Int").replace("uI", "UI")


def literal(number: object, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if number else "false"
    if not is_float(dtype):
        whole = int(number)  # type: ignore[call-overload]
        return (
            str(whole) if dtype == INT64 and abs(whole) < 2**31 else f"{c_type(dtype)}({whole % 2**64:#x}u)"
        )
    real = np.float32(number)  # type: ignore[arg-type]
    if not np.isfinite(real):
        return "not_a_number" if np.isnan(real) else "infinity" if real > 0 else "-infinity"
    return np.format_float_scientific(real, trim="0").removesuffix("e+00") + "f"


class Renderer:
    """The text names the kernel's arrays and scalars as its signature does, and the program's place `id`."""

    operations: ClassVar[Mapping[Primitive, str]] = {
        Primitive.ADD: "{} + {}",
        Primitive.SUBTRACT: "{} - {}",
        Primitive.MULTIPLY: "{} * {}",
        Primitive.DIVIDE: "{} / {}",
        Primitive.NEGATIVE: "-({})",
        Primitive.BITWISE_AND: "{} & {}",
        Primitive.BITWISE_OR: "{} | {}",
        Primitive.BITWISE_XOR: "{} ^ {}",
        Primitive.LESS: "{} < {}",
        Primitive.LESS_EQUAL: "{} <= {}",
        Primitive.EQUAL: "{} == {}",
    }
    """Any other primitive is the function of its name."""

    def __init__(self, kernel: BlockKernel) -> None:
        self.kernel = kernel
        self.sweeps = Sweeps(kernel.body)
        scalars = zip(kernel.body.arguments, kernel.signature.scalars, strict=True)
        self.names = {value: parameter.name for value, parameter in scalars}
        for instruction in kernel.body.walk():
            if isinstance(instruction, block.Constant):
                self.names[instruction.result] = literal(instruction.value, instruction.result.dtype)
        self.sweep_in_hand = Sweep(())
        self.extent: Sequence[Index] = ()

    def body(self) -> Lines:
        """One program."""
        return self.region(self.kernel.body)

    def region(self, region: Region) -> Lines:
        return self.steps(self.sweeps.of(region))

    def steps(self, steps: Iterable[Sweep | Instruction]) -> Lines:
        lines = []
        for step in steps:
            if isinstance(step, Sweep):
                self.sweep_in_hand, self.extent = step, step.extent(self.sweeps.held)
                held = sorted(step.defined & self.sweeps.held, key=lambda value: value.number)
                lines += [*map(self.declare, held), *self.sweep(step)]
                self.sweep_in_hand, self.extent = Sweep(()), ()
            elif not isinstance(step, block.Constant):
                lines += self.statement(step)
        return lines

    def sweep(self, sweep: Sweep) -> Lines:
        reductions = [each for each in sweep.instructions if isinstance(each, block.Reduce)]
        *outer, last = range(len(sweep.shape))
        body = [line for instruction in sweep.instructions for line in self.statement(instruction)]
        lines = [f"{self.total(each.result, each.combiner)};" for each in reductions]
        lines += self.count(last, body)
        lines += [f"{self.held_element(each.result)} = total{each.result.number};" for each in reductions]
        return self.nest(outer, lines)

    def nest(self, axes: Sequence[int], lines: Lines) -> Lines:
        for axis in reversed(axes):
            lines = self.count(axis, lines)
        return lines

    def count(self, axis: int, body: Lines) -> Lines:
        if self.sweep_in_hand.shape[axis] == 1 and self.extent[axis] == 1:
            return body
        return braces(f"for (Int64 i{axis} = 0; i{axis} < {self.name(self.extent[axis])}; ++i{axis})", body)

    def statement(self, instruction: Instruction) -> Lines:
        kind = re.sub(r"\B(?=[A-Z])", "_", type(instruction).__name__).lower()
        text: str | Lines = getattr(self, kind)(instruction)
        return self.define(instruction.result, text) if isinstance(text, str) else text

    # Values.

    def name(self, value: Index) -> str:
        return str(value) if isinstance(value, int) else self.names.get(value, f"v{value.number}")

    def register_type(self, value: Value) -> str:
        return c_type(computed_type(value.dtype))

    def declare(self, value: Value) -> str:
        kind = self.register_type(value)
        return f"{f'Held<{kind}, {value.size}>' if value.size > 1 else kind} {self.name(value)};"

    def define(self, value: Value, expression: str) -> Lines:
        lines = [f"const {self.register_type(value)} {self.element(value)} = {expression};"]
        if value in self.sweep_in_hand.defined and value in self.sweeps.held:
            lines.append(f"{self.held_element(value)} = {self.element(value)};")
        return lines

    def element(self, value: Value) -> str:
        """Its element at the sweep's position."""
        return f"e{value.number}" if value in self.sweep_in_hand.defined else self.held_element(value)

    def held_element(self, value: Value, place: str | None = None) -> str:
        return (
            f"{self.name(value)}[{place or self.place(value.shape)}]" if value.size > 1 else self.name(value)
        )

    def place(self, shape: Shape, positions: Sequence[str] | None = None) -> str:
        """Of the sweep's position, or another, in a row-major block."""
        positions = positions or [f"i{axis}" for axis in range(len(shape))]
        return self.dot_product(zip(positions, row_major_strides(shape), strict=True), shape) or "0"

    def dot_product(self, terms: Iterable[tuple[str, Index]], shape: Shape) -> str:
        kept = (term for term, size in zip(terms, shape, strict=True) if size > 1)
        return " + ".join(name if stride == 1 else f"{name} * {self.name(stride)}" for name, stride in kept)

    def address(self, window: Window, shape: Shape) -> str:
        within = self.dot_product(((f"i{axis}", stride) for axis, stride in enumerate(window.strides)), shape)
        return " + ".join(filter(None, (self.name(window.offset), within)))

    def tests(self, bounds: Sequence[Index], shape: Shape) -> dict[int, str]:
        """For each axis on which the sweep may pass `bounds`, the test that it has not."""
        extent = self.extent or shape
        return {
            axis: f"{f'i{axis}' if size > 1 else 0} < {self.name(bound)}"
            for axis, (bound, end, size) in enumerate(zip(bounds, extent, shape, strict=True))
            if bound not in (end, size)
        }

    def guarded(self, bounds: Sequence[Index], shape: Shape, statement: str) -> Lines:
        tests = " && ".join(self.tests(bounds, shape).values())
        return [f"if ({tests}) {statement}" if tests else statement]

    def operation(self, primitive: Primitive, *arguments: str) -> str:
        if template := self.operations.get(primitive):
            return template.format(*arguments)
        return f"{primitive}({', '.join(arguments)})"

    def total(self, value: Value, combiner: Primitive) -> str:
        """Declares the running total of a reduction. A float's is a double, so it can run for long."""
        wide = "double" if is_float(value.dtype) else c_type(value.dtype)
        return f"{wide} total{value.number} = {literal(identity(combiner, value.dtype), value.dtype)}"

    def combine(self, total: str, combiner: Primitive, term: str) -> str:
        return f"{total} = {self.operation(combiner, total, term)};"

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> Lines:
        """All at once, as a source may be one of the targets."""
        pairs = list(zip(targets, sources, strict=True))
        if len(pairs) < 2:
            return [f"{self.name(target)} = {self.name(source)};" for target, source in pairs]
        copies = [f"const auto next{target.number} = {self.name(source)};" for target, source in pairs]
        return braces("", [*copies, *(f"{self.name(target)} = next{target.number};" for target in targets)])

    # Instructions. Each gives the expression of its result, or whole statements.

    def program_id(self, instruction: block.ProgramId) -> str:
        return f"id[{instruction.axis}]"

    def iota(self, instruction: block.Iota) -> str:
        return f"i{instruction.axis}" if instruction.result.shape[instruction.axis] > 1 else "0"

    def apply(self, instruction: block.Apply) -> str:
        return self.operation(instruction.primitive, *map(self.element, instruction.arguments))

    def cast(self, instruction: block.Cast) -> str:
        return f"convert<{c_type(instruction.result.dtype)}>({self.element(instruction.source)})"

    def stage(self, instruction: block.Stage) -> str:
        return f"convert<{c_type(instruction.precision)}>({self.element(instruction.source)})"

    def broadcast(self, instruction: block.Broadcast) -> str:
        return self.element(instruction.source)

    def reshape(self, instruction: block.Reshape) -> str:
        return self.held_element(instruction.source, self.place(instruction.result.shape))

    def transpose(self, instruction: block.Transpose) -> str:
        return self.held_element(instruction.source, self.place(instruction.source.shape, ["i1", "i0"]))

    def load(self, instruction: block.Load) -> str:
        return self._from_memory(instruction.window, instruction.result, instruction.fill)

    def gather(self, instruction: block.Gather) -> str:
        return self._from_memory(
            instruction.window, instruction.result, None, f" + {self.element(instruction.offsets)}"
        )

    def _from_memory(self, window: Window, result: Value, fill: Value | None, beyond: str = "") -> str:
        array = self.kernel.signature.arrays[window.array].name
        if result.dtype == BOOL:  # NumPy takes any byte but 0 for true, and C++ only 1
            array = f"reinterpret_cast<const UInt8*>({array})"
        loaded = f"{self.register_type(result)}({array}[{self.address(window, result.shape)}{beyond}])"
        if tests := " && ".join(self.tests(window.bounds, result.shape).values()):
            return f"{tests} ? {loaded} : {self.name(fill or 0)}"
        return loaded

    def store(self, instruction: block.Store) -> Lines:
        window, source = instruction.window, instruction.source
        place = f"{self.kernel.signature.arrays[window.array].name}[{self.address(window, source.shape)}]"
        return self.guarded(window.bounds, source.shape, f"store({place}, {self.element(source)});")

    def reduce(self, instruction: block.Reduce) -> str | Lines:
        source, result = instruction.source, instruction.result
        if source.size == 1:
            start = literal(identity(instruction.combiner, result.dtype), result.dtype)
            return f"{self.name(instruction.bound)} ? {self.element(source)} : {start}"
        statement = self.combine(f"total{result.number}", instruction.combiner, self.element(source))
        return self.guarded((*source.shape[:-1], instruction.bound), source.shape, statement)

    def dot(self, instruction: block.Dot) -> Lines:
        left, right, result = instruction.left, instruction.right, instruction.result
        kind, total = self.register_type(result), f"total{result.number}"
        a = self.held_element(left, self.place(left.shape, ["i0", "k"]))
        b = self.held_element(right, self.place(right.shape, ["k", "i1"]))
        return [
            f"{kind} {total} = 0;",
            f"for (Int64 k = 0; k < {left.shape[1]}; ++k) {total} += {kind}({a}) * {kind}({b});",
            *self.define(result, f"{self.element(instruction.accumulator)} + {total}"),
        ]

    def slot(self, scratch: int, slot: Index) -> str:
        shape = self.kernel.scratches[scratch].shape
        return f"scratch{scratch}[{self.name(slot)} * {math.prod(shape)} + {self.place(shape)}]"

    def keep(self, instruction: block.Keep) -> Lines:
        return [f"{self.slot(instruction.scratch, instruction.slot)} = {self.element(instruction.source)};"]

    def recall(self, instruction: block.Recall) -> str:
        return self.slot(instruction.scratch, instruction.slot)

    def rounds(self, counter: Value, count: Index, body: Lines) -> Lines:
        name = self.name(counter)
        return braces(f"for (Int64 {name} = 0; {name} < {self.name(count)}; ++{name})", body)

    def loop(self, instruction: block.Loop) -> Lines:
        body, results = instruction.body, instruction.results
        counter, *carried = body.arguments
        self.names |= {value: self.name(result) for value, result in zip(carried, results, strict=True)}
        return [
            *map(self.declare, results),
            *self.assign(results, instruction.initial),
            *self.rounds(
                counter, instruction.count, [*self.region(body), *self.assign(carried, body.yields)]
            ),
        ]

    def fold(self, instruction: block.Fold) -> Lines:
        body, (counter,) = self.region(instruction.body), instruction.body.arguments
        if not instruction.combiner:
            return self.rounds(counter, instruction.count, body)
        result, (part,) = instruction.result, instruction.body.yields
        each, total = f"for (Int64 k = 0; k < {result.size}; ++k)", f"total{result.number}[k]"
        declaration, start = self.total(result, instruction.combiner).split(" = ")
        body.append(f"{each} {self.combine(total, instruction.combiner, self.held_element(part, 'k'))}")
        return [
            f"{declaration}[{result.size}];",
            f"{each} {total} = {start};",
            *self.rounds(counter, instruction.count, body),
            self.declare(result),
            f"{each} {self.held_element(result, 'k')} = {total};",
        ]

    def branch(self, instruction: block.Branch) -> Lines:
        if_true, if_false = (
            [*self.region(arm), *self.assign(instruction.results, arm.yields)] for arm in instruction.regions
        )
        lines = braces(f"if ({self.name(instruction.condition)})", if_true)[:-1] + braces("} else", if_false)
        return [*map(self.declare, instruction.results), *lines]
