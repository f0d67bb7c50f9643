"""Builds the `Function` that a recording is, for one kind of call."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anytile._dtypes import FLOAT32, DType, Shape, computed_type, is_float, promote
from anytile._errors import CompileError
from anytile._ir.function import Function, Operation
from anytile._ir.target import Target
from anytile._stage import stage_handler
from anytile._trace import creation, elementwise, functions  # noqa: F401 (`functions` fills the tracer's tables)
from anytile._trace.recording import Recording
from anytile._trace.sizes import marked
from anytile._trace.tracer import Trace, Tracer, scalar_type


class ArraySpec(NamedTuple):
    shape: Shape
    dtype: DType


class Fixed(NamedTuple):
    """An integer or a bool whose value the function needs, as an index, a size or a condition."""

    kind: type
    value: Any


InputSpec: TypeAlias = ArraySpec | Fixed | type
"""Any other scalar is known by its class."""


class NeedsValues(Exception):
    def __init__(self, arguments: set[int]) -> None:
        self.arguments = arguments


_Run: TypeAlias = Callable[[Trace, Sequence[Any]], Any]


def trace(
    recording: Recording,
    inputs: Sequence[InputSpec],
    dtypes: DType | tuple[DType, ...] | None,
    target: Target,
) -> Function:
    """`dtypes` overrides the types of the results: one for all, or one each."""
    floats = [spec.dtype for spec in inputs if isinstance(spec, ArraySpec) and is_float(spec.dtype)]

    def calling(stand_in: Callable[[Trace, Any], Any] | None) -> _Run:
        return lambda state, arguments: recording.call(
            arguments, stand_in and functools.partial(stand_in, state)
        )

    # A function that stores a traced value in an array of its own making, or indexes a captured array with
    # one, needs those arrays traced too.
    runs = [calling(None), *(calling(each.of) for each in creation.STAND_INS)]
    if recording.can_replay(len(inputs)):
        runs.insert(0, recording.replay)
    while True:
        state, run = Trace(recording.name, promote(*floats) if floats else FLOAT32, target), runs.pop(0)
        try:
            return _trace(state, run, inputs, dtypes, recording.most_arrays)
        except Exception as error:
            if state.needed_values:
                raise NeedsValues(state.needed_values) from None
            # In a replay, the function may only have been asking, with `hasattr` or `try`.
            is_refusal = isinstance(error, CompileError) and not isinstance(error, AttributeError)
            # An array of bfloat16 turns a traced element down without asking it anything.
            met_numpy = state.met_numpy or "expected number, got _Scalar" in f"{error} {error.__cause__}"
            if runs and (met_numpy or (run == recording.replay and not is_refusal)):
                continue
            if state.refusals and not is_refusal:  # NumPy may hide one behind an error of its own
                raise state.refusals[0] from None
            raise


def identifier(name: str) -> str:
    """ASCII letters, digits and single underscores, starting with a letter."""
    plain = unicodedata.normalize("NFKD", name[:200]).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[A-Za-z0-9]+", plain)).lstrip("0123456789_")[:40].rstrip("_") or "function"


def _trace(
    state: Trace, run: _Run, inputs: Sequence[InputSpec], dtypes: DType | tuple[DType, ...] | None, most: int
) -> Function:
    if len(inputs) > most:
        state.refuse(f"{state.name}: a kernel takes up to {most} arguments, not {len(inputs)}")
    arguments = [_argument(state, number, spec) for number, spec in enumerate(inputs)]
    before = {number: each._position for number, each in enumerate(arguments) if isinstance(each, Tracer)}
    token = stage_handler.set(lambda value: elementwise.stage(state.lift(value)))
    try:
        returned = run(state, arguments)
    finally:
        stage_handler.reset(token)
    if state.refusals:
        raise state.refusals[0]

    updated = tuple(number for number, position in before.items() if arguments[number]._position != position)
    returns_tuple = isinstance(returned, tuple | list)
    values: Sequence[Any] = returned if returns_tuple else [] if returned is None and updated else [returned]
    has_none = any(value is None for value in values)
    if has_none or not 1 <= len(values) + len(updated) <= most:
        got = "None" if has_none else f"{len(values) + len(updated)}, with what it changes in place"
        state.refuse(f"{state.name}: it must return 1 to {most} values, not {got}")

    results = [state.lift(value) for value in values]
    types = dtypes if isinstance(dtypes, tuple) else (dtypes,) * len(results)
    if len(types) != len(results):
        raise ValueError(f"{state.name}: dtype= needs one type a result, {len(results)}, not {len(types)}")
    positions = [
        _stored(result, dtype or (state.float_type if is_float(result._dtype) else result._dtype))
        for result, dtype in zip(results, types, strict=True)
    ]
    positions += [_stored(arguments[number], arguments[number]._dtype) for number in updated]
    checks = tuple({check.position: check for check in state.checks}.values())
    return Function(
        identifier(state.name), tuple(state.nodes), tuple(positions), updated, returns_tuple, checks
    )


def _argument(state: Trace, number: int, spec: InputSpec) -> Any:
    if isinstance(spec, Fixed):
        return marked(spec.value)
    if isinstance(spec, ArraySpec):
        array = state.add(Operation.ARRAY, [], spec.dtype, spec.shape, number)
        return Tracer(state, state.cast(array, computed_type(spec.dtype)), spec.dtype, poses_as=np.ndarray)
    dtype, is_weak = scalar_type(spec(0))
    return Tracer(
        state, state.add(Operation.SCALAR, [], dtype, (), number), dtype, is_weak=is_weak, poses_as=spec
    )


def _stored(value: Tracer, dtype: DType) -> int:
    return value._trace.cast(value._as(dtype), dtype)
