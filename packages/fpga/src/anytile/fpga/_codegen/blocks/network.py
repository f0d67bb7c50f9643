"""Cuts a kernel of whole rows at its stages and reductions, and works out how deep each FIFO must be."""

from anytile import ResourceError
from anytile.backend import Primitive
from anytile.backend.dtypes import BFLOAT16, BOOL, FLOAT32, DType
from anytile.backend.ir import Instruction, Value, block, definitions
from anytile.fpga._codegen.blocks.fabric import ARRAY_ROWS, Fabric, Options
from anytile.fpga._codegen.blocks.interface import is_real
from anytile.fpga._codegen.blocks.plan import Plan, Port
from anytile.fpga._codegen.blocks.rows import Rows
from anytile.fpga._codegen.cut import Cut, Kind, Step, Unit
from anytile.fpga._codegen.spans import Span

_USUAL_ROW = 4096
"""Rows up to this length share one design. Beyond it there is one for each power of two."""

# Generous guesses, in clocks. One that is too low costs throughput on a card, but cannot deadlock it.
_LATENCIES = {
    **dict.fromkeys((Primitive.ADD, Primitive.SUBTRACT, Primitive.MULTIPLY), 8),
    **dict.fromkeys(
        (Primitive.DIVIDE, Primitive.RECIPROCAL, Primitive.SQRT, Primitive.EXP, Primitive.LOG), 32
    ),
    **dict.fromkeys((Primitive.EXPIT, Primitive.TANH, Primitive.ERF, Primitive.ERFC), 80),
}
_REDUCTION_LATENCY, _OTHER_LATENCY = 80, 3


class Network(Plan):
    """Where a stream forks and its branches meet again, the quicker one must hold what the slower one has
    not yet let through: the difference in latency, and a whole row for each reduction that it goes around.

    A node is the number of a value, or of a result that is rounded on its way out.
    """

    def __init__(self, rows: Rows, options: Options, fabric: Fabric) -> None:
        kernel, signature = rows.kernel, rows.binding.signature
        arrays = [Port(each.name, n, each.dtype, each.is_written) for n, each in enumerate(signature.arrays)]
        ports = [port for port in arrays if rows.spans[port.array] is not Span.SCALAR]
        ports.sort(key=lambda port: (port.is_output, len(port.name), port.name))
        super().__init__(kernel, ports, options, fabric)
        self.rows, self.lengths = rows, list(rows.binding.geometry.indices)
        self._made_by = definitions(kernel)
        self.instructions: dict[int, Instruction] = {}
        self.sources: dict[int, Port] = {}
        """The nodes that are read from memory."""
        self.results: dict[Port, int] = {}
        taken = zip(kernel.body.arguments, signature.scalars[: len(rows.binding.host_nodes)], strict=False)
        self.scalars = {value: each.name for value, each in taken}
        """The values that are arguments. An array of one element is passed as its value."""
        self.cut = Cut(self._steps(arrays), list(self.results.values()))

        self.row_words = 0
        self._size_buffers()
        self._starts: dict[Unit, int] = {}
        self._arrivals: dict[int, int] = {}
        for unit in self.cut.units:
            self._schedule(unit)

    @property
    def shape(self) -> str:
        """The initialiser of the `Shape` of a value that fills its rows."""
        return "{1, size}" if "size" in self.lengths else "{rows, columns}"

    @property
    def native(self) -> str | None:
        library = self.kernel.library
        return library.name if library and library.name != "matmul" else None

    def headers(self, ports: str, primitives: str) -> list[str]:
        """Given the language's own."""
        types = {*(value.dtype for value in self.rows.numbers), *map(self.dtype, self.cut.steps)}
        types |= {each.dtype for each in self.kernel.signature.arrays}
        types |= {each.precision for each in self.instructions.values() if isinstance(each, block.Stage)}
        sums = any(unit.kind in (Kind.REDUCE, Kind.MATMUL) for unit in self.cut.units)
        optional = {"integers.h": not types <= {BFLOAT16, BOOL, FLOAT32}, "reduce.h": sums}
        return [ports, "bf16.h" if self.native else primitives, *filter(optional.get, optional)]

    def origin(self, value: Value) -> Value:
        """A unit repeats a value by using it again."""
        made = self._made_by.get(value)
        return self.origin(made.source) if isinstance(made, block.Broadcast) else value

    def node(self, value: Value) -> int:
        return self.rows.numbers[self.origin(value)]

    def operands(self, instruction: Instruction) -> list[Value]:
        """Without its indices."""
        match instruction:
            case block.Apply(arguments=arguments):
                return list(arguments)
            case (
                block.Cast(source=x) | block.Stage(source=x) | block.Reduce(source=x) | block.Store(source=x)
            ):
                return [x]
        return []

    def label(self, node: int) -> str:
        return self.sources[node].name if node in self.sources else f"v{node}"

    def dtype(self, node: int) -> DType:
        """As its stream holds it."""
        if port := self.sources.get(node):
            return port.dtype
        match each := self.instructions[node]:
            case block.Stage():
                return each.precision
            case block.Store():
                return self.kernel.signature.arrays[each.window.array].dtype
        return FLOAT32 if is_real(each.result.dtype) else each.result.dtype

    def is_per_row(self, node: int) -> bool:
        return self.cut.steps[node].kind in (Kind.ROWS, Kind.REDUCE)

    def word(self, node: int) -> str:
        return f"{'Bits' if self.is_per_row(node) else 'Word'}{8 * self.dtype(node).itemsize}"

    def stream(self, node: int, reader: Unit | Port) -> str:
        return f"{self.label(node)}_to_{reader.name}"

    def streamed(self, unit: Unit) -> list[int]:
        """The values that reach a unit through FIFOs."""
        return [node for node in unit.inputs if self.fabric.streams_inputs or node not in self.sources]

    def add_streams_into(self, unit: Unit) -> None:
        for node in self.streamed(unit):
            per_row = self.is_per_row(node)
            earliest = min(self._starts[other] for other in self.cut.consumers(node))
            held = self._starts[unit] - self._arrivals.get(node, earliest)
            held += self.cut.rows_held(node, unit) * (1 if per_row else self.row_words)
            word_bytes = -(-self._bits(node) * (1 if per_row else self.lanes) // 8)
            self.add_fifo(self.stream(node, unit), self.word(node), held + 2, word_bytes)

    def _steps(self, arrays: list[Port]) -> dict[int, Step]:
        steps, count = dict[int, Step](), len(self.rows.binding.group.nodes)
        for value, node in self.rows.numbers.items():
            if not (each := self._made_by.get(value)) or isinstance(each, block.Constant):
                continue
            if isinstance(each, block.Load) and value.size == 1:
                self.scalars[value] = arrays[each.window.array].name
                continue
            self.instructions[node] = each
            if isinstance(each, block.Load):
                self.sources[node], steps[node] = arrays[each.window.array], Step(None)
            elif isinstance(each, block.Loop):  # the library's matmul, which reads its own operands
                factors = self.rows.binding.group.nodes[node].operands
                assert self.kernel.library
                for factor, array in zip(factors, self.kernel.library.arrays, strict=True):
                    self.sources[factor], steps[factor] = arrays[array], Step(None)
                steps[node] = Step(Kind.MATMUL, factors)
            elif value.size > 1:
                steps[node] = self._step(each, value)
        for store in (each for each in self.kernel.body.instructions if isinstance(each, block.Store)):
            port, node = arrays[store.window.array], self.node(store.source)
            rounding = self._step(store, store.source)
            is_staged = node in steps and steps[node].is_staged and steps[node].kind is rounding.kind
            if not (is_staged and self.dtype(node) == port.dtype):
                node, count = count, count + 1
                self.instructions[node], steps[node] = store, rounding
            self.results[port] = node
        return steps

    def _step(self, each: Instruction, value: Value) -> Step:
        kind = (
            Kind.REDUCE
            if isinstance(each, block.Reduce)
            else Kind.STAGE
            if value.shape[-1] > 1
            else Kind.ROWS
        )
        return Step(kind, [*map(self.node, self.operands(each))], isinstance(each, block.Stage))

    def _bits(self, node: int) -> int:
        return 1 if self.dtype(node) == BOOL else 8 * self.dtype(node).itemsize

    def _size_buffers(self) -> None:
        first, extent = self.cut.units[0], self.rows.extent
        if first.kind is Kind.MATMUL:  # its two buffers get half of the RAM each
            self.row_words = self._capacity("columns", extent.columns, 2 * 32 * ARRAY_ROWS)
            terms = self._capacity(
                "terms in a sum", extent.inner, 2 * self._bits(first.inputs[0]) * ARRAY_ROWS
            )
            self.constants = {"ARRAY_ROWS": ARRAY_ROWS, "ROW_WORDS": self.row_words, "INNER_WORDS": terms}
        elif bits := sum(
            self.cut.rows_held(node, unit) * self._bits(node)
            for unit in self.cut.units
            for node in self.streamed(unit)
            if not self.is_per_row(node)
        ):
            self.row_words = self._capacity("elements in a row", extent.columns, bits)

    def _capacity(self, what: str, count: int, bits: int) -> int:
        """The words that a buffer is built to hold, if each of `count` elements costs `bits` of RAM."""
        limit = self.fabric.ram_bytes * 7 // bits  # an eighth is left for the short FIFOs
        if count > limit:
            raise ResourceError(
                f"{self.name}: the block RAM of {self.fabric.name} lets this kernel have up to "
                f"{limit:,} {what}, not {count:,}; split the work"
            )
        return -(-min(limit, max(_USUAL_ROW, 1 << (count - 1).bit_length())) // self.lanes)

    def _schedule(self, unit: Unit) -> None:
        """When the unit sees its first word and gives its first result, if nothing stalls."""
        start = self._starts[unit] = max((self._arrivals.get(node, 0) for node in unit.inputs), default=0)
        ready: dict[int, int] = {}
        for node in unit.nodes if unit.kind is not Kind.MATMUL else ():
            latency = _REDUCTION_LATENCY if unit.kind is Kind.REDUCE else _OTHER_LATENCY
            if isinstance(each := self.instructions[node], block.Apply):
                latency = _LATENCIES.get(each.primitive, latency)
            ready[node] = max(ready.get(operand, 0) for operand in self.cut.steps[node].operands) + latency
        self._arrivals |= dict.fromkeys(unit.outputs, start + max(ready.values(), default=0))
