"""Writes the reader and the writer, which work out where each block is. `stream.hpp` moves it."""

import math
from collections.abc import Iterable

from anytile.backend import BlockKernel, Renderer
from anytile.backend.ir import Instruction, Lines, Sweep, block, braces
from anytile.tenstorrent._codegen.streams import Streams


class Mover(Renderer):
    def __init__(self, kernel: BlockKernel, streams: Streams) -> None:
        super().__init__(kernel)
        self._streams, self._declarations = streams, dict[int, str]()
        self._holds_columns = [each.may_be_apart for each in streams.all if each.is_written] == [True]
        self._has_stacks = any(isinstance(each, block.Move) and each.shape[2:] for each in kernel.body.walk())

    def reader(self) -> str:
        body = self.body()
        return self._streams.main(
            ["shared.hpp" if self._streams.shared else "reader.hpp"], [*self._declarations.values()], body, []
        )

    def writer(self) -> str:
        body = self.body()
        end = [f"{self._stream(number)}.flush();" for number in self._declarations if self._holds_columns]
        end.append("noc_async_write_barrier();")
        return self._streams.main(["writer.hpp"], [*self._declarations.values()], body, end)

    def steps(self, steps: Iterable[Sweep | Instruction]) -> Lines:
        """The reads between two loops are in flight together."""
        lines, sends, finishes = Lines(), Lines(), Lines()
        for step in steps:
            finish = [f"{self._stream(step.window.array)}.finish();"] if isinstance(step, block.Move) else []
            if (isinstance(step, Instruction) and step.regions) or set(finish) & set(finishes):
                lines, sends, finishes = lines + sends + finishes, [], []
            lines += super().steps([step])
            finishes += finish
            if isinstance(step, block.Move) and self._is_shared(step.window.array):
                sends.append(f"{self._stream(step.window.array)}.send();")
        return lines + sends + finishes

    def _is_shared(self, number: int) -> bool:
        return self._streams.all[number].operand in self._streams.shared

    def move(self, move: block.Move) -> Lines:
        window, streams = move.window, self._streams
        stream, name = streams.all[window.array], self._stream(window.array)
        *outer, rows, columns = ["1"] * (2 - len(move.shape)) + [*map(self.name, window.bounds)]
        *jumps, stride, step = ["0"] * (2 - len(move.shape)) + [*map(self.name, window.strides)]
        height, action = streams.extent(move.shape)[0], "write" if stream.is_written else "read"
        if streams.is_flat and stream.matrix[0] < height and not stream.is_written:
            rows, stride, outer = " * ".join([*outer, rows, str(height)]), "0", []
            action = "read" if move.fill else "repeat"
        lines = [f"{name}.start();"]
        if move.fill or stream.operand:
            lines.append(f"{name}.fill({self.name(move.fill or 0)}, {'0' if outer else rows}, {columns});")
        # The innermost of the other axes is a stack, which may turn out to be one window.
        count, jump = (outer.pop(), jumps.pop()) if outer else ("", "")
        offset = " + ".join([self.name(window.offset), *(f"i{n} * {jumps[n]}" for n in range(len(outer)))])
        first_row = " + ".join(f"i{n} * {math.prod(move.shape[n + 1 : -1])}" for n in range(len(outer)))
        arguments = f"{{{offset}, {stride}, {step}, {rows}, {columns}, {first_row or 0}}}"
        if count:
            shift = move.shape[-1] * (stream.operand in streams.diagonals)
            arguments += f", {{{count}, {jump}, {move.shape[-2]}, {shift}}}"
        call = [f"{name}.{action}({arguments});"]
        for axis, bound in reversed(list(enumerate(outer))):
            call = braces(f"for (Int64 i{axis} = 0; i{axis} < {bound}; ++i{axis})", call)
        return lines + call

    def load(self, load: block.Load) -> str:
        """Of an index."""
        inside = " && ".join(f"{self.name(bound)} > 0" for bound in load.window.bounds) or "true"
        staging = "kWriteStaging" if self.kernel is self._streams.parts.writer else "kReadStaging"
        found = f"{self._stream(load.window.array)}.look_up({self.name(load.window.offset)}, {staging})"
        return f"{inside} ? {found} : {self.name(load.fill or 0)}"

    def _stream(self, number: int) -> str:
        """Declares it, and gives its name."""
        streams, stream = self._streams, self._streams.all[number]
        is_only = sum(each.array == stream.array for each in streams.all) == 1
        name = self.kernel.signature.arrays[number].name + ("" if is_only else f"_{number}")
        fields = (
            f"{number}, {streams.position(stream.array)}, /*element_bytes=*/{stream.dtype.itemsize}, "
            f"/*pitch=*/{streams.extent(stream.matrix)[1]}, /*tiles=*/{streams.count(stream.matrix)}"
        )
        if self.kernel is streams.parts.writer:
            kind = f"Output</*kHoldsColumns=*/{str(self._holds_columns).lower()}>"
            self._declarations[number] = f"{kind} {name}({{{fields}}});"
        else:
            rest = f"/*depth=*/{streams.depth(stream)}, /*needs_tiles=*/{str(not streams.is_flat).lower()}"
            kind = f"Input</*kHasStacks=*/{str(self._has_stacks).lower()}>"
            arguments = f"{{{fields}}}, {rest}"
            if stream.operand and self._is_shared(number):
                first, side = streams.signature.grid_rank + 3, streams.shared.index(stream.operand)
                kind, arguments = (
                    "SharedInput",
                    f"{{{arguments}}}, /*first_argument=*/{first}, /*side=*/{side}",
                )
            self._declarations[number] = f"{kind} {name}({arguments});"
        return name
