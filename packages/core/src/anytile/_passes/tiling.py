"""Turns a group into a block kernel, with the block sizes of a `Target`."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from anytile._dtypes import BOOL, FLOAT32, INT32, INT64, Shape, is_float
from anytile._ir import block
from anytile._ir.block import Index, LibraryCall, Value, Window
from anytile._ir.builder import KernelBuilder
from anytile._ir.function import Node, Operation, dependencies
from anytile._ir.primitives import Primitive
from anytile._ir.target import Target
from anytile._passes import rows
from anytile._passes.binding import Geometry, Tiled
from anytile._passes.expand import expand
from anytile._passes.group import Access, Group
from anytile._passes.legalise import legalise
from anytile._passes.types import convert_types

_INNER = -1  # stands for a matmul's inner axis, among the numbers of the others


def tile(group: Group, target: Target, name: str, native: str | None = None) -> Tiled:
    """`native` names the library routine that the whole group is, if the target has it."""
    group = legalise(expand(convert_types(group, target, name), target.expanded), target)
    return _Tiler(group, target).finish(name, native)


def _inputs(group: Group) -> tuple[list[Access], list[int]]:
    """The arrays to read, and which of them are the matmul's operands.

    An array has blocks of one shape, so an operand that has another use too, as in `x @ x`, is listed again.
    """
    nodes, reads, factors = group.nodes, list(group.reads), list[int]()
    operands = [each for node in nodes if node.op is Operation.DOT for each in node.operands]
    others = {
        *group.results,
        *(each for node in nodes if node.op is not Operation.DOT for each in node.operands),
    }
    for operand in operands:
        if operand in others:
            reads.append(nodes[operand].detail)
        factors.append(len(reads) - 1 if operand in others else reads.index(nodes[operand].detail))
        others.add(operand)
    return reads, factors


def _value_operands(node: Node) -> tuple[int, ...]:
    """A gather takes its array's place, and not its element."""
    return node.operands[node.op is Operation.GATHER :]


class _Tiler:
    def __init__(self, group: Group, target: Target) -> None:
        self._group, self._target, self._nodes = group, target, group.nodes
        self._out = out = KernelBuilder()
        self._rank = rank = len(group.sizes)
        self._last = rank - 1
        shape = target.block_for(rank, bool(group.inner))
        shape = (target.stack, *shape) if target.stack > 1 else shape
        self._axes = list(range(rank - len(shape), rank))
        """Those that a block spans."""
        if target.across and rank > 1 and not group.inner:
            shape, self._axes = (target.across,), [rank - 2]
        self._block = dict.fromkeys(range(rank), 1) | dict(zip(self._axes, shape, strict=True))
        self._block[_INNER] = target.dot_block[2]

        reads, self._factors = _inputs(group)
        self._accesses = [*reads, *group.writes]
        self._names = [f"input{n}" for n in range(len(reads))]
        self._names += [f"result{n}" for n in range(len(group.writes))]
        for access, name in zip(self._accesses, self._names, strict=True):
            out.array(name, access.dtype, is_written=name.startswith("result"))
        scalars = sorted(
            (node.detail, p) for p, node in enumerate(self._nodes) if node.op is Operation.SCALAR
        )
        self._host_nodes = tuple(detail for detail, _ in scalars)
        self._values = {p: out.scalar(f"scalar{n}", self._nodes[p].dtype) for n, (_, p) in enumerate(scalars)}

        self._needed = {*group.results, *(each for node in self._nodes for each in _value_operands(node))}
        self._indices: dict[str, tuple[Value, int]] = {}
        self._starts: dict[int, Index] = {}
        self._bounds: dict[int, Index] = {}
        self._grid = [self._blocks(axis) for axis in range(rank - group.reduces)]

    def finish(self, name: str, native: str | None) -> Tiled:
        for axis in range(len(self._grid)):
            self._enter(axis, self._out.define(block.ProgramId, INT64, (), axis))
        library = LibraryCall(native) if native in self._target.library else None
        if self._group.reduces:
            self._whole_rows() if self._target.holds_rows else self._rows()
        else:
            library = self._map() or library
        kernel = self._out.finish(name, len(self._grid), library)
        group, indices = self._group, {name: number for name, (_, number) in self._indices.items()}
        spans, elements = tuple(map(group.span, self._accesses)), math.prod(group.sizes) * max(group.inner, 1)
        geometry = Geometry(tuple(self._grid), indices, spans, elements)
        return Tiled(
            group, kernel.signature, geometry, tuple(self._accesses), self._host_nodes, kernel, self._values
        )

    # Schedules.

    def _map(self) -> LibraryCall | None:
        library = None
        for position, node in enumerate(self._nodes):
            if node.op is Operation.DOT:
                library = self._dot(position)
        self._compute(dependencies(self._nodes, self._group.results, stop=self._values))
        self._store(range(len(self._group.results)))
        return library

    def _dot(self, position: int) -> LibraryCall | None:
        out, node = self._out, self._nodes[position]
        left, right = self._factors
        dtype = self._accesses[left].dtype
        *batch, row, column = range(self._rank)
        spans = (left, [row, _INNER]), (right, [_INNER, column])

        def step(counter: Value, total: Value) -> list[Value]:
            self._enter(_INNER, counter)
            zero = out.constant(0, dtype)
            blocks = [self._factor(array, [*batch, *axes], zero) for array, axes in spans]
            return [out.define(block.Dot, total.dtype, total.shape, *blocks, total)]

        out.line = node.line
        zeros = out.broadcast(out.constant(0, node.dtype), self._shape(self._axes))
        (self._values[position],) = out.loop(self._count(_INNER), [zeros], step)
        if "matmul" not in self._target.library or not is_float(dtype):
            return None
        sizes = [self._size(axis) for axis in (row, column, _INNER)]
        strides = [self._stride(array, axis, whole=True) for array, axes in spans for axis in (*batch, *axes)]
        return LibraryCall("matmul", (left, right), (*sizes, *strides))

    def _factor(self, array: int, axes: Sequence[int], zero: Value) -> Value:
        """A block of an operand, in the type of `zero`. Integers that meet floats are widened as they lie."""
        out, access = self._out, self._accesses[array]
        if is_float(access.dtype) == is_float(zero.dtype):
            return out.define(block.Load, zero.dtype, *self._window(array, axes, whole=True), zero)
        is_turned = access.inner_stride == 1 and axes[-1] != _INNER
        shape, window = self._window(array, [*axes[:-2], *axes[-2:][:: -1 if is_turned else 1]], whole=True)
        codes = out.define(block.Load, access.dtype, shape, window, out.constant(0, access.dtype))
        widened = out.define(block.Cast, zero.dtype, shape, out.define(block.Cast, FLOAT32, shape, codes))
        turned = *shape[:-2], shape[-1], shape[-2]
        return out.define(block.Transpose, zero.dtype, turned, widened) if is_turned else widened

    def _rows(self) -> None:
        out, group = self._out, self._group
        planned = {step.reduction: step for step in rows.passes(group, self._target)}
        shape, count = self._shape(self._axes), self._count(self._last)
        scratches = {
            p: out.scratch(self._nodes[p].dtype, shape, count) for s in planned.values() for p in s.kept
        }
        full = [number for number, write in enumerate(group.writes) if write.strides[-1]]

        def chunk(step: rows.Pass, counter: Value) -> list[Value]:
            self._enter(self._last, counter)
            for position in step.recalled:
                dtype = self._nodes[position].dtype
                self._values[position] = out.define(block.Recall, dtype, shape, scratches[position], counter)
            self._compute(step.computed, again=True)
            bounds = tuple(self._bounds[axis] for axis in self._axes)
            for position in step.kept:
                kept = out.broadcast(self._values[position], shape)
                out.emit(block.Keep, [], scratches[position], counter, kept, bounds)
            if step.reduction is None:
                self._store(full)
                return []
            node = self._nodes[step.reduction]
            terms = out.broadcast(self._values[node.operands[0]], shape)
            if self._last not in self._axes:
                return [terms]
            return [out.define(block.Reduce, node.dtype, (shape[0], 1), node.detail, terms, bounds[-1])]

        def reduce(position: int) -> Sequence[Value]:
            node, step = self._nodes[position], planned[position]
            fold = functools.partial(out.fold, count, node.detail, functools.partial(chunk, step))
            if step.skipped_if is None:
                return fold()
            condition = out.define(block.Reshape, BOOL, (), self._values[step.skipped_if])
            return out.branch(condition, lambda: [out.broadcast(out.constant(0, node.dtype), (1, 1))], fold)

        for position in sorted(rows.per_row_nodes(group)):
            if position in planned:
                (self._values[position],) = reduce(position)
            else:
                self._compute([position])
        if full:
            out.fold(count, None, functools.partial(chunk, planned[None]))
        self._store(number for number in range(len(group.writes)) if number not in full)

    def _whole_rows(self) -> None:
        out, nodes, shape = self._out, self._nodes, self._shape(self._axes)
        guards = rows.guards(self._group, rows.per_row_nodes(self._group))
        self._starts[self._last], self._bounds[self._last] = 0, self._size(self._last)
        # Unlike `_enter`, this gives a block of one row the instructions of a taller one.
        height = out.constant(shape[0], INT64)
        start = out.apply(Primitive.MULTIPLY, out.define(block.ProgramId, INT64, (), self._last - 1), height)
        left = out.apply(Primitive.SUBTRACT, self._size(self._last - 1), start)
        inside = out.apply(Primitive.MINIMUM, left, height)
        self._compute(position for position, node in enumerate(nodes) if node.op is Operation.ARRAY)

        def value(position: int) -> Value:
            self._compute(dependencies(nodes, [position], stop=self._values))
            return self._values[position]

        def reduce(node: Node) -> list[Value]:
            terms, bound = out.broadcast(value(node.operands[0]), shape), self._bounds[self._last]
            return [out.define(block.Reduce, node.dtype, (shape[0], 1), node.detail, terms, bound)]

        def unless_all(condition: Value, node: Node) -> Sequence[Value]:
            flags = out.define(block.Cast, INT32, (shape[0], 1), out.broadcast(condition, (shape[0], 1)))
            flags = out.define(block.Reshape, INT32, (1, shape[0]), flags)
            least = out.define(block.Reduce, INT32, (1, 1), Primitive.MINIMUM, flags, inside)
            skips = out.define(block.Cast, BOOL, (), out.define(block.Reshape, INT32, (), least))
            outside = dict(self._values)
            zeros = functools.partial(out.broadcast, out.constant(0, node.dtype), (shape[0], 1))
            results = out.branch(skips, lambda: [zeros()], lambda: reduce(node))
            self._values = outside
            return results

        for position, node in enumerate(nodes):
            if node.op is Operation.REDUCE:
                is_guarded = self._target.branches_on_data and position in guards
                (total,) = unless_all(value(guards[position]), node) if is_guarded else reduce(node)
                self._values[position] = total
        for number, result in enumerate(self._group.results):
            value(result)
            self._store([number])

    # Values.

    def _compute(self, positions: Iterable[int], *, again: bool = False) -> None:
        for position in positions:
            if position in self._needed and (again or position not in self._values):
                self._out.line = self._nodes[position].line
                self._values[position] = self._lower(self._nodes[position])

    def _lower(self, node: Node) -> Value:
        out, operands = self._out, [self._values[operand] for operand in _value_operands(node)]
        match node.op:
            case Operation.CONSTANT:
                return out.constant(node.constant, node.dtype)
            case Operation.ARRAY:
                shape, window = self._window(self._accesses.index(node.detail), range(self._rank))
                return out.define(block.Load, node.dtype, shape, window, None)
            case Operation.GATHER:
                return self._gather(self._nodes[node.operands[0]], *operands)
            case Operation.CAST:
                return out.define(block.Cast, node.dtype, operands[0].shape, *operands)
            case Operation.STAGE:
                return out.define(block.Stage, node.dtype, operands[0].shape, *operands, node.detail)
        assert isinstance(node.op, Primitive)
        return out.apply(node.op, *operands)

    def _gather(self, source: Node, offsets: Value) -> Value:
        out, (shape, window) = self._out, self._window(self._accesses.index(source.detail), range(self._rank))
        if offsets.size == 1:  # as for a row of a table
            offset = out.index(Primitive.ADD, window.offset, out.define(block.Reshape, INT64, (), offsets))
            return out.define(block.Load, source.dtype, shape, replace(window, offset=offset), None)
        shape = tuple(map(max, shape, offsets.shape))
        bounds = tuple(
            self._bounds[axis] if size > 1 else 1 for axis, size in zip(self._axes, shape, strict=True)
        )
        return out.define(block.Gather, source.dtype, shape, replace(window, bounds=bounds), offsets)

    def _store(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            write, value = self._group.writes[number], self._values[self._group.results[number]]
            assert is_float(write.dtype) or write.dtype == value.dtype
            shape, window = self._window(
                len(self._accesses) - len(self._group.writes) + number, range(self._rank)
            )
            self._out.emit(block.Store, [], window, self._out.broadcast(value, shape))

    # Indices.

    def _enter(self, axis: int, counter: Value) -> None:
        """Move to a block along an axis."""
        out, size = self._out, self._block[axis]
        self._starts[axis] = start = out.index(Primitive.MULTIPLY, counter, size)
        if size == 1:
            self._bounds[axis] = 1
        else:
            left = out.index(Primitive.SUBTRACT, self._size(axis), start)
            self._bounds[axis] = out.index(Primitive.MINIMUM, left, size)

    def _window(self, array: int, axes: Iterable[int], *, whole: bool = False) -> tuple[Shape, Window]:
        """Unless it is `whole`, a block has one element on each axis along which the array repeats."""
        strides = {axis: self._stride(array, axis, whole=whole) for axis in axes}
        offset: Index = 0
        for axis, stride in strides.items():
            if stride != 0:
                step = self._out.index(Primitive.MULTIPLY, self._starts[axis], stride)
                offset = self._out.index(Primitive.ADD, offset, step)
        spanned = list(strides)[-len(self._axes) :] if whole else self._axes
        shape = tuple(self._block[axis] if strides[axis] != 0 else 1 for axis in spanned)
        bounds = tuple(self._bounds[axis] if strides[axis] != 0 else 1 for axis in spanned)
        return shape, Window(array, offset, tuple(map(strides.__getitem__, spanned)), bounds)

    def _stride(self, array: int, axis: int, *, whole: bool) -> Index:
        """Compiled in only where it changes the code: 0 within a block, and 1 along it."""
        access = self._accesses[array]
        stride = access.inner_stride if axis == _INNER else access.strides[axis]
        if self._length(axis) == 1:
            stride = 1
        is_spanned = self._block[axis] > 1
        whole |= self._target.repeats_rows and axis != self._last
        if stride == 0 and not whole and (is_spanned or (axis == self._last and self._group.reduces)):
            return stride
        if stride == 1 and is_spanned and axis in (self._axes[-1], _INNER):
            return stride
        return self._index(f"{self._names[array]}_{self._axis_name(axis)}_stride", stride)

    def _size(self, axis: int) -> Value:
        return self._index(self._axis_name(axis) + "s" * (axis != _INNER), self._length(axis))

    def _count(self, axis: int) -> Value:
        return self._index(f"{self._axis_name(axis)}_blocks", self._blocks(axis))

    def _index(self, name: str, number: int) -> Value:
        if name not in self._indices:
            self._indices[name] = self._out.scalar(name), number
        return self._indices[name][0]

    def _axis_name(self, axis: int) -> str:
        return "inner" if axis == _INNER else {1: "column", 2: "row"}.get(self._rank - axis, f"axis{axis}")

    def _length(self, axis: int) -> int:
        return self._group.inner if axis == _INNER else self._group.sizes[axis]

    def _blocks(self, axis: int) -> int:
        return -(-self._length(axis) // self._block[axis])

    def _shape(self, axes: Iterable[int]) -> Shape:
        return tuple(self._block[axis] for axis in axes)
