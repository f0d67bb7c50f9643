"""A circuit as units joined by FIFOs: the words that they carry, and how deep they must be."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from anytile import ResourceError
from anytile.backend import Primitive
from anytile.backend.dtypes import BOOL, DType
from anytile.backend.ir import Operation
from anytile.backend.support import size_text
from anytile.fpga._codegen.circuit import Circuit, Extent, Span
from anytile.fpga._codegen.options import check_count, check_depths, depths_of_launch
from anytile.fpga._codegen.partition import Kind, Partition, Unit

PORT_BITS = 512
ARRAY_ROWS = 4
"""The rows of multiply-accumulate units in a matmul. Each has one for every lane."""
USUAL_ROW = 4096
"""Rows up to this length share one design. Beyond it there is one for each power of two."""

# Generous guesses, in clocks. One that is too low costs throughput on a card, but cannot deadlock it.
_LATENCIES: dict[Operation | Primitive, int] = dict.fromkeys(
    (Primitive.ADD, Primitive.SUBTRACT, Primitive.MULTIPLY), 8
)
_LATENCIES |= dict.fromkeys(
    (Primitive.DIVIDE, Primitive.RECIPROCAL, Primitive.SQRT, Primitive.EXP, Primitive.LOG), 32
)
_LATENCIES |= dict.fromkeys(
    (Primitive.EXPIT, Primitive.TANH, Primitive.ERF, Primitive.ERFC, Operation.REDUCE), 80
)
_OTHER_LATENCY = 3


@dataclass(frozen=True)
class Fabric:
    """What a network has to know of a chip and its language."""

    name: str
    ram_bytes: int
    least_depth: int
    streams_inputs: bool
    """Whether an input is read once and forked. If not, each unit reads it from memory."""

    def misfit(self, nbytes: int) -> str | None:
        if nbytes <= self.ram_bytes:
            return None
        return f"{size_text(nbytes)} of FIFOs, and {self.name} has {size_text(self.ram_bytes)} of block RAM"


@dataclass(frozen=True)
class Options:
    lanes: int | None
    depths: Mapping[str, int]
    binary: Path | None

    @classmethod
    def checked(cls, lanes: object, depths: object, binary: object) -> "Options":
        if not isinstance(binary, str | os.PathLike | None):
            raise TypeError(f"kernel: binary must be the path of an .aocx or .xclbin file, not {binary!r}")
        return cls(
            None if lanes is None else check_count("lanes", lanes, PORT_BITS // 16),
            check_depths(depths),
            None if binary is None else Path(binary).absolute(),
        )

    def of_launch(self, folder: str) -> "Options":
        """For one of several."""
        if self.binary:
            raise ValueError(
                "kernel: binary= holds one launch, and this function takes several on such inputs; "
                "make a kernel of each part, or leave binary= out to have them built"
            )
        return Options(self.lanes, depths_of_launch(self.depths, folder), None)

    def lanes_for(self, name: str, widest: DType) -> int:
        most = PORT_BITS // max(16, 8 * widest.itemsize)
        if self.lanes is not None and self.lanes > most:
            raise ResourceError(
                f"{name}: a {PORT_BITS}-bit port gives {most} {widest} elements a "
                f"clock, so lanes may be at most {most}, not {self.lanes}; choose fewer"
            )
        return self.lanes or most


@dataclass(frozen=True)
class Fifo:
    name: str
    word: str
    """The type of a word, from lanes.h."""
    depth: int
    nbytes: int


def check_fifos(kernel: str, fifos: Sequence[Fifo], depths: Mapping[str, int], fabric: Fabric) -> None:
    known = [fifo.name for fifo in fifos]
    for name in depths:
        if name not in known:
            remedy = f"its FIFOs are {', '.join(known)}" if known else "it has none, so leave depths= out"
            raise ValueError(f"{kernel}: depths= names {name!r}, which is no FIFO; {remedy}")
    if misfit := fabric.misfit(sum(fifo.nbytes for fifo in fifos)):
        raise ResourceError(f"{kernel} has {misfit}; use smaller depths, or fewer stages")


def sizes(circuit: Circuit, extent: Extent) -> dict[str, int]:
    """The arguments that end a kernel's list. `rows` counts those of the whole batch."""
    if not circuit.reduces and not circuit.multiplies_matrices and Span.PER_COLUMN not in circuit.input_spans:
        return {"size": extent.columns}
    matrix = {"rows": extent.batch * extent.rows, "columns": extent.columns}
    if not circuit.multiplies_matrices:
        return matrix
    return matrix | {"batch": extent.batch, "height": extent.rows, "inner": extent.inner}


class Network:
    """Where a stream forks and its branches meet again, the quicker one must hold what the slower one has
    not yet let through: the difference in latency, and a whole row for each reduction that it goes around.
    """

    def __init__(self, circuit: Circuit, extent: Extent, options: Options, fabric: Fabric) -> None:
        self.circuit = circuit
        self.partition = Partition(circuit)
        self.nodes = self.partition.nodes
        self.top = f"{circuit.name}_kernel"
        self.sizes = list(sizes(circuit, extent))
        self.element_bits = 8 * circuit.dtype.itemsize
        self.lanes = options.lanes_for(circuit.name, circuit.dtype)
        self.fifos: list[Fifo] = []
        self._fabric = fabric
        self._depths = options.depths

        if circuit.multiplies_matrices:  # its two buffers get half of the RAM each
            self.row_words = self._capacity("columns", extent.columns, 2 * 32 * ARRAY_ROWS)
            self.inner_words = self._capacity(
                "terms in a sum", extent.inner, 2 * self.element_bits * ARRAY_ROWS
            )
        else:
            self.row_words = self._capacity("elements in a row", extent.columns, self._bits_a_column())
        self._starts: dict[Unit, int] = {}
        self._arrivals: dict[int, int] = {}
        for unit in self.partition.units:
            self._schedule(unit)

    @property
    def shape(self) -> str:
        """The initialiser of the `Shape` of a FULL value."""
        return "{1, size}" if "size" in self.sizes else "{rows, columns}"

    def is_element(self, node: int) -> bool:
        """Whether a value travels as memory holds it, and not as a float or a condition."""
        cell = self.nodes[node]
        return cell.op in (Operation.ARRAY, Operation.STAGE) and cell.dtype == self.circuit.dtype

    def word(self, node: int) -> str:
        """The type of one word of a value's stream."""
        if self.is_element(node):
            one, many = "Element", "Elements"
        else:
            one, many = ("Condition", "Conditions") if self.nodes[node].dtype == BOOL else ("float", "Floats")
        return one if self.nodes[node].span is Span.PER_ROW else many

    def stream(self, node: int, consumer: Unit) -> str:
        return f"{self.partition.label(node)}_to_{consumer.name}"

    def streamed(self, unit: Unit) -> list[int]:
        """The values that reach a unit through FIFOs."""
        return [n for n in unit.inputs if self._fabric.streams_inputs or n in self.partition.producers]

    def results_of(self, node: int) -> list[str]:
        return [f"out{index}" for index, result in enumerate(self.partition.results) if result == node]

    def scalars(self, unit: Unit) -> list[int]:
        """The scalar nodes that a unit works out for itself before its loop."""
        needed = set(unit.nodes)
        for position in range(max(needed), -1, -1):
            if position in needed:
                needed.update(a for a in self.nodes[position].args if self.nodes[a].span is Span.SCALAR)
        return sorted(needed - set(unit.nodes))

    def scalar_inputs(self, unit: Unit) -> list[str]:
        return [self.partition.label(n) for n in self.scalars(unit) if self.nodes[n].op is Operation.ARRAY]

    def size_inputs(self, unit: Unit) -> list[str]:
        if unit.kind is Kind.MATMUL:
            return self.sizes[1:]
        return self.sizes[: 1 if unit.kind is Kind.ROWS else 2]

    def add_fifo(self, name: str, word: str, held: int = 0, word_bytes: int = PORT_BITS // 8) -> None:
        depth = self._depths.get(name, max(self._fabric.least_depth, held + 2))
        self.fifos.append(Fifo(name, word, depth, depth * word_bytes))

    def add_streams_into(self, unit: Unit) -> None:
        for node in self.streamed(unit):
            per_row = self.nodes[node].span is Span.PER_ROW
            earliest = min(self._starts[other] for other in self.partition.consumers(node))
            held = self._starts[unit] - self._arrivals.get(node, earliest)
            held += self.partition.rows_held(node, unit) * (1 if per_row else self.row_words)
            word_bytes = -(-self.partition.bits(node) * (1 if per_row else self.lanes) // 8)
            self.add_fifo(self.stream(node, unit), self.word(node), held, word_bytes)

    def check_fifos(self) -> None:
        check_fifos(self.circuit.name, self.fifos, self._depths, self._fabric)

    def _bits_a_column(self) -> int:
        return sum(
            self.partition.rows_held(node, unit) * self.partition.bits(node)
            for unit in self.partition.units
            for node in self.streamed(unit)
            if self.nodes[node].span is not Span.PER_ROW
        )

    def _capacity(self, what: str, count: int, bits: int) -> int:
        """The words that a buffer is built to hold, if each of `count` elements costs `bits` of RAM."""
        if not bits:
            return 0
        limit = self._fabric.ram_bytes * 7 // bits  # an eighth is left for the short FIFOs
        if count > limit:
            raise ResourceError(
                f"{self.circuit.name}: the block RAM of {self._fabric.name} lets this kernel have up to "
                f"{limit:,} {what}, not {count:,}; split the work"
            )
        return -(-min(limit, max(USUAL_ROW, 1 << (count - 1).bit_length())) // self.lanes)

    def _schedule(self, unit: Unit) -> None:
        """When the unit sees its first word and gives its first result, if nothing stalls."""
        start = self._starts[unit] = max(self._arrivals.get(node, 0) for node in unit.inputs)
        ready: dict[int, int] = {}
        for position in unit.nodes if unit.kind is not Kind.MATMUL else ():
            node = self.nodes[position]
            ready[position] = max(ready.get(a, 0) for a in node.args) + _LATENCIES.get(
                node.op, _OTHER_LATENCY
            )
        self._arrivals |= dict.fromkeys(unit.outputs, start + max(ready.values(), default=0))
