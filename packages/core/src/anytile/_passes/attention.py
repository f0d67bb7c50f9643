"""Attention as a block kernel. A block of queries passes over the keys, with a running maximum and total."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anytile._dtypes import BFLOAT16, BOOL, FLOAT32, INT32, INT64
from anytile._ir import block
from anytile._ir.block import Index, Value, Window
from anytile._ir.builder import KernelBuilder
from anytile._ir.primitives import Primitive
from anytile._ir.target import Target
from anytile._passes.binding import Geometry, Tiled
from anytile._passes.group import Access, Group
from anytile._passes.legalise import legal_access

_QUERY, _KEY, _WIDTH, _VALUE_WIDTH = range(-4, 0)
_ARRAYS = {
    "queries": (_QUERY, _WIDTH),
    "keys": (_KEY, _WIDTH),
    "values": (_KEY, _VALUE_WIDTH),
    "mask": (_QUERY, _KEY),
}
_RESULT = _QUERY, _VALUE_WIDTH

_LOWEST = float(np.finfo(FLOAT32).min)
"""The running maximum starts here, so that a row whose keys are all masked subtracts no infinities."""


class Sharing(NamedTuple):
    """How a device's cores share the work. A later block of causal queries has more of it."""

    team: int = 1
    """So many blocks of causal queries, along the grid's last axis, pass over the same keys."""
    alternates: bool = False
    """Whether programs take those blocks from each end in turn, so that equal runs have equal work."""
    keeps_queries: bool = True
    """If not, they are loaded again with each block of keys."""


def tile_attention(group: Group, target: Target, name: str, sharing: Sharing | None = None) -> Tiled:
    return _Attention(group, target, sharing or Sharing()).finish(name)


class _Attention:
    def __init__(self, group: Group, target: Target, sharing: Sharing) -> None:
        assert group.routine and target.attention_block
        self._sharing, self._out = sharing, KernelBuilder()
        (self._is_causal,) = group.routine.options
        *arrays, scale = (group.nodes[operand].detail for operand in group.nodes[-1].operands)
        self._host_nodes, self._scale = (scale,), self._out.scalar("scalar0", FLOAT32)
        self._mask_type = arrays[3].dtype if arrays[3:] else None

        def legal(name: str, access: Access, axes: tuple[int, int]) -> Access:
            if access.dtype not in target.types:
                access = access._replace(
                    dtype=BFLOAT16 if access.dtype == BOOL else FLOAT32, stands_for=access
                )
            # A mask's block leaves out the axes that it is broadcast along.
            spanned = (len(group.sizes) + axis for axis in axes if name != "mask" or access.strides[axis])
            return legal_access(
                group, target, access, max(spanned, default=None), is_written=name == "result"
            )

        named = zip(_ARRAYS.items(), arrays, strict=False)
        self._accesses = {name: legal(name, access, axes) for (name, axes), access in named}
        self._accesses["result"] = legal("result", group.writes[0], _RESULT)
        self._group = replace(group, writes=(self._accesses["result"],))
        for name, access in self._accesses.items():
            self._out.array(name, access.dtype, is_written=name == "result")

        dtype, (rows, keys) = self._accesses["values"].dtype, target.attention_block
        self._has_dots = dtype in (target.dot_types or target.types)
        self._weighs = "weigh" in target.library and dtype == BFLOAT16
        unit = math.lcm(*target.dot_block[1:])
        widths = (-(-size // unit) * unit for size in group.sizes[_WIDTH:])
        self._block = rows, keys if self._has_dots else 1, *widths
        self._indices: dict[str, tuple[Value, int]] = {}
        self._team = sharing.team if self._is_causal else 1
        self._teams = -(-group.sizes[_QUERY] // rows // self._team)
        self._grid = *group.sizes[:_QUERY], self._teams, *[self._team] * (self._team > 1)
        ids = [self._out.define(block.ProgramId, INT64, (), axis) for axis in range(len(self._grid))]
        self._heads, self._place = ids[: len(group.sizes) + _QUERY], ids[len(group.sizes) + _QUERY :]
        self._out.line = group.nodes[-1].line

    def finish(self, name: str) -> Tiled:
        out, (rows, _, _, value_width) = self._out, self._block
        first_of_team = first_query = out.index(Primitive.MULTIPLY, self._team_number(), rows * self._team)
        for member in self._place[1:]:
            first_query = out.index(Primitive.ADD, first_query, out.index(Primitive.MULTIPLY, member, rows))
        kept = self._load("queries", first_query, 0) if self._sharing.keeps_queries else None
        keys: Index = self._size(_KEY)
        seen_by_first = keys
        if self._is_causal:
            # Keys up to `lag` places after a query are before it in time.
            lag = out.index(Primitive.SUBTRACT, keys, self._size(_QUERY))
            seen_by_first = out.index(Primitive.ADD, first_query, out.index(Primitive.ADD, lag, 1))
            seen = out.index(Primitive.ADD, out.index(Primitive.ADD, first_of_team, lag), rows * self._team)
            keys = out.index(Primitive.MAXIMUM, out.index(Primitive.MINIMUM, seen, keys), 1)

        def step(counter: Value, *state: Value) -> list[Value]:
            first_key = out.index(Primitive.MULTIPLY, counter, self._block[_KEY])
            scores = self._scores(kept or self._load("queries", first_query, 0), first_key)
            scale: Value | None = self._scale
            if self._mask_type is not None:
                scores, scale = self._masked(scores, first_query, first_key), None
            seen = out.index(Primitive.SUBTRACT, seen_by_first, first_key)
            peak, total, sums, weights = self._weigh(scores, scale, seen, *state)
            values = self._load("values", first_key, 0)
            if self._has_dots:
                return [peak, total, self._dot(weights, values, sums)]
            return [
                peak,
                total,
                out.apply(Primitive.ADD, sums, out.apply(Primitive.MULTIPLY, weights, values)),
            ]

        rounded_up = out.index(Primitive.ADD, keys, self._block[_KEY] - 1)
        count = out.index(Primitive.FLOOR_DIVIDE, rounded_up, self._block[_KEY])
        start = self._filled(_LOWEST, rows, 1), self._filled(0, rows, 1), self._filled(0, rows, value_width)
        _, total, sums = out.loop(count, start, step)
        one = out.constant(1, FLOAT32)
        is_empty = out.apply(Primitive.EQUAL, total, out.constant(0, FLOAT32))
        weight = out.apply(Primitive.DIVIDE, one, out.apply(Primitive.WHERE, is_empty, one, total))
        _, window = self._window("result", _RESULT, (first_query, 0))
        out.emit(block.Store, [], window, out.apply(Primitive.MULTIPLY, sums, weight))

        group, kernel, accesses = (
            self._group,
            out.finish(name, len(self._grid)),
            tuple(self._accesses.values()),
        )
        indices = {name: number for name, (_, number) in self._indices.items()}
        elements = math.prod(group.sizes[:_WIDTH]) * sum(group.sizes[_WIDTH:])
        geometry = Geometry(self._grid, indices, tuple(map(group.span, accesses)), elements)
        return Tiled(group, kernel.signature, geometry, accesses, self._host_nodes, kernel)

    def _team_number(self) -> Index:
        out, program = self._out, self._place[0]
        if not (self._is_causal and self._sharing.alternates):
            return program
        half, is_odd = (out.index(each, program, 2) for each in (Primitive.FLOOR_DIVIDE, Primitive.REMAINDER))
        to_far_end = out.index(Primitive.SUBTRACT, self._index("query_blocks", self._teams), program)
        return out.index(Primitive.ADD, half, out.index(Primitive.MULTIPLY, is_odd, to_far_end))

    def _scores(self, queries: Value, first_key: Index) -> Value:
        out, keys = self._out, self._load("keys", first_key, 0)
        if not self._has_dots:
            return self._reduce(Primitive.ADD, out.apply(Primitive.MULTIPLY, queries, keys))
        turned = out.define(block.Transpose, keys.dtype, keys.shape[::-1], keys)
        return self._dot(queries, turned, self._filled(0, *self._block[:_WIDTH]))

    def _masked(self, scores: Value, first_query: Index, first_key: Index) -> Value:
        """They are scaled first."""
        out, mask = self._out, self._load("mask", first_query, first_key)
        scores = out.apply(Primitive.MULTIPLY, scores, self._scale)
        if self._mask_type != BOOL:
            return out.apply(Primitive.ADD, scores, mask)
        keeps = mask if mask.dtype == BOOL else out.apply(Primitive.LESS, out.constant(0, FLOAT32), mask)
        return out.apply(Primitive.WHERE, keeps, scores, out.constant(-math.inf, FLOAT32))

    def _weigh(self, scores: Value, scale: Value | None, seen: Index, *state: Value) -> Sequence[Value]:
        """A `Weigh`, or what it stands for. The causal limit of a real query is never past the last key."""
        out, shape, dtype = self._out, scores.shape, self._accesses["values"].dtype
        if self._weighs:
            results = [*(out.value(FLOAT32, each.shape) for each in state), out.value(dtype, shape)]
            scale = scale or out.constant(1, FLOAT32)
            return out.emit(block.Weigh, results, scores, *state, scale, seen, int(self._is_causal))

        def counted(axis: int) -> Value:
            return out.define(block.Cast, FLOAT32, shape, out.define(block.Iota, INT32, shape, axis))

        scores = out.apply(Primitive.MULTIPLY, scores, scale) if scale else scores
        ahead = out.apply(Primitive.SUBTRACT, counted(1), counted(0)) if self._is_causal else counted(1)
        limit = out.define(block.Cast, FLOAT32, (), seen)  # rounded past 2^24, far beyond the block
        hidden = out.constant(-math.inf, FLOAT32)
        scores = out.apply(Primitive.WHERE, out.apply(Primitive.LESS, ahead, limit), scores, hidden)
        peak, total, sums = state
        highest = out.apply(Primitive.MAXIMUM, peak, self._reduce(Primitive.MAXIMUM, scores))
        fade, weights = (
            out.apply(Primitive.EXP, out.apply(Primitive.SUBTRACT, x, highest)) for x in (peak, scores)
        )
        total = out.apply(Primitive.MULTIPLY, total, fade)
        total = out.apply(Primitive.ADD, total, self._reduce(Primitive.ADD, weights))
        if self._has_dots and dtype != FLOAT32:
            weights = out.define(block.Cast, dtype, shape, weights)
        return highest, total, out.apply(Primitive.MULTIPLY, sums, fade), weights

    def _dot(self, left: Value, right: Value, sums: Value) -> Value:
        return self._out.define(block.Dot, FLOAT32, sums.shape, left, right, sums)

    def _reduce(self, combiner: Primitive, source: Value) -> Value:
        if source.shape[1] == 1:
            return source
        return self._out.define(
            block.Reduce, FLOAT32, (source.shape[0], 1), combiner, source, source.shape[1]
        )

    def _filled(self, number: float, *shape: int) -> Value:
        return self._out.broadcast(self._out.constant(number, FLOAT32), shape)

    def _load(self, name: str, row: Index, column: Index) -> Value:
        dtype = self._accesses[name].dtype
        dtype = FLOAT32 if dtype != BOOL and (name == "mask" or not self._has_dots) else dtype
        shape, window = self._window(name, _ARRAYS[name], (row, column))
        return self._out.define(block.Load, dtype, shape, window, self._out.constant(0, dtype))

    def _window(
        self, name: str, axes: Sequence[int], starts: Sequence[Index]
    ) -> tuple[tuple[int, ...], Window]:
        out, steps = self._out, self._accesses[name].strides
        offset: Index = 0
        for axis, head in enumerate(self._heads):
            stride = self._index(f"{name}_axis{axis}_stride", steps[axis])
            offset = out.index(Primitive.ADD, offset, out.index(Primitive.MULTIPLY, head, stride))
        shape, strides, bounds = [], list[Index](), list[Index]()
        for role, axis, start in zip(("row", "column"), axes, starts, strict=True):
            repeats = name == "mask" and not steps[axis]
            is_fixed = repeats or (role == "column" and steps[axis] == 1)
            strides.append(steps[axis] if is_fixed else self._index(f"{name}_{role}_stride", steps[axis]))
            shape.append(1 if repeats else self._block[axis])
            left = out.index(Primitive.SUBTRACT, self._size(axis), start)
            if axis == _QUERY and self._team > 1:  # the last team may reach past the end
                left = out.index(Primitive.MAXIMUM, left, 0)
            bounds.append(1 if repeats else out.index(Primitive.MINIMUM, left, shape[-1]))
            offset = out.index(Primitive.ADD, offset, out.index(Primitive.MULTIPLY, start, strides[-1]))
        return tuple(shape), Window(list(self._accesses).index(name), offset, tuple(strides), tuple(bounds))

    def _size(self, axis: int) -> Value:
        return self._index(
            ("query_count", "key_count", "width", "value_width")[axis], self._group.sizes[axis]
        )

    def _index(self, name: str, number: int) -> Value:
        if name not in self._indices:
            self._indices[name] = self._out.scalar(name), number
        return self._indices[name][0]
