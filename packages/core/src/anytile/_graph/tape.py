"""What a function did to its traced arguments, before any shape is known."""

import enum
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from anytile._caller import user_line
from anytile._dtypes import DType
from anytile._errors import CompileError
from anytile._graph.ir import Op

MAX_STEPS = 1024

refusals: ContextVar[list[CompileError]] = ContextVar("refusals")
"""Of the function being traced. One that it caught still counts: NumPy would not have raised it."""


def refuse(problem: str) -> NoReturn:
    error = CompileError(f"cannot trace {problem}{user_line()}")
    refusals.get([]).append(error)
    raise error


class View(enum.Enum):
    """Steps that only mean something once shapes are known, and that leave no node of their own."""

    TRANSPOSE = "a transpose"  # of the last two axes
    NEW_AXIS = "a new last axis"
    WIDTH = "the length of the last axis"
    FILL = "a constant in the shape of a value"
    ASSIGNED = "a value stored in place"  # what the target held, and the value
    OVERWRITTEN = "a value changed in place"  # read through another name: what it was, and what it is
    TO_BFLOAT16 = "a cast to bfloat16"


@dataclass(frozen=True)
class Step:
    op: Op | View
    args: tuple[int, ...] = ()
    payload: str = ""
    """An input's position or a constant's value, as text: unlike a float, it tells -0.0 from 0.0."""
    rank: int | None = None
    """The number of axes that the argument must have for the step to act on its last ones."""
    keepdims: bool = False
    line: str = field(default="", compare=False)


class Tape:
    """It also answers a function's questions about the call, and notes that they were asked."""

    def __init__(self, element_type: DType, classes: Mapping[int, type]) -> None:
        self.steps: list[Step] = []
        self.asked_element_type = False
        self.asked_classes: dict[int, str] = {}
        """For each value whose class was asked, the line that did."""
        self._positions: dict[Step, int] = {}
        self._element_type = element_type
        self._classes = classes

    def record(self, step: Step) -> int:
        if step not in self._positions:
            if len(self.steps) >= MAX_STEPS:
                refuse(
                    f"a function with more than {MAX_STEPS:,} operations and constants; shorten its loops, "
                    "or split it into several kernels"
                )
            self._positions[step] = len(self.steps)
            self.steps.append(step)
        return self._positions[step]

    def element_type(self) -> DType:
        self.asked_element_type = True
        return self._element_type

    def class_of(self, position: int) -> type:
        self.asked_classes.setdefault(position, user_line())
        return self._classes.get(position, np.ndarray)
