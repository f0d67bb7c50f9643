"""A `BlockKernel` as text, for people."""

import textwrap
from dataclasses import fields
from typing import Any

from anytile._ir.block import Apply, BlockKernel, Constant, Instruction, Region, Value, Window


def print_kernel(kernel: BlockKernel) -> str:
    return _Printer(kernel).text()


def print_instruction(kernel: BlockKernel, instruction: Instruction) -> str:
    return _Printer(kernel).instruction(instruction).partition("\n")[0]


class _Printer:
    def __init__(self, kernel: BlockKernel) -> None:
        self._kernel, self._signature = kernel, kernel.signature
        scalars = zip(kernel.body.arguments, self._signature.scalars, strict=False)
        self._names = {value: parameter.name for value, parameter in scalars}

    def text(self) -> str:
        signature, kernel = self._signature, self._kernel
        arrays = [f"{'out ' * each.is_written}{each.name}: {each.dtype}*" for each in signature.arrays]
        scalars = [f"{each.name}: {each.dtype}" for each in signature.scalars]
        lines = [
            f"scratch {number}: {self._part(each.slots)} of {each.dtype}{list(each.shape)}"
            for number, each in enumerate(kernel.scratches)
        ]
        lines += [f"library {kernel.library.name}"] if kernel.library else []
        head = f"kernel {signature.name}({', '.join(arrays + scalars)}), grid of rank {signature.grid_rank}"
        return f"{head} {self._braces([*lines, *map(self.instruction, kernel.body.instructions)])}"

    def instruction(self, instruction: Instruction) -> str:
        name = type(instruction).__name__.lower().replace("programid", "program_id")
        parts = [getattr(instruction, each.name) for each in fields(instruction)[2:]]
        if isinstance(instruction, Apply):
            name, parts = instruction.primitive, list(instruction.arguments)
        elif isinstance(instruction, Constant):
            parts = [instruction.value[()]]
        words = ", ".join(self._part(part) for part in parts if not isinstance(part, Region | None))
        results = ", ".join(map(self._typed, instruction.results))
        pieces = results and f"{results} =", name, words, *map(self._region, instruction.regions)
        return " ".join(filter(None, pieces))

    def _region(self, region: Region) -> str:
        lines = [self.instruction(instruction) for instruction in region.instructions]
        lines += [f"yield {', '.join(map(self._part, region.yields))}"] if region.yields else []
        arguments = f"({', '.join(map(self._typed, region.arguments))}) " if region.arguments else ""
        return arguments + self._braces(lines)

    def _braces(self, lines: list[str]) -> str:
        return "{\n" + textwrap.indent("".join(f"{line}\n" for line in lines), "  ") + "}"

    def _typed(self, value: Value) -> str:
        return f"{self._part(value)}: {value.dtype}{list(value.shape) or ''}"

    def _part(self, part: Any) -> str:
        match part:
            case Value():
                return self._names.get(part, f"%{part.number}")
            case Window(array, offset, strides, bounds):
                where = f"{self._signature.arrays[array].name} + {self._part(offset)}"
                return f"{where} by {self._part(strides)} within {self._part(bounds)}"
            case tuple():
                return f"[{', '.join(map(self._part, part))}]"
        return str(part)
