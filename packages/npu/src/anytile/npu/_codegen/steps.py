"""Cuts the body of a split kernel into steps.

Only a core's MLIR can acquire an object, and only its C++ has vectors. So loops stay in the MLIR, and each
straight run between them is a step: one C++ function. What a later step needs is kept in the core's memory.

A map is cut at its stages instead, and each step then has a core of its own. It hands the next one a single
object with every value still needed, so a stream that forks and rejoins cannot deadlock at any depth.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from anytile import CompileError
from anytile.backend import BlockKernel
from anytile.backend.dtypes import FLOAT32, INT64, DType
from anytile.backend.ir import Index, Instruction, Value, Window, block, split

LANES = 16
"""Of a vector."""
PANEL = 8
"""Of a product's operand, as in kernels/npu/matmul.h."""
ALIGNMENT = 64
SCALARS = -1
"""The array that holds the kernel's scalars, other than its sizes and strides."""

Sizes: TypeAlias = Mapping[str, int]
"""Of a block, along the axes "rows", "columns" and "inner"."""

_STRAIGHT = (
    block.Pop,
    block.Push,
    block.Keep,
    block.Recall,
    block.Apply,
    block.Cast,
    block.Stage,
    block.Broadcast,
)


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


@dataclass(frozen=True)
class Port:
    """A block that a step pops or pushes. It lies row-major in an object."""

    name: str
    array: int
    dtype: DType
    axes: tuple[str, ...]
    """Those that it varies along, outermost first."""
    is_written: bool = False
    window: Window | None = field(default=None, compare=False)
    """None for the scalars, and for what one stage hands to the next."""
    repeats: int = 1

    @property
    def is_handed_on(self) -> bool:
        return self.window is None and self.array != SCALARS

    def shape(self, sizes: Sizes) -> list[int]:
        """A product's operand has whole vectors of columns, and its last axis is whole panels."""
        units = {self.axes[-1]: PANEL, "columns": LANES} if "inner" in self.axes else {}
        return [round_up(sizes[axis], units.get(axis, 1)) for axis in self.axes]

    def nbytes(self, sizes: Sizes) -> int:
        return round_up(self.repeats * math.prod(self.shape(sizes)) * self.dtype.itemsize, ALIGNMENT)


@dataclass(eq=False)
class Step:
    instructions: list[Instruction]
    counter: Value | None = None
    count: int = 1
    """The rounds of the loop whose body it is."""
    ports: dict[tuple[int, bool], Port] = field(default_factory=dict)
    """By their array, and whether they are written."""
    bound: Index | None = None
    """How much of the axis that it sums along is inside the array."""

    def side(self, is_written: bool) -> list[Port]:
        return [port for port in self.ports.values() if port.is_written == is_written]


class Steps:
    def __init__(self, kernel: BlockKernel, indices: Mapping[str, int]) -> None:
        self.kernel, self.name = kernel, kernel.signature.name
        reader, body, writer = (part.body for part in split(kernel, reader_fills=False))
        arguments = list(zip(body.arguments, kernel.signature.scalars, strict=True))
        self.scalars = [value for value, parameter in arguments if parameter.name not in indices]
        self.known: dict[Index, int] = {
            value: indices[each.name] for value, each in arguments if each.name in indices
        }
        self.formulas = {
            each.result: each
            for each in kernel.body.walk()
            if isinstance(each, block.Constant) or (each.results and each.results[0].dtype == INT64)
        }
        """Constants, and arithmetic on indices. No step has these."""
        self.kept = {n: Value(-1, each.dtype, each.shape) for n, each in enumerate(kernel.scratches)}
        """What each of the core's slots holds."""

        self._windows: dict[int, deque[Window]] = defaultdict(deque)
        for move in (*reader.walk(), *writer.walk()):
            if isinstance(move, block.Move):
                self._windows[move.window.array].append(move.window)
        self.dot = next((each for each in body.walk() if isinstance(each, block.Dot)), None)
        shapes = [each.source.shape for each in body.walk() if isinstance(each, block.Push | block.Reduce)]
        rows, columns = (1, *max(shapes))[-2:]
        self.sizes = {"rows": rows, "columns": columns, "inner": self.dot.left.shape[1] if self.dot else 1}
        self.is_flat = len(shapes[0]) == 1

        # A block of one row does not show what is the same in every row. Its C++ can still be a taller one's.
        self._in_every_row: set[Value] = set()
        for each in kernel.body.walk():
            is_repeated = isinstance(each, block.Load) and self.known.get(each.window.strides[0]) == 0
            follows = all(value in self._in_every_row or not value.shape for value in each.operands)
            if is_repeated or (isinstance(each, block.Apply | block.Cast | block.Stage) and follows):
                self._in_every_row.add(each.result)

        steps = self._cut(body.instructions)
        self.cores = [[step] for step in self._stages(steps[0])] if len(steps) == 1 else [steps]
        """The steps of each core that a program passes through."""

    def axes(self, value: Value) -> tuple[str, ...]:
        named = zip(("rows", "columns"), (1, *value.shape)[-2:] if value.shape else (0, 0), strict=True)
        found = tuple(axis for axis, size in named if size == self.sizes[axis])
        return tuple(axis for axis in found if axis != "rows" or value not in self._in_every_row)

    def slot(self, value: Value) -> int:
        self.kept.setdefault(number := len(self.kernel.scratches) + value.number, value)
        return number

    def kept_floats(self, sizes: Sizes) -> int:
        """A slot has a block of whole vectors, or two floats for each row."""
        rows, blocks = sizes["rows"], sum("columns" in self.axes(value) for value in self.kept.values())
        per_row = 2 * (len(self.kept) - blocks) * round_up(rows, LANES)
        return blocks * rows * round_up(sizes["columns"], LANES) + per_row

    def _cut(self, instructions: Iterable[Instruction]) -> list[Step]:
        steps = [Step([])]
        for each in instructions:
            if not isinstance(each, block.Loop | block.Fold):
                steps[-1].instructions += self._straight([each])
                continue
            inside, yields = list(each.body.instructions), each.body.yields
            # A reduction or a product adds to the slot of its loop's result.
            totals = [i for i in inside if isinstance(i, block.Reduce | block.Dot) and i.results == yields]
            inside = self._straight(i for i in inside if i not in totals)
            inside += [replace(total, results=each.results) for total in totals]
            if isinstance(each, block.Loop):
                steps[-1].instructions.append(block.Keep((), self.slot(each.result), 0, each.initial[0], ()))
            count = each.count if isinstance(each.count, int) else self.known[each.count]
            steps += [Step(inside, each.body.arguments[0], count), Step([])]

        steps = [step for step in steps if step.instructions]
        homes = {value: step for step in steps for each in step.instructions for value in each.results}
        for step in steps:
            for value in _uses(step.instructions):
                if value in self.scalars:
                    step.instructions.insert(0, block.Pop((value,), SCALARS))
                elif (home := homes.get(value, step)) is not step:
                    is_total = home.counter is not None
                    if not is_total and value not in self.kept.values():
                        home.instructions.append(block.Keep((), self.slot(value), 0, value, ()))
                    step.instructions.insert(0, block.Recall((value,), self.slot(value), 0))
        for step in steps:
            self._connect(step)
        return steps

    def _straight(self, instructions: Iterable[Instruction]) -> list[Instruction]:
        found = [each for each in instructions if self.formulas.keys().isdisjoint(each.results)]
        if other := next((each for each in found if not isinstance(each, _STRAIGHT)), None):
            raise CompileError(
                f"cannot compile {self.name} for the NPU: it has no {type(other).__name__} there{other.line}"
            )
        return found

    def _connect(self, step: Step) -> None:
        for each in step.instructions:
            if isinstance(each, block.Reduce):
                step.bound = each.bound
            if not isinstance(each, block.Pop | block.Push):
                continue
            if each.array == SCALARS:
                step.ports[SCALARS, False] = Port("scalars", SCALARS, FLOAT32, (), repeats=len(self.scalars))
                continue
            array, window = self.kernel.signature.arrays[each.array], self._windows[each.array].popleft()
            axes = self.axes(each.source if isinstance(each, block.Push) else each.result)
            if self.dot and each.results == (self.dot.left,):
                axes, step.bound = ("rows", "inner"), window.bounds[1]
                if window.strides[1] != 1:
                    axes, window = axes[::-1], _transposed(window)
            elif self.dot and each.results == (self.dot.right,):
                axes = ("inner", "columns")
                # An axis of one element has the stride 1 too.
                inner, columns = (self.known[size] for size in self._lengths("inner", "columns"))
                if window.strides[0] == 1 and (window.strides[1] != 1 or inner > columns == 1):
                    axes, window = axes[::-1], _transposed(window)
            port = Port(array.name, each.array, array.dtype, axes, array.is_written, window)
            step.ports[each.array, array.is_written] = port

    def _lengths(self, *names: str) -> list[Value]:
        parameters = [each.name for each in self.kernel.signature.scalars]
        return [self.kernel.body.arguments[parameters.index(name)] for name in names]

    def _stages(self, whole: Step) -> list[Step]:
        levels: dict[Value, int] = defaultdict(int)
        """The stage that first has each value."""
        sources: dict[Value, tuple[int, DType]] = {}
        """For what is popped or staged: the stage after which it is handed on, and as what."""
        for each in whole.instructions:
            level = max((levels[operand] for operand in each.operands), default=0)
            if isinstance(each, block.Pop):
                sources[each.result] = (
                    0,
                    each.result.dtype if each.array == SCALARS else whole.ports[each.array, False].dtype,
                )
            elif isinstance(each, block.Stage):
                sources[each.result] = level, each.precision
            levels |= dict.fromkeys(each.results, level + isinstance(each, block.Stage))
        computed = [each for each in whole.instructions if each.results]
        count = max((levels[operand] for each in computed for operand in each.operands), default=0)

        steps, ports = [], whole.side(is_written=True)
        pushes: list[Instruction] = [each for each in whole.instructions if not each.results]
        for stage in reversed(range(count + 1)):
            given = {value: dtype for value, (level, dtype) in sources.items() if level < stage}
            body = _needed([*computed, *pushes], given)
            handed = {-2 - value.number: value for value in _uses(body) if value in given}
            reads = [Port(f"x{n}", a, given[v], self.axes(v)) for n, (a, v) in enumerate(handed.items())]
            ports = [*(reads if stage else whole.side(is_written=False)), *ports]
            pops = [block.Pop((value,), array) for array, value in handed.items()]
            steps.append(Step([*pops, *body], ports={(each.array, each.is_written): each for each in ports}))
            pushes = [block.Push((), array, value) for array, value in handed.items()]
            ports = [replace(port, name=f"y{port.name[1:]}", is_written=True) for port in reads]
        return steps[::-1]


def _transposed(window: Window) -> Window:
    return replace(window, strides=window.strides[::-1], bounds=window.bounds[::-1])


def _uses(instructions: Iterable[Instruction]) -> list[Value]:
    return list(dict.fromkeys(operand for each in instructions for operand in each.operands))


def _needed(instructions: Sequence[Instruction], given: Collection[Value]) -> list[Instruction]:
    """Those without results, and what they are made from, as far back as `given`."""
    wanted, found = set[Value](), []
    for each in reversed(instructions):
        if not each.results or (each.result in wanted and each.result not in given):
            wanted.update(each.operands)
            found.append(each)
    return found[::-1]
