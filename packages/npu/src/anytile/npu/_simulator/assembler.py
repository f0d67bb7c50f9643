"""Collects the instructions, registers and labels of one script. See cpp/simulator/bytecode.hpp."""

import struct
from array import array
from collections.abc import Iterable

from anytile import CompileError
from anytile.npu._native import OPCODES
from anytile.npu._simulator import image

_LARGEST_SCRIPT = 1 << 20
_FIELDS = 6
_TARGET = 4


class Label:
    position: int


class Assembler:
    def __init__(self) -> None:
        self.site = 0
        self._code = array("i")
        self._registers = array("q")
        self._lists = array("i")
        self._constants: dict[int, int] = {}
        self._values: dict[int, int] = {}
        self._jumps: list[tuple[int, Label]] = []

    def register(self, initial: int = 0) -> int:
        self._registers.append(initial)
        return len(self._registers) - 1

    def constant(self, value: int | float) -> int:
        """A register that holds this and is never written."""
        bits: int = struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else value
        if bits not in self._constants:
            self._constants[bits] = self.register(bits)
            self._values[self._constants[bits]] = bits
        return self._constants[bits]

    def value_of(self, register: int) -> int | None:
        """What a register holds, if it is a constant."""
        return self._values.get(register)

    def listed(self, numbers: Iterable[int]) -> int:
        start = len(self._lists)
        self._lists.extend(numbers)
        return start

    def emit(self, opcode: str, a: int = 0, b: int = 0, c: int = 0, *, to: int = 0) -> None:
        if len(self._code) > _FIELDS * _LARGEST_SCRIPT:
            raise CompileError(f"a core or sequence has more than {_LARGEST_SCRIPT:,} operations; use loops")
        self._code.extend((OPCODES[opcode], to, a, b, c, self.site))

    def compute(self, opcode: str, a: int = 0, b: int = 0, c: int = 0) -> int:
        """Emit an instruction whose result goes to a new register."""
        self.emit(opcode, a, b, c, to=(result := self.register()))
        return result

    def scale_add(self, register: int, scale: int, addend: int) -> int:
        value, base = self.value_of(register), self.value_of(addend)
        if value is not None and base is not None and abs(value * scale + base) < 1 << 63:
            return self.constant(value * scale + base)
        if scale >= 1 << 31:
            return self.compute("add", self.compute("multiply", register, self.constant(scale)), addend)
        return self.compute("scale_add", register, addend, scale)

    def jump(self, opcode: str, label: Label, a: int = 0, b: int = 0, *, to: int = 0) -> None:
        self._jumps.append((len(self._code) + _TARGET, label))
        self.emit(opcode, a, b, to=to)

    def mark(self, label: Label | None = None) -> Label:
        label = label or Label()
        label.position = len(self._code) // _FIELDS
        return label

    def finish(self, name: str) -> image.Script:
        self.emit("halt")
        for field, label in self._jumps:
            self._code[field] = label.position
        arrays = self._code.tobytes(), self._registers.tobytes(), self._lists.tobytes()
        return image.Script(name, *arrays)
