"""Holds a function to the values that its free names have now, since it may be run again later."""

import functools
import numbers
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from anytile._caller import is_library_module


class Bindings(dict[str, Any]):
    """A function's closure and globals. Another function among them is a `Frozen`."""

    def numbers_only(self) -> "Bindings":
        """What can be pickled beside any function. The rest is found again by name."""
        kept = Bindings()
        for name, value in self.items():
            if isinstance(value, Frozen):
                kept[name] = value.bindings.numbers_only()
            elif _is_plain(value):
                kept[name] = value
        return kept


class Frozen:
    """Objects are not copied, so a later change to an attribute or an item of one still shows."""

    def __init__(
        self, function: Any, bindings: Bindings | None = None, outer: frozenset[Any] = frozenset()
    ) -> None:
        self.function = function
        self.bindings = Bindings()
        code = _python_function(function)
        for name, value in _free_names(code) if code and code not in outer else ():
            stored = (bindings or Bindings()).get(name, value)
            if _python_function(value):
                stored = Frozen(value, stored if isinstance(stored, Bindings) else None, outer | {code})
            self.bindings[name] = stored

    def thaw(self) -> Any:
        values = {name: x.thaw() if isinstance(x, Frozen) else x for name, x in self.bindings.items()}
        return _rebound(self.function, values) if values else self.function

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self.function, self.bindings.numbers_only())


def _python_function(function: Any) -> types.FunctionType | None:
    while isinstance(function, functools.partial | types.MethodType):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    is_users = isinstance(function, types.FunctionType) and not is_library_module(function.__globals__)
    return function if is_users else None


def _free_names(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    codes = [function.__code__]
    for code in codes:
        codes += (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
        yield from (
            (name, function.__globals__[name]) for name in code.co_names if name in function.__globals__
        )
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():
            yield name, cell.cell_contents


def _rebound(function: Any, values: dict[str, Any]) -> Any:
    if isinstance(function, functools.partial):
        return functools.partial(_rebound(function.func, values), *function.args, **function.keywords)
    if isinstance(function, types.MethodType):
        return types.MethodType(_rebound(function.__func__, values), function.__self__)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(types.CellType(values.pop(name)) if name in values else cell for name, cell in cells)
    copy = types.FunctionType(
        function.__code__, function.__globals__ | values, None, function.__defaults__, closure
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or isinstance(value, numbers.Number | np.generic | str)
