"""Checks of arguments, and the keywords of other versions of IRON."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, ParamSpec, TypeVar

from anytile import CompileError
from anytile.backend.support import user_line

P = ParamSpec("P")
R = TypeVar("R")


def whole_number(value: Any, what: str, *, least: int | None = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be a Python or NumPy integer, not {value!r}{user_line()}") from None
    if least is not None and number < least:
        raise ValueError(f"{what} must be at least {least}, not {number}{user_line()}")
    return number


def leaves(arguments: Iterable[Any]) -> Iterator[Any]:
    """The items of nested lists and tuples."""
    for argument in arguments:
        if isinstance(argument, list | tuple):
            yield from leaves(argument)
        else:
            yield argument


def ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def formerly(**names: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let a function take `old=` for `new=`, given `old="new"`."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def renaming(*args: P.args, **kwargs: P.kwargs) -> R:
            for old in names.keys() & kwargs.keys():
                if names[old] in kwargs:
                    raise TypeError(f"{old}= is another name for {names[old]}=: give one{user_line()}")
                kwargs[names[old]] = kwargs.pop(old)
            return function(*args, **kwargs)

        return renaming

    return decorate


def refuse(feature: str, remedy: str = "docs/iron.md lists what is") -> NoReturn:
    raise CompileError(f"{feature} is not supported; {remedy}{user_line()}")


class Unsupported:
    """Scripts import more than they use, so a missing name imports, and is refused when it is used."""

    def __init__(self, name: str, *remedy: str) -> None:
        self._name, self._remedy = name, remedy

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        refuse(self._name, *self._remedy)

    __getitem__ = __mro_entries__ = __call__

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name == "dtype":
            raise AttributeError(name)
        refuse(self._name, *self._remedy)

    def __repr__(self) -> str:
        return f"<{self._name}, which is not supported>"
