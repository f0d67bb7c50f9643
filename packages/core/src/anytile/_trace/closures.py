"""Holds a function to what it can read now, since it may be run again later, or in another process.

What it can read is a graph: its globals, closure and defaults, their items, and those of their attributes
that some code in the graph names. Nothing is copied unless it has changed.
"""

import abc
import contextlib
import copy
import dis
import enum
import functools
import itertools
import numbers
import pickle
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from anytile._caller import is_library_module

MAX_OBJECTS = 4096
MAX_ITEMS = 4096
"""Of a container or an array. A larger one is read as it is when the function runs."""

_Parts: TypeAlias = dict[Any, Any]
_PLAIN = (numbers.Number, np.generic, np.dtype, str, bytes, type(None))
_KNOWN_BY_NAME = (types.FunctionType, types.BuiltinFunctionType, np.ufunc, type, enum.Enum)
_FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__")
_TOO_LARGE, _ATTRIBUTES = "<too large>", "<attributes>"
_IMPLICIT_NAMES = ("__call__", "__getattr__", "__getitem__", "data")  # a `UserDict` has `data`
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class _Link(NamedTuple):
    """In a pickle, an object that is found again from the function, unless it has a name to go by."""

    number: int
    named: Any = None


class Frozen:
    def __init__(self, function: Any, stored: list[_Parts] | None = None) -> None:
        self.function = function
        self._names = set(_IMPLICIT_NAMES)
        links = (part for parts in stored or () for part in parts.values() if type(part) is _Link)
        roots = [function, *(link.named for link in links if link.named is not None)]
        while True:
            known = len(self._names)
            self._graph = self._walk(roots)
            if len(self._names) == known:
                break
        if stored:
            self._restore(stored)

    def thaw(self, builtins: Mapping[str, Any], stand_in: Callable[[Any], Any] | None = None) -> Any:
        """The function, or a copy of it that reads the old values, and these in place of Python's own.

        `stand_in` gives something to read in place of an object, or None.
        """
        graph = self._graph
        holders, callers = dict[int, list[int]](), dict[int, list[int]]()
        for key, (each, parts) in graph.items():
            for part in parts.values():
                holders.setdefault(id(part), []).append(key)
                if _is_own_function(each) or type(each) in (types.MethodType, functools.partial):
                    callers.setdefault(id(part), []).append(key)
        edited = [key for key, (each, parts) in graph.items() if not _same(parts, _parts(each, self._names))]
        asking = [key for key, (each, _) in graph.items() if _calls_any(each, builtins)]
        copies: dict[int, Any] = {}
        for key, (each, parts) in graph.items():
            is_kept = type(each) is np.ndarray and _TOO_LARGE not in parts
            other = stand_in and stand_in(_immutable(each, [*parts.values()]) if is_kept else each)
            copies |= {} if other is None else {key: other}
        # No object with state is copied for the builtins' sake.
        changed = _with_holders([*edited, *copies], holders) | _with_holders(asking, callers)

        # Copies are made empty and filled afterwards, because they may hold each other.
        unfilled: list[int] = []

        def old(value: Any) -> Any:
            if (key := id(value)) in changed and key not in copies:
                parts = graph[key][1]
                if type(value) in _WRAPPERS or isinstance(value, tuple | np.ndarray):
                    copies[key] = _immutable(value, [*map(old, parts.values())])
                else:
                    copies[key] = _blank(value, builtins)
                    unfilled.append(key)
            return copies.get(key, value)

        function = old(self.function)
        for key in unfilled:
            value, parts = graph[key]
            _fill(copies[key], {name: old(part) for name, part in parts.items()})
            if "__class__" in parts:  # a newer attribute would hide the class's default
                for name in _parts(value, self._names).keys() - parts.keys():
                    object.__delattr__(copies[key], name)
        return function

    def __reduce__(self) -> tuple[Any, ...]:
        """Only plain values and names are stored, which can be pickled beside any function."""
        links = {key: _Link(n, _by_name(each)) for n, (key, (each, _)) in enumerate(self._graph.items())}
        stored = [
            {
                name: part if _is_plain(part) else links.get(id(part), _Link(-1))
                for name, part in parts.items()
                if _is_plain(name)
            }
            for _, parts in self._graph.values()
        ]
        return Frozen, (self.function, stored)

    def _walk(self, roots: Sequence[Any]) -> dict[int, tuple[Any, _Parts]]:
        """Each object and its parts, by its id. The nearest come first."""
        graph: dict[int, tuple[Any, _Parts]] = {}
        reached = list(roots)
        for value in reached:
            if id(value) not in graph and len(graph) < MAX_OBJECTS:
                if type(value) is types.FunctionType and not is_library_module(value.__globals__):
                    self._names.update(_names_in(value.__code__))
                graph[id(value)] = value, (parts := _parts(value, self._names))
                reached += (part for part in parts.values() if not _is_plain(part))
        return graph

    def _restore(self, stored: list[_Parts]) -> None:
        pending, seen = [(self.function, 0)], {-1}
        for value, number in pending:
            if number in seen or id(value) not in self._graph:
                continue
            seen.add(number)
            found = self._graph[id(value)][1]
            parts = {name: part for name, part in found.items() if not _is_plain(name)}
            for name, part in stored[number].items():
                if type(part) is not _Link:
                    parts[name] = part
                elif part.named is not None or name in found:
                    parts[name] = found[name] if part.named is None else part.named
                    pending.append((parts[name], part.number))
            self._graph[id(value)] = value, parts


def _with_holders(keys: list[int], holders: Mapping[int, list[int]]) -> set[int]:
    found = set[int]()
    while keys:
        if (key := keys.pop()) not in found:
            found.add(key)
            keys += holders.get(key, ())
    return found


def _is_own_function(value: Any) -> bool:
    """A Python function that no installed package defines."""
    if type(value) is not types.FunctionType or is_library_module(value.__globals__):
        return False
    return "-packages/" not in value.__code__.co_filename


def _by_name(value: Any) -> Any:
    """A setting such as an activation or an enum's member, which another process may have set otherwise."""
    if issubclass(type(value), _KNOWN_BY_NAME):
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            pickle.dumps(value)
            return value
    return None


def _calls_any(value: Any, builtins: Mapping[str, Any]) -> bool:
    """Whether it is the user's function, and calls one of them on a variable that may be an argument."""
    if not _is_own_function(value):
        return False
    codes = [value.__code__]
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, types.CodeType))
        steps = () if builtins.keys().isdisjoint(code.co_names) else dis.get_instructions(code)
        for step, following in itertools.pairwise(steps):
            if step.opname == "LOAD_GLOBAL" and step.argval in builtins and following.argval != "self":
                return True
    return False


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():  # perhaps for `getattr`
            yield constant


def _parts(value: Any, names: set[str]) -> _Parts:
    kind = type(value)
    if kind is types.FunctionType:
        return dict(_free_names(value))
    if kind in _WRAPPERS:
        return {name: getattr(value, name) for name in _WRAPPERS[kind]}
    if kind is np.ndarray:
        if value.size > MAX_ITEMS or value.dtype.hasobject:
            return {_TOO_LARGE: None}
        return {"shape": value.shape, "dtype": value.dtype, "buffer": value.tobytes()}
    if issubclass(kind, dict | list | tuple | set | deque | bytearray):
        items = value.items() if issubclass(kind, dict) else enumerate(value)
        own = {_ATTRIBUTES: vars(value)} if issubclass(kind, dict) and kind.__dictoffset__ else {}
        return dict(items) | own if len(value) <= MAX_ITEMS else {_TOO_LARGE: None}
    if issubclass(kind, types.ModuleType):
        return {} if is_library_module(vars(value)) else _named(vars(value), names)
    if kind in (type, abc.ABCMeta):
        bases = (base for base in reversed(value.__mro__) if _is_users(base))
        return {
            name: part for base in bases for name, part in _named(vars(base), names - {"__dict__"}).items()
        }
    if type(kind) not in (type, abc.ABCMeta) or issubclass(kind, type):  # an enum, say, cannot be copied
        return {}
    parts = _named(object.__getattribute__(value, "__dict__"), names) if kind.__dictoffset__ else {}
    if _is_users(kind):
        for name, member in _parts(kind, names).items():
            if type(member) is types.MemberDescriptorType:  # a slot
                with contextlib.suppress(AttributeError):
                    parts[name] = member.__get__(value)
        parts["__class__"] = kind
    return parts


def _free_names(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """A library's function counts too, as it may be a decorator's wrapper round the user's."""
    if not is_library_module(scope := function.__globals__):
        yield from _named(scope, set(_names_in(function.__code__))).items()
        yield from ((name, getattr(function, name)) for name in _FUNCTION_STATE)
    for number, cell in enumerate(function.__closure__ or ()):
        if cell != types.CellType() and function.__code__.co_freevars[number] != "__class__":
            yield str(number), cell.cell_contents


def _immutable(value: Any, parts: list[Any]) -> Any:
    if isinstance(value, functools.partial):
        return _Partial(*parts)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), parts)
    return type(value)(*parts)


class _Partial(NamedTuple):
    """`functools.partial` would copy the keywords before they are filled in."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*self.args, *args, **self.keywords | keywords)


def _blank(value: Any, builtins: Mapping[str, Any]) -> Any:
    if isinstance(value, types.FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        closure = tuple(cell if name == "__class__" else types.CellType() for name, cell in cells)
        scope = {**(builtins if _calls_any(value, builtins) else {}), **value.__globals__}
        blank = types.FunctionType(value.__code__, scope, None, value.__defaults__, closure)
        blank.__kwdefaults__ = value.__kwdefaults__
        vars(blank).update(vars(value))
        return blank
    if isinstance(value, types.ModuleType):
        vars(module := types.ModuleType(value.__name__)).update(vars(value))
        return module
    if isinstance(value, type):
        return type(value.__name__, (value,), {"__slots__": ()})
    return copy.copy(value)


def _fill(blank: Any, parts: _Parts) -> None:
    if isinstance(blank, dict):
        if _ATTRIBUTES in parts:
            object.__setattr__(blank, "__dict__", parts.pop(_ATTRIBUTES))
        blank.clear()
        blank.update(parts)
    elif isinstance(blank, list | deque | set | bytearray):
        blank.clear()
        (blank.update if isinstance(blank, set) else blank.extend)(parts.values())
    else:
        for name, part in parts.items():
            if isinstance(blank, type):
                setattr(blank, name, part)
            elif not isinstance(blank, types.FunctionType) or name in _FUNCTION_STATE:
                object.__setattr__(blank, name, part)
            elif name.isdigit():
                cast(Any, blank.__closure__)[int(name)].cell_contents = part
            else:
                blank.__globals__[name] = part


def _named(scope: Any, names: set[str]) -> _Parts:
    return {name: scope[name] for name in sorted(scope.keys() & names)}


def _is_users(kind: type) -> bool:
    return not is_library_module({"__name__": kind.__module__})


def _same(old: _Parts, new: _Parts) -> bool:
    def same(a: Any, b: Any) -> bool:
        return a is b or (_is_plain(a) and _is_plain(b) and type(a) is type(b) and repr(a) == repr(b))

    return _TOO_LARGE in old or (list(old) == list(new) and all(same(old[name], new[name]) for name in old))


def _is_plain(value: Any) -> bool:
    items = value if type(value) is tuple and len(value) <= MAX_ITEMS else [value]
    return all(issubclass(type(item), _PLAIN) for item in items)
