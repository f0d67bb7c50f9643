"""Notes the calls that a function makes on its arguments, before anything is known about them.

`Device.kernel` does this at once, which fixes every number that the function reads. The calls are replayed
on tracers for each kind of input. A function that needs a shape or a type to go on cannot be recorded, and
runs on the tracers itself.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from anytile._caller import user_line
from anytile._stage import stage, stage_handler
from anytile._trace.closures import Frozen
from anytile._trace.sizes import NumPySize, RealSize, Size, marked
from anytile._trace.tracer import MAX_NODES, PROTOCOLS, Trace, Tracer
from anytile._widened import Widened

MAX_ARGUMENTS = 64


@dataclass(frozen=True)
class _Name:
    """An argument, or the result of a call: they are numbered in one sequence."""

    number: int


class _Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    options: Mapping[str, Any]
    line: str


class _Script(NamedTuple):
    calls: list[_Call]
    returned: Any


@dataclass(frozen=True, eq=False)
class Recording:
    """Users store these in pickles, so its fields are a format."""

    function: Frozen
    scripts: Mapping[int, _Script]
    """For each number of positional arguments with which it could be recorded."""
    keywords: tuple[str, ...] = ()
    """The parameters that its last inputs are passed to."""
    label: str = ""
    """A name in place of the function's own."""
    most_arrays: ClassVar[int] = MAX_ARGUMENTS
    """Of its arguments, and of its results."""

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Recording:
        frozen, counts = Frozen(function), _arity(function)
        thawed = frozen.thaw(BUILTINS)
        scripts = {n: _Recorder(n).record(thawed) for n in counts if 1 <= n <= MAX_ARGUMENTS}
        return cls(frozen, {count: script for count, script in scripts.items() if script})

    @property
    def name(self) -> str:
        function = self.function.function
        while isinstance(function, functools.partial):
            function = function.func
        return self.label or str(getattr(function, "__name__", type(function).__name__))

    @property
    def arity(self) -> range:
        return range(1, MAX_ARGUMENTS + 1) if self.keywords else _arity(self.function.function)

    def bind(
        self, inputs: Sequence[object], named: Mapping[str, object]
    ) -> tuple[tuple[str, ...], list[object]]:
        """The keywords that cannot be passed by position, and all the inputs. Raises `TypeError`."""
        if isinstance(self.function.function, np.ufunc):
            raise TypeError("a ufunc takes its inputs by position")
        bound = inspect.signature(self.function.function).bind(*inputs, **named)
        return tuple(bound.kwargs), [*bound.args, *bound.kwargs.values()]

    def with_keywords(self, keywords: tuple[str, ...]) -> Recording:
        return replace(self, keywords=keywords)

    def can_replay(self, inputs: int) -> bool:
        return not self.keywords and inputs in self.scripts

    def call(self, arguments: Sequence[Any], stand_in: Callable[[Any], Any] | None) -> Any:
        """See `Frozen.thaw`."""
        count = len(arguments) - len(self.keywords)
        named = dict(zip(self.keywords, arguments[count:], strict=True))
        return self.function.thaw(BUILTINS, stand_in)(*arguments[:count], **named)

    def replay(self, trace: Trace, arguments: Sequence[Any]) -> Any:
        values = list(arguments)

        def resolved(structure: Any) -> Any:
            return _map(lambda leaf: values[leaf.number] if type(leaf) is _Name else leaf, structure)

        script = self.scripts[len(arguments)]
        for function, args, options, trace.replayed_line in script.calls:
            # A plain number that a replayed call gives was computed from shapes.
            values.append(marked(function(*resolved(args), **resolved(options))))
        trace.replayed_line = ""
        return resolved(script.returned)


def _map(function: Callable[[Any], Any], structure: Any) -> Any:
    kind = type(structure)
    if issubclass(kind, tuple | list):
        return (tuple if issubclass(kind, tuple) else list)(_map(function, each) for each in structure)
    if kind is dict:
        return {key: _map(function, each) for key, each in structure.items()}
    if kind is slice:
        return slice(*_map(function, (structure.start, structure.stop, structure.step)))
    return function(structure)


def _arity(function: Callable[..., Any]) -> range:
    """The numbers of positional arguments that a function takes."""
    if isinstance(function, np.ufunc):
        return range(function.nin, function.nin + 1)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-ins have no signature
        return range(1, MAX_ARGUMENTS + 1)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = sum(parameter.default is parameter.empty for parameter in positional)
    is_variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    return range(required, (max(required, MAX_ARGUMENTS) if is_variadic else len(positional)) + 1)


class _Unrecordable(BaseException):
    """No `Exception`, so that the function does not catch it by accident."""


class _Recorder:
    def __init__(self, inputs: int) -> None:
        self._inputs = inputs
        self._calls: list[_Call] = []
        self._gave_up = False

    def record(self, function: Callable[..., Any]) -> _Script | None:
        token = stage_handler.set(functools.partial(self.call, stage))
        try:
            returned = _map(self._leaf, function(*(Placeholder(self, n) for n in range(self._inputs))))
        except (Exception, _Unrecordable):  # an error of the function's own comes again, on the tracers
            return None
        finally:
            stage_handler.reset(token)
        return None if self._gave_up else _Script(self._calls, returned)

    def give_up(self) -> NoReturn:
        self._gave_up = True
        raise _Unrecordable

    def call(self, function: Callable[..., Any], /, *args: Any, **options: Any) -> Placeholder:
        if len(self._calls) > MAX_NODES:
            self.give_up()
        self._calls.append(_Call(function, _map(self._leaf, args), _map(self._leaf, options), user_line()))
        return Placeholder(self, self._inputs + len(self._calls) - 1)

    def _leaf(self, value: Any) -> Any:
        if type(value) is Placeholder:
            return _Name(value._number) if value._recorder is self else self.give_up()
        return value.copy("K") if type(value) is np.ndarray else value


class Placeholder:
    """Stands for whatever the function will be given."""

    _recorder: _Recorder
    _number: int

    def __init__(self, recorder: _Recorder, number: int) -> None:
        vars(self).update(_recorder=recorder, _number=number)

    def _record(self, function: Callable[..., Any], /, *args: Any, **options: Any) -> Placeholder:
        return self._recorder.call(function, *args, **options)

    def _give_up(self, *ignored: Any, **also_ignored: Any) -> NoReturn:
        self._recorder.give_up()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Placeholder:
        return self._record(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Placeholder:
        return self._record(function, *args, **options)

    def __getattribute__(self, name: str) -> Any:
        asks_type = name == "__class__" and not sys._getframe(1).f_globals.get("__name__", "").startswith(
            "anytile."
        )
        return self._give_up() if asks_type or name in PROTOCOLS else object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Placeholder:
        if name.startswith("__"):
            raise AttributeError(name)
        # Types are compared with `is`, which nothing can record.
        return self._give_up() if name == "dtype" else self._record(getattr, self, name)

    def __call__(self, *args: Any, **options: Any) -> Placeholder:
        return self._record(operator.call, self, *args, **options)

    def __repr__(self) -> str:
        return "<traced>"

    __bool__ = __int__ = __float__ = __complex__ = __index__ = __round__ = __trunc__ = __hash__ = _give_up
    __len__ = __iter__ = __array__ = __reduce_ex__ = __setattr__ = __divmod__ = __rdivmod__ = _give_up
    __str__ = __format__ = _give_up


Sequence.register(Placeholder)  # so that `match x.shape` asks for its length


class _TypeOf:
    """In place of `type`, which asks an object nothing."""

    def __call__(self, value: Any, /, *rest: Any) -> Any:
        kind = type(value, *rest)
        if kind is Placeholder:
            value._give_up()
        if kind in (Size, NumPySize, RealSize):
            return kind.__base__
        return value.__class__ if issubclass(kind, Tracer | Widened) else kind

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, type)

    def __getitem__(self, parameter: Any) -> Any:
        return types.GenericAlias(type, parameter)


BUILTINS = {
    "type": _TypeOf(),
    "callable": lambda value: value._give_up() if type(value) is Placeholder else callable(value),
}
"""Those that a stand-in cannot answer for itself."""


def _record_operators() -> None:
    binary = [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "lshift",
        "rshift",
        "and",
        "or",
        "xor",
    ]
    others = ["neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "getitem", "setitem"]

    def define(name: str, function: Callable[..., Any], order: int = 1) -> None:
        setattr(Placeholder, name, lambda *operands: operands[0]._record(function, *operands[::order]))

    for name in (*binary, *(f"i{name}" for name in binary), *others):
        define(f"__{name}__", getattr(operator, f"__{name}__"))
    for name in binary:
        define(f"__r{name}__", getattr(operator, f"__{name}__"), order=-1)


_record_operators()
