# amaranth: UnusedElaboratable=no
# An operator is often built only to learn its latency.
"""A notation for pipelines, in which the registers between stages are implied."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from amaranth.hdl import Cat, ClockDomain, ClockSignal, EnableInserter, Instance, Module, Mux, Signal
from amaranth.hdl import Value as AmaranthValue
from amaranth.lib.memory import Memory

Value: TypeAlias = Any  # Amaranth has no annotations

# From this length on, a delay line is smaller in LUT RAM than in flip-flops.
RING_LENGTH = 12
RING_WIDTH = 8


def wire(m: Module, value: Value, name: str) -> Value:
    """Name an expression, so that it is built once and can be found in a waveform."""
    value = AmaranthValue.cast(value)
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def delay(m: Module, value: Value, clocks: int, name: str) -> Value:
    """Return what `value` was `clocks` ago. Data needs no reset, as a valid bit travels beside it."""
    if clocks == 0:
        return value
    width = len(value)
    late = Signal(value.shape(), name=name, reset_less=True)
    if clocks == 1:
        m.d.sync += late.eq(value)
    elif clocks < RING_LENGTH or width < RING_WIDTH:
        line = Signal(width * clocks, name=f"{name}_line", reset_less=True)
        m.d.sync += line.eq(Cat(value, line[:-width]))
        m.d.comb += late.eq(line[-width:])
    else:
        # A long ring is in block RAM, whose read takes most of a clock, so a register follows it.
        depth = clocks - 1
        m.submodules[f"{name}_ring"] = ring = Memory(shape=width, depth=depth, init=[])
        write, read = ring.write_port(), ring.read_port()
        newest = Signal(range(depth), name=f"{name}_newest", reset_less=True)
        oldest = Signal(range(depth), name=f"{name}_oldest", reset_less=True, init=1)
        m.d.sync += [newest.eq(oldest), oldest.eq(Mux(oldest == depth - 1, 0, oldest + 1))]
        m.d.comb += [write.addr.eq(newest), write.data.eq(value), write.en.eq(1), read.addr.eq(oldest)]
        m.d.sync += late.eq(read.data)
    return late


class Pipeline:
    """Named values that flow through stages.

    `p.total = p.a + p.b` defines a value in the current stage, and `p.step()` starts the next. Reading
    `p.total` there, or any number of stages later, goes through that many registers.
    """

    def __init__(self, m: Module, prefix: str = "", stage: int = 0) -> None:
        self._m = m
        self._prefix = prefix
        self._stage = stage
        self._values: dict[str, tuple[int, Value]] = {}

    def __setattr__(self, name: str, value: Value) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            self._values[name] = self._stage, wire(self._m, value, self._label(name))

    def __getattr__(self, name: str) -> Value:
        if name not in self._values:
            raise AttributeError(f"no stage defines {name!r}")
        stage, value = self._values[name]
        value = delay(self._m, value, self._stage - stage, self._label(name) + "_in")
        self._values[name] = self._stage, value
        return value

    def step(self) -> None:
        self._stage += 1

    def branch(self, name: str) -> "Pipeline":
        """Start a pipeline beside this one, with names of its own."""
        return Pipeline(self._m, f"{self._prefix}{name}_", self._stage)

    def join(self, *branches: "Pipeline") -> None:
        """Bring this pipeline and its branches to the stage of the longest."""
        last = max(pipeline._stage for pipeline in (self, *branches))
        for pipeline in (self, *branches):
            pipeline._stage = last

    def look_up(self, table: Sequence[int], width: int, index: Value) -> Value:
        """Read a ROM, which takes a step."""
        self._m.submodules[self._label("table")] = rom = Memory(shape=width, depth=len(table), init=table)
        port = rom.read_port()
        self._m.d.comb += port.addr.eq(index)
        self.step()
        return port.data

    def _label(self, name: str) -> str:
        return f"s{self._stage}_{self._prefix}{name}"


class Operator:
    """A module with operands `a` and perhaps `b`, whose result `y` follows after `latency` enabled clocks."""

    def __init__(
        self, name: str, summary: str, describe: Callable[[Pipeline], Value], widths: Sequence[int]
    ) -> None:
        m = Module()
        m.domains.sync = domain = ClockDomain(reset_less=True)
        p = Pipeline(m)
        operands = [Signal(width, name=port) for port, width in zip("ab", widths, strict=False)]
        for operand in operands:
            setattr(p, operand.name, operand)
        result = describe(p)
        result = delay(m, result.as_unsigned(), 1, "y")
        enable = Signal(name="enable")

        self.name = f"anytile_{name}"
        self.summary = summary
        self.latency = p._stage + 1
        self.width = len(result)
        self.ports = [domain.clk, enable, *operands, result]
        self.module = EnableInserter(enable)(m)

    def instantiate(self, m: Module, name: str, enable: Value, *operands: Value) -> Value:
        """Place a copy in `m`, and return its result."""
        result = Signal(self.width, name=name)
        inputs = {f"i_{port}": operand for port, operand in zip("ab", operands, strict=False)}
        m.submodules[f"{name}_operator"] = Instance(
            self.name, i_clk=ClockSignal(), i_enable=enable, o_y=result, **inputs
        )
        return result
