"""Writes the reader and the writer, which work out where each block is. `stream.hpp` moves it."""

from collections.abc import Iterable

from anytile.backend import BlockKernel, Renderer
from anytile.backend.ir import Instruction, Lines, Sweep, block, braces
from anytile.tenstorrent._codegen.streams import Streams, matrix


class Mover(Renderer):
    def __init__(self, kernel: BlockKernel, streams: Streams) -> None:
        super().__init__(kernel)
        self._streams = streams

    def reader(self) -> str:
        inputs = self._declare("Input", f", /*needs_tiles=*/{str(self._streams.is_tilized).lower()}")
        return self._streams.main(["reader.hpp"], inputs, self.body(), [])

    def writer(self) -> str:
        outputs = self._declare("Output")
        return self._streams.main(["writer.hpp"], outputs, self.body(), ["noc_async_write_barrier();"])

    def _declare(self, kind: str, rest: str = "") -> Lines:
        arrays = zip(self.kernel.signature.arrays, self._streams.arrays.items(), strict=True)
        return [
            f"{kind} {array.name}({{{number}, {self._streams.position(number)}, "
            f"/*element_bytes=*/{stream.dtype.itemsize}, /*pitch=*/{stream.pitch}, "
            f"/*tiles=*/{stream.tiles}}}{rest});"
            for array, (number, stream) in arrays
            if array.is_written == (kind == "Output")
        ]

    def steps(self, steps: Iterable[Sweep | Instruction]) -> Lines:
        """The moves between two loops are in flight together."""
        lines, moves = Lines(), list[block.Move]()
        for step in steps:
            if isinstance(step, block.Move):
                moves.append(step)
                continue
            if isinstance(step, Instruction) and step.regions:
                lines, moves = lines + self._moves(moves), []
            lines += super().steps([step])
        return lines + self._moves(moves)

    def _moves(self, moves: Iterable[block.Move]) -> Lines:
        starts, finishes, multiplies = [], [], False
        for move in moves:
            window = move.window
            array, stream = self.kernel.signature.arrays[window.array], self._streams.arrays[window.array]
            *_, rows, columns = 1, *window.bounds
            if stream.is_transposed:
                rows, columns = columns, rows
            call, rest = "start_padded" if move.fill else "start", ""
            if not self._streams.is_tilized and matrix(move.shape)[0] < stream.rows:
                call, rows, rest = "start_repeated", stream.rows, f", /*depth=*/{stream.depth}"
            place = ", ".join(map(self.name, (window.offset, stream.stride, rows, columns)))
            starts.append(f"{array.name}.{'write' if array.is_written else call}({{{place}}}{rest});")
            if not array.is_written:
                finishes.append(f"{array.name}.finish({f'k{stream.side}Views[n]' if stream.side else ''});")
            multiplies |= bool(stream.side)
        each_product = "for (uint32_t n = is_finite ? kProducts - 1 : 0; n < kProducts; ++n)"
        if multiplies:
            return ["const bool is_finite = !common(kNotFinite);", *braces(each_product, starts + finishes)]
        return starts + finishes
