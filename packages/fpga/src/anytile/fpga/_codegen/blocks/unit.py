"""What the programs of all units share, in the C that both Vitis HLS and OpenCL take."""

import abc
from collections.abc import Mapping
from typing import ClassVar, Protocol

import numpy as np

from anytile.backend import BlockKernel, Primitive, Renderer, c_type
from anytile.backend.dtypes import BFLOAT16, BOOL, FLOAT32, INT64, DType
from anytile.backend.ir import Lines, Value, block
from anytile.fpga._codegen.blocks.interface import is_real
from anytile.fpga._codegen.blocks.plan import Port

_WRAPPING = (Primitive.ADD, Primitive.SUBTRACT, Primitive.MULTIPLY, Primitive.NEGATIVE)


class Language(Protocol):
    def pipelined(self, head: str, body: Lines, interval: int = 1, revisited: str = "") -> Lines:
        """`revisited` is an array whose elements the loop leaves alone for INTERLEAVE iterations."""

    def unrolled(self, head: str, body: Lines) -> Lines: ...

    def ram(self, kind: str, name: str, size: int, banks: int) -> Lines: ...

    def ram_for_each_row(self, word: str, name: str, words: str) -> Lines:
        """Of a matmul's array."""

    def read(self, stream: str) -> str: ...

    def write(self, stream: str, word: str) -> str: ...

    def read_element(self, port: Port, place: str) -> str: ...

    def write_element(self, port: Port, place: str, bits: str) -> str: ...


class Unit(Renderer, abc.ABC):
    operations: ClassVar[Mapping[Primitive, str]] = {
        **Renderer.operations,
        Primitive.MINIMUM: "{0} < {1} ? {0} : {1}",
        Primitive.MAXIMUM: "{0} > {1} ? {0} : {1}",
        Primitive.REMAINDER: "floor_remainder({}, {})",
        Primitive.INVERT: "~{}",
        Primitive.WHERE: "{} ? {} : {}",
    }

    def __init__(self, language: Language, kernel: BlockKernel, title: str) -> None:
        super().__init__(kernel)
        self.language, self.title = language, title
        self.streams: dict[str, str] = {}
        """Those that it uses, with the types of their words."""
        self.ports: list[Port] = []
        """The memory that it uses itself."""
        self.scalars: dict[str, str] = {}
        self.counts: dict[str, str] = {}

    @abc.abstractmethod
    def lines(self) -> Lines: ...

    def register_type(self, value: Value) -> str:
        return register(value.dtype)

    def combined(self, value: Value, combiner: Primitive, a: str, b: str) -> str:
        if is_real(value.dtype) and combiner is not Primitive.ADD:
            return f"f32_{combiner}({a}, {b})"
        return f"({self.operation(combiner, a, b)})"

    def apply(self, instruction: block.Apply) -> str:
        primitive, result = instruction.primitive, instruction.result
        dtype, operands = instruction.arguments[-1].dtype, list(map(self.element, instruction.arguments))
        if is_real(dtype):
            is_operator = primitive in Renderer.operations or primitive is Primitive.WHERE
            return (
                self.operation(primitive, *operands)
                if is_operator
                else f"f32_{primitive}({', '.join(operands)})"
            )
        if primitive is Primitive.INVERT and dtype == BOOL:
            return f"!{operands[0]}"
        if primitive is Primitive.ABSOLUTE:
            return f"{operands[0]} < 0 ? {c_type(dtype)}(-(Bits64){operands[0]}) : {operands[0]}"
        if primitive in _WRAPPING and (
            result.shape or dtype != INT64
        ):  # C's signed integers may not overflow
            unsigned = "Bits64" if dtype == INT64 else "Bits32"
            return f"{c_type(dtype)}({self.operation(primitive, *(f'({unsigned}){x}' for x in operands))})"
        return self.operation(primitive, *operands)

    def cast(self, instruction: block.Cast) -> str:
        result, source = instruction.result, self.element(instruction.source)
        if result.dtype == BOOL:
            return f"{source} != 0"
        return _rounded(result.dtype, f"({self.register_type(result)}){source}")

    def stage(self, instruction: block.Stage) -> str:
        return _rounded(instruction.precision, self.element(instruction.source))


def register(dtype: DType) -> str:
    return "float" if is_real(dtype) else c_type(dtype)


def total_type(value: Value, combiner: Primitive) -> str:
    """The type of a running total. A float's sum is a double, so that it can run for long."""
    if combiner is not Primitive.ADD:
        return register(value.dtype)
    return "double" if is_real(value.dtype) else "Bits64"


def _rounded(dtype: DType, value: str) -> str:
    return f"round_to_{dtype.name}({value})" if dtype in (BFLOAT16, np.float16) else value


def widened(dtype: DType, bits: str) -> str:
    if is_real(dtype):
        return f"from_{'bits' if dtype == FLOAT32 else dtype.name}({bits})"
    return f"{bits} != 0" if dtype == BOOL else f"{c_type(dtype)}({bits})"


def narrowed(dtype: DType, element: str) -> str:
    if is_real(dtype):
        element = f"{'to' if dtype == FLOAT32 else dtype.name}_bits({element})"
    return f"(Bits{8 * dtype.itemsize}){element}"
