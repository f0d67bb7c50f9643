"""Functions that make arrays, for a traced function that goes on to put traced values in them.

NumPy's own cannot be overridden, as no argument of theirs is traced. A function reaches these through
`__array_namespace__`, or is run with a stand-in for its `numpy`.
"""

import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from anytile._dtypes import ARRAY_TYPES, FLOAT32, is_float
from anytile._trace.elementwise import astype, full_like
from anytile._trace.joins import stack
from anytile._trace.tracer import Trace, Tracer
from anytile._trace.views import at_least, contiguous

NAMES = (
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "empty",
    "from_dlpack",
    "full",
    "ones",
    "zeros",
)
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
    """NumPy, but for the functions that make arrays. The results of those in `lifted` are traced too."""

    def __init__(self, trace: Trace, lifted: Sequence[str] = ()) -> None:
        super().__init__("numpy")
        self._trace, self._lifted = trace, lifted

    def __getattr__(self, name: str) -> Any:
        if name in self._lifted:
            return lambda *args, **options: self._trace.lift(getattr(np, name)(*args, **options)).__copy__()
        if name not in (*NAMES, *_UNDISPATCHED):
            return getattr(np, name)
        anchor = self._trace.lift(0)
        return lambda *args, like=None, **options: anchor._call(name, args, options)


def for_numpy(trace: Trace, captured: Any) -> Any:
    """A stand-in for something that a function captured, or None."""
    if captured is np:
        return Namespace(trace)
    return next((getattr(Namespace(trace), name) for name in NAMES if captured is getattr(np, name)), None)


def for_numpy_and_arrays(trace: Trace, captured: Any) -> Any:
    if (
        type(captured) is np.ndarray
        and captured.ndim
        and (captured.dtype in ARRAY_TYPES or is_float(captured.dtype))
    ):
        return trace.lift(captured)
    return for_numpy(trace, captured)


def for_patterns_too(trace: Trace, captured: Any) -> Any:
    """For such as `np.eye(classes)[labels]`."""
    return Namespace(trace, _PATTERNS) if captured is np else for_numpy_and_arrays(trace, captured)
