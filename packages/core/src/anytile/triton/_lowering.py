"""Runs a kernel's IR for a box of programs, on traced values."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from anytile._dtypes import BOOL, INT32, INT64, DType, is_float
from anytile._errors import CompileError, KernelFault
from anytile.triton._blocks import Blocks
from anytile.triton._box import Box
from anytile.triton._computing import Computer
from anytile.triton._dependence import are_independent
from anytile.triton._limits import Unrolled
from anytile.triton._loops import Rounds, advanced, can_advance, independent_rounds
from anytile.triton._memory import Arrays, Memory
from anytile.triton._programs import Programs, Regroup
from anytile.triton._reductions import reduce_along
from anytile.triton._shapes import Shapes
from anytile.triton._slices import Slices
from anytile.triton._ttir import ENDS, Block, Module, Operation
from anytile.triton._typed import Typed, computed, known
from anytile.triton._values import Known, Mask, Pieces, deepened

_MOST_ROUNDS = 1 << 16
_FEWEST_ROUNDS_OF_AN_AXIS = 8  # fewer are unrolled, and so need no launch of their own for a sum
_MOST_KINDS_OF_ROUND = 16
_HINTS = frozenset({"gpu.barrier", "ttg.barrier", "llvm.intr.assume"})
# Triton takes the extreme of floats as that of their bits, with negative ones apart.
_ON_FLOATS = {"max": "max", "umin": "max", "min": "min", "umax": "min", "exch": "exch", "cas": "cas"}


class Printed(NamedTuple):
    """A `tl.device_print`. The function returns whether each program got there, and then its values."""

    programs: Programs
    operation: Operation
    count: int  # type: ignore[assignment]


class Lowering:
    """A method with the name of an operation lowers it, here or in one of the helpers."""

    def __init__(
        self,
        module: Module,
        slices: Slices,
        grid: Sequence[int],
        box: Box,
        arrays: Arrays,
        unrolled: Unrolled,
    ) -> None:
        self._module, self._slices, self._grid, self._box, self._arrays = module, slices, grid, box, arrays
        self._unrolled = unrolled
        self._values: dict[int, Typed] = {}
        self._memory, self._computer = Memory(box, arrays), Computer(box, slices.steering)
        self._helpers = self._computer, Shapes(box.rank), Blocks(box, self._computer, self._values)
        self._predicate = Mask(())
        """The programs that take the path in hand, where data decides it."""
        self._on_host = slices.counting if box.trace.target.gathers else slices.addressing
        self.prints: list[tuple[Printed, list[Any]]] = []

    def call(self, function: Operation, arguments: Sequence[Typed]) -> Sequence[Typed]:
        return self._run(function.bodies[0], arguments, function.regions[0])

    def _run(
        self, block: Block, arguments: Sequence[Typed], blocks: Mapping[str, Block] = {}
    ) -> Sequence[Typed]:
        self._values.update(zip(block.arguments, arguments, strict=True))
        for operation in block.operations:
            trace, operands = self._box.trace, [self._values[each] for each in operation.operands]
            trace.line = trace.replayed_line = operation.line or trace.replayed_line
            if operation.name in ENDS:
                return operands
            if operation.name in ("cf.br", "cf.cond_br"):
                return self._jump(operation, blocks)
            if operation.name not in _HINTS:
                results = self._method(operation)(operation, *operands) or ()
                results = [results] if isinstance(results, Typed) else results
                self._values.update(zip(operation.results, results, strict=True))
        return ()

    def _method(self, operation: Operation) -> Callable[..., Any]:
        name = operation.name.replace(".", "_")
        found = (getattr(each, name) for each in (self, *self._helpers) if hasattr(each, name))
        return next(found, self._computer.compute)

    # Control.

    def _jump(self, operation: Operation, blocks: Mapping[str, Block]) -> Sequence[Typed]:
        def path(label: str, passed: Sequence[int]) -> Callable[[], Sequence[Typed]]:
            return lambda: self._run(blocks[label], [self._values[each] for each in passed], blocks)

        paths = [*itertools.starmap(path, operation.successors)]
        return self._branch(self._values[operation.operands[0]], *paths) if len(paths) == 2 else paths[0]()

    def _branch(self, condition: Typed, *paths: Callable[[], Sequence[Typed]]) -> Sequence[Typed]:
        """On data, both paths are computed, and a mask keeps each from the other's programs' memory."""
        if condition.is_known:
            return paths[not self._box.one(condition.array)]()
        holds, outer, outcomes = self._computer.pieces(condition), self._predicate, []
        for path, data in zip(paths, (holds, Pieces.map(np.logical_not, holds)), strict=True):
            self._predicate = outer & Mask((), (), data)
            outcomes.append(path())
        self._predicate = outer
        return [
            self._computer.select(condition.value, a, b, on_host=False)
            for a, b in zip(*outcomes, strict=True)
        ]

    def scf_if(self, operation: Operation, condition: Typed) -> Sequence[Typed]:
        first, second = (*operation.bodies, Block())[:2]
        return self._branch(condition, lambda: self._run(first, ()), lambda: self._run(second, ()))

    def scf_for(
        self, operation: Operation, start: Typed, stop: Typed, step: Typed, *carried: Typed
    ) -> Sequence[Typed]:
        self._need_known(start, stop, step)
        low, high, stride = (x.value.whole for x in (start, stop, step))
        rounds = self._box.one(np.maximum(-((low - high) // np.maximum(stride, 1)), 0))
        self._need_few(rounds)
        if rounds >= _FEWEST_ROUNDS_OF_AN_AXIS:
            results = self._as_an_axis(operation, rounds, [start, *carried], step)
            if results is not None:
                return results
        for number in range(rounds):
            counter = Typed(start.value + step.value * number, start.dtype)
            carried = self._run_round(operation, number, (counter, *carried))
        return carried

    def _run_round(self, loop: Operation, number: int, arguments: Sequence[Typed]) -> tuple[Typed, ...]:
        before = len(nodes := self._box.trace.nodes)
        results = self._run(loop.bodies[-1], arguments)
        self._unrolled.add(loop.line, len(nodes) - before, number + 1)
        return tuple(results)

    def _as_an_axis(
        self, operation: Operation, count: int, starts: Sequence[Typed], step: Typed
    ) -> Sequence[Typed] | None:
        """All rounds at once, or None if they depend on each other. The counter is first in `starts`."""
        if not (loop := independent_rounds(operation, self._slices.steering)):
            return None
        steps = {0: step} | {place + 1: self._values[each] for place, each in loop.steps.items()}
        if not all(can_advance(starts[n], each, count) for n, each in steps.items()):
            return None

        trace, touches, programs = self._box.trace, self._arrays.touches, self._box.programs
        undo_all, touched, refused = self._arrays.checkpoint(), len(touches), len(trace.refusals)
        pending, done = [programs.with_rounds(count)], list[list[Pieces]]()
        while pending and len(pending) + len(done) <= _MOST_KINDS_OF_ROUND:
            undo = self._arrays.checkpoint()
            try:
                done.append(self._run_rounds(loop, pending.pop(), starts, steps))
            except Regroup as request:
                if request.parts[0].outer is not programs:
                    raise
                undo()
                pending += reversed(request.parts)
            except (CompileError, KernelFault):
                # The host may have read what an earlier round should have changed.
                if not any(
                    each.name == "tt.load" and each.results[0] in self._on_host for each in operation.walk()
                ):
                    raise
                del trace.refusals[refused:]
                undo_all()
                return None
        if pending or not are_independent(touches[touched:], len(programs.first)):
            undo_all()
            return None

        ends = [advanced(x, steps[n], [np.array(count)]) if n in steps else x for n, x in enumerate(starts)][
            1:
        ]
        for (place, ufunc), *totals in zip(loop.combiners.items(), *done, strict=True):
            add, start = functools.partial(Pieces.map, ufunc), ends[place]
            ends[place] = Typed(functools.reduce(add, totals, self._computer.pieces(start)), start.dtype)
        return ends

    def _run_rounds(
        self, loop: Rounds, rounds: Programs, starts: Sequence[Typed], steps: Mapping[int, Typed]
    ) -> list[Pieces]:
        """Gives each accumulator's total over those rounds."""
        box, rank = Box(self._box.trace, rounds), self._box.rank
        inner = Lowering(self._module, self._slices, self._grid, box, self._arrays, self._unrolled)

        def seen(x: Typed) -> Typed:
            return Typed(deepened(x.value, rank, box.rank), x.dtype)

        inner._predicate = deepened(self._predicate, rank, box.rank)
        inner._values.update({each: seen(self._values[each]) for each in loop.outer})
        arguments = [
            advanced(seen(x), seen(steps[n]), rounds.rounds()) if n in steps else x
            for n, x in enumerate(starts)
        ]

        def total(ufunc: np.ufunc, x: Any) -> Any:
            for axis in reversed(range(rank, box.rank)):
                x = reduce_along(ufunc, x, axis, rounds.shape[axis])
            return x

        terms = zip(loop.combiners.values(), inner._run(loop.body, arguments), strict=True)
        return [Pieces.map(functools.partial(total, ufunc), inner._computer.pieces(x)) for ufunc, x in terms]

    def scf_while(self, operation: Operation, *carried: Typed) -> Sequence[Typed]:
        if not carried and len(operation.bodies[1].operations) == 1:
            return self._spin(operation.bodies[0], operation.line)
        for rounds in itertools.count():
            condition, *passed = self._run(operation.bodies[0], carried)
            self._box.trace.replayed_line = operation.line
            self._need_known(condition)
            if not self._box.one(condition.array):
                break
            self._need_few(rounds)
            carried = self._run_round(operation, rounds, passed)
        return passed

    def _spin(self, test: Block, line: str) -> Sequence[Typed]:
        """Programs that want one lock go in separate boxes. Each runs to its end, so one try tells."""
        locks = [
            self._values.get(each.operands[0]) for each in test.operations if each.name == "tt.atomic_cas"
        ]
        for lock in locks or [None]:
            if not lock or lock.value.data or lock.value.shape:
                self._box.programs.separate()
            else:
                self._box.programs.keep_apart(self._box.padded(lock.value.known.whole, ()))
        waits, *passed = self._run(test, ())
        self._box.trace.replayed_line = line
        self._check(waits, "a program would wait here for ever, as nothing before it ends the wait")
        return passed

    def tt_call(self, operation: Operation, *arguments: Typed) -> Sequence[Typed]:
        return self.call(self._module.callee(operation), arguments)

    def _need_known(self, *values: Typed) -> None:
        if not all(x.is_known for x in values):
            self._computer.refuse(
                "a loop whose length the kernel computes from floats, or from what it has written; pass the "
                "length, or a tensor of integers that holds it"
            )

    def _need_few(self, rounds: int) -> None:
        if rounds > _MOST_ROUNDS:
            self._computer.refuse(
                f"a loop of more than {_MOST_ROUNDS:,} rounds; use more programs or larger blocks"
            )

    def tt_get_program_id(self, operation: Operation) -> Sequence[Typed]:
        return [Typed(Known.sum((), self._box.programs.ids(_grid_axis(operation))), INT32)]

    def tt_get_num_programs(self, operation: Operation) -> Sequence[Typed]:
        return [known(self._grid[_grid_axis(operation)], (), INT32)]

    # Memory.

    def _mask(self, pointer: Typed, given: Sequence[Typed]) -> Mask:
        shape = pointer.value.shape
        reached = self._predicate.rearranged([None] * len(shape), shape)
        return reached & given[0].value if given else reached

    def _held(self, pointer: Typed, *values: Typed) -> tuple[DType, list[Typed]]:
        """The tensor's type, which a cast of the pointer may have hidden, and values of that type."""
        dtype = self._memory.type_at(pointer.value)
        return dtype, [self._computer.reinterpreted(x, dtype) for x in values]

    def anytile_is_given(self, _: Operation, pointer: Typed) -> Typed:
        """A tensor with no elements has a null pointer."""
        tensor = self._arrays.tensors[pointer.value.tensor]
        return known(tensor.stop > tensor.start, (), INT64)

    def tt_load(self, operation: Operation, pointer: Typed, *options: Typed) -> Sequence[Typed]:
        mask, (dtype, other) = self._mask(pointer, options), self._held(pointer, *options[1:])
        found: Known | Pieces | None = None
        if operation.results[0] in self._on_host and not is_float(dtype) and all(x.is_known for x in other):
            own, filling = options[0].value if options else Mask(mask.shape), other[0].array if other else 0
            found = self._memory.load_on_host(pointer.value, own, filling, dtype, is_certain=not mask.data)
        found = found or self._memory.load(
            pointer.value, mask, self._computer.pieces(other[0]) if other else None, dtype
        )
        return [self._computer.reinterpreted(Typed(found, dtype), pointer.dtype)]

    def tt_store(self, _: Operation, pointer: Typed, value: Typed, *mask: Typed) -> None:
        (value,) = self._held(pointer, value)[1]
        self._memory.store(pointer.value, self._computer.pieces(value), self._mask(pointer, mask))

    def tt_atomic_rmw(
        self, operation: Operation, pointer: Typed, value: Typed, *mask: Typed
    ) -> Sequence[Typed]:
        return self._atomic(operation.attribute(r"(\w+),"), operation, pointer, [value], mask)

    def tt_atomic_cas(
        self, operation: Operation, pointer: Typed, expected: Typed, value: Typed
    ) -> Sequence[Typed]:
        return self._atomic("cas", operation, pointer, [value, expected], ())

    def _atomic(
        self, kind: str, operation: Operation, pointer: Typed, values: Sequence[Typed], mask: Sequence[Typed]
    ) -> Sequence[Typed]:
        (dtype, values), wants_old = self._held(pointer, *values), operation.results[0] in self._slices.used
        if dtype != pointer.dtype:
            if not is_float(dtype) or kind not in _ON_FLOATS:
                self._computer.refuse(
                    f"atomic_{kind} through a pointer that was cast from {dtype}; view the tensor instead"
                )
            kind = _ON_FLOATS[kind]
        operands = [*map(self._computer.pieces, values)]
        old = self._memory.atomic(
            kind, pointer.value, operands, self._mask(pointer, mask), dtype, wants_old=wants_old
        )
        return [self._computer.reinterpreted(Typed(old, dtype), pointer.dtype)]

    # Messages.

    def _check(self, is_wrong: Typed, problem: str) -> None:
        anywhere: Any = np.any(self._box.whole(self._mask(is_wrong, [is_wrong]), BOOL))
        self._box.trace.check(anywhere, KernelFault, problem)

    def tt_assert(self, operation: Operation, condition: Typed) -> None:
        fails = computed(Pieces.map(np.logical_not, self._computer.pieces(condition)), BOOL)
        self._check(fails, f"device_assert failed: {operation.message}")

    def tt_print(self, operation: Operation, *values: Typed) -> None:
        arrays = [self._box.whole(*x) for x in (Typed(self._predicate, BOOL), *values)]
        self.prints.append((Printed(self._box.programs, operation, len(arrays)), arrays))


def _grid_axis(operation: Operation) -> int:
    return "xyz".index(operation.attribute(r"(\w)"))
