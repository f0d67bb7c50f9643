"""The stand-in for an array or a scalar of one call, with its shape and type.

Whatever Python asks of it is answered as NumPy would, or refused with the user's line. NumPy's functions
reach it through the two dispatch protocols, and `functions.py` fills the tables for those.
"""

from __future__ import annotations

import dis
import inspect
import math
import numbers
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from anytile._caller import user_line
from anytile._dtypes import ARRAY_TYPES, BOOL, FLOAT32, INT64, DType, Shape, computed_type, is_float
from anytile._errors import CompileError
from anytile._ir.function import Check, Coordinates, Node, Operation, Part, common_shape, dependencies
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import Primitive
from anytile._ir.target import Target
from anytile._trace.sizes import NumPySize, RealSize, Size
from anytile._trace.tables import add_table

MAX_NODES = 32_768

UFUNCS: dict[str, Callable[..., Tracer]] = {}
FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""By name. A ufunc's reduction is `add.reduce`, and indexing is `getitem`."""
MAKERS: dict[str, Callable[..., Any]] = {}
"""The functions whose first argument is no array. They get the trace before it."""
METHODS: set[str] = set()

_UFUNC_HOMES = ("numpy", "numpy._core.umath", "scipy.special")
_ARRAY_ATTRIBUTES = frozenset(dir(np.ndarray))
_CONVERSIONS = frozenset({"__array__", "__array_interface__", "__dlpack__"})
_OF_CONTAINERS = {"__contains__", "__getitem__", "__iter__", "__len__", "__setitem__"}
PROTOCOLS = _CONVERSIONS | _OF_CONTAINERS | {"__array_namespace__", "__call__"}
"""What code looks for with `hasattr`, to tell an array from a scalar."""


class Trace(FunctionBuilder):
    """A function under construction, and the user's place in it."""

    def __init__(self, name: str, float_type: DType, target: Target) -> None:
        super().__init__()
        self.name = name
        self.target = target
        self.float_type = float_type
        """Of floating results and stages."""
        self.replayed_line = ""
        self.refusals: list[CompileError] = []
        """One that the function caught still counts, as NumPy would not have raised it."""
        self.checks: list[Check] = []
        self.needed_values: set[int] = set()
        """The integer arguments whose values would have avoided a refusal."""
        self.met_numpy = False
        """Whether a traced value was to go into one of NumPy's own arrays, which cannot hold it."""

    def here(self) -> str:
        return self.replayed_line or user_line()

    def refuse(self, problem: str) -> NoReturn:
        self.refusals.append(error := CompileError(f"cannot trace {problem}{self.here()}"))
        raise error

    def reject(self, problem: str, kind: type[ValueError] = ValueError) -> NoReturn:
        """For what NumPy rejects too."""
        raise kind(f"{self.name}: {problem}{self.here()}")

    def check(self, is_wrong: Tracer, error: type[Exception], problem: str) -> None:
        """For what NumPy rejects once it sees the values."""
        if is_wrong._node.op is not Operation.CONSTANT:
            self.checks.append(Check(is_wrong._position, error, f"{self.name}: {problem}{self.here()}"))
        elif is_wrong._node.constant:
            raise error(f"{self.name}: {problem}{self.here()}")

    def store(self, name: str, result: Tracer, out: object) -> Tracer:
        """For the `out=` of the function of that name."""
        if not isinstance(out, Tracer):
            self.met_numpy = True
            self.refuse(f"{name} into an array that the function captured; return the value instead")
        return self.lift(out)._assign(result)

    def common_shape(self, *shapes: Shape) -> Shape:
        if (shape := common_shape(shapes)) is None:
            listed = " and ".join(str(shape) for shape in dict.fromkeys(shapes) if shape)
            self.reject(
                f"shapes {listed} do not broadcast; counting from the last axis, sizes must be equal or 1"
            )
        return shape

    def array_type(self, dtype: Any) -> DType:
        known: DType = np.dtype(dtype)
        if known not in ARRAY_TYPES:
            remedy = (
                "computes floats in float32" if is_float(known) else f"has {', '.join(map(str, ARRAY_TYPES))}"
            )
            self.refuse(f"a cast to {known}; a kernel {remedy}, so use that, or no cast")
        return known

    def lift(self, value: object) -> Tracer:
        """A traced value of this trace, for a traced value, a number or an array of numbers."""
        if isinstance(value, Tracer):
            if value._trace is not self:
                self.refuse("a value kept from another trace; pass it as an argument")
            return value
        if isinstance(value, list | tuple):
            return MAKERS["asarray"](self, value)  # type: ignore[no-any-return]
        if type(value) is np.ndarray and value.ndim:
            position, dtype = add_table(self, value, self.refuse)
            table = Tracer(self, position, dtype, poses_as=np.ndarray)
            table._is_read_only = True
            return table
        typed = value.dtype if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else None
        number = value if typed is None else np.asarray(value).item()
        number = float(number) if isinstance(number, np.longdouble) else number
        if hasattr(number, "__array__"):
            self.refuse(
                f"a captured {type(value).__name__}; make it a parameter of the function, or capture a plain "
                "NumPy array"
            )
        if not isinstance(number, numbers.Real):
            self.refuse(
                f"a value of type {type(value).__name__}; use real numbers and the function's arguments"
            )
        if isinstance(number, int) and not -(2**63) <= number < 2**63 and abs(number) > sys.float_info.max:
            self.refuse("a number too large for any float; write math.inf")
        dtype, is_weak = scalar_type(number if typed is None else typed.type(number))
        op = Operation.SIZE if isinstance(value, Size | NumPySize | RealSize) else Operation.CONSTANT
        position = self.constant(float(number) if dtype == FLOAT32 else number, dtype, (), op)
        constant = Tracer(
            self, position, dtype, is_weak=is_weak, poses_as=None if typed is None else typed.type
        )
        constant._number = number
        return constant


def scalar_type(number: object) -> tuple[DType, bool]:
    """The type of a scalar, and whether it is weak: whether it takes the type of an array that it meets."""
    if isinstance(number, bool | np.bool_):
        return BOOL, True
    if isinstance(number, np.integer) and int(number) < 2**63:
        return number.dtype if number.dtype in ARRAY_TYPES else INT64, False
    return INT64 if isinstance(number, int) and -(2**63) <= number < 2**63 else FLOAT32, True


class _NoSuchAttribute(CompileError, AttributeError):
    """What it stands for has none either, so `hasattr` may go on."""


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    """Its own attributes start with an underscore, so that none passes for an array's."""

    _number: Any = None
    """A constant as it was written, before it is rounded to float32."""
    _is_read_only = False
    _base: tuple[Tracer, Coordinates] | None = None
    """The array that it is a view of."""
    _reshaped: tuple[Tracer, int] | None = None
    """An array, and the node that it held. NumPy makes a view or a copy of it, as its strides decide."""
    _lost_at = ""

    def __new__(cls, trace: Trace, position: int, *_: Any, poses_as: type | None = None, **__: Any) -> Any:
        is_array = poses_as is np.ndarray or trace.nodes[position].shape
        return object.__new__(_Array if is_array else _Scalar)

    def __init__(
        self,
        trace: Trace,
        position: int,
        dtype: DType,
        *,
        is_weak: bool = False,
        poses_as: type | None = None,
    ) -> None:
        """`dtype` is the type that NumPy would give it. The node holds any float as a float32."""
        if len(trace.nodes) > MAX_NODES:
            trace.refuse(
                f"a function with more than {MAX_NODES:,} operations and constants; shorten its loops, or "
                "split it into several kernels"
            )
        self._trace, self._dtype, self._is_weak = trace, dtype, is_weak
        self._shape = trace.nodes[position].shape
        self._class = poses_as or (np.ndarray if self._shape else dtype.type)
        self._own = position

    @property
    def _position(self) -> int:
        """Of the node that it holds now."""
        if self._lost_at or (self._reshaped and self._reshaped[0]._position != self._reshaped[1]):
            self._trace.refuse(
                "an array and its reshape or contiguous form, one of which was changed in place, as they may "
                f"or may not share memory; change a copy, or reshape afterwards{self._lost_at}"
            )
        if self._base:
            return self._trace.view(self._base[0]._position, self._shape, self._base[1])
        return self._own

    @property
    def _node(self) -> Node:
        return self._trace.nodes[self._position]

    def _as(self, dtype: DType) -> int:
        """The position of its values, converted for an operation on `dtype`."""
        trace, node, wanted = self._trace, self._node, computed_type(dtype)
        if wanted == BOOL != node.dtype:
            is_zero = trace.apply(Primitive.EQUAL, self._position, trace.constant(0, node.dtype))
            return trace.apply(Primitive.INVERT, is_zero)
        return trace.cast(self._position, wanted)

    def _view(self, shape: Shape, coordinates: Coordinates, *, shares: bool = True) -> Tracer:
        position = self._trace.view(self._position, shape, coordinates)
        view = Tracer(self._trace, position, self._dtype, poses_as=np.ndarray if shares else None)
        if not (shares and self._class is np.ndarray):
            return view
        view._base, view._is_read_only = (self, coordinates), self._is_read_only
        if self._base:
            view._base = self._base[0], tuple(each.at(coordinates, len(shape)) for each in self._base[1])
        return view

    def _assign(self, value: Tracer, *, may_truncate: bool = False) -> Tracer:
        trace = self._trace
        if self._class is not np.ndarray:  # `s += 1` only rebinds the name of a scalar
            return value
        if self._is_read_only:
            trace.refuse("a change to a captured array, or to a view that repeats elements; change a copy")
        if common_shape([self._node.shape, value._shape]) != self._shape:  # `_node` refuses one that is lost
            trace.reject(
                f"a value of shape {value._shape} cannot be stored in place in an array of shape "
                f"{self._shape}; write a = a + b for a += b"
            )
        is_safe = is_float(self._dtype) or np.can_cast(computed_type(value._dtype), self._dtype, "same_kind")
        if not (is_safe or may_truncate):
            trace.refuse(f"storing {value._dtype} in place in {self._dtype}; write a = a + b for a += b")
        owner, stored = self, trace.broadcast(value._as(self._dtype), self._shape)
        if self._base:
            owner, coordinates = self._base
            stored = trace.update(owner._position, stored, Part(coordinates), owner._dtype)
        owner._own, twin, owner._reshaped = stored, owner._reshaped, None
        while twin:
            lost = twin[0]._base[0] if twin[0]._base else twin[0]
            lost._lost_at, twin = trace.here(), lost._reshaped
        return self

    def _scalar_arguments(self) -> list[Node] | None:
        """Those that it is computed from, or None if it needs an array."""
        nodes = [self._trace.nodes[each] for each in dependencies(self._trace.nodes, [self._position])]
        if any(node.shape or node.op is Operation.ARRAY for node in nodes):
            return None
        return [node for node in nodes if node.op is Operation.SCALAR]

    def _refuse_as_unknown(self, problem: str) -> NoReturn:
        if (scalars := self._scalar_arguments()) and not any(is_float(node.dtype) for node in scalars):
            self._trace.needed_values.update(node.detail for node in scalars)
        # `totals[i] = x.sum()` asks for a number, if `totals` is one of NumPy's own arrays.
        caller = sys._getframe(2)
        self._trace.met_numpy |= dis.opname[caller.f_code.co_code[caller.f_lasti]] == "STORE_SUBSCR"
        self._trace.refuse(problem)

    # NumPy's protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        trace, name = self._trace, ufunc.__name__
        if not any(getattr(sys.modules.get(home), name, None) is ufunc for home in _UFUNC_HOMES):
            trace.refuse(
                f"{name}, a ufunc that is neither NumPy's nor SciPy's; call its Python function instead"
            )
        if method != "__call__":
            if f"{name}.{method}" not in FUNCTIONS:
                self._unsupported(f"{name}.{method}")
            return self._call(f"{name}.{method}", inputs, {"axis": 0} | options)
        if name == "vecdot":
            return self._call(name, inputs, options)
        (target,) = options.pop("out", (None,))[:1]
        if options:
            trace.refuse(f"{name} with {', '.join(options)}=; leave it out, or choose with np.where")
        trace.line = trace.here()
        result = (UFUNCS.get(name) or self._unsupported(name))(*map(trace.lift, inputs))
        return result if target is None else trace.store(name, result, target)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        home = function.__module__.removeprefix("numpy").removesuffix(".lib.stride_tricks")
        if not args:  # the array came by keyword, under a name that differs from function to function
            options = dict(options)
            args = [options.pop(next(iter(inspect.signature(function).parameters)))]
        return self._call(f"{home}.{function.__name__}".lstrip("."), args, options)

    def _call(self, name: str, args: Any, options: Any) -> Any:
        trace, handler = self._trace, FUNCTIONS.get(name) or MAKERS.get(name) or self._unsupported(name)
        trace.line = trace.here()
        lifted = [trace, *args] if name in MAKERS else [*map(trace.lift, args[:1]), *args[1:]]
        out, options = options.get("out"), {key: value for key, value in options.items() if key != "out"}
        try:
            result = handler(*lifted, **options)
        except TypeError as error:
            trace.refuse(f"{name} with these arguments ({str(error).rpartition('() ')[2]})")
        if (out := out[0] if type(out) is tuple else out) is None:
            return result
        if name != "clip" and out.shape != result._shape:
            trace.reject(f"{name}'s out= must have the shape {result._shape}, not {out.shape}")
        return trace.store(name, result, out)

    def _unsupported(self, name: str) -> NoReturn:
        self._trace.refuse(f"{name}, which is not supported; write it with those of docs/functions.md")

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return MAKERS["namespace"](self._trace)

    # What `isinstance` and `hasattr` see.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._class

    def __getattr__(self, name: str) -> Any:
        if name in _CONVERSIONS and hasattr(self._class, name):
            self.__array__()
        if name.startswith("_") or not hasattr(self._class, name):
            what = self._class.__name__
            raise _NoSuchAttribute(f"cannot trace .{name}, which {what} does not have{self._trace.here()}")
        match name:
            case "dtype":
                return self._dtype
            case "shape":
                return tuple(map(Size, self._shape))
            case "ndim":
                return len(self._shape)
            case "size":
                return Size(math.prod(self._shape))
            case "itemsize":
                return self._dtype.itemsize
            case "device":
                return "cpu"  # as NumPy's functions want it
            case "T" | "mT" | "real" | "imag":
                return self._call({"T": "transpose", "mT": "matrix_transpose"}.get(name, name), [self], {})
        if name not in METHODS:
            self._trace.refuse(f".{name} of a traced value; its methods are {', '.join(sorted(METHODS))}")
        if name in ("transpose", "reshape"):
            return lambda *axes, **options: self._call(
                name, (self, axes[0] if len(axes) == 1 else axes or None), options
            )
        return lambda *args, **options: self._call(name, (self, *args), options)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ARRAY_ATTRIBUTES:
            self._trace.refuse(f"assignment to .{name}; compute a new value instead")
        object.__setattr__(self, name, value)

    # Python's protocols.

    def __getitem__(self, index: Any) -> Any:
        return self._call("getitem", (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        self._call("setitem", (self, index, value), {})

    def __copy__(self, memo: Any = None) -> Tracer:
        return Tracer(self._trace, self._position, self._dtype, is_weak=self._is_weak, poses_as=self._class)

    __deepcopy__ = __copy__

    def __bool__(self) -> NoReturn:
        self._refuse_as_unknown(
            "a branch on a traced value, which is not known until the launch; write np.where(condition, a, "
            "b) for `if`, & | ~ for `and`, `or` and `not`, and np.maximum or np.minimum for max and min"
        )

    def __float__(self) -> NoReturn:
        self._refuse_as_unknown(
            "a conversion to a Python number; use NumPy's functions, such as np.exp for math.exp, and pass "
            "a size or a slice's end as an int"
        )

    __int__ = __index__ = __complex__ = __trunc__ = __float__

    def __hash__(self) -> NoReturn:
        self._trace.refuse("a traced value in a set or as a key, as it is not known yet; compare it with ==")

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        self._trace.refuse("pickling a traced value, which is not known yet; return it instead")

    def __round__(self, digits: Any = None) -> NoReturn:
        self._trace.refuse("round, which gives a Python number; write np.round")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._trace.met_numpy = True
        self._refuse_as_unknown(
            "a conversion to a NumPy array; use the argument as it is, write x.astype(np.float32) for "
            "np.float32(x), and call another kernel's function rather than the kernel"
        )

    def __format__(self, style: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced {self._dtype}{list(self._shape)}>"


class _Array(Tracer):
    def __len__(self) -> int:
        if not self._shape:
            raise TypeError(f"a value with no axes has no len{self._trace.here()}")
        return self._shape[0]

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> NoReturn:
        self.__bool__()


class _Scalar(Tracer):
    """One of NumPy's or of Python's. Python's operators on its own numbers give another."""

    __iter__ = None

    def __getattribute__(self, name: str) -> Any:
        if name in PROTOCOLS and not hasattr(self._class, name):
            if name == "__array__":  # without it, `np.asarray` would make an array of objects
                Tracer.__array__(self)
            raise AttributeError(name)
        return object.__getattribute__(self, name)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError(f"a {self._class.__name__} has no elements to assign to{self._trace.here()}")

    def __getitem__(self, index: Any) -> Any:
        if _is_pythons(self):
            raise TypeError(f"a {self._class.__name__} cannot be indexed{self._trace.here()}")
        return super().__getitem__(index)


def _is_pythons(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def _as_pythons(value: Tracer, dtype: DType) -> Tracer:
    kind = {BOOL: bool, INT64: int}.get(dtype, float)
    return Tracer(value._trace, value._as(dtype), dtype, is_weak=True, poses_as=kind)


def _define_operator(name: str, keeps_bools: bool) -> None:
    numpys = getattr(Tracer, name)

    def method(*operands: Any) -> Any:
        if not all(map(_is_pythons, operands)):
            return numpys(*operands)
        values = map(operands[0]._trace.lift, operands)
        result = numpys(*(x if keeps_bools or x._dtype != BOOL else _as_pythons(x, INT64) for x in values))
        return _as_pythons(result, result._dtype)

    setattr(_Scalar, name, method)


for _name, _member in vars(np.lib.mixins.NDArrayOperatorsMixin).items():
    if callable(_member):
        _define_operator(_name, keeps_bools=_name.endswith(("and__", "or__")))
