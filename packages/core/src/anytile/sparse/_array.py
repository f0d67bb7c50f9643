"""`Array`, and the functions on it."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from anytile._backend.arrays import host_array
from anytile._dtypes import DType
from anytile.sparse import _axes, _checks, _convert, _elementwise, _format, _matmul, _pydata, _scipy, _torch
from anytile.sparse._format import Format
from anytile.sparse._storage import VALUE_TYPES, Storage, check_room, from_dense, is_nonzero

_MAX_FAST_RESHAPE, _MAX_RESHAPE = 2**50, 2**127  # as in kernels/sparse/maps.hpp
_LIBRARIES = _scipy, _torch, _pydata
_PYTHON_SCALARS = int, float, complex  # whose width yields to an array's


class Array:
    """An array in a level format, whose entries are sorted and unique. Operations never change one.

    `buffers` are in level order, positions before coordinates, with the values last. They are copied, and
    unsorted or repeated coordinates are sorted and summed. `copy` is as in `asarray`.
    """

    __array_ufunc__ = None  # so that `ndarray + Array` comes here
    __array_priority__ = 100.0  # and SciPy's `+` too

    _storage: Storage

    def __init__(
        self,
        shape: int | Sequence[int],
        format: Format | str,
        buffers: Sequence[ArrayLike],
        *,
        copy: bool | None = None,
    ) -> None:
        sizes = _checks.as_shape("Array", shape)
        has_wide_indices = any(getattr(buffer, "itemsize", 4) == 8 for buffer in buffers[:-1])
        widths = Format((), (), *[64 if has_wide_indices else 32] * 2)
        given = _checks.checked(sizes, _format.resolve(format, len(sizes), widths), buffers)
        self._storage = _adopt(given, None, copy)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._storage.shape

    @property
    def ndim(self) -> int:
        return len(self._storage.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._storage.values.dtype

    @property
    def format(self) -> Format:
        return self._storage.format

    @property
    def nnz(self) -> int:
        """The number of stored values, zeros among them."""
        return self._storage.values.size

    @property
    def buffers(self) -> tuple[NDArray[Any], ...]:
        """Read-only views, in the order that the constructor takes."""
        *indices, values = self._storage.buffers
        values = values.view()
        values.flags.writeable = False
        # NumPy would let a plain view be made writable again.
        return *(np.asarray(buffer.data.toreadonly()) for buffer in indices), values

    @property
    def T(self) -> Array:
        return self.transpose()

    def transpose(self, *axes: SupportsIndex | Sequence[int] | None) -> Array:
        """The axes in this order, or by default reversed. It copies nothing, so CSR becomes CSC."""
        given = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if given is None else _checks.as_axes("transpose", given, self.ndim)
        if len(order) != self.ndim:
            raise ValueError(f"transpose: give each axis of shape {self.shape} once, not {given}")
        return _wrap(self._storage.transposed(order))

    def sum(
        self,
        axis: int | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Any:
        """As in NumPy. The result is an `Array`, or a NumPy scalar if no axis is left."""
        if out is not None:  # np.sum passes it
            raise TypeError("sum: a sparse array takes no out=; use the result")
        axes = tuple(range(self.ndim)) if axis is None else _checks.as_axes("sum", axis, self.ndim)
        wanted = _checks.value_type(np.empty(0, self.dtype).sum().dtype if dtype is None else np.dtype(dtype))
        return _wrap_or_scalar(_axes.sum_over(self._storage, axes, wanted, keepdims))

    def astype(self, dtype: DTypeLike) -> Array:
        """The same entries, with their values cast in a copy."""
        cast = self._storage.astype(_checks.value_type(np.dtype(dtype)))
        return _wrap(_elementwise.map_values(np.copy, cast) if cast is self._storage else cast)

    def matvec(self, x: ArrayLike) -> Any:
        """`self @ x`, by the name that SciPy's solvers call."""
        return self @ x

    def rmatvec(self, x: ArrayLike) -> Any:
        """The conjugate transpose times `x`, likewise."""
        return np.conj(self.T @ np.conj(x)) if self.dtype.kind == "c" else self.T @ x

    def to_numpy(self) -> NDArray[Any]:
        """A dense array, which is a view if this one is dense."""
        if _format.is_dense(self.format):
            return self._storage.dense_view()
        return asformat(self, "dense").to_numpy()

    def to_scipy(self) -> Any:
        """A copy: a `csr_array` or `csc_array` for such a matrix, and a `coo_array` for anything else."""
        return _scipy.from_storage(self._storage)

    def to_torch(self) -> Any:
        """A copy: a CSR or CSC tensor for such a matrix, a strided one if this is dense, or else COO."""
        return _torch.from_storage(self._storage)

    def to_pydata(self) -> Any:
        """A copy for pydata/sparse: a `GCXS` for a CSR or CSC matrix, and a `COO` for anything else."""
        return _pydata.from_storage(self._storage)

    def __getitem__(self, key: Any) -> Any:
        return _wrap_or_scalar(_axes.select(self._storage, key))

    def __add__(self, other: object) -> Array:
        return add(self, other)

    def __radd__(self, other: object) -> Array:
        return add(other, self)

    def __sub__(self, other: object) -> Array:
        return _combine(np.subtract, self, other)

    def __rsub__(self, other: object) -> Array:
        return _combine(np.subtract, other, self)

    def __mul__(self, other: object) -> Array:
        return _combine(np.multiply, self, other)

    def __rmul__(self, other: object) -> Array:
        if isinstance(other, np.matrix) or _scipy.is_matrix(other):
            raise TypeError(
                "* is the matrix product for a SciPy matrix or an np.matrix, and elementwise for a sparse "
                "array; write m @ a or a * m"
            )
        return _combine(np.multiply, other, self)

    def __truediv__(self, other: object) -> Array:
        if (scalar := _scalar(_operand(other))) is None:
            raise TypeError("a sparse array is divided only by a scalar; for a dense x, write a * (1 / x)")
        return self._mapped(lambda values: values / scalar)

    def __neg__(self) -> Array:
        _refuse_bools(self.dtype)
        return self._mapped(np.negative)

    def __abs__(self) -> Array:
        return self._mapped(np.abs)

    def __matmul__(self, other: object) -> Any:
        return _matmul_of(self, other)

    def __rmatmul__(self, other: object) -> Any:
        return _matmul_of(other, self)

    def __eq__(self, other: object) -> bool:
        # Comparing identities would let `np.all(a != 0)` pass on any data.
        if isinstance(other, numbers.Number | list | tuple) or hasattr(other, "shape"):
            raise TypeError("a sparse array has no == or !=; compare its to_numpy(), or test (a - b).nnz")
        return NotImplemented

    __hash__ = object.__hash__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if _scipy.is_probing(sys._getframe().f_back):
            return np.empty((), object)
        if not _format.is_dense(self.format):
            raise TypeError("a sparse array does not turn dense by accident; call its to_numpy()")
        return np.asarray(self.to_numpy(), dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        *indices, _ = self.buffers
        return Array, (self.shape, self.format, (*indices, self._storage.values))

    def __repr__(self) -> str:
        return f"<sparse.Array {self.dtype}{list(self.shape)}, {self.format}, {self.nnz:,} stored>"

    def _mapped(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Array:
        storage = _elementwise.map_values(function, self._storage)
        _checks.value_type(storage.values.dtype)
        return _wrap(storage)


def asarray(x: object, format: Format | str | None = None, *, copy: bool | None = None) -> Array:
    """From an `Array`, a sparse array of SciPy, PyTorch or pydata/sparse, or anything dense.

    By default, another library's sparse array is copied, and anything else is shared where the layout allows.
    `copy=True` always copies. `copy=False` shares those buffers too, whose indices must then never change.
    """
    if isinstance(x, Array):
        given = x._storage
    elif library := _library_of(x):
        return _wrap(_adopt(library.to_storage(x), format, copy))
    else:
        dense = host_array(x, "asarray: x")
        given = from_dense(dense.astype(_checks.value_type(dense.dtype), copy=False))
    storage = given
    if format is not None:
        storage = _convert.convert(given, _format.resolve(format, len(given.shape), given.format))
    return _wrap(storage.apart_from(given.buffers) if copy else storage)


def asformat(a: object, format: Format | str) -> Array:
    """The same values in another format. Stored zeros stay, but for those of a dense last level."""
    return asarray(a, format)


def add(a: object, b: object) -> Array:
    """With NumPy's broadcasting and type promotion. A sparse sum stores no zeros."""
    return _combine(np.add, a, b)


def reshape(a: object, shape: int | Sequence[int]) -> Array:
    """In row-major order, as NumPy does it. One size may be -1."""
    array = asarray(a)
    sizes, size = _checks.as_shape("reshape", shape, allow_unknown=True), math.prod(array.shape)
    known = math.prod(n for n in sizes if n != -1)
    filled = tuple(size // known if n == -1 and known else n for n in sizes)
    if sizes.count(-1) > 1 or -1 in filled or math.prod(filled) != size:
        raise ValueError(f"reshape: the {size:,} elements of shape {array.shape} do not fill shape {sizes}")
    if size >= _MAX_RESHAPE:
        raise ValueError(f"reshape: an array may have fewer than 2**127 elements, and {array.shape} has more")
    if _format.is_dense(array.format) or not sizes:
        return asarray(array.to_numpy().reshape(filled))
    map = _convert.RESHAPE if size < _MAX_FAST_RESHAPE else _convert.HUGE_RESHAPE
    return _move(array._storage, _checks.as_shape("reshape", filled), map)


def broadcast_to(a: object, shape: int | Sequence[int]) -> Array:
    """Repeat the entries along new axes and axes of size 1, as NumPy would."""
    array, sizes = asarray(a), _checks.as_shape("broadcast_to", shape)
    if _elementwise.broadcast_shapes("broadcast_to", array.shape, sizes) != sizes:
        raise ValueError(f"broadcast_to: shape {array.shape} cannot shrink to {sizes}")
    if not _format.is_dense(array.format):
        return _move(array._storage, sizes, _convert.BROADCAST)
    check_room(math.prod(sizes) * array.dtype.itemsize, sizes)
    return asarray(np.broadcast_to(array.to_numpy(), sizes))


def _move(source: Storage, shape: tuple[int, ...], map: str) -> Array:
    if shape == source.shape:
        return _wrap(source)
    format = _format.for_result(source.format, source.shape, shape, _convert.most_entries(source, shape, map))
    return _wrap(_convert.convert(source, format, shape, map))


def _library_of(x: object) -> Any:
    return None if type(x) is np.ndarray else next((lib for lib in _LIBRARIES if lib.recognises(x)), None)


def _adopt(given: Storage, format: Format | str | None, copy: bool | None) -> Storage:
    """Indices are checked once, so they must not stay the caller's. Nor may the values that go with them,
    which SciPy moves when it sorts or prunes."""
    target = given.format if format is None else _format.resolve(format, len(given.shape), given.format)
    storage = _convert.convert(given, target, tidy=not _checks.is_sorted_and_unique(given))
    shares = _format.is_dense(given.format) if copy is None else not copy
    return storage if shares else storage.apart_from(given.buffers)


def _operand(x: Any) -> Any:
    """An `Array`, or a Python scalar."""
    return x if type(x) in _PYTHON_SCALARS else asarray(x)


def _scalar(operand: Any) -> Any:
    """Its one value, if it has no axes."""
    if not isinstance(operand, Array):
        return operand
    return None if operand.shape else operand.to_numpy()[()]


def _result_type(ufunc: np.ufunc, *operands: Any) -> DType:
    types = [x.dtype if isinstance(x, Array) else type(x) for x in operands]
    if ufunc is np.subtract:
        _refuse_bools(*types)
    return _checks.value_type(ufunc.resolve_dtypes((*types, None))[-1])


def _refuse_bools(*types: object) -> None:
    """NumPy's own error recommends `~` and `^`, which a sparse array does not have."""
    if all(kind == np.bool_ for kind in types):
        raise TypeError("a sparse array of bools has no -; cast it first, as in a.astype(np.int8)")


def _combine(ufunc: np.ufunc, a: object, b: object) -> Array:
    operands = _operand(a), _operand(b)
    dtype = _result_type(ufunc, *operands)
    left, right = (
        x._storage.astype(dtype) if isinstance(x, Array) else from_dense(np.array(x, dtype)) for x in operands
    )
    array, other = (right, left) if _format.is_dense(left.format) else (left, right)
    if (
        other.shape
        or _format.is_dense(array.format)
        or (ufunc is not np.multiply and is_nonzero(other.values))
    ):
        return _wrap(_elementwise.combine(ufunc, left, right))

    # Scaling leaves zeros as they are, and so does adding zero, which Python's sum() starts with.
    def with_scalar(values: NDArray[Any]) -> Any:
        return ufunc(values, other.values) if array is left else ufunc(other.values, values)

    is_unchanged = ufunc is np.add or (ufunc is np.subtract and array is left)
    result = array if is_unchanged else _elementwise.map_values(with_scalar, array)
    return _wrap(result if ufunc is np.multiply else _convert.without_zeros(result))


def _matmul_of(a: object, b: object) -> Any:
    """A dense operand that is not an `Array` gives a result that is not one either."""
    if isinstance(a, Array) and type(b) is np.ndarray and b.dtype in VALUE_TYPES:  # a solver's inner loop
        dtype = _checks.value_type(np.multiply.resolve_dtypes((a.dtype, b.dtype, None))[-1])
        return _matmul.times_dense(a._storage, b, dtype)[()]
    left, right = asarray(a), asarray(b)
    product = _matmul.matmul(left._storage, right._storage, _result_type(np.multiply, left, right))
    if all(isinstance(x, Array) or _library_of(x) for x in (a, b)):
        return _wrap_or_scalar(product)
    return product.dense_view()[()]


def _wrap_or_scalar(storage: Storage) -> Any:
    return _wrap(storage) if storage.shape else storage.values[0]


def _wrap(storage: Storage) -> Array:
    array = object.__new__(Array)
    array._storage = storage
    return array
