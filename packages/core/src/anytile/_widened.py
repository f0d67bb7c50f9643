"""What a function gets from `testing.reference`: float64 values that still give their own `dtype`."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from anytile._dtypes import FLOAT32, DType, is_float, promote, round_once

_FLOAT64: DType = np.dtype(np.float64)
_BINARY = [
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
]
_OTHER = [
    "lt",
    "le",
    "eq",
    "ne",
    "gt",
    "ge",
    "neg",
    "pos",
    "abs",
    "invert",
    "index",
    "getitem",
    "setitem",
    "contains",
]


class Widened:
    """Stands for an array or one of NumPy's scalars. NumPy itself only ever sees the values."""

    def __init__(self, values: Any, dtype: DType) -> None:
        self._values = values.astype(_FLOAT64, copy=False) if is_float(dtype) else values
        self.dtype = dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._values)

    def astype(self, dtype: Any, **options: Any) -> Any:
        if not is_float(dtype := np.dtype(dtype)):
            return Widened(self._values.astype(dtype, **options), dtype)
        if dtype == self.dtype and not options.get("copy", True):
            return self
        rounded = round_once(self._values, dtype)
        return Widened(rounded if isinstance(self._values, np.ndarray) else rounded[()], dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(method := getattr(type(self._values), name, None)):
            return functools.partial(apply, method, self)
        return apply(getattr, self, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._values, dtype, copy=copy or None)

    def __array_namespace__(self, **options: Any) -> Any:
        return np

    def __dlpack__(self, **options: Any) -> Any:
        return self._values.__dlpack__(**options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **options: Any) -> Any:
        if ufunc is np.nextafter and method == "__call__" and not options:  # its step is the type's own
            dtype = apply(np.copysign, *args).dtype
            return Widened(np.nextafter(*(round_once(np.asarray(x, _FLOAT64), dtype) for x in args)), dtype)
        return apply(getattr(ufunc, method), *args, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.astype:
            return self.astype(*args[1:], **options)
        return apply(function, *args, **options)

    def __iter__(self) -> Iterator[Any]:
        return map(functools.partial(_widen, floats=[self.dtype]), self._values)

    def __copy__(self, memo: Any = None) -> "Widened":
        return Widened(self._values.copy(), self.dtype)

    __deepcopy__ = __copy__


def apply(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call it on the values. A floating result takes its type as it does in a kernel."""
    types: list[DType] = []

    def unwrap(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(unwrap, value))
        if type(value) is not Widened:
            return value
        types.append(value.dtype)
        return value._values

    args, options = unwrap(args), {name: unwrap(value) for name, value in options.items()}
    if options.get("dtype") is not None and is_float(asked := np.dtype(options["dtype"])):
        types, options["dtype"] = [asked], _FLOAT64
    return _widen(function(*args, **options), [*filter(is_float, types)])


def _widen(result: Any, floats: list[DType]) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_widen(each, floats) for each in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    return Widened(result, promote(*floats or [FLOAT32]) if is_float(result.dtype) else result.dtype)


def _forward(name: str, function: Callable[..., Any]) -> None:
    setattr(Widened, f"__{name}__", lambda *args: apply(function, *args))


for _name in (*_BINARY, *(f"i{name}" for name in _BINARY), *_OTHER):
    _forward(_name, getattr(operator, f"__{_name}__"))
for _name in _BINARY:
    _forward(f"r{_name}", functools.partial(lambda f, a, b: f(b, a), getattr(operator, f"__{_name}__")))
for _builtin in (bool, divmod, float, format, int, len, repr, round):
    _forward(_builtin.__name__, _builtin)
