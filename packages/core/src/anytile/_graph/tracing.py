"""Runs a function on tracers, in every way that a call could make it go.

All of that happens in `Device.kernel`. The function is never run again, so what it closes over is fixed
then, and a kernel means the same wherever it is unpickled.
"""

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from anytile._caller import user_line
from anytile._dtypes import BFLOAT16, FLOAT32, DType
from anytile._errors import CompileError
from anytile._graph import functions  # noqa: F401 (it fills the tracer's tables)
from anytile._graph.ir import Op
from anytile._graph.tape import Step, Tape, View, refusals
from anytile._graph.tracer import Kind, Tracer, apply
from anytile._stage import stage_handler

MAX_ARGUMENTS = 32
MAX_RESULTS = 8

_CLASSES = (np.ndarray, float, int, np.float32)
_MOST_CLASSES_VARIED = 3


@dataclass(frozen=True)
class Trace:
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    returns_tuple: bool
    updates: tuple[tuple[int, int], ...] = ()
    """Each argument that the function changed in place, and its OVERWRITTEN step."""
    taken_for_arrays: tuple[tuple[int, str], ...] = ()
    """The values for which the function would have gone another way if they were scalars, with the line."""


@dataclass(frozen=True, eq=False)
class Recording:
    """A function's trace, or the error that it raised, for each number of inputs and element type."""

    name: str
    arity: range
    outcomes: Mapping[tuple[int, DType], Trace | Exception]

    def trace(self, inputs: int, element_type: DType) -> Trace:
        if isinstance(outcome := self.outcomes[inputs, element_type], Exception):
            raise outcome
        return outcome

    def __reduce__(self) -> tuple[Any, ...]:
        """Users store these, so they hold plain data: an error as its message, an operation as its name."""

        def plain(outcome: Trace | Exception) -> str | tuple[Any, ...]:
            if isinstance(outcome, Exception):
                return str(outcome)
            steps, *rest = astuple(outcome)
            return [(op.name, *fields) for op, *fields in steps], *rest

        outcomes = [(inputs, dtype.name, plain(each)) for (inputs, dtype), each in self.outcomes.items()]
        return _restore, (self.name, self.arity, outcomes)


def _restore(name: str, arity: range, outcomes: list[tuple[int, str, Any]]) -> Recording:
    ops: dict[str, Op | View] = {**Op.__members__, **View.__members__}

    def restored(plain: Any) -> Trace | Exception:
        if isinstance(plain, str):
            return CompileError(plain)
        return Trace(tuple(Step(ops[op], *fields) for op, *fields in plain[0]), *plain[1:])

    return Recording(name, arity, {(n, np.dtype(dtype)): restored(plain) for n, dtype, plain in outcomes})


def record_function(function: Callable[..., Any]) -> Recording:
    """Raises the function's error at once if it takes one number of inputs, and no call could succeed."""
    counts = _arity(function)
    outcomes: dict[tuple[int, DType], Trace | Exception] = {}
    for inputs in counts:
        outcome, asked_type = _explore(function, inputs, FLOAT32)
        other = _explore(function, inputs, BFLOAT16)[0] if asked_type else outcome
        if len(counts) == 1 and isinstance(outcome, Exception) and isinstance(other, Exception):
            raise outcome
        outcomes |= {(inputs, FLOAT32): outcome, (inputs, BFLOAT16): other}
    return Recording(_name(function), counts, outcomes)


def _explore(
    function: Callable[..., Any], inputs: int, element_type: DType
) -> tuple[Trace | Exception, bool]:
    """What a function does to arrays, and whether it asked their element type."""
    tapes: list[Tape] = []

    def attempt(classes: Mapping[int, type]) -> Trace | Exception:
        tapes.append(Tape(element_type, classes))
        try:
            return _run(function, inputs, tapes[-1])
        except Exception as error:
            return error

    outcome = attempt({})
    if isinstance(outcome, Trace) and (asked := tapes[0].asked_classes):
        # A question such as `isinstance(s, tuple)` has one answer for arrays and scalars.
        others = itertools.islice(itertools.product(_CLASSES, repeat=len(asked)), 1, None)
        if len(asked) > _MOST_CLASSES_VARIED or any(
            attempt(dict(zip(asked, classes, strict=True))) != outcome
            or tapes[-1].asked_classes.keys() - asked.keys()
            for classes in others
        ):
            outcome = replace(outcome, taken_for_arrays=tuple(asked.items()))
    return outcome, any(tape.asked_element_type for tape in tapes)


def _run(function: Callable[..., Any], inputs: int, tape: Tape) -> Trace:
    name = _name(function)
    if not 1 <= inputs <= MAX_ARGUMENTS:
        raise CompileError(
            f"cannot trace {name}: a kernel takes 1 to {MAX_ARGUMENTS} arguments, not {inputs}{user_line()}"
        )
    arguments = [Tracer(tape, Step(Op.INPUT, payload=str(n)), Kind.ELEMENT) for n in range(inputs)]
    anchor = arguments[0].copy()
    refused: list[CompileError] = []
    staging = stage_handler.set(lambda value: apply(Op.STAGE, anchor.lift(value)))
    refusing = refusals.set(refused)
    try:
        returned = function(*arguments)
    finally:
        stage_handler.reset(staging)
        refusals.reset(refusing)
    if refused:
        raise refused[0]

    updates = tuple((n, argument.position) for n, argument in enumerate(arguments) if argument.position != n)
    returns_tuple = isinstance(returned, tuple | list)
    values = returned if returns_tuple else [] if returned is None and updates else [returned]
    has_none = any(value is None for value in values)
    if has_none or not (values or updates) or len(values) > MAX_RESULTS:
        got = "None" if has_none else f"{len(values)} values"
        raise CompileError(
            f"cannot trace {name}: it must return 1 to {MAX_RESULTS} values, not {got}{user_line()}"
        )
    results = tuple(anchor.lift(value).number().position for value in values)
    return Trace(tuple(tape.steps), results, returns_tuple, updates)


def _arity(function: Callable[..., Any]) -> range:
    """The numbers of positional arguments that a function takes."""
    if isinstance(function, np.ufunc):
        return range(function.nin, function.nin + 1)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-ins have no signature
        return range(1, MAX_ARGUMENTS + 1)
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty:
            raise TypeError(
                f"kernel: {_name(function)} needs {parameter.name}=, and a kernel's inputs are "
                f"positional; bind it with functools.partial{user_line()}"
            )
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = sum(parameter.default is parameter.empty for parameter in positional)
    is_variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    return range(required, (max(required, MAX_ARGUMENTS) if is_variadic else len(positional)) + 1)


def _name(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
