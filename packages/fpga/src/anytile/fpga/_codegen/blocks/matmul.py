"""The unit that a network has for the library's matmul."""

from anytile.backend.ir import Lines, braces
from anytile.fpga._codegen.blocks.network import Network
from anytile.fpga._codegen.blocks.streams import StreamUnit
from anytile.fpga._codegen.blocks.unit import Language, widened
from anytile.fpga._codegen.cut import Kind
from anytile.fpga._codegen.spans import Span


class Matmul(StreamUnit):
    def lines(self) -> Lines:
        (product,), (left, right) = self.unit.nodes, self.unit.inputs
        is_transposed = self.span(right) is Span.RIGHT_TRANSPOSED
        within = "at.offset" if is_transposed else "at.row * columns + at.column"
        held = self.fetch(left, "(matrix * height + top) * inner + at.offset")
        passing = self.fetch(right, f"matrix * inner * columns + {within}")
        multiply = self._dot_products if is_transposed else self._outer_products
        place = "(matrix * height + top) * columns + at.offset"
        sent = [
            "Word32 product;",
            *self.each_lane(["product.lane[lane] = to_bits(sums[at.row][at.word].lane[lane]);"]),
            *self.emit(product, "product", place, "lanes_used(at, made)"),
        ]
        rows = [
            "const Shape taken = {height - top < ARRAY_ROWS ? height - top : ARRAY_ROWS, inner};",
            *self.walk("taken", [f"left[at.row][at.word] = {held};"]),
            "",
            *multiply(f"const {self.network.word(right)} right = {passing};"),
            "",
            "const Shape made = {taken.rows, columns};",
            *self.walk("made", sent),
        ]
        matrix = braces("for (Count top = 0; top < height; top += ARRAY_ROWS)", rows)
        return [
            "// An array of ARRAY_ROWS x LANES multiply-accumulate units. It holds a few rows of the left",
            "// matrix while the right one streams past, a word a clock, and then gives up those rows of the",
            "// product.",
            *self.language.ram_for_each_row(self.network.word(left), "left", "INNER_WORDS"),
            *self.language.ram_for_each_row("Floats", "sums", "ROW_WORDS"),
            *braces("for (Count matrix = 0; matrix < batch; ++matrix)", matrix),
        ]

    def _outer_products(self, take_right: str) -> Lines:
        term = f"factor * {self._operand(1, 'right.lane[lane]')}"
        row = [
            f"const float factor = {self._operand(0, 'left[row][at.row / LANES].lane[at.row % LANES]')};",
            "Floats sum = sums[row][at.word];",
            *self.each_lane([f"sum.lane[lane] = (at.row == 0 ? 0.0f : sum.lane[lane]) + {term};"]),
            "sums[row][at.word] = sum;",
        ]
        word = braces("if (at.column < columns)", [take_right, *self._each_row(row)])
        return [
            "// Idle clocks pad a short row, so that a sum has left its adder when its turn comes again.",
            "const Shape passing = {inner, columns < INTERLEAVE * LANES ? INTERLEAVE * LANES : columns};",
            *self.walk("passing", word, revisited="sums"),
        ]

    def _dot_products(self, take_right: str) -> Lines:
        term = f"{self._operand(0, 'left[row][at.word].lane[lane]')} * {self._operand(1, 'right.lane[lane]')}"
        ending = [
            "finished[row].lane[at.row % LANES] = row_total(ROW_SUM, &totals[row], at);",
            "sums[row][at.row / LANES] = finished[row];",
        ]
        row = [
            "Floats terms;",
            *self.each_lane([f"terms.lane[lane] = {term};"]),
            "accumulate(ROW_SUM, &totals[row], terms, at, passing);",
            *braces("if (ends_row(at, passing))", ending),
        ]
        return [
            "// The right matrix is transposed, so each of its rows makes one column of the product.",
            "const Shape passing = {columns, inner};",
            "Totals totals[ARRAY_ROWS] = {{{0}}};",
            "Floats finished[ARRAY_ROWS] = {{{0}}};",
            *self.walk("passing", [take_right, *self._each_row(row)]),
        ]

    def _each_row(self, body: Lines) -> Lines:
        return self.language.unrolled("for (int row = 0; row < ARRAY_ROWS; ++row)", body)

    def _operand(self, side: int, bits: str) -> str:
        return widened(self.network.dtype(self.unit.inputs[side]), bits)


def units_of(language: Language, network: Network) -> list[StreamUnit]:
    return [
        (Matmul if each.kind is Kind.MATMUL else StreamUnit)(language, network, each)
        for each in network.cut.units
    ]
