"""What is asked of the generator, and what it says about the hardware that it made."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from anytile.fpga._codegen.circuit import Circuit

FIFO_FILE = "anytile_fifo.v"

_LONGEST_PAUSE = 1000  # far more cycles than `schedule_seed` makes a port wait


@dataclass(frozen=True)
class Request:
    """All that the Verilog depends on. No length is among it."""

    circuit: Circuit
    lanes: int
    row_words: int
    """The longest row, in words, that the row buffers must hold."""
    depths: tuple[tuple[str, int], ...]
    adjustable: tuple[str, ...] = ()
    """FIFOs that hold no more words than an input `limit_NAME` says, so that one design tries every depth."""

    @property
    def top(self) -> str:
        return f"{self.circuit.name}_kernel"


@dataclass(frozen=True)
class Fifo:
    name: str
    depth: int
    planned_depth: int
    word_bytes: int
    producer: str
    consumer: str


@dataclass(frozen=True)
class Design:
    top: str
    units: list[str]
    fifos: list[Fifo]
    operators: dict[str, int]
    """How many copies there are of each."""
    ports: dict[str, int]
    """The width of each port of the top module."""
    latency: int
    """The sum of the units' latencies, in clocks."""

    @property
    def patience(self) -> int:
        """No working kernel is silent for longer than a word takes through all its units and FIFOs."""
        return _LONGEST_PAUSE + 2 * (self.latency + sum(fifo.depth for fifo in self.fifos))

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"fifos": [Fifo(**fifo) for fifo in fields["fifos"]]})


class Shell(NamedTuple):
    """What goes between a kernel and the pins."""

    top: str
    files: Mapping[str, str]
    constraints: str
    """nextpnr's options for the clock and the pins."""
    rules: tuple[str, ...] = ()
    """More lines for the Makefile."""
    loader: tuple[str, ...] = ()
    """The command that loads a bitstream."""
