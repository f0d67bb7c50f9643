"""Evaluates a kernel's reader and writer into the shims' tasks, as nothing on an NPU can run them.

A loop is evaluated once, for all its rounds. It becomes a dimension of a descriptor if it can, or else the
repeats of a chain of descriptors, and only failing that a loop of the sequence. A DMA has no fill value and
objects have one size, so what a block lacks is read from further on, or else from a spare array, which also
takes what a block has too much.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from anytile import CompileError
from anytile.backend.ir import Affine, Counter, Port, Scope, Varies, steps
from anytile.npu._codegen.mapping import Channel, Layout, Reach
from anytile.npu._codegen.memory import packet_bytes, round_up
from anytile.npu._design.descriptors import LARGEST_ITERATION, Pattern, broken_rule
from anytile.npu._mlir.syntax import Pairs
from anytile.npu._packing import SPARE_BYTES
from anytile.npu._target import WORD, AIETileType

SCALARS, SPARE = -1, -2
_MOST_UNROLLED = 4


class Descriptor(NamedTuple):
    """In bytes. Each time that it runs, it moves on by `step`."""

    array: int
    offset: Affine
    dims: Pairs
    step: int = 0


class _Axis(NamedTuple):
    """Of a block. Its stride is in bytes."""

    size: int
    bound: int
    stride: int


@dataclass(frozen=True)
class Task:
    fifo: str
    budget: int
    """The descriptors that its FIFO may hold at once."""
    chain: tuple[Descriptor, ...]
    runs: int = 1


@dataclass(frozen=True)
class Loop:
    counter: Counter
    body: "list[Item]"


Item: TypeAlias = Task | Loop
_Body: TypeAlias = Callable[[Affine], list[Item]]


class Transfers:
    """They come in the order in which the cores need them, with a step's fills before its drains."""

    def __init__(self, layout: Layout, sizes: Sequence[int]) -> None:
        """`sizes` has each array's bytes."""
        self._layout, self._sizes = layout, sizes
        self._limits = layout.chip.limits(AIETileType.ShimNOCTile)

    def items(self, *rounds: Affine) -> list[Item]:
        layout, kept = self._layout, int(bool(self._layout.band))
        if len(rounds) == len(layout.rounds):
            return self._round(rounds, layout.channels[kept:])
        # No core gets any of a band until all of it is there.
        is_last = len(rounds) == len(layout.rounds) - 1
        band = self._round([*rounds, Affine(0)], layout.channels[:kept]) if kept and is_last else []
        return band + self._repeat(layout.rounds[len(rounds)], lambda number: self.items(*rounds, number))

    def _round(self, rounds: Sequence[Affine], channels: Sequence[Channel]) -> list[Item]:
        layout = self._layout
        ids = {column: layout.ids(rounds, column, Affine(0)) for column in range(len(layout.cores))}
        busy = [column for column in ids if layout.shares_rows or not layout.is_idle(ids[column])]
        scopes = {column: Scope(layout.indices, ids[column], {}) for column in busy}
        return self._parts([part for stage in layout.stages for part in stage.parts], scopes, channels)

    def _parts(
        self, parts: Sequence[steps.Part], scopes: Mapping[int, Scope], channels: Sequence[Channel]
    ) -> list[Item]:
        """`scopes` has the first lane of each column that comes this way."""
        items = []
        for part in parts if scopes else ():
            if isinstance(part, steps.Rounds):
                items += self._rounds(part, scopes, channels)
                continue
            assert isinstance(part, steps.Step)
            for channel in (each for each in channels if each.packet(part)):
                for copy in self._layout.copies(channel):
                    if scope := scopes.get(0 if channel.reach is Reach.ROW else copy):
                        items += self._packet(channel, copy, channel.packet(part), scope)
        return items

    def _rounds(
        self, rounds: steps.Rounds, scopes: Mapping[int, Scope], channels: Sequence[Channel]
    ) -> list[Item]:
        repeat = rounds.repeat
        counts = {column: (each[repeat.stop] - each[repeat.start]).fixed() for column, each in scopes.items()}

        def body(number: Affine) -> list[Item]:
            counters = dict.fromkeys(repeat.body.arguments, number)
            return self._parts(
                rounds.body,
                {c: s.within(counters) for c, s in scopes.items() if number < counts[c]},
                channels,
            )

        return self._repeat(max(counts.values()), body)

    def _packet(self, channel: Channel, copy: int, packet: list[Port], first: Scope) -> list[Item]:
        layout, empty = self._layout, Task(f"{channel.name}{copy}", channel.descriptors, ())

        def blocks(ports: list[Port], lane: Affine) -> list[Item]:
            scope = first.beside(layout.lane_axis, lane)
            if layout.is_idle(scope.ids):
                return [item for port in ports for item in _filler(empty, packet_bytes([port]))]
            return [item for port in ports for item in self._block(empty, port, scope)]

        once, own = layout.parts(channel, packet)
        rest = -(packet_bytes(once) + layout.lanes * packet_bytes(own)) % channel.nbytes
        if channel.reach is Reach.CORE:
            return self._repeat(layout.lanes, lambda lane: blocks(once, lane) + _filler(empty, rest))
        turns = self._repeat(layout.lanes, lambda lane: blocks(own, lane)) if own else []
        return blocks(once, Affine(copy * (channel.reach is Reach.ROW))) + turns + _filler(empty, rest)

    def _block(self, empty: Task, port: Port, scope: Scope) -> list[Item]:
        itemsize, window, nbytes = port.dtype.itemsize, port.window, packet_bytes([port])
        if not window:
            return _run(empty, SCALARS if port.has_scalars else SPARE, Affine(0), nbytes)
        axes = [
            _Axis(size, scope.clamped(bound, size), scope[stride].fixed() * itemsize)
            for size, bound, stride in zip(port.shape, window.bounds, window.strides, strict=True)
        ]
        if any(axis.bound == 0 for axis in axes):
            return _filler(empty, nbytes)
        *outer, last = [axis for axis in axes if axis.size > 1] or [_Axis(1, 1, 0)]
        start = scope[window.offset] * itemsize
        if last.bound > 1 and last.stride != itemsize:
            outer, last = [*outer, last], _Axis(1, 1, 0)
        run, pitch = (round_up(count * itemsize, WORD) for count in (last.bound, last.size))
        jumps = [start.constant, *start.terms.values(), *(axis.stride for axis in outer if axis.bound > 1)]
        is_dense = outer and (port.shape[-1] == 1 or last.size == 1)
        if any(jump % WORD for jump in jumps) or (is_dense and pitch != last.size * itemsize):
            raise CompileError(
                f"cannot compile {self._layout.indices.name} for the NPU: its DMAs move whole words, so "
                f"{port.name} must be in runs of consecutive elements, each at a multiple of {WORD} bytes"
                f"{port.line}"
            )
        if len(outer) == 1 and run < pitch and not port.is_written and outer[0].stride % WORD == 0:
            # A core ignores what is out of bounds, and a whole block takes fewer descriptors.
            height, _, stride = outer[0]
            if stride >= 0 and start + (height - 1) * stride + pitch < self._sizes[window.array] + 1:
                outer, run = [_Axis(height, height, stride)], pitch

        def part(offset: Affine, axes: Sequence[_Axis], room: int) -> list[Item]:
            if not axes:
                return _run(empty, window.array, offset, run) + _filler(empty, room - run)
            (_, bound, stride), *inner = axes
            each = pitch * math.prod(axis.size for axis in inner)
            inside = self._repeat(bound, lambda number: part(offset + number * stride, inner, each))
            return inside + _filler(empty, room - bound * each)

        return part(start, outer, nbytes)

    def _repeat(self, count: int, body: _Body) -> list[Item]:
        """Cuts the loop wherever its rounds stop being alike, as at a ragged edge."""
        items: list[Item] = []
        start, rounds = 0, count
        while start < count:
            try:
                counter = Counter(rounds)
                items += self._alike(counter, lambda number, start=start: body(number + start))  # type: ignore[misc]
                start, rounds = start + rounds, count - start - rounds
            except Varies as varies:
                if varies.counter is not counter:
                    raise
                rounds = varies.rounds
        return _joined(items)

    def _alike(self, counter: Counter, body: _Body) -> list[Item]:
        if (count := counter.count) == 1:
            return body(Affine(0))
        items = _joined(body(Affine(0, {counter: 1})))
        fifos: dict[str, list[Task]] = {}
        for item in items:
            if isinstance(item, Task):
                fifos.setdefault(item.fifo, []).append(item)
        folded = [task for tasks in fifos.values() if (task := self._folded(tasks, counter))]
        if len(folded) == len(fifos) and all(isinstance(item, Task) for item in items):
            most = LARGEST_ITERATION * count // max((task.runs for task in folded), default=1)
            if count <= most or all(task.runs == 1 for task in folded):
                return [*folded]
            if most > 1:
                whole = self._repeat(
                    count // most, lambda a: self._repeat(most, lambda b: body(a * most + b))
                )
                return whole + self._repeat(count % most, lambda b: body(b + count // most * most))
        if count <= _MOST_UNROLLED and len(items) <= _MOST_UNROLLED:
            return [item for number in range(count) for item in body(Affine(number))]
        return [Loop(counter, items)]

    def _folded(self, tasks: list[Task], counter: Counter) -> Task | None:
        """One FIFO's tasks, in all the rounds of a loop, as one."""
        first, count, chain = tasks[0], counter.count, [each for task in tasks for each in task.chain]
        steps = [each.offset.step(counter) for each in chain]
        chain = [each._replace(offset=each.offset.without(counter)) for each in chain]
        if len(tasks) == 1 and first.runs > 1:
            goes_on = steps == [each.step * first.runs for each in chain]
            return replace(first, chain=tuple(chain), runs=first.runs * count) if goes_on else None
        if len(chain) == 1 and (longer := self._extended(chain[0], count, steps[0])):
            return replace(first, chain=(longer,))
        if len(chain) > first.budget or any(task.runs > 1 for task in tasks):
            return None
        if not all(0 <= step <= self._limits.stride * WORD for step in steps):
            return None
        stepping = (each._replace(step=step) for each, step in zip(chain, steps, strict=True))
        return replace(first, chain=tuple(stepping), runs=count)

    def _extended(self, descriptor: Descriptor, count: int, step: int) -> Descriptor | None:
        (size, stride), *inner = descriptor.dims
        if descriptor.array == SPARE:
            return descriptor._replace(dims=((count * size, 1),)) if count * size <= SPARE_BYTES else None
        choices = [((count * size, stride), *inner)] * (step == size * stride) + [
            ((count, step), *descriptor.dims)
        ]
        legal = (dims for dims in choices if broken_rule(Pattern(0, dims, 1), self._limits) is None)
        return next((descriptor._replace(dims=dims) for dims in legal), None)


def _run(empty: Task, array: int, offset: Affine, nbytes: int) -> list[Item]:
    return [replace(empty, chain=(Descriptor(array, offset, ((nbytes, 1),)),))] if nbytes else []


def _filler(empty: Task, nbytes: int) -> list[Item]:
    return _run(empty, SPARE, Affine(0), nbytes)


def _joined(items: list[Item]) -> list[Item]:
    """Makes one run of two that follow each other, on a FIFO and in memory."""
    found: list[Item] = []
    open_runs: dict[str, tuple[int, Descriptor]] = {}
    for item in items:
        if isinstance(item, Loop):
            open_runs.clear()
        elif item.runs > 1 or len((run := item.chain[0]).dims) > 1:
            open_runs.pop(item.fifo, None)
        else:
            position, last = open_runs.get(item.fifo, (0, None))
            if last and last.array == run.array:
                total = last.dims[0][0] + run.dims[0][0]
                if (
                    total <= SPARE_BYTES
                    if run.array == SPARE
                    else last.offset + last.dims[0][0] == run.offset
                ):
                    open_runs[item.fifo] = position, (longer := last._replace(dims=((total, 1),)))
                    found[position] = replace(item, chain=(longer,))
                    continue
            open_runs[item.fifo] = len(found), run
        found.append(item)
    return found
