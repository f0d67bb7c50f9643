"""Functions that make arrays, for a traced function that goes on to put traced values in them.

NumPy's own cannot be overridden, as no argument of theirs is traced. A function reaches these through
`__array_namespace__`, or is run with a stand-in for its `numpy`.
"""

import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anytile._dtypes import ARRAY_TYPES, FLOAT32, is_float
from anytile._trace.elementwise import astype, full_like
from anytile._trace.joins import stack
from anytile._trace.tracer import Trace, Tracer
from anytile._trace.views import at_least, contiguous

_FILLED = ("empty", "full", "ones", "zeros")
_MADE = (*_FILLED, "array", "asanyarray", "asarray", "ascontiguousarray", "from_dlpack")
_PATTERNS = ("arange", "eye", "identity", "linspace", "tri")
_UNDISPATCHED = ("argsort", "sort", "take")  # NumPy's lack `descending`, or look only at the array


def asarray(
    trace: Trace, value: Any, dtype: Any = None, *, copy: bool | None = None, device: Any = None
) -> Tracer:
    if isinstance(value, list | tuple):
        is_known = all(isinstance(each, int | float) and not isinstance(each, Tracer) for each in value)
        x = (
            trace.lift(np.array(value))
            if is_known
            else stack(trace, [asarray(trace, each) for each in value])
        )
        copy = True
    else:
        x = trace.lift(value)
    if not copy and x._class is np.ndarray and (dtype is None or np.dtype(dtype) == x._dtype):
        return x
    made = astype(x, x._dtype if dtype is None else dtype) if dtype is not None or x._is_weak else x
    return Tracer(trace, made._position, made._dtype, poses_as=np.ndarray)


def ascontiguousarray(trace: Trace, value: Any, dtype: Any = None) -> Tracer:
    return contiguous(at_least(1, asarray(trace, value, dtype)))


def full(
    trace: Trace, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Tracer:
    """As with any constant, float64 becomes float32."""
    fill, is_double = trace.lift(fill_value), dtype is not None and np.dtype(dtype) == np.float64
    return full_like(fill, fill, FLOAT32 if is_double else dtype, shape=shape)


def filled(
    number: float, trace: Trace, shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Tracer:
    return full(trace, shape, number, FLOAT32 if dtype is None else dtype)


class Namespace(types.ModuleType):
    """NumPy, but the functions with these names give traced arrays."""

    def __init__(self, trace: Trace, names: Sequence[str] = _MADE) -> None:
        super().__init__("numpy")
        self._trace, self._names = trace, names

    def __getattr__(self, name: str) -> Any:
        if name not in (*self._names, *_UNDISPATCHED):
            return getattr(np, name)
        if name in _PATTERNS:
            return lambda *args, **options: self._trace.lift(getattr(np, name)(*args, **options)).__copy__()
        anchor = self._trace.lift(0)
        return lambda *args, like=None, **options: anchor._call(name, args, options)


class StandIns(NamedTuple):
    """For some of NumPy's functions, and perhaps for the arrays that a function captured."""

    names: Sequence[str]
    takes_arrays: bool = False

    def of(self, trace: Trace, captured: Any) -> Any:
        """None, if it is left as it is."""
        if type(captured) is np.ndarray:
            is_numeric = captured.dtype in ARRAY_TYPES or is_float(captured.dtype)
            return trace.lift(captured) if self.takes_arrays and captured.ndim and is_numeric else None
        if captured is np:
            return Namespace(trace, self.names)
        name = next((name for name in self.names if captured is getattr(np, name)), None)
        return name and getattr(Namespace(trace, self.names), name)


STAND_INS = StandIns(_FILLED), StandIns(_MADE), StandIns(_MADE, True), StandIns((*_MADE, *_PATTERNS), True)
"""From the fewest to the most, as NumPy can do more with its own arrays: use them as masks, say."""
