"""Numbers that follow from a call's shapes. They come with the launch, and are not compiled in."""

from typing import Any

import numpy as np


class Size(int):
    """Whole arithmetic on it gives another."""


class NumPySize(np.int64):
    """From one of NumPy's functions."""


class RealSize(float):
    """Such as the root of a length."""


def marked(number: Any) -> Any:
    """Anything but a plain number is left as it is."""
    marker = {int: Size, np.int64: NumPySize, float: RealSize, np.float64: RealSize}.get(type(number))
    return marker(number) if marker else number


def _define(name: str) -> None:
    setattr(Size, name, lambda *operands: marked(getattr(int, name)(*operands)))


for _operation in "add", "sub", "mul", "floordiv", "mod":
    _define(f"__{_operation}__")
    _define(f"__r{_operation}__")
_define("__neg__")
