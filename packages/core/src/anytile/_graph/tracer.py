"""The stand-in for an array while a function is traced.

Whatever Python asks of it is answered as an array would, or refused with the user's line. NumPy's functions
reach it through the two dispatch protocols, and `functions.py` fills the tables for those.
"""

from __future__ import annotations

import enum
import numbers
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from anytile._caller import is_library, user_line
from anytile._dtypes import BFLOAT16, FLOAT32, DType
from anytile._errors import CompileError
from anytile._graph.ir import CONDITIONS, Op
from anytile._graph.tape import Step, Tape, View, refuse

UFUNCS: dict[str, Callable[..., Tracer]] = {}
FUNCTIONS: dict[str, Callable[..., Tracer]] = {}
"""By name. A ufunc's reduction is `add.reduce`."""
REWRITES: dict[str, str] = {}
"""What to write for a function that is in neither table."""

_METHODS = ("clip", "sum", "max", "min", "mean", "var", "std", "transpose", "swapaxes")
_UFUNC_HOMES = ("numpy", "numpy._core.umath", "scipy.special")
_ARRAY_ATTRIBUTES = frozenset(dir(np.ndarray))
_PROBES = frozenset({"hasattr", "getattr", "AttributeError"})


class Kind(enum.IntEnum):
    """A value's type in NumPy, in the order of promotion. A kernel holds every number as a float32."""

    BOOL = enum.auto()
    INTEGER = enum.auto()
    PYTHON_FLOAT = enum.auto()
    BFLOAT16 = enum.auto()
    ELEMENT = enum.auto()  # that of the call's arrays
    FLOAT32 = enum.auto()


_DTYPES = {Kind.BOOL: np.dtype(bool), Kind.INTEGER: np.dtype(int), Kind.BFLOAT16: BFLOAT16}
_SELECTIONS = frozenset({Op.MINIMUM, Op.MAXIMUM, Op.ABSOLUTE, Op.WHERE, Op.ROW_MAX, Op.ROW_MIN, *View})
_EXACT_ON_INTEGERS = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATIVE, Op.ROW_SUM})


class _NoSuchAttribute(CompileError, AttributeError):
    """An array has none either, so `hasattr` may go on."""


@dataclass
class _Version:
    """What an array holds now. The tracers that stand for one array share it."""

    position: int
    line: str = ""
    writes: list[str] = field(default_factory=list)
    """The lines that changed its memory, which its views share."""
    writes_seen: int = 0


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, tape: Tape, step: Step, kind: Kind) -> None:
        self.tape = tape
        self.kind = kind
        self._own = tape.record(step)
        self._latest = _Version(self._own)

    @property
    def position(self) -> int:
        latest = self._latest
        if latest.writes_seen < len(latest.writes):
            refuse(
                "an array that was changed in place through a view, or a view of one that was; write "
                f"a = a + b for a += b{latest.writes[-1]}"
            )
        if latest.position == self._own:
            return self._own
        return self.tape.record(Step(View.OVERWRITTEN, (self._own, latest.position), line=latest.line))

    @property
    def step(self) -> Step:
        step = self.tape.steps[self._latest.position]
        while step.op in (View.OVERWRITTEN, View.ASSIGNED):
            step = self.tape.steps[step.args[1]]
        return step

    def lift(self, value: object) -> Tracer:
        """A traced value of this tape, for a traced value or a number."""
        if isinstance(value, Tracer):
            if value.tape is not self.tape:
                refuse("a value kept from another trace; pass it as an argument")
            return value
        if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
            value = value.item()
        if hasattr(value, "__array__") or isinstance(value, list | tuple):
            refuse(
                f"a captured array of shape {getattr(value, 'shape', None) or (len(value),)}; "  # type: ignore[arg-type]
                "make it a parameter of the function, and pass it in the call"
            )
        if not isinstance(value, numbers.Real):
            refuse(f"a value of type {type(value).__name__}; use real numbers and the function's arguments")
        try:
            number = float(value)
        except OverflowError:
            refuse("a number too large for any float; write math.inf")
        kinds: dict[type, Kind] = {bool: Kind.BOOL, int: Kind.INTEGER}
        kind = kinds.get(type(value), Kind.PYTHON_FLOAT)
        return Tracer(self.tape, Step(Op.CONSTANT, payload=repr(number)), kind)

    def number(self) -> Tracer:
        """This value, or 1 and 0 for a condition, as in `x * (x > 0)`."""
        if self.step.op not in CONDITIONS:
            return self
        return record(Op.WHERE, self, self.lift(True), self.lift(False))

    def condition(self) -> Tracer:
        if self.step.op in CONDITIONS:
            return self
        return record(Op.NOT, record(Op.EQUAL, self, self.lift(0)))

    def as_kind(self, kind: Kind) -> Tracer:
        """A copy, which NumPy would give another type."""
        return Tracer(self.tape, self.tape.steps[self.position], kind)

    def viewed(self, op: View, rank: int | None) -> Tracer:
        view, writes = apply(op, self, rank=rank, line=user_line()), self._latest.writes
        view._latest.writes, view._latest.writes_seen = writes, len(writes)
        return view

    # NumPy's protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if not any(getattr(sys.modules.get(home), name, None) is ufunc for home in _UFUNC_HOMES):
            refuse(f"{name}, a ufunc that is neither NumPy's nor SciPy's; call its Python function instead")
        if method != "__call__":
            if f"{name}.{method}" not in FUNCTIONS:
                refuse(f"{name}.{method}; only calls, and reductions over the last axis, are supported")
            return self._call(f"{name}.{method}", inputs, {"axis": 0} | options)
        (target,) = options.pop("out", (None,))[:1]
        if options:
            refuse(f"{name} with {', '.join(options)}=; leave it out, or choose with np.where")
        result = (UFUNCS.get(name) or _unsupported(name))(*(self.lift(value) for value in inputs))
        if target is None:
            return result
        if not isinstance(target, Tracer):
            refuse(f"{name} into an array that the function captured; return the value instead")
        return self.lift(target)._assign(result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._call(function.__name__, args, options)

    def _call(self, name: str, args: Any, options: Any) -> Tracer:
        handler = FUNCTIONS.get(name) or _unsupported(name)
        lifted = [self.lift(args[0]), *args[1:]] if args else []
        try:
            return handler(*lifted, **options)
        except TypeError as error:
            refuse(f"{name} with these arguments ({str(error).partition('() ')[2]})")

    def _assign(self, value: Tracer) -> Tracer:
        # After `x += 1`, other names for an array see the change, but those for a scalar must not. Which
        # this is shows only at the call, so `x` gets a new tracer, and the old one can tell that it is old.
        line, latest = user_line(), self._latest
        result = record(View.ASSIGNED, self, value if self.kind is Kind.BOOL else value.number(), line=line)
        result._latest = latest
        latest.writes.append(line)
        latest.position, latest.line, latest.writes_seen = result._own, line, len(latest.writes)
        return result

    # An array's attributes.

    @property
    def dtype(self) -> DType:
        return self.tape.element_type() if self.kind is Kind.ELEMENT else _DTYPES.get(self.kind, FLOAT32)

    def astype(self, dtype: Any, copy: bool = True) -> Tracer:
        dtype = np.dtype(dtype)
        if not copy and dtype == self.dtype:
            return self
        if dtype == BFLOAT16:
            return apply(View.TO_BFLOAT16, self, line=user_line()).as_kind(Kind.BFLOAT16)
        if dtype == np.bool_:
            return self.condition().copy()
        if dtype != FLOAT32:
            refuse(f"a cast to {dtype}; a kernel computes in float32, so cast to that, or not at all")
        return self.number().as_kind(Kind.FLOAT32)

    def copy(self) -> Tracer:
        return self.as_kind(self.kind)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self.copy()

    @property
    def shape(self) -> _Shape:
        return _Shape(self)

    @property
    def T(self) -> Tracer:
        return self.viewed(View.TRANSPOSE, rank=2)

    @property
    def mT(self) -> Tracer:
        return self.viewed(View.TRANSPOSE, rank=None)

    def __getattribute__(self, name: str) -> Any:
        """`isinstance` and `hasattr` are how a function tells an array from a scalar."""
        if name in _ARRAY_ATTRIBUTES:
            asker = sys._getframe(1)
            if name == "__class__" and not asker.f_globals.get("__name__", "").startswith("anytile."):
                return self.tape.class_of(self._own)
            probes = not _PROBES.isdisjoint(asker.f_code.co_names) and not is_library(asker)
            if probes and not hasattr(self.tape.class_of(self._own), name):
                raise AttributeError(name)
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        is_scalar = self._own in self.tape.asked_classes and not hasattr(self.tape.class_of(self._own), name)
        if name.startswith("_") or name not in _ARRAY_ATTRIBUTES or is_scalar:
            raise _NoSuchAttribute(f"cannot trace .{name}, which NumPy's arrays do not have{user_line()}")
        if name not in _METHODS:
            refuse(f".{name} of a traced value; its methods are astype, copy, {', '.join(_METHODS)}")
        return lambda *args, **options: self._call(name, (self, *args), options)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ARRAY_ATTRIBUTES:
            refuse(f"assignment to .{name}; compute a new value instead")
        object.__setattr__(self, name, value)

    # Python's protocols.

    def __getitem__(self, index: Any) -> Tracer:
        match index:
            case (first, None) if first is Ellipsis:
                rank = None
            case (slice(start=None, stop=None, step=None), None):
                rank = 1
            case _:
                refuse("indexing; slice the array before the call, or choose elements with np.where")
        return self.viewed(View.NEW_AXIS, rank)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        refuse("assignment to elements; write x = np.where(condition, value, x)")

    def __bool__(self) -> NoReturn:
        refuse(
            "a branch on a traced value, which differs from element to element; write "
            "np.where(condition, a, b) for `if`, & | ~ for `and`, `or` and `not`, and np.maximum or "
            "np.minimum for max and min"
        )

    def __float__(self) -> NoReturn:
        refuse("a conversion to a Python number; use NumPy's functions, such as np.exp for math.exp")

    __int__ = __index__ = __complex__ = __trunc__ = __float__

    def __hash__(self) -> NoReturn:
        refuse("a traced value in a set or as a key, as it is not known until the call; compare it with ==")

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        refuse("pickling a traced value, which is not known until the call; return it instead")

    def __round__(self, digits: Any = None) -> NoReturn:
        _unsupported("round")

    def __format__(self, style: str) -> str:
        return repr(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        refuse(
            "a conversion to a NumPy array; use the argument as it is, without np.asarray, np.array or "
            "np.float32, and call another kernel's function rather than the kernel"
        )

    def __len__(self) -> NoReturn:
        refuse(
            "len or a loop over a traced value; use whole-array operations, and x.shape[-1] for the length"
        )

    __iter__ = __len__

    def __repr__(self) -> str:
        return f"<traced {self.step.op.value}>"


class _Shape:
    def __init__(self, value: Tracer) -> None:
        self._value = value

    def __getitem__(self, axis: Any) -> Tracer:
        if axis != -1:
            self._refuse()
        return record(View.WIDTH, self._value, line=user_line()).as_kind(Kind.INTEGER)

    def _refuse(self, *ignored: Any) -> NoReturn:
        refuse(
            "a shape, which is not known until the call; only x.shape[-1] is supported, so check shapes "
            "before the call, and write np.zeros_like(x) for np.zeros(x.shape)"
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = _refuse
    __len__ = __iter__ = __index__ = __add__ = __radd__ = __mul__ = __rmul__ = count = index = _refuse

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return tuple


def record(op: Op | View, *args: Tracer, **fields: Any) -> Tracer:
    least = (
        Kind.BOOL if op in _SELECTIONS else Kind.INTEGER if op in _EXACT_ON_INTEGERS else Kind.PYTHON_FLOAT
    )
    kind = Kind.BOOL if op in CONDITIONS else max(least, *(arg.kind for arg in args))
    return Tracer(args[0].tape, Step(op, tuple(arg.position for arg in args), **fields), kind)


def apply(op: Op | View, *args: Tracer, **fields: Any) -> Tracer:
    """An operation on numbers."""
    return record(op, *(arg.number() for arg in args), **fields)


def _unsupported(name: str) -> NoReturn:
    if name in REWRITES:
        refuse(f"{name}, which is not a primitive; write {REWRITES[name]}")
    refuse(
        f"{name}, which is not a primitive; write it with + - * / **, comparisons, abs, sqrt, exp, log, "
        "tanh, minimum, maximum, clip, where, erf, erfc, expit, sum, max, min, mean and @"
    )
