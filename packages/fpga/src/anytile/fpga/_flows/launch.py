"""A circuit as one launch of a function."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from anytile import Report
from anytile.backend import Arguments, Launch, Launcher, Pointer, Signature
from anytile.backend.dtypes import FLOAT32
from anytile.backend.ir import Access, Binding, Geometry, Parameter
from anytile.fpga._codegen.circuit import Run, Wiring
from anytile.fpga._codegen.spans import Span


class CircuitFlow(Protocol):
    def generate(self, wiring: Wiring, options: Any) -> Mapping[str, str]: ...

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Any) -> Run: ...

    def for_driver(self, wiring: Wiring, options: Any) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class CircuitLaunch(Launch):
    flow: CircuitFlow
    wiring: Wiring
    options: Any

    @property
    def binding(self) -> Binding:
        wiring, group = self.wiring, self.wiring.group
        ports = [(f"in{number}", feed) for number, feed in enumerate(wiring.feeds)]
        ports += [(f"out{number}", write) for number, write in enumerate(group.writes)]
        arrays = {name: feed for name, feed in ports if isinstance(feed, Access)}
        scalars = {name: feed for name, feed in ports if isinstance(feed, int)}
        signature = Signature(
            wiring.circuit.name,
            tuple(Parameter(name, access.dtype, name.startswith("out")) for name, access in arrays.items()),
            tuple(Parameter(name, FLOAT32) for name in scalars),
            grid_rank=0,
        )
        geometry = Geometry(
            (), {}, tuple(map(group.span, arrays.values())), wiring.extent.elements(Span.FULL)
        )
        return Binding(group, signature, geometry, tuple(arrays.values()), tuple(scalars.values()))

    def for_driver(self) -> Mapping[str, Any]:
        return self.flow.for_driver(self.wiring, self.options)

    def generate(self) -> Mapping[str, str]:
        return self.flow.generate(self.wiring, self.options)

    def load(self, sources: Mapping[str, str]) -> Launcher:
        return _Launcher(self.wiring, self.flow.load(sources, self.wiring, self.options))


@dataclass(frozen=True)
class _Launcher:
    wiring: Wiring
    run: Run

    def __call__(self, arguments: Arguments) -> Report | None:
        arrays, scalars = iter(arguments.arrays), iter(arguments.scalars)

        def port(feed: Access | int, span: Span) -> Pointer | float:
            if isinstance(feed, int):
                return float(next(scalars))
            pointer = next(arrays)
            return (
                float(pointer.elements((1,) * len(feed.steps), feed).item())
                if span is Span.SCALAR
                else pointer
            )

        inputs = list(map(port, self.wiring.feeds, self.wiring.circuit.input_spans))
        return self.run(inputs, list(arrays), arguments.profile)
