"""A unit that computes part of a circuit, one word a clock."""

import operator
from collections.abc import Callable, Mapping

from amaranth.hdl import Cat, Const, Module, Mux, Signal

from anytile.backend import Primitive
from anytile.backend.ir import Operation
from anytile.fpga._codegen.cut import Kind, Unit
from anytile.fpga._codegen.partition import Partition
from anytile.fpga._codegen.rtl.hardware.datapath import Datapath, Timed, as_f32, constant
from anytile.fpga._codegen.rtl.hardware.streams import FIFO_LATENCY, Stream, credit_fifo, fork
from anytile.fpga._codegen.spans import Span
from anytile.kernels.fpga.rtl.pipeline import Value, wire

# The primitives that have hardware of their own. Core expands the others into these.
OPERATORS = {
    Primitive.ADD: "f32_add",
    Primitive.MULTIPLY: "f32_multiply",
    Primitive.DIVIDE: "f32_divide",
    Primitive.SQRT: "f32_sqrt",
    Primitive.EXP: "f32_exp",
    Primitive.LOG: "f32_log",
    Primitive.MINIMUM: "f32_minimum",
    Primitive.MAXIMUM: "f32_maximum",
    Primitive.LESS: "f32_less",
    Primitive.LESS_EQUAL: "f32_less_equal",
    Primitive.EQUAL: "f32_equal",
}
GATES: dict[Primitive, Callable[..., Value]] = {
    Primitive.NEGATIVE: lambda x: Cat(x[:-1], ~x[-1]),
    Primitive.ABSOLUTE: lambda x: Cat(x[:-1], Const(0, 1)),
    Primitive.BITWISE_AND: operator.and_,
    Primitive.BITWISE_OR: operator.or_,
    Primitive.BITWISE_XOR: operator.xor,
    Primitive.INVERT: operator.invert,
}
NATIVE_OPERATORS = {"exp": "bf16_exp", "vecadd": "bf16_add"}


class Elementwise:
    def __init__(
        self,
        partition: Partition,
        unit: Unit,
        streams: Mapping[int, Stream],
        scalars: Mapping[int, Value],
        operators: list[str],
        is_spread: bool,
    ) -> None:
        """`streams` has the unit's inputs and outputs by node, and `scalars` the kernel's by position."""
        self.module = m = Module()
        self._partition = partition
        self._streams = streams
        self._inputs = unit.inputs
        self._scalars = scalars
        self._path = path = Datapath(m, operators)
        self._values: dict[tuple[int, int], Timed] = {}

        # A value that is the same for a whole row waits at the input until that row has passed.
        per_row = [node for node in unit.inputs if partition.nodes[node].span is Span.PER_ROW]
        held = per_row if unit.kind is Kind.STAGE else []
        leader = streams[next(node for node in unit.inputs if node not in held)]
        has_room = Signal(name="can_take")
        for node in unit.inputs:
            others = Cat(streams[other].valid for other in unit.inputs if other != node).all()
            done = leader.last if node in held else 1
            m.d.comb += streams[node].ready.eq(has_room & others & done)
        present = Cat(streams[node].valid for node in unit.inputs).all()
        self.busy = wire(m, present & has_room, "busy")

        # In order, so that no call recurses deeply.
        for node in self._needed(unit):
            for lane in range(leader.lanes):
                self._value(node, lane)
        words = {node: [self._value(node, lane) for lane in range(leader.lanes)] for node in unit.outputs}
        self.latency = max(1, *(word[0].time for word in words.values()))
        framing = path.at(Timed("framing", Cat(leader.keep[1:], leader.last)), self.latency)
        data = Cat(_fit(path.at(x, self.latency), streams[node].bits) for node in words for x in words[node])
        computed = Stream("computed", len(data) // leader.lanes, leader.lanes)
        m.d.comb += computed.payload.eq(Cat(data, Const(1), framing))
        m.d.comb += computed.valid.eq(path.valid_after(self.busy, self.latency))

        # A native kernel is small enough to stall as a whole. Across a large unit, that signal is too slow.
        if partition.circuit.native:
            results = computed
            m.d.comb += [has_room.eq(~computed.valid | computed.ready), path.advance.eq(has_room)]
        else:
            results = computed.like("results")
            m.d.comb += has_room.eq(credit_fifo(m, self.latency, self.busy, computed, results, is_spread))
            self.latency += FIFO_LATENCY + is_spread
        outputs = [streams[node] for node in words]
        m.d.comb += Cat(output.data for output in outputs).eq(results.data)
        m.d.comb += [Cat(output.keep, output.last).eq(Cat(results.keep, results.last)) for output in outputs]
        m.d.comb += results.ready.eq(fork(m, "result", results.valid, outputs))

    def _needed(self, unit: Unit) -> list[int]:
        """The unit's nodes, and the scalars that they are made from."""
        nodes = self._partition.nodes
        needed = set(unit.nodes)
        for position in reversed(range(len(nodes))):
            if position in needed:
                needed.update(arg for arg in nodes[position].args if nodes[arg].span is Span.SCALAR)
        return sorted(needed)

    def _value(self, position: int, lane: int) -> Timed:
        if self._partition.nodes[position].span in (Span.SCALAR, Span.PER_ROW):
            lane = 0
        if (position, lane) not in self._values:
            self._values[position, lane] = self._compute(position, lane)
        return self._values[position, lane]

    def _compute(self, position: int, lane: int) -> Timed:
        node, circuit, path = self._partition.nodes[position], self._partition.circuit, self._path
        name = f"v{position}_{node.op.name.lower()}_lane{lane}"
        if position in self._inputs:
            return Timed(name, self._streams[position].lane(lane))
        args = [self._value(arg, lane) for arg in node.args]
        match node.op:
            case Operation.ARRAY:
                return Timed(name, self._scalars[node.detail], steady=True)
            case Operation.CONSTANT:
                return constant(int.from_bytes(node.detail, "little"), self._partition.bits(position))
            case Operation.VIEW:
                return args[0]
            case Operation.STAGE if len(args[0].value) <= self._partition.bits(position):
                return args[0]
            case Operation.STAGE:
                return path.apply(name, "f32_to_bf16", *args)
            case _ if circuit.native:
                return path.apply(name, NATIVE_OPERATORS[circuit.native], *args)
            case Primitive.SUBTRACT:
                negated = path.logic(f"{name}_negated", GATES[Primitive.NEGATIVE], args[1])
                return path.apply(name, OPERATORS[Primitive.ADD], args[0], negated)
            case Primitive.WHERE:
                return path.logic(name, _select, *args, clocks=1)
            case Primitive() as op if op in GATES:
                return path.logic(name, GATES[op], *args)
        assert isinstance(node.op, Primitive)
        return path.apply(name, OPERATORS[node.op], *args)


def _select(condition: Value, if_true: Value, if_false: Value) -> Value:
    width = max(len(if_true), len(if_false))
    return Mux(condition, _fit(if_true, width), _fit(if_false, width))


def _fit(value: Value, width: int) -> Value:
    return as_f32(value) if width == 32 else value
