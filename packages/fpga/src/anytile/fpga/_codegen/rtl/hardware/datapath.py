"""Chains operators into one pipeline, delaying each operand until the others have caught up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from amaranth.hdl import Cat, Const, EnableInserter, Module, Signal

from anytile.kernels.fpga.rtl import operator
from anytile.kernels.fpga.rtl.pipeline import Value, delay, wire


@dataclass(eq=False)
class Timed:
    """A value that is ready `time` clocks after its word entered the pipeline."""

    name: str
    value: Value
    time: int = 0
    steady: bool = False
    """Whether it stays the same for a whole launch, and so needs no delay line."""
    taps: dict[int, Value] = field(default_factory=dict)


def constant(bits: int, width: int = 32) -> Timed:
    return Timed("constant", Const(bits, width), steady=True)


def as_f32(value: Value) -> Value:
    """A bf16 stays narrow through delay lines, and becomes the top half of a float32 where it is used."""
    return Cat(Const(0, 16), value) if len(value) == 16 else value


class Datapath:
    """Registers that all move when `advance` is high, and all hold when it is low. Undriven, it is high."""

    def __init__(self, parent: Module, operators: list[str]) -> None:
        """The name of each operator that is placed is appended to `operators`."""
        self.advance = Signal(name="advance", init=1)
        self._m = Module()
        self._operators = operators
        parent.submodules.datapath = EnableInserter(self.advance)(self._m)

    def at(self, x: Timed, time: int) -> Value:
        if x.steady or time == x.time:
            return x.value
        if time not in x.taps:
            start = max((tap for tap in x.taps if tap < time), default=x.time)
            x.taps[time] = delay(self._m, self.at(x, start), time - start, f"{x.name}_at{time}")
        return x.taps[time]

    def apply(self, name: str, operator_name: str, *operands: Timed) -> Timed:
        used = operator(operator_name)
        self._operators.append(operator_name)
        time, values, steady = self._align(operands)
        if operator_name.startswith("f32"):
            values = list(map(as_f32, values))
        return Timed(
            name, used.instantiate(self._m, name, self.advance, *values), time + used.latency, steady
        )

    def logic(self, name: str, function: Callable[..., Value], *operands: Timed, clocks: int = 0) -> Timed:
        time, values, steady = self._align(operands)
        result = function(*values)
        named = delay(self._m, result, clocks, name) if clocks else wire(self._m, result, name)
        return Timed(name, named, time + clocks, steady)

    def valid_after(self, entering: Value, clocks: int) -> Value:
        """The one line of the pipeline that a reset clears."""
        line = Signal(clocks, name="valid_line")
        self._m.d.sync += line.eq(Cat(entering, line[:-1]))
        return line[-1]

    def _align(self, operands: Sequence[Timed]) -> tuple[int, list[Value], bool]:
        time = max(x.time for x in operands)
        return time, [self.at(x, time) for x in operands], all(x.steady for x in operands)
