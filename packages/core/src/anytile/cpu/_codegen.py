"""Renders a block kernel as C++ on the vectors of kernels/cpu."""

import itertools
import math
from collections.abc import Collection, Sequence

from anytile._dtypes import BFLOAT16, FLOAT32, DType, computed_type, is_float
from anytile._ir import block
from anytile._ir.block import BlockKernel, Index, Instruction, Region, Value, Window
from anytile._ir.primitives import COMPARISONS, Primitive, cost, identity
from anytile._passes.render import Lines, Renderer, braces, c_type, literal
from anytile._passes.sweeps import Sweep

_MOST_INLINED_COST = 150  # beyond this, inlining buys little and takes the compiler long
_LEAST_TABLE_COST = 8
_WIDEST_VECTOR = 16
_ON_HALVES = {Primitive.WHERE, Primitive.FLOOR_DIVIDE, Primitive.REMAINDER}
_NEUTRAL = {Primitive.MULTIPLY: 1.0, Primitive.SUBTRACT: 0.0}


def generate(kernel: BlockKernel) -> str:
    return _VectorRenderer(kernel).text()


def suits_table(kernel: BlockKernel) -> bool:
    """Whether it maps one contiguous bf16 array to another, at a cost that looking it up might beat."""
    signature = kernel.signature
    is_map = [each.name for each in signature.scalars] == ["columns"] and signature.grid_rank == 1
    accesses = list(kernel.body.accesses())
    is_contiguous = [each.window.strides for each in accesses] == [(1,), (1,)]
    is_bfloat16 = [each.dtype for each in signature.arrays] == [BFLOAT16, BFLOAT16]
    return is_map and is_contiguous and is_bfloat16 and _cost(kernel.body) >= _LEAST_TABLE_COST


def _cost(region: Region) -> int:
    """Of a vector on the usual path, which a branch is not on."""
    total = 0
    for each in region.instructions:
        if not isinstance(each, block.Branch):
            total += sum(map(_cost, each.regions))
        if any(value.size > 1 for value in (*each.results, *each.operands)):
            total += (
                cost(each.primitive)
                if isinstance(each, block.Apply)
                else 5
                if isinstance(each, block.Stage)
                else 1
            )
    return total


def _whole_values(body: Region, held: Collection[Value]) -> set[Value]:
    """The narrow integers that go a whole block to a vector: those that are loaded, and their arithmetic."""
    found, is_worthwhile = set[Value](), False
    for each in body.walk():
        match each:
            case block.Load(_, window, None) if window.strides[-1:] == (1,):
                pass
            case block.Apply() | block.Cast() if all(x in found or x.size == 1 for x in each.operands):
                pass
            case block.Store(_, window, source) if window.strides[-1:] != (1,) and source in found:
                return set()
            case _:
                continue
        value, is_arithmetic = each.result, isinstance(each, block.Apply)
        is_narrow = value.dtype.kind in "iu" and value.dtype.itemsize <= 2 and value.shape[-1:] > (1,)
        if is_narrow and value not in held and getattr(each, "primitive", None) not in _ON_HALVES:
            found.add(value)
            is_worthwhile |= is_arithmetic
    return found if is_worthwhile else set()


class _VectorRenderer(Renderer):
    """A sweep takes two vectors of its last axis at a time. Single elements are rendered as in the base."""

    def __init__(self, kernel: BlockKernel) -> None:
        super().__init__(kernel)
        self._cost = _cost(kernel.body)
        self._is_compact = self._cost > _MOST_INLINED_COST
        self._steps = self.sweeps.of(kernel.body)
        self._sums: Value | None = None
        if kernel.library:
            self._leave_the_product_to_the_library()
        self._is_interleaved = self._moves_only_contiguous_bfloat16()
        # A row's first pass is too quick to hide the wait for memory, so its second fetches the next row.
        self._passes = [each.body for each in kernel.body.instructions if isinstance(each, block.Fold)]
        self._definitions = {value: each for each in kernel.body.walk() for value in each.results}
        self._whole = set() if self._sums else _whole_values(kernel.body, self.sweeps.held)
        self._neutral: dict[Value, Primitive] = {}
        self._before: Lines = []
        self._after: Lines = []

    def text(self) -> str:
        signature = self.kernel.signature
        arrays = [
            f"{'const ' * (not each.is_written)}auto* {each.name} = launch.array<{c_type(each.dtype)}>({n});"
            for n, each in enumerate(signature.arrays)
        ]
        maybe_unused = "[[maybe_unused]] " * bool(self._sums)
        scalars = [
            f"{maybe_unused}const auto {each.name} = launch.scalar<{c_type(each.dtype)}>({n});"
            for n, each in enumerate(signature.scalars)
        ]
        body = [*arrays, *scalars, *(self._product() if self._sums else self._programs())]
        entry = 'extern "C" void run(const Launch& launch)'
        functions = braces(entry, body)
        if joining := self._joining_short_rows():
            functions = [
                *braces("static void run_rows(const Launch& launch)", body),
                "",
                *braces(entry, joining),
            ]
        lines = [
            f"// {signature.name}, generated by anytile.",
            *["#define ANYTILE_LONG [[gnu::noinline]] inline"] * self._is_compact,
            '#include "grid.hpp"',
            *['#include "matmul.hpp"'] * bool(self._sums),
            *['#include "narrow.hpp"'] * bool(self._whole),
            *['#include "short_rows.hpp"'] * bool(joining),
            "\nnamespace anytile::cpu {\n",
            *functions,
            "\n}  // namespace anytile::cpu\n",
        ]
        return "\n".join(lines)

    def _joining_short_rows(self) -> Lines:
        """For a map of matrices whose arrays all run along their rows."""
        kernel, scalars = self.kernel, self.kernel.body.arguments
        accesses = list(kernel.body.accesses())
        strides = {each.window.array: each.window.strides for each in accesses}
        names = [each.name for each in kernel.signature.scalars]
        if (
            kernel.signature.grid_rank != 2
            or "columns" not in names
            or any(
                each.regions or isinstance(each, block.Iota | block.Gather | block.Reshape)
                for each in kernel.body.instructions
            )
            or any(between not in scalars or along != 1 for between, along in strides.values())
        ):
            return []
        layouts = ", ".join(
            f"{{{scalars.index(strides[number][0])}, sizeof({c_type(each.dtype)})}}"
            for number, each in enumerate(kernel.signature.arrays)
        )
        call = f"join_short_rows<{len(strides)}, {len(scalars)}>"
        return [f"{call}(launch, /*columns=*/{names.index('columns')}, {{{layouts}}}, run_rows);"]

    def _programs(self) -> Lines:
        scratches, offset = [], "0"
        for number, each in enumerate(self.kernel.scratches):
            kind = c_type(computed_type(each.dtype))
            scratches.append(f"auto* const scratch{number} = program.scratch<{kind}>({offset});")
            pairs = f"{self.name(each.slots)} * {math.prod(each.shape[:-1])} * {_pairs(each.shape)}"
            offset = f"{offset} + {pairs} * sizeof(PairOf<{kind}>)".removeprefix("0 + ")
        program = (
            "const Program& program"
            if self._passes or scratches
            else "[[maybe_unused]] const Program& program"
        )
        rank = self.kernel.signature.grid_rank
        head = f"for_each_program<{rank}>(launch, /*cost=*/{self._cost}, /*scratch_bytes=*/{offset}"
        return braces(
            f"{head}, [=](const Int64* id, {program}) ANYTILE_BODY", [*scratches, *self.body()], ");"
        )

    # The matmul library computes the sums, and calls what follows them on each run of a row.

    def _leave_the_product_to_the_library(self) -> None:
        loop = next(step for step in self._steps if isinstance(step, block.Loop))
        *others, epilogue = self._steps
        assert isinstance(epilogue, Sweep)
        self._sums, width = loop.result, epilogue.extent(self.sweeps.held)[-1]
        assert isinstance(width, Value)
        self.names[width] = "count"
        needed = {operand for each in epilogue.instructions for operand in each.operands} - {
            width,
            loop.result,
        }
        self._steps = [epilogue]
        for step in reversed(others):
            if isinstance(step, Instruction) and needed.intersection(step.results):
                needed.update(step.operands)
                self._steps.insert(0, step)

    @property
    def _factor_type(self) -> DType:
        assert self.kernel.library
        return self.kernel.signature.arrays[self.kernel.library.arrays[0]].dtype

    def _product(self) -> Lines:
        library, rank = self.kernel.library, self.kernel.signature.grid_rank
        assert library
        rows, columns, inner, *strides = map(self.name, library.arguments)
        left, right = (self.kernel.signature.arrays[array].name for array in library.arrays)
        sizes = f"Size({rows}), Size({columns}), Size({inner}), {rank - 2}"
        epilogue = "[=](const Int64* id, Size count, const Pair* sums, Size stride) ANYTILE_BODY"
        return [
            f"const Int64 left_strides[] = {{{', '.join(strides[:rank])}}};",
            f"const Int64 right_strides[] = {{{', '.join(strides[rank:])}}};",
            f"const Product<{c_type(self._factor_type)}> product{{",
            f"    {left}, {right}, {sizes}, left_strides, right_strides}};",
            *braces(f"for_each_product<{rank}>(launch, product, {epilogue}", self.steps(self._steps), ");"),
        ]

    def _moves_only_contiguous_bfloat16(self) -> bool:
        """Then no lane has to be in order, and every NaN has the low bits that block.hpp counts on."""
        regions = [] if self._sums else [r for each in self.kernel.body.walk() for r in each.regions]
        steps = [*self._steps, *(step for region in regions for step in self.sweeps.of(region))]
        for each in (each for step in steps if isinstance(step, Sweep) for each in step.instructions):
            is_strided = isinstance(each, block.Load | block.Store) and each.window.strides[-1] != 1
            is_held = any(value.size > 1 and value in self.sweeps.held for value in each.results)
            if (
                is_strided
                or is_held
                or isinstance(each, block.Iota | block.Transpose | block.Reshape | block.Dot)
            ):
                return False
        arrays = self.kernel.signature.arrays
        carries = not self._sums and any(value.size > 1 for value in self.sweeps.held)
        return not carries and all(array.dtype == BFLOAT16 for array in arrays)

    # Sweeps.

    def sweep(self, sweep: Sweep) -> Lines:
        """A norm scales by 1 and corrects by 0 in all but extreme rows, so its last pass has two versions."""
        general, is_last = (
            self._loops(sweep),
            any(isinstance(each, block.Store) for each in sweep.instructions),
        )
        neutral = {
            operand: each.primitive
            for each in sweep.instructions
            if isinstance(each, block.Apply) and each.primitive in _NEUTRAL
            for operand in each.arguments[each.primitive is Primitive.SUBTRACT :]
            if operand.size == 1 and self._may_be(operand, _NEUTRAL[each.primitive])
        }
        if not (neutral and is_last and self._passes) or self._is_compact:
            return general
        self._neutral = neutral
        usual, self._neutral = self._loops(sweep), {}
        tests = " && ".join(
            f"same_bits({self.name(value)}, {_NEUTRAL[use]}f)" for value, use in neutral.items()
        )
        return braces(f"if ({tests})", usual)[:-1] + braces("} else", general)

    def _may_be(self, value: Value, number: float, depth: int = 2) -> bool:
        match self._definitions.get(value):
            case block.Constant() as constant:
                return depth < 2 and value.dtype == FLOAT32 and constant.value == number
            case block.Apply(_, Primitive.WHERE, (_, *choices)) if depth:
                return any(self._may_be(choice, number, depth - 1) for choice in choices)
            case block.Apply(_, Primitive.DIVIDE, (dividend, _)) if depth and not number:
                return self._may_be(dividend, number, depth - 1)
        return False

    def _loops(self, sweep: Sweep) -> Lines:
        self._before, self._after = [], []
        halves = []
        for each in sweep.instructions:
            if self._whole.isdisjoint([each.source] if isinstance(each, block.Store) else each.results):
                halves += self.statement(each)
            else:
                self._on_whole_blocks(each)
        unroll = f"#pragma GCC unroll {1 if self._is_compact else 2}"
        loop = [unroll, *braces("for (int half = 0; half < 2; ++half)", halves)]
        body = [*dict.fromkeys(self._before), *loop * bool(halves), *self._after]
        reductions = [each for each in sweep.instructions if isinstance(each, block.Reduce)]
        lines = [
            f"Total<{each.combiner.title()}, {self.register_type(each.result)}> total{each.result.number}"
            f"({literal(identity(each.combiner, each.result.dtype), each.result.dtype)});"
            for each in reductions
        ]
        lines += braces(
            f"for_each_block(0, {self.name(self.extent[-1])}, [&](Block block) ANYTILE_BODY", body, ");"
        )
        lines += [
            f"{self.held_element(each.result)} = total{each.result.number}.result();" for each in reductions
        ]
        return self.nest(range(len(sweep.shape) - 1), lines)

    def _on_whole_blocks(self, instruction: Instruction) -> None:
        def whole(value: Value) -> str:
            kind = c_type(value.dtype)
            return f"w{value.number}" if value.size > 1 else f"(Whole<{kind}>{{}} + {self.name(value)})"

        match instruction:
            case block.Load((value,), window) | block.Store((), window, value):
                pointer, part = self._pointer(window, value)[0], self._within(window.bounds, value.shape)
                if not instruction.results:
                    self._prefetch(instruction, pointer)
                    self._after.append(f"store_whole({part}, {pointer}, {whole(value)});")
                    return
                text = f"load_whole({part}, {pointer})"
            case block.Cast((value,), source):
                text = f"convert_whole<{c_type(value.dtype)}, {c_type(source.dtype)}>({whole(source)})"
            case block.Apply((value,), primitive, arguments):
                text = self.operation(primitive, *map(whole, arguments))
        self._before.append(f"const Whole<{c_type(value.dtype)}> {whole(value)} = {text};")

    @property
    def _in_sweep(self) -> bool:
        return bool(self.sweep_in_hand.shape)

    def define(self, value: Value, expression: str) -> Lines:
        if not self._in_sweep:
            return super().define(value, expression)
        lines = [f"const Vector<{self.register_type(value)}> e{value.number} = {expression};"]
        if value in self.sweeps.held:
            lines += self._with_both_halves(value, f"store(block, {self._row(value, value.shape)}, 1, {{}});")
        return lines

    def element(self, value: Value) -> str:
        if value in self._whole:
            return self._fetch(value, f"halves<{c_type(value.dtype)}>(w{value.number})")
        if not self._in_sweep or value in self.sweep_in_hand.defined:
            return super().element(value)
        if value == self._sums:
            sums = "sums[block.index() * stride]"
            is_reordered = self._factor_type == BFLOAT16 and not self._is_interleaved
            return self._fetch(value, f"in_order({sums})" if is_reordered else sums)
        if value.shape[-1:] in ((), (1,)):
            return f"splat<{self.register_type(value)}>({self.held_element(value)})"
        return self._fetch(value, f"load(block, {self._row(value, value.shape)}, 1)")

    def _fetch(self, value: Value, pair: str) -> str:
        """Both halves come before the loop over them."""
        self._before.append(f"const auto x{value.number} = {pair};")
        return f"x{value.number}[half]"

    def _with_both_halves(self, value: Value, statement: str) -> Lines:
        """Runs a statement on both halves of a value, after the loop over them."""
        pair = f"y{len(self._after)}"
        self._before.append(f"PairOf<{self.register_type(value)}> {pair};")
        self._after.append(statement.replace("{}", pair))
        return [f"{pair}[half] = {self.element(value)};"]

    def _row(self, value: Value, shape: Sequence[int], positions: Sequence[str] | None = None) -> str:
        """Points at the sweep's row of a held block."""
        positions = positions or [*(f"i{axis}" for axis in range(len(shape) - 1)), "0"]
        return f"&{self.held_element(value, self.place(tuple(shape), positions))}"

    def _within(self, bounds: Sequence[Index], shape: Sequence[int]) -> str:
        tests = self.tests(bounds, tuple(shape))
        outer = " && ".join(test for axis, test in tests.items() if axis < len(shape) - 1)
        bound = self.name(bounds[-1])
        return f"block.within({f'{outer} ? {bound} : 0' if outer else bound})" if tests else "block"

    def _pointer(self, window: Window, value: Value) -> tuple[str, Index, bool]:
        """The start of the sweep's row in an array, its stride, and whether block.hpp can move it."""
        array = self.kernel.signature.arrays[window.array]
        stride = window.strides[-1] if value.shape[-1] > 1 else 1
        is_plain = stride == 1 and (self._is_interleaved or array.dtype == FLOAT32)
        return f"{array.name} + {self.address(window, (*value.shape[:-1], 1))}", stride, is_plain

    def _prefetch(self, instruction: block.Load | block.Store, pointer: str) -> None:
        def reads(region: Region) -> set[int]:
            return {each.window.array for each in region.instructions if isinstance(each, block.Load)}

        if self._sums:
            return
        if isinstance(instruction, block.Store) or len(self._passes) < 2:
            self._before.append(f"block.prefetch_ahead({pointer});")
        elif (
            any(each is instruction for each in self._passes[1].instructions)
            and instruction.window.array in reads(self._passes[0])
            and "columns" in self.names.values()
        ):
            self._before.append(f"block.prefetch({pointer} + columns);")

    # Instructions.

    def iota(self, instruction: block.Iota) -> str:
        if self._in_sweep and instruction.axis == len(instruction.result.shape) - 1:
            return "lane_numbers() + int(block.offset + half * lanes)"
        return f"splat<Int32>({super().iota(instruction)})" if self._in_sweep else super().iota(instruction)

    def apply(self, instruction: block.Apply) -> str:
        for other, operand in itertools.permutations(instruction.arguments, 2):
            is_second = instruction.primitive is Primitive.MULTIPLY or operand == instruction.arguments[1]
            if self._neutral.get(operand) is instruction.primitive and is_second:
                return self.element(other)
        is_narrow = instruction.primitive in COMPARISONS and instruction.arguments[0].dtype.itemsize != 4
        return (
            f"mask({super().apply(instruction)})"
            if self._in_sweep and is_narrow
            else super().apply(instruction)
        )

    def cast(self, instruction: block.Cast) -> str:
        source = instruction.source
        if not self._in_sweep:
            return super().cast(instruction)
        types = f"{c_type(instruction.result.dtype)}, {self.register_type(source)}"
        return f"convert<{types}>({self.element(source)})"

    def stage(self, instruction: block.Stage) -> str:
        if not self._in_sweep:
            return super().stage(instruction)
        is_trusted = self._is_interleaved and instruction.precision == BFLOAT16
        function = "stage" if is_trusted else f"convert<{c_type(instruction.precision)}, float>"
        return f"{function}({self.element(instruction.source)})"

    def reshape(self, instruction: block.Reshape) -> str:
        if not self._in_sweep:
            return super().reshape(instruction)
        result = instruction.result
        return self._fetch(result, f"load(block, {self._row(instruction.source, result.shape)}, 1)")

    def transpose(self, instruction: block.Transpose) -> str:
        if not self._in_sweep:
            return super().transpose(instruction)
        source = instruction.source
        column = self._row(source, source.shape, ["0", "i0"])
        return self._fetch(instruction.result, f"load(block, {column}, {source.shape[1]})")

    def load(self, instruction: block.Load) -> str:
        if not self._in_sweep:
            return super().load(instruction)
        window, result = instruction.window, instruction.result
        pointer, stride, is_plain = self._pointer(window, result)
        part = self._within(window.bounds, result.shape)
        pair = f"{part}.load({pointer})" if is_plain else f"load({part}, {pointer}, {self.name(stride)})"
        if stride == 1:
            self._prefetch(instruction, pointer)
        if instruction.fill and part != "block":
            pair = f"{part}.pad<{self._order}>({pair}, {self.element(instruction.fill)})"
        return self._fetch(result, pair)

    def gather(self, instruction: block.Gather) -> str:
        window, result = instruction.window, instruction.result
        pointer, stride, _ = self._pointer(window, result)
        operands = f"{pointer}, {self.name(stride)}, {self.element(instruction.offsets)}"
        return f"gather({self._within(window.bounds, result.shape)}, half, {operands})"

    def store(self, instruction: block.Store) -> Lines:
        if not self._in_sweep:
            return super().store(instruction)
        window, source = instruction.window, instruction.source
        pointer, stride, is_plain = self._pointer(window, source)
        part = self._within(window.bounds, source.shape)
        if stride == 1:
            self._prefetch(instruction, pointer)
        general = f"store({part}, {pointer}, {self.name(stride)}, {{}});"
        return self._with_both_halves(source, f"{part}.store({pointer}, {{}});" if is_plain else general)

    def reduce(self, instruction: block.Reduce) -> str | Lines:
        if not self._in_sweep:
            return super().reduce(instruction)
        source = instruction.source
        part = self._within((*source.shape[:-1], instruction.bound), source.shape)
        return self._with_both_halves(
            source, f"total{instruction.result.number}.add<{self._order}>({part}, {{}});"
        )

    @property
    def _order(self) -> str:
        return "BFloat16" if self._is_interleaved else "float"

    def dot(self, instruction: block.Dot) -> Lines:
        if not self._in_sweep:
            return super().dot(instruction)
        left, right, result = instruction.left, instruction.right, instruction.result
        operands = f"{self._row(left, left.shape)}, &{self.held_element(right, '0')}"
        sums = f"dot<{self.register_type(result)}>(block, {operands}, {right.shape[0]}, {right.shape[1]})"
        return self.define(result, f"{self.element(instruction.accumulator)} + {self._fetch(result, sums)}")

    def slot(self, scratch: int, slot: Index) -> str:
        shape = self.kernel.scratches[scratch].shape
        rows = f"{self.name(slot)} * {math.prod(shape[:-1])} + {self.place(shape[:-1])}"
        if not self._in_sweep:
            return f"scratch{scratch}[{self.name(slot)}][0][0]"
        return f"scratch{scratch}[({rows}) * {_pairs(shape)} + block.index()][half]"

    def rounds(self, counter: Value, count: Index, body: Lines) -> Lines:
        """One block of a product can take longer than anyone waits for Ctrl-C."""
        check = f"if ({self.name(counter)} % 64 == 63 && launch.pool->stopped()) break;"
        return super().rounds(counter, count, [*body, check])

    def fold(self, instruction: block.Fold) -> Lines:
        (counter,), count = instruction.body.arguments, self.name(instruction.count)
        each_round = f"[=](Int64 {self.name(counter)}) ANYTILE_BODY"
        if not instruction.combiner:
            return braces(f"program.for_each({count}, {each_round}", self.region(instruction.body), ");")
        result, (part,) = instruction.result, instruction.body.yields
        kind = self.register_type(result)
        if result.size % _WIDEST_VECTOR == 0:
            totals, start = (
                f"total{result.number}",
                literal(identity(instruction.combiner, result.dtype), result.dtype),
            )
            body = [*self.region(instruction.body), f"{totals}.add({self.name(part)});"]
            return [
                f"Totals<{instruction.combiner.title()}, {kind}, {result.size}> {totals}({start});",
                *self.rounds(counter, instruction.count, body),
                f"const auto {self.name(result)} = {totals}.result();",
            ]
        if result.size > 1:
            return super().fold(instruction)
        fold = f"program.fold<{instruction.combiner.title()}, {'double' if is_float(result.dtype) else kind}>"
        body = [*self.region(instruction.body), f"return {self.name(part)};"]
        return braces(f"const {kind} {self.name(result)} = {fold}({count}, {each_round}", body, ");")


def _pairs(shape: Sequence[int]) -> str:
    """How many a row of a block takes."""
    return f"divide_up({shape[-1] if shape else 1}, block_size)"
